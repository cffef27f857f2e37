"""A fitted Gaussian model: statistics and settings, solved on first use."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..._engine.backend import Backend, Sample
from ..._engine.forms import Epilogue
from ..._engine.running import Runner
from ..._inputs.schema import Schema
from ..._stats.arguments import Settings, effective_priors, log_of, near_one
from ..._stats.calibration import Calibration
from ..._stats.covariance import structure_of
from ..._stats.density import GaussianModel, calibrated
from ..._stats.estimate import (
    Cure,
    Estimate,
    Wholes,
    as_one_class,
    class_means,
    warn_of_constant_columns,
)
from ..._stats.evidence import Distances, Evidence, Picked, Scores
from ..._stats.fisher import Fisher
from ..._stats.moments import Moments, can_reduce, diagonals
from ..._stats.observed import ColumnMoments, ObservedMoments
from ..._support import Array, Floats, cached, class_names, listed, warn
from ..protocols import CalibratableFit
from .evidence import scores_of

NAN_ADVICE = "Fit or refit with missing='marginalize' to use the observed features of such rows."
EM_NEEDS_FIT = (
    "With missing='em', a full or shared covariance is estimated from all the rows with gaps at "
    "once, so it needs fit, and cannot be updated or merged. A diagonal or spherical model can."
)


class FourthPowers(NamedTuple):
    """What Ledoit-Wolf shrinkage took from the rows, and the settings that it holds for."""

    sums: Floats
    shared_cov: bool
    shrinkage_target: str


class Solution(NamedTuple):
    """What solving gives."""

    model: GaussianModel
    estimate: Estimate
    was_singular: bool


@dataclass
class GaussianFit(CalibratableFit):
    """The moments and settings of a Gaussian model."""

    backend: Backend
    schema: Schema
    moments: Moments
    settings: Settings
    fourth_powers: FourthPowers | None = None
    from_rows: bool = True  # False if the parameters were given, and the weights mean nothing.
    warned: bool = field(default=False, compare=False)
    wholes: Wholes | None = None  # If the "classes" are the components of a mixture.
    # If the rows had gaps, the moments are those that are expected: from these, or else by EM.
    observed: ObservedMoments | None = None
    by_em: bool = False

    def __post_init__(self) -> None:
        settings, kind = self.settings, self.moments.kind
        self.structure = structure_of(settings)
        if not can_reduce(kind, self.structure.scatter_kind, settings.shared_cov):
            kept = "one pooled covariance" if kind == "pooled" else "variances only"
            raise ValueError(
                f"The stored statistics hold {kept}, which is too little for this covariance "
                "structure. Call fit again; a full model's statistics support every structure."
            )
        wanted = (settings.shared_cov, settings.shrinkage_target)
        if settings.shrinkage == "ledoit_wolf" and (self.fourth_powers or ())[1:] != wanted:
            raise ValueError(
                "shrinkage='ledoit_wolf' needs all the rows at once, so only fit can estimate it. "
                "Use shrinkage='oas' with partial_fit, merge and refit."
            )
        if not self.from_rows and (settings.unbiased or isinstance(settings.shrinkage, str)):
            raise ValueError(
                "unbiased and automatic shrinkage need row counts, which a model made by "
                "from_parameters does not have."
            )

    @cached
    def statistics(self) -> Moments | ObservedMoments:
        """The moments, if more rows can be added to them."""
        if not self.from_rows:
            raise ValueError(
                "A model made by from_parameters has no row counts, so it cannot be updated or "
                "merged."
            )
        if self.by_em:
            raise ValueError(EM_NEEDS_FIT)
        return self.observed or self.moments

    @property
    def had_gaps(self) -> bool:
        """Whether rows with gaps went into the moments."""
        return self.by_em or self.observed is not None

    @property
    def format_version(self) -> int:
        return max(super().format_version, 2 if self.had_gaps else 1)

    @cached
    def priors(self) -> Floats:
        """The priors in use."""
        return effective_priors(self.settings.priors, self.moments.weights)

    @cached
    def means(self) -> Floats:
        """The class means, which need no factoring."""
        return class_means(self.moments)

    @cached
    def solution(self) -> Solution:
        """The solved model. An error here leaves the statistics as they are."""
        settings, priors = self.settings, self.priors
        names = self.wholes.names if self.wholes else class_names(self.schema.classes)
        uses_fourth = settings.shrinkage == "ledoit_wolf"
        fourth = self.fourth_powers.sums if self.fourth_powers and uses_fourth else None
        estimated = self.structure.estimate(self.moments, names, fourth, self.wholes)
        owners = ["the pooled classes"] if settings.shared_cov else names
        cure = Cure(estimated, settings.singular, owners, self.schema.feature_names)
        covariance = self.structure.factor(self.backend, estimated, cure)
        if not self.warned:
            self._warn_of_underflow(~estimated.active)
            self._warn(estimated, cure.singular, owners)
            self.warned = True
        model = GaussianModel(
            self.means,
            covariance,
            log_of(priors),
            settings.costs if settings.costs is None else near_one(settings.costs),
            marginalizes=settings.missing != "raise",
            nan_advice=NAN_ADVICE,
        )
        return Solution(model, estimated, bool(cure.singular.any()))

    def _warn_of_underflow(self, left_out: Array) -> None:
        """Name the features that pass for constant only because their squares are too small."""
        if not left_out.any():
            return
        varies = left_out & (self.means != self.means[0]).any(axis=0)
        if varies.any():
            columns = listed([str(j) for j in np.flatnonzero(varies)])
            warn(f"The variance underflows in column {columns} of X, which is ignored. Rescale it.")

    def _warn(self, estimated: Estimate, singular: Array, owners: list[str]) -> None:
        settings, d = self.settings, estimated.active.sum()
        freedom = np.maximum(self.moments.counts - 1, 0)
        if settings.shared_cov or settings.pooling:
            freedom = np.full(len(owners), freedom.sum())
        starved = (freedom > 0) & (freedom < self.structure.least_freedom(d))
        starved &= (estimated.shrinkage == 0) & ~estimated.borrowed
        if singular.any():
            affected = singular
            problem = "is singular, so a little was added to its diagonal"
        elif starved.any():
            affected = starved
            problem = f"comes from too few rows for {d} features, so only the ridge fills it out"
        else:
            return self._warn_of_constant_columns(estimated, owners)
        whose = listed([owners[m] for m in np.flatnonzero(affected)])
        remedy = self.structure.remedy(self.from_rows)
        warn(f"The covariance of {whose} {problem}. Consider {remedy}.")

    def _warn_of_constant_columns(self, estimated: Estimate, owners: list[str]) -> None:
        if not self.settings.shared_cov and self.from_rows:
            constant = (self.moments.reduced("diagonal").stacked_scatter() == 0) & (
                self.moments.counts[:, None] > 1
            )
            variances, remedy = diagonals(estimated.covariances), "pooling=0.1 or a larger ridge"
            columns = self.schema.columns
            warn_of_constant_columns(self.means, variances, constant, owners, columns, remedy)

    @cached
    def density_model(self) -> GaussianModel:
        """The model for densities and distances."""
        return calibrated(self.solution.model, self.calibration.df)

    @cached
    def decision_model(self) -> GaussianModel:
        """The model for labels and probabilities, before its temperature."""
        if self.reduced_model is self.solution.model:
            return self.density_model
        return calibrated(self.reduced_model, self.calibration.df)

    @cached
    def posterior_model(self) -> GaussianModel:
        """The model for labels and probabilities."""
        if self.calibration.temperature == 1:
            return self.decision_model
        return calibrated(self.reduced_model, self.calibration.df, self.calibration.temperature)

    @cached
    def reduced_model(self) -> GaussianModel:
        """The Gaussians, with the means that ``rank`` leaves them."""
        rank, model = self.settings.rank, self.solution.model
        if rank is None or rank >= min(self._n_classes_with_rows - 1, model.covariance.ranks[0]):
            return model
        return self.fisher.reduced_model()

    @cached
    def fisher(self) -> Fisher:
        """The Fisher directions of a shared full model."""
        if not (self.settings.shared_cov and self.structure.has_fisher_directions):
            raise AttributeError("Only a shared full covariance has Fisher directions.")
        return Fisher(self.solution.model, self._n_classes_with_rows, self.settings.rank)

    @cached
    def background(self) -> Runner:
        """The model whose raw score is the squared distance to one Gaussian of all the rows."""
        moments = as_one_class(self.backend, self.moments, None if self.from_rows else self.priors)
        settings = replace(self.settings, priors=None, costs=None, rank=None)
        if settings.shrinkage == "ledoit_wolf":  # Its own would need the rows.
            settings = replace(settings, shrinkage=float(self.solution.estimate.shrinkage.mean()))
        schema = self.schema._replace(classes=self.schema.classes[:1])
        fit = GaussianFit(self.backend, schema, moments, settings, warned=True)
        return fit.density_model.distances

    def scores(self, held_out: Sample, n_jobs: int | None) -> Scores:
        return scores_of(self.reduced_model, *Picked.labelled(held_out, len(self.means), n_jobs))

    def evidence(self, held_out: Sample, n_jobs: int | None) -> Evidence:
        model, rows = self.solution.model, Picked.labelled(held_out, len(self.means), n_jobs)
        scores = scores_of(self.reduced_model, *rows)
        whole = scores if self.reduced_model is model else scores_of(model, *rows)
        to_all = rows[0].values(self.background, Epilogue.RAW, 1)[0]
        assert whole.freedom is not None
        distances = Distances(whole.distances, to_all, whole.freedom, model.costs)
        return Evidence(scores, self.priors, distances)

    @property
    def _n_classes_with_rows(self) -> int:
        return int(np.count_nonzero(self.moments.weights))

    def count_parameters(self) -> int:
        """Return the number of means and free covariance entries."""
        K, d = self._n_classes_with_rows, int(self.solution.estimate.active.sum())
        return K * d + self.structure.n_parameters(d) * (1 if self.settings.shared_cov else K)

    def to_plain(self) -> dict[str, Any]:
        return {
            "moments": self.moments.to_plain(),
            "settings": self.settings.to_plain(),
            "fourth_powers": self.fourth_powers and dict(self.fourth_powers._asdict()),
            "from_rows": self.from_rows,
            "warned": self.warned,
            **({"columns": dict(vars(self.observed.columns))} if self.observed else {}),
            **({"by_em": True} if self.by_em else {}),
            **self.calibration.to_plain(),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], backend: Backend, schema: Schema) -> Self:
        moments, observed = Moments.from_plain(plain["moments"], schema), None
        if "columns" in plain:
            columns = ColumnMoments.from_plain(plain["columns"], *moments.means.shape)
            observed = ObservedMoments(moments.weights, moments.counts, columns)
        return cls(
            backend,
            schema,
            moments,
            Settings.from_plain(plain["settings"], schema),
            plain["fourth_powers"] and FourthPowers(**plain["fourth_powers"]),
            plain["from_rows"],
            plain["warned"],
            observed=observed,
            by_em="by_em" in plain,
        ).calibrated(Calibration.from_plain(plain))
