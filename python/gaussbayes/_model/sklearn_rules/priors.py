"""The argument ``priors``, as scikit-learn's Gaussian classifiers take it."""

from __future__ import annotations

from typing import Any

from ..._stats.arguments import as_numbers, log_of, warn_of_ignored_labels
from ..._support import Array, Floats


def checked_priors(priors: Any, classes: Array, name: str = "priors") -> Floats:
    """Return the ``priors`` argument as numbers, of any positive sum.

    ``name`` is how the original spells it in the error that programs may match on.
    """
    values, n_classes = as_numbers(priors, "priors"), len(classes)
    if values.shape != (n_classes,):
        raise ValueError(
            f"Number of priors must match number of classes: there are {n_classes} classes, and "
            f"priors has shape {values.shape}."
        )
    if (values < 0).any():
        raise ValueError(f"{name} must be non-negative, but one is {values.min():g}.")
    if not values.any():
        raise ValueError("The sum of the priors should be 1, but priors is zero for every class.")
    warn_of_ignored_labels(priors, "priors", classes)
    return values


def log_priors(priors: Floats, name: str) -> Floats:
    """Return the logarithms of the priors in the attribute ``name``, of which some may be 0."""
    if not priors.any():
        raise ValueError(f"{name} is zero for every class.")
    return log_of(priors)
