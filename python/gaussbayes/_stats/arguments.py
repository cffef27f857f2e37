"""From what a user gives as arguments to checked numbers, in the order of classes and features."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.schema import Schema
from .._support import Array, Floats, warn


def as_numbers(value: Any, name: str) -> Floats:
    """Return a copy of an argument as finite float64 numbers."""
    try:
        given = np.asarray(value)
        if given.dtype.kind not in "biufO":
            raise TypeError
        numbers = given.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold real numbers, not {value!r}.") from None
    if not np.isfinite(numbers).all() or np.ma.is_masked(value):
        raise ValueError(f"{name} must be finite, but holds NaN, infinity or a masked entry.")
    return numbers


def check_choice(name: str, value: Any, *choices: str) -> str:
    """Return ``value``, which has to be one of the choices."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices[:-1]))
        raise ValueError(f"{name} must be {listed} or {choices[-1]!r}, not {value!r}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    """Return ``value``, which has to be a boolean."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Return ``value``, which has to be a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")
    return int(value)


def check_fraction(name: str, value: Any, alternatives: str = "") -> float:
    """Return ``value``, which has to be a number from 0 to 1."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be {alternatives}a number from 0 to 1, not {value!r}.")
    return float(value)


def as_generator(random_state: Any) -> Any:
    """Return the source of randomness that scikit-learn would take, or a NumPy ``Generator``."""
    if random_state is None or random_state is np.random:
        return np.random
    if isinstance(random_state, numbers.Integral):
        return np.random.RandomState(int(random_state))
    if not isinstance(random_state, np.random.Generator | np.random.RandomState):
        raise ValueError(f"random_state must be a seed or a generator, not {random_state!r}.")
    return random_state


def warn_of_ignored_labels(value: Any, name: str, order: Array | None) -> None:
    """Warn of a pandas argument that goes by position, unless its labels count or agree."""
    for axis in getattr(value, "axes", ()):
        if order is not None and list(axis) not in (list(range(len(axis))), list(order)):
            warn(
                f"{name} is labelled {list(axis)[:10]}, but is matched by position to "
                f"{order[:10].tolist()}. Check the order, and pass an array. Wrappers such as "
                "VotingClassifier number the sorted classes from 0."
            )


_SUM_TOLERANCE = 1e-6


def _keys(classes: Array) -> list[Any]:
    return list(classes) if classes.dtype.kind in "mM" else list(classes.tolist())


def _is_labelled(axis: Any, classes: Array) -> bool:
    """Return whether this is a pandas index that names classes, and does not merely count.

    ``value_counts`` and the like are not in class order, so position would be the wrong guide.
    """
    if not hasattr(axis, "get_loc"):
        return False
    named = [key in axis for key in _keys(classes)]
    return all(named) or (any(named) and list(axis) != list(range(len(axis))))


def given_priors(priors: Any, classes: Array) -> Floats | None:
    """Check the ``priors`` argument, and return it in class order; None for class frequencies."""
    if priors is None:
        return None
    if isinstance(priors, str):
        if priors != "uniform":
            raise ValueError(
                f"priors must be None, 'uniform', a sequence or a mapping, not {priors!r}."
            )
        return np.full(len(classes), 1 / len(classes))
    if isinstance(priors, Mapping) or _is_labelled(getattr(priors, "index", None), classes):
        priors, labels = dict(priors), _keys(classes)
        if lacking := [label for label in labels if label not in priors]:
            raise ValueError(f"priors has no entry for the classes {lacking[:10]}.")
        values = as_numbers([priors[label] for label in labels], "priors")
        # The sum may count the extra keys, which can be classes that are yet to come.
        sums = [values.sum(), as_numbers(list(priors.values()), "priors").sum()]
    else:
        warn_of_ignored_labels(priors, "priors", classes)
        values = as_numbers(priors, "priors")
        sums = [values.sum()]
    if values.shape != classes.shape:
        raise ValueError(
            f"priors must have one number for each of the {len(classes)} classes, but has shape "
            f"{values.shape}. With partial_fit, declare every class in `classes`."
        )
    if (values < 0).any():
        raise ValueError(f"priors must not be negative, but holds {values.min():g}.")
    if all(abs(total - 1) > _SUM_TOLERANCE for total in sums):
        raise ValueError(f"priors must sum to 1, but sums to {sums[-1]:.8g}.")
    return values if abs(sums[0] - 1) <= _SUM_TOLERANCE or not sums[0] else values / sums[0]


def effective_priors(given: Floats | None, weights: Floats) -> Floats:
    """Return the priors, renormalised over the classes that have weight."""
    if not weights.any():
        raise ValueError("No row with weight has been seen, so there is nothing to fit.")
    priors = weights if given is None else np.where(weights > 0, given, 0.0)
    if not priors.any():
        raise ValueError("priors is zero for every class that has rows.")
    return np.asarray(priors / priors.sum())


def log_of(probabilities: Floats) -> Floats:
    """Return the logarithm, which is -inf for 0."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def given_costs(costs: Any, classes: Array) -> Floats | None:
    """Check the ``costs`` argument, and return it in class order."""
    if costs is None:
        return None
    matrix, n_classes = as_numbers(costs, "costs"), len(classes)
    for number, axis in enumerate(getattr(costs, "axes", ())):
        if _is_labelled(axis, classes):
            if not axis.is_unique or (positions := axis.get_indexer(_keys(classes))).min() < 0:
                raise ValueError(
                    f"costs is labelled {list(axis)[:10]}, but has to name each of the classes "
                    f"{_keys(classes)[:10]} once."
                )
            matrix = matrix.take(positions, axis=number)
        else:
            warn_of_ignored_labels(axis.to_series(), "costs", classes)
    if matrix.shape != (n_classes, n_classes):
        raise ValueError(
            f"costs must have shape ({n_classes}, {n_classes}), a row and a column for each class, "
            f"not {matrix.shape}. With partial_fit, declare every class in `classes`."
        )
    return matrix


