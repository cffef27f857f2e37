"""`fit`, `evaluate` and `predict` on tables."""

from __future__ import annotations

import itertools
import os
import sys
from argparse import Namespace
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

import pyarrow as pa

from .._batches import counting_from, fit_batches
from .._engine.rows import BadRowError
from .._scoring import load_model, model_of
from ..arrow import Output, class_labels
from .columns import as_matrix
from .console import UserError, check_inputs, check_output, numbered, quoted
from .features import NewFeatures, SavedFeatures
from .labels import CodedRows, LabelledFiles
from .models import MIXED, result_options, save_fitted, starting_model
from .reports import Evaluation
from .tables import TableFile, open_table
from .writing import write_table


def fit(arguments: Namespace) -> None:
    """Fit a model, or go on from one, in one pass over the files, and save it."""
    model, resume = starting_model(arguments), bool(arguments.update)
    wanted = (
        SavedFeatures(arguments, model) if resume else NewFeatures(arguments, [arguments.model])
    )
    files = LabelledFiles(arguments, wanted)

    def learn(batches: Iterator[CodedRows]) -> None:
        if arguments.model == MIXED:
            model.set_params(kinds=[feature.kind for feature in wanted.features])
        is_named = wanted.is_named
        rows = ((X if is_named else as_matrix(X), files.labels.classes[k]) for X, k in batches)
        fit_batches(model, rows, sample=True, resume=resume)

    files.feed(learn)
    names = [feature.name for feature in wanted.features]
    shown = names if wanted.is_named else numbered(len(names))
    save_fitted(model, arguments, int(files.labels.counts.sum()), "row", shown)


def evaluate(arguments: Namespace) -> None:
    """Report how well a model classifies the labelled rows of the files."""
    _spare_arrow_from_pandas()
    wanted = SavedFeatures(arguments, load_model(arguments.model))
    files, evaluation = LabelledFiles(arguments, wanted), Evaluation()

    def score(batches: Iterator[CodedRows]) -> None:
        for X, codes in batches:
            with counting_from(evaluation.n_rows):
                evaluation.add(wanted.model, X, codes, files.labels.classes)

    files.feed(score)
    evaluation.show(arguments.json, "row")


def predict(arguments: Namespace) -> int:
    """Write one row for each row of the files, in order, and return their number."""
    path = None if arguments.output == "-" else arguments.output
    if path is not None:
        check_output(path, inputs=[arguments.model, *arguments.files])
    if arguments.keep and (path or "").lower().endswith(".npy"):
        raise UserError("--keep needs a CSV or Parquet output, not .npy.")
    check_inputs(arguments.files)
    _spare_arrow_from_pandas()
    wanted, n_rows = SavedFeatures(arguments, load_model(arguments.model)), 0
    # A model with a policy for gaps finds bad cells as it scores.
    check = "missing" not in model_of(wanted.model).arguments
    show_progress = path is not None or not sys.stdout.isatty()

    def tables() -> Generator[tuple[TableFile, list[str]], None, None]:
        for file in arguments.files:
            with open_table(file, arguments, [*wanted.expected, *arguments.keep]) as table:
                yield table, list(dict.fromkeys(table.find(arguments.keep)))

    def scored() -> Generator[pa.RecordBatch, None, None]:
        nonlocal n_rows
        for table, kept in itertools.chain([(first, names)], others):
            if table.n_rows == 0:  # Without rows, lists have no length to match.
                continue
            reader = wanted.reader(table, kept)
            for batch in table.batches([*reader.sources, *kept], show_progress=show_progress):
                copied = [_kept(table, batch, *pair) for pair in zip(kept, fields, strict=True)]
                try:
                    yield from output.batches(reader.read(batch, check=check), copied)
                except BadRowError as error:
                    raise reader.explain(batch, error) from error
                n_rows += len(batch)
        wanted.finish()

    with closing(tables()) as others, closing(scored()) as batches:
        first, names = next(others)
        _spare_data(path, first)
        fields = [pa.field(name, first.types[first.origin(name)]) for name in names]
        output = Output(wanted.model, fields, "--keep", **result_options(arguments))
        write_table(
            path, output.schema, batches, class_labels(wanted.model), not arguments.no_escape
        )
    return n_rows


def _kept(table: TableFile, batch: pa.RecordBatch, name: str, field: pa.Field) -> pa.Array:
    """Return a column to copy, in the type that it has in the first file, if that loses nothing."""
    if name not in table.types:
        raise UserError(f"--keep takes whole columns, such as {quoted(table.origin(name))}.")
    if (column := batch[name]).type == field.type:
        return column
    with suppress(pa.ArrowException):
        if (cast := column.cast(field.type)).cast(column.type).equals(column):
            return cast
    raise table.error(0, name, f"--keep cannot store it as {field.type}, as in the first file.")


def _spare_data(path: str | None, table: TableFile) -> None:
    """Refuse to replace a file that has the input's columns, as ``-o *.csv`` would."""
    if not (path and os.path.isfile(path)) or len(table.header) == 1:
        return
    is_data = False
    with suppress(UserError), open_table(path, table.options, table.header) as old:
        if set(old.header) == set(table.header):
            # With --no-header, the names of an earlier output are its first row.
            first = old.first_rows(old.header).columns
            is_data = "prediction" not in (*old.header, *(str(c[0]) for c in first if len(c)))
    if is_data:
        raise UserError(f"{path} holds data like the input. Delete it, or choose another output.")


def _spare_arrow_from_pandas() -> None:
    """Arrow imports pandas for its first array, which takes longer than scoring a small file.

    It has no switch for this, so pandas is marked as absent while it looks.
    """
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            with suppress(AttributeError):  # Cython hands Arrow the None, where Python would raise.
                pa.array([])
            pa.array([])  # Its C++ looks too.
        finally:
            del sys.modules["pandas"]
