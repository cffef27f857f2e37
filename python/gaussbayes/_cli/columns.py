"""From stored cells to what a model takes: numbers and categories.

A cell that is in the way stops the run, with its place in the file.
"""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._engine.rows import BadRowError
from .._inputs.lists import as_lists
from .._inputs.suspects import MISSING_MARKS, look_alikes, spelling
from .._support import Array, column_of, element_names
from ..arrow import as_arrow
from .console import UserError, counted, listed, quoted, warn
from .tables import TableFile, as_list_column, is_text
from .text import THOUSANDS_SPACES, contains, looks_like_number

BOOLEANS = {"false": "0", "true": "1"}

_MOST_CATEGORIES = 100_000
_AMBIGUOUS_CELLS_PER_VOTE = 20
_LEAST_UNMATCHED = 20  # Fewer cells, or all of one value, may well be of new categories.
_MARK_NAMES = {".": "point", ",": "comma"}
LIKELY_GAPS = MISSING_MARKS - {"", "none"}  # 'None' is too often a real answer.
_DATE_OR_TIME = re.compile(
    r"(\d{4}-\d\d-\d\d)?[T ]?(?:(\d\d:\d\d)(:\d\d)?(?:\.(\d+))?)? ?(Z|[-+]\d\d:?\d\d)?", re.ASCII
)


class Cells(NamedTuple):
    """One column of the batch that a table yielded last."""

    table: TableFile
    name: str
    values: pa.Array

    @classmethod
    def of(cls, table: TableFile, name: str, values: pa.Array) -> Cells:
        """Take a column without its dictionary, and with text of any Arrow type as `string`."""
        if isinstance(values, pa.DictionaryArray):
            values = cls.of(table, name, values.dictionary).values.take(values.indices)
        return cls(table, name, values.cast(pa.string()) if is_text(values.type) else values)

    def error(self, row: int, problem: str) -> UserError:
        """Describe a bad cell, which stands for ``{}`` in the problem."""
        return self.table.error(row, self.name, problem.replace("{}", quoted(self.values[row]), 1))

    def texts(self) -> tuple[Array, list[str]]:
        """Return each row's index into a list of tidy texts, in which a null or a gap is ''."""
        column = self.values
        try:
            if is_float := pa.types.is_floating(column.type):
                floats = column.to_numpy(zero_copy_only=False)
                column = pa.array(floats.astype(float), from_pandas=True)
            encoded = column.dictionary_encode(null_encoding="encode")
            distinct = encoded.dictionary
            if is_float:  # The float32 nearest to 0.1 is written 0.1.
                exact = distinct.to_numpy(zero_copy_only=False)
                short = exact.astype(floats.dtype).astype(str).astype(float)
                distinct = pa.array(np.where(exact % 1 == 0, exact, short), from_pandas=True)
            texts = [_tidy(text or "") for text in distinct.cast(pa.string()).to_pylist()]
        except pa.ArrowException as error:
            raise self.error(0, f"expected labels or categories, not {column.type}.") from error
        gaps = self.table.options.gaps
        return encoded.indices.to_numpy(), ["" if text in gaps else text for text in texts]


class Feature(NamedTuple):
    """A column as a model wants it."""

    name: str
    kind: str = "gaussian"  # As in `MixedNB`.
    categories: NewCategories | KnownCategories | None = None  # What reads a categorical one.

    def fits(self, cell: str) -> bool:
        """Tell whether a cell of text could be a value of this feature."""
        if isinstance(self.categories, KnownCategories):
            return self.categories.includes(cell)
        return looks_like_number(cell) or cell.lower() in {*BOOLEANS, *MISSING_MARKS}


