"""Counts of discrete features, their smoothed probabilities, and tallies of categories."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, replace
from datetime import datetime, time
from decimal import Decimal
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .._engine.backend import Backend
from .._engine.forms import Form, Supported, Table
from .._inputs.rows import Coded
from .._inputs.suspects import read_value, spelling
from .._support import Array, Floats, cached, require_memory
from .arguments import log_of
from .moments import Statistics, add_weights, among_classes

# The counts, their logarithms, the packed table and working copies.
_COPIES = 6
# Stands in for a probability of zero in a row that no class can produce, so that the classes
# with the fewest such cells come first.
LOG_NEARLY_ZERO = math.log(1e-10)


def require_room_for_table(n_entries: float, n_classes: int) -> None:
    """Refuse a table that would not fit in memory."""
    require_memory(
        8.0 * _COPIES * n_entries * n_classes,
        f"A table of {n_entries:,.0f} categories and {n_classes:,} classes",
        "Check that neither y nor a column of X holds identifiers.",
    )


@dataclass(frozen=True)
class Counts(Statistics):
    """Weighted counts by entry and class. Feature j owns the next ``sizes[j]`` entries."""

    weights: Floats  # (K,)
    sizes: Array  # (d,), int64
    cells: Floats  # (sum(sizes), K)

    def expanded(self, positions: Array, n_classes: int) -> Counts:
        require_room_for_table(len(self.cells), n_classes)
        weights, cells = (
            among_classes(a, positions, n_classes) for a in (self.weights, self.cells)
        )
        return Counts(weights, self.sizes, cells)

    def merged(self, other: Counts, positions: Array, backend: Backend) -> Counts:
        other = other.expanded(positions, len(self.weights))
        weights = add_weights(self.weights, other.weights)
        sizes = np.maximum(self.sizes, other.sizes)
        return Counts(weights, sizes, self.widened(sizes) + other.widened(sizes))

    def widened(self, sizes: Array) -> Floats:
        """Return the cells, with zeros for the further entries of features of these sizes."""
        if np.array_equal(sizes, self.sizes):
            return self.cells
        ends = np.repeat(np.cumsum(self.sizes), sizes - self.sizes)
        return np.insert(self.cells, ends, 0.0, axis=0)

    def log_probabilities(self, alpha: Floats) -> Floats:
        """Return the log probability of each entry within its feature, smoothed by ``alpha`` (d,).

        A class that has neither counts nor smoothing for a feature finds its entries equally
        likely, as it does for every positive alpha.
        """
        used = self.sizes > 0
        sizes = self.sizes[used]
        smoothed = self.cells + np.repeat(alpha, self.sizes)[:, None]
        totals = np.add.reduceat(smoothed, np.cumsum(sizes) - sizes)
        if not totals.all():
            smoothed += np.repeat(totals == 0, sizes, axis=0)
            totals = np.where(totals == 0, sizes[:, None], totals)
        return log_of(smoothed) - np.repeat(np.log(totals), sizes, axis=0)


def finite_deviances(log_probabilities: Floats, log_priors: Floats) -> tuple[Floats, Array]:
    """Return a finite deviance for each entry and class, and which of them rule their class out.

    An entry that would rule out every class has never been seen, and is skipped.
    """
    impossible = np.isneginf(log_probabilities)
    if not impossible.any():
        return -2 * log_probabilities, impossible
    seen = ~impossible[:, np.isfinite(log_priors)].all(axis=1, keepdims=True)
    return -2 * np.where(impossible, LOG_NEARLY_ZERO, log_probabilities) * seen, impossible & seen


def ruling_out(inner: Form, excess: Form, limits: Floats | float, log_priors: Floats) -> Supported:
    """Return ``inner``, ruling out the classes whose ``excess`` reaches their limit."""
    # A class without a prior must not pass for one that can produce the row.
    return Supported(inner, excess, np.where(np.isfinite(log_priors), limits, -np.inf))


def table_form(sizes: Array, log_probabilities: Floats, log_priors: Floats) -> Form:
    """Return the form of features that each pick one of their entries."""
    deviances, impossible = finite_deviances(log_probabilities, log_priors)
    table = Table(sizes, deviances)
    if not impossible.any():
        return table
    return ruling_out(table, Table(sizes, impossible.astype(np.float64)), 0.5, log_priors)


# The categories of `MixedNB`, which are values of any type.

# Among the types of one of these sets, == alone matches values.
_EXACT_TYPES = ({str, type(None)}, {int, bool, type(None)})
# From here on, float32 holds no fractions.
_WHOLE_SINGLES = 1 << 23
# So many values show what types a column has.
_EXAMINED = 20


def _narrower_forms(value: Any) -> list[Any]:
    """Return what a value becomes in a column of a narrower type, where == would not find it."""
    if isinstance(value, str):
        return [] if (read := read_value(value)) is None else [read, *_narrower_forms(read)]
    if isinstance(value, datetime):
        return [value.date()] if value == datetime.combine(value.date(), time()) else []
    if isinstance(value, float | Decimal) and abs(float(value)) < _WHOLE_SINGLES:
        return [form for form in (float(value), float(np.float32(value))) if form % 1]
    return []


def _sorts(values: list[Any]) -> set[Any]:
    """Return what values are, in all their forms. Two that can match have a sort in common."""
    forms = [form for v in values if v is not None for form in (v, *_narrower_forms(v))]
    return {
        ("date", getattr(form, "tzinfo", None) is None)
        if hasattr(form, "toordinal")
        else (isinstance(form, str), isinstance(form, numbers.Number))
        for form in forms
    }


class _Numbering:
    """Categories, numbered as they came. A value matches an equal one, or else another form of it.

    Numbers are only ever appended. So a tally shares them with those that grow from it, and
    minds only the first ``size``.
    """

    def __init__(self, categories: list[Any]) -> None:
        self.categories: list[Any] = []
        self._numbers: dict[Any, int] = {}
        self._types: set[type] = set()
        # Few columns need these, so they are only made for the first ``_n_formed`` categories.
        self._by_narrower_form: dict[Any, list[int]] = {}
        self._n_formed = 0
        self._free_at: set[int] = set()  # Its size, while nobody is appending.
        self._append(categories)

    def extended(self, size: int, new: list[Any]) -> _Numbering:
        """Return a numbering of the first ``size`` and then ``new``: this one, if it ends there."""
        try:
            self._free_at.remove(size)  # Of several threads, only one succeeds.
        except KeyError:
            return _Numbering(self.categories[:size] + new)
        self._append(new)
        return self

    def _append(self, new: list[Any]) -> None:
        start = len(self.categories)
        self.categories += new
        self._numbers.update(zip(new, range(start, start + len(new)), strict=True))
        self._types = self._types.union(map(type, new))
        self._free_at.add(len(self.categories))

    def find(self, values: list[Any], size: int) -> Array:
        """Return each value's number among the first ``size``, or else ``size``."""
        number_of = self._numbers.get
        found = np.array([number_of(value, size) for value in values], np.intp).clip(max=size)
        types = self._types.union(map(type, values))
        if not any(types <= exact for exact in _EXACT_TYPES):
            for i in np.flatnonzero(found == size):
                if values[i] is not None:
                    found[i] = self._other_form(values[i], size)
        return found

    def _other_form(self, value: Any, size: int) -> int:
        for number in range(self._n_formed, size):
            for form in _narrower_forms(self.categories[number]):
                self._by_narrower_form.setdefault(form, []).append(number)
        self._n_formed = max(self._n_formed, size)
        wider = {number for number in self._by_narrower_form.get(value, ()) if number < size}
        if len(wider) == 1:
            return wider.pop()
        narrower = (self._numbers.get(form, size) for form in _narrower_forms(value))
        return next((number for number in narrower if number < size), size)


