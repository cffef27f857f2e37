"""A batch costs what it holds, and scoring needs no memory that grows with the rows."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes

from gaussbayes import CategoricalNB, MixedNB


def peak_of(call, *arguments, **more):
    tracemalloc.start()
    try:
        call(*arguments, **more)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Counted(str):
    """A category that counts how often it is looked up."""

    uses = 0

    def __hash__(self):
        Counted.uses += 1
        return super().__hash__()


def test_the_work_of_a_stream_grows_as_its_categories_do():
    def uses(n):
        X = np.array([Counted(f"c{i}") for i in range(n)], object)[:, None]
        Counted.uses, model = 0, MixedNB()
        for start in range(0, n, 100):
            model.partial_fit(X[start : start + 100], np.arange(100) % 2)
        assert len(model.categories_[0]) == n
        return Counted.uses

    assert uses(10_000) < 13 * uses(1000)


@pytest.mark.parametrize("model", [CategoricalNB(), MixedNB("categorical")], ids=repr)
def test_a_small_batch_does_not_copy_the_table(backend, model):
    X = np.arange(30_000)[:, None]
    model.set_params(backend=backend).fit(X, X[:, 0] % 4)
    model.partial_fit([[30_000]], [0])  # This imports what reads a list, and makes room to grow.
    assert peak_of(model.partial_fit, [[29_999], [30_001]], [0, 1]) < 30_000


@pytest.mark.parametrize("then", ["read", "pickle", "assign", "fraction", "new class"])
def test_rows_that_wait_are_never_lost(backend, then):
    rng = np.random.default_rng(0)
    X, y = rng.integers(4000, size=(5000, 2)), rng.integers(1, 4, size=5000)
    X[-1] = 4100  # A category that only a waiting row has.
    model = CategoricalNB(backend=backend).fit(X[:4900], y[:4900])
    model.partial_fit(X[4900:4950], y[4900:4950]).partial_fit(X[4950:], y[4950:])
    if then == "pickle":
        model = pickle.loads(pickle.dumps(model))
    elif then == "assign":
        model.class_log_prior_ = np.log([0.2, 0.3, 0.5])
        model.predict(X[:1])
    elif then == "fraction":  # It sorts last, as the next whole code would.
        model.partial_fit([[4100.5, 4100.5]], [1])
        X, y = np.vstack([X, [4101, 4101]]), np.append(y, 1)
    elif then == "new class":  # As the streams of Arrow and the command line may bring one.
        model._commit(model._current().update([[0, 0]], [0]).checked())
        X, y = np.vstack([X, [0, 0]]), np.append(y, 0)
    expected = naive_bayes.CategoricalNB().fit(X, y)
    for name in ("n_categories_", "class_count_", "category_count_", "feature_log_prob_"):
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-12)


@pytest.mark.parametrize("model", [CategoricalNB(), MixedNB("categorical")], ids=repr)
def test_batches_that_wait_count_and_leave_older_models_alone(backend, model):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.permutation(3000) % 1500, rng.integers(3, size=3000)])
    y, weights = rng.integers(3, size=3000), rng.uniform(0.5, 2, 3000)
    model.set_params(backend=backend).fit(X[:1000], y[:1000], weights[:1000])
    often_read, older = copy.copy(model), []
    for start in range(1000, 3000, 50):
        batch = [values[start : start + 50].copy() for values in (X, y, weights)]
        for each in (model, often_read):
            each.partial_fit(*batch[:2], sample_weight=batch[2])
        often_read.predict(X[:1])
        older.append(copy.copy(model))
        for values in batch:  # As a reader that reuses its buffers does.
            values[:] = 0
    expected = naive_bayes.CategoricalNB().fit(X, y, weights).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, rtol=1e-12)
    assert_array_equal(model.predict_proba(X), often_read.predict_proba(X))
    halfway = copy.copy(model).fit(X[:1150], y[:1150], weights[:1150])
    assert_allclose(older[2].predict_proba(X), halfway.predict_proba(X), rtol=1e-12)


def test_a_new_class_may_come_while_batches_wait():
    X, y = np.arange(1000)[:, None], np.r_[np.arange(998) % 2 + 1, 2, 0]
    model = MixedNB("categorical").fit(X[:998], y[:998])
    model.partial_fit(X[998:999], y[998:999]).partial_fit(X[999:], y[999:])
    assert_allclose(model.predict_proba(X), MixedNB("categorical").fit(X, y).predict_proba(X))


WORDS = np.array(["a", "b", "c"], object)
INPUTS = {
    "flags": lambda codes: codes > 0,
    "masked": lambda codes: np.ma.masked_equal(codes.astype(float), 0),
    "strings": lambda codes: WORDS.astype(str)[codes],
    "objects": lambda codes: pd.DataFrame(WORDS[codes], dtype=object),
    "nullable flags": lambda codes: pd.DataFrame(codes > 0, dtype="boolean"),
    "categories": lambda codes: pd.DataFrame(codes).astype("category"),
    "polars": lambda codes: pl.DataFrame(codes).cast(pl.String),
    "arrow": lambda codes: pl.DataFrame(codes).cast(pl.String).to_arrow(),
}


@pytest.fixture
def short_slabs(monkeypatch):
    monkeypatch.setattr("gaussbayes._inputs.table._MOST_SLAB_ROWS", 5000)


@pytest.mark.parametrize("convert", INPUTS.values(), ids=INPUTS)
def test_memory_is_flat_and_slabs_change_no_answer(short_slabs, backend, convert):
    codes = np.random.default_rng(0).integers(3, size=(100, 2), dtype=np.int8)
    model = MixedNB(backend=backend).fit(convert(codes), codes[:, 0] % 2)
    for method in (model.predict, model.predict_proba, model.predict_joint_log_proba):
        peaks, once = [], method(convert(codes))
        for copies in (120, 1200):
            expected = np.concatenate([once] * copies)
            out = np.empty_like(expected)
            rows = convert(np.tile(codes, (copies, 1)))
            # The lesser of two, since now and then a call enlarges one of the interpreter's tables.
            peaks.append(min(peak_of(method, rows, out=out) for _ in range(2)))
            assert_allclose(out, expected, rtol=1e-13)
        assert peaks[1] < peaks[0] + 50_000


def test_a_bad_cell_in_a_later_slab_is_named(short_slabs):
    X = pd.DataFrame({"size": np.arange(12_000) / 7, "flag": np.arange(12_000) % 2})
    model = MixedNB({"flag": "bernoulli"}).fit(X, X["flag"])
    for name, cell in (("flag", 7), ("size", np.inf)):
        bad = X.copy()
        bad.loc[11_000, name] = cell
        with pytest.raises(ValueError, match=rf"at row 11000, column \d \('{name}'\)"):
            model.predict(bad)


def test_out_must_not_overlap_a_long_table(short_slabs):
    X = np.random.default_rng(0).integers(2, size=(12_000, 2)).astype(float)
    model = MixedNB(["gaussian", "bernoulli"]).fit(X, X[:, 1])
    with pytest.raises(ValueError, match="overlap"):
        model.predict_proba(X, out=X)
