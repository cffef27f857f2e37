"""The statistics of a table whose columns are of several kinds."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, time
from decimal import Decimal
from functools import reduce
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from .._engine.backend import Backend, Sample
from .._engine.forms import DiagonalWithGaps
from .._engine.rows import Columns
from .._inputs.rows import Coded
from .._inputs.schema import Schema
from .._inputs.suspects import read_value, spelling
from .._inputs.table import BERNOULLI, CATEGORICAL, FLAGS, GAUSSIAN, IGNORED, KINDS
from .._support import Array, Floats, cached, class_names, listed, warn
from .arguments import Settings
from .counts import require_room_for_table
from .covariance import Diagonal
from .estimate import Cure, Estimate, class_means, require_no_underflow, warn_of_constant_columns
from .moments import Moments, Statistics, add_weights, among_classes, class_weights, require_stored
from .observed import ColumnMoments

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
        """Whether the column has had a cell with weight. Only flags are listed without any."""
        return bool(self.parts[0].cells[: len(FLAGS)].any())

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


class GaussianColumns(ColumnMoments):
    """Their moments, which are zeros for the columns of other kinds."""

    def _groups(self, columns: Array) -> Iterator[tuple[list[int], Moments]]:
        """Yield the positions in ``columns`` of those of equal weights, and their moments."""
        groups: dict[bytes, list[int]] = {}
        for i, j in enumerate(columns):
            groups.setdefault(self.weights[j].tobytes() + self.counts[j].tobytes(), []).append(i)
        for members in groups.values():
            js = columns[members]
            means, scatter = self.means[js].T, self.scatter[js].T
            yield (
                members,
                Moments("diagonal", self.weights[js[0]], self.counts[js[0]], means, scatter),
            )

    def form(
        self, backend: Backend, columns: Array, settings: Settings, schema: Schema, warns: bool
    ) -> DiagonalWithGaps:
        """Return the form of these columns, each of which has been observed."""
        names, K, g = class_names(schema.classes), len(schema.classes), len(columns)
        means, variances = np.empty((2, K, g))
        active, ridge, typical = np.empty(g, bool), np.empty(g), np.empty(g)
        for members, moments in self._groups(columns):
            given = None if settings.ridge is None else settings.ridge[columns[members]]
            # A class borrows a variance if it has no spread in any column, or under two cells in
            # these. Being constant within one group is not enough.
            may_borrow = ~self.scatter.any(axis=0) | (moments.counts <= 1)
            structure = Diagonal(replace(settings, ridge=given))
            part = structure.estimate(backend, moments, names, may_borrow=may_borrow)
            means[:, members], variances[:, members] = class_means(moments), part.covariances
            active[members], ridge[members] = part.active, part.ridge
            typical[members] = part.typical_variances
        labels = np.array(schema.columns, dtype=object)[columns]
        require_no_underflow(means, active, labels)

        none = np.zeros(K)
        whole = Estimate(variances, active, ridge, none, none, typical, none.astype(bool))
        cure = Cure(whole, "regularize", names, None)
        covariance = Diagonal(settings).factor(backend, whole, cure)
        if warns and cure.singular.any():
            whose = listed([names[k] for k in np.flatnonzero(cure.singular)])
            warn(f"A variance of {whose} is zero, so a little was added. Consider ridge='auto'.")
        elif warns and not settings.automatic:
            constant = (self.scatter[columns] == 0) & (self.counts[columns] > 1)
            remedy = "the default regularisation, or another kind for it"
            warn_of_constant_columns(means, variances, constant.T, names, labels, remedy)
        return cast(DiagonalWithGaps, covariance.gap_form(means))


@dataclass(frozen=True)
class MixedStatistics(Statistics):
    """What has been seen of each column. The kind of one with no cell yet is not settled."""

    weights: Floats  # (K,)
    kinds: list[str]
    gaussians: GaussianColumns
    tallies: dict[int, Tally]  # For each column of flags or categories.

    @classmethod
    def of(
        cls, backend: Backend, sample: Sample, kinds: list[str], coded: dict[int, Coded]
    ) -> MixedStatistics:
        """Accumulate the Gaussian columns, which are ``sample.X``, and the ``coded`` rest."""
        weights, tallies = class_weights(sample), {}
        numeric = [j for j, kind in enumerate(kinds) if kind == GAUSSIAN]
        gaussians = GaussianColumns.of(backend, sample, numeric, len(kinds))
        if coded:
            sizes = np.array([len(column.values) for column in coded.values()], np.int64)
            require_room_for_table(sizes.sum(), sample.n_classes)
            X = Columns([column.codes for column in coded.values()])
            cells = backend.count_categories(sample._replace(X=X), sizes)
            for j, part in zip(coded, np.split(cells, np.cumsum(sizes)[:-1]), strict=True):
                tally = Tally.of if kinds[j] == BERNOULLI else Tally.of_weighty
                tallies[j] = tally(coded[j].values, part)
        return cls(weights, kinds, gaussians, tallies)

    @cached
    def observed(self) -> Array:
        """Whether each column has had a cell with weight."""
        observed = np.asarray(self.gaussians.weights.any(axis=1))
        for j, tally in self.tallies.items():
            observed[j] = tally.is_observed
        return observed

    def is_settled(self, j: int) -> bool:
        """Return whether a column's kind is fixed: it has had a cell, or is left out."""
        return bool(self.observed[j]) or self.kinds[j] == IGNORED

    def expanded(self, positions: Array, n_classes: int) -> MixedStatistics:
        require_room_for_table(sum(tally.size for tally in self.tallies.values()), n_classes)
        tallies = {j: tally.expanded(positions, n_classes) for j, tally in self.tallies.items()}
        weights = among_classes(self.weights, positions, n_classes)
        gaussians = self.gaussians.expanded(positions, n_classes)
        return MixedStatistics(weights, self.kinds, gaussians, tallies)

    def merged(self, other: MixedStatistics, positions: Array, backend: Backend) -> MixedStatistics:
        """The columns that both have settled have to be of the same kinds."""
        gaussians, other = other.gaussians, other.expanded(positions, len(self.weights))
        weights, kinds, tallies = add_weights(self.weights, other.weights), [], {}
        for j in range(len(self.kinds)):
            sides = [side for side in (self, other) if side.is_settled(j)] or [self]
            kinds.append(sides[0].kinds[j])
            if kinds[j] in (BERNOULLI, CATEGORICAL):
                tallies[j] = reduce(Tally.plus, (side.tallies[j] for side in sides))
        gaussians = self.gaussians.merged(gaussians, positions, backend)
        return MixedStatistics(weights, kinds, gaussians, tallies)

    def categories(self, j: int) -> Array:
        """Return a discrete column's categories as an array of objects."""
        categories = self.tallies[j].categories
        return np.fromiter(categories, object, len(categories))

    def columns(self) -> list[tuple[str, Array | None]]:
        """Return each column's kind, and its categories if it is categorical."""
        kinds = enumerate(self.kinds)
        return [(kind, self.categories(j) if kind == CATEGORICAL else None) for j, kind in kinds]

    def to_plain(self) -> dict[str, Any]:
        """Return the fields as plain values, for storage."""
        return {
            "weights": self.weights,
            "kinds": list(self.kinds),
            "gaussians": dict(vars(self.gaussians)),
            "categories": [self.categories(j) for j in self.tallies],
            "cells": [tally.cells for tally in self.tallies.values()],
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], schema: Schema) -> MixedStatistics:
        """Rebuild stored statistics, and check that they fit together."""
        n_classes, d = len(schema.classes), schema.n_features
        kinds, tallies = list(plain["kinds"]), {}
        if len(kinds) != d or not set(kinds) <= set(KINDS):
            raise ValueError("The stored kinds do not fit the columns.")
        require_stored(plain["weights"], (n_classes,))
        discrete = [j for j, kind in enumerate(kinds) if kind in (BERNOULLI, CATEGORICAL)]
        for j, categories, cells in zip(discrete, plain["categories"], plain["cells"], strict=True):
            require_stored(cells, (len(categories), n_classes))
            tallies[j] = Tally.of(categories.tolist(), cells)
        gaussians = GaussianColumns.from_plain(plain["gaussians"], n_classes, d)
        return cls(plain["weights"], kinds, gaussians, tallies)
