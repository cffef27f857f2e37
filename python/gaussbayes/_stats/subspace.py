"""The few directions in which the classes differ, and one Gaussian for all that is left.

A row x is warped, centred and projected to z. The density of a class is that of z, times the
density of the other directions, which all classes share, times the Jacobian.
"""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._engine import forms
from .._engine.backend import Backend, Sample
from .._engine.forms import Epilogue, Front, Plan, Warp
from .._engine.plans import behind, log_jacobian
from .._engine.rows import Rows, as_dense
from .._engine.running import Job, PlanRunner, Runner
from .._inputs.schema import Schema
from .._support import Floats, new_result, spans
from .arguments import Settings
from .covariance import lower_triangular
from .estimate import as_one_class, overall_mean, total_variances
from .evidence import sampled
from .moments import Moments, require_stored
from .solution import solve

NEEDS_WHOLE_ROWS = "A model with a subspace needs whole rows. Fit one with missing='marginalize'."

_PIECES = 16
# The knots are quantiles of at most so many rows.
_MOST_RANKED = 8192
_SLAB_CELLS = 1 << 21


def rank_warp(sample: Sample, deviations: Floats) -> Warp:
    """Return the map of each column to its mid-rank, straight between quantiles and beyond them.

    A column whose rows show one value is only divided by its entry in ``deviations``.
    """
    X, codes, weights, _ = sample
    rows = np.flatnonzero((codes >= 0) & (True if weights is None else weights > 0))
    rows = rows[sampled(len(rows), _MOST_RANKED)]
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    knots, levels, slopes = np.empty((3, len(deviations), _PIECES))
    # The steps are off the round shares, so that rounding cannot pick either of two rows.
    steps = np.r_[0, (np.arange(1, _PIECES) - 1e-7) / _PIECES, 1]
    for j, column in enumerate(np.ascontiguousarray(as_dense(X[rows]).T)):
        order = np.argsort(column)
        ordered, totals = column[order], weights[order].cumsum()
        below = np.r_[0, totals / totals[-1]]
        points = np.unique(ordered[below[1:].searchsorted(steps)])
        ranks = (
            below[ordered.searchsorted(points)] + below[ordered.searchsorted(points, "right")]
        ) / 2
        rises = np.diff(ranks) / np.diff(points) if len(points) > 1 else [1 / (deviations[j] or 1)]
        pieces = np.arange(_PIECES).clip(max=len(rises) - 1)  # The last fills out the table.
        knots[j], levels[j], slopes[j] = points[pieces], ranks[pieces], np.take(rises, pieces)
    return Warp(knots, levels, slopes)


def _raw(runner: Runner, X: Rows, width: int, n_jobs: int | None) -> Floats:
    values = new_result((X.shape[0], width), np.float64)
    runner.run(Job(Epilogue.RAW, values, None, None, n_jobs), X)
    return values


def features(backend: Backend, front: Front, X: Rows, n_jobs: int | None) -> Floats:
    """Return what a front makes of the rows."""
    q = len(front.centre if front.projection is None else front.projection)
    plan = behind(front, Plan(forms.Linear(np.eye(q)), np.zeros(q), np.zeros(q)))
    return _raw(PlanRunner(backend, plan), X, q, n_jobs)


# Directions are scaled so that this many of the first have a mean variance of 1 within classes.
_LEADING = 16
# A direction with less than this share of the variance that it is held against is only rounding.
_LEAST_EIGENVALUE = 1e-9
_RIDGE = 1e-6


