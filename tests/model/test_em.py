"""``missing="em"``, against a textbook EM that goes row by row."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gaussbayes
from gaussbayes import GaussianBayesClassifier, MixedNB
from gaussbayes._engine.backend import Sample
from gaussbayes._stats import gaps as em
from support import STRUCTURES, UNIT_FREE, blobs

INDEPENDENT = [name for name in STRUCTURES if name not in ("full", "shared")]


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


COMPLETE, y = blobs(50, 5, 3)
X = with_gaps(COMPLETE, 0.2)


@pytest.fixture
def new(backend):
    def new(name="full", **arguments):
        arguments = {"missing": "em", "backend": backend, **STRUCTURES[name], **arguments}
        return GaussianBayesClassifier(**arguments)

    return new


def assert_same(model, other, tolerance=1e-6):
    for name in ("means_", "covs_", "priors_"):
        assert_allclose(getattr(model, name), getattr(other, name), tolerance, tolerance)


def textbook_em(X, y, weights, shared_cov=False, diagonal=False, spherical=False, shrinkage=0):
    """The means and covariances, from regressions on each row's observed block."""
    K, d = y.max() + 1, X.shape[1]
    totals = np.bincount(y, weights)
    means, covs = np.zeros((K, d)), np.tile(np.eye(d), (K, 1, 1))
    for _ in range(500):
        sums, squares = np.zeros((K, d)), np.zeros((K, d, d))
        for row, k, weight in zip(X, y, weights, strict=True):
            seen = ~np.isnan(row)
            gain = np.linalg.solve(covs[k][seen][:, seen], covs[k][seen]).T
            filled = means[k] + gain @ (row - means[k])[seen]
            sums[k] += weight * filled
            squares[k] += weight * (np.outer(filled, filled) + covs[k] - gain @ covs[k][seen])
        before, means = covs, sums / totals[:, None]
        covs = squares / totals[:, None, None] - means[:, :, None] * means[:, None]
        if shared_cov:
            covs[:] = np.average(covs, axis=0, weights=totals)
        covs *= np.where(np.eye(d), 1, 0 if diagonal else 1 - shrinkage)
        if spherical:
            covs = np.einsum("kjj->k", covs)[:, None, None] / d * np.eye(d)
        if np.abs(covs - before).max() < 1e-9:
            return means, covs
    raise AssertionError("The textbook EM did not converge.")


@pytest.mark.parametrize(
    "arguments", [*STRUCTURES.values(), {"shrinkage": 0.3}], ids=[*STRUCTURES, "shrunk"]
)
def test_it_ends_where_the_textbook_em_does(arguments):
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    means, covs = textbook_em(X, y, weights, **arguments)
    for backend in ("native", "numpy"):
        model = GaussianBayesClassifier(missing="em", ridge=0, backend=backend, **arguments)
        model.fit(X, y, weights)
        assert_allclose(model.means_, means, atol=1e-6)
        assert_allclose(model.covs_, covs, atol=1e-6)
        assert_allclose(model.class_count_, np.bincount(y, weights))


@settings(max_examples=10)
@given(d=st.integers(1, 19), shared=st.booleans(), seed=st.integers(0, 99))
def test_the_expectation_step_is_a_regression_on_the_observed_block(engine, d, shared, seed):
    rng = np.random.default_rng(seed)
    roots, means = rng.normal(size=(1 if shared else 3, d, 2 * d)), rng.normal(size=(3, d))
    covs, weights = roots @ roots.transpose(0, 2, 1), rng.random(200)
    rows = with_gaps(rng.normal(size=(200, d)), rng.random((200, 1)), seed)
    codes = rng.integers(-1, 3, 200, dtype=np.int32)
    filled, scatter = engine.complete_rows(
        Sample(rows, codes, weights, 3), means, np.linalg.inv(covs)
    )
    for row, k, weight, ours in zip(rows, codes, weights, filled, strict=True):
        if k >= 0:
            S, seen = covs[k % len(covs)], ~np.isnan(row)
            gain = np.linalg.solve(S[seen][:, seen], S[seen]).T
            assert_allclose(ours, means[k] + gain @ (row - means[k])[seen], atol=1e-10)
            scatter[k % len(covs)] -= weight * (S - gain @ S[seen])
    assert_allclose(scatter, 0, atol=1e-9)


@pytest.mark.parametrize("name", STRUCTURES)
def test_without_gaps_it_is_the_ordinary_fit(new, name):
    ordinary = new(name, missing="marginalize").fit(COMPLETE, y)
    assert_same(new(name).fit(COMPLETE, y), ordinary, 0)
    assert_array_equal(new(name).fit(COMPLETE, y).predict_proba(X), ordinary.predict_proba(X))
    streamed = new(name).partial_fit(COMPLETE[:70], y[:70]).partial_fit(COMPLETE[70:], y[70:])
    assert_same(streamed, ordinary, 1e-12)


@pytest.mark.parametrize("name", STRUCTURES)
def test_weights_repeat_rows(new, name):
    times = np.random.default_rng(0).integers(0, 3, len(y))
    repeated = new(name, unbiased=True).fit(X.repeat(times, axis=0), y.repeat(times))
    assert_same(new(name, unbiased=True).fit(X, y, times), repeated)


