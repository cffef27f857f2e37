"""The public scoring methods, for estimators and trained models alike. It needs no scikit-learn."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, TypeVar, cast

from numpy.typing import ArrayLike

from . import _storage
from ._engine.forms import Epilogue
from ._engine.rows import naming_columns
from ._inputs.labels import accuracy
from ._inputs.schema import check_out
from ._models import family_of
from ._models.base import Model
from ._models.density import Classification
from ._stats.arguments import as_generator, check_choice, check_count, check_flag, check_fraction
from ._stats.calibration import Calibration, estimate_priors
from ._storage.values import UNOPENED
from ._support import Array, Floats, atomic_write, new_result, public, read_only, require_memory

if TYPE_CHECKING:
    from ._stats.summary import Summary

_Method = TypeVar("_Method", bound=Callable[..., Any])
# Looking a member up takes a twentieth of a call on one row.
_LABELS, _PROBABILITIES = Epilogue.LABELS, Epilogue.PROBABILITIES


class _Optional:
    """A method that exists only where the model offers it."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, holder: Scoring | None, kind: type[Scoring]) -> Any:
        name = self._method.__name__
        is_listed = kind._family is None or name in kind._family.methods
        if not (is_listed and (holder is None or holder._offers(name))):
            raise AttributeError(f"This {kind.__name__} has no method {name!r}.")
        return self._method.__get__(holder, kind)


def optional(method: _Method) -> _Method:
    """Make a method exist only where the model's family lists it."""
    return cast(_Method, _Optional(method))


