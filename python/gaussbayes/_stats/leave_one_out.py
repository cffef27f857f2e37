"""Leave-one-out posteriors in closed form, as a correction to the back end's distances.

Leaving out a row x of class c, with r = x - m_c and a = n_c / (n_c - 1), moves that mean to
x - a r and takes a r r' from the scatter. So each class k's covariance becomes ``B - g a r r'``,
where B and g depend only on k and on whether it is c. A full covariance then follows from the
matrix determinant lemma and Sherman-Morrison, which need nothing but distances under B.

Only the part of a covariance that is scatter changes. The amounts of pooling and shrinkage stay as
fitted, and so does all that was added: the ridge, the target of shrinkage, and any floor.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from .._engine.backend import Sample
from .._engine.forms import Epilogue, Plan
from .._engine.rows import Rows, as_dense
from .._support import Array, Floats, class_names, new_result, spans
from .arguments import Settings
from .covariance import (
    Covariance,
    FullCovariance,
    invert_factors,
    origin_of_distances,
    structure_of,
)
from .estimate import Estimate, class_means, divisors, takes_total_variances
from .moments import Moments, diagonals

# What is left of a sum of squares, or of a determinant, below this share is rounding error.
_NOTHING_LEFT = 1e-11
# A chunk and its temporaries stay in cache, unless so few rows would starve the back end.
_CHUNK_CELLS, _FEWEST_ROWS = 1 << 14, 512


def no_closed_form(reason: str) -> ValueError:
    """Return the error that refuses ``leave_one_out``."""
    return ValueError(f"leave_one_out has no closed form {reason}. Use cross-validation instead.")


class _LeftOut(NamedTuple):
    """Rows x (n, d), each with its class c, its residual r and its stretch a."""

    rows: Floats
    classes: Array
    residuals: Floats
    stretches: Floats


#: Gives the deviances (K, n) of rows that are left out, and NaN where a covariance turns singular.
_Deviances: TypeAlias = Callable[[_LeftOut], Floats]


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
) -> Floats:
    """Return the posteriors (n, K) of the training rows, each from the fit without it.

    A row with gaps, which has the code -1, was never in the fit and gets its ``ordinary`` ones.
    """
    names, n, means = class_names(classes), moments.weights, class_means(moments)
    _require_closed_form(moments, settings)
    _require_training_rows(moments, covariance, sample)
    _require_rows_to_spare(moments, settings, names)

    scatter = structure_of(settings).scatter(moments)
    downdate = _Downdate(n, scatter, settings, estimate, np.isfinite(log_priors))
    if scatter.ndim == 3:
        deviances_of = _full_deviances(downdate, covariance, means, n_jobs)
    else:
        deviances_of = _diagonal_deviances(downdate, covariance, means, n_jobs)
    # A class that loses all its spread would borrow a covariance.
    spreads = np.zeros(len(n)) if settings.shared_cov else diagonals(scatter).sum(axis=1)
    most_removed = np.where(spreads > 0, spreads * (1 - _NOTHING_LEFT), np.inf)

    posteriors = new_result((len(sample.codes), len(n)), np.float64)
    for span in spans(len(posteriors), max(_CHUNK_CELLS // sum(means.shape), _FEWEST_ROWS)):
        rows, own = as_dense(sample.X[span]), sample.codes[span]
        if not (fitted := own >= 0).all():
            posteriors[span][~fitted] = ordinary(rows[~fitted])
            rows, own = rows[fitted], own[fitted]
        out = _LeftOut(rows, own, rows - means[own], (n / np.maximum(n - 1, 1))[own])
        removed = out.stretches * np.einsum("ij,ij->i", out.residuals, out.residuals)
        if (is_all := removed >= most_removed[own]).any():
            name = names[own[is_all.argmax()]]
            raise no_closed_form(f"when leaving out a row leaves {name} without spread")
        with np.errstate(all="ignore"):
            log_joint = (log_priors[:, None] - deviances_of(out) / 2) / temperature
        if not np.isfinite(best := log_joint.max(axis=0)).all():
            raise no_closed_form("when leaving out a row makes a covariance singular")
        odds = np.exp(log_joint - best)
        posteriors[span][fitted] = (odds / odds.sum(axis=0)).T
    return posteriors


def _require_closed_form(moments: Moments, settings: Settings) -> None:
    if not np.array_equal(moments.weights, moments.counts):
        raise no_closed_form("with sample weights")
    if settings.shrinkage:
        raise no_closed_form("with shrinkage")
    if settings.singular == "pinv" and structure_of(settings).uses_correlations:
        raise no_closed_form("with singular='pinv'")


def _require_training_rows(moments: Moments, covariance: Covariance, sample: Sample) -> None:
    seen = Moments.of(covariance.backend, sample, "diagonal")
    slack = 1e-6 * np.sqrt(covariance.variances) + 1e-12 * np.abs(moments.means)
    has_moved = np.abs(seen.means - moments.means) > slack
    if (seen.weights != moments.weights).any() or has_moved.any():
        raise ValueError(
            "leave_one_out needs exactly the rows that the model was fitted on, without weights, "
            "but these have other class counts or means."
        )


def _require_rows_to_spare(moments: Moments, settings: Settings, names: list[str]) -> None:
    if (singles := moments.weights == 1).any():
        raise no_closed_form(f"for {names[singles.argmax()]}, which has one row")
    if takes_total_variances(settings):
        pairs = (moments.weights == 2) & ~diagonals(moments.stacked_scatter()).any(axis=1)
        if pairs.any():
            raise no_closed_form(f"when leaving out a row leaves {names[pairs.argmax()]} with one")


class _Shares(NamedTuple):
    """The factors (m,) of a class's own scatter, and of the pooled one, in each covariance."""

    own: Floats
    pooled: Floats


