"""The fitted state of a twin: scikit-learn's attributes, and the models that they lower to.

scikit-learn predicts from its attributes, and programs rely on that when they assign to ``coef_``
or change ``class_prior_`` in place. So a fit exposes copies, and notices when one has changed.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..._engine.backend import Backend
from ..._inputs.schema import Schema
from ..._support import Array, Floats
from ..protocols import Fit


class Field(NamedTuple):
    """What is asked of a value that results are computed from."""

    # A sign for each: K classes, d features, m rows of coef_, 3, or a size that fields agree on.
    axes: str
    least: float = -np.inf
    finite: bool = True
    required: bool = True


class _Exposed(NamedTuple):
    """An attribute that a program holds, and the layout and bytes that its arrays had then."""

    value: Any
    contents: list[tuple[Any, bytes]] | None  # None if the fit does not stand for the value yet.

    @classmethod
    def of(cls, value: Any) -> _Exposed:
        return cls(value, [(layout, cells.tobytes()) for layout, cells in _arrays(value)])

    def has_changed(self) -> bool:
        if self.contents is None or len(arrays := _arrays(self.value)) != len(self.contents):
            return True
        # startswith compares with an array's own memory, where == would need a copy as bytes.
        return any(
            layout != old_layout or not old.startswith(cells.data)
            for (layout, cells), (old_layout, old) in zip(arrays, self.contents, strict=True)
        )


def _arrays(value: Any) -> list[tuple[Any, Array]]:
    """Return the layout of each array in a value, and its cells as they lie in memory."""
    arrays = map(np.asarray, value if isinstance(value, list | tuple) else [value])
    return [((a.shape, a.strides, a.dtype), a.ravel("K")) for a in arrays]


class TwinFit(Fit):
    """Float64 arrays by name. Those that end in an underscore are the estimator's attributes."""

    fields: ClassVar[Mapping[str, Field]]
    #: The attributes whose dtypes, with that of X, make the dtype of the scores.
    scored: ClassVar[tuple[str, ...]]
    #: For an attribute, the private values that no longer hold once it is changed.
    dependants: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    #: The attributes that scikit-learn keeps as a list, with an array for each class.
    listed: ClassVar[tuple[str, ...]] = ()

    def __init__(self, backend: Backend, values: dict[str, Floats], dtypes: dict[str, str]) -> None:
        """``dtypes`` names every attribute, also those that are deferred."""
        self.backend, self.values, self.dtypes = backend, values, dtypes
        self.exposed: dict[str, _Exposed] = {}
        self.is_single = all(dtypes[name] == "float32" for name in self.scored)

    def compute_deferred(self) -> dict[str, Floats]:
        """Return the attributes that are costly, and that predictions can do without."""
        return {}

    def __getitem__(self, name: str) -> Floats:
        if name not in self.values:
            self.values = {**self.compute_deferred(), **self.values}
        return self.values[name]

    # Attributes that a program can change.

    def expose(self, name: str) -> Any:
        """Return an attribute as scikit-learn has it: the same object each time, free to change."""
        if name not in self.exposed:
            array = self[name].astype(self.dtypes[name])
            value = list(array) if name in self.listed else array if array.ndim else array[()]
            self.exposed.setdefault(name, _Exposed.of(value))
        return self.exposed[name].value

    def assign(self, name: str, value: Any) -> None:
        """Set an attribute. It is checked on use, since others may be set to suit it first."""
        self.exposed[name] = _Exposed(value, None)

    def edited(self, schema: Schema, *, every: bool = False) -> Self:
        """Return the fit that the exposed attributes now describe, which is this one if unchanged.

        Unless ``every`` is set, attributes that no result depends on are passed over.
        """
        changed = {
            name: each.value
            for name, each in tuple(self.exposed.items())
            if (every or name in self.fields) and each.has_changed()
        }
        if not changed:
            return self
        values, dtypes = as_values(changed)
        kept = {name: self[name] for name in self.dtypes}
        stale = {private for name in changed for private in self.dependants.get(name, ())}
        kept.update({name: value for name, value in self.values.items() if name not in stale})
        plain = {"values": {**kept, **values}, "dtypes": {**self.dtypes, **dtypes}}
        fit = self.from_plain(plain, self.backend, schema)
        fit.exposed = {**self.exposed, **{n: _Exposed.of(v) for n, v in changed.items()}}
        return fit

    # Storage.

    def to_plain(self) -> dict[str, Any]:
        return {"values": dict(self.values), "dtypes": dict(self.dtypes)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any], backend: Backend, schema: Schema) -> Self:
        values, dtypes = dict(plain["values"]), dict(plain["dtypes"])
        if not (
            all(isinstance(v, np.ndarray) and v.dtype == np.float64 for v in values.values())
            and all(np.dtype(dtype).kind in "biuf" for dtype in dtypes.values())
        ):
            raise ValueError("The stored attributes are not arrays of numbers.")
        K = len(schema.classes)
        sizes = {"K": K, "d": schema.n_features, "m": 1 if K == 2 else K, "3": 3}
        for name, field in cls.fields.items():
            if name in values:
                _check(name, values[name], field, sizes)
            elif field.required:
                raise ValueError(f"The model lacks its attribute {name}.")
        if lacking := sorted({*dtypes, *cls.scored} - {*values, *cls.deferred_names(values)}):
            raise ValueError(f"The model lacks its attribute {lacking[0]}.")
        return cls(backend, values, dtypes)

    @classmethod
    def deferred_names(cls, values: Mapping[str, Floats]) -> tuple[str, ...]:
        """Return the attributes that `compute_deferred` can compute from these values."""
        return ()


def as_values(attributes: Mapping[str, Any]) -> tuple[dict[str, Floats], dict[str, str]]:
    """Return float64 copies of attributes that came from outside, and their own dtypes."""
    arrays = {}
    for name, value in attributes.items():
        try:
            arrays[name] = np.asarray(value)
            if arrays[name].dtype.kind not in "biuf":
                raise ValueError
        except ValueError:
            raise ValueError(f"{name} must be a rectangular array of real numbers.") from None
    values = {name: np.array(array, np.float64, order="C") for name, array in arrays.items()}
    return values, {name: array.dtype.name for name, array in arrays.items()}


def _check(name: str, value: Array, field: Field, sizes: dict[str, int]) -> None:
    if value.ndim == len(field.axes):
        for axis, size in zip(field.axes, value.shape, strict=True):
            sizes.setdefault(axis, size)
    if value.shape != tuple(sizes.get(axis) for axis in field.axes):
        wanted = " x ".join(str(sizes.get(axis, "any")) for axis in field.axes) or "()"
        raise ValueError(
            f"{name} has shape {value.shape}, but a model of {sizes['K']} classes and "
            f"{sizes['d']} features needs {wanted}."
        )
    if not (np.isfinite(value) if field.finite else ~np.isnan(value)).all():
        raise ValueError(f"{name} holds NaN or infinity.")
    if (value < field.least).any():
        raise ValueError(f"{name} must not be below {field.least:g}, but holds {value.min():g}.")


@functools.cache
def fits_single(dtype: np.dtype[Any]) -> bool:
    """Return whether NumPy's arithmetic between this dtype and float32 is in float32."""
    return bool(np.promote_types(dtype, np.float32) == np.float32)
