"""Several Gaussians for each class, fitted by EM from a k-means start."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar, cast

import numpy as np

from .._engine.backend import Sample
from .._engine.forms import Epilogue, Front, Plan
from .._engine.plans import owners_of, part_of, spans_of
from .._engine.rows import Rows, as_dense, naming_columns
from .._engine.running import Runner
from .._engine.threads import BlasMap
from .._inputs.schema import Schema
from .._stats.arguments import (
    Settings,
    as_generator,
    check_count,
    check_flag,
    check_fraction,
    effective_priors,
)
from .._stats.calibration import Calibration
from .._stats.covariance import FullCovariance
from .._stats.density import Density, Gaussians
from .._stats.estimate import FourthPowers, Wholes, class_means, fourth_powers, total_variances
from .._stats.evidence import Distances, Evidence, Scores
from .._stats.gaps import filled_in, loses_few
from .._stats.mixture import ClassRows, Components, KMeans, affordable, without_empty
from .._stats.moments import Moments, can_reduce, require_room
from .._stats.subspace import NEEDS_WHOLE_ROWS, Remainder, Subspace, features
from .._stats.tuning import DF, Tuning, temperature_for, tuned
from .._support import Array, Floats, cached, class_names, require_memory
from .density import NAN_ADVICE, DensityModel, warn_of_rows_left_out

# So many complete rows, for each component and feature, teach more than filled gaps would.
_AMPLE_ROWS_A_FEATURE = 5
# The arguments that play no part in EM.
_AFTER_EM = ("priors", "costs", "missing", "dtype", "backend", "n_jobs")


_OF_THE_WHOLE_ROW = (Epilogue.RAW, Epilogue.LOG_JOINT, Epilogue.LOG_DENSITY)
_T = TypeVar("_T")


def _on_one_thread(compute: Callable[..., _T], *arguments: Any) -> _T:
    """Keep BLAS to one thread, so that no bit depends on their number."""
    return cast(_T, BlasMap(1)(lambda _: compute(*arguments), [None])[0])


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
    """Its statistics are `Components`. ``classes`` holds the classes' weights and variances.

    With a ``subspace``, both are of the projected rows. ``tuning`` then gives the posteriors.
    """

    estimator = "GaussianMixtureClassifier"
    usual_pooling = 0.1

    classes: Any = None
    n_iter: int = 0
    converged: bool = False
    subspace: Subspace | None = None
    tuning: Tuning | None = None

    @cached
    def settings(self) -> Settings:
        arguments = {**self.arguments, **self.ordered}
        settings = Settings.from_arguments(arguments, self.schema, self.usual_pooling)
        # The target has chosen the directions, and those have one unit.
        return replace(settings, shrinkage_target="spherical") if self.subspace else settings

    @cached
    def _n_directions(self) -> int:
        """The most directions that the arguments ask for, or 0 for the columns as they are."""
        given = self.arguments
        check_fraction("subspace_shrinkage", given["subspace_shrinkage"])
        needs_one = check_flag("warp", given["warp"]) | check_flag("tune", given["tune"])
        if given["subspace"] is None:
            return self.schema.n_features * needs_one
        return check_count("subspace, unless it is None,", given["subspace"])

    def checked(self) -> Self:
        settings = super().checked().settings
        if self._n_directions and settings.missing != "raise":
            raise ValueError(
                "A projected row needs all its cells, so subspace, warp and tune do not go with "
                f"missing={settings.missing!r}. Fit again without them. The search leaves them out "
                "if it is given that argument."
            )
        if self._n_directions and settings.ridge is not None:
            raise ValueError(
                "A number for ridge is in the units of X, which subspace, warp and tune leave "
                "behind. Use ridge='auto', and shrinkage."
            )
        if self.statistics and not can_reduce(
            self.moments.kind, settings.kind, settings.shared_cov
        ):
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
        if not self._n_directions:
            return self.by_em(self.without_gaps(sample))
        return self.along(self.with_directions(self.blank_subspace(sample)), sample)

    def fills_gaps(self, sample: Sample, complete: Sample) -> bool:
        """Return whether it is asked to, or cannot make do with the ``complete`` rows."""
        K = sample.n_classes
        had, has = (np.bincount(s.codes + 1, minlength=K + 1)[1:] for s in (sample, complete))
        wanted = _wanted_sizes(self.arguments["n_components"], self.schema.classes)
        ample = np.minimum(_AMPLE_ROWS_A_FEATURE * wanted * self.schema.n_features, had)
        suffice = loses_few(sample, complete) or (has >= ample).all()
        return self.settings.missing == "em" or not suffice

    def without_gaps(self, sample: Sample) -> Sample:
        """Fill the gaps, or leave out the rows that have any."""
        if (complete := self.complete_rows(sample)) is sample:
            return sample
        gaps = complete.codes != sample.codes
        if self.fills_gaps(sample, complete):
            generator = as_generator(self.arguments["random_state"])
            return filled_in(self.backend, sample, gaps, self.settings, generator)
        if self.warns:
            warn_of_rows_left_out(gaps.sum(), len(gaps))
        return complete

    def blank_subspace(self, sample: Sample) -> Subspace:
        """Return what the directions are found from."""
        return Subspace.of(self.backend, sample, self.arguments["warp"], self.arguments["n_jobs"])

    def with_directions(self, subspace: Subspace) -> Subspace:
        """Return a blank subspace with all its directions."""
        basis = self.arguments["subspace_shrinkage"], self.arguments["shrinkage_target"]
        return _on_one_thread(subspace.with_directions, self.backend, *basis)

    def along(self, directions: Subspace, sample: Sample) -> Self:
        """Return the blank model with the components of the rows along the leading directions."""
        if not len(directions.projection):
            return self.by_em(sample)
        # The warnings of an estimate are about columns, which it does not see.
        kept = directions.leading(self._n_directions)
        Z = features(self.backend, kept.front(kept.projection), sample.X, self.arguments["n_jobs"])
        model = replace(self, subspace=kept, warns=False).by_em(sample._replace(X=Z))
        return _on_one_thread(model._tuned, kept, sample) if self.arguments["tune"] else model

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
        if not self.subspace:
            return fields | {"gaussians": (classes.means, within + between, classes)}
        # Tests along directions that were chosen for their differences would flatter the classes.
        columns, warp, moments, projection = self.subspace
        fields["model"] += f" in {len(projection):,} directions"
        fields["gaussians"] = (
            classes.means,
            within + between,
            "the model is of ranks" if warp else moments,
        )
        variances = columns.stacked_scatter().sum(axis=0) / columns.weights.sum()
        return fields | {"means": columns.means, "_variances": variances}

    # Tuning.

    def _tuned(self, subspace: Subspace, sample: Sample) -> Self:
        """Return the model whose posteriors are tuned, under its priors, to its own rows."""
        (X, codes, weights, _), totals = sample, self.class_weights
        chances = np.r_[self.priors / np.where(totals, totals, 1), 0][codes]
        chances *= 1 if weights is None else weights
        deviations = np.sqrt(total_variances(subspace.moments))
        scales = (deviations > 0) / np.where(deviations > 0, deviations, 1)

        def standardised(rows: Array) -> Floats:
            return subspace.front(None)(as_dense(X[rows])) * scales

        generator = as_generator(self.arguments["random_state"])
        gaussians, projection = self.uncalibrated.gaussians, subspace.projection * deviations
        found = tuned(gaussians, self.sizes, projection, standardised, codes, chances, generator)
        tuning = found._replace(projection=found.projection * scales)
        calibration = Calibration(temperature_for(len(projection)), DF)
        return replace(self, tuning=tuning, calibration=calibration)

    def with_calibration(self, calibration: Calibration) -> Self:
        return super().with_calibration(replace(calibration, df=DF) if self.tuning else calibration)

    @cached
    def deciding(self) -> Density:
        whole = self.uncalibrated
        if not (self.subspace and self.tuning):
            # In a subspace it is a copy, which tells that its distances are not the whole row's.
            return replace(whole, gaussians=replace(whole.gaussians)) if self.subspace else whole
        projection, means, biases, whiteners = self.tuning
        covariance, logs = whole.gaussians.covariance, whole.gaussians.log_priors + biases
        if whiteners is not None:
            roots = np.linalg.inv(whiteners)
            kept = np.broadcast_to(covariance.log_determinants, len(means))
            matrices = roots @ roots.swapaxes(1, 2)
            covariance = FullCovariance(self.backend, matrices, whiteners, covariance.active, kept)
        front = self.subspace.front(projection)
        gaussians = Gaussians(means, covariance, logs - np.logaddexp.reduce(logs), front)
        return replace(whole, gaussians=gaussians)

    # The whole row. The runners see only the subspace, which is all that the posteriors need.

    @cached
    def _front(self) -> Front | None:
        return self.subspace and self.subspace.front(self.subspace.projection)

    @property
    def _nan_advice(self) -> str:
        return NEEDS_WHOLE_ROWS if self.subspace else NAN_ADVICE

    @cached
    def _remainder(self) -> Remainder | None:
        return self.subspace and _on_one_thread(Remainder, self.backend, self.subspace)

    def run(
        self,
        runner: Runner,
        epilogue: Epilogue,
        rows: Rows,
        values: Array | None,
        labels: Array | None,
    ) -> None:
        if self.tuning and epilogue is Epilogue.LOG_JOINT and values is not None:
            # As p(class | x) p(x), it agrees with both the labels and the density.
            super().run(self.untempered, Epilogue.LOG_PROBABILITIES, rows, values, None)
            values += self.values(runner, Epilogue.LOG_DENSITY, rows)[:, None]
            return
        super().run(runner, epilogue, rows, values, labels)
        if values is not None and epilogue in _OF_THE_WHOLE_ROW and (rest := self._remainder):
            added = rest.distances if epilogue is Epilogue.RAW else rest.log_densities
            with naming_columns(self.schema.feature_names), np.errstate(over="ignore"):
                values.T[...] += added(rows, self.arguments["n_jobs"])

    def evidence(self, held_out: Sample) -> Evidence:
        evidence, n_jobs = super().evidence(held_out), self.arguments["n_jobs"]
        if not ((rest := self._remainder) and evidence.distances):
            return evidence
        parts = self._picked(held_out)[0].parts()
        added = np.concatenate([[], *(rest.distances(cells, n_jobs) for _, cells in parts)])
        to_classes, to_all, freedom, costs = evidence.distances
        to_classes = to_classes + added / self.mean_inflations[:, None]
        whole = Distances(to_classes, to_all + added, freedom + rest.rank, costs)
        if self.tuning:  # It keeps the tails that it was tuned with.
            scores = evidence.scores
            scores = Scores.of_log_joint(scores.codes, scores.weights, scores.log_joint(DF))
            evidence = evidence._replace(scores=scores)
        return evidence._replace(distances=whole)

    def _freedom(self, X: Rows, labels: Array) -> Iterator[tuple[slice, Array]]:
        others = self._remainder.rank if self._remainder else 0
        return ((span, freedom + others) for span, freedom in super()._freedom(X, labels))

    def sample(self, n: int, generator: Any) -> tuple[Floats, Array]:
        X, y = super().sample(n, generator)
        return self._remainder.rows(X, generator) if self._remainder else X, y

    @property
    def means(self) -> Floats:
        """The centres (C, d) of the components, in the units of X."""
        means = class_means(self.moments)
        return self._remainder.rows(means) if self._remainder else means

    def covariances(self) -> Floats:
        """Return their covariances (C, d, d), or (1, d, d) if shared, in the units of X."""
        matrices, means = self.covariance_with_room().matrices(), class_means(self.moments)
        if not self._remainder:
            return matrices
        C, d = len(means), self.schema.n_features
        require_memory(16.0 * C * d * d, f"{C:,} matrices of {d:,} x {d:,}", "")
        return self._remainder.covariances(means, matrices)

    # Storage.

    def _to_plain(self) -> dict[str, Any]:
        return {
            "classes": self.classes.to_plain(),
            "components": self.moments.to_plain(),
            "sizes": self.sizes.tolist(),
            "fourth_powers": self.fourth_powers and self.fourth_powers._asdict(),
            "n_iter": self.n_iter,
            "converged": self.converged,
            "subspace": self.subspace and self.subspace.to_plain(),
            "tuning": self.tuning and self.tuning._asdict(),
        }

    @classmethod
    def _from_plain(cls, plain: dict[str, Any], schema: Schema) -> dict[str, Any]:
        sizes = [check_count("A number of components", size) for size in plain["sizes"]]
        subspace, tuning, d = plain["subspace"], plain["tuning"], schema.n_features
        if subspace is not None:
            subspace = Subspace.from_plain(subspace, schema)
            schema = schema._replace(n_features=len(subspace.projection))
            tuning = tuning and Tuning.from_plain(tuning, sum(sizes), schema.n_features, d)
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
            "subspace": subspace,
            "tuning": subspace and tuning,
        }
