"""`fit` and `predict` on tables."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa

from .._batches import Batch, fit_batches
from .._engine.rows import BadRowError
from .._scoring import load_model, model_of
from ..arrow import Output, class_labels
from .columns import FeatureReader
from .console import UserError, check_output, counted, listed, warn
from .features import TrainingFiles, as_matrix, features_of, match_features, usable
from .models import (
    MIXED,
    check_feature_count,
    check_reject,
    save_fitted,
    starting_model,
    with_policy,
    with_schema,
)
from .tables import TableFile, open_table
from .writing import write_table


def fit(arguments: Namespace) -> None:
    """Fit a model in one pass over the files, and save it."""
    name, model = arguments.model, starting_model(arguments)
    files = TrainingFiles(arguments, [name])

    def learn(batches: Iterator[Batch]) -> int:
        if name == MIXED:
            model.set_params(kinds=[feature.kind for feature in files.features])
        n_rows = 0

        def given() -> Iterator[Batch]:
            nonlocal n_rows
            for X, y, *_ in (usable(model, batch) for batch in batches):
                n_rows += len(y)
                yield Batch(as_matrix(X) if files.is_bare_matrix and name != MIXED else X, y)
            if not n_rows:
                raise UserError(
                    "every row has a missing value. Try --missing em, or --model mixed."
                )

        fit_batches(model, given(), sample=True)
        return n_rows

    n_rows = files.feed(learn)
    if left_out := files.labels.counts.sum() - n_rows:
        lost = sorted(set(files.labels.classes.tolist()) - set(model.classes_.tolist()))
        whose = f" That is every row of class {listed(lost)}." if lost else ""
        advice = "" if name == "mixture" else " Try --missing em."
        warn(f"left out {counted(left_out, 'row')} with missing values.{whose}{advice}")
    save_fitted(model, arguments, n_rows, "row", [feature.name for feature in files.features])


def predict(arguments: Namespace) -> None:
    """Write one row for each row of a file, in order."""
    path = None if arguments.output == "-" else arguments.output
    if path is not None:
        check_output(path, inputs=[arguments.model, arguments.file])
    _spare_arrow_from_pandas()
    model, allow_missing = with_policy(load_model(arguments.model), arguments.missing)
    check_reject(model, arguments.reject)
    features, is_named = features_of(model), hasattr(model, "feature_names_in_")
    names = [feature.name for feature in features]
    model = with_schema(model, feature_names=np.array(names, object), column_labels=None)
    options = {
        name: getattr(arguments, name) for name in ("proba", "confidence", "top_k", "reject")
    }
    check = "missing" not in model_of(model).arguments
    expected = [*(arguments.features or names * is_named), *arguments.keep]

    with open_table(arguments.file, arguments, expected) as table:
        _spare_data(path, table)
        kept = list(dict.fromkeys(table.find(arguments.keep)))
        output = Output(model, [(name, table.types[name]) for name in kept], "--keep", **options)

        def scored() -> Iterator[pa.RecordBatch]:
            if table.n_rows == 0:  # Without rows, lists have no length to match.
                return
            sources = table.entries(table.find(arguments.features))
            check_feature_count(len(sources), len(features), "feature")
            sources = sources or match_features(table, features, kept, is_named=is_named)
            reader = FeatureReader(table, features, sources, allow_missing=allow_missing)
            show_progress = path is not None or not sys.stdout.isatty()
            with closing(table.batches([*sources, *kept], show_progress=show_progress)) as batches:
                for batch in batches:
                    try:
                        yield from output.batches(
                            reader.read(batch, check=check), [batch[k] for k in kept]
                        )
                    except BadRowError as error:
                        raise reader.explain(batch, error) from error
            for categories in filter(None, (feature.categories for feature in features)):
                categories.finish()

        if kept and (path or "").lower().endswith(".npy"):
            raise UserError("--keep needs a CSV or Parquet output, not .npy.")
        with closing(scored()) as rows:
            write_table(path, output.schema, rows, class_labels(model), not arguments.no_escape)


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
