import bz2
import csv
import gzip
import io
import lzma
import re
from argparse import Namespace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import piped, small_batches
from hypothesis import given, settings
from hypothesis import strategies as st

from gaussbayes._cli import tables, text
from gaussbayes._cli.columns import Feature, FeatureReader
from gaussbayes._cli.console import UserError, find_columns

CLEAN = "city,x,y\nZürich,1.5,-2\nSão Paulo,1234.25,3\nGenève,0.125,4\n"
CITIES = ["Zürich", "São Paulo", "Genève"]
NUMBERS = [[1.5, -2], [1234.25, 3], [0.125, 4]]
SPACED = ['"Zürich" 1.5 -2\n', '"São Paulo" 1234.25 3\n', '"Genève" 0.125 4\n']
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def opened(path, expected=(), **options):
    unset = dict.fromkeys(["delimiter", "decimal", "encoding", "header_line"])
    return tables.open_table(str(path), Namespace(**{**unset, "gaps": [], **options}), expected)


def read(path, numbers=("x", "y"), texts=(), allow_missing=False, **options):
    """Return the numeric columns as rows, followed by each text column."""
    with opened(path, [*numbers, *texts], **options) as table:
        numeric, textual = table.find(numbers), table.find(texts)
        features = [Feature(name) for name in numbers]
        reader = FeatureReader(table, features, numeric, allow_missing=allow_missing)
        rows, columns = [], [[] for _ in texts]
        for batch in table.batches([*numeric, *textual]):
            rows += np.column_stack(reader.read(batch).columns).tolist()
            for column, name in zip(columns, textual, strict=True):
                column += batch[name].to_pylist()
    return (rows, *columns) if texts else rows


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "grouped with commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "grouped with points": SEMICOLONS.replace("1234", "1.234"),
    "grouped with spaces": SEMICOLONS.replace("1234", "1\u00a0234"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "padded numbers": CLEAN.replace(",3", ", 3 "),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "empty rows at the end": CLEAN + ",,\n,,\n",
    "header spelling": CLEAN.replace("city,x,y", "City , X,Y "),
    "title": "Rainfall, by city\n\n" + SEMICOLONS,
    "title as wide as the table": "Rainfall, March, 2024\n\n" + CLEAN,
    "names and values above": "Station:,7,\nDate:,today,\n" + CLEAN,
    "padded title": "Rainfall,,\n,,\n" + CLEAN,
    "comments": "# Exported today, by us, at noon\n# Source: gauges\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in rows": re.sub(r"(\d)\n", r"\1,\n", CLEAN),
    "row names without a header": re.sub(r"\n(?=(..))", r"\n\1,", CLEAN),
    "aligned": '  city   x  y \nZürich 1.5 -2\n "São Paulo"  1234.25 3  \nGenève .125 4',
    "runs of tabs": CLEAN.replace(",", "\t")
    .replace("\t3", "\t\t3")
    .replace("São Paulo", '"São Paulo"'),
    "R's write.table": '"city" "x" "y"\n' + "".join(f'"{k}" {row}' for k, row in enumerate(SPACED)),
    "NumPy's savetxt": "# Rain\n# city x y\n" + "".join(SPACED),
    "unnamed index": "," + CLEAN.replace("\n", "\n0,").removesuffix("0,"),
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-32"]},
    **{module.__name__: module.compress(CLEAN.encode()) for module in [gzip, bz2, lzma]},
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_way_of_saving_gives_the_same_table(file, form):
    assert read(file(SAME_TABLE[form]), texts=["city"]) == (NUMBERS, CITIES)


@pytest.mark.parametrize("form", ["clean", "utf-16", "gzip"])
def test_pipe(form):
    content = SAME_TABLE[form]
    with piped(content.encode() if isinstance(content, str) else content):
        assert read("-") == NUMBERS


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.booleans(), max_size=40), st.integers(1, 60), st.integers(1, 2))
def test_an_empty_row_keeps_its_place_unless_it_trails(tmp_path_factory, filled, size, width):
    path, names = tmp_path_factory.getbasetemp() / "gaps.csv", ["x", "y"][:width]
    rows = [[str(k) * is_filled] * width for k, is_filled in enumerate(filled)]
    path.write_text("".join(",".join(row) + "\n" for row in [names, *rows]))
    expected = [[k if is_filled else np.nan] * width for k, is_filled in enumerate(filled)]
    while expected and np.isnan(expected[-1][0]):
        expected.pop()
    with small_batches(size):
        np.testing.assert_array_equal(read(path, names, allow_missing=True), expected)


