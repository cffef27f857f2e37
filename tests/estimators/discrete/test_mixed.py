"""`MixedNB` against the textbook, on every kind of table."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from discrete_oracle import log_joint
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gaussbayes import GaussianBayesClassifier, MixedNB
from support import blobs

NAMES = ["colour", "size", "flag", "count", "town"]
KINDS = ["categorical", "gaussian", "bernoulli", "gaussian", "categorical"]


def people(n=90, seed=0, gaps=0.15, towns=8):
    """Rows of Python values with None for a gap, and their labels."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % 3)
    columns = [
        np.array(["red", "grün", "", "nan"])[rng.binomial(3, 0.2 + 0.25 * y)],
        rng.normal(y, 1 + y),
        rng.random(n) < 0.2 + 0.3 * y,
        rng.integers(0, 1000 * (1 + y)),
        np.char.add("town ", rng.integers(y, towns).astype(str)),
    ]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [[None if rng.random() < gaps else cell for cell in row] for row in rows], y


def by_name(rows):
    return dict(zip(NAMES, map(list, zip(*rows, strict=True)), strict=True))


def objects(rows, gap):
    return np.array([[gap if cell is None else cell for cell in row] for row in rows], object)


def arrow(rows, text=None):
    columns = by_name(rows)
    return pa.table({**columns, "colour": pa.array(columns["colour"], text)})


def in_two_chunks(rows):
    table = arrow(rows)
    halves = table[: len(rows) // 2], table[len(rows) // 2 :]
    return pa.concat_tables(h.set_column(4, "town", h["town"].dictionary_encode()) for h in halves)


TOWNS = [f"town {i}" for i in range(20, -1, -1)]
TABLES = {
    "lists": lambda rows: rows,
    "objects": lambda rows: objects(rows, np.nan),
    "masked": lambda rows: np.ma.array(objects(rows, 0), mask=pd.isna(objects(rows, None))),
    "pandas": lambda rows: pd.DataFrame(by_name(rows)),
    "pandas-objects": lambda rows: pd.DataFrame(objects(rows, pd.NA), columns=NAMES, dtype=object),
    "pandas-nullable": lambda rows: pd.DataFrame(by_name(rows)).convert_dtypes(),
    "pandas-arrow": lambda rows: arrow(rows).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-category": lambda rows: pd.DataFrame(by_name(rows)).astype(
        {"colour": "category", "town": pd.CategoricalDtype(TOWNS)}
    ),
    "polars": lambda rows: pl.DataFrame(by_name(rows)),
    "polars-category": lambda rows: pl.DataFrame(by_name(rows)).with_columns(
        pl.col("colour").cast(pl.Categorical),
        pl.col("town").cast(pl.Enum(TOWNS)),
        pl.col("size").cast(pl.Float64).fill_null(np.nan),
    ),
    "arrow": arrow,
    "arrow-views": lambda rows: arrow(rows, pa.string_view()),
    "arrow-chunks": in_two_chunks,
    "arrow-batch": lambda rows: pa.RecordBatch.from_pydict(by_name(rows)),
}


@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize("table", TABLES)
def test_every_table_gives_the_textbook_model(backend, table, gaps):
    (rows, y), queries, make = people(gaps=gaps), people(seed=1, towns=12)[0], TABLES[table]
    model = MixedNB(pooling=0, backend=backend).fit(make(rows), y)
    assert model.kinds_ == KINDS
    assert [c if c is None else c.tolist() for c in model.categories_[:4]] == [
        ["", "grün", "nan", "red"],
        *[None] * 3,
    ]
    expected = log_joint(rows, y, queries, KINDS)
    assert_allclose(model.predict_joint_log_proba(make(queries)), expected, rtol=1e-12)
    assert_array_equal(model.predict(make(queries)), expected.argmax(axis=1))


