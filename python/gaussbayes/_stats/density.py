"""The solved density of each class, and its lowering to plans."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import numpy as np

from .._engine import forms
from .._engine.forms import Mixture, Need, Plan, Pruned, Terms
from .._engine.plans import (
    folded,
    folded_and_tempered,
    owners_of,
    pays_to_prune,
    stretched,
    tempered,
)
from .._engine.running import GapPlans, Runner
from .._engine.screens import Screens
from .._support import Array, Floats, cached, groups
from .covariance import Covariance, median_point, origin_of_distances
from .evidence import student_constants
from .linear import LinearScores, linear_plan


def gap_plans(
    covariance: Covariance,
    means: Floats,
    bias: Floats,
    costs: Floats | None = None,
    centre: Floats | None = None,
) -> GapPlans | None:
    """Return the plans of Gaussians with these means, if the covariance has forms for gaps.

    With a ``centre``, the posteriors come from terms that are linear about it.
    """

    @cache
    def lower(terms: Terms) -> Plan:
        origin = np.zeros(means.shape[1])
        if terms < Terms.DISTANCES:
            if centre is None:
                return lower(Terms.DENSITIES)
            origin = centre
        return Plan(covariance.gap_form(means - origin, terms), origin, bias, costs=costs)

    break_even = covariance.gap_break_even(len(means))
    return GapPlans(lower, break_even) if break_even else None


def linear_gap_plans(
    covariance: Covariance,
    means: Floats,
    centre: Floats,
    bias: Floats,
    terms: Terms = Terms.DISCRIMINANTS,
) -> GapPlans | None:
    """Return the plans whose log joint has these terms alone, of x less the ``centre``."""
    plan = cache(lambda: Plan(covariance.gap_form(means, terms), centre, bias))
    break_even = covariance.gap_break_even(len(means))
    return GapPlans(lambda _: plan(), break_even) if break_even else None


# Beyond this size of a whitened mean, measured from the centre, linear scores in float64 lose more
# than about 1e-8 of a log-probability.
_FARTHEST_LINEAR = 1e4


class GaussianModel(Runner):
    """Class means (K, d), their factored covariance, and log priors (K,)."""

    def __init__(
        self,
        means: Floats,
        covariance: Covariance,
        log_priors: Floats,
        costs: Floats | None = None,
        *,
        marginalizes: bool = False,
        nan_advice: str = "",
    ) -> None:
        super().__init__(covariance.backend, marginalizes=marginalizes, nan_advice=nan_advice)
        self.means, self.covariance = means, covariance
        self.log_priors, self.costs = log_priors, costs
        self.is_shared = len(covariance.variances) == 1

    @cached
    def centre(self) -> Floats:
        """A point among the classes."""
        return median_point(self.means)

    def with_parameters(self, means: Floats, covariance: Covariance) -> GaussianModel:
        """Return the model with other means and covariance."""
        return GaussianModel(
            means,
            covariance,
            self.log_priors,
            self.costs,
            marginalizes=self.marginalizes,
            nan_advice=self.nan_advice,
        )

    # The linear forms of a shared covariance.

    @cached
    def _centred_terms(self) -> tuple[Floats, Floats]:
        """S^-1 (m - c) and (m - c)' S^-1 (m - c) for each mean m, about the centre c."""
        offsets = self.means - self.centre
        slopes = self.covariance.solve(0, offsets)
        return slopes, np.einsum("kj,kj->k", slopes, offsets)

    @property
    def _is_linear(self) -> bool:
        """Whether linear scores give the posteriors precisely enough."""
        return self.is_shared and bool(self._centred_terms[1].max() < _FARTHEST_LINEAR**2)

    @cached
    def _spread(self) -> Floats:
        """How far typical rows lie from the centre. A few wide or remote classes count little."""
        with np.errstate(over="ignore"):
            sizes = np.hypot(np.sqrt(self.covariance.variances), self.means - self.centre)
            return np.asarray(np.minimum(sizes.mean(axis=0), 2 * median_point(sizes)))

    @cached
    def posterior_scores(self) -> LinearScores:
        """The log joint of a shared model, less what is common to all classes."""
        slopes, squares = self._centred_terms
        return LinearScores(
            self.backend, slopes, self.log_priors - squares / 2, self.centre, self._spread
        )

    @cached
    def discriminant_scores(self) -> LinearScores:
        """``x' S^-1 m - m' S^-1 m / 2 + log p`` of a shared model, evaluated about the centre."""
        centred, common = self.posterior_scores, self.covariance.solve(0, self.centre[None])[0]
        origin = np.zeros_like(common)
        return LinearScores(
            self.backend,
            centred.slopes + common,
            centred.intercepts + np.einsum("j,j", common, self.centre) / 2,
            self.centre,
            self._spread,
            (lambda seen: self.marginal(seen).discriminant_scores) if self.marginalizes else None,
            self.nan_advice,
            linear_gap_plans(self.covariance, self.means, origin, -2 * self.log_priors),
        )

    # Lowering.

    def plans(self, need: Need, single: bool) -> Iterator[Plan | None]:
        if need is not Need.DENSITY and self._posterior_plan:
            yield self._posterior_screens.first(need, single) if single else self._posterior_plan
        else:
            yield self._density_screens.first(need, single) if single else self._density_plan

    def _screens(self, plan: Plan | None) -> Screens:
        assert plan is not None
        # No reference leads back to the model, whose memory is then freed as soon as it is dropped.
        twin = self.with_parameters(self.means, self.covariance)
        return Screens(
            self.backend, plan, self.centre, self._spread, lambda *how: twin.sample(*how)[0]
        )

    @cached
    def _posterior_screens(self) -> Screens:
        return self._screens(self._posterior_plan)

    @cached
    def _density_screens(self) -> Screens:
        return self._screens(self._density_plan)

    @cached
    def unpruned_screens(self) -> Screens:
        """The screens of the Gaussians' densities, for where pruning would not pay."""
        return self._screens(self._finished(self.distance_plan))

    @cached
    def _constants(self) -> tuple[Floats, float]:
        """The bias, whose least entry is 0, and the offset that makes up for that."""
        covariance = self.covariance
        bias = covariance.log_determinants + covariance.ranks * np.log(2 * np.pi)
        bias = bias - 2 * self.log_priors
        return bias - bias.min(), float(-bias.min() / 2)

    def _finished(self, plan: Plan) -> Plan:
        possible = np.isfinite(self.log_priors)
        form = self.covariance.within_support(plan.form, self.means - plan.centre, possible)
        return replace(plan, form=form, costs=self.costs)

    @cached
    def _posterior_plan(self) -> Plan | None:
        if not self.is_shared:
            plan = self.covariance.posterior_plan(self.means, self.centre, self._constants[0])
        elif self._is_linear:
            slopes, squares = self._centred_terms
            plan = linear_plan(slopes, self.log_priors - squares / 2, self.centre, relative=True)
        else:
            plan = None
        return plan and self._finished(plan)

    @cached
    def distance_plan(self) -> Plan:
        """The float64 plan whose form is the squared distance, whatever the support."""
        centre, subtract_first = origin_of_distances(self.covariance, self.means)
        form = self.covariance.distance_form(self.means - centre, subtract_first)
        return Plan(form, centre, *self._constants)

    @cached
    def _density_plan(self) -> Plan:
        plan = self.distance_plan
        form = self.covariance.pruned(plan.form, plan.bias, np.arange(len(self.means)))
        return self._finished(replace(plan, form=form))

    @property
    def distances(self) -> Runner:
        """The model whose raw scores are the squared distances, also outside a support."""
        return self._distances if self.covariance.has_support else self

    @cached
    def _distances(self) -> Runner:
        return DistanceModel(self)

    # Missing features.

    def marginal(self, observed: Array) -> GaussianModel:
        return self.with_parameters(self.means * observed, self.covariance.marginal(observed))

    def observed_ranks(self, rows: Floats, owners: Array) -> Array:
        """Return the rank of each row's covariance ``owners`` over the features that it has."""
        gaps = np.isnan(rows)
        ranks: Array = (~gaps & self.covariance.active).sum(axis=1)
        if self.covariance.has_support:  # Then some of those features may be redundant.
            patterns, kinds = np.unique(gaps, axis=0, return_inverse=True)
            marginals = (cast(GaussianModel, self._cached_marginal(each)) for each in patterns)
            ranks = np.array([m.covariance.ranks for m in marginals])[kinds.ravel(), owners]
        return ranks

    def nbytes(self) -> int:
        return 4 * (self.means.nbytes + self.covariance.nbytes)

    @cached
    def gap_plans(self) -> GapPlans | None:
        centre = self.centre if self._is_linear else None
        return gap_plans(self.covariance, self.means, -2 * self.log_priors, self.costs, centre)

    # Understanding the model.

    def discriminants(self) -> tuple[Floats, Floats, Floats]:
        """Return (W, w, w0) of each class's discriminant ``x' W x + w' x + w0``."""
        covariance, (K, d) = self.covariance, self.means.shape
        owners = range(len(covariance.variances))
        quadratic = np.array([covariance.solve(m, np.eye(d)) / -2 for m in owners])
        means = [self.means] if self.is_shared else self.means[:, None]
        linear = np.concatenate([covariance.solve(m, means[m]) for m in owners])
        # Only pseudo-inverses differ in rank, and then the 2 pi term is not common to all classes.
        dropped = covariance.active.sum() - covariance.ranks
        constants = np.einsum("kj,kj->k", linear, self.means) + covariance.log_determinants
        constants -= dropped * np.log(2 * np.pi)
        return np.broadcast_to(quadratic, (K, d, d)), linear, self.log_priors - constants / 2

    def sample(
        self, n: int, generator: np.random.Generator | np.random.RandomState
    ) -> tuple[Floats, Array]:
        """Return n rows drawn from the model, and their class codes."""
        K, d = self.means.shape
        codes = generator.choice(K, size=n, p=np.exp(self.log_priors))
        X = generator.standard_normal((n, d))
        for m, rows in [(0, slice(None))] if self.is_shared else groups(codes):
            X[rows] = self.covariance.colour(m, X[rows])
        X += self.means[codes]
        return X, codes


