"""The twin of scikit-learn's ``BernoulliNB``."""

from __future__ import annotations

from dataclasses import KW_ONLY

from numpy.typing import ArrayLike

from .._support import Floats, read_only
from .._trained.twins import TrainedBernoulli
from .base import estimator
from .discrete import COUNT_CONSTRAINTS, SummingNB
from .sklearn_private import NOT_NEGATIVE, constrained


@estimator
@constrained(**COUNT_CONSTRAINTS, binarize=[None, NOT_NEGATIVE])
class BernoulliNB(SummingNB):
    """Naive Bayes for features that are set or not, as ``sklearn.naive_bayes.BernoulliNB``.

    X may be dense, boolean or sparse. A sparse matrix is never made dense.

    Parameters
    ----------
    binarize : float or None, default=0.0
        A cell is set if it is above this. With None, X holds 0 and 1 already.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weighted number of rows in which a feature is set, and its smoothed log probability.

    Examples
    --------
    >>> from gaussbayes import BernoulliNB
    >>> model = BernoulliNB().fit([[1, 0], [1, 1], [0, 1], [0, 1]], ["a", "a", "b", "b"])
    >>> model.predict([[1, 0], [0, 3]]).tolist()
    ['a', 'b']
    """

    _model_type = TrainedBernoulli

    _: KW_ONLY
    alpha: float | ArrayLike = 1.0
    force_alpha: bool = True
    binarize: float | None = 0.0
    fit_prior: bool = True
    class_prior: ArrayLike | None = None
    backend: str = "auto"
    n_jobs: int | None = None

    @property
    def feature_log_prob_(self) -> Floats:
        """The log probability of each feature being set, of shape (K, d)."""
        return read_only(self._fitted().log_probabilities[:, 1].T)
