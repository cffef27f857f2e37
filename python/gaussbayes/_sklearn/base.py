"""What the estimators share. Each holds one `Model`, which it only ever replaces whole."""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import os
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any, Self

import sklearn.covariance
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import metadata_routing

import gaussbayes

from .. import _storage
from .._models import family_of
from .._scoring import Scoring
from .._stats.arguments import check_flag
from .._stats.calibration import UNCALIBRATED
from .._storage import SCHEMA, schema_attributes, schema_of
from .._storage.upgrade import FORMAT_VERSION, upgrade
from .._storage.values import RECORDS, Record
from .._support import Array, atomic_write, public, turn_of

_NOT_METADATA = {"out": metadata_routing.UNUSED}
_ABSENT = object()


class Snapshot:
    """Some of an estimator's attributes as they were, to tell what a program has set since."""

    def __init__(self, attributes: Mapping[str, Any], names: Iterable[str]) -> None:
        self.values = {name: attributes.get(name, _ABSENT) for name in names}
        self._read = itemgetter(*self.values.keys() & attributes.keys())
        self._expected = self._read(attributes)
        self._absent = self.values.keys() - attributes.keys()

    def holds(self, attributes: Mapping[str, Any]) -> bool:
        """Return whether nothing has been set. This is on the path of every call."""
        try:
            is_same = self._read(attributes) == self._expected
            return is_same and attributes.keys().isdisjoint(self._absent)
        except (KeyError, TypeError, ValueError):  # One is gone, or is another array.
            return False

    def changed(self, attributes: Mapping[str, Any]) -> set[str]:
        """Return the names that have been set or deleted."""
        return {
            n for n, old in self.values.items() if not _is_same(attributes.get(n, _ABSENT), old)
        }


def _is_same(one: Any, other: Any) -> bool:
    is_scalar = type(one) is type(other) and isinstance(one, str | numbers.Number)
    return one is other or (is_scalar and bool(one == other))


def _public_class(kind: type) -> type:
    """Return the class of ours that an estimator's is, or derives from."""
    return next(base for base in kind.__mro__ if base.__module__ == "gaussbayes")


@functools.cache
def _argument_names(kind: type) -> tuple[str, ...]:
    return tuple(inspect.signature(_public_class(kind)).parameters)


