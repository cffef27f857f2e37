"""What the twins of scikit-learn's discrete models share."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._inputs.schema import Schema
from .._stats.counts import Counts
from .._support import Floats, read_only
from .base import view
from .sklearn_private import NOT_NEGATIVE, check_arguments
from .streaming import StreamingClassifier

COUNT_CONSTRAINTS = {
    "alpha": [NOT_NEGATIVE, "array-like"],
    "force_alpha": ["boolean"],
    "fit_prior": ["boolean"],
    "class_prior": ["array-like", None],
}


class DiscreteNB(StreamingClassifier):
    """A model of counts.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        What is added to each count (Laplace smoothing). It may be 0.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the priors are the classes' shares of the rows. If False, they are equal.
    class_prior : array-like of shape (n_classes,), optional
        The priors, which override ``fit_prior``.

    Attributes
    ----------
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The weighted number of rows of each class, and the logarithm of its prior.
    """

    @staticmethod
    def _counts_of(fitted: Any) -> Counts:
        """Return a copy of the counts of scikit-learn's estimator."""
        raise NotImplementedError

    @classmethod
    def _from_sklearn(cls, fitted: Any) -> Self:
        """Return the twin of scikit-learn's fitted estimator, which can go on learning."""
        twin, counts = cls(**fitted.get_params()), cls._counts_of(fitted)
        check_arguments(twin)
        names, training = getattr(fitted, "feature_names_in_", None), twin._training()
        schema = Schema(np.array(fitted.classes_), len(counts.sizes), names)
        return twin._commit(training.model(schema, training.recipe(schema).solve(counts)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._model_type._scores_sparse
        tags.classifier_tags.poor_score = True
        return tags

    class_count_ = view(
        "statistics.weights", "The weighted number of rows of each class, of shape (K,)."
    )

    @property
    def class_log_prior_(self) -> Floats:
        """The logarithms of the priors, of shape (K,). Assign to it to predict with others."""
        return read_only(self._fitted().log_priors)

    @class_log_prior_.setter
    def class_log_prior_(self, value: ArrayLike) -> None:
        fit = self._fitted()
        with np.errstate(over="ignore"):
            priors = np.exp(np.asarray(value, dtype=np.float64))
        if priors.shape != fit.priors.shape or not 0 < priors.max() < np.inf:
            raise ValueError(
                f"class_log_prior_ must hold the logarithms of {len(fit.priors)} priors, not all "
                f"of them zero, but is {value!r}."
            )
        self._commit(replace(self._current(), _fit=replace(fit, priors=priors)))


class SummingNB(DiscreteNB):
    """A model with one count for each class and feature."""

    feature_count_ = view(
        "statistics.cells.T",
        "The weighted sum of each feature, after any threshold, of shape (K, d).",
    )

    @staticmethod
    def _counts_of(fitted: Any) -> Counts:
        cells = np.array(fitted.feature_count_, np.float64).T
        return Counts(np.array(fitted.class_count_), np.ones(len(cells), np.int64), cells)
