"""The report of a fitted model, and forgetting classes."""

import dataclasses
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import gaussbayes
from gaussbayes import GaussianBayesClassifier, GaussianMixtureClassifier
from support import STRUCTURES, blobs

IRIS = load_iris(as_frame=True)
FLOWERS, SPECIES = IRIS.data, IRIS.target_names[IRIS.target]


def summary_of(X, y, sample_weight=None, **arguments):
    return GaussianBayesClassifier(**arguments).fit(X, y, sample_weight).summary()


@pytest.mark.parametrize("kind", [GaussianBayesClassifier, GaussianMixtureClassifier])
def test_iris_has_the_published_figures(backend, kind):
    summary = kind(backend=backend).fit(FLOWERS, SPECIES).summary()
    assert round(summary.wilks.statistic, 6) == 0.023439 and summary.wilks.df == (8, 288)
    assert (round(summary.box_m.statistic, 2), summary.box_m.df) == (140.94, 20)
    assert_allclose(summary.box_m.p_value, stats.chi2.sf(140.943, 20), rtol=1e-3)
    assert_allclose(summary.wilks.p_value, stats.f.sf(199.1453, 8, 288), rtol=1e-3)
    assert_allclose(summary.means, FLOWERS.groupby(SPECIES).mean())
    for words in "0.023439", "140.94 on 20 df", "petal width (cm)", "versicolor  virginica":
        assert words in str(summary)


def test_one_feature_gives_the_analysis_of_variance_and_the_overlap_of_densities():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 60, 90])
    x = rng.normal(size=190) * (1 + y / 5) + y / 4
    groups = [x[y == k] for k in range(3)]
    summary = summary_of(x[:, None], y, diagonal=True, ridge=0)
    assert_allclose(summary.wilks.p_value, stats.f_oneway(*groups).pvalue)
    assert_allclose(summary.box_m.statistic, stats.bartlett(*groups).statistic, rtol=1e-3)
    f, _, g = (stats.norm(each.mean(), each.std()).pdf for each in groups)
    distance = integrate.quad(lambda t: (f(t) ** 0.5 - g(t) ** 0.5) ** 2, -20, 20)[0]
    assert_allclose(summary.separability[[0, 2], [2, 0]], distance)


@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
def test_separability_is_that_of_the_densities_in_use(structure):
    X, y = blobs(d=2)
    model = GaussianBayesClassifier(**structure).fit(X / 3 + 1, y)
    axis = np.linspace(-9, 11, 300)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    roots = np.sqrt(np.exp(model.predict_joint_log_proba(grid)) / model.priors_)
    expected = np.square(roots[:, :, None] - roots[:, None]).sum(axis=0) * (axis[1] - axis[0]) ** 2
    assert_allclose(model.summary().separability, expected, atol=1e-6)


def test_the_p_values_are_uniform_if_the_classes_are_alike():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [25, 30, 40, 50])
    summaries = [summary_of(rng.normal(size=(145, 3)), y) for _ in range(200)]
    for test in "wilks", "box_m":
        assert stats.kstest([getattr(s, test).p_value for s in summaries], "uniform").pvalue > 0.01


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(-30, 30))
def test_units_offsets_batches_and_repetitions_change_nothing(seed, power):
    X, y = blobs(rows=30, seed=seed)
    times = np.random.default_rng(seed).integers(1, 4, 90)
    expected = summary_of(X.repeat(times, axis=0), y.repeat(times), ridge=0)
    model, moved = GaussianBayesClassifier(ridge=0), (X + 1e3) * [10.0**power, 1, 1e-3, 7]
    for rows in np.array_split(np.arange(90), 4):
        model.partial_fit(moved[rows], y[rows], sample_weight=times[rows])
    for test in "wilks", "box_m":
        assert_allclose(getattr(model.summary(), test)[0], getattr(expected, test)[0], rtol=1e-7)
    assert_allclose(model.summary().separability, expected.separability, rtol=1e-7)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_is_not_defined_says_why():
    X, y = blobs()
    holed, flat = X.copy(), np.where((y == 0)[:, None] & [True, False, False, False], 0.1, X)
    holed[0, 0] = np.nan
    given = GaussianBayesClassifier.from_parameters([[0], [2]], [[1]])
    for summary, has_wilks, reason in [
        (summary_of(np.c_[X, X[:, 0] + X[:, 1]], y), False, "singular"),
        (summary_of(np.c_[X, np.ones(300)], y), False, "singular"),
        (summary_of(*blobs(rows=3, d=20)), False, "too few"),
        (summary_of(*blobs(rows=4)), True, "too few"),
        (summary_of(flat, y), True, "singular"),
        (summary_of(X, y, shared_cov=True), True, "pooled"),
        (summary_of(X, y, diagonal=True), False, "correlations"),
        (summary_of(X, y, np.full(300, 1 / 300)), False, "weights"),
        (summary_of(holed, y, missing="em"), False, "gaps"),
        (summary_of(X, 0 * y), False, "one class"),
        (given.summary(), False, "given"),
    ]:
        assert (summary.wilks is not None, summary.box_m) == (has_wilks, None)
        assert "not defined" in str(summary) and reason in " ".join(str(summary).split())
    assert given.summary().counts is None
    assert_allclose(given.summary().separability[0, 1], 2 - 2 * np.exp(-0.5))
    scarce = summary_of(*blobs(rows=24, d=20))
    assert scarce.box_m.p_value is None and "too few rows for a p-value" in str(scarce)


