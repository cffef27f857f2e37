"""Covariance structures, and their factors. Nothing outside asks which one it has.

The methods that return None are shortcuts. Without them a structure is slower, but never
wrong.
"""

from __future__ import annotations

import abc
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._engine import forms
from .._engine.backend import Backend, ScatterKind
from .._engine.forms import (
    Form,
    FullWithGaps,
    GapMatrices,
    LinearWithGaps,
    Plan,
    SharedWithGaps,
    Terms,
)
from .._engine.plans import pays_to_prune
from .._support import Array, Floats, chunks, listed, warn
from .arguments import Settings
from .estimate import (
    Cure,
    Estimate,
    FourthPowers,
    Wholes,
    class_means,
    estimate,
    least_pivot,
    require_no_underflow,
    warn_of_constant_columns,
)
from .linear import linear_plan
from .moments import Moments, diagonals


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

    def pruned(self, form: Form, bias: Floats, margin: float) -> Form:
        """Return a `distance_form` as `forms.Pruned`, if enough fall ``margin`` behind to pay."""
        return form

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


class Solution(NamedTuple):
    """Factored covariances, their estimate, which of them were singular, and whose they are."""

    covariance: Covariance
    estimate: Estimate
    singular: Array
    owners: list[str]

    def warn(
        self, structure: Structure, moments: Moments, columns: list[Any], from_rows: bool = True
    ) -> None:
        """Tell of covariances that the settings have left unsound."""
        settings, estimated, owners = structure.settings, self.estimate, self.owners
        if settings.automatic and not self.singular.any():
            return
        means, d = class_means(moments), estimated.active.sum()
        freedom = np.maximum(moments.counts - 1, 0)
        if settings.shared_cov or settings.pooling:
            freedom = np.full(len(owners), freedom.sum())
        starved = (freedom > 0) & (freedom < structure.least_freedom(d))
        starved &= (estimated.shrinkage == 0) & ~estimated.borrowed
        if self.singular.any():
            affected, problem = self.singular, "is singular, so a little was added to its diagonal"
        elif starved.any():
            affected = starved
            problem = f"comes from too few rows for {d} features, so only the ridge fills it out"
        else:
            if not settings.shared_cov:
                constant = (diagonals(moments.stacked_scatter()) == 0) & (
                    moments.counts[:, None] > 1
                )
                variances, remedy = (
                    diagonals(estimated.covariances),
                    "the default regularisation",
                )
                warn_of_constant_columns(means, variances, constant, owners, columns, remedy)
            return
        whose = listed([owners[m] for m in np.flatnonzero(affected)])
        warn(f"The covariance of {whose} {problem}. Consider {structure.remedy(from_rows)}.")


class Structure(abc.ABC):
    """A shape of covariance, for given settings. The classes may share it or not."""

    #: Whether it is estimated from the whole scatter matrices, or only from their diagonals.
    uses_correlations: ClassVar[bool]
    #: Whether a shared model offers Fisher's directions.
    has_fisher_directions: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @staticmethod
    @abc.abstractmethod
    def is_asked_for(settings: Settings) -> bool:
        """Return whether the settings choose this structure."""

    def check(self) -> None:
        """Raise for settings that do not go with the structure."""
        settings = self.settings
        if settings.rank is not None and not (settings.shared_cov and self.has_fisher_directions):
            raise ValueError(
                "rank counts Fisher directions, which only a shared full covariance has: "
                "shared_cov=True, without diagonal or spherical."
            )
        if isinstance(settings.shrinkage, str) and settings.pooling:
            raise ValueError(
                f"shrinkage={settings.shrinkage!r} is estimated from a class's own rows, so it "
                "needs pooling=0. Give shrinkage as a number to use both."
            )
        if isinstance(settings.shrinkage, str) and not self.uses_correlations:
            raise ValueError(
                f"shrinkage={settings.shrinkage!r} is estimated from the correlations, which a "
                "diagonal or spherical model does not keep. Give shrinkage as a number."
            )

    @property
    def scatter_kind(self) -> ScatterKind:
        """The statistics to accumulate."""
        if not self.uses_correlations:
            return "diagonal"
        return "pooled" if self.settings.shared_cov else "full"

    def scatter(self, moments: Moments) -> Floats:
        """Return the part of the scatter that the covariances come from."""
        scatter = moments.stacked_scatter()
        return scatter if self.uses_correlations else diagonals(scatter)

    def estimate(
        self, backend: Backend, moments: Moments, class_names: list[str], **more: Any
    ) -> Estimate:
        """Return the regularised covariances. ``more`` is as for the function `estimate`."""
        moments = Moments(**moments.to_plain())  # Stacks the scatter once.
        scatter = self.scatter(moments)
        return self.constrain(
            estimate(backend, moments, scatter, self.settings, class_names, **more)
        )

    def solve(
        self,
        backend: Backend,
        moments: Moments,
        class_names: list[str],
        feature_names: Array | None,
        fourth: FourthPowers | None = None,
        wholes: Wholes | None = None,
    ) -> Solution:
        """Estimate the covariances and factor them."""
        sums = fourth.sums if fourth and self.settings.shrinkage == "ledoit_wolf" else None
        estimated = self.estimate(backend, moments, class_names, fourth=sums, wholes=wholes)
        columns = range(moments.n_features) if feature_names is None else feature_names
        require_no_underflow(class_means(moments), estimated.active, columns)
        owners = ["the pooled classes"] if self.settings.shared_cov else class_names
        cure = Cure(estimated, self.settings.singular, owners, feature_names)
        return Solution(self.factor(backend, estimated, cure), estimated, cure.singular, owners)

    @abc.abstractmethod
    def constrain(self, unconstrained: Estimate) -> Estimate:
        """Give covariances this shape, and their ridge. They may be changed in place."""

    @abc.abstractmethod
    def factor(self, backend: Backend, estimate: Estimate, cure: Cure) -> Covariance:
        """Factor the covariances. Those that are singular go to ``cure``."""

    @abc.abstractmethod
    def n_parameters(self, d: int) -> int:
        """Return the number of free entries of one covariance."""

    def remedy(self, from_rows: bool) -> str:
        """Return what to suggest for a covariance that is singular, or that has too few rows."""
        return "ridge='auto'"

    def least_freedom(self, d: int) -> int:
        """Return the degrees of freedom below which only the ridge keeps a covariance regular."""
        return 0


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


