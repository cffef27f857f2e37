"""What a family of models supplies, so that one life cycle can train, store and score them all."""

from __future__ import annotations

import abc
import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from .._engine.backend import Backend, Sample
from .._engine.running import Runner
from .._inputs.schema import Schema
from .._stats.calibration import UNCALIBRATED, Calibration
from .._stats.evidence import Evidence, Scores
from .._stats.moments import Statistics
from .._support import Array, Floats


class Fit(abc.ABC):
    """All that a model has learnt, solved on first use. Only its caches ever change."""

    backend: Backend
    calibration: Calibration = UNCALIBRATED

    @property
    def format_version(self) -> int:
        """The oldest format whose readers would either refuse this fit or read it rightly."""
        return 1 if self.calibration is UNCALIBRATED else 2

    @property
    @abc.abstractmethod
    def posterior_model(self) -> Runner:
        """The model for labels and probabilities."""

    @property
    def density_model(self) -> Runner:
        """The model for the log joint."""
        return self.posterior_model

    def calibrated(self, calibration: Calibration) -> Self:
        """Return this fit with another calibration. They share what has been solved without one."""
        if calibration is self.calibration:
            return self
        fit = copy.copy(self)
        for name in ("posterior_model", "density_model", "decision_model"):
            vars(fit).pop(name, None)
        fit.calibration = calibration
        return fit

    def solved(self) -> Self:
        """Solve now, so that errors and warnings come from the caller."""
        _ = self.posterior_model
        return self

    @abc.abstractmethod
    def to_plain(self) -> dict[str, Any]:
        """Return what has to be stored: arrays, numbers, text and None, in lists and dicts."""

    @classmethod
    @abc.abstractmethod
    def from_plain(cls, plain: dict[str, Any], backend: Backend, schema: Schema) -> Self:
        """Rebuild a stored fit, and check that its parts fit together."""


class CalibratableFit(Fit):
    """A fit whose models heed its calibration. The package `calibration` says how to get one."""

    @property
    @abc.abstractmethod
    def priors(self) -> Floats:
        """The priors in use."""

    @abc.abstractmethod
    def scores(self, held_out: Sample, n_jobs: int | None) -> Scores:
        """Return the scores of some labelled rows, as they are without calibration."""

    def evidence(self, held_out: Sample, n_jobs: int | None) -> Evidence:
        """Return all that calibration needs of these rows."""
        return Evidence(self.scores(held_out, n_jobs), self.priors)


@dataclass
class Recipe(abc.ABC):
    """How a family learns, for one call. It checks an estimator's ``arguments`` as it goes."""

    accepts_sparse: ClassVar[bool] = False
    #: Whether text labels become an array of strings, as in most of scikit-learn.
    has_text_dtype: ClassVar[bool] = False

    arguments: Mapping[str, Any]
    backend: Backend
    schema: Schema
    before: Any = None  # The fit that is being continued.
    sample_classes: Array | None = None  # If the sample has only some of the schema's.

    @abc.abstractmethod
    def fit(self, sample: Sample) -> Fit:
        """Learn from all the rows at once."""


class StreamingRecipe(Recipe):
    """A recipe that needs only `Statistics` of the rows, which its fits keep as ``statistics``."""

    #: Whether the first batch has to declare every class, as in scikit-learn.
    fixes_classes: ClassVar[bool] = False

    @abc.abstractmethod
    def accumulate(self, sample: Sample) -> Statistics:
        """Summarise a sample, which may have fewer classes than the schema."""

    @abc.abstractmethod
    def solve(self, statistics: Any) -> Fit:
        """Return the fit of these statistics."""

    def aligned(self, ours: Any, theirs: Any) -> tuple[Any, Any]:
        """Return both statistics as they can be merged, or raise. ``ours`` is None at first."""
        return ours, theirs

    def fit(self, sample: Sample) -> Fit:
        return self.solve(self.accumulate(sample))

    def refit(self) -> Fit:
        """Return the fit ``before``, with these arguments."""
        return self.solve(self.before.statistics)
