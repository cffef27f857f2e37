"""EM against a textbook's, what it may not depend on, and data that tempt it to collapse."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixture_oracle import STRUCTURES, clumps, em_step, log_densities, parameters
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from gaussbayes import GaussianBayesClassifier
from gaussbayes import GaussianMixtureClassifier as Mixture
from gaussbayes._stats import mixture as expectation

each_structure = pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)


def assert_same(found, expected, tolerance):
    assert_array_equal(found[0], expected[0])
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=tolerance)


@each_structure
@pytest.mark.parametrize(("d", "rows", "is_weighted"), [(2, 4500, False), (13, 200, True)])
def test_equals_textbook_em_from_the_same_start(engine, structure, d, rows, is_weighted):
    X, y = clumps(rows, d, classes=2, apart=3 / d**0.5)
    w = np.random.default_rng(1).uniform(0.1, 3, len(y)) if is_weighted else None
    arguments = {**structure, "pooling": 0.2, "shrinkage": 0.1}
    first, last = (Mixture(3, max_iter=n, tol=0, **arguments).fit(X, y, w) for n in (1, 6))
    expected = parameters(first)
    for _ in range(5):
        expected = em_step(X, y, np.ones(len(y)) if w is None else w, expected, **arguments)
    assert_same(parameters(last), expected, 1e-8)
    assert np.abs(last.means_ - first.means_).max() > 1e-2
    assert (last.n_iter_, last.converged_) == (6, False)


@each_structure
@settings(max_examples=4)
@given(seed=st.integers(0, 999))
def test_the_unregularised_likelihood_never_falls(structure, seed):
    X, y = clumps(200, seed=seed)
    likelihoods = []
    for n in range(1, 9):
        model = Mixture(3, pooling=0, ridge=0, max_iter=n, tol=0, **structure).fit(X, y)
        owners, *rest = parameters(model)
        own = np.exp(log_densities(X, *rest)) * (y[:, None] == owners)
        likelihoods.append(np.log(own.sum(axis=1)).mean())
    assert np.diff(likelihoods).min() > -1e-12
    assert likelihoods[-1] > likelihoods[0]


def test_tol_stops_at_the_first_small_change():
    X, y = clumps(300)
    loose, tight = (Mixture(3, tol=tol, max_iter=500).fit(X, y) for tol in (1e-2, 1e-6))
    assert loose.converged_ and tight.converged_
    assert 2 <= loose.n_iter_ < tight.n_iter_ < 500
    assert_same(parameters(tight), em_step(X, y, np.ones(len(y)), parameters(tight)), 1e-2)
    assert not Mixture(3, tol=1e-6, max_iter=tight.n_iter_ - 1).fit(X, y).converged_


@each_structure
@pytest.mark.parametrize(
    "arguments",
    [
        {"pooling": 0.3, "shrinkage": 0.2, "shrinkage_target": "spherical"},
        {"pooling": 0, "ridge": 0.5, "priors": [0.2, 0.5, 0.2, 0.1], "costs": 1 - np.eye(4) * 2},
        {"pooling": 0, "shrinkage": "oas"},
        {"pooling": 0, "shrinkage": "ledoit_wolf"},
    ],
)
def test_one_component_is_one_gaussian(backend, structure, arguments):
    if "diagonal" in structure and isinstance(arguments.get("shrinkage"), str):
        arguments = {"pooling": 0}
    X, y = clumps(60)
    X, y[0] = np.c_[X, np.full(len(X), 7.0)], 3  # A constant column, and a class of one row.
    ours = Mixture(1, backend=backend, **structure, **arguments).fit(X, y)
    single = GaussianBayesClassifier(backend=backend, **structure, **arguments).fit(X, y)
    assert_allclose(ours.covs_, single.covs_, rtol=1e-11, atol=1e-14)
    for method in ("predict_joint_log_proba", "predict_proba", "mahalanobis", "score_samples"):
        assert_allclose(getattr(ours, method)(X), getattr(single, method)(X), 1e-9, 1e-12)
    for found, expected in zip(
        *(m.classify(X, 0.1, by="chi2") for m in (ours, single)), strict=True
    ):
        assert_allclose(found, expected, 1e-9, 1e-12)


@pytest.mark.parametrize("shared_cov", [False, True])
def test_ledoit_wolf_shrinks_each_component_by_its_own_rows(shared_cov):
    X, y = clumps(90, apart=100)
    arguments = {"pooling": 0, "shrinkage": "ledoit_wolf", "ridge": 0, "shared_cov": shared_cov}
    model = Mixture(3, **arguments).fit(X, y)
    clump = np.linalg.norm(X[:, None] - model.means_, axis=2).argmin(axis=1)
    assert_allclose(model.covs_, GaussianBayesClassifier(**arguments).fit(X, clump).covs_, 1e-9)


@each_structure
def test_any_thread_count_gives_the_same_bits(structure):
    X, y = clumps(9000, 5, classes=2)
    one, *more = (Mixture(max_iter=3, n_jobs=n, **structure).fit(X, y) for n in (1, 2, 5))
    for other in more:
        assert_same(parameters(other), parameters(one), 0)
    assert not np.allclose(
        Mixture(max_iter=3, random_state=1, **structure).fit(X, y).means_, one.means_
    )


@each_structure
@settings(max_examples=8)
@given(seed=st.integers(0, 999), is_on_a_grid=st.booleans(), rows=st.sampled_from([80, 400]))
def test_units_offsets_and_order_change_no_answer(structure, seed, is_on_a_grid, rows):
    X, y = clumps(rows, seed=seed)
    X = X.round() if is_on_a_grid else X  # Then many rows lie midway between two seeds.
    rng = np.random.default_rng(seed)
    moved = (X + rng.normal(0, 1000, 3)) * 10 ** rng.uniform(-100, 100, 3)
    order = rng.permutation(len(y))
    expected = Mixture(**structure).fit(X, y).predict_proba(X)
    for backend in ("native", "numpy"):
        model = Mixture(backend=backend, **structure).fit(moved[order], y[order])
        assert_allclose(model.predict_proba(moved), expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("rows", [60, 400])
def test_weights_count_as_repetitions(backend, rows):
    X, y = clumps(rows)
    times = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = Mixture(backend=backend).fit(X, y, times)
    repeated = Mixture(backend=backend).fit(X.repeat(times, axis=0), y.repeat(times))
    assert_same(parameters(weighted), parameters(repeated), 1e-9)
    assert len(Mixture(backend=backend).fit(X, y, times * 1e-9).weights_) == 12


def test_layouts_and_constant_columns_change_nothing(backend):
    X, y = clumps(100)
    X = (X * 8).round()
    expected = Mixture(backend=backend).fit(X, y).predict_proba(X)
    padded = np.insert(X, 1, 0.1, axis=1)
    for same in (np.asfortranarray(X), X.astype(np.int16), pd.DataFrame(X), X[::-1][::-1], padded):
        assert_allclose(Mixture(backend=backend).fit(same, y).predict_proba(same), expected, 1e-9)


def test_a_shared_covariance_is_pooled_over_several_calls(backend, monkeypatch):
    X, y = clumps(40, classes=19)
    expected = parameters(Mixture(shared_cov=True, backend=backend).fit(X, y))
    monkeypatch.setattr(expectation, "_CELLS_A_CALL", 1)
    assert_same(parameters(Mixture(shared_cov=True, backend=backend).fit(X, y)), expected, 1e-10)


def test_small_classes_get_fewer_components():
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = np.repeat(list("abcdef"), [1, 19, 35, 145, 100, 100])
    X[y == "e"] = X[:2].repeat(50, axis=0)
    model = Mixture(dict.fromkeys("abcef", 10**30) | {"d": 5}).fit(X, y, y != "f")
    assert "".join(model.component_class_) == "abcccdddddeef"
    assert model.predict_proba(X)[:, -1].max() == 0


@pytest.mark.filterwarnings("ignore:The covariance of|Column .* is constant in")
@each_structure
@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    distinct=st.sampled_from([1, 2, 5, 30]),
    d=st.sampled_from([1, 3, 20]),
    ridge=st.sampled_from(["auto", 0]),
    pooling=st.sampled_from([0, 0.1]),
    backend=st.sampled_from(["native", "numpy"]),
)
def test_degenerate_data_give_a_valid_model(structure, seed, distinct, d, **arguments):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (distinct, d))[rng.integers(0, distinct, 200)] * 0.1
    X[0, 0] += rng.choice([0, 1e9])
    y = rng.choice(4, len(X), p=[0.7, 0.28, 0.01, 0.01])
    model = Mixture(8, tol=0, max_iter=8, **structure, **arguments).fit(X, y)
    assert all(np.isfinite(part).all() for part in parameters(model))
    assert_allclose(np.bincount(model.component_class_, model.weights_)[model.classes_], 1)
    assert_allclose(model.predict_proba(np.r_[X, X + 1]).sum(axis=1), 1)


def test_rows_with_gaps_are_refused_or_left_out(backend):
    X, y = clumps(80)
    X[5, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 5, column 1"):
        Mixture(backend=backend).fit(X, y)
    with pytest.warns(UserWarning, match="1 of the 240 rows"):
        model = Mixture(missing="marginalize", backend=backend).fit(X, y)
    without = Mixture(backend=backend).fit(np.delete(X, 5, 0), np.delete(y, 5))
    assert_same(parameters(model), parameters(without), 1e-10)


def test_memory_does_not_grow_as_rows_times_components(backend):
    X, y = clumps(30_000, 2, classes=1)
    model = Mixture(64, max_iter=1, diagonal=True, backend=backend)
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000 * 64 * 8  # All the shares.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_components": 0}, "n_components must be an integer of at least 1"),
        ({"n_components": [2, 2, 2]}, "n_components must be an integer"),
        ({"n_components": {0: 2, 1: 2}}, r"no entry for the classes \[2\]"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"tol": np.nan}, "tol must be"),
        ({"random_state": "x"}, "random_state must be"),
        ({"missing": "drop"}, "missing must be"),
        ({"subspace": 0}, "subspace, unless it is None, must be"),
        ({"subspace_shrinkage": 2}, "subspace_shrinkage must be"),
        ({"tune": "yes"}, "tune must be True or False"),
        ({"subspace": 2, "missing": "em"}, "do not go with missing='em'"),
        ({"warp": True, "ridge": 0.1}, "ridge is in the units of X"),
        ({"shrinkage": "oas", "pooling": 0.1}, "needs pooling=0"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Mixture(**arguments).fit(*clumps(20))


def test_sixteen_components_read_letters(data_dir):
    table = pd.read_csv(data_dir / "letter.csv")
    y, trains = table.pop("lettr"), table.pop("split") == "train"
    assert Mixture(16).fit(table[trains], y[trains]).score(table[~trains], y[~trains]) >= 0.975


@pytest.mark.filterwarnings("ignore:The covariance of .* too few rows")
@pytest.mark.filterwarnings("ignore:.* rows have missing values")
@parametrize_with_checks(
    [Mixture(), Mixture(2, shared_cov=True, missing="marginalize", backend="numpy")]
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
