"""Factored covariances: diagonal, full, and pseudo-inverted. Nothing outside asks which it has."""

from __future__ import annotations

import abc
from dataclasses import replace

import numpy as np

from .._engine import forms
from .._engine.backend import Backend
from .._engine.forms import (
    Form,
    FullWithGaps,
    GapMatrices,
    LinearWithGaps,
    Plan,
    SharedWithGaps,
    Terms,
)
from .._engine.plans import linear_plan
from .._engine.pruning import Trial
from .._support import Array, Floats, chunks
from .moments import diagonals


class Covariance(abc.ABC):
    """m factored covariances S: one for each class, or a single one that they share.

    Each has a whitener A, with A' A the inverse of S. A feature that is not ``active`` has zeros
    in both, and so no effect on anything. Offsets are the means (K, d) less a plan's centre.
    """

    #: Whether directions were dropped, so that some rows have no density at all.
    has_support = False

    backend: Backend
    active: Array  # (d,)
    variances: Floats  # (m, d)
    log_determinants: Floats  # (m,)

    @property
    def ranks(self) -> Array:
        """The dimensions (m,) that each density lives in."""
        return np.full(len(self.variances), self.active.sum())

    @property
    @abc.abstractmethod
    def nbytes(self) -> int:
        """The size of the whiteners."""

    @abc.abstractmethod
    def matrices(self) -> Floats:
        """Return S, as (m, d, d)."""

    @abc.abstractmethod
    def whiten(self, m: int, rows: Floats) -> Floats:
        """Return A x for each row x."""

    @abc.abstractmethod
    def solve(self, m: int, rows: Floats) -> Floats:
        """Return A' A x for each row x."""

    @abc.abstractmethod
    def colour(self, m: int, noise: Floats) -> Floats:
        """Turn rows of standard normal noise into rows with covariance S."""

    @abc.abstractmethod
    def marginal(self, observed: Array) -> Covariance:
        """Return the covariances of the observed features, with the others not active."""

    @abc.abstractmethod
    def distance_form(self, offsets: Floats, subtract_first: bool = False) -> Form:
        """Return the form of the squared distances to the means."""

    def must_subtract_first(self, offsets: Floats) -> bool:
        """Return whether a distance has to start from x - mean, lest its terms cancel."""
        return True

    def within_support(self, form: Form, offsets: Floats, possible: Array) -> Form:
        """Rule out the rows that a class cannot produce, if `has_support`."""
        return form

    def posterior_plan(self, means: Floats, centre: Floats, bias: Floats) -> Plan | None:
        """Return a plan for the posteriors alone, if they are cheaper than the distances."""
        return None

    def pruning_trial(self, form: Form, bias: Floats) -> Trial | None:
        """Return what tells whether to prune a `distance_form`, if that can be done."""
        return None

    def gap_break_even(self, n_classes: int) -> float:
        """Return how many rows with the same gaps repay a `marginal`. 0 if `gap_form` is absent."""
        return 0

    def gap_form(self, means: Floats, terms: Terms = Terms.DENSITIES) -> Form:
        """Return a form over whichever features a row has. Linear terms need a shared S."""
        raise NotImplementedError


def median_point(means: Floats) -> Floats:
    """Return a point among the classes. One remote class cannot drag it away from the rest."""
    ordered = np.sort(means, axis=0)
    return np.asarray(ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2)


def origin_of_distances(covariance: Covariance, means: Floats) -> tuple[Floats, bool]:
    """Return the centre of a float64 plan of distances, and whether they subtract first.

    If they do they need no centre, which would round x.
    """
    centre = median_point(means)
    subtract_first = covariance.must_subtract_first(means - centre)
    return np.zeros_like(centre) if subtract_first else centre, subtract_first


# Expanding (x - m)^2 / variance loses about eps times its largest term.
_LARGEST_EXPANDED = 1e5


