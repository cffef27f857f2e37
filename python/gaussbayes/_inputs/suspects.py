"""Warnings for a categorical column that is not what its user takes it for."""

from __future__ import annotations

import numbers
import re
from typing import Any

from .._support import warn

#: As many whole numbers as this are taken for a quantity, and fewer for codes.
MANY_NUMBERS = 10
_MOST_EXAMINED = 200
# Fewer cells than this may all be new categories by chance.
_TELLING_CELLS = 4
_NUMERAL = re.compile(
    r"[-+\u2212]?[$\u00a3\u20ac]?(\d+([,.]\d{3})*([.,]\d*)?|\.\d+)([eE][-+]?\d+)? ?%?"
)
_PADDED_CODE = re.compile(r"0\d+")


def warn_of_numbers_as_text(label: Any, values: list[Any]) -> None:
    """Warn if the values of a column of text are mostly quantities, and not codes."""
    examined = set(values[:: 1 + len(values) // _MOST_EXAMINED]) - {None}
    texts = sorted((v.decode("latin-1") if type(v) is bytes else str(v)).strip() for v in examined)
    numerals = list(filter(_NUMERAL.fullmatch, texts))
    if 2 * len(numerals) <= len(texts) or any(map(_PADDED_CODE.fullmatch, numerals)):
        return
    if len(numerals) >= MANY_NUMBERS or any("." in text or "," in text for text in numerals):
        other = next((f", beside {text!r}" for text in texts if text not in numerals), "")
        warn(
            f"Column {label!r} holds numbers as text, such as {numerals[0]!r}{other}, so each is "
            "taken for a category. Convert the column to numbers, or name it as 'categorical' in "
            "`kinds` if they are codes."
        )


def _sort_of(value: Any) -> Any:
    """Return what two values have to share before they can match."""
    if hasattr(value, "toordinal"):  # A date, with or without a time.
        return "date", getattr(value, "tzinfo", None) is None
    return isinstance(value, str), isinstance(value, numbers.Number)


def warn_of_other_type(label: Any, categories: list[Any], values: list[Any]) -> bool:
    """Warn if no value can match, as when one file's codes were parsed and another's were not."""
    ends = set(map(_sort_of, categories[:MANY_NUMBERS] + categories[-1:]))
    given = [value for value in values if value is not None]
    if not (ends and given and ends.isdisjoint(map(_sort_of, given))):
        return False
    is_text = isinstance(given[0], str) or isinstance(categories[0], str)
    advice = "Text matches only text." if is_text else "Convert it to that type."
    warn(
        f"Column {label!r} holds values such as {given[0]!r}, but its categories so far are "
        f"such as {categories[0]!r}. {advice}"
    )
    return True


def warn_of_no_match(label: Any, categories: list[Any], example: Any, n_cells: int) -> None:
    """Warn of a column to score that has cells, but none that is a category."""
    if not warn_of_other_type(label, categories, [example]) and n_cells >= _TELLING_CELLS:
        warn(
            f"No cell of column {label!r} is a category that training saw, so the column is "
            f"ignored. It holds values such as {example!r}, and the categories are such as "
            f"{categories[0]!r}."
        )
