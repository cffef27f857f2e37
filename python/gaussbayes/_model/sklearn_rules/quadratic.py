"""scikit-learn's ``QuadraticDiscriminantAnalysis``: what it learns, and how."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ..._engine.backend import Sample
from ..._stats.covariance import FullCovariance, lower_triangular
from ..._stats.density import GaussianModel
from ..._stats.moments import Moments, diagonals
from ..._support import Floats, cached
from ..protocols import Recipe
from .covariances import CovarianceRule
from .factorization import WELL_KNOWN, principal_axes, scatter_root, whiteners_above
from .fit import Field, TwinFit
from .priors import checked_priors, log_priors

_SPECTRUM = ("scalings_", "rotations_")


def _eigen_axes(covariance: Floats) -> tuple[Floats, Floats]:
    """Return the variances along the principal axes, largest first, and those axes as columns."""
    from scipy.linalg import eigh

    variances, axes = eigh(covariance, check_finite=False)
    return variances[::-1], axes[:, ::-1]


def _stacked(spectra: list[tuple[Floats, Floats]]) -> dict[str, Floats]:
    return dict(zip(_SPECTRUM, map(np.array, zip(*spectra, strict=True)), strict=True))


class QuadraticFit(TwinFit):
    """Class means and covariances.

    The covariances are ``matrices`` where Cholesky factors are as good as the principal axes, and
    the axes are then found only if a program asks for them. Otherwise they are the axes.
    """

    fields: ClassVar[Mapping[str, Field]] = {
        "means_": Field("Kd"),
        "priors_": Field("K", least=0),
        "scalings_": Field("Kd", least=np.finfo(np.float64).tiny, required=False),
        "rotations_": Field("Kdd", required=False),
        "matrices": Field("Kdd", required=False),
    }
    scored = ("means_", "priors_", *_SPECTRUM)
    dependants: ClassVar[Mapping[str, tuple[str, ...]]] = dict.fromkeys(_SPECTRUM, ("matrices",))
    listed = (*_SPECTRUM, "covariance_")

    @classmethod
    def deferred_names(cls, values: Mapping[str, Floats]) -> tuple[str, ...]:
        return _SPECTRUM if "matrices" in values else ()

    def compute_deferred(self) -> dict[str, Floats]:
        # The factor keeps small variances precise beside large ones, as the matrix would not.
        spectra = [principal_axes(np.linalg.cholesky(matrix).T) for matrix in self["matrices"]]
        return _stacked([(sizes**2, axes) for sizes, axes in spectra])

    @cached
    def whiteners(self) -> Floats:
        """Lower triangular, (K, d, d)."""
        if "matrices" not in self.values:
            projections = self["rotations_"] / np.sqrt(self["scalings_"])[:, None]
            return np.array([lower_triangular(projection.T) for projection in projections])
        whiteners = self.backend.invert_cholesky(self["matrices"])
        if np.isnan(whiteners).any():
            raise np.linalg.LinAlgError("A stored covariance matrix is not positive definite.")
        return whiteners

    @cached
    def posterior_model(self) -> GaussianModel:
        d, matrices, determinants = self["means_"].shape[1], self.values.get("matrices"), None
        if matrices is None:
            roots = self["rotations_"] * np.sqrt(self["scalings_"])[:, None]
            matrices = np.array([self.backend.multiply(root, root.T) for root in roots])
            determinants = np.log(self["scalings_"]).sum(axis=1)
        active = np.ones(d, dtype=bool)
        covariance = FullCovariance(self.backend, matrices, self.whiteners, active, determinants)
        # scikit-learn's scores leave out the density's term in 2 pi.
        constants = log_priors(self["priors_"], "priors_") + d / 2 * np.log(2 * np.pi)
        return GaussianModel(self["means_"], covariance, constants)


class QuadraticRecipe(Recipe):
    """The recipe of `QuadraticDiscriminantAnalysis`."""

    def fit(self, sample: Sample) -> QuadraticFit:
        arguments, backend, classes = self.arguments, self.backend, self.schema.classes
        if len(classes) < 2:
            raise ValueError("The number of classes has to be greater than one, but y has 1 class.")
        priors = arguments["priors"]
        priors = None if priors is None else checked_priors(priors, classes)
        refusal = "covariance_estimator is not supported with solver='svd'"
        moments, matrices = CovarianceRule.checked(arguments, refusal).each_class(backend, sample)
        by_svd, counts = arguments["solver"] == "svd", moments.weights
        if (counts == 1).any():
            raise ValueError(
                f"y has only 1 sample in class {classes[counts.argmin()]}, so that its covariance "
                "is ill defined."
            )
        if by_svd and (share := float(arguments["reg_param"])):
            matrices *= 1 - share
            diagonals(matrices)[:] += share
        whiteners = None
        if not by_svd or counts.min() >= moments.n_features:
            floors = float(arguments["tol"]) + WELL_KNOWN * diagonals(matrices)
            whiteners = whiteners_above(backend, matrices, floors)
        values = {
            "means_": moments.means,
            "priors_": counts / counts.sum() if priors is None else priors,
            **({"covariance_": matrices} if arguments["store_covariance"] else {}),
        }
        dtypes = self._dtypes(sample.X.dtype)
        if whiteners is None:
            spectra = [self._spectrum(sample, moments, matrices, k) for k in range(len(classes))]
            return QuadraticFit(backend, {**values, **_stacked(spectra)}, dtypes)
        fit = QuadraticFit(backend, {**values, "matrices": matrices}, dtypes)
        fit.whiteners = whiteners
        return fit

    def _spectrum(
        self, sample: Sample, moments: Moments, matrices: Floats, k: int
    ) -> tuple[Floats, Floats]:
        """Return the variances and axes of class k, which has to be of full rank."""
        n, d = int(moments.counts[k]), moments.n_features
        by_svd, tol = self.arguments["solver"] == "svd", self.arguments["tol"]
        if by_svd:
            own = sample._replace(codes=np.where(sample.codes == k, k, -1))
            sizes, axes = principal_axes(scatter_root(own, moments.means))
            share = float(self.arguments["reg_param"])
            variances = (1 - share) * (sizes**2 / n) + share
        else:
            variances, axes = _eigen_axes(matrices[k])
        if np.count_nonzero(variances > tol) == d:
            return variances, axes
        if by_svd and n <= d:
            advice = (
                "When using `solver='svd'`, a class needs more rows than there are features, and "
                f"this one has {n} samples and {d} features. Use solver='eigen' with shrinkage."
            )
        else:
            remedy = "reg_param" if by_svd else "shrinkage"
            advice = (
                f"Increase the value of `{remedy}`, or lower tol={tol:g}: its least variance "
                f"in any direction is {variances.min():.3g}."
            )
        raise np.linalg.LinAlgError(
            f"The covariance matrix of class {self.schema.classes[k]} is not full rank. {advice}"
        )

    def _dtypes(self, given: np.dtype[Any]) -> dict[str, str]:
        """Return the dtype that scikit-learn gives each attribute."""
        estimator, given_priors = self.arguments["covariance_estimator"], self.arguments["priors"]
        own = "float32" if given.char in "fe" else "float64"
        spectral = own if self.arguments["solver"] == "svd" else "float64"
        if estimator is not None:
            is_single = np.asarray(estimator.covariance_).dtype == np.float32
            spectral = "float32" if is_single else "float64"
        priors = np.asarray(0.0 if given_priors is None else given_priors).dtype
        stored = ("covariance_",) * bool(self.arguments["store_covariance"])
        return {
            "means_": own,
            "priors_": priors.name if priors.kind in "iuf" else "float64",
            **dict.fromkeys(_SPECTRUM + stored, spectral),
        }
