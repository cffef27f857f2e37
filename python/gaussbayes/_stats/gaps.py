"""Fitting from rows with gaps: the moments of each column's own cells, and EM for correlations."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._engine.backend import Backend, Sample, ScatterKind
from .._engine.rows import BadRowError, Columns, Rows, as_dense
from .._support import Array, Floats, cached, groups, spans, warn
from .arguments import Settings
from .covariance import invert_factors, precisions_of
from .estimate import class_means, regularised
from .moments import (
    Moments,
    Statistics,
    add_weights,
    among_classes,
    class_weights,
    count_rows,
    diagonals,
    require_room,
    require_stored,
)
from .solution import solve

# Below this size of mean and deviation, no merging or pooling overflows.
_LARGEST = 1e140


@dataclass(frozen=True)
class ColumnMoments(Statistics):
    """As diagonal `Moments`, but with a weight for each column. All four are (d, K).

    A column that was not asked for has zeros.
    """

    weights: Floats
    counts: Floats
    means: Floats
    scatter: Floats

    @classmethod
    def of(cls, backend: Backend, sample: Sample, columns: list[int], d: int) -> Self:
        """Accumulate ``sample.X``, which holds these of the d columns. NaN cells are skipped."""
        require_room("diagonal", sample.n_classes, d)
        statistics = np.zeros((4, d, sample.n_classes))
        if columns:
            statistics[:, columns] = backend.column_moments(sample).transpose(0, 2, 1)
        if len(wild := np.flatnonzero(~_in_range(statistics[:, columns]))):
            raise _too_large(sample.X, int(wild[0]), columns[wild[0]])
        return cls(*statistics)

    def expanded(self, positions: Array, n_classes: int) -> Self:
        require_room("diagonal", n_classes, len(self.weights))
        return type(self)(*(among_classes(a, positions, n_classes) for a in vars(self).values()))

    def merged(self, other: ColumnMoments, positions: Array, backend: Backend) -> Self:
        other = other.expanded(positions, self.weights.shape[1])
        both = self._by_cell().merged(other._by_cell(), np.arange(self.weights.size), backend)
        parts = both.weights, both.counts, both.means, both.stacked_scatter()
        return type(self)(*(part.reshape(self.weights.shape) for part in parts))

    def _by_cell(self) -> Moments:
        """Return the moments of one feature, whose classes are the pairs of column and class."""
        weights, counts, means, scatter = (a.ravel() for a in vars(self).values())
        return Moments("diagonal", weights, counts, means[:, None], scatter[:, None])

    @classmethod
    def from_plain(cls, plain: dict[str, Any], n_classes: int, d: int) -> Self:
        """Rebuild stored statistics, and check that they fit together."""
        for name, values in plain.items():
            require_stored(values, (d, n_classes), -np.inf if name == "means" else 0.0)
        return cls(**plain)


def _in_range(statistics: Floats) -> Array:
    weights, _, means, scatter = statistics
    small = (np.abs(means) < _LARGEST) & (np.sqrt(scatter) <= _LARGEST * np.sqrt(weights))
    return np.asarray(small.all(axis=1))


def _too_large(X: Rows, position: int, column: int) -> BadRowError:
    cells = np.asarray(X.vector(position) if isinstance(X, Columns) else X[:, position], np.float64)
    row = int(np.nanargmax(np.abs(cells)))
    if np.isinf(cells[row]):
        return BadRowError("infinity", row, column)
    return BadRowError(f"{cells[row]:g}", row, column, "Its variance would overflow: rescale it.")


class Completion(NamedTuple):
    """Diagonal moments of every row, and the entries of which correlations can tell no more.

    Those are of a column with gaps whose cells are all equal, or too few.
    """

    moments: Moments
    known_means: Array  # (K, d)
    known_variances: Array  # (K, d), or (1, d) if they are shared


def _ratio(top: Floats, bottom: Floats, axes: tuple[int, ...]) -> Floats:
    """Return the ratio of the sums over these axes, and 0 where there is nothing to divide by."""
    top, bottom = top.sum(axes, keepdims=True), bottom.sum(axes, keepdims=True)
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0))


@dataclass(frozen=True)
class ObservedMoments(Statistics):
    """The weight and count (K,) of all rows, and the moments of each column's observed cells."""

    kind: ClassVar[ScatterKind] = "diagonal"

    weights: Floats
    counts: Floats
    columns: ColumnMoments

    @classmethod
    def of(cls, backend: Backend, sample: Sample) -> ObservedMoments:
        """Accumulate the rows of a sample."""
        d, weights = sample.X.shape[1], class_weights(sample)
        counts = count_rows(sample, weights)
        return cls(weights, counts, ColumnMoments.of(backend, sample, list(range(d)), d))

    @classmethod
    def from_either(cls, moments: Moments | ObservedMoments) -> ObservedMoments:
        """Return the same statistics, also if they are of rows without gaps."""
        if isinstance(moments, ObservedMoments):
            return moments
        if moments.kind == "pooled":
            raise ValueError(
                "The stored statistics hold one pooled covariance, to which rows with gaps cannot "
                "be added. Call fit again."
            )
        scatter = moments.reduced("diagonal").stacked_scatter()
        parts = np.broadcast_arrays(moments.weights, moments.counts, moments.means.T, scatter.T)
        return cls(moments.weights, moments.counts, ColumnMoments(*np.array(parts)))

    def take(self, classes: Array) -> ObservedMoments:
        """Return the statistics of some classes."""
        columns = ColumnMoments(*(part[:, classes] for part in vars(self.columns).values()))
        return ObservedMoments(self.weights[classes], self.counts[classes], columns)

    def expanded(self, positions: Array, n_classes: int) -> ObservedMoments:
        weights, counts = (
            among_classes(a, positions, n_classes) for a in (self.weights, self.counts)
        )
        return ObservedMoments(weights, counts, self.columns.expanded(positions, n_classes))

    def merged(self, other: ObservedMoments, positions: Array, backend: Backend) -> ObservedMoments:
        columns = self.columns.merged(other.columns, positions, backend)
        other = other.expanded(positions, len(self.weights))
        weights = add_weights(self.weights, other.weights)
        return ObservedMoments(weights, self.counts + other.counts, columns)

    def to_plain(self) -> dict[str, Any]:
        """Return the fields as plain values, for storage."""
        return {**vars(self), "columns": dict(vars(self.columns))}

    @classmethod
    def from_plain(cls, plain: dict[str, Any], n_classes: int, d: int) -> ObservedMoments:
        """Rebuild stored statistics, and check that they fit together."""
        require_stored(plain["weights"], (n_classes,))
        require_stored(plain["counts"], (n_classes,))
        columns = ColumnMoments.from_plain(plain["columns"], n_classes, d)
        return cls(plain["weights"], plain["counts"], columns)

    def completed(self, settings: Settings) -> Completion:
        """Return the moments whose estimate is that of the observed cells: where EM would end.

        Each gap counts as lying at its class's mean, with the variance that the model has there.
        """
        weights, counts, means, scatter = (a.T for a in vars(self.columns).values())
        has_gaps, is_seen = counts < self.counts[:, None], weights > 0
        origin = np.take_along_axis(means, weights.argmax(axis=0)[None], axis=0)
        shares = weights / (self.weights.sum() or 1.0)
        means = np.where(is_seen, means, origin + _ratio(shares * (means - origin), shares, (0,)))

        varies = scatter.any(axis=0) | (means != origin).any(axis=0) | (settings.ridge is not None)
        freedom = np.maximum(weights - settings.unbiased, 0) * varies
        whole = np.maximum(self.weights - settings.unbiased, 0)[:, None] * varies
        tied = (0,) * settings.shared_cov + (1,) * settings.spherical
        variances = _ratio(scatter, freedom, tied)
        scatter = scatter + has_gaps * (whole - freedom).clip(min=0) * variances
        if settings.shared_cov:
            is_flat = ~scatter.any(axis=0, keepdims=True)
            known_means, known_variances = is_flat | ~is_seen, is_flat
        else:
            # A class with gaps borrows where it has under two cells, or if it has no spread at all.
            too_few = ~(counts > 1).any(tied, keepdims=True) | ~scatter.any(axis=1, keepdims=True)
            borrows = too_few & has_gaps.any(axis=1, keepdims=True)
            pooled = _ratio(self.columns.scatter.T, freedom, (0, *tied))
            known_means = known_variances = borrows | (scatter == 0)
            scatter = np.where(borrows, whole * pooled, scatter)
        observed = weights / np.where(self.weights > 0, self.weights, 1)[:, None]
        moments = Moments("diagonal", self.weights, self.counts, means, scatter, observed)
        return Completion(moments, known_means, known_variances)