class Subspace(NamedTuple):
    """How a row becomes z."""

    columns: Moments  # Diagonal, of the rows as they are.
    warp: Warp | None
    moments: Moments  # Pooled, of the warped rows.
    projection: Floats  # (q, d)

    @classmethod
    def of(cls, backend: Backend, sample: Sample, warps: bool, n_jobs: int | None) -> Subspace:
        """Learn all but the directions, from rows without gaps."""
        columns = Moments.of(backend, sample, "diagonal", NEEDS_WHOLE_ROWS)
        (X, codes, weights, K), d = sample, columns.n_features
        if not warps:
            return cls(columns, None, Moments.of(backend, sample, "pooled"), np.empty((0, d)))
        front = Front(np.zeros(d), rank_warp(sample, np.sqrt(total_variances(columns))))

        def summed(span: slice) -> Moments:
            ranks = features(backend, front, X[span], n_jobs)
            part = Sample(ranks, codes[span], None if weights is None else weights[span], K)
            return Moments.of(backend, part, "pooled")

        parts = map(summed, spans(len(codes), max(_SLAB_CELLS // d, 1)))
        moments = reduce(lambda total, part: total.merged(part, np.arange(K), backend), parts)
        return cls(columns, front.warp, moments, np.empty((0, d)))

    def with_directions(self, backend: Backend, shrinkage: float, target: str) -> Subspace:
        """Project on the v of T v = e ((1 - s) P + s target) v, by falling e.

        T is the total covariance and P the pooled one. That spans Fisher's directions to principal
        components. Where no column varies there are none.
        """
        moments, n, multiply = self.moments, self.moments.weights.sum(), backend.multiply
        if not (active := total_variances(moments) > 0).any():
            return self
        both = moments, as_one_class(backend, moments)
        pooled, total = (m.stacked_scatter()[0][np.ix_(active, active)] / n for m in both)
        typical = np.where(pooled.diagonal() > 0, pooled.diagonal(), total.diagonal())
        pooled += np.diag(_RIDGE * typical)
        aim = typical if target == "diagonal" else np.full_like(typical, typical.mean())
        metric = (1 - shrinkage) * pooled + np.diag(shrinkage * aim)
        whitener = backend.invert_cholesky(metric[None])[0]
        values, axes = np.linalg.eigh(multiply(multiply(whitener, total), whitener.T))
        axes = multiply(axes[:, values > _LEAST_EIGENVALUE].T[::-1], whitener)

        leading = axes[:_LEADING]
        axes /= np.sqrt(np.einsum("ij,ij", multiply(leading, pooled), leading) / len(leading))
        # Each points the way of one irregular vector, so that no unit or rounding sets its sign.
        irregular = np.sqrt(typical) * np.log(np.arange(len(typical)) + 2)
        axes[np.einsum("ij,j->i", axes, irregular) < 0] *= -1
        projection = np.zeros((len(axes), len(active)))
        projection[:, active] = axes
        return self._replace(projection=projection)

    def leading(self, count: int) -> Subspace:
        """Return the subspace of the first directions."""
        return self._replace(projection=self.projection[:count].copy())

    def front(self, projection: Floats | None) -> Front:
        """Return what warps and centres a row, and then applies this projection."""
        return Front(overall_mean(self.moments), self.warp, projection)

    def to_plain(self) -> dict[str, Any]:
        """Return the fields as plain values, for storage."""
        tables = self.warp and np.array([self.warp.knots, self.warp.levels, self.warp.slopes])
        moments = {"columns": self.columns.to_plain(), "moments": self.moments.to_plain()}
        return {**moments, "warp": tables, "projection": self.projection}

    @classmethod
    def from_plain(cls, plain: dict[str, Any], schema: Schema) -> Subspace:
        """Rebuild a stored subspace, and check it."""
        tables, projection, d = plain["warp"], plain["projection"], schema.n_features
        require_stored(projection, (min(max(len(projection), 1), d), d), least=-np.inf)
        if tables is not None:
            require_stored(tables, (3, d, _PIECES), least=-np.inf)
            require_stored(np.diff(tables[:2]), (2, d, _PIECES - 1))
            require_stored(tables[2], (d, _PIECES), least=5e-324)
        columns = Moments.from_plain({**plain["columns"], "kind": "diagonal"}, schema)
        moments = Moments.from_plain({**plain["moments"], "kind": "pooled"}, schema)
        return cls(columns, None if tables is None else Warp(*tables), moments, projection)


class Remainder:
    """The ``rank`` directions that a subspace leaves out, and the way back to the units of X.

    In units in which all rows together are white, they are those at right angles to the subspace.
    """

    def __init__(self, backend: Backend, subspace: Subspace) -> None:
        settings, multiply = Settings(shared_cov=True, automatic=True), backend.multiply
        moments, (q, d) = as_one_class(backend, subspace.moments), subspace.projection.shape
        total = solve(backend, moments, settings, ["all rows"]).covariance
        whitener = total.whiten(0, np.eye(d)).T[total.active]
        root = total.colour(0, np.eye(d))[total.active]
        axes, triangle = np.linalg.qr(multiply(root, subspace.projection.T), mode="complete")
        self.rank = len(axes) - q

        # A centred row is z @ _of_kept + r @ _of_others, where r is standard normal.
        self._of_kept = np.linalg.solve(triangle[:q], multiply(axes[:, :q].T, root))
        self._of_others = axes[:, q:].T @ root
        stretch = np.log(np.abs(triangle.diagonal())).sum() - total.log_determinants[0] / 2
        self._constant = stretch - self.rank / 2 * np.log(2 * np.pi)

        self._front, warp = subspace.front(None), subspace.warp
        form = forms.Whitened(lower_triangular(axes[:, q:].T @ whitener), np.zeros((1, d)))
        plan = behind(self._front, Plan(form, np.zeros(d), np.zeros(1)))
        self._distance = PlanRunner(backend, plan)
        self._jacobian = warp and PlanRunner(backend, log_jacobian(warp))

    def distances(self, X: Rows, n_jobs: int | None) -> Floats:
        """Return what it adds to each row's squared distances."""
        return _raw(self._distance, X, 1, n_jobs)[:, 0] if self.rank else np.zeros(X.shape[0])

    def log_densities(self, X: Rows, n_jobs: int | None) -> Floats:
        """Return what each row's log density has beyond that of its z."""
        logs: Floats = self._constant - self.distances(X, n_jobs) / 2
        return logs + _raw(self._jacobian, X, 1, n_jobs)[:, 0] if self._jacobian else logs

    def _unwarped(self, offsets: Floats) -> Floats:
        values, warp = offsets + self._front.centre, self._front.warp
        return values if warp is None else Warp(warp.levels, warp.knots, 1 / warp.slopes)(values)

    def rows(self, Z: Floats, generator: Any = None) -> Floats:
        """Return the rows of these z, with the other directions drawn, or else at their centre."""
        offsets = Z @ self._of_kept
        if generator is not None:
            offsets += generator.standard_normal((len(Z), self.rank)) @ self._of_others
        return self._unwarped(offsets)

    def covariances(self, means: Floats, matrices: Floats) -> Floats:
        """Return those (m, d, d) of Gaussians of z. A warp counts as straight across each."""
        whole = self._of_kept.T @ matrices @ self._of_kept + self._of_others.T @ self._of_others
        if self._front.warp:
            centres, spread = means @ self._of_kept, np.sqrt(whole.diagonal(0, 1, 2))
            reach = self._unwarped(centres + spread) - self._unwarped(centres - spread)
            stretch = reach / np.where(spread > 0, 2 * spread, 1)
            whole = whole * stretch[:, :, None] * stretch[:, None]
        return np.asarray(whole)