@pytest.mark.parametrize("name", UNIT_FREE)
def test_no_unit_offset_or_container_changes_an_answer(new, name):
    moved = pd.DataFrame(X * [1e-60, 1, 1e60, 1, 1] + [0, 1e7, 0, 0, 0]).astype({3: "Float64"})
    expected = new(name).fit(X, y).predict_proba(X)
    assert_allclose(new(name).fit(moved, y).predict_proba(moved), expected, atol=1e-6)


@pytest.mark.parametrize("unbiased", [False, True])
def test_a_diagonal_model_has_the_moments_of_each_column(new, unbiased):
    model = new("naive", unbiased=unbiased, pooling=0).fit(X, y)
    for k in range(3):
        assert_allclose(model.means_[k], np.nanmean(X[y == k], axis=0))
        assert_allclose(model.vars_[k], np.nanvar(X[y == k], axis=0, ddof=unbiased))
    mixed = MixedNB(unbiased=unbiased, pooling=0).fit(X, y)
    assert_allclose(model.predict_proba(X), mixed.predict_proba(X))
    # Their pooled variances weigh the classes by rows and by cells.
    by_default = (each.refit(pooling="auto").predict_proba(X) for each in (model, mixed))
    assert_allclose(*by_default, atol=1e-3)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_features_stream_merge_and_refit(new, name):
    order = np.lexsort((np.isnan(X).any(axis=1), y))[::-1]  # Classes come late, gaps come and go.
    whole, streamed, merged = new(name).fit(X, y), new(name), new(name)
    for rows in np.array_split(order, 30):
        streamed = pickle.loads(pickle.dumps(streamed.partial_fit(X[rows], y[rows])))
    for rows in np.array_split(order[::-1], 30):
        merged.merge(new(name).partial_fit(X[rows], y[rows]))
    flags = {"shared_cov": False, "diagonal": False, "spherical": False, **STRUCTURES[name]}
    refitted = new("spherical", unbiased=True).fit(X, y).refit(unbiased=False, **flags)
    for model in (streamed, merged, refitted):
        assert_same(model, whole, 1e-12)


def test_dask_streams_a_diagonal_model():
    da = pytest.importorskip("dask.array")
    import gaussbayes.dask

    model = GaussianBayesClassifier(diagonal=True, missing="em")
    spread = gaussbayes.dask.fit(model, da.from_array(X, (40, 5)), da.from_array(y, 40))
    assert_same(spread, GaussianBayesClassifier(diagonal=True, missing="em").fit(X, y), 1e-12)


@pytest.mark.parametrize("name", ["full", "shared"])
def test_correlations_need_fit(new, name):
    model = new(name).fit(X, y)
    before = model.predict_proba(X)
    for call in (
        lambda: new(name).partial_fit(X, y),
        lambda: model.partial_fit(COMPLETE, y),
        lambda: model.merge(new(name).fit(COMPLETE, y)),
        lambda: new(name).merge(model),
        lambda: pickle.loads(pickle.dumps(model)).refit(missing="raise").partial_fit(COMPLETE, y),
    ):
        with pytest.raises(ValueError, match="needs fit"):
            call()
    assert_array_equal(model.predict_proba(X), before)
    with pytest.raises(ValueError, match="shrinkage='oas'"):
        new(name, shrinkage="ledoit_wolf").fit(X, y)


@pytest.mark.parametrize("name", ["full", "naive"])
def test_leave_one_out_has_no_closed_form(new, name):
    with pytest.raises(ValueError, match="rows with gaps"):
        new(name).fit(X, y).leave_one_out(X, y)


@pytest.mark.parametrize("name", STRUCTURES)
def test_a_row_with_no_cells_counts_in_the_priors_alone(new, name):
    rows, labels = np.vstack([X, np.full((30, 5), np.nan)]), np.r_[y, [0] * 30]
    model, without = new(name, ridge=0).fit(rows, labels), new(name, ridge=0).fit(X, y)
    assert_allclose(model.priors_, np.array([80, 50, 50]) / 180)
    assert_allclose(model.means_, without.means_, atol=1e-6)
    assert_allclose(model.covs_, without.covs_, atol=1e-6)
    assert_allclose(model.predict_proba(rows[-1:])[0], model.priors_)


@pytest.mark.parametrize("name", ["full", "naive", "shared", "shared-diagonal"])
@pytest.mark.parametrize("columns", [[1], [0, 1, 2, 3, 4]], ids=["one", "all"])
def test_a_class_borrows_the_columns_that_it_never_observes(new, name, columns):
    rows = X.copy()
    rows[np.ix_(y == 0, columns)] = np.nan
    model = new(name, pooling=0).fit(rows, y)
    assert_allclose(model.means_[0, columns], np.nanmean(rows[:, columns], axis=0))
    if name != "shared":
        within = np.vstack([rows[y == k] - np.nanmean(rows[y == k], axis=0) for k in (1, 2)])
        pooled = np.diag(np.nanmean(within**2, axis=0))
        assert_allclose(model.covs_[0, columns], pooled[columns], 1e-5)


