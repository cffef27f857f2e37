"""Subclasses of scikit-learn's seven Bayes classifiers, which fit and score in the core."""

from __future__ import annotations

import copy
import re
from inspect import getdoc
from typing import Any, ClassVar, TypeVar

from numpy.typing import ArrayLike
from sklearn import discriminant_analysis, naive_bayes
from sklearn.utils.validation import check_is_fitted

from .._models.categorical import CategoricalModel
from .._models.discrete import BernoulliModel, ComplementModel, MultinomialModel
from .._models.discriminant import QuadraticModel
from .._models.linear import LinearModel
from .._models.twins import NaiveModel
from .._storage import SCHEMA
from .._support import public
from .base import REQUESTS, Classifier
from .twin_base import Attribute, DiscriminantTwin, NaiveTwin

_T = TypeVar("_T", bound=type)
_TWINS: dict[type, Any] = {}  # By original.
_ADDED_PARAMETERS = """
backend : {"auto", "native", "numpy"}, default="auto"
    What does the arithmetic. ``"auto"`` is the C++ core, or NumPy if that cannot be imported.

n_jobs : int, optional
    Threads, counted as in joblib. By default, all that the process may use.
"""


def _twin(twin: _T) -> _T:
    """Publish a twin, whose docstring gains the parameters and attributes of its original."""
    _TWINS[original := twin.__bases__[1]] = twin
    if shared := re.search(
        r"(?s)(\nParameters\n.*)(\nAttributes\n.*?)\nSee Also", getdoc(original) or ""
    ):
        summary, heading, examples = (getdoc(twin) or "").partition("\nExamples")
        twin.__doc__ = summary + shared[1] + _ADDED_PARAMETERS + shared[2] + heading + examples
    return public(twin)


@_twin
class GaussianNB(NaiveTwin, naive_bayes.GaussianNB):
    """Gaussian naive Bayes.

    Examples
    --------
    >>> from gaussbayes import GaussianNB
    >>> model = GaussianNB().fit([[0.0, 1.0], [0.5, 1.5], [4.0, 0.0], [4.5, 0.5]], [0, 0, 1, 1])
    >>> model.predict([[3.9, 0.2]]).tolist()
    [1]
    """

    _family = NaiveModel

    class_prior_ = Attribute()
    epsilon_ = Attribute()
    theta_ = Attribute()
    var_ = Attribute()

    def __init__(
        self,
        *,
        priors: ArrayLike | None = None,
        var_smoothing: float = 1e-9,
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(priors=priors, var_smoothing=var_smoothing)
        self.backend, self.n_jobs = backend, n_jobs


@_twin
class LinearDiscriminantAnalysis(
    DiscriminantTwin, discriminant_analysis.LinearDiscriminantAnalysis
):
    """Gaussians with one covariance, and the directions that best part them.

    Examples
    --------
    >>> from gaussbayes import LinearDiscriminantAnalysis
    >>> X = [[0.0, 0.1], [0.4, 0.0], [0.1, 0.6], [3.0, 3.2], [3.5, 2.9], [2.8, 3.6]]
    >>> model = LinearDiscriminantAnalysis().fit(X, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[3.0, 3.0]]).tolist(), model.transform(X).shape
    ([1], (6, 1))
    """

    _family = LinearModel

    coef_ = Attribute()
    explained_variance_ratio_ = Attribute()
    intercept_ = Attribute()
    xbar_ = Attribute()

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            solver, shrinkage, priors, n_components, store_covariance, tol, covariance_estimator
        )
        self.backend, self.n_jobs = backend, n_jobs

    def transform(self, X: ArrayLike) -> Any:  # Defined here, so that set_output wraps it.
        return super().transform(X)

    @property
    def _n_features_out(self) -> int:
        return int(self._current().n_directions)

    _max_components = _n_features_out


@_twin
class QuadraticDiscriminantAnalysis(
    DiscriminantTwin, discriminant_analysis.QuadraticDiscriminantAnalysis
):
    """One Gaussian for each class, with a covariance of its own.

    Examples
    --------
    >>> from gaussbayes import QuadraticDiscriminantAnalysis
    >>> X, y = [[-0.2], [0.0], [0.2], [-5.0], [1.0], [6.0]], [0, 0, 0, 1, 1, 1]
    >>> QuadraticDiscriminantAnalysis().fit(X, y).predict([[-3.0], [0.1], [3.0]]).tolist()
    [1, 0, 1]
    """

    _family = QuadraticModel

    rotations_ = Attribute()

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(solver=solver, shrinkage=shrinkage, priors=priors, reg_param=reg_param)
        self.store_covariance, self.tol = store_covariance, tol
        self.covariance_estimator, self.backend, self.n_jobs = covariance_estimator, backend, n_jobs