class Classifier(Scoring, ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier around a `Model` of its ``_family``.

    The model follows the attributes: once a program has set an argument, or renamed the classes or
    features, the next call solves it again, or refuses if the statistics do not suffice.
    """

    __metadata_request__predict = _NOT_METADATA
    __metadata_request__predict_proba = _NOT_METADATA
    __metadata_request__predict_log_proba = _NOT_METADATA

    classes_: Array
    n_features_in_: int

    def __sklearn_is_fitted__(self) -> bool:
        return "_held" in self.__dict__

    def _arguments(self) -> dict[str, Any]:
        kind: type = type(self)
        return {name: getattr(self, name) for name in _argument_names(kind)}

    def _current(self) -> Any:
        held = self.__dict__.get("_held")
        if held and held[0].holds(self.__dict__):
            return held[1]
        with turn_of(self):
            self._commit(model := self._following().checked())
        return model

    def _following(self, **params: Any) -> Any:
        """Return the model with all that has been set since it was taken, and with ``params``."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        snapshot, model = self.__dict__["_held"]
        changed = snapshot.changed(vars(self))
        if not changed.isdisjoint(SCHEMA):
            model = model.with_schema(**schema_of(vars(self))._asdict())
        changes = {name: getattr(self, name) for name in changed.difference(SCHEMA)} | params
        return model.with_params(**changes) if changes else model

    def _commit(self, model: Any) -> Self:
        """Take a model. Nothing before this call may change the estimator."""
        with turn_of(self):
            attributes = self.__dict__
            attributes.update(shown := schema_attributes(model.schema))
            for name in SCHEMA - shown.keys():
                attributes.pop(name, None)
            followed = *self._arguments(), *SCHEMA
            attributes["_held"] = Snapshot(attributes, followed), model
        return self

    # For streams of batches.

    def _can_stream(self) -> bool:
        """Return whether merging the models of batches gives that of ``fit``, for any rows."""
        return False

    def _model_of_batch(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the model of one batch, unsolved, to which others can be added."""
        return self._family.of_batch(self._arguments(), X, y, sample_weight)

    def _adopt(self, model: Any) -> Self:
        """Take a model in place of any so far, under this estimator's arguments."""
        return self._commit(self._under_own_arguments(model).solved())

    def _under_own_arguments(self, model: Any) -> Any:
        own = self._arguments().items()
        return model.with_params(**{n: v for n, v in own if not _is_same(v, model.arguments[n])})

    # Storage.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the estimator to a model file, which `gaussbayes.load` reads.

        The file holds plain arrays and metadata, and replaces ``path`` only once it is complete.

        Parameters
        ----------
        path : str or path-like
            Where to write.
        """
        name, state = type(self).__name__, self.__getstate__()
        if type(self) is not _public_class(type(self)):
            raise TypeError(
                f"Model files hold only gaussbayes' own estimators, not a {name}. Pickle it."
            )
        if REQUESTS in state:
            state[REQUESTS] = {m: part.requests for m, part in _by_method(state[REQUESTS]).items()}
        with atomic_write(path) as file:
            _storage.write(file, name, state, _RECORDS)

    def __getstate__(self) -> dict[str, Any]:
        # Plain values only: no private class of today has to exist when this is read.
        with turn_of(self):
            with contextlib.suppress(ValueError):  # Not fitted, or set up for another fit.
                self._current()
            state = {**super().__getstate__(), "_format": FORMAT_VERSION}
        if held := state.pop("_held", None):
            snapshot, model = held
            if waiting := snapshot.changed(state).difference(SCHEMA):
                state["_changes"] = {name: state[name] for name in sorted(waiting)}
                state.update({name: snapshot.values[name] for name in waiting})
            state.update(_storage.fitted_state(model))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade(_public_class(type(self)).__name__, state)
        super().__setstate__({k: v for k, v in state.items() if k not in _storage.INTERNAL})
        if state.get("_fit") is not None:
            self._commit(_storage.model_from(self._family, state, self._arguments()))
            self.__dict__.update(state.get("_changes", {}))


class BayesClassifier(Classifier):
    """One of gaussbayes' own classifiers, which can be solved again and calibrated."""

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
        return self._commit(self._family.fit(self._arguments(), X, y, sample_weight))

    def refit(self, **params: Any) -> Self:
        """Solve again from the stored statistics, with other arguments. It needs no data.

        Parameters
        ----------
        **params
            Arguments of the constructor. A full model's statistics support every structure, a
            shared full model's the shared ones, and the others' the diagonal and spherical ones.
            The columns of `MixedNB` keep their kinds. A mixture takes only what plays no part in
            EM: ``priors``, ``costs``, ``missing``, ``dtype``, ``backend`` and ``n_jobs``.

        Returns
        -------
        self
        """
        if unknown := sorted(params.keys() - (valid := self.get_params().keys())):
            raise ValueError(f"Invalid parameters {unknown}. The valid ones are {sorted(valid)}.")
        with turn_of(self):
            model = self._following(**params).solved()
            return self.set_params(**params)._commit(model)

    def calibrate(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        heavy_tails: bool = True,
    ) -> Self:
        """Set ``temperature_``, ``df_`` and the quantiles for rejection, in place of earlier ones.

        They last until the model is another: after `fit`, other regularisation, or many more rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Ordinary rows that the fit has not seen. Of very many, a seeded sample is used.
        y : array-like of shape (n_rows,)
            Their labels.
        sample_weight : array-like of shape (n_rows,), optional
            How many times each row counts.
        heavy_tails : bool, default=True
            Let Student-t densities replace the Gaussians, if they clearly lower the log loss.
            `MixedNB` has only a temperature.

        Returns
        -------
        self
        """
        with turn_of(self):
            model, rows = self._rows(X)
            demand = "calibrate needs rows of the fitted classes"
            sample = model.labelled(rows, y, sample_weight, demand)
            return self._commit(model.calibrated(sample, check_flag("heavy_tails", heavy_tails)))


class StreamingClassifier(BayesClassifier):
    """One that needs only statistics of the rows. Its updates take turns."""

    def _can_stream(self) -> bool:
        return True

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch of rows. The result equals one `fit` on all the rows so far.

        The model is solved on first use, not here.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The batch.
        y : array-like of shape (n_rows,)
            Its labels. New classes may appear in any batch.
        classes : array-like, optional
            Classes to declare before their rows arrive, as ``costs`` and a sequence of ``priors``
            require.
        sample_weight : array-like of shape (n_rows,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        with turn_of(self):
            if self.__sklearn_is_fitted__():
                model = self._following().update(X, y, sample_weight)
            else:
                model = self._family.of_batch(self._arguments(), X, y, sample_weight, whole=True)
            return self._commit(model.with_classes(classes).checked())

    def merge(self, other: Self) -> Self:
        """Add the statistics of another estimator, as if its rows had been seen here.

        Parameters
        ----------
        other : estimator of the same class
            Fitted on the same features, with statistics that suffice: columns of the same kinds,
            and the same covariance structure or a full one. Its classes may differ. It is not
            changed, and its other arguments play no part.

        Returns
        -------
        self
        """
        if getattr(other, "_family", None) is not self._family:
            raise TypeError(f"Only another {type(self).__name__} can be merged, not {other!r}.")
        theirs = other._current()
        theirs.require_mergeable()
        with turn_of(self):
            if self.__sklearn_is_fitted__():
                return self._commit(self._following().merge(theirs).checked())
            model = self._under_own_arguments(theirs.with_calibration(UNCALIBRATED))
            return self._commit(model.checked())


# Model files.

#: Where scikit-learn keeps what ``set_fit_request`` and its kin say.
REQUESTS = "_metadata_request"
_COVARIANCE_ESTIMATORS = {
    name: kind
    for name in sklearn.covariance.__all__
    if isinstance(kind := getattr(sklearn.covariance, name), type)
}
_RECORDS = {
    **RECORDS,
    "sklearn.covariance": Record(
        lambda value: type(value) in _COVARIANCE_ESTIMATORS.values(),
        lambda estimator: [type(estimator).__name__, estimator.get_params(deep=False)],
        lambda name, arguments: _COVARIANCE_ESTIMATORS[name](**arguments),
    ),
}


def _by_method(request: Any) -> dict[str, Any]:
    return {name: part for name, part in vars(request).items() if hasattr(part, "requests")}


@public
def load(path: str | os.PathLike[str]) -> Any:
    """Read the estimator that ``save`` wrote to a model file. No code in the file is ever run.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        With the arguments and statistics that it had, so it can predict or go on learning.

    Raises
    ------
    ValueError
        If the file is not a model file, is truncated or altered, would not fit in memory, or is in
        the format of a newer release.

    Examples
    --------
    >>> import gaussbayes, os, tempfile
    >>> model = gaussbayes.GaussianBayesClassifier().fit([[0], [1], [5], [7]], list("aabb"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(os.path.join(folder, "letters.model"))
    ...     gaussbayes.load(os.path.join(folder, "letters.model")).predict([[6]]).tolist()
    ['b']
    """
    with open(path, "rb") as file:
        return _storage.read(file, os.fsdecode(path), _RECORDS, _rebuild)


def _rebuild(name: str, state: dict[str, Any]) -> Any:
    kind, requests = getattr(gaussbayes, family_of(name).estimator), state.pop(REQUESTS, None)
    names = {*state, *state.get("_changes", ())}
    if hiding := [key for key in names if key == "_held" or hasattr(kind, key)]:
        raise ValueError(f"It would replace {name}.{hiding[0]}.")
    estimator = kind()
    estimator.__setstate__(state)
    if requests is not None:  # The set_*_request methods run only while routing is on.
        setattr(estimator, REQUESTS, request := estimator.get_metadata_routing())
        for method, part in _by_method(request).items():
            for parameter, alias in requests.get(method, {}).items():
                part.add_request(param=parameter, alias=alias)
    return estimator
