"""Naive Bayes with a kind for each column: the sum of a Gaussian form and a table."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from .._engine.backend import Backend, Sample
from .._engine.forms import DiagonalWithGaps, Epilogue, Form, Plan, Sum
from .._engine.plans import tempered
from .._engine.rows import BadRowError, Columns, Rows, naming_columns
from .._engine.running import Job, PlanRunner
from .._inputs.rows import Coded
from .._inputs.schema import Schema
from .._inputs.suspects import (
    MANY_NUMBERS,
    MOST_CELLS,
    advice_for_vectors,
    identifier_reason,
    is_missing_mark,
    numerals_among,
)
from .._inputs.table import (
    BERNOULLI,
    CATEGORICAL,
    GAUSSIAN,
    IGNORED,
    KINDS,
    Column,
    MixedTable,
    UnreadRows,
)
from .._stats.arguments import Settings, as_numbers, by_label, check_choice, log_of
from .._stats.counts import Counts, Tally, table_form
from .._stats.evidence import Picked, Scores
from .._stats.mixed import MixedStatistics
from .._support import Array, Floats, cached, column_of, warn
from .base import Model

# So many rows nearly always show that a column has known categories.
_HEAD_ROWS = 64
# A stream has to bring so many rows before its text can be told from identifiers.
_TELLING_ROWS = 100
# Fewer cells than these may all be new categories by chance: too few to mention, or to refuse.
_CELLS_TO_MENTION, _CELLS_TO_REFUSE = 4, 20
_NO_CHANCE = 1e-6


def _asked_kinds(kinds: Any, labels: list[str]) -> list[str]:
    """Check the ``kinds`` argument, and return a kind or ``"auto"`` for each column."""
    if isinstance(kinds, str):
        kinds = [kinds] * len(labels)
    elif hasattr(kinds, "keys"):  # A mapping, or a pandas Series.
        kinds = {str(label): kinds[label] for label in kinds.keys()}  # noqa: SIM118
        if unknown := kinds.keys() - {*labels, *map(column_of, labels)}:
            raise ValueError(
                f"kinds names {sorted(unknown)}, but the columns of X are {labels[:50]}."
            )
        kinds = [kinds.get(label, kinds.get(column_of(label), "auto")) for label in labels]
    elif np.ndim(kinds) != 1 or len(kinds) != len(labels):
        raise ValueError(
            f"kinds must be 'auto', a mapping from column name, or a sequence with a kind for each "
            f"of the {len(labels)} columns, not {kinds!r}."
        )
    return [str(check_choice("Each of kinds", kind, "auto", *KINDS)) for kind in kinds]


def _leave_out(label: Any, reason: str, kind: str) -> str:
    warn(f"Column {label!r} {reason}, and is left out. To keep it, name it as {kind!r} in `kinds`.")
    return IGNORED


def _undecided(label: Any, reason: str) -> ValueError:
    return ValueError(
        f"Column {label!r} {reason} so far. Name it in `kinds`: as 'ignored' if these are "
        "identifiers, or 'categorical' if they will come again."
    )


def _require_same_type(label: Any, tally: Tally, values: list[Any]) -> None:
    """Refuse values that can match no category. A lone one may be a new category."""
    values = list(islice((v for v in values if not (v is None or is_missing_mark(v))), _HEAD_ROWS))
    if len(values) > 1 and tally.is_of_other_type(values):
        raise ValueError(
            f"Column {label!r} holds values such as {values[0]!r}, but its categories so far are "
            f"such as {tally.earliest(1)[0]!r}. Convert it to that type."
        )


class _MixedRunner(PlanRunner):
    """Scores rows that hold the ``numeric`` columns of X, and then the codes of the discrete."""

    def __init__(self, backend: Backend, plan: Plan, numeric: list[int]) -> None:
        super().__init__(backend, plan)
        self.numeric, self.marginalizes = numeric, True

    def recover(self, job: Job, X: Rows, rows: Array) -> Array | None:
        return rows  # The form has skipped the gaps already.

    def explain(self, row: Rows) -> None:
        try:
            super().explain(row)
        except BadRowError as error:
            error.column = None if error.column is None else self.numeric[error.column]
            raise


@dataclass(frozen=True, eq=False, repr=False)
class MixedModel(Model):
    """Its statistics are `MixedStatistics`. A sample's X is a `MixedTable`."""

    estimator = "MixedNB"
    methods = frozenset({"predict_joint_log_proba", "predict_top_k", "estimate_priors"})

    @cached
    def settings(self) -> Settings:
        """The arguments that shape the Gaussian columns, checked."""
        given = {name: self.argument(name) for name in ("ridge", "unbiased", "pooling")}
        return Settings.from_arguments({"diagonal": True, **given}, self.schema)

    @cached
    def alpha(self) -> Floats:
        """What is added to each count of each column."""
        given, d = self.argument("alpha"), self.schema.n_features
        alpha = as_numbers(by_label(given, "alpha", self.schema.feature_names), "alpha")
        if alpha.shape not in ((), (d,)) or (alpha < 0).any():
            raise ValueError(
                "alpha must be a number that is not negative, or one such number for each of the "
                f"{d} columns, not {given!r}."
            )
        return np.full(d, alpha)

    def _in_order(self) -> dict[str, Any]:
        return {**self.given, "ridge": self.settings.ridge_argument, "alpha": self.alpha}

    def _estimates_like(self, other: Self) -> bool:
        return self.settings.estimates_like(other.settings) and np.array_equal(
            self.alpha, other.alpha
        )

    def with_params(self, **changes: Any) -> Self:
        kinds, labels = self.statistics.kinds, self.schema.columns
        for j, asked in enumerate(_asked_kinds(changes.get("kinds", "auto"), self.schema.keys)):
            if asked not in ("auto", kinds[j]):
                raise ValueError(
                    f"Column {labels[j]!r} was fitted as {kinds[j]}, and its statistics cannot "
                    f"make it {asked}. Call fit again."
                )
        return super().with_params(**changes)

    # Learning.

    @classmethod
    def _read(cls, X: Any, backend: Backend, n_jobs: int | None) -> tuple[Rows, Array | None]:
        table = MixedTable(X, backend, n_jobs)
        return table, table.names

    def fitted(self, sample: Sample) -> Self:
        return replace(self, statistics=self._statistics(sample, is_whole=True))

    def _gather(self, sample: Sample, classes: Array) -> MixedStatistics:
        return self._statistics(sample, is_whole=False)

    def _statistics(self, sample: Sample, is_whole: bool) -> MixedStatistics:
        """Return the statistics of a batch, which ``is_whole`` if no other is to come."""
        table, so_far = sample.X, self.statistics
        kinds = _asked_kinds(self.arguments["kinds"], self.schema.keys)
        automatic = [j for j, kind in enumerate(kinds) if kind == "auto"]
        for j in automatic:
            is_settled = so_far is not None and so_far.is_settled(j)
            kinds[j] = so_far.kinds[j] if is_settled else table.column(j).natural_kind()
        coded = table.coded({j: k for j, k in enumerate(kinds) if k in (BERNOULLI, CATEGORICAL)})

        for j in automatic:
            if kinds[j] == CATEGORICAL:
                kinds[j] = self._kind_of_text(table.column(j), coded[j], is_whole)
            elif kinds[j] == GAUSSIAN and not (so_far is not None and so_far.is_settled(j)):
                kinds[j] = self._kind_of_numbers(table.column(j))
        coded = {j: column for j, column in coded.items() if kinds[j] not in (GAUSSIAN, IGNORED)}
        for j, column in coded.items():
            if so_far is not None and j in so_far.tallies:
                _require_same_type(self.schema.columns[j], so_far.tallies[j], column.values)
        numbers = table.numbers([j for j, kind in enumerate(kinds) if kind == GAUSSIAN])
        return MixedStatistics.of(self.backend, sample._replace(X=numbers), kinds, coded)

    def _kind_of_numbers(self, column: Column) -> str:
        """Return the kind of a new column of numbers. Those of a bare matrix are all meant."""
        labels = self.schema.feature_names
        is_bare = labels is None and self.schema.column_labels is None
        if is_bare or self.schema.n_features == 1:
            return GAUSSIAN
        label = column.label if labels is None else labels[column.position]
        reason = identifier_reason(label, Columns([column.numbers()[:MOST_CELLS]]).vector(0))
        return _leave_out(label, reason, GAUSSIAN) if reason else GAUSSIAN

    def _kind_of_text(self, column: Column, coded: Coded, is_whole: bool) -> str:
        """Return the kind of a column of categories, as its values and those so far show it."""
        label = self.schema.columns[column.position]
        tally = self.statistics and self.statistics.tallies.get(column.position)
        known = tally.earliest(MANY_NUMBERS) if tally else []
        is_young = len(known) < MANY_NUMBERS and not column.is_declared
        if is_young and (numerals := numerals_among(known + coded.values)):
            # Whole numbers may be codes, unless a mark among them tells why they are text.
            has_mark = any(map(is_missing_mark, coded.values))
            if not known and (has_mark or not all(map(str.isdecimal, numerals))):
                return GAUSSIAN
            if not numerals_among(known):
                raise ValueError(
                    f"Column {label!r} holds numbers as text, such as {numerals[0]!r}. Name it in "
                    "`kinds`: as 'gaussian' if they are quantities, or 'categorical' if codes."
                )
        reason = self._identifier_reason(label, tally, coded, is_whole)
        if reason is None:
            return CATEGORICAL
        if advice := advice_for_vectors(next(filter(None, coded.values), None)):
            raise ValueError(f"The cells of column {label!r} are no categories. {advice}")
        if not is_whole:  # So do the first rows of a column with very many categories.
            raise _undecided(label, reason)
        return _leave_out(label, reason, CATEGORICAL)

    def _identifier_reason(
        self, label: Any, tally: Tally | None, coded: Coded, is_whole: bool
    ) -> str | None:
        """Judge text once: when all of it has come, or a stream has brought enough."""
        n_known, n_rows = tally.size if tally else 0, len(coded.codes)
        is_due = is_whole or n_known < _TELLING_ROWS <= n_known + n_rows
        has_repeats = tally is not None and is_due and tally.cells.sum() > n_known
        if not is_due or has_repeats or self.schema.n_features == 1:
            return None
        # Most columns have so few values that their cells need not be listed.
        is_filled = np.array([*(bool(value) for value in coded.values), False])
        for codes in coded.codes[:_HEAD_ROWS], coded.codes:
            if len(coded.values) < np.count_nonzero(is_filled[codes]) / 2:
                return None
        cells = np.fromiter([*coded.values, None], object)[coded.codes]
        known = np.fromiter(tally.earliest(n_known) if tally else [], object)
        return identifier_reason(label, np.append(known, cells))

    def merge(self, other: Self) -> Self:
        """Also judge the text that neither side had rows enough to."""
        both = super().merge(other)
        kinds = _asked_kinds(self.arguments["kinds"], self.schema.keys)
        for j, tally in both.statistics.tallies.items():
            sides = (side.statistics.tallies.get(j) for side in (self, other))
            is_due = max(t.size if t else 0 for t in sides) < _TELLING_ROWS <= tally.size
            if is_due and kinds[j] == "auto" and len(kinds) > 1 and tally.cells.sum() == tally.size:
                raise _undecided(self.schema.columns[j], "has another text in every row")
        return both

    def _aligned(self, other: Self) -> tuple[Any, Any]:
        ours, theirs = super()._aligned(other)
        for j, kind in enumerate(theirs.kinds):
            if ours.kinds[j] != kind and ours.is_settled(j) and theirs.is_settled(j):
                raise ValueError(
                    f"Column {self.schema.columns[j]!r} has been {ours.kinds[j]} so far, "
                    f"and cannot be merged with a {kind} one. Give its kind in `kinds` from the "
                    "start."
                )
        return ours, theirs

    # Solving.

    def _observed(self, *, discrete: bool) -> list[int]:
        """Return the columns of one sort that have had a cell. The others play no part."""
        observed = np.flatnonzero(self.statistics.observed).tolist()
        return [j for j in observed if (self.statistics.kinds[j] != GAUSSIAN) == discrete]

    @cached
    def _columns(self) -> tuple[list[int], list[int]]:
        return self._observed(discrete=False), self._observed(discrete=True)

    @cached
    def _gaussians(self) -> DiagonalWithGaps:
        columns, gaussians = np.array(self._columns[0]), self.statistics.gaussians
        return gaussians.form(self.backend, columns, self.settings, self.schema, self.warns)

    def means_and_variances(self) -> Floats:
        """Return (2, d, K), with NaN for a column that has had no Gaussian cell."""
        parameters = np.full((2, len(self.alpha), len(self.priors)), np.nan)
        if columns := self._observed(discrete=False):
            means, scales = self._gaussians.means.T, self._gaussians.scales.T
            parameters[:, columns] = means, np.where(scales > 0, scales, np.inf) ** -2
        return parameters

    def log_probabilities(self, columns: list[int]) -> tuple[Array, Floats]:
        """Return the sizes of some discrete columns, and the log probabilities of their entries."""
        cells = [self.statistics.tallies[j].cells for j in columns]
        sizes = np.array([len(part) for part in cells], np.int64)
        counts = Counts(self.statistics.weights, sizes, np.concatenate(cells))
        return sizes, counts.log_probabilities(self.alpha[columns])

    @cached
    def _plan(self) -> Plan:
        log_priors, (numeric, discrete) = log_of(self.priors), self._columns
        terms: list[Form] = [self._gaussians] if numeric else []
        if discrete:
            terms.append(table_form(*self.log_probabilities(discrete), log_priors))
        if not terms:  # The priors alone, as one column that is always 0.
            terms = [table_form(np.ones(1, np.int64), np.zeros((1, len(log_priors))), log_priors)]
        form, centre = functools.reduce(Sum, terms), np.zeros(max(len(numeric) + len(discrete), 1))
        return Plan(form, centre, -2 * log_priors, costs=self.costs)

    @cached
    def density(self) -> _MixedRunner:
        return _MixedRunner(self.backend, self._plan, self._columns[0])

    @cached
    def posterior(self) -> _MixedRunner:
        if self.calibration.temperature == 1:
            return self.density
        plan, shifts = self._plan, self.calibration.prior_shifts(self.priors)
        plan = plan if shifts is None else replace(plan, bias=plan.bias - 2 * shifts)
        return _MixedRunner(
            self.backend, tempered(plan, self.calibration.temperature), self._columns[0]
        )

    # Scoring.

    def rows(self, X: Any, picks_columns: bool = False) -> Rows:
        table, (numeric, discrete) = self._matched(X, picks_columns), self._columns
        if not table.shape[0]:
            return np.empty((0, len(numeric) + len(discrete)))
        tallies = self.statistics.tallies
        kinds = {j: self.statistics.kinds[j] for j in discrete}

        def codes(part: MixedTable) -> list[Array]:
            return [tallies[j].recode(column) for j, column in part.coded(kinds).items()]

        is_long = table.n_rows > table.slab_rows
        head = table[:_HEAD_ROWS] if is_long else table
        with naming_columns(self.schema.feature_names):
            first_codes = codes(head)
            for j, found in zip(discrete, first_codes, strict=True):
                if kinds[j] == CATEGORICAL and found[found.argmin()] == tallies[j].size:
                    self._require_a_match(table, j)
            rows = head.numbers(numeric, first_codes)
        if is_long and isinstance(rows, np.ndarray):
            return table.numbers(numeric)
        if is_long:
            return UnreadRows(table, rows.shape[1], lambda part: part.numbers(numeric, codes(part)))
        return rows

    def _require_a_match(self, table: MixedTable, j: int) -> None:
        """Refuse a column that has no known category, where new ones cannot be the reason."""
        tally, n_cells = self.statistics.tallies[j], 0
        seen: dict[Any, None] = {}
        for slab in table.slabs():
            part = slab.column(j).categories()
            if tally.recode(part).min() < tally.size:
                return
            is_filled = [not (v is None or is_missing_mark(v)) for v in (*part.values, None)]
            codes = part.codes[np.array(is_filled)[part.codes]]
            n_cells += len(codes)
            seen |= dict.fromkeys(part.values[code] for code in np.unique(codes)[:2])
        label, values = self.schema.columns[j], list(seen)
        _require_same_type(label, tally, values)
        if n_cells < _CELLS_TO_MENTION and not tally.is_of_other_type(values):
            return
        problem = (
            f"No cell of column {label!r} is a category that training saw. It holds values such "
            f"as {values[0]!r}, and the categories are such as {tally.earliest(1)[0]!r}."
        )
        # The share of training rows that brought a new category, unless the weights are no counts.
        total = tally.cells.sum()
        novelty = tally.size / (total + 1) if total >= tally.size else 0.5
        if len(values) > 1 and n_cells >= _CELLS_TO_REFUSE and novelty**n_cells < _NO_CHANCE:
            raise ValueError(f"{problem} Recode it, or if they really are new, make them missing.")
        warn(f"{problem} New categories are skipped.")

    def scores(self, held_out: Sample) -> Scores:
        K = len(self.priors)
        picked, codes, weights = Picked.labelled(held_out, K, self.arguments["n_jobs"])
        return Scores.of_log_joint(
            codes, weights, picked.values(self.density, Epilogue.LOG_JOINT, K)
        )

    # Storage.

    def _to_plain(self) -> dict[str, Any]:
        return {"statistics": self.statistics.to_plain()}

    @classmethod
    def _from_plain(cls, plain: dict[str, Any], schema: Schema) -> dict[str, Any]:
        return {"statistics": MixedStatistics.from_plain(plain["statistics"], schema)}
