"""Scoring in NumPy, all in float64: the forms, those for gaps, and the epilogues.

Each form becomes a kernel, a function from a chunk of centred rows (n, d) to new scores (K, n).
With classes first, the reductions of the epilogues run along whole rows of memory.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from .._support import Array, Floats, cached, chunks, spans
from . import forms
from .forms import Epilogue, Plan, Terms
from .rows import Rows, as_dense, is_sparse

Kernel: TypeAlias = Callable[[Any], Array]

# Expanding (x - m)^2 lets BLAS do the work, and costs about eps |m|^2 in each distance.
_LARGEST_EXPANDED_SQUARE = 1e4
# A whitener is cut into bands of rows, which leave out most of its zeros. One product takes the
# same band of several classes.
_BAND_ROWS, _STACKED_ROWS = 32, 128


def binarize(values: Array, threshold: float) -> Array:
    """Return 1 above the threshold, else 0, and NaN for what is not finite."""
    return values if np.isnan(threshold) else (values > threshold) + values * 0


def _width(form: forms.Form) -> int:
    """Return the number of features that a dense form reads."""
    if inner := getattr(form, "inner", None):
        return _width(inner)
    match form:
        case forms.Sum(left, right):
            return _width(left) + _width(right)
        case forms.Table(sizes):
            return len(sizes)
    return int(next(iter(vars(form).values())).shape[-1])


@functools.singledispatch
def compile_form(form: forms.Form) -> Kernel:
    """Return the function that evaluates ``form``."""
    raise TypeError(f"not a scoring form: {type(form).__name__}")


@compile_form.register
def _linear(form: forms.Linear) -> Kernel:
    weights = form.weights
    # BLAS may skip a feature whose weights are all zero, and with it a NaN.
    unused = np.flatnonzero(~weights.any(axis=0))
    if len(unused):
        return lambda X: weights @ X.T + (X[:, unused] * 0).sum(axis=1)
    return lambda X: weights @ X.T


def _scaled_distances(means: Floats, scales: Floats | None) -> Kernel:
    """Return the kernel of ``|(x - means[k]) * scales[k]|^2``."""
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
def _diagonal(form: forms.Diagonal) -> Kernel:
    return _scaled_distances(form.means, form.scales)


@compile_form.register
def _triangular(form: forms.Triangular) -> Kernel:
    K, d = form.means.shape

    def direct(X: Array) -> Array:
        scores = np.empty((K, len(X)))
        for k, whitener in enumerate(np.broadcast_to(form.whiteners, (K, d, d))):
            z = whitener @ (X - form.means[k]).T
            np.einsum("ji,ji->i", z, z, out=scores[k])
        return scores

    if form.subtract_first:
        return direct
    shifts = form.whiteners @ form.means[:, :, None]
    parts = [
        (group, band, form.whiteners[group, band, : band.stop].reshape(-1, band.stop))
        for group in spans(K, _STACKED_ROWS // min(d, _BAND_ROWS))
        for band in spans(d, _BAND_ROWS)
    ]

    def banded(X: Array) -> Array:
        scores = np.zeros((K, len(X)))
        for group, band, stacked in parts:
            z = (stacked @ X[:, : band.stop].T).reshape(-1, band.stop - band.start, len(X))
            z -= shifts[group, band]
            scores[group] += np.einsum("kji,kji->ki", z, z)
        return scores

    return banded


@compile_form.register
def _whitened(form: forms.Whitened) -> Kernel:
    distances = _scaled_distances(form.whitened_means, None)
    return lambda X: distances(X @ form.whitener.T)


@compile_form.register
def _table(form: forms.Table) -> Kernel:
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
def _sparse_linear(form: forms.SparseLinear) -> Kernel:
    weights = np.ascontiguousarray(form.weights)

    def score(X: Any) -> Array:
        if not np.isnan(form.threshold):
            X = type(X)((binarize(X.data, form.threshold), X.indices, X.indptr), X.shape)
        return np.ascontiguousarray((X @ weights).T)

    return score


@compile_form.register
def _sum(form: forms.Sum) -> Kernel:
    left, right = compile_form(form.left), compile_form(form.right)
    cut = _width(form.left)
    return lambda X: left(X[:, :cut]) + right(X[:, cut:])


@compile_form.register
def _binarized(form: forms.Binarized) -> Kernel:
    inner = compile_form(form.inner)
    return lambda X: inner(binarize(X, form.threshold))


@compile_form.register
def _relative(form: forms.Relative) -> Kernel:
    inner = compile_form(form.inner)

    def score(X: Array) -> Array:
        others = inner(X)
        return np.concatenate([others[:1] * 0, others])

    return score


@compile_form.register
def _supported(form: forms.Supported) -> Kernel:
    inner, excess = compile_form(form.inner), compile_form(form.excess)

    def score(X: Any) -> Array:
        inside = excess(X) < form.limits[:, None]
        return inner(X) + np.where(~inside & inside.any(axis=0), np.inf, 0.0)

    return score


def odds_against(deviances: Array, least: Array) -> Array:
    """Turn deviances into odds against the least, in place."""
    deviances -= least
    deviances *= -0.5
    # exp is slow where it underflows, and odds this small add nothing to the best one's 1.
    return np.asarray(np.exp(np.maximum(deviances, -80, out=deviances), out=deviances))


@compile_form.register
def _mixture(form: forms.Mixture) -> Kernel:
    inner, ends = compile_form(form.inner), np.cumsum(form.sizes)
    bias = form.bias[:, None]

    def fold(X: Array) -> Array:
        classes = np.split(inner(X) + bias, ends[:-1])
        scores = np.array([deviances.min(axis=0) for deviances in classes])
        for deviances, least in zip(classes, scores, strict=True):
            if not form.nearest and len(deviances) > 1:
                finite = np.minimum(least, np.finfo(least.dtype).max)
                least -= 2 * np.log(odds_against(deviances, finite).sum(axis=0))
        return scores

    # The caller sizes its chunks by the classes, and there may be many more components.
    return lambda X: np.hstack([fold(X[span]) for span in chunks(len(X), len(bias))])


@compile_form.register
def _scaled(form: forms.Scaled) -> Kernel:
    inner, factor = compile_form(form.inner), float(form.factor)
    return lambda X: inner(X) * factor


@compile_form.register
def _student(form: forms.Student) -> Kernel:
    inner = compile_form(form.inner)

    def score(X: Array) -> Array:
        scores = inner(X)
        scores[:, ~np.isfinite(scores.sum(axis=0))] = np.nan
        scores *= 1 / form.df
        np.log1p(scores, out=scores)
        scores *= form.powers[:, None]
        return scores

    return score


# Rows with gaps. Given its other cells, a row's gaps g have the covariance P[g, g]^-1, where P is
# the precision matrix. With them filled by their regression, it has the distance of those cells.


def by_count(marked: Array, width: Callable[[int], int]) -> Iterator[tuple[Array, Array]]:
    """Yield chunks of rows with the same number b of marked cells, and where (n, b) those are."""
    counts = marked.sum(axis=1)
    for b in np.unique(counts).tolist():
        members = np.flatnonzero(counts == b)
        for span in chunks(len(members), width(b)):
            rows = members[span]
            yield rows, marked[rows].nonzero()[1].reshape(len(rows), b)


def _standardized(blocks: Floats) -> tuple[Floats, Floats]:
    """Return matrices with a unit diagonal, lest units sway LAPACK's pivots, and the units."""
    roots = np.sqrt(np.einsum("...jj->...j", blocks))
    return blocks / roots[..., None] / roots[..., None, :], roots


