"""Turning text in any encoding into UTF-8."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator

from ..._support import require
from ..errors import quoted, warn

# With any further code page, mostly numeric Western files are often taken for that one.
_CANDIDATES = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
# So few that damage further on is reported where it is, and does not change the guess.
_SAMPLE_BYTES = 32
_NOT_TEXT = "this is not text, Parquet or .npy, or else it needs --encoding."


class UndecodableError(Exception):
    """The bytes that follow those yielded so far cannot be read as text."""


def to_utf8(
    read: Callable[[int], bytes], size: int, name: str, encoding: str | None
) -> Iterator[bytes]:
    """Recode a stream, `size` bytes at a time. A byte-order mark overrules `encoding`.

    Detection waits for the first bytes that are not plain ASCII, however late they come.
    """
    chunk = read(size)
    while not encoding and chunk and chunk.isascii() and b"\0" not in chunk[:4]:
        yield chunk
        chunk = read(size)
    if not (chunk := chunk + read(_SAMPLE_BYTES)):
        return
    encoding = _detect(chunk, name, encoding)

    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        yield decoder.decode(chunk).removeprefix("\ufeff").encode()
        while chunk := read(size):
            yield decoder.decode(chunk).encode()
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        if encoding in ("utf-8", "cp1252") and b"\0" in chunk:
            raise UndecodableError(_NOT_TEXT) from error
        yield error.object[: error.start].decode(encoding, "replace").encode()
        raise UndecodableError(
            f"byte 0x{error.object[error.start]:02x} is not {encoding} text. "
            "If the file has another encoding, name it with --encoding."
        ) from error


def _detect(data: bytes, name: str, given: str | None) -> str:
    """Guess from where the plain ASCII ends, and announce a guess that is not UTF-8."""
    start = len(re.split(rb"[\0\x80-\xff]", data, maxsplit=1)[0]) // 4 * 4
    sample = data[start : start + _SAMPLE_BYTES]
    detect = require("chardet", extra="cli").detect
    encoding = detect(sample, include_encodings=_CANDIDATES, compat_names=False)["encoding"]
    if given and not (start == 0 and encoding in _MARKED):
        return given
    if encoding is None:
        raise UndecodableError(_NOT_TEXT)
    if encoding not in ("utf-8", *_MARKED):
        nearby = data[max(start - 32, 0) : start + 64].decode(encoding, "ignore")
        word = min(re.split(r'[\0-\x1f,;"]', nearby), key=str.isascii)
        warn(
            f"{name} is not UTF-8. Reading it as {encoding}, which gives {quoted(word)}; if that "
            "is wrong, use --encoding."
        )
    return encoding
