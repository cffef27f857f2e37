"""How scikit-learn's ``LinearDiscriminantAnalysis`` learns."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._engine.backend import Backend, Sample
from ..._stats.moments import Moments
from ..._support import Floats, warn
from ..protocols import Recipe
from . import linear_solvers
from .covariances import CovarianceRule
from .linear_fit import DIRECTIONS, LinearFit
from .priors import checked_priors, log_priors

_PRIORS_TOLERANCE = 1e-5


class LinearRecipe(Recipe):
    """The recipe of `LinearDiscriminantAnalysis`."""

    has_text_dtype = True

    def fit(self, sample: Sample) -> LinearFit:
        (n, d), K = sample.X.shape, sample.n_classes
        if n == 1:
            raise ValueError("X has 1 sample, while a minimum of 2 is required.")
        if n == K:
            raise ValueError(
                f"The number of samples must be more than the number of classes, but both are {n}."
            )
        priors, most = self._given_priors(), min(K - 1, d)
        if (n_components := int(self.arguments["n_components"] or most)) > most:
            raise ValueError(
                "n_components cannot be larger than min(n_features, n_classes - 1), which is "
                f"{most}."
            )
        refusal = "A covariance estimator is not supported with svd"
        rule = CovarianceRule.checked(self.arguments, refusal)
        if self.arguments["solver"] == "svd":
            values = self._solve_by_counts(sample, priors, n_components)
        else:
            values = self._solve_by_priors(sample, priors, rule)
        values["n_components"] = np.array(float(n_components))
        return LinearFit(self.backend, values, self._dtypes(sample.X.dtype, K))

    def _given_priors(self) -> Floats | None:
        if self.arguments["priors"] is None:
            return None
        priors = checked_priors(self.arguments["priors"], self.schema.classes)
        if abs(priors.sum() - 1) > _PRIORS_TOLERANCE:
            warn("The priors do not sum to 1. Renormalizing them.")
            priors /= priors.sum()
        return priors

    def _solve_by_counts(
        self, sample: Sample, given: Floats | None, n_components: int
    ) -> dict[str, Floats]:
        """Return the values of a fit with ``solver="svd"``."""
        (n, d), tol = sample.X.shape, float(self.arguments["tol"])
        # With few rows of many features, the rows are smaller than their covariance.
        moments = Moments.of(self.backend, sample, "pooled" if n > d else "diagonal")
        within = moments.stacked_scatter()[0] / n if n > d else None
        means, priors = moments.means, moments.weights / n if given is None else given
        centre = _centre(means, priors)
        values = {"means_": means, "priors_": priors, "xbar_": centre}
        stores = self.arguments["store_covariance"]
        if stores and within is not None and given is None:
            values["covariance_"] = within
        elif stores:  # Unlike the model, the attribute is pooled by the priors.
            values["covariance_"] = CovarianceRule().pooled(self.backend, sample, given).covariance
        whitening = None
        if within is not None:
            whitening = linear_solvers.quick_svd_whitening(
                self.backend, within, means, centre, priors, tol
            )
        if whitening is not None:
            values.update(within=within, tol=np.array(tol))
        else:
            sphering = (
                None if within is None else linear_solvers.sphering_from_covariance(within, tol)
            )
            if sphering is None:
                sphering = linear_solvers.sphering_from_rows(sample, means, tol)
            directions, shares = linear_solvers.svd_directions(
                sphering, means - centre, priors, tol
            )
            values.update(scalings_=directions, explained_variance_ratio_=shares[:n_components])
            whitening = linear_solvers.Whitening.of(self.backend, directions.T, means, centre)
        variances = moments.stacked_scatter().sum(0) / n if within is None else within.diagonal()
        return _with_scores(self.backend, values, whitening, centre, variances, from_origin=False)

    def _solve_by_priors(
        self, sample: Sample, given: Floats | None, rule: CovarianceRule
    ) -> dict[str, Floats]:
        """Return the values of a fit with ``solver="lsqr"`` or ``"eigen"``."""
        counts, means, within, moments = rule.pooled(self.backend, sample, given)
        priors = counts / counts.sum() if given is None else given
        values = {"means_": means, "priors_": priors, "covariance_": within}
        if self.arguments["solver"] == "lsqr":
            whitener = linear_solvers.least_squares_whitener(self.backend, within)
        else:
            whitener = linear_solvers.strict_whitener(self.backend, within)
            values.update(within=within, total=rule.total(self.backend, sample, moments))
        centre = _centre(means, priors)
        whitening = linear_solvers.Whitening.of(self.backend, whitener, means, centre)
        return _with_scores(
            self.backend, values, whitening, centre, within.diagonal(), from_origin=True
        )

    def _dtypes(self, given: np.dtype[Any], n_classes: int) -> dict[str, str]:
        """Return the dtype that scikit-learn gives each attribute."""
        own = "float32" if given == np.float32 else "float64"
        if self.arguments["solver"] == "svd":
            names = ("means_", "priors_", "xbar_", "coef_", "intercept_", *DIRECTIONS)
            stored = {"covariance_": "float64"} if self.arguments["store_covariance"] else {}
            return {**dict.fromkeys(names, own), **stored}
        return {
            **dict.fromkeys(("means_", "priors_"), own),
            **dict.fromkeys(("coef_", "intercept_"), own if n_classes == 2 else "float64"),
            **dict.fromkeys(
                ("covariance_", *DIRECTIONS * (self.arguments["solver"] == "eigen")), "float64"
            ),
        }


def _centre(means: Floats, priors: Floats) -> Floats:
    return np.asarray(np.einsum("k,kj->j", priors, means))


def _with_scores(
    backend: Backend,
    values: dict[str, Floats],
    whitening: linear_solvers.Whitening,
    centre: Floats,
    variances: Floats,
    *,
    from_origin: bool,
) -> dict[str, Floats]:
    """Return the values, and those of a `LinearFit` that say how it scores.

    With ``from_origin`` the means are measured from 0, not from the centre. That adds the same to
    the score of every class.
    """
    logs = log_priors(values["priors_"], "priors")
    whitened = np.vstack([whitening.offsets, whitening.centre])
    solved, squares = backend.multiply(whitened, whitening.whitener), np.square(whitened).sum(1)
    slopes, levels = solved[:-1], logs - squares[:-1] / 2
    values = {**values, "centre": centre, "slopes": slopes, "levels": levels}
    if len(slopes) == 2:
        slopes, levels = slopes[1:] - slopes[:1], levels[1:] - levels[:1]
    elif from_origin:
        slopes, levels = slopes + solved[-1], levels + squares[-1] / 2
    intercepts = levels - np.einsum("kj,j->k", slopes, centre)
    spread = np.sqrt(variances) + np.abs(values["means_"] - centre).mean(axis=0)
    values.update(coef_=slopes, intercept_=intercepts, centred_intercept=levels, spread=spread)
    return values
