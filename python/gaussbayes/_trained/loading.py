"""From a model file to a trained model."""

from __future__ import annotations

import copyreg
import importlib
import io
import os
from typing import Any

from .. import _storage
from .._storage.records import UNOPENED
from .._support import public
from .model import TrainedModel, restored_fit, schema_of

# For each estimator, the module and the class of its trained model. A file imports only its own.
_MODEL_TYPES = {
    "BernoulliNB": (".twins", "TrainedBernoulli"),
    "CategoricalNB": (".twins", "TrainedCategorical"),
    "ComplementNB": (".twins", "TrainedComplement"),
    "GaussianBayesClassifier": (".gaussian", "TrainedGaussian"),
    "GaussianMixtureClassifier": (".mixture", "TrainedMixture"),
    "GaussianNB": (".twins", "TrainedNaive"),
    "LinearDiscriminantAnalysis": (".twins", "TrainedLinear"),
    "MixedNB": (".mixed", "TrainedMixed"),
    "MultinomialNB": (".twins", "TrainedMultinomial"),
    "QuadraticDiscriminantAnalysis": (".twins", "TrainedQuadratic"),
}


def model_type_of(estimator: str) -> type[TrainedModel]:
    """Return the trained model of the estimator that a file names."""
    if estimator not in _MODEL_TYPES:
        raise ValueError(f"This release of gaussbayes has no estimator {estimator!r}.")
    module, name = _MODEL_TYPES[estimator]
    return getattr(importlib.import_module(module, __package__), name)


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
    model_type = model_type_of(estimator)
    if state.get("_fit") is None:
        raise ValueError(f"It holds a {estimator} that has not been fitted.")
    copyreg.pickle(model_type, _as_model_file)
    fit = restored_fit(model_type._fit_type, state)
    arguments = {key: value for key, value in state.items() if key not in _storage.FITTED}
    return model_type(estimator, arguments, schema_of(state), fit, _picks_columns=True)


def _as_model_file(model: TrainedModel) -> tuple[Any, tuple[io.BytesIO]]:
    """Pickle a model as its file, so that the pickle names nothing but `load_model`."""
    model._write(file := io.BytesIO())
    return load_model, (io.BytesIO(file.getvalue()),)
