"""The models of the twins: scikit-learn's fitted attributes, lowered to runners without it.

scikit-learn predicts from its attributes, and programs rely on that when they assign to ``coef_``.
So the attributes are what a twin's model states and stores, and any statistics follow from them.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._engine import get_backend
from .._engine.backend import Backend, Sample
from .._engine.rows import Rows, naming_columns
from .._inputs.labels import with_text_dtype
from .._inputs.schema import Schema
from .._stats.arguments import as_numbers, by_label, log_of
from .._stats.covariance import DiagonalCovariance
from .._stats.density import Density, Gaussians
from .._stats.estimate import overall_mean, total_variances
from .._stats.moments import Moments, Statistics
from .._stats.solution import warn_of_constant_columns
from .._support import Array, Floats, cached, class_names
from .base import Model


class Field(NamedTuple):
    """What is asked of a value."""

    # A sign for each: K classes, d features, m rows of coef_, 3, or a size that fields agree on.
    axes: str
    least: float = -np.inf
    finite: bool = True

    def check(self, name: str, value: Floats, sizes: dict[str, int]) -> None:
        """Raise unless the value suits, and add the sizes that it settles."""
        if value.ndim == len(self.axes):
            for axis, size in zip(self.axes, value.shape, strict=True):
                sizes.setdefault(axis, size)
        if value.shape != tuple(sizes.get(axis) for axis in self.axes):
            wanted = " x ".join(str(sizes.get(axis, "any")) for axis in self.axes) or "()"
            raise ValueError(
                f"The stored {name} has shape {value.shape}, but a model of {sizes['K']} classes "
                f"and {sizes['d']} features needs {wanted}."
            )
        if not (np.isfinite(value) if self.finite else ~np.isnan(value)).all():
            raise ValueError(f"{name} holds NaN or infinity.")
        if (value < self.least).any():
            raise ValueError(f"{name} must not be below {self.least:g}, but holds {value.min():g}.")


class Stated(NamedTuple):
    """Float64 arrays by name. Those that end in an underscore are the estimator's attributes."""

    values: dict[str, Floats]
    dtypes: dict[str, str]  # Of every attribute as it is shown, also of those that are deferred.


