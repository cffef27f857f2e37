"""From scatter to covariances: divide, mend, pool, shrink and add the ridge.

The default covariance mends the textbook estimate where the rows cannot support it. It needs only
the moments, so streams and merges give the same, and no unit or offset changes it.
docs/mathematics.md has the steps and docs/internals/methods.md the rule, with C for a class's
covariance, P for the pooled one, R for the ridge and f for degrees of freedom.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._engine.backend import Backend, Sample
from .._support import Array, Floats, chunks
from .arguments import Settings
from .moments import Moments, diagonals, require_no_overflow

# A variance counts as none up to this share of the pooled one, and as real from twice that.
_NONE = 1e-6
# Classes that are constant at different values end at least so many deviations apart.
_DEVIATIONS_APART = 8
# The degrees of freedom from which a variance needs no pooling.
_AMPLE_FOR_A_VARIANCE = 40


def _absence(ratios: Floats) -> Floats:
    """Return 1 for a variance that is none, and 0 for a real one. The ramp keeps rounding out."""
    return np.asarray(np.clip(2 - ratios / _NONE, 0, 1))


def _freedom_of(moments: Moments, active: Array) -> Floats:
    """Return each class's degrees of freedom: (K, 1), or (K, d) for variances with gaps.

    A correlation learns only from the rows that have both its cells.
    """
    amounts, observed = moments.amounts[:, None], moments.observed
    if observed is not None and moments.kind == "diagonal":
        amounts = amounts * np.where(active, observed, 1)
    elif observed is not None and active.any():
        amounts = amounts * np.square(observed[:, active].mean(axis=1, keepdims=True))
    return np.asarray(np.maximum(amounts - 1, 0))


def _widen_constant_columns(
    variances: Floats, pooled: Floats, means: Floats, eligible: Array
) -> None:
    """Give a class the pooled variance of a column in which it is constant, in place.

    It gets less if another class is constant at another value, so that the column decides between
    those two.
    """
    if not (constant := (variances < 2 * _NONE * pooled) & eligible[:, None]).any():
        return
    columns = np.flatnonzero(constant.any(axis=0))
    constant, pooled = constant[:, columns], pooled[columns]
    places = np.where(constant, means[:, columns], np.nan)
    places = (places - np.nanmin(places, axis=0)) / (_DEVIATIONS_APART * np.sqrt(pooled))
    shares = np.fmin(np.square(_room_around(places)), 1)
    floors = constant * _absence(variances[:, columns] / pooled) * shares * pooled
    variances[:, columns] = np.maximum(variances[:, columns], floors)


def _room_around(places: Floats) -> Floats:
    """Return how far the nearest different entry of its column is from each. NaN is no entry."""
    order = np.argsort(places, axis=0)
    steps = np.diff(np.take_along_axis(places, order, axis=0), axis=0)
    steps[np.square(steps) < _NONE] = np.nan
    edge = np.full((1, places.shape[1]), np.nan)

    def carried_down(values: Floats) -> Floats:
        rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
        return np.take_along_axis(values, np.maximum.accumulate(rows), axis=0)

    below, above = (carried_down(np.vstack([edge, each])) for each in (steps, steps[::-1]))
    room = np.empty_like(places)
    np.put_along_axis(room, order, np.fmin(below, above[::-1]), axis=0)
    return room


def _widen_constant_combinations(
    backend: Backend, covariances: Floats, pooled: Floats, ridge: Floats, freedom: Floats
) -> None:
    """Give a class the pooled variance of any direction in which it is constant, in place.

    With no more ``freedom`` (K,) than features it has such directions by chance, which pooling
    fills. A feature that is left out has no ridge.
    """
    d = np.count_nonzero(ridge)
    if d < 2 or not len(classes := np.flatnonzero(freedom > d)):
        return
    # R keeps a direction in which all classes are constant out of this.
    ridge = np.where(ridge > 0, ridge, 1.0)
    whole, slack = pooled + np.diag(ridge), np.diag(4 * _NONE * ridge)
    for span in chunks(len(classes), whole.size // 16):
        factors = backend.invert_cholesky(covariances[classes[span]] + (slack - 2 * _NONE * whole))
        for k in classes[span][~np.isfinite(factors[:, -1, -1])]:
            whitener = backend.invert_cholesky(whole[None])[0]
            ratios, axes = np.linalg.eigh(whitener @ (covariances[k] + slack) @ whitener.T)
            lacking = whole @ (whitener.T @ axes[:, ratios < 2 * _NONE])
            shares = _absence(ratios[ratios < 2 * _NONE]) * min(freedom[k] / d - 1, 1)
            covariances[k] += (lacking * shares) @ lacking.T


def _default_pooling(freedom: Floats, d: int, *, full: bool, spherical: bool) -> Floats:
    """Return the share of the pooled covariance, which falls to 0 as a class gets enough rows."""
    if full:
        ample = max(4 * d + 6, d * (d + 1) / 6)
    else:
        ample = _AMPLE_FOR_A_VARIANCE / (max(d, 1) if spherical else 1)
    return np.asarray(np.square(np.maximum(1 - freedom / ample, 0)))


def _default_shrinkage(pooled: Floats, moments: Moments) -> float:
    """Return the share of the diagonal: that of OAS, fading out from 3 to 6 rows a feature.

    Only complete rows make it fade, since with few of them the likelihood has no maximum.
    """
    variances = diagonals(pooled[None])[0]
    d, freedom = np.count_nonzero(variances), _freedom_of(moments, variances > 0).sum()
    complete = freedom
    if moments.observed is not None:
        shares = moments.observed[:, variances > 0].prod(axis=1)
        complete = np.maximum(moments.amounts * shares - 1, 0).sum()
    if d < 2 or complete >= 6 * d:
        return 0.0
    scales = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    squares = np.square(pooled * scales * scales[:, None]).sum()
    error, distance = (squares + d * d) / (freedom + 1), squares - d
    return float(min((6 - complete / d) / 3, 1) * (1 if error >= distance else error / distance))


def shrink(covariances: Floats, intensities: Floats, target: str, active: Array) -> None:
    """Replace each S, of a stack (m, d) or (m, d, d), by (1 - s) S + s T."""
    variances = diagonals(covariances).copy()
    if target == "spherical":
        variances += intensities[:, None] * (averaged(variances, active) - variances)
    if covariances.ndim == 3:
        covariances *= (1 - intensities)[:, None, None]
    diagonals(covariances)[:] = variances


def _groups(moments: Moments, shared: bool) -> tuple[Floats, Floats]:
    """Return the weights (m,) and scatter (m, d, d) of the samples that are shrunk."""
    if shared:
        return moments.weights.sum(keepdims=True), moments.reduced("pooled").stacked_scatter()
    return moments.weights, moments.stacked_scatter()


def _scales(weights: Floats, scatter: Floats, target: str) -> Floats:
    """Return factors (m, d) that give each feature, or all of them together, unit variance."""
    squares = diagonals(scatter)
    if target == "spherical":
        squares = np.broadcast_to(squares.sum(axis=1, keepdims=True), squares.shape)
    # The roots come first, since the reciprocal of a tiny variance overflows.
    roots = np.sqrt(squares)
    return np.divide(np.sqrt(weights)[:, None], roots, out=np.zeros(roots.shape), where=roots > 0)


def fourth_powers(
    backend: Backend, sample: Sample, moments: Moments, shared: bool, target: str
) -> Floats:
    """Return what Ledoit-Wolf needs from the rows, for each class or for all of them pooled."""
    scales = np.broadcast_to(_scales(*_groups(moments, shared), target), moments.means.shape)
    sums = backend.sum_fourth_powers(sample, moments.means, scales)
    return sums.sum(keepdims=True) if shared else sums


def automatic_intensities(
    moments: Moments, shared: bool, target: str, active: Array, fourth: Floats | None
) -> Floats:
    """Return Ledoit-Wolf's intensities, given `fourth_powers`, or else those of OAS.

    Both weigh the sampling error of S against its squared distance from a multiple of the
    identity. OAS is in the form that drops the 2 / d terms, as ``sklearn.covariance`` has it.
    """
    weights, scatter = _groups(moments, shared)
    scales = _scales(weights, scatter, target)
    intensities = np.zeros(len(weights))
    for m, (n, scale) in enumerate(zip(weights, scales, strict=True)):
        d = np.count_nonzero(active & (scale > 0))
        if d < 2:
            continue
        covariance = scatter[m] * scale * scale[:, None] / n
        trace, squares = covariance.trace(), np.square(covariance).sum()
        distance = squares - trace**2 / d
        error = (squares + trace**2) / (n + 1) if fourth is None else (fourth[m] / n - squares) / n
        intensities[m] = 0 if error <= 0 else 1 if error >= distance else error / distance
    return intensities


_RELATIVE_RIDGE = 1e-6


@dataclass(frozen=True)
class Estimate:
    """Covariances before they are factored. m is 1 if shared, and K otherwise."""

    covariances: Floats  # (m, d, d), or (m, d) variances; 0 for features that are not active
    active: Array  # (d,): the features that count
    ridge: Floats  # (d,)
    pooling: Floats  # (m,): the share of the pooled covariance; 1 if shared or borrowed
    shrinkage: Floats  # (m,)
    typical_variances: Floats  # (d,), positive: stands in for a variance of 0
    borrowed: Array  # (m,): the classes that had no covariance of their own


class FourthPowers(NamedTuple):
    """What Ledoit-Wolf shrinkage took from the rows, and the settings that it holds for."""

    sums: Floats
    shared_cov: bool
    shrinkage_target: str


class Wholes(NamedTuple):
    """For Gaussians that are components of classes, what they take from those.

    A component may close in on a few rows, and neither its ridge nor its covariance may then jump.
    """

    variances: Floats  # (d,): pooled within the classes
    is_whole: Array  # Whether each Gaussian is all that its class has.
    names: list[str]  # How messages refer to each Gaussian.


def overall_mean(moments: Moments) -> Floats:
    """Return the mean of all rows, exactly so for a constant feature."""
    origin = moments.means[moments.weights.argmax()]
    shares = moments.weights / moments.weights.sum()
    return np.asarray(origin + np.einsum("k,kj->j", shares, moments.means - origin))


def class_means(moments: Moments) -> Floats:
    """Return the means. A class without rows sits where it troubles no arithmetic."""
    if moments.weights.all() or not moments.weights.any():
        return moments.means
    return np.where(moments.weights[:, None] > 0, moments.means, overall_mean(moments))


def total_variances(moments: Moments) -> Floats:
    """Return each feature's variance over all rows, divided by n."""
    n = moments.weights.sum()
    with np.errstate(over="ignore"):
        between = (moments.means - overall_mean(moments)) * np.sqrt(moments.weights / n)[:, None]
        within = diagonals(moments.stacked_scatter()).sum(axis=0) / n
        variances: Floats = within + np.square(between).sum(axis=0)
    require_no_overflow(variances[None])
    return variances


