"""What every estimator shares. It holds a `TrainedModel`, which it only ever replaces whole."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar, cast, dataclass_transform

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import metadata_routing

from .._inputs.labels import accuracy
from .._storage import FORMAT_VERSION, SCHEMA
from .._support import Array, inherit_entries, public, read_only, turn_of
from .._trained.model import JointModel, TrainedModel, restored_fit, schema_attributes, schema_of
from .._trained.training import Training
from . import files
from .sklearn_private import check_arguments

_P = ParamSpec("_P")
_R = TypeVar("_R")
_C = TypeVar("_C", bound="Classifier")

_NOT_METADATA = {"out": metadata_routing.UNUSED}


def forwarded(method: Callable[Concatenate[Any, _P], _R]) -> Callable[Concatenate[Any, _P], _R]:
    """Make a trained model's method an estimator's. A call then sees one version of the model."""

    @functools.wraps(method)
    def call(self: Classifier, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        return method(self._current(), *args, **kwargs)

    return call


def view(path: str, doc: str) -> Array:
    """Return the property that shows an array of the fit, at a dotted path, read-only."""
    array_of = attrgetter(path)
    return cast(Array, property(lambda self: read_only(array_of(self._fitted())), doc=doc))


@dataclass_transform(eq_default=False)
def estimator(cls: type[_C]) -> type[_C]:
    """Make a public estimator of a class that declares its arguments as a dataclass would.

    Its docstring inherits the entries of its bases'. It does not become a dataclass, since Dask
    and others rebuild those from their fields, which would lose the fit.
    """
    arguments = inspect.get_annotations(cls)
    cls._defaults = {name: vars(cls)[name] for name in arguments if name != "_"}
    fields = {"__annotations__": arguments, "__module__": cls.__module__, **cls._defaults}
    cls.__init__ = vars(dataclass(type(cls.__name__, (), fields)))["__init__"]  # type: ignore[method-assign]
    for name in cls._defaults:
        delattr(cls, name)
    bases = [base for base in reversed(cls.__mro__[1:]) if issubclass(base, Classifier)]
    inherit_entries(cls, bases, cls._defaults)
    return public(cls)


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier around a trained model of the type ``_model_type``.

    Parameters
    ----------
    backend : {"auto", "native", "numpy"}, default="auto"
        What does the arithmetic. ``"auto"`` is the C++ core, or NumPy if that cannot be imported.
    n_jobs : int, optional
        Threads, counted as in joblib. By default, all that the process may use. The results are
        the same bit for bit.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X was a frame with names.
    backend_ : str
        ``"native"`` or ``"numpy"``.
    """

    __metadata_request__predict = _NOT_METADATA
    __metadata_request__predict_proba = _NOT_METADATA
    __metadata_request__predict_log_proba = _NOT_METADATA

    _model_type: ClassVar[type[TrainedModel]]
    _defaults: ClassVar[dict[str, Any]]  # Of each argument.

    n_jobs: int | None
    classes_: Array
    n_features_in_: int

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # get_params inspects each time, and would slow updates. `estimator` sets these itself.
        if {"_model_type", "__init__"} <= vars(cls).keys():
            cls._defaults = {n: p.default for n, p in inspect.signature(cls).parameters.items()}

    # The trained model.

    def __sklearn_is_fitted__(self) -> bool:
        return "_trained" in self.__dict__

    def _current(self) -> Any:
        """Return the trained model."""
        try:
            return self.__dict__["_trained"]
        except KeyError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            ) from None

    def _fitted(self) -> Any:
        """Return the fit, for its attributes."""
        return Classifier._current(self)._fit

    def _training(self, **changes: Any) -> Training:
        arguments = {name: getattr(self, name) for name in self._defaults}
        return Training(self._model_type, type(self).__name__, arguments | changes)

    def _commit(self, trained: TrainedModel) -> Self:
        """Adopt a model. Nothing before this call may change the estimator."""
        with turn_of(self):
            self.__dict__.update(attributes := schema_attributes(trained._schema), _trained=trained)
            for name in SCHEMA - attributes.keys():
                self.__dict__.pop(name, None)
        return self

    def _start(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_arguments(self)
        return self._commit(self._training().start(X, y, sample_weight))

    # Scoring follows n_jobs, dtype and the names of classes and features as soon as they are set.

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        self._follow_attributes()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._follow_attributes()

    def _follow_attributes(self) -> None:
        if "_trained" in self.__dict__:
            with turn_of(self), contextlib.suppress(KeyError):  # Deleted, and yet to be set again.
                self._commit(self._training().model(schema_of(vars(self)), self._fitted()))

    @property
    def backend_(self) -> str:
        """The back end in use: ``"native"`` or ``"numpy"``."""
        return str(self._fitted().backend.name)

    # These two are spelt out, since packing arguments takes a tenth of a call on one row.

    @functools.wraps(TrainedModel.predict)
    def predict(self, X: ArrayLike, *, out: Array | None = None) -> Array:
        return self._current().predict(X, out=out)

    @functools.wraps(TrainedModel.predict_proba)
    def predict_proba(self, X: ArrayLike, *, out: Array | None = None) -> Array:
        return self._current().predict_proba(X, out=out)

    predict_log_proba = forwarded(TrainedModel.predict_log_proba)

    @functools.wraps(TrainedModel.score)
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        predicted = self.predict(X)  # A subclass may have its own.
        return accuracy(self._fitted().backend, predicted, y, sample_weight)

    # Storage.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the estimator to a model file, which `gaussbayes.load` reads.

        The file holds plain arrays and metadata, and replaces ``path`` only once it is complete.

        Parameters
        ----------
        path : str or path-like
            Where to write.
        """
        files.save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        # Plain values only: no private class of today has to exist when this is read.
        state, fit = {**super().__getstate__()}, None
        if trained := state.pop("_trained", None):
            fit = trained._fit
            state["_fit"] = fit.to_plain()
        return {**state, "_format": self._model_type._format(state, fit)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["_format"] > FORMAT_VERSION:
            raise ValueError(
                f"This model was stored in format {state['_format']}, and this release of "
                f"gaussbayes reads formats up to {FORMAT_VERSION}. Upgrade gaussbayes."
            )
        state = {**self._defaults, **state}  # An argument may be newer than the pickle.
        super().__setstate__({k: v for k, v in state.items() if k not in ("_format", "_fit")})
        if state.get("_fit") is not None:
            training = self._training()
            fit = restored_fit(self._model_type._fit_type, {**training.arguments, **state})
            self._commit(training.model(schema_of(state), fit))


class JointClassifier(Classifier):
    """A classifier that takes weights, and knows the density of the rows."""

    predict_joint_log_proba = forwarded(JointModel.predict_joint_log_proba)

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
        return self._start(X, y, sample_weight)
