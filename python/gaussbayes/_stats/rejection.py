"""How far ordinary rows lie from their class, which says how far is too far."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._support import Array, Floats, warn
from .moments import require_stored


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
    """The quantiles of ``n_rows`` rows, as they would be with ``freedom`` features in each."""

    distance: Quantiles
    relative: Quantiles
    law: DistanceLaw
    freedom: int
    n_rows: int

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
            warn(
                f"reject={share:g} is finer than {self.n_rows:,} calibration rows can resolve, so "
                f"about {1 / (self.n_rows + 1):.2g} of ordinary rows will be rejected."
            )
        if relative:
            return self.relative.limit(share) * (freedom / self.freedom)
        return self.law.converted(self.distance.limit(share), self.freedom, freedom)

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
        return cls(both[0], both[1], DistanceLaw(**law), *counts)