class DiscreteTwin(NaiveTwin):
    """One that counts."""

    class_log_prior_ = Attribute()
    feature_log_prob_ = Attribute()

    def __init__(
        self,
        *,
        alpha: float | ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.alpha, self.force_alpha = alpha, force_alpha
        self.fit_prior, self.class_prior = fit_prior, class_prior
        self.backend, self.n_jobs = backend, n_jobs


@_twin
class MultinomialNB(DiscreteTwin, naive_bayes.MultinomialNB):
    """Naive Bayes for counts, such as those of words. X may be sparse, and is never made dense.

    Examples
    --------
    >>> from gaussbayes import MultinomialNB
    >>> model = MultinomialNB().fit([[3, 0, 1], [2, 1, 0], [0, 4, 1]], ["a", "a", "b"])
    >>> model.predict([[2, 0, 0], [1, 5, 0]]).tolist()
    ['a', 'b']
    """

    _family = MultinomialModel

    feature_count_ = Attribute()


@_twin
class ComplementNB(DiscreteTwin, naive_bayes.ComplementNB):
    """Naive Bayes for counts in unequal classes. X may be sparse, and is never made dense.

    Examples
    --------
    >>> from gaussbayes import ComplementNB
    >>> model = ComplementNB().fit([[3, 0, 1], [2, 1, 0], [0, 4, 1]], ["a", "a", "b"])
    >>> model.predict([[2, 0, 0], [1, 5, 0]]).tolist()
    ['a', 'b']
    """

    _family = ComplementModel

    feature_all_ = Attribute()
    feature_count_ = Attribute()

    def __init__(
        self,
        *,
        alpha: float | ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        norm: bool = False,
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, backend=backend, n_jobs=n_jobs)
        self.fit_prior, self.class_prior, self.norm = fit_prior, class_prior, norm


@_twin
class BernoulliNB(DiscreteTwin, naive_bayes.BernoulliNB):
    """Naive Bayes for features that are set or not. X may be sparse, and is never made dense.

    Examples
    --------
    >>> from gaussbayes import BernoulliNB
    >>> model = BernoulliNB().fit([[1, 0], [1, 1], [0, 1], [0, 1]], ["a", "a", "b", "b"])
    >>> model.predict([[1, 0], [0, 3]]).tolist()
    ['a', 'b']
    """

    _family = BernoulliModel

    feature_count_ = Attribute()

    def __init__(
        self,
        *,
        alpha: float | ArrayLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, backend=backend, n_jobs=n_jobs)
        self.fit_prior, self.class_prior, self.binarize = fit_prior, class_prior, binarize


@_twin
class CategoricalNB(DiscreteTwin, naive_bayes.CategoricalNB):
    """Naive Bayes for category codes from 0. `MixedNB` takes text and missing cells.

    At prediction, a code beyond those of training is skipped.

    Examples
    --------
    >>> from gaussbayes import CategoricalNB
    >>> model = CategoricalNB().fit([[0, 2], [0, 1], [1, 0], [1, 0]], ["a", "a", "b", "b"])
    >>> model.predict([[0, 2], [7, 0]]).tolist()
    ['a', 'b']
    """

    _family = CategoricalModel
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **naive_bayes.CategoricalNB._parameter_constraints,
        "alpha": naive_bayes.MultinomialNB._parameter_constraints["alpha"],
    }

    category_count_ = Attribute()
    n_categories_ = Attribute()

    def __init__(
        self,
        *,
        alpha: float | ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        min_categories: int | ArrayLike | None = None,
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, backend=backend, n_jobs=n_jobs)
        self.fit_prior, self.class_prior = fit_prior, class_prior
        self.min_categories = min_categories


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
    if (kind := type(fitted)) not in _TWINS:
        names = ", ".join(original.__name__ for original in _TWINS)
        raise TypeError(
            f"from_sklearn converts scikit-learn's {names}, but not {kind.__module__}."
            f"{kind.__qualname__}. In a pipeline or a search, convert the classifier itself."
        )
    check_is_fitted(fitted, "classes_")
    twin = _TWINS[kind]()
    wanted = {*twin.get_params(), *twin._attributes, *SCHEMA, REQUESTS, "_sklearn_output_config"}
    twin.__dict__.update(copy.deepcopy({k: v for k, v in vars(fitted).items() if k in wanted}))
    return twin._commit(twin._following())
