"""The bytes of a model file: a preamble, a JSON header, array data and a checksum.

Nothing is compressed, so what a file unpacks to is in proportion to its size.
"""

from __future__ import annotations

import hashlib
import json
import os
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

from .._support import require_memory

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


def write(file: BinaryIO, version: int, header: Any, blocks: Sequence[memoryview]) -> None:
    """Write a file whose data are the blocks, end to end."""
    text = json.dumps(header, ensure_ascii=False, allow_nan=False).encode(*_TEXT)
    preamble = _PREAMBLE.pack(SIGNATURE, version, len(text), sum(map(len, blocks)))
    checksum = hashlib.sha256()
    for part in (memoryview(preamble + text), *blocks):
        checksum.update(part)
        file.write(part)
    file.write(checksum.digest())


def read(file: BinaryIO, newest_version: int) -> Contents:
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