class DistanceModel(Runner):
    """The squared distances of a model, without its support or a trial of pruning."""

    def __init__(self, model: GaussianModel) -> None:
        super().__init__(
            model.backend, marginalizes=model.marginalizes, nan_advice=model.nan_advice
        )
        self._model = model

    def plans(self, need: Need, single: bool) -> Iterator[Plan]:
        yield self._model.distance_plan

    @property
    def gap_plans(self) -> GapPlans | None:
        return None if self._model.covariance.has_support else self._model.gap_plans

    def marginal(self, observed: Array) -> Runner:
        return DistanceModel(self._model.marginal(observed))

    def nbytes(self) -> int:
        return self._model.nbytes()


# About how far a tempered deviance has to be behind, for its class to be pruned from a sum.
_NEGLIGIBLE = 40.0
# The log of the largest factor that a distance is given. Far beyond it, one could overflow.
_LARGEST_STRETCH = 20.0
# Taking a larger distance from a Gaussian's deviance would leave its constant off by over 1e-10.
_LARGEST_SUBTRACTED = 1e6


def calibrated(model: GaussianModel, df: float | None, temperature: float = 1.0) -> GaussianModel:
    """Return the model with these tails and this temperature."""
    if df is not None:
        return StudentModel(model, temperature, df)
    return model if temperature == 1 else TemperedModel(model, temperature)


