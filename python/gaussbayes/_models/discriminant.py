"""The twin of scikit-learn's quadratic discriminant analysis, and what the linear one shares.

scikit-learn decomposes the rows themselves. The core's covariance is far quicker to get, but has
squared their condition number. So it serves where its smallest directions are clear of rounding
and of ``tol``. What is unusual is left to scikit-learn.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._engine.backend import Backend, Sample
from .._engine.forms import Epilogue
from .._engine.rows import Rows, as_dense
from .._engine.running import Runner
from .._stats.arguments import log_of
from .._stats.covariance import FullCovariance, lower_triangular
from .._stats.density import Density, Gaussians
from .._stats.moments import Moments, diagonals, standardized
from .._support import Array, Floats, cached
from .twins import Field, Stated, TwinModel

EPSILON = float(np.finfo(np.float64).eps)
# An eigenvalue of a correlation matrix that is this large is known to about nine digits.
WELL_KNOWN = 1e-6


def rounding(d: int) -> float:
    """Return the eigenvalue of a correlation matrix below which it may as well be 0."""
    return 16 * d * EPSILON


def units_of(variances: Floats) -> Floats:
    """Return the deviations. A constant feature keeps its unit."""
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def principal_axes(root: Floats) -> tuple[Floats, Floats]:
    """Return the singular values of a matrix, largest first, and its right vectors as columns."""
    _, sizes, axes = np.linalg.svd(root, full_matrices=False)
    return sizes, axes.T


def whiteners_above(backend: Backend, matrices: Floats, floors: Floats) -> Floats | None:
    """Return the whiteners of (m, d, d) if each S - diag(floors) is positive definite."""
    whiteners = backend.invert_cholesky(matrices)
    # The trace of diag(floors) S^-1 bounds its eigenvalues, which nearly always settles it.
    traces = (np.einsum("mij,mij->mj", whiteners, whiteners) * floors).sum(axis=1)
    if np.isnan(traces).any():
        return None
    if len(lowered := matrices[traces >= 1]):
        diagonals(lowered)[:] -= floors[traces >= 1]
        if np.isnan(backend.invert_cholesky(lowered)).any():
            return None
    return whiteners


def shrunk(covariances: Floats, share: float | None) -> Floats:
    """Mix a share of its mean variance into each of (m, d, d), in place."""
    if share:
        target = diagonals(covariances).mean(axis=1, keepdims=True)
        covariances *= 1 - share
        diagonals(covariances)[:] += share * target
    return covariances


def _ledoit_wolf(backend: Backend, sample: Sample, moments: Moments, covariances: Floats) -> Floats:
    """Shrink each class on standardised features, in place. A constant feature keeps its unit."""
    variances, n, d = diagonals(covariances), moments.weights, moments.n_features
    units, traces = units_of(variances), np.count_nonzero(variances, axis=1)
    fourth = backend.sum_fourth_powers(sample, moments.means, 1 / units)
    correlations = (standardized(each[None])[0] for each in covariances)
    squares = np.array([np.einsum("ij,ij", each, each) for each in correlations])
    # The sampling error of the correlations, and their squared distance from the target.
    errors, distances = (fourth / n - squares) / n, squares - traces**2 / d
    shares = np.divide(errors, distances, out=np.zeros(len(n)), where=distances > 0).clip(0, 1)
    covariances *= (1 - shares)[:, None, None]
    variances += (shares * traces / d)[:, None] * units**2
    return covariances


@dataclass(frozen=True, eq=False, repr=False)
class DiscriminantModel(TwinModel):
    """What the two share. Neither takes weights or batches."""

    original: Any = None  # scikit-learn's class, which the estimator hands to `fit`.

    def _class_covariances(self, sample: Sample) -> tuple[Moments, Floats]:
        """Return the classes' statistics, and their covariances (K, d, d) after ``shrinkage``."""
        moments, shrinkage = Moments.of(self.backend, sample, "full"), self.arguments["shrinkage"]
        covariances = moments.stacked_scatter() / moments.weights[:, None, None]
        if shrinkage == "auto":
            return moments, _ledoit_wolf(self.backend, sample, moments, covariances)
        return moments, shrunk(covariances, shrinkage)

    @property
    def _has_unusual_arguments(self) -> bool:
        """Whether only scikit-learn can follow them, or else say why it cannot."""
        shrinks_svd = self.arguments["solver"] == "svd" and self.arguments["shrinkage"] is not None
        return shrinks_svd or self.arguments["covariance_estimator"] is not None

    def _original(self, sample: Sample, origins: Floats | None = None, **changes: Any) -> Any:
        """Return scikit-learn's fit of the rows, less their classes' ``origins`` if given.

        Without those, its rounding would give a constant feature some variance.
        """
        original = self.original()
        original.set_params(**{name: self.arguments[name] for name in original.get_params()})
        if origins is None or original.covariance_estimator is not None:
            rows = as_dense(sample.X, np.float32 if sample.X.dtype == np.float32 else np.float64)
        else:
            rows = as_dense(sample.X) - origins[sample.codes]
        try:
            with np.errstate(divide="ignore", invalid="ignore"):
                return original.set_params(**changes).fit(rows, sample.codes)
        except ValueError as error:
            labels = self.schema.classes
            message = re.sub(r"(?<=class )\d+", lambda code: str(labels[int(code[0])]), str(error))
            raise type(error)(message) from None

    @property
    def decision(self) -> Runner:
        """What gives the scores of `decision_function`, as its log joint."""
        return self.posterior if len(self.schema.classes) == 2 else self.density

    def decision_function(self, rows: Rows) -> Array:
        """Return the margin of two classes, or else the log joint."""
        if (K := len(self.schema.classes)) == 2:
            return self.values(self.decision, Epilogue.MARGIN, rows)
        scores = self.values(self.decision, Epilogue.LOG_JOINT, rows, K)
        return scores if K > 1 else scores[:, 0]


