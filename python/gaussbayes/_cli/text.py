"""Delimited text, as batches of strings.

The first lines tell the delimiter and the header. The rest is cut into blocks of whole records,
which Arrow parses in parallel. A block with anything odd in it goes to Python's `csv` module, which
is slower, but knows on which line it is and notices a quote that is left open.
"""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .console import UserError, batch_bytes, counted, fold, map_ahead, numbered, quoted

#: Names the file and line of a batch's row. It may be slow: it serves error messages.
Place = Callable[[int], str]

FIRST_ROWS = 2000
THOUSANDS_SPACES = "[ '\u2019\u00a0\u2009\u202f]"

_BLOCK_BYTES = 4 << 20
_BLOCK_LINES = 1 << 16  # Later stages take memory by the row, however short it is.
_SAMPLE_BYTES = 1 << 20
_MOST_ROW_BYTES = 16 << 20
_ROWS_FOR_LAYOUT = 200
_ROWS_AS_OBJECTS = 512  # A cell takes far more memory as a Python string than in Arrow.
_LEAST_FIT_OF_SPACES = 0.9

# In order of preference: a comma or a space is the likeliest of these to be part of a value.
_DELIMITERS = "\t;|, "
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}
_ENCODING_ADVICE = (
    "Name the file's encoding with --encoding, such as cp1252 (Western Windows), cp1250 (Central "
    "European), cp1251 (Cyrillic), gbk, shift_jis or utf-16-le."
)
_OTHER_FORMATS = {
    rb"PK\x03\x04": "a zip archive, such as an .xlsx workbook or an .npz file",
    rb"\xd0\xcf\x11\xe0": "an .xls workbook",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"\x89HDF|CDF[\1\2]": "an HDF5 or NetCDF file",
    rb"II[*+]\0|MM\0[*+]": "a TIFF, which has to be a file on disk, without tables beside it",
    rb"SQLite format 3": "an SQLite database",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"(RDX\d\n)?X\n\0": "an R data file",
    rb"\$FL[23]@|<stata_dta>|HEADER RECORD\*|\0{12}\xc2\xea": "an SPSS, Stata or SAS file",
    rb"\x80[\2-\5]": "a pickle",
    rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:': "JSON",
    rb"(?i)\s*<(\?xml|!doctype|html)\b": "XML or HTML",
    rb"%%MatrixMarket": "a Matrix Market file",
    rb"(?i)\s*(%.*\n\s*)*@relation\s": "an ARFF file",
    rb"(#.*\n)*([-+.\d]+( +\d+:\S+)? *\r?\n){,99}[-+.\d]+(,\d+)*( +\w+:[-+.\deE]+){2}": "LIBSVM",
}
_NUMBER_LIKE = re.compile(
    rf"[-+\u2212(]?[$€£¥]?[-\u2212]?[.,]?\d(?:[\d.,]|{THOUSANDS_SPACES}\d{{3}})*"
    r"(?:[eE][-+]?\d+)?[-)]?(?:\s?[%$€£¥]|\s[^\W\d]{1,3})?"
)


def refuse_other_formats(head: bytes, name: str, options: Namespace) -> None:
    """Name a file that starts as no table does, unless the user has found one in its text."""
    if not (options.header_line or options.delimiter) or b"\0" in head:
        for signature, description in _OTHER_FORMATS.items():
            if re.match(signature, head.removeprefix(codecs.BOM_UTF8)):
                raise UserError(f"{name} is {description}. Give CSV, Parquet, Feather or .npy.")


def looks_like_number(text: str) -> bool:
    """Tell whether a cell was meant as a number, even one such as '12 kg' that cannot be read."""
    return _NUMBER_LIKE.fullmatch(text) is not None


def characters(text: pa.Array) -> pa.Buffer:
    """Return the cells of a string array, which lie end to end in its last buffer."""
    _, offsets, content = text.buffers()
    if not (len(text) and content):
        return pa.py_buffer(b"")
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return content[bounds[0] : bounds[-1]]


def contains(text: pa.Array, *parts: str) -> bool:
    """Tell whether any cell may contain one of `parts`, at the speed of a memory scan."""
    content = bytes(characters(text))
    return any(part.encode() in content for part in parts)