class Scoring:
    """Every way to score rows. Each call takes the `_current` model once, and sees no other."""

    _family: ClassVar[Any] = None  # The class of its model, if that is always the same.
    #: Whether a frame may have other columns too, and any order.
    _picks_columns: ClassVar[bool] = False

    def _current(self) -> Any:
        """Return the `Model`."""
        raise NotImplementedError

    def _offers(self, method: str) -> bool:
        return bool(self._family.offers(method, vars(self)))

    def _rows(self, X: Any) -> tuple[Any, Any]:
        model = self._current()
        return model, model.rows(X, self._picks_columns)

    @property
    def backend_(self) -> str:
        """The back end in use: ``"native"`` or ``"numpy"``."""
        return str(self._current().backend.name)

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
        model = self._current()
        rows, classes = model.rows(X, self._picks_columns), model.schema.classes
        if out is None:
            out = new_result((rows.shape[0],), classes.dtype)
        else:
            check_out(out, rows.shape[:1], (classes.dtype,), rows)
        model.run(model.posterior, _LABELS, rows, None, out)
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
        model = self._current()
        rows, K = model.rows(X, self._picks_columns), len(model.schema.classes)
        return model.values(model.posterior, _PROBABILITIES, rows, K, out)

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
        model, rows = self._rows(X)
        K = len(model.schema.classes)
        return model.values(model.posterior, Epilogue.LOG_PROBABILITIES, rows, K, out)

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
        model = self._current()
        return accuracy(model.backend, model.schema.classes, self.predict(X), y, sample_weight)

    @optional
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
        model, rows = self._rows(X)
        return model.values(model.density, Epilogue.LOG_JOINT, rows, len(model.schema.classes), out)

    @optional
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
        model, rows = self._rows(X)
        classes = model.schema.classes
        if check_count("k", k) > len(classes):
            raise ValueError(f"k is {k}, but there are only {len(classes)} classes.")
        shape = (rows.shape[0], int(k))
        labels, shares = (
            new_result(shape, classes.dtype),
            new_result(shape, model.result_type(rows)),
        )
        model.run(model.posterior, Epilogue.TOP_K, rows, shares, labels)
        return labels, shares

    @optional
    def decision_function(self, X: ArrayLike) -> Array:
        """Return the log joint, or ``X @ coef_.T + intercept_`` for shared Gaussians.

        It is not tempered.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            For two classes, the score of the second less that of the first.
        """
        model, rows = self._rows(X)
        return model.decision_function(rows)

    @optional
    def transform(self, X: ArrayLike) -> Any:
        """Return Fisher's scores: centred, with unit covariance within the classes.

        Only a model with a shared full covariance has this method.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to project.

        Returns
        -------
        ndarray of shape (n_rows, min(rank, n_classes - 1, n_features))
        """
        model, rows = self._rows(X)
        return model.transform(rows)

    # Densities and distances.

    @optional
    def mahalanobis(self, X: ArrayLike, relative: bool = False) -> Array:
        """Return the squared Mahalanobis distance from each row to each class.

        For a mixture, that is the distance to the nearest of the class's components.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to measure.
        relative : bool, default=False
            Subtract the squared distance to one Gaussian fitted to all the training rows.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        (model, rows), relative = self._rows(X), check_flag("relative", relative)
        distances = model.values(model.distances, Epilogue.RAW, rows, len(model.schema.classes))
        if relative:
            distances -= model.values(model.background, Epilogue.RAW, rows, 1)
        return distances

    @optional
    def score_samples(self, X: ArrayLike) -> Array:
        """Return log p(x), the density of the mixture of all classes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        model, rows = self._rows(X)
        return model.values(model.density, Epilogue.LOG_DENSITY, rows)

    @optional
    def classify(
        self, X: ArrayLike, reject: float | None = None, *, by: str = "distance"
    ) -> Classification:
        """Return each row's label with the evidence for it, and no array of n_rows x n_classes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to classify.
        reject : float, optional
            The share of ordinary rows to refuse, as the farthest from their class. It needs a
            calibration that still describes the model, from at least 1 / ``reject`` rows. A row
            with no features is refused too.
        by : {"distance", "relative", "chi2"}, default="distance"
            Which of the distances of `mahalanobis` decides. ``"chi2"`` needs no calibration: it
            takes the classes for Gaussian, as a model from ``from_parameters`` always may.

        Returns
        -------
        named tuple of ndarrays of shape (n_rows,)
            ``label``; its ``probability``; the squared ``mahalanobis`` distance to it; the row's
            ``log_density``; and whether the row is ``accepted``.
        """
        model, rows = self._rows(X)
        share = None if reject is None else check_fraction("reject", reject, "None or ")
        check_choice("by", by, "distance", "relative", "chi2")
        with naming_columns(model.schema.feature_names):
            return model.classify(rows, share, by)

    @optional
    def sample(self, n: int, random_state: Any = None) -> tuple[Floats, Array]:
        """Draw rows from the model.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int, Generator or RandomState, optional
            The source of randomness.

        Returns
        -------
        X : ndarray of shape (n, n_features)
        y : ndarray of shape (n,)
        """
        model, generator = self._current(), as_generator(random_state)
        n = check_count("n", n, least=0)
        require_memory(24.0 * n * model.schema.n_features, f"A sample of {n:,} rows", "Draw fewer.")
        return model.sample(n, generator)

    @optional
    def leave_one_out(self, X: ArrayLike, y: ArrayLike) -> Array:
        """Return each training row's posteriors from the fit without it, in closed form.

        The priors, the ridge and the pooling stay as fitted. A row that the fit left out for its
        gaps gets its ordinary posteriors. Where the default covariance shrinks, as it does below
        six rows a feature, each row takes a whole fit, up to about a minute for all.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            All the rows that the model was fitted on, in any order.
        y : array-like of shape (n_rows,)
            Their labels.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)

        Raises
        ------
        ValueError
            With weights, a given shrinkage, a reduced rank, a pseudo-inverse, Student-t densities
            or a class of one row. Without the default covariance, also if a row is all the spread
            that its class has.
        """
        model = self._current()
        rows = model.rows(X, self._picks_columns)
        sample = model.labelled(rows, y, None, "leave_one_out needs the training rows")
        with naming_columns(model.schema.feature_names):
            return model.leave_one_out(sample).astype(model.result_type(rows), copy=False)

    @optional
    def discriminants(self) -> tuple[Floats, Floats, Floats]:
        """Return the terms of each class's discriminant, ``x' W x + w' x + w0``.

        That is the log joint without its term in 2 pi.

        Returns
        -------
        W : ndarray of shape (n_classes, n_features, n_features)
            A read-only view, since a shared covariance has just one.
        w : ndarray of shape (n_classes, n_features)
        w0 : ndarray of shape (n_classes,)
        """
        model = self._current()
        model.covariance_with_room()
        return model.density.gaussians.discriminants()

    def summary(self) -> Summary:
        """Return a report of the model, from its stored moments. Print it, or read its fields.

        Returns
        -------
        Summary
            The classes. For Gaussian ones also their means, the regularisation, the tests ``wilks``
            and ``box_m``, the ``separability`` of each pair, and any Fisher coefficients.
        """
        return self._current().described()

    # Calibration.

    def _calibration(self) -> Calibration:
        if not self._offers("estimate_priors"):
            raise AttributeError(f"This {type(self).__name__} cannot be calibrated.")
        return self._current().calibration

    @property
    def temperature_(self) -> float:
        """The posteriors are softmax(log joint / ``temperature_``). It is 1 before calibration."""
        return self._calibration().temperature

    @property
    def df_(self) -> float | None:
        """The degrees of freedom of the Student-t densities, or None for Gaussian ones."""
        return self._calibration().df

    @optional
    def estimate_priors(self, X: ArrayLike) -> Floats:
        """Estimate the share of each class among unlabelled rows, for ``refit(priors=...)``.

        The classes have to look as they did in training, and the model should be calibrated.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows. Of very many, a seeded sample is used.

        Returns
        -------
        ndarray of shape (n_classes,)
            In the order of ``classes_``. A class whose prior is 0 keeps it.
        """
        model, rows = self._rows(X)
        n_jobs = model.arguments["n_jobs"]
        with naming_columns(model.schema.feature_names):
            return estimate_priors(model.posterior, model.priors, model.calibration, rows, n_jobs)