# Quadratic.

_SPECTRUM = ("scalings_", "rotations_")
_DEFAULT_TOL = 1e-4


def _least_variances(variances: Floats, tol: float) -> Floats:
    """Return what each variance (K, d) has to exceed, given the others, for a rank to be full.

    scikit-learn's ``tol`` is in the features' units, and so refuses any data in small ones. Unless
    it has been raised, a feature may instead keep a share of its own deviation, as in LDA.
    """
    if tol > _DEFAULT_TOL or not variances.all():
        return np.full_like(variances, tol)
    return np.minimum(tol, _DEFAULT_TOL**2 * variances)


class QuadraticModel(DiscriminantModel):
    """The covariances are ``matrices``, whose principal axes wait, or else they are those axes."""

    estimator = "QuadraticDiscriminantAnalysis"
    methods = frozenset({"decision_function"})
    fields: ClassVar[Mapping[str, Field]] = {
        "means_": Field("Kd"),
        "priors_": Field("K", least=0),
        "scalings_": Field("Kd", least=float(np.finfo(np.float64).tiny)),
        "rotations_": Field("Kdd"),
        "matrices": Field("Kdd"),
    }
    scored, sources = ("means_", "priors_", *_SPECTRUM), _SPECTRUM
    dependants: ClassVar[Mapping[str, tuple[str, ...]]] = dict.fromkeys(_SPECTRUM, ("matrices",))

    @staticmethod
    def as_classes(labels: Array) -> Array:
        return labels

    def fitted(self, sample: Sample) -> Self:
        arguments, given = self.arguments, self._given_priors()
        moments, matrices = self._class_covariances(sample)
        counts, by_svd, whiteners = moments.weights, arguments["solver"] == "svd", None
        tol = float(arguments["tol"])
        least = _least_variances(diagonals(matrices), tol)
        if by_svd and (share := float(arguments["reg_param"])):
            matrices *= 1 - share
            diagonals(matrices)[:] += share
        fewest = max(2, moments.n_features * by_svd)
        if len(counts) > 1 and counts.min() >= fewest and not self._has_unusual_arguments:
            floors = least + WELL_KNOWN * diagonals(matrices)
            whiteners = whiteners_above(self.backend, matrices, floors)
        priors = counts / counts.sum() if given is None else given
        values = {"means_": moments.means, "priors_": priors}
        stored = ("covariance_",) * bool(arguments["store_covariance"])
        own = "float32" if sample.X.dtype.char in "fe" else "float64"
        spectral = own if by_svd else "float64"
        if whiteners is None:
            noise = rounding(moments.n_features) * diagonals(matrices).max()
            tol = min(tol, float(max(noise, least.min())))
            original = vars(self._original(sample, moments.means, priors=priors, tol=tol))
            values |= {name: np.array(original[name], np.float64) for name in _SPECTRUM + stored}
            spectral = spectral if by_svd else original["scalings_"][0].dtype.name
        else:
            values |= dict.fromkeys(("matrices", *stored), matrices)
        shown = np.asarray(priors if given is None else arguments["priors"]).dtype
        dtypes = {"means_": own, "priors_": shown.name if shown.kind in "iuf" else "float64"}
        dtypes |= dict.fromkeys(_SPECTRUM + stored, spectral)
        solved = {} if whiteners is None else {"_whiteners": whiteners}
        return self._sharing(stated=Stated(values, dtypes), **solved)

    @classmethod
    def _deferrable(cls, values: Mapping[str, Floats]) -> tuple[str, ...]:
        return _SPECTRUM if "matrices" in values else ()

    @cached
    def _deferred(self) -> dict[str, Floats]:
        # The factor keeps small variances precise beside large ones, as the matrix would not.
        spectra = (principal_axes(np.linalg.cholesky(each).T) for each in self["matrices"])
        sizes, axes = map(np.array, zip(*spectra, strict=True))
        return {"scalings_": sizes**2, "rotations_": axes}

    def attribute(self, name: str) -> Any:
        array = super().attribute(name)
        return list(array) if name in (*_SPECTRUM, "covariance_") else array

    @cached
    def _whiteners(self) -> Floats:
        if "matrices" not in self.stated.values:
            projections = self["rotations_"] / np.sqrt(self["scalings_"])[:, None]
            return np.array([lower_triangular(projection.T) for projection in projections])
        whiteners = self.backend.invert_cholesky(self["matrices"])
        if np.isnan(whiteners).any():
            raise np.linalg.LinAlgError("A stored covariance matrix is not positive definite.")
        return whiteners

    @cached
    def posterior(self) -> Density:
        d, matrices, determinants = self.schema.n_features, self.stated.values.get("matrices"), None
        if matrices is None:
            roots = self["rotations_"] * np.sqrt(self["scalings_"])[:, None]
            matrices = np.array([self.backend.multiply(root, root.T) for root in roots])
            determinants = np.log(self["scalings_"]).sum(axis=1)
        active = np.ones(d, dtype=bool)
        covariance = FullCovariance(self.backend, matrices, self._whiteners, active, determinants)
        # scikit-learn's scores leave out the density's term in 2 pi.
        constants = self._possible(log_of(self["priors_"]), "priors_") + d / 2 * np.log(2 * np.pi)
        return Density(Gaussians(self["means_"], covariance, constants))
