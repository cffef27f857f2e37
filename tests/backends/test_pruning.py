"""Pruning gives the answers of dense float64 scoring, whatever it has learnt from earlier calls."""

import signal
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from gaussbayes import GaussianBayesClassifier
from gaussbayes._engine import get_backend
from gaussbayes._engine.forms import Epilogue, Mixture, Need, Plan, Pruned, Scaled, Triangular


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
    form = Pruned(Triangular(whiteners, means, False), covariances.mean(0), bias, np.arange(K))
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


def hostile_rows(generator, plan, roots, dense):
    """Ordinary rows among ones on class boundaries, flat, remote, tiny and not finite."""
    means = plan.form.inner.means
    K, d = means.shape
    codes = generator.integers(K, size=500)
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
    rows = np.r_[X, flat, near, far, steps[12], steps[18], steps[24], remote, broken, means]
    return generator.permutation(rows)


def assert_prunes_exactly(backend, generator, plan, roots):
    K = len(plan.bias)
    dense, pruned = backend.pack(replace(plan, form=plan.form.inner)), backend.pack(plan)
    X = hostile_rows(generator, plan, roots, dense)
    for _ in range(3):  # The later calls may come after a rotation.
        for epilogue, dtype, rows in [
            (Epilogue.LABELS, np.float64, X),
            (Epilogue.LABELS, np.float64, X[: generator.integers(1, 30)]),
            (Epilogue.CLASSIFY, np.float64, X),
            (Epilogue.TOP_K, np.float64, X),
            (Epilogue.PROBABILITIES, np.float32, X),
        ]:
            labels, values, failed = answer(pruned, epilogue, rows, K, dtype)
            expected = answer(dense, epilogue, rows, K, dtype)
            assert failed == expected[2]
            np.testing.assert_array_equal(labels, expected[0])
            eps = np.finfo(dtype).eps
            np.testing.assert_allclose(values, expected[1], rtol=4 * eps, atol=4 * eps)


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
    form = Pruned(inner, form.pooled * np.outer(units, units), bias, form.owners)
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


@pytest.mark.parametrize("temperature", [0.1, 1.0, 30.0])
@pytest.mark.parametrize("separation", [0.5, 1.5])
@pytest.mark.parametrize("costs", [None, np.arange(25.0).reshape(5, 5) % 7])
def test_classes_of_several_gaussians_under_a_temperature(temperature, separation, costs):
    generator, backend = np.random.default_rng(0), get_backend("native")
    plan, roots = gaussians(generator, 18, 64, separation=separation)
    sizes, inner = np.array([2, 1, 7, 3, 5]), plan.form.inner
    pruned = replace(plan.form, owners=np.arange(5).repeat(sizes), temperature=temperature)
    folded = (
        Mixture(Scaled(form, 1 / temperature), sizes, plan.bias / temperature)
        for form in (inner, pruned)
    )
    dense, quick = (backend.pack(Plan(f, plan.centre, np.zeros(5), costs=costs)) for f in folded)
    X = hostile_rows(generator, plan, roots, backend.pack(replace(plan, form=inner)))
    for epilogue in (Epilogue.LABELS, Epilogue.CLASSIFY, Epilogue.TOP_K):
        found, expected = (answer(scorer, epilogue, X, 5) for scorer in (quick, dense))
        assert found[2] == expected[2]
        np.testing.assert_array_equal(found[0], expected[0])
        np.testing.assert_allclose(found[1], expected[1], rtol=1e-15, atol=1e-15)


def test_classes_are_really_dropped():
    # A plan that differs from what its form was told shows which classes were scored.
    generator = np.random.default_rng(0)
    plan, _ = gaussians(generator, 3, 64)
    X = np.repeat(plan.form.inner.means[:1], 1000, axis=0)
    scorer = get_backend("native").pack(replace(plan, bias=np.array([1e9, 0, 0])))
    assert (answer(scorer, Epilogue.LABELS, X, 3, n_jobs=1)[0] == 0).all()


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


def prunes(model):
    return isinstance(model._current().density.plan(Need.DENSITY, False).form, Pruned)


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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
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
