"""From a fitted scikit-learn estimator to its twin."""

from __future__ import annotations

from typing import Any

from sklearn import discriminant_analysis, naive_bayes
from sklearn.utils.validation import check_is_fitted

import gaussbayes

from ..._support import public
from ..base import Classifier

_ORIGINALS = (
    naive_bayes.BernoulliNB,
    naive_bayes.CategoricalNB,
    naive_bayes.ComplementNB,
    naive_bayes.GaussianNB,
    naive_bayes.MultinomialNB,
    discriminant_analysis.LinearDiscriminantAnalysis,
    discriminant_analysis.QuadraticDiscriminantAnalysis,
)


@public
def from_sklearn(fitted: Any) -> Classifier:
    """Convert a fitted scikit-learn estimator to its twin here, without the training rows.

    Parameters
    ----------
    fitted : estimator
        A fitted classifier of ``sklearn.naive_bayes`` or ``sklearn.discriminant_analysis``. It is
        not changed.

    Returns
    -------
    estimator
        The class of the same name in `gaussbayes`, with copies of the arguments and attributes.

    Raises
    ------
    TypeError
        For any other class. That includes subclasses, whose changes would be lost.
    sklearn.exceptions.NotFittedError
        If the estimator is not fitted.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from gaussbayes import from_sklearn
    >>> original = GaussianNB().fit([[0.0], [1.0], [5.0], [6.0]], [0, 0, 1, 1])
    >>> from_sklearn(original).predict([[4.0]]).tolist()
    [1]
    """
    kind = type(fitted)
    if kind not in _ORIGINALS:
        names = ", ".join(original.__name__ for original in _ORIGINALS)
        raise TypeError(
            f"from_sklearn converts scikit-learn's {names}, but not {kind.__module__}."
            f"{kind.__qualname__}. In a pipeline or a search, convert the classifier itself."
        )
    check_is_fitted(fitted, "classes_")
    return getattr(gaussbayes, kind.__name__)._from_sklearn(fitted)
