"""From a model to an ONNX file's contents."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from .._engine.forms import Need, Plan
from .._stats.arguments import check_choice
from .._support import Array, __version__
from .._trained.model import trained_model
from .graph import Graph, onnx
from .operators import decide

_OPSET = 17
_IR_VERSION = 8  # That of the opset. Runtimes refuse a newer one than they know.


def model_proto(model: Any, dtype: str) -> Any:
    """Return the ``onnx.ModelProto`` of an estimator or a trained model."""
    g = Graph(np.dtype(check_choice("dtype", dtype, "float64", "float32")).type, _OPSET, "t")
    trained = trained_model(model)
    labels, names = label_tensor(trained.classes_), trained._schema.feature_names
    add_classifier(g, trained, labels, "X", "label", "probabilities")
    if (size := sum(len(each.raw_data) for each in g.constants)) >= onnx.checker.MAXIMUM_PROTOBUF:
        raise ValueError(f"The graph would take {size / 1e9:.1f} GB, and an ONNX file holds 2 GB.")
    label_type = onnx.helper.np_dtype_to_tensor_dtype(labels.dtype)
    outputs = [
        onnx.helper.make_tensor_value_info("label", label_type, ["n"]),
        g.tensor("probabilities", ["n", len(labels)]),
    ]
    inputs = [g.tensor("X", ["n", trained.n_features_in_])]
    proto = onnx.helper.make_model(
        onnx.helper.make_graph(g.nodes, trained._estimator, inputs, outputs, g.constants),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="gaussbayes",
        producer_version=__version__,
    )
    lists = {"classes": labels} | ({} if names is None else {"feature_names": names})
    onnx.helper.set_model_props(proto, {k: json.dumps(v.tolist()) for k, v in lists.items()})
    return proto


def label_tensor(classes: Array) -> Array:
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


def add_classifier(
    g: Graph, trained: Any, labels: Array, x: str, label: str, probabilities: str
) -> None:
    """Add the nodes from the tensor ``x`` to the two outputs."""
    codes, posteriors = decide(g, _plan(trained, g.dtype), x)
    g("Gather", g.constant(labels, labels.dtype), codes, name=label)
    g("Identity", posteriors, name=probabilities)


def _plan(trained: Any, dtype: type) -> Plan:
    if trained._estimator == "MixedNB":
        raise ValueError("ONNX export does not cover MixedNB, whose input is not one tensor.")
    model = trained._fit.posterior_model.for_rows(np.empty((0, trained.n_features_in_), dtype))
    if model.marginalizes:
        raise ValueError(
            f"ONNX export does not cover missing={trained._arguments['missing']!r}: the graph "
            "cannot score a row with gaps. Fit or refit with missing='raise'."
        )
    *_, plan = model.plans(Need.POSTERIORS, False)
    if plan.squares:  # They would be squared before the means are subtracted.
        *_, plan = model.plans(Need.DENSITY, False)
    return plan
