"""What every trained model does: check rows, run its fit on them, and store itself."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _storage
from .._engine import get_backend
from .._engine.backend import Backend
from .._engine.forms import Epilogue
from .._engine.rows import Rows, naming_columns
from .._engine.running import Job, Runner
from .._inputs.labels import accuracy
from .._inputs.rows import as_rows, picked_by_name
from .._inputs.schema import Schema, check_out, column_labels, may_be_lists
from .._model.protocols import Fit, Recipe
from .._stats.arguments import check_count
from .._storage import SCHEMA
from .._storage.records import UNOPENED
from .._support import Array, atomic_write, cached, new_result, public, read_only

_BRIEF_ROWS = 4096
_LABELS = Epilogue.LABELS  # Looking a member up takes a twentieth of a call on one row.
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


@public
@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """A fitted model that scores without scikit-learn, and never changes. `load_model` makes it.

    It has the scoring methods of the estimator that was saved, with the same results. Of a frame
    it takes the columns that it was fitted on, by name.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if it was fitted on a frame with names.
    """

    # A subclass for each estimator supplies these, and its further methods.
    _fit_type: ClassVar[type[Fit]]
    _recipe_type: ClassVar[type[Recipe]]
    _scores_sparse: ClassVar[bool] = False

    _estimator: str
    _arguments: Mapping[str, Any]
    _schema: Schema
    _fit: Fit
    _picks_columns: bool = False  # Whether a frame may have other columns too, and any order.

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return read_only(self._schema.classes)

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self._schema.n_features

    @property
    def feature_names_in_(self) -> Array:
        """The column names. A model that was fitted without any lacks this attribute."""
        if self._schema.feature_names is None:
            raise AttributeError("This model was fitted without feature names.")
        return read_only(self._schema.feature_names)

    @property
    def backend_(self) -> str:
        """The back end in use: ``"native"`` or ``"numpy"``."""
        return self._fit.backend.name

    def __repr__(self) -> str:
        classes, d = self._schema.classes, self._schema.n_features
        return f"<TrainedModel: {self._estimator} of {len(classes)} classes and {d} features>"

    # Rows in, results out.

    @classmethod
    def _read(
        cls, X: Any, backend: Backend, n_jobs: int | None, sparse: bool
    ) -> tuple[Rows, Array | None]:
        """Return X as this family's recipe takes it, and its column names."""
        return as_rows(X, accept_sparse=sparse)

    def _check_features(
        self, n_features: int, names: Array | None, labels: list[str] | None
    ) -> None:
        self._schema.check(self._estimator, n_features, names, labels)

    @cached
    def _plain_width(self) -> int | None:
        """The width of the arrays that need no further check."""
        return self._schema.n_features if self._schema.feature_names is None else None

    def _rows(self, X: Any) -> Rows:
        """Return X as rows that match the fitted features."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub"
        return X if is_plain and X.shape[1] == self._plain_width else self._checked(X)

    def _checked(self, X: Any) -> Rows:
        fitted, n_jobs = self._schema.feature_names, self._arguments["n_jobs"]
        if self._picks_columns and fitted is not None:
            X = picked_by_name(X, fitted.tolist())
        rows, names = self._read(X, self._fit.backend, n_jobs, self._scores_sparse)
        if not rows.shape[0] and may_be_lists(self._schema, rows.shape[1], names):
            return np.empty((0, self._schema.n_features))
        self._check_features(rows.shape[1], names, column_labels(X))
        return rows

    def _result_type(self, X: Rows) -> type:
        """Return the dtype of the results for X. float32 also welcomes float32 arithmetic."""
        return np.float64

    def _run(
        self, model: Runner, epilogue: Epilogue, X: Rows, values: Array | None, labels: Array | None
    ) -> None:
        """Fill the outputs of an epilogue."""
        model, single = model.for_rows(X), self._result_type(X) is np.float32
        names, n_jobs = None if labels is None else self._schema.classes, self._arguments["n_jobs"]
        if (n := X.shape[0]) > 1 and epilogue is _LABELS:  # Screens change no label.
            single = single or model.repays_screens(X)
        # A few plain rows nearly always score at the first attempt, with no more ado.
        if (
            0 < n <= _BRIEF_ROWS
            and (names is None or not names.dtype.hasobject)
            and model.scorer(epilogue, single)(epilogue, X, values, labels, names, n_jobs) is None
        ):
            return
        with naming_columns(self._schema.feature_names):
            model.run(Job(epilogue, values, labels, names, n_jobs), X, single)

    def _values(
        self,
        model: Runner,
        epilogue: Epilogue,
        X: Rows,
        width: int | None = None,
        out: Array | None = None,
    ) -> Array:
        """Return an epilogue's values: (n, width), or (n,) without a width."""
        shape = (X.shape[0],) if width is None else (X.shape[0], width)
        if out is None:
            out = new_result(shape, self._result_type(X))
        else:
            check_out(out, shape, _FLOATS, X)
        self._run(model, epilogue, X, out, None)
        return out

    def _each_class(
        self, model: Runner, epilogue: Epilogue, X: ArrayLike, out: Array | None = None
    ) -> Array:
        return self._values(model, epilogue, self._rows(X), len(self._schema.classes), out)

    def predict(self, X: ArrayLike, *, out: Array | None = None) -> Array:
        """Return the class of each row: the likeliest, with ties going to the first.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to classify.
        out : ndarray of shape (n_rows,), optional
            Where to write the labels. It has the dtype of ``classes_``.

        Returns
        -------
        ndarray of shape (n_rows,)
            Entries of ``classes_``.
        """
        rows, classes = self._rows(X), self._schema.classes
        if out is None:
            out = new_result((rows.shape[0],), classes.dtype)
        else:
            check_out(out, rows.shape[:1], (classes.dtype,), rows)
        self._run(self._fit.posterior_model, _LABELS, rows, None, out)
        return out

    def predict_proba(self, X: ArrayLike, *, out: Array | None = None) -> Array:
        """Return the posterior probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score.
        out : float32 or float64 ndarray of shape (n_rows, n_classes), optional
            Where to write the result.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Rows that sum to 1, in the order of ``classes_``.
        """
        return self._each_class(self._fit.posterior_model, Epilogue.PROBABILITIES, X, out)

    def predict_log_proba(self, X: ArrayLike, *, out: Array | None = None) -> Array:
        """Return the log posterior of each class, at its true size however small.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score.
        out : float32 or float64 ndarray of shape (n_rows, n_classes), optional
            Where to write the result.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``.
        """
        return self._each_class(self._fit.posterior_model, Epilogue.LOG_PROBABILITIES, X, out)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the rows whose label is predicted rightly.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to classify.
        y : array-like of shape (n_rows,)
            Their true labels.
        sample_weight : array-like of shape (n_rows,), optional
            How many times each row counts.

        Returns
        -------
        float
        """
        return accuracy(self._fit.backend, self.predict(X), y, sample_weight)

    # Storage.

    @classmethod
    def _format(cls, arguments: Mapping[str, Any], fit: Fit | None) -> int:
        """Return the oldest format whose readers would not misread the arguments or the fit."""
        return 1 if fit is None else fit.format_version

    def _write(self, file: BinaryIO) -> None:
        fitted = {**schema_attributes(self._schema), "_fit": self._fit.to_plain()}
        state = {**self._arguments, **fitted, "_format": self._format(self._arguments, self._fit)}
        _storage.write(file, self._estimator, state, UNOPENED)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file again. It replaces ``path`` only once it is complete.

        Parameters
        ----------
        path : str or path-like
            Where to write.
        """
        with atomic_write(path) as file:
            self._write(file)