class DiagonalCovariance(Covariance):
    """Variances (m, d), positive for the active features."""

    def __init__(self, backend: Backend, variances: Floats, active: Array) -> None:
        self.backend, self.active, self.variances = backend, active, variances
        safe = np.where(active, variances, 1.0)
        self._scales = active / np.sqrt(safe)
        self._log_variances = np.log(safe)
        self.log_determinants = self._log_variances.sum(axis=1)

    @property
    def nbytes(self) -> int:
        return self.variances.nbytes

    def matrices(self) -> Floats:
        return self.variances[:, :, None] * np.eye(len(self.active))

    def whiten(self, m: int, rows: Floats) -> Floats:
        return np.asarray(rows * self._scales[m])

    def solve(self, m: int, rows: Floats) -> Floats:
        return np.asarray(rows * self._scales[m] * self._scales[m])

    def colour(self, m: int, noise: Floats) -> Floats:
        return np.asarray(noise * np.sqrt(self.variances[m]))

    def distance_form(self, offsets: Floats, subtract_first: bool = False) -> forms.Diagonal:
        return forms.Diagonal(offsets, np.broadcast_to(self._scales, offsets.shape))

    def posterior_plan(self, means: Floats, centre: Floats, bias: Floats) -> Plan | None:
        """Return the posteriors as linear in the features and their squares, if that is safe."""
        if len(means) <= 2:  # The squares would cost more than the subtractions that they save.
            return None
        offsets = means - centre
        with np.errstate(all="ignore"):
            precisions = self.active / np.where(self.active, self.variances, 1)
            squares = self.variances + offsets**2
            largest_term = np.einsum("kj,j->k", precisions, squares.max(axis=0)).max()
        if not (largest_term < _LARGEST_EXPANDED and squares.max() < 1e200):
            return None
        slopes = np.hstack([precisions * offsets, precisions / -2])
        intercepts = (bias + (precisions * offsets**2).sum(axis=1)) / -2
        return replace(linear_plan(slopes, intercepts, centre, relative=True), squares=True)

    def marginal(self, observed: Array) -> Covariance:
        return DiagonalCovariance(self.backend, self.variances * observed, self.active & observed)

    def gap_break_even(self, n_classes: int) -> float:
        return np.inf

    def gap_form(self, means: Floats, terms: Terms = Terms.DENSITIES) -> forms.Form:
        if terms < Terms.DISTANCES:
            slopes = self.solve(0, means)
            return LinearWithGaps(-2 * slopes, slopes * means * (terms > Terms.PRODUCTS))
        constants = self._log_variances + np.log(2 * np.pi) * self.active
        constants *= terms == Terms.DENSITIES
        scales, constants = (np.broadcast_to(a, means.shape) for a in (self._scales, constants))
        return forms.DiagonalWithGaps(means, scales, constants)


# How much may cancel where gaps are filled: in a pivot of the precision matrix, and in the squared
# length of a mean under a shared covariance. A deviance then loses about 1e-12.
_MOST_CANCELLED_PIVOT, _MOST_CANCELLED_SQUARE = 1e4, 1e3
# A feature whose variance is this many times what the others leave of it is never filled, since
# the whitener is then far less accurate than that of the observed features.
_MOST_INFLATED = 1e8
# Building a marginal model takes as long as this many multiplications, besides its factoring.
_MARGINAL_OVERHEAD = 3e6


def precisions_of(backend: Backend, whiteners: Floats) -> Floats:
    """Return A' A for each whitener A."""
    precisions = np.empty(whiteners.shape)
    with np.errstate(all="ignore"):
        for precision, whitener in zip(precisions, whiteners, strict=True):
            precision[:] = backend.multiply(whitener.T, whitener)
    return precisions


def gap_form(covariance: Covariance, whiteners: Floats, means: Floats, terms: Terms) -> Form:
    """Return the form of these terms over whichever features a row has."""
    precisions = precisions_of(covariance.backend, whiteners)
    with np.errstate(all="ignore"):
        is_sound = diagonals(precisions) * covariance.variances < _MOST_INFLATED
    floors = np.where(is_sound, diagonals(precisions) / _MOST_CANCELLED_PIVOT, np.inf)
    active = covariance.active.astype(np.float64)
    matrices = GapMatrices(
        covariance.matrices(), precisions, whiteners, covariance.log_determinants, floors, active
    )
    if len(whiteners) > 1:
        return FullWithGaps(means, matrices, terms)
    origin = median_point(means) * (terms >= Terms.DISTANCES)
    with np.errstate(all="ignore"):
        slopes = covariance.solve(0, means - origin)
        squares = np.square(covariance.whiten(0, means - origin)).sum(axis=1)
    return SharedWithGaps(means, matrices, terms, origin, slopes, squares, _MOST_CANCELLED_SQUARE)


