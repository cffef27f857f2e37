"""From stored cells to what a model takes: numbers, categories and labels.

A cell that is in the way stops the run, with its place in the file.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._engine.rows import BadRowError
from .._inputs.lists import as_lists
from .._support import Array, column_of, element_names
from ..arrow import as_arrow, to_array
from .console import UserError, counted, fold, listed, quoted, warn
from .tables import TableFile, is_plain_integer
from .text import THOUSANDS_SPACES, contains, looks_like_number

#: Cells that stand for no number, in lower case.
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "\\n")
BOOLEANS = {"false": "0", "true": "1"}

_MOST_CATEGORIES = 100_000
_MOST_FRACTIONAL_CLASSES = 20
_AMBIGUOUS_CELLS_PER_VOTE = 20
_MARK_NAMES = {".": "point", ",": "comma"}
_LIKELY_GAPS = frozenset(MISSING) - {"none"}  # 'None' is too often a real answer.
_FRACTION = re.compile(r"[-+]?[0-9]*[.,][0-9]*[1-9][0-9]*([eE][-+]?[0-9]+)?")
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
        is_other_text = values.type in (pa.large_string(), pa.string_view())
        return cls(table, name, values.cast(pa.string()) if is_other_text else values)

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
        return looks_like_number(cell) or cell.lower() in {*BOOLEANS, *MISSING}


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
            if self._matrix(batch, name).dtype.kind in "fiu":
                return pa.table({column_of(self._names[0]): batch[name]})
        pairs = list(zip(self._features, self._cells(batch), strict=True))
        self._numbers.settle_decimal([cells for feature, cells in pairs if not feature.categories])
        columns = [(feature.categories or self._numbers).read(cells) for feature, cells in pairs]
        for (feature, cells), column in zip(pairs, columns, strict=True):
            if check and not feature.categories:
                self._check(feature, cells, column.to_numpy())
        return pa.table(columns, names=self._names)

    def explain(self, batch: pa.RecordBatch, error: BadRowError) -> UserError:
        """Say where in the file the row lies that a model has refused."""
        self.read(batch)
        problem = f"cannot use {error.problem}. {error.advice}".strip()
        if error.column is None:
            return UserError(f"{self._table.place(error.row)}: {problem}")
        return self._table.error(error.row, self.sources[error.column], problem)

    def _matrix(self, batch: pa.RecordBatch, name: str) -> Array:
        width = len(self._lists[name])
        try:
            lists = as_lists(batch[name], name, width)
        except BadRowError as error:
            problem = f"expected a list of {counted(width, 'value')}, but found {error.problem}."
            raise self._table.error(error.row, name, problem) from None
        assert lists is not None
        return lists.to_numpy()

    def _cells(self, batch: pa.RecordBatch) -> list[Cells]:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name, entries in self._lists.items():
            transposed = np.ascontiguousarray(self._matrix(batch, name).T)
            columns.update(zip(entries, map(to_array, transposed), strict=True))
        return [Cells.of(self._table, name, columns[name]) for name in self.sources]

    def _check(self, feature: Feature, cells: Cells, values: Array) -> None:
        is_bad = np.isinf(values) if self._allow_missing else ~np.isfinite(values)
        if feature.kind == "bernoulli":
            is_bad |= (values != 0) & (values != 1) & ~np.isnan(values)
        if is_bad.any():
            if np.isnan(values[row := int(is_bad.argmax())]):
                problem = "the value is missing ({}). Use --missing marginalize or em to go on."
            elif np.isinf(values[row]):
                problem = "{} is not a finite number."
            else:
                problem = "{} is neither true nor false."
            raise cells.error(row, problem + self._advice)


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
    text = _without(text, pc.is_in(text, pa.array(MISSING)))
    for spelling, plain in {**BOOLEANS, "\u2212": "-"}.items():
        if contains(text, spelling):
            text = pc.replace_substring_regex(text, f"^{spelling}" + "$" * plain.isdigit(), plain)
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


# Categories and labels, whose cells are names and not quantities.


class NewCategories:
    """Reads a column for fitting, as text. Unless ``is_named``, it may not grow without end."""

    def __init__(self, name: str, *, is_named: bool) -> None:
        self._name, self._is_named = name, is_named
        self._seen: dict[str, str] = {}  # Of equal dates or times, the first spelling stands.

    def read(self, cells: Cells) -> pa.Array:
        """Return the categories, with null for a missing one."""
        codes, texts = cells.texts()
        texts = [text and self._seen.setdefault(_standard_time(text), text) for text in texts]
        if len(self._seen) > _MOST_CATEGORIES and not self._is_named:
            raise cells.error(
                len(codes) - 1,
                f"over {_MOST_CATEGORIES:,} categories so far. Leave the column out with --ignore, "
                "or name it in --categorical to keep them all in memory.",
            )
        return pa.array([text or None for text in texts], pa.string()).take(codes)

    def finish(self) -> None:
        """Report what was doubtful in the whole column."""
        _warn_of_spellings(self._seen.values(), f"categories of {quoted(self._name)}")


class KnownCategories:
    """Reads a column for a fitted model, in the type and spelling of the model's categories."""

    def __init__(self, name: str, categories: Array) -> None:
        stored = as_arrow(categories) if len(categories) else pa.array([], pa.string())
        if stored is None:
            raise UserError(
                f"the model's categories of {quoted(name)}, such as {categories[0]!r}, cannot be "
                "read from a file. Fit it with that column as text."
            )
        self._stored, self._is_text = stored, stored.type in (pa.string(), pa.binary())
        texts = stored.cast(pa.string()).to_pylist()
        fractions = [number for number in map(_number, texts) if number and number % 1 > 0]
        singles = np.array(fractions, np.float32)
        shortest = singles.astype(str).astype(float)
        self._may_be_single = fractions in (singles.tolist(), shortest.tolist())
        # Each later key overrules the earlier: an exact spelling comes before an equal value.
        keys: list[_Key] = [_single_precision, _number, _standard_time, _tidy, str]
        self._index = {key(text): k for key in keys for k, text in enumerate(texts)}
        self._index.pop(None, None)
        self._n_unseen, self._first_unseen = 0, ""

    def read(self, cells: Cells) -> pa.Array:
        """Return the categories, with null for one that is missing or that the model lacks."""
        codes, texts = cells.texts()
        keys: list[_Key] = [str, _standard_time]
        if not (self._is_text and cells.values.type == pa.string()):  # In texts, 007 is not 7.
            keys.append(_number)
            if self._may_be_single or cells.values.type == pa.float32():
                keys.append(_single_precision)
        found = [self._find(text, keys) if text else None for text in texts]
        is_unseen = np.array([bool(t) and k is None for t, k in zip(texts, found, strict=True)])
        if is_unseen.any():
            rows = np.flatnonzero(is_unseen[codes])
            self._n_unseen += len(rows)
            self._first_unseen = self._first_unseen or str(cells.error(int(rows[0]), "{}"))
        return self._stored.take(pa.array(found, pa.int64())).take(codes)

    def finish(self) -> None:
        """Report what was doubtful in the whole column."""
        if self._n_unseen:
            warn(
                f"{self._first_unseen} is not a category that the model knows. Such cells are "
                f"taken as missing, in {counted(self._n_unseen, 'row')}."
            )

    def includes(self, text: str) -> bool:
        """Tell whether a text is one of the categories."""
        return self._find(_tidy(text), [_standard_time, _number]) is not None

    def _find(self, text: str, keys: list[_Key]) -> int | None:
        return next((k for key in keys if (k := self._index.get(key(text))) is not None), None)