@pytest.mark.parametrize("name", STRUCTURES)
def test_columns_that_are_empty_or_constant_are_left_out(new, name):
    rows = np.column_stack([X, np.full(len(y), np.nan), X[:, 0] * 0 + 0.1])
    queries = np.column_stack([X, COMPLETE[:, :2]])
    expected = new(name).fit(X, y).predict_proba(X)
    assert_allclose(new(name).fit(rows, y).predict_proba(queries), expected, atol=1e-6)
    assert_allclose(new(name).fit(X * np.nan, y).predict_proba(COMPLETE), 1 / 3)


@pytest.mark.filterwarnings("ignore:(The covariance|Column|EM has)")
@pytest.mark.parametrize("name", STRUCTURES)
@pytest.mark.parametrize("arguments", [{}, {"ridge": 0}, {"ridge": 0, "singular": "pinv"}])
def test_copies_labels_and_tiny_classes_give_a_valid_model(new, name, arguments):
    labels = np.r_[3, 4, 4, y[3:]]
    rows = with_gaps(np.column_stack([COMPLETE, COMPLETE[:, 0], labels]), 0.15)
    model = new(name, **arguments).fit(rows, labels)
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
    if name in UNIT_FREE and not arguments:  # The ridge of the column of labels must not dwindle.
        assert_allclose(model.vars_[:, -1], 1e-6 * np.nanvar(rows[:, -1]), 0.2)


@pytest.mark.parametrize("name", ["full", "naive"])
def test_infinity_is_named(new, name):
    rows = X.copy()
    rows[9, 3] = np.inf
    with pytest.raises(ValueError, match="infinity at row 9, column 3"):
        new(name).fit(rows, y)


def test_it_warns_unless_it_settles(new, monkeypatch):
    monkeypatch.setattr(em, "_MOST_STEPS", 2)
    with pytest.warns(UserWarning, match="EM has not settled"):
        new(pooling=0).fit(X, y)


@pytest.mark.parametrize("name", ["full", "shared", "naive"])
def test_files_keep_it(new, name, tmp_path):
    model = new(name).fit(X, y)
    model.save(tmp_path / "model")
    for opened in (gaussbayes.load(tmp_path / "model"), gaussbayes.load_model(tmp_path / "model")):
        assert_array_equal(opened.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("shared", [False, True])
def test_no_thread_count_changes_a_bit(shared):
    rows, labels = blobs(1000, 12, 3)
    one, two = (
        GaussianBayesClassifier(shared, missing="em", n_jobs=n).fit(with_gaps(rows, 0.1), labels)
        for n in (1, 2)
    )
    assert_same(one, two, 0)


def test_rows_are_completed_a_slab_at_a_time(monkeypatch):
    rows, labels = blobs(10_000, 20, 2)
    rows, model = with_gaps(rows, 0.05), GaussianBayesClassifier(missing="em")
    at_once = GaussianBayesClassifier(missing="em").fit(rows, labels)
    monkeypatch.setattr(em, "_SLAB_CELLS", 1 << 14)
    tracemalloc.start()
    model.fit(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 3
    assert_same(model, at_once, 1e-10)


@pytest.mark.parametrize("name", STRUCTURES)
def test_marginalize_uses_every_cell_unless_each_class_loses_few_rows(new, name):
    one_class = np.where((y == 1)[:, None] & (np.arange(5) == 0), np.nan, COMPLETE)
    for rows in X, one_class:
        expected = new(name).fit(rows, y).predict_proba(COMPLETE)
        model, stream = new(name, missing="marginalize"), new(name, missing="marginalize")
        assert_allclose(model.fit(rows, y).predict_proba(COMPLETE), expected)
        for part in np.array_split(np.arange(len(y)), 7):
            stream = pickle.loads(pickle.dumps(stream.partial_fit(rows[part], y[part])))
        if name in ("full", "shared"):
            with pytest.raises(ValueError, match="more than some class can do without"):
                stream.predict(COMPLETE)
        else:
            assert_allclose(stream.predict_proba(COMPLETE), expected)


def test_a_stream_may_start_with_many_gaps_if_they_end_up_few(new):
    model = new(missing="marginalize").partial_fit(np.full((3, 5), np.nan), [0, 1, 2])
    with pytest.warns(UserWarning, match=f"3 of the {len(y) + 3} rows"):
        found = model.partial_fit(COMPLETE, y).predict_proba(COMPLETE)
    assert_allclose(found, new().fit(COMPLETE, y).predict_proba(COMPLETE))


@pytest.mark.parametrize(("share", "least"), [(0.1, 0.845), (0.2, 0.835)])
def test_satimage(data_dir, share, least):
    frame = pd.read_csv(data_dir / "satimage.csv")
    train, labels = (frame.pop("split") == "train").to_numpy(), frame.pop("classes").to_numpy()
    rows = with_gaps(frame.to_numpy(float), share)
    model = GaussianBayesClassifier(missing="em").fit(rows[train], labels[train])
    assert model.score(rows[~train], labels[~train]) >= least
