"""Arrays with an entry for each class, as all statistics have them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from .._engine.backend import Backend, Sample, ScatterKind
from .._engine.rows import require_finite
from .._inputs.schema import Schema
from .._support import Array, Floats, require_memory

_MOST_REPETITIONS = 5


class Statistics(Protocol):
    """An immutable summary of some rows, by class, from which a model can be solved."""

    def expanded(self, positions: Array, n_classes: int) -> Self:
        """Return these classes at ``positions`` among ``n_classes``, the others without rows."""

    def merged(self, other: Self, positions: Array, backend: Backend) -> Self:
        """Return the statistics of both samples. ``other``'s classes are ours at ``positions``."""


def class_weights(sample: Sample) -> Floats:
    """Return the weighted number of rows of each class."""
    return add_weights(np.bincount(sample.codes, sample.weights, sample.n_classes))


def add_weights(*parts: Array) -> Floats:
    """Return the sum of some class weights. They bound every count, which so cannot overflow."""
    with np.errstate(over="ignore"):
        weights: Floats = np.sum(parts, axis=0, dtype=np.float64)
    require_summable(weights)
    return weights


def require_summable(weights: Floats) -> None:
    """Raise unless the classes' weights have a finite sum."""
    if not weights.max() < np.finfo(np.float64).max / len(weights):
        raise ValueError("sample_weight is so large that its sum overflows.")


def count_rows(sample: Sample, weights: Floats) -> Floats:
    """Return how many rows of each class have weight, given the classes' ``weights``."""
    if sample.weights is None:
        return weights
    used = sample.codes[(sample.weights > 0) & (sample.codes >= 0)]
    return np.bincount(used, minlength=sample.n_classes).astype(np.float64)


def among_classes(values: Floats, positions: Array, n_classes: int, axis: int = -1) -> Floats:
    """Return ``values`` with an axis at ``positions`` among ``n_classes``, and 0 between."""
    if values.shape[axis] == n_classes == len(positions) and (np.diff(positions) > 0).all():
        return values
    result = np.zeros(
        [n_classes if i == axis % values.ndim else n for i, n in enumerate(values.shape)]
    )
    np.moveaxis(result, axis, 0)[positions] = np.moveaxis(values, axis, 0)
    return result


def require_stored(values: Any, shape: tuple[int, ...], least: float = 0.0) -> None:
    """Raise unless a stored value is a finite float64 array of this shape."""
    if not (
        isinstance(values, np.ndarray)
        and (values.dtype, values.shape) == (np.float64, shape)
        and (np.isfinite(values) & (values >= least)).all()
    ):
        raise ValueError("The stored statistics do not fit together.")


# The statistics, the covariances, their factors, the packed model and a working copy.
_COPIES = 5


def diagonals(stack: Floats) -> Floats:
    """Return a view (m, d) of the variances in a stack (m, d) or (m, d, d)."""
    return stack if stack.ndim == 2 else np.einsum("mjj->mj", stack)


def standardized(matrices: Floats) -> Floats:
    """Scale a stack (m, d, d) to unit variances. A feature without variance keeps its unit."""
    variances = diagonals(matrices)
    deviations = np.sqrt(np.where(variances > 0, variances, 1.0))
    return matrices / deviations[:, :, None] / deviations[:, None, :]


def can_reduce(kind: ScatterKind, wanted: ScatterKind, shared: bool) -> bool:
    """Return whether statistics of one kind are enough for a model that wants another."""
    return kind in (wanted, "full") or (kind == "pooled" and shared)


def require_room(kind: ScatterKind, K: int, d: int) -> None:
    """Refuse a model that would not fit in memory."""
    matrices, advice = {
        "full": (K, "Try shared_cov=True or diagonal=True"),
        "pooled": (1, "Try diagonal=True"),
        "diagonal": (0, "Use fewer classes or features"),
    }[kind]
    require_memory(
        8.0 * _COPIES * (matrices * d * d + 2 * K * d),
        f"A model of {K:,} classes and {d:,} features",
        f"{advice}, and check that y holds class labels, not identifiers.",
    )


