"""Models as ONNX graphs: a third reader of the float64 plan, beside the two back ends.

The ``onnx`` extra is needed only by a call, so that ``from gaussbayes import *`` works without it.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

import gaussbayes

from ._engine import forms
from ._engine.forms import Form, Need, Plan
from ._engine.running import Runner
from ._models.base import Model
from ._scoring import model_of
from ._stats.arguments import check_choice
from ._support import Array, Floats, __version__, require

_OPSET, _OLDEST_OPSET = 17, 13
_IR_VERSION = 8  # That of the opset. Runtimes refuse a newer one than they know.


def to_onnx(model: Any, *, dtype: str = "float64") -> Any:
    """Return a model as an ONNX graph of standard operators, which any runtime can serve.

    Parameters
    ----------
    model : fitted estimator or TrainedModel
        Any of this package, except a `MixedNB` and one that scores rows with missing values.
    dtype : {"float64", "float32"}, default="float64"
        The type of the input, the arithmetic and the probabilities.

    Returns
    -------
    onnx.ModelProto
        With the input ``"X"`` (n, d), and the outputs ``"label"`` (n,) and ``"probabilities"``
        (n, K). Its metadata has the ``classes``, any ``feature_names``, and the ``no_class`` that
        a row with NaN gets for a label, as JSON.

    Raises
    ------
    ValueError
        For a model that has no such graph. The message says what is in the way.

    Examples
    --------
    >>> import gaussbayes
    >>> model = gaussbayes.GaussianNB().fit([[0], [1], [5], [7]], list("aabb"))
    >>> [output.name for output in gaussbayes.to_onnx(model).graph.output]
    ['label', 'probabilities']
    """
    onnx = require("onnx", extra="onnx")
    g = Graph(np.dtype(check_choice("dtype", dtype, "float64", "float32")).type, _OPSET, "t")
    model = model_of(model)
    labels, names = _label_tensor(model.schema.classes), model.schema.feature_names
    _add_classifier(g, model, labels, "X", "label", "probabilities")
    if (size := sum(len(each.raw_data) for each in g.constants)) >= onnx.checker.MAXIMUM_PROTOBUF:
        raise ValueError(f"The graph would take {size / 1e9:.1f} GB, and an ONNX file holds 2 GB.")
    label_type = onnx.helper.np_dtype_to_tensor_dtype(labels.dtype)
    outputs = [
        onnx.helper.make_tensor_value_info("label", label_type, ["n"]),
        g.tensor("probabilities", ["n", len(labels)]),
    ]
    inputs = [g.tensor("X", ["n", model.schema.n_features])]
    proto = onnx.helper.make_model(
        onnx.helper.make_graph(g.nodes, model.estimator, inputs, outputs, g.constants),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="gaussbayes",
        producer_version=__version__,
    )
    facts = {"classes": labels.tolist(), "no_class": _no_class(labels)}
    facts |= {} if names is None else {"feature_names": names.tolist()}
    onnx.helper.set_model_props(proto, {name: json.dumps(fact) for name, fact in facts.items()})
    return proto


def register_skl2onnx() -> None:
    """Teach skl2onnx the estimators, so that it converts pipelines that end in one.

    Examples
    --------
    >>> import gaussbayes, numpy as np, skl2onnx
    >>> gaussbayes.register_skl2onnx()
    >>> X = np.array([[0.0], [1.0], [5.0], [7.0]])
    >>> graph = skl2onnx.to_onnx(gaussbayes.GaussianNB().fit(X, [0, 0, 1, 1]), X)
    """
    update = require("skl2onnx", extra="onnx").update_registered_converter
    options = {
        "zipmap": [True, False, "columns"],
        "nocl": [True, False],
        "raw_scores": [True, False],
        "output_class_labels": [False, True],
    }
    # skl2onnx goes by the exact class, so a twin does not get the converter of its parent.
    for name in gaussbayes.__all__:
        if hasattr(estimator := getattr(gaussbayes, name), "fit"):
            update(estimator, f"Gaussbayes{name}", _set_types, _convert, options=options)


# skl2onnx.


def _labels(operator: Any) -> Any:
    """skl2onnx takes every label that is not text as an integer."""
    labels = _label_tensor(operator.raw_operator.classes_)
    return labels if labels.dtype == object else labels.astype(np.int64)


def _is_double(operator: Any) -> bool:
    return type(operator.inputs[0].type).__name__ == "DoubleTensorType"


def _set_types(operator: Any) -> None:
    from skl2onnx.common import data_types as types

    if len(operator.inputs) != 1:
        name = type(operator.raw_operator).__name__
        raise ValueError(f"{name} takes one tensor. Join its inputs with a ColumnTransformer.")
    n, labels = operator.inputs[0].get_first_dimension(), _labels(operator)
    label_type = types.StringTensorType if labels.dtype == object else types.Int64TensorType
    value_type = types.DoubleTensorType if _is_double(operator) else types.FloatTensorType
    operator.outputs[0].type = label_type([n])
    operator.outputs[1].type = value_type([n, len(labels)])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    takers = [
        each.raw_operator for each in scope.operators.values() if operator.outputs[0] in each.inputs
    ]
    if any(taker is not None for taker in takers):
        name = type(operator.raw_operator).__name__
        raise ValueError(f"{name} has to end the pipeline, as its transform is not converted.")
    if (opset := container.target_opset) < _OLDEST_OPSET:
        raise ValueError(f"gaussbayes needs a target_opset of at least {_OLDEST_OPSET}.")
    prefix = scope.get_unique_variable_name("gaussbayes") + "_"
    g = Graph(np.float64 if _is_double(operator) else np.float32, opset, prefix)
    x = g("Cast", operator.inputs[0].full_name, to=g.element_type)
    model = model_of(estimator := operator.raw_operator)
    label, scores = operator.output_full_names
    # Calibration and stacking ask for raw scores, and were fitted on decision_function if any.
    is_raw = container.get_options(estimator, {"raw_scores": False})["raw_scores"]
    is_raw = is_raw and hasattr(estimator, "decision_function")
    _add_classifier(g, model, _labels(operator), x, label, "" if is_raw else scores)
    if is_raw:
        g("Identity", _decision_function(g, model, x), name=scores)
    for constant in g.constants:
        container.add_node("Constant", [], [constant.name], name=constant.name, value=constant)
    for node in g.nodes:
        attributes = {each.name: g.onnx.helper.get_attribute_value(each) for each in node.attribute}
        inputs, outputs = list(node.input), list(node.output)
        container.add_node(node.op_type, inputs, outputs, name=node.name, **attributes)


# From a model to nodes. NaN in a row makes all its scores NaN.


def _label_tensor(classes: Array) -> Array:
    """Return the classes as text, booleans, int64 or float64."""
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array(labels, dtype=object)
    numbers = np.array(labels)
    if classes.dtype.kind in "mM" or numbers.dtype.kind not in "bif" or numbers.tolist() != labels:
        raise ValueError(
            f"ONNX has no type for labels such as {classes[-1]!r}. Fit on text, or on numbers that "
            "fit in 64 bits."
        )
    return numbers


def _no_class(labels: Array) -> Any:
    """Return a value that is no label, or None for booleans, which leave none free."""
    if labels.dtype == bool:
        return None
    candidates = ("?" * i if labels.dtype == object else -1 - i for i in itertools.count())
    taken = set(labels.tolist())
    return next(each for each in candidates if each not in taken)


def _add_classifier(
    g: Graph, model: Model, labels: Array, x: str, label: str, probabilities: str
) -> None:
    """Add the nodes from the rows ``x`` (n, d) to the two outputs."""
    if model.estimator == "MixedNB":
        raise ValueError("ONNX export does not cover MixedNB, whose input is not one tensor.")
    if model.posterior.marginalizes:
        raise ValueError(
            f"ONNX export does not cover missing={model.arguments['missing']!r}: the graph "
            "cannot score a row with gaps. Fit or refit with missing='raise'."
        )
    plan, deviances = _deviances(g, model, model.posterior, Need.POSTERIORS, x)
    posteriors = g("Softmax", g("Mul", deviances, -0.5), axis=-1, name=probabilities)
    risks = deviances if plan.costs is None else g("MatMul", posteriors, plan.costs)
    # A row that has no posteriors takes the entry after the classes. Without one, the run fails.
    is_scored = g("Greater", g.reduce("ReduceSum", posteriors), 0)
    best, beyond = g("ArgMin", risks, axis=-1, keepdims=0), g.constant(len(labels), np.int64)
    entries = labels.tolist() + ([] if (mark := _no_class(labels)) is None else [mark])
    table = g.constant(np.array(entries, labels.dtype), labels.dtype)
    g("Gather", table, g("Where", is_scored, best, beyond), name=label)


def _decision_function(g: Graph, model: Any, x: str) -> str:
    """Return (n, K). For two classes skl2onnx wants the margin s as the pair (-s, s)."""
    if len(model.schema.classes) == 2:
        deviances = _deviances(g, model, model.decision, Need.POSTERIORS, x)[1]
        return g("MatMul", deviances, [[-0.5, 0.5], [0.5, -0.5]])
    plan, deviances = _deviances(g, model, model.decision, Need.DENSITY, x)
    return g("Add", g("Mul", deviances, -0.5), plan.offset)


def _deviances(g: Graph, model: Model, runner: Runner, need: Need, x: str) -> tuple[Plan, str]:
    """Return a runner's float64 plan, and its deviances (n, K) of rows (n, d)."""
    runner = runner.for_rows(np.empty((0, model.schema.n_features), g.dtype))
    plan = runner.plan(need, False)
    if plan.squares:  # They would be squared before the means are subtracted.
        plan = runner.plan(Need.DENSITY, False)
    if front := plan.front:
        x = _centred(g, _warped(g, front.warp, x) if front.warp else x, front.centre)
        x = x if front.projection is None else g("MatMul", x, front.projection.T)
    return plan, g("Add", _scores(g, plan.form, _centred(g, x, plan.centre)), plan.bias)


