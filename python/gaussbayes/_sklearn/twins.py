"""Subclasses of scikit-learn's seven Bayes classifiers, which fit and score in the core."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import discriminant_analysis, naive_bayes
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._inputs.labels import fixed_classes, positions_among
from .._models.discrete import BernoulliModel, CategoricalModel, ComplementModel, MultinomialModel
from .._models.discriminant import LinearModel, QuadraticModel
from .._models.twins import NaiveModel, TwinModel
from .._storage import SCHEMA, schema_of
from .._support import Array, public, turn_of
from .base import REQUESTS, Classifier, Snapshot

# The arguments that a fitted twin follows. As in scikit-learn, the others wait for more rows.
_FOLLOWED = ("backend", "n_jobs", "binarize")


class Attribute:
    """A fitted attribute in the estimator's ``__dict__``, which a program may change in place.

    It is the model's own read-only array until it is first read, and a copy from then on. So only
    those that have been read need to be watched.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, twin: Twin | None, owner: type) -> Any:
        if twin is None:
            return self
        state, name = vars(twin), self._name
        with turn_of(twin):
            model = state["_held"][1] if "_held" in state else None
            if model and name in model.known.dtypes and state.get(name) is model.shown.get(name):
                state[name] = copy.deepcopy(model.attribute(name))
            if name in state:
                return state[name]
        kind, when = (AttributeError, "as it was fitted") if model else (NotFittedError, "yet")
        raise kind(f"This {owner.__name__} has no attribute {name!r} {when}.")

    def __set__(self, twin: Twin, value: Any) -> None:
        vars(twin)[self._name] = value

    def __delete__(self, twin: Twin) -> None:
        vars(twin).pop(self._name, None)


def _parts(value: Any) -> list[Array]:
    """Return the arrays of an attribute, which may be a list of them."""
    return [np.asarray(part) for part in (value if isinstance(value, list | tuple) else [value])]


def _is_same(value: Any, fitted: Any) -> bool:
    ours, theirs = _parts(value), _parts(fitted)
    return len(ours) == len(theirs) and all(
        a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    )


class DeepSnapshot(Snapshot):
    """It also has the bytes of the ``watched`` attributes, to tell of changes in place."""

    def __init__(
        self, attributes: Mapping[str, Any], names: Iterable[str], watched: Iterable[Any]
    ) -> None:
        super().__init__(attributes, names)
        self._contents = [
            (value, [(part.shape, part.ravel("K").tobytes()) for part in _parts(value)])
            for value in watched
        ]

    def holds(self, attributes: Mapping[str, Any]) -> bool:
        for value, contents in self._contents:
            parts = [value] if type(value) is np.ndarray else _parts(value)
            if len(parts) != len(contents):
                return False
            for part, (shape, cells) in zip(parts, contents, strict=False):
                # startswith compares with the array's own memory, where == would need a copy.
                if part.shape != shape or not cells.startswith(part.ravel("K").data):
                    return False
        return Snapshot.holds(self, attributes)


