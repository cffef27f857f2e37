"""Columns that are not what they seem: counters, identifiers, and other things written as text.

This is the one judge of them, for files, streams and `MixedNB` alike. It needs only NumPy.
"""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np

from .._support import Array

#: What people write for no value, in lower case.
MISSING_MARKS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "\\n"))
#: The types of missing cells. They go by name, so that pandas need not be imported.
BLANK_TYPES = ("NoneType", "NAType", "NaTType")

# Identifiers.

_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)*")
_NAME_OF_A_KEY = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|index|idx|row.?(names?)?|#)|.*[a-z]I[Dd]"
)
# Fewer rows than these can be evenly spaced, or all different, by chance.
_LEAST_COUNTED, _LEAST_NAMED = 10, 20
_NEARLY_ALL = 0.95
# Numbers are not drawn independently if they lack this many repeats: the chance is e^-12 or less.
_TELLING_REPEATS = 12
# The first cells clear most columns of numbers.
_FIRST_CELLS = 32
#: No more numbers than this are looked at.
MOST_CELLS = 1 << 16


def identifier_columns(columns: Mapping[Any, Any]) -> dict[Any, str]:
    """Return the columns that only tell rows apart, each with a reason to follow its name.

    A model would learn the order of the file from them, or keep a copy of each. The cells are a
    NumPy vector or an Arrow array. A lone column has in effect been asked for, and passes.
    """
    if len(columns) < 2:
        return {}
    reasons = {name: identifier_reason(name, cells) for name, cells in columns.items()}
    return {name: reason for name, reason in reasons.items() if reason}


def identifier_reason(name: Any, cells: Any) -> str | None:
    """Return why one of several columns only tells rows apart, or None if it may tell more."""
    if _STORED_INDEX.fullmatch(str(name)):
        return "is a stored index"
    if not isinstance(cells, np.ndarray):
        if getattr(cells.type, "storage_type", cells.type).num_fields:  # Lists or records.
            return None
        cells = np.asarray(cells[:MOST_CELLS])
    if cells.dtype.kind in "iuf":
        is_key = _NAME_OF_A_KEY.fullmatch(str(name)) is not None
        return "only numbers the rows" if _number_rows(cells[:MOST_CELLS], is_key) else None
    texts = [cell for cell in cells.tolist() if isinstance(cell, str | bytes) and cell]
    is_own = len(texts) >= _LEAST_NAMED and len(set(texts)) >= _NEARLY_ALL * len(texts)
    return "has another text in nearly every row" if is_own else None


def _number_rows(cells: Array, is_key: bool) -> bool:
    """Return whether numbers were handed out to the rows, in any order, and not measured."""
    first = cells[:_FIRST_CELLS].tolist()
    if any(cell % 1 > 0 for cell in first) or len(set(first)) < len(first) / 2:
        return False
    cells = cells[np.isfinite(cells)]
    if (n := len(cells)) < _LEAST_COUNTED or (cells % 1).any():
        return False
    steps = np.diff(cells.astype(np.int64) if cells.dtype.kind != "f" else cells)
    if steps[0] and (steps == steps[0]).all():
        return True
    distinct = np.unique(cells)
    if is_key:  # Its count may start again, in a table that was joined from several.
        return bool(len(distinct) >= _NEARLY_ALL * n or np.mean(steps == 1) >= _NEARLY_ALL)
    # Draws repeat themselves least if all the numbers in their range are equally likely.
    span = float(distinct[-1]) - float(distinct[0]) + 1
    expected_repeats = n + span * math.expm1(-n / span)
    return expected_repeats >= _TELLING_REPEATS and n - len(distinct) <= expected_repeats / 20


# Values as text.

_NUMERAL = re.compile(
    r"[-+\u2212]?[$\u00a3\u20ac]?(\d+([,.]\d{3})*([.,]\d*)?|\.\d+)([eE][-+]?\d+)? ?%?"
)
_BOOLEANS = {"false": False, "true": True}
_PADDED_CODE = re.compile(r"0\d+")
#: As many whole numbers as this may be a quantity. Fewer do as well as categories.
MANY_NUMBERS = 10
_MOST_EXAMINED = 200


