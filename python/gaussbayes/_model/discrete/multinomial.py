"""Multinomial and complement naive Bayes: linear forms on counts, such as those of words.

Their `Counts` have one entry for each feature, its weighted sum.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..._engine.backend import Sample
from ..._engine.forms import Form, Linear, Plan, SparseLinear
from ..._engine.rows import BadRowError, Rows, as_dense, is_sparse, require_finite
from ..._engine.running import PlanRunner, Runner
from ..._stats.arguments import check_flag, log_of
from ..._stats.counts import (
    LOG_NEARLY_ZERO,
    Counts,
    finite_deviances,
    require_room_for_table,
    ruling_out,
)
from ..._stats.linear import LinearScores
from ..._stats.moments import class_weights
from ..._support import Floats, cached, chunks
from .fit import DiscreteFit, DiscreteRecipe


def _log_shares(smoothed: Floats) -> Floats:
    """Return the logarithm of each cell's share of its row. A row of zeros has equal shares."""
    smoothed[~smoothed.any(axis=1)] = 1.0
    logs = log_of(smoothed)
    logs -= np.log(smoothed.sum(axis=1, keepdims=True))
    return logs


class _ModelWithZeros(Runner):
    """Rules a class out by any count of a feature that it never had."""

    def __init__(self, fit: MultinomialFit) -> None:
        super().__init__(fit.backend)
        deviances, impossible = finite_deviances(fit.slopes.T, fit.intercepts)
        tables = deviances, impossible.astype(np.float64)

        def model(inner: Form, excess: Form) -> Runner:
            form = ruling_out(inner, excess, float(np.finfo(np.float64).tiny), fit.intercepts)
            return PlanRunner(
                fit.backend, Plan(form, np.zeros(len(deviances)), -2 * fit.intercepts)
            )

        self._dense = model(*(Linear(table.T) for table in tables))
        self._sparse = model(*map(SparseLinear, tables))

    def for_rows(self, X: Rows) -> Runner:
        return self._sparse if is_sparse(X) else self._dense


@dataclass
class MultinomialFit(DiscreteFit):
    """A fitted multinomial model."""

    def __post_init__(self) -> None:
        if self.statistics.cells.min() < 0:
            raise ValueError("The count of a feature must not be negative.")
        with np.errstate(over="ignore"):
            if not np.isfinite(self.statistics.cells.sum() + self.alpha.sum()):
                raise ValueError("X holds values so large that their sum overflows.")

    @property
    def sums(self) -> Floats:
        """The counts (K, d), in one layout, so that their totals round alike after loading."""
        return np.ascontiguousarray(self.statistics.cells.T)

    @cached
    def slopes(self) -> Floats:
        """What one count of each feature adds to each class's log joint (K, d)."""
        return _log_shares(self.sums + self.alpha)

    @property
    def intercepts(self) -> Floats:
        """The log joint of a row without counts."""
        return self.log_priors

    @cached
    def posterior_model(self) -> Runner:
        if self.slopes.min() == -np.inf:
            return _ModelWithZeros(self)
        means = self.sums.sum(axis=0) / self.statistics.weights.sum()
        spread = np.hypot(means, np.sqrt(means))  # The root mean square of a Poisson count.
        return LinearScores(
            self.backend, self.slopes, self.intercepts, np.zeros_like(means), spread
        )


@dataclass
class ComplementFit(MultinomialFit):
    """A class scores by how badly a row suits all the others (Rennie and others, 2003)."""

    norm: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("norm", self.norm)

    @cached
    def slopes(self) -> Floats:
        sums = self.sums
        logs = _log_shares(sums.sum(axis=0) + self.alpha - sums)
        logs[logs == -np.inf] = LOG_NEARLY_ZERO
        if not self.norm:
            return -logs
        totals = logs.sum(axis=1, keepdims=True)
        return np.asarray(logs / np.where(totals < 0, totals, 1.0))  # One feature has the log 0.

    @property
    def intercepts(self) -> Floats:
        """As in scikit-learn, only a lone class has its prior."""
        return self.log_priors if len(self.priors) == 1 else np.zeros_like(self.priors)

    def to_plain(self) -> dict[str, Any]:
        return {**super().to_plain(), "norm": self.norm}


class MultinomialRecipe(DiscreteRecipe):
    """The recipe of `MultinomialNB`."""

    accepts_sparse = True
    estimator: ClassVar[str] = "MultinomialNB"

    def accumulate(self, sample: Sample) -> Counts:
        X, d = sample.X, sample.X.shape[1]
        require_room_for_table(d, sample.n_classes)
        weights, sums = class_weights(sample), self.backend.sum_by_class(sample, math.nan)
        if not np.isfinite(sums).all():
            require_finite(X)
        if (X.data if is_sparse(X) else self.backend.survey_columns(X)[0]).min(initial=0) < 0:
            self._refuse_negative(X)
        return Counts(weights, np.ones(d, np.int64), sums.T)

    def _refuse_negative(self, X: Rows) -> None:
        advice = f"Negative values in data passed to {self.estimator} (input X) cannot be counts."
        if is_sparse(X):
            at = int((X.data < 0).argmax())
            row = int(np.searchsorted(X.indptr, at, side="right")) - 1
            raise BadRowError(f"{X.data[at]:g}", row, int(X.indices[at]), advice)
        for span in chunks(*X.shape):
            cells = as_dense(X[span])
            for row, column in np.argwhere(cells < 0)[:1].tolist():
                raise BadRowError(f"{cells[row, column]:g}", span.start + row, column, advice)

    def solve(self, statistics: Counts) -> MultinomialFit:
        return MultinomialFit(*self._fields(statistics))


class ComplementRecipe(MultinomialRecipe):
    """The recipe of `ComplementNB`."""

    estimator = "ComplementNB"

    def solve(self, statistics: Counts) -> ComplementFit:
        return ComplementFit(*self._fields(statistics), bool(self.arguments["norm"]))