def _centred(g: Graph, x: str, centre: Floats) -> str:
    return reduce(partial(g, "Sub"), g.parts(centre), x) if centre.any() else x


def _warped(g: Graph, warp: forms.Warp, x: str) -> str:
    """Add up how far each cell has come along each piece of a warp that has no jumps."""
    total, knots = g("Add", g("Mul", x, 0), warp.levels[:, 0]), warp.knots.T
    for m, (knot, slope) in enumerate(zip(knots, warp.slopes.T, strict=True)):
        within = g("Max", x, knot) if m else x
        within = g("Min", within, knots[m + 1]) if m + 1 < len(knots) else within
        total = g("Add", total, g("Mul", _centred(g, within, knot), slope))
    return total


def _scores(g: Graph, form: Form, x: str) -> str:
    match form:
        case forms.Linear(weights):
            return g("MatMul", x, weights.T)
        case forms.Diagonal(means, scales):
            return _distances(g, x, means, "Mul", scales)
        case forms.Triangular(whiteners, means):
            each = np.broadcast_to(whiteners, (len(means), *whiteners.shape[1:]))
            return _distances(g, x, means, "MatMul", each.swapaxes(1, 2))
        case forms.Whitened(whitener, means):
            return _distances(g, g("MatMul", x, whitener.T), means, "Mul", np.ones((len(means), 1)))
        case forms.Pruned(inner):
            return _scores(g, inner, x)
        case forms.Relative(inner):
            others = _scores(g, inner, x)
            first = g("Mul", g.reduce("ReduceSum", others, keep=True), 0)
            return g("Concat", first, others, axis=-1)
        case forms.Scaled(inner, factor):
            return g("Mul", _scores(g, inner, x), factor)
        case forms.Student(inner, df, powers):
            return g("Mul", g("Log", g("Add", g("Div", _scores(g, inner, x), df), 1)), powers)
        case forms.Mixture(inner, sizes, bias, nearest=False):
            return _fold(g, g("Add", _scores(g, inner, x), bias), sizes)
        case forms.Binarized(inner, threshold):
            bits = g("Cast", g("Greater", x, threshold), to=g.element_type)
            return _scores(g, inner, g("Add", bits, g("Mul", x, 0)))
        case forms.Table(sizes, values):
            return _look_up(g, x, sizes, values)
        case forms.Supported(inner, excess, limits):
            # A limit that only tells a number from 0 must not round to 0.
            limits = np.where(limits > 0, np.maximum(limits, np.finfo(g.dtype).tiny), limits)
            inside = g("Cast", g("Less", _scores(g, excess, x), limits), to=g.element_type)
            ruled_out = g("Less", inside, g.reduce("ReduceMax", inside, keep=True))
            return g("Where", ruled_out, np.inf, _scores(g, inner, x))
    raise ValueError(f"ONNX export does not cover the scoring form {type(form).__name__}.")