class Twin(Classifier):
    """Stands in for the scikit-learn class that it derives from, and follows its attributes."""

    _attributes: ClassVar[frozenset[str]]
    _parameter_constraints: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        members = (member for base in cls.__mro__ for member in vars(base).items())
        cls._attributes = frozenset(name for name, each in members if isinstance(each, Attribute))
        if constraints := getattr(cls, "_parameter_constraints", None):
            engine = dict.fromkeys(("backend", "n_jobs"), "no_validation")  # See get_backend.
            cls._parameter_constraints = constraints | engine

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in self.__dict__

    def _own(self) -> dict[str, Any]:
        """Return the attributes that a program has read or set, and so may have changed."""
        state = vars(self)
        shown = state["_held"][1].shown if "_held" in state else {}
        return {
            n: state[n] for n in self._attributes & state.keys() if state[n] is not shown.get(n)
        }

    def _current(self) -> Any:
        held = self.__dict__.get("_held")
        return held[1] if held and held[0].holds(self.__dict__) else self._following()

    def _following(self, **params: Any) -> Any:
        """Take the model that the attributes now describe, and return it."""
        with turn_of(self):
            check_is_fitted(self)
            state, own, arguments = vars(self), self._own(), self._arguments()
            classes = np.asarray(self.classes_)
            schema = schema_of({"n_features_in_": 0, **state, "classes_": classes})
            if "_held" not in state:
                model = self._family.from_attributes(own, arguments, schema)
            else:
                model = state["_held"][1]
                known = model.known.dtypes
                edits = {
                    name: value
                    for name, value in own.items()
                    if name not in known or not _is_same(value, model.attribute(name))
                }
                if edits or (len(classes), schema[1]) != (len(model.schema[0]), model.schema[1]):
                    model = model.from_attributes(edits, arguments, schema, model)
                followed = arguments.keys() & _FOLLOWED
                changes = {
                    n: arguments[n] for n in followed if arguments[n] is not model.arguments[n]
                }
                model = model.with_schema(**schema._asdict()).with_params(**changes)
            self._commit(model, own)
            return model

    def _commit(self, model: TwinModel, own: Mapping[str, Any] | None = None) -> Self:
        """Take a model, and show its attributes, but for those that stay a program's ``own``."""
        own, state, shown = own or {}, vars(self), model.shown
        with turn_of(self):
            for name in self._attributes - own.keys() - shown.keys():
                state.pop(name, None)
            state.update({**shown, **own})
            super()._commit(model)
            names = (*state["_held"][0].values, *self._attributes)
            watched = [own[name] for name in own.keys() & model.fields]
            state["_held"] = DeepSnapshot(state, names, watched), model
        return self

    def _fit_rows(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._validate_params()
        return self._commit(self._family.fit(self._arguments(), X, y, sample_weight))

    def __getstate__(self) -> dict[str, Any]:
        with turn_of(self):
            if self.__sklearn_is_fitted__():
                self._following()
                return {
                    k: v for k, v in super().__getstate__().items() if k not in self._attributes
                }
        return super().__getstate__()


class NaiveTwin(Twin):
    """One that takes weights and batches."""

    class_count_ = Attribute()

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the model. A call that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The training rows.
        y : array-like of shape (n_rows,)
            Their labels.
        sample_weight : array-like of shape (n_rows,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        return self._fit_rows(X, y, sample_weight)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch of rows. The result equals one `fit` on all the rows so far.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The batch.
        y : array-like of shape (n_rows,)
            Its labels.
        classes : array-like, optional
            All the classes, which the first call has to declare.
        sample_weight : array-like of shape (n_rows,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        with turn_of(self):
            if self.__sklearn_is_fitted__():
                before = self._under_own_arguments(self._current())
                classes = fixed_classes(before.backend, classes, before.schema.classes)
                model = before.update(X, y, sample_weight)
            else:
                self._validate_params()
                model = self._family.summary(self._arguments(), X, y, sample_weight, whole=True)
                classes = fixed_classes(model.backend, classes, None)
            if model.schema.classes is not classes:
                positions_among(classes, model.schema.classes)  # It refuses any other.
                model = model.with_classes(classes).with_schema(classes=classes)
            return self._commit(model.checked())

    def _can_stream(self) -> bool:
        return True

    def _summary(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        self._validate_params()
        return super()._summary(X, y, sample_weight)


class DiscriminantTwin(Twin):
    """One that needs all its rows at once."""

    covariance_ = Attribute()
    means_ = Attribute()
    priors_ = Attribute()
    scalings_ = Attribute()

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Estimate the model. A call that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The training rows.
        y : array-like of shape (n_rows,)
            Their labels.

        Returns
        -------
        self
        """
        return self._fit_rows(X, y)


@public
class GaussianNB(NaiveTwin, naive_bayes.GaussianNB):
    """Gaussian naive Bayes.

    The attributes and the other parameters are those of ``sklearn.naive_bayes.GaussianNB``.

    Parameters
    ----------
    backend, n_jobs
        As in `GaussianBayesClassifier`.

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


@public
class LinearDiscriminantAnalysis(
    DiscriminantTwin, discriminant_analysis.LinearDiscriminantAnalysis
):
    """Gaussians with one covariance, and the directions that best part them.

    The attributes and the other parameters are those of
    ``sklearn.discriminant_analysis.LinearDiscriminantAnalysis``.

    Parameters
    ----------
    backend, n_jobs
        As in `GaussianBayesClassifier`.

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
        return super().transform(X)

    @property
    def _n_features_out(self) -> int:
        return int(self._current().n_directions)

    _max_components = _n_features_out


@public
class QuadraticDiscriminantAnalysis(
    DiscriminantTwin, discriminant_analysis.QuadraticDiscriminantAnalysis
):
    """One Gaussian for each class, with a covariance of its own.

    The attributes and the other parameters are those of
    ``sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis``.

    Parameters
    ----------
    backend, n_jobs
        As in `GaussianBayesClassifier`.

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


@public
class MultinomialNB(DiscreteTwin, naive_bayes.MultinomialNB):
    """Naive Bayes for counts, such as those of words. X may be sparse, and is never made dense.

    The attributes and the other parameters are those of ``sklearn.naive_bayes.MultinomialNB``.

    Parameters
    ----------
    backend, n_jobs
        As in `GaussianBayesClassifier`.

    Examples
    --------
    >>> from gaussbayes import MultinomialNB
    >>> model = MultinomialNB().fit([[3, 0, 1], [2, 1, 0], [0, 4, 1]], ["a", "a", "b"])
    >>> model.predict([[2, 0, 0], [1, 5, 0]]).tolist()
    ['a', 'b']
    """

    _family = MultinomialModel

    feature_count_ = Attribute()


@public
class ComplementNB(DiscreteTwin, naive_bayes.ComplementNB):
    """Naive Bayes for counts in unequal classes. X may be sparse, and is never made dense.

    The attributes and the other parameters are those of ``sklearn.naive_bayes.ComplementNB``.

    Parameters
    ----------
    backend, n_jobs
        As in `GaussianBayesClassifier`.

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


@public
class BernoulliNB(DiscreteTwin, naive_bayes.BernoulliNB):
    """Naive Bayes for features that are set or not. X may be sparse, and is never made dense.

    The attributes and the other parameters are those of ``sklearn.naive_bayes.BernoulliNB``.

    Parameters
    ----------
    backend, n_jobs
        As in `GaussianBayesClassifier`.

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


@public
class CategoricalNB(DiscreteTwin, naive_bayes.CategoricalNB):
    """Naive Bayes for category codes from 0. `MixedNB` takes text and missing cells.

    At prediction, a code beyond those of training is skipped. The attributes and the other
    parameters are those of ``sklearn.naive_bayes.CategoricalNB``.

    Parameters
    ----------
    backend, n_jobs
        As in `GaussianBayesClassifier`.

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


_TWINS = {
    twin.__bases__[1]: twin
    for twin in (
        *(BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB),
        *(LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis),
    )
}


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
    vars(twin).update(copy.deepcopy({k: v for k, v in vars(fitted).items() if k in wanted}))
    return twin._commit(twin._following())