def test_an_empty_row_is_named(file):
    with small_batches(20), pytest.raises(UserError, match="line 6: the row is empty"):
        read(file(CLEAN + "\n,,\n" + ",,\n" * 30 + "Bern,1,2\n"))
    with pytest.raises(UserError, match="line 1: the row is empty"):
        read(file(",\n1,2\n"), ["column_1", "column_2"], header_line=0)


def test_a_header_may_be_longer_than_the_sample_but_not_than_a_row(file, monkeypatch):
    names = [f"{k:x>200}" for k in range(9)]
    path = file(",".join(names) + "\n" + "1," * 8 + "2\n")
    with small_batches(300):
        assert read(path, names) == [[1] * 8 + [2]]
        monkeypatch.setattr(text, "_MOST_ROW_BYTES", 1000)
        with pytest.raises(UserError, match="line 1: this row does not end"):
            read(path, names)


def test_a_class_before_the_numbers_needs_no_header(file):
    path = file(";;; -*- Mode: Lisp; Base: 10 -*-\n\nx,y\n\n" + "sky,1.5,2\nsea,3,4\n" * 3)
    assert read(path, texts=["column_1"]) == ([[1.5, 2], [3, 4]] * 3, ["sky", "sea"] * 3)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_feather(file, new):
    table, content = pa.table({"y": np.arange(700), "x": [0.5] * 699 + [None]}), io.BytesIO()
    with new(content, table.schema) as writer:
        writer.write_table(table, 400)
    with small_batches(), piped(gzip.compress(content.getvalue())):
        assert read("-", allow_missing=True)[:699] == [[0.5, k] for k in range(699)]
        with pytest.raises(UserError, match=r"row 700, column 2 \('x'\)"):
            read(file(content.getvalue()))
        with pytest.raises(UserError, match="cannot be read as Feather"):
            read(file(content.getvalue()[:-999]))


def test_row_that_is_empty_only_in_the_wanted_columns_stays(file):
    assert np.isnan(read(file(CLEAN + "Bern,,\n"), allow_missing=True)[3]).all()


def test_runs_of_spaces(file):
    assert read(file("  x   y\n1.5  -2\n  3   4\n"), delimiter=" ") == [[1.5, -2], [3, 4]]


def test_tab_inside_quotes_is_text_between_spaces(file):
    assert read(file('x y note\n1\t2 "a\t b  \n"\n'), texts=["note"]) == ([[1, 2]], ["a\t b  \n"])


def test_spaces_inside_one_column_do_not_split_it(file):
    assert read(file("x\n1 234\n2 345\n"), ["x"]) == [[1234], [2345]]


@pytest.mark.parametrize("rows", ["1.5,2,7\n2.5,3,7\n3.5,4,7\n", "1,2,7\n1,3,7\n1,4,7\n"])
def test_first_cells_that_cannot_name_rows_shift_no_column(file, rows):
    with pytest.raises(UserError, match="line 2: expected 2 fields"):
        read(file("x,y\n" + rows))


