"""Python values as JSON and array data, and back.

What JSON holds exactly stands for itself. Everything else is an object with one key, its tag. A
file can make nothing but what is listed here: no name in it is ever imported or called.
"""

from __future__ import annotations

import contextlib
import datetime as dt
import math
import re
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from .._support import Array, require

# The types whose bytes mean the same on every machine.
_PORTABLE = re.compile(
    r"\|b1|\|[iu]1|<[iu][248]|<f[248]|(\|S|<U)[1-9]\d{0,8}|<[Mm]8(\[([1-9]\d{0,8})?[A-Za-z]+\])?"
)


def is_portable(dtype: np.dtype[Any]) -> bool:
    """Return whether arrays of this type can be stored as their bytes."""
    return dtype.kind in "biufSUMm" and bool(_PORTABLE.fullmatch(dtype.newbyteorder("<").str))


class ArrayWriter:
    """Collects the data of a file."""

    def __init__(self) -> None:
        self.blocks: list[memoryview] = []
        self._size = 0

    def add(self, array: Array) -> dict[str, Any]:
        """Append a portable array, and return its description for the header."""
        little = array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)
        description = {"dtype": little.dtype.str, "shape": list(array.shape), "offset": self._size}
        self.blocks.append(little.reshape(-1).view(np.uint8).data)
        self._size += array.nbytes
        return description


class ArrayReader:
    """Hands out the data of a file, each byte once."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._offset = 0

    def take(self, description: dict[str, Any]) -> Array:
        """Return a copy of the next array, in this machine's byte order."""
        if not _PORTABLE.fullmatch(description["dtype"]):
            raise ValueError("An array has an unknown type.")
        dtype, shape = np.dtype(description["dtype"]), self.checked_shape(description["shape"])
        start, stop = self._offset, self._offset + math.prod(shape) * dtype.itemsize
        if description["offset"] != start or stop > len(self._data):
            raise ValueError("An array lies outside its place in the data.")
        self._offset = stop
        block = self._data[start:stop]
        # NumPy takes the bytes of these two kinds on trust.
        if dtype.kind == "U" and (np.frombuffer(block, "<u4") > sys.maxunicode).any():
            raise ValueError("An array of text holds something that is not a character.")
        if dtype.kind == "b" and (np.frombuffer(block, np.uint8) > 1).any():
            raise ValueError("An array of booleans holds other values than 0 and 1.")
        return np.frombuffer(block, dtype).reshape(shape).astype(dtype.newbyteorder("="))

    def checked_shape(self, shape: Any, n_items: int = 0) -> tuple[int, ...]:
        """Return a shape that the data, or ``n_items`` items in the header, can account for."""
        if len(shape) > 32 or not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError("An array has an invalid shape.")
        # An array of shape (10**12, 0) has no bytes, but whatever loops over it never ends.
        if math.prod(filter(None, shape)) > max(len(self._data), n_items, 1024):
            raise ValueError("An array is larger than the file.")
        return tuple(shape)

    def require_all_taken(self) -> None:
        """Raise if some data belong to no array."""
        if self._offset != len(self._data):
            raise ValueError("Some of the data belong to no array.")


class Record(NamedTuple):
    """How to recognise an object, take it apart, and put it together."""

    matches: Callable[[Any], bool]
    parts: Callable[[Any], list[Any]]
    build: Callable[..., Any]


Records: TypeAlias = Mapping[str, Record]


def _is(kind: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind)


def _is_pandas(name: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, getattr(sys.modules.get("pandas"), name, ()))


def _pandas() -> Any:
    return require("pandas", extra="dask")


def _labelled(name: str, values: Any, *labels: Any) -> Any:
    """Rebuild a pandas argument. Its values alone will do on a machine without pandas."""
    try:
        return getattr(_pandas(), name)(values, *labels)
    except ImportError:
        return values


def _moment_parts(moment: dt.datetime) -> list[Any]:
    return [moment.isoformat(), getattr(moment.tzinfo, "key", None)]


def _in_zone(moment: dt.datetime, zone: str | None) -> dt.datetime:
    # The text has the offset from UTC, so an unknown zone still leaves the right instant.
    with contextlib.suppress(ZoneInfoNotFoundError):
        return moment if zone is None else moment.astimezone(ZoneInfo(zone))
    return moment


