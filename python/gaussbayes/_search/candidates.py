"""The models that a search considers, and how each has done on held-out rows.

Candidates are compared by the Brier score of the true class against its strongest rival, at the
best temperature. That follows the accuracy with far less noise, and unlike the log loss it is not
ruled by a few remote rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._engine.backend import ScatterKind
from .._stats.arguments import Settings
from .._stats.evidence import Scores
from .._stats.moments import Moments
from .._support import Array, Floats, cached

_POOLINGS = (0.0, 0.03, 0.1, 0.3, 0.6, 0.85)
# Strongly correlated features, such as spectral bands, tolerate only the smallest of these.
_SHRINKAGES = (0.0, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95)
_AMPLE_POOLING = 0.3
_TARGETS = ("diagonal", "spherical")
# Later steps of EM raise the likelihood, but hardly the accuracy.
_EM_STEPS = 2

_OF_SUBSPACES = ("subspace", "subspace_shrinkage", "warp", "tune")
_DIRECTIONS = (2, 4, 8, 12, 16, 24, 32, 48, 64, 96)
MOST_DIRECTIONS = _DIRECTIONS[-1]
# From Fisher's directions to principal components.
_BASES = [(s, "diagonal") for s in (0.01, 0.1, 0.5, 1.0)] + [(s, "spherical") for s in (0.8, 1.0)]
_SHRINKAGES_IN_SUBSPACES = (0.003, 0.03, 0.1, 0.3, 0.6, 0.85)
_ROWS_FOR_COMPONENTS, _LARGEST_TUNED = 200, 250_000


@cache
def _scatter_kind(shared_cov: bool, diagonal: bool, spherical: bool) -> ScatterKind:
    return Settings(shared_cov, diagonal, spherical).kind


class Candidate(NamedTuple):
    """The arguments that a search chooses."""

    n_components: int = 1
    shared_cov: bool = False
    diagonal: bool = False
    spherical: bool = False
    pooling: float = 0.0
    shrinkage: float = 0.0
    shrinkage_target: str = "diagonal"
    subspace: int = 0
    subspace_shrinkage: float = 0.0
    warp: bool = False
    tune: bool = False

    @property
    def is_mixture(self) -> bool:
        """Whether its estimator is the mixture, which a subspace needs even for one component."""
        return self.n_components > 1 or self.subspace > 0

    def arguments(self) -> dict[str, Any]:
        """Return them as its estimator's constructor takes them."""
        named = {k: v for k, v in self._asdict().items() if self.subspace or k not in _OF_SUBSPACES}
        if not self.is_mixture:
            del named["n_components"]
            return named
        del named["spherical"]
        return {**named, "max_iter": _EM_STEPS}

    def __str__(self) -> str:
        chosen = [(k, v) for k, v in self._asdict().items() if v != self._field_defaults[k]]
        return ", ".join(f"{k}={v!r}" for k, v in chosen) or "a full covariance for each class"

    @property
    def kind(self) -> ScatterKind:
        """The statistics that it needs."""
        return _scatter_kind(self.shared_cov, self.diagonal, self.spherical)

    @property
    def path(self) -> Candidate:
        """What it has in common with the candidates that differ only in their shrinkage."""
        return self._replace(shrinkage=0.0)

    @property
    def components(self) -> Candidate:
        """What it has in common with the mixtures that can regularise its components anew."""
        if self.tune:
            return self
        target = self.shrinkage_target if self.subspace else ""
        return self._replace(pooling=0.0, shrinkage=0.0, shrinkage_target=target)

    @property
    def borrowers_ceiling(self) -> float:
        """The largest margin that it gets for a class with one row in a fold, and more in the end.

        The pooled covariance marks that class out, so it is at best a coin's toss. With little
        pooling it would be lost in the final fit.
        """
        return math.inf if self.shared_cov else 0.0 if self.pooling >= _AMPLE_POOLING else -math.inf

    def products(self, K: int, d: int) -> tuple[float, float]:
        """Return about how many products a row costs: for a label, and besides for a distance."""
        q = self.subspace or d
        own = q * (q + 3) / 2 if self.kind == "full" else q if self.shared_cov else 2 * q
        return K * self.n_components * own + self.subspace * d, d * d / 2 * (self.kind == "pooled")


#: Gives the candidates that are one step from another, in one respect.
Move: TypeAlias = Callable[[Candidate], list[Candidate]]