class Diagonal(Structure):
    """The features are independent, and the ridge is the floor of their variances."""

    uses_correlations = False

    @staticmethod
    def is_asked_for(settings: Settings) -> bool:
        return settings.diagonal

    def constrain(self, unconstrained: Estimate) -> Estimate:
        variances = np.maximum(unconstrained.covariances, unconstrained.ridge)
        return replace(unconstrained, covariances=variances)

    def factor(self, backend: Backend, estimate: Estimate, cure: Cure) -> DiagonalCovariance:
        variances, active = estimate.covariances, estimate.active
        cure(np.asarray((variances[:, active] <= 0).any(axis=1)), lambda one: True)
        return DiagonalCovariance(backend, variances, active)

    def n_parameters(self, d: int) -> int:
        return d


def _averaged(variances: Floats, active: Array) -> Floats:
    return np.asarray(variances.sum(axis=-1, keepdims=True) / max(active.sum(), 1) * active)


class Spherical(Diagonal):
    """The features are independent, and have one variance."""

    @staticmethod
    def is_asked_for(settings: Settings) -> bool:
        return settings.spherical

    def check(self) -> None:
        if self.settings.diagonal:
            raise ValueError(
                "diagonal=True gives each feature its own variance and spherical=True gives them "
                "all the same one. Choose one."
            )
        super().check()

    def constrain(self, unconstrained: Estimate) -> Estimate:
        active, ridge = unconstrained.active, unconstrained.ridge
        variances = _averaged(unconstrained.covariances, active)
        ridge = _averaged(ridge, active) if np.ptp(ridge) else ridge
        return super().constrain(replace(unconstrained, covariances=variances, ridge=ridge))

    def n_parameters(self, d: int) -> int:
        return min(d, 1)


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


def _is_singular(matrices: Floats, whiteners: Floats, active: Array) -> Array:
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

    def pruned(self, form: Form, bias: Floats, margin: float) -> Form:
        # Outside a support, the nearest class need not be the likeliest.
        if self.has_support or not isinstance(form, forms.Triangular):
            return form
        if not pays_to_prune(self.backend, form, self._matrices, bias, margin):
            return form
        return forms.Pruned(form, self._matrices.mean(axis=0), bias, np.arange(len(bias)))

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


class Full(Structure):
    """Every variance and correlation is free."""

    uses_correlations = True
    has_fisher_directions = True

    @staticmethod
    def is_asked_for(settings: Settings) -> bool:
        return not (settings.diagonal or settings.spherical)

    def constrain(self, unconstrained: Estimate) -> Estimate:
        diagonals(unconstrained.covariances)[:] += unconstrained.ridge
        return unconstrained

    def factor(self, backend: Backend, estimate: Estimate, cure: Cure) -> Covariance:
        matrices, active = estimate.covariances, estimate.active
        whiteners = invert_factors(backend, matrices, active)

        def factors(one: slice) -> bool:
            whiteners[one] = invert_factors(backend, matrices[one], active)
            return not _is_singular(matrices[one], whiteners[one], active)[0]

        cure(_is_singular(matrices, whiteners, active), factors)
        return FullCovariance(backend, matrices, whiteners, active)

    def n_parameters(self, d: int) -> int:
        return d * (d + 1) // 2

    def remedy(self, from_rows: bool) -> str:
        if not from_rows:
            return "a number for shrinkage, or a simpler structure"
        return "the default regularisation, or let GaussianBayesClassifierCV choose"

    def least_freedom(self, d: int) -> int:
        return d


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


class Pseudo(Full):
    """A full covariance with ``singular="pinv"``."""

    @staticmethod
    def is_asked_for(settings: Settings) -> bool:
        return Full.is_asked_for(settings) and settings.singular == "pinv"

    def factor(self, backend: Backend, estimate: Estimate, cure: Cure) -> Covariance:
        return PseudoCovariance(backend, estimate.covariances, estimate.active)

    def least_freedom(self, d: int) -> int:
        return 0


#: The first that the settings ask for is used.
STRUCTURES: tuple[type[Structure], ...] = (Spherical, Diagonal, Pseudo, Full)


def structure_of(settings: Settings) -> Structure:
    """Return the structure that the settings ask for, once they are known to go with it."""
    structure = next(each(settings) for each in STRUCTURES if each.is_asked_for(settings))
    structure.check()
    return structure
