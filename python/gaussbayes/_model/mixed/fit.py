"""A fitted mixed model: the sum of a Gaussian form and a table, solved on first use."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np

from ..._engine.backend import Backend, Sample
from ..._engine.forms import DiagonalWithGaps, Epilogue, Form, Plan, Sum
from ..._engine.plans import tempered
from ..._engine.rows import BadRowError, Rows
from ..._engine.running import Job, PlanRunner
from ..._inputs.schema import Schema
from ..._stats.arguments import Settings, effective_priors, log_of, near_one
from ..._stats.calibration import Calibration
from ..._stats.counts import Counts, table_form
from ..._stats.evidence import Picked, Scores
from ..._stats.mixed import MixedStatistics
from ..._stats.moments import require_stored
from ..._support import Array, Floats, cached
from ..protocols import CalibratableFit


class MixedModel(PlanRunner):
    """Scores rows that hold the ``numeric`` columns of X, then the codes of the ``discrete``.

    The other columns were never observed, and play no part.
    """

    def __init__(
        self, backend: Backend, plan: Plan, numeric: list[int], discrete: list[int]
    ) -> None:
        super().__init__(backend, plan)
        self.numeric, self.discrete = numeric, discrete
        self.marginalizes = True

    def tempered(self, temperature: float) -> MixedModel:
        """Return the model whose log joint is this one's divided by the temperature."""
        if (plan := tempered(self._plan, temperature)) is self._plan:
            return self
        return MixedModel(self.backend, plan, self.numeric, self.discrete)

    def recover(self, job: Job, X: Rows, rows: Array) -> Array | None:
        return rows  # The form has skipped the gaps already.

    def explain(self, row: Rows) -> None:
        try:
            super().explain(row)
        except BadRowError as error:
            error.column = None if error.column is None else self.numeric[error.column]
            raise


@dataclass
class MixedFit(CalibratableFit):
    """The statistics and settings of a mixed model."""

    backend: Backend
    schema: Schema
    statistics: MixedStatistics
    settings: Settings
    alpha: Floats  # (d,)
    warned: bool = field(default=False, compare=False)

    @cached
    def priors(self) -> Floats:
        """The priors in use."""
        return effective_priors(self.settings.priors, self.statistics.weights)

    @property
    def format_version(self) -> int:
        """A reader of format 1 would ignore the costs."""
        return super().format_version if self.settings.costs is None else 2

    def _observed(self, *, discrete: bool) -> list[int]:
        observed = np.flatnonzero(self.statistics.observed).tolist()
        return [j for j in observed if (j in self.statistics.backlogs) == discrete]

    @cached
    def _gaussians(self) -> DiagonalWithGaps:
        columns, gaussians = np.array(self._observed(discrete=False)), self.statistics.gaussians
        form = gaussians.form(self.backend, columns, self.settings, self.schema, not self.warned)
        self.warned = True
        return cast(DiagonalWithGaps, form)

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
    def posterior_model(self) -> MixedModel:
        """The model for labels and probabilities."""
        return self.density_model.tempered(self.calibration.temperature)

    @cached
    def density_model(self) -> MixedModel:
        """The solved model. An error here leaves the statistics as they are."""
        log_priors, costs = log_of(self.priors), self.settings.costs
        numeric, discrete = self._observed(discrete=False), self._observed(discrete=True)
        terms: list[Form] = [self._gaussians] if numeric else []
        if discrete:
            terms.append(table_form(*self.log_probabilities(discrete), log_priors))
        if not terms:  # The priors alone, as one column that is always 0.
            terms = [table_form(np.ones(1, np.int64), np.zeros((1, len(log_priors))), log_priors)]
        form, centre = functools.reduce(Sum, terms), np.zeros(max(len(numeric) + len(discrete), 1))
        plan = Plan(form, centre, -2 * log_priors, costs=None if costs is None else near_one(costs))
        return MixedModel(self.backend, plan, numeric, discrete)

    def scores(self, held_out: Sample, n_jobs: int | None) -> Scores:
        picked, codes, weights = Picked.labelled(held_out, K := len(self.priors), n_jobs)
        joint = picked.values(self.density_model, Epilogue.LOG_JOINT, K)
        return Scores.of_log_joint(codes, weights, joint)

    def to_plain(self) -> dict[str, Any]:
        return {
            "statistics": self.statistics.to_plain(),
            "settings": self.settings.to_plain(),
            "alpha": self.alpha,
            **({"warned": True} if self.warned else {}),
            **self.calibration.to_plain(),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], backend: Backend, schema: Schema) -> Self:
        require_stored(plain["alpha"], (schema.n_features,))
        statistics = MixedStatistics.from_plain(plain["statistics"], schema)
        settings = Settings.from_plain(plain["settings"], schema)
        fit = cls(backend, schema, statistics, settings, plain["alpha"], plain.get("warned", False))
        return fit.calibrated(Calibration.from_plain(plain))
