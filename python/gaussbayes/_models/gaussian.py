"""One Gaussian for each class."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._engine import get_backend
from .._engine.backend import Sample
from .._engine.forms import Epilogue
from .._engine.rows import Rows
from .._engine.running import Runner
from .._inputs.schema import Schema
from .._stats.arguments import effective_priors
from .._stats.density import Density, Fisher
from .._stats.estimate import FourthPowers, divisors, fourth_powers
from .._stats.gaps import ColumnMoments, ObservedMoments, SiftedMoments, expected_moments, loses_few
from .._stats.leave_one_out import leave_one_out, no_closed_form
from .._stats.moments import Moments, can_reduce
from .._support import Array, Floats, cached, class_names
from .density import NAN_ADVICE, DensityModel, warn_of_rows_left_out

_EM_NEEDS_FIT = (
    "With missing values, a full or shared covariance is estimated from all the rows with gaps at "
    "once, so it needs fit, and cannot be updated or merged. A diagonal or spherical model can."
)


def _complete(statistics: Moments | SiftedMoments) -> Moments:
    return statistics.complete if isinstance(statistics, SiftedMoments) else statistics


@dataclass(frozen=True, eq=False, repr=False)
class GaussianModel(DensityModel):
    """Its statistics are `Moments`, unless some rows had gaps.

    Those are then `SiftedMoments`, or with ``missing="em"`` and no correlations `ObservedMoments`.
    """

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
    def moments(self) -> Moments:
        statistics = self.statistics
        if isinstance(statistics, SiftedMoments):
            left_out, complete = statistics.others.counts.sum(), statistics.complete
            if statistics.others_are_few:
                if self.warns:
                    warn_of_rows_left_out(left_out, left_out + complete.counts.sum())
                return complete
            if self.settings.kind != "diagonal":
                raise ValueError(
                    f"{left_out:.0f} of the {left_out + complete.counts.sum():.0f} rows have "
                    "missing values, which is more than some class can do without. Only fit can "
                    "learn correlations from their other cells, and missing='em' asks for that. "
                    "With diagonal=True, batches can too."
                )
            statistics = statistics.of_every_cell(self.backend)
        if isinstance(statistics, ObservedMoments):
            return statistics.completed(self.settings).moments
        return statistics

    @property
    def class_weights(self) -> Floats:
        return self.moments.weights

    def checked(self) -> Self:
        settings = super().checked().settings
        if self.statistics is None:
            return self
        if not can_reduce(self.statistics.kind, self.settings.kind, settings.shared_cov):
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

    def _gather(self, sample: Sample, classes: Array) -> Any:
        backend, complete = self.backend, self.complete_rows(sample)
        if complete is not sample and self.settings.missing == "em":
            if self.settings.kind != "diagonal":
                raise ValueError(_EM_NEEDS_FIT)
            return ObservedMoments.of(backend, sample)
        kind = self.settings.kind if self.statistics is None else self.statistics.kind
        moments = Moments.of(backend, complete, kind, NAN_ADVICE)
        if complete is sample:
            return moments
        (X, codes, weights, K), rows = sample, np.flatnonzero(complete.codes < 0)
        others = Sample(X[rows], codes[rows], None if weights is None else weights[rows], K)
        return SiftedMoments(moments, ObservedMoments.of(backend, others))

    def fitted(self, sample: Sample) -> Self:
        settings, backend = self.settings, self.backend
        complete = sample if self.settings.kind == "diagonal" else self.complete_rows(sample)
        if complete is not sample and (settings.missing == "em" or not loses_few(sample, complete)):
            if settings.shrinkage == "ledoit_wolf":
                raise ValueError(
                    "shrinkage='ledoit_wolf' needs whole rows, and cannot learn from those with "
                    "missing values. Use shrinkage='oas'."
                )
            gaps, names = complete.codes != sample.codes, class_names(self.schema.classes)
            moments = expected_moments(backend, sample, gaps, settings, names, self.warns)
            return replace(self, statistics=moments, by_em=True)
        model = super().fitted(sample)
        if settings.shrinkage != "ledoit_wolf":
            return model
        case, moments = (
            (settings.shared_cov, settings.shrinkage_target),
            _complete(model.statistics),
        )
        sums = fourth_powers(backend, complete, moments, *case)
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
        if any(isinstance(side, SiftedMoments) for side in (ours, theirs)):
            ours, theirs = self._sifted(ours, theirs), self._sifted(theirs, ours)
        is_observed = any(isinstance(side, ObservedMoments) for side in (ours, theirs))
        if is_observed and self.settings.kind == "diagonal":
            return ObservedMoments.from_either(ours), ObservedMoments.from_either(theirs)
        kind = ours.kind
        if kind == "full" and theirs.kind == self.settings.kind:
            kind = theirs.kind  # After a refit, a simpler structure can make do with less.
        if theirs.kind not in (kind, "full"):
            raise ValueError(
                f"This estimator keeps {kind} scatter and the other {theirs.kind} scatter, so they "
                "cannot be merged. Fit both with the same covariance structure."
            )
        return ours.reduced(kind), theirs.reduced(kind)

    def _sifted(self, statistics: Any, other: Any) -> Any:
        """Return statistics as they can be merged with the ``other``, when one side is sifted."""
        if isinstance(statistics, ObservedMoments):
            return statistics
        sifted = SiftedMoments.from_either(statistics)
        return sifted.of_every_cell(self.backend) if isinstance(other, ObservedMoments) else sifted

    def keeping(self, kept: Array) -> Self:
        """Return the model of the classes at these positions, with their priors and costs."""
        arguments, (priors, costs) = {**self.arguments}, map(self.given.get, ("priors", "costs"))
        if priors is not None and not isinstance(arguments["priors"], str | Mapping):
            arguments["priors"] = effective_priors(priors[kept], np.ones(len(kept)))
        if costs is not None:
            arguments["costs"] = costs[np.ix_(kept, kept)]
        statistics: Any = _complete(self.statistics)
        fourth = self.fourth_powers
        if statistics.kind == "pooled":
            # It cannot give up their rows. Scaled down, it gives the covariance that it did.
            weights, unbiased = statistics.weights, self.settings.unbiased
            share = divisors(weights[kept], unbiased)[1] / (divisors(weights, unbiased)[1] or 1)
            parts = weights[kept], statistics.counts[kept], statistics.means[kept]
            statistics = Moments("pooled", *parts, statistics.stacked_scatter() * share)
            fourth = fourth and fourth._replace(sums=fourth.sums * share)
        else:
            statistics = statistics.take(kept)
            fourth = fourth and fourth._replace(sums=fourth.sums[kept])
        if isinstance(self.statistics, SiftedMoments):
            statistics = SiftedMoments(statistics, self.statistics.others.take(kept))
        model = replace(
            self,
            arguments=arguments,
            schema=self.schema._replace(classes=self.schema.classes[kept]),
            statistics=statistics,
            ordered={k: v for k, v in self.ordered.items() if k not in ("priors", "costs")},
            fourth_powers=fourth,
            warns=True,
        )
        model = self._handing_on(model)
        if (biases := model.calibration.biases) is None:
            return model
        biases = biases[kept] if len(biases) == len(self.schema.classes) else None
        return replace(model, calibration=replace(model.calibration, biases=biases))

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

    @property
    def decision(self) -> Runner:
        """What gives the scores of `decision_function`, as its log joint."""
        is_linear = self.settings.shared_cov and self.calibration.df is None
        if is_linear and len(self.schema.classes) != 2:
            return self.deciding.discriminant_scores
        return self.untempered

    def decision_function(self, rows: Rows) -> Array:
        """Return the margin of two classes, or else the log joint or its linear terms."""
        if (K := len(self.schema.classes)) == 2:
            return self.values(self.decision, Epilogue.MARGIN, rows)
        return self.values(self.decision, Epilogue.LOG_JOINT, rows, K)

    def leave_one_out(self, sample: Sample) -> Array:
        """Return each training row's posteriors from the fit without it."""
        sample, solution, K = self.complete_rows(sample), self.solution, sample.n_classes
        had_gaps = self.moments.observed is not None or self.by_em
        for applies, reason in (
            (not self.from_rows, "for a model made by from_parameters"),
            (had_gaps, "for a model that was fitted on rows with gaps"),
            (self.deciding is not self.uncalibrated, "with a reduced rank"),
            (self.calibration.df is not None, "for Student-t densities"),
            (solution.singular.any(), "for a singular covariance"),
        ):
            if applies:
                raise no_closed_form(reason)

        def posteriors(model: Self, rows: Rows) -> Floats:
            return model.values(model.posterior, Epilogue.PROBABILITIES, rows, K)

        def refitted(row: int) -> Floats:
            codes = np.where(np.arange(len(sample.codes)) == row, -1, sample.codes)
            moments = Moments.of(self.backend, sample._replace(codes=codes), self.settings.kind)
            ordered = {**self.ordered, "priors": self.priors}
            without = replace(self, statistics=moments, ordered=ordered, warns=False)
            return np.asarray(posteriors(without, sample.X[row : row + 1])[0])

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
            ordinary=lambda rows: posteriors(self, rows),
            refitted=refitted,
        )

    def _description(self) -> dict[str, Any]:
        fields, why_none = super()._description(), ""
        if not self.from_rows:
            fields["counts"], why_none = None, "the parameters were given"
        elif self.by_em or self.moments is not _complete(self.statistics):
            why_none = "the rows had gaps"
        if self.offers("transform", self.arguments):
            fields["scalings"] = self.fisher.directions.T
            fields["explained_variance_ratio"] = self.fisher.explained_variance_ratio
        means = self.uncalibrated.gaussians.means
        return fields | {"gaussians": (means, self._covariances, why_none or self.moments)}

    # Storage.

    def _to_plain(self) -> dict[str, Any]:
        statistics = self.statistics
        is_observed, is_sifted = (
            isinstance(statistics, k) for k in (ObservedMoments, SiftedMoments)
        )
        return {
            "moments": (self.moments if is_observed else _complete(statistics)).to_plain(),
            "columns": dict(vars(statistics.columns)) if is_observed else None,
            "left_out": statistics.others.to_plain() if is_sifted else None,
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
        elif plain["left_out"] is not None:
            others = ObservedMoments.from_plain(plain["left_out"], *statistics.means.shape)
            statistics = SiftedMoments(statistics, others)
        return {
            "statistics": statistics,
            "fourth_powers": plain["fourth_powers"] and FourthPowers(**plain["fourth_powers"]),
            "from_rows": plain["from_rows"],
            "by_em": plain["by_em"],
        }