class _Record(NamedTuple):
    first_line: int
    last_line: int
    fields: list[str]

    @property
    def span(self) -> int:
        """The number of fields up to the last one that is filled."""
        return next((n for n in range(len(self.fields), 0, -1) if self.fields[n - 1].strip()), 0)


class _Block(NamedTuple):
    """Whole records in UTF-8."""

    data: bytes
    first_line: int
    is_regular: bool  # Every quote opens or closes a field, so all CSV parsers agree on it.


class _Dialect(NamedTuple):
    """How fields are separated. A space stands for any run of spaces and tabs."""

    delimiter: str
    is_padded: bool = False  # Spaces follow each delimiter.

    def records(self, data: bytes, line: int = 1, *, strict: bool = False) -> Iterator[_Record]:
        """Parse text that starts on this line."""
        csv.field_size_limit(2 * _MOST_ROW_BYTES)
        if self.delimiter == " ":
            parts = data.split(b'"')  # Every other part lies outside quotes.
            spaced = (part.replace(b"\t", b" ") for part in parts[::2])
            parts[::2] = [re.sub(rb"(?<! ) +(?=[\r\n])", b"", part) for part in spaced]
            data = b'"'.join(parts)
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", "ignore", newline="")
        padded, done = self.is_padded or self.delimiter == " ", 0
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=padded, strict=strict)
        for fields in reader:
            yield _Record(line + done, line + reader.line_num - 1, fields)
            done = reader.line_num

    def first_records(self, data: bytes, line: int, count: int) -> list[_Record]:
        """Return some filled records from a line on, leniently: errors are reported when read."""
        filled = (each for each in self.records(data) if each.first_line >= line and each.span)
        return list(itertools.islice(filled, count))

    def block(self, data: bytes, line: int, *, final: bool) -> _Block:
        """Take the longest start of `data` that ends with a record; all of it, if `final`."""
        end = len(data) if final else _line_start(data, len(data) - 1)
        if b'"' not in data:
            return _Block(data[:end], line, is_regular=True)

        text = np.frombuffer(b"\n" + data[:end] + b"\n", np.uint8)
        quotes = np.flatnonzero(text == ord('"'))
        outside = np.concatenate([text[quotes[0::2] - 1], text[quotes[1::2] + 1]])
        alternate = not outside.tobytes().translate(None, f'{self.delimiter}"\r\n'.encode())
        if final:
            return _Block(data, line, alternate and len(quotes) % 2 == 0)
        if alternate:  # After an odd number of quotes, a line end lies inside a field.
            while (before := int(np.searchsorted(quotes, end, side="right"))) % 2:
                end = _line_start(data, int(quotes[before - 1]) - 1)
        else:  # Only a parser can tell which quotes count. Its last record may be unfinished.
            last = max((record.first_line for record in self.records(data[:end])), default=1)
            end = len(data) - len(_skip_lines(data, last - 1))
        return _Block(data[:end], line, alternate)


