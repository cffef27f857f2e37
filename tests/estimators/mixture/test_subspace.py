"""Mixtures in a subspace: their directions, their warp, the whole row's density, and tuning."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import linalg, special, stats
from sklearn.metrics import log_loss

import gaussbayes
from gaussbayes import GaussianMixtureClassifier as Mixture
from gaussbayes._stats import tuning

EVERYTHING = {"n_components": 2, "subspace": 3, "warp": True, "tune": True}


def rows(n, d=6, seed=0):
    """Three classes that differ in two hidden directions, in columns of any unit."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    y, hidden = rng.permutation(n) % 3, rng.normal(size=(n, d))
    hidden[:, :2] = hidden[:, :2] * (0.6 + 0.3 * y[:, None]) + 2.5 * np.eye(3, 2)[y]
    mixing = np.eye(d) + fixed.normal(0, 0.3, (d, d))
    return hidden @ mixing * 10 ** fixed.uniform(-1, 1, d) + 5, y


@pytest.mark.parametrize(("s", "target"), [(0, "diagonal"), (0.3, "diagonal"), (1, "spherical")])
def test_the_density_is_the_textbook_one_of_the_whole_row(backend, s, target):
    (X, y), (new, _) = rows(600), rows(30, seed=1)
    pooled = np.mean([np.cov(X[y == k].T, bias=True) for k in range(3)], axis=0)
    aim = np.diag(np.diag(pooled)) if target == "diagonal" else np.eye(6)
    values, V = linalg.eigh(np.cov(X.T, bias=True), (1 - s) * pooled + s * aim)
    Z, Z_new = ((each - X.mean(axis=0)) @ V for each in (X, new))
    laws = [(Z[y == k, 4:].mean(axis=0), np.cov(Z[y == k, 4:].T, bias=True)) for k in range(3)]
    rest = stats.norm(0, np.sqrt(values[:4])).logpdf(Z_new[:, :4]).sum(axis=1)
    joint = np.array([stats.multivariate_normal(*law).logpdf(Z_new[:, 4:]) for law in laws])
    joint = (joint + rest + np.log(abs(linalg.det(V)) / 3)).T
    near = [np.sum((Z_new[:, 4:] - m) @ linalg.inv(S) * (Z_new[:, 4:] - m), 1) for m, S in laws]
    distances = (near + np.sum(Z_new[:, :4] ** 2 / values[:4], axis=1)).T

    model = Mixture(1, pooling=0, subspace=2, subspace_shrinkage=s, shrinkage_target=target)
    model.set_params(backend=backend).fit(X, y)
    assert_allclose(model.predict_joint_log_proba(new), joint, rtol=1e-4)
    assert_allclose(model.predict_proba(new), special.softmax(joint, axis=1), atol=1e-4)
    assert_allclose(model.mahalanobis(new), distances, rtol=1e-4)
    to_all = np.sum(Z_new**2 / values, axis=1, keepdims=True)
    assert_allclose(model.mahalanobis(new, relative=True), distances - to_all, atol=1e-3)
    found = model.classify(new)
    assert_allclose(found.mahalanobis, distances[np.arange(30), found.label], rtol=1e-4)
    assert_allclose(found.log_density, special.logsumexp(joint, axis=1), rtol=1e-4)
    whole = map(stats.multivariate_normal, model.means_, model.covs_)
    assert_allclose([law.logpdf(new) - np.log(3) for law in whole], joint.T, rtol=1e-4)


def test_a_warped_density_integrates_to_one_and_its_samples_follow_it(backend):
    X, y = rows(900, 2)
    X = np.exp((X - X.mean(axis=0)) / X.std(axis=0) / 2)
    model = Mixture(2, subspace=1, warp=True, backend=backend).fit(X, y)
    drawn, labels = model.sample(20_000, 0)
    edges = np.quantile(model.sample(20_000, 1)[0], np.linspace(0, 1, 301), axis=0)
    grid = np.stack(np.meshgrid(*((edges[1:] + edges[:-1]) / 2).T), axis=2).reshape(-1, 2)
    masses = np.exp(model.score_samples(grid)) * np.outer(*np.diff(edges, axis=0).T[::-1]).ravel()
    assert masses.sum() == pytest.approx(1, abs=0.02)
    for corner in [0.7, 1.2], [1.5, 0.9]:
        expected = masses[(grid < corner).all(axis=1)].sum()
        assert (drawn < corner).all(axis=1).mean() == pytest.approx(expected, abs=0.02)
    assert model.score(drawn, labels) == pytest.approx(model.score(X, y), abs=0.05)


