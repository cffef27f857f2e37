"""A trained `GaussianBayesClassifier`, and the methods that it shares with a mixture."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._engine.forms import Epilogue
from .._engine.rows import Rows, naming_columns
from .._model.gaussian.classify import Classification, classify
from .._model.gaussian.fit import GaussianFit
from .._model.gaussian.leave_one_out import leave_one_out
from .._model.gaussian.recipe import GaussianRecipe, without_gaps
from .._stats.arguments import as_generator, check_choice, check_count, check_flag, check_fraction
from .._stats.covariance import Covariance
from .._support import Array, Floats, require_memory
from .calibration import CalibratableModel


class DensityModel(CalibratableModel):
    """A model whose classes are made of Gaussians: one each, or several."""

    _fit: Any

    def _result_type(self, X: Rows) -> type:
        if (dtype := self._arguments["dtype"]) == "auto":
            return np.float32 if X.dtype.char in "fe" else np.float64
        check_choice("dtype", dtype, "auto", "float32", "float64")  # It can change after a fit.
        return np.float32 if dtype == "float32" else np.float64

    def _covariance_with_room(self) -> Covariance:
        """Return the covariance, unless its matrices would not fit in memory."""
        covariance = self._fit.density_model.covariance
        count, d = covariance.variances.shape
        what = f"{count:,} matrices of {d:,} x {d:,}"
        require_memory(8.0 * count * d * d, what, "vars_ holds the variances alone.")
        return covariance

    def mahalanobis(self, X: ArrayLike, relative: bool = False) -> Array:
        """Return the squared Mahalanobis distance from each row to each class.

        For a mixture, that is the distance to the nearest of the class's components.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to measure.
        relative : bool, default=False
            Subtract the squared distance to one Gaussian fitted to all the training rows.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        rows, fit, relative = self._rows(X), self._fit, check_flag("relative", relative)
        distances = self._values(fit.density_model.distances, Epilogue.RAW, rows, len(fit.priors))
        if relative:
            distances -= self._values(fit.background, Epilogue.RAW, rows, 1)
        return distances

    def score_samples(self, X: ArrayLike) -> Array:
        """Return log p(x), the density of the mixture of all classes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._values(self._fit.density_model, Epilogue.LOG_DENSITY, self._rows(X))

    def classify(
        self, X: ArrayLike, reject: float | None = None, *, by: str = "distance"
    ) -> Classification:
        """Return each row's label with the evidence for it, and no array of n_rows x n_classes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to classify.
        reject : float, optional
            The share of ordinary rows to refuse, as the farthest from their class. The limit is a
            quantile that `calibrate` stored, or else that of chi-square, with one degree of freedom
            for each feature that counts. A row with no features is refused too.
        by : {"distance", "relative"}, default="distance"
            Which of the distances of `mahalanobis` decides. ``"relative"`` needs `calibrate`.

        Returns
        -------
        named tuple of ndarrays of shape (n_rows,)
            ``label``; its ``probability``; the squared ``mahalanobis`` distance to it; the row's
            ``log_density``; and whether the row is ``accepted``.
        """
        rows, n_jobs = self._rows(X), self._arguments["n_jobs"]
        share = None if reject is None else check_fraction("reject", reject, "None or ")
        relative = check_choice("by", by, "distance", "relative") == "relative"
        with naming_columns(self._schema.feature_names):
            return classify(self._fit, rows, share, relative, self._result_type(rows), n_jobs)

    def sample(self, n: int, random_state: Any = None) -> tuple[Floats, Array]:
        """Draw rows from the model.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int, Generator or RandomState, optional
            The source of randomness.

        Returns
        -------
        X : ndarray of shape (n, n_features)
        y : ndarray of shape (n,)
        """
        generator, n = as_generator(random_state), check_count("n", n, least=0)
        require_memory(24.0 * n * self.n_features_in_, f"A sample of {n:,} rows", "Draw fewer.")
        X, codes = self._fit.density_model.sample(n, generator)
        return X, self._schema.classes[codes]


class TrainedGaussian(DensityModel):
    """One Gaussian for each class."""

    _fit_type, _recipe_type = GaussianFit, GaussianRecipe
    _fit: GaussianFit

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the log joint, or ``X @ coef_.T + intercept_`` for shared Gaussians.

        It is not tempered.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            For two classes, the score of the second less that of the first.
        """
        model = self._fit.decision_model
        if len(self._schema.classes) == 2:
            return self._values(model, Epilogue.MARGIN, self._rows(X))
        is_linear = self._fit.settings.shared_cov and self.df_ is None
        scores = model.discriminant_scores if is_linear else model
        return self._each_class(scores, Epilogue.LOG_JOINT, X)

    def leave_one_out(self, X: ArrayLike, y: ArrayLike) -> Array:
        """Return each training row's posteriors from the fit without it, in closed form.

        The priors and the ridge stay as fitted. A row that the fit left out for its gaps gets its
        ordinary posteriors.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            All the rows that the model was fitted on, in any order.
        y : array-like of shape (n_rows,)
            Their labels.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)

        Raises
        ------
        ValueError
            Where there is no closed form: with weights, shrinkage, a reduced rank, a pseudo-inverse
            or Student-t densities, or if a row is all the spread that its class has.
        """
        sample, fit = self._sample(X, y, None, "leave_one_out needs the training rows"), self._fit
        with naming_columns(self._schema.feature_names):
            sample = without_gaps(fit.backend, sample, fit.settings)
            posteriors = leave_one_out(fit, sample, self._arguments["n_jobs"])
        return posteriors.astype(self._result_type(sample.X), copy=False)

    def transform(self, X: ArrayLike) -> Any:
        """Return Fisher's scores: centred, with unit covariance within the classes.

        Only a model with a shared full covariance has this method.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to project.

        Returns
        -------
        ndarray of shape (n_rows, min(rank, n_classes - 1, n_features))
        """
        rows, width = self._rows(X), len(self._fit.fisher.directions)
        if not width:
            return np.empty((rows.shape[0], 0), self._result_type(rows))
        return self._values(self._fit.fisher.scores, Epilogue.LOG_JOINT, rows, width)

    def discriminants(self) -> tuple[Floats, Floats, Floats]:
        """Return the terms of each class's discriminant, ``x' W x + w' x + w0``.

        That is the log joint without its term in 2 pi.

        Returns
        -------
        W : ndarray of shape (n_classes, n_features, n_features)
            A read-only view, since a shared covariance has just one.
        w : ndarray of shape (n_classes, n_features)
        w0 : ndarray of shape (n_classes,)
        """
        self._covariance_with_room()
        return self._fit.density_model.discriminants()
