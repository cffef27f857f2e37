"""Turning stored columns into what a model takes, or naming the cell that is in the way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..._engine.rows import BadRowError
from ..._inputs.lists import as_lists
from ..._support import element_names
from ..errors import UserError, quoted
from ..files.numerals import BOOLEANS, MISSING, looks_like_number
from ..files.table import Batch, Table
from .categories import KnownCategories, NewCategories
from .numbers import NumberReader


@dataclass(frozen=True)
class Feature:
    """A column as a model wants it; `kind` is as in `MixedNB`."""

    name: str
    kind: str = "gaussian"
    categories: NewCategories | KnownCategories | None = None
    """What reads the column, if it is categorical."""

    def fits(self, cell: str) -> bool:
        """Tell whether a cell of text could be a value of this feature."""
        if isinstance(self.categories, KnownCategories):
            return self.categories.includes(cell)
        return looks_like_number(cell) or cell.lower() in {*BOOLEANS, *MISSING}

    def warn_of_suspect_values(self) -> None:
        """Report what was doubtful in the column, once all of it has been read."""
        if self.categories:
            self.categories.warn_of_suspect_values()


class FeatureReader:
    """Reads the features out of one file's batches, in order. `advice` ends an error.

    With `whole_lists`, a list whose numbers are wanted in order stays one column, uncopied.
    """

    def __init__(
        self,
        table: Table,
        features: Sequence[Feature],
        positions: Sequence[int],
        *,
        allow_missing: bool,
        advice: str = "",
        whole_lists: bool = False,
    ) -> None:
        self._features = list(zip(features, positions, strict=True))
        self._table, self._allow_missing = table, allow_missing
        is_plain = whole_lists and not table.options.gaps
        self._columns = (
            list(_with_whole_lists(table, self._features)) if is_plain else self._features
        )
        self._lists = {position for _, position in self._columns}.difference(positions)
        self._advice = advice and f" {advice}"
        self._numbers = NumberReader(table.options, self._advice)

    @property
    def names(self) -> list[str]:
        """What a model calls the features in the result of `read`."""
        return [
            name
            for feature, position in self._columns
            for name in (
                element_names(feature.name, len(self._table.lists[position]))
                if position in self._lists
                else [feature.name]
            )
        ]

    def read(self, batch: Batch) -> pa.Table:
        """Return the features under the model's names. A missing number is NaN."""
        numeric = (position for feature, position in self._columns if not feature.categories)
        self._numbers.settle_decimal(batch, numeric)
        return pa.table(
            {
                feature.name: batch.columns[position]
                if position in self._lists
                else (feature.categories or self._numbers).read(batch, position)
                for feature, position in self._columns
            }
        )

    def check(self, batch: Batch, features: pa.Table) -> None:
        """Refuse infinity, and a missing number unless allowed, in what `read` returned."""
        for (feature, position), column in zip(self._columns, features.columns, strict=True):
            if feature.categories:
                continue
            lists = as_lists(column) if position in self._lists else None
            values = (column if lists is None else lists).to_numpy()
            bad = np.isinf(values) if self._allow_missing else ~np.isfinite(values)
            if feature.kind == "bernoulli":
                bad |= (values != 0) & (values != 1) & ~np.isnan(values)
            if bad.any():
                row = int(bad.argmax())
                if lists is not None:
                    row, entry = divmod(row, lists.width)
                    values, position = values[:, entry], self._table.lists[position][entry]
                cell = quoted(batch.columns[position][row])
                if np.isnan(values[row]):
                    problem = (
                        f"the value is missing ({cell}). Use --missing marginalize or em to go on."
                    )
                elif np.isinf(values[row]):
                    problem = f"{cell} is not a finite number."
                else:
                    problem = f"{cell} is neither true nor false."
                raise batch.error(row, position, problem + self._advice)

    def explain(self, batch: Batch, error: BadRowError) -> UserError:
        """Say where in the file the row lies that a model has refused."""
        problem = f"cannot use {error.problem}. {error.advice}".strip()
        if error.column is None:
            return UserError(f"{batch.place(error.row)}: {problem}")
        return batch.error(error.row, self._features[error.column][1], problem)


def _with_whole_lists(
    table: Table, features: list[tuple[Feature, int]]
) -> Iterator[tuple[Feature, int]]:
    """Replace each run of all of a list's numbers by its first feature and that list."""
    start = 0
    while start < len(features):
        feature, position = features[start]
        entries, stored = table.lists.get(table.origin(position), ()), table.types[position]
        run = features[start : start + len(entries)] if position in entries[:1] else []
        is_whole = (
            (pa.types.is_integer(stored) or pa.types.is_floating(stored))
            and len(run) > 0
            and [k for each, k in run if each.kind == "gaussian"] == list(entries)
        )
        yield feature, table.origin(position) if is_whole else position
        start += len(run) if is_whole else 1


def as_matrix(features: pa.Table) -> np.ndarray:
    """Return numeric features as one array, for a model that has no column names."""
    return np.stack([column.to_numpy() for column in features.columns]).T