def invert_blocks(blocks: Floats, floors: Floats | float = 0.0) -> tuple[Floats, Floats]:
    """Return the inverses and log determinants of positive definite matrices (..., b, b).

    An inverse is NaN if any order of elimination would meet a pivot that is not above its floor.
    """
    blocks, roots = _standardized(blocks)
    signs, log_determinants = np.linalg.slogdet(blocks)
    blocks[signs <= 0] = np.nan  # A singular one would have the whole stack refused.
    inverses: Floats = np.linalg.inv(blocks) / roots[..., None] / roots[..., None, :]
    inverses[~(1 / np.einsum("...jj->...j", inverses) > floors).all(axis=-1)] = np.nan
    return inverses, log_determinants + 2 * np.log(roots).sum(axis=-1)


_Correlated: TypeAlias = forms.FullWithGaps | forms.SharedWithGaps


def _by_observed_cells(form: _Correlated, X: Floats, seen: Array) -> tuple[Floats, Floats]:
    """Return the scores short of their constants, and log determinants, from the cells (n, b)."""
    blocks, roots = _standardized(form.matrices.covariances[:, seen[:, :, None], seen[:, None]])
    factors = np.linalg.cholesky(blocks)
    log_determinants = 2 * np.log(np.einsum("...jj->...j", factors) * roots).sum(axis=-1)

    def whitened(vectors: Floats) -> Floats:
        if len(factors) == 1:  # One system for each row, with a side for each class.
            sides = np.moveaxis(vectors / roots, 0, -1)
            return np.moveaxis(np.linalg.solve(factors[0], sides), -1, 0)
        return np.linalg.solve(factors, (vectors / roots)[..., None])[..., 0]

    x, means = np.take_along_axis(X, seen, axis=1)[None], form.means[:, seen]
    if form.terms >= Terms.DISTANCES:
        return np.square(whitened(x - means)).sum(axis=-1), log_determinants
    x, means = np.split(whitened(np.concatenate([x, means])), [1])
    squares = means * means if form.terms > Terms.PRODUCTS else 0
    return (squares - 2 * x * means).sum(axis=-1), log_determinants


