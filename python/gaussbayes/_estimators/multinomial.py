"""The twins of scikit-learn's ``MultinomialNB`` and ``ComplementNB``."""

from __future__ import annotations

from dataclasses import KW_ONLY

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._support import Floats, read_only
from .._trained.twins import TrainedComplement, TrainedMultinomial
from .base import estimator, view
from .discrete import COUNT_CONSTRAINTS, SummingNB
from .sklearn_private import constrained


class _LinearInCounts(SummingNB):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    feature_log_prob_ = view(
        "slopes", "What one count of each feature adds to each class's log joint, of shape (K, d)."
    )


@estimator
@constrained(**COUNT_CONSTRAINTS)
class MultinomialNB(_LinearInCounts):
    """Naive Bayes for counts, such as those of words, as ``sklearn.naive_bayes.MultinomialNB``.

    X may be dense or sparse, and hold fractions, as tf-idf does. It is never made dense.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weighted sum of each feature, and the logarithm of its smoothed share in the class.

    Examples
    --------
    >>> from gaussbayes import MultinomialNB
    >>> model = MultinomialNB().fit([[3, 0, 1], [2, 1, 0], [0, 4, 1]], ["a", "a", "b"])
    >>> model.predict([[2, 0, 0], [1, 5, 0]]).tolist()
    ['a', 'b']
    """

    _model_type = TrainedMultinomial

    _: KW_ONLY
    alpha: float | ArrayLike = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: ArrayLike | None = None
    backend: str = "auto"
    n_jobs: int | None = None


@estimator
@constrained(**COUNT_CONSTRAINTS, norm=["boolean"])
class ComplementNB(_LinearInCounts):
    """Naive Bayes for counts in unequal classes, as ``sklearn.naive_bayes.ComplementNB``.

    Each class's weights come from the counts of all the other classes. X is as in `MultinomialNB`.

    Parameters
    ----------
    fit_prior : bool, default=True
        Whether ``class_log_prior_`` is from the classes' shares of the rows, or equal for all.
    class_prior : array-like of shape (n_classes,), optional
        The priors, which override ``fit_prior``. They play no part in labels or probabilities.
    norm : bool, default=False
        Whether each class's weights are scaled to sum to 1.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weighted sum of each feature, and its weight in the class's score.
    feature_all_ : ndarray of shape (n_features,)
        The weighted sum of each feature over all classes.

    Examples
    --------
    >>> from gaussbayes import ComplementNB
    >>> model = ComplementNB().fit([[3, 0, 1], [2, 1, 0], [0, 4, 1]], ["a", "a", "b"])
    >>> model.predict([[2, 0, 0], [1, 5, 0]]).tolist()
    ['a', 'b']
    """

    _model_type = TrainedComplement

    _: KW_ONLY
    alpha: float | ArrayLike = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: ArrayLike | None = None
    norm: bool = False
    backend: str = "auto"
    n_jobs: int | None = None

    @property
    def feature_all_(self) -> Floats:
        """The weighted sum of each feature over all classes, of shape (d,)."""
        return read_only(self._fitted().sums.sum(axis=0))