def divisors(weights: Floats, unbiased: bool) -> tuple[Floats, float]:
    """Return what each class's scatter, and the pooled scatter, is divided by."""
    own = np.where(weights > 0, weights - unbiased, 0.0)
    return own, float(own.sum())


def _divide(scatter: Floats, by: Floats, whose: list[str]) -> Floats:
    impossible = (by <= 0) & diagonals(scatter).any(axis=1)
    if impossible.any():
        m = impossible.argmax()
        raise ValueError(
            f"unbiased=True divides the scatter of {whose[m]} by {by[m]:g}, which is not positive. "
            "Weights count as repetitions: scale sample_weight up, or use unbiased=False."
        )
    return scatter / np.where(by > 0, by, 1.0).reshape(-1, *[1] * (scatter.ndim - 1))


def estimate(
    backend: Backend,
    moments: Moments,
    scatter: Floats,
    settings: Settings,
    class_names: list[str],
    fourth: Floats | None = None,
    wholes: Wholes | None = None,
    may_borrow: Array | bool = True,
) -> Estimate:
    """Return the covariances without their ridge, from the moments' ``scatter`` or its diagonals.

    ``fourth`` is what Ledoit-Wolf needs of the rows. A class without spread takes the pooled
    covariance, if it ``may_borrow``.
    """
    own, together = divisors(moments.weights, settings.unbiased)
    total = total_variances(moments)
    covariances = None if settings.shared_cov else _divide(scatter, own, class_names)
    summed = scatter if len(scatter) == 1 else scatter.sum(axis=0, keepdims=True)
    pooled = _divide(summed, np.array([together]), ["the classes together"])

    within = wholes.variances if wholes else diagonals(pooled)[0].copy()
    typical = np.where(within > 0, within, total)
    active = total > 0 if settings.ridge is None else np.ones(len(total), dtype=bool)
    ridge = _RELATIVE_RIDGE * typical if settings.ridge is None else settings.ridge

    if covariances is None:
        covariances, borrowed, pooling = pooled, np.zeros(1, dtype=bool), np.ones((1, 1))
    else:
        is_whole = wholes.is_whole if wholes else np.ones(len(own), dtype=bool)
        no_spread = ~diagonals(covariances).any(axis=1) & is_whole & may_borrow
        if not settings.automatic:
            pooling = np.full((len(own), 1), settings.pooling)
        else:
            pooling = _mend(backend, covariances, pooled[0], moments, ridge, is_whole, settings)
            no_spread &= covariances.ndim == 3 or settings.spherical  # Or it has been mended.
        borrowed = _fill_empty_covariances(
            covariances, no_spread, pooled, total, moments.weights, settings
        )
        if pooling.any():
            shares = pooling[:, :, None] if covariances.ndim == 3 else pooling
            covariances *= 1 - shares
            covariances += shares * pooled

    target = settings.shrinkage_target
    if isinstance(settings.shrinkage, str):
        intensities = automatic_intensities(moments, settings.shared_cov, target, active, fourth)
    elif settings.automatic and covariances.ndim == 3:
        intensity, target = _default_shrinkage(pooled[0], moments), "diagonal"
        intensities = np.full(len(covariances), intensity)
    else:
        intensities = np.full(len(covariances), settings.shrinkage)
    if intensities.any():
        shrink(covariances, intensities, target, active)
    typical = np.where(typical > 0, typical, 1.0)
    pooling = np.where(borrowed, 1.0, pooling[:, 0] if pooling.shape[1] == 1 else pooling.mean(1))
    return Estimate(covariances, active, ridge, pooling, intensities, typical, borrowed)