class TemperedModel(GaussianModel):
    """Its plans give the log joint of ``gaussians``, divided by the temperature."""

    df: float | None = None

    def __init__(self, gaussians: GaussianModel, temperature: float) -> None:
        super().__init__(
            gaussians.means,
            gaussians.covariance,
            gaussians.log_priors,
            gaussians.costs,
            marginalizes=gaussians.marginalizes,
            nan_advice=gaussians.nan_advice,
        )
        self.gaussians, self.temperature = gaussians, temperature

    def with_parameters(self, means: Floats, covariance: Covariance) -> GaussianModel:
        moved = self.gaussians.with_parameters(means, covariance)
        return calibrated(moved, self.df, self.temperature)

    def plans(self, need: Need, single: bool) -> Iterator[Plan | None]:
        if need is Need.LABELS and self.costs is None:
            return self._label_plans(single)
        return super().plans(need, single)

    def _label_plans(self, single: bool) -> Iterator[Plan | None]:
        return self.gaussians.plans(Need.LABELS, single)

    def _finished(self, plan: Plan) -> Plan:
        return tempered(super()._finished(plan), self.temperature)

    @cached
    def _density_plan(self) -> Plan:
        plan, margin = self.gaussians._density_plan, _NEGLIGIBLE * (self.temperature - 1)
        if isinstance(form := plan.form, forms.Pruned) and not pays_to_prune(
            self.backend, form.inner, self.covariance.matrices(), form.bias, max(margin, 0)
        ):
            plan = replace(plan, form=form.inner)
        return tempered(plan, self.temperature)

    @cached
    def gap_plans(self) -> GapPlans | None:
        plans, temperature = self._untempered_gap_plans(), self.temperature
        return plans and replace(
            plans, lower=cache(lambda t: tempered(plans.lower(t), temperature))
        )

    def _untempered_gap_plans(self) -> GapPlans | None:
        return self.gaussians.gap_plans

    @property
    def distances(self) -> Runner:
        return self.gaussians.distances

    def to_distances(self, scores: Array, freedom: Array) -> Array:
        """Return the squared distances, over ``freedom`` features, that give these raw scores."""
        return scores * self.temperature


