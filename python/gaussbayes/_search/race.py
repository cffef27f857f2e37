"""The search. Candidates go through the folds together, and drop out once they are clearly behind.

All single Gaussians run the opening folds. Mixtures then climb on the same ones, first in a
subspace and then on the columns as they are. Those that are still in the race run the other folds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from .._engine.backend import ScatterKind
from .._stats.calibration import UNCALIBRATED, Calibration, calibration_of
from .._stats.mixture import affordable
from .._support import memory_limit, warn
from .candidates import (
    Candidate,
    Record,
    first_mixture,
    first_subspace,
    moves,
    single_gaussians,
    with_tuning,
)
from .trials import Trials

#: The most components that ``n_components="auto"`` tries.
MOST_COMPONENTS = 32
_OPENING_ROWS = 1000
# In standard errors behind the leader.
_CLEARLY_BEHIND, _TUNING_FAILS, _TIED, _WORTH_A_MOVE = 3.0, 2.0, 1.0, 0.5
# On very few rows a standard error is large, but speed is not worth more loss than this.
_WIDEST_TIE = 0.03
# The field narrows as rows are scored: its size times their number stays below this.
_FIELD_ROWS, _SMALLEST_FIELD = 10_000, 2
# To be tried with a covariance of its own, a class needs a row for so many features.
_FEATURES_A_ROW, _FEATURES_A_ROW_OF_A_COMPONENT = 10, 6
# Of a model's matrices: those of any fit, and the moments of the folds beside them.
_COPIES = 10
# A model of so many products a row scores about as quickly as one in a subspace.
_CHEAP = 150_000
# With fewer rows, or fewer mistakes to mend, a climb would follow only noise.
_ROWS_FOR_SUBSPACES, _FEWEST_MISTAKES, _ROUNDS = 200, 3.0, 2
# Tuning is slow. It is tried where it may overtake, and runs no more folds after so many rows.
_MOST_GAIN_OF_TUNING, _ROWS_FOR_TUNED = 1.25, 1500
# Where nothing can be tested, the first of these that fits in memory is used. No unit sways them.
_UNTESTED = Candidate(shared_cov=True, shrinkage=0.1), Candidate(shared_cov=True, diagonal=True)
# Costly full covariances are tried only if this one comes near the leader.
_SCOUT = Candidate(pooling=0.3, shrinkage=0.1)


class Race:
    """One search. ``report`` is told of its progress."""

    def __init__(self, trials: Trials, most_components: int, report: Callable[[str], None]) -> None:
        self._trials, self._report = trials, report
        self._most_components = most_components
        weights, d = trials.classes.weights, trials.schema.n_features
        self._tries_subspaces = (
            most_components > 1
            and not trials.allows_gaps
            and np.count_nonzero(weights) > 1
            and weights.sum() >= max(d, _ROWS_FOR_SUBSPACES)
            and 8.0 * _COPIES * d * (d + len(weights)) * 2 < memory_limit()
        )
        self._records: dict[Candidate, Record] = {}
        self._outcomes: dict[Candidate, str] = {}  # Of those that have left the race.
        self._tested: list[int] = []
        self._memory = memory_limit()
        self._too_large: list[float] = []

    def run(self) -> tuple[Candidate, Calibration]:
        """Return the winner, and the calibration that its out-of-fold scores give."""
        grid = single_gaussians(self._trials.classes)
        waiting = [c for c in grid if c.kind == "full" and self._is_costly(c)]
        self._enter(candidate for candidate in grid if candidate not in waiting)
        folds = iter(range(self._trials.folds.count))
        for fold in folds:
            self._advance(fold)
            if self._amount >= _OPENING_ROWS:
                break
        if not self._tested:
            warn(
                "No test row has a row of its class to learn from, so nothing can be "
                "cross-validated. One shared covariance is used, and it is not calibrated."
            )
            winner = next(candidate for candidate in _UNTESTED if candidate in self._field)
            self._outcomes |= dict.fromkeys(self._field, "untested") | {winner: "chosen"}
            return winner, UNCALIBRATED
        if self._tries_subspaces:
            self._try_subspaces()
        if waiting and self._join([_SCOUT]) and self._is_near(_SCOUT):
            self._join(waiting)
        if self._most_components > 1:
            self._try_mixtures()
        for fold in folds:
            if self._amount >= _ROWS_FOR_TUNED and any(c.tune for c in self._field):
                if self._tied()[0].tune:
                    break
                self._outcomes |= {c: "dropped" for c in self._field if c.tune}
            self._advance(fold)
        if self._too_large:
            count = [*self._outcomes.values()].count("skipped: memory")
            warn(
                f"{count} candidates were skipped, since each would take "
                f"{min(self._too_large) / 1e9:,.2g} GB of memory or more, and this process may use "
                f"{self._memory / 1e9:,.2g} GB. cv_results_ lists them."
            )

        winner, *tied = self._tied()
        self._outcomes |= dict.fromkeys(self._field, "behind") | dict.fromkeys(tied, "tied")
        self._outcomes[winner] = "chosen"
        self._report(f"Calibrating the best: {winner}")
        evidence = [self._trials.evidence(fold, winner) for fold in self._tested]
        return winner, calibration_of(evidence)

    @property
    def _field(self) -> list[Candidate]:
        return [candidate for candidate in self._records if candidate not in self._outcomes]

    @property
    def _amount(self) -> float:
        """How many rows the field has been tested on."""
        return self._records[self._field[0]].amount if self._tested else 0.0

    def _ranked(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        return sorted(candidates, key=lambda candidate: self._records[candidate].loss)

    def _behind(self, candidate: Candidate, leader: Candidate) -> float:
        return self._records[candidate].errors_behind(self._records[leader])

    def _lag(self, candidate: Candidate, leader: Candidate) -> float:
        """A mixture cannot stream, and rejects less steadily, so a slight lead is not enough."""
        is_slight = self._records[candidate].is_about_as_good_as(self._records[leader])
        return 0.0 if leader.is_mixture and is_slight else self._behind(candidate, leader)

    def _products(self, candidate: Candidate) -> tuple[float, float]:
        """A subspace rules out streams and gaps, so it counts as slower than any cheap model.

        Tuning costs nothing, and so wins a tie.
        """
        label, distance = candidate.products(*self._trials.classes.means.shape)
        return label + _CHEAP * (candidate.subspace > 0) - candidate.tune, distance

    def _is_costly(self, candidate: Candidate) -> bool:
        """Return whether it has to show promise before it is tried, since a subspace may do."""
        could_shrink = self._tries_subspaces and not candidate.subspace
        return bool(could_shrink and sum(self._products(candidate)) > _CHEAP)

    def _is_near(self, candidate: Candidate) -> bool:
        field = self._ranked(self._field)
        return candidate in field and self._behind(candidate, field[0]) <= _CLEARLY_BEHIND

    def _join(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Let new candidates catch up with the field, and return those that can run, best first."""
        joining = self._enter(candidates)
        for fold in self._tested if joining else ():
            self._score(fold, joining)
        return self._ranked(joining)

    def _enter(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Give each new candidate a record, and return those that can run."""
        new = [candidate for candidate in candidates if candidate not in self._records]
        obstacle_to = cache(self._obstacle)
        for candidate in new:
            self._records[candidate] = Record(self._trials.sample.n_classes > 1)
            if obstacle := obstacle_to(candidate.kind, candidate.n_components, candidate.subspace):
                self._outcomes[candidate] = f"skipped: {obstacle}"
        return [candidate for candidate in new if candidate not in self._outcomes]

    def _obstacle(self, kind: ScatterKind, n_components: int, subspace: int) -> str | None:
        classes, d = self._trials.classes, subspace or self._trials.schema.n_features
        if kind == "diagonal":  # Those have been gathered, so they fit.
            return None
        amounts = classes.amounts
        typical = np.average(amounts, weights=amounts) / n_components
        typical *= _FEATURES_A_ROW_OF_A_COMPONENT if n_components > 1 else _FEATURES_A_ROW
        # With more features than rows, only one shared Gaussian is both sound and quick to try.
        is_wide = amounts.sum() < d and (n_components > 1 or kind == "full")
        if is_wide or (kind == "full" and typical < d):
            return "too few rows"
        count = int(self._sizes(n_components).sum())
        nbytes = 8.0 * _COPIES * d * (count + d * (count if kind == "full" else 1))
        if nbytes > self._memory:
            self._too_large.append(nbytes)
            return "memory"
        return None

    def _sizes(self, n_components: int) -> Any:
        classes = self._trials.classes
        return affordable(np.full(len(classes.weights), n_components), classes)

    def _score(self, fold: int, candidates: Sequence[Candidate]) -> bool:
        """Add a fold to the candidates' records, and return whether it had rows to test."""
        is_first = fold == next(iter(self._tested), fold)  # All run it, so it is kept short.
        held_out = self._trials.held_out(fold, 2 * _OPENING_ROWS if is_first else None)
        if not (len(held_out.codes) and candidates):
            return False
        borrowers = self._trials.borrowers(fold)
        for candidate, scores in self._trials.scores(fold, held_out, candidates):
            ceilings = np.where(borrowers, candidate.borrowers_ceiling, np.inf)
            self._records[candidate] = self._records[candidate].with_rows(scores, ceilings)
        return True

    def _advance(self, fold: int) -> None:
        """Drop those that are behind, and let the others run a fold."""
        field = self._field
        # Few rows say little, and ranking after each of very many folds would take long.
        done = len(self._tested)
        if self._amount >= _OPENING_ROWS / 10 and (done < 10 or done.bit_count() == 1):
            field = self._narrowed()
        self._report(f"Fold {fold + 1} of {self._trials.folds.count}: {len(field)} to try")
        if self._score(fold, field):
            self._tested.append(fold)

    def _narrowed(self) -> list[Candidate]:
        ranked, amount = self._ranked(self._field), self._amount
        size = max(int(_FIELD_ROWS / amount), _SMALLEST_FIELD)
        kept, fastest = [], self._products(ranked[0])
        for place, candidate in enumerate(ranked):
            # A quicker model wins a tie. So the best of each speed keeps its place, and one that is
            # behind a quicker one on many rows has little hope.
            products = self._products(candidate)
            has_hope = place < size and (products == fastest or amount < _OPENING_ROWS)
            is_near = self._lag(candidate, ranked[0]) <= _CLEARLY_BEHIND
            if is_near and (has_hope or products < fastest):
                kept.append(candidate)
                fastest = min(fastest, products)
            else:
                self._outcomes[candidate] = "dropped"
        return kept

    def _climb(self, best: Candidate) -> Candidate | None:
        """Change one argument of a mixture at a time, for as long as that helps."""
        if not self._join([best]):
            return None
        self._report(f"Trying mixtures {'in a subspace' if best.subspace else 'of all columns'}")
        for move in moves(best, self._trials.schema.n_features, self._most_components) * _ROUNDS:
            while rung := self._join(c for c in move(best) if self._may_follow(c, best)):
                is_quicker = self._products(rung[0]) < self._products(best)
                if self._behind(rung[0], best) >= (0 if is_quicker else -_WORTH_A_MOVE):
                    break
                best = rung[0]
        return best

    def _may_follow(self, mixture: Candidate, before: Candidate) -> bool:
        """Other components need a class with the rows for them, and a costly model some promise."""
        sizes = mixture.n_components, before.n_components
        is_new = sizes[0] == sizes[1] or (self._sizes(sizes[0]) != self._sizes(sizes[1])).any()
        is_sound = mixture.is_mixture and (not self._is_costly(mixture) or self._is_near(before))
        return bool(is_new and is_sound)

    def _try_subspaces(self) -> None:
        """Leave the best of them in the race: tuned, unless that is clearly worse."""
        classes, rival = self._trials.classes, self._records[self._ranked(self._field)[0]]
        if rival.loss * rival.amount < _FEWEST_MISTAKES:
            return
        best = self._climb(first_subspace(classes, self._most_components))
        if best and self._records[best].loss < _MOST_GAIN_OF_TUNING * rival.loss:
            self._report("Tuning the best of them")
            for tuned in self._join([with_tuning(best, len(classes.weights))]):
                best = tuned if self._behind(tuned, best) < _TUNING_FAILS else best
        self._outcomes |= {c: "dropped" for c in self._field if c.subspace and c != best}

    def _try_mixtures(self) -> None:
        """Give components to the best Gaussians with full covariances."""
        standings = {
            candidate: (-len(record.weights), record.loss)
            for candidate, record in self._records.items()
            if candidate.kind == "full" and not candidate.is_mixture and len(record.weights)
        }
        single = min(standings, key=standings.__getitem__, default=None)
        if single and self._may_follow(start := first_mixture(single), single):
            self._climb(start)

    def _tied(self) -> list[Candidate]:
        """Return those that tie with the leader, the quickest first."""
        ranked = self._ranked(self._field)
        limit = self._records[ranked[0]].loss + _WIDEST_TIE
        near = (c for c in ranked if self._records[c].loss <= limit)
        return sorted((c for c in near if self._lag(c, ranked[0]) <= _TIED), key=self._products)

    def results(self) -> dict[str, Any]:
        """Return a column for each argument and each figure, with a row for each candidate."""
        candidates, records = list(self._records), list(self._records.values())
        n_rows = np.array([len(record.weights) for record in records])
        accuracy, loss = np.array(
            [(r.accuracy, r.loss) if len(r.weights) else (np.nan, np.nan) for r in records]
        ).T
        outcomes = np.array([self._outcomes[candidate] for candidate in candidates])
        order = np.lexsort((loss, -n_rows, outcomes != "chosen"))
        columns = zip(Candidate._fields, zip(*candidates, strict=True), strict=True)
        return {
            "params": [candidate.arguments() for candidate in candidates],
            **{f"param_{name}": np.array(values) for name, values in columns},
            "mean_test_score": accuracy,
            "mean_test_loss": loss,
            "n_test_rows": n_rows,
            "rank_test_score": np.argsort(order) + 1,
            "outcome": outcomes,
        }
