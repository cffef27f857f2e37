"""Categorical naive Bayes on integer codes: one table look-up for each cell."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..._engine.backend import Backend, Sample
from ..._engine.forms import Plan
from ..._engine.rows import BadRowError, Rows, as_dense, require_finite
from ..._engine.running import Job, PlanRunner
from ..._stats.counts import Backlog, Counts, require_room_for_table, table_form
from ..._stats.moments import Statistics, add_weights, among_classes, class_weights
from ..._support import Array, Floats, cached, chunks, warn
from .fit import DiscreteFit, DiscreteRecipe

#: A feature has an entry for every code up to its largest, so beyond this it holds identifiers.
MOST_CATEGORIES = 100_000_000
# A batch is held as it is if the table has this many counts for each of its cells.
_COUNTS_PER_CELL = 16
_FRACTIONS = "X holds fractional values, which are truncated to whole category codes."


def _require_codes(X: Rows, limit: float = np.inf) -> None:
    """Raise a `BadRowError` for the first cell that is no code. Slow: it explains a failure."""
    require_finite(X, nan_advice="MixedNB skips missing cells.")
    for span in chunks(*X.shape):
        cells = as_dense(X[span])
        for row, column in np.argwhere((cells < 0) | (cells >= limit))[:1].tolist():
            code = cells[row, column]
            advice = (
                "Negative values in data passed to CategoricalNB (input X) cannot be codes."
                if code < 0
                else "That is too large for a category code: number the categories from 0, as "
                "OrdinalEncoder does, or use MixedNB, which takes any values."
            )
            raise BadRowError(f"{code:.15g}", span.start + row, column, advice)


class CategoricalModel(PlanRunner):
    """Skips the codes that it has no entry for, and truncates fractional ones."""

    def recover(self, job: Job, X: Rows, rows: Array) -> Array | None:
        scorer, truncated = self.scorer(job.epilogue, False), False

        def score_truncated(epilogue: int, X: Rows, *outputs: Any) -> Array | None:
            nonlocal truncated
            cells = as_dense(X)
            whole = np.floor(cells)
            truncated |= bool(((whole < cells) & (whole >= 0)).any())
            # The kernel cannot tell whether a huge number is whole, but none has an entry.
            np.minimum(whole, 2.0**31, out=whole, where=np.isfinite(whole))
            return scorer(epilogue, whole, *outputs)

        failed = self.rescore(job, X, rows, score_truncated)
        if truncated and failed is None:
            warn(_FRACTIONS)
        return failed

    def explain(self, row: Rows) -> None:
        _require_codes(row)
        super().explain(row)


@dataclass(frozen=True)
class Uncounted:
    """A batch that is far smaller than the table of its counts would be."""

    weights: Floats
    sizes: Array
    sample: Sample  # A copy, with the codes as integers.


def _with_batches(counts: Counts, batches: list[Uncounted]) -> Counts:
    sizes = np.max([counts.sizes, *(batch.sizes for batch in batches)], axis=0)
    weights = add_weights(counts.weights, *(batch.weights for batch in batches))
    total = Counts(weights, sizes, counts.widened(sizes).copy())
    starts = total.starts
    for X, classes, each, _ in (batch.sample for batch in batches):
        np.add.at(
            total.cells, (X + starts, classes[:, None]), 1.0 if each is None else each[:, None]
        )
    return total


@dataclass(frozen=True)
class CodeCounts(Statistics):
    """`Counts`, with the small batches that have yet to be added to them."""

    weights: Floats
    backlog: Backlog[Counts]

    @classmethod
    def of(cls, counts: Counts) -> CodeCounts:
        """Return the statistics in which nothing waits."""
        if counts.cells.min() < 0:
            raise ValueError("The count of a category must not be negative.")
        return cls(counts.weights, Backlog(_with_batches, counts))

    def expanded(self, positions: Array, n_classes: int) -> CodeCounts:
        return CodeCounts.of(self.backlog.total.expanded(positions, n_classes))

    def merged(
        self, other: CodeCounts | Uncounted, positions: Array, backend: Backend
    ) -> CodeCounts:
        if isinstance(other, CodeCounts):
            return CodeCounts.of(self.backlog.total.merged(other.backlog.total, positions, backend))
        weights = among_classes(other.weights, positions, len(self.weights))
        sample = other.sample._replace(codes=positions[other.sample.codes])
        part, room = Uncounted(weights, other.sizes, sample), self.backlog.settled.cells.size
        backlog = self.backlog.plus(part, sample.X.size + 2 * len(sample.X), room)
        return CodeCounts(add_weights(self.weights, weights), backlog)


@dataclass
class CategoricalFit(DiscreteFit):
    """A fitted categorical model."""

    statistics: Any  # `CodeCounts`, which are made of `Counts` that are given.

    def __post_init__(self) -> None:
        if isinstance(self.statistics, Counts):
            self.statistics = CodeCounts.of(self.statistics)

    @property
    def counts(self) -> Counts:
        return cast(CodeCounts, self.statistics).backlog.total

    @cached
    def log_probabilities(self) -> Floats:
        """The log probability of each entry in each class."""
        return self.counts.log_probabilities(self.alpha)

    @cached
    def posterior_model(self) -> CategoricalModel:
        """The model for labels and probabilities."""
        sizes = self.counts.sizes
        form = table_form(sizes, self.log_probabilities, self.log_priors)
        return CategoricalModel(
            self.backend, Plan(form, np.zeros(len(sizes)), -2 * self.log_priors)
        )


class CategoricalRecipe(DiscreteRecipe):
    """The recipe of `CategoricalNB`."""

    def accumulate(self, sample: Sample) -> Any:
        least_sizes = self._least_sizes()
        least, greatest, gaps, fractions = self.backend.survey_columns(sample.X)
        if gaps.any() or least.min() < 0 or greatest.max() >= MOST_CATEGORIES:
            _require_codes(sample.X, MOST_CATEGORIES)
        if fractions.any():
            warn(_FRACTIONS)
        sizes = np.maximum(greatest.astype(np.int64) + 1, least_sizes)
        require_room_for_table(sizes.sum(dtype=np.float64), sample.n_classes)
        weights, (n, d) = class_weights(sample), sample.X.shape
        if (
            self.before
            and self.before.statistics.backlog.settled.cells.size > _COUNTS_PER_CELL * n * d
        ):
            X, each = as_dense(sample.X).astype(np.intp), copy.copy(sample.weights)
            return Uncounted(weights, sizes, sample._replace(X=X, weights=each))
        return CodeCounts.of(Counts(weights, sizes, self.backend.count_categories(sample, sizes)))

    def solve(self, statistics: Any) -> CategoricalFit:
        return CategoricalFit(*self._fields(statistics))

    def _least_sizes(self) -> Array:
        given, d = self.arguments["min_categories"], self.schema.n_features
        least = np.asarray(0 if given is None else given)
        if least.dtype.kind != "i":
            raise ValueError(
                f"'min_categories' should have integral type. Got {least.dtype} instead."
            )
        if least.shape not in ((), (1,), (d,)):
            raise ValueError(
                f"'min_categories' should have shape ({d},) when an array-like is provided. "
                f"Got {least.shape} instead."
            )
        if least.max() > MOST_CATEGORIES:
            raise ValueError(f"'min_categories' should be at most {MOST_CATEGORIES:,}.")
        return least