def _distances(g: Graph, x: str, means: Floats, whiten: str, whiteners: Floats) -> str:
    """Subtract each mean first. Expanding the square would cancel in float32."""

    def distance(body: Graph, x: str, whitener: str, *mean: str) -> str:
        residuals = reduce(partial(body, "Sub"), mean, x)
        return body.reduce("ReduceSumSquare", body(whiten, residuals, whitener))

    return g.each_class(x, distance, whiteners, *g.parts(means))


def _fold(g: Graph, deviances: str, sizes: Array) -> str:
    """Add up each class's components, in a table that infinite deviances fill out."""
    places = np.arange(sizes.max())
    members = np.minimum(places, sizes[:, None] - 1) + (np.cumsum(sizes) - sizes)[:, None]
    table = g("Gather", deviances, g.constant(members, np.int64), axis=-1)
    table = g("Add", table, np.where(places < sizes[:, None], 0, np.inf))
    best = g("Min", g.reduce("ReduceMin", table, keep=True), np.finfo(g.dtype).max)
    odds = g.reduce("ReduceSum", g("Exp", g("Mul", g("Sub", table, best), -0.5)))
    return g("Add", g.reduce("ReduceSum", best), g("Mul", g("Log", odds), -2))


def _look_up(g: Graph, x: str, sizes: Array, values: Floats) -> str:
    """Give each feature two more entries: NaN for a negative code, and 0 for one past its own."""
    parts = np.split(values, np.cumsum(sizes)[:-1])
    table = np.vstack(
        [np.pad(part, ((1, 1), (0, 0)), constant_values=((np.nan, 0),)) for part in parts]
    )
    is_code = g("And", g("GreaterOrEqual", x, 0), g("Less", x, np.inf))
    codes = g("Cast", g("Where", is_code, g("Min", x, sizes), -1), to=g.onnx.TensorProto.INT64)
    entries = g("Add", codes, g.constant(np.cumsum(sizes + 2) - sizes - 1, np.int64))
    return g.reduce("ReduceSum", g("Transpose", g("Gather", table, entries), perm=[0, 2, 1]))