def break_even(covariance: Covariance, n_classes: int) -> float:
    """Return how many rows repay a marginal model, if they lack half the features: the worst."""
    m, d = covariance.variances.shape
    row = 1000 + m * (d**3 / 48 + d * d / 2) + n_classes * d * d / 8
    return float((_MARGINAL_OVERHEAD + m * d**3) / (row * covariance.backend.gap_cost))


# Beyond this size of a whitened mean, measured from the centre, multiplying before subtracting
# loses more than about 1e-11 of a distance.
_FARTHEST = 1e4
# A shared whitener loses 1e-9 here. It is kept for longer, since the cure takes K times the work.
_FARTHEST_SHARED = 1e6


def least_pivot(d: int) -> float:
    """Return the largest squared pivot, on a unit diagonal, that counts as singular."""
    return float(100 * d * np.finfo(np.float64).eps)


def is_singular(matrices: Floats, whiteners: Floats, active: Array) -> Array:
    """Return which of the matrices (m, d, d) are singular, by their whiteners."""
    # Scaling a feature scales its pivot alike, so this is the pivot of the correlation matrix.
    scaled = (diagonals(whiteners) * np.sqrt(diagonals(matrices)))[:, active]
    return np.asarray(~(scaled**2 * least_pivot(active.sum()) < 1).all(axis=1))


def invert_factors(backend: Backend, matrices: Floats, active: Array) -> Floats:
    """Return the whiteners of matrices that are 0 outside the active features; NaN if singular."""
    if active.all():
        return backend.invert_cholesky(matrices)
    whiteners = backend.invert_cholesky(matrices + np.diag(~active))
    diagonals(whiteners)[:, ~active] = 0
    return whiteners


def distance_form(
    backend: Backend, whiteners: Floats, means: Floats, subtract_first: bool
) -> forms.Form:
    """Return the form of |A (x - mean)|^2. A shared A whitens each row once, if it goes first."""
    if subtract_first or len(whiteners) == len(means):
        return forms.Triangular(whiteners, means, subtract_first)
    return forms.Whitened(whiteners[0], backend.multiply(whiteners[0], means.T).T)