class DelimitedText:
    """A text file, to be read once. The ``expected`` names help to spot its header."""

    def __init__(
        self, read: Callable[[int], bytes], name: str, options: Namespace, expected: Collection[str]
    ) -> None:
        self._name, self._chunks = name, self._decoded(read, options.encoding)
        self._unread = b""  # Decoded, and not yet part of a block.
        self._line = 1  # The line on which `_unread` starts.

        sample, known = self._sample(), set(map(fold, expected))
        self._dialect, line = _find_header(sample, name, known, options)
        records = self._dialect.first_records(sample, line, FIRST_ROWS + 1)
        if options.header_line == 0:
            self.header = numbered(max(record.span for record in records))
            self.has_row_names, self._line = False, line
        else:
            first = records.pop(0)
            self.header = _names(first, records, self._dialect.delimiter)
            self.has_row_names = len(self.header) > len(first.fields)
            self._line = first.last_line + 1
            if options.header_line is None and _may_be_data(
                self.header[self.has_row_names :], known
            ):
                raise UserError(
                    f"{name}, line {line}: this looks like data, not column names. Use "
                    f"--no-header if it is data, or --header-line {line} if they are names."
                )
        self._first_rows = [record.fields for record in records]
        self._positions = {name: position for position, name in enumerate(self.header)}
        self._unread = _skip_lines(self._unread, self._line - 1)

    @property
    def delimiter(self) -> str:
        """The character between fields."""
        return self._dialect.delimiter

    def first_rows(self, names: Sequence[str]) -> pa.RecordBatch:
        """Return the start of some columns, without reading on."""
        return self._batch(self._first_rows, names)

    def read(
        self, names: Sequence[str], *, keep_empty: bool
    ) -> Iterator[tuple[pa.RecordBatch, Place]]:
        """Yield some columns. Rows with every cell empty are kept on request, except at the end."""

        def parse(block: _Block) -> tuple[_Block, pa.RecordBatch, int]:
            if (batch := self._parse_quickly(block, names)) is not None:
                return block, batch, len(batch)
            return block, *self._parse(block, names, keep_empty)

        held: list[tuple[pa.RecordBatch, Place]] = []  # Empty rows, which may be the last.
        for block, batch, end in map_ahead(parse, self._blocks(), parallel=True):
            if end:
                yield from held
                yield batch[:end], partial(self._place, block, keep_empty, 0)
                held.clear()
            if end < len(batch):
                held.append((batch[end:], partial(self._place, block, keep_empty, end)))

    # From bytes to blocks.

    def _decoded(self, read: Callable[[int], bytes], encoding: str | None) -> Iterator[bytes]:
        """Yield the file as UTF-8. A byte-order mark overrules the named encoding."""
        chunk = read(max(_BLOCK_BYTES, 4))
        marked = (name for name, marks in _BYTE_ORDER_MARKS.items() if chunk.startswith(marks))
        encoding = next(marked, encoding)
        if encoding is None and b"\0" in chunk[:1024]:
            raise UserError(
                f"{self._name} is not UTF-8 text, Parquet, Feather or .npy. {_ENCODING_ADVICE}"
            )
        decoder = codecs.getincrementaldecoder(encoding := encoding or "utf-8")()
        try:
            while chunk:
                yield decoder.decode(chunk).encode()
                chunk = read(_BLOCK_BYTES)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            before = self._unread + error.object[: error.start].decode(encoding, "replace").encode()
            raise UserError(
                f"{self._name}, line {self._line + _count_lines(before)}: byte "
                f"0x{error.object[error.start]:02x} is not {encoding} text. {_ENCODING_ADVICE}"
            ) from error

    def _fill(self, size: int) -> bool:
        """Read until more than `size` bytes are waiting. Return False if the file ends first."""
        while len(self._unread) <= size:
            if (chunk := next(self._chunks, None)) is None:
                return False
            self._unread += chunk
        return True

    def _sample(self) -> bytes:
        """Return enough whole lines to tell the layout by, however long they are."""
        size = _SAMPLE_BYTES
        while self._fill(size):
            lines = self._unread[: _line_start(self._unread, size)]
            if _count_lines(lines) > 3 or (lines and size >= _MOST_ROW_BYTES):
                return lines
            size = self._longer(size)
        return self._unread

    def _longer(self, size: int) -> int:
        if size >= _MOST_ROW_BYTES:
            raise UserError(
                f"{self._name}, line {self._line}: this row does not end within "
                f"{_MOST_ROW_BYTES >> 20} MB. Is a quote left open?"
            )
        return 2 * size

    def _blocks(self) -> Iterator[_Block]:
        line_bytes = len(self._unread) // (_count_lines(self._unread) + 1) + 1
        size = usual = min(batch_bytes(_BLOCK_BYTES, len(self.header)), _BLOCK_LINES * line_bytes)
        final = False
        while not final:
            final = not self._fill(size)
            block = self._dialect.block(self._unread[:size], self._line, final=final)
            self._unread = self._unread[len(block.data) :]
            self._line += _count_lines(block.data)
            size = usual if block.data or final else self._longer(size)
            if block.data:
                yield block

    # From blocks to batches.

    def _parse_quickly(self, block: _Block, names: Sequence[str]) -> pa.RecordBatch | None:
        """Parse a block with Arrow, unless it has odd quotes, or a ragged or a blank row."""
        if not block.is_regular or self.delimiter == " ":
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block.data),
                pyarrow.csv.ReadOptions(
                    column_names=self.header, block_size=len(block.data) + 1, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=len(self.header) > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=names,
                    column_types=dict.fromkeys(names, pa.string()),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.chunk(0) for column in table.combine_chunks().columns]
        if self._dialect.is_padded:
            columns = [pc.ascii_ltrim(column, " ") for column in columns]
        is_blank = pa.scalar(True)
        for column in columns:
            is_blank = pc.and_(is_blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
            if not is_blank.true_count:
                return pa.record_batch(columns, names=names)
        return None

    def _parse(
        self, block: _Block, names: Sequence[str], keep_empty: bool
    ) -> tuple[pa.RecordBatch, int]:
        """Parse a block row by row. Also count the rows up to the last that is not empty."""
        width, named = len(self.header), _Record(0, 0, self.header).span
        rows, pieces, end = [], [], 0
        for count, record in enumerate(self._rows(block, keep_empty), 1):
            if span := record.span:
                end, fields = count, record.fields
                if len(fields) < named or span > width:
                    raise UserError(
                        f"{self._name}, line {record.first_line}: expected "
                        f"{counted(width, 'field')} separated by {self.delimiter!r} but found "
                        f"{len(fields)}, in {quoted(self.delimiter.join(fields))}. If the layout "
                        "was misread, use --delimiter or --header-line."
                    )
            rows.append(record.fields)
            if len(rows) == _ROWS_AS_OBJECTS:
                pieces.append(self._batch(rows, names))
                rows = []
        columns = zip(*(each.columns for each in [*pieces, self._batch(rows, names)]), strict=True)
        return pa.record_batch(list(map(pa.concat_arrays, columns)), names=names), end

    def _rows(self, block: _Block, keep_empty: bool) -> Iterator[_Record]:
        """Yield the records that are rows. A blank line is one only in a table of one column."""
        line, is_narrow = block.first_line, len(self.header) == 1
        try:
            for record in self._dialect.records(block.data, line, strict=True):
                if record.span or (keep_empty and (len(record.fields) > 1 or is_narrow)):
                    yield record
                line = record.last_line + 1
        except csv.Error as error:
            raise UserError(
                f"{self._name}, line {line}: a field's quotes do not pair up ({error}). "
                'Inside quotes, a quote is written "".'
            ) from error

    def _batch(self, rows: list[list[str]], names: Sequence[str]) -> pa.RecordBatch:
        rows = [row + [""] * (len(self.header) - len(row)) for row in rows]
        columns = ([row[k] for row in rows] for k in map(self._positions.__getitem__, names))
        return pa.record_batch([pa.array(cells, pa.string()) for cells in columns], names=names)

    def _place(self, block: _Block, keep_empty: bool, start: int, row: int) -> str:
        record = next(itertools.islice(self._rows(block, keep_empty), start + row, None))
        return f"{self._name}, line {record.first_line}"


# Lines, which end in LF, CRLF or CR.


def _count_lines(data: bytes) -> int:
    count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    return count + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else count


def _skip_lines(data: bytes, count: int) -> bytes:
    lines = io.TextIOWrapper(io.BytesIO(data), "latin-1", newline="")  # A character for each byte.
    return data[sum(map(len, itertools.islice(lines, count))) :]


def _line_start(data: bytes, position: int) -> int:
    """Return where the line that holds `position` starts. A CRLF is never split."""
    if position > 0 and data[position - 1 : position + 1] == b"\r\n":
        position -= 1
    after_newline = data.rfind(b"\n", 0, max(position, 0)) + 1
    return max(after_newline, data.rfind(b"\r", after_newline, max(position, 0)) + 1)


# The layout. Each delimiter is tried, and the best finds the `known` names above even rows.


def _find_header(
    sample: bytes, name: str, known: set[str], options: Namespace
) -> tuple[_Dialect, int]:
    """Return the dialect, and the line of the header, or of the first row if there is none."""
    hint = re.match(rb'"?sep=([ -~\t])"?[,;\t]*[\r\n]', sample, re.IGNORECASE)  # As Excel writes.
    delimiters = options.delimiter or (hint[1].decode() if hint else _DELIMITERS)
    line = options.header_line or (2 if hint else 1)
    candidates = []
    for delimiter in delimiters:
        if not (records := _Dialect(delimiter).first_records(sample, line, _ROWS_FOR_LAYOUT)):
            continue
        header = _below_titles(records, known) if options.header_line is None else records[0]
        found, rows = _names_found(header, known), records[records.index(header) + 1 :]
        width = len(header.fields if options.header_line == 0 else _names(header, rows, delimiter))
        fit = (1 + sum(row.span <= width <= len(row.fields) for row in rows)) / (1 + len(rows))
        if delimiter == " " != delimiters:  # Spaces are in all sorts of text.
            has_another = re.search("[,;|]", "".join(header.fields))
            if has_another or not (found or fit >= _LEAST_FIT_OF_SPACES):
                continue
        # Any file is a perfect table of one column under a delimiter that it does not use.
        candidates.append(((found, fit if width > 1 else fit / 4), header, delimiter))
    if not candidates:
        raise UserError(f"{name} is empty{f' from line {line} on' if options.header_line else ''}.")
    _, header, delimiter = max(candidates, key=lambda candidate: candidate[0])
    is_padded = header.span > 1 and all(field[:1] in " " for field in header.fields[1:])
    return _Dialect(delimiter, is_padded), line if options.header_line == 0 else header.first_line


def _names_found(record: _Record, known: set[str]) -> int:
    return len(known.intersection(map(fold, record.fields)))


def _below_titles(records: list[_Record], known: set[str]) -> _Record:
    """Return the first record that fills the table's width, unless another has the names."""
    spans = Counter(record.span for record in records)
    width = max(spans, key=lambda span: (spans[span], span))

    def is_title(record: _Record) -> bool:
        filled = sum(bool(field.strip()) for field in record.fields)
        first = record.fields[0]
        return first.startswith("# ") or (first == "#" and filled != width) or 2 * filled <= width

    titles = list(itertools.takewhile(is_title, records))
    header = max(reversed(records[: len(titles) + 1]), key=lambda each: _names_found(each, known))
    if not known or _names_found(header, known):
        return header
    # A title may be as wide as the table. A row of data may hold a value that equals a name.
    having = [record for record in records if _names_found(record, known) == len(known)]
    if len(having) != 1:
        return header
    others = [field.strip() for field in having[0].fields if fold(field) not in {"", *known}]
    is_data = any(map(looks_like_number, others)) or len(set(others)) < len(others)
    return header if is_data else having[0]


def _names(header: _Record, rows: list[_Record], delimiter: str) -> list[str]:
    """Name the columns, allowing for the headers that R and NumPy write."""
    names = [field.strip() for field in header.fields]
    rows = rows[:-1] or rows  # The last may be cut short.
    widths = {len(row.fields) for row in rows}
    if widths == {len(names) - 1} and (names[0], delimiter) == ("#", " "):
        return names[1:]
    # One column under a comma or a space is likelier to hold numbers such as 1,5 or 1 500.
    if widths == {len(names) + 1} and (len(names) > 1 or delimiter not in ", "):
        # R gives no header to its row names, which are distinct and are no measurements.
        firsts = {row.fields[0].strip() for row in rows}
        fractions = sum(bool(re.fullmatch(r"-?\d*\.\d+", first)) for first in firsts)
        # Others give none to a class that stands before the numbers.
        is_numeric = [looks_like_number(field.strip()) for field in rows[0].fields]
        are_names = len(firsts) == len(rows) > 2 * fractions
        are_classes = not any(map(looks_like_number, firsts)) and all(is_numeric[1:])
        if (are_names or are_classes) and any(row.span > len(names) for row in rows):
            return [*numbered(1), *names]
    return names


def _may_be_data(names: list[str], known: set[str]) -> bool:
    """Tell whether a header is mostly numbers, with nothing to show that they are names."""
    recognised = [name for name in names if fold(name) in known]
    numbers = sum(map(looks_like_number, names))
    if len(recognised) > 1 or (recognised and numbers < len(names)):
        return False
    return 2 * numbers >= len(names)
