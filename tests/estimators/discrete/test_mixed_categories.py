"""Which cells match a category, and what becomes of a column that is not what it seems."""

import copy
import datetime as dt
import decimal
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaussbayes.dask
from gaussbayes import MixedNB

TABLES = {
    "pandas": lambda cells: pd.DataFrame({"c": cells}),
    "objects": lambda cells: pd.DataFrame({"c": cells}, dtype=object),
    "polars": lambda cells: pl.DataFrame({"c": cells}),
    "arrow": lambda cells: pa.table({"c": cells}),
    "array": lambda cells: np.array(cells)[:, None],
    "list": lambda cells: [[cell] for cell in cells],
}
tables = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


def labels(cells):
    return np.arange(len(cells)) % 2


@tables
@pytest.mark.parametrize("mark", ["?", " NA", ""])
@pytest.mark.parametrize("numbers", [np.arange(30) / 7 - 1, np.arange(1200) % 50 * 3], ids=len)
def test_numbers_as_text_are_read_as_numbers(backend, table, mark, numbers):
    text, y = table([*map(str, numbers), mark]), labels([*numbers, mark])
    model = MixedNB(backend=backend).fit(text, y)
    assert model.kinds_ == ["gaussian"]
    assert_allclose(model.means_[0], [numbers[::2].mean(), numbers[1::2].mean()])
    plain = table(np.append(numbers, np.nan))
    assert_allclose(model.predict_proba(text), model.predict_proba(plain))
    assert MixedNB("categorical").fit(text, y).kinds_ == ["categorical"]


@tables
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([str(i) for i in range(2000)], r"Column ('c'|0) holds numbers as text.*`kinds`"),
        (["1,5", "2,25", " 3,0"], "'1,5' at row 0, column 0"),
        (["980.00", "$1,200.50", "-"], r"'\$1,200.50' at row 1, column 0"),
        (["0.5", "1.5", "2.5", "unknown"], "'unknown' at row 3, column 0"),
    ],
)
def test_numerals_that_could_be_several_things_are_refused(table, cells, message):
    with pytest.raises(ValueError, match=message):
        MixedNB().fit(table(cells), labels(cells))
    MixedNB("categorical").fit(table(cells), labels(cells))


def test_numbers_beside_a_mark_are_read_however_they_arrive():
    numbers, y = np.arange(40) / 8, labels(range(41))
    expected = [numbers[::2].mean(), numbers[1::2].mean()]
    frame = pd.DataFrame({"c": [*numbers.astype(str), "?"]})
    for model in (
        MixedNB().fit(TABLES["objects"]([*numbers, "?"]), y),
        MixedNB().fit(TABLES["pandas"](numbers[:20]), y[:20]).partial_fit(frame[20:], y[20:]),
        gaussbayes.dask.fit(MixedNB(), dd.from_pandas(frame, 2), y),
    ):
        assert_allclose(model.means_[0], expected)


def test_a_stream_of_whole_numerals_is_refused_once_they_are_many():
    frame, model = pd.DataFrame({"c": np.arange(40).astype(str)}), MixedNB()
    with pytest.raises(ValueError, match="numbers as text"):
        [model.partial_fit(frame[i : i + 1], [i % 2]) for i in range(40)]
    assert model.class_count_.sum() == 9


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "4", "5more"],
        ["0", "1", "?"],
        [f"{code:05}" for code in range(2000, 60_000, 999)],
        [f"{day}.3.2021" for day in range(1, 30)],
        ["1.5", "low", "high"],
        pd.Categorical([f"{i}.5" for i in range(20)]),
    ],
)
def test_codes_and_declared_categories_stay_categories(cells):
    assert MixedNB().fit(pd.DataFrame({"c": cells}), labels(cells)).kinds_ == ["categorical"]


