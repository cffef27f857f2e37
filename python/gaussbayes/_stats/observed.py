"""The moments of columns that each have their own missing cells."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._engine.backend import Backend, Sample, ScatterKind
from .._engine.rows import BadRowError, Columns, Rows
from .._support import Array, Floats
from .arguments import Settings
from .moments import (
    Moments,
    Statistics,
    add_weights,
    among_classes,
    class_weights,
    count_rows,
    require_room,
    require_stored,
)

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


def _are_few(left_out: Floats, kept: Floats) -> bool:
    return bool((left_out <= _FEW * (left_out + kept) * (1 + 1e-9)).all())


def loses_few(sample: Sample, complete: Sample) -> bool:
    """Return whether each class can do without the rows to which ``complete`` gives no code."""
    had, has = (
        np.bincount(s.codes + 1, s.weights, s.n_classes + 1)[1:] for s in (sample, complete)
    )
    return _are_few(had - has, has)
