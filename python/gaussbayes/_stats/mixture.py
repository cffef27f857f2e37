"""EM for several Gaussians in each class, from a k-means start.

No step depends on a column's unit or offset, on the order of the rows, or on whether a row is
repeated or weighted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._engine.backend import Backend, Group, Sample, ScatterKind, SharedSums
from .._engine.forms import Epilogue, Linear, Plan
from .._engine.plans import owners_of, spans_of
from .._engine.rows import as_dense
from .._engine.running import Job, PlanRunner
from .._support import Array, Floats, chunks, spans
from .estimate import overall_mean, total_variances
from .moments import Moments, diagonals

# A row adds nothing to a component in which it has a smaller share, and most shares are smaller.
LEAST_SHARE = 1e-10
# Each class of a call has a matrix of its own, also where they are pooled in the end.
_CELLS_A_CALL = 1 << 22


class Components(NamedTuple):
    """The moments of all components. Class k owns the next ``sizes[k]``, and at least one."""

    moments: Moments
    sizes: Array


class ClassRows:
    """The rows of a sample that have weight, listed by class. ``classes`` are their moments."""

    def __init__(self, backend: Backend, sample: Sample, classes: Moments) -> None:
        self.backend, self.sample, self.classes = backend, sample, classes
        _, codes, weights, K = sample
        codes = codes if weights is None else np.where(weights > 0, codes, -1)
        codes = codes.astype(np.int16) if K < 1 << 15 else codes  # NumPy sorts int16 by radix.
        order = np.argsort(codes, kind="stable")
        self.members = np.split(order, np.cumsum(np.bincount(codes + 1, minlength=K + 1)))[1:-1]

    def share(
        self, plans: Sequence[Plan], anchors: Floats, kind: ScatterKind
    ) -> tuple[Components, float]:
        """Return the components that each class's plan gives, and the rows' mean deviance.

        ``anchors`` are points near their means. A component may come out without weight.
        """
        sizes = np.array([len(plan.bias) for plan in plans])
        groups = list(map(Group, self.members, plans, (anchors[s] for s in spans_of(sizes))))
        X, _, row_weights, K = self.sample
        at_once = max(8, _CELLS_A_CALL // X.shape[1] ** 2) if kind == "pooled" else K
        parts = (
            self.backend.sum_shares(X, row_weights, groups[span], LEAST_SHARE, kind)
            for span in spans(K, at_once)
        )
        weights, deviations, scatter, deviance = reduce(_pooled, parts)

        roots = np.sqrt(np.where(weights > 0, weights, 1))[:, None]
        excess = deviations / roots  # Its products are the scatter of the mean about the anchor.
        if kind == "pooled":
            scatter -= self.backend.multiply(excess.T, excess)
        else:
            scatter -= excess**2 if kind == "diagonal" else np.einsum("ci,cj->cij", excess, excess)
        np.maximum(diagonals(scatter), 0, out=diagonals(scatter))
        classes, owners = self.classes, owners_of(sizes)
        counts = weights / np.where(classes.weights > 0, classes.weights, 1)[owners]
        counts *= classes.counts[owners]
        moments = Moments(kind, weights, counts, anchors + excess / roots, scatter)
        return Components(moments, sizes), deviance / classes.weights.sum()

    def repeated(self, plans: Sequence[Plan]) -> Iterator[Sample]:
        """Yield samples that have each row once for each component in which it has a share."""
        X, _, weights, _ = self.sample
        first, count = 0, sum(len(plan.bias) for plan in plans)
        for members, plan in zip(self.members, plans, strict=True):
            model = PlanRunner(self.backend, plan)
            for span in chunks(len(members), X.shape[1] * len(plan.bias)):
                rows = members[span]
                shares = np.empty((len(rows), len(plan.bias)))
                model.run(Job(Epilogue.PROBABILITIES, shares, None, None, 1), X[rows])
                i, c = np.nonzero(shares > LEAST_SHARE)
                each = shares[i, c] * (1 if weights is None else weights[rows[i]])
                yield Sample(X[rows[i]], (first + c).astype(np.int32), each, count)
            first += len(plan.bias)


def _pooled(one: SharedSums, other: SharedSums) -> SharedSums:
    return SharedSums(
        np.concatenate([one.weights, other.weights]),
        np.concatenate([one.deviations, other.deviations]),
        one.products + other.products,
        one.deviance + other.deviance,
    )


def without_empty(components: Components) -> tuple[Components, Array]:
    """Drop the components without weight, but for one of an empty class. Also say which stay."""
    moments, sizes = components
    kept, starts = moments.weights > 0, np.cumsum(sizes) - sizes
    kept[starts] |= ~np.logical_or.reduceat(kept, starts)
    if kept.all():
        return components, kept
    sizes = np.add.reduceat(kept, starts, dtype=np.intp)
    return Components(moments.take(kept), sizes), kept


_ROWS_A_COMPONENT = 10
_SEEDING_ROWS_A_COMPONENT = 32
_LLOYD_STEPS = 4
# k-means is EM with this precision, over the class's variance. Only rows on a border are then
# shared, and rounding cannot send them either way.
_SHARPNESS = 1e5


def affordable(wanted: Array, classes: Moments) -> Array:
    """Return as many of the ``wanted`` components as each class has the rows for."""
    most = np.minimum(classes.amounts // _ROWS_A_COMPONENT, classes.counts)
    return np.asarray(np.minimum(wanted, most).clip(1).astype(np.intp))


class KMeans:
    """Finds up to ``sizes[k]`` centres in class k."""

    def __init__(self, rows: ClassRows, sizes: Array, generator: Any) -> None:
        self._rows, classes = rows, rows.classes
        within = classes.stacked_scatter().sum(axis=0) / classes.weights.sum()
        deviations = np.sqrt(np.where(within > 0, within, total_variances(classes)))
        varies = deviations > 0
        self._scales = varies / np.where(varies, deviations, 1)
        spreads = np.square(np.sqrt(classes.stacked_scatter()) * self._scales).sum(axis=1)
        # A class without spread has one centre, which takes every row at any precision.
        self._sharpness = _SHARPNESS * classes.weights / np.where(spreads > 0, spreads, np.inf)

        direction = np.zeros(len(varies))
        direction[varies] = generator.standard_normal(varies.sum())
        keys, draws = self._project(direction), generator.random(sizes.max())
        seeds = list(classes.means[:, None])
        for size in np.unique(sizes[sizes > 1]):
            alike = np.flatnonzero(sizes == size)
            for span in chunks(len(alike), 4 * _SEEDING_ROWS_A_COMPONENT * size * len(varies)):
                for k, own in zip(
                    alike[span], self._seeds(alike[span], keys, draws[:size]), strict=True
                ):
                    seeds[k] = own
        self.centres, self._sizes = np.concatenate(seeds), np.array([len(each) for each in seeds])
        for _ in range(_LLOYD_STEPS):
            components, _ = without_empty(rows.share(self.plans(), self.centres, "diagonal")[0])
            self.centres, self._sizes = components.moments.means, components.sizes

    def plans(self) -> list[Plan]:
        """Return, for each class, the plan that gives a row to the nearest centre."""
        means, owners = self._rows.classes.means, owners_of(self._sizes)
        z, sharpness = (self.centres - means[owners]) * self._scales, self._sharpness[owners]
        slopes = -2 * sharpness[:, None] * z * self._scales
        bias = sharpness * np.einsum("cj,cj->c", z, z)
        parts = zip(means, spans_of(self._sizes), strict=True)
        return [Plan(Linear(slopes[span]), mean, bias[span]) for mean, span in parts]

    def _project(self, direction: Floats) -> Floats:
        """Return each row's position along a direction, which puts the rows in an order."""
        X, centre = self._rows.sample.X, overall_mean(self._rows.classes)
        plan = Plan(Linear((direction * self._scales)[None]), centre, np.zeros(1))
        keys = np.empty((X.shape[0], 1))
        self._rows.backend.pack(plan)(Epilogue.RAW, X, keys, None, None, 1)  # Gaps may fail.
        return keys[:, 0]

    def _even_sample(self, k: int, keys: Floats, count: int) -> Array:
        """Return rows of class k at even steps of their weight. A heavy one may be repeated."""
        members, given = self._rows.members[k], self._rows.sample.weights
        members = members[np.argsort(keys[members])]
        totals = (np.ones(len(members)) if given is None else given[members]).cumsum()
        # The offset is irrational, so that no step ends on the border of two rows.
        levels = (np.arange(count) + np.sqrt(0.5)) / count
        return np.asarray(members[(totals / totals[-1]).searchsorted(levels)])

    def _seeds(self, classes: Array, keys: Floats, draws: Floats) -> list[Floats]:
        """Return distinct rows of each of these classes by k-means++, at most one for each draw."""
        count, each = _SEEDING_ROWS_A_COMPONENT * len(draws), np.arange(len(classes))
        picked = np.concatenate([self._even_sample(k, keys, count) for k in classes])
        rows = as_dense(self._rows.sample.X[picked]).reshape(len(classes), count, -1)
        z = (rows - self._rows.classes.means[classes, None]) * self._scales
        z = np.ascontiguousarray(z.transpose(0, 2, 1))
        masses, nearest, offsets = np.ones((len(classes), count)), np.inf, np.empty_like(z)
        chosen = np.empty((len(draws), len(classes)), np.intp)
        for draw, found in zip(draws, chosen, strict=True):
            totals = masses.cumsum(axis=1)
            found[:] = (totals <= draw * totals[:, -1:]).sum(axis=1)  # `count` if no row is left.
            np.subtract(z, z[each, :, found % count, None], out=offsets)
            masses = nearest = np.minimum(nearest, np.einsum("kji,kji->ki", offsets, offsets))
        return [own[found[found < count]] for own, found in zip(rows, chosen.T, strict=True)]