@dataclass(frozen=True, eq=False, repr=False)
class TwinModel(Model):
    """Once it is `checked`, it keeps what it has ``stated``, whatever becomes of its arguments."""

    fields: ClassVar[Mapping[str, Field]]
    #: The attributes that scores need. The first has a column for each feature.
    scored: ClassVar[tuple[str, ...]]
    #: For an attribute, the private values that no longer hold once it is changed.
    dependants: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    #: The attributes that the deferred ones follow from. Those are settled before these change.
    sources: ClassVar[tuple[str, ...]] = ()

    stated: Stated = field(default_factory=lambda: Stated({}, {}))

    # What a twin supplies, beside its runners.

    def _derived(self) -> Stated:
        """Return what the statistics and the arguments come to."""
        raise NotImplementedError

    @classmethod
    def _statistics_of(cls, stated: Stated) -> Any:
        """Return the statistics that the attributes stand for, if they say enough."""
        return None

    @classmethod
    def _deferrable(cls, values: Mapping[str, Floats]) -> tuple[str, ...]:
        """Return the attributes that `_deferred` can compute from these values."""
        return ()

    @property
    def _values(self) -> dict[str, Floats]:
        """The stated values, with any that had to wait for rows to be counted."""
        return self.stated.values

    @property
    def _deferred(self) -> dict[str, Floats]:
        """The attributes that are costly, and so wait until they are needed."""
        raise NotImplementedError

    # Learning.

    @classmethod
    def fit(
        cls, arguments: Mapping[str, Any], X: Any, y: Any, sample_weight: Any = None, **fields: Any
    ) -> Self:
        model, sample = cls.blank(arguments, X, y, sample_weight)
        with naming_columns(model.schema.feature_names):
            return model._sharing(**fields).fitted(sample).checked()

    @classmethod
    def blank(cls, *arguments: Any, **options: Any) -> tuple[Self, Sample]:
        model, sample = super().blank(*arguments, **options)
        classes = cls.as_classes(model.schema.classes)
        return model._sharing(schema=model.schema._replace(classes=classes)), sample

    @staticmethod
    def as_classes(labels: Array) -> Array:
        """Return sorted labels in the dtype that scikit-learn gives ``classes_``."""
        return with_text_dtype(labels)

    def require_mergeable(self) -> None:
        if self.statistics is None:
            raise ValueError(f"This {self.estimator} lacks the counts that further rows need.")

    def checked(self) -> Self:
        if self.stated.values:
            return self
        if not self.class_weights.any():
            raise ValueError("No row with weight has been seen, so there is nothing to fit.")
        stated = self._derived()
        if not self.class_weights.all():
            stated.values["unseen"] = 1.0 * (self.class_weights == 0)
        return self._sharing(stated=stated)

    def solved(self) -> Self:
        return Model.solved(self.checked())

    def _given_priors(self, name: str = "priors", title: str = "") -> Floats | None:
        """Return the argument as numbers of any positive sum. Programs match on its ``title``."""
        if (given := self.arguments[name]) is None:
            return None
        classes = self.schema.classes
        priors = as_numbers(by_label(given, name, classes), name)
        if priors.shape != classes.shape:
            raise ValueError("Number of priors must match number of classes.")
        if priors.min() < 0 or not priors.any():
            raise ValueError(f"{title or name} must be non-negative, and not all priors zero.")
        return priors

    # Attributes.

    def __getitem__(self, name: str) -> Floats:
        values = self.stated.values if name in self.stated.values else self._values
        return values[name] if name in values else self._deferred[name]

    def attribute(self, name: str) -> Any:
        """Return an attribute as scikit-learn has it, but read-only."""
        array = self[name].astype(self.stated.dtypes[name], copy=False).view()
        array.flags.writeable = False
        return array if array.ndim else array[()]

    @cached
    def shown(self) -> dict[str, Any]:
        """The attributes that are at hand."""
        return {
            name: self.attribute(name) for name in self.stated.dtypes.keys() & self.stated.values
        }

    @classmethod
    def _as_arrays(cls, attributes: Mapping[str, Any]) -> dict[str, Array]:
        """Return attributes that came from outside as arrays of numbers."""
        arrays = {}
        for name, value in attributes.items():
            try:
                arrays[name] = np.asarray(value)
                arrays[name].astype(np.float64, casting="same_kind")
            except (TypeError, ValueError):
                raise ValueError(f"{name} must be a rectangular array of real numbers.") from None
        return arrays

    @classmethod
    def from_attributes(
        cls,
        attributes: Mapping[str, Any],
        arguments: Mapping[str, Any],
        schema: Schema,
        before: Self | None = None,
    ) -> Self:
        """Return the model of these attributes, and of the others of the model ``before``."""
        arrays, values, dtypes = cls._as_arrays(attributes), {}, {}
        if before is not None:
            stale = {private for name in arrays for private in cls.dependants.get(name, ())}
            deferred = () if arrays.keys().isdisjoint(cls.sources) else before.stated.dtypes
            names = {*before._values, *deferred} - stale
            values, dtypes = {name: before[name] for name in names}, before.stated.dtypes
        values |= {name: np.array(array, np.float64, order="C") for name, array in arrays.items()}
        dtypes = dtypes | {name: array.dtype.name for name, array in arrays.items()}
        if not schema.n_features:  # As in scikit-learn, n_features_in_ need not have been set.
            width = np.atleast_1d(values.get(cls.scored[0], 0)).shape[-1]
            schema = schema._replace(n_features=width)
        fields = cls._from_plain({"values": values, "dtypes": dtypes}, schema)
        if before is not None:
            return replace(before, schema=schema, warns=False, **fields)
        return cls(
            arguments, get_backend(arguments["backend"], arguments["n_jobs"]), schema, **fields
        )

    def _to_plain(self) -> dict[str, Any]:
        return {"values": dict(self._values), "dtypes": dict(self.stated.dtypes)}

    @classmethod
    def _from_plain(cls, plain: dict[str, Any], schema: Schema) -> dict[str, Any]:
        values, dtypes = stated = Stated(dict(plain["values"]), dict(plain["dtypes"]))
        if not (
            all(isinstance(v, np.ndarray) and v.dtype == np.float64 for v in values.values())
            and all(np.dtype(dtype).kind in "biuf" for dtype in dtypes.values())
        ):
            raise ValueError("The stored attributes are not arrays of numbers.")
        present = dtypes.keys() & {*values, *cls._deferrable(values)}
        if lacking := sorted({*dtypes, *cls.scored} - present):
            raise ValueError(f"The model lacks its attribute {lacking[0]}.")
        K = len(schema.classes)
        sizes = {"K": K, "d": schema.n_features, "m": 1 if K == 2 else K, "3": 3}
        for name, demand in cls.fields.items():
            if name in values:
                demand.check(name, values[name], sizes)
        return {"statistics": cls._statistics_of(stated), "stated": stated}

    def _description(self) -> dict[str, Any]:
        values = self.stated.values
        priors = values.get("priors_", values.get("class_prior_"))
        if "class_log_prior_" in values:
            priors = np.exp(values["class_log_prior_"])
        fields: dict[str, Any] = {"model": self.estimator, "priors": priors}
        fields["counts"] = values.get("class_count_")
        why_none = "a twin stores only its attributes"
        pooled = values.get("within", values.get("covariance_"))
        if isinstance(density := self.posterior, Density):
            means, covariance = density.gaussians.means, density.gaussians.covariance
            is_diagonal = isinstance(covariance, DiagonalCovariance)
            matrices = covariance.variances if is_diagonal else covariance.matrices()
            fields["gaussians"] = means, matrices, why_none
        elif "means_" in values and pooled is not None:
            fields["gaussians"] = values["means_"], pooled[None], why_none
        return fields

    # Scoring.

    @cached
    def _is_single(self) -> bool:
        return all(self.stated.dtypes[name] == "float32" for name in self.scored)

    def result_type(self, rows: Rows) -> type:
        return np.float32 if self._is_single and fits_single(rows.dtype) else np.float64

    def _possible(self, log_priors: Floats, name: str) -> Floats:
        """Rule out the classes that have had no rows. ``name`` is the attribute of the priors."""
        if "unseen" in self.stated.values:
            log_priors = np.where(self["unseen"] > 0, -np.inf, log_priors)
        if log_priors.max() == -np.inf:
            raise ValueError(f"{name} is zero for every class that has rows.")
        return log_priors


