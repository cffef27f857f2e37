"""What the twins share: attributes that can be changed, and conversion."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from ..._inputs.schema import Schema
from ..._model.sklearn_rules.fit import TwinFit, as_values
from ..._support import Floats, turn_of
from ..base import Classifier
from ..sklearn_private import ESTIMATOR, FRACTION, NOT_NEGATIVE, copy_settings, one_of

DISCRIMINANT_CONSTRAINTS = {
    "covariance_estimator": [None, ESTIMATOR],
    "priors": [None, "array-like"],
    "shrinkage": [None, one_of("auto"), FRACTION],
    "store_covariance": ["boolean"],
    "tol": [NOT_NEGATIVE],
}


class Attribute:
    """A fitted attribute, which the estimator's `TwinFit` holds."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, twin: Twin | None, owner: type) -> Any:
        if twin is None:
            return self
        fit = twin._fitted()
        if self._name not in fit.dtypes and self._name not in fit.exposed:
            raise AttributeError(
                f"This {owner.__name__} has no attribute {self._name!r} with the arguments that it "
                "was fitted with."
            )
        return fit.expose(self._name)

    def __set__(self, twin: Twin, value: Any) -> None:
        if not twin.__sklearn_is_fitted__():
            raise NotFittedError(
                f"{self._name} can be set only on a fitted {type(twin).__name__}. To build a model "
                "from its attributes, set them on scikit-learn's estimator and pass that to "
                "gaussbayes.from_sklearn."
            )
        twin._fitted().assign(self._name, value)


class Twin(Classifier):
    """A classifier that stands in for the scikit-learn estimator of the same name."""

    def _current(self, *, every: bool = False) -> Any:
        """Return the trained model, after the changes that a program has made to attributes."""
        trained = Classifier._current(self)
        if trained._fit.exposed:
            fit = trained._fit.edited(trained._schema, every=every)
            if fit is not trained._fit:
                before, trained = trained, replace(trained, _fit=fit)
                with turn_of(self):
                    if Classifier._current(self) is before:
                        self._commit(trained)
        return trained

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "classes_" and self.__sklearn_is_fitted__():
            value, fit = np.array(value), self._fitted()
            if value.shape != self.classes_.shape:  # Have the next use check the other shapes.
                fit.assign(fit.scored[0], fit.expose(fit.scored[0]))
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            self._current(every=True)
        return super().__getstate__()

    @classmethod
    def _from_sklearn(cls, fitted: Any) -> Self:
        """Return the twin of a fitted estimator. They share nothing."""
        state, fit_type = vars(fitted), cast(type[TwinFit], cls._model_type._fit_type)
        twin = cls(**copy.deepcopy({n: state[n] for n in cls._defaults if n in state}))
        copy_settings(fitted, twin)
        own = [name for name in state if isinstance(getattr(cls, name, None), Attribute)]
        values, dtypes = as_values({name: state[name] for name in own})
        values.update(cls._private_values(fitted))
        first, names = fit_type.scored[0], state.get("feature_names_in_")
        if values.get(first, np.empty(0)).ndim != 2:
            raise ValueError(f"The model lacks its attribute {first}, which is a matrix.")
        names = None if names is None else np.array(names, dtype=object)
        schema = Schema(np.array(fitted.classes_), values[first].shape[1], names)
        training = twin._training()
        fit = fit_type.from_plain({"values": values, "dtypes": dtypes}, training.backend, schema)
        return twin._commit(training.model(schema, fit))

    @classmethod
    def _private_values(cls, fitted: Any) -> dict[str, Floats]:
        """Return what else the fit takes from scikit-learn's estimator."""
        return {}


class DiscriminantTwin(Twin):
    """A twin that needs all its rows at once, and takes no weights.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        By default, the class frequencies.
    covariance_estimator : estimator, optional
        Fitted on each class in turn, to supply its ``covariance_``.

    Attributes
    ----------
    priors_, means_ : ndarrays of shapes (n_classes,) and (n_classes, n_features)
        The priors in use, and the class means.
    """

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
        return self._start(X, y)
