"""Several Gaussians for each class, fitted by EM from a k-means start."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._engine.backend import Sample
from .._engine.forms import Plan
from .._engine.plans import owners_of, part_of, spans_of
from .._inputs.schema import Schema
from .._stats.arguments import as_generator, check_choice, check_count, check_flag, effective_priors
from .._stats.estimate import FourthPowers, Wholes, fourth_powers
from .._stats.gaps import filled_in, loses_few
from .._stats.mixture import ClassRows, Components, KMeans, affordable, without_empty
from .._stats.moments import Moments, can_reduce, require_room
from .._support import Array, Floats, cached, class_names
from .density import NAN_ADVICE, DensityModel, warn_of_rows_left_out

# So many complete rows, for each component and feature, teach more than filled gaps would.
_AMPLE_ROWS_A_FEATURE = 5
# The arguments that play no part in EM.
_AFTER_EM = ("priors", "costs", "missing", "dtype", "backend", "n_jobs")


def _wanted_sizes(n_components: Any, classes: Array) -> Array:
    """Check ``n_components``, and return it for each class."""
    is_mapping = hasattr(n_components, "keys")
    given = dict(n_components) if is_mapping else dict.fromkeys(classes, n_components)
    if lacking := [k for k, label in enumerate(classes) if label not in given]:
        raise ValueError(
            f"n_components has no entry for the classes {classes[lacking[:10]].tolist()}."
        )
    return np.array([min(check_count("n_components", given[label]), 2**31) for label in classes])


def _check_tolerance(tol: Any) -> float:
    if isinstance(tol, bool) or not isinstance(tol, numbers.Real) or not float(tol) >= 0:
        raise ValueError(f"tol must be a number that is not negative, not {tol!r}.")
    return float(tol)


@dataclass(frozen=True, eq=False, repr=False)
class MixtureModel(DensityModel):
    """Its statistics are `Components`. ``classes`` holds the classes' weights and variances."""

    estimator = "GaussianMixtureClassifier"
    usual_pooling = 0.1

    classes: Any = None
    n_iter: int = 0
    converged: bool = False

    def checked(self) -> Self:
        check_choice("missing", self.arguments["missing"], "raise", "marginalize")
        settings = super().checked().settings
        kind = settings.kind
        if self.statistics and not can_reduce(self.moments.kind, kind, settings.shared_cov):
            raise ValueError("The stored components do not fit the covariance structure.")
        return self

    def with_params(self, **changes: Any) -> Self:
        if others := [name for name in changes if name not in _AFTER_EM]:
            raise ValueError(
                f"A mixture's refit takes only {', '.join(_AFTER_EM)}, not {others}. Its other "
                "arguments shape the components, so call fit again."
            )
        return super().with_params(**changes)

    @property
    def class_weights(self) -> Floats:
        return np.asarray(self.classes.weights)

    @property
    def moments(self) -> Moments:
        return self.statistics.moments

    @property
    def sizes(self) -> Array:
        return np.asarray(self.statistics.sizes)

    @cached
    def owners(self) -> Array:
        """The class of each component."""
        return owners_of(self.sizes)

    @cached
    def weights(self) -> Floats:
        """The share of its class that each component has."""
        weights = self.moments.weights
        totals = np.bincount(self.owners, weights)[self.owners]
        return np.divide(weights, totals, out=np.ones_like(weights), where=totals > 0)

    @property
    def _shares(self) -> Floats:
        return np.asarray(self.priors[self.owners] * self.weights)

    @property
    def _wholes(self) -> Wholes:
        within = self.classes.stacked_scatter().sum(axis=0) / self.classes.weights.sum()
        wholes = class_names(self.schema.classes)
        names = [f"component {c} ({wholes[k]})" for c, k in enumerate(self.owners.tolist())]
        return Wholes(within, (self.sizes == 1)[self.owners], names)

    # EM.

    def fitted(self, sample: Sample) -> Self:
        return self.by_em(self._without_gaps(sample))

    def _without_gaps(self, sample: Sample) -> Sample:
        """Leave out the rows with gaps if the others suffice, and otherwise fill the gaps."""
        if (complete := self.complete_rows(sample)) is sample:
            return sample
        gaps, K = complete.codes != sample.codes, sample.n_classes
        had, has = (np.bincount(s.codes + 1, minlength=K + 1)[1:] for s in (sample, complete))
        wanted = _wanted_sizes(self.arguments["n_components"], self.schema.classes)
        ample = _AMPLE_ROWS_A_FEATURE * wanted * self.schema.n_features
        if not (loses_few(sample, complete) or (has >= np.minimum(ample, had)).all()):
            generator = as_generator(self.arguments["random_state"])
            return filled_in(self.backend, sample, gaps, self.settings, generator)
        if self.warns:
            warn_of_rows_left_out(gaps.sum(), had.sum())
        return complete

    def by_em(self, sample: Sample) -> Self:
        """Return the blank model with the components of a sample that has left out its gaps."""
        arguments = self.arguments
        wanted = _wanted_sizes(arguments["n_components"], self.schema.classes)
        max_iter = check_count("max_iter", arguments["max_iter"])
        tol, generator = _check_tolerance(arguments["tol"]), as_generator(arguments["random_state"])
        classes = Moments.of(self.backend, sample, "diagonal", NAN_ADVICE)
        effective_priors(self.given["priors"], classes.weights)  # Raises if no row is left.
        sizes = affordable(wanted, classes)
        require_room(self.settings.kind, int(sizes.sum()), classes.n_features)

        rows = ClassRows(self.backend, sample, classes)
        start = KMeans(rows, sizes, generator)
        # A class of prior 0 learns too.
        ordered = {**self._in_order(), "priors": None, "costs": None}
        model = replace(self, classes=classes, ordered=ordered, warns=False)
        model, _ = model._step(rows, start.plans(), start.centres)
        n_iter, likelihood, change = 0, -math.inf, math.inf
        while n_iter < max_iter and not abs(change) < tol:
            gaussians, before = model.uncalibrated.gaussians, likelihood
            plans = [part_of(gaussians.distance_plan, span) for span in spans_of(model.sizes)]
            model, likelihood = model._step(rows, plans, gaussians.means)
            n_iter, change = n_iter + 1, likelihood - before
        converged = bool(abs(change) < tol)
        return replace(
            model, ordered=self.ordered, warns=self.warns, n_iter=n_iter, converged=converged
        )

    def _step(self, rows: ClassRows, plans: Sequence[Plan], anchors: Floats) -> tuple[Self, float]:
        """Return the model that follows from these plans, and their mean log likelihood."""
        settings = self.settings
        shared, deviance = rows.share(plans, anchors, settings.kind)
        (components, kept), fourth = without_empty(shared), None
        if settings.shrinkage == "ledoit_wolf":
            case = settings.shared_cov, settings.shrinkage_target
            parts = rows.repeated(plans)
            sums = np.sum([fourth_powers(self.backend, p, shared.moments, *case) for p in parts], 0)
            fourth = FourthPowers(sums if settings.shared_cov else sums[kept], *case)
        model = replace(self, statistics=components, fourth_powers=fourth)
        return model, plans[0].offset - deviance / 2

    def _description(self) -> dict[str, Any]:
        """Describe whole classes, each as the Gaussian with its mixture's mean and covariance."""
        fields, moments, classes = super()._description(), self.moments, self.classes
        fields["model"] += f" and {len(self.owners):,} components"
        spans, used = list(spans_of(self.sizes)), self._covariances
        used = np.broadcast_to(used, (len(self.owners), *used.shape[1:]))
        steps = (moments.means - classes.means[self.owners]) * np.sqrt(self.weights)[:, None]
        square = "ci,cj->ij" if used.ndim == 3 else "cj,cj->j"
        between = np.array([np.einsum(square, steps[span], steps[span]) for span in spans])
        within = [np.einsum("c,c...->...", self.weights[span], used[span]) for span in spans]
        if moments.kind != "diagonal":
            scatter, more = moments.stacked_scatter(), between * classes.weights[:, None, None]
            if moments.kind == "full":
                scatter = np.add.reduceat(scatter, [span.start for span in spans]) + more
            else:
                scatter = scatter + more.sum(axis=0)
            classes = replace(classes, kind=moments.kind, scatter=scatter)
        return fields | {"gaussians": (classes.means, within + between, classes)}

    # Storage.

    def _to_plain(self) -> dict[str, Any]:
        return {
            "classes": self.classes.to_plain(),
            "components": self.moments.to_plain(),
            "sizes": self.sizes.tolist(),
            "fourth_powers": self.fourth_powers and self.fourth_powers._asdict(),
            "n_iter": self.n_iter,
            "converged": self.converged,
        }

    @classmethod
    def _from_plain(cls, plain: dict[str, Any], schema: Schema) -> dict[str, Any]:
        sizes = [check_count("A number of components", size) for size in plain["sizes"]]
        classes, stored = Moments.from_plain(plain["classes"], schema), plain["components"]
        found = len(sizes), sum(sizes), classes.kind
        if found != (len(schema.classes), len(stored["weights"]), "diagonal"):
            raise ValueError("The stored components do not fit the classes.")
        moments = Moments.from_plain(stored, schema._replace(classes=schema.classes.repeat(sizes)))
        return {
            "statistics": Components(moments, np.array(sizes)),
            "classes": classes,
            "fourth_powers": plain["fourth_powers"] and FourthPowers(**plain["fourth_powers"]),
            "n_iter": check_count("n_iter", plain["n_iter"]),
            "converged": check_flag("converged", plain["converged"]),
        }