class JointModel(TrainedModel):
    """A model that knows the density of the rows, and not only the posteriors."""

    def predict_joint_log_proba(self, X: ArrayLike, *, out: Array | None = None) -> Array:
        """Return log p(x, class), with every constant.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score.
        out : float32 or float64 ndarray of shape (n_rows, n_classes), optional
            Where to write the result.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``.
        """
        return self._each_class(self._fit.density_model, Epilogue.LOG_JOINT, X, out)


class RankingModel(JointModel):
    """One that ranks the classes too, which scikit-learn's classes do not."""

    def predict_top_k(self, X: ArrayLike, k: int) -> tuple[Array, Array]:
        """Return the k likeliest classes of each row, best first. ``costs`` plays no part.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to classify.
        k : int
            From 1 to the number of classes.

        Returns
        -------
        labels, probabilities : ndarrays of shape (n_rows, k)
        """
        rows, classes = self._rows(X), self._schema.classes
        if check_count("k", k) > len(classes):
            raise ValueError(f"k is {k}, but there are only {len(classes)} classes.")
        shape = (rows.shape[0], int(k))
        labels = new_result(shape, classes.dtype)
        shares = new_result(shape, self._result_type(rows))
        self._run(self._fit.posterior_model, Epilogue.TOP_K, rows, shares, labels)
        return labels, shares


def trained_model(model: Any) -> Any:
    """Return a `TrainedModel` as it is, or the one that a fitted estimator holds now."""
    if isinstance(model, TrainedModel):
        return model
    if isinstance(model, type) or not hasattr(model, "_current"):
        given = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise TypeError(
            f"The model must be a fitted estimator of gaussbayes or a TrainedModel, not {given}. "
            "gaussbayes.from_sklearn converts scikit-learn's, and load_model opens a file."
        )
    return model._current()


def schema_attributes(schema: Schema) -> dict[str, Any]:
    """Return a schema as an estimator's attributes, without those that it lacks."""
    return {name: part for name, part in zip(SCHEMA, schema, strict=True) if part is not None}


def schema_of(attributes: Mapping[str, Any]) -> Schema:
    """Return the schema that such attributes stand for."""
    return Schema(*(attributes[name] for name in SCHEMA[:2]), *map(attributes.get, SCHEMA[2:]))


def restored_fit(fit_type: type[Fit], state: Mapping[str, Any]) -> Fit:
    """Rebuild a stored fit. It opens also on a machine without the extension that it asked for."""
    try:
        backend = get_backend(state["backend"], state["n_jobs"])
    except ImportError:
        backend = get_backend("auto", state["n_jobs"])
    return fit_type.from_plain(state["_fit"], backend, schema_of(state))