# The first match counts, so a subclass comes before its base.
RECORDS = {
    "longdouble": Record(
        _is(np.longdouble),
        lambda x: [np.format_float_scientific(x)],
        lambda text: np.longdouble(str(text)),
    ),
    "int": Record(_is(int), lambda n: [hex(n)], lambda text: int(text, 16)),
    "float": Record(_is(float), lambda x: [float.__repr__(x)], float),
    "bytes": Record(_is(bytes), lambda b: [b.hex()], bytes.fromhex),
    "tuple": Record(_is(tuple), list, lambda *items: items),
    "decimal": Record(_is(Decimal), lambda x: [str(x)], lambda text: Decimal(str(text))),
    "fraction": Record(
        _is(Fraction), lambda x: [x.numerator, x.denominator], lambda p, q: Fraction(p, int(q))
    ),
    "uuid": Record(_is(uuid.UUID), lambda u: [str(u)], uuid.UUID),
    "pandas.Timestamp": Record(
        _is_pandas("Timestamp"),
        _moment_parts,
        lambda text, zone: _in_zone(_pandas().Timestamp(text), zone),
    ),
    "pandas.Timedelta": Record(
        _is_pandas("Timedelta"),
        lambda t: [t.to_timedelta64()],
        lambda span: _pandas().Timedelta(span),
    ),
    "pandas.Period": Record(
        _is_pandas("Period"),
        lambda p: [p.ordinal, p.freqstr],
        lambda ordinal, freq: _pandas().Period(ordinal=ordinal, freq=freq),
    ),
    "pandas.Interval": Record(
        _is_pandas("Interval"),
        lambda i: [i.left, i.right, i.closed],
        lambda left, right, closed: _pandas().Interval(left, right, closed),
    ),
    "pandas.Series": Record(
        _is_pandas("Series"),
        lambda s: [s.to_numpy(), s.index.to_numpy()],
        lambda values, index: _labelled("Series", values, index),
    ),
    "pandas.DataFrame": Record(
        _is_pandas("DataFrame"),
        lambda f: [f.to_numpy(), f.index.to_numpy(), f.columns.to_numpy()],
        lambda values, index, columns: _labelled("DataFrame", values, index, columns),
    ),
    "datetime": Record(
        _is(dt.datetime),
        _moment_parts,
        lambda text, zone: _in_zone(dt.datetime.fromisoformat(text), zone),
    ),
    "date": Record(_is(dt.date), lambda d: [d.isoformat()], dt.date.fromisoformat),
    "time": Record(_is(dt.time), lambda t: [t.isoformat()], dt.time.fromisoformat),
    "timedelta": Record(
        _is(dt.timedelta), lambda t: [t.days, t.seconds, t.microseconds], dt.timedelta
    ),
}


@dataclass(eq=False)
class _Unopened:
    tag: str
    parts: list[Any]


def _unopened(tag: str) -> Record:
    return Record(
        lambda value: isinstance(value, _Unopened) and value.tag == tag,
        lambda value: value.parts,
        lambda *parts: _Unopened(tag, list(parts)),
    )


#: For arguments that are kept only to be written again, without the libraries that they need.
UNOPENED = {
    **RECORDS,
    **{tag: _unopened(tag) for tag in [*RECORDS, "sklearn.covariance"] if "." in tag},
}


_LARGEST_EXACT_INTEGER = 2**53  # Many JSON readers hold every number in a float.

# The arrays that are stored item by item.
_ITEM_TYPES: dict[str, np.dtype[Any]] = {
    "object": np.dtype(object),
    "longdouble": np.dtype(np.longdouble),
    "string": np.dtype("T"),
}
_ITEM_TYPE_NAMES = {"O": "object", "g": "longdouble", "T": "string"}


def encode(value: Any, arrays: ArrayWriter, records: Records) -> Any:
    """Return a value as JSON, with its arrays' bytes left to ``arrays``."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, np.generic) and is_portable(value.dtype) and value.dtype.kind != "S":
        return {"scalar": arrays.add(np.asarray(value))}
    if isinstance(value, int) and abs(value) <= _LARGEST_EXACT_INTEGER:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list | range):
        return [encode(item, arrays, records) for item in value]
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value):
            return {"dict": {key: encode(item, arrays, records) for key, item in value.items()}}
        return {"mapping": [encode([key, item], arrays, records) for key, item in value.items()]}
    for tag, record in records.items():
        if record.matches(value):
            return {tag: encode(record.parts(value), arrays, records)}
    if hasattr(value, "__array__") and not isinstance(value, type):
        return _encode_array(np.asarray(value), arrays, records)
    kind = type(value)
    raise TypeError(f"an object of type {kind.__module__}.{kind.__qualname__}")


def _encode_array(array: Array, arrays: ArrayWriter, records: Records) -> dict[str, Any]:
    if is_portable(array.dtype):
        return {"array": arrays.add(array)}
    if array.dtype.char not in _ITEM_TYPE_NAMES:
        raise TypeError(f"an array of type {array.dtype}")
    name, items = _ITEM_TYPE_NAMES[array.dtype.char], encode(list(array.ravel()), arrays, records)
    return {"items": {"dtype": name, "shape": list(array.shape), "values": items}}


def decode(node: Any, arrays: ArrayReader, records: Records) -> Any:
    """Return the value that `encode` made ``node`` of. Invalid JSON may raise any exception."""
    if isinstance(node, list):
        return [decode(item, arrays, records) for item in node]
    if not isinstance(node, dict):
        return node
    [(tag, content)] = node.items()
    match tag:
        case "array":
            return arrays.take(content)
        case "scalar":
            return arrays.take(content).reshape(())[()]
        case "items":
            items = decode(content["values"], arrays, records)
            shape = arrays.checked_shape(content["shape"], len(items))
            objects = np.fromiter(items, object, len(items))  # np.array would unpack tuples.
            return objects.astype(_ITEM_TYPES[content["dtype"]]).reshape(shape)
        case "dict":
            return {key: decode(item, arrays, records) for key, item in content.items()}
        case "mapping":
            return dict(decode(content, arrays, records))
        case _ if tag in records:
            return records[tag].build(*decode(content, arrays, records))
    raise ValueError(f"A value has the unknown tag {tag[:40]!r}.")
