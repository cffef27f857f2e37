"""The fitted attributes of `GaussianBayesClassifier`: read-only views of its model."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._stats.density import GaussianModel
from .._stats.moments import diagonals, standardized
from .._support import Floats, read_only
from .base import view
from .streaming import MergingClassifier


class GaussianAttributes(MergingClassifier):
    """Properties over a `GaussianFit`, so that ``partial_fit`` need not factor anything."""

    priors_ = view("priors", "The priors in use, of shape (K,).")
    means_ = view(
        "means", "The class means, of shape (K, d). A class without rows has the overall mean."
    )
    ridge_ = view("solution.estimate.ridge", "The ridge of each feature, of shape (d,).")
    explained_variance_ratio_ = view(
        "fisher.explained_variance_ratio",
        "The share of the variance between the classes that each Fisher direction carries.",
    )

    def _for_each_class(self, stack: Floats) -> Floats:
        """Return a read-only view, with a shared first axis repeated for each class."""
        return np.broadcast_to(stack, (len(self.classes_), *stack.shape[1:]))

    @property
    def class_count_(self) -> Floats:
        """The weighted number of rows of each class, of shape (K,)."""
        fit = self._fitted()
        return read_only(fit.moments.weights * fit.from_rows)

    @property
    def vars_(self) -> Floats:
        """The diagonals of ``covs_``, of shape (K, d)."""
        return self._for_each_class(self._fitted().density_model.covariance.variances)

    @property
    def covs_(self) -> Floats:
        """The regularised covariances that score the rows, of shape (K, d, d)."""
        return self._for_each_class(self._current()._covariance_with_room().matrices())

    @property
    def correlations_(self) -> Floats:
        """``covs_`` scaled to a unit diagonal. A feature that is left out correlates with none."""
        correlations = standardized(self._current()._covariance_with_room().matrices())
        diagonals(correlations)[:] = 1
        return self._for_each_class(correlations)

    @property
    def shrinkage_(self) -> float | Floats:
        """The shrinkage in use: a number for a shared covariance, else one for each class."""
        fit = self._fitted()
        intensities = fit.solution.estimate.shrinkage
        return float(intensities[0]) if fit.settings.shared_cov else read_only(intensities)

    @property
    def n_parameters_(self) -> int:
        """The number of means and free covariance entries."""
        return self._fitted().count_parameters()

    def _shared_model(self, name: str) -> GaussianModel:
        fit = self._fitted()
        if not fit.settings.shared_cov:
            raise AttributeError(
                f"{name} exists only with shared_cov=True, where the boundaries are linear. "
                "discriminants() gives the quadratic terms too."
            )
        return fit.reduced_model

    def _linear_terms(self, name: str) -> tuple[Floats, Floats]:
        model, is_binary = self._shared_model(name), len(self.classes_) == 2
        scores = model.posterior_scores if is_binary else model.discriminant_scores
        terms: Any = scores.slopes, scores.intercepts_about(np.zeros_like(scores.centre))
        slopes, intercepts = (np.diff(t, axis=0) for t in terms) if is_binary else terms
        return read_only(slopes), read_only(intercepts)

    @property
    def coef_(self) -> Floats:
        """A shared model's slopes, of shape (K, d), or (1, d) for two classes."""
        return self._linear_terms("coef_")[0]

    @property
    def intercept_(self) -> Floats:
        """A shared model's intercepts, of shape (K,), or (1,) for two classes."""
        return self._linear_terms("intercept_")[1]

    @property
    def feature_importances_(self) -> Floats:
        """A shared model's share (d,) of each feature in its decisions, free of offset and unit."""
        return read_only(self._shared_model("feature_importances_").posterior_scores.importances())
