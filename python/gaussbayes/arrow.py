"""Fitting and predicting on tables, queries and datasets. This needs the ``arrow`` extra."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from ._inputs.schema import missing_label
from ._support import column_of, columns_for, listed
from ._tables import pyarrow as pa
from ._tables import results
from ._tables.streams import as_stream, feature_names, numbered_batches
from ._trained.model import TrainedModel, trained_model
from ._trained.variants import with_feature_names

__all__ = ["fit", "predict"]

_Estimator = TypeVar("_Estimator")


def fit(
    estimator: _Estimator, source: Any, target: str, features: Sequence[str] | None = None
) -> _Estimator:
    """Fit an estimator on a table, a query or a dataset, in one pass.

    The result equals ``estimator.fit`` on all the rows, to rounding. Memory does not grow with the
    rows, unless the estimator needs them all at once. A call that fails leaves it as it was.

    Parameters
    ----------
    estimator : estimator
        Any classifier of this package.
    source : table, query or dataset
        Anything with ``__arrow_c_stream__``, a pyarrow dataset, or a polars ``LazyFrame``.
    target : str
        The column of labels.
    features : sequence of str, optional
        The columns to learn from. By default all the others, less a stored pandas index.

    Returns
    -------
    estimator
        The one that was passed, now fitted.
    """
    from ._estimators.batches import add_batch, adopt, blank_of, can_stream

    learner: Any = estimator
    if isinstance(learner, type) or not hasattr(learner, "_current"):
        raise TypeError(f"estimator must be a classifier of gaussbayes, not {estimator!r}.")
    stream = as_stream(source)
    names = stream.data_columns(but=[target]) if features is None else _as_names(features)
    if target in names or not names:
        raise ValueError(f"The features must be one or more columns other than {target!r}.")

    parts = _labelled(stream.read([*names, target]), names, target)
    if not can_stream(learner):
        rows = pa.concat_tables(part for _, part in parts)
        return learner.fit(rows.select(names), rows[target])
    total = blank_of(learner)
    for start, rows in parts:
        with results.counting_from(start):
            add_batch(total, rows.select(names), rows[target])
    return adopt(learner, total)


def predict(
    model: Any, source: Any, *, keep: Sequence[str] = (), proba: bool = False
) -> pa.RecordBatchReader:
    """Return a stream of predictions, which reads and scores the source as it is consumed.

    Parameters
    ----------
    model : estimator or TrainedModel
        Any fitted classifier of this package. Later changes to it do not affect the result.
    source : table, query or dataset
        As for `fit`. Columns go by name, and the others are ignored. A model that has no names
        takes the columns that are not kept, in order.
    keep : sequence of str, default=()
        Columns to copy to the output, such as a key.
    proba : bool, default=False
        Whether to add a column ``proba_LABEL`` for each class.

    Returns
    -------
    pyarrow.RecordBatchReader
        A row for each of the source's, in order: the kept columns, then ``prediction``, then any
        probabilities. It can be read once.
    """
    trained, stream = trained_model(model), as_stream(source)
    trained._fit.solved()  # Its errors and warnings reach the caller, and not a query engine.
    kept, fitted = _as_names(keep), getattr(trained, "feature_names_in_", None)
    if fitted is None:
        names = stream.data_columns(but=kept) or stream.data_columns()
        widths = {names[0]: trained.n_features_in_} if len(names) == 1 else {}
    else:
        names = columns_for(fitted, stream.names)
        widths = Counter(column_of(name) for name in set(fitted) - set(names))
    reader = stream.read([*names, *kept])
    schema = results.output_schema(map(reader.schema.field, kept), _results(trained, proba), "keep")

    def batches() -> Iterator[pa.RecordBatch]:
        wanted = None
        for start, rows in numbered_batches(reader, names, widths):
            X = rows.select(names)
            wanted = wanted or _results(
                trained if fitted is not None else _named(trained, X), proba
            )
            with results.counting_from(start):
                yield from results.scored(X, [rows[name].chunk(0) for name in kept], wanted, schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _as_names(columns: Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))


def _labelled(
    reader: pa.RecordBatchReader, features: list[str], target: str
) -> Iterator[tuple[int, pa.Table]]:
    """Yield `numbered_batches`, of which there has to be one, and in which no label is missing."""
    rows = None
    for start, rows in numbered_batches(reader, features, {}):
        if (gaps := rows[target].chunk(0).is_null(nan_is_null=True)).true_count:
            raise missing_label(start + gaps.index(True).as_py(), repr(target))
        yield start, rows.select([*features, target])
    if rows is None:
        raise ValueError("The source has no rows to learn from.")


def _results(model: TrainedModel, proba: bool) -> list[results.Result]:
    return [results.predictions(model), *([results.probabilities(model)] if proba else [])]


def _named(model: TrainedModel, X: pa.Table) -> TrainedModel:
    """Give a model that has no feature names those of some rows."""
    names = feature_names(X)
    if len(names) != model.n_features_in_:
        raise ValueError(
            f"The model takes {model.n_features_in_} features by position, as it has no names, but "
            f"the columns that are not kept hold {len(names)}: {listed(X.column_names)}. Select "
            "its columns in order, and name any others in keep."
        )
    return with_feature_names(model, names)
