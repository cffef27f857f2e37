"""The solved density of each class, and its lowering to plans.

`Gaussians` are the parameters. A `Density` says which class owns each Gaussian, and gives them
their tails and their temperature. All Gaussian models and mixtures are scored through it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, cast

import numpy as np

from .._engine import forms
from .._engine.forms import Front, Need, Plan, Terms
from .._engine.plans import behind, folded_and_tempered, linear_plan, owners_of, stretched, tempered
from .._engine.pruning import Trial
from .._engine.running import GapPlans, LinearScores, Runner
from .._engine.screens import Screens
from .._support import Array, Floats, cached, groups
from .covariance import Covariance, FullCovariance, median_point, origin_of_distances

# Beyond this size of a whitened mean, measured from the centre, linear scores in float64 lose more
# than about 1e-8 of a log-probability.
_FARTHEST_LINEAR = 1e4
# Pruning may take this share of the time of dense scoring, by its own rough estimate. In place of
# float64 it may take more: that is twice as slow, and is what pruning falls back on.
_CLEARLY_QUICKER, _UNSCREENED = 0.9, 2.5
# The log of the largest factor that a distance is given. Far beyond it, one could overflow.
_LARGEST_STRETCH = 20.0
# Taking a larger distance from a Gaussian's deviance would leave its constant off by over 1e-10.
_LARGEST_SUBTRACTED = 1e6


def student_constants(df: float, freedom: Array) -> Floats:
    """Return the log density of Student's t at its centre, less that of the Gaussian."""
    distinct, positions = np.unique(freedom, return_inverse=True)
    gammas = np.array([math.lgamma((df + q) / 2) - math.lgamma(df / 2) for q in distinct.tolist()])
    return np.asarray((gammas - distinct / 2 * math.log(df / 2))[positions].reshape(freedom.shape))


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Means (C, d), their factored covariance, and the log of each one's prior (C,).

    With a ``front``, they are Gaussians of what that makes of a row.
    """

    means: Floats
    covariance: Covariance
    log_priors: Floats
    front: Front | None = None

    @property
    def is_shared(self) -> bool:
        """Whether one covariance serves them all."""
        return len(self.covariance.variances) == 1

    @cached
    def centre(self) -> Floats:
        """A point among them."""
        return median_point(self.means)

    @cached
    def overall_mean(self) -> Floats:
        """Their means, averaged by the priors."""
        offsets = self.means - self.centre
        return np.asarray(self.centre + np.einsum("k,kj->j", np.exp(self.log_priors), offsets))

    @cached
    def spread(self) -> Floats:
        """How far typical rows lie from the centre. A few wide or remote classes count little."""
        with np.errstate(over="ignore"):
            sizes = np.hypot(np.sqrt(self.covariance.variances), self.means - self.centre)
            return np.asarray(np.minimum(sizes.mean(axis=0), 2 * median_point(sizes)))

    def marginal(self, observed: Array) -> Gaussians:
        """Return the Gaussians of the observed features alone."""
        return Gaussians(self.means * observed, self.covariance.marginal(observed), self.log_priors)

    # The linear terms of a shared covariance.

    @cached
    def centred_terms(self) -> tuple[Floats, Floats]:
        """The slopes S^-1 (m - c), and the intercepts, of each log joint about the centre c."""
        offsets = self.means - self.centre
        slopes = self.covariance.solve(0, offsets)
        return slopes, self.log_priors - np.einsum("kj,kj->k", slopes, offsets) / 2

    @cached
    def is_linear(self) -> bool:
        """Whether linear scores give the posteriors precisely enough."""
        if not self.is_shared:
            return False
        squares = np.einsum("kj,kj->k", self.centred_terms[0], self.means - self.centre)
        return bool(squares.max() < _FARTHEST_LINEAR**2)

    # Their float64 plans, whatever the covariance's support.

    @cached
    def constants(self) -> tuple[Floats, float]:
        """A plan's bias, whose least entry is 0, and the offset that makes up for that."""
        bias = self.covariance.log_determinants + self.covariance.ranks * np.log(2 * np.pi)
        bias = bias - 2 * self.log_priors
        return bias - bias.min(), float(-bias.min() / 2)

    @cached
    def distance_plan(self) -> Plan:
        """The plan whose form is the squared distance."""
        centre, subtract_first = origin_of_distances(self.covariance, self.means)
        form = self.covariance.distance_form(self.means - centre, subtract_first)
        return Plan(form, centre, *self.constants)

    @cached
    def pruning_trial(self) -> Trial | None:
        """What tells whether to prune the `distance_plan`, if that can be done."""
        return self.covariance.pruning_trial(self.distance_plan.form, self.distance_plan.bias)

    @cached
    def posterior_plan(self) -> Plan | None:
        """A cheaper plan, without what is common to them all, if there is one."""
        if not self.is_shared:
            return self.covariance.posterior_plan(self.means, self.centre, self.constants[0])
        if self.is_linear:
            return linear_plan(*self.centred_terms, self.centre, relative=True)
        return None

    @cached
    def gap_plans(self) -> GapPlans | None:
        """The plans for rows with any gaps, if the covariance has forms for them."""
        covariance, means, bias = self.covariance, self.means, -2 * self.log_priors
        zero, centre = np.zeros(means.shape[1]), self.centre if self.is_linear else None

        @cache
        def lower(terms: Terms) -> Plan:
            origin = centre if terms < Terms.DISTANCES else zero
            if origin is None:
                return lower(Terms.DENSITIES)
            return Plan(covariance.gap_form(means - origin, terms), origin, bias)

        break_even = covariance.gap_break_even(len(means))
        return GapPlans(lower, break_even) if break_even else None

    def discriminants(self) -> tuple[Floats, Floats, Floats]:
        """Return (W, w, w0) of each one's discriminant ``x' W x + w' x + w0``."""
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

    def sample(self, n: int, generator: Any, df: float | None = None) -> tuple[Floats, Array]:
        """Return n rows, with Student's tails if there is a ``df``, and the Gaussian of each."""
        count, d = self.means.shape
        drawn = generator.choice(count, size=n, p=np.exp(self.log_priors))
        X = generator.standard_normal((n, d))
        for m, rows in [(0, slice(None))] if self.is_shared else groups(drawn):
            X[rows] = self.covariance.colour(m, X[rows])
        if df is not None:
            X *= np.sqrt(df / generator.chisquare(df, (n, 1)))
        X += self.means[drawn]
        return X, drawn


