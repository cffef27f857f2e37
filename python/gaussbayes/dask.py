"""Fitting and predicting on Dask arrays and frames. This needs the ``dask`` extra."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from ._batches import Batch, Learner
from ._inputs.schema import Schema, column_labels, may_be_lists
from ._models.base import Model
from ._scoring import TrainedModel, model_of
from ._support import Array, columns_for, require, spans

dask = require("dask", extra="dask")
da = require("dask.array", extra="dask")

__all__ = ["fit", "predict", "predict_proba"]

_Estimator = TypeVar("_Estimator")

_FAN_IN = 4  # How many learners one task merges.


def fit(estimator: _Estimator, X: Any, y: Any, sample_weight: Any = None) -> _Estimator:
    """Fit an estimator by merging the statistics of each partition, in a tree.

    The result equals ``estimator.fit`` on all the rows, to rounding. A call that fails leaves the
    estimator as it was. An estimator that needs its rows in memory gets a seeded sample, if there
    are very many.

    Parameters
    ----------
    estimator : estimator
        Any classifier of this package, except the two discriminant twins.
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
    from sklearn.base import clone

    _learner(estimator, 0)  # What it refuses is refused here, and not on a worker.
    learner: Any = estimator
    blank = _node(clone(learner).set_params(n_jobs=_threads(learner.n_jobs)))
    nodes = [dask.delayed(_learn)(blank, *each) for each in _partitions(X, y, sample_weight)]
    while len(nodes) > 1:
        nodes = [dask.delayed(Learner.merged)(*nodes[span]) for span in spans(len(nodes), _FAN_IN)]
    return _compute(nodes[0])[0].teach(estimator)


def predict(estimator: Any, X: Any) -> Any:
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
    return _map(X, model, "predict", np.empty(0, model.schema.classes.dtype))


def predict_proba(estimator: Any, X: Any) -> Any:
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
    dtype = model.result_type(np.empty(0, np.float32 if is_single else np.float64))
    return _map(X, model, "predict_proba", np.empty((0, len(model.schema.classes)), dtype))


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
    rows = _parts(X := _as_rows(X))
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


def _learner(estimator: Any, partition: int) -> Learner:
    """Rows leave their workers only for an estimator that never streams."""
    streams = hasattr(type(estimator), "_can_stream") and estimator._can_stream()
    return Learner(estimator, sample=not streams, seed=partition)


def _learn(estimator: Any, index: int, X: Any, y: Any, weights: Any) -> Learner:
    for name, vector in (("y", y), ("sample_weight", weights)):
        if vector is not None and len(vector) != X.shape[0]:
            raise ValueError(
                f"Partition {index} of X has {X.shape[0]:,} rows, and that of {name} has "
                f"{len(vector):,}. Partition them alike."
            )
    learner = _learner(estimator, index)
    with _naming(index):
        learner.add(Batch(X, y, weights))
    return learner


# Prediction.


def _matched(estimator: Any, X: Any) -> tuple[Any, Model]:
    """Return the columns that a model takes, if they suit it, and the model for the tasks."""
    model = model_of(estimator).solved()  # Its errors reach the caller, and not a worker.
    schema, names = model.schema, None
    if _is_frame(X) and X.ndim == 2 and all(isinstance(name, str) for name in X.columns):
        if schema.feature_names is not None:
            wanted = columns_for(schema.feature_names, X.columns)
            X = X[wanted] if set(wanted) <= set(X.columns) else X
        names = np.array(X.columns, object)
    if X.ndim == 2 and not _may_hold_lists(schema, X, names):
        schema.check(model.estimator, X.shape[1], names, column_labels(X))
    return X, model.with_params(n_jobs=_threads(model.arguments["n_jobs"]))


def _may_hold_lists(schema: Schema, X: Any, names: Array | None) -> bool:
    """Return whether lists, whose length only a partition shows, could give the features."""
    if names is not None and schema.feature_names is not None:
        return may_be_lists(schema, X.shape[1], names)
    has_objects = _is_frame(X) and any(dtype.kind == "O" for dtype in X.dtypes)
    return has_objects and X.shape[1] < schema.n_features


def _map(X: Any, model: Model, method: str, empty: Array) -> Any:
    """Apply a method to each partition. ``empty`` is its result for no rows."""
    if _is_frame(X):
        meta = _labelled(empty, X._meta.index, model.schema.classes)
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
    X: Any, model: Model, method: str, empty: Array, block_id: Sequence[int] = (0,)
) -> Array:
    if X.shape[0] == 0:
        return empty
    with _naming(block_id[0]):
        return np.asarray(getattr(TrainedModel(model), method)(X), empty.dtype)


def _score_frame(X: Any, model: Model, method: str, empty: Array, partition_info: Any) -> Any:
    values = _score_block(X, model, method, empty, [partition_info["number"]])
    return _labelled(values, X.index, model.schema.classes)


def _labelled(values: Array, index: Any, classes: Array) -> Any:
    import pandas as pd

    if values.ndim == 2:
        return pd.DataFrame(values, index, columns=classes)
    # Inferred from all the classes, the type is the same for every partition, even an empty one.
    return pd.Series(values, index, dtype=pd.Series(classes).dtype, name="prediction")