def single_gaussians(classes: Moments) -> list[Candidate]:
    """Return the grid for these diagonal moments, less the models that `fit` would warn of."""
    d, freedom = classes.n_features, classes.counts[classes.counts > 1] - 1
    constant = classes.stacked_scatter()[classes.counts > 1] == 0
    poolings = [*_POOLINGS]
    if np.count_nonzero(classes.weights) == 1:  # Then all poolings are the shared model.
        poolings = []
    elif (constant & ~constant.all(axis=0)).any():
        poolings[0] = 0.003

    grid = [Candidate(shared_cov=True, spherical=True), Candidate(shared_cov=True, diagonal=True)]
    grid += [Candidate(spherical=True)] * bool(poolings)
    grid += [Candidate(diagonal=True, pooling=pooling) for pooling in poolings[::2]]
    for start in Candidate(shared_cov=True), *(Candidate(pooling=p) for p in reversed(poolings)):
        is_pooled = start.shared_cov or start.pooling
        if (freedom.sum() if is_pooled else freedom.min(initial=d)) >= d:
            grid.append(start)
        grid += [
            start._replace(shrinkage=shrinkage, shrinkage_target=target)
            for target in _TARGETS
            for shrinkage in _SHRINKAGES[1:]
        ]
    return grid


def first_mixture(single: Candidate) -> Candidate:
    """Return a full candidate with components. Those have few rows, so none goes unregularised."""
    pooling, shrinkage = max(single.pooling, _POOLINGS[1]), max(single.shrinkage, _SHRINKAGES[1])
    return single._replace(n_components=2, pooling=pooling, shrinkage=shrinkage)


def first_subspace(classes: Moments, most_components: int) -> Candidate:
    """Return the subspace to start from, for these diagonal moments."""
    K, d = classes.means.shape
    q = next((q for q in _DIRECTIONS if q >= max(16, K / 2)), MOST_DIRECTIONS)
    size = min(4 if classes.weights.max() >= _ROWS_FOR_COMPONENTS else 1, most_components)
    return Candidate(size, pooling=0.3, shrinkage=0.1, subspace=min(q, d), subspace_shrinkage=0.1)


def with_tuning(candidate: Candidate, K: int) -> Candidate:
    """Return it tuned. Tuning makes up for components, and is slow with many."""
    size, q = candidate.n_components, candidate.subspace
    while size > 1 and K * size * q * (q + 16) > _LARGEST_TUNED:
        size //= 2
    return candidate._replace(n_components=size, tune=True)


def _along(name: str, steps: Iterable[Any], most: float = math.inf, reach: int = 1) -> Move:
    """Return the move to the step below an argument's value, and to ``reach`` steps above it."""
    ladder: list[Any] = sorted({min(step, most) for step in steps})

    def move(at: Candidate) -> list[Candidate]:
        value = getattr(at, name)
        around = [s for s in ladder if s < value][-1:] + [s for s in ladder if s > value][:reach]
        return [at._replace(**{name: step}) for step in around]

    return move


def moves(start: Candidate, d: int, most_components: int) -> list[Move]:
    """Return the ways to change a mixture, in the order in which to try them."""
    # Twice the components may miss a shape that four times as many can follow.
    of_size = _along("n_components", (2**i for i in range(32)), most_components, reach=2)
    of_pooling = _along("pooling", _POOLINGS[1:])
    if not start.subspace:
        return [
            of_size,
            of_pooling,
            _along("shrinkage", _SHRINKAGES[1:]),
            lambda at: [at._replace(shrinkage_target=target) for target in _TARGETS],
        ]
    return [
        lambda at: [at._replace(subspace_shrinkage=s, shrinkage_target=t) for s, t in _BASES],
        _along("warp", (False, True)),
        of_size,
        _along("subspace", _DIRECTIONS, d),
        _along("shrinkage", _SHRINKAGES_IN_SUBSPACES),
        of_pooling,
    ]


# Calibration may give a model heavy tails, so each is judged by the best of these degrees of
# freedom. Without the heaviest, a mixture would win where it only stands in for them.
_TAILS = (None, 8.0, 1.5)
_TEMPERATURES = 2 ** np.arange(-4, 16.1, 0.25, dtype=np.float32)
# The temperature is chosen on a histogram of the margins, whose bins are a tenth apart.
_LEAST_MARGIN, _MOST_MARGIN, _BINS_A_NAT = 0.01, 1e6, 10
_BINS_A_SIDE = math.ceil(math.asinh(_MOST_MARGIN / _LEAST_MARGIN) * _BINS_A_NAT)
# A difference of less than this share of one wrong row is always noise.
_LEAST_NOISE = 0.1
# A slight difference is this share of the loss, or of its gain over a guess if that is less.
_SLIGHT, _LOSS_OF_A_GUESS = 0.02, 0.25


def _own_and_rival(costs: Floats, true: Array) -> tuple[Floats, Floats]:
    """Return the costs (K, n) at the flat positions ``true``, and each row's least other one."""
    cells = costs.ravel()  # Far quicker to index.
    own, cells[true] = cells[true], np.inf
    return own, cells.reshape(costs.shape).min(axis=0)


