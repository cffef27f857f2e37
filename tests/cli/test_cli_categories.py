"""Labels and categories: gaps, typos, identifiers, and the types that Python models may hold."""

import itertools
import re
import uuid
from datetime import date, datetime
from decimal import Decimal
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import FEATURES, flowers, piped, refusal, saved, small_batches, succeed

import gaussbayes
from gaussbayes import GaussianBayesClassifier, MixedNB
from gaussbayes._cli import columns, labels, text

FRAME = flowers().drop(columns="id")
FRAME["colour"] = np.where(FRAME["weight"] > 0, "red", "blue")
X, Y = FRAME.drop(columns="kind"), FRAME["kind"]
FIT = ["fit", "--target", "kind", "-o", "fitted"]
FIT_MIXED = [*FIT, "--model", "mixed"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with small_batches(9000):
        yield


@pytest.fixture(params=["data.csv", "data.parquet"])
def path(request, tmp_path):
    return tmp_path / request.param


def assert_fitted_as(reference, rows):
    model = gaussbayes.load("fitted")
    assert list(model.classes_) == list(reference.classes_)
    np.testing.assert_allclose(model.predict_proba(rows), reference.predict_proba(rows), atol=1e-9)


def test_categories_that_the_model_lacks_are_counted(path):
    MixedNB().fit(X, Y).save("model")
    assert succeed("predict", "model", saved(X, path)).warnings == []
    rows = X.copy()
    rows.loc[[3, 8, 299], "colour"] = [None, "pink", "green"]
    message = succeed("predict", "model", saved(rows, path)).err
    assert re.search(r"(line 10|row 9), column 4 \('colour'\): 'pink' is not a .* 2 rows", message)


def test_spellings_of_a_category_are_one_unless_the_column_is_named(path):
    colours = [*X["colour"][:200], *(X["colour"][200:].str.title() + ".")]
    assert "are one category" in succeed(*FIT_MIXED, saved(FRAME.assign(colour=colours), path)).err
    assert_fitted_as(reference := MixedNB().fit(X, Y), X)
    outcome = succeed("predict", "fitted", path)
    assert (outcome.column("prediction"), outcome.warnings) == (list(reference.predict(X)), [])
    succeed(*FIT_MIXED, path, "--categorical", "colour")
    assert len(gaussbayes.load("fitted").categories_[-1]) == 4


def test_a_column_in_which_nothing_matches_is_refused(path, tmp_path):
    MixedNB().fit(X, Y).save("model")
    saved(X.assign(colour=X["colour"].str[0]), path)
    assert re.search("'colour'.*nor is any other", refusal("predict", "model", path, "-o", "out"))
    assert not (tmp_path / "out").exists()
    succeed("predict", "model", path, "--na", "r", "b")


def test_a_column_that_was_empty_in_training_is_ignored(path):
    succeed(*FIT_MIXED, saved(FRAME.assign(remark=np.nan), path))
    outcome = succeed("predict", "fitted", saved(X.assign(remark="damp"), path))
    assert outcome.column("prediction") == list(MixedNB().fit(X, Y).predict(X))


def test_named_gaps_are_missing_but_are_kept_as_written(path):
    is_gap = FRAME.index % 4 > 0
    holed = X.assign(**{name: X[name].mask(is_gap) for name in ["length", "width", "colour"]})
    written = holed.fillna({"width": -9999, "colour": "NA"})
    if path.suffix == ".csv":
        written["length"] = X["length"].astype(str).mask(is_gap, "-")
    saved(written.assign(kind=Y), path)
    gaps, reference = ["--na", "NA", "-", "-9999"], MixedNB().fit(holed, Y)
    assert "warning" not in succeed(*FIT_MIXED, path, *gaps).err
    assert_fitted_as(reference, X)
    outcome = succeed("predict", "fitted", path, *gaps, "--keep", "colour")
    assert outcome.column("prediction") == list(reference.predict(holed))
    assert outcome.column("colour") == list(written["colour"])


def test_rows_without_a_label_are_left_out_on_request(path):
    frame = FRAME.assign(kind=Y.where(FRAME.index >= 250))
    saved(frame, path)
    assert "label is missing. Use --missing" in refusal(*FIT, path)
    assert "250 rows with no label" in succeed(*FIT, path, "--missing", "marginalize").err
    assert_fitted_as(GaussianBayesClassifier().fit(X[FEATURES][250:], Y[250:]), X[FEATURES])
    outcome = succeed("compare", path, "--target", "kind", "--missing", "marginalize")
    assert "on 50 rows" in outcome.out


def test_identifiers_are_no_categories_unless_named(path):
    saved(FRAME.assign(user=[f"u{row}" for row in FRAME.index]), path)
    assert "leaving out 'user'" in succeed(*FIT_MIXED, path).err
    assert_fitted_as(MixedNB().fit(X, Y), X)
    succeed(*FIT_MIXED, path, "--categorical", "user")
    assert len(gaussbayes.load("fitted").categories_[-1]) == 300


def limit_small_classes(monkeypatch, count):
    monkeypatch.setattr(labels, "_MOST_SMALL_CLASSES", count)


def test_categories_and_classes_cannot_grow_with_the_file_unasked(path, monkeypatch):
    monkeypatch.setattr(columns, "_MOST_CATEGORIES", 90)
    limit_small_classes(monkeypatch, 90)
    saved(FRAME.assign(user=[f"u{row // 3}" for row in FRAME.index]), path)
    assert "('user'): over 90 categories" in refusal(*FIT_MIXED, path)
    succeed(*FIT_MIXED, path, "--categorical", "user")
    succeed("fit", path, "--target", "user", "-o", "fitted")
    saved(FRAME.assign(kind=FRAME.index), path)
    assert "identifiers, not labels" in refusal(*FIT, path)


@pytest.mark.parametrize(
    "classes",
    [
        np.array([uuid.UUID(int=1), uuid.UUID(int=2**127)]),
        np.array([1, 2**70]),
        np.array([Decimal("1.5"), Decimal("2.5")]),
        np.array(["2020-01", "2020-02"], "M8[M]"),
        np.array(["2020-01-01", "2020-01-02"], "M8[D]"),
        np.array(list(pd.period_range("2020", periods=2, freq="M"))),
        np.array(list(pd.interval_range(0, 2))),
    ],
    ids=lambda classes: str(classes[1]),
)
def test_any_label_of_a_python_model_is_written(tmp_path, classes):
    GaussianBayesClassifier().fit([[0], [1], [8], [9]], classes.repeat(2)).save("model")
    path, expected = saved(pd.DataFrame({"x": [9, 0]}), tmp_path / "x.csv"), classes[::-1]
    outcome = succeed("predict", "model", path, "--proba")
    assert outcome.column("prediction") == list(map(str, expected))
    succeed("predict", "model", path, "-o", "out.npy")
    assert list(map(str, np.load("out.npy"))) == list(map(str, expected))


def test_categories_that_no_file_can_hold_are_refused(tmp_path):
    rows = X.assign(width=pd.cut(X["width"], 3))
    MixedNB().fit(rows, Y).save("model")
    message = refusal("predict", "model", saved(rows, tmp_path / "data.csv"))
    assert "categories of 'width', such as Interval" in message


@pytest.mark.parametrize("order", ["in turn", "shuffled"])
def test_many_small_classes_are_no_identifiers_in_any_order(path, monkeypatch, order):
    limit_small_classes(monkeypatch, 20)
    kinds = np.arange(300) % 100
    if order == "shuffled":
        np.random.default_rng(0).shuffle(kinds)
    saved(X[FEATURES].assign(kind=kinds), path)
    with small_batches(1500), piped(path.read_bytes()):
        for source in (path, "-"):
            succeed(*FIT, source, "--model", "shared")
            assert gaussbayes.load("fitted").class_count_.tolist() == [3] * 100
    with piped(saved(X[FEATURES].assign(kind=X.index), path).read_bytes()):
        assert "identifiers, not labels" in refusal(*FIT, "-")


@pytest.mark.parametrize("codes", [["17", "AB 5", "17", "21"] * 75, [""] * 290 + ["u", "v"] * 5])
def test_advice_for_codes_that_look_like_numbers_works(tmp_path, codes):
    path = saved(FRAME.assign(code=codes), tmp_path / "codes.csv")
    with small_batches(), mock.patch.object(text, "FIRST_ROWS", 200):
        assert "--model mixed --categorical" in refusal(*FIT, path)
        assert "categories, --categorical" in refusal(*FIT_MIXED, path)
        succeed(*FIT_MIXED, path, "--categorical", "code")
    assert set(gaussbayes.load("fitted").categories_[-1]) == set(codes) - {""}


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("text_type", [pa.large_string(), pa.string_view()], ids=str)
def test_text_of_any_arrow_type(text_type, encoded):
    if pa.__version__ < "21" and text_type == pa.string_view():
        pytest.skip("Parquet cannot hold views")
    columns = {name: pa.array(FRAME[name].astype(str).tolist(), text_type) for name in FRAME}
    if encoded:
        columns = {name: c.cast(pa.string()).dictionary_encode() for name, c in columns.items()}
    pq.write_table(pa.table({**columns, **X[FEATURES]}), "data.parquet")
    succeed(*FIT_MIXED, "data.parquet")
    assert_fitted_as(reference := MixedNB().fit(X, Y), X)
    pq.write_table(pa.table(columns), "data.parquet")
    outcome = succeed("predict", "fitted", "data.parquet", "--keep", "kind")
    assert outcome.column("prediction") == list(reference.predict(X))
    assert outcome.column("kind") == list(Y)
    succeed("predict", "fitted", "data.parquet", "--keep", "kind", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["kind"].to_pylist() == list(Y)


EQUAL_VALUES = {
    "days": [
        pa.array([date(2020, 1, 1), date(2021, 2, 3)]),
        pa.array([datetime(2020, 1, 1), datetime(2021, 2, 3)], pa.timestamp("ns")),
        pa.array(["2020-01-01T00:00", "2021-02-03 00:00:00"]),
    ],
    "instants": [
        pa.array([0, 1500], pa.timestamp("ms", "UTC")),
        pa.array(["1970-01-01T01:00:00+01:00", "1970-01-01 00:00:01.5Z"]),
    ],
    "fractions": [pa.array([0.1, 1 / 3]), pa.array([0.1, 1 / 3], pa.float32())],
}


@pytest.mark.parametrize("name", EQUAL_VALUES)
def test_equal_categories_match_in_any_type(name):
    paths = [f"{k}.parquet" for k in range(len(EQUAL_VALUES[name]))]
    for path, values in zip(paths, EQUAL_VALUES[name], strict=True):
        pq.write_table(pa.table({"code": values, "kind": ["a", "b"]}), path)
    for path in paths:
        succeed(*FIT_MIXED, path, "--categorical", "code")
        MixedNB("categorical").fit(pd.read_parquet(path)[["code"]], ["a", "b"]).save("model")
        for model, other in itertools.product(["fitted", "model"], paths):
            outcome = succeed("predict", model, other)
            assert (outcome.column("prediction"), outcome.warnings) == (["a", "b"], [])
    succeed(*FIT_MIXED, *paths, "--categorical", "code")
    # In 1/3, the two precisions differ.
    assert len(gaussbayes.load("fitted").categories_[0]) == 2 + (name == "fractions")


def test_codes_in_text_match_only_as_written(tmp_path):
    MixedNB().fit(pd.DataFrame({"code": ["007", "1.10"]}), ["a", "b"]).save("model")
    path = saved(pd.DataFrame({"code": ["7", "1.1"]}), tmp_path / "codes.csv")
    assert "taken as missing, in 2 rows" in succeed("predict", "model", path).err
