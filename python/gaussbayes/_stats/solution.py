"""From moments to factored covariances, and what becomes of those that are unsound."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.backend import Backend
from .._support import Array, Floats, listed, warn
from .arguments import Settings
from .covariance import (
    Covariance,
    DiagonalCovariance,
    FullCovariance,
    PseudoCovariance,
    invert_factors,
    is_singular,
    least_pivot,
)
from .estimate import Estimate, FourthPowers, Wholes, class_means, regularised
from .moments import Moments, diagonals, standardized

# The shares of its diagonal that are added to a singular covariance in turn. The last makes any
# covariance diagonally dominant enough.
_BOOSTS = 1e-10 * 10.0 ** np.arange(12)
_REMEDY = "the default ridge, pooling and shrinkage"
# A class of this share of another's variance gains a factor of 100 wherever the two overlap.
_NARROW = 1e-4
_OVERLAP_IN_DEVIATIONS = 3


class Solution(NamedTuple):
    """Factored covariances, their estimate, which of them were singular, and whose they are."""

    covariance: Covariance
    estimate: Estimate
    singular: Array
    owners: list[str]


def solve(
    backend: Backend,
    moments: Moments,
    settings: Settings,
    class_names: list[str],
    columns: Sequence[Any] | None = None,
    fourth: FourthPowers | None = None,
    wholes: Wholes | None = None,
) -> Solution:
    """Estimate the covariances and factor them. Errors call the features ``columns``."""
    sums = fourth.sums if fourth and settings.shrinkage == "ledoit_wolf" else None
    estimate = regularised(backend, moments, settings, class_names, fourth=sums, wholes=wholes)
    owners = ["the pooled classes"] if settings.shared_cov else class_names
    columns = range(moments.n_features) if columns is None else columns
    return factor(backend, class_means(moments), estimate, settings.singular, owners, columns)


def factor(
    backend: Backend,
    means: Floats,
    estimate: Estimate,
    policy: str,
    owners: list[str],
    columns: Sequence[Any],
) -> Solution:
    """Factor an estimate, whose singular covariances are changed in place or refused."""
    matrices, active = estimate.covariances, estimate.active
    if not active.all() and (varies := ~active & (means != means[0]).any(axis=0)).any():
        raise ValueError(
            f"Column {columns[varies.argmax()]!r} of X holds values so small that their variance "
            "underflows. Rescale it."
        )
    if matrices.ndim == 3 and policy == "pinv":
        none = np.zeros(len(owners), dtype=bool)
        return Solution(PseudoCovariance(backend, matrices, active), estimate, none, owners)
    whiteners = np.empty(0) if matrices.ndim == 2 else invert_factors(backend, matrices, active)

    def fails(some: slice) -> Array:
        if matrices.ndim == 2:
            return np.asarray((matrices[some][:, active] <= 0).any(axis=1))
        return is_singular(matrices[some], whiteners[some], active)

    singular = fails(slice(None))
    if singular.any() and policy == "raise":
        m = int((singular * (2 - estimate.borrowed)).argmax())
        culprits = [repr(columns[j]) for j in _dependent_features(matrices[m], active).tolist()]
        raise np.linalg.LinAlgError(
            f"The covariance of {owners[m]} is singular: the features {listed(culprits)} are "
            "constant or linearly dependent there. Drop some, or use ridge, shrinkage or "
            "singular='regularize'."
        )
    for m in np.flatnonzero(singular).tolist():
        one, variances = slice(m, m + 1), diagonals(matrices)[m].copy()
        sizes = np.where(variances > 0, variances, estimate.typical_variances) * active
        for boost in _BOOSTS:
            diagonals(matrices)[m] = variances + boost * sizes
            if matrices.ndim == 3:
                whiteners[one] = invert_factors(backend, matrices[one], active)
            if not fails(one)[0]:
                break
        else:
            raise np.linalg.LinAlgError(f"The covariance of {owners[m]} cannot be factored.")
    if matrices.ndim == 2:
        return Solution(DiagonalCovariance(backend, matrices, active), estimate, singular, owners)
    return Solution(
        FullCovariance(backend, matrices, whiteners, active), estimate, singular, owners
    )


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


def warn_if_unsound(
    solution: Solution,
    settings: Settings,
    means: Floats,
    scatter: Floats,
    counts: Floats,
    columns: Sequence[Any],
) -> None:
    """Tell of covariances that regularisation by hand has left singular, starved or too narrow.

    ``scatter`` is that of each class and feature (K, d), and ``counts`` (K, d or 1) its rows.
    """
    estimate, owners = solution.estimate, solution.owners
    affected, problem = solution.singular, "is singular, so a little was added to its diagonal"
    if not affected.any() and settings.kind != "diagonal" and settings.singular != "pinv":
        freedom, d = np.maximum(counts[:, 0] - 1, 0), estimate.active.sum()
        if settings.shared_cov or settings.pooling:
            freedom = np.full(len(owners), freedom.sum())
        affected = (freedom > 0) & (freedom < d) & (estimate.shrinkage == 0) & ~estimate.borrowed
        problem = f"comes from too few rows for {d} features, so only the ridge fills it out"
    if affected.any():
        whose = listed([owners[m] for m in np.flatnonzero(affected)])
        warn(f"The covariance of {whose} {problem}. Consider {_REMEDY}.")
    elif not settings.shared_cov:
        constant, variances = (scatter == 0) & (counts > 1), diagonals(estimate.covariances)
        warn_of_constant_columns(means, variances, constant, owners, columns, _REMEDY)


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