def regularised(
    backend: Backend, moments: Moments, settings: Settings, class_names: list[str], **more: Any
) -> Estimate:
    """Return the `estimate` in the shape that the settings ask for, and with its ridge."""
    moments = replace(moments, scatter=(scatter := moments.stacked_scatter()))
    scatter = diagonals(scatter) if settings.kind == "diagonal" else scatter
    found = estimate(backend, moments, scatter, settings, class_names, **more)
    covariances, ridge, active = found.covariances, found.ridge, found.active
    if settings.kind != "diagonal":
        diagonals(covariances)[:] += ridge
        return found
    if settings.spherical:
        covariances = averaged(covariances, active)
        ridge = averaged(ridge, active) if np.ptp(ridge) else ridge
    return replace(found, covariances=np.maximum(covariances, ridge), ridge=ridge)


def averaged(variances: Floats, active: Array) -> Floats:
    """Return each active feature with the mean of their variances."""
    return np.asarray(variances.sum(axis=-1, keepdims=True) / max(active.sum(), 1) * active)


def _mend(
    backend: Backend,
    covariances: Floats,
    pooled: Floats,
    moments: Moments,
    ridge: Floats,
    is_whole: Array,
    settings: Settings,
) -> Floats:
    """Widen what is constant in whole classes, in place, and return the default pooling."""
    freedom, is_full = _freedom_of(moments, ridge > 0), covariances.ndim == 3
    most = freedom.max(axis=1) * is_whole
    if not settings.spherical:
        variances = diagonals(pooled[None])[0]
        _widen_constant_columns(diagonals(covariances), variances, moments.means, most > 0)
    if is_full:
        _widen_constant_combinations(backend, covariances, pooled, ridge, most)
    d = int(np.count_nonzero(ridge))
    pooling = _default_pooling(freedom, d, full=is_full, spherical=settings.spherical)
    return np.maximum(pooling, settings.pooling * ~is_whole[:, None])