@dataclass(frozen=True)
class Moments(Statistics):
    """Weight, mean and centred scatter of each class, in float64 and never regularised."""

    kind: ScatterKind
    weights: Floats  # (K,)
    counts: Floats  # (K,): the rows that have weight
    means: Floats  # (K, d)
    # (K, d) if diagonal, (1, d, d) if pooled, (K, d, d) if full. Full scatter may be a list, whose
    # matrices successive values share: merging in a row then costs d^2, not K d^2.
    scatter: Floats | Sequence[Floats]
    # (K, d): if these are the moments that rows with gaps are expected to have, the share of each
    # class that had each cell. Such moments are never merged.
    observed: Floats | None = None

    @classmethod
    def of(
        cls, backend: Backend, sample: Sample, kind: ScatterKind, nan_advice: str = ""
    ) -> Moments:
        """Accumulate the rows of a sample, which have to be finite."""
        require_room(kind, sample.n_classes, sample.X.shape[1])
        weights, means, scatter = backend.moments(sample, kind)
        if not (np.isfinite(means).all() and np.isfinite(diagonals(scatter)).all()):
            require_finite(sample.X, allow_nan=sample.codes.min() < 0, nan_advice=nan_advice)
        counts = count_rows(sample, weights)
        require_summable(weights)
        require_no_overflow(means, diagonals(scatter))
        return cls(kind, weights, counts, means, scatter)

    @property
    def n_features(self) -> int:
        """The number of features."""
        return int(self.means.shape[1])

    @property
    def amounts(self) -> Floats:
        """How many rows each class is worth as evidence.

        Weights of a few are repetitions. Those of a survey, in the hundreds, add no evidence.
        """
        fading = np.square(_MOST_REPETITIONS * self.counts) / self.weights.clip(min=1)
        return np.asarray(np.maximum(np.minimum(self.weights, fading), self.counts))

    def stacked_scatter(self) -> Floats:
        """Return the scatter as one array, which the caller must not change."""
        return np.asarray(self.scatter)

    def reduced(self, kind: ScatterKind) -> Moments:
        """Return these statistics with less scatter: of the same kind, or any if they are full."""
        if kind == self.kind:
            return self
        assert self.kind == "full"
        if kind == "pooled":
            return replace(self, kind=kind, scatter=self.stacked_scatter().sum(0, keepdims=True))
        return replace(self, kind=kind, scatter=np.array([s.diagonal() for s in self.scatter]))

    def take(self, classes: Array | slice) -> Moments:
        """Return the statistics of some classes. Pooled scatter needs all that have weight."""
        scatter = self.stacked_scatter()
        weights, counts, means = self.weights[classes], self.counts[classes], self.means[classes]
        assert self.kind != "pooled" or np.count_nonzero(weights) == np.count_nonzero(self.weights)
        scatter = scatter if self.kind == "pooled" else scatter[classes]
        return Moments(self.kind, weights, counts, means, scatter)

    def expanded(self, positions: Array, n_classes: int) -> Moments:
        if n_classes == len(self.weights):
            return self
        d, scatter = self.n_features, self.scatter
        require_room(self.kind, n_classes, d)
        spread = partial(among_classes, positions=positions, n_classes=n_classes, axis=0)
        if self.kind == "diagonal":
            scatter = spread(self.stacked_scatter())
        elif self.kind == "full":
            placed, empty = dict(zip(positions.tolist(), scatter, strict=True)), np.zeros((d, d))
            scatter = [placed.get(k, empty) for k in range(n_classes)]
        return Moments(
            self.kind, spread(self.weights), spread(self.counts), spread(self.means), scatter
        )

    def merged(self, other: Moments, positions: Array, backend: Backend) -> Moments:
        assert other.kind == self.kind
        weights, counts, means = self.weights.copy(), self.counts.copy(), self.means.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            mine, total = weights[positions], weights[positions] + other.weights
            share = np.divide(other.weights, total, out=np.zeros_like(total), where=total > 0)
            step = other.means - means[positions]
            # Stepping from the heavier side keeps a light, distant mean from swamping the other.
            means[positions] = np.where(
                (share <= 0.5)[:, None],
                means[positions] + share[:, None] * step,
                other.means - (mine / np.where(total > 0, total, 1))[:, None] * step,
            )
            weights[positions] = total
            counts[positions] += other.counts
            between = step * np.sqrt(mine * share)[:, None]  # Its outer products are the new part.
            scatter: Any
            if self.kind == "diagonal":
                scatter = self.stacked_scatter().copy()
                scatter[positions] += other.stacked_scatter() + between**2
                variances = scatter[positions]
            elif self.kind == "pooled":
                scatter = self.stacked_scatter() + other.stacked_scatter()
                scatter += backend.multiply(between.T, between)
                variances = diagonals(scatter)
            else:
                scatter = list(self.scatter)
                for k, theirs, row in zip(positions, other.scatter, between, strict=True):
                    scatter[k] = scatter[k] + theirs + row[:, None] * row
                variances = np.array([scatter[k].diagonal() for k in positions])
        require_summable(weights)
        require_no_overflow(means[positions], variances)
        return Moments(self.kind, weights, counts, means, scatter)

    def to_plain(self) -> dict[str, Any]:
        """Return the fields as plain values, for storage."""
        return {**vars(self), "scatter": self.stacked_scatter()}

    @classmethod
    def from_plain(cls, plain: dict[str, Any], schema: Schema) -> Moments:
        """Rebuild stored statistics, and check that they fit together."""
        moments, K, d = cls(**plain), len(schema.classes), schema.n_features
        shape = {"diagonal": (K, d), "pooled": (1, d, d), "full": (K, d, d)}[moments.kind]
        require_stored(moments.weights, (K,))
        require_stored(moments.counts, (K,))
        require_stored(moments.means, (K, d), least=-np.inf)
        require_stored(moments.stacked_scatter(), shape, least=-np.inf)
        require_stored(diagonals(moments.stacked_scatter()), (shape[0], d))
        if moments.observed is not None:
            require_stored(moments.observed, (K, d))
        return moments


def require_no_overflow(*statistics: Floats) -> None:
    """Raise unless these statistics, each of shape (m, d), are finite."""
    finite = np.isfinite(np.concatenate(statistics)).all(axis=0)
    if not finite.all():
        raise ValueError(
            f"Column {finite.argmin()} of X holds values so large that their variance overflows. "
            "Rescale it."
        )