@pytest.mark.parametrize(("table", "copies"), [*((t, 20) for t in TABLES), ("polars", 600)])
def test_a_long_table_gives_the_textbook_model(backend, table, copies):
    (rows, y), queries, make = people(), people(seed=1, towns=12)[0], TABLES[table]
    for row in queries:
        row[0] = None
    model = MixedNB(pooling=0, backend=backend, n_jobs=2).fit(
        make(rows * copies), np.tile(y, copies)
    )
    assert model.kinds_ == KINDS
    expected = np.tile(log_joint(rows, y, queries, KINDS, [copies] * len(y)), (copies, 1))
    assert_allclose(model.predict_joint_log_proba(make(queries * copies)), expected, rtol=1e-11)


@pytest.mark.parametrize("table", TABLES)
def test_rows_can_come_one_at_a_time_from_an_empty_one_on(table):
    (rows, y), make, model = people(30, gaps=0.1), TABLES[table], MixedNB(pooling=0)
    rows[0] = [None] * 5
    for row, label in zip(rows, y, strict=True):
        model.partial_fit(make([row]), [label])
        assert_allclose(model.predict_proba(make([rows[0]])), [model.priors_])
    assert model.kinds_ == KINDS
    expected = log_joint(rows, y, rows, KINDS)
    assert_allclose(model.predict_joint_log_proba(make(rows)), expected, rtol=1e-10)


@given(
    seed=st.integers(0, 1000),
    alpha=st.sampled_from([0, 0.5, [1, 0, 2, 0, 3]]),
    unbiased=st.booleans(),
    ridge=st.sampled_from([0.0, 3.0]),
    weighted=st.booleans(),
)
def test_arguments_and_weights_follow_the_textbook(engine, seed, alpha, unbiased, ridge, weighted):
    rows, y = people(seed=seed, towns=30)
    weights = np.random.default_rng(seed).choice([0, 1, 2.5], len(y)) if weighted else None
    arguments = {"alpha": alpha, "unbiased": unbiased, "ridge": ridge}
    queries = [row for i, row in enumerate(rows) if not weighted or weights[i]]
    found = MixedNB(**arguments).fit(rows, y, weights).predict_joint_log_proba(queries)
    assert_allclose(found, log_joint(rows, y, queries, KINDS, weights, **arguments), rtol=1e-10)


@given(seed=st.integers(0, 1000), pieces=st.integers(2, 12), gaps=st.sampled_from([0, 0.2, 0.9]))
def test_batches_and_merges_equal_one_fit(backend, seed, pieces, gaps):
    rows, y = people(40, seed, gaps)
    X, weights = objects(rows, None), np.random.default_rng(seed).uniform(0.5, 2, 40)
    whole, streamed, merged = (MixedNB(backend=backend) for _ in range(3))
    whole.fit(X, y, weights)
    for part in np.array_split(np.argsort(-y), pieces):
        streamed.partial_fit(X[part], y[part], sample_weight=weights[part])
        merged.merge(pickle.loads(pickle.dumps(MixedNB().fit(X[part], y[part], weights[part]))))
    for model in (streamed, merged):
        assert model.kinds_ == whole.kinds_
        assert_array_equal(model.categories_[4], whole.categories_[4])
        assert_allclose(model.predict_joint_log_proba(X), whole.predict_joint_log_proba(X), 1e-8)


@pytest.mark.parametrize("arguments", [{}, {"unbiased": True}, {"ridge": 0.5}], ids=str)
@pytest.mark.filterwarnings("ignore:Column .* is constant in class")
def test_numbers_alone_give_gaussian_naive_bayes(backend, arguments):
    X, y = blobs()
    X[:, 0], X[y == 1, 1], y[0] = 0.1, 2.0, 3  # Constant; constant in a class; a class of one row.
    queries = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X + 0.001)
    gaussian = GaussianBayesClassifier(diagonal=True, missing="marginalize", **arguments).fit(X, y)
    found = MixedNB(backend=backend, **arguments).fit(X, y).predict_joint_log_proba(queries)
    assert_allclose(found, gaussian.predict_joint_log_proba(queries), rtol=1e-9)


