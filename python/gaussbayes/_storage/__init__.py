"""Model files: plain values on disk. docs/model-files.md describes the format."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, TypeGuard, TypeVar

import numpy as np

from .._inputs.schema import Schema
from .._models.base import Model
from .._support import Array, TooLargeError, __version__
from . import container
from .upgrade import FORMAT_VERSION, upgrade
from .values import RECORDS, ArrayReader, ArrayWriter, Records, decode, encode

SCHEMA = ("classes_", "n_features_in_", "feature_names_in_", "_column_labels", "_scene")
#: What a state holds of a fitted model. The rest is the estimator's arguments and settings.
FITTED = (*SCHEMA, "_fit")
#: What a state holds beside attributes. ``_changes`` are arguments that wait for the next fit.
INTERNAL = ("_format", "_fit", "_changes")

_T = TypeVar("_T")


def schema_attributes(schema: Schema) -> dict[str, Any]:
    """Return a schema as an estimator's attributes, without those that it lacks."""
    return {name: part for name, part in zip(SCHEMA, schema, strict=True) if part is not None}


def schema_of(attributes: Mapping[str, Any]) -> Schema:
    """Return the schema that such attributes stand for."""
    if lacking := [name for name in SCHEMA[:2] if name not in attributes]:
        raise ValueError(f"The model lacks its attribute {lacking[0]}.")
    return Schema(*map(attributes.get, SCHEMA))  # type: ignore[arg-type]


def fitted_state(model: Model) -> dict[str, Any]:
    """Return what a state holds of a model, beside its arguments."""
    return {**schema_attributes(model.schema), "_fit": model.to_plain()}


def model_from(
    family: type[Model], state: Mapping[str, Any], arguments: Mapping[str, Any] | None = None
) -> Model:
    """Return the model in a state. By default its arguments are all the rest of that."""
    if arguments is None:
        arguments = {key: value for key, value in state.items() if key not in FITTED + INTERNAL}
    return family.from_plain(state["_fit"], arguments, schema_of(state))


def write(file: BinaryIO, estimator: str, state: Mapping[str, Any], records: Records) -> None:
    """Write an estimator's name and state. ``records`` are the objects that arguments may hold."""
    state = {key: value for key, value in state.items() if key != "_format"}
    arrays, encoded = ArrayWriter(), {}
    _check_fitted_attributes(state)  # A program may have set one to what could not be loaded.
    for key, value in sorted(state.items()):
        try:
            encoded[key] = encode(value, arrays, RECORDS if key in FITTED else records)
        except TypeError as error:
            raise TypeError(
                f"This {estimator} cannot be saved, because {key} holds {error}. A model file has "
                "only plain values and the estimators of sklearn.covariance. Replace it, or use "
                "pickle."
            ) from None
    header = {"estimator": estimator, "written_by": __version__, "state": encoded}
    container.write(file, FORMAT_VERSION, header, arrays.blocks)


def read(
    file: BinaryIO, name: str, records: Records, rebuild: Callable[[str, dict[str, Any]], _T]
) -> _T:
    """Return what ``rebuild`` makes of the estimator and state in the file of this ``name``."""
    try:
        version, header, data = container.read(file, FORMAT_VERSION)
    except ValueError as error:
        raise type(error)(f"Cannot load {name}. {error}") from None
    try:
        arrays = ArrayReader(data)
        state = {
            key: decode(node, arrays, RECORDS if key in FITTED else records)
            for key, node in header["state"].items()
        }
        arrays.require_all_taken()
        _check_fitted_attributes(state)
        estimator = header["estimator"]
        return rebuild(estimator, upgrade(estimator, {**state, "_format": version}))
    except (ImportError, TooLargeError):
        raise
    except Exception as error:  # A checksum proves nothing about who wrote the file.
        reason = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ValueError(
            f"Cannot load {name}. It does not hold a valid model. {reason!s:.400}"
        ) from error


def _check_fitted_attributes(state: dict[str, Any]) -> None:
    """Check what all estimators have in common. Each checks its own statistics."""
    if state.get("_fit") is None:
        if "classes_" in state:
            raise ValueError("It has classes but no statistics.")
        return
    classes, d, names = state["classes_"], state["n_features_in_"], state.get("feature_names_in_")
    if not (_is_vector(classes) and len(classes)):
        raise ValueError("classes_ must be a NumPy vector of labels.")
    if not (isinstance(d, int | np.integer) and d > 0):
        raise ValueError("n_features_in_ must be a positive integer.")
    if "feature_names_in_" in state and not (
        _is_vector(names) and len(names) == d and all(isinstance(name, str) for name in names)
    ):
        raise ValueError("feature_names_in_ must be a NumPy vector with a name for each feature.")


def _is_vector(value: Any) -> TypeGuard[Array]:
    return isinstance(value, np.ndarray) and value.ndim == 1
