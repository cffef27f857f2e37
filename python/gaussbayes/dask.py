"""Fitting and predicting on Dask arrays and frames. This needs the ``dask`` extra."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ._estimators.base import Classifier
from ._estimators.batches import adopt, blank_of
from ._estimators.streaming import StreamingClassifier
from ._inputs.labels import as_weights, encode_labels, unite_classes
from ._inputs.schema import column_labels, may_be_lists
from ._support import Array, columns_for, require
from ._trained.model import TrainedModel, trained_model

dask = require("dask", extra="dask")
da = require("dask.array", extra="dask")

__all__ = ["fit", "predict", "predict_proba"]

_Estimator = TypeVar("_Estimator", bound=StreamingClassifier)

_FAN_IN = 4  # How many models one task merges.


def fit(estimator: _Estimator, X: Any, y: Any, sample_weight: Any = None) -> _Estimator:
    """Fit an estimator by merging the statistics of each partition, in a tree.

    The result equals ``estimator.fit`` on all the rows, to rounding. A call that fails leaves the
    estimator as it was.

    Parameters
    ----------
    estimator : estimator
        `GaussianBayesClassifier`, or any naive Bayes classifier of this package.
    X : Dask array or Dask DataFrame of shape (n_rows, n_features)
        The training rows. A partition may be empty or lack classes.
    y : Dask array, Dask Series or array-like of shape (n_rows,)
        Their labels, matched by position.
    sample_weight : Dask array, Dask Series or array-like of shape (n_rows,), optional
        How many times each row counts.

    Returns
    -------
    estimator
        The one that was passed, now fitted.
    """
    if not isinstance(estimator, StreamingClassifier):
        raise TypeError(
            f"{type(estimator).__name__} has no statistics that can be merged. Use "
            "gaussbayes.GaussianBayesClassifier, which is QDA, or LDA with shared_cov=True."
        )
    partitions = _partitions(_as_rows(X), y, sample_weight)
    blank = _node(blank_of(estimator, n_jobs=_threads(estimator.n_jobs)))
    return adopt(estimator, _accumulate(blank, partitions))


def predict(estimator: Classifier | TrainedModel, X: Any) -> Any:
    """Return the class of each row, lazily and partition by partition.

    Parameters
    ----------
    estimator : estimator or TrainedModel
        Any fitted classifier of this package. Later changes to it do not affect the result.
    X : Dask array or Dask DataFrame of shape (n_rows, n_features)
        The rows to classify.

    Returns
    -------
    Dask array or Dask Series of shape (n_rows,)
        Partitioned like X. A Series has X's index and the name ``"prediction"``.
    """
    X, model = _matched(estimator, _as_rows(X))
    return _map(X, model, "predict", np.empty(0, model.classes_.dtype))


def predict_proba(estimator: Classifier | TrainedModel, X: Any) -> Any:
    """Return the posterior probability of each class, lazily and partition by partition.

    Parameters
    ----------
    estimator : estimator or TrainedModel
        Any fitted classifier of this package. Later changes to it do not affect the result.
    X : Dask array or Dask DataFrame of shape (n_rows, n_features)
        The rows to score.

    Returns
    -------
    Dask array or Dask DataFrame of shape (n_rows, n_classes)
        Partitioned like X. A DataFrame has X's index, and ``classes_`` as its columns.
    """
    X, model = _matched(estimator, _as_rows(X))
    dtypes = list(X.dtypes) if _is_frame(X) and X.ndim == 2 else [X.dtype]
    dtypes = [getattr(dtype, "subtype", dtype) for dtype in dtypes]  # Of a sparse column's cells.
    is_single = all(dtype.kind == "f" and dtype.itemsize <= 4 for dtype in dtypes)
    dtype = trained_model(model)._result_type(np.empty(0, np.float32 if is_single else np.float64))
    return _map(X, model, "predict_proba", np.empty((0, len(model.classes_)), dtype))


# Partitions.


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "map_partitions")


def _as_rows(X: Any) -> Any:
    """Return X with whole rows in each partition."""
    if not (isinstance(X, da.Array) or _is_frame(X)):
        raise TypeError(
            f"X must be a Dask array or a Dask DataFrame, not {type(X).__name__}. For data in "
            "memory, call the estimator's own methods."
        )
    if X.ndim != 2 and not (_is_frame(X) and X.dtype.kind == "O"):  # A series may hold lists.
        raise ValueError(f"X must have 2 dimensions, not {X.ndim}.")
    return X if _is_frame(X) or X.numblocks[1] == 1 else X.rechunk({1: -1})


def _parts(collection: Any) -> list[Any]:
    # Optimised one by one, X and y would each be read anew, and might be cut or shuffled otherwise.
    parts = collection.to_delayed(optimize_graph=False)
    return list(parts if _is_frame(collection) else parts.ravel())


def _known_lengths(collection: Any) -> tuple[int, ...] | None:
    is_known = isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
    return collection.chunks[0] if is_known else None


def _lengths(collection: Any) -> tuple[int, ...]:
    """Return the rows in each partition, which may take a pass over the data."""
    known = _known_lengths(collection)
    return known or _compute(*map(dask.delayed(len), _parts(collection)))


def _partitions(X: Any, y: Any, sample_weight: Any) -> list[tuple[Any, ...]]:
    """Return the number, rows, labels and weights of each partition."""
    rows = _parts(X)
    weights = [None] * len(rows)
    if sample_weight is not None:
        weights = _parts_like(X, sample_weight, "sample_weight")
    return list(zip(range(len(rows)), rows, _parts_like(X, y, "y"), weights, strict=True))


def _parts_like(X: Any, vector: Any, name: str) -> list[Any]:
    """Return a vector's parts, cut as X is."""
    if np.ndim(vector) != 1:
        raise ValueError(f"{name} must be a vector with one entry for each row of X.")
    if not dask.is_dask_collection(vector):
        vector = da.from_array(np.asanyarray(vector), chunks=-1, name=False)
    parts, mine, theirs = _parts(vector), _known_lengths(vector), _known_lengths(X)
    if len(parts) == X.npartitions and (mine is None or theirs is None or mine == theirs):
        return parts
    mine, theirs = _lengths(vector), _lengths(X)
    if sum(mine) != sum(theirs):
        raise ValueError(f"X has {sum(theirs):,} rows, but {name} has {sum(mine):,}.")
    blocks = [
        da.from_delayed(
            dask.delayed(np.asanyarray)(part), (length,), np.asarray(vector._meta).dtype
        )
        for part, length in zip(parts, mine, strict=True)
    ]
    return _parts(da.concatenate(blocks).rechunk((theirs,)))