@pytest.mark.filterwarnings("ignore:Column .* is constant in class")
def test_a_gap_does_not_change_how_a_constant_is_treated():
    X, y = blobs()
    X[y == 1, 0] = 2.0
    whole = MixedNB().fit(X, y).predict_joint_log_proba(X[y == 1])
    X[(y == 0).argmax(), 0] = np.nan
    assert_allclose(
        MixedNB().fit(X, y).predict_joint_log_proba(X[y == 1])[:, 1], whole[:, 1], atol=0.02
    )


def test_units_and_offsets_do_not_matter(backend):
    X, y = blobs()
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    moved = X * [1e-9, 1, 1e9, 1] + [0, 1e8, 0, 0]
    model = MixedNB(backend=backend)
    assert_allclose(
        model.fit(moved, y).predict_proba(moved), model.fit(X, y).predict_proba(X), atol=1e-6
    )


def test_a_column_that_a_class_never_shows_takes_the_common_distribution(backend):
    X = [[1.0, "a"], [3.0, "b"], [None, None], [None, None]]
    model = MixedNB(alpha=0, backend=backend).fit(X, [0, 0, 1, 1])
    assert_allclose(model.predict_proba([[2.5, "a"], [-9.0, "b"]]), 0.5)


def test_a_column_that_was_always_empty_is_skipped_whatever_it_holds():
    model = MixedNB().fit([[None, "a"], [None, "b"]], [0, 1])
    assert_allclose(
        model.predict_proba([["text", "a"], [4.0, "b"]]), [[2 / 3, 1 / 3], [1 / 3, 2 / 3]]
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "values",
    [
        [3, 1, None, 3],
        [2.5, 1.5, np.nan, 2.5],
        [True, False, None, True],
        [b"z", b"y", None, b"z"],
        [datetime.datetime(2020, 1, 1, hour) if hour else None for hour in (2, 1, 0, 2)],
        [datetime.date(2020, 1, day) if day else None for day in (10, 9, 0, 10)],
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_any_values_can_be_categories(backend, frame, values):
    short, long = frame({"a": values}), frame({"a": values * 300})
    model = MixedNB({"a": "categorical"}, alpha=0, backend=backend).fit(long, [1, 0, 0, 1] * 300)
    assert model.categories_[0].tolist() == [values[1], values[0]]
    for X in (short, long):
        assert_array_equal(model.predict_proba(X)[:4], [[0, 1], [1, 0], [0.5, 0.5], [0, 1]])


def test_codes_match_whether_they_come_as_integers_or_floats():
    model = MixedNB("categorical", alpha=0).fit(np.array([[7], [2**40]]), [0, 1])
    found = model.predict_proba(np.array([[2.0**40], [np.nan], [7.0], [7.5]]))
    assert_array_equal(found, [[0, 1], [0.5, 0.5], [1, 0], [0.5, 0.5]])


def test_categories_of_numbers_and_intervals_are_categorical():
    X = pd.DataFrame({"a": pd.Categorical([5, 5, 9, 9]), "b": pd.cut([1, 2, 8, 9], 2)})
    model = MixedNB().fit(X, [0, 0, 1, 1])
    assert model.kinds_ == ["categorical"] * 2
    assert_allclose(model.predict_proba(X)[0], [0.9, 0.1])
    assert_allclose(model.predict_proba(X.assign(a=[5, 5, 9, 9]))[0], [0.9, 0.1])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decimals_are_numbers(frame):
    numbers, y = [1.5, 2.5, None, 7.0, 9.0], [0, 0, 0, 1, 1]
    X = frame({"a": [None if x is None else decimal.Decimal(x) for x in numbers]})
    plain = frame({"a": numbers})
    expected = MixedNB().fit(plain, y).predict_log_proba(plain)
    assert_allclose(MixedNB().fit(X, y).predict_log_proba(X), expected)


@pytest.mark.parametrize("count", [127, 128, 255, 256, 257, 33_000, 66_000])
def test_many_categories(backend, count):
    X, y = np.arange(count).astype(str)[:, None], np.arange(count) % 2
    model = MixedNB("categorical", backend=backend).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_allclose(model.predict_proba([["new"], [None]]), [model.priors_] * 2)


def test_priors():
    rows, y = people()
    model = MixedNB(priors={0: 0.5, 1: 0.0, 2: 0.5}).partial_fit(rows, y)
    assert_allclose(model.predict_proba([[None] * 5]), [[0.5, 0, 0.5]])
    model = MixedNB(priors="uniform").partial_fit(rows, y, classes=[7])
    assert_allclose(model.predict_proba([[None] * 5]), [[1 / 3, 1 / 3, 1 / 3, 0]])


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (3, "many", r"'many' at row 7, column 3 \('count'\).*'categorical'"),
        (3, "12 kg", r"'12 kg' at row 7, column 3"),
        (3, np.inf, r"infinity at row 7, column 3 \('count'\)"),
        (1, 1e200, r"row 7.*overflow|overflow at row 7"),
        (2, 2, r"2 at row 7, column 2 \('flag'\).*booleans"),
    ],
)
def test_a_cell_that_does_not_suit_its_kind_is_named(backend, column, cell, message):
    rows, y = people()
    model = MixedNB(backend=backend).fit(TABLES["pandas"](rows), y)
    rows[7][column] = cell
    X, y = TABLES["pandas-objects"](rows * 20), np.tile(y, 20)
    for call in (lambda: model.predict(X), lambda: model.partial_fit(X, y)):
        with pytest.raises(ValueError, match=message):
            call()
    assert model.class_count_.sum() == len(rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kinds": "poisson"}, "kinds must be"),
        ({"kinds": None}, "kinds must be"),
        ({"kinds": ["gaussian"]}, "each of the 5 columns"),
        ({"kinds": {"height": "gaussian"}}, r"kinds names \['height'\]"),
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": [1, 2]}, "alpha must be"),
        ({"ridge": -1}, "ridge must be"),
        ({"unbiased": "yes"}, "unbiased must be"),
        ({"priors": [0.5, 0.5]}, "priors must have"),
    ],
)
def test_invalid_arguments(arguments, message):
    rows, y = people()
    with pytest.raises(ValueError, match=message):
        MixedNB(**arguments).fit(TABLES["polars"](rows), y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("cell", [datetime.datetime(2020, 1, 1), {"hour": 1}])
def test_a_column_of_no_known_kind_is_named(frame, cell):
    with pytest.raises(TypeError, match="Column 'when'"):
        MixedNB().fit(frame({"when": [cell, cell]}), [0, 1])


def test_columns_of_different_kinds_do_not_merge():
    numbers, text = (MixedNB().fit(pd.DataFrame({"a": a}), [0, 1]) for a in ([1, 2], ["1", "2"]))
    with pytest.raises(ValueError, match="Column 'a' has been gaussian"):
        numbers.merge(text)
    with pytest.raises(TypeError, match="another MixedNB"):
        numbers.merge(GaussianBayesClassifier())


@pytest.mark.parametrize(
    "dtype", [pl.Datetime("ms"), pl.Duration("ms"), pl.Date, pl.Decimal(10, 1), pl.Int128, pl.Int8]
)
def test_a_long_polars_column_of_any_type_can_be_categories(dtype):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 2000)
    codes = [None if rng.random() < 0.1 else int(code) for code in y + rng.integers(0, 3, 2000)]
    frame, plain = pl.DataFrame({"a": codes}).cast(dtype), [[code] for code in codes]
    expected = MixedNB("categorical").fit(plain, y).predict_proba(plain)
    model = MixedNB("categorical").fit(frame, y)
    assert_allclose(model.predict_proba(frame), expected)
    assert_allclose(model.predict_proba(frame[:9]), expected[:9])
