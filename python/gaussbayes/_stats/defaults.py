"""The default covariance: the textbook estimate, mended where the rows cannot support it.

It needs only the moments, so streams and merges give the same, and no unit or offset changes it.
docs/mathematics.md has the four steps in the same letters: C for a class's covariance, P for the
pooled one, R for the ridge and f for degrees of freedom.
"""

from __future__ import annotations

import numpy as np

from .._engine.backend import Backend
from .._support import Array, Floats, chunks
from .moments import Moments, diagonals

# A variance counts as none up to this share of the pooled one, and as real from twice that.
_NONE = 1e-6
# Classes that are constant at different values end at least so many deviations apart.
_DEVIATIONS_APART = 8
# The degrees of freedom from which a variance needs no pooling.
_AMPLE_FOR_A_VARIANCE = 40


def _absence(ratios: Floats) -> Floats:
    """Return 1 for a variance that is none, and 0 for a real one. The ramp keeps rounding out."""
    return np.asarray(np.clip(2 - ratios / _NONE, 0, 1))


def _amounts(moments: Moments) -> Floats:
    """Return the rows of each class. Weights above 1 count as repetitions."""
    return np.asarray(np.maximum(moments.weights, moments.counts))


def freedom_of(moments: Moments, active: Array) -> Floats:
    """Return each class's degrees of freedom: (K, 1), or (K, d) for variances with gaps.

    A correlation learns only from the rows that have both its cells.
    """
    amounts, observed = _amounts(moments)[:, None], moments.observed
    if observed is not None and moments.kind == "diagonal":
        amounts = amounts * np.where(active, observed, 1)
    elif observed is not None and active.any():
        amounts = amounts * np.square(observed[:, active].mean(axis=1, keepdims=True))
    return np.asarray(np.maximum(amounts - 1, 0))


def widen_constant_columns(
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


def widen_constant_combinations(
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


def default_pooling(freedom: Floats, d: int, *, full: bool, spherical: bool) -> Floats:
    """Return the share of the pooled covariance, which falls to 0 as a class gets enough rows."""
    if full:
        ample = max(4 * d + 6, d * (d + 1) / 6)
    else:
        ample = _AMPLE_FOR_A_VARIANCE / (max(d, 1) if spherical else 1)
    return np.asarray(np.square(np.maximum(1 - freedom / ample, 0)))


def default_shrinkage(pooled: Floats, moments: Moments) -> float:
    """Return the share of the diagonal: that of OAS, fading out from 3 to 6 rows a feature.

    Only complete rows make it fade, since with few of them the likelihood has no maximum.
    """
    variances = diagonals(pooled[None])[0]
    d, freedom = np.count_nonzero(variances), freedom_of(moments, variances > 0).sum()
    complete = freedom
    if moments.observed is not None:
        shares = moments.observed[:, variances > 0].prod(axis=1)
        complete = np.maximum(_amounts(moments) * shares - 1, 0).sum()
    if d < 2 or complete >= 6 * d:
        return 0.0
    scales = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    squares = np.square(pooled * scales * scales[:, None]).sum()
    error, distance = (squares + d * d) / (freedom + 1), squares - d
    return float(min((6 - complete / d) / 3, 1) * (1 if error >= distance else error / distance))
