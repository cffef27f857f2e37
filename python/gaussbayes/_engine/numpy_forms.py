"""The scoring forms in NumPy.

Each becomes a function from a chunk of centred rows (n, d) to new scores (K, n). With classes
first, the reductions of the epilogues run along whole rows of memory.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._support import Array, Floats, spans
from . import forms

Kernel: TypeAlias = Callable[[Any], Array]

# Expanding (x - m)^2 lets BLAS do the work, and costs about eps |m|^2 in each distance.
_LARGEST_EXPANDED_SQUARE = 1e4
# Rows of whitening matrices to one product.
_STACKED_ROWS = 256


def binarize(values: Array, threshold: float) -> Array:
    """Return 1 above the threshold, else 0, and NaN for what is not finite."""
    return values if np.isnan(threshold) else (values > threshold) + values * 0


def width(form: forms.Form) -> int:
    """Return the number of features that a dense form reads."""
    if inner := getattr(form, "inner", None):
        return width(inner)
    match form:
        case forms.Sum(left, right):
            return width(left) + width(right)
        case forms.Table(sizes):
            return len(sizes)
    return int(next(iter(vars(form).values())).shape[-1])


@functools.singledispatch
def compile_form(form: forms.Form, dtype: type) -> Kernel:
    """Return the function that evaluates ``form`` on rows of ``dtype``."""
    raise TypeError(f"not a scoring form: {type(form).__name__}")


@compile_form.register
def _linear(form: forms.Linear, dtype: type) -> Kernel:
    weights: Array = form.weights.astype(dtype)
    # BLAS may skip a feature whose weights are all zero, and with it a NaN.
    unused = np.flatnonzero(~weights.any(axis=0))
    if len(unused):
        return lambda X: weights @ X.T + (X[:, unused] * 0).sum(axis=1)
    return lambda X: weights @ X.T


def _scaled_distances(means: Floats, scales: Floats | None) -> Kernel:
    """Return the kernel of ``|(x - means[k]) * scales[k]|^2``. It works in float64."""
    centre = np.median(means, axis=0)
    precisions = np.ones((1, means.shape[1])) if scales is None else scales**2
    slopes = -2 * precisions * (means - centre)
    constants = (precisions * (means - centre) ** 2).sum(axis=1, keepdims=True)

    def expanded(X: Array) -> Array:
        X = X - centre
        scores = slopes @ X.T
        scores += precisions @ np.square(X, out=X).T
        scores += constants
        # inf - inf is NaN, and has to fail the row as the true overflow would.
        return np.maximum(scores, 0, out=scores)

    def direct(X: Array) -> Array:
        scores = np.empty((len(means), len(X)))
        for k, mean in enumerate(means):
            z = X - mean if scales is None else (X - mean) * scales[k]
            np.einsum("ij,ij->i", z, z, out=scores[k])
        return scores

    in_range = scales is None or (
        scales.max() < 1e100 and scales[scales > 0].min(initial=1) > 1e-100
    )
    return expanded if in_range and constants.max() <= _LARGEST_EXPANDED_SQUARE else direct


@compile_form.register
def _diagonal(form: forms.Diagonal, dtype: type) -> Kernel:
    return _scaled_distances(form.means, form.scales)


@compile_form.register
def _diagonal_with_gaps(form: forms.DiagonalWithGaps, dtype: type) -> Kernel:
    def score(X: Array) -> Array:
        gaps = np.isnan(X)
        scores = form.constants @ ~gaps.T
        for k, (mean, scale) in enumerate(zip(form.means, form.scales, strict=True)):
            z = (X - mean) * scale
            z[gaps] = 0
            scores[k] += np.einsum("ij,ij->i", z, z)
        return scores

    return score


@compile_form.register
def _triangular(form: forms.Triangular, dtype: type) -> Kernel:
    K, d = form.means.shape
    whiteners: Array = np.broadcast_to(form.whiteners.astype(dtype, copy=False), (K, d, d))
    shifts: Array = (form.whiteners @ form.means[:, :, None]).astype(dtype)

    def score(X: Array) -> Array:
        scores: Array = np.empty((K, len(X)), dtype)
        for group in spans(K, 1 if form.subtract_first else max(1, _STACKED_ROWS // d // 4)):
            if form.subtract_first:
                z = whiteners[group] @ (X - form.means[group]).T
            else:
                z = (whiteners[group].reshape(-1, d) @ X.T).reshape(-1, d, len(X))
                z -= shifts[group]
            np.einsum("kji,kji->ki", z, z, out=scores[group], casting="same_kind")
        return scores

    return score


@compile_form.register
def _pruned(form: forms.Pruned, dtype: type) -> Kernel:
    return compile_form(form.inner, dtype)


@compile_form.register
def _quadratic(form: forms.Quadratic, dtype: type) -> Kernel:
    lower: Array = form.lower.astype(dtype)
    slopes: Array = form.slopes.astype(dtype)
    return lambda X: np.einsum("ij,ij->i", X @ lower.T + slopes, X)[None]


@compile_form.register
def _whitened(form: forms.Whitened, dtype: type) -> Kernel:
    whitener: Array = form.whitener.astype(dtype, copy=False)
    distances = _scaled_distances(form.whitened_means, None)
    return lambda X: distances(X @ whitener.T)


@compile_form.register
def _table(form: forms.Table, dtype: type) -> Kernel:
    # Each feature's own table, with a last row of zeros for the codes that are skipped.
    parts = np.split(form.values, np.cumsum(form.sizes)[:-1])
    tables = [np.pad(part, ((0, 1), (0, 0))) for part in parts]

    def score(X: Array) -> Array:
        valid = (X >= 0) & (X - np.floor(X) == 0)
        codes = np.minimum(np.where(valid, X, 0), form.sizes).T.astype(np.intp)
        scores = np.zeros((len(X), form.values.shape[1]))
        for table, column in zip(tables, codes, strict=True):
            scores += table.take(column, axis=0)
        scores[~valid.all(axis=1)] = np.nan
        return np.ascontiguousarray(scores.T)

    return score


@compile_form.register
def _sparse_linear(form: forms.SparseLinear, dtype: type) -> Kernel:
    weights = np.ascontiguousarray(form.weights)

    def score(X: Any) -> Array:
        if not np.isnan(form.threshold):
            X = type(X)((binarize(X.data, form.threshold), X.indices, X.indptr), X.shape)
        return np.ascontiguousarray((X @ weights).T)

    return score


@compile_form.register
def _sum(form: forms.Sum, dtype: type) -> Kernel:
    left, right = compile_form(form.left, dtype), compile_form(form.right, dtype)
    cut = width(form.left)
    return lambda X: left(X[:, :cut]) + right(X[:, cut:])


@compile_form.register
def _binarized(form: forms.Binarized, dtype: type) -> Kernel:
    inner = compile_form(form.inner, dtype)
    return lambda X: inner(binarize(X, form.threshold))


@compile_form.register
def _relative(form: forms.Relative, dtype: type) -> Kernel:
    inner = compile_form(form.inner, dtype)

    def score(X: Array) -> Array:
        others = inner(X)
        return np.concatenate([others[:1] * 0, others])

    return score


@compile_form.register
def _supported(form: forms.Supported, dtype: type) -> Kernel:
    inner, excess = compile_form(form.inner, dtype), compile_form(form.excess, dtype)

    def score(X: Any) -> Array:
        inside = excess(X) < form.limits[:, None]
        return inner(X) + np.where(~inside & inside.any(axis=0), np.inf, 0.0)

    return score
