"""From scatter to covariances: divide, pool, shrink, and cure what is singular."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._engine.backend import Backend, Sample
from .._support import Array, Floats, listed, warn
from . import defaults
from .arguments import Settings
from .moments import Moments, diagonals, require_no_overflow, standardized


def shrink(covariances: Floats, intensities: Floats, target: str, active: Array) -> None:
    """Replace each S, of a stack (m, d) or (m, d, d), by (1 - s) S + s T."""
    variances = diagonals(covariances).copy()
    if target == "spherical":
        mean = variances.sum(axis=1, keepdims=True) / max(active.sum(), 1)
        variances += intensities[:, None] * (mean * active - variances)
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
        intensity, target = defaults.default_shrinkage(pooled[0], moments), "diagonal"
        intensities = np.full(len(covariances), intensity)
    else:
        intensities = np.full(len(covariances), settings.shrinkage)
    if intensities.any():
        shrink(covariances, intensities, target, active)
    typical = np.where(typical > 0, typical, 1.0)
    pooling = np.where(borrowed, 1.0, pooling[:, 0] if pooling.shape[1] == 1 else pooling.mean(1))
    return Estimate(covariances, active, ridge, pooling, intensities, typical, borrowed)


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
    freedom, is_full = defaults.freedom_of(moments, ridge > 0), covariances.ndim == 3
    most = freedom.max(axis=1) * is_whole
    if not settings.spherical:
        variances = diagonals(pooled[None])[0]
        defaults.widen_constant_columns(diagonals(covariances), variances, moments.means, most > 0)
    if is_full:
        defaults.widen_constant_combinations(backend, covariances, pooled, ridge, most)
    d = np.count_nonzero(ridge)
    pooling = defaults.default_pooling(freedom, d, full=is_full, spherical=settings.spherical)
    return np.maximum(pooling, settings.pooling * ~is_whole[:, None])


def require_no_underflow(means: Floats, active: Array, columns: Sequence[Any] | Array) -> None:
    """Raise if a feature passes for constant only because its squares are too small."""
    if not active.all() and (varies := ~active & (means != means[0]).any(axis=0)).any():
        raise ValueError(
            f"Column {columns[varies.argmax()]!r} of X holds values so small that their variance "
            "underflows. Rescale it."
        )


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


_FIRST_BOOST = 1e-10
_BOOSTS = 12  # The last makes any covariance diagonally dominant enough.


def least_pivot(d: int) -> float:
    """Return the largest squared pivot, on a unit diagonal, that counts as singular."""
    return float(100 * d * np.finfo(np.float64).eps)


def _dependent_features(covariance: Floats, active: Array) -> Array:
    """Return the features that are constant, or that take part in a linear dependence."""
    variances = diagonals(covariance[None])[0]
    culprits, varying = active & (variances <= 0), variances > 0
    if covariance.ndim == 2 and varying.any():
        correlations = standardized(covariance[np.ix_(varying, varying)][None])[0]
        values, vectors = np.linalg.eigh(correlations)
        null = vectors[:, values <= 2 * least_pivot(active.sum())]
        culprits[varying] = np.square(null).sum(axis=1) > 1e-8
    return np.flatnonzero(culprits)


class Cure:
    """Applies the argument ``singular`` to an estimate, and records where it had to.

    ``owners`` says whose each covariance is, for the error.
    """

    def __init__(
        self, estimate: Estimate, policy: str, owners: Sequence[str], feature_names: Array | None
    ) -> None:
        self._estimate, self._policy = estimate, policy
        self._owners, self._feature_names = owners, feature_names
        self.singular: Array = np.zeros(len(owners), dtype=bool)

    def __call__(self, singular: Array, factors: Callable[[slice], bool]) -> None:
        """Add to the diagonal of each ``singular`` covariance, in place, until it ``factors``."""
        estimate, self.singular = self._estimate, singular
        if singular.any() and self._policy == "raise":
            raise self._refusal(int((singular * (2 - estimate.borrowed)).argmax()))
        for m in np.flatnonzero(singular).tolist():
            diagonal = diagonals(estimate.covariances)[m]
            variances = diagonal.copy()
            sizes = np.where(variances > 0, variances, estimate.typical_variances) * estimate.active
            for boost in _FIRST_BOOST * 10.0 ** np.arange(_BOOSTS):
                diagonal[:] = variances + boost * sizes
                if factors(slice(m, m + 1)):
                    break
            else:
                raise np.linalg.LinAlgError(
                    f"The covariance of {self._owners[m]} cannot be factored."
                )

    def _refusal(self, m: int) -> np.linalg.LinAlgError:
        columns = _dependent_features(self._estimate.covariances[m], self._estimate.active)
        names = columns if self._feature_names is None else self._feature_names[columns]
        return np.linalg.LinAlgError(
            f"The covariance of {self._owners[m]} is singular: the features "
            f"{listed([repr(name) for name in names.tolist()])} are constant or linearly dependent "
            "there. Drop some, or use ridge, shrinkage or singular='regularize'."
        )


# A class of this share of another's variance gains a factor of 100 wherever the two overlap.
_NARROW = 1e-4
_OVERLAP_IN_DEVIATIONS = 3


def warn_of_constant_columns(
    means: Floats,
    variances: Floats,
    constant: Array,
    classes: Sequence[str],
    columns: Sequence[Any] | Array,
    remedy: str,
) -> None:
    """Warn if a class is ``constant`` at a value that is ordinary for another. All are (K, d).

    A value that no other class comes near does separate the classes, and is left to decide.
    """
    if not constant.any():
        return
    widest = variances.max(axis=0)
    narrow = constant & (variances < _NARROW * widest)
    narrow[constant.all(axis=1)] = False  # No other column is left to outweigh.
    reach = np.where(constant, -np.inf, _OVERLAP_IN_DEVIATIONS * np.sqrt(variances))
    culprits = (
        narrow & (means > (means - reach).min(axis=0)) & (means < (means + reach).max(axis=0))
    )
    if culprits.any():
        names = np.asarray(columns, dtype=object)[culprits.any(axis=0)]
        whose = [classes[k] for k in np.flatnonzero(culprits.any(axis=1)).tolist()]
        warn(
            f"Column {listed([repr(name) for name in names])} of X is constant in {listed(whose)} "
            "but varies around that value in other classes, so it outweighs the other columns. "
            f"Drop it, or use {remedy}."
        )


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
