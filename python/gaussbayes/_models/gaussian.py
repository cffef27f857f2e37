"""One Gaussian for each class."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._engine import get_backend
from .._engine.backend import Sample, ScatterKind
from .._engine.forms import Epilogue
from .._engine.rows import Rows
from .._inputs.schema import Schema
from .._stats.covariance import structure_of
from .._stats.density import Density, Fisher
from .._stats.em import expected_moments
from .._stats.estimate import FourthPowers, fourth_powers
from .._stats.leave_one_out import leave_one_out, no_closed_form
from .._stats.moments import Moments, can_reduce
from .._stats.observed import ColumnMoments, ObservedMoments
from .._support import Array, cached, class_names
from .density import NAN_ADVICE, DensityModel

_EM_ADVICE = "Use missing='em' to fit from their other cells."
_EM_NEEDS_FIT = (
    "With missing='em', a full or shared covariance is estimated from all the rows with gaps at "
    "once, so it needs fit, and cannot be updated or merged. A diagonal or spherical model can."
)


@dataclass(frozen=True, eq=False, repr=False)
class GaussianModel(DensityModel):
    """Its statistics are `Moments`, or for independent features with gaps `ObservedMoments`."""

    estimator = "GaussianBayesClassifier"
    methods = DensityModel.methods | {
        *("decision_function", "transform", "discriminants", "leave_one_out")
    }

    by_em: bool = False  # Whether the moments are those that EM expects of rows with gaps.

    @classmethod
    def offers(cls, method: str, arguments: Mapping[str, Any]) -> bool:
        if method != "transform":
            return super().offers(method, arguments)
        flags = (arguments.get(name) for name in ("shared_cov", "diagonal", "spherical"))
        return [flag is True or flag is np.True_ for flag in flags] == [True, False, False]

    @classmethod
    def from_moments(
        cls, arguments: Mapping[str, Any], schema: Schema, moments: Moments, **fields: Any
    ) -> Self:
        """Return the model of statistics that were gathered elsewhere."""
        backend = get_backend(arguments["backend"], arguments["n_jobs"])
        return cls(arguments, backend, schema, moments, warns=True, **fields)

    @cached
    def kind(self) -> ScatterKind:
        """The least statistics that the covariance structure needs."""
        return structure_of(self.settings).scatter_kind

    @cached
    def moments(self) -> Moments:
        if isinstance(self.statistics, ObservedMoments):
            return self.statistics.completed(self.settings).moments
        return self.statistics

    def checked(self) -> Self:
        settings = super().checked().settings
        if self.statistics is None:
            return self
        if not can_reduce(self.statistics.kind, self.kind, settings.shared_cov):
            kept = "one pooled covariance" if self.statistics.kind == "pooled" else "variances only"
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
        return self

    # Learning.

    def _gaps_to_fit(self, sample: Sample) -> Array | None:
        """Return which rows have gaps, if some do and they are to be used."""
        if self.settings.missing == "em" and (gaps := self.backend.find_gaps(sample.X)).any():
            return gaps
        return None

    def _summarise(self, sample: Sample, classes: Array) -> Moments | ObservedMoments:
        if self._gaps_to_fit(sample) is None:
            kind = self.kind if self.statistics is None else self.statistics.kind
            usable = self._usable(sample, classes, _EM_ADVICE)
            return Moments.of(self.backend, usable, kind, NAN_ADVICE)
        if self.kind != "diagonal":
            raise ValueError(_EM_NEEDS_FIT)
        return ObservedMoments.of(self.backend, sample)

    def fitted(self, sample: Sample) -> Self:
        settings, backend = self.settings, self.backend
        if self.kind != "diagonal" and (gaps := self._gaps_to_fit(sample)) is not None:
            if settings.shrinkage == "ledoit_wolf":
                raise ValueError(
                    "shrinkage='ledoit_wolf' needs whole rows. Use shrinkage='oas' with "
                    "missing='em'."
                )
            names = class_names(self.schema.classes)
            moments = expected_moments(backend, sample, gaps, settings, names)
            return replace(self, statistics=moments, by_em=True)
        model = super().fitted(sample)
        if settings.shrinkage != "ledoit_wolf":
            return model
        case = settings.shared_cov, settings.shrinkage_target
        sums = fourth_powers(backend, self.complete_rows(sample), model.moments, *case)
        return replace(model, fourth_powers=FourthPowers(sums, *case))

    def require_mergeable(self) -> None:
        if not self.from_rows:
            raise ValueError(
                "A model made by from_parameters has no row counts, so it cannot be updated or "
                "merged."
            )
        if self.by_em:
            raise ValueError(_EM_NEEDS_FIT)

    def _aligned(self, other: Self) -> tuple[Any, Any]:
        ours, theirs = super()._aligned(other)
        is_observed = any(isinstance(side, ObservedMoments) for side in (ours, theirs))
        if is_observed and self.kind == "diagonal":
            return ObservedMoments.from_either(ours), ObservedMoments.from_either(theirs)
        kind = ours.kind
        if kind == "full" and theirs.kind == self.kind:
            kind = theirs.kind  # After a refit, a simpler structure can make do with less.
        if theirs.kind not in (kind, "full"):
            raise ValueError(
                f"This estimator keeps {kind} scatter and the other {theirs.kind} scatter, so they "
                "cannot be merged. Fit both with the same covariance structure."
            )
        return ours.reduced(kind), theirs.reduced(kind)

    # Fisher's directions, and the linear terms of a shared covariance.

    @property
    def n_classes_with_rows(self) -> int:
        """The number of classes that have weight."""
        return int(np.count_nonzero(self.class_weights))

    @cached
    def fisher(self) -> Fisher:
        """The Fisher directions of a shared full model."""
        if not self.offers("transform", self.arguments):
            raise AttributeError("Only a shared full covariance has Fisher directions.")
        return Fisher(self.uncalibrated, self.n_classes_with_rows, self.settings.rank)

    @cached
    def deciding(self) -> Density:
        rank, whole = self.settings.rank, self.uncalibrated
        most = min(self.n_classes_with_rows - 1, self.solution.covariance.ranks[0])
        if rank is None or rank >= most:
            return whole
        return replace(whole, gaussians=self.fisher.reduced())

    def transform(self, rows: Rows) -> Array:
        """Return the Fisher scores."""
        if not (width := len(self.fisher.directions)):
            return np.empty((rows.shape[0], 0), self.result_type(rows))
        return self.values(self.fisher.scores, Epilogue.LOG_JOINT, rows, width)

    def decision_function(self, rows: Rows) -> Array:
        """Return the margin of two classes, or else the log joint or its linear terms."""
        untempered, K = self.posterior.untempered, len(self.schema.classes)
        if K == 2:
            return self.values(untempered, Epilogue.MARGIN, rows)
        is_linear = self.settings.shared_cov and self.calibration.df is None
        scores = self.deciding.discriminant_scores if is_linear else untempered
        return self.values(scores, Epilogue.LOG_JOINT, rows, K)

    def leave_one_out(self, sample: Sample) -> Array:
        """Return each training row's posteriors from the fit without it."""
        sample, solution, K = self.complete_rows(sample), self.solution, sample.n_classes
        had_gaps = self.by_em or self.statistics is not self.moments
        for applies, reason in (
            (not self.from_rows, "for a model made by from_parameters"),
            (had_gaps, "for a model that was fitted on rows with gaps"),
            (self.deciding is not self.uncalibrated, "with a reduced rank"),
            (self.calibration.df is not None, "for Student-t densities"),
            (solution.singular.any(), "for a singular covariance"),
        ):
            if applies:
                raise no_closed_form(reason)
        return leave_one_out(
            self.moments,
            self.settings,
            solution.estimate,
            solution.covariance,
            self.posterior.gaussians.log_priors,
            self.calibration.temperature,
            sample,
            classes=self.schema.classes,
            n_jobs=self.arguments["n_jobs"],
            ordinary=lambda rows: self.values(self.posterior, Epilogue.PROBABILITIES, rows, K),
        )

    # Storage.

    def _to_plain(self) -> dict[str, Any]:
        is_observed = isinstance(self.statistics, ObservedMoments)
        return {
            "moments": self.moments.to_plain(),
            "columns": dict(vars(self.statistics.columns)) if is_observed else None,
            "fourth_powers": self.fourth_powers and self.fourth_powers._asdict(),
            "from_rows": self.from_rows,
            "by_em": self.by_em,
        }

    @classmethod
    def _from_plain(cls, plain: dict[str, Any], schema: Schema) -> dict[str, Any]:
        statistics: Any = Moments.from_plain(plain["moments"], schema)
        if plain["columns"] is not None:
            columns = ColumnMoments.from_plain(plain["columns"], *statistics.means.shape)
            statistics = ObservedMoments(statistics.weights, statistics.counts, columns)
        return {
            "statistics": statistics,
            "fourth_powers": plain["fourth_powers"] and FourthPowers(**plain["fourth_powers"]),
            "from_rows": plain["from_rows"],
            "by_em": plain["by_em"],
        }
