"""What the models of counts share: scikit-learn's arguments, and what is stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._engine.backend import Backend
from ..._inputs.schema import Schema
from ..._stats.arguments import as_numbers, log_of, warn_of_ignored_labels
from ..._stats.counts import Counts
from ..._stats.moments import require_stored
from ..._support import Floats, cached, warn
from ..protocols import Fit, StreamingRecipe

_LEAST_UNFORCED_ALPHA = 1e-10


@dataclass
class DiscreteFit(Fit):
    """Counts, their smoothing, and the priors."""

    backend: Backend
    statistics: Counts
    alpha: Floats  # (d,)
    priors: Floats  # (K,), which need not sum to 1

    @property
    def counts(self) -> Counts:
        """The counts of all the rows so far."""
        return self.statistics

    @cached
    def log_priors(self) -> Floats:
        """The logarithms of the priors."""
        return log_of(self.priors)

    def to_plain(self) -> dict[str, Any]:
        return {"counts": dict(vars(self.counts)), "alpha": self.alpha, "priors": self.priors}

    @classmethod
    def from_plain(cls, plain: dict[str, Any], backend: Backend, schema: Schema) -> Self:
        plain = dict(plain)
        require_stored(plain["alpha"], (schema.n_features,))
        require_stored(plain["priors"], schema.classes.shape)
        return cls(backend, Counts.from_plain(plain.pop("counts"), schema), **plain)


class DiscreteRecipe(StreamingRecipe):
    """Programs match on scikit-learn's messages, so their key words are kept."""

    fixes_classes = has_text_dtype = True

    def _fields(self, counts: Counts) -> tuple[Backend, Counts, Floats, Floats]:
        """Return the fields of a `DiscreteFit`."""
        return self.backend, counts, self._checked_alpha(), self._checked_priors(counts.weights)

    def _checked_alpha(self) -> Floats:
        d = self.schema.n_features
        alpha = as_numbers(self.arguments["alpha"], "alpha")
        if alpha.shape not in ((), (d,)):
            raise ValueError(
                "When alpha is an array, it should contains `n_features`. "
                f"Got {alpha.size} elements instead of {d}."
            )
        warn_of_ignored_labels(self.arguments["alpha"], "alpha", self.schema.feature_names)
        if alpha.min() < 0:
            raise ValueError("All values in alpha must be greater than 0, or equal to it.")
        if not self.arguments["force_alpha"] and alpha.min() < _LEAST_UNFORCED_ALPHA:
            warn(
                "alpha too small will result in numeric errors, setting alpha = "
                f"{_LEAST_UNFORCED_ALPHA:.1e}. With force_alpha=True it is used as it is."
            )
            alpha = np.maximum(alpha, _LEAST_UNFORCED_ALPHA)
        return np.full(d, alpha)

    def _checked_priors(self, weights: Floats) -> Floats:
        if self.arguments["class_prior"] is None:
            shares = weights if self.arguments["fit_prior"] else np.ones_like(weights)
            return np.asarray(shares / shares.sum())
        priors = as_numbers(self.arguments["class_prior"], "class_prior")
        if priors.shape != weights.shape:
            raise ValueError("Number of priors must match number of classes.")
        warn_of_ignored_labels(self.arguments["class_prior"], "class_prior", self.schema.classes)
        if priors.min() < 0 or not priors.any():
            raise ValueError("class_prior must not be negative, nor zero for every class.")
        return priors