class Graph:
    """Nodes and constants, with arithmetic in ``dtype``. A tensor is known by its name."""

    def __init__(self, dtype: type, opset: int, prefix: str) -> None:
        self.onnx = require("onnx", extra="onnx")
        self.dtype, self.opset, self._prefix = dtype, opset, prefix
        self.element_type = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def constant(self, value: Any, dtype: Any = None) -> str:
        """Add a constant, by default in the type of the arithmetic."""
        stored = _cast(np.asarray(value), dtype or self.dtype)
        self.constants.append(self.onnx.numpy_helper.from_array(stored, next(self._names)))
        return str(self.constants[-1].name)

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add a node and return its output. An input that is not a name becomes a constant."""
        name = name or next(self._names)
        tensors = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(self.onnx.helper.make_node(operator, tensors, [name], name, **attributes))
        return name

    def reduce(self, operator: str, x: str, keep: bool = False) -> str:
        """Reduce the last axis."""
        if operator == "ReduceSum" or self.opset >= 18:
            return self(operator, x, self.constant([-1], np.int64), keepdims=keep)
        return self(operator, x, axes=[-1], keepdims=keep)

    def parts(self, values: Floats) -> list[Floats]:
        """Return numbers that add up to these, so that float32 can subtract them without loss."""
        rounded = _cast(values, self.dtype)
        return [rounded] if (rounded == values).all() else [rounded, values - rounded]

    def each_class(self, x: str, score: Callable[..., str], *stacks: Floats) -> str:
        """Return (n, K): ``score(graph, x, *entries)`` for the K entries of the stacks.

        It is a loop, so that no tensor has n x K x d cells.
        """
        body = Graph(self.dtype, self.opset, f"{next(self._names)}_")
        inputs = [next(body._names) for _ in (x, *stacks)]
        outputs = [body("Identity", inputs[0]), score(body, *inputs)]
        shapes: list[Any] = [
            [None, None],
            *(stack.shape[1:] for stack in stacks),
            [None, None],
            [None],
        ]
        tensors = list(map(self.tensor, inputs + outputs, shapes))
        loop = self.onnx.helper.make_graph(
            body.nodes, body._prefix, tensors[:-2], tensors[-2:], body.constants
        )
        scores = self("Scan", x, *stacks, body=loop, num_scan_inputs=len(stacks))
        self.nodes[-1].output.insert(0, next(self._names))  # The rows, as they went in.
        return self("Transpose", scores, perm=[1, 0])

    def tensor(self, name: str, shape: list[Any]) -> Any:
        """Describe an input or an output in the type of the arithmetic."""
        return self.onnx.helper.make_tensor_value_info(name, self.element_type, shape)


def _cast(array: Array, dtype: Any) -> Array:
    with np.errstate(over="ignore"):
        result = array.astype(dtype)
    if result.dtype.kind == "f" and (np.isinf(result) & np.isfinite(array)).any():
        raise ValueError("The model has numbers beyond the range of float32. Use float64.")
    return result