class FeatureReader:
    """Reads features from their ``sources`` in one file. ``advice`` ends an error about a cell."""

    def __init__(
        self,
        table: TableFile,
        features: Sequence[Feature],
        sources: Sequence[str],
        *,
        allow_missing: bool,
        advice: str = "",
    ) -> None:
        self._table, self._features, self.sources = table, features, list(sources)
        self._allow_missing, self._advice = allow_missing, advice and f" {advice}"
        self._numbers = _NumberReader(table, self._advice)
        self._names = [feature.name for feature in features]
        self._are_ignored = [feature.kind == "ignored" for feature in features]
        origins = dict.fromkeys(map(table.origin, set(sources) - table.types.keys()))
        self._lists = {name: table.entries([name]) for name in origins}
        self._is_one_list = (
            list(self._lists.values()) == [self.sources]
            and self._names == element_names(column_of(self._names[0]), len(features))
            and all(feature.kind == "gaussian" for feature in features)
            and not table.options.gaps
        )

    def read(self, batch: pa.RecordBatch, *, check: bool = True) -> pa.Table:
        """Return the features under the model's names, with NaN for a missing number.

        Without ``check`` it is for the model to find bad numbers as it scores, which saves a pass.
        An embedding then stays one column of lists, since taking it apart copies it.
        """
        if self._is_one_list and not check:
            (name,) = self._lists
            if self._matrix(lists := as_list_column(batch[name]), name).dtype.kind in "fiu":
                return pa.table({column_of(self._names[0]): lists})
        pairs = list(zip(self._features, self._cells(batch), strict=True))
        self._numbers.settle_decimal([cells for feature, cells in pairs if not feature.categories])
        columns = [(feature.categories or self._numbers).read(cells) for feature, cells in pairs]
        for (feature, cells), column in zip(pairs, columns, strict=True):
            if check and feature.kind in ("gaussian", "bernoulli"):
                self._check(feature, cells, column.to_numpy(), batch)
        return pa.table(columns, names=self._names)

    def explain(self, batch: pa.RecordBatch, error: BadRowError) -> UserError:
        """Say where in the file the row lies that a model has refused."""
        self.read(batch)
        problem = f"cannot use {error.problem}. {error.advice}".strip()
        if error.column is None:
            return UserError(f"{self._table.place(error.row)}: {problem}")
        return self._table.error(error.row, self.sources[error.column], problem)

    def _matrix(self, column: pa.Array, name: str) -> Array:
        width = len(self._lists[name])
        try:
            lists = as_lists(column, name, width)
        except BadRowError as error:
            problem = f"expected a list of {counted(width, 'value')}, but found {error.problem}."
            raise self._table.error(error.row, name, problem + self._advice) from None
        assert lists is not None
        return lists.to_numpy()

    def _cells(self, batch: pa.RecordBatch) -> list[Cells]:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name, entries in self._lists.items():
            matrix = self._matrix(as_list_column(batch[name]), name)
            for entry, vector in zip(entries, np.ascontiguousarray(matrix.T), strict=True):
                columns[entry] = pa.array(vector, from_pandas=vector.dtype.hasobject)
        return [
            Cells.of(self._table, name, pa.nulls(len(batch)) if is_ignored else columns[name])
            for name, is_ignored in zip(self.sources, self._are_ignored, strict=True)
        ]

    def _check(self, feature: Feature, cells: Cells, values: Array, batch: pa.RecordBatch) -> None:
        is_bad = np.isinf(values) if self._allow_missing else ~np.isfinite(values)
        if feature.kind == "bernoulli":
            is_bad |= (values != 0) & (values != 1) & ~np.isnan(values)
        if is_bad.any():
            row = int(is_bad.argmax())
            if len(batch.schema) > 1 and all(column[row].as_py() == "" for column in batch.columns):
                raise UserError(
                    f"{self._table.place(row)}: the row is empty. Delete it, or use --missing "
                    "marginalize to let it keep its place."
                )
            if np.isnan(values[row]):
                problem = "the value is missing ({}). Use --missing marginalize or em to go on."
            elif np.isinf(values[row]):
                problem = "{} is not a finite number."
            else:
                problem = "{} is neither true nor false."
            raise cells.error(row, problem + self._advice)


def as_matrix(X: pa.Table) -> Array:
    """Return features as one array, for a model that has no column names."""
    return np.stack([column.to_numpy() for column in X.columns]).T


# Numbers.