def near_one(costs: Floats) -> Floats:
    """Rescale costs exactly, by a power of two, so that float32 holds them whatever their unit."""
    return np.asarray(np.ldexp(costs, -np.frexp(np.abs(costs).max())[1]))


AUTOMATIC_SHRINKAGE = ("oas", "ledoit_wolf")


def check_ridge(ridge: Any, schema: Schema) -> Floats | None:
    """Return the ridge for each feature, or None for ``"auto"``."""
    d = schema.n_features
    if isinstance(ridge, str) and ridge == "auto":
        return None
    values = None if ridge is None or isinstance(ridge, str) else as_numbers(ridge, "ridge")
    if values is None or values.shape not in ((), (d,)) or (values < 0).any():
        raise ValueError(
            f"ridge must be 'auto', a number that is not negative, or one such number for each of "
            f"the {d} features, not {ridge!r}."
        )
    warn_of_ignored_labels(ridge, "ridge", schema.feature_names)
    return np.full(d, values)


@dataclass(frozen=True)
class Settings:
    """The arguments that shape the Gaussians, in their plainest form."""

    shared_cov: bool = False
    diagonal: bool = False
    spherical: bool = False
    ridge: Floats | None = None  # For each feature; None is automatic.
    unbiased: bool = False
    pooling: float = 0.0
    shrinkage: float | str = 0.0
    shrinkage_target: str = "diagonal"
    singular: str = "regularize"
    rank: int | None = None
    missing: str = "raise"

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], schema: Schema) -> Settings:
        """Check an estimator's arguments. One that it does not have keeps the default here."""
        given = {**vars(cls()), **arguments}
        shrinkage, rank = given["shrinkage"], given["rank"]
        if shrinkage is None:
            shrinkage = 0.0
        elif not (isinstance(shrinkage, str) and shrinkage in AUTOMATIC_SHRINKAGE):
            shrinkage = check_fraction("shrinkage", shrinkage, "None, 'oas', 'ledoit_wolf' or ")

        def choice(name: str, *choices: str) -> str:
            return check_choice(name, given[name], *choices)

        return cls(
            shared_cov=check_flag("shared_cov", given["shared_cov"]),
            diagonal=check_flag("diagonal", given["diagonal"]),
            spherical=check_flag("spherical", given["spherical"]),
            ridge=check_ridge(given["ridge"], schema),
            unbiased=check_flag("unbiased", given["unbiased"]),
            pooling=check_fraction("pooling", given["pooling"]),
            shrinkage=shrinkage,
            shrinkage_target=choice("shrinkage_target", "diagonal", "spherical"),
            singular=choice("singular", "regularize", "raise", "pinv"),
            rank=None if rank is None else check_count("rank", rank),
            missing=choice("missing", "raise", "marginalize", "em"),
        )

    @property
    def ridge_argument(self) -> str | Floats:
        """The ridge as the argument takes it."""
        return "auto" if self.ridge is None else self.ridge

    def estimates_like(self, other: Settings) -> bool:
        """Return whether both make the same covariances of given moments."""
        names = vars(self).keys() - {"rank", "missing"}
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)
