"""Estimators in model files."""

from __future__ import annotations

import os
from typing import Any

import sklearn.covariance

import gaussbayes

from .. import _storage
from .._storage.records import RECORDS, Record
from .._support import atomic_write, public
from .._trained.loading import model_type_of
from .sklearn_private import REQUESTS, plain_requests, restore_requests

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


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator to ``path``, which is left as it was if that fails."""
    name, state = type(estimator).__name__, estimator.__getstate__()
    if type(estimator) is not getattr(gaussbayes, name, None):
        raise TypeError(
            f"Model files hold only gaussbayes' own estimators, and {name} is not one. Pickle it."
        )
    if REQUESTS in state:
        state[REQUESTS] = plain_requests(state[REQUESTS])
    with atomic_write(path) as file:
        _storage.write(file, name, state, _RECORDS)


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
    model_type_of(name)  # Raises unless the name is an estimator's.
    kind, requests = getattr(gaussbayes, name), state.pop(REQUESTS, None)
    if hiding := [key for key in state if hasattr(kind, key) or key == "_trained"]:
        raise ValueError(f"It would replace {name}.{hiding[0]}.")
    estimator = kind()  # An argument that is newer than the file keeps its default.
    estimator.__setstate__(state)
    if requests is not None:
        restore_requests(estimator, requests)
    return estimator