class _NumberReader:
    """Reads one file's numbers. The first batch that has a decimal mark settles it for all."""

    def __init__(self, table: TableFile, advice: str) -> None:
        self._decimal, self._gaps, self._advice = table.options.decimal, table.options.gaps, advice
        self._expects_point = table.expects_point

    def settle_decimal(self, columns: Sequence[Cells]) -> None:
        """Let the cells that are numbers under one mark alone decide, and refuse to guess."""
        votes, ambiguous = dict.fromkeys(_MARK_NAMES, 0), []
        for cells in () if self._decimal else columns:
            if cells.values.type != pa.string() or not contains(cells.values, *votes):
                continue
            text = _tidy_numerals(self._without_gaps(cells.values))
            point, comma = (_is_written_with(mark, text) for mark in ".,")
            if self._expects_point:  # Then 1.234 is not in doubt.
                comma = pc.and_not(comma, pc.and_(point, pc.match_substring(text, ".")))
            votes["."] += pc.and_not(point, comma).true_count
            votes[","] += pc.and_not(comma, point).true_count
            has_mark = pc.match_substring_regex(text, "[.,]")
            ambiguous.append((cells, pc.and_(pc.and_(point, comma), has_mark)))
            if max(votes.values()) > len(text):
                break

        # One typing mistake must not turn a column of decimals into thousands.
        undecided = sum(mask.true_count for _, mask in ambiguous)
        if undecided > _AMBIGUOUS_CELLS_PER_VOTE * max(votes.values()):
            cells, mask = next(pair for pair in ambiguous if pair[1].true_count)
            raise cells.error(
                pc.index(mask, True).as_py(),
                "{} may be a decimal or a number of thousands. Name the decimal mark: --decimal "
                "point or --decimal comma.",
            )
        if any(votes.values()):
            self._decimal = max(votes, key=votes.__getitem__)

    def read(self, cells: Cells) -> pa.Array:
        """Return a column's numbers, with NaN for a missing one."""
        column = cells.values
        if column.type == pa.string():
            column = self._parse(cells, self._without_gaps(column))
        elif not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            try:  # The direct cast of a decimal is not correctly rounded.
                exact = column.cast(pa.string()) if pa.types.is_decimal(column.type) else column
                column = exact.cast(pa.float64())
            except pa.ArrowException as error:
                raise cells.error(0, f"expected numbers, not {column.type}.") from error
        for gap in self._gaps:  # A number such as -9999 is a gap however it is stored or written.
            with suppress(ValueError):
                column = _without(column, column.to_numpy(zero_copy_only=False) == float(gap))
        return pa.array(column.to_numpy(zero_copy_only=False)) if column.null_count else column

    def _without_gaps(self, text: pa.Array) -> pa.Array:
        if not self._gaps:
            return text
        return _without(text, pc.is_in(pc.utf8_trim_whitespace(text), pa.array(self._gaps)))

    def _parse(self, cells: Cells, text: pa.Array) -> pa.Array:
        decimal = self._decimal or "."
        if (numbers := _parse_plain(text, decimal)) is not None:
            return numbers
        if (numbers := _parse_plain(text := _tidy_numerals(text), decimal)) is not None:
            return numbers

        other = "," if decimal == "." else "."
        if (row := pc.index(_is_written_with(decimal, text), False).as_py()) < 0:
            text = pc.replace_substring_regex(text, f"[{other}]|{THOUSANDS_SPACES}", "")
            return pc.replace_substring(text, ",", ".").cast(pa.float64())
        problem = "{} is not a number"
        if _is_written_with(other, text[row : row + 1]).true_count:
            problem += f" with a decimal {_MARK_NAMES[decimal]} (see --decimal)"
        raise cells.error(row, f"{problem}.{self._advice}")


def _without(column: pa.Array, is_gap: pa.Array | Array) -> pa.Array:
    return pc.if_else(is_gap, pa.scalar(None, column.type), column)


def _is_written_with(decimal: str, text: pa.Array) -> pa.Array:
    """Tell which cells are numbers under a decimal mark, with or without grouped thousands."""
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"(\d+|[1-9]\d{{0,2}}(({group}\d{{3}})+|({THOUSANDS_SPACES}\d{{3}})+))"
    number = rf"^[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$"
    return pc.match_substring_regex(text, number)