class StudentModel(TemperedModel):
    """The means are the centres of Student-t densities, and the covariances their scales."""

    df: float
    _posterior_plan = None  # Nothing cancels between the classes.

    def __init__(self, gaussians: GaussianModel, temperature: float, df: float) -> None:
        super().__init__(gaussians, temperature)
        self.df = df

    @cached
    def _constants(self) -> tuple[Floats, float]:
        bias, offset = self.gaussians._constants
        bias = bias - 2 * student_constants(self.df, self.covariance.ranks)
        return bias - bias.min(), float(offset - bias.min() / 2)

    @cached
    def _powers(self) -> Floats:
        return np.full(len(self.means), self.df + self.covariance.ranks)

    @cached
    def _density_plan(self) -> Plan:
        plan = self.distance_plan
        return self._finished(replace(plan, form=forms.Student(plan.form, self.df, self._powers)))

    def _label_plans(self, single: bool) -> Iterator[Plan | None]:
        bias = self._constants[0]
        if self.is_shared and not bias[bias < np.inf].any():  # The nearest class wins.
            yield from super()._label_plans(single)
        else:
            yield self._label_screens.first(Need.LABELS, single)

    @cached
    def _label_screens(self) -> Screens:
        """The class of least p log(df + D) + bias has the least (df + D) exp(bias / p).

        That is a Gaussian's deviance, which needs no logarithm and can be pruned.
        """
        plan, possible = self.distance_plan, np.isfinite(self.log_priors)
        exponents = np.where(possible, plan.bias, 0) / self._powers
        suits = not self.covariance.has_support and exponents.max() < _LARGEST_STRETCH
        if not (suits and (form := stretched(plan.form, np.exp(exponents)))):
            return self._density_screens
        bias = np.where(possible, self.df * np.expm1(exponents), np.inf)
        if isinstance(pruned := self.gaussians._density_plan.form, forms.Pruned):
            form = replace(pruned, inner=cast(forms.Triangular, form), bias=bias)
        return self._screens(Plan(form, plan.centre, bias))

    def _untempered_gap_plans(self) -> GapPlans | None:
        plans, active = self.gaussians.gap_plans, self.covariance.active
        return plans and GapPlans(partial(_with_gaps, plans, self.df, active), plans.break_even / 2)

    def to_distances(self, scores: Array, freedom: Array) -> Array:
        return np.asarray(self.df * np.expm1(scores * (self.temperature / (self.df + freedom))))

    def sample(
        self, n: int, generator: np.random.Generator | np.random.RandomState
    ) -> tuple[Floats, Array]:
        X, codes = super().sample(n, generator)
        X -= self.means[codes]
        X *= np.sqrt(self.df / generator.chisquare(self.df, (n, 1)))
        X += self.means[codes]
        return X, codes


def _with_gaps(gaussians: GapPlans, df: float, active: Array, terms: Terms) -> Plan:
    """Return the plan of Student's t for rows with any gaps, from those of the Gaussians."""
    plan = gaussians.lower(Terms.DISTANCES)
    whole = None if terms == Terms.DISTANCES else gaussians.lower(Terms.DENSITIES).form
    constants = -2 * student_constants(df, np.arange(len(active) + 1))
    form = forms.StudentWithGaps(plan.form, whole, df, 1.0 * active, constants, _LARGEST_SUBTRACTED)
    return replace(plan, form=form)


# About how far a component's deviance has to be behind, for it to be pruned.
_BEHIND_LABEL, _BEHIND_SUM = 18.0, 100.0
# Several components of a class run to the end, so narrower rows are quicker in a screen.
_NARROWEST_PRUNED = 64