# The largest share of a class that ``missing="marginalize"`` leaves out for its gaps.
_FEW = 0.2


@dataclass(frozen=True)
class SiftedMoments(Statistics):
    """The moments of the ``complete`` rows, and beside them what the ``others`` have observed."""

    complete: Moments
    others: ObservedMoments

    @classmethod
    def from_either(cls, moments: Moments | SiftedMoments) -> SiftedMoments:
        """Return the same statistics, also if no row had gaps."""
        if isinstance(moments, SiftedMoments):
            return moments
        none = np.zeros((4, *moments.means.T.shape))
        return cls(moments, ObservedMoments(none[0, 0], none[0, 0], ColumnMoments(*none)))

    @property
    def kind(self) -> ScatterKind:
        """The kind of the complete rows' scatter."""
        return self.complete.kind

    @property
    def others_are_few(self) -> bool:
        """Whether every class can do without its rows with gaps."""
        return _are_few(self.others.weights, self.complete.weights)

    def reduced(self, kind: ScatterKind) -> SiftedMoments:
        """Return these statistics with less scatter."""
        return SiftedMoments(self.complete.reduced(kind), self.others)

    def expanded(self, positions: Array, n_classes: int) -> SiftedMoments:
        complete = self.complete.expanded(positions, n_classes)
        return SiftedMoments(complete, self.others.expanded(positions, n_classes))

    def merged(self, other: SiftedMoments, positions: Array, backend: Backend) -> SiftedMoments:
        complete = self.complete.merged(other.complete, positions, backend)
        return SiftedMoments(complete, self.others.merged(other.others, positions, backend))

    def of_every_cell(self, backend: Backend) -> ObservedMoments:
        """Return the statistics of all the rows, for independent features."""
        classes = np.arange(len(self.complete.weights))
        return ObservedMoments.from_either(self.complete).merged(self.others, classes, backend)


