"""Counts of discrete features, and their smoothed probabilities."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._engine.backend import Backend
from .._engine.forms import Form, Supported, Table
from .._support import Array, Floats, require_memory
from .arguments import log_of
from .moments import Statistics, add_weights, among_classes

# The counts, their logarithms, the packed table and working copies.
_COPIES = 6
# Stands in for a probability of zero in a row that no class can produce, so that the classes
# with the fewest such cells come first.
LOG_NEARLY_ZERO = math.log(1e-10)


def require_room_for_table(n_entries: float, n_classes: int) -> None:
    """Refuse a table that would not fit in memory."""
    require_memory(
        8.0 * _COPIES * n_entries * n_classes,
        f"A table of {n_entries:,.0f} categories and {n_classes:,} classes",
        "Check that neither y nor a column of X holds identifiers.",
    )


@dataclass(frozen=True)
class Counts(Statistics):
    """Weighted counts by entry and class. Feature j owns the next ``sizes[j]`` entries."""

    weights: Floats  # (K,)
    sizes: Array  # (d,), int64
    cells: Floats  # (sum(sizes), K)

    def expanded(self, positions: Array, n_classes: int) -> Counts:
        require_room_for_table(len(self.cells), n_classes)
        weights, cells = (
            among_classes(a, positions, n_classes) for a in (self.weights, self.cells)
        )
        return Counts(weights, self.sizes, cells)

    def merged(self, other: Counts, positions: Array, backend: Backend) -> Counts:
        other = other.expanded(positions, len(self.weights))
        weights = add_weights(self.weights, other.weights)
        sizes = np.maximum(self.sizes, other.sizes)
        return Counts(weights, sizes, self.widened(sizes) + other.widened(sizes))

    def widened(self, sizes: Array) -> Floats:
        """Return the cells, with zeros for the further entries of features of these sizes."""
        if np.array_equal(sizes, self.sizes):
            return self.cells
        ends = np.repeat(np.cumsum(self.sizes), sizes - self.sizes)
        return np.insert(self.cells, ends, 0.0, axis=0)

    def log_probabilities(self, alpha: Floats) -> Floats:
        """Return the log probability of each entry within its feature, smoothed by ``alpha`` (d,).

        A class that has neither counts nor smoothing for a feature finds its entries equally
        likely, as it does for every positive alpha.
        """
        used = self.sizes > 0
        sizes = self.sizes[used]
        smoothed = self.cells + np.repeat(alpha, self.sizes)[:, None]
        totals = np.add.reduceat(smoothed, np.cumsum(sizes) - sizes)
        if not totals.all():
            smoothed += np.repeat(totals == 0, sizes, axis=0)
            totals = np.where(totals == 0, sizes[:, None], totals)
        return log_of(smoothed) - np.repeat(np.log(totals), sizes, axis=0)


def finite_deviances(log_probabilities: Floats, log_priors: Floats) -> tuple[Floats, Array]:
    """Return a finite deviance for each entry and class, and which of them rule their class out.

    An entry that would rule out every class has never been seen, and is skipped.
    """
    impossible = np.isneginf(log_probabilities)
    if not impossible.any():
        return -2 * log_probabilities, impossible
    seen = ~impossible[:, np.isfinite(log_priors)].all(axis=1, keepdims=True)
    return -2 * np.where(impossible, LOG_NEARLY_ZERO, log_probabilities) * seen, impossible & seen


def ruling_out(inner: Form, excess: Form, limits: Floats | float, log_priors: Floats) -> Supported:
    """Return ``inner``, ruling out the classes whose ``excess`` reaches their limit."""
    # A class without a prior must not pass for one that can produce the row.
    return Supported(inner, excess, np.where(np.isfinite(log_priors), limits, -np.inf))


def table_form(sizes: Array, log_probabilities: Floats, log_priors: Floats) -> Form:
    """Return the form of features that each pick one of their entries."""
    deviances, impossible = finite_deviances(log_probabilities, log_priors)
    table = Table(sizes, deviances)
    if not impossible.any():
        return table
    return ruling_out(table, Table(sizes, impossible.astype(np.float64)), 0.5, log_priors)