def test_a_class_without_rows_takes_no_part():
    X, y = blobs()
    summary = GaussianBayesClassifier().partial_fit(X, y, classes=[0, 1, 2, 3]).summary()
    assert summary.box_m == summary_of(X, y).box_m and np.isnan(summary.separability[3]).all()
    assert len(str(summary).split("Distance\n")[1].splitlines()) == 3


def test_the_fisher_coefficients():
    model = GaussianBayesClassifier(shared_cov=True, ridge=0).fit(FLOWERS, SPECIES)
    peer = LinearDiscriminantAnalysis(solver="eigen").fit(FLOWERS, SPECIES)
    assert_allclose(abs(model.scalings_), abs(peer.scalings_[:, :2]))
    assert_allclose(model.transform(FLOWERS), (FLOWERS - FLOWERS.mean()) @ model.scalings_)
    assert_array_equal(model.summary().scalings, model.scalings_)
    assert "LD1 (99.1%)" in str(model.summary())
    assert not hasattr(GaussianBayesClassifier().fit(FLOWERS, SPECIES), "scalings_")


@pytest.mark.parametrize("name", [n for n in gaussbayes.__all__ if n.endswith(("NB", "is", "er"))])
def test_a_saved_model_has_the_summary_of_its_estimator(name, tmp_path):
    model = getattr(gaussbayes, name)().fit((10 * FLOWERS).round(), SPECIES)
    model.save(tmp_path / "model")
    summary = gaussbayes.load_model(tmp_path / "model").summary()
    assert str(summary) == str(model.summary()) == str(pickle.loads(pickle.dumps(summary)))
    assert_allclose(summary.priors, 1 / 3)
    with pytest.raises(dataclasses.FrozenInstanceError):
        summary.priors = None
    with pytest.raises(ValueError, match="read-only"):
        summary.priors[0] = 1


def test_the_search_describes_its_winner():
    search = gaussbayes.GaussianBayesClassifierCV(n_components=1).fit(FLOWERS, SPECIES)
    assert str(search.summary()) == str(search.best_estimator_.summary())


@pytest.mark.parametrize("shared_cov", [False, True])
def test_a_large_model_fits_on_a_screen(shared_cov):
    rng, y = np.random.default_rng(0), np.arange(6000) % 150
    means = rng.normal(size=(150, 120))
    means[77] = means[140] + 0.01
    names = np.array([f"{'a long name ' * 5}{k}" for k in range(150)])
    rows = rng.normal(size=(6000, 120)) + means[y]
    lines = str(summary_of(rows, names[y], shared_cov=shared_cov, pooling=0.9)).splitlines()
    assert len(lines) <= 45 and max(map(len, lines)) <= 80
    closest = lines[1 + next(i for i, line in enumerate(lines) if line.endswith("Distance"))]
    assert "name 140 " in closest and "name 77 " in closest


def test_names_stay_text():
    X, y = blobs(d=2)
    labels, columns = ["<b>x</b>", "a&amp;b", "$5 to $9"], ["</table>", "two\nlines"]
    summary = summary_of(pd.DataFrame(X, columns=columns), np.array(labels)[y])
    texts, parser = [], HTMLParser()
    parser.handle_data = texts.append
    parser.feed(summary._repr_html_())
    for name in *labels, "</table>", "two\\nlines":
        assert name in texts and name in str(summary)


