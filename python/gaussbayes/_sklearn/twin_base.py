"""What the twins share: scikit-learn's fitted attributes, and a model that follows them."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import discriminant_analysis
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._inputs.labels import fixed_classes, positions_among
from .._models.twins import TwinModel
from .._storage import schema_of
from .._support import Array, turn_of
from .base import Classifier, Snapshot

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
        state, name = twin.__dict__, self._name
        with turn_of(twin):
            model = state["_held"][1] if "_held" in state else None
            if model and name in model.stated.dtypes and state.get(name) is model.shown.get(name):
                state[name] = copy.deepcopy(model.attribute(name))
            if name in state:
                return state[name]
        kind, when = (AttributeError, "as it was fitted") if model else (NotFittedError, "yet")
        raise kind(f"This {owner.__name__} has no attribute {name!r} {when}.")

    def __set__(self, twin: Twin, value: Any) -> None:
        twin.__dict__[self._name] = value

    def __delete__(self, twin: Twin) -> None:
        twin.__dict__.pop(self._name, None)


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

    @classmethod
    @functools.cache  # Inspecting the signature would take a sixth of a small fit.
    def _get_param_names(cls) -> list[str]:
        return list(super()._get_param_names())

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
                known = model.stated.dtypes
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
        own, state, shown = own or {}, self.__dict__, model.shown
        with turn_of(self):
            for name in self._attributes - own.keys() - shown.keys():
                state.pop(name, None)
            state.update({**shown, **own})
            super()._commit(model)
            names = (*state["_held"][0].values, *self._attributes)
            watched = [own[name] for name in own.keys() & model.fields]
            state["_held"] = DeepSnapshot(state, names, watched), model
        return self

    def __getstate__(self) -> dict[str, Any]:
        with turn_of(self):
            if self.__sklearn_is_fitted__():
                self._following()
                return {
                    k: v for k, v in super().__getstate__().items() if k not in self._attributes
                }
        return super().__getstate__()


class NaiveTwin(Twin):
    """One that takes weights and batches. scikit-learn's docstrings describe the methods."""

    class_count_ = Attribute()

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._validate_params()
        return self._commit(self._family.fit(self._arguments(), X, y, sample_weight))

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        with turn_of(self):
            if self.__sklearn_is_fitted__():
                before = self._under_own_arguments(self._current())
                classes = fixed_classes(before.backend, classes, before.schema.classes)
                model = before.update(X, y, sample_weight)
            else:
                self._validate_params()
                model = self._family.of_batch(self._arguments(), X, y, sample_weight, whole=True)
                classes = fixed_classes(model.backend, classes, None)
            if model.schema.classes is not classes:
                positions_among(classes, model.schema.classes)  # It refuses any other.
                model = model.with_classes(classes).with_schema(classes=classes)
            return self._commit(model.checked())

    def _can_stream(self) -> bool:
        return True

    def _model_of_batch(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        self._validate_params()
        return super()._model_of_batch(X, y, sample_weight)


class DiscriminantTwin(Twin):
    """One that needs all its rows at once."""

    covariance_ = Attribute()
    means_ = Attribute()
    priors_ = Attribute()
    scalings_ = Attribute()

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._validate_params()
        original = getattr(discriminant_analysis, self._family.estimator)
        return self._commit(self._family.fit(self._arguments(), X, y, original=original))
