"""The statistics of a table whose columns are of several kinds."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, time
from decimal import Decimal
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from .._engine.backend import Backend, Sample
from .._engine.forms import DiagonalWithGaps
from .._engine.rows import Columns
from .._inputs.schema import Schema
from .._support import Array, Floats, cached, class_names, listed, warn
from .arguments import Settings
from .counts import Backlog, require_room_for_table
from .covariance import Diagonal
from .estimate import Cure, Estimate, class_means, warn_of_constant_columns
from .moments import Moments, Statistics, add_weights, among_classes, class_weights, require_stored
from .observed import ColumnMoments

FLAGS = [False, True]

# The types that have one form only, so that == alone matches them.
_EXACT_TYPES = {str, int, bool, type(None)}
# From here on, float32 holds no fractions.
_WHOLE_SINGLES = 1 << 23


class Coded(NamedTuple):
    """A discrete column: row i holds ``values[codes[i]]``.

    A cell is missing if its code is -1 or its value None. Values may repeat, or go unused.
    """

    values: list[Any]
    codes: Array


def _narrower_forms(value: Any) -> list[Any]:
    """Return what a value becomes in a column of a narrower type, where == would not find it."""
    if isinstance(value, datetime):
        return [value.date()] if value == datetime.combine(value.date(), time()) else []
    if isinstance(value, float | Decimal) and abs(float(value)) < _WHOLE_SINGLES:
        return [form for form in (float(value), float(np.float32(value))) if form % 1]
    return []


class _Index:
    """Numbers categories. A value matches an equal one, or else its narrower or wider form."""

    def __init__(self, categories: list[Any]) -> None:
        self.positions: dict[Any, int] = {}
        self._by_narrower_form: dict[Any, int] = {}  # -1 where several categories have it.
        self.extend(categories)

    def extend(self, categories: list[Any]) -> None:
        start = len(self.positions)
        self.positions.update(zip(categories, range(start, start + len(categories)), strict=True))
        if not _EXACT_TYPES.issuperset(map(type, categories)):
            for position, category in enumerate(categories, start):
                for form in _narrower_forms(category):
                    if self._by_narrower_form.setdefault(form, position) != position:
                        self._by_narrower_form[form] = -1

    def find(self, values: list[Any]) -> list[int]:
        """Return the position of each value, or the number of categories if it has none."""
        position, unknown = self.positions.get, len(self.positions)
        places = [position(value, unknown) for value in values]
        if _EXACT_TYPES.issuperset(map(type, values)):
            return places
        pairs = zip(values, places, strict=True)
        return [place if place < unknown else self._other_form(value) for value, place in pairs]

    def _other_form(self, value: Any) -> int:
        if (wider := self._by_narrower_form.get(value, -1)) >= 0:
            return wider
        narrower = (self.positions[f] for f in _narrower_forms(value) if f in self.positions)
        return next(narrower, len(self.positions))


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


@dataclass(frozen=True)
class Tally:
    """The sorted categories of one column, and their weighted counts (categories, K)."""

    categories: list[Any]
    cells: Floats

    @classmethod
    def of(cls, values: list[Any], cells: Floats, *, flags: bool) -> Tally:
        """Add up the rows of ``cells`` by their value. A category without weight is left out."""
        seen = set(compress(values, cells.sum(axis=1) > 0)) - {None}
        categories = FLAGS if flags else _in_order(seen)
        tally = cls(categories, np.zeros((len(categories), cells.shape[1])))
        places = tally.find(values)
        known = places < len(categories)
        np.add.at(tally.cells, places[known], cells[known])
        return tally

    def plus(self, others: list[Tally]) -> Tally:
        """Return the tally of all the rows. A category keeps the form in which it came first."""
        index, places = _Index(self.categories), list(range(len(self.categories)))
        for other in others:
            found, unknown = index.find(other.categories), len(index.positions)
            index.extend(list(compress(other.categories, (place == unknown for place in found))))
            places += map(index.positions.get, other.categories, found)
        cells = np.zeros((len(index.positions), self.cells.shape[1]))
        np.add.at(cells, places, np.concatenate([part.cells for part in (self, *others)]))
        categories = _in_order(index.positions)
        return Tally(categories, cells[[index.positions[category] for category in categories]])

    @cached
    def is_observed(self) -> bool:
        """Whether the column has had a cell with weight."""
        return bool(self.cells.any())

    @cached
    def _index(self) -> _Index:
        return _Index(self.categories)

    def find(self, values: list[Any]) -> Array:
        """Return the position of each value, or the number of categories if it has none."""
        return np.array(self._index.find(values), np.min_scalar_type(len(self.categories)))

    def recode(self, column: Coded) -> Array:
        """Return the position of each cell, as `find` does."""
        return self.find([*column.values, None]).take(column.codes)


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
            part = Diagonal(replace(settings, ridge=given)).estimate(moments, names)
            means[:, members], variances[:, members] = class_means(moments), part.covariances
            active[members], ridge[members] = part.active, part.ridge
            typical[members] = part.typical_variances
        # A class borrows a variance if it has no spread in any column, or under two cells in this
        # one. Being constant within one group is not enough.
        constant = (self.scatter[columns] == 0) & (self.counts[columns] > 1)
        variances = np.where((constant & self.scatter.any(axis=0)).T, ridge, variances)

        whole = Estimate(variances, active, ridge, np.zeros(K), typical, np.zeros(K, bool))
        cure = Cure(whole, "regularize", names, None)
        covariance = Diagonal(settings).factor(backend, whole, cure)
        if warns and cure.singular.any():
            whose = listed([names[k] for k in np.flatnonzero(cure.singular)])
            warn(f"A variance of {whose} is zero, so a little was added. Consider ridge='auto'.")
        elif warns:
            labels = np.array(schema.columns, dtype=object)[columns]
            remedy = "a larger ridge, or another kind for it"
            warn_of_constant_columns(means, variances, constant.T, names, labels, remedy)
        return cast(DiagonalWithGaps, covariance.gap_form(means))


GAUSSIAN, BERNOULLI, CATEGORICAL = KINDS = ("gaussian", "bernoulli", "categorical")


@dataclass(frozen=True)
class MixedStatistics(Statistics):
    """What has been seen of each column. The kind of one with no cell yet is not settled."""

    weights: Floats  # (K,)
    kinds: list[str]
    gaussians: GaussianColumns
    backlogs: dict[int, Backlog[Tally]]  # For each column that is not Gaussian.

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
                tallies[j] = Tally.of(coded[j].values, part, flags=kinds[j] == BERNOULLI)
        return cls(weights, kinds, gaussians, _as_backlogs(tallies))

    @cached
    def tallies(self) -> dict[int, Tally]:
        """The whole tally of each discrete column. A batch must not ask: it costs them all."""
        return {j: backlog.total for j, backlog in self.backlogs.items()}

    @cached
    def observed(self) -> Array:
        """Whether each column has had a cell with weight."""
        observed = np.asarray(self.gaussians.weights.any(axis=1))
        for j, backlog in self.backlogs.items():
            observed[j] = backlog.settled.is_observed  # Nothing waits beside an empty tally.
        return observed

    def expanded(self, positions: Array, n_classes: int) -> MixedStatistics:
        require_room_for_table(sum(len(tally.cells) for tally in self.tallies.values()), n_classes)
        tallies = {
            j: Tally(tally.categories, among_classes(tally.cells, positions, n_classes))
            for j, tally in self.tallies.items()
        }
        weights = among_classes(self.weights, positions, n_classes)
        gaussians = self.gaussians.expanded(positions, n_classes)
        return MixedStatistics(weights, self.kinds, gaussians, _as_backlogs(tallies))

    def merged(self, other: MixedStatistics, positions: Array, backend: Backend) -> MixedStatistics:
        """The columns that both have observed have to be of the same kinds."""
        gaussians, other = other.gaussians, other.expanded(positions, len(self.weights))
        weights, kinds, backlogs = add_weights(self.weights, other.weights), [], {}
        for j in range(len(self.kinds)):
            sides = [side for side in (self, other) if side.observed[j]] or [self]
            kinds.append(sides[0].kinds[j])
            if kinds[j] != GAUSSIAN:
                backlogs[j] = first = sides[0].backlogs[j]
                if len(sides) == 2:
                    part = other.tallies[j]
                    backlogs[j] = first.plus(part, len(part.cells), len(first.settled.cells))
        gaussians = self.gaussians.merged(gaussians, positions, backend)
        return MixedStatistics(weights, kinds, gaussians, backlogs)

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
        discrete = [j for j, kind in enumerate(kinds) if kind != GAUSSIAN]
        for j, categories, cells in zip(discrete, plain["categories"], plain["cells"], strict=True):
            require_stored(cells, (len(categories), n_classes))
            tallies[j] = Tally(categories.tolist(), cells)
        gaussians = GaussianColumns.from_plain(plain["gaussians"], n_classes, d)
        return cls(plain["weights"], kinds, gaussians, _as_backlogs(tallies))


def _as_backlogs(tallies: dict[int, Tally]) -> dict[int, Backlog[Tally]]:
    return {j: Backlog(Tally.plus, tally) for j, tally in tallies.items()}