def test_the_warp_takes_quantiles_to_their_mid_ranks_and_never_stands_still():
    X, y = rows(500, 3)
    X[:, 1], X[:, 2] = np.maximum(X[:, 1], np.quantile(X[:, 1], 0.7)), 4
    warp = Mixture(warp=True).fit(X, y)._current().subspace.warp
    ranks = (stats.rankdata(X, axis=0) - 0.5) / 500
    on_knots = (X[:, :, None] == warp.knots).any(axis=2)
    assert_allclose(warp(X)[on_knots], ranks[on_knots])
    assert np.abs(warp(X) - ranks)[:, 0].max() < 1 / 16
    assert (np.diff(warp(np.linspace(-99, 99, 999)[:, None] * [1, 1, 1]), axis=0) > 0).all()


def test_an_outlier_in_a_direction_that_was_left_out_is_rejected(backend):
    X, y = rows(4000)
    X = np.c_[X, np.random.default_rng(1).normal(size=len(X))]
    model = Mixture(**EVERYTHING, backend=backend).fit(X[:600], y[:600])
    model.calibrate(X[600:2000], y[600:2000])
    assert np.mean(~model.classify(X[2000:], 0.05).accepted) == pytest.approx(0.05, abs=0.02)
    assert not model.classify(X[2000:] + 40 * np.eye(7)[6], 0.05).accepted.any()


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_is_that_of_the_loss_by_finite_differences(seed):
    rng, sizes, q = np.random.default_rng(seed), np.array([2, 1, 3]), 3
    X, codes, noise = rng.normal(size=(9, 5)), rng.integers(0, 3, 9), rng.normal(0, 0.3, (q, 9))
    constants, owners = rng.normal(size=6), np.repeat(range(3), sizes)
    at = tuning.Tuning(*(rng.normal(0, 0.6, shape) for shape in [(q, 5), (6, q), 6, (6, q, q)]))
    at = at._replace(whiteners=np.tril(at.whiteners))

    def loss(projection, means, biases, whiteners):
        offsets = (X @ projection.T + noise.T)[:, None] - means
        distances = np.square(np.einsum("cij,ncj->nci", np.tril(whiteners), offsets)).sum(axis=2)
        joint = constants + biases - (tuning.DF + q) / 2 * np.log1p(distances / tuning.DF)
        logits = np.array([special.logsumexp(joint[:, owners == k], axis=1) for k in range(3)]).T
        logits = logits / tuning.temperature_for(q) - np.eye(3)[codes]
        return -special.log_softmax(logits, axis=1)[np.arange(9), codes].mean()

    found = tuning.LogLoss(sizes, constants).gradient(at, X, codes, noise, True)
    for name, values in at._asdict().items():
        steps = 1e-6 * np.eye(values.size).reshape(-1, *values.shape)
        ends = [[loss(*at._replace(**{name: values + h})) for h in (s, -s)] for s in steps]
        assert_allclose(getattr(found, name).ravel(), np.diff(ends)[:, 0] / -2e-6, atol=1e-6)


@pytest.mark.parametrize("structure", [{}, {"shared_cov": True}, {"diagonal": True}])
def test_tuning_mends_the_labels_and_leaves_the_distances(structure):
    (X, y), (new, truth) = rows(3000), rows(2000, seed=1)
    arguments = {"subspace": 2, "subspace_shrinkage": 1, "shrinkage_target": "spherical"}
    plain, tuned = (Mixture(1, tune=t, **arguments, **structure).fit(X, y) for t in (False, True))
    assert tuned.score(new, truth) > max(plain.score(new, truth) + 0.05, 0.85)
    assert log_loss(truth, tuned.predict_proba(new)) < 0.4
    assert_array_equal(tuned.mahalanobis(new), plain.mahalanobis(new))
    joint = tuned.predict_joint_log_proba(new)
    assert_allclose(special.logsumexp(joint, axis=1), tuned.score_samples(new))
    assert_allclose(special.softmax(joint / tuned.temperature_, axis=1), tuned.predict_proba(new))
    shifted = np.r_[new[truth == 0], new[truth == 1][:200]]
    shares = tuned.calibrate(*rows(2000, seed=2)).estimate_priors(shifted)
    assert_allclose(shares, [667 / 867, 200 / 867, 0], atol=0.05)


def test_threads_back_ends_units_and_constant_columns_change_nothing():
    X, y = rows(300)
    expected = Mixture(**EVERYTHING, n_jobs=1).fit(X, y).predict_proba(X)
    assert_array_equal(Mixture(**EVERYTHING, n_jobs=3).fit(X, y).predict_proba(X), expected)
    moved = pd.DataFrame((X + 300) * 10.0 ** np.arange(-60, 60, 20))
    model = Mixture(**EVERYTHING, backend="numpy").fit(moved, y)
    assert_allclose(model.predict_proba(moved), expected, atol=1e-3)
    padded, untuned = np.c_[np.full(300, 0.1), X], EVERYTHING | {"tune": False}
    found, expected = (Mixture(**untuned).fit(A, y).score_samples(A) for A in (padded, X))
    assert_allclose(found, expected, rtol=1e-9)


