"""Leave-one-out posteriors in closed form, as a correction to the back end's distances.

Leaving out a row x of class c, with r = x - m_c and a = n_c / (n_c - 1), moves that mean to
x - a r and takes a r r' from the scatter. So each class k's covariance becomes ``B - g a r r'``,
where B and g depend only on k and on whether it is c. A full covariance then follows from the
matrix determinant lemma and Sherman-Morrison, which need nothing but distances under B.

Only the part of a covariance that is scatter changes. The amount of pooling stays as fitted, and so
do the ridge and any floor. Where the default covariance would do more than that, a row is refitted.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._engine.backend import Sample
from .._engine.forms import Epilogue, Plan
from .._engine.rows import Rows, as_dense
from .._support import Array, Floats, class_names, new_result, spans
from .arguments import Settings
from .covariance import Covariance, FullCovariance, invert_factors, origin_of_distances
from .estimate import Estimate, class_means, divisors, takes_total_variances
from .moments import Moments, diagonals

# What is left of a sum of squares, or of a determinant, below this share is rounding error.
_NOTHING_LEFT = 1e-11
# A chunk and its temporaries stay in cache, unless so few rows would starve the back end.
_CHUNK_CELLS, _FEWEST_ROWS = 1 << 14, 512
_MOST_PRODUCTS = 1e12  # In factoring the covariances of all refits: about a minute.


def no_closed_form(reason: str) -> ValueError:
    """Return the error that refuses ``leave_one_out``."""
    return ValueError(f"leave_one_out has no closed form {reason}. Use cross-validation instead.")


#: Takes rows (n, d), and the class c, residual r and stretch a of each. Gives their deviances
#: (K, n) when they are left out, and NaN where the closed form does not hold.
_Deviances: TypeAlias = Callable[[Floats, Array, Floats, Floats], Floats]


def leave_one_out(
    moments: Moments,
    settings: Settings,
    estimate: Estimate,
    covariance: Covariance,
    log_priors: Floats,
    temperature: float,
    sample: Sample,
    *,
    classes: Array,
    n_jobs: int | None,
    ordinary: Callable[[Rows], Floats],
    refitted: Callable[[int], Floats],
) -> Floats:
    """Return the posteriors (n, K) of the training rows, each from the fit without it.

    A row with gaps, which has the code -1, was never in the fit and gets its ``ordinary`` ones.
    ``refitted`` gives those of the row at a position, at the cost of a fit.
    """
    names, n, means = class_names(classes), moments.weights, class_means(moments)
    _check(moments, settings, covariance, sample, names)
    if estimate.shrinkage.any():  # What it shrinks toward would give the row away.
        if len(sample.codes) * len(estimate.shrinkage) * means.shape[1] ** 3 > _MOST_PRODUCTS:
            raise no_closed_form("where the default covariance shrinks, and refits would take long")
        return np.array([refitted(row) for row in range(len(sample.codes))])
    scatter = moments.stacked_scatter()
    scatter = diagonals(scatter) if settings.kind == "diagonal" else scatter
    downdate = _Downdate(n, means, scatter, settings, estimate, covariance, n_jobs)
    deviances_of = downdate.full() if scatter.ndim == 3 else downdate.diagonal()
    # A class that loses all its spread would borrow a covariance.
    spreads = np.zeros(len(n)) if settings.shared_cov else diagonals(scatter).sum(axis=1)
    most_removed = np.where(spreads > 0, spreads * (1 - _NOTHING_LEFT), np.inf)

    posteriors = new_result((len(sample.codes), len(n)), np.float64)
    for span in spans(len(posteriors), max(_CHUNK_CELLS // sum(means.shape), _FEWEST_ROWS)):
        rows, own = as_dense(sample.X[span]), sample.codes[span]
        if not (fitted := own >= 0).all():
            posteriors[span][~fitted] = ordinary(rows[~fitted])
            rows, own = rows[fitted], own[fitted]
        residuals, stretches = rows - means[own], n[own] / (n[own] - 1)
        removed = stretches * np.einsum("ij,ij->i", residuals, residuals)
        if (is_all := removed >= most_removed[own]).any() and not settings.automatic:
            name = names[own[is_all.argmax()]]
            raise no_closed_form(f"when leaving out a row leaves {name} without spread")
        with np.errstate(all="ignore"):
            deviances = deviances_of(rows, own, residuals, stretches)
            log_joint = (log_priors[:, None] - deviances / 2) / temperature
            odds = np.exp(log_joint - (best := log_joint.max(axis=0)))
        posteriors[span][fitted] = (odds / odds.sum(axis=0)).T
        for row in span.start + np.flatnonzero(fitted)[is_all | ~np.isfinite(best)]:
            if not settings.automatic:
                raise no_closed_form("when leaving out a row makes a covariance singular")
            posteriors[row] = refitted(row)
    return posteriors


def _check(
    moments: Moments, settings: Settings, covariance: Covariance, sample: Sample, names: list[str]
) -> None:
    n = moments.weights
    if not np.array_equal(n, moments.counts):
        raise no_closed_form("with sample weights")
    if settings.shrinkage:
        raise no_closed_form("with shrinkage")
    if settings.singular == "pinv" and settings.kind != "diagonal":
        raise no_closed_form("with singular='pinv'")
    seen = Moments.of(covariance.backend, sample, "diagonal")
    slack = 1e-6 * np.sqrt(covariance.variances) + 1e-12 * np.abs(moments.means)
    if (seen.weights != n).any() or (np.abs(seen.means - moments.means) > slack).any():
        raise ValueError(
            "leave_one_out needs exactly the rows that the model was fitted on, without weights, "
            "but these have other class counts or means."
        )
    if (n == 1).any():
        raise no_closed_form(f"for {names[(n == 1).argmax()]}, which has one row")
    pairs = (n == 2) & ~seen.stacked_scatter().any(axis=1)
    if takes_total_variances(settings) and pairs.any():
        raise no_closed_form(f"when leaving out a row leaves {names[pairs.argmax()]} with one")


@dataclass
class _Downdate:
    """The fit that is to lose a row."""

    weights: Floats
    means: Floats
    scatter: Floats
    settings: Settings
    estimate: Estimate
    covariance: Covariance
    n_jobs: int | None

    def _from_scatter(self, less: int, own_less: int) -> tuple[Floats, Floats]:
        """Return the part of each covariance that is scatter, and its g.

        That is with ``less`` rows fewer in all, of which ``own_less`` are in its own class.
        """
        own, together = divisors(self.weights, self.settings.unbiased)
        gains = self.estimate.pooling / max(together - less, 1)
        part = np.multiply.outer(gains, self.scatter.sum(axis=0))
        if self.settings.shared_cov:
            return part, gains
        alone = (1 - self.estimate.pooling) / np.maximum(own - own_less, 1)
        return part + (self.scatter.T * alone).T, gains + own_less * alone

    def _distances(self, covariance: Covariance, means: Floats) -> Callable[[Floats], Floats]:
        """Return the function that gives the squared distances (K, n) of rows to the means."""
        centre, subtract_first = origin_of_distances(covariance, means)
        form = covariance.distance_form(means - centre, subtract_first)
        scorer = covariance.backend.pack(Plan(form, centre, np.zeros(len(means))))

        def measure(rows: Floats) -> Floats:
            distances = np.empty((len(means), len(rows)))
            scorer(Epilogue.RAW, rows, distances.T, None, None, self.n_jobs)
            return distances

        return measure

    def full(self) -> _Deviances:
        """Downdate matrices."""
        backend, active = self.covariance.backend, self.covariance.active
        fitted, origins = self._from_scatter(0, 0)[0], np.zeros(self.covariance.variances.shape)

        def base(own_less: int) -> tuple[Covariance, Floats]:
            part, gains = self._from_scatter(1, own_less)
            B = self.covariance.matrices() + (part - fitted)
            return FullCovariance(backend, B, invert_factors(backend, B, active), active), gains

        def share_left(lost: Floats) -> Floats:
            return np.where(lost < 1 - _NOTHING_LEFT, 1 - lost, np.nan)

        (others, gains), (own, own_gains) = base(0), base(1)
        to_means = self._distances(others, self.means)
        lengths, own_lengths = self._distances(others, origins), self._distances(own, origins)
        between = to_means(self.means)

        def deviances_of(rows: Floats, c: Array, r: Floats, a: Floats) -> Floats:
            deviances, each, m = to_means(rows), np.arange(len(c)), c % len(origins)
            if gains.any():
                leverages, g = lengths(r), gains[:, None] * a
                # (x - m_k)' B^-1 r, from the three sides of the triangle x, m_k, m_c.
                products = (deviances + leverages - between[:, c]) / 2
                left = share_left(g * leverages)
                deviances += g / left * products**2 + np.log(left)
            deviances += others.log_determinants[:, None]
            leverages = own_lengths(r)[m, each]
            left = share_left(own_gains[m] * a * leverages)
            deviances[c, each] = a**2 * leverages / left + np.log(left) + own.log_determinants[m]
            return deviances

        return deviances_of

    def diagonal(self) -> _Deviances:
        """Downdate variances, which do not fall below the ridge."""
        covariance, means, active = self.covariance, self.means, self.covariance.active
        floors, count = np.where(active, self.estimate.ridge, 1.0), len(covariance.variances)

        def shaped(variances: Floats) -> Floats:
            if self.settings.spherical:
                variances = variances.sum(axis=-1, keepdims=True) / max(active.sum(), 1)
            return np.asarray(variances * active)

        fitted = np.maximum(shaped(self._from_scatter(0, 0)[0]), floors)
        added = (covariance.variances - fitted).clip(min=0)
        to_means = self._distances(covariance, means)
        (bases, gains), (own_bases, own_gains) = self._from_scatter(1, 0), self._from_scatter(1, 1)
        bases, own_bases = shaped(bases), shaped(own_bases)
        # The default covariance widens a column that is constant in a class but for the lost row.
        widens = self.settings.automatic and not (
            self.settings.shared_cov or self.settings.spherical
        )
        lone_cells = np.where(self.scatter > 0, self.scatter * (1 - _NOTHING_LEFT), np.inf)

        def downdated(base: Floats, lost: Floats, added: Floats) -> Callable[[Floats], Floats]:
            """Return the function from the rows' offsets to their deviances."""
            variances = np.maximum(base - lost, floors) + added
            if not floors.all():
                variances[(floors == 0) & (variances <= _NOTHING_LEFT * base)] = np.nan
            precisions, log_determinants = active / variances, np.log(variances).sum(axis=1)
            return lambda e: np.einsum("ij,ij->i", e * precisions, e) + log_determinants

        def deviances_of(rows: Floats, c: Array, r: Floats, a: Floats) -> Floats:
            offsets, m = a[:, None] * r, c % count
            removed = shaped(offsets * r)
            deviances = to_means(rows) + covariance.log_determinants[:, None]
            for pooled in np.flatnonzero(gains).tolist():
                deviance = downdated(bases[pooled], gains[pooled] * removed, added[pooled])
                for k in range(pooled, len(means), count):  # The classes that have this covariance.
                    deviances[k] = deviance(rows - means[k])
            deviance = downdated(own_bases[m], own_gains[m, None] * removed, added[m])
            deviances[c, np.arange(len(c))] = deviance(offsets)
            if widens:
                deviances[:, (offsets * r > lone_cells[c]).any(axis=1)] = np.nan
            return deviances

        return deviances_of