@functools.cache
def fits_single(dtype: np.dtype[Any]) -> bool:
    """Return whether NumPy's arithmetic between this dtype and float32 is in float32."""
    return bool(np.promote_types(dtype, np.float32) == np.float32)


# GaussianNB.

_DEFAULT_SMOOTHING = 1e-9
# Smoothing that leaves under the first share of what parts the classes is cut to leave the second.
_DROWNED, _RESTORED = 0.5, 0.99


def _without_drowning(epsilon: float, moments: Moments) -> float:
    """Return ``epsilon``, or less if one feature's huge unit would have it drown the others."""
    totals = total_variances(moments)
    between = (totals - moments.stacked_scatter().sum(axis=0) / moments.weights.sum())[totals > 0]
    totals = totals[totals > 0]

    def separation(added: float) -> float:
        """Return the sum of each feature's share of variance that lies between the classes."""
        return float((between / (totals + added)).sum())

    if separation(epsilon) < _DROWNED * (whole := separation(0)):
        while separation(epsilon) < _RESTORED * whole:
            epsilon /= 10
    return epsilon


def _together(moments: Moments) -> Moments:
    """Return the statistics of all rows, as one class."""
    if not (n := moments.weights.sum(keepdims=True)):
        return moments.take(slice(1))
    scatter = total_variances(moments)[None] * n
    return Moments("diagonal", n, n, overall_mean(moments)[None], scatter)


@dataclass(frozen=True)
class NaiveStatistics(Statistics):
    """Diagonal moments. ``epsilon_`` counts each row with weight once, so it has its own."""

    moments: Moments
    unweighted: Moments | None  # None until rows have had weights.
    dtype: str

    @property
    def weights(self) -> Floats:
        """The weighted number of rows of each class."""
        return self.moments.weights

    def expanded(self, positions: Array, n_classes: int) -> NaiveStatistics:
        return replace(self, moments=self.moments.expanded(positions, n_classes))

    def merged(self, other: NaiveStatistics, positions: Array, backend: Backend) -> NaiveStatistics:
        moments, unweighted = self.moments.merged(other.moments, positions, backend), None
        if self.unweighted or other.unweighted:
            ours, theirs = (side.unweighted or _together(side.moments) for side in (self, other))
            unweighted = ours.merged(theirs, np.arange(1), backend)
        return NaiveStatistics(moments, unweighted, self.dtype)