@public
class TrainedModel(Scoring):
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

    _picks_columns = True

    def __init__(self, _model: Model) -> None:
        self._model = _model

    def _current(self) -> Model:
        return self._model

    def _offers(self, method: str) -> bool:
        return self._model.offers(method, self._model.arguments)

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if hasattr(self, name)]

    def __repr__(self) -> str:
        K, d = len(self.classes_), self.n_features_in_
        return f"<TrainedModel: {self._model.estimator} of {K} classes and {d} features>"

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return read_only(self._model.schema.classes)

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self._model.schema.n_features

    @property
    def feature_names_in_(self) -> Array:
        """The column names. A model that was fitted without any lacks this attribute."""
        if self._model.schema.feature_names is None:
            raise AttributeError("This model was fitted without feature names.")
        return read_only(self._model.schema.feature_names)

    def _write(self, file: BinaryIO) -> None:
        state = {**self._model.arguments, **_storage.fitted_state(self._model)}
        _storage.write(file, self._model.estimator, state, UNOPENED)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file again. It replaces ``path`` only once it is complete.

        Parameters
        ----------
        path : str or path-like
            Where to write.
        """
        with atomic_write(path) as file:
            self._write(file)

    def __reduce__(self) -> tuple[Any, tuple[io.BytesIO]]:
        """Pickle the model as its file, so that the pickle names nothing but `load_model`."""
        self._write(file := io.BytesIO())
        return load_model, (io.BytesIO(file.getvalue()),)


def model_of(holder: Any) -> Any:
    """Return the `Model` that a fitted estimator or a `TrainedModel` holds now."""
    if not isinstance(holder, Scoring):
        given = (
            f"the class {holder.__name__}" if isinstance(holder, type) else type(holder).__name__
        )
        raise TypeError(
            f"The model must be a fitted estimator of gaussbayes or a TrainedModel, not {given}. "
            "gaussbayes.from_sklearn converts scikit-learn's, and load_model opens a file."
        )
    return holder._current()


@public
def load_model(path: str | os.PathLike[str] | io.BytesIO) -> Any:
    """Open a model file for scoring, without importing scikit-learn or pandas.

    Parameters
    ----------
    path : str, path-like or io.BytesIO
        The model file, or its bytes.

    Returns
    -------
    TrainedModel
        With the scoring methods of the estimator that was saved. `load` returns that estimator.

    Raises
    ------
    ValueError
        For a file that `load` refuses, or an estimator that was saved before it was fitted.

    Examples
    --------
    >>> import gaussbayes
    >>> gaussbayes.GaussianNB().fit([[0], [1], [5], [7]], list("aabb")).save("letters.model")
    >>> gaussbayes.load_model("letters.model").predict([[6]]).tolist()
    ['b']
    """
    if isinstance(path, io.BytesIO):
        return _storage.read(io.BytesIO(path.getvalue()), "these bytes", UNOPENED, _rebuild)
    with open(path, "rb") as file:
        return _storage.read(file, os.fsdecode(path), UNOPENED, _rebuild)


def _rebuild(estimator: str, state: dict[str, Any]) -> TrainedModel:
    family = family_of(estimator)
    if state.get("_fit") is None:
        raise ValueError(f"It holds a {estimator} that has not been fitted.")
    model = _storage.model_from(family, state)
    return TrainedModel(model.with_params(**state.get("_changes", {})).checked())
