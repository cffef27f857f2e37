"""How a Gaussian model learns."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from ..._engine.backend import Backend, Sample, ScatterKind
from ..._engine.rows import require_finite
from ..._stats.arguments import Settings, check_choice
from ..._stats.covariance import structure_of
from ..._stats.em import expected_moments
from ..._stats.estimate import fourth_powers
from ..._stats.moments import Moments
from ..._stats.observed import ObservedMoments
from ..._support import Array, cached, class_names, listed, warn
from ..protocols import StreamingRecipe
from .fit import EM_NEEDS_FIT, NAN_ADVICE, FourthPowers, GaussianFit

_EM_ADVICE = "Use missing='em' to fit from their other cells."


def without_gaps(backend: Backend, sample: Sample, settings: Settings) -> Sample:
    """Give the rows that hold NaN the code -1, if the settings allow such rows."""
    if settings.missing == "raise" or not (gaps := backend.find_gaps(sample.X)).any():
        return sample
    if np.isinf(backend.survey_columns(sample.X)[:2]).any():
        require_finite(sample.X, allow_nan=True)
    return sample._replace(codes=np.where(gaps, np.int32(-1), sample.codes))


class GaussianRecipe(StreamingRecipe):
    """The recipe of `GaussianBayesClassifier`."""

    before: GaussianFit | None

    @cached
    def settings(self) -> Settings:
        """The arguments, checked."""
        check_choice("dtype", self.arguments["dtype"], "auto", "float32", "float64")
        return Settings.from_params(self.arguments, self.schema)

    @cached
    def _wanted_kind(self) -> ScatterKind:
        return structure_of(self.settings).scatter_kind

    def usable(self, sample: Sample, advice: str = "") -> Sample:
        """Return the sample `without_gaps`, with a warning if that leaves rows out."""
        kept = without_gaps(self.backend, sample, self.settings)
        if kept is not sample:
            count, n = np.count_nonzero(kept.codes < 0), len(kept.codes)
            problem = f"{count} of the {n} rows have missing values and are left out of the fit."
            if lost := self._lost_classes(sample, kept):
                problem += f" That is every row of {listed(lost)}."
            warn(f"{problem} {advice}".rstrip())
        return kept

    def _lost_classes(self, sample: Sample, kept: Sample) -> list[str]:
        """Return the classes that are left without any row, here or from before."""
        classes = self.schema.classes if self.sample_classes is None else self.sample_classes
        had, has = (
            np.bincount(s.codes + 1, s.weights, len(classes) + 1)[1:] for s in (sample, kept)
        )
        lost = classes[(had > 0) & (has == 0)]
        if self.before:
            lost = lost[~np.isin(lost, self.before.schema.classes[self.before.moments.weights > 0])]
        return class_names(lost)

    def _gaps_to_fit(self, sample: Sample) -> Array | None:
        """Return which rows have gaps, if some do and they are to be used."""
        if self.settings.missing == "em" and (gaps := self.backend.find_gaps(sample.X)).any():
            return gaps
        return None

    def accumulate(self, sample: Sample) -> Moments | ObservedMoments:
        if self._gaps_to_fit(sample) is None:
            kind = self._wanted_kind if self.before is None else self.before.moments.kind
            return Moments.of(self.backend, self.usable(sample, _EM_ADVICE), kind, NAN_ADVICE)
        if self._wanted_kind != "diagonal":
            raise ValueError(EM_NEEDS_FIT)
        return ObservedMoments.of(self.backend, sample)

    def aligned(self, ours: Any, theirs: Any) -> tuple[Any, Any]:
        is_observed = any(isinstance(side, ObservedMoments) for side in (ours, theirs))
        if is_observed and self._wanted_kind == "diagonal":
            return ours and ObservedMoments.from_either(ours), ObservedMoments.from_either(theirs)
        kind = self._wanted_kind if ours is None else ours.kind
        if kind == "full" and theirs.kind == self._wanted_kind:
            kind = theirs.kind  # After a refit, a simpler structure can make do with less.
        if theirs.kind not in (kind, "full"):
            raise ValueError(
                f"This estimator keeps {kind} scatter and the other {theirs.kind} scatter, so they "
                "cannot be merged. Fit both with the same covariance structure."
            )
        return ours and ours.reduced(kind), theirs.reduced(kind)

    def solve(self, statistics: Moments | ObservedMoments, **more: Any) -> GaussianFit:
        if isinstance(statistics, ObservedMoments):
            more["observed"], statistics = statistics, statistics.completed(self.settings).moments
        return GaussianFit(self.backend, self.schema, statistics, self.settings, **more)

    def _fit_with_gaps(self, sample: Sample, gaps: Array) -> GaussianFit:
        if self._wanted_kind == "diagonal":
            return self.solve(ObservedMoments.of(self.backend, sample))
        if self.settings.shrinkage == "ledoit_wolf":
            raise ValueError(
                "shrinkage='ledoit_wolf' needs whole rows. Use shrinkage='oas' with missing='em'."
            )
        names = class_names(self.schema.classes)
        moments = expected_moments(self.backend, sample, gaps, self.settings, names)
        return self.solve(moments, by_em=True)

    def fit(self, sample: Sample) -> GaussianFit:
        kind, settings, fourth = self._wanted_kind, self.settings, None
        if (gaps := self._gaps_to_fit(sample)) is not None:
            return self._fit_with_gaps(sample, gaps).solved()
        sample = self.usable(sample, _EM_ADVICE)
        moments = Moments.of(self.backend, sample, kind, NAN_ADVICE)
        if settings.shrinkage == "ledoit_wolf":
            case = settings.shared_cov, settings.shrinkage_target
            fourth = FourthPowers(fourth_powers(self.backend, sample, moments, *case), *case)
        return self.solve(moments, fourth_powers=fourth).solved()

    def refit(self) -> GaussianFit:
        fit = cast(GaussianFit, self.before)
        return self.solve(
            fit.observed or fit.moments,
            fourth_powers=fit.fourth_powers,
            from_rows=fit.from_rows,
            by_em=fit.by_em,
            warned=fit.warned and self.settings.estimates_like(fit.settings),
        )
