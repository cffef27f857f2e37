"""What the solvers of scikit-learn's LDA come to, in terms of a pooled covariance S.

Each gives a whitener A (r, d), and scores a class by ``A (x - c)`` and ``A (mean - c)``. Where no
direction is dropped A' A is the inverse of S, whatever the solver, and Cholesky finds it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._engine.backend import Backend, Sample
from ..._support import Floats
from .factorization import (
    EPSILON,
    WELL_KNOWN,
    principal_axes,
    scatter_root,
    triangular,
    whiteners_above,
)


class Whitening(NamedTuple):
    """A whitener A, and what it makes of the centre c and the means."""

    whitener: Floats  # (r, d)
    offsets: Floats  # (K, r): A (mean - c)
    centre: Floats  # (r,): A c

    @classmethod
    def of(cls, backend: Backend, whitener: Floats, means: Floats, centre: Floats) -> Whitening:
        """Apply a whitener, which may have no rows."""
        if len(whitener) == 0:
            whitener = np.zeros((1, len(centre)))
        whitened = backend.multiply(whitener, np.vstack([means - centre, centre]).T).T
        return cls(whitener, whitened[:-1], whitened[-1])


def _correlations(covariance: Floats) -> tuple[Floats, Floats]:
    """Return the correlations and deviations. A constant feature has none, and a deviation of 1."""
    variances = covariance.diagonal()
    deviations = np.sqrt(np.where(variances > 0, variances, 1.0))
    return covariance / deviations / deviations[:, None], deviations


def _rounding(d: int) -> float:
    """Return the eigenvalue of a correlation matrix below which it may as well be 0."""
    return 16 * d * EPSILON


def _varying_whitener(backend: Backend, covariance: Floats, floors: Floats) -> Floats | None:
    """Return the whitener of the features that vary, if S - diag(floors) is definite on them."""
    varying = covariance.diagonal() > 0
    if varying.all():
        found = whiteners_above(backend, covariance[None], floors[None])
        return None if found is None else found[0]
    whitener = np.zeros((varying.sum(), len(varying)))
    if varying.any():
        found = _varying_whitener(backend, covariance[np.ix_(varying, varying)], floors[varying])
        if found is None:
            return None
        whitener[:, varying] = found
    return whitener


# solver="lsqr" and solver="eigen"


def least_squares_whitener(backend: Backend, covariance: Floats) -> Floats:
    """Whiten by the pseudo-inverse, which drops variances below epsilon times the largest."""
    variances, d = covariance.diagonal(), len(covariance)
    floors = _rounding(d) * variances + EPSILON * variances.sum()
    whitener = _varying_whitener(backend, covariance, floors)
    if whitener is not None:
        return whitener
    # Rounding can lift a null direction above that cut, but not the rank of the correlations.
    rank = np.count_nonzero(np.linalg.eigvalsh(_correlations(covariance)[0]) > _rounding(d))
    sizes, axes = principal_axes(covariance)
    rank = min(rank, np.count_nonzero(sizes > EPSILON * sizes[0]))
    return np.asarray((axes[:, :rank] / np.sqrt(sizes[:rank])).T)


def strict_whitener(backend: Backend, covariance: Floats) -> Floats:
    """Whiten by the inverse, which has to exist."""
    whitener: Floats = backend.invert_cholesky(covariance[None])[0]
    if np.isnan(whitener).any():
        raise np.linalg.LinAlgError(
            "The pooled covariance is not positive definite, which solver='eigen' needs: some "
            "features are constant or linearly dependent. Use shrinkage, or another solver."
        )
    return whitener


def eigen_directions(within: Floats, total: Floats) -> tuple[Floats, Floats]:
    """Return the directions (d, d) that best part the classes, and each one's share in that."""
    from scipy.linalg import eigh

    gains, directions = eigh(total - within, within, check_finite=False)
    with np.errstate(divide="ignore", invalid="ignore"):
        return directions[:, ::-1].copy(), np.sort(gains / gains.sum())[::-1].copy()


# solver="svd"


def quick_svd_whitening(
    backend: Backend, covariance: Floats, means: Floats, centre: Floats, priors: Floats, tol: float
) -> Whitening | None:
    """Whiten by Cholesky, if ``tol`` clearly drops nothing."""
    whitener = _varying_whitener(backend, covariance, (tol**2 + WELL_KNOWN) * covariance.diagonal())
    if whitener is None or len(priors) == 1:
        return None
    if abs(priors.sum() - 1) > 1e-12:  # Then the centre is off the plane of the means.
        return None
    whitening = Whitening.of(backend, whitener, means, centre)
    between = np.sqrt(priors)[:, None] * whitening.offsets
    largest = np.square(between).sum()  # At least the square of the largest singular value.
    # K centred means span K - 1 directions, so one row can go; that only lowers singular values.
    is_wide = len(priors) <= len(whitener)
    rows = np.delete(between, priors.argmax(), axis=0) if is_wide else between.T
    floors = np.full((1, len(rows)), (tol**2 + _rounding(len(rows))) * largest)
    spans_all = whiteners_above(backend, backend.multiply(rows, rows.T)[None], floors) is not None
    return whitening if spans_all else None


def sphering_from_covariance(covariance: Floats, tol: float) -> Floats | None:
    """Return the principal axes (d, r) of standardised features, scaled to unit variance.

    Those whose deviation is at most ``tol`` are dropped. None if S is too coarse to say.
    """
    correlations, deviations = _correlations(covariance)
    try:
        # The axes of a triangular root come out with the signs that those of the rows would have.
        root = np.asarray(np.linalg.cholesky(correlations).T, dtype=np.float64)
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(correlations)
        root = triangular((axes * np.sqrt(np.maximum(variances, 0))).T)
    sizes, axes = principal_axes(root)
    unsure = sizes[sizes**2 < WELL_KNOWN / 2]
    constant = np.count_nonzero(covariance.diagonal() == 0)
    if len(unsure) > constant and unsure[0] ** 2 + _rounding(len(covariance)) > tol**2 / 2:
        return None
    return _sphering(sizes, axes, deviations, unsure.max(initial=tol))


def sphering_from_rows(sample: Sample, means: Floats, tol: float) -> Floats:
    """Return what `sphering_from_covariance` does, with no d x d array unless n exceeds d."""
    root = scatter_root(sample, means) / np.sqrt(len(sample.codes))
    deviations = np.linalg.norm(root, axis=0)
    deviations[deviations == 0] = 1
    sizes, axes = principal_axes(root / deviations)
    return _sphering(sizes, axes, deviations, max(tol, _rounding(root.shape[1])))


def _sphering(sizes: Floats, axes: Floats, deviations: Floats, cut: float) -> Floats:
    rank = np.count_nonzero(sizes > cut)
    return np.asarray(axes[:, :rank] / sizes[:rank] / deviations[:, None])


def svd_directions(
    sphering: Floats, offsets: Floats, priors: Floats, tol: float
) -> tuple[Floats, Floats]:
    """Return the directions (d, r) that best part the classes, and the shares of all of them."""
    if sphering.shape[1] == 0:
        return sphering, np.empty(0)
    sizes, axes = principal_axes((np.sqrt(priors)[:, None] * offsets) @ sphering)
    with np.errstate(invalid="ignore"):
        shares = sizes**2 / np.square(sizes).sum()
    return sphering @ axes[:, : np.count_nonzero(sizes > tol * sizes[0])], shares