# Tasks. None changes its arguments, since Dask runs a task again when it loses a worker.


def _node(value: Any) -> Any:
    """Return a value as one node of a graph, however many tasks use it."""
    return dask.delayed(value, traverse=False)


def _compute(*nodes: Any) -> tuple[Any, ...]:
    # Optimising would only drop unused tasks, as the schedulers do, in time quadratic in the nodes.
    return tuple(dask.compute(*nodes, optimize_graph=False))


def _threads(n_jobs: int | None) -> int:
    """Return the threads of one task. Dask already runs a task on every core."""
    return max(n_jobs or 1, 1)


@contextlib.contextmanager
def _naming(partition: int) -> Iterator[None]:
    """Say in which partition an error's row numbers count."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In partition {partition}: {error}") from None


def _accumulate(blank: Any, partitions: list[tuple[Any, ...]], classes: Any = None) -> Classifier:
    """Return a model of all the partitions. Each is told of ``classes``, or else of its own."""
    leaves = [dask.delayed(_learn, nout=2)(blank, classes, *partition) for partition in partitions]
    total, *labels = _compute(_tree([leaf[0] for leaf in leaves]), *(leaf[1] for leaf in leaves))
    weightless = {index: found for index, found in enumerate(labels) if found is not None}
    if total is None:
        problem = "sample_weight is zero for every row. Some weight has to be non-zero."
        raise ValueError(problem if weightless else "X has no rows.")
    # Rows without weight cannot start a model. Yet they are checked, and can bring a category or
    # a class, which some estimators have to know of from the start.
    known, node = total.classes_, _node(total)
    for index, found in weightless.items():
        known = unite_classes(known, found)[0]
        node = dask.delayed(_learn_more)(node, None, *partitions[index])
    if len(known) > len(total.classes_):
        return _accumulate(blank, partitions, _node(known))
    return _compute(node)[0] if weightless else total


def _learn(
    blank: Classifier, classes: Array | None, index: int, X: Any, y: Any, weights: Any
) -> tuple[Classifier | None, Array | None]:
    """Return a partition's model, or else its classes if it has rows but no weight."""
    for name, vector in (("y", y), ("sample_weight", weights)):
        if vector is not None and len(vector) != X.shape[0]:
            raise ValueError(
                f"Partition {index} of X has {X.shape[0]:,} rows, and that of {name} has "
                f"{len(vector):,}. Partition them alike."
            )
    if X.shape[0] == 0:
        return None, None
    with _naming(index):
        own = encode_labels(blank._training().backend, y, None)[0]
        weights = as_weights(weights, len(y), allow_all_zero=True)
        if weights is not None and not weights.any():
            return None, own
    return _learn_more(blank, own if classes is None else classes, index, X, y, weights), None


