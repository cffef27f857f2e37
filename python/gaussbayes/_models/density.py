"""The models whose classes are made of Gaussians: one each, or several."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._engine.backend import Sample
from .._engine.forms import Epilogue, Front
from .._engine.rows import Rows, as_dense, require_finite
from .._engine.running import Job
from .._stats.arguments import Settings, check_choice, log_of
from .._stats.calibration import Calibration
from .._stats.covariance import Covariance
from .._stats.density import Density, Gaussians, Nearness
from .._stats.estimate import FourthPowers, Wholes, as_one_class, class_means
from .._stats.evidence import Distances, Evidence, Picked, Rejection, Scores, scores_of
from .._stats.moments import Moments, diagonals
from .._stats.solution import Solution, solve, warn_if_unsound
from .._support import (
    Array,
    Floats,
    cached,
    chunks,
    class_names,
    new_result,
    public,
    read_only,
    require_memory,
    warn,
)
from .base import Model

NAN_ADVICE = "Fit or refit with missing='marginalize' to use the observed features of such rows."
# Beyond this squared distance, rounding it costs more than about 1e-10 of a log-probability.
_REMOTE = 1e6


def warn_of_rows_left_out(count: float, n: float) -> None:
    """Tell of the few rows that were left out for their gaps."""
    warn(f"{count:.0f} of the {n:.0f} rows have missing values and are left out of the fit.")


@public
class Classification(NamedTuple):
    """What `GaussianBayesClassifier.classify` returns: arrays with one entry for each row."""

    label: Array
    probability: Array
    mahalanobis: Array
    log_density: Array
    accepted: Array


@dataclass(frozen=True, eq=False, repr=False)
class DensityModel(Model):
    """A model that solves ``moments``, a set for each Gaussian, into a `Density`.

    That is `uncalibrated`. With Student's tails it is `density`, which gives log densities. For
    labels and probabilities it is reduced to any rank (`deciding`), given the tails (`untempered`)
    and then the temperature (`posterior`). With no rank and no calibration, all five are equal.
    """

    methods = frozenset(
        {
            *("predict_joint_log_proba", "predict_top_k", "estimate_priors"),
            *("classify", "mahalanobis", "score_samples", "sample"),
        }
    )

    #: What ``pooling="auto"`` is beside other regularisation, and the least for a component.
    usual_pooling: ClassVar[float] = 0.0

    fourth_powers: FourthPowers | None = None
    from_rows: bool = True  # False if the parameters were given, and the weights mean nothing.

    @cached
    def settings(self) -> Settings:
        """The arguments that shape the estimate, checked."""
        arguments = {**self.arguments, **self.ordered}
        settings = Settings.from_arguments(arguments, self.schema, self.usual_pooling)
        return settings if self.from_rows else replace(settings, automatic=False)

    def _in_order(self) -> dict[str, Any]:
        check_choice("dtype", self.arguments["dtype"], "auto", "float32", "float64")
        return {**self.given, "ridge": self.settings.ridge_argument}

    def _estimates_like(self, other: Self) -> bool:
        return self.settings.estimates_like(other.settings)

    def result_type(self, rows: Rows) -> type:
        if (dtype := self.arguments["dtype"]) == "auto":
            return np.float32 if rows.dtype.char in "fe" else np.float64
        return np.float32 if dtype == "float32" else np.float64

    def complete_rows(self, sample: Sample) -> Sample:
        """Give the rows that hold NaN the code -1, if such rows are allowed."""
        if self.settings.missing == "raise" or not (gaps := self.backend.find_gaps(sample.X)).any():
            return sample
        if np.isinf(self.backend.survey_columns(sample.X)[:2]).any():
            require_finite(sample.X, allow_nan=True)
        return sample._replace(codes=np.where(gaps, np.int32(-1), sample.codes))

    # What the two families differ in.

    @property
    def moments(self) -> Moments:
        """The moments of each Gaussian."""
        raise NotImplementedError

    @property
    def sizes(self) -> Array | None:
        """How many Gaussians each class owns, unless it is one."""
        return None

    @property
    def _wholes(self) -> Wholes | None:
        return None

    @property
    def _front(self) -> Front | None:
        """What takes a row to the features that the moments are of."""
        return None

    @property
    def _nan_advice(self) -> str:
        return NAN_ADVICE

    @property
    def _shares(self) -> Floats:
        """The prior of each Gaussian."""
        return self.priors

    @property
    def deciding(self) -> Density:
        """The uncalibrated density that gives the posteriors."""
        return self.uncalibrated

    # Solving.

    @cached
    def solution(self) -> Solution:
        """The factored covariances. An error here leaves the statistics as they are."""
        moments, settings, wholes = self.moments, self.settings, self._wholes
        columns = self.schema.columns
        names = wholes.names if wholes else class_names(self.schema.classes)
        _ = self.priors  # Raises if there is nothing to fit.
        solution = solve(
            self.backend, moments, settings, names, columns, self.fourth_powers, wholes
        )
        if self.warns and not settings.automatic:
            scatter, counts = diagonals(moments.stacked_scatter()), moments.counts[:, None]
            warn_if_unsound(solution, settings, class_means(moments), scatter, counts, columns)
        return solution

    @cached
    def uncalibrated(self) -> Density:
        """The density of Gaussians as they were estimated."""
        means, covariance = class_means(self.moments), self.solution.covariance
        gaussians = Gaussians(means, covariance, log_of(self._shares), self._front)
        marginalizes = self.settings.missing != "raise"
        return Density(
            gaussians,
            self.sizes,
            self.costs,
            marginalizes=marginalizes,
            nan_advice=self._nan_advice,
        )

    @cached
    def density(self) -> Density:
        df = self.calibration.df
        return self.uncalibrated if df is None else replace(self.uncalibrated, df=df)

    @cached
    def untempered(self) -> Density:
        """The density that gives the posteriors, before its temperature."""
        is_whole = self.deciding is self.uncalibrated
        return self.density if is_whole else replace(self.deciding, df=self.calibration.df)

    @cached
    def posterior(self) -> Density:
        density, temperature = self.untempered, self.calibration.temperature
        if temperature == 1:
            return density
        gaussians = density.gaussians
        if (shifts := self.calibration.prior_shifts(self.priors)) is not None:
            logs = gaussians.log_priors + shifts[density.owners]
            gaussians = replace(gaussians, log_priors=logs - np.logaddexp.reduce(logs))
        return replace(density, gaussians=gaussians, temperature=temperature)

    @cached
    def distances(self) -> Density:
        """What gives the squared distance to each class, as its raw score."""
        return Nearness.of(self.uncalibrated)

    @cached
    def background(self) -> Density:
        """What gives the squared distance to one Gaussian of all the rows, as its raw score."""
        moments = as_one_class(self.backend, self.moments, None if self.from_rows else self.priors)
        settings = self.settings
        if settings.shrinkage == "ledoit_wolf":  # Its own would need the rows.
            settings = replace(settings, shrinkage=float(self.solution.estimate.shrinkage.mean()))
        solution = solve(self.backend, moments, settings, ["all rows"])
        gaussians = Gaussians(moments.means, solution.covariance, np.zeros(1), self._front)
        return replace(self.distances, gaussians=gaussians, sizes=None)

    def covariance_with_room(self) -> Covariance:
        """Return the covariance, unless its matrices would not fit in memory."""
        count, d = self.solution.covariance.variances.shape
        what = f"{count:,} matrices of {d:,} x {d:,}"
        require_memory(8.0 * count * d * d, what, "vars_ holds the variances alone.")
        return self.solution.covariance

    def sample(self, n: int, generator: Any) -> tuple[Floats, Array]:
        """Draw rows, and return them with their labels."""
        X, drawn = self.density.gaussians.sample(n, generator, self.density.df)
        return X, self.schema.classes[self.density.owners[drawn]]

    # Held-out rows.

    @property
    def mean_inflations(self) -> Floats:
        """By what factor the error of each class's means lengthens a new row's distance."""
        amounts = np.bincount(self.uncalibrated.owners, self.moments.amounts)
        per_mean = amounts / (1 if self.sizes is None else self.sizes)
        return np.asarray(1 + self.from_rows / np.maximum(per_mean, 1))

    @property
    def _covariance_error(self) -> float:
        """About by what share the errors of the covariances do, on average."""
        estimate, amounts = self.solution.estimate, self.moments.amounts
        width = estimate.active.sum() if estimate.covariances.ndim == 3 else 1
        errors = np.square(1 - estimate.pooling) / np.maximum(amounts, 1) + 1 / amounts.sum()
        return float(width * np.mean((np.square(1 - estimate.shrinkage) * errors)[amounts > 0]))

    def _noted_calibration(self) -> Calibration:
        noted = super()._noted_calibration()
        if noted.rejection is None or noted.rejection.error is not None:
            return noted
        return replace(noted, rejection=replace(noted.rejection, error=self._covariance_error))

    def _picked(self, held_out: Sample) -> tuple[Picked, Array, Floats]:
        return Picked.labelled(held_out, len(self.moments.weights), self.arguments["n_jobs"])

    def scores(self, held_out: Sample) -> Scores:
        return scores_of(self.deciding, *self._picked(held_out))

    def evidence(self, held_out: Sample) -> Evidence:
        rows = self._picked(held_out)
        scores = whole = scores_of(self.deciding, *rows)
        if self.deciding is not self.uncalibrated:
            whole = scores_of(self.uncalibrated, *rows)
        to_classes, freedom = whole.distances, whole.freedom
        assert freedom is not None
        if self.sizes is not None:  # Every component has the same freedom.
            to_classes = np.minimum.reduceat(to_classes, np.cumsum(self.sizes) - self.sizes)
            freedom = freedom[:1]
        to_classes = to_classes / self.mean_inflations[:, None]
        to_all = rows[0].values(self.background, Epilogue.RAW, 1)[0]
        return Evidence(scores, self.priors, Distances(to_classes, to_all, freedom, self.costs))

    # Each row's decision, with rejection of the rows that no class explains.

    def classify(self, X: Rows, reject: float | None, by: str) -> Classification:
        """Label the rows, and refuse those in the outer ``reject`` of their class."""
        n, classes, posterior = X.shape[0], self.schema.classes, self.posterior
        rejection = self._rejection(by) if reject else None
        limits = None if reject is None else self._limits(reject, by, rejection)
        labels, values = new_result((n,), classes.dtype), new_result((3, n), self.result_type(X))
        self.run(posterior, Epilogue.CLASSIFY, X, values.T, labels)
        probability, distance, log_density = values

        # Distances and densities ignore what only the decision has, such as a rank.
        is_reduced = posterior.gaussians is not self.uncalibrated.gaussians
        if is_reduced:
            self.run(self.density, Epilogue.LOG_DENSITY, X, log_density, None)
        if is_reduced or self.solution.covariance.has_support:
            for span in chunks(n, len(classes)):
                to_each = self._raw(self.distances, X, span, len(classes))
                codes = classes.searchsorted(labels[span])
                distance[span] = to_each[np.arange(len(codes)), codes]
        elif posterior is not self.uncalibrated:
            for span, freedom in self._freedom(X, labels):
                distance[span] = posterior.to_distances(distance[span], freedom)

        remote = _REMOTE * min(posterior.temperature, 1)
        if self.settings.shared_cov and distance.max(initial=0) > remote:
            for span in chunks(n, X.shape[1] + len(classes)):
                if len(rows := np.flatnonzero(distance[span] > remote)):
                    labels[span][rows], probability[span][rows] = self._decide(X[span][rows])

        accepted = np.ones(n, dtype=bool)
        if limits is not None:
            factors = np.ones(len(classes))
            if rejection:  # A row that ties with a calibration row is not refused for its rounding.
                factors -= np.sqrt(np.finfo(values.dtype).eps)
                factors /= self.mean_inflations if rejection.allows_for_means else 1
            for span, freedom in self._freedom(X, labels):
                sizes = distance[span] * factors[classes.searchsorted(labels[span])]
                if by == "relative":
                    sizes -= self._raw(self.background, X, span, 1)[:, 0]
                accepted[span] = sizes <= limits[freedom]
                if posterior.marginalizes and not freedom.all():
                    accepted[span] &= ~self._has_no_features(as_dense(X[span]))
        return Classification(labels, probability, distance, log_density, accepted)

    def _raw(self, distances: Density, X: Rows, span: slice, width: int) -> Array:
        return self.values(distances, Epilogue.RAW, X[span], width)

    def _decide(self, X: Rows) -> tuple[Array, Array]:
        """Return labels and their probabilities from the linear scores of a shared model.

        Far from every class the distances are nearly equal, and their differences are rounded away.
        """
        n, K, n_jobs = X.shape[0], len(self.schema.classes), self.arguments["n_jobs"]
        codes, posteriors = np.empty(n, np.intp), np.empty((n, K))
        self.posterior.run(
            Job(Epilogue.LABELS, None, codes, np.arange(K, dtype=np.intp), n_jobs), X
        )
        self.posterior.run(Job(Epilogue.PROBABILITIES, posteriors, None, None, n_jobs), X)
        return self.schema.classes[codes], posteriors[np.arange(n), codes]

    def _rejection(self, by: str) -> Rejection | None:
        """Return the quantiles to reject by, or None for those of chi-square."""
        rejection = self.calibration.rejection
        if by == "chi2" or (by == "distance" and rejection is None and not self.from_rows):
            return None
        if rejection is None or not rejection.holds_at(self._covariance_error):
            raise ValueError(
                "reject needs to know how far ordinary rows lie from their class, and this model "
                f"{'has changed since it was' if rejection else 'is not'} calibrated. Call "
                "calibrate with rows that it has not seen, or use GaussianBayesClassifierCV. "
                "by='chi2' takes the classes for Gaussian, which often rejects far more."
            )
        return rejection

    def _limits(self, share: float, by: str, rejection: Rejection | None) -> Floats:
        """Return the largest distance that is accepted, for 0 to d degrees of freedom."""
        freedom = np.arange(1, self.schema.n_features + 1)
        if share == 0:
            limits = np.full(len(freedom), np.inf)
        elif rejection is None:
            from scipy.special import chdtri

            limits = chdtri(freedom, share)
        else:
            limits = rejection.limits(share, by == "relative", freedom)
        return np.r_[np.inf, limits]  # A class that is one point has nothing to hold against a row.

    def _freedom(self, X: Rows, labels: Array) -> Iterator[tuple[slice, Array]]:
        """Yield spans of rows, and the degrees of freedom of each distance, or of all of them."""
        density, covariance, classes = self.density, self.solution.covariance, self.schema.classes
        ranks = covariance.ranks
        is_own = covariance.has_support and len(ranks) > 1  # Only pseudo-inverses differ in rank.
        for span in chunks(len(labels), X.shape[1] if density.marginalizes else 1):
            owners = classes.searchsorted(labels[span]) if is_own else np.zeros(1, np.intp)
            if density.marginalizes:
                yield span, density.observed_ranks(as_dense(X[span]), owners)
            else:
                yield span, ranks[owners]

    def _has_no_features(self, rows: Floats) -> Array:
        gaps, active = np.isnan(rows), self.solution.covariance.active
        return np.asarray(gaps.any(axis=1) & (gaps | ~active).all(axis=1))

    # The report.

    def _description(self) -> dict[str, Any]:
        settings, estimate = self.settings, self.solution.estimate
        shape = "diagonal" if settings.diagonal else "spherical" if settings.spherical else "full"
        shape = f"one shared {shape} covariance" if settings.shared_cov else f"{shape} covariances"
        amounts = {"pooling": estimate.pooling} if not settings.shared_cov else {}
        amounts |= {"shrinkage": estimate.shrinkage, "ridge": estimate.ridge}
        return {
            **super()._description(),
            "model": f"{self.estimator} with {shape}",
            "regularization": {name: read_only(values) for name, values in amounts.items()},
        }

    @property
    def _covariances(self) -> Floats:
        """The covariances (m, d, d) in use, or only their variances (m, d) if those are all."""
        covariance, is_full = (
            self.solution.covariance,
            self.settings.kind != "diagonal",
        )
        return covariance.matrices() if is_full else covariance.variances