@pytest.mark.parametrize("form", ["csv", "parquet", "npy"])
def test_width_does_not_shorten_batches(file, monkeypatch, form):
    """A batch costs calls for each column, so the calls for a cell must not grow with width."""
    monkeypatch.setattr(text, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(tables, "_BATCH_BYTES", 1000)
    for width in (20, 200):
        columns = {f"x{j}": np.full(600, 0.12345) for j in range(width)}
        content = {
            "csv": ",".join(columns) + "\n" + (",".join(["0.12345"] * width) + "\n") * 600,
            "parquet": parquet_bytes(**columns),
            "npy": npy_bytes(np.ones((600, width))),
        }
        assert len(batches_of(file(content[form]))) == 3


def test_one_column_of_decimal_commas_is_not_split(file):
    assert read(file("x\n1,5\n2,25\n"), ["x"]) == [[1.5], [2.25]]


@pytest.mark.parametrize(
    ("encoding", "city"), [("cp1252", "Zürich"), ("cp1251", "да"), ("gbk", "是否")]
)
def test_a_code_page_is_never_guessed_however_late_it_shows(file, encoding, city):
    path = file(("city,x,y\n" + "Bern,1,2\n" * 500 + f"{city},1,2\n").encode(encoding))
    with small_batches(), pytest.raises(UserError, match=r"line 502: .*--encoding, such as cp1252"):
        read(path)
    assert read(path, texts=["city"], encoding=encoding)[1][-2:] == ["Bern", city]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_mark_has_to_be_named(file, encoding):
    with pytest.raises(UserError, match="--encoding"):
        read(path := file(CLEAN.encode(encoding)))
    assert read(path, texts=["city"], encoding=encoding) == (NUMBERS, CITIES)


def test_byte_order_mark_overrules_the_named_encoding(file):
    assert read(file(CLEAN.encode("utf-8-sig")), texts=["city"], encoding="cp1252")[1] == CITIES


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    words=st.lists(st.text("aZéàüÖñ€", min_size=1, max_size=30), min_size=1, max_size=9),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_is_read_however_odd(tmp_path_factory, words, encoding):
    path = tmp_path_factory.getbasetemp() / "words.csv"
    path.write_bytes("".join(f"1,{word}\n" for word in words).encode(encoding))
    assert read(path, ["column_1"], ["column_2"], header_line=0)[1] == words


def test_damaged_utf8_is_not_taken_for_a_code_page(file):
    with pytest.raises(UserError, match="line 5: byte 0xe9 is not utf-8"):
        read(file(CLEAN.encode() + b"caf\xe9,1,2\n"))


@pytest.mark.parametrize(("delimiter", "last"), [(",", "2.5"), (";", "2.5"), (";", "2,5")])
def test_integers_and_then_a_decimal(file, delimiter, last):
    content = f"x{delimiter}y\n" + f"1{delimiter}2\n" * 3000 + f"1{delimiter}{last}\n"
    with small_batches():
        assert read(file(content)) == [[1, 2]] * 3000 + [[1, 2.5]]


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        ("x;y\n1;2.345\n", 2.345, 2345),
        ("x\ty\n1\t2,345\n", 2345, 2.345),
        ('x,y\n1,"2,345"\n', 2345, 2.345),
    ],
)
def test_ambiguous_number_is_refused_until_the_mark_is_named(file, content, point, comma):
    with pytest.raises(UserError, match=r"line 2, column 2 \('y'\): '2.345' .*--decimal"):
        read(file(content))
    assert read(file(content), decimal=".") == [[1, point]]
    assert read(file(content), decimal=",") == [[1, comma]]


@pytest.mark.parametrize(("delimiter", "line"), [(",", 52), (";", 2)])
def test_one_stray_comma_does_not_turn_decimals_into_thousands(file, delimiter, line):
    content = "x y\n" + "1.234 2.345\n" * 50 + '1.234 "2,5"\n'
    with pytest.raises(UserError, match=f"line {line}, .*--decimal"):
        read(file(content.replace(" ", delimiter)))