def _by_filled_gaps(form: _Correlated, X: Floats, gaps: Array) -> tuple[Floats, Floats]:
    """Return the same as `_by_observed_cells`, from where (n, b) the gaps are."""
    matrices, at_gaps = form.matrices, (slice(None), np.arange(len(X))[:, None], gaps)
    blocks = matrices.precisions[:, gaps[:, :, None], gaps[:, None]]
    covariances, log_determinants = invert_blocks(blocks, matrices.floors[:, gaps])
    log_determinants += matrices.log_determinants[:, None]
    origins = form.means if isinstance(form, forms.FullWithGaps) else form.origin[None]
    residuals = np.where(np.isnan(X), 0, X - origins[:, None])
    pulls = (residuals @ matrices.precisions)[at_gaps]
    residuals[at_gaps] = -np.einsum("mnab,mnb->mna", covariances, pulls)
    scores = np.zeros((1, len(X)))
    if form.terms >= Terms.DISTANCES:
        z = residuals @ matrices.whiteners.transpose(0, 2, 1)
        scores = np.einsum("mnj,mnj->mn", z, z)
    if isinstance(form, forms.FullWithGaps):
        return scores, log_determinants
    scores = scores - 2 * form.slopes @ residuals[0].T
    if form.terms > Terms.PRODUCTS:
        whole, slopes = form.squares[:, None], form.slopes.T[gaps]
        left = whole - np.einsum("nbk,nbk->kn", covariances[0] @ slopes, slopes)
        scores += left
        if form.terms >= Terms.DISTANCES:
            left = scores = np.maximum(scores, 0)
        scores[:, ~(whole <= form.most_cancelled * (1 + left)).all(axis=0)] = np.nan
    return scores, log_determinants


