"""Jobs at their usual size and at ten times it. Cost should grow no faster than the job."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import report
from gaussbayes import CategoricalNB, MixedNB, load
from reference import estimator

pytestmark = pytest.mark.parametrize("size", ["n", "10 n"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def sized(scaled, size):
    return lambda n: scaled(n) * (1 if size == "n" else 10)


@pytest.fixture
def timed(measure, size):
    return lambda row, call: measure("Growth in time", row, size, call, rounds=2)


def many_classes(rng, model, K):
    return estimator(model).fit(rng.normal(size=(4 * K, 8)), np.repeat(np.arange(K), 4))


def stream(model, X, y, **arguments):
    for start in range(0, len(y), 1000):
        model.partial_fit(X[start : start + 1000], y[start : start + 1000], **arguments)
    return model


def test_wide_csv(timed, sized, rng, tmp_path):
    X, y = rng.integers(1000, size=(300, sized(2000))) / 10, np.arange(300) % 2
    rows, model = tmp_path / "wide.csv", tmp_path / "wide.model"
    header = ",".join([*(f"x{j}" for j in range(X.shape[1])), "y"])
    np.savetxt(rows, np.column_stack([X, y]), "%g", ",", header=header, comments="")
    command = [sys.executable, "-m", "gaussbayes", "fit", rows, "--target", "y", "-o", model]
    command += ["--model", "naive"]
    timed("`gaussbayes fit`, a CSV of 2,000 columns", lambda: subprocess.check_call(command))
    assert_allclose(load(model).means_[0], X[y == 0].mean(axis=0))


def test_streamed_categories(timed, sized, rng):
    n = sized(10_000)
    X, y = pd.DataFrame({"name": [f"c{code}" for code in rng.permutation(n)]}), np.arange(n) % 4
    model = timed("`MixedNB.partial_fit`, 10,000 categories", lambda: stream(MixedNB(), X, y))
    assert_array_equal(model.predict(X), y)


def test_streamed_codes(timed, sized, rng):
    n, row = sized(20_000), "`CategoricalNB.partial_fit`, 20,000 categories"
    X, y = rng.permutation(n)[:, None], np.arange(n) % 4
    model = timed(row, lambda: stream(CategoricalNB(), X, y, classes=range(4)))
    assert_array_equal(model.predict(X), y)


def test_ranking(timed, sized, rng):
    K = sized(1000)
    model, X = many_classes(rng, "shared", K), rng.normal(size=(200, 8))
    _, found = timed("`predict_top_k`, all of 1,000 classes", lambda: model.predict_top_k(X, K))
    assert_allclose(found, -np.sort(-model.predict_proba(X)))


def test_sampling(timed, sized, rng):
    K = sized(2000)
    model = many_classes(rng, "naive", K)
    X, y = timed("`sample`, 10 rows for each of 2,000 classes", lambda: model.sample(10 * K, 0))
    squares = (X - model.means_[y]) ** 2 / model.vars_[y]
    assert_allclose(squares.mean(), 1, atol=5 * np.sqrt(2 / squares.size))


#: A model, and its input from small integers.
INPUTS = {
    "Masked integers": (
        estimator("full", missing="marginalize"),
        lambda codes: np.ma.masked_equal(codes, 0),
    ),
    "`MixedNB`, booleans": (MixedNB(), lambda codes: codes > 500),
    "`MixedNB`, text": (
        MixedNB(),
        lambda codes: pd.DataFrame(np.array(list("abcd"), object)[codes % 4], dtype=object),
    ),
}


@pytest.mark.parametrize("name", INPUTS)
def test_memory(sized, size, rng, name):
    """Count what `predict` allocates through Python and NumPy."""
    (model, convert), n = INPUTS[name], sized(200_000)
    model.fit(convert(rng.integers(1, 1000, size=(1000, 8))), np.arange(1000) % 2)
    X, labels = convert(rng.integers(1000, size=(n, 8), dtype=np.int16)), np.full(n, -1)
    tracemalloc.start()
    try:
        model.predict(X, out=labels)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(labels[-1000:], model.predict(X[-1000:]))
    report.show("Growth in the memory of `predict`", name, size, f"{peak / 1e6:.1f} MB")