def test_another_column_settles_an_ambiguous_number(file):
    assert read(file("x;y\n2.345;0,5\n")) == [[2345, 0.5]]
    assert read(file("x;y\n2.345;0.5\n")) == [[2.345, 0.5]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,1,oops", r", column 3 \('y'\): 'oops' is not a number"),
        ("a,12 kg,1", r", column 2 \('x'\): '12 kg' is not a number"),
        ('a,"1,5",1', r", column 2 \('x'\): '1,5' is not a number with a decimal point"),
        ("a,,1", r", column 2 \('x'\): the value is missing.*--missing"),
        ("a,1,N/A", r", column 3 \('y'\): the value is missing"),
        ("a,1,nan", r", column 3 \('y'\): the value is missing"),
        ("a,1,1e999", r", column 3 \('y'\): '1e999' is not a finite number"),
        ("a,1", ": expected 3 fields separated by ',' but found 2"),
        ("a,1,2,3", ": expected 3 fields separated by ',' but found 4"),
        ('"a,1,2', ": a field's quotes do not pair up"),
        ('"a,1,2\n"b,1,2', ": a field's quotes do not pair up"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_bad_row_is_named_by_its_line(file, row, message, line_end):
    above = "Title\n\ncity,x,y\n" + '"two\nlines",1.5,2\n\n' * 300
    content = f"{above}{row}\n" + "z,1,2\n" * 500
    with small_batches(), pytest.raises(UserError, match=f"data, line 904{message}"):
        read(file(content.replace("\n", line_end)))


def test_quote_left_open_in_the_last_column_swallows_no_rows(file, monkeypatch):
    path = file('x,y,note\n1,2,"open\n' + "1,2,fine\n" * 1000)
    with pytest.raises(UserError, match="line 2: a field's quotes"):
        read(path)
    monkeypatch.setattr(text, "_MOST_ROW_BYTES", 4000)
    with small_batches(500), pytest.raises(UserError, match="line 2: this row does not end"):
        read(path)


def test_quotes_inside_a_bare_field_are_text(file):
    with small_batches(50):
        rows, notes = read(file("x,y,note\n" + '1,2,5" nail\n3,4,"a\nb"\n' * 99), texts=["note"])
    assert (rows, notes) == ([[1, 2], [3, 4]] * 99, ['5" nail', "a\nb"] * 99)


def test_numbers_are_not_taken_for_a_header(file):
    path = file("1.5,2\n3,4\n")
    with pytest.raises(UserError, match=r"line 1: .*--no-header"):
        read(path, ["column_1"])
    assert read(path, ["column_1", "column_2"], header_line=0) == [[1.5, 2], [3, 4]]
    assert read(path, ["2"], header_line=1) == [[4]]


def test_header_line_skips_a_title_that_looks_like_a_header(file):
    assert read(file("a,b,c\n" + CLEAN), header_line=2) == NUMBERS


def test_a_value_is_not_taken_for_the_name_of_a_column(file):
    with pytest.raises(UserError, match=r"no column 'Genève'\. Its columns are 'city'"):
        read(file(CLEAN), ["Genève"])


@pytest.mark.parametrize("line", ["1,2\n", "1,2,\n"])
def test_short_lines_do_not_make_long_batches(file, monkeypatch, line):
    monkeypatch.setattr(text, "_BLOCK_LINES", 1000)
    with opened(file("x,y\n" + line * 9000)) as table:
        lengths = [len(batch) for batch in table.batches(["x"])]
    assert sum(lengths) == 9000
    assert max(lengths) < 1500


def test_names():
    assert find_columns(["X", "x", "a b"], ["x", "A_B", "X"], "data") == [2, 0, 1]
    with pytest.raises(UserError, match="no column 'X'"):
        find_columns(["X", "x"], ["x", "y"], "data")
    with pytest.raises(UserError, match="any of columns 1 and 3"):
        find_columns(["x"], ["x", "y", "x"], "data")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    rows=st.lists(
        st.tuples(
            st.text('ab é東,;"\r\n\t', max_size=6), st.floats(allow_nan=False, allow_infinity=False)
        ),
        max_size=60,
    ),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
    size=st.integers(1, 300),
)
def test_whatever_python_writes_is_read_back(
    tmp_path_factory, rows, delimiter, quoting, encoding, size
):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter, quoting=quoting).writerows([("note", "x"), *rows])
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    path.write_bytes(content.getvalue().encode(encoding))
    with small_batches(size):
        numbers, notes = read(path, ["x"], ["note"], decimal=".")
    assert list(zip(notes, numbers, strict=True)) == [(note, [x]) for note, x in rows]


def npy_bytes(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "f2", "i2", "?"])
@pytest.mark.parametrize("order", "CF")
def test_npy(file, dtype, order):
    array = np.random.default_rng(0).integers(9, size=(500, 3)).astype(dtype, order=order)
    with small_batches():
        assert read(file(npy_bytes(array)), ["column_3", "column_1"]) == array[:, [2, 0]].tolist()