def is_blank(value: Any) -> bool:
    """Return whether a cell is None, NaN, or pandas' NA or NaT."""
    if type(value).__name__ in BLANK_TYPES:
        return True
    return isinstance(value, float | Decimal | np.generic) and bool(value != value)


def is_missing_mark(value: Any) -> bool:
    """Return whether a value is text that stands for no value."""
    return isinstance(value, str) and value.strip().lower() in MISSING_MARKS


def is_number(cell_type: type) -> bool:
    """Return whether cells of this type are real numbers or booleans."""
    is_unreal = issubclass(cell_type, complex | np.complexfloating | np.timedelta64)
    return issubclass(cell_type, numbers.Number | np.bool_) and not is_unreal


def as_number(cell: Any) -> float | None:
    """Return the number that a cell is or spells: NaN if it is missing, and None if it is none."""
    if isinstance(cell, str | bytes):
        text = (cell if isinstance(cell, str) else cell.decode("latin-1")).strip().lower()
        with suppress(ValueError):
            return math.nan if text in MISSING_MARKS else float(_BOOLEANS.get(text, text))
    if type(cell).__name__ in BLANK_TYPES:
        return math.nan
    return float(cell) if type(cell) is float or is_number(type(cell)) else None


def read_value(text: str) -> Any:
    """Return the number, boolean or ISO date that a text spells, or else None."""
    if (text := text.strip())[-1:].isdigit():
        for read in (int, float, datetime.fromisoformat):
            with suppress(ValueError):
                return read(text)
    return _BOOLEANS.get(text.lower())


def read_list(text: Any) -> Array | None:
    """Return the numbers of a list as Python or NumPy prints it, or None for any other cell."""
    if isinstance(text, str) and text.lstrip().startswith("["):
        with suppress(ValueError):
            return np.array(text.strip()[1:-1].replace(",", " ").split(), np.float64)
    return None


def numerals_among(values: list[Any]) -> list[str]:
    """Return some of a column's distinct values if they are mostly quantities, and not codes."""
    examined = set(values[:: 1 + len(values) // _MOST_EXAMINED]) - {None}
    texts = [(v.decode("latin-1") if type(v) is bytes else str(v)).strip() for v in examined]
    numerals = sorted(filter(_NUMERAL.fullmatch, texts))
    n_words = len(texts) - len(numerals) - sum(map(is_missing_mark, texts))
    if len(numerals) <= n_words or any(map(_PADDED_CODE.fullmatch, numerals)):
        return []
    has_decimals = any("." in text or "," in text for text in numerals)
    return numerals if has_decimals or len(numerals) >= MANY_NUMBERS else []


def advice_for_vectors(cell: Any) -> str | None:
    """Return how to use a column whose cells are vectors in disguise, or None if this is none."""
    is_record = isinstance(cell, dict) and {"indices", "values"} <= cell.keys()
    if is_record or hasattr(cell, "toArray"):
        return "They are Spark's vectors: convert them with pyspark.ml.functions.vector_to_array."
    if read_list(cell) is not None:
        return "They are lists written as text: parse them, as with json.loads."
    return None


# Spelling.

_FINAL_STOP = re.compile(r"\.0*$")


def spelling(text: str) -> str:
    """Return what is left of a text without case, width, odd spaces, and a final stop or ``.0``."""
    return _tidy(text).casefold()


def _tidy(text: str) -> str:
    return _FINAL_STOP.sub("", unicodedata.normalize("NFKC", " ".join(text.split())))


def look_alikes(texts: Iterable[str]) -> list[list[str]]:
    """Return the groups of texts that seem to be one thing, spelt in several ways."""
    found = []
    for group in _groups(dict.fromkeys(texts), spelling):
        found += _groups(group, _tidy) if any(map(_case_matters, group)) else [group]
    return found


def _groups(texts: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    by_key = defaultdict(list)
    for text in texts:
        by_key[key(text)].append(text)
    return [group for group in by_key.values() if len(group) > 1]


def _case_matters(text: str) -> bool:
    """Return whether a text is like a letter or a genotype, ``a`` or ``AaBb``, and no word."""
    tidy = _tidy(text)
    usual = tidy.lower(), tidy.upper(), tidy.title(), tidy.capitalize()
    return len(tidy) < 3 or tidy not in usual