class MixtureModel(Runner):
    """Class k is the sum of the next ``sizes[k]`` of the ``components``.

    The prior of a component is that of its class, times its weight there.
    """

    def __init__(
        self, components: GaussianModel, sizes: Array, costs: Floats | None = None
    ) -> None:
        super().__init__(
            components.backend,
            marginalizes=components.marginalizes,
            nan_advice=components.nan_advice,
        )
        self.components, self.sizes, self.costs = components, sizes, costs
        self.covariance = components.covariance
        self._plans: dict[Plan, Plan] = {}
        self._pays_to_prune: dict[float, bool] = {}

    def plans(self, need: Need, single: bool) -> Iterator[Plan | None]:
        if need is Need.LABELS and isinstance(self.components, StudentModel):
            need = Need.POSTERIORS  # Its plans for labels keep only the order of the components.
        for plan in filter(None, self.components.plans(need, single)):
            if isinstance(plan.form, Pruned) and not self._prunes(plan.form, need):
                yield self._of_classes(self.components.unpruned_screens.first(need, single))
            else:
                yield self._of_classes(plan)

    def _prunes(self, form: Pruned, need: Need) -> bool:
        """Return whether pruning still pays, when the components that are nearly best add up."""
        if len(form.pooled) < _NARROWEST_PRUNED:
            return False
        margin = _BEHIND_LABEL if need is Need.LABELS and self.costs is None else _BEHIND_SUM
        if margin not in self._pays_to_prune:
            pays = pays_to_prune(
                self.backend, form.inner, self.covariance.matrices(), form.bias, margin
            )
            self._pays_to_prune[margin] = pays
        return self._pays_to_prune[margin]

    @property
    def gap_plans(self) -> GapPlans | None:
        if (theirs := self.components.gap_plans) is None:
            return None
        return GapPlans(lambda terms: self._of_classes(theirs.lower(terms)), theirs.break_even)

    def _of_classes(self, plan: Plan) -> Plan:
        if plan not in self._plans:
            precise = plan.precise and self._of_classes(plan.precise)
            self._plans[plan] = replace(self._fold(plan), precise=precise)
        return self._plans[plan]

    def _fold(self, plan: Plan) -> Plan:
        return folded(plan, self.sizes, self.costs)

    def marginal(self, observed: Array) -> MixtureModel:
        return type(self)(self.components.marginal(observed), self.sizes, self.costs)

    def observed_ranks(self, rows: Floats, owners: Array) -> Array:
        """Return the number of features that count in each row, which is the same for any class."""
        return self.components.observed_ranks(rows, owners)

    def nbytes(self) -> int:
        return self.components.nbytes()

    @cached
    def distances(self) -> Runner:
        """The model whose raw scores are the squared distances to the nearest components."""
        return _Nearest(cast(GaussianModel, self.components.distances), self.sizes)

    def sample(self, n: int, generator: Any) -> tuple[Floats, Array]:
        """Return n rows drawn from the model, and their class codes."""
        X, drawn = self.components.sample(n, generator)
        return X, owners_of(self.sizes)[drawn]


class TemperedMixture(MixtureModel):
    """Its plans give the log joint of ``mixture``, divided by the temperature."""

    def __init__(self, mixture: MixtureModel, temperature: float) -> None:
        super().__init__(mixture.components, mixture.sizes, mixture.costs)
        self.mixture, self.temperature = mixture, temperature

    def plans(self, need: Need, single: bool) -> Iterator[Plan | None]:
        if need is Need.LABELS and self.costs is None:
            return self.mixture.plans(need, single)
        return super().plans(need, single)

    def _prunes(self, form: Pruned, need: Need) -> bool:
        return False  # The search would judge by the odds without the temperature.

    def _fold(self, plan: Plan) -> Plan:
        return folded_and_tempered(plan, self.sizes, self.costs, self.temperature)

    def marginal(self, observed: Array) -> MixtureModel:
        return TemperedMixture(self.mixture.marginal(observed), self.temperature)


class _Nearest(MixtureModel):
    def plans(self, need: Need, single: bool) -> Iterator[Plan]:
        yield self._of_classes(self.components.distance_plan)

    def _fold(self, plan: Plan) -> Plan:
        form = Mixture(plan.form, self.sizes, np.zeros_like(plan.bias), nearest=True)
        return Plan(form, plan.centre, np.zeros(len(self.sizes)))
