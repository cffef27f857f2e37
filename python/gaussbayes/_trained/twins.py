"""The trained twins of scikit-learn's classifiers."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._engine.forms import Epilogue
from .._engine.rows import Rows, is_sparse, require_finite
from .._model.discrete.bernoulli import BernoulliFit, BernoulliRecipe
from .._model.discrete.categorical import CategoricalFit, CategoricalRecipe
from .._model.discrete.multinomial import (
    ComplementFit,
    ComplementRecipe,
    MultinomialFit,
    MultinomialRecipe,
)
from .._model.sklearn_rules.fit import TwinFit, fits_single
from .._model.sklearn_rules.linear_fit import LinearFit
from .._model.sklearn_rules.linear_recipe import LinearRecipe
from .._model.sklearn_rules.naive import NaiveFit, NaiveRecipe
from .._model.sklearn_rules.quadratic import QuadraticFit, QuadraticRecipe
from .._support import Array, new_result
from .model import JointModel, TrainedModel


class TrainedBernoulli(JointModel):
    """A trained `BernoulliNB`."""

    _fit_type, _recipe_type, _scores_sparse = BernoulliFit, BernoulliRecipe, True

    @classmethod
    def _read(cls, *arguments: Any) -> tuple[Rows, Array | None]:
        """A threshold applies to the sum of a cell's entries. Linear models need no such sums."""
        X, names = super()._read(*arguments)
        if is_sparse(X) and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X, names


class TrainedMultinomial(JointModel):
    """A trained `MultinomialNB`."""

    _fit_type, _recipe_type, _scores_sparse = MultinomialFit, MultinomialRecipe, True


class TrainedComplement(JointModel):
    """A trained `ComplementNB`."""

    _fit_type, _recipe_type, _scores_sparse = ComplementFit, ComplementRecipe, True


class TrainedCategorical(JointModel):
    """A trained `CategoricalNB`."""

    _fit_type, _recipe_type = CategoricalFit, CategoricalRecipe


class TrainedTwin(TrainedModel):
    """A Gaussian twin, whose results have the dtypes of scikit-learn's."""

    _fit: TwinFit

    def _result_type(self, X: Rows) -> type:
        return np.float32 if self._fit.is_single and fits_single(X.dtype) else np.float64

    def _decision(self, X: ArrayLike) -> Array:
        """Return the margin of two classes, or else the log joint."""
        if len(self._schema.classes) == 2:
            return self._values(self._fit.posterior_model, Epilogue.MARGIN, self._rows(X))
        return self._each_class(self._fit.density_model, Epilogue.LOG_JOINT, X)


class TrainedNaive(TrainedTwin, JointModel):
    """A trained `GaussianNB`."""

    _fit_type, _recipe_type = NaiveFit, NaiveRecipe


class TrainedQuadratic(TrainedTwin):
    """A trained `QuadraticDiscriminantAnalysis`."""

    _fit_type, _recipe_type = QuadraticFit, QuadraticRecipe

    def decision_function(self, X: ArrayLike) -> Array:
        """Return log p(x, class), without the term in 2 pi that all classes have.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            For two classes, the score of the second less that of the first.
        """
        return self._decision(X)


class TrainedLinear(TrainedTwin):
    """A trained `LinearDiscriminantAnalysis`."""

    _fit_type, _recipe_type, _scores_sparse = LinearFit, LinearRecipe, True
    _fit: LinearFit

    def decision_function(self, X: ArrayLike) -> Array:
        """Return ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            For two classes, the log odds of the second.
        """
        scores = self._decision(X)
        return scores if len(self._schema.classes) > 1 else scores[:, 0]

    def transform(self, X: ArrayLike) -> Array:
        """Project the rows on the directions that best part the classes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to project.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            With fewer columns if ``"svd"`` found fewer directions.
        """
        fit = self._fit
        if self._arguments["solver"] == "lsqr" or "scalings_" not in fit.dtypes:
            raise NotImplementedError(
                "transform not implemented for 'lsqr' solver. Fit with 'svd' or 'eigen'."
            )
        if is_sparse(rows := self._rows(X)):
            raise TypeError("Sparse data was passed, but dense data is required for transform.")
        is_single = fit.dtypes["scalings_"] == "float32" and fits_single(rows.dtype)
        shape = (rows.shape[0], fit.n_directions)
        scores = new_result(shape, np.float32 if is_single else np.float64)
        if scores.size:
            self._run(fit.projection, Epilogue.LOG_JOINT, rows, scores, None)
        else:
            require_finite(rows)
        return scores
