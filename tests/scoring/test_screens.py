"""Screens against dense float64 scoring: the bound itself, each screen alone, and the whole."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gaussbayes
from gaussbayes import GaussianBayesClassifier
from gaussbayes._engine import forms
from gaussbayes._engine import screens as precision
from gaussbayes._engine.forms import Epilogue, Need
from gaussbayes._engine.running import Job, LinearScores
from gaussbayes._stats.covariance import DiagonalCovariance
from gaussbayes._stats.density import Density, Gaussians
from support import STRUCTURES, blobs

HAZARDS = ["none", "flat", "identical", "conditioning", "offset", "units", "apart", "zero priors"]


@pytest.fixture
def engine(native_engine):
    return native_engine


def fitted(structure, hazard, K, d, rng, **arguments):
    """A model that has the hazard, and its rows."""
    y = np.arange(K * (12 if "diagonal" in STRUCTURES[structure] else d + 8)) % K
    means = rng.normal(0, (60 if hazard == "apart" else 3) / np.sqrt(d), (K, d))
    X = rng.standard_normal((len(y), d)) * rng.uniform(0.8, 1.2, (K, d))[y] + means[y]
    if hazard == "flat":  # Equal cells round alike, so their errors add up.
        X = np.repeat(X[:, :1], d, axis=1) + rng.uniform(0, 3) * y[:, None]
        arguments["shrinkage"] = None if "diagonal" in STRUCTURES[structure] else 0.1
    elif hazard == "identical":
        X[y == K - 1] = X[y == 0]
    elif hazard == "conditioning":
        rotation = np.linalg.qr(rng.standard_normal((d, d)))[0]
        X, arguments["ridge"] = X * np.geomspace(1, 10 ** -rng.uniform(1, 4), d) @ rotation, 0.0
    elif hazard == "offset":
        X += 10 ** rng.uniform(2, 8, d)
    elif hazard == "units" and "spherical" not in structure:
        X *= 10 ** rng.uniform(-8, 8, d)
    elif hazard == "zero priors":
        priors = rng.random(K) * (np.arange(K) % 3 != 0)
        arguments["priors"] = priors / priors.sum()
    return GaussianBayesClassifier(**STRUCTURES[structure], **arguments).fit(X, y), X


def model_of(estimator):
    return estimator._current().posterior


def screens_of(model, need):
    """The screens, the coarsest first, and the dense plan."""
    plan = model.plan(need, True)
    screens = []
    while plan.precise:
        screens.append(plan)
        plan = plan.precise
    return screens, plan


def score(backend, plan, epilogue, X, values=0, labels=0):
    """The values and labels of one plan alone, and which rows it answered."""
    outputs = [
        np.zeros((len(X), values)) if values else None,
        np.zeros((len(X), labels) if epilogue == Epilogue.TOP_K else len(X), int)
        if labels
        else None,
    ]
    failed = backend.pack(plan)(epilogue, X, *outputs, np.arange(len(plan.bias)), 1)
    return *outputs, ~np.isin(np.arange(len(X)), [] if failed is None else failed)


def hard_rows(model, X, rng):
    """Typical rows, rows at every distance from a boundary, and far outliers."""
    dense = model.packed(screens_of(model, Need.LABELS)[1])

    def label(rows):
        labels = np.empty(len(rows), int)
        dense(Epilogue.LABELS, rows, None, labels, np.arange(len(model.owners)), 1)
        return labels

    start, end = X[rng.integers(len(X), size=(2, 40))]
    near, far, first = start, end, label(start)
    for _ in range(45):
        middle = (near + far) / 2
        same = (label(middle) == first)[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    steps = rng.choice([-1, 1], (6, 40, 1)) * 10 ** rng.uniform(-9, -2, (6, 40, 1))
    centre = model.gaussians.centre
    outliers = centre + (start - centre) * 10 ** rng.uniform(0, 45, (40, 1))
    return np.vstack([start, end, near, far, *(near + steps * (end - start)), outliers])


def cases(structure, seed, **arguments):
    rng = np.random.default_rng([seed, list(STRUCTURES).index(structure)])
    shapes = (
        [(2, 3), (2, 38), (5, 9), (3, 24)] if structure == "full" else [(2, 70), (5, 9), (63, 67)]
    )
    for hazard, (K, d) in itertools.product(HAZARDS, shapes):
        options = {name: make(K, rng) for name, make in arguments.items()}
        estimator, X = fitted(structure, hazard, K, d, rng, **options)
        yield estimator, hard_rows(model_of(estimator), X, rng)


def some_costs(K, rng):
    return None if rng.random() < 0.6 else rng.integers(1, 4, (K, K)) * (1 - np.eye(K)) * 1e7


@pytest.mark.parametrize("structure", ["naive", "shared", "full", "spherical"])
def test_errors_stay_within_the_bound(engine, structure):
    closest = []
    for estimator, X in cases(structure, 0):
        model, K = model_of(estimator), len(estimator.classes_)
        for need in (Need.LABELS, Need.DENSITY):
            screens, dense = screens_of(model, need)
            exact = -2 * score(engine, replace(dense, offset=0), Epilogue.LOG_JOINT, X, K)[0]
            possible = np.isfinite(dense.bias)
            for plan in screens:
                if isinstance(plan.form, forms.Quantized):  # It shows no scores.
                    continue
                bare = replace(plan, bound=None, offset=0)
                found, _, answered = score(engine, bare, Epilogue.LOG_JOINT, X, K)
                z = X - plan.centre
                cells = np.hstack([z, z * z])[:, : len(plan.bound.scales)]
                size = np.square(cells * plan.bound.scales).sum(axis=1) + plan.bound.constant
                rows = answered & (size < 2**40) & np.isfinite(found[:, possible]).all(axis=1)
                found = -2 * found[rows][:, possible]
                errors = found - exact[rows][:, possible]
                bounds = size[rows, None] + plan.bound.relative * np.abs(found)
                inner = getattr(plan.form, "inner", plan.form)
                if isinstance(inner, forms.Quadratic):  # Only differences count.
                    errors -= (errors.max(axis=1) + errors.min(axis=1))[:, None] / 2
                closest.append((np.abs(errors) / bounds).max())
    assert len(closest) > 15
    assert 0.02 < max(closest) < 1


@pytest.mark.parametrize("structure", ["naive", "shared", "full", "shared-diagonal"])
def test_a_screen_answers_as_float64_does_or_not_at_all(engine, structure):
    shares = []
    for estimator, X in cases(structure, 1, costs=some_costs):
        model, K = model_of(estimator), len(estimator.classes_)
        for epilogue, values, labels in [
            (Epilogue.LABELS, 0, 1),
            (Epilogue.PROBABILITIES, K, 0),
            (Epilogue.TOP_K, 2, 2),
            (Epilogue.CLASSIFY, 3, 1),
        ]:
            screens, dense = screens_of(model, forms.NEEDS[epilogue])
            expected = score(engine, dense, epilogue, X, values, labels)
            for plan in screens:
                *found, answered = score(engine, plan, epilogue, X, values, labels)
                if labels:
                    assert_array_equal(found[1][answered], expected[1][answered])
                if values:
                    errors = (found[0] - expected[0])[answered]
                    assert (
                        np.abs(errors[:, :1] if epilogue == Epilogue.CLASSIFY else errors).max(
                            initial=0
                        )
                        < 1e-3
                    )
                shares.append(answered[:80].mean())
    assert np.median(shares) > 0.9


@pytest.mark.parametrize("structure", ["naive", "shared", "full"])
def test_labels_are_the_same_in_any_batch_and_on_any_threads(structure):
    for estimator, X in cases(structure, 2, costs=some_costs):
        rng = np.random.default_rng(0)
        screened = estimator.refit(dtype="float32", n_jobs=2, backend="native")
        model = model_of(screened)
        expected = score(
            model.backend, screens_of(model, Need.LABELS)[1], Epilogue.LABELS, X, 0, 1
        )[1]
        # Runs of easy rows and of hard ones, so that a screen gives up and comes back.
        picks = np.concatenate([rng.integers(top, size=1500) for top in (80, len(X), 80, 100)])
        assert_array_equal(screened.predict(X[picks]), expected[picks])
        for size in (1, 3, 13, 100):
            assert_array_equal(
                screened.predict(X[picks[2000:][:size]]), expected[picks[2000:][:size]]
            )


@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "u2", "i2", "i4", "u4", "i8", "f2", "f4", "f8", ">i2"]
)
def test_every_dtype_and_layout_is_screened_alike(engine, dtype):
    rng = np.random.default_rng(3)
    limits = np.iinfo(dtype) if np.dtype(dtype).kind in "iu" else np.iinfo("i2")
    for d in (1, 3, 4, 7, 16, 19, 37):
        X = rng.uniform(max(limits.min, -1e17), min(limits.max, 1e17), (150, d)).astype(dtype)
        model = model_of(GaussianBayesClassifier(shared_cov=True).fit(X, np.arange(150) % 3))
        (plan,), dense = screens_of(model, Need.LABELS)
        expected = score(engine, dense, Epilogue.PROBABILITIES, X.astype(float), 3)[0]
        wider = np.hstack([X, X], dtype=dtype)
        for rows in (X, np.asfortranarray(X), wider[:, :d], X[::-1].copy()[::-1]):
            found, _, answered = score(engine, plan, Epilogue.PROBABILITIES, rows, 3)
            assert answered.all()
            assert np.abs(found - expected).max() < 1e-5


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    ("structure", "K", "d"),
    [("naive", 2, 5), ("naive", 84, 50), ("shared", 2, 40), ("shared", 84, 51), ("full", 3, 5)],
)
def test_a_cell_that_is_not_finite_is_never_hidden(engine, structure, K, d, bad):
    X, y = blobs(30, d, K)
    X[:, -1] = 7  # No class gives this feature any weight.
    estimator = GaussianBayesClassifier(**STRUCTURES[structure], dtype="float32").fit(X, y)
    assert screens_of(model_of(estimator), Need.LABELS)[0]
    for dtype, column in itertools.product("fd", (0, d - 1)):
        rows = X.astype(dtype)
        rows[31, column] = bad
        for method in (estimator.predict, estimator.predict_proba):
            with pytest.raises(ValueError, match=f"row 31, column {column}"):
                method(rows)


@pytest.mark.parametrize("classes", [1, 5])
@pytest.mark.parametrize("d", [20, 64, 65, 213, 426, 1000, 5000])
def test_the_bound_counts_the_additions_that_the_back_end_makes(engine, classes, d):
    # Each small term that is added to the 1 by itself is lost, and so shows one addition.
    X = np.where(np.eye(d, dtype=bool)[:: max(d // 100, 1)], 1, np.float32(2**-24 - 2**-40))
    plan = forms.Plan(
        forms.Linear(np.ones((classes, d))), np.zeros(d), np.zeros(classes), single=True
    )
    for rows in (X, np.asfortranarray(X), X[:1]):
        sums = score(engine, plan, Epilogue.RAW, rows, classes)[0]
        lost = np.abs(sums - rows.sum(axis=1, dtype=float, keepdims=True)).max() * 2**24
        assert lost <= precision.additions(d, engine.shortcuts.single_span)


def test_float32_probabilities_of_flat_rows(engine):
    d, rng = 784, np.random.default_rng(0)
    for gap, variances in itertools.product((0.05, 0.7, 9), ([1, 1, 1], [1, 1.3, 1.1])):
        levels = gap * np.arange(3) + rng.random()
        covariance = DiagonalCovariance(engine, np.outer(variances, np.ones(d)), np.ones(d, bool))
        model = Density(
            Gaussians(np.outer(levels, np.ones(d)), covariance, np.log([0.2, 0.3, 0.5]))
        )
        X = hard_rows(
            model, np.outer(rng.uniform(levels[0] - 1, levels[-1] + 1, 50), np.ones(d)), rng
        )
        X = X[:-40].astype(np.float32)
        found, expected = np.empty((2, len(X), 3))
        for single, out in ((True, found), (False, expected)):
            assert model.scorer(Epilogue.PROBABILITIES, single)(1, X, out, None, None, 1) is None
        assert np.abs(found - expected).max() < 1e-3


@pytest.mark.parametrize(
    "name", ["GaussianNB", "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]
)
def test_the_twins_screen_large_batches_of_any_dtype(name):
    X, y = blobs(100, 16, 4)
    twin = getattr(gaussbayes, name)().fit(X, y)
    expected, model = twin.predict(X), model_of(twin)
    assert not any(plan.bound for plan in model._scorers)
    assert_array_equal(twin.predict(np.tile(X, (200, 1))), np.tile(expected, 200))
    assert any(plan.bound for plan in model._scorers)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 38])
def test_two_full_classes_take_one_quadratic_form(engine, d):
    estimator, X = fitted("full", "none", 2, d, np.random.default_rng(d), shrinkage=0.5)
    for need in (Need.LABELS, Need.POSTERIORS):
        (plan,), dense = screens_of(model_of(estimator), need)
        assert isinstance(plan.form.inner, forms.Quadratic)
    found, _, answered = score(engine, plan, Epilogue.PROBABILITIES, X, 2)
    assert answered.all()
    assert np.abs(found - score(engine, dense, Epilogue.PROBABILITIES, X, 2)[0]).max() < 1e-4
    assert_array_equal(score(engine, plan, Epilogue.PROBABILITIES, X[:3], 2)[0], found[:3])


def test_the_whitened_bound_counts_the_additions_that_the_back_end_makes(engine):
    for d in (129, 160, 300):
        X = np.where(np.eye(d, dtype=bool), 1, np.float32(2**-24 - 2**-40))
        whitener, means = np.zeros((d, d)), np.zeros((1, d))
        whitener[-1], means[0, -1] = 1, 1  # The distance is the square of what the sum has kept.
        plan = forms.Plan(forms.Whitened(whitener, means), np.zeros(d), np.zeros(1), single=True)
        lost = d - 1 - np.sqrt(score(engine, plan, Epilogue.RAW, X, 1)[0].min()) * 2**24
        assert 10 < lost <= precision.additions(d, engine.shortcuts.single_span // 2)


def test_a_wide_shared_model_keeps_its_distances_and_scores_in_float32(engine):
    rng, y = np.random.default_rng(0), np.arange(3000) % 6
    X = rng.normal(size=(3000, 300)) @ (np.eye(300) + rng.normal(0, 0.03, (300, 300)))
    X = (X + rng.normal(0, 0.5, (6, 300))[y]).astype(np.float32)
    model = GaussianBayesClassifier(shared_cov=True).fit(X, y)
    assert model._current().distances.plan(Need.DENSITY, True).bound
    assert model._current().fisher.scores.plan(Need.DENSITY, True).bound
    X = X[:200] * np.geomspace(0.1, 1000, 200, dtype=np.float32)[:, None]
    offsets = X[:, None].astype(float) - model.means_
    expected = np.einsum("ikj,ikj->ik", offsets @ np.linalg.inv(model.covs_[0]), offsets)
    np.testing.assert_allclose(model.mahalanobis(X), expected, rtol=1e-6, atol=1e-3)
    scores = model.transform(X.astype(float))
    np.testing.assert_allclose(model.transform(X), scores, rtol=1e-6, atol=1e-3)


# The 8-bit screen.


def quantized(weights, bias):
    """A plan whose features are not rescaled, and whose second scoring is off by 1e-4 at most."""
    d = weights.shape[1]
    form, bound = forms.Quantized(weights, np.ones(d)), forms.ErrorBound(np.empty(0), 1e-4, 1e-7)
    return forms.Plan(form, np.zeros(d), bias, single=True, bound=bound)


@pytest.mark.parametrize("d", [65, 401, 3001])
@pytest.mark.parametrize("rounded", ["weights", "rows"])
def test_roundings_that_all_point_one_way_change_no_label(integer_engine, rounded, d):
    # The first cell makes a step 1, so the others round to 0. That loses nearly the whole bound.
    signs = np.r_[0, np.random.default_rng(d).choice([-1, 1], d - 1)]
    for largest, lead in itertools.product((63, 127), (-0.05, 0.05)):
        lossy = np.r_[largest, signs[1:] * 31 / 64]
        weights, row = (lossy, signs) if rounded == "weights" else (signs, lossy)
        plan = quantized(np.array([weights, -weights]), np.array([0, 2 * weights @ row + lead]))
        _, labels, answered = score(integer_engine, plan, Epilogue.LABELS, np.array([row]), 0, 1)
        assert answered.all()
        assert labels[0] == (lead < 0)


@pytest.mark.parametrize("d", [5, 64, 127, 128, 131, 1000, 20_000])
def test_no_sum_of_integers_overflows(integer_engine, d):
    # A row that is parallel to a class's weights makes every sum as large as it can be.
    rng = np.random.default_rng(d)
    masks = [np.arange(d) % 4 < 2, np.arange(d) < 128, *(rng.random(d) < p for p in (0.1, 0.3, 1))]
    for mask, signs in itertools.product(masks, (1, rng.choice([-1, 1], d))):
        weights = np.outer([1, -1], (mask | (np.arange(d) == 0)) * signs * 1.0)
        plan = quantized(weights, np.zeros(2))
        _, labels, answered = score(integer_engine, plan, Epilogue.LABELS, weights, 0, 1)
        assert answered.all()
        assert_array_equal(labels, [1, 0])


@pytest.mark.parametrize("structure", ["naive", "shared", "shared-diagonal"])
def test_8_bits_answer_as_float64_does_or_not_at_all(integer_engine, structure):
    rng, shares = np.random.default_rng(4), []
    for hazard in HAZARDS:
        K, d = rng.integers(50, 70), rng.integers(85, 140)
        estimator, X = fitted(structure, hazard, K, d, rng)
        X = hard_rows(model_of(estimator), X, rng)
        screens, dense = screens_of(model_of(estimator), Need.LABELS)
        if not (screens and isinstance(screens[0].form, forms.Quantized)):
            continue
        for rows in (X, np.asfortranarray(X[:-40], np.float32), X[:-40].astype(np.int64), X[:5]):
            expected = score(integer_engine, dense, Epilogue.LABELS, rows, 0, 1)[1]
            _, found, answered = score(integer_engine, screens[0], Epilogue.LABELS, rows, 0, 1)
            assert_array_equal(found[answered], expected[answered])
            shares.append(answered[:80].mean())
    assert len(shares) >= 20
    assert np.median(shares) > 0.9


def test_more_than_65536_classes_are_screened(integer_engine):
    rng, K, d = np.random.default_rng(5), 70_001, 16
    means = rng.normal(0, 2, (K, d))
    means[-1] = means[0]  # A tie across all runs of classes, which the first has to win.
    intercepts = np.square(means).sum(axis=1) / -2
    model = LinearScores(integer_engine, means, intercepts, np.zeros(d), np.full(d, 2.0))
    plan = model.plan(Need.LABELS, True)
    assert isinstance(plan.form, forms.Quantized)
    X = means[np.r_[0, K - 2, rng.integers(K, size=110)]] + rng.normal(0, 0.5, (112, d))
    expected = [(means[:-1] @ row + intercepts[:-1]).argmax() for row in X]
    assert score(integer_engine, plan, Epilogue.LABELS, X, 0, 1)[2].mean() > 0.9
    labels = np.empty(len(X), int)
    model.run(Job(Epilogue.LABELS, None, labels, np.arange(K), 2), X, single=True)
    assert_array_equal(labels, expected)
