"""Pooled moments of 8-bit and 16-bit rows, against exact arithmetic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaussbayes import GaussianBayesClassifier
from gaussbayes._engine import get_backend
from gaussbayes._engine.backend import Sample

K = 4  # The last class has no rows.


def assert_exact(backend, X, codes):
    """n X'X - s s' is an integer, so each class's scatter is rounded once here."""
    weights, means, (scatter,) = backend.moments(Sample(X, codes, None, K), "pooled")
    classes = [X[codes == k].astype(np.int64) for k in range(K - 1)]
    expected = sum(
        (len(rows) * (1.0 * rows.T @ rows).astype(np.int64) - np.outer(*[rows.sum(axis=0)] * 2))
        / len(rows)
        for rows in classes
    )
    assert_array_equal(weights, [*map(len, classes), 0])
    assert_allclose(means, [*(rows.mean(axis=0) for rows in classes), 0 * means[0]], atol=1e-10)
    sizes = np.sqrt(expected.diagonal())
    assert (np.abs(scatter - expected) <= 1e-13 * np.outer(sizes, sizes)).all()
    assert_array_equal(scatter, scatter.T)
    return scatter


def some_codes(n, rng):
    return rng.integers(-1, K - 1, n, np.int32)


@pytest.mark.parametrize("dtype", ["u1", "i1", "?", "i2", "u2", ">i2"])
def test_any_range_and_layout(integer_engine, dtype):
    rng = np.random.default_rng(0)
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for reach in np.ceil((high - low) * np.array([0.001, 0.1, 0.6, 1])).astype(int):
        n, d = rng.integers(512, 2500), rng.integers(48, 150)
        X, codes = (high - rng.integers(reach + 1, size=(n, d))).astype(dtype), some_codes(n, rng)
        X[:, 1] = high - codes % 2  # Constant in each class, so it has no scatter at all.
        X[:, 2] = high - (np.arange(n) == np.argmax(codes))  # Nearly all of its squares cancel.
        scatter = assert_exact(integer_engine, X, codes)
        for rows in (np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]):
            assert_array_equal(assert_exact(integer_engine, rows, codes), scatter)


@pytest.mark.parametrize("size", [127, 2896, 2897, 4096, 16384, 23170, 23171, 32767])
def test_no_sum_overflows(integer_engine, size):
    # Equal columns at the same distance from their mean make every sum as large as it can be.
    n = 64 * 33
    X = np.outer(np.where(np.arange(n) % 2, size, -size), np.resize([1, 1, -1], 50))
    assert_exact(integer_engine, X.astype(np.int16), np.arange(n, dtype=np.int32) % (K - 1))


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2"])
def test_one_row_at_the_other_end_of_the_range(integer_engine, dtype):
    limits = np.iinfo(dtype)
    for usual, rare in [(limits.min, limits.max), (limits.max, limits.min)]:
        X = np.full((1500, 64), usual, dtype)
        X[-1] = rare
        assert_exact(integer_engine, X, np.arange(1500, dtype=np.int32) % (K - 1))


def test_threads_change_no_bit(integer_engine):
    rng = np.random.default_rng(1)
    sample = Sample(rng.integers(256, size=(9000, 80), dtype="u1"), some_codes(9000, rng), None, K)
    one, three = (get_backend(n_jobs=n).moments(sample, "pooled") for n in (1, 3))
    for found, expected in zip(three, one, strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("dtypes", [["u1", "i1", "?"], ["u1", "i2"], ["u1", "f4"]])
def test_a_frame_of_several_dtypes_fits_as_its_floats_do(integer_engine, dtypes):
    rng = np.random.default_rng(2)
    cells, y = rng.integers(-3, 200, (700, 60)), np.arange(700) % 3
    X = pd.DataFrame({f"x{j}": cells[:, j].astype(dtypes[j % len(dtypes)]) for j in range(60)})
    found, expected = (
        GaussianBayesClassifier(shared_cov=True).fit(rows, y) for rows in (X, X.astype(float))
    )
    assert_allclose(found.means_, expected.means_, atol=1e-12)
    assert_allclose(found.covs_, expected.covs_, atol=1e-10)
