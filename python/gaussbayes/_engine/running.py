"""Runs a solved model over rows, and deals with the rows that its plan fails.

The kernels check nothing cell by cell. They report the rows whose scores are not to be trusted.
Those go to a plan or a marginal model for their observed features, and last to an error that names
the cell.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._support import CHUNK_CELLS, Array, Floats, cached, chunks, spans
from . import forms
from .backend import Backend, Scorer
from .forms import NEEDS, Epilogue, Need, Plan, Terms
from .plans import linear_plan
from .rows import BadRowError, Columns, Rows, as_dense, is_sparse, require_finite
from .screens import Screens

# A pattern of this share of a call's rows is likely to come again, when its marginal is at hand.
_RECURRING_SHARE, _FEWEST_RECURRING = 1 / 8, 4


@dataclass(frozen=True)
class GapPlans:
    """A model's plans for rows with any gaps, none of which is made before it is needed.

    ``lower`` gives the plan, the same each time, that serves where these terms are asked for. A
    marginal model is quicker once ``break_even`` rows share its pattern.
    """

    lower: Callable[[Terms], Plan]
    break_even: float

    def scorer(self, epilogue: Epilogue, pack: Callable[[Plan], Scorer]) -> Scorer:
        """Return the scorer for an epilogue."""
        if NEEDS[epilogue] is not Need.DENSITY:
            return pack(self.lower(Terms.DISCRIMINANTS))
        scorer = pack(self.lower(Terms.DISTANCES if epilogue == Epilogue.RAW else Terms.DENSITIES))
        if epilogue == Epilogue.CLASSIFY:
            return partial(_classify, scorer, self.scorer(Epilogue.RAW, pack))
        return scorer


def _classify(
    densities: Scorer,
    distances: Scorer,
    epilogue: int,
    X: Rows,
    values: Array | None,
    labels: Array | None,
    names: Array | None,
    n_jobs: int | None,
) -> Array | None:
    """Classify by a form whose constants depend on the row, and report the distance without."""
    assert values is not None and labels is not None and names is not None
    failed = densities(epilogue, X, values, labels, names, n_jobs)
    for span in chunks(len(labels), len(names)):
        to_all = np.empty((span.stop - span.start, len(names)), values.dtype)
        distances(Epilogue.RAW, X[span], to_all, None, None, n_jobs)
        codes = names.searchsorted(labels[span]).clip(max=len(names) - 1)  # A failed row's is any.
        values[span, 1] = to_all[np.arange(len(codes)), codes]
    return failed


def group_by_gaps(X: Rows, rows: Array, break_even: float) -> Iterator[tuple[Array | None, Array]]:
    """Yield (mask of the gaps, rows) for the common patterns, and (None, rows) for the others."""
    d = X.shape[1]
    fewest = min(break_even, max(_FEWEST_RECURRING, _RECURRING_SHARE * len(rows)))
    if break_even == math.inf or len(rows) < fewest:
        yield None, rows
        return
    for batch in chunks(len(rows), -(-d // 64)):
        members = rows[batch]
        words = np.concatenate([_gap_bits(X[members[span]]) for span in chunks(len(members), d)])
        if (words == words[0]).all():
            yield _mask(words[0], d), members
            continue
        order = np.lexsort(words.view(np.uint16).T[: -(-d // 16)])  # NumPy sorts those by radix.
        words = words[order]
        bounds = np.flatnonzero(np.r_[True, (words[1:] != words[:-1]).any(axis=1), True])
        is_scattered = np.ones(len(members), bool)
        for i in np.flatnonzero(np.diff(bounds) >= fewest):
            group = order[bounds[i] : bounds[i + 1]]
            is_scattered[group] = False
            yield _mask(words[bounds[i]], d), members[group]
        if is_scattered.any():
            yield None, members[is_scattered]


def _mask(words: Array, d: int) -> Array:
    return np.unpackbits(words.view(np.uint8), count=d).astype(bool)


def _gap_bits(X: Rows) -> Array:
    """Return a bit for each cell that is NaN, in words of 64."""
    n, d = X.shape
    gaps = np.zeros((n, -(-d // 64) * 64), bool)
    gaps[:, :d] = np.isnan(as_dense(X))
    return np.packbits(gaps).view(np.uint64).reshape(n, -1)


# Rows to one call of the back end, which bounds the list of failed rows.
_SLAB_ROWS = 1 << 19
_MARGINAL_CACHE_BYTES = 8 << 20
_MOST_MARGINALS = 256
# Preparing screens takes about as long as labelling this many cells of narrow rows. For wide ones
# both times grow alike.
_CELLS_BEFORE_SCREENING, _WIDEST_COUNTED = 1 << 20, 256


class Job(NamedTuple):
    """An epilogue and where its answers go."""

    epilogue: Epilogue
    values: Array | None
    labels: Array | None
    names: Array | None  # What to write in `labels` for each class.
    n_jobs: int | None

    def view(self, span: slice) -> Job:
        """Return the job for some consecutive rows, which writes in place."""
        values, labels = (None if a is None else a[span] for a in (self.values, self.labels))
        return self._replace(values=values, labels=labels)

    def blank(self, n_rows: int) -> Job:
        """Return the same job with new outputs."""
        values, labels = (
            None if a is None else np.empty((n_rows, *a.shape[1:]), a.dtype)
            for a in (self.values, self.labels)
        )
        return self._replace(values=values, labels=labels)

    def put(self, rows: Array, part: Job) -> None:
        """Copy the answers of ``part`` to these rows."""
        for whole, answers in ((self.values, part.values), (self.labels, part.labels)):
            if whole is not None:
                whole[rows] = answers


class Runner:
    """An immutable solved model. It packs its plans on first use; subclasses say what they are."""

    def __init__(
        self, backend: Backend, *, marginalizes: bool = False, nan_advice: str = ""
    ) -> None:
        """``nan_advice`` is what to tell a user whose rows hold NaN, unless it ``marginalizes``."""
        self.backend, self.marginalizes, self.nan_advice = backend, marginalizes, nan_advice
        self._chosen: dict[tuple[int, bool], Scorer] = {}
        self._scorers: dict[Plan, Scorer] = {}
        self._marginals: dict[bytes, Runner] = {}
        self._labelled_cells = 0

    def plan(self, need: Need, single: bool) -> Plan:
        """Return the quickest plan that meets the need.

        ``single`` welcomes screens, whose values are as coarse as float32. A plan is packed once,
        so it has to be the same each time.
        """
        raise NotImplementedError

    def for_rows(self, X: Rows) -> Runner:
        """Return the model that scores rows of this layout and dtype."""
        return self

    @property
    def gap_plans(self) -> GapPlans | None:
        """The shortcut for rows whose pattern of gaps is too rare to repay a `marginal`."""
        return None

    def marginal(self, observed: Array) -> Runner:
        """Return the model that ignores the features not ``observed``; if ``marginalizes``."""
        raise NotImplementedError

    def nbytes(self) -> int:
        """Return about how much memory a marginal model holds."""
        raise NotImplementedError

    def packed(self, plan: Plan) -> Scorer:
        """Return the scorer of one of this model's plans."""
        if plan not in self._scorers:
            precise = self.packed(plan.precise) if plan.precise else None
            self._scorers[plan] = self.backend.pack(plan, precise)
        return self._scorers[plan]

    def scorer(self, epilogue: Epilogue, single: bool = False) -> Scorer:
        """Return the scorer for an epilogue, quickly."""
        found = self._chosen.get((epilogue, single))
        if found is None:
            found = self._chosen[epilogue, single] = self.packed(self.plan(NEEDS[epilogue], single))
        return found

    def repays_screens(self, X: Rows) -> bool:
        """Count rows that are to be labelled, and return whether screens are now worth making."""
        self._labelled_cells += X.shape[0] * min(X.shape[1], _WIDEST_COUNTED)
        return self._labelled_cells >= _CELLS_BEFORE_SCREENING

    def run(self, job: Job, X: Rows, single: bool = False) -> None:
        """Fill the job's outputs, or raise a `BadRowError`. ``single`` welcomes float32."""
        copies = isinstance(X, Columns) and X.needs_copy
        size = X.slab_rows if copies else _SLAB_ROWS
        by_codes = job.names is not None and job.names.dtype.kind in "OT"
        if by_codes and job.labels is not None:
            size = min(size, max(1, CHUNK_CELLS // max(job.labels[:1].size, 1)))
        for span in spans(X.shape[0], size):
            rows, part = (X, job) if X.shape[0] <= size else (X[span], job.view(span))
            try:
                rows = rows.converted() if copies else rows
                (self._run_by_codes if by_codes else self._run_slab)(part, rows, single)
            except BadRowError as error:
                error.row += span.start
                raise

    def _run_by_codes(self, job: Job, X: Rows, single: bool) -> None:
        """Write labels that cannot be copied as bytes."""
        assert job.labels is not None and job.names is not None
        codes = np.empty(job.labels.shape, np.intp)
        numbers = np.arange(len(job.names), dtype=np.intp)
        self._run_slab(job._replace(labels=codes, names=numbers), X, single)
        job.labels[:] = job.names.take(codes)

    def _run_slab(self, job: Job, X: Rows, single: bool) -> None:
        scorer = self.scorer(job.epilogue, single)
        failed = scorer(job.epilogue, X, job.values, job.labels, job.names, job.n_jobs)
        if failed is not None:
            failed = self.recover(job, X, failed)
        if failed is not None:
            row = int(failed.min())
            try:
                self.explain(X[row : row + 1])
            except BadRowError as error:
                error.row = row
                raise

    def rescore(
        self, job: Job, X: Rows, rows: Array, scorer: Scorer, blank_out: Array | None = None
    ) -> Array | None:
        """Score some rows again, with the features ``blank_out`` zeroed. Return those that fail."""
        failed = []
        outputs = sum(a[0:1].size for a in (job.values, job.labels) if a is not None)
        for span in chunks(len(rows), outputs + (0 if is_sparse(X) else X.shape[1])):
            picked = rows[span]
            cells, part = X[picked], job.blank(len(picked))
            if blank_out is not None:
                cells = as_dense(cells)
                cells[:, blank_out] = 0
            again = scorer(job.epilogue, cells, part.values, part.labels, job.names, job.n_jobs)
            job.put(picked, part)
            if again is not None:
                failed.append(picked[again])
        return np.concatenate(failed) if failed else None

    def recover(self, job: Job, X: Rows, rows: Array) -> Array | None:
        """Score rows that failed in float64 in another way, and return those that still fail."""
        if not self.marginalizes:
            return rows
        return self._marginalize(job, X, rows, self.gap_plans)

    def _marginalize(self, job: Job, X: Rows, rows: Array, plans: GapPlans | None) -> Array | None:
        failed = []
        for gaps, members in group_by_gaps(X, rows, plans.break_even if plans else 0):
            if gaps is not None:
                scorer = self._cached_marginal(gaps).scorer(job.epilogue)
                again = self.rescore(job, X, members, scorer, blank_out=gaps)
            else:
                assert plans is not None
                again = self.rescore(job, X, members, plans.scorer(job.epilogue, self.packed))
                again = again if again is None else self._marginalize(job, X, again, None)
            if again is not None:
                failed.append(again)
        return np.concatenate(failed) if failed else None

    def explain(self, row: Rows) -> None:
        """Raise the `BadRowError` for one row that nothing could score."""
        require_finite(row, allow_nan=self.marginalizes, nan_advice=self.nan_advice)
        raise BadRowError("values so large that its scores overflow", 0)

    def _cached_marginal(self, gaps: Array) -> Runner:
        key = gaps.tobytes()
        model = self._marginals.get(key)
        if model is None:
            model = self.marginal(~gaps)
            room = min(_MARGINAL_CACHE_BYTES // self.nbytes(), _MOST_MARGINALS)
            # A snapshot is replaced whole, so that concurrent callers need no lock.
            kept = list(self._marginals.items())
            self._marginals = dict([*kept, (key, model)][max(0, len(kept) + 1 - max(room, 1)) :])
        return model


class PlanRunner(Runner):
    """A model of one plan."""

    def __init__(self, backend: Backend, plan: Plan) -> None:
        super().__init__(backend)
        self._plan = plan

    def plan(self, need: Need, single: bool) -> Plan:
        return self._plan


class LinearScores(Runner):
    """The log joint ``(x - centre) @ slopes.T + intercepts``, with slopes of shape (K, d).

    ``spread`` is about how far each feature lies from the centre; without it, arithmetic is always
    float64. ``marginal`` gives the model for a mask of observed features, where rows may hold NaN.
    """

    def __init__(
        self,
        backend: Backend,
        slopes: Floats,
        intercepts: Floats,
        centre: Floats,
        spread: Floats | None = None,
        marginal: Callable[[Array], Runner] | None = None,
        nan_advice: str = "",
        gap_plans: GapPlans | None = None,
    ) -> None:
        super().__init__(backend, marginalizes=marginal is not None, nan_advice=nan_advice)
        self.slopes, self.intercepts, self.centre = slopes, intercepts, centre
        self._spread, self._marginal, self._gap_plans = spread, marginal, gap_plans
        self._screens: dict[bool, Screens] = {}

    def intercepts_about(self, centre: Floats) -> Floats:
        """Return the intercepts of the same scores, measured from another centre."""
        return np.asarray(self.intercepts + np.einsum("kj,j->k", self.slopes, centre - self.centre))

    def plan(self, need: forms.Need, single: bool) -> forms.Plan:
        relative = need is not forms.Need.DENSITY
        if relative not in self._screens:
            plan = linear_plan(self.slopes, self.intercepts, self.centre, relative=relative)
            self._screens[relative] = Screens(self.backend, plan, self.centre, self._spread)
        return self._screens[relative].first(need, single)

    def for_rows(self, X: Rows) -> Runner:
        return self._on_sparse_rows if is_sparse(X) else self

    @cached
    def _on_sparse_rows(self) -> Runner:
        origin = np.zeros_like(self.centre)  # Sparse rows cannot be centred.
        form = forms.SparseLinear(np.ascontiguousarray(-2 * self.slopes.T))
        return PlanRunner(
            self.backend, forms.Plan(form, origin, -2 * self.intercepts_about(origin))
        )

    @property
    def gap_plans(self) -> GapPlans | None:
        return self._gap_plans

    def marginal(self, observed: Array) -> Runner:
        assert self._marginal is not None
        return self._marginal(observed)

    def nbytes(self) -> int:
        return 4 * self.slopes.nbytes