def takes_total_variances(settings: Settings) -> bool:
    """Return whether a class of one row takes the variances of all rows: the classic recipe."""
    return settings.ridge is not None and settings.diagonal and not settings.shared_cov


def _fill_empty_covariances(
    covariances: Floats,
    no_spread: Array,
    pooled: Floats,
    total: Floats,
    weights: Floats,
    settings: Settings,
) -> Array:
    """Give a covariance to the classes that have none, and return which they are."""
    borrowed = no_spread if settings.ridge is None else weights == 0
    covariances[borrowed] = pooled
    if takes_total_variances(settings):
        one_row = no_spread & (weights > 0) & (weights <= 1)
        n = weights.sum()
        covariances[one_row] = total * (n / (n - 1) if settings.unbiased and n > 1 else 1)
        borrowed = borrowed | one_row
    return np.asarray(borrowed)


def as_one_class(backend: Backend, moments: Moments, shares: Floats | None = None) -> Moments:
    """Return the moments without their labels. Classes of equal weight may be given ``shares``."""
    factors = np.ones(len(moments.weights)) if shares is None else shares * len(shares)
    moments = Moments(**{**moments.to_plain(), "weights": moments.weights * factors})
    scatter, mean = moments.stacked_scatter(), overall_mean(moments)
    within = scatter[0] if moments.kind == "pooled" else np.einsum("k,k...->...", factors, scatter)
    offsets = (moments.means - mean) * np.sqrt(moments.weights)[:, None]
    is_diagonal = moments.kind == "diagonal"
    between = (
        np.square(offsets).sum(axis=0) if is_diagonal else backend.multiply(offsets.T, offsets)
    )
    totals = moments.weights.sum(keepdims=True), moments.counts.sum(keepdims=True)
    return Moments(moments.kind, *totals, mean[None], (within + between)[None])