def _are_few(left_out: Array, kept: Array) -> bool:
    return bool((left_out <= _FEW * (left_out + kept) * (1 + 1e-9)).all())


def loses_few(sample: Sample, complete: Sample) -> bool:
    """Return whether each class can do without the rows to which ``complete`` gives no code."""
    had, has = (
        np.bincount(s.codes + 1, s.weights, s.n_classes + 1)[1:] for s in (sample, complete)
    )
    return _are_few(had - has, has)


# A step is measured in standard deviations for a mean, and in their products for a covariance.
_SETTLED_STEP, _WORRYING_STEP = 1e-7, 1e-3
_MOST_STEPS = 300
# This share of each variance is added while gaps are filled, so that any covariance factors.
_LEAST_RIDGE = 1e-10
_SLAB_CELLS = 1 << 21


def expected_moments(
    backend: Backend,
    sample: Sample,
    gaps: Array,
    settings: Settings,
    class_names: list[str],
    warns: bool = False,
) -> Moments:
    """Return the moments that the rows would have without their gaps, as EM expects them.

    ``gaps`` says which rows have any.
    """
    require_room(settings.kind, sample.n_classes, sample.X.shape[1])
    steps = _Steps(backend, sample, gaps, replace(settings, unbiased=False), class_names)
    moments = steps.start
    for _ in range(_MOST_STEPS):
        before, moments = moments, steps.after(moments)
        if (step := _distance(before, moments)) < _SETTLED_STEP:
            break
    if warns and step > _WORRYING_STEP and not settings.automatic:
        warn(
            f"EM has not settled after {_MOST_STEPS} steps: too few cells are observed for these "
            "covariances. Consider the default regularisation, or a simpler structure."
        )
    return moments


