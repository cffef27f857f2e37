"""Counters, identifiers and look-alike texts are found, and honest columns are not."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gaussbayes import GaussianBayesClassifier, MixedNB
from gaussbayes._inputs.rows import Named, as_rows
from gaussbayes._inputs.suspects import identifier_columns, look_alikes
from support import blobs

rng = np.random.default_rng(0)


def is_found(name, cells):
    return name in identifier_columns({name: cells, "other": np.zeros(len(cells))})


@pytest.mark.parametrize("convert", [np.asarray, pa.array, lambda cells: pa.chunked_array([cells])])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", np.arange(1, 18)),
        ("x", np.arange(500.0, 0, -10)),
        ("x", rng.permutation(150).astype(np.uint8)),
        ("x", np.flatnonzero(rng.random(1000) < 0.3)),
        ("x", np.r_[np.arange(600), np.nan, 7]),
        ("customerId", rng.integers(10**9, size=50)),
        ("ID", np.arange(600) % 200),
        ("Unnamed: 0", np.array([4, 2, 2])),
        ("__index_level_0__", np.array(["a", "a"])),
        ("x", np.array([f"{i}@example.org" for i in range(30)] + [""] * 30, object)),
    ],
)
def test_columns_that_only_tell_rows_apart(convert, name, cells):
    assert is_found(name, convert(cells))
    assert not identifier_columns({name: convert(cells)})


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("hour", np.arange(500) % 24),
        ("store_id", rng.integers(40, size=500)),
        ("fluid", rng.integers(10**6, size=50)),
        ("LIPID", rng.integers(10**6, size=50)),
        ("salary", np.sort(rng.integers(20_000, 90_000, 300))),
        ("x", np.arange(5)),
        ("x", np.ones(50)),
        ("x", np.full(50, np.nan)),
        ("x", np.linspace(0, 1, 50)),
        ("x", pa.array([[i, i] for i in range(50)])),
        ("x", pa.array(list("abcdefghij") * 5).dictionary_encode()),
    ],
)
def test_columns_that_may_tell_more(name, cells):
    assert not is_found(name, cells)


@given(seed=st.integers(0, 10_000), n=st.integers(10, 3000), digits=st.floats(0, 7))
def test_whole_measurements_are_not_taken_for_a_counter(seed, n, digits):
    draw = np.random.default_rng(seed)
    assert not is_found("x", draw.integers(0, 1 + int(10**digits), n))
    assert not is_found("x", draw.normal(0, 10**digits, n).round())


def test_no_real_measurement_is_taken_for_an_identifier(data_dir):
    for name in "default", "letter", "penguins", "satimage", "smarket", "spambase", "vowel":
        frame = pd.read_csv(data_dir / f"{name}.csv")
        assert not identifier_columns({label: cells.to_numpy() for label, cells in frame.items()})


def test_look_alikes():
    alike = [["setosa", "Setosa"], ["1", "1.0"], ["<=50K", "<=50K."], ["Red Oak", "Red\u00a0Oak"]]
    alike.append(["elm", "\uff45\uff4c\uff4d"])
    distinct = ["a", "A", "AA", "Aa", "aa", "AABB", "AaBb", "aabb", "007", "7", "1.5", "10"]
    assert look_alikes([text for group in alike for text in group] + distinct) == alike


def test_a_label_in_another_spelling_is_not_counted_as_a_mistake():
    X, y = blobs()
    model = GaussianBayesClassifier().fit(X, np.array(["ash", "elm", "oak"])[y])
    with pytest.raises(ValueError, match=r"'elm\.', which is no class, but looks like .*'elm'"):
        model.score(X, np.array(["ash", "elm.", "oak"])[y])
    assert model.score(X, ["yew"] * len(y)) == 0
    cased = np.array(["The", "the", "oak"])[y]
    assert model.fit(X, cased).score(X, cased) == np.mean(model.predict(X) == cased)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_mark_among_numerals_is_a_missing_cell(frame):
    rows, _ = as_rows(frame({"a": ["1.5", "?", None, " 2 ", "NA"]}))
    assert_array_equal(rows.arrays()[0], [1.5, np.nan, np.nan, 2, np.nan])
    with pytest.raises(ValueError, match=r"Column 'a' .* such as 'tall', not numbers"):
        as_rows(frame({"a": ["1.5", "?", "tall"]}))[0].arrays()


@pytest.mark.parametrize("new", [GaussianBayesClassifier, MixedNB])
def test_a_named_matrix_is_a_frame(new):
    X, y = blobs()
    model, names = new().fit(Named(X, list("abcd")), y), list("abcd")
    assert_array_equal(model.predict(pd.DataFrame(X, columns=names)), new().fit(X, y).predict(X))
