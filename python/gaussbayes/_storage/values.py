"""Python values as JSON, and back.

What JSON holds exactly stands for itself. Everything else is an object with one key, its tag.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._support import Array
from .arrays import ArrayReader, ArrayWriter, is_portable
from .records import Records

_LARGEST_EXACT_INTEGER = 2**53  # Many JSON readers hold every number in a float.

# The arrays that are stored item by item. NumPy 1 has objects in place of variable-width strings.
_ITEM_TYPES = {
    "object": np.dtype(object),
    "longdouble": np.dtype(np.longdouble),
    "string": np.dtype("T" if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else object),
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