def _margins(scores: Scores) -> list[Floats]:
    """Return each row's log odds of its class against the strongest other, with all tails."""
    n = len(scores.codes)
    true = scores.codes * np.intp(n) + np.arange(n)
    if scores.owners is not None:
        pairs = (_own_and_rival(-scores.log_joint(df), true) for df in _TAILS)
        return [rival - own for own, rival in pairs]
    lags = 2 * (scores.constants.max(axis=0) - scores.constants)
    own, rival = _own_and_rival(scores.distances + lags, true)
    margins = [(rival - own) / 2]
    # The class of least p log(df + D) + lag has the least (df + D) exp(lag / p): that needs no log.
    assert scores.freedom is not None
    for df in filter(None, _TAILS):
        power, costs = df + scores.freedom[0], scores.distances + df
        costs *= np.exp(lags / power)
        own, rival = _own_and_rival(costs, true)
        margins.append(np.log(rival / own) * (power / 2))
    return margins


def _log_densities(scores: Scores) -> list[Floats]:
    return [scores.log_joint(df)[0] for df in _TAILS]


def _brier(margins: Array) -> Array:
    """Return the losses of float32 margins, whose tanh is far quicker."""
    return np.asarray(np.square(0.5 - 0.5 * np.tanh(0.5 * margins)))


@cache
def _losses_of_bins() -> Array:
    """Return the loss at each temperature (T, bins) of the margin in the middle of each bin."""
    bins = np.arange(-_BINS_A_SIDE, _BINS_A_SIDE, dtype=np.float32) + 0.5
    return _brier(_LEAST_MARGIN * np.sinh(bins / _BINS_A_NAT) / _TEMPERATURES[:, None])


def _tempered_brier(margins: Floats, shares: Floats) -> Floats:
    """Return the losses (tails, n), each line at about the temperature of its least mean.

    That is at most the typical margin. Otherwise every model that is wrong about half of the time
    would be tempered into a coin's toss, and all of them would tie.
    """
    singles = margins.clip(-_MOST_MARGIN, _MOST_MARGIN).astype(np.float32)
    logs = np.arcsinh(singles / _LEAST_MARGIN)
    bins = (logs * _BINS_A_NAT + _BINS_A_SIDE).astype(np.intp)
    counts = np.array([np.bincount(line, shares, 2 * _BINS_A_SIDE) for line in bins], np.float32)
    best = _TEMPERATURES[np.einsum("tb,lb->lt", _losses_of_bins(), counts).argmin(axis=1)]
    typical = _LEAST_MARGIN * np.sinh(np.einsum("ln,n", np.abs(logs), shares))
    temperatures = typical.clip(1 / _MOST_MARGIN, best).astype(np.float32)
    return _brier(singles / temperatures[:, None]).astype(np.float64)


@dataclass(frozen=True)
class Record:
    """The margins (tails, n) of some rows, with Gaussian tails and with heavier ones.

    With one class there is no rival, and the loss is the negative log density.
    """

    has_rivals: bool
    margins: Floats = field(default_factory=lambda: np.empty((len(_TAILS), 0)))
    weights: Floats = field(default_factory=lambda: np.empty(0))

    def with_rows(self, scores: Scores, ceilings: Floats | None = None) -> Record:
        """Return the record with these rows too. ``ceilings`` are each class's largest margin."""
        with np.errstate(all="ignore"):
            new = np.array(_margins(scores) if self.has_rivals else _log_densities(scores))
        new[np.isnan(new)] = 0
        if ceilings is not None and self.has_rivals:
            new = np.minimum(new, ceilings[scores.codes])
        margins = np.hstack([self.margins, new])
        return Record(self.has_rivals, margins, np.concatenate([self.weights, scores.weights]))

    @cached
    def _shares(self) -> Floats:
        return np.asarray(self.weights / self.weights.sum())

    @cached
    def _best(self) -> tuple[float, Floats, Floats]:
        losses = _tempered_brier(self.margins, self._shares) if self.has_rivals else -self.margins
        means = np.einsum("ln,n", losses, self._shares)
        best = means.argmin()
        return float(means[best]), losses[best], self.margins[best]

    @property
    def loss(self) -> float:
        """The mean loss."""
        return self._best[0]

    @property
    def accuracy(self) -> float:
        """The share of the rows whose class is the likeliest."""
        is_right = (self._best[2] > 0) | (not self.has_rivals)
        return float(self.weights[is_right].sum() / self.weights.sum())

    @cached
    def amount(self) -> float:
        """How many rows the weights stand for."""
        return round(float(self.weights.sum()), 6)

    def is_about_as_good_as(self, leader: Record) -> bool:
        """Return whether it is at most slightly worse than another, however surely."""
        stake = min(leader.loss, _LOSS_OF_A_GUESS - leader.loss)
        return self.has_rivals and self.loss - leader.loss < _SLIGHT * stake

    def errors_behind(self, leader: Record) -> float:
        """Return by how many standard errors this is worse than another on the same rows."""
        gap, amount = self.loss - leader.loss, self.amount
        variance = np.einsum("n,n", (self._best[1] - leader._best[1] - gap) ** 2, self._shares)
        return gap / max(math.sqrt(variance / amount), _LEAST_NOISE / amount)