class _Downdate:
    """The shares of scatter as ``fitted``, and without a row of the ``same`` or ``another`` class.

    The row's a r r' leaves the pooled scatter and that of its own class, so g is their shares.
    """

    def __init__(
        self, n: Floats, scatter: Floats, settings: Settings, estimate: Estimate, possible: Array
    ) -> None:
        self.spherical, self.ridge = settings.spherical, estimate.ridge
        self._pooled = scatter.sum(axis=0, keepdims=True)
        self._own = self._pooled if settings.shared_cov else scatter
        own, together = divisors(n, settings.unbiased)
        own = np.array([together]) if settings.shared_cov else own
        kept, pooling = 1 - estimate.shrinkage, estimate.pooling
        if not settings.shared_cov:  # The covariance of an impossible class may stay as it is.
            kept = kept * possible

        def shares(own: Floats, together: float) -> _Shares:
            alone = kept * (1 - pooling) / np.maximum(own, 1)
            return _Shares(alone, kept * pooling / max(together, 1))

        self.fitted = shares(own, together)
        self.another = shares(own, together - 1)
        self.same = shares(own - 1, together - 1)

    def scatter(self, shares: _Shares) -> Floats:
        """Return these shares of the scatter, (m, d) or (m, d, d)."""
        own, pooled = (each.reshape(-1, *[1] * (self._own.ndim - 1)) for each in shares)
        return np.asarray(own * self._own + pooled * self._pooled)


def _distances(
    covariance: Covariance, means: Floats, n_jobs: int | None
) -> Callable[[Floats], Floats]:
    """Return the function that gives the squared distances (K, n) of rows to the means."""
    centre, subtract_first = origin_of_distances(covariance, means)
    form = covariance.distance_form(means - centre, subtract_first)
    scorer = covariance.backend.pack(Plan(form, centre, np.zeros(len(means))))

    def measure(rows: Floats) -> Floats:
        distances = np.empty((len(means), len(rows)))
        scorer(Epilogue.RAW, rows, distances.T, None, None, n_jobs)
        return distances

    return measure


