"""Arrays as little-endian bytes, laid end to end in a model file's data."""

from __future__ import annotations

import math
import re
import sys
from typing import Any

import numpy as np

from .._support import Array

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