@compile_form.register
def _correlated_with_gaps(form: _Correlated) -> Kernel:
    (K, d), m, active = form.means.shape, len(form.matrices.floors), form.matrices.active != 0

    def score(X: Floats) -> Floats:
        scores, seen = np.empty((K, len(X))), active & ~np.isnan(X)
        counts = seen.sum(axis=1)
        fills = 2 * counts > active.sum()  # Each row factors the smaller of its two blocks.
        for way, members, marked in (
            (_by_filled_gaps, np.flatnonzero(fills), active & ~seen[fills]),
            (_by_observed_cells, np.flatnonzero(~fills), seen[~fills]),
        ):
            for part, cells in by_count(marked, lambda b: m * (b * b + d) + K * (b + 1)):
                rows = members[part]
                scores[:, rows], log_determinants = way(form, X[rows], cells)
                if form.terms == Terms.DENSITIES:
                    scores[:, rows] += log_determinants + counts[rows] * np.log(2 * np.pi)
        scores[:, np.isinf(X).any(axis=1)] = np.nan
        return scores

    return score


@compile_form.register
def _linear_with_gaps(form: forms.LinearWithGaps) -> Kernel:
    def score(X: Array) -> Array:
        gaps = np.isnan(X)
        scores: Array = form.weights @ np.where(gaps, 0, X).T + form.constants @ ~gaps.T
        scores[:, np.isinf(X).any(axis=1)] = np.nan
        return scores

    return score


@compile_form.register
def _diagonal_with_gaps(form: forms.DiagonalWithGaps) -> Kernel:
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
def _student_with_gaps(form: forms.StudentWithGaps) -> Kernel:
    inner = compile_form(form.inner)
    gaussian = form.gaussian and compile_form(form.gaussian)

    def score(X: Array) -> Array:
        counts, distances = (~np.isnan(X) & (form.active == 1)).sum(axis=1), inner(X)
        scores = (form.df + counts) * np.log1p(np.maximum(distances, 0) / form.df)
        if gaussian:
            scores += gaussian(X) - distances + form.constants[counts]
        return np.where(distances < form.limit, scores, np.nan)

    return score


# From scores to answers.

# A chunk and its scores stay in L2, unless so few rows would starve BLAS.
_CHUNK_CELLS = 1 << 16
_FEWEST_ROWS = 256
_MOST_CELLS = 1 << 19


def _sparse_rows(X: Rows, span: slice) -> Rows:
    """Return ``X[span]`` in float64. SciPy's own slicing looks at every cell twice."""
    bounds = X.indptr[span.start : span.stop + 1]
    cells = slice(bounds[0], bounds[-1])
    parts = X.data[cells].astype(np.float64, copy=False), X.indices[cells], bounds - bounds[0]
    return type(X)(parts, (len(bounds) - 1, X.shape[1]))


