"""A fitted mixture: the moments of its components, solved on first use as a Gaussian model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._engine.backend import Backend, Sample
from ..._engine.plans import owners_of
from ..._engine.running import Runner
from ..._inputs.schema import Schema
from ..._stats.arguments import Settings, check_count, check_flag, effective_priors, near_one
from ..._stats.calibration import Calibration
from ..._stats.density import MixtureModel, TemperedMixture, calibrated
from ..._stats.estimate import Wholes
from ..._stats.evidence import Evidence, Scores
from ..._stats.mixture import Components
from ..._stats.moments import Moments
from ..._support import Array, Floats, cached, class_names
from ..gaussian.fit import FourthPowers, GaussianFit
from ..protocols import CalibratableFit


@dataclass
class MixtureFit(CalibratableFit):
    """The components of each class. ``classes`` holds the weights and variances of the classes."""

    backend: Backend
    schema: Schema
    settings: Settings
    classes: Moments
    components: Components
    fourth_powers: FourthPowers | None = None
    n_iter: int = 0
    converged: bool = False
    warns: bool = False

    @cached
    def owners(self) -> Array:
        """The class of each component."""
        return owners_of(self.components.sizes)

    @cached
    def priors(self) -> Floats:
        """The priors of the classes."""
        return effective_priors(self.settings.priors, self.classes.weights)

    @cached
    def weights(self) -> Floats:
        """The share of its class that each component has."""
        weights = self.components.moments.weights
        totals = np.bincount(self.owners, weights)[self.owners]
        return np.divide(weights, totals, out=np.ones_like(weights), where=totals > 0)

    @cached
    def gaussians(self) -> GaussianFit:
        """The fit that has each component as a class."""
        moments, sizes = self.components
        priors = self.priors[self.owners] * self.weights
        within = self.classes.stacked_scatter().sum(axis=0) / self.classes.weights.sum()
        wholes = class_names(self.schema.classes)
        names = [f"component {c} ({wholes[k]})" for c, k in enumerate(self.owners.tolist())]
        return GaussianFit(
            self.backend,
            self.schema._replace(classes=self.schema.classes[self.owners]),
            moments,
            replace(self.settings, priors=priors, costs=None),
            self.fourth_powers,
            warned=not self.warns,
            wholes=Wholes(within, (sizes == 1)[self.owners], names),
        )

    @cached
    def density_model(self) -> MixtureModel:
        """The model for densities and distances."""
        model = calibrated(self.gaussians.solution.model, self.calibration.df)
        costs = None if self.settings.costs is None else near_one(self.settings.costs)
        return MixtureModel(model, self.components.sizes, costs)

    @property
    def decision_model(self) -> MixtureModel:
        """The model for labels and probabilities, before its temperature."""
        return self.density_model

    @cached
    def posterior_model(self) -> MixtureModel:
        """The model for labels and probabilities."""
        model, temperature = self.density_model, self.calibration.temperature
        return model if temperature == 1 else TemperedMixture(model, temperature)

    @property
    def background(self) -> Runner:
        """The model whose raw score is the squared distance to one Gaussian of all the rows."""
        return self.gaussians.background

    def scores(self, held_out: Sample, n_jobs: int | None) -> Scores:
        return self._of_classes(self.gaussians.scores(held_out, n_jobs))

    def evidence(self, held_out: Sample, n_jobs: int | None) -> Evidence:
        scores, _, distances = self.gaussians.evidence(held_out, n_jobs)
        assert distances is not None
        starts = np.cumsum(self.components.sizes) - self.components.sizes
        nearest = np.minimum.reduceat(distances.to_classes, starts)
        distances = distances._replace(to_classes=nearest, costs=self.density_model.costs)
        freedom = distances.freedom[:1]  # The same for every component.
        return Evidence(self._of_classes(scores), self.priors, distances._replace(freedom=freedom))

    def _of_classes(self, scores: Scores) -> Scores:
        return replace(scores, owners=self.owners, n_classes=len(self.priors))

    def to_plain(self) -> dict[str, Any]:
        return {
            "settings": self.settings.to_plain(),
            "classes": self.classes.to_plain(),
            "components": self.components.moments.to_plain(),
            "sizes": self.components.sizes.tolist(),
            "fourth_powers": self.fourth_powers and dict(self.fourth_powers._asdict()),
            "n_iter": self.n_iter,
            "converged": self.converged,
            **self.calibration.to_plain(),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], backend: Backend, schema: Schema) -> Self:
        sizes = [check_count("A number of components", size) for size in plain["sizes"]]
        classes, stored = Moments.from_plain(plain["classes"], schema), plain["components"]
        found = len(sizes), sum(sizes), classes.kind
        if found != (len(schema.classes), len(stored["weights"]), "diagonal"):
            raise ValueError("The stored components do not fit the classes.")
        moments = Moments.from_plain(stored, schema._replace(classes=schema.classes.repeat(sizes)))
        fit = cls(
            backend,
            schema,
            Settings.from_plain(plain["settings"], schema),
            classes,
            Components(moments, np.array(sizes)),
            plain["fourth_powers"] and FourthPowers(**plain["fourth_powers"]),
            check_count("n_iter", plain["n_iter"]),
            check_flag("converged", plain["converged"]),
        )
        _ = fit.gaussians  # Checks the moments against the settings.
        return fit.calibrated(Calibration.from_plain(plain))
