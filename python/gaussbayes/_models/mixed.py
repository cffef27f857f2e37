"""Naive Bayes with a kind for each column: the sum of a Gaussian form and a table."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._engine.backend import Backend, Sample
from .._engine.forms import DiagonalWithGaps, Epilogue, Form, Plan, Sum
from .._engine.plans import tempered
from .._engine.rows import BadRowError, Rows, naming_columns
from .._engine.running import Job, PlanRunner
from .._inputs.schema import Schema
from .._inputs.suspects import (
    MANY_NUMBERS,
    warn_of_no_match,
    warn_of_numbers_as_text,
    warn_of_other_type,
)
from .._inputs.table import CATEGORICAL, GAUSSIAN, KINDS, MixedTable, UnreadRows
from .._stats.arguments import Settings, as_numbers, check_choice, log_of, warn_of_ignored_labels
from .._stats.counts import Counts, table_form
from .._stats.evidence import Picked, Scores
from .._stats.mixed import MixedStatistics
from .._support import Array, Floats, cached, column_of
from .base import Model

# So many rows nearly always show that a column has known categories.
_HEAD_ROWS = 64


def _asked_kinds(kinds: Any, labels: list[Any]) -> list[str]:
    """Check the ``kinds`` argument, and return a kind or ``"auto"`` for each column."""
    if isinstance(kinds, str):
        kinds = [kinds] * len(labels)
    elif hasattr(kinds, "keys"):  # A mapping, or a pandas Series.
        if unknown := set(kinds.keys()) - {*labels, *map(column_of, labels)}:
            raise ValueError(
                f"kinds names {sorted(unknown, key=str)}, but the columns of X are {labels[:50]}."
            )
        kinds = [kinds.get(label, kinds.get(column_of(label), "auto")) for label in labels]
    elif np.ndim(kinds) != 1 or len(kinds) != len(labels):
        raise ValueError(
            f"kinds must be 'auto', a mapping from column name, or a sequence with a kind for each "
            f"of the {len(labels)} columns, not {kinds!r}."
        )
    return [str(check_choice("Each of kinds", kind, "auto", *KINDS)) for kind in kinds]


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
        given = {"ridge": self.argument("ridge"), "unbiased": self.arguments["unbiased"]}
        return Settings.from_arguments({"diagonal": True, **given}, self.schema)

    @cached
    def alpha(self) -> Floats:
        """What is added to each count of each column."""
        given, d = self.argument("alpha"), self.schema.n_features
        alpha = as_numbers(given, "alpha")
        if alpha.shape not in ((), (d,)) or (alpha < 0).any():
            raise ValueError(
                "alpha must be a number that is not negative, or one such number for each of the "
                f"{d} columns, not {given!r}."
            )
        warn_of_ignored_labels(given, "alpha", self.schema.feature_names)
        return np.full(d, alpha)

    def _in_order(self) -> dict[str, Any]:
        return {**self.given, "ridge": self.settings.ridge_argument, "alpha": self.alpha}

    def _estimates_like(self, other: Self) -> bool:
        return self.settings.estimates_like(other.settings)

    def with_params(self, **changes: Any) -> Self:
        kinds, labels = self.statistics.kinds, self.schema.columns
        for j, asked in enumerate(_asked_kinds(changes.get("kinds", "auto"), labels)):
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

    def _summarise(self, sample: Sample, classes: Array) -> MixedStatistics:
        table, names = sample.X, self.schema.feature_names
        so_far = self.statistics
        labels = table.labels if names is None else names.tolist()
        asked = _asked_kinds(self.arguments["kinds"], labels)
        kinds = [self._kind(table, j) if kind == "auto" else kind for j, kind in enumerate(asked)]
        discrete = {j: kind for j, kind in enumerate(kinds) if kind != GAUSSIAN}
        numbers = table.numbers([j for j in range(len(kinds)) if j not in discrete])
        coded = table.coded(discrete)
        for j, column in coded.items():
            tally = so_far and so_far.tallies.get(j)
            known = tally.earliest(MANY_NUMBERS) if tally else []
            warn_of_other_type(labels[j], known, column.values)
            if asked[j] == "auto" and len(known) < MANY_NUMBERS and not table.column(j).is_declared:
                warn_of_numbers_as_text(labels[j], known + column.values)
        return MixedStatistics.of(self.backend, sample._replace(X=numbers), kinds, coded)

    def _kind(self, table: MixedTable, j: int) -> str:
        """Return a column's kind so far, or else that of its type."""
        is_settled = self.statistics is not None and self.statistics.observed[j]
        return self.statistics.kinds[j] if is_settled else table.column(j).natural_kind()

    def _aligned(self, other: Self) -> tuple[Any, Any]:
        ours, theirs = super()._aligned(other)
        for j, kind in enumerate(theirs.kinds):
            if ours.kinds[j] != kind and ours.observed[j] and theirs.observed[j]:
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
        if (plan := tempered(self._plan, self.calibration.temperature)) is self._plan:
            return self.density
        return _MixedRunner(self.backend, plan, self._columns[0])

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
        """Look through a categorical column until a cell is one of the categories."""
        tally, n_cells, example = self.statistics.tallies[j], 0, None
        for slab in table.slabs():
            part = slab.column(j).categories()
            if tally.recode(part).min() < tally.size:
                return
            filled = np.array([value is not None for value in (*part.values, None)])[part.codes]
            if filled.any():
                n_cells, example = n_cells + filled.sum(), part.values[part.codes[filled.argmax()]]
        warn_of_no_match(table.labels[j], tally.categories, example, n_cells)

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
