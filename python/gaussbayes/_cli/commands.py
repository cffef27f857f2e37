"""`fit`, `evaluate` and `predict` on tables."""

from __future__ import annotations

import itertools
import os
import sys
from argparse import Namespace
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa

from .._batches import Batch, counting_from, fit_batches
from .._engine.rows import BadRowError
from .._scoring import load_model, model_of
from ..arrow import Output, class_labels
from .columns import Feature, FeatureReader
from .console import UserError, check_output, numbered, quoted
from .features import (
    FilesForModel,
    LabelledFiles,
    TrainingFiles,
    as_matrix,
    expected_names,
    features_of,
    match_features,
)
from .models import result_options, save_fitted, starting_model, with_policy, with_schema
from .reports import Evaluation
from .tables import TableFile, check_inputs, open_table
from .writing import write_table


def fit(arguments: Namespace) -> None:
    """Fit a model, or go on from one, in one pass over the files, and save it."""
    model = starting_model(arguments)
    files: LabelledFiles
    is_mixed = hasattr(model, "kinds")
    if arguments.update:
        takes_gaps = with_policy(model, arguments.missing)[1]
        files = FilesForModel(arguments, model, takes_gaps=takes_gaps, grows=True)
    else:
        files = TrainingFiles(arguments, [arguments.model])

    def learn(batches: Iterator[Batch]) -> None:
        if is_mixed and not arguments.update:
            model.set_params(kinds=[feature.kind for feature in files.features])
        if not files.is_named:
            batches = (Batch(as_matrix(batch.X), batch.y) for batch in batches)
        fit_batches(model, batches, sample=True, resume=bool(arguments.update))

    files.feed(learn)
    names = [feature.name for feature in files.features]
    shown = names if files.is_named else numbered(len(names))
    save_fitted(model, arguments, int(files.labels.counts.sum()), "row", shown)


def evaluate(arguments: Namespace) -> None:
    """Report how well a model classifies the labelled rows of the files."""
    _spare_arrow_from_pandas()
    model, takes_gaps = with_policy(load_model(arguments.model), arguments.missing)
    files = FilesForModel(arguments, model, takes_gaps=takes_gaps, grows=False)
    scorer, evaluation = _taking(model, files.features), Evaluation()

    def score(batches: Iterator[Batch]) -> None:
        for batch in batches:
            with counting_from(evaluation.n_rows):
                evaluation.add(scorer, batch.X, files.codes, files.labels.classes)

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
    model, takes_gaps = with_policy(load_model(arguments.model), arguments.missing)
    features, n_rows = features_of(model), 0
    # A model with a policy for gaps finds bad cells as it scores.
    check = "missing" not in model_of(model).arguments
    show_progress = path is not None or not sys.stdout.isatty()

    def tables() -> Generator[tuple[TableFile, list[str]], None, None]:
        expected = [*expected_names(model, arguments), *arguments.keep]
        for file in arguments.files:
            with open_table(file, arguments, expected) as table:
                yield table, list(dict.fromkeys(table.find(arguments.keep)))

    def scored(table: TableFile, kept: list[str]) -> Iterator[pa.RecordBatch]:
        nonlocal n_rows
        if table.n_rows == 0:  # Without rows, lists have no length to match.
            return
        sources = match_features(table, model, features, kept)
        reader = FeatureReader(table, features, sources, allow_missing=takes_gaps)
        with closing(table.batches([*sources, *kept], show_progress=show_progress)) as batches:
            for batch in batches:
                copied = [_kept(table, batch, *pair) for pair in zip(kept, fields, strict=True)]
                try:
                    yield from output.batches(reader.read(batch, check=check), copied)
                except BadRowError as error:
                    raise reader.explain(batch, error) from error
                n_rows += len(batch)

    def rows() -> Generator[pa.RecordBatch, None, None]:
        for table, kept in itertools.chain([(first, names)], opened):
            yield from scored(table, kept)
        for categories in filter(None, (feature.categories for feature in features)):
            categories.finish()

    with closing(tables()) as opened, closing(rows()) as batches:
        first, names = next(opened)
        _spare_data(path, first)
        fields = [pa.field(name, first.types[first.origin(name)]) for name in names]
        output = Output(_taking(model, features), fields, "--keep", **result_options(arguments))
        write_table(path, output.schema, batches, class_labels(model), not arguments.no_escape)
    return n_rows


def _taking(model: Any, features: Sequence[Feature]) -> Any:
    """Return the model that knows its features by the names that a `FeatureReader` gives them."""
    names = np.array([feature.name for feature in features], object)
    return with_schema(model, feature_names=names, column_labels=None)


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
            first_row = [
                str(column[0]) for column in old.first_rows(old.header).columns if len(column)
            ]
            is_data = "prediction" not in (*old.header, *first_row)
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