def _in_order(categories: Any) -> list[Any]:
    """Sort categories. Of several types, numbers come first and text last."""

    def key(category: Any) -> tuple[int, Any]:
        if isinstance(category, numbers.Real):
            return 0, category
        return (2, category) if isinstance(category, str) else (1, repr(category))

    try:
        return sorted(categories)
    except TypeError:
        return sorted(categories, key=key)


class _Part(NamedTuple):
    """The weighted counts (m, K) of the categories that have these m numbers."""

    numbers: Array
    cells: Floats

    @classmethod
    def total(cls, *parts: _Part) -> _Part:
        """Return the sum of some parts, with each number once and in order."""
        numbers, places = np.unique(np.concatenate([p.numbers for p in parts]), return_inverse=True)
        cells = np.zeros((len(numbers), parts[0].cells.shape[1]))
        np.add.at(cells, places, np.concatenate([part.cells for part in parts]))
        return cls(numbers, cells)


@dataclass(frozen=True, eq=False)
class Tally:
    """The categories of one column, and their weighted counts in each class.

    The counts are a sum of parts, each under half the size of the one before. So adding a batch
    costs about what the batch holds, however many categories came before it.
    """

    numbering: _Numbering
    size: int
    parts: tuple[_Part, ...]

    @classmethod
    def of(cls, categories: list[Any], cells: Floats) -> Tally:
        """Return the tally of distinct categories, whose counts are ``cells`` (categories, K)."""
        return cls(_Numbering(categories), len(cells), (_Part(np.arange(len(cells)), cells),))

    @classmethod
    def of_weighty(cls, values: list[Any], cells: Floats) -> Tally:
        """Return the tally of distinct values, less None and those that have no weight."""
        kept = (cells.sum(axis=1) > 0) & np.array([value is not None for value in values], bool)
        return cls.of(list(compress(values, kept)), cells[kept])

    def __reduce__(self) -> tuple[Any, ...]:
        return Tally.of, (self.categories, self.cells)  # The numbering may hold later categories.

    def plus(self, other: Tally) -> Tally:
        """Return the tally of all the rows. A category keeps the form in which it came first."""
        theirs = other.earliest(other.size)
        numbers = self.numbering.find(theirs, self.size)
        new = list(compress(theirs, is_new := numbers == self.size))
        numbers[is_new] += np.arange(len(new))
        parts = [*self.parts, _Part(numbers, other._by_number)]
        while len(parts) > 1 and len(parts[-2].numbers) <= 2 * len(parts[-1].numbers):
            parts[-2:] = [_Part.total(*parts[-2:])]
        numbering = self.numbering.extended(self.size, new) if new else self.numbering
        return Tally(numbering, self.size + len(new), tuple(parts))

    def expanded(self, positions: Array, n_classes: int) -> Tally:
        """Return the tally with its classes at these positions among more."""
        parts = (_Part(p.numbers, among_classes(p.cells, positions, n_classes)) for p in self.parts)
        return replace(self, parts=tuple(parts))

    def earliest(self, count: int) -> list[Any]:
        """Return the categories that came first."""
        return self.numbering.categories[: min(count, self.size)]

    @property
    def is_observed(self) -> bool:
        """Whether the column has had a cell with weight. Only the two flags come without any."""
        return bool(self.parts[0].cells[:2].any())

    @cached
    def _by_number(self) -> Floats:
        return (self.parts[0] if len(self.parts) == 1 else _Part.total(*self.parts)).cells

    @cached
    def categories(self) -> list[Any]:
        """The categories, sorted."""
        return _in_order(self.earliest(self.size))

    @cached
    def _sorted_numbers(self) -> Array:
        return self.numbering.find(self.categories, self.size)

    @cached
    def cells(self) -> Floats:
        """The counts (categories, K) of the sorted categories."""
        return self._by_number[self._sorted_numbers]

    @cached
    def _positions(self) -> Array:
        positions = np.full(self.size + 1, self.size, np.min_scalar_type(self.size))
        positions[self._sorted_numbers] = np.arange(self.size)
        return positions

    def recode(self, column: Coded) -> Array:
        """Return each cell's position among the sorted categories, or else their number."""
        numbers = self.numbering.find([*column.values, None], self.size)
        for i in np.flatnonzero(numbers[:-1] == self.size):
            if isinstance(value := column.values[i], str):
                numbers[i] = self._by_spelling.get(spelling(value), self.size)
        return self._positions[numbers].take(column.codes)

    @cached
    def _by_spelling(self) -> dict[str, int]:
        """The number of each text, if no other is spelt like it."""
        numbers: dict[str, int] = {}
        for number, category in enumerate(self.earliest(self.size)):
            if isinstance(category, str):
                key = spelling(category)
                numbers[key] = self.size if key in numbers else number
        return numbers

    def is_of_other_type(self, values: list[Any]) -> bool:
        """Return whether none of the values is of a type that could match the categories."""
        ours, theirs = _sorts(self.earliest(_EXAMINED)), _sorts(values[:_EXAMINED])
        return bool(ours and theirs) and ours.isdisjoint(theirs)