class FullCovariance(Covariance):
    """Matrices (m, d, d) and their lower triangular whiteners."""

    def __init__(
        self,
        backend: Backend,
        matrices: Floats,
        whiteners: Floats,
        active: Array,
        log_determinants: Floats | None = None,
    ) -> None:
        self.backend, self.active, self.whiteners = backend, active, whiteners
        self._matrices = matrices
        self.variances = diagonals(matrices)
        if log_determinants is None:
            log_determinants = -2 * np.log(diagonals(whiteners)[:, active]).sum(axis=1)
        self.log_determinants = log_determinants

    @property
    def nbytes(self) -> int:
        return self.whiteners.nbytes

    def matrices(self) -> Floats:
        return self._matrices

    def whiten(self, m: int, rows: Floats) -> Floats:
        return self.backend.multiply(self.whiteners[m], rows.T).T

    def solve(self, m: int, rows: Floats) -> Floats:
        return self.backend.multiply(self.whiten(m, rows), self.whiteners[m])

    def colour(self, m: int, noise: Floats) -> Floats:
        root = self.backend.multiply(self.whiteners[m], self._matrices[m])  # A S = L'
        return self.backend.multiply(noise, root)

    def _largest_term(self, sizes: Floats) -> float:
        """Return the largest root sum of squared terms of A x, for rows x of these sizes."""
        if len(self.whiteners) == 1:  # One bound for all rows, in d^2 steps instead of K d^2.
            sizes = np.abs(sizes).max(axis=0, keepdims=True)
        parts = chunks(len(sizes), 8 * self.whiteners[0].size)
        with np.errstate(over="ignore"):
            terms = (self.whiteners[span] * sizes[span, None] for span in parts)
            squares = [np.einsum("mij,mij->mi", each, each).max() for each in terms]
        return float(np.sqrt(np.max(squares)))

    def distance_form(self, offsets: Floats, subtract_first: bool = False) -> forms.Form:
        return distance_form(self.backend, self.whiteners, offsets, subtract_first)

    def pruning_trial(self, form: Form, bias: Floats) -> Trial | None:
        # Outside a support, the nearest class need not be the likeliest.
        if self.has_support or not isinstance(form, forms.Triangular):
            return None
        return Trial.of(self.backend, form, self._matrices, bias)

    def must_subtract_first(self, offsets: Floats) -> bool:
        farthest = _FARTHEST_SHARED if len(self.whiteners) == 1 else _FARTHEST
        return self._largest_term(offsets) > farthest

    def marginal(self, observed: Array) -> Covariance:
        # A principal submatrix has pivots at least as large, so it cannot be singular.
        matrices, active = self._matrices * (observed[:, None] & observed), self.active & observed
        whiteners = invert_factors(self.backend, matrices, active)
        return FullCovariance(self.backend, matrices, whiteners, active)

    def gap_break_even(self, n_classes: int) -> float:
        # A marginal pseudo-inverse drops directions of its own.
        return 0 if self.has_support else break_even(self, n_classes)

    def gap_form(self, means: Floats, terms: Terms = Terms.DENSITIES) -> forms.Form:
        return gap_form(self, self.whiteners, means, terms)


_RELATIVE_CUTOFF = 1e6 * np.finfo(np.float64).eps
_RESIDUAL_IN_CUTOFFS = 1e3


def lower_triangular(projection: Floats) -> Floats:
    """Return the lower triangular A (d, d) with ``|A x| = |projection @ x|`` for every x.

    If ``projection`` has r rows, only the last r rows of A are not zero.
    """
    r, d = projection.shape
    result = np.zeros((d, d))
    if r:
        result[d - r :] = np.flip(np.linalg.qr(projection[:, ::-1], mode="r"))
    return result


class PseudoCovariance(FullCovariance):
    """Matrices (m, d, d) with their pseudo-inverses and pseudo-determinants."""

    def __init__(self, backend: Backend, matrices: Floats, active: Array) -> None:
        count = len(matrices)
        whiteners, self._residuals = np.zeros_like(matrices), np.zeros_like(matrices)
        log_determinants, self._limits = np.zeros(count), np.zeros(count)
        self._ranks = np.zeros(count, dtype=np.intp)
        block = np.ix_(active, active)
        for m, matrix in enumerate(matrices):
            values, vectors = np.linalg.eigh(matrix[block])
            cutoff = _RELATIVE_CUTOFF * np.abs(values).max(initial=0)
            kept = values > cutoff
            whiteners[m][block] = lower_triangular((vectors[:, kept] / np.sqrt(values[kept])).T)
            self._residuals[m][block] = lower_triangular(vectors[:, ~kept].T)
            log_determinants[m] = np.log(values[kept]).sum()
            self._limits[m] = np.inf if kept.all() else (_RESIDUAL_IN_CUTOFFS * cutoff) ** 2
            self._ranks[m] = kept.sum()
        self.has_support = bool(np.isfinite(self._limits).any())
        super().__init__(backend, matrices, whiteners, active, log_determinants)

    @property
    def ranks(self) -> Array:
        return self._ranks

    def marginal(self, observed: Array) -> Covariance:
        matrices = self._matrices * (observed[:, None] & observed)
        return PseudoCovariance(self.backend, matrices, self.active & observed)

    def within_support(self, form: forms.Form, offsets: Floats, possible: Array) -> forms.Form:
        if not self.has_support:
            return form
        per_class = len(self._residuals) > 1
        residual = distance_form(self.backend, self._residuals, offsets, subtract_first=per_class)
        return forms.Supported(form, residual, np.where(possible, self._limits, -1.0))
