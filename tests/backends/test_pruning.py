"""Pruning gives the answers of dense float64 scoring, whatever it has learnt from earlier calls."""

import copy
import signal
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, multivariate_t

from gaussbayes import GaussianBayesClassifier, GaussianMixtureClassifier
from gaussbayes._engine import get_backend
from gaussbayes._engine.forms import (
    Epilogue,
    Mixture,
    Need,
    Plan,
    Pruned,
    Scaled,
    Student,
    Triangular,
)


def gaussians(generator, K, d, condition=10.0, separation=3.0, likeness=0.0):
    """Return a plan that prunes, and the covariances' roots. Some Gaussians are exact copies."""
    spectrum = condition ** -np.linspace(0, 0.5, d)
    common = np.linalg.qr(generator.normal(size=(d, d)))[0] * spectrum
    roots = common @ (np.eye(d) + (1 - likeness) * generator.normal(size=(K, d, d)) / (3 * d**0.5))
    means = separation * generator.normal(size=(K, d)) @ common.T
    roots[3::4], means[3::4] = roots[2], means[2]
    covariances = roots @ roots.transpose(0, 2, 1)
    whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
    bias = np.linalg.slogdet(covariances)[1]
    inner = Triangular(whiteners, means, False)
    form = Pruned(inner, covariances.mean(0), bias, np.arange(K), insists=True)
    return Plan(form, np.zeros(d), bias), roots


def answer(scorer, epilogue, X, K, dtype=np.float64, k=3, n_jobs=2):
    """Return the labels and the values of the rows that were scored, and the other rows."""
    n = len(X)
    shapes = {
        Epilogue.LABELS: ((n,), None),
        Epilogue.PROBABILITIES: (None, (n, K)),
        Epilogue.LOG_DENSITY: (None, (n,)),
        Epilogue.CLASSIFY: ((n,), (n, 3)),
        Epilogue.TOP_K: ((n, k), (n, k)),
    }[epilogue]
    labels, values = (s and np.zeros(s, t) for s, t in zip(shapes, (np.int64, dtype), strict=True))
    failed = scorer(epilogue, X, values, labels, np.arange(K, dtype=np.int64), n_jobs)
    failed = [] if failed is None else failed.tolist()
    kept = (np.zeros(0) if a is None else np.delete(a, failed, axis=0) for a in (labels, values))
    return *kept, failed


