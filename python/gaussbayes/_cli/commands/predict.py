"""`gaussbayes predict`: one output row for each input row, in order."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..._engine.rows import BadRowError
from ..._tables.results import class_labels, output_schema, scored
from ..._trained.loading import load_model
from ..._trained.variants import missing_policy, mixed_columns, with_feature_names
from ..columns.categories import KnownCategories
from ..columns.features import Feature, FeatureReader
from ..columns.results import results_for
from ..columns.selection import match_features
from ..console import with_progress
from ..errors import UserError
from ..files.inputs import Input
from ..files.names import numbered
from ..files.outputs import check_output
from ..files.table import Batch
from ..files.writing import write_npy, write_table
from ..policies import check_feature_count, with_policy


def run(arguments: Namespace) -> None:
    """Stream a file through a saved model."""
    output = None if arguments.output == "-" else arguments.output
    if output is not None:
        check_output(output, inputs=[arguments.model, arguments.file])
    model, allow_missing = with_policy(load_model(arguments.model), arguments.missing)
    _keep_arrow_from_importing_pandas()
    features = _features_of(model)
    names = [feature.name for feature in features] if hasattr(model, "feature_names_in_") else []

    expected = [*(arguments.features or names), *arguments.keep]
    with Input.at(arguments.file, arguments).open(expected) as table:
        kept = list(dict.fromkeys(table.find(arguments.keep)))
        positions = table.entries(table.find(arguments.features))
        check_feature_count(len(positions), len(features), "feature")
        positions = positions or match_features(table, features, kept, named=bool(names))
        reader = FeatureReader(
            table, features, positions, allow_missing=allow_missing, whole_lists=True
        )
        model = with_feature_names(model, reader.names)
        results = results_for(model, arguments)
        fields = [(table.header[position], table.types[position]) for position in kept]
        schema = output_schema(fields, results, "--keep")

        def score(batch: Batch) -> Iterator[pa.RecordBatch]:
            X = reader.read(batch)
            # A model with a policy for gaps finds bad cells as it scores, which saves a pass.
            if missing_policy(model) is None:
                reader.check(batch, X)
            try:
                yield from scored(X, [batch.columns[k] for k in kept], results, schema)
            except BadRowError as error:
                reader.check(batch, X)
                raise reader.explain(batch, error) from error

        batches = table.batches(sorted({*positions, *kept}))
        if output is not None or not sys.stdout.isatty():
            batches = with_progress(batches, table.name)
        with closing(batches):
            rows = chain.from_iterable(map(score, batches))
            if output is not None and output.lower().endswith(".npy"):
                if kept:
                    raise UserError("--keep needs a CSV or Parquet output, not .npy.")
                write_npy(output, _numpy_dtype(schema, class_labels(model)), rows)
            else:
                write_table(output, schema, rows, escape_formulas=not arguments.no_escape)
    for feature in features:
        feature.warn_of_suspect_values()


def _numpy_dtype(schema: pa.Schema, classes: pa.Array) -> np.dtype:
    """Describe a row of the output to NumPy."""
    labels = classes.to_numpy(zero_copy_only=False)
    # Objects cannot be stored without pickle, so they become text.
    label = (labels.astype(str) if labels.dtype.hasobject else labels).dtype
    fields = [(f.name, label if f.type == classes.type else str(f.type)) for f in schema]
    return np.dtype(fields) if len(fields) > 1 else label


def _features_of(model: Any) -> list[Feature]:
    names = map(str, getattr(model, "feature_names_in_", numbered(model.n_features_in_)))
    if (columns := mixed_columns(model)) is None:
        return list(map(Feature, names))
    return [
        Feature(name, kind, None if categories is None else KnownCategories(name, categories))
        for name, (kind, categories) in zip(names, columns, strict=True)
    ]


def _keep_arrow_from_importing_pandas() -> None:
    """Arrow tries that once, for its first array, which takes longer than scoring a small file.

    It has no switch for this, and fails on a None in ``sys.modules``.
    """

    class WithoutPandas:
        def find_spec(self, name: str, *_: Any) -> None:
            if name == "pandas":
                raise ModuleNotFoundError(name=name)

    finder: Any = WithoutPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
