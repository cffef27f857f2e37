"""How a mixture learns: EM from a k-means start."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..._engine.backend import Sample
from ..._engine.forms import Plan
from ..._engine.plans import part_of, spans_of
from ..._stats.arguments import as_generator, check_choice, check_count, effective_priors
from ..._stats.covariance import structure_of
from ..._stats.estimate import fourth_powers
from ..._stats.mixture import ClassRows, KMeans, affordable, without_empty
from ..._stats.moments import Moments, require_room
from ..._support import Array, Floats, cached
from ..gaussian.fit import NAN_ADVICE, FourthPowers
from ..gaussian.recipe import GaussianRecipe
from ..protocols import Recipe
from .fit import MixtureFit

# The arguments of a Gaussian model that a mixture does not offer.
_FIXED = {"spherical": False, "unbiased": False, "singular": "regularize", "rank": None}


def _wanted_sizes(n_components: Any, classes: Array) -> Array:
    """Check ``n_components``, and return it for each class."""
    if not hasattr(n_components, "keys"):
        n_components = dict.fromkeys(classes, n_components)
    given: Mapping[Any, Any] = dict(n_components)
    if lacking := [k for k, label in enumerate(classes) if label not in given]:
        raise ValueError(
            f"n_components has no entry for the classes {classes[lacking[:10]].tolist()}."
        )
    return np.array([min(check_count("n_components", given[label]), 2**31) for label in classes])


def _check_tolerance(tol: Any) -> float:
    if isinstance(tol, bool) or not isinstance(tol, numbers.Real) or not float(tol) >= 0:
        raise ValueError(f"tol must be a number that is not negative, not {tol!r}.")
    return float(tol)


class MixtureRecipe(Recipe):
    """The recipe of `GaussianMixtureClassifier`."""

    @cached
    def _gaussian(self) -> GaussianRecipe:
        check_choice("missing", self.arguments["missing"], "raise", "marginalize")
        return GaussianRecipe({**self.arguments, **_FIXED}, self.backend, self.schema)

    def fit(self, sample: Sample) -> MixtureFit:
        return replace(self.em(self._gaussian.usable(sample)), warns=True).solved()

    def em(self, sample: Sample) -> MixtureFit:
        """Return the fit of a sample that leaves out its rows with gaps. It gives no warning."""
        arguments, settings = self.arguments, self._gaussian.settings
        wanted = _wanted_sizes(arguments["n_components"], self.schema.classes)
        max_iter = check_count("max_iter", arguments["max_iter"])
        tol, generator = _check_tolerance(arguments["tol"]), as_generator(arguments["random_state"])
        kind = structure_of(settings).scatter_kind

        classes = Moments.of(self.backend, sample, "diagonal", NAN_ADVICE)
        effective_priors(settings.priors, classes.weights)  # Raises if there is nothing to fit.
        sizes = affordable(wanted, classes)
        require_room(kind, int(sizes.sum()), classes.n_features)
        rows = ClassRows(self.backend, sample, classes)
        start = KMeans(rows, sizes, generator)
        fit, _ = self._step(rows, start.plans(), start.centres)

        n_iter, likelihood, change = 0, -math.inf, math.inf
        while n_iter < max_iter and not abs(change) < tol:
            model, before = fit.gaussians.density_model, likelihood
            plans = [part_of(model.distance_plan, span) for span in spans_of(fit.components.sizes)]
            fit, likelihood = self._step(rows, plans, model.means)
            n_iter, change = n_iter + 1, likelihood - before
        converged = bool(abs(change) < tol)
        return replace(fit, settings=settings, n_iter=n_iter, converged=converged)

    def refit(self) -> MixtureFit:
        """Return the components of the fit ``before``, with these priors, costs and missing."""
        new, fit = self._gaussian.settings, cast(MixtureFit, self.before)
        settings = replace(fit.settings, priors=new.priors, costs=new.costs, missing=new.missing)
        return replace(
            fit, backend=self.backend, schema=self.schema, settings=settings, warns=False
        )

    def _step(
        self, rows: ClassRows, plans: Sequence[Plan], anchors: Floats
    ) -> tuple[MixtureFit, float]:
        """Return the fit that follows from these plans, and their mean log likelihood."""
        settings = replace(self._gaussian.settings, priors=None)  # A class of prior 0 learns too.
        shared, deviance = rows.share(plans, anchors, structure_of(settings).scatter_kind)
        (components, kept), fourth = without_empty(shared), None
        if settings.shrinkage == "ledoit_wolf":
            case = settings.shared_cov, settings.shrinkage_target
            parts = rows.repeated(plans)
            sums = np.sum([fourth_powers(self.backend, p, shared.moments, *case) for p in parts], 0)
            fourth = FourthPowers(sums if settings.shared_cov else sums[kept], *case)
        fit = MixtureFit(self.backend, self.schema, settings, rows.classes, components, fourth)
        return fit, plans[0].offset - deviance / 2