def hostile_rows(generator, means, roots, dense, K):
    """Ordinary rows among ones on class boundaries, flat, remote, tiny and not finite."""
    d, codes = means.shape[1], generator.integers(len(means), size=500)
    X = means[codes] + np.einsum("nij,nj->ni", roots[codes], generator.normal(size=(500, d)))
    flat = np.ones(d) * generator.normal(size=(40, 1)) * np.abs(means).max()
    near, far = np.r_[X[:60], flat[:20]], np.r_[X[60:120], flat[20:]]
    side = answer(dense, Epilogue.LABELS, near, K)[0]
    steps = []
    for _ in range(54):  # Down to neighbouring floats.
        middle = (near + far) / 2
        same = (answer(dense, Epilogue.LABELS, middle, K)[0] == side)[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
        steps.append(middle)
    remote = X[:40] * 10.0 ** np.linspace(-45, 200, 40)[:, None]
    broken = X[:9].copy()
    broken[np.arange(9), [0, d // 2, d - 1] * 3] = np.repeat([np.nan, np.inf, -np.inf], 3)
    rows = np.vstack([X, flat, near, far, *steps[6:27:4], remote, broken, means])
    return generator.permutation(rows)


def unpruned(form):
    if isinstance(form, Pruned):
        return form.inner
    return replace(form, inner=unpruned(form.inner))


def assert_same_answers(backend, generator, plan, X):
    K = len(plan.bias)
    dense, pruned = backend.pack(replace(plan, form=unpruned(plan.form))), backend.pack(plan)
    for epilogue, dtype, rows in [
        (Epilogue.LABELS, np.float64, X),
        (Epilogue.LABELS, np.float64, X[: generator.integers(1, 30)]),
        (Epilogue.CLASSIFY, np.float64, X),
        (Epilogue.CLASSIFY, np.float32, X),
        (Epilogue.LOG_DENSITY, np.float64, X),
        (Epilogue.TOP_K, np.float64, X),
        (Epilogue.PROBABILITIES, np.float64, X),
        (Epilogue.PROBABILITIES, np.float32, X),
    ]:
        labels, values, failed = answer(pruned, epilogue, rows, K, dtype)
        expected = answer(dense, epilogue, rows, K, dtype)
        assert failed == expected[2]
        np.testing.assert_array_equal(labels, expected[0])
        eps = np.finfo(dtype).eps
        np.testing.assert_allclose(values, expected[1], rtol=4 * eps, atol=4 * eps)


def assert_prunes_exactly(backend, generator, plan, roots):
    dense = backend.pack(replace(plan, form=plan.form.inner))
    X = hostile_rows(generator, plan.form.inner.means, roots, dense, len(plan.bias))
    assert_same_answers(backend, generator, plan, X)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    K=st.sampled_from([4, 9, 70]),
    d=st.sampled_from([5, 33, 48, 71]),
    condition=st.sampled_from([1.0, 1e2, 1e5, 1e11]),
    separation=st.sampled_from([0.0, 1e-6, 0.3, 3.0, 1e3]),
    likeness=st.sampled_from([0.0, 1 - 1e-7]),
    unit=st.sampled_from([1.0, 1e-60, 1e60]),
    costs=st.sampled_from([None, "spread", "tied"]),
    zero_priors=st.booleans(),
)
def test_hostile_models_and_rows(
    seed, K, d, condition, separation, likeness, unit, costs, zero_priors
):
    generator = np.random.default_rng(seed)
    plan, roots = gaussians(generator, K, d, condition, separation, likeness)
    units, form = unit * 10 ** generator.uniform(-3, 3, d) if unit != 1 else np.ones(d), plan.form
    bias = np.where(zero_priors & (np.arange(K) % 3 == 1), np.inf, plan.bias)
    inner = Triangular(form.inner.whiteners / units, form.inner.means * units, False)
    form = replace(form, inner=inner, pooled=form.pooled * np.outer(units, units), bias=bias)
    matrix = {
        None: None,
        "spread": 10 ** generator.uniform(-4, 4, (K, K)) * (1 - np.eye(K)),
        "tied": generator.integers(0, 2, (K, K)).astype(float),
    }[costs]
    plan = Plan(form, plan.centre, bias, costs=matrix)
    assert_prunes_exactly(get_backend("native"), generator, plan, roots * units[:, None])


def test_every_target(native_engine):
    generator = np.random.default_rng(0)
    assert_prunes_exactly(native_engine, generator, *gaussians(generator, 30, 37))


def test_with_and_without_vnni(integer_engine):
    generator = np.random.default_rng(1)
    assert_prunes_exactly(integer_engine, generator, *gaussians(generator, 30, 37))


def test_more_gaussians_than_tangents_are_kept_for():
    generator = np.random.default_rng(0)
    plan, _ = gaussians(generator, 1100, 14)
    X = plan.form.inner.means[:600] + generator.normal(size=(600, 14))
    assert_same_answers(get_backend("native"), generator, plan, X)


def test_it_gives_up_where_pruning_is_slower():
    # With the plan of the test below, a row has the label 0 only if the others were dropped.
    plan, _ = gaussians(np.random.default_rng(0), 3, 4, separation=30)
    X = np.repeat(plan.form.inner.means[:1], 10_000, axis=0)
    plan = Plan(replace(plan.form, insists=False), plan.centre, np.array([1e9, 0, 0]))
    labels = answer(get_backend("native").pack(plan), Epilogue.LABELS, X, 3, n_jobs=1)[0]
    assert 0 < (labels == 0).mean() < 1 / 16


def of_classes(plan, sizes, df, temperature, costs=None):
    """Return the plan with tails, then sums over each class's Gaussians, and then a temperature."""
    K, power = len(sizes), df + len(plan.centre)
    owners = np.arange(K).repeat(sizes)
    form = replace(plan.form, owners=owners, temperature=temperature, df=df, power=power)
    bias = plan.bias
    if df:
        form = Student(form, df, np.full(len(owners), power))
    if len(owners) > K:
        form, bias = Mixture(form, sizes, bias), np.zeros(K)
    form = Scaled(form, 1 / temperature)
    return Plan(form, plan.centre, bias / temperature, costs=costs, temperature=temperature)


@settings(max_examples=80)
@given(
    seed=st.integers(0, 2**32),
    sizes=st.sampled_from([[2, 1, 7, 3, 5], [1] * 7, [12, 1, 1]]),
    d=st.sampled_from([7, 40, 65]),
    separation=st.sampled_from([0.0, 0.5, 1.5, 30.0]),
    df=st.sampled_from([0.0, 1.0, 20.0, 1e6]),
    temperature=st.sampled_from([0.1, 1.0, 3.0, 30.0]),
    bias_spread=st.sampled_from([0.0, 3.0, 100.0, 1e5]),
    has_costs=st.booleans(),
)
def test_tails_sums_and_temperatures(
    seed, sizes, d, separation, df, temperature, bias_spread, has_costs
):
    generator, backend, K = np.random.default_rng(seed), get_backend("native"), len(sizes)
    plan, roots = gaussians(generator, sum(sizes), d, separation=separation)
    # Then the nearest Gaussian of a class need not be a likely one.
    bias = plan.bias - plan.bias.min() + bias_spread * generator.random(sum(sizes))
    means, plan = plan.form.inner.means, Plan(replace(plan.form, bias=bias), plan.centre, bias)
    costs = generator.integers(0, 7, (K, K)).astype(float) if has_costs else None
    plan = of_classes(plan, np.array(sizes), df, temperature, costs)
    dense = backend.pack(replace(plan, form=unpruned(plan.form)))
    assert_same_answers(backend, generator, plan, hostile_rows(generator, means, roots, dense, K))


@pytest.mark.parametrize("df", [0.0, 5.0])
@pytest.mark.parametrize("sizes", [[1, 1, 1], [2, 2, 2]])
def test_classes_are_really_dropped(sizes, df):
    # A plan that differs from what its form was told shows which classes were scored.
    plan, _ = gaussians(np.random.default_rng(0), sum(sizes), 64)
    X = np.repeat(plan.form.inner.means[:1], 1000, axis=0)
    plan = replace(of_classes(plan, np.array(sizes), df, 2.0), bias=np.array([1e9, 0, 0]))
    assert (answer(get_backend("native").pack(plan), Epilogue.LABELS, X, 3, n_jobs=1)[0] == 0).all()


@pytest.mark.parametrize("d", [2, 3, 130])
def test_the_largest_integer_sums_do_not_wrap(integer_engine, d):
    # Each row lies along a row of a whitener, and is near that Gaussian only if the sum is right.
    generator, K = np.random.default_rng(0), 6
    signs = generator.choice([-1.0, 1.0], (K, d))
    whiteners = np.tile(np.eye(d), (K, 1, 1))
    whiteners[:, -1] = signs
    means = 10 * signs * (-1) ** np.arange(K)[:, None]
    pooled = np.eye(d) * 1e4  # So that the features keep about the same scale.
    inner = Triangular(whiteners, means, False)
    form = Pruned(inner, pooled, np.zeros(K), np.arange(K), insists=True)
    X = means[np.arange(1200) % K] * generator.uniform(0.5, 2, (1200, 1))
    assert_same_answers(integer_engine, generator, Plan(form, np.zeros(d), form.bias), X)


def test_a_wrong_guide_changes_no_answer():
    generator = np.random.default_rng(0)
    plan, roots = gaussians(generator, 9, 40)
    for pooled in np.zeros((40, 40)), np.full((40, 40), np.nan), 2 * np.eye(40) - 1:
        misled = replace(plan, form=replace(plan.form, pooled=pooled))
        assert_prunes_exactly(get_backend("native"), generator, misled, roots)


@pytest.fixture(scope="module")
def wide():
    """Whole-numbered rows of 12 classes, far from the origin, with a constant feature."""
    generator = np.random.default_rng(0)
    y = np.arange(3000) % 12
    mixed = generator.normal(size=(3000, 70)) @ (np.eye(70) + generator.random((70, 70)))
    X = np.round(8 * (mixed * (1 + y[:, None] / 30) + generator.normal(size=(12, 70))[y] * 5))
    X[:, 5] = 0
    rows = X + 20_000
    model = GaussianBayesClassifier(backend="native").fit(rows, y)
    assert prunes(model)
    between = np.round((rows[:1000] + rows[1:1001]) / 2)
    return rows, y, generator.permutation(np.r_[rows, between])


def prunes(model, need=Need.DENSITY):
    form = model._current().posterior.plan(need, False).form
    while not isinstance(form, Pruned) and hasattr(form, "inner"):
        form = form.inner
    return isinstance(form, Pruned)


def test_classes_that_overlap_are_not_pruned():
    X, y = np.random.default_rng(0).normal(size=(20_000, 70)), np.arange(20_000) % 12
    assert not prunes(GaussianBayesClassifier(backend="native").fit(X, y))


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.asfortranarray,
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.uint16),
        lambda X: pd.DataFrame(X.astype(np.int32)),
    ],
)
@pytest.mark.usefixtures("always_pruned")
def test_against_scipy(backend, wide, convert):
    model, X = GaussianBayesClassifier(backend=backend).fit(*wide[:2]), wide[2]
    used = np.arange(70) != 5
    joint = np.log(1 / 12) + np.column_stack(
        [
            multivariate_normal(mean[used], covariance[used][:, used]).logpdf(X[:, used])
            for mean, covariance in zip(model.means_, model.covs_, strict=True)
        ]
    )
    rows = convert(X)
    single = model.score_samples(rows[:1]).dtype == np.float32
    close = {"rtol": 1e-5, "atol": 1e-3} if single else {"rtol": 1e-12, "atol": 1e-9}
    assert (model.predict(rows) == joint.argmax(axis=1)).all()
    np.testing.assert_allclose(model.score_samples(rows), logsumexp(joint, axis=1), **close)
    np.testing.assert_allclose(model.predict_proba(rows), softmax(joint, axis=1), **close)
    assert (model.predict_top_k(rows, 2)[0] == np.argsort(-joint)[:, :2]).all()


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.usefixtures("always_pruned")
def test_a_calibrated_mixture_against_scipy(backend, wide, gaps):
    X, y, rows = np.delete(wide[0], 5, axis=1), wide[1], np.delete(wide[2], 5, axis=1)[:1200]
    model = GaussianMixtureClassifier(2, pooling=0.5, missing="marginalize", backend=backend)
    generator = np.random.default_rng(0)
    held_out = X[:600] + 15 * generator.standard_t(2, (600, 1)) * generator.normal(size=(600, 69))
    model.fit(X, y).calibrate(held_out, y[:600])
    assert model.df_ is not None and model.temperature_ != 1
    assert backend == "numpy" or prunes(model, Need.LABELS)
    seen = np.arange(69) >= gaps
    rows[:, ~seen] = np.nan
    parts = [(m[seen], c[seen][:, seen]) for m, c in zip(model.means_, model.covs_, strict=True)]
    each = [multivariate_t(m, c, df=model.df_).logpdf(rows[:, seen]) for m, c in parts]
    each = np.transpose(each) + np.log(model.weights_ / 12)
    joint = logsumexp(each.reshape(-1, 12, 2), axis=2)
    labels = joint.argmax(axis=1)
    distances = [((z := rows[:, seen] - m) * np.linalg.solve(c, z.T).T).sum(1) for m, c in parts]
    nearest = np.reshape(distances, (12, 2, -1)).min(axis=1)[labels, np.arange(len(rows))]
    assert (model.predict(rows) == labels).all()
    for count in len(rows), 2:  # So few rows with gaps get no marginal model.
        found = copy.deepcopy(model).classify(rows[:count])
        assert (found.label == labels[:count]).all()
        posteriors = softmax(joint[:count] / model.temperature_, axis=1)
        np.testing.assert_allclose(found.probability, posteriors.max(axis=1), rtol=1e-9)
        np.testing.assert_allclose(found.mahalanobis, nearest[:count], rtol=1e-9)
        np.testing.assert_allclose(found.log_density, logsumexp(joint[:count], axis=1), rtol=1e-9)


