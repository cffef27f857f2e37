"""Whether pruning pays, judged by a few rows that are drawn from the model.

A wrong judgement costs speed alone. docs/internals/pruning.md describes the search.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._support import Array, Floats
from .backend import Backend
from .forms import Need, Pruned, Triangular

_NARROWEST = 32
_TRIAL_GAUSSIANS, _TRIAL_ROWS = 12, 24
# Times are counted in float32 products. These are of one in 16 bits, where real rows go further
# than drawn ones, and of one in float64 on gathered rows.
_ROUNDED, _GATHERED = 0.7, 3.0
# What comes on top of them: for a row, a cell, a Gaussian (twice for a component), one that is
# raced, and each strip.
_ROW, _CELL, _GAUSSIAN, _RACE, _STRIP = 9000, 100, 300, 1500, 500
_STRIP_ROWS = 32
# The error of rounding both a row and a whitener, over their norms and the root of their width.
_ROUNDING = 2.5e-5
# About how far a deviance has to be behind: to be left out of float32 and of float64 results, and
# for a component, to be left out of a label and out of a sum.
_BEHIND_SINGLE, _BEHIND_DOUBLE, _BEHIND_LABEL, _BEHIND_SUM = 40.0, 80.0, 18.0, 60.0


def _times(rows: Floats, matrix: Floats) -> Floats:
    """For so few rows, this is quicker than a product that first packs the matrix."""
    return np.asarray(np.einsum("ri,ij->rj", rows, matrix))


class Trial(NamedTuple):
    """What the search would see of m of the Gaussians, for n rows."""

    pooled: Floats
    tried: Array  # (m,): their numbers.
    sums: Floats  # (m, strips, n): the squares so far, after each strip.
    tangents: Floats  # (m, n): squared, and toward the row's own Gaussian.
    errors: Floats  # (m, n): of the roots of both.

    @classmethod
    def of(
        cls, backend: Backend, form: Triangular, covariances: Floats, bias: Floats
    ) -> Trial | None:
        """Return the trial of a model, unless it cannot be pruned."""
        d, possible = form.means.shape[1], np.flatnonzero(bias < np.inf)
        if not backend.shortcuts or form.subtract_first or len(possible) < 2 or d < _NARROWEST:
            return None
        tried = possible[:: -(-len(possible) // _TRIAL_GAUSSIANS)]
        each = -(-_TRIAL_ROWS // len(tried))
        # Noise enough for this, without the time that importing numpy.random takes.
        cells = np.arange(len(tried) * each * d, dtype=np.float64)
        noise = np.sqrt(2) * np.sin(cells * cells).reshape(len(tried), each, d)
        whiteners, means, pooled = form.whiteners, form.means, covariances.mean(axis=0)
        with np.errstate(all="ignore"):
            centres = means[tried].repeat(each, axis=0)
            rows = centres + np.vstack(
                [
                    _times(_times(own, whiteners[k]), covariances[k])
                    for k, own in zip(tried, noise, strict=True)
                ]
            )
            both = np.vstack([rows, centres])
            whitened = np.array(
                [backend.multiply(whiteners[k], (both - means[k]).T) for k in tried]
            )
            z, toward = np.split(whitened, 2, axis=2)
            tangents = np.square((z * toward).sum(axis=1)) / (np.square(toward).sum(axis=1) + 1e-9)
            variances = np.diagonal(pooled) + np.square(means).mean(axis=0)
            lengths = np.sqrt(np.square(rows) @ np.where(np.diagonal(pooled) > 0, 1 / variances, 0))
            squares = [
                np.einsum("ij,ij,j->i", whiteners[k], whiteners[k], variances) for k in tried
            ]
            errors = (
                _ROUNDING * math.sqrt(d) * np.outer(np.square(squares).sum(axis=1) ** 0.25, lengths)
            )
            return cls(
                pooled, tried, np.square(z).cumsum(axis=1)[:, _ends(d) - 1], tangents, errors
            )

    def time(self, form: Pruned, need: Need, single: bool, needs_order: bool) -> float:
        """Return the time of pruning over that of dense float32 scoring."""
        (count, d), is_mixture = form.inner.means.shape, form.owners[-1] + 1 < len(form.owners)
        lag = is_mixture * _BEHIND_LABEL
        if not needs_order:
            lag = _BEHIND_SINGLE if single or need is Need.LABELS else _BEHIND_DOUBLE
            lag = lag * form.temperature + is_mixture * _BEHIND_SUM
        limits, ends = self._limits(form, lag), _ends(d)
        stays = self.sums <= limits[:, None]
        times = _RACE + np.cumsum(_STRIP + _ROUNDED * np.diff(ends, prepend=0) * (ends - 8).clip(0))
        races = times[stays[:, :-1].sum(axis=1)] * (self.tangents <= limits)
        # The best one runs to the end. Each other stands for several that were not tried.
        weight, whole = (count - 1) / (len(self.tried) - 1), d * (d + 3) / 2
        racing = times[-1] + weight * (races.sum(axis=0).mean() - times[-1])
        rivals = stays[:, -1].sum(axis=0) - 1
        gathered = weight * rivals.mean() + (1 if need is Need.DENSITY else (rivals > 0).mean())
        guiding = _ROW + _CELL * d + count * (_GAUSSIAN * (1 + is_mixture) + d)
        return float(
            (guiding + racing + gathered * (_GATHERED * whole + _CELL * d)) / (count * whole)
        )

    def _limits(self, form: Pruned, lag: float) -> Floats:
        """Return the sums (m, n) at which each is ``lag`` behind the best. NaN if it starts so."""
        bias = form.bias[self.tried, None]
        with np.errstate(all="ignore"):
            highest = np.square(np.sqrt(self.sums[:, -1]) + self.errors)
            if form.df:
                least = (form.power * np.log1p(highest / form.df) + bias).min(axis=0)
                room = form.df * np.expm1((least + lag - bias) / form.power)
            else:
                room = (highest + bias).min(axis=0) + lag - bias
            return np.asarray(np.square(np.sqrt(room) + self.errors))


def _ends(d: int) -> Array:
    """Return how many of a whitener's rows are done after each strip."""
    return np.arange(d, 0, -_STRIP_ROWS)[::-1]