class LabelsAreTextError(UserError):
    """Labels that were taken as numbers or booleans are followed by one that is not."""


class LabelReader:
    """Numbers the classes of a stream in order of appearance.

    `classes` holds text unless numbers or booleans lose nothing: 7 is a number, and 007 is not.
    """

    def __init__(self, *, as_text: bool, allow_missing: bool) -> None:
        self.classes, self.counts = np.zeros(0), np.zeros(0, np.int64)
        self._codes: dict[str, int] = {}
        self._type: type | None = object if as_text else None
        self._allow_missing, self._n_missing, self._n_fractions = allow_missing, 0, 0

    def read(self, cells: Cells) -> Array:
        """Return the code of each row's class, or -1 if it has none."""
        indices, texts = cells.texts()

        def first_row(text: str) -> int:
            return int(np.argmax(np.array([each == text for each in texts])[indices]))

        if "" in texts and not self._allow_missing:
            problem = "the label is missing. Use --missing marginalize to leave such rows out."
            raise cells.error(first_row(""), problem)
        if new := [text for text in dict.fromkeys(texts) if text and text not in self._codes]:
            self._n_fractions += sum(_FRACTION.fullmatch(text) is not None for text in new)
            n_rows = self.counts.sum() + len(indices)
            if self._n_fractions > max(_MOST_FRACTIONAL_CLASSES, n_rows / 100):
                raise cells.error(0, f"these are measurements, not labels: {listed(new, 3)}.")
            self._type = self._type or _label_type(new, cells)
            if misfits := [text for text in new if not _is_of_type(text, self._type)]:
                problem = "{} is unlike the labels before it. Use --text-labels."
                raise LabelsAreTextError(cells.error(first_row(misfits[0]), problem))
            self._codes.update({text: code for code, text in enumerate(new, len(self._codes))})
            values = [text == "true" if self._type is bool else text for text in new]
            self.classes = np.append(self.classes.astype(self._type), np.array(values, self._type))

        codes = np.array([self._codes.get(text, -1) for text in texts])[indices]
        counts = np.bincount(codes + 1, minlength=len(self._codes) + 1)
        self._n_missing += counts[0]
        self.counts = counts[1:] + np.pad(self.counts, (0, len(new)))
        return codes

    def finish(self) -> None:
        """Point out rows with no label, and classes that look like mistakes."""
        if self._n_missing:
            warn(f"left out {counted(self._n_missing, 'row')} with no label.")
        _warn_of_spellings(self._codes, "classes")
        if lone := [text for text, code in self._codes.items() if self.counts[code] == 1]:
            warn(f"{counted(len(lone), 'class')} with only one row: {listed(lone, 5)}.")


