"""A model's results as Arrow columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._engine.rows import BadRowError
from .._support import Array, spans
from .._trained.variants import with_class_codes

_RESULT_BYTES = 4 << 20
_LEAST_ROWS = 256  # A piece costs calls for each column, which fewer rows would not repay.


class Result(NamedTuple):
    """Some output columns, and how to compute them from the model's X."""

    fields: list[tuple[str, pa.DataType]]
    compute: Callable[[Any], Iterable[pa.Array]]


def predictions(model: Any) -> Result:
    """Return the column of labels. Going by codes makes no Python object for a row."""
    classes, coded = class_labels(model), with_class_codes(model)
    return Result([("prediction", classes.type)], lambda X: [classes.take(coded.predict(X))])


def probabilities(model: Any) -> Result:
    """Return a column of posteriors for each class."""
    names = class_labels(model).cast(pa.string()).to_pylist()
    fields = [(f"proba_{name}", pa.float64()) for name in names]
    return Result(fields, lambda X: float_columns(model.predict_proba(X)))


def output_schema(kept: Iterable[Any], results: Sequence[Result], option: str) -> pa.Schema:
    """Return the kept fields and then the results'. ``option`` is how the user named the kept."""
    schema = pa.schema([*kept, *(field for result in results for field in result.fields)])
    if repeated := [name for name, uses in Counter(schema.names).items() if uses > 1]:
        names = ", ".join(map(repr, repeated))
        raise ValueError(f"{option} {names}: the output has a column of that name.")
    return schema


def scored(
    X: pa.Table, kept: Sequence[pa.Array], results: Sequence[Result], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Yield the output for some rows, in pieces whose results take a few megabytes each."""
    width = len(schema) - len(kept)
    for span in spans(len(X), max(_LEAST_ROWS, _RESULT_BYTES // (8 * width))):
        piece = X if span.stop - span.start == len(X) else X[span]
        with counting_from(span.start):
            computed = [column for result in results for column in result.compute(piece)]
        yield pa.record_batch([*(column[span] for column in kept), *computed], schema=schema)


@contextmanager
def counting_from(start: int) -> Iterator[None]:
    """Give the row of a `BadRowError` its number in the whole, of which this part starts here."""
    try:
        yield
    except BadRowError as error:
        error.row += start
        raise


def class_labels(model: Any) -> pa.Array:
    """Return a model's classes; as text if Arrow has no type for them, as for intervals."""
    return as_arrow(model.classes_) or pa.array(map(str, model.classes_))


def as_arrow(values: Array) -> pa.Array | None:
    """Return a model's labels or categories, or None if Arrow has no type that shows them."""
    with suppress(pa.ArrowException, OverflowError):
        array = to_array(values)
        if not (isinstance(array.type, pa.BaseExtensionType) or pa.types.is_nested(array.type)):
            array.cast(pa.string())
            return array
    return None


def to_array(values: Any, arrow_type: pa.DataType | None = None) -> pa.Array:
    """Convert to one Arrow array. `pa.array` alone returns much text in chunks."""
    array = pa.array(values, arrow_type)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def float_columns(values: Array) -> Iterable[pa.Array]:
    """Return the columns of a matrix, as float64."""
    return map(pa.array, np.ascontiguousarray(values.T, dtype=np.float64))