def filled_in(
    backend: Backend, sample: Sample, gaps: Array, settings: Settings, generator: Any
) -> Sample:
    """Return a copy of the rows, with each gap drawn from one Gaussian of its class.

    A draw, unlike an expectation, leaves the class as wide as it is.
    """
    settings = Settings(settings.shared_cov, settings.diagonal, automatic=True)
    X, codes, names = as_dense(sample.X), sample.codes, [""] * sample.n_classes
    if settings.diagonal:
        moments = ObservedMoments.of(backend, sample).completed(settings).moments
    else:
        moments = expected_moments(backend, sample, gaps, settings, names)
    covariance = solve(backend, moments, settings, names).covariance
    noise, means = generator.standard_normal(X.shape), class_means(moments)
    for k, rows in groups(codes):
        noise[rows] = covariance.colour(0 if settings.shared_cov else k, noise[rows])
    expected = means[codes]
    if not settings.diagonal:  # Taking the noise from the other cells leaves its own part of it.
        precisions = _Steps(backend, sample, gaps, settings, names).precisions(moments)
        expected = backend.complete_rows(sample._replace(X=X - noise), means, precisions)[0]
    return sample._replace(X=np.where(np.isnan(X), expected + noise, X))


def _distance(before: Moments, after: Moments) -> float:
    scatter = after.stacked_scatter()
    roots = np.sqrt(diagonals(scatter))
    scales = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
    weights = after.weights if after.kind == "full" else after.weights.sum(keepdims=True)
    # A mean that is far from 0 cannot settle more finely than it is rounded.
    moved = np.abs(after.means - before.means) - 4 * np.spacing(np.abs(after.means))
    changed = np.abs(scatter - before.stacked_scatter()) * scales[:, :, None] * scales[:, None]
    return float(max((moved * scales * np.sqrt(weights)[:, None]).max(), changed.max()))


@dataclass(frozen=True)
class _Steps:
    """The steps of EM. Only the rows with gaps are read again in each."""

    backend: Backend
    sample: Sample
    gaps: Array
    settings: Settings
    class_names: list[str]

    @cached
    def _independent(self) -> Completion:
        return ObservedMoments.of(self.backend, self.sample).completed(self.settings)

    @cached
    def start(self) -> Moments:
        """The exact answer for features without correlations."""
        moments, kind = self._independent.moments, self.settings.kind
        spread = moments.stacked_scatter()
        spread = spread if kind == "full" else spread.sum(axis=0, keepdims=True)
        return replace(moments, kind=kind, scatter=spread[:, :, None] * np.eye(spread.shape[1]))

    @cached
    def _of_complete_rows(self) -> Moments:
        codes = np.where(self.gaps, np.int32(-1), self.sample.codes)
        kind = self.settings.kind
        return Moments.of(self.backend, self.sample._replace(codes=codes), kind)

    def precisions(self, moments: Moments) -> Floats:
        estimate = regularised(self.backend, moments, self.settings, self.class_names)
        variances, active = diagonals(estimate.covariances), estimate.active
        variances += (
            _LEAST_RIDGE * active * np.where(variances, variances, estimate.typical_variances)
        )
        whiteners = invert_factors(self.backend, estimate.covariances, active)
        precisions = precisions_of(self.backend, whiteners)
        diagonals(precisions)[:, ~active] = 1
        return precisions

    def after(self, moments: Moments) -> Moments:
        """Return the moments that are expected under the model of these."""
        backend, (X, codes, weights, K) = self.backend, self.sample
        means, precisions = class_means(moments), self.precisions(moments)
        total, conditional = self._of_complete_rows, np.zeros_like(precisions)
        for span in spans(len(codes), max(1, _SLAB_CELLS // X.shape[1])):
            if not len(rows := np.flatnonzero(self.gaps[span])):
                continue
            given = None if weights is None else weights[span][rows]
            part = Sample(as_dense(X[span][rows]), codes[span][rows], given, K)
            filled, scatter = backend.complete_rows(part, means, precisions)
            more = Moments.of(backend, part._replace(X=filled), total.kind)
            total = total.merged(more, np.arange(K), backend)
            conditional += scatter
        return self._pinned(total.means, total.stacked_scatter() + conditional)

    def _pinned(self, means: Floats, scatter: Floats) -> Moments:
        """Put back what the cells say nothing more of, lest the ridge feed on itself there."""
        start, (_, known_means, known_variances) = self.start, self._independent
        scatter *= ~(known_variances[:, :, None] | known_variances[:, None])
        diagonals(scatter)[known_variances] = diagonals(start.stacked_scatter())[known_variances]
        return replace(start, means=np.where(known_means, start.means, means), scatter=scatter)