def _label_type(texts: list[str], cells: Cells) -> type:
    """Choose the labels' type from the first of them, and from their stored type if any."""
    stored, candidate = cells.values.type, object
    if cells.table.is_text or pa.types.is_integer(stored):
        candidate = np.int64
    elif pa.types.is_floating(stored):
        candidate = np.float64
    elif pa.types.is_boolean(stored):
        candidate = bool
    return candidate if all(_is_of_type(text, candidate) for text in texts) else object


def _is_of_type(text: str, label_type: type) -> bool:
    return (
        text in BOOLEANS if label_type is bool else label_type is object or is_plain_integer(text)
    )


def _warn_of_spellings(texts: Collection[str], taken_as: str) -> None:
    """Point out texts that look like typing mistakes for one another, or like a missing value."""
    spellings = defaultdict(list)
    for text in texts:
        spellings[re.sub(r"[.,]0*$", "", fold(_standard_time(text)))].append(text)
    if alike := [text for group in spellings.values() if len(group) > 1 for text in group]:
        warn(f"these look alike, but are taken as different {taken_as}: {listed(alike)}.")
    if gaps := [text for text in texts if text.lower() in _LIKELY_GAPS]:
        warn(f"the {taken_as} include {listed(gaps)}. If that means no value, say so with --na.")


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


def _standard_time(text: str) -> str:
    """Spell equal ISO dates and times alike, a date being its midnight. Other text stays."""
    match = _DATE_OR_TIME.fullmatch(text)
    if not match or not (match[1] or match[3]):
        return text
    day, minute, second, fraction, zone = match.groups("")
    moment = f"{day} {minute or '00:00'}{second or ':00'}"
    if day and zone:
        with suppress(pa.ArrowInvalid):
            moment, zone = str(pa.scalar(moment + zone).cast(pa.timestamp("s", "UTC")).value), "Z"
    return f"{moment}.{fraction.rstrip('0')}{zone}"
