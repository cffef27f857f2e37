"""What a model says of rows that it has not seen, and how far such rows lie from their class.

Arrays have the rows along their last axis, which is 1 where all rows share a value.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._engine.backend import Sample
from .._engine.forms import Epilogue
from .._engine.rows import BadRowError, Rows, as_dense
from .._engine.running import Job, Runner
from .._support import CHUNK_CELLS, Array, Floats, spans
from .density import Density, Nearness, student_constants
from .moments import require_stored

# Rows beyond these limits add less than the noise of a fit, so a sample of them is used.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 200_000, 1_000, 1 << 22


def sampled(count: int, most: int) -> Array:
    """Return at most ``most`` positions below ``count``, in order, and the same ones each time."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False, shuffle=False))


class Picked(NamedTuple):
    """Some ``rows`` of X, few enough to hold all their scores."""

    X: Rows
    rows: Array
    n_jobs: int | None

    @classmethod
    def of(cls, X: Rows, width: int, n_jobs: int | None, among: Array | None = None) -> Picked:
        """Pick rows that get ``width`` scores each, from those where ``among`` is true."""
        most = min(max(_MOST_CELLS // width, _FEWEST_ROWS), _MOST_ROWS)
        if among is None:
            return cls(X, sampled(X.shape[0], most), n_jobs)
        return cls(X, np.flatnonzero(among)[sampled(int(among.sum()), most)], n_jobs)

    @classmethod
    def labelled(
        cls, sample: Sample, width: int, n_jobs: int | None
    ) -> tuple[Picked, Array, Floats]:
        """Pick among the rows of a sample that count, and return their codes and weights too."""
        X, codes, weights, _ = sample
        counts = codes >= 0 if weights is None else (codes >= 0) & (weights > 0)
        picked = cls.of(X, width, n_jobs, counts)
        rows = picked.rows
        return picked, codes[rows], np.ones(len(rows)) if weights is None else weights[rows]

    def parts(self) -> Iterator[tuple[slice, Floats]]:
        """Yield spans of the picked rows, with their cells."""
        size = max(8 * CHUNK_CELLS // self.X.shape[1], 1)
        for span in spans(len(self.rows), size):
            # A frame converts every row that it is asked to pick from, so it is sliced first.
            rows = self.rows[span]
            groups = np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1)
            cells = [self.X[int(g[0]) : int(g[-1]) + 1][g - g[0]] for g in groups]
            yield span, np.vstack([as_dense(each) for each in cells])

    def values(self, model: Runner, epilogue: Epilogue, width: int) -> Floats:
        """Return the values (width, n) of an epilogue."""
        values = np.empty((width, len(self.rows)))
        for span, cells in self.parts():
            job = Job(epilogue, values[:, span].T, None, None, self.n_jobs)
            try:
                model.run(job, cells)
            except BadRowError as error:
                error.row = int(self.rows[span][error.row])
                raise
        return values


@dataclass(frozen=True)
class Scores:
    """The log joint of each Gaussian is ``constants - distances / 2``, in ``freedom`` dimensions.

    Without ``freedom`` they are no Gaussians, and cannot be given heavy tails. Where a class has
    several, ``owners`` holds the class of each.
    """

    codes: Array
    weights: Floats
    distances: Floats
    constants: Floats
    freedom: Array | None = None
    owners: Array | None = None
    n_classes: int = 0  # Needed with owners.

    @classmethod
    def of_log_joint(cls, codes: Array, weights: Floats, log_joint: Floats) -> Scores:
        """Return scores (K, n) that can only be tempered."""
        return cls(codes, weights, np.zeros((1, 1)), log_joint)

    def thinned(self, most: int) -> Scores:
        """Return the scores of at most so many of the rows."""
        if len(self.codes) <= most:
            return self
        rows, names = sampled(len(self.codes), most), ("distances", "constants", "freedom")
        arrays = {name: a for name in names if (a := getattr(self, name)) is not None}
        parts = {name: a.take(rows, axis=1) for name, a in arrays.items() if a.shape[1] > 1}
        return replace(self, codes=self.codes[rows], weights=self.weights[rows], **parts)

    def log_joint(self, df: float | None = None) -> Floats:
        """Return each class's log joint (K, n), with Gaussian tails or with Student's."""
        if df is None:
            joint = self.constants - self.distances * 0.5
        else:
            assert self.freedom is not None
            joint = self.distances * (1 / df)
            np.log1p(joint, out=joint)
            joint *= (df + self.freedom) / -2
            joint += self.constants + student_constants(df, self.freedom)
        if self.owners is None:
            return joint
        folded = np.full((self.n_classes, len(self.codes)), -np.inf)
        for k in np.unique(self.owners):
            own = joint[self.owners == k]
            top = np.nan_to_num(own.max(axis=0))
            with np.errstate(divide="ignore"):
                folded[k] = top + np.log(np.exp(own - top).sum(axis=0))
        return folded


class Distances(NamedTuple):
    """What rejection goes by: the squared distances to each class and to all rows together."""

    to_classes: Floats  # (K, n)
    to_all: Floats  # (n,)
    freedom: Array  # Of each distance to a class.
    costs: Floats | None  # They choose the label.


class Evidence(NamedTuple):
    """The scores of some rows, the priors in them, and their distances if the model can reject."""

    scores: Scores
    priors: Floats
    distances: Distances | None = None


def scores_of(density: Density, picked: Picked, codes: Array, weights: Floats) -> Scores:
    """Return the scores of the picked rows under each Gaussian of an uncalibrated density."""
    gaussians, each = density.gaussians, replace(density, sizes=None, costs=None)
    count, covariance = len(gaussians.means), gaussians.covariance
    distances = picked.values(Nearness.of(each), Epilogue.RAW, count)
    freedom = covariance.ranks[:, None]
    if density.marginalizes and len(codes):
        owners = np.arange(len(freedom))[:, None]
        ranks = [each.observed_ranks(cells, owners) for _, cells in picked.parts()]
        freedom = np.atleast_2d(np.hstack(ranks))
    if covariance.has_support or (freedom != covariance.ranks[:, None]).any():
        constants = picked.values(each, Epilogue.LOG_JOINT, count) + distances / 2
    else:
        bias, offset = gaussians.constants
        constants = offset - bias[:, None] / 2
    scores = Scores(codes, weights, distances, constants, freedom)
    if density.sizes is None:
        return scores
    return replace(scores, owners=density.owners, n_classes=len(density.sizes))


class Quantiles(NamedTuple):
    """Falling ``limits``, and the rising ``shares`` of new rows that are expected beyond them."""

    shares: Floats
    limits: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Quantiles:
        """Keep the order statistics that give any share to within 0.001, and a few percent."""
        negated, positions = np.unique(-values, return_inverse=True)
        totals = np.cumsum(np.bincount(positions, weights))
        # A new row is as likely to take any rank among the old ones, and so may pass them all.
        shares = (np.r_[0, totals[:-1]] + 1) / (totals[-1] + 1)
        wanted = np.r_[np.geomspace(shares[0], 1, 500), np.linspace(0, 1, 1001)]
        kept = np.unique(_last_within(shares, wanted))
        return cls(shares[kept], -negated[kept])

    def limit(self, share: float) -> float:
        """Return the least limit that refuses at most this share, or else the largest."""
        return float(self.limits[_last_within(self.shares, share)]) if share < 1 else -np.inf


def _last_within(shares: Floats, wanted: Any) -> Any:
    return np.maximum(shares.searchsorted(wanted, side="right") - 1, 0)


class DistanceLaw(NamedTuple):
    """A squared distance over q features is about ``scale`` q F(q, ``df``).

    That holds for Gaussian and Student-t rows. It serves only to compare rows with gaps to others.
    """

    scale: float
    df: float

    @classmethod
    def of(cls, distances: Floats, freedom: Array, weights: Floats) -> DistanceLaw:
        """Match the mean and the variance of the log distances."""
        from scipy.special import digamma, polygamma

        if not (used := distances > 0).any():
            return cls(1.0, 1.0)
        halves, kinds = np.unique(freedom[used] / 2, return_inverse=True)
        logs, weights = np.log(distances[used] / 2) - digamma(halves)[kinds], weights[used]
        mean = np.average(logs, weights=weights)
        variance = np.average((logs - mean) ** 2 - polygamma(1, halves)[kinds], weights=weights)
        candidates = np.geomspace(1e4, 0.5, 200)  # Half the degrees of freedom.
        half = np.interp(variance, polygamma(1, candidates), candidates)
        return cls(float(np.exp(mean + digamma(half)) / half), float(2 * half))

    def converted(self, distances: Any, freedom: Any, wanted: Any) -> Floats:
        """Return the distances over ``wanted`` features that are as rare as these."""
        distances, freedom, wanted = np.broadcast_arrays(distances, freedom, wanted)
        result = distances * (wanted / freedom)
        if (differ := freedom != wanted).any():
            from scipy.special import fdtrc, fdtri

            old, new = freedom[differ], wanted[differ]
            tails = fdtrc(old, self.df, distances[differ] / (self.scale * old))
            with np.errstate(all="ignore"):
                matched = self.scale * new / fdtri(self.df, new, tails)
            result[differ] = np.where(np.isfinite(matched), matched, result[differ])
        return np.asarray(result)


@dataclass(frozen=True)
class Rejection:
    """The quantiles of ``n_rows`` rows, as they would be with ``freedom`` features in each.

    With ``allows_for_means``, each distance is less the part that the error of its class's mean
    adds. ``error`` is that of the covariances, once they have changed from those of these rows.
    """

    distance: Quantiles
    relative: Quantiles
    law: DistanceLaw
    freedom: int
    n_rows: int
    allows_for_means: bool = True
    error: float | None = None

    @classmethod
    def of(cls, distances: Floats, relative: Floats, freedom: Array, weights: Floats) -> Rejection:
        """Summarise rows, each of which has a feature, by their distances to their labels."""
        law, most = DistanceLaw.of(distances, freedom, weights), int(freedom.max())
        return cls(
            Quantiles.of(law.converted(distances, freedom, most), weights),
            Quantiles.of(relative * (most / freedom), weights),
            law,
            most,
            len(weights),
        )

    def limits(self, share: float, relative: bool, freedom: Array) -> Floats:
        """Return the limit that refuses this share of the rows, for each number of features."""
        if share * (self.n_rows + 1) < 1:
            raise ValueError(
                f"reject={share:g} is finer than {self.n_rows:,} calibration rows can resolve. "
                f"Calibrate on at least {1 / share:,.0f} rows, reject a larger share, or pass "
                "by='chi2' to take the classes for Gaussian."
            )
        if relative:
            return self.relative.limit(share) * (freedom / self.freedom)
        return self.law.converted(self.distance.limit(share), self.freedom, freedom)

    def holds_at(self, error: float) -> bool:
        """Return whether covariances of this error would be rejected about as often as before."""
        growth = (1 + error) / (1 + (error if self.error is None else self.error))
        fewer, usual, more = map(self.distance.limit, (0.06, 0.1, 0.16))
        return abs(growth - 1) < 0.02 or more * growth <= usual <= fewer * growth

    def to_plain(self) -> dict[str, Any]:
        """Return the fields as plain values, for storage."""
        parts = {name: getattr(self, name)._asdict() for name in ("distance", "relative", "law")}
        return {**vars(self), **parts}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Rejection:
        """Rebuild stored quantiles, and check them."""
        both, law = [Quantiles(**plain[by]) for by in ("distance", "relative")], plain["law"]
        counts = int(plain["freedom"]), int(plain["n_rows"])
        for shares, limits in both:
            require_stored(shares, (max(len(shares), 1),))
            require_stored(limits, shares.shape, least=-np.inf)
            require_stored(np.r_[np.diff(shares), -np.diff(limits)], (2 * len(shares) - 2,))
        require_stored(np.array([law["scale"], law["df"], *counts]), (4,), least=5e-324)
        allows, error = bool(plain["allows_for_means"]), plain["error"]
        require_stored(np.array([error or 0.0]), (1,))
        return cls(both[0], both[1], DistanceLaw(**law), *counts, allows, error)