def _tidy_numerals(text: pa.Array) -> pa.Array:
    """Trim cells, make missing ones null, and respell booleans and the typographic minus."""
    text = pc.ascii_lower(pc.utf8_trim_whitespace(text))
    text = _without(text, pc.is_in(text, pa.array(MISSING_MARKS)))
    for word, plain in {**BOOLEANS, "\u2212": "-"}.items():
        if contains(text, word):
            text = pc.replace_substring_regex(text, f"^{word}" + "$" * plain.isdigit(), plain)
    return text


def _parse_plain(text: pa.Array, decimal: str) -> pa.Array | None:
    """Parse cells that are all plain numbers, quickly. Return None if one is anything else."""
    if decimal == ",":
        if contains(text, "."):
            return None
        text = pc.replace_substring(text, ",", ".")
    with suppress(pa.ArrowInvalid):
        if len(text) > 512:  # A cast is slow for each cell that fails, so a few go ahead.
            text[:64].cast(pa.float64())
        return text.cast(pa.float64())
    return None


# Categories, whose cells are names and not quantities.


class NewCategories:
    """Reads a column for fitting, as text. Of several spellings of a category, the first stands.

    A column that ``is_named`` may have any number of categories, and their case matters.
    """

    def __init__(self, name: str, *, is_named: bool) -> None:
        self._name, self._is_named = name, is_named
        self._categories: dict[str, str] = {"": ""}  # For each text, the category that it spells.
        self._firsts: dict[str, str] = {}

    def read(self, cells: Cells) -> pa.Array:
        """Return the categories, with null for a missing one."""
        codes, texts = cells.texts()
        for text in texts:
            if text not in self._categories:
                first = self._firsts.setdefault(value := value_of(text), text)
                alike = self._firsts.setdefault("\0" + spelling(value), first)
                is_alike = not self._is_named and look_alikes([alike, first])
                self._categories[text] = alike if is_alike else first
        if len(self._categories) > _MOST_CATEGORIES + 1 and not self._is_named:
            raise cells.error(
                len(codes) - 1,
                f"over {_MOST_CATEGORIES:,} categories so far. Leave the column out with --ignore, "
                "or name it in --categorical to keep them all in memory.",
            )
        return pa.array([self._categories[text] or None for text in texts], pa.string()).take(codes)

    def finish(self) -> None:
        """Tell what was made of doubtful cells."""
        column = quoted(self._name)
        for text, category in self._categories.items():
            if value_of(text) != value_of(category):
                warn(
                    f"in {column}, spellings such as {quoted(text)} and {quoted(category)} are one "
                    "category. To keep them apart, name the column in --categorical."
                )
                break
        if gaps := [text for text in self._categories if text.lower() in LIKELY_GAPS]:
            warn(f"in {column}, {listed(gaps)} is a category. To make it a gap, use --na.")


class Lookup:
    """Finds cells among a model's categories or classes, in whatever type or spelling."""

    def __init__(self, known: pa.Array) -> None:
        self._is_text = is_text(known.type) or known.type == pa.binary()
        texts = known.cast(pa.string()).to_pylist()
        fractions = [number for number in map(_number, texts) if number and number % 1 > 0]
        singles = np.array(fractions, np.float32)
        shortest = singles.astype(str).astype(float)
        self._may_be_single = fractions in (singles.tolist(), shortest.tolist())
        # Each later key overrules the earlier: an exact spelling comes before an equal value.
        keys: list[_Key] = [_single_precision, _number, value_of, _tidy, str]
        self._index = {key(text): k for key in keys for k, text in enumerate(texts)}
        self._index.pop(None, None)
        self._by_spelling = defaultdict(list)
        for text in texts:
            self._by_spelling[spelling(text)].append(text)

    def find(self, text: str, stored: pa.DataType) -> int | None:
        """Return the position of a text, which came from a column of the ``stored`` type."""
        keys: list[_Key] = [str, value_of]
        if not (self._is_text and is_text(stored)):  # Between two texts, 007 is not 7.
            keys.append(_number)
            if self._may_be_single or stored == pa.float32():
                keys.append(_single_precision)
        for key in keys:
            if (position := self._index.get(key(text))) is not None:
                return position
        alike = self._by_spelling.get(spelling(text), [])
        return self._index[alike[0]] if len(alike) == 1 and look_alikes([*alike, text]) else None


