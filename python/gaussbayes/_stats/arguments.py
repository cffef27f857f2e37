"""From what a user gives as arguments to checked numbers, in the order of classes and features."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._engine.backend import ScatterKind
from .._inputs.schema import Schema
from .._support import Array, Floats

_SUM_TOLERANCE = 1e-6
_BY_POSITION = (
    "An array goes by position. Wrappers such as VotingClassifier number the sorted classes from 0."
)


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


def _keys(labels: Array) -> list[Any]:
    return list(labels) if labels.dtype.kind in "mM" else list(labels.tolist())


def _is_labelled(axis: Any, labels: Array) -> bool:
    """Return whether this is a pandas index that has to be read, and does not merely count.

    ``value_counts`` and the like are not in class order, so position would be the wrong guide.
    """
    if not hasattr(axis, "get_loc"):
        return False
    return list(axis) != list(range(len(axis))) or all(key in axis for key in _keys(labels))


def by_label(value: Any, name: str, labels: Array | None) -> Any:
    """Return a pandas argument in the order of these classes or features. Others pass."""
    for number, axis in enumerate(getattr(value, "axes", ())):
        if labels is not None and _is_labelled(axis, labels):
            if not axis.is_unique or (positions := axis.get_indexer(_keys(labels))).min() < 0:
                raise ValueError(
                    f"{name} is labelled {list(axis)[:10]}, but has to name each of "
                    f"{_keys(labels)[:10]} once. {_BY_POSITION}"
                )
            value = value.take(positions, axis=number)
    return value


def given_priors(priors: Any, classes: Array) -> Floats | None:
    """Check the ``priors`` argument, and return it in class order; None for class frequencies."""
    if priors is None:
        return None
    if isinstance(priors, str):
        if priors == "empirical":
            return None
        if priors != "uniform":
            raise ValueError(
                f"priors must be None, 'empirical', 'uniform', a sequence or a mapping, not "
                f"{priors!r}."
            )
        return np.full(len(classes), 1 / len(classes))
    if isinstance(priors, Mapping) or _is_labelled(getattr(priors, "index", None), classes):
        priors, labels = dict(priors), _keys(classes)
        if lacking := [label for label in labels if label not in priors]:
            raise ValueError(f"priors has no entry for the classes {lacking[:10]}. {_BY_POSITION}")
        values = as_numbers([priors[label] for label in labels], "priors")
        # The sum may count the extra keys, which can be classes that are yet to come.
        sums = [values.sum(), as_numbers(list(priors.values()), "priors").sum()]
    else:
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
    matrix, n_classes = as_numbers(by_label(costs, "costs", classes), "costs"), len(classes)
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


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_ridge(ridge: Any, schema: Schema) -> Floats | None:
    """Return the ridge for each feature, or None for ``"auto"``."""
    d = schema.n_features
    if _is_auto(ridge):
        return None
    ridge = by_label(ridge, "ridge", schema.feature_names)
    values = None if ridge is None or isinstance(ridge, str) else as_numbers(ridge, "ridge")
    if values is None or values.shape not in ((), (d,)) or (values < 0).any():
        raise ValueError(
            f"ridge must be 'auto', a number that is not negative, or one such number for each of "
            f"the {d} features, not {ridge!r}."
        )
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
    #: Whether the default covariance decides the pooling and the shrinkage.
    automatic: bool = False

    @classmethod
    def from_arguments(
        cls, arguments: Mapping[str, Any], schema: Schema, usual_pooling: float = 0.0
    ) -> Settings:
        """Check an estimator's arguments. One that it does not have keeps the default here.

        Whoever regularises by hand gets nothing more, but for the ``usual_pooling``.
        """
        given = {**vars(cls()), "shrinkage": "auto", **arguments}
        pooling, shrinkage, rank = given["pooling"], given["shrinkage"], given["rank"]
        is_default = all(map(_is_auto, (pooling, shrinkage, given["ridge"])))
        if shrinkage is None or _is_auto(shrinkage):
            shrinkage = 0.0
        elif not (isinstance(shrinkage, str) and shrinkage in AUTOMATIC_SHRINKAGE):
            words = "'auto', None, 'oas', 'ledoit_wolf' or "
            shrinkage = check_fraction("shrinkage", shrinkage, words)
        if _is_auto(pooling):
            pooling = 0.0 if isinstance(shrinkage, str) else usual_pooling

        def choice(name: str, *choices: str) -> str:
            return check_choice(name, given[name], *choices)

        return cls(
            shared_cov=check_flag("shared_cov", given["shared_cov"]),
            diagonal=check_flag("diagonal", given["diagonal"]),
            spherical=check_flag("spherical", given["spherical"]),
            ridge=check_ridge(given["ridge"], schema),
            unbiased=check_flag("unbiased", given["unbiased"]),
            pooling=check_fraction("pooling", pooling, "'auto' or "),
            shrinkage=shrinkage,
            shrinkage_target=choice("shrinkage_target", "diagonal", "spherical"),
            singular=choice("singular", "regularize", "raise", "pinv"),
            rank=None if rank is None else check_count("rank", rank),
            missing=choice("missing", "raise", "marginalize", "em"),
            automatic=is_default and given["singular"] == "regularize",
        )

    def __post_init__(self) -> None:
        if self.spherical and self.diagonal:
            raise ValueError(
                "diagonal=True gives each feature its own variance and spherical=True gives them "
                "all the same one. Choose one."
            )
        if self.rank is not None and self.kind != "pooled":
            raise ValueError(
                "rank counts Fisher directions, which only a shared full covariance has: "
                "shared_cov=True, without diagonal or spherical."
            )
        if isinstance(self.shrinkage, str) and self.pooling:
            raise ValueError(
                f"shrinkage={self.shrinkage!r} is estimated from a class's own rows, so it needs "
                "pooling=0. Give shrinkage as a number to use both."
            )
        if isinstance(self.shrinkage, str) and self.kind == "diagonal":
            raise ValueError(
                f"shrinkage={self.shrinkage!r} is estimated from the correlations, which a "
                "diagonal or spherical model does not keep. Give shrinkage as a number."
            )

    @property
    def kind(self) -> ScatterKind:
        """The least scatter that the covariances need."""
        if self.diagonal or self.spherical:
            return "diagonal"
        return "pooled" if self.shared_cov else "full"

    @property
    def ridge_argument(self) -> str | Floats:
        """The ridge as the argument takes it."""
        return "auto" if self.ridge is None else self.ridge

    def estimates_like(self, other: Settings) -> bool:
        """Return whether both make the same Gaussians of given moments."""
        names = vars(self).keys() - {"missing"}
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)