def test_weights_count_as_repetitions_and_priors_and_costs_hold(backend):
    (X, y), times = rows(200), np.random.default_rng(0).integers(0, 4, 200)
    arguments = EVERYTHING | {"tune": False, "backend": backend}
    repeated = Mixture(**arguments).fit(X.repeat(times, axis=0), y.repeat(times))
    weighted = Mixture(**arguments).fit(X, y, times)
    assert_allclose(weighted.score_samples(X), repeated.score_samples(X), rtol=1e-7)

    costs = [[0, 1, 1], [9, 0, 1], [1, 1, 0]]
    model = Mixture(**EVERYTHING, priors=[0.5, 0.5, 0], costs=costs, backend=backend)
    probabilities = model.fit(np.where(times[:, None], X, 1e9), y, times).predict_proba(X)
    assert not probabilities[:, 2].any()
    assert_array_equal(model.predict(X), (probabilities @ costs).argmin(axis=1))
    assert model.refit(priors=None, costs=None).score(X, y) > 0.75


def test_float32_rows_get_the_labels_of_float64(engine):
    model, new = Mixture(**EVERYTHING).fit(*rows(300)), rows(5000, seed=1)[0].astype(np.float32)
    exact = model.predict_proba(new.astype(np.float64))
    assert_array_equal(model.predict(new), exact.argmax(axis=1))
    assert_allclose(model.predict_proba(new), exact, atol=1e-3)


ODD = {
    "constant": lambda X, y: 0 * X,
    "copied": lambda X, y: np.c_[X, X, X.sum(axis=1)],
    "one column": lambda X, y: X[:, :1],
    "wide": lambda X, y: np.random.default_rng(0).normal(y[:, None], 1, (60, 90)),
    "a column of the labels": lambda X, y: np.c_[X, y],
    "one remote row": lambda X, y: np.r_[X[1:], [[1e100] * 6]],
    "flags": lambda X, y: X > 5,
}


@pytest.mark.parametrize("warp", [False, True])
@pytest.mark.parametrize("change", ODD.values(), ids=ODD)
def test_odd_rows_give_a_valid_model(change, warp):
    X, y = rows(60)
    X = change(X, y)
    model = Mixture(2, warp=warp, tune=True).fit(X, y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(np.c_[model.score_samples(X), model.sample(60, 0)[0]]).all()


def test_files_and_pickles_hold_all_of_it(tmp_path):
    X, y = rows(300)
    model = Mixture(**EVERYTHING).fit(X, y).calibrate(*rows(300, seed=1))
    expected = tuple(model.classify(X, 0.1))
    model.save(path := tmp_path / "tuned.model")
    for stored in (
        gaussbayes.load(path),
        gaussbayes.load_model(path),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_equal(tuple(stored.classify(X, 0.1)), expected)


def test_a_gap_is_refused_with_a_way_on(backend):
    X, y = rows(90)
    model = Mixture(subspace=2, backend=backend).fit(X, y)
    X[4, 3] = np.nan
    for call in model.predict, model.score_samples, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match=r"NaN at row 4, column 3. .* needs whole rows"):
            call(X)


@pytest.mark.parametrize("warp", [False, True])
def test_the_summary_is_in_the_units_of_the_columns(warp):
    X, y = rows(300)
    summary = Mixture(2, subspace=2, warp=warp).fit(X, y).summary()
    assert_allclose(summary.means, [X[y == k].mean(axis=0) for k in range(3)])
    assert "in 2 directions" in str(summary)
    assert summary.separability.shape == (3, 3)
    if not warp:
        within = sum(np.cov(X[y == k].T, bias=True) for k in range(3)) / 3
        expected = linalg.det(within) / linalg.det(np.cov(X.T, bias=True))
        assert summary.wilks.statistic == pytest.approx(expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-3)])
def test_an_onnx_graph_gives_the_same_answers(dtype, tolerance):
    runtime = pytest.importorskip("onnxruntime")
    (X, y), new = rows(300), (3 * rows(200, seed=1)[0] - 10).astype(dtype)
    X[:, 2] = X[:, 2].clip(min=5)
    model = Mixture(**EVERYTHING).fit(X, y)
    session = runtime.InferenceSession(gaussbayes.to_onnx(model, dtype=dtype).SerializeToString())
    labels, probabilities = session.run(None, {"X": new})
    assert_allclose(probabilities, model.predict_proba(new.astype(float)), atol=tolerance)
    assert_array_equal(labels, model.predict(new))
    new[0, 3] = np.nan
    assert np.isnan(session.run(None, {"X": new})[1][0]).all()


def test_a_plot_marks_the_components_among_the_rows():
    figure = pytest.importorskip("matplotlib.figure")
    X, y = rows(300, 2)
    model = Mixture(1, subspace=1, warp=True).fit(X, y)
    ax = gaussbayes.plot.decision_regions(model, X, y, ax=figure.Figure().subplots())
    marks = [line.get_xydata()[0] for line in ax.lines if line.get_marker() == "+"]
    assert_allclose(marks, model.means_)
    assert ((X.min(axis=0) < model.means_) & (model.means_ < X.max(axis=0))).all()
