"""The Gaussian Bayes classifier."""

from __future__ import annotations

import functools
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.metaestimators import available_if

from .._engine import get_backend
from .._inputs.labels import encode_labels
from .._inputs.schema import Schema
from .._model.gaussian.from_parameters import moments_from_parameters
from .._stats.arguments import as_numbers, effective_priors, given_priors
from .._support import Array
from .._trained.gaussian import TrainedGaussian
from .base import estimator, forwarded
from .calibration import CalibratableClassifier
from .gaussian_attributes import GaussianAttributes
from .sklearn_private import OutputContainer


def _has_fisher_directions(estimator: GaussianBayesClassifier) -> bool:
    if not estimator._is_transformer():
        raise AttributeError("Only shared_cov=True with a full covariance has Fisher directions.")
    return True


@estimator
class GaussianBayesClassifier(OutputContainer, GaussianAttributes, CalibratableClassifier):
    """Classify rows with one Gaussian per class: naive Bayes, LDA, QDA and what lies between.

    Parameters
    ----------
    shared_cov : bool, default=False
        All classes use the pooled covariance, so the boundaries are linear.
    diagonal : bool, default=False
        The features are independent within a class.
    spherical : bool, default=False
        The features are independent and have one variance.
    priors : None, "uniform", sequence or mapping, default=None
        Class frequencies by default. A sequence is in ``classes_`` order, and a mapping goes from
        label to prior, as does a pandas Series. They sum to 1, and never change a covariance.
    ridge : "auto", float or array-like of shape (n_features,), default="auto"
        Added to the diagonal of a full covariance, and the floor of other variances. ``"auto"`` is
        1e-6 of each feature's pooled variance, so units do not matter, and it leaves out the
        features that are constant in training.
    unbiased : bool, default=False
        Divide by n_k - 1 and n - K, as R does, instead of n_k and n.
    pooling : float, default=0.0
        The share of the pooled covariance that is mixed into each class's.
    shrinkage : None, float, "oas" or "ledoit_wolf", default=None
        The share of the target that is mixed in after that, or a way to estimate it.
    shrinkage_target : {"diagonal", "spherical"}, default="diagonal"
        The covariance's own diagonal, which is unit-free, or its mean variance.
    singular : {"regularize", "raise", "pinv"}, default="regularize"
        What becomes of a covariance that is singular after the ridge. ``"pinv"`` treats every full
        covariance as ``scipy.stats.multivariate_normal(allow_singular=True)`` does.
    rank : int, optional
        The number of Fisher directions that a shared full model transforms and predicts with.
    costs : array-like of shape (n_classes, n_classes), optional
        ``costs[true, predicted]``. Labels then minimise the expected cost. A pandas frame is read
        by its labels.
    missing : {"raise", "marginalize", "em"}, default="raise"
        ``"marginalize"`` scores a row with NaN by its observed features, and fits without it.
        ``"em"`` scores alike, and fits from every cell. Only diagonal and spherical models can then
        take rows with NaN in `partial_fit`.
    dtype : {"auto", "float32", "float64"}, default="auto"
        The dtype of results. ``"auto"`` is float32 for float32 and float16 input. float32 results
        use float32 arithmetic where probabilities stay within 1e-3 of the float64 ones.

    Examples
    --------
    >>> from gaussbayes import GaussianBayesClassifier
    >>> X = [[0.0, 0.1], [0.4, 0.0], [0.1, 0.6], [3.0, 3.2], [3.5, 2.9], [2.8, 3.6]]
    >>> model = GaussianBayesClassifier(shared_cov=True).fit(X, ["a", "a", "a", "b", "b", "b"])
    >>> model.predict([[0.2, 0.3], [3.0, 3.0]]).tolist()
    ['a', 'b']
    """

    _model_type = TrainedGaussian

    shared_cov: bool = False
    diagonal: bool = False
    _: KW_ONLY
    spherical: bool = False
    priors: Any = None
    ridge: str | ArrayLike = "auto"
    backend: str = "auto"
    n_jobs: int | None = None
    unbiased: bool = False
    pooling: float = 0.0
    shrinkage: float | str | None = None
    shrinkage_target: str = "diagonal"
    singular: str = "regularize"
    rank: int | None = None
    costs: ArrayLike | None = None
    missing: str = "raise"
    dtype: str = "auto"

    def _is_transformer(self) -> bool:
        flags = (self.shared_cov, self.diagonal, self.spherical)
        return [flag is True or flag is np.True_ for flag in flags] == [True, False, False]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        takes_gaps = ("marginalize", "em")
        tags.input_tags.allow_nan = isinstance(self.missing, str) and self.missing in takes_gaps
        if self._is_transformer():
            kept = ["float64", "float32"] if self.dtype == "auto" else [self.dtype]
            tags.transformer_tags = TransformerTags(preserves_dtype=kept)
        return tags

    @classmethod
    def from_parameters(
        cls,
        means: ArrayLike,
        covariances: ArrayLike,
        priors: Any = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Return a fitted model with exactly these parameters, and no ridge.

        It has no row counts, so it cannot be updated or merged.

        Parameters
        ----------
        means : array-like of shape (K, d)
            The class means.
        covariances : array-like of shape (d, d) or (K, d, d)
            One covariance for all classes, or one for each.
        priors : array-like of shape (K,) or mapping, optional
            In the order of ``means``. Equal by default.
        classes : array-like of shape (K,), optional
            The labels, in the order of ``means``. 0 to K - 1 by default.

        Returns
        -------
        GaussianBayesClassifier
        """
        backend = get_backend()
        centres = as_numbers(means, "means")
        labels = np.arange(len(np.atleast_1d(centres))) if classes is None else classes
        known, codes = encode_labels(backend, labels, None, "classes")
        if len(known) != len(codes):
            raise ValueError("classes must not name a class twice.")
        order = np.argsort(codes)
        moments = moments_from_parameters(centres, covariances, order)
        if priors is not None:
            priors = effective_priors(given_priors(priors, known[codes]), moments.weights)[order]
        estimator = cls(shared_cov=moments.kind == "pooled", priors=priors, ridge=0.0)
        training, schema = estimator._training(), Schema(known, moments.n_features, None)
        fit = training.recipe(schema).solve(moments, from_rows=False).solved()
        return estimator._commit(training.model(schema, fit))

    decision_function = forwarded(TrainedGaussian.decision_function)
    mahalanobis = forwarded(TrainedGaussian.mahalanobis)
    score_samples = forwarded(TrainedGaussian.score_samples)
    classify = forwarded(TrainedGaussian.classify)
    predict_top_k = forwarded(TrainedGaussian.predict_top_k)
    leave_one_out = forwarded(TrainedGaussian.leave_one_out)
    discriminants = forwarded(TrainedGaussian.discriminants)
    sample = forwarded(TrainedGaussian.sample)

    @available_if(_has_fisher_directions)
    @functools.wraps(TrainedGaussian.transform)
    def transform(self, X: ArrayLike) -> Any:
        return self._in_container(self._current().transform(X), X)

    @available_if(_has_fisher_directions)
    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` return ``"pandas"`` or ``"polars"`` frames, or the ``"default"``."""
        self._choose_container(transform)
        return self

    @available_if(_has_fisher_directions)
    def fit_transform(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Any:
        """Call `fit`, and return `transform` of the same rows."""
        return self.fit(X, y, sample_weight).transform(X)

    @available_if(_has_fisher_directions)
    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return names for the columns of `transform`."""
        return ClassNamePrefixFeaturesOutMixin.get_feature_names_out(self, input_features)

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)
