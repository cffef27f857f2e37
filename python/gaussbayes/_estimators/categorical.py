"""The twin of scikit-learn's ``CategoricalNB``."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._stats.counts import Counts
from .._support import Floats, read_only
from .._trained.twins import TrainedCategorical
from .base import estimator, view
from .discrete import COUNT_CONSTRAINTS, DiscreteNB
from .sklearn_private import COUNT, constrained


@estimator
@constrained(**COUNT_CONSTRAINTS, min_categories=[None, "array-like", COUNT])
class CategoricalNB(DiscreteNB):
    """Naive Bayes for category codes, as ``sklearn.naive_bayes.CategoricalNB``.

    Each feature numbers its categories from 0. At prediction, a code beyond those of training is
    skipped. `MixedNB` takes text and missing cells.

    Parameters
    ----------
    min_categories : int or array-like of shape (n_features,), optional
        The least number of categories of each feature.

    Attributes
    ----------
    n_categories_ : ndarray of shape (n_features,)
        The number of categories of each feature.
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each feature, the weighted count of each category, and its smoothed log probability.

    Examples
    --------
    >>> from gaussbayes import CategoricalNB
    >>> model = CategoricalNB().fit([[0, 2], [0, 1], [1, 0], [1, 0]], ["a", "a", "b", "b"])
    >>> model.predict([[0, 2], [7, 0]]).tolist()
    ['a', 'b']
    """

    _model_type = TrainedCategorical

    _: KW_ONLY
    alpha: float | ArrayLike = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: ArrayLike | None = None
    min_categories: int | ArrayLike | None = None
    backend: str = "auto"
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags

    n_categories_ = view("counts.sizes", "The number of categories of each feature, of shape (d,).")

    @property
    def category_count_(self) -> list[Floats]:
        """For each feature, the weighted counts of its categories, of shape (K, categories)."""
        return self._by_feature(self._fitted().counts.cells)

    @property
    def feature_log_prob_(self) -> list[Floats]:
        """For each feature, its categories' log probabilities, of shape (K, categories)."""
        return self._by_feature(self._fitted().log_probabilities)

    def _by_feature(self, entries: Floats) -> list[Floats]:
        return np.split(read_only(entries.T), self._fitted().counts.starts[1:], axis=1)

    @staticmethod
    def _counts_of(fitted: Any) -> Counts:
        # Its n_categories_ describes the last batch only.
        sizes = np.array([part.shape[1] for part in fitted.category_count_], np.int64)
        cells = np.concatenate([part.T for part in fitted.category_count_])
        return Counts(np.array(fitted.class_count_), sizes, cells)