@dataclass(eq=False)
class Density(Runner):
    """Its plans give each class's log joint, divided by the ``temperature``.

    Class k is the sum of the next ``sizes[k]`` Gaussians, or without sizes the k-th alone. With a
    ``df``, they are the centres and scales of Student-t densities.
    """

    gaussians: Gaussians
    sizes: Array | None = None
    costs: Floats | None = None
    df: float | None = None
    temperature: float = 1.0
    marginalizes: bool = False
    nan_advice: str = ""
    _made: dict[Any, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        backend, advice = self.gaussians.covariance.backend, self.nan_advice
        super().__init__(backend, marginalizes=self.marginalizes, nan_advice=advice)

    @cached
    def owners(self) -> Array:
        """The class of each Gaussian."""
        return np.arange(len(self.gaussians.means)) if self.sizes is None else owners_of(self.sizes)

    def _once(self, make: Callable[[Any], Any], source: Any) -> Any:
        """Return ``make(source)``, the same each time, so that each plan is packed once."""
        key = make.__name__, source
        return self._made.get(key) or self._made.setdefault(key, make(source))

    # Lowering: choose the form, finish it, screen it, and add up the Gaussians of each class.

    def plan(self, need: Need, single: bool) -> Plan:
        needs_order = need is Need.LABELS and self.costs is None
        if needs_order and self.temperature != 1:
            return self._untempered.plan(need, single)
        plan = self._once(self._finished, self._quickest(need, needs_order))
        trial = None if self.gaussians.is_shared else self.gaussians.pruning_trial
        # Pruning's estimated time, as a share of that of dense scoring.
        time = trial.time(self._pruned, need, single, needs_order) if trial else math.inf
        if single and time > _CLEARLY_QUICKER:
            plan = self._once(self._screens, plan).first(need, single)
        # Labels have the same plan behind them in any batch, whether or not it is screened.
        if time <= _CLEARLY_QUICKER * (1 if plan.single or need is Need.LABELS else _UNSCREENED):
            plan = self._once(self._finished, self._pruned_plan)
        plan = plan if self.sizes is None else self._once(self._folded, plan)
        return self._once(self._behind_front, plan)

    def _behind_front(self, plan: Plan) -> Plan:
        return plan if self.gaussians.front is None else behind(self.gaussians.front, plan)

    @cached
    def _untempered(self) -> Density:
        return replace(self, temperature=1.0)

    def _quickest(self, need: Need, needs_order: bool) -> Plan:
        """Return a dense float64 plan of the Gaussians. ``needs_order`` if only the best counts."""
        gaussians, ranks_them = self.gaussians, needs_order and self.sizes is None
        if self.df is not None and not (ranks_them and self._nearest_wins):
            return (ranks_them and self._student_order) or self._student
        return (need is not Need.DENSITY and gaussians.posterior_plan) or gaussians.distance_plan

    @cached
    def _pruned(self) -> forms.Pruned:
        plan, trial = self.gaussians.distance_plan, cast(Trial, self.gaussians.pruning_trial)
        inner = cast(forms.Triangular, plan.form)
        form = forms.Pruned(inner, trial.pooled, plan.bias, self.owners, self.temperature)
        if self.df is None:
            return form
        power = cast(forms.Student, self._student.form).powers[0]
        return replace(form, bias=self._student.bias, df=self.df, power=power)

    @cached
    def _pruned_plan(self) -> Plan:
        if self.df is None:
            return replace(self.gaussians.distance_plan, form=self._pruned)
        student = cast(forms.Student, self._student.form)
        return replace(self._student, form=replace(student, inner=self._pruned))

    def _finished(self, plan: Plan) -> Plan:
        gaussians = self.gaussians
        offsets, possible = gaussians.means - plan.centre, np.isfinite(gaussians.log_priors)
        plan = replace(plan, form=gaussians.covariance.within_support(plan.form, offsets, possible))
        return self._of_classes(plan) if self.sizes is None else plan

    def _screens(self, plan: Plan) -> Screens:
        # No reference leads back here, so the memory is freed as soon as the model is dropped.
        gaussians, df = self.gaussians, self.df

        def draw(n: int, generator: np.random.Generator) -> Floats:
            return gaussians.sample(n, generator, df)[0]

        centre, spread = gaussians.centre, gaussians.spread
        return Screens(self.backend, plan, centre, spread, draw, has_classes=self.sizes is None)

    def _folded(self, plan: Plan) -> Plan:
        precise = plan.precise and self._once(self._folded, plan.precise)
        return replace(self._of_classes(plan), precise=precise)

    def _of_classes(self, plan: Plan) -> Plan:
        if self.sizes is None:
            return tempered(replace(plan, costs=self.costs), self.temperature)
        return folded_and_tempered(plan, self.sizes, self.costs, self.temperature)

    # Student's t.

    @cached
    def _student(self) -> Plan:
        plan, ranks, df = self.gaussians.distance_plan, self.gaussians.covariance.ranks, self.df
        assert df is not None
        bias = plan.bias - 2 * student_constants(df, ranks)
        form = forms.Student(plan.form, df, np.full(len(bias), df + ranks))
        return Plan(form, plan.centre, bias - bias.min(), float(plan.offset - bias.min() / 2))

    @property
    def _nearest_wins(self) -> bool:
        bias = self.gaussians.constants[0]
        return self.gaussians.is_shared and not bias[bias < np.inf].any()

    @cached
    def _student_order(self) -> Plan | None:
        """The class of least p log(df + D) + bias has the least (df + D) exp(bias / p).

        That is a Gaussian's deviance, which needs no logarithm.
        """
        plan, student = self._student, cast(forms.Student, self._student.form)
        possible = np.isfinite(plan.bias)
        exponents = np.where(possible, plan.bias, 0) / student.powers
        suits = not self.gaussians.covariance.has_support and exponents.max() < _LARGEST_STRETCH
        if not (suits and (form := stretched(student.inner, np.exp(exponents)))):
            return None
        bias = np.where(possible, student.df * np.expm1(exponents), np.inf)
        return Plan(form, plan.centre, bias)

    def to_distances(self, raw: Array, freedom: Array) -> Array:
        """Return the squared distances, over ``freedom`` features, that give these raw scores."""
        if self.df is None:
            return raw * self.temperature
        return np.asarray(self.df * np.expm1(raw * (self.temperature / (self.df + freedom))))

    # Missing features.

    def marginal(self, observed: Array) -> Density:
        return replace(self, gaussians=self.gaussians.marginal(observed))

    def nbytes(self) -> int:
        return 4 * (self.gaussians.means.nbytes + self.gaussians.covariance.nbytes)

    @cached
    def gap_plans(self) -> GapPlans | None:
        if (plans := self.gaussians.gap_plans) is None:
            return None
        if self.df is not None:
            lower = partial(_student_with_gaps, plans, self.df, self.gaussians.covariance.active)
            plans = GapPlans(lower, plans.break_even / 2)
        of_classes = cache(replace(self)._of_classes)  # A copy's, so that nothing leads back here.

        def lower_classes(terms: Terms) -> Plan:
            plan = of_classes(plans.lower(terms))
            is_raw = terms == Terms.DISTANCES
            return replace(plan, form=forms.nearest_of(plan.form)) if is_raw else plan

        return replace(plans, lower=cache(lower_classes))

    def observed_ranks(self, rows: Floats, owners: Array) -> Array:
        """Return the rank of each row's covariance ``owners`` over the features that it has."""
        gaps, covariance = np.isnan(rows), self.gaussians.covariance
        if not covariance.has_support:
            return np.asarray((~gaps & covariance.active).sum(axis=1))
        patterns, kinds = np.unique(gaps, axis=0, return_inverse=True)  # Some may be redundant.
        marginals = (cast(Density, self._cached_marginal(each)) for each in patterns)
        return np.array([m.gaussians.covariance.ranks for m in marginals])[kinds.ravel(), owners]

    @cached
    def discriminant_scores(self) -> LinearScores:
        """The log joint of shared Gaussians, less that of one at their overall mean."""
        gaussians, copy = self.gaussians, replace(self)
        (slopes, intercepts), priors = gaussians.centred_terms, np.exp(gaussians.log_priors)
        common, mean = np.einsum("k,kj->j", priors, slopes), gaussians.overall_mean
        offsets, bias = gaussians.means - mean, -2 * gaussians.log_priors
        return LinearScores(
            self.backend,
            slopes - common,
            intercepts + np.einsum("j,j", common, mean - gaussians.centre) / 2,
            gaussians.centre,
            gaussians.spread,
            (lambda seen: copy.marginal(seen).discriminant_scores) if self.marginalizes else None,
            self.nan_advice,
            _linear_gap_plans(gaussians.covariance, offsets, mean, bias),
        )


def _student_with_gaps(gaussians: GapPlans, df: float, active: Array, terms: Terms) -> Plan:
    """Return the plan of Student's t for rows with any gaps, from those of the Gaussians."""
    plan = gaussians.lower(Terms.DISTANCES)
    whole = None if terms == Terms.DISTANCES else gaussians.lower(Terms.DENSITIES).form
    constants = -2 * student_constants(df, np.arange(len(active) + 1))
    form = forms.StudentWithGaps(plan.form, whole, df, 1.0 * active, constants, _LARGEST_SUBTRACTED)
    return replace(plan, form=form)


class Nearness(Density):
    """Its raw scores are the squared distances to each class's nearest Gaussian.

    They heed no support, no tails and no temperature.
    """

    @classmethod
    def of(cls, density: Density) -> Nearness:
        """Return the distances of a density."""
        marginalizes, advice = density.marginalizes, density.nan_advice
        return cls(density.gaussians, density.sizes, marginalizes=marginalizes, nan_advice=advice)

    def plan(self, need: Need, single: bool) -> Plan:
        plan = self.gaussians.distance_plan
        if self.sizes is not None:
            plan = self._once(self._of_classes, plan)
        elif single:
            plan = self._once(self._screens, plan).first(need, single)
        return self._once(self._behind_front, plan)

    def _of_classes(self, plan: Plan) -> Plan:
        if self.sizes is None:
            return plan
        form = forms.Mixture(plan.form, self.sizes, np.zeros_like(plan.bias), nearest=True)
        return Plan(form, plan.centre, np.zeros(len(self.sizes)))


class Fisher:
    """The directions V (r, d) that best separate shared Gaussians, with V S V' = I.

    r is the least of ``rank``, K - 1 and the dimension of the covariance.
    """

    def __init__(self, density: Density, n_classes: int, rank: int | None) -> None:
        self._density, gaussians = density, density.gaussians
        priors, means = np.exp(gaussians.log_priors), gaussians.means
        self.centre = gaussians.overall_mean
        whitener = cast(FullCovariance, gaussians.covariance).whiteners[0]
        whitener = whitener[whitener.any(axis=1)]
        whitened = (means - self.centre) @ whitener.T
        _, lengths, axes = np.linalg.svd(whitened * np.sqrt(priors)[:, None], full_matrices=False)
        r = min(n_classes - 1, len(whitener), rank or n_classes)
        directions = axes[:r] @ whitener
        largest = directions[np.arange(r), np.abs(directions).argmax(axis=1)]
        self.directions: Floats = directions * np.sign(largest)[:, None]
        variances = lengths**2
        self.explained_variance_ratio: Floats = variances[:r] / (variances.sum() or 1.0)

    @cached
    def _loadings(self) -> Floats:
        """V S: the covariances between the scores and the features."""
        return np.asarray(self.directions @ self._density.gaussians.covariance.matrices()[0])

    @cached
    def scores(self) -> LinearScores:
        """The runner whose log joint is the Fisher scores. There has to be a direction."""
        covariance, gap_plans = self._density.gaussians.covariance, None
        if self._density.marginalizes:
            bias = np.zeros(len(self.directions))
            gap_plans = _linear_gap_plans(
                covariance, self._loadings, self.centre, bias, Terms.PRODUCTS
            )
        return self._projection(self.directions, covariance, gap_plans)

    def _projection(
        self, directions: Floats, covariance: Covariance, gap_plans: GapPlans | None = None
    ) -> LinearScores:
        def marginal(observed: Array) -> LinearScores:
            # The scores of the row whose gaps hold their regression on the observed features.
            part = covariance.marginal(observed)
            return self._projection(part.solve(0, self._loadings), part)

        return LinearScores(
            covariance.backend,
            directions,
            np.zeros(len(directions)),
            self.centre,
            self._density.gaussians.spread,
            marginal if self._density.marginalizes else None,
            self._density.nan_advice,
            gap_plans,
        )

    def reduced(self) -> Gaussians:
        """Return the Gaussians with their means moved into the span of the directions."""
        gaussians = self._density.gaussians
        scores = (gaussians.means - self.centre) @ self.directions.T
        return replace(gaussians, means=self.centre + scores @ self._loadings)


def _linear_gap_plans(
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