class KnownCategories:
    """Reads a column as a model's own categories. A model that ``grows`` takes new ones too."""

    def __init__(self, name: str, categories: Array, *, grows: bool = False) -> None:
        known = as_arrow(categories) if len(categories) else pa.array([], pa.string())
        if known is None:
            raise UserError(
                f"the model's categories of {quoted(name)}, such as {categories[0]!r}, cannot be "
                "read from a file. Fit it with that column as text."
            )
        self._known, self._lookup = known, Lookup(known)
        self._new = NewCategories(name, is_named=False) if grows else None
        self._has_match, self._n_unseen, self._first_unseen = False, 0, ""
        self._examples: set[str] = set()

    def read(self, cells: Cells) -> pa.Array:
        """Return the categories, with null for one that is missing or that the model lacks."""
        codes, texts = cells.texts()
        found = [self._lookup.find(text, cells.values.type) if text else None for text in texts]
        known = self._known.take(pa.array(found, pa.int64())).take(codes)
        if self._new and known.null_count:
            try:
                return pc.coalesce(known, self._new.read(cells).cast(known.type))
            except pa.ArrowException as error:
                problem = f"the model's categories are of type {known.type}, but {error}."
                raise cells.error(0, problem) from error
        self._has_match |= found.count(None) < len(found)
        is_unseen = [
            k is None and text != "" and text.lower() not in LIKELY_GAPS
            for text, k in zip(texts, found, strict=True)
        ]
        if any(is_unseen):
            rows = np.flatnonzero(np.array(is_unseen)[codes])
            self._n_unseen += len(rows)
            if len(self._examples) < 2:
                self._examples.update(itertools.compress(texts, is_unseen))
            self._first_unseen = self._first_unseen or str(cells.error(int(rows[0]), "{}"))
        return known

    def finish(self) -> None:
        """Count the cells of new categories, and refuse a column that has no others."""
        problem = f"{self._first_unseen} is not a category that the model knows"
        if self._n_unseen >= _LEAST_UNMATCHED and len(self._examples) > 1 and not self._has_match:
            raise UserError(
                f"{problem}, and nor is any other cell of that column. It knows "
                f"{listed(self._known, 5)}. To predict without these cells, name them in --na."
            )
        if self._n_unseen:
            warn(
                f"{problem}. Such cells are taken as missing, in {counted(self._n_unseen, 'row')}."
            )

    def includes(self, text: str) -> bool:
        """Tell whether a text may be one of the categories."""
        return self._lookup.find(_tidy(text), pa.null()) is not None


# Keys, under which different spellings of one value are equal.

_Key = Callable[[str], object]


def _tidy(text: str) -> str:
    """Remove the differences that nobody can see: outer spaces, and how accents are stored."""
    return unicodedata.normalize("NFC", text.strip())


def _number(text: str) -> float | None:
    """Read a category as a number, if it is one. 1, 1.0 and true are all equal."""
    numeral = BOOLEANS.get(text.lower(), text).replace(",", ".")
    with suppress(ValueError):
        return int(numeral) if numeral.lstrip("-").isdecimal() else float(numeral)
    return None


def _single_precision(text: str) -> bytes | None:
    """Round a fraction as float32 does."""
    number = _number(text)
    return np.float32(number).tobytes() if number and number % 1 > 0 else None


def value_of(text: str) -> str:
    """Spell alike any spaces, 1 and 1.0, and equal ISO dates and times, a date being midnight."""
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(text.split()))
    match = _DATE_OR_TIME.fullmatch(text)
    if not match or not (match[1] or match[3]):
        return text
    day, minute, second, fraction, zone = match.groups("")
    moment = f"{day} {minute or '00:00'}{second or ':00'}"
    if day and zone:
        with suppress(pa.ArrowInvalid):
            moment, zone = str(pa.scalar(moment + zone).cast(pa.timestamp("s", "UTC")).value), "Z"
    return f"{moment}.{fraction.rstrip('0')}{zone}"
