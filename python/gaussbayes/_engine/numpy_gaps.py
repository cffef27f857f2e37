"""Rows with gaps in NumPy. Those with equally many are factored side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from .._support import Array, Floats, chunks
from .backend import Sample
from .forms import FullWithGaps, LinearWithGaps, SharedWithGaps, Terms
from .numpy_forms import Kernel, compile_form
from .rows import as_dense

#: Takes rows (n, d) with 0 in their gaps, whether each cell is observed, and the features (b, n) of
#: each row's block. Gives scores (K, n) short of the constants, and log determinants.
_Way = Callable[[Floats, Array, Array], tuple[Floats, Floats]]


class _Blocks:
    """The Cholesky factors of matrices (b, b, ...), with NaN from any pivot below its floor."""

    def __init__(self, blocks: Floats, floors: Floats | float = 0.0) -> None:
        floors = np.broadcast_to(floors, blocks.shape[1:])
        self._factors = L = np.ascontiguousarray(blocks)
        for j in range(len(L)):
            L[j:, j] -= np.einsum("ik...,k...->i...", L[j:, :j], L[j, :j])
            L[j:, j] /= np.sqrt(np.where(L[j, j] > floors[j], L[j, j], np.nan))
        self.log_determinants: Floats = 2 * np.log(np.einsum("jj...->j...", L)).sum(axis=0)

    def whiten(self, sides: Floats) -> Floats:
        """Return L^-1 v for right-hand sides (b, ...)."""
        L, z = self._factors, np.array(sides, order="C")
        for j in range(len(L)):
            z[j] = (z[j] - np.einsum("k...,k...->...", L[j, :j], z[:j])) / L[j, j]
        return z

    def square(self, sides: Floats) -> Floats:
        """Return v' (L L')^-1 v."""
        return np.asarray(np.square(self.whiten(sides)).sum(axis=0))

    def solve(self, sides: Floats) -> Floats:
        """Return (L L')^-1 v."""
        L, z = self._factors, self.whiten(sides)
        for j in reversed(range(len(L))):
            z[j] = (z[j] - np.einsum("k...,k...->...", L[j + 1 :, j], z[j + 1 :])) / L[j, j]
        return z


def _picked(stack: Floats, features: Array) -> Floats:
    """Return the blocks (b, b, n, m) that features (b, n) pick from matrices (m, d, d)."""
    return np.moveaxis(stack, 0, -1)[features[:, None], features]


def _by_count(marked: Array, width: Callable[[int], int]) -> Iterator[tuple[Array, Array]]:
    """Yield rows with the same number b of marked cells, and the features (b, n) of those."""
    counts = marked.sum(axis=1)
    for b in np.unique(counts).tolist():
        members = np.flatnonzero(counts == b)
        for span in chunks(len(members), width(b)):
            rows = members[span]
            yield rows, marked[rows].nonzero()[1].reshape(len(rows), b).T


def _cheaper_way(form: FullWithGaps | SharedWithGaps, filled: _Way, observed: _Way) -> Kernel:
    """Return the kernel that factors each row's gaps or its observed features, if fewer."""
    (K, d), active = form.means.shape, form.matrices.active != 0
    m = len(form.matrices.floors)

    def score(X: Array) -> Array:
        gaps = np.isnan(X)
        X, seen = np.where(gaps, 0, X), active & ~gaps
        counts, scores = seen.sum(axis=1), np.empty((K, len(X)))
        fills = 2 * counts > active.sum()
        for way, members in ((filled, np.flatnonzero(fills)), (observed, np.flatnonzero(~fills))):
            marked = seen[members] if way is observed else gaps[members] & active
            for part, features in _by_count(marked, lambda b: m * (b * b + d) + K * (b + 1)):
                rows = members[part]
                values, log_determinants = way(X[rows], seen[rows], features)
                if form.terms == Terms.DENSITIES:
                    values = values + log_determinants + counts[rows] * np.log(2 * np.pi)
                scores[:, rows] = values
        scores[:, np.isinf(X).any(axis=1)] = np.nan
        return scores

    return score


def _observed_distances(form: FullWithGaps | SharedWithGaps) -> _Way:
    def way(X: Floats, seen: Array, features: Array) -> tuple[Floats, Floats]:
        blocks = _Blocks(_picked(form.matrices.covariances, features))
        residuals = X[np.arange(len(X)), features, None] - form.means.T[features]
        return blocks.square(residuals).T, blocks.log_determinants.T

    return way


def _fill(form: FullWithGaps | SharedWithGaps, residuals: Floats, gaps: Array) -> _Blocks:
    """Fill the gaps (b, n) of residuals (m, n, d), which hold 0, with their regression."""
    precisions, rows = form.matrices.precisions, np.arange(gaps.shape[1])
    blocks = _Blocks(_picked(precisions, gaps), form.matrices.floors.T[gaps])
    pulls = np.moveaxis(residuals @ precisions, 0, -1)[rows, gaps]
    np.moveaxis(residuals, 0, -1)[rows, gaps] = -blocks.solve(pulls)
    return blocks


def _whitened_squares(form: FullWithGaps | SharedWithGaps, residuals: Floats) -> Floats:
    z = residuals @ form.matrices.whiteners.transpose(0, 2, 1)
    return np.asarray(np.einsum("kij,kij->ki", z, z))


@compile_form.register
def _linear(form: LinearWithGaps, dtype: type) -> Kernel:
    def score(X: Array) -> Array:
        gaps = np.isnan(X)
        scores: Array = form.weights @ np.where(gaps, 0, X).T + form.constants @ ~gaps.T
        scores[:, np.isinf(X).any(axis=1)] = np.nan
        return scores

    return score


@compile_form.register
def _full(form: FullWithGaps, dtype: type) -> Kernel:
    def filled(X: Floats, seen: Array, gaps: Array) -> tuple[Floats, Floats]:
        residuals = (X - form.means[:, None]) * seen
        logs = _fill(form, residuals, gaps).log_determinants + form.matrices.log_determinants
        return _whitened_squares(form, residuals), logs.T

    return _cheaper_way(form, filled, _observed_distances(form))


@compile_form.register
def _shared(form: SharedWithGaps, dtype: type) -> Kernel:
    is_distance, whole = form.terms >= Terms.DISTANCES, form.squares[:, None]

    def filled(X: Floats, seen: Array, gaps: Array) -> tuple[Floats, Floats]:
        residuals = ((X - form.origin) * seen)[None]
        blocks = _fill(form, residuals, gaps)
        scores = -2 * form.slopes @ residuals[0].T
        if form.terms > Terms.PRODUCTS:
            left = whole - blocks.square(form.slopes.T[gaps]).T
            scores += left
            if is_distance:
                left = scores = np.maximum(scores + _whitened_squares(form, residuals), 0)
            scores[:, ~(whole <= form.most_cancelled * (1 + left)).all(axis=0)] = np.nan
        return scores, (blocks.log_determinants + form.matrices.log_determinants).T

    def observed(X: Floats, seen: Array, features: Array) -> tuple[Floats, Floats]:
        blocks = _Blocks(_picked(form.matrices.covariances, features))
        means = blocks.whiten(form.means.T[features])
        z = blocks.whiten(X[np.arange(len(X)), features, None])
        scores = means * (means - 2 * z) if form.terms > Terms.PRODUCTS else -2 * z * means
        return scores.sum(axis=0).T, blocks.log_determinants.T

    return _cheaper_way(form, filled, _observed_distances(form) if is_distance else observed)


def complete_rows(sample: Sample, means: Floats, precisions: Floats) -> tuple[Floats, Floats]:
    """Implement `Backend.complete_rows`."""
    X, d = np.array(as_dense(sample.X), order="C"), means.shape[1]
    scatter, gaps = np.zeros(precisions.size), np.isnan(X) & (sample.codes >= 0)[:, None]
    for rows, features in _by_count(gaps, lambda b: (b + 1) * d):
        codes, b = sample.codes[rows], len(features)
        owners = codes.astype(np.intp) % len(precisions)
        places = (owners * d + features[:, None]) * d + features
        blocks = _Blocks(precisions.take(places))
        residuals = np.where(gaps[rows], 0, X[rows] - means[codes])
        pulls = np.einsum("bij,ij->bi", precisions[owners, features], residuals)
        X[rows, features] = means[codes, features] - blocks.solve(pulls)
        weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
        inverses = blocks.solve(np.eye(b)[:, :, None] * weights)
        np.add.at(scatter, places.ravel(), inverses.ravel())
    stack = scatter.reshape(precisions.shape)
    return X, (stack + stack.transpose(0, 2, 1)) / 2