DAYS = np.array(["2020-01-01", "2020-02-29", "2021-06-30"], "M8[D]")
SHARES = np.array([0.1, 0.5, 0.1 + 0.2])
DECIMALS = [decimal.Decimal(text) for text in ("0.1", "0.5", "0.7")]
FORMS = {
    "days": [
        pa.array(DAYS),
        pa.array(DAYS.astype("M8[ns]")),
        pa.array(DAYS.astype("M8[ms]")),
    ],
    "codes": [pa.array([7, 10, 40]), pa.array(["007", "10", "40"]), pa.array([7.0, 10.0, 40.0])],
    "dates as text": [pa.array(DAYS), pa.array(DAYS.astype(str))],
    "shares": [pa.array(SHARES), pa.array(SHARES.astype(np.float32))],
    "decimals": [pa.array(DECIMALS), pa.array([0.1, 0.5, 0.7]), pa.array([0.1, 0.5, 0.7], "f4")],
}
LIBRARIES = {
    "arrow": lambda column: pa.table({"c": column}),
    "pandas": lambda column: pa.table({"c": column}).to_pandas(),
    "polars": lambda column: pl.DataFrame({"c": column}),
    "array": lambda column: column.to_numpy(zero_copy_only=False)[:, None],
    "scalars": lambda column: [[cell] for cell in column.to_numpy(zero_copy_only=False)],
}


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize("forms", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("n", [6, 1200])
def test_equal_values_match_in_any_type(backend, library, forms, n):
    y = np.arange(n) % 3
    frames = [library(form.take(y)) for form in forms]
    for first in frames:
        for second in frames:
            model = MixedNB("categorical", alpha=0, backend=backend).fit(first, y)
            assert_array_equal(model.predict_proba(second), np.eye(3)[y])
            model.partial_fit(second, (y + 1) % 3)
            assert len(model.categories_[0]) == 3
            assert_allclose(model.predict_proba(first), (np.eye(3)[y] + np.eye(3)[(y + 1) % 3]) / 2)


@pytest.mark.parametrize(
    ("known", "other"),
    [
        ([dt.date(2020, 1, 1), dt.date(2020, 1, 2)], dt.datetime(2020, 1, 1, 0, 0, 1)),
        ([2.0**24, 5.0], 2.0**24 + 1),
        ([1.0, 2.0], 1 + 1e-9),
        (["007", "8"], "7"),
        (["007", "07"], 7),
        (["AA", "aa"], "Aa"),
        ([0.1, 0.2], 0.1 + 1e-12),
        ([0.1, 0.1 + 1e-12], float(np.float32(0.1))),
    ],
)
def test_values_that_are_only_close_do_not_match(known, other):
    model = MixedNB("categorical").fit([[cell] for cell in known], [0, 1])
    assert model.predict_proba([[other]]).tolist() == [[0.5, 0.5]]


@tables
def test_text_matches_the_one_category_that_is_spelt_like_it(backend, table):
    model = MixedNB(alpha=0, backend=backend).fit(table(["Red Oak", "épicéa"]), [0, 1])
    cells = ["RED OAK", "Red\u00a0Oak", " red  oak.", "E\u0301pice\u0301a", "Red"]
    assert model.predict_proba(table(cells))[:, 1].tolist() == [0, 0, 0, 1, 0.5]


@tables
def test_a_column_in_which_nothing_matches_is_refused(backend, table):
    model = MixedNB(backend=backend).fit(table(["no", "yes"] * 20), [0, 1] * 20)
    with pytest.raises(ValueError, match=r"No cell of column ('c'|0) .*'[NY]'.*'(no|yes)'"):
        model.predict(table(["N", "Y"] * 20))
    with pytest.raises(ValueError, match=r"Column ('c'|0) .*Convert it to that type"):
        model.predict(table([0, 1]))
    for harmless in (["maybe"], [None] * 9, ["?"] * 30, ["N", "Y"] * 20 + ["no"]):
        model.predict(table(harmless))
    with pytest.warns(UserWarning, match="New categories are skipped") as caught:
        assert_allclose(model.predict_proba(table(["maybe"] * 50)), 0.5)
    assert [warning.filename for warning in caught] == [__file__]


def test_new_categories_are_no_surprise_in_a_column_that_kept_bringing_them():
    names = np.arange(500).astype(str)[:, None]
    model = MixedNB("categorical").fit(names[:400], labels(names[:400]))
    with pytest.warns(UserWarning, match="New categories are skipped"):
        assert_allclose(model.predict_proba(names[400:]), 0.5)


def test_a_long_column_is_judged_whole():
    model = MixedNB().fit(pl.DataFrame({"c": ["red", "blue"]}), [0, 1])
    rows = np.r_[np.arange(599_999) % 2, 2]
    cells = pl.DataFrame({"c": ["green", "grey", "blue"]})[rows]
    assert model.predict(cells).sum() == 1
    with pytest.raises(ValueError, match="No cell of column 'c'"):
        model.predict(cells[:-1])


def test_an_unused_level_is_no_match():
    model = MixedNB().fit(pd.DataFrame({"c": ["red", "blue"]}), [0, 1])
    with pytest.warns(UserWarning, match="such as 'green'"):
        model.predict(pd.DataFrame({"c": pd.Categorical(["green"] * 2000, ["red", "green"])}))


def test_times_with_and_without_a_zone_are_refused():
    naive = pd.DataFrame({"c": DAYS})
    zoned = naive.assign(c=naive["c"].dt.tz_localize("UTC"))
    model = MixedNB("categorical").fit(naive, [0, 1, 2])
    with pytest.warns(UserWarning, match="No cell of column 'c'"):
        model.predict(zoned[:1])
    for call in (lambda: model.predict(zoned), lambda: model.partial_fit(zoned, [0, 1, 2])):
        with pytest.raises(ValueError, match="Convert it to that type"):
            call()


def patients(n=300):
    y = np.arange(n) * 2 // n
    ages = np.random.default_rng(0).normal(50 + 5 * y, 10)
    addresses = [f"patient{i}@example.org" for i in range(n)]
    return {"visit": np.arange(n) + 17, "age": ages, "email": addresses}, y


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_counters_and_identifiers_are_left_out_unless_they_are_asked_for(backend, frame, tmp_path):
    (columns, y), path = patients(), tmp_path / "model"
    with pytest.warns(UserWarning, match="is left out") as caught:
        model = MixedNB(backend=backend).fit(X := frame(columns), y)
    assert (len(caught), model.kinds_) == (2, ["ignored", "gaussian", "ignored"])
    ages = columns["age"][:, None]
    expected = MixedNB().fit(ages, y).predict_proba(ages)
    model.save(path)
    assert b"patient" not in path.read_bytes() + pickle.dumps(model)
    for each in (model, gaussbayes.load_model(path), MixedNB(model.kinds_).fit(X, y)):
        assert_allclose(each.predict_proba(X), expected)
    assert model.partial_fit(X[:5], y[:5]).kinds_ == ["ignored", "gaussian", "ignored"]
    assert model.category_probabilities_ == [None] * 3
    asked = MixedNB({"visit": "gaussian", "email": "categorical"}).fit(X, y)
    assert asked.kinds_ == ["gaussian", "gaussian", "categorical"]
    MixedNB(asked.kinds_).fit(X, y).save(path)
    assert copy.deepcopy(gaussbayes.load(path)).kinds == copy.deepcopy(asked.kinds_)


@pytest.mark.parametrize("size", [7, 150])
def test_a_stream_that_may_hold_identifiers_is_refused(size):
    (columns, y), model = patients(), MixedNB({"visit": "ignored"})
    X = pd.DataFrame(columns)
    with pytest.raises(ValueError, match=r"'email' has another text .*'ignored'.*'categorical'"):
        [model.partial_fit(X[i : i + size], y[i : i + size]) for i in range(0, len(y), size)]


def test_many_categories_that_repeat_are_no_identifiers():
    users = [f"user{i % 5000}" for i in range(15_000)]
    X = pd.DataFrame({"user": users, "flag": True})
    assert MixedNB().fit(X, labels(users)).kinds_ == ["categorical", "bernoulli"]


def test_an_older_model_keeps_none_of_the_categories_that_came_later():
    older = MixedNB().fit([["a"], ["b"]], [0, 1])
    first, second = (copy.copy(older).partial_fit([[new]], [1]) for new in ("kiwi", "lime"))
    assert b"kiwi" not in pickle.dumps(older) + pickle.dumps(second)
    assert older.predict_proba([["kiwi"]]).tolist() == [[0.5, 0.5]]
    assert [m.categories_[0].tolist()[2:] for m in (first, second)] == [["kiwi"], ["lime"]]


@pytest.mark.parametrize(
    ("name", "target"), [("penguins", "species"), ("mushroom", 0), ("house_votes_84", 0)]
)
def test_real_tables_get_no_warning(data_dir, name, target):
    X = pd.read_csv(data_dir / f"{name}.csv").sample(frac=1, random_state=0)
    y = X.pop(X.columns[target] if target == 0 else target)
    assert MixedNB().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
