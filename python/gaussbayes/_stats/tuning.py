"""Mixtures in a subspace, moved by gradient descent to where they give better labels.

EM fits each class to its own rows. This fits the projection, the components' means and biases, and
in few directions their whiteners, to the log loss of the labels. The result is a poor density.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._support import Array, Floats, chunks
from .density import Gaussians
from .moments import require_stored

#: The degrees of freedom of the Student-t densities that are tuned.
DF = 8.0
# The true class has to win by this much, although its z is blurred by so much noise.
_MARGIN, _NOISE = 1.0, 0.2
_BATCH, _ROWS_A_STEP, _FEWEST_STEPS, _MOST_STEPS = 128, 6, 100, 600
# Large models take fewer steps. This bounds their number times the cells of all whiteners.
_MOST_WORK = 400_000_000
# Adam's rate starts here, or lower with fewer rows, and falls to 0.
_RATE, _ROWS_FOR_RATE = 0.04, 4000
_MOMENTUM, _SQUARES_MOMENTUM, _LEAST_SLOPE = 0.9, 0.999, 1e-7
# Wider whiteners have too many entries to learn from labels.
_WIDEST_WHITENER = 48
# Stands for the log of 0, whose differences would be NaN.
_IMPOSSIBLE = -1e4


def temperature_for(q: int) -> float:
    """Return the temperature of the loss. It is on the high side, so that more rows have a say."""
    return (DF + q) / 8


class Tuning(NamedTuple):
    """What is tuned. The ``biases`` add to the log joint of each of the C components."""

    projection: Array  # (q, d)
    means: Array  # (C, q)
    biases: Array  # (C,)
    whiteners: Array | None  # (C, q, q), lower triangular; None if they stay as they are

    @classmethod
    def from_plain(cls, plain: dict[str, Any], C: int, q: int, d: int) -> Tuning:
        """Rebuild stored parameters, and check that they fit together."""
        stored = cls(**plain)
        for values, shape in zip(stored, [(q, d), (C, q), (C,), (C, q, q)], strict=True):
            if values is not None or len(shape) < 3:
                require_stored(values, shape, least=-np.inf)
        return stored


class LogLoss(NamedTuple):
    """The mean log loss of Student-t mixtures, whose class k owns the next ``sizes[k]``.

    ``constants`` (C,) are their log joints at their centres, before the biases.
    """

    sizes: Array
    constants: Array

    def gradient(
        self, at: Tuning, X: Array, codes: Array, noise: Array, of_whiteners: bool
    ) -> Tuning:
        """Return it for rows X (n, d) of these classes, with ``noise`` (q, n) added to their z."""
        assert at.whiteners is not None
        (C, q), n, starts = at.means.shape, len(codes), self.sizes.cumsum() - self.sizes
        # With a last feature of 1, one product both subtracts the means and whitens.
        Z = np.vstack([at.projection @ X.T + noise, np.ones((1, n), X.dtype)])
        maps = np.concatenate([at.whiteners, at.whiteners @ -at.means[:, :, None]], axis=2)
        maps = maps.reshape(C * q, q + 1)
        white = (maps @ Z).reshape(C, q, n)
        sums = DF + np.einsum("cqn,cqn->cn", white, white)
        joint = (self.constants + at.biases)[:, None] - (DF + q) / 2 * np.log(sums)

        tops = np.maximum.reduceat(joint, starts)
        odds = _odds(joint - tops.repeat(self.sizes, axis=0))
        totals = np.add.reduceat(odds, starts)
        temperature, true = temperature_for(q), (codes, np.arange(n))
        logits = (tops + np.log(totals)) / temperature
        logits[true] -= _MARGIN
        errors = _odds(logits - logits.max(axis=0))
        errors /= errors.sum(axis=0)
        errors[true] -= 1

        of_joint = odds * (errors / (totals * (n * temperature))).repeat(self.sizes, axis=0)
        white *= (of_joint * -(DF + q) / sums)[:, None]  # Now the gradient of what it was.
        flat = white.reshape(C * q, n)
        of_maps = (flat @ Z[0 if of_whiteners else q :].T).reshape(C, q, -1)
        pulls, lower = of_maps[:, :, -1:], np.tri(q, dtype=X.dtype)
        return Tuning(
            maps[:, :q].T @ flat @ X,
            -(pulls.swapaxes(1, 2) @ at.whiteners)[:, 0],
            of_joint.sum(axis=1),
            (of_maps[:, :, :q] - pulls * at.means[:, None]) * lower if of_whiteners else None,
        )


def _odds(lags: Array) -> Array:
    """Return the exponentials, with a floor: products of numbers that underflow are slow."""
    return np.asarray(np.exp(lags.clip(min=-14)))


def _batches(chances: Floats, steps: int, generator: Any) -> Array:
    """Return the rows (steps, batch) to learn from, each about as often as its chance says."""
    levels = (generator.permutation(steps * _BATCH) + np.sqrt(0.5)) / (steps * _BATCH)
    totals = chances.cumsum()
    return np.asarray((totals / totals[-1]).searchsorted(levels).reshape(steps, _BATCH))


def tuned(
    gaussians: Gaussians,
    sizes: Array,
    projection: Floats,
    read: Callable[[Array], Floats],
    codes: Array,
    chances: Floats,
    generator: Any,
) -> Tuning:
    """Run Adam in float32, from these Gaussians and the ``projection`` of the rows to them.

    ``read`` gives some of the rows, with standardised columns.
    """
    (C, q), d, n = gaussians.means.shape, projection.shape[1], int((chances > 0).sum())
    steps = max(min(n // _ROWS_A_STEP, _MOST_STEPS, _MOST_WORK // (C * q * q)), _FEWEST_STEPS)
    used, batches = np.unique(_batches(chances, steps, generator), return_inverse=True)
    X = np.vstack([read(used[span]).astype(np.float32) for span in chunks(len(used), d)])
    codes, batches = codes[used], batches.reshape(steps, _BATCH)

    owners = [0] * C if gaussians.is_shared else range(C)
    whiteners = [gaussians.covariance.whiten(m, np.eye(q)).T for m in owners]
    start = projection, gaussians.means, np.zeros(C), whiteners
    now = Tuning(*(np.array(each, np.float32, order="C") for each in start))
    loss = LogLoss(sizes, (gaussians.constants[0] / -2).clip(min=_IMPOSSIBLE).astype(np.float32))

    rate, of_whiteners = _RATE * min(math.sqrt(n / _ROWS_FOR_RATE), 1), q <= _WIDEST_WHITENER
    rates = [rate / math.sqrt(d), rate, rate] + [rate / math.sqrt(q)] * of_whiteners
    moving: Any = now[: len(rates)]
    averages = [np.zeros((2, *each.shape), np.float32) for each in moving]
    for step, batch in enumerate(batches, 1):
        noise = (_NOISE * generator.standard_normal((q, _BATCH))).astype(np.float32)
        slopes: Any = loss.gradient(now, X[batch], codes[batch], noise, of_whiteners)
        pace = math.sqrt(1 - _SQUARES_MOMENTUM**step) / (1 - _MOMENTUM**step)
        pace *= 1 - (step - 1) / steps
        for values, slope, (mean, square), own in zip(
            moving, slopes, averages, rates, strict=False
        ):
            mean += (1 - _MOMENTUM) * (slope - mean)
            square += (1 - _SQUARES_MOMENTUM) * (slope * slope - square)
            values -= own * pace * mean / (np.sqrt(square) + _LEAST_SLOPE)
    found = Tuning(*(np.array(each, np.float64) for each in now))
    return found if of_whiteners else found._replace(whiteners=None)