def _full_deviances(
    downdate: _Downdate, covariance: Covariance, means: Floats, n_jobs: int | None
) -> _Deviances:
    backend, active, K = covariance.backend, covariance.active, len(means)
    is_shared, gains = len(covariance.variances) == 1, downdate.another.pooled[:, None]

    def base(shares: _Shares) -> Covariance:
        growth = _Shares(*np.subtract(shares, downdate.fitted))
        matrices = covariance.matrices() + downdate.scatter(growth)
        return FullCovariance(backend, matrices, invert_factors(backend, matrices, active), active)

    others = base(downdate.another) if gains.any() else covariance
    own = others if is_shared else base(downdate.same)
    own_gains = np.broadcast_to(np.add(*downdate.same), K)
    own_log_determinants = np.broadcast_to(own.log_determinants, K)
    to_others = _distances(others, means, n_jobs)
    to_own = None if is_shared else _distances(own, means, n_jobs)
    between = to_others(means) if gains.any() else None
    lengths = None
    if gains.any() and not is_shared:
        lengths = _distances(others, np.zeros_like(means), n_jobs)

    def share_left(lost: Floats) -> Floats:
        return np.where(lost < 1 - _NOTHING_LEFT, 1 - lost, np.nan)

    def deviances_of(out: _LeftOut) -> Floats:
        c, a, at_own = out.classes, out.stretches, (out.classes, np.arange(len(out.rows)))
        deviances = to_others(out.rows)
        own_leverages = (to_own(out.rows) if to_own else deviances)[at_own]  # r' B^-1 r
        if between is not None:
            leverages = lengths(out.residuals) if lengths else own_leverages
            # (x - m_k)' B^-1 r, from the three sides of the triangle x, m_k, m_c.
            products = (deviances + leverages - between[:, c]) / 2
            left = share_left(gains * a * leverages)
            deviances += gains * a / left * products**2 + np.log(left)
        deviances += others.log_determinants[:, None]
        left = share_left(own_gains[c] * a * own_leverages)
        deviances[at_own] = a**2 * own_leverages / left + np.log(left) + own_log_determinants[c]
        return deviances

    return deviances_of


def _diagonal_deviances(
    downdate: _Downdate, covariance: Covariance, means: Floats, n_jobs: int | None
) -> _Deviances:
    active, is_shared = covariance.active, len(covariance.variances) == 1
    floors, gains = np.where(active, downdate.ridge, 1.0), downdate.another.pooled

    def shaped(variances: Floats) -> Floats:
        if downdate.spherical:
            variances = variances.sum(axis=1, keepdims=True) / max(active.sum(), 1)
        return np.asarray(variances * active)

    fitted, bases, own_bases = (
        shaped(downdate.scatter(shares))
        for shares in (downdate.fitted, downdate.another, downdate.same)
    )
    added = (covariance.variances - np.maximum(fitted, floors)).clip(min=0)
    own_gains, distances = np.add(*downdate.same), _distances(covariance, means, n_jobs)

    def downdated(base: Floats, lost: Floats, added: Floats) -> tuple[Floats, Floats]:
        """Return each row's precisions (n, d) and log determinant."""
        variances = np.maximum(base - lost, floors) + added
        if not floors.all():
            variances[(floors == 0) & (variances <= _NOTHING_LEFT * base)] = np.nan
        return active / variances, np.log(variances).sum(axis=1)

    def deviance(offsets: Floats, precisions: Floats, log_determinants: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", offsets * precisions, offsets) + log_determinants)

    def deviances_of(out: _LeftOut) -> Floats:
        offsets = out.stretches[:, None] * out.residuals
        removed = shaped(offsets * out.residuals)
        deviances = distances(out.rows) + covariance.log_determinants[:, None]
        for m in np.flatnonzero(gains).tolist():
            terms = downdated(bases[m], gains[m] * removed, added[m])
            for k in range(len(means)) if is_shared else [m]:
                deviances[k] = deviance(out.rows - means[k], *terms)
        if not is_shared:
            c = out.classes
            terms = downdated(own_bases[c], own_gains[c, None] * removed, added[c])
        deviances[out.classes, np.arange(len(offsets))] = deviance(offsets, *terms)
        return deviances

    return deviances_of
