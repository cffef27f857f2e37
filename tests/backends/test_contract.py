"""The same answers as the oracle, from NumPy and from every target that the CPU has."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaussbayes import GaussianBayesClassifier
from gaussbayes._engine.backend import Sample
from oracle import Oracle
from support import STRUCTURES, blobs

pytestmark = pytest.mark.usefixtures("engine")
each_structure = pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)

# Past two of the widest tiles, which have 24 rows of float64 or 48 of float32.
PAST_TWO_TILES = 67
PAST_TWO_SINGLE_TILES = 131


def assert_scores_match(model, oracle, X):
    joint = oracle.log_joint(X)
    assert_allclose(model.predict_joint_log_proba(X), joint, rtol=1e-9)
    assert_allclose(model.predict_proba(X), oracle.proba(X), rtol=1e-9, atol=1e-300)
    assert_array_equal(model.predict(X), oracle.classes[joint.argmax(axis=1)])


@each_structure
def test_every_number_of_features(structure):
    for d in range(1, PAST_TWO_TILES):
        X, y = blobs(3 * d + 10, d, classes=2 + d % 5, seed=d)
        model, oracle = GaussianBayesClassifier(**structure).fit(X, y), Oracle(X, y, **structure)
        assert_allclose(model.means_, oracle.means, rtol=1e-9, atol=1e-14)
        assert_allclose(model.covs_, oracle.covs, rtol=1e-9, atol=1e-14)
        assert_scores_match(model, oracle, X[:37])
        assert_scores_match(model, oracle, X[:2])


@each_structure
@pytest.mark.parametrize("d", [1, 7])
def test_every_number_of_rows(structure, d):
    X, y = blobs(50, d)
    model, oracle = GaussianBayesClassifier(**structure).fit(X, y), Oracle(X, y, **structure)
    joint, proba, single = oracle.log_joint(X), oracle.proba(X), X.astype(np.float32)
    for n in range(1, PAST_TWO_SINGLE_TILES):
        assert_allclose(model.predict_joint_log_proba(X[:n]), joint[:n], rtol=1e-9)
        assert_allclose(model.predict_proba(X[:n]), proba[:n], rtol=1e-9)
        assert_array_equal(model.predict(X[:n]), joint[:n].argmax(axis=1))
        assert_allclose(model.predict_proba(single[:n]), proba[:n], atol=1e-5)


@each_structure
def test_every_number_of_classes(structure):
    for K in [*range(1, 28), 130]:
        X, y = blobs(20, 5, classes=K, seed=K)
        model, oracle = GaussianBayesClassifier(**structure).fit(X, y), Oracle(X, y, **structure)
        assert_scores_match(model, oracle, X[:40])
        assert_scores_match(model, oracle, X[:1])


@pytest.mark.parametrize(
    ("structure", "d", "K"), [("naive", 700, 90), ("shared", 450, 90), ("full", 301, 3)]
)
def test_models_that_take_several_spans_and_runs(structure, d, K):
    rng = np.random.default_rng(0)
    y = np.arange(3000) % K
    X = rng.standard_normal((3000, d)) + rng.normal(0, 0.05, (K, d))[y]
    model = GaussianBayesClassifier(pooling=0, **STRUCTURES[structure]).fit(X, y)
    # One class at a time, which is far quicker than the oracle at this size.
    for k in (0, K // 2, K - 1):
        rows = X - model.means_[y] if structure == "shared" else X[y == k]
        cov = np.cov(rows.T, bias=True)
        cov = np.diag(np.diag(cov)) if structure == "naive" else cov + np.diag(model.ridge_)
        offsets = X[:150] - X[y == k].mean(axis=0)
        expected = (offsets * np.linalg.solve(cov, offsets.T).T).sum(axis=1)
        assert_allclose(model.mahalanobis(X[:150])[:, k], expected, rtol=1e-9)
        assert_allclose(model.mahalanobis(X[:3])[:, k], expected[:3], rtol=1e-9)
    joint = model.predict_joint_log_proba(X[:150])
    odds = np.exp(joint - joint.max(axis=1, keepdims=True))
    proba = odds / odds.sum(axis=1, keepdims=True)
    assert_allclose(np.exp(model.predict_log_proba(X[:150])), proba, rtol=1e-9, atol=1e-300)
    found = model.predict_proba(X[:150])
    is_dropped = (found == 0) & (proba < 2.0**-54 / K)  # Together they cannot change a sum of 1.
    assert_allclose(found[~is_dropped], proba[~is_dropped], rtol=1e-9, atol=1e-300)
    assert_allclose(model.predict_proba(X[:150].astype(np.float32)), proba, atol=1e-3)


@each_structure
def test_every_epilogue(structure):
    X, y = blobs(40, 6, classes=5)
    costs = np.random.default_rng(1).uniform(1, 9, (5, 5)) * (1 - np.eye(5))
    model = GaussianBayesClassifier(costs=costs, **structure).fit(X, y)
    oracle = Oracle(X, y, **structure)
    proba, rows = oracle.proba(X), np.arange(len(X))
    cheapest = (proba @ costs).argmin(axis=1)
    assert (cheapest != proba.argmax(axis=1)).any()

    assert_array_equal(model.predict(X), cheapest)
    assert_allclose(model.predict_log_proba(X), oracle.log_proba(X), rtol=1e-9, atol=1e-14)
    assert_allclose(model.score_samples(X), oracle.log_density(X), rtol=1e-9)
    assert_allclose(model.mahalanobis(X), oracle.mahalanobis(X), rtol=1e-9)
    result = model.classify(X)
    assert_array_equal(result.label, cheapest)
    assert_allclose(result.probability, proba[rows, cheapest], rtol=1e-9)
    assert_allclose(result.mahalanobis, oracle.mahalanobis(X)[rows, cheapest], rtol=1e-9)
    assert_allclose(result.log_density, oracle.log_density(X), rtol=1e-9)
    for k in range(1, 6):
        labels, top = model.predict_top_k(X, k)
        assert_array_equal(labels, np.argsort(-proba, axis=1)[:, :k])
        assert_allclose(top, -np.sort(-proba, axis=1)[:, :k], rtol=1e-9)


@each_structure
def test_ties_go_to_the_first_class(structure):
    X, _ = blobs(10)
    model = GaussianBayesClassifier(**structure).fit(np.tile(X, (3, 1)), np.repeat([7, 8, 9], 30))
    assert set(model.predict(X)) == {7}
    assert_array_equal(model.predict_top_k(X, 3)[0], np.tile([7, 8, 9], (30, 1)))


def test_the_likeliest_class_keeps_a_tiny_log_probability():
    model = GaussianBayesClassifier.from_parameters([[-1.0], [1.0]], [[1.0]])
    x = np.linspace(0, 300, 400)
    expected = np.column_stack([-np.logaddexp(0, 2 * x), -np.logaddexp(0, -2 * x)])
    assert_allclose(model.predict_log_proba(x[:, None]), expected, rtol=1e-12)


@pytest.mark.parametrize("kind", ["diagonal", "pooled", "full"])
@pytest.mark.parametrize("weighted", [False, True])
def test_moments_of_every_number_of_rows(engine, kind, weighted):
    rng = np.random.default_rng(2)
    for n, d in [*((n, 5) for n in range(1, 2 * 64 + 4)), (9000, 3), (7000, 70)]:
        X, codes = rng.normal(3, 1, (n, d)), rng.integers(-1, 3, n).astype(np.int32)
        X[codes < 0] = np.nan
        w = rng.uniform(0, 2, n) if weighted else np.ones(n)
        weights, means, scatter = engine.moments(Sample(X, codes, w if weighted else None, 3), kind)
        expected = np.zeros((3, d, d))
        for k in np.unique(codes[codes >= 0]):
            rows, shares = X[codes == k], w[codes == k]
            assert_allclose(weights[k], shares.sum(), rtol=1e-12)
            assert_allclose(means[k], np.average(rows, axis=0, weights=shares), rtol=1e-12)
            expected[k] = np.cov(rows.T, aweights=shares, bias=True) * shares.sum()
        if kind != "full":
            expected = expected.sum(0)[None] if kind == "pooled" else expected.diagonal(0, 1, 2)
        assert_allclose(scatter, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("kind", ["diagonal", "pooled", "full"])
def test_moments_when_the_first_rows_are_remote(engine, kind):
    X = np.random.default_rng(3).standard_normal((5000, 2))
    X[:20] += 1e7
    w = np.where(np.arange(5000) < 20, 1e-16, 1.0)
    scatter = engine.moments(Sample(X, np.zeros(5000, np.int32), w, 1), kind)[2][0]
    expected = np.cov(X.T, aweights=w, bias=True) * w.sum()
    assert_allclose(scatter, np.diag(expected) if kind == "diagonal" else expected, rtol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
def test_column_moments_skip_gaps(engine, weighted):
    rng = np.random.default_rng(6)
    for n, d in [(1, 1), (7, 3), *((90, d) for d in (7, 8, 9, 17)), (30_000, 11)]:
        X, codes = rng.normal(1e6, 1, (n, d)), rng.integers(-1, 3, n).astype(np.int32)
        X[rng.random((n, d)) < rng.random(d)] = np.nan
        X[codes < 0] = np.inf
        w = rng.uniform(-0.5, 2, n).clip(min=0) if weighted else np.ones(n)
        found = engine.column_moments(Sample(X, codes, w if weighted else None, 4))
        for k, j in np.ndindex(4, d):
            seen = (codes == k) & (w > 0) & ~np.isnan(X[:, j])
            cells, shares = X[seen, j], w[seen]
            mean = np.average(cells, weights=shares) if seen.any() else 0
            assert_allclose(found[:3, k, j], [shares.sum(), seen.sum(), mean], rtol=1e-12)
            assert_allclose(found[3, k, j], shares @ (cells - mean) ** 2, rtol=1e-9, atol=1e-15)


def test_column_moments_of_columns_that_start_with_gaps(engine):
    rng = np.random.default_rng(7)
    X, w = np.c_[np.full(4000, 0.1), rng.normal(1e9, 1, 4000)], rng.uniform(0.5, 2, 4000)
    X[:100] = np.nan
    means, scatter = engine.column_moments(Sample(X, np.zeros(4000, np.int32), w, 1))[2:, 0]
    assert (means[0], scatter[0]) == (0.1, 0)
    expected = np.cov(X[100:, 1] - 1e9, aweights=w[100:], bias=True) * w[100:].sum()
    assert_allclose(scatter[1], expected, rtol=1e-11)


@pytest.mark.parametrize("d", [1, 2, 95, 96, 97, 128, 129, 300])
def test_cholesky_inverse(engine, d):
    root = np.random.default_rng(d).standard_normal((3, d, 2 * d))
    matrices = root @ root.swapaxes(1, 2)
    matrices[1, -1, -1], matrices[2, -1, -1] = -1, np.nan
    inverses = engine.invert_cholesky(matrices)
    assert_allclose(inverses[0], np.linalg.inv(np.linalg.cholesky(matrices[0])), atol=1e-12)
    assert_allclose(engine.invert_cholesky(matrices[:1])[0], inverses[0], rtol=0, atol=0)
    assert np.isnan(inverses[1:]).all()


def test_a_product_has_the_same_bits_wherever_it_lies(engine):
    rng, kept = np.random.default_rng(5), []
    for rows, inner, cols in [(5, 5, 5), (1, 9, 7), (7, 9, 1), (40, 33, 21)]:
        left, right = rng.standard_normal((rows, inner)), rng.standard_normal((inner, cols))
        kept += [engine.multiply(left.copy(), right.copy()) for _ in range(16)]
        assert_allclose(kept[-1], np.einsum("ij,jk", left, right), atol=1e-13)
        assert engine.name == "numpy" or len({product.tobytes() for product in kept[-16:]}) == 1


@pytest.mark.parametrize("dtype", ["i1", "i2", "u4", "i8", "f8", "U1", "U7", "S3", "O", "M8[D]"])
def test_encode(engine, dtype):
    numbers = np.random.default_rng(4).integers(0, 3000, 20_000)
    items = (numbers.astype(str) if dtype == "O" else numbers).astype(dtype)[::-1]
    distinct, codes = engine.encode(items)
    assert_array_equal(distinct, np.unique(items))
    assert_array_equal(distinct[codes], items)
