"""Model files, and the state that they and pickles hold. docs/internals/file-format.md has more.

Nothing is compressed, so what a file unpacks to is in proportion to its size.
"""

from __future__ import annotations

import hashlib
import json
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple, TypeGuard, TypeVar

import numpy as np

from .._inputs.schema import Schema
from .._models.base import Model
from .._support import Array, TooLargeError, __version__, require_memory
from .upgrade import FORMAT_VERSION, upgrade
from .values import RECORDS, ArrayReader, ArrayWriter, Records, decode, encode

# The first byte is not ASCII and the last is a line end, which a transfer as text would change.
SIGNATURE = b"\x89GBAYES\n"
_PREAMBLE = struct.Struct("<8sIQQ")  # Signature, format, bytes of header, bytes of data.
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_TEXT = ("utf-8", "surrogatepass")  # Python's text may hold surrogates that are not in pairs.
_MEMORY_PER_HEADER_BYTE = 32  # As Python objects.
_MEMORY_PER_DATA_BYTE = 2  # As read, and as arrays.


class Contents(NamedTuple):
    """What a whole and unaltered file holds."""

    version: int
    header: Any
    data: memoryview


def _write_bytes(file: BinaryIO, version: int, header: Any, blocks: Sequence[memoryview]) -> None:
    """Write a file whose data are the blocks, end to end."""
    text = json.dumps(header, ensure_ascii=False, allow_nan=False).encode(*_TEXT)
    preamble = _PREAMBLE.pack(SIGNATURE, version, len(text), sum(map(len, blocks)))
    checksum = hashlib.sha256()
    for part in (memoryview(preamble + text), *blocks):
        checksum.update(part)
        file.write(part)
    file.write(checksum.digest())


def _read_bytes(file: BinaryIO, newest_version: int) -> Contents:
    """Read a file. No size that it declares is trusted, and nothing is parsed unverified."""
    preamble = file.read(_PREAMBLE.size)
    version, header_size, data_size = _unpack_preamble(preamble, newest_version)
    body_size = header_size + data_size
    declared = _PREAMBLE.size + body_size + _CHECKSUM_SIZE
    if file.seekable():
        _require_size(file.seek(0, os.SEEK_END), declared)
        file.seek(_PREAMBLE.size)
    require_memory(
        _MEMORY_PER_HEADER_BYTE * header_size + _MEMORY_PER_DATA_BYTE * data_size,
        "Its contents",
        "Load it on a larger machine.",
    )
    rest = memoryview(file.read(body_size + _CHECKSUM_SIZE + 1))
    _require_size(_PREAMBLE.size + len(rest), declared)  # A pipe's size shows only now.

    checksum = hashlib.sha256(preamble)
    checksum.update(rest[:body_size])
    if checksum.digest() != rest[body_size:]:
        raise ValueError("It is damaged or was altered: its checksum does not match.")
    try:
        header = json.loads(bytes(rest[:header_size]).decode(*_TEXT))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"It is damaged: its header is not valid JSON ({error}).") from None
    return Contents(version, header, rest[header_size:body_size])


def _unpack_preamble(preamble: bytes, newest_version: int) -> tuple[int, int, int]:
    if not preamble:
        raise ValueError("It is empty.")
    if not SIGNATURE.startswith(preamble[: len(SIGNATURE)]):
        hint = " It looks like a pickle, which is never run." if preamble[0] == 0x80 else ""
        raise ValueError(f"It is not a gaussbayes model file.{hint}")
    if len(preamble) < _PREAMBLE.size:
        raise ValueError(f"It is truncated: it has only {len(preamble)} bytes.")
    _, version, header_size, data_size = _PREAMBLE.unpack(preamble)
    if version == 0:
        raise ValueError("It is damaged: there is no format 0.")
    if version > newest_version:
        raise ValueError(
            f"It is in format {version}, and this release reads formats up to {newest_version}. "
            "Upgrade gaussbayes."
        )
    return version, header_size, data_size


def _require_size(actual: int, declared: int) -> None:
    if actual < declared:
        raise ValueError(f"It is truncated: it has {actual:,} of its {declared:,} bytes.")
    if actual > declared:
        raise ValueError(f"It is damaged: it goes on past the {declared:,} bytes that it declares.")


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
    _write_bytes(file, FORMAT_VERSION, header, arrays.blocks)


def read(
    file: BinaryIO, name: str, records: Records, rebuild: Callable[[str, dict[str, Any]], _T]
) -> _T:
    """Return what ``rebuild`` makes of the estimator and state in the file of this ``name``."""
    try:
        version, header, data = _read_bytes(file, FORMAT_VERSION)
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
