"""Probabilities and rejection that hold, from rows that a model has not seen.

A model gives its `Evidence` on such rows. The evidence of one model, or of one for each fold,
gives a `Calibration`. Comparing candidates needs only the cheaper `Scores`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._engine.forms import Epilogue
from .._engine.rows import Rows
from .._engine.running import Runner
from .._support import Array, Floats, spans
from .evidence import Evidence, Picked, Rejection, Scores
from .moments import require_stored

LEAST_DF, MOST_DF = 1.0, 1000.0
LEAST_TEMPERATURE, MOST_TEMPERATURE = 1e-3, 1e12


@dataclass(frozen=True, eq=False)
class Calibration:
    """Posteriors are softmax(log joint / ``temperature``), with Student's t if there is a ``df``.

    ``biases`` (K,) is what each class's tempered log likelihood lacks. Only the estimate of priors
    uses it, and only until the model gains a class. ``priors`` and ``rows_a_class`` are what the
    model had when it was calibrated, once it has changed.
    """

    temperature: float = 1.0
    df: float | None = None
    rejection: Rejection | None = None
    biases: Floats | None = None
    priors: Floats | None = None  # 0 for a class that came later.
    rows_a_class: float | None = None

    def prior_shifts(self, priors: Floats) -> Floats | None:
        """Return what to add to the log priors, so that changes in them escape the temperature."""
        if self.priors is None or self.temperature == 1 or np.array_equal(self.priors, priors):
            return None
        both = (priors > 0) & (self.priors > 0)
        ratios = np.divide(priors, self.priors, out=np.ones(len(priors)), where=both)
        return np.asarray((self.temperature - 1) * np.log(ratios))

    def __reduce__(self) -> Any:
        return "UNCALIBRATED" if self is UNCALIBRATED else (Calibration, (*vars(self).values(),))

    def to_plain(self) -> dict[str, Any] | None:
        """Return the fields as plain values, or None if there has been no calibration."""
        fields = {**vars(self), "rejection": self.rejection and self.rejection.to_plain()}
        return None if self is UNCALIBRATED else fields

    @classmethod
    def from_plain(cls, plain: dict[str, Any] | None, n_classes: int) -> Calibration:
        """Rebuild a stored calibration, and check it."""
        if plain is None:
            return UNCALIBRATED
        temperature, df, rejection = plain["temperature"], plain["df"], plain["rejection"]
        if not LEAST_TEMPERATURE <= temperature <= MOST_TEMPERATURE:
            raise ValueError("The stored temperature is out of range.")
        if df is not None and not LEAST_DF <= df <= MOST_DF:
            raise ValueError("The stored degrees of freedom are out of range.")
        biases, priors, rows = plain["biases"], plain["priors"], plain["rows_a_class"]
        if biases is not None:
            require_stored(biases, (len(biases),), least=-np.inf)
        if priors is not None:
            require_stored(np.r_[priors, rows], (n_classes + 1,))
        rejection = None if rejection is None else Rejection.from_plain(rejection)
        return cls(float(temperature), df and float(df), rejection, biases, priors, rows)


UNCALIBRATED = Calibration()


_TOLERANCE, _MOST_ROUNDS = 1e-8, 500


def estimate_priors(
    posteriors: Runner, priors: Floats, calibration: Calibration, X: Rows, n_jobs: int | None
) -> Floats:
    """Return the priors under which the tempered likelihoods explain the rows best."""
    possible = priors > 0
    logs = Picked.of(X, len(priors), n_jobs).values(
        posteriors, Epilogue.LOG_PROBABILITIES, len(priors)
    )
    if not logs.size:
        raise ValueError("estimate_priors needs at least one row.")
    if (shifts := calibration.prior_shifts(priors)) is not None:
        logs -= shifts[:, None] / calibration.temperature
    if calibration.biases is not None and len(calibration.biases) == len(priors):
        logs += calibration.biases[:, None]
    likelihoods, shares = _likelihoods(logs, priors, calibration.temperature), np.zeros(len(priors))
    shares[possible] = _mixing_shares(likelihoods[possible], priors[possible])
    return shares


def _likelihoods(logs: Floats, priors: Floats, temperature: float) -> Floats:
    """Take the priors out of a tempered log joint, in place. The floor keeps every row possible."""
    logs -= np.log(np.where(priors > 0, priors, 1))[:, None] / temperature
    logs -= logs.max(axis=0)
    return np.asarray(np.exp(np.maximum(logs, -200, out=logs), out=logs))


def class_biases(folds: Sequence[Evidence], weights: Floats, found: Calibration) -> Floats | None:
    """Return the logistic intercepts that the rows ask for, each under a standard normal prior.

    EM would mistake a class that the model favours for one that has become more common.
    """
    from scipy.optimize import minimize

    K, T = len(folds[0].priors), found.temperature
    if any(len(each.priors) != K for each in folds):
        return None
    codes = np.concatenate([each.scores.codes for each in folds])
    odds = np.hstack([_likelihoods(e.scores.log_joint(found.df) / T, e.priors, T) for e in folds])
    weights = weights * np.concatenate([each.priors[each.scores.codes] > 0 for each in folds])
    counts = np.bincount(codes, weights, K)

    def loss(biases: Floats) -> tuple[float, Floats]:
        factors = counts / counts.sum() * np.exp(biases)
        # BLAS's threads would fight those of SciPy's own copy, which the optimiser calls.
        totals = np.einsum("k,kn", factors, odds)
        slopes = factors * np.einsum("kn,n", odds, weights / totals) - counts + biases
        penalty = biases @ biases / 2
        return np.einsum("n,n", weights, np.log(totals)) - counts @ biases + penalty, slopes

    bounds, options = [(-30, 30)] * K, {"ftol": 1e-12}
    return np.asarray(minimize(loss, np.zeros(K), jac=True, bounds=bounds, options=options).x)


def _mixing_shares(likelihoods: Floats, start: Floats) -> Floats:
    """EM crawls where classes overlap, so each two steps are extrapolated, as in SQUAREM."""

    def step(shares: Floats) -> tuple[Floats, float]:
        """Return the next shares, and the log likelihood of these."""
        densities = shares @ likelihoods
        following = shares * (likelihoods @ (1 / densities))
        return following / following.sum(), float(np.log(densities).sum())

    # EM cannot be trusted to leave a share that is next to 0.
    shares = np.maximum(start, 1e-3 / len(start))
    shares /= shares.sum()
    for _ in range(_MOST_ROUNDS):
        first = step(shares)[0]
        second, to_beat = step(first)
        change, bend = first - shares, second - 2 * first + shares
        if np.abs(change).max() < _TOLERANCE:
            return second
        length = max(float(np.linalg.norm(change) / (np.linalg.norm(bend) + 1e-15)), 1.0)
        leap = np.maximum(shares + 2 * length * change + length**2 * bend, second / 10)
        landed, reached = step(leap / leap.sum())
        shares = landed if reached >= to_beat else second
    raise ValueError("These rows hardly tell some classes apart, so their shares are unknown.")


# The prior variances of the log temperature, below 0 and above. These models are seldom too
# unsure, and rows that happen to be all labelled rightly would drive the temperature to 0.
_PRIOR_VARIANCES = 0.1, 4.0
# A row is wild if it lags so many times more than all but this share of the rows do, and by this
# part of all their lags together.
_WILD_FACTOR, _WILD_SHARE, _WILD_PULL = 30.0, 0.02, 0.25
# Heavy tails have to lower the log loss by this share, and by so many standard errors.
_LEAST_GAIN, _LEAST_ERRORS = 0.02, 2.0
# The temperature is fitted to about so many scores, but to no fewer rows of each fold.
_MOST_CELLS, _FEWEST_ROWS = 1 << 21, 1000
# The log loss is flat in the degrees of freedom. Fitted to n rows, they cost it about 1 / (2 n).
_MOST_CELLS_FOR_TAILS, _FEWEST_ROWS_FOR_TAILS = 1 << 17, 4000
_MOST_REPETITIONS = 4
_CACHED_CELLS = 1 << 15
# Stands for the lag of an impossible class, since 0 times infinity is not 0.
_HOPELESS = 1e100
# Of Newton's method, in the log temperature. The last step leaves an error of about its square.
_LONGEST_STEP, _LAST_STEP, _MOST_STEPS = 2.0, 0.01, 100


class Tempered(NamedTuple):
    """The best temperature, and the log loss and the weight of each row that bears on it."""

    temperature: float
    losses: Floats
    weights: Floats

    @property
    def log_loss(self) -> float:
        """The mean of the losses."""
        return float(np.average(self.losses, weights=self.weights)) if len(self.losses) else np.inf


class _Lags(NamedTuple):
    """How far each class's log joint lags behind the best, in ``parts`` (K, some rows).

    ``own`` and ``weights`` are of the rows whose class is ``possible``.
    """

    parts: list[Floats]
    possible: Array
    own: Floats
    weights: Floats

    @classmethod
    def of(cls, folds: Sequence[Scores], df: float | None) -> _Lags:
        parts, true = [], []
        for scores in folds:
            joint = scores.log_joint(df)
            lags = np.subtract(joint.max(axis=0), joint, out=joint)
            lags[~(lags < _HOPELESS)] = _HOPELESS
            true.append(lags[scores.codes, np.arange(len(scores.codes))])
            size = max(_CACHED_CELLS // len(lags), 16)
            parts += [lags[:, span] for span in spans(len(scores.codes), size)]
        own, weights = np.concatenate(true), np.concatenate([each.weights for each in folds])
        possible = own < _HOPELESS
        return cls(parts, possible, own[possible], _as_counts(weights[possible]))

    def at(self, log_temperature: float) -> tuple[Floats, float, float]:
        """Return each row's log loss, and the slope and information of their sum with the prior."""
        sharpness, sums = math.exp(-log_temperature), []
        for part in self.parts:
            logits = (part * -sharpness).clip(-700, 0)  # An exponential that underflows is slow.
            odds = np.exp(logits)
            total = odds.sum(axis=0)
            odds *= logits
            sums.append([total, odds.sum(axis=0), np.einsum("kn,kn->n", odds, logits)])
        total, first, second = np.hstack(sums).compress(self.possible, axis=1)
        mean, own = first / total, self.own * sharpness
        variance = _PRIOR_VARIANCES[log_temperature > 0]
        pull = np.einsum("n,n", self.weights, mean + own)
        slope = log_temperature / variance - pull
        information = 1 / variance + np.einsum("n,n", self.weights, second / total - mean**2)
        information += np.clip(pull, -information / 2, information)  # Far off, it may mislead.
        return np.log(total) + own, float(slope), float(information)

    def tempered(self, start: float = 1.0) -> Tempered:
        """Find the temperature of least log loss by Newton's method, within a closing bracket."""
        low, high = math.log(LEAST_TEMPERATURE), math.log(MOST_TEMPERATURE)
        point = math.log(start)
        for _ in range(_MOST_STEPS):
            losses, slope, information = self.at(point)
            low, high = (point, high) if slope < 0 else (low, point)
            step = min(max(-slope / information, -_LONGEST_STEP), _LONGEST_STEP)
            if not low <= point + step <= high:
                step = (low + high) / 2 - point
            point += step
            if abs(step) < _LAST_STEP:
                break
        temperature = min(max(math.exp(point), LEAST_TEMPERATURE), MOST_TEMPERATURE)
        return Tempered(temperature, losses, self.weights)


