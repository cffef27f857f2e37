"""Hard cases for the twins. docs/migration.md lists those that scikit-learn gets wrong."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.feature_selection import RFE
from twin_support import LDA, NAMES, NB, QDA, original, twin, uneven_blobs

X, y = uneven_blobs(0)


@pytest.mark.parametrize("name", [NB, LDA])
def test_a_constant_feature_is_ignored_whatever_it_holds_later(name, backend):
    model = twin(name, backend=backend, **({"var_smoothing": 1e-15} if name == NB else {}))
    expected = model.fit(X, y).predict_proba(X)
    model.fit(np.c_[X, np.full(len(y), 0.1)], y)
    assert_allclose(model.predict_proba(np.c_[X, np.full(len(y), 1e5)]), expected, atol=1e-9)


@pytest.mark.parametrize("name", [NB, LDA])
def test_only_constant_features_give_the_priors(name, backend):
    model = twin(name, backend=backend).fit(np.full_like(X, 0.1), y)
    assert_allclose(model.predict_proba(X[:1])[0], np.bincount(y) / len(y))


@pytest.mark.filterwarnings("ignore:Column .* is constant in class")
def test_a_variance_of_zero_is_an_error_on_use():
    model = twin(NB, var_smoothing=0).fit(np.c_[X, X[:, 0] * (y != 1)], y)
    with pytest.raises(ValueError, match=r"var_\[1, 5\] is 0"):
        model.predict(np.ones((1, 6)))


@pytest.mark.parametrize("K", [2, 3])
def test_log_probabilities_keep_their_size(K, backend):
    model = twin(LDA, backend=backend).fit(*uneven_blobs(0, classes=K))
    scores = model.decision_function(X * 1e4)
    expected = log_softmax(scores if K > 2 else np.c_[np.zeros(len(X)), scores], axis=1)
    assert expected.min() < -1e4
    assert_allclose(model.predict_log_proba(X * 1e4), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    ("name", "arguments"), [*[(n, {}) for n in NAMES], (LDA, {"solver": "lsqr"})], ids=str
)
def test_an_offset_changes_no_probability(name, arguments, backend):
    model = twin(name, backend=backend, **arguments)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X + 1e8, y).predict_proba(X + 1e8), expected, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_float32_rows_are_summed_in_float64(name, backend):
    labels = np.arange(200_000) % 2
    rows = np.random.default_rng(0).normal(1000 + labels[:, None], 1, (len(labels), 3))
    rows = rows.astype(np.float32)
    model, exact = twin(name, backend=backend).fit(rows, labels), rows.astype(np.float64)
    means = model.theta_ if name == NB else model.means_
    assert_allclose(means, [exact[labels == k].mean(axis=0) for k in (0, 1)], rtol=1e-7)
    expected = twin(name).fit(exact, labels).predict_proba(exact[:999])
    assert_allclose(model.predict_proba(rows[:999]), expected, atol=1e-3)


def test_tiny_weights_count():
    weights = np.random.default_rng(0).uniform(size=len(y))
    expected = twin(NB).fit(X, y, weights).predict_proba(X)
    assert_allclose(twin(NB).fit(X, y, weights * 1e-12).predict_proba(X), expected, atol=1e-12)


def test_lsqr_on_a_singular_covariance_is_the_pseudo_inverse(backend):
    rows, labels = np.random.default_rng(0).normal(size=(15, 40)), np.arange(15) % 3
    model = twin(LDA, solver="lsqr", backend=backend).fit(rows, labels)
    assert_allclose(model.coef_, model.means_ @ np.linalg.pinv(model.covariance_, 1e-10), atol=1e-9)


@pytest.mark.parametrize("solver", ["svd", "lsqr"])
def test_two_classes_with_a_prior_of_zero(solver):
    for priors in [0, 1], [1, 0]:
        model = twin(LDA, solver=solver, priors=priors).fit(X, y > 0)
        assert_array_equal(model.predict_proba(X[:1])[0], priors)


def test_feature_names_out_are_as_many_as_the_columns():
    rows = X - np.array([X[y == k].mean(axis=0) for k in range(3)])[y] + y[:, None]
    frame = twin(LDA).set_output(transform="pandas").fit_transform(rows, y)
    assert list(frame) == ["lineardiscriminantanalysis0"]


# Answers of scikit-learn's that are plainly broken.

NOISE = np.random.default_rng(1).normal(size=(600, 3))
CODES = np.arange(600) % 3
APART = NOISE + 3 * np.eye(3)[CODES]


@pytest.mark.parametrize("solver", ["svd", "lsqr"])
@pytest.mark.parametrize(
    "rows",
    [
        np.c_[CODES, NOISE],
        np.c_[0.1 * CODES + 1e6, NOISE, NOISE[:, 0], np.ones(600)],
        np.c_[(CODES + NOISE[:, 0]) - NOISE[:, 0], NOISE],  # Constant but for rounding.
        np.c_[NOISE[:, 0] + CODES, NOISE],  # A difference of two columns.
        np.c_[np.eye(3)[CODES], NOISE].astype(np.float32),
    ],
    ids=["column", "among null columns", "rounded", "combination", "indicators"],
)
def test_lda_uses_what_parts_the_classes_perfectly(rows, solver, backend):
    model = twin(LDA, solver=solver, backend=backend).fit(rows[:300], CODES[:300])
    assert_allclose(model.predict_proba(rows[300:]), np.eye(3)[CODES[300:]], atol=1e-3)
    assert_array_equal(model.decision_function(rows).argmax(axis=1), CODES)


@pytest.mark.parametrize(("n", "d", "K"), [(60, 100, 3), (1500, 3, 150)])
def test_a_perfect_column_among_many_features_or_classes(n, d, K):
    codes = np.arange(2 * n) % K
    rows = np.c_[codes, np.random.default_rng(0).normal(size=(2 * n, d))]
    assert twin(LDA).fit(rows[:n], codes[:n]).score(rows[n:], codes[n:]) == 1


@pytest.mark.parametrize("deviation", [0, 1e-5])
def test_a_column_that_parts_one_class_leaves_the_others_their_directions(deviation, backend):
    flag = (CODES == 0) + deviation * np.random.default_rng(2).normal(size=600)
    rows, rest = np.c_[flag, APART], CODES > 0
    found = twin(LDA, backend=backend).fit(rows, CODES).score(rows[rest], CODES[rest])
    assert found >= original(LDA).fit(APART, CODES).score(APART[rest], CODES[rest])


@pytest.mark.parametrize("solver", ["svd", "eigen"])
@given(powers=st.lists(st.integers(-9, 3), min_size=5, max_size=5))
def test_qda_fits_in_any_unit_and_still_refuses_a_lower_rank(powers, solver, backend):
    rows, model = X * 10.0 ** np.array(powers), twin(QDA, solver=solver, backend=backend)
    expected = original(QDA).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(rows, y).predict_proba(rows), expected, atol=1e-9)
    with pytest.raises(np.linalg.LinAlgError, match="class b is not full rank"):
        model.fit(np.c_[rows, 3 * rows[:, 0]], np.array(list("bcd"))[y])


@pytest.mark.parametrize("unit", [1e5, 1e6, 1e12])
def test_a_column_in_huge_units_does_not_drown_the_others(unit, backend):
    rows = np.c_[APART, np.random.default_rng(2).normal(size=600)]
    expected, rows = original(NB).fit(rows, CODES).predict_proba(rows), rows * [1, 1, 1, unit]
    model, streamed = twin(NB, backend=backend).fit(rows, CODES), twin(NB, backend=backend)
    assert_allclose(model.predict_proba(rows), expected, atol=0.02)
    for start in range(0, 600, 100):
        streamed.partial_fit(rows[start : start + 100], CODES[start : start + 100], [0, 1, 2])
    assert_allclose(streamed.var_, model.var_)
    asked = [make(NB, var_smoothing=1e-3).fit(rows, CODES).epsilon_ for make in (twin, original)]
    assert_allclose(*asked)


def test_a_row_without_weight_changes_nothing(backend):
    expected, far = original(NB, var_smoothing=0.1).fit(X, y).var_, np.full((1, 5), 1e7)
    model = twin(NB, var_smoothing=0.1, backend=backend)
    assert_allclose(model.fit(np.r_[X, far], np.r_[y, 0], np.r_[np.ones(len(y)), 0]).var_, expected)
    assert_allclose(model.fit(X, y).partial_fit(far, [0], sample_weight=[0]).var_, expected)


@pytest.mark.parametrize("name", [NB, "BernoulliNB", "CategoricalNB", "MultinomialNB"])
def test_a_class_is_not_predicted_before_it_has_rows(name, backend):
    rows, argument = np.abs(APART).round(), "priors" if name == NB else "class_prior"
    asked = np.r_[rows, np.zeros((1, 3))]
    expected = twin(name, **{argument: [1 / 3] * 3}).fit(rows, CODES).predict_proba(asked)
    model = twin(name, backend=backend, **{argument: [0.25] * 4})
    model.partial_fit(rows, CODES, [0, 1, 2, 3])
    for each in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(each.predict_proba(asked), np.c_[expected, np.zeros(601)], atol=1e-12)
    model.partial_fit(rows[:50] + 9, np.full(50, 3))
    assert model.predict_proba(rows[:1] + 9)[0, 3] > 0.1


@pytest.mark.parametrize("name", [*NAMES, "BernoulliNB", "MultinomialNB"])
def test_labelled_priors_go_by_label(name):
    rows, labels = np.abs(APART), np.array(list("abc"))[CODES]
    argument = "priors" if name in NAMES else "class_prior"
    expected = twin(name, **{argument: [0.1, 0.2, 0.7]}).fit(rows, labels).predict_proba(rows)
    model = twin(name, **{argument: pd.Series({"c": 0.7, "a": 0.1, "b": 0.2})})
    assert_array_equal(model.fit(rows, labels).predict_proba(rows), expected)
    with pytest.raises(ValueError, match=f"{argument} is labelled"):
        model.fit(rows, CODES)


@pytest.mark.parametrize("name", [*NAMES, "MultinomialNB"])
def test_integer_column_labels_in_another_order_are_refused(name):
    frame = pd.DataFrame(np.abs(APART), columns=[450, 550, 650])
    model = pickle.loads(pickle.dumps(twin(name).fit(frame, CODES)))
    with pytest.raises(ValueError, match="450"):
        model.predict(frame[[650, 450, 550]])


def test_selectors_are_not_misled_by_offsets():
    rows = np.c_[APART, 100 + np.random.default_rng(2).normal(size=(600, 3))]
    assert RFE(twin(LDA), n_features_to_select=3).fit(rows, CODES).support_[:3].all()
