"""From a frame or array of mixed columns to what the mixed model takes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .._engine.backend import Backend
from .._engine.rows import Columns, Rows
from .._engine.threads import thread_count
from .._stats.mixed import BERNOULLI, CATEGORICAL, Coded, MixedStatistics
from .._support import Array, spans
from .frames import as_frame, column_names, feature_labels, lists_in
from .lists import as_lists
from .mixed_columns import Column, Place, as_column, as_view
from .mixed_warnings import (
    MANY_NUMBERS,
    warn_of_numbers_as_text,
    warn_of_other_type,
    warn_unless_matched,
)
from .rows import PLAIN, refused_or_repaired

# A long table is scored in slabs of about so many cells. Each column of each slab takes a few calls
# into its library, which its rows have to outweigh.
_SLAB_CELLS, _LEAST_SLAB_ROWS, _MOST_SLAB_ROWS = 1 << 22, 1 << 14, 1 << 18
# From this many cells on, long columns are read side by side. The frame libraries release the GIL.
_THREADED_CELLS = 200_000
# So many rows nearly always show that a column has known categories.
_HEAD_ROWS = 64


def _as_array(X: Any) -> Array:
    """Return X as a 2-D array in which each cell has kept its type."""
    if (lists := as_lists(X)) is not None:
        return lists.to_numpy()
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] and X.dtype.kind != "c":
        return X if np.ma.is_masked(X) else np.asarray(X)
    return np.asarray(refused_or_repaired(X, dtype=None))


class MixedTable:
    """The X of `MixedNB`. A column is read when it is asked for, as the kind that it has."""

    def __init__(self, X: Any, backend: Backend, n_jobs: int | None) -> None:
        self.backend, self._n_jobs = backend, n_jobs
        self._columns: dict[int, Column] = {}
        self._cells: Any  # What gives each column by its position.
        self.labels: list[Any]
        frame = None if isinstance(X, PLAIN) else as_frame(X)
        if frame is None or not frame.shape[1]:
            array = _as_array(X if frame is None else np.empty(frame.shape))
            self._cells, self.n_rows = array.T, len(array)
            self.labels, self.names = list(range(array.shape[1])), None
        else:
            self._cells, self.n_rows, widths = [], len(frame), []
            for series in frame.iter_columns():
                lists = lists_in(series)
                self._cells.extend([series] if lists is None else lists.to_numpy().T)
                widths.append(None if lists is None else lists.width)
            self.labels = feature_labels(frame, widths)
            self.names = column_names(frame, self.labels)
        self.shape = self.n_rows, len(self.labels)

    @property
    def slab_rows(self) -> int:
        """How many rows to read at once for scoring."""
        return min(max(_SLAB_CELLS // len(self.labels), _LEAST_SLAB_ROWS), _MOST_SLAB_ROWS)

    def __getitem__(self, rows: slice) -> MixedTable:
        part, cells = copy.copy(self), self._cells
        part._cells = [each[rows] for each in cells] if isinstance(cells, list) else cells[:, rows]
        part._columns, part.n_rows = {}, len(range(self.n_rows)[rows])
        part.shape = part.n_rows, len(self.labels)
        return part

    def _column(self, j: int) -> Column:
        if j not in self._columns:
            self._columns[j] = as_column(Place(j, self.labels[j], self.backend), self._cells[j])
        return self._columns[j]

    def kinds(self, asked: list[str], before: MixedStatistics | None) -> list[str]:
        """Replace each ``"auto"`` by the kind so far, or else by that of the column's type."""

        def automatic(j: int) -> str:
            is_settled = before is not None and before.observed[j]
            return before.kinds[j] if before and is_settled else self._column(j).natural_kind()

        return [automatic(j) if kind == "auto" else kind for j, kind in enumerate(asked)]

    def numbers(self, numeric: list[int], codes: Sequence[Array] = ()) -> Rows:
        """Return rows of the ``numeric`` columns and then ``codes``; of one 0 if there are none."""
        is_matrix = type(self._cells) is np.ndarray and self._cells.dtype.kind in "biuf"
        if is_matrix and len(numeric) == len(self.labels):
            return self._cells.T
        columns = [*(self._column(j).numbers() for j in numeric), *codes]
        return Columns(columns or [np.broadcast_to(0, self.n_rows)])

    def coded(self, kinds: dict[int, str]) -> dict[int, Coded]:
        """Return the columns that ``kinds`` names, as flags or categories."""

        def read(j: int) -> Coded:
            column = self._column(j)
            return column.flags() if kinds[j] == BERNOULLI else column.categories()

        if self.n_rows < _LEAST_SLAB_ROWS or self.n_rows * len(kinds) < _THREADED_CELLS:
            return {j: read(j) for j in kinds}
        with ThreadPoolExecutor(thread_count(self._n_jobs)) as pool:
            return dict(zip(kinds, pool.map(read, kinds), strict=True))

    def warn_of_suspect_values(
        self, asked: list[str], coded: dict[int, Coded], before: MixedStatistics | None
    ) -> None:
        """Point out the columns of a training batch that are unlikely to be meant as they are."""
        for j, column in coded.items():
            backlog = None if before is None else before.backlogs.get(j)
            known = [] if backlog is None else backlog.settled.categories
            warn_of_other_type(self.labels[j], known, column.values)
            if asked[j] == "auto" and len(known) < MANY_NUMBERS and not self._column(j).is_declared:
                warn_of_numbers_as_text(self.labels[j], known + column.values)

    def scored(self, statistics: MixedStatistics, numeric: list[int], discrete: list[int]) -> Rows:
        """Return rows of the ``numeric`` columns, then the model's codes for the ``discrete``."""
        kinds, tallies = {j: statistics.kinds[j] for j in discrete}, statistics.tallies

        def codes(part: MixedTable) -> list[Array]:
            return [tallies[j].recode(column) for j, column in part.coded(kinds).items()]

        is_long = self.n_rows > self.slab_rows
        first = self[:_HEAD_ROWS] if is_long else self
        first_codes = codes(first)
        for j, found in zip(discrete, first_codes, strict=True):
            if kinds[j] == CATEGORICAL and found[found.argmin()] == len(tallies[j].categories):
                warn_unless_matched(self.labels[j], tallies[j], self._categories_in_slabs(j))
        rows = first.numbers(numeric, first_codes)
        if not is_long:
            return rows
        if isinstance(rows, np.ndarray):
            return self.numbers(numeric)
        return _UnreadRows(self, rows.shape[1], lambda part: part.numbers(numeric, codes(part)))

    def _categories_in_slabs(self, j: int) -> Iterator[Coded]:
        place = Place(j, self.labels[j], self.backend)
        for span in spans(self.n_rows, self.slab_rows):
            yield as_column(place, self._cells[j][span]).categories()


class _UnreadRows(Columns):
    """The rows of a long table, which are read a slab at a time, as they are scored."""

    def __init__(
        self, table: MixedTable, width: int, read: Callable[[MixedTable], Columns]
    ) -> None:
        self._table, self._read = table, read
        self.shape, self.needs_copy = (table.n_rows, width), True

    @property
    def slab_rows(self) -> int:
        return self._table.slab_rows

    @property
    def columns(self) -> list[Any]:  # type: ignore[override]
        """The table's own vectors, which a result must not overlap."""
        return [view for cells in self._table._cells if (view := as_view(cells)) is not None]

    def arrays(self) -> list[Array]:
        return self._read(self._table).arrays()

    def __getitem__(self, rows: slice | Array) -> Columns:
        if isinstance(rows, slice):
            return _UnreadRows(self._table[rows], self.shape[1], self._read)
        return self._read(self._table)[rows]