def _as_counts(weights: Floats) -> Floats:
    """Weights count as repetitions, but their unit cannot make rows seem few, or very many."""
    mean = weights.mean() if weights.any() else 1.0
    return np.asarray(weights * (np.clip(mean, 1, _MOST_REPETITIONS) / mean))


def _thinned(folds: Sequence[Scores], most_cells: int, fewest_rows: int) -> list[Scores]:
    width = sum(len(each.constants) for each in folds)
    return [each.thinned(max(most_cells // width, fewest_rows)) for each in folds]


def _best_tails(folds: Sequence[Scores], start: float) -> Calibration:
    """Return the degrees of freedom of least log loss, and their temperature."""
    from scipy.optimize import minimize_scalar

    bounds = math.log(LEAST_DF), math.log(MOST_DF)
    temperatures = {bounds[1]: start}

    def log_loss(log_df: float) -> float:
        nearest = min(temperatures, key=lambda tried: abs(tried - log_df))
        tempered = _Lags.of(folds, math.exp(log_df)).tempered(temperatures[nearest])
        temperatures[log_df] = tempered.temperature
        return tempered.log_loss

    best = minimize_scalar(log_loss, bounds=bounds, options={"xatol": 0.1}).x
    return Calibration(temperatures[best], math.exp(best))


def _with_tails(folds: Sequence[Scores], gaussian: Tempered) -> Calibration | None:
    """Return the best degrees of freedom with their temperature, if they are clearly better."""
    few = _thinned(folds, _MOST_CELLS_FOR_TAILS, _FEWEST_ROWS_FOR_TAILS // len(folds) + 1)
    rough = _best_tails(few, gaussian.temperature)
    student = _Lags.of(folds, rough.df).tempered(rough.temperature)
    gain, weights = gaussian.log_loss - student.log_loss, gaussian.weights
    if len(student.losses) == len(weights):  # Or a row was so remote that only the tails reach it.
        variance = np.average((gaussian.losses - student.losses - gain) ** 2, weights=weights)
        error = math.sqrt(variance / weights.sum())
        if gain <= max(_LEAST_GAIN * gaussian.log_loss, _LEAST_ERRORS * error):
            return None
    return Calibration(student.temperature, rough.df)


def _without_wild_rows(folds: Sequence[Scores]) -> list[Scores]:
    """Give no weight to rows such as those with a code for a missing value.

    Gaussian tails put no bound on a row's loss, so one could outweigh all the other mistakes.
    """
    lags, margins = [], []
    for scores in folds:
        joint = scores.log_joint()
        ranked = np.sort(joint, axis=0)[-2:]
        with np.errstate(invalid="ignore"):
            lags.append(ranked[-1] - joint[scores.codes, np.arange(len(scores.codes))])
            margins.append(ranked[-1] - ranked[0])
    every, margin = np.concatenate(lags), np.concatenate(margins)
    if len(every := np.sort(every[np.isfinite(every)])) < 3:
        return list(folds)
    usual = max(every[-2 - int(_WILD_SHARE * len(every))], np.nanmedian(margin))
    most = max(_WILD_FACTOR * usual, _WILD_PULL * np.minimum(every, usual).sum())
    return [
        replace(scores, weights=scores.weights * (own <= most))
        for scores, own in zip(folds, lags, strict=True)
    ]


def _labels(evidence: Evidence, calibration: Calibration, costs: Floats | None) -> Array:
    joint = evidence.scores.log_joint(calibration.df)
    if costs is None:
        return np.asarray(joint.argmax(axis=0))
    odds = np.exp((joint - joint.max(axis=0)) / calibration.temperature)
    return np.asarray((costs.T @ odds).argmin(axis=0))


def _rejection(folds: Sequence[Evidence], calibration: Calibration) -> Rejection | None:
    """Return the quantiles of the distances to the labels that the calibrated model gives."""
    parts = []
    for evidence in folds:
        if evidence.distances is None:
            return None
        to_classes, to_all, freedom, costs = evidence.distances
        chosen = _labels(evidence, calibration, costs), np.arange(len(to_all))
        distance, freedom = to_classes[chosen], np.broadcast_to(freedom, to_classes.shape)[chosen]
        columns = distance, distance - to_all, freedom, evidence.scores.weights
        parts.append([column[freedom > 0] for column in columns])
    distance, relative, freedom, weights = map(np.concatenate, zip(*parts, strict=True))
    return Rejection.of(distance, relative, freedom, _as_counts(weights)) if len(weights) else None


def calibration_of(folds: Sequence[Evidence], heavy_tails: bool = True) -> Calibration:
    """Return the calibration that suits the evidence of all the folds together."""
    scores = _thinned([evidence.scores for evidence in folds], _MOST_CELLS, _FEWEST_ROWS)
    scores = _without_wild_rows(scores)
    lags = _Lags.of(scores, None)
    if not len(lags.own):
        raise ValueError(
            "No row can be used to calibrate: each has no weight, or is of a class that the model "
            "holds impossible."
        )
    gaussian = lags.tempered()
    tries_tails = heavy_tails and all(each.freedom is not None for each in scores)
    found = (tries_tails and _with_tails(scores, gaussian)) or Calibration(gaussian.temperature)
    weights = _as_counts(np.concatenate([evidence.scores.weights for evidence in folds]))
    biases = class_biases(folds, weights, found)
    return replace(found, rejection=_rejection(folds, found), biases=biases)