def _learn_more(model: Any, classes: Array | None, index: int, X: Any, y: Any, weights: Any) -> Any:
    with _naming(index):
        return copy.copy(model).partial_fit(X, y, classes, weights)


def _tree(models: list[Any]) -> Any:
    while len(models) > 1:
        starts = range(0, len(models), _FAN_IN)
        models = [dask.delayed(_merge_all)(*models[start : start + _FAN_IN]) for start in starts]
    return models[0]


def _merge_all(*models: StreamingClassifier | None) -> StreamingClassifier | None:
    total = None
    for model in models:
        if model is not None:
            total = copy.copy(model) if total is None else total._merge(model)
    return total


# Prediction.


def _matched(estimator: Classifier | TrainedModel, X: Any) -> tuple[Any, Any]:
    """Return the columns that a model takes, and a copy of it for the tasks, if they suit."""
    if not isinstance(estimator, Classifier | TrainedModel):
        raise TypeError(f"estimator must be a classifier of gaussbayes, not {estimator!r}.")
    trained = trained_model(estimator)
    trained._fit.solved()  # Its errors and warnings reach the caller, and not a worker.
    if isinstance(estimator, Classifier):
        model = copy.copy(estimator).set_params(n_jobs=_threads(estimator.n_jobs))
    else:
        n_jobs = _threads(trained._arguments["n_jobs"])
        model = replace(trained, _arguments={**trained._arguments, "n_jobs": n_jobs})
        if _is_frame(X) and X.ndim == 2 and hasattr(model, "feature_names_in_"):
            wanted = columns_for(model.feature_names_in_, X.columns)
            X = X[wanted] if set(wanted) <= set(X.columns) else X
    _check_columns(trained, X)
    return X, model


def _check_columns(trained: Any, X: Any) -> None:
    """Raise unless X suits the model. The length of lists is unknown until a partition is read."""
    if X.ndim == 1:
        return
    is_named = _is_frame(X) and all(isinstance(name, str) for name in X.columns)
    names = np.array(X.columns, object) if is_named else None
    if names is None or trained._schema.feature_names is None:
        has_objects = _is_frame(X) and any(dtype.kind == "O" for dtype in X.dtypes)
        is_open = has_objects and X.shape[1] < trained.n_features_in_
    else:
        is_open = may_be_lists(trained._schema, X.shape[1], names)
    if not is_open:
        trained._check_features(X.shape[1], names, column_labels(X))


def _map(X: Any, model: Any, method: str, empty: Array) -> Any:
    """Apply a method to each partition. ``empty`` is its result for no rows."""
    if _is_frame(X):
        meta = _labelled(empty, X._meta.index, model.classes_)
        return X.map_partitions(_score_frame, _node(model), method, _node(empty), meta=meta)
    return X.map_blocks(
        _score_block,
        _node(model),
        method,
        _node(empty),
        drop_axis=1 if empty.ndim == 1 else None,
        chunks=(X.chunks[0], *((width,) for width in empty.shape[1:])),
        meta=empty,
    )


def _score_block(
    X: Any, model: Any, method: str, empty: Array, block_id: Sequence[int] = (0,)
) -> Array:
    if X.shape[0] == 0:
        return empty
    with _naming(block_id[0]):
        return np.asarray(getattr(model, method)(X), empty.dtype)


def _score_frame(X: Any, model: Any, method: str, empty: Array, partition_info: Any) -> Any:
    values = _score_block(X, model, method, empty, [partition_info["number"]])
    return _labelled(values, X.index, model.classes_)


def _labelled(values: Array, index: Any, classes: Array) -> Any:
    import pandas as pd

    if values.ndim == 2:
        return pd.DataFrame(values, index, columns=classes)
    # Inferred from all the classes, the type is the same for every partition, even an empty one.
    return pd.Series(values, index, dtype=pd.Series(classes).dtype, name="prediction")
