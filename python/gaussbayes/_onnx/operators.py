"""Forms and plans in ONNX's standard operators. NaN in a row makes all its scores NaN."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from .._engine import forms
from .._engine.forms import Form, Plan
from .._support import Array, Floats
from .graph import Graph, onnx


def decide(g: Graph, plan: Plan, x: str) -> tuple[str, str]:
    """Return the class codes (n,) and the posteriors (n, K) of rows (n, d)."""
    centred = reduce(partial(g, "Sub"), g.parts(plan.centre), x) if plan.centre.any() else x
    deviances = g("Add", _scores(g, plan.form, centred), plan.bias)
    posteriors = g("Softmax", g("Mul", deviances, -0.5), axis=-1)
    risks = deviances if plan.costs is None else g("MatMul", posteriors, plan.costs)
    return g("ArgMin", risks, axis=-1, keepdims=0), posteriors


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
    codes = g("Cast", g("Where", is_code, g("Min", x, sizes), -1), to=onnx.TensorProto.INT64)
    entries = g("Add", codes, g.constant(np.cumsum(sizes + 2) - sizes - 1, np.int64))
    return g.reduce("ReduceSum", g("Transpose", g("Gather", table, entries), perm=[0, 2, 1]))