COSTS = np.array([[0, 1, 2, 3], [4, 0, 5, 6], [7, 8, 0, 9], [1, 2, 3, 0]])
LEFT = {"priors": [0.125, 0.375, 0.5], "costs": COSTS[np.ix_([0, 2, 3], [0, 2, 3])]}


@pytest.mark.filterwarnings("ignore:.*rows have missing values")
@pytest.mark.parametrize("priors", [[0.1, 0.2, 0.3, 0.4], dict(enumerate([0.1, 0.2, 0.3, 0.4]))])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"pooling": 0.3},
        {"shared_cov": True, "diagonal": True},
        {"diagonal": True, "missing": "em"},
        {"missing": "marginalize"},
    ],
    ids=str,
)
def test_dropping_a_class_gives_the_fit_without_its_rows(backend, arguments, priors, tmp_path):
    X, y = blobs(classes=4)
    X[::19, 0] = np.nan if "missing" in arguments else 0
    first, rest = np.arange(400) < 250, y != 1
    model = GaussianBayesClassifier(**arguments, priors=priors, costs=COSTS, backend=backend)
    model.fit(X[first], y[first]).save(tmp_path / "model")
    for each in model, gaussbayes.load(tmp_path / "model"):
        assert each.drop_classes([1]) is each and each.classes_.tolist() == [0, 2, 3]
        for rows in first & rest, rest:
            expected = GaussianBayesClassifier(**arguments, **LEFT).fit(X[rows], y[rows])
            assert_allclose(each.predict_proba(X), expected.predict_proba(X), atol=1e-10)
            assert_array_equal(each.predict(X), expected.predict(X))
            each.partial_fit(X[rest & ~first], y[rest & ~first])
        each.fit(X[rest], y[rest])  # Its arguments suit the classes that are left.


@pytest.mark.parametrize("unbiased", [False, True])
def test_a_pooled_covariance_stays_as_it_was(unbiased):
    model = GaussianBayesClassifier(shared_cov=True, unbiased=unbiased).fit(FLOWERS, SPECIES)
    before = model.predict_proba(FLOWERS[50:])[:, 1:]
    model.drop_classes("setosa")
    assert_allclose(model.predict_proba(FLOWERS[50:]), before / before.sum(axis=1, keepdims=True))
    assert model.class_count_.tolist() == [50, 50]
    model.partial_fit(FLOWERS[:50], SPECIES[:50])
    assert_allclose(model.means_, FLOWERS.groupby(SPECIES).mean())


def test_ledoit_wolf_follows_a_drop():
    X, y = blobs()
    model = GaussianBayesClassifier(shrinkage="ledoit_wolf").fit(X, y)
    expected = GaussianBayesClassifier(shrinkage="ledoit_wolf").fit(X[y > 0], y[y > 0])
    assert_allclose(model.drop_classes({0}).predict_proba(X), expected.predict_proba(X))


def test_a_drop_keeps_the_calibrated_odds_of_the_other_classes():
    X, y = blobs(rows=300)
    model = GaussianBayesClassifier(pooling=0).fit(X[:300], y[:300]).calibrate(X[300:], y[300:])
    odds, temperature = np.diff(model.predict_log_proba(X)[:, 1:]), model.temperature_
    assert model.drop_classes(0).temperature_ == temperature != 1
    assert_allclose(np.diff(model.predict_log_proba(X)), odds, atol=1e-2)  # The ridge moves.
    assert_allclose(model.estimate_priors(X[y > 0]), 0.5, atol=0.05)
    assert model.classify(X[y > 0], 0.05).accepted.mean() > 0.9


def test_a_drop_that_is_refused_changes_nothing():
    X, y = blobs()
    model = GaussianBayesClassifier(priors=[0, 0, 1]).fit(X, y)
    for labels, words in ([0, 7], "no class 7"), ([0, 1, 2], "every class"), (2, "priors is zero"):
        with pytest.raises(ValueError, match=words):
            model.drop_classes(labels)
    assert model.drop_classes([]).classes_.tolist() == [0, 1, 2] and model.priors == [0, 0, 1]