class NumpyScorer:
    """Implements `Scorer`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        with np.errstate(all="ignore"):
            self._form = compile_form(plan.form)
        self._centre = plan.centre if plan.centre.any() else None

    @cached
    def _nearest(self) -> Kernel | None:
        form = forms.nearest_of(self._plan.form)
        return None if form is self._plan.form else compile_form(form)

    def __call__(
        self,
        epilogue: int,
        X: Rows,
        values: Array | None,
        labels: Array | None,
        names: Array | None,
        n_jobs: int | None,
    ) -> Array | None:
        width = len(self._plan.bias) + (0 if is_sparse(X) else X.shape[1])
        size = max(_CHUNK_CELLS // width, min(_FEWEST_ROWS, _MOST_CELLS // width), 1)
        failed = []
        with np.errstate(all="ignore"):
            for span in spans(X.shape[0], size):
                rows = _sparse_rows(X, span) if is_sparse(X) else self._load(X[span])
                chunk = _Chunk(self._plan, self._form(rows))
                if epilogue == Epilogue.CLASSIFY and self._nearest:
                    chunk.raw = self._nearest(rows)
                codes, results = chunk.finish(Epilogue(epilogue), values)
                if labels is not None and names is not None and codes is not None:
                    labels[span] = names.take(codes.T)
                if values is not None and results is not None:
                    values[span] = results.T
                if not chunk.scored.all():
                    failed.append(span.start + np.flatnonzero(~chunk.scored))
        return np.concatenate(failed) if failed else None

    def _load(self, X: Rows) -> Floats:
        rows = self._plan.front(as_dense(X)) if self._plan.front else as_dense(X)
        if self._centre is not None:
            rows = rows - self._centre
        if not self._plan.squares:
            return rows
        both = np.empty((2, *rows.shape[::-1]))
        both[0] = rows.T
        np.square(both[0], out=both[1])
        return both.reshape(-1, len(rows)).T


class _Chunk:
    """The scores (K, n) of some rows, on their way to an answer."""

    def __init__(self, plan: Plan, raw: Array) -> None:
        self._plan = plan
        self.raw = raw
        self.deviance = raw + plan.bias[:, None]
        self._best = self.deviance.min(axis=0)
        self.scored = np.isfinite(self._best)

    def finish(self, epilogue: Epilogue, values: Array | None) -> tuple[Array | None, Array | None]:
        """Return the class codes and the values, each with the rows along its last axis."""
        if values is None:
            return self._choose(), None
        match epilogue:
            case Epilogue.PROBABILITIES:
                return None, self._probabilities()
            case Epilogue.LOG_PROBABILITIES:
                return None, self._log_probabilities(values.dtype == np.float32)
            case Epilogue.LOG_JOINT:
                return None, self._plan.offset - self.deviance / 2
            case Epilogue.MARGIN:
                return None, (self.deviance[0] - self.deviance[1]) / 2
            case Epilogue.LOG_DENSITY:
                return None, self._log_density()
            case Epilogue.RAW:
                self.scored = np.isfinite(self.raw).all(axis=0)
                return None, self.raw
            case Epilogue.CLASSIFY:
                codes = self._choose()
                chosen = codes, np.arange(len(codes))
                parts = self._probabilities()[chosen], self.raw[chosen], self._log_density()
                return codes, np.array(parts)
        codes = np.argsort(self.deviance, axis=0, kind="stable")[: values.shape[1]]
        return codes, np.take_along_axis(self._probabilities(), codes, axis=0)

    def _likeliest(self) -> Array:
        K = len(self.deviance)
        if K > 127:
            return np.asarray(self.deviance.argmin(axis=0))
        # argmin pays a call for every row. The first best class has the highest countdown.
        countdown = np.arange(K - 1, -1, -1, dtype=np.int8)[:, None]
        return np.asarray(K - 1 - ((self.deviance == self._best) * countdown).max(axis=0))

    def _choose(self) -> Array:
        if self._plan.costs is None:
            return self._likeliest()
        return np.asarray((self._plan.costs.T @ self._odds()).argmin(axis=0))

    def _log_odds(self) -> Array:
        log_odds: Array = self._best - self.deviance
        log_odds *= 0.5
        return log_odds

    def _odds(self) -> Array:
        log_odds = self._log_odds()
        return np.exp(log_odds, out=log_odds)

    def _probabilities(self) -> Array:
        odds = self._odds()
        odds /= odds.sum(axis=0)
        return odds

    def _log_probabilities(self, single: bool) -> Array:
        # Summed without the best class's 1, which would swallow a small rest.
        odds = self._odds()
        odds[self._likeliest(), np.arange(odds.shape[1])] = 0
        rest = odds.sum(axis=0)
        if single:  # A float32 probability that rounds to 1 has the logarithm 0.
            rest[rest <= 2.0**-24] = 0
        return np.asarray(self._log_odds() - np.log1p(rest))

    def _log_density(self) -> Array:
        if (heat := self._plan.temperature) != 1:
            log_total = np.log(np.exp(self._log_odds() * heat).sum(axis=0))
            return np.asarray(log_total + (self._plan.offset - self._best / 2) * heat)
        return np.asarray(np.log(self._odds().sum(axis=0)) - self._best / 2 + self._plan.offset)
