"""The objects that a model file stores as a name and a few simpler values.

A file can make nothing but what is listed here: no name in it is ever imported or called.
"""

from __future__ import annotations

import contextlib
import datetime as dt
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from .._support import require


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