def test_structured_npy(file):
    array = np.array([("é", 1.5, 2)], dtype=[("city", "U3"), ("x", "f4"), ("y", "i8")])
    assert read(file(npy_bytes(array)), texts=["city"]) == ([[1.5, 2]], ["é"])


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    "names", [["длина", "é\u200b'"], [f"feature_{j}" for j in range(4000)]], ids=["v3", "v2"]
)
def test_any_header_that_numpy_writes(file, names):
    array = np.arange(2.0 * len(names)).view([(name, "f8") for name in names])
    assert read(file(npy_bytes(array)), names[:2]) == [[0, 1], [len(names), len(names) + 1]]


@pytest.mark.parametrize("odd", ["M8[m]", "m8[Y]", "M8", "(3,2)f8", "c16", "V4", [("a", "i1")]])
def test_unused_npy_fields_are_left_alone(file, odd):
    array = np.zeros(2, [("x", np.longdouble), ("odd", odd), ("y", "i1")])
    array["x"] = 1.5
    assert read(file(npy_bytes(array))) == [[1.5, 0]] * 2
    with pytest.raises(UserError, match="'odd'"):
        read(file(npy_bytes(array)), ["odd"])


def test_any_byte_but_zero_is_true(file):
    flags = np.array([[0, 255], [2, 1], [128, 0]] * 9, np.uint8)
    assert read(file(npy_bytes(flags.view(bool))), ["column_1", "column_2"]) == (flags > 0).tolist()


def parquet_bytes(**columns):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content, row_group_size=100)
    return content.getvalue()


def test_parquet_types_from_a_pipe():
    with piped(parquet_bytes(x=[Decimal("0.3")], y=["1.5"], z=[True], unused=[[1, 2]])):
        assert read("-", ["z", "x", "y"]) == [[1, 0.3, 1.5]]


def batches_of(path):
    with opened(path) as table:
        return [pa.table(batch) for batch in table.batches(table.header)]


@pytest.mark.parametrize(
    "notes",
    [["a" * 1000] * 700, [""] * 300 + [f"{row:1000}" for row in range(400)]],
    ids=["repeated", "late"],
)
def test_long_parquet_cells_make_short_batches(file, notes):
    with small_batches(20_000):
        batches = batches_of(file(parquet_bytes(x=range(700), note=notes)))
    assert pa.concat_tables(batches)["note"].to_pylist() == notes
    assert max(batch.nbytes for batch in batches) < 25_000


def test_bad_parquet_cell_is_named_by_its_row(file):
    path = file(parquet_bytes(x=[1.0] * 700, y=[1] * 650 + [None] * 50))
    with small_batches(), pytest.raises(UserError, match=r"row 651, column 2 \('y'\): .* missing"):
        read(path)


UNREADABLE = {
    "is empty": b"\n \n",
    "damaged or cut short": gzip.compress(CLEAN.encode())[:-12],
    "cannot be read as Parquet": parquet_bytes(x=[1], y=[2])[:-9],
    "expected numbers, not list": parquet_bytes(x=[[1]], y=[2]),
    "is cut short": npy_bytes(np.ones((9, 2)))[:-1],
    "not rows by columns": npy_bytes(np.ones((2, 2, 2))),
    "pickled objects": npy_bytes(np.array([{}])),
    "cannot be read as .npy": npy_bytes(np.ones((2, 2), complex)),
    "not UTF-8 text, Parquet": bytes(range(256)),
    "ARFF": b"% Rain\r\n%\r\n\r\n@RELATION rain\r\n@ATTRIBUTE x numeric\r\n@DATA\r\n1\r\n",
    "LIBSVM": b"-1\n+1 3:1\n-1 qid:2 1:0.5 7:1e-3\n",
    "JSON": b'\xef\xbb\xbf[\n {"x": 1, "y": 2}\n]',
    "R data": gzip.compress(b"X\n\0\0\0\3"),
    "xlsx workbook": b"PK\x03\x04" + bytes(40),
}


@pytest.mark.parametrize("message", UNREADABLE)
def test_unreadable_file(file, message):
    with pytest.raises(UserError, match=message):
        read(file(UNREADABLE[message]))