@pytest.mark.usefixtures("always_pruned")
def test_log_probabilities_keep_what_probabilities_leave_out(wide):
    model, rows = GaussianBayesClassifier(backend="native").fit(*wide[:2]), wide[2]
    probabilities, logs = model.predict_proba(rows), model.predict_log_proba(rows)
    assert np.isfinite(logs).all() and logs.min() < -100
    np.testing.assert_allclose(probabilities, np.exp(logs), rtol=1e-12, atol=2.0**-54)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.usefixtures("always_pruned")
def test_a_row_has_the_same_bits_pruned_or_not(wide, dtype):
    X, y, rows = wide[0], wide[1], wide[2].astype(dtype)

    def answers(model, rows):
        return [*model.classify(rows), *model.predict_top_k(rows, 2), model.predict_proba(rows)]

    # A new model does not prune for a few rows.
    few = answers(GaussianBayesClassifier(backend="native").fit(X, y), rows[:90])
    model = GaussianBayesClassifier(backend="native").fit(X, y)
    for alone, among_many in zip(few, answers(model, rows), strict=True):
        np.testing.assert_array_equal(alone, among_many[:90])


@pytest.mark.parametrize("column", [0, 5, 69])
@pytest.mark.usefixtures("always_pruned")
def test_a_dropped_class_hides_no_gap(backend, wide, column):
    X, y, _ = wide
    rows = X.copy()
    rows[1234, column] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row 1234, column {column}"):
        GaussianBayesClassifier(backend=backend).fit(X, y).predict(rows)


@pytest.mark.skipif(sys.platform == "win32", reason="needs an alarm")
def test_a_signal_ends_a_block_half_way_and_spoils_nothing():
    # These rows are one block, and each is as near to every class.
    generator = np.random.default_rng(0)
    K, d = 400, 128
    whiteners, means = np.tile(np.eye(d), (K, 1, 1)), np.zeros((K, d))
    form = Pruned(Triangular(whiteners, means, False), np.eye(d), np.zeros(K), np.arange(K))
    plan = Plan(form, np.zeros(d), form.bias, costs=np.ones((K, K)))
    scorer = get_backend("native").pack(plan)
    X, labels = generator.normal(size=(1400, d)), np.full(1400, -1)

    def interrupt(*_):
        raise TimeoutError(labels.max())

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        with pytest.raises(TimeoutError, match="-1"):
            scorer(Epilogue.LABELS, X, None, labels, np.arange(K), 1)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert (answer(scorer, Epilogue.LABELS, X[:50], K)[0] == 0).all()