class NaiveModel(TwinModel):
    """Class means and variances."""

    estimator = "GaussianNB"
    methods = frozenset({"predict_joint_log_proba"})
    fields: ClassVar[Mapping[str, Field]] = {
        "theta_": Field("Kd"),
        "var_": Field("Kd", least=0),
        "class_prior_": Field("K", least=0),
        "class_count_": Field("K", least=0),
        "epsilon_": Field("", least=0),
        "unweighted": Field("3d"),  # The count, mean and scatter of each feature.
        "unseen": Field("K"),
    }
    dependants: ClassVar[Mapping[str, tuple[str, ...]]] = {"class_count_": ("unseen",)}
    scored = ("theta_", "var_", "class_prior_")

    def _gather(self, sample: Sample, classes: Array) -> NaiveStatistics:
        moments, unweighted = Moments.of(self.backend, sample, "diagonal"), None
        if sample.weights is not None:
            each_once = sample._replace(weights=np.sign(sample.weights))
            unweighted = _together(Moments.of(self.backend, each_once, "diagonal"))
        dtype = "float32" if sample.X.dtype.char in "fe" else "float64"
        return NaiveStatistics(moments, unweighted, dtype)

    def _derived(self) -> Stated:
        moments, unweighted = self.statistics.moments, self.statistics.unweighted
        counts, priors = moments.weights, self._given_priors(title="Priors")
        if priors is not None and not np.isclose(priors.sum(), 1):
            raise ValueError(f"The sum of the priors should be 1, not {priors.sum():.8g}.")
        smoothing = float(self.arguments["var_smoothing"])
        epsilon = smoothing * total_variances(unweighted or moments).max()
        if smoothing <= _DEFAULT_SMOOTHING:  # More is asked for, whatever it does.
            epsilon = _without_drowning(epsilon, moments)
        variances = moments.stacked_scatter() / np.where(counts > 0, counts, 1.0)[:, None]
        values = {
            "theta_": moments.means,
            "var_": variances + epsilon,
            "class_prior_": counts / counts.sum() if priors is None else priors,
            "class_count_": counts,
            "epsilon_": np.array(epsilon),
        }
        dtypes = dict.fromkeys(values, self.statistics.dtype)
        if unweighted is not None:
            n = np.broadcast_to(unweighted.weights, unweighted.means.shape)
            values["unweighted"] = np.concatenate([n, unweighted.means, unweighted.scatter])
        return Stated(values, dtypes)

    @classmethod
    def _statistics_of(cls, stated: Stated) -> NaiveStatistics | None:
        values, unweighted = stated.values, None
        if not {"class_count_", "epsilon_"} <= values.keys():
            return None
        if "unweighted" in values:
            n, means, scatter = values["unweighted"][:, None]
            unweighted = Moments("diagonal", n[:, 0], n[:, 0], means, scatter)
        counts, is_single = values["class_count_"], stated.dtypes["theta_"] == "float32"
        scatter = np.maximum(values["var_"] - values["epsilon_"], 0) * counts[:, None]
        moments = Moments("diagonal", counts, counts, values["theta_"], scatter)
        return NaiveStatistics(moments, unweighted, "float32" if is_single else "float64")

    @classmethod
    def fit(cls, *arguments: Any, **fields: Any) -> Self:
        return super().fit(*arguments, **fields)._told()

    def _told(self) -> Self:
        """Warn of columns that have no variance in a class but ``epsilon_``."""
        if self.warns:
            constant = (self["var_"] == self["epsilon_"]) & (self["class_count_"][:, None] > 1)
            names = class_names(self.schema.classes), self.schema.columns, "a larger var_smoothing"
            warn_of_constant_columns(self["theta_"], self["var_"], constant, *names)
        return self._sharing(warns=False)

    @cached
    def density(self) -> Density:
        return self._density_of(~self._uninformative | (self["var_"] > 0).all(axis=0))

    @cached
    def posterior(self) -> Density:
        self._told()
        # A feature that was constant has the tiny variance epsilon_. Any other value of it would
        # add so much to every score that the differences between them were rounded away.
        return self._density_of(~self._uninformative) if self._uninformative.any() else self.density

    @cached
    def _log_priors(self) -> Floats:
        return self._possible(log_of(self["class_prior_"]), "class_prior_")

    @cached
    def _uninformative(self) -> Array:
        """The features that every possible class has the same density for."""
        possible = np.isfinite(self._log_priors)
        first = possible.argmax()
        same = (self["theta_"] == self["theta_"][first]) & (self["var_"] == self["var_"][first])
        return np.asarray(same[possible].all(axis=0))

    def _density_of(self, active: Array) -> Density:
        variances = self["var_"]
        if not variances.all():
            variances = np.where(np.isfinite(self._log_priors)[:, None], variances, 1.0)
            for k, j in np.argwhere((variances == 0) & active)[:1]:
                raise ValueError(
                    f"var_[{k}, {j}] is 0: that feature is constant in that class, so it has no "
                    "density. Fit more rows, or use a var_smoothing above 0."
                )
        covariance = DiagonalCovariance(self.backend, variances * active, active)
        return Density(Gaussians(self["theta_"], covariance, self._log_priors))
