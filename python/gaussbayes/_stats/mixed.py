"""The statistics of a table whose columns are of several kinds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, cast

import numpy as np

from .._engine.backend import Backend, Sample
from .._engine.forms import DiagonalWithGaps
from .._engine.rows import Columns
from .._inputs.rows import Coded
from .._inputs.schema import Schema
from .._inputs.table import BERNOULLI, CATEGORICAL, GAUSSIAN, IGNORED, KINDS
from .._support import Array, Floats, cached, class_names
from .arguments import Settings
from .counts import Tally, require_room_for_table
from .estimate import Estimate, class_means, regularised
from .gaps import ColumnMoments
from .moments import Moments, Statistics, add_weights, among_classes, class_weights, require_stored
from .solution import factor, warn_if_unsound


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
            own = replace(settings, ridge=given)
            part = regularised(backend, moments, own, names, may_borrow=may_borrow)
            means[:, members], variances[:, members] = class_means(moments), part.covariances
            active[members], ridge[members] = part.active, part.ridge
            typical[members] = part.typical_variances

        labels, none = np.array(schema.columns, object)[columns].tolist(), np.zeros(K)
        whole = Estimate(variances, active, ridge, none, none, typical, none.astype(bool))
        solution = factor(backend, means, whole, "regularize", names, labels)
        if warns and not settings.automatic:
            scatter, counts = self.scatter[columns].T, self.counts[columns].T
            warn_if_unsound(solution, settings, means, scatter, counts, labels)
        return cast(DiagonalWithGaps, solution.covariance.gap_form(means))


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
