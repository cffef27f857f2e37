"""Columns of lists, whose entries are offered as columns of their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..._engine.rows import BadRowError
from ..._inputs.lists import arrow_lengths, common_length, is_arrow_list
from ..._support import column_of, element_names
from ..errors import counted
from .table import Batch, BinaryTable, Table

# Lists that vary more than this in the first rows, such as tags, are no features unless named.
_SHARE_OF_EQUAL_LISTS = 0.9


def with_entries(table: BinaryTable, expected: Collection[str]) -> Table:
    """Return a table that also has a column ``name[k]`` for each entry of its lists, if any."""
    holds_lists = [
        position
        for position, stored in enumerate(table.types)
        if is_arrow_list(stored) and not pa.types.is_nested(stored.value_type)
    ]
    return _WithEntries(table, holds_lists, expected) if holds_lists else table


class _WithEntries(Table):
    """The entries come after all the stored columns, which so keep their positions."""

    def __init__(self, table: BinaryTable, positions: list[int], expected: Collection[str]) -> None:
        self._table, self.name, self.options = table, table.name, table.options
        self.header, self.types, self.lists = list(table.header), list(table.types), {}
        self._origins: dict[int, int] = {}
        self._regular = set()
        wanted = Counter(column_of(name) for name in set(expected) if column_of(name) != name)
        for position in positions:
            name, stored = self.header[position], self.types[position]
            width, is_regular = self._usual_length(position)
            names = element_names(name, width or wanted[name])
            if not names or not set(names).isdisjoint(table.header):
                continue
            entries = self.lists[position] = range(len(self.header), len(self.header) + len(names))
            self._origins.update(dict.fromkeys(entries, position))
            self.header += names
            self.types += [stored.value_type] * len(names)
            if is_regular and self.kind(entries[0]) in ("number", "boolean"):
                self._regular.add(position)

    def _usual_length(self, position: int) -> tuple[int, bool]:
        """Return the commonest length of the first lists, and whether nearly all have it."""
        if pa.types.is_fixed_size_list(self.types[position]):
            return self.types[position].list_size, True
        with closing(self._table.batches([position])) as batches:
            first = next(batches, None)
        lengths = np.empty(0, int) if first is None else arrow_lengths(first.columns[position])
        counts = np.bincount(lengths[lengths > 0], minlength=1)
        return int(counts.argmax()), counts.max() >= _SHARE_OF_EQUAL_LISTS * len(lengths)

    def origin(self, position: int) -> int:
        return self._origins.get(position, position)

    def data_columns(self) -> list[int]:
        return [
            entry
            for position in self._table.data_columns()
            for entry in (self.lists[position] if position in self._regular else [position])
        ]

    def batches(self, positions: Sequence[int]) -> Generator[Batch, None, None]:
        in_use = sorted({self._origins[k] for k in positions if k in self._origins})
        with closing(self._table.batches(sorted(set(map(self.origin, positions))))) as batches:
            for batch in batches:
                for position in in_use:
                    _check_lengths(batch, position, len(self.lists[position]))
                yield replace(batch, table=self, columns=_Columns(self, batch.columns))


def _check_lengths(batch: Batch, position: int, width: int) -> None:
    try:
        common_length([arrow_lengths(batch.columns[position])], None, width)
    except BadRowError as error:
        problem = f"expected a list of {counted(width, 'value')}, but found {error.problem}."
        raise batch.error(error.row, position, problem) from None


class _Columns(dict[int, pa.Array]):
    """A batch's columns. Lists are taken apart only when an entry is asked for, as that copies."""

    def __init__(self, table: Table, stored: dict[int, pa.Array]) -> None:
        super().__init__(stored)
        self._table = table

    def __missing__(self, position: int) -> pa.Array:
        origin = self._table.origin(position)
        if origin == position:
            raise KeyError(position)
        lists, entries = self[origin], self._table.lists[origin]
        order = np.add.outer(np.arange(len(entries)), np.arange(len(lists)) * len(entries))
        cells = lists.flatten().take(order.ravel())
        self.update((k, cells.slice(j * len(lists), len(lists))) for j, k in enumerate(entries))
        return self[position]
