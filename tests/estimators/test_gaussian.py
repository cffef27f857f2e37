"""The arguments and methods of GaussianBayesClassifier, one by one."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gaussbayes import GaussianBayesClassifier
from oracle import Oracle
from support import STRUCTURES, blobs

X, y = blobs()
DEPENDENT = np.column_stack([X, X[:, 0] - X[:, 2]])


@pytest.fixture
def new(backend):
    return lambda **arguments: GaussianBayesClassifier(backend=backend, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shared_cov": "yes"}, "shared_cov must be True or False"),
        ({"ridge": -1}, "ridge must be"),
        ({"ridge": [1, 2]}, "each of the 4 features"),
        ({"ridge": None}, "ridge must be"),
        ({"pooling": 1.5}, "pooling must be"),
        ({"shrinkage": "best"}, "'oas', 'ledoit_wolf'"),
        ({"shrinkage": np.nan}, "shrinkage must be"),
        ({"shrinkage_target": "identity"}, "shrinkage_target must be"),
        ({"singular": "ignore"}, "singular must be"),
        ({"missing": "drop"}, "missing must be"),
        ({"dtype": "half"}, "dtype must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"backend": "gpu"}, "backend must be"),
        ({"costs": np.ones((2, 2))}, r"costs must have shape \(3, 3\)"),
        ({"shared_cov": True, "rank": 0}, "rank must be"),
        ({"rank": 1}, "only a shared full covariance"),
        ({"diagonal": True, "spherical": True}, "Choose one"),
        ({"shrinkage": "oas", "pooling": 0.1}, "needs pooling=0"),
        ({"shrinkage": "oas", "diagonal": True}, "estimated from the correlations"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        GaussianBayesClassifier(**arguments).fit(X, y)


def test_bad_shapes_and_no_fit(new):
    for use in (
        lambda m: m.predict(X),
        lambda m: m.covs_,
        lambda m: m.refit(),
        lambda m: m.sample(1),
    ):
        with pytest.raises(NotFittedError):
            use(new())
    model = new().fit(X, y)
    for bad, message in ((X[0], "2D array"), (X[:, 1:], "has 3 features")):
        with pytest.raises(ValueError, match=message):
            model.predict(bad)
    with pytest.raises(ValueError, match="300 rows and y has 299"):
        model.fit(X, y[1:])
    with pytest.raises(ValueError, match=r"Column 1 .* overflows"):
        model.fit(X * [1, 1e200, 1, 1], y)
    with pytest.raises(ValueError, match=r"Column 'b' .* not numbers"):
        model.fit(pd.DataFrame({"a": X[:, 0], "b": "text"}), y)


def test_priors(new):
    names, uneven = np.array(["a", "b", "c"])[y], np.where(y == 0, 2.0, 1.0)
    for priors, expected in (
        (None, [0.5, 0.25, 0.25]),
        ("uniform", [1 / 3] * 3),
        ({"c": 0.5, "a": 0.5, "b": 0, "extra": 7}, [0.5, 0, 0.5]),
        ({"c": 0.1, "a": 0.1, "b": 0.3, "later": 0.5}, [0.2, 0.6, 0.2]),
    ):
        model = new(shared_cov=True, priors=priors).fit(X, names, uneven)
        oracle = Oracle(X, names, uneven, shared_cov=True, priors=expected)
        assert_allclose(model.priors_, expected)
        assert_allclose(model.predict_proba(X), oracle.proba(X))


def test_the_classic_recipe_for_a_class_of_one_row(new):
    rows, labels = np.vstack([X, [[9, 9, 9, 9]]]), np.append(y, 3)
    assert_allclose(new(diagonal=True, ridge=1e-6).fit(rows, labels).vars_[3], rows.var(axis=0))
    assert_allclose(new(ridge=1e-6).fit(rows, labels).covs_[3], 1e-6 * np.eye(4))


def test_unbiased_needs_a_positive_divisor(new):
    with pytest.raises(ValueError, match=r"unbiased=True .* class 0 .* not positive"):
        new(unbiased=True).fit(X, y, np.full(300, 1e-3))


class TestSingular:
    def test_regularize_warns_once(self, new):
        rows = np.where(y[:, None] == 1, DEPENDENT, np.column_stack([X, X[:, 0] ** 2]))
        with pytest.warns(UserWarning, match="covariance of class 1 is singular") as caught:
            model = new(ridge=0).fit(rows, y)
        assert len(caught) == 1
        exact = np.cov(rows[y == 1].T, bias=True)
        assert_allclose(np.diag(model.covs_[1] - exact) / np.diag(exact), 1e-10, rtol=1e-4)

    def test_every_rank_deficient_covariance_is_caught(self, new):
        for seed in range(60):
            rng = np.random.default_rng(seed)
            rows = rng.standard_normal((50, 4))
            rows = np.column_stack([rows, rows[:, 1] + rng.uniform(0.5, 2) * rows[:, 3]])
            with pytest.raises(ValueError, match="class 'a' is singular: the features 1, 3, 4 "):
                new(ridge=0, singular="raise").fit(rows * 10 ** rng.uniform(-5, 5, 5), ["a"] * 50)

    def test_a_variance_of_zero(self, new):
        frame = pd.DataFrame({"varies": X[:, 0], "stuck": np.where(y == 2, 0.1, X[:, 1])})
        with pytest.raises(ValueError, match="class 2 is singular: the features 'stuck'"):
            new(diagonal=True, ridge=0, singular="raise").fit(frame, y)
        with pytest.warns(UserWarning, match="class 2 is singular"):
            assert new(diagonal=True, ridge=0).fit(frame, y).score(frame[y == 2], y[y == 2]) == 1

    @pytest.mark.parametrize("shared", [False, True])
    def test_pinv_is_scipy(self, new, shared):
        rows = np.column_stack([X, X[:, 0] + y * (not shared) * X[:, 1] + y % 2])
        model = new(shared_cov=shared, ridge=0, singular="pinv").fit(rows, y)
        oracle = Oracle(rows, y, shared_cov=shared, ridge=0)
        densities = [
            stats.multivariate_normal(mean, cov, allow_singular=True)
            for mean, cov in zip(oracle.means, oracle.covs, strict=True)
        ]
        expected = np.log(1 / 3) + np.column_stack([each.logpdf(rows) for each in densities])
        assert np.isinf(expected).any()
        assert_allclose(model.predict_joint_log_proba(rows), expected, rtol=1e-9)
        assert_array_equal(model.predict_proba(rows) == 0, np.isinf(expected))
        offsets = rows - oracle.means[0]
        distances = (offsets @ np.linalg.pinv(oracle.covs[0], 1e-10) * offsets).sum(axis=1)
        assert_allclose(model.mahalanobis(rows)[:, 0], distances)
        # Rows outside every support still get a posterior.
        assert_allclose(model.predict_proba(np.add(rows, [0, 0, 0, 0, 55.5])).sum(axis=1), 1)


class TestStreaming:
    def test_an_error_in_factoring_keeps_the_statistics(self, new):
        model = new(ridge=0, singular="raise").partial_fit(X[:6], y[:6])
        with pytest.raises(ValueError, match="singular"):
            model.predict(X)
        assert_allclose(model.partial_fit(X[6:], y[6:]).covs_, Oracle(X, y, ridge=0).covs)

    @pytest.mark.parametrize("arguments", [{"priors": [0.5, 0.5]}, {"costs": 1 - np.eye(2)}])
    def test_an_undeclared_class_with_positional_arguments(self, new, arguments):
        model = new(**arguments).partial_fit(X[y == 0], y[y == 0], classes=[0, 1])
        with pytest.raises(ValueError, match="declare every class"):
            model.partial_fit(X, y)
        assert model.class_count_.tolist() == [100, 0]

    def test_labels_of_another_type(self, new):
        with pytest.raises(ValueError, match="another type"):
            new().partial_fit(X, y).partial_fit(X, y.astype(str))

    def test_longer_labels_later(self, new):
        model = new().partial_fit(X[:1], ["a"]).partial_fit(X[1:2], ["a longer one"])
        assert model.classes_.tolist() == ["a", "a longer one"]

    def test_merge_leaves_the_other_alone(self, new):
        other = new().fit(X[y > 0], y[y > 0])
        before = other.covs_.copy()
        merged = new(diagonal=True).fit(X[y == 0], y[y == 0]).merge(other)
        assert_allclose(merged.covs_, Oracle(X, y, diagonal=True).covs)
        assert_array_equal(other.refit().covs_, before)
        with pytest.raises(ValueError, match="cannot be merged"):
            other.merge(merged)

    def test_a_failed_refit_changes_nothing(self, new):
        model = new(diagonal=True).fit(X, y)
        for arguments in ({"diagonal": False}, {"priors": [1, 1, 1]}, {"colour": "red"}):
            with pytest.raises(ValueError, match=r"statistics|priors|colour"):
                model.refit(**arguments)
        assert model.get_params() == new(diagonal=True).get_params()

    def test_ledoit_wolf_needs_the_rows(self, new):
        model = new(shrinkage="ledoit_wolf").fit(X, y)
        before = model.shrinkage_
        assert_array_equal(model.refit(priors="uniform").shrinkage_, before)
        for call in (lambda: model.partial_fit(X, y), lambda: model.refit(shared_cov=True)):
            with pytest.raises(ValueError, match="only fit can"):
                call()


@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
class TestEachStructure:
    @pytest.mark.parametrize("K", [2, 3])
    def test_decision_function(self, new, structure, K):
        rows, labels = X[y < K] + 5, y[y < K]
        model, oracle = new(**structure).fit(rows, labels), Oracle(rows, labels, **structure)
        expected = oracle.log_joint(rows)
        if structure.get("shared_cov"):
            centre = oracle.priors @ oracle.means
            offsets = oracle.means - centre
            slopes = np.linalg.solve(oracle.covs[0], offsets.T).T
            expected = (rows - centre) @ slopes.T - (slopes * offsets).sum(1) / 2
            expected += np.log(oracle.priors)
        expected = expected[:, 1] - expected[:, 0] if K == 2 else expected
        assert_allclose(model.decision_function(rows), expected, rtol=1e-9, atol=1e-12)
        assert hasattr(model, "coef_") == bool(structure.get("shared_cov"))
        if hasattr(model, "coef_"):
            linear = rows @ model.coef_.T + model.intercept_
            assert_allclose(linear, expected.reshape(len(rows), -1), rtol=1e-9, atol=1e-12)

    def test_a_sample_has_the_model_s_parameters(self, new, structure):
        model = new(priors=[0.2, 0.3, 0.5], **structure).fit(X, np.array(["a", "b", "c"])[y])
        rows, labels = model.sample(60_000, random_state=0)
        drawn = Oracle(rows, labels)
        assert_allclose(drawn.priors, model.priors_, atol=0.01)
        assert_allclose(drawn.means, model.means_, atol=0.05)
        assert_allclose(drawn.covs, model.covs_, atol=0.08)
        assert_array_equal(model.sample(5, 1)[0], model.sample(5, 1)[0])
        assert (~model.classify(rows, reject=0.05, by="chi2").accepted).mean() <= 0.055

    def test_pickles_and_copies(self, new, structure):
        model = new(**structure).fit(X, y)
        for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
            assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
            assert twin.partial_fit(X, y).class_count_.sum() == 2 * model.class_count_.sum()


def test_rejection_counts_the_observed_features(new):
    model = new(missing="marginalize").fit(X, y)
    rows = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, 1.5 * X)
    rows[:, 0] = X[:, 0]
    result = model.classify(rows, reject=0.1, by="chi2")
    limits = stats.chi2.ppf(0.9, (~np.isnan(rows)).sum(axis=1))
    assert_array_equal(result.accepted, result.mahalanobis <= limits)
    assert 0 < result.accepted.mean() < 1


@pytest.mark.parametrize("shared", [False, True])
def test_rejection_counts_the_rank_of_the_observed_features(new, shared):
    model = new(shared_cov=shared, ridge=0, singular="pinv", missing="marginalize")
    rows = np.column_stack([X, X[:, 0]])
    model.fit(rows, y)
    rows[::2, 1] = rows[::3, 0] = np.nan  # The copy makes up for column 0, but not for column 1.
    result = model.classify(rows, reject=0.3, by="chi2")
    limits = stats.chi2.ppf(0.7, 4 - np.isnan(rows[:, 1]))
    assert_array_equal(result.accepted, result.mahalanobis <= limits)


def test_fit_leaves_out_rows_with_gaps(new):
    rows = X.copy()
    rows[:7, 1] = np.nan
    with pytest.warns(UserWarning, match="7 of the 300 rows"):
        model = new(missing="marginalize").fit(rows, y)
    assert_allclose(model.covs_, Oracle(X[7:], y[7:]).covs)
    rows[3, 2] = np.inf
    for call in (model.predict, lambda bad: model.fit(bad, y)):
        with pytest.raises(ValueError, match="infinity at row 3, column 2"):
            call(rows)


def test_correlations(new):
    model = new(ridge=0).fit(X, y)
    assert_allclose(model.correlations_[1], np.corrcoef(X[y == 1].T))


class TestFisher:
    rows, labels = blobs(50, 6, classes=5)
    priors = np.array([0.1, 0.2, 0.3, 0.25, 0.15])

    def test_scores_solve_the_generalised_eigenproblem(self, new):
        oracle = Oracle(self.rows, self.labels, shared_cov=True)
        centre = self.priors @ oracle.means
        between = (oracle.means - centre).T * self.priors @ (oracle.means - centre)
        values, vectors = linalg.eigh(between, oracle.covs[0])
        V = vectors[:, ::-1][:, :4]
        V = V * np.sign(V[np.abs(V).argmax(axis=0), np.arange(4)])
        model = new(shared_cov=True, priors=self.priors)
        scores = model.fit_transform(self.rows, self.labels)
        assert_allclose(scores, (self.rows - centre) @ V, atol=1e-10)
        assert_allclose(model.explained_variance_ratio_, values[::-1][:4] / values.sum())
        assert not hasattr(new(), "transform")

    def test_rank_changes_predictions_but_not_densities(self, new):
        full = new(shared_cov=True, priors=self.priors).fit(self.rows, self.labels)
        model = copy.deepcopy(full).refit(rank=2)
        scores, centres = model.transform(self.rows), model.transform(model.means_)
        odds = self.priors * np.exp(-((scores[:, None] - centres) ** 2).sum(axis=2) / 2)
        assert_allclose(model.predict_proba(self.rows), odds / odds.sum(axis=1, keepdims=True))
        assert_array_equal(model.decision_function(self.rows).argmax(1), odds.argmax(1))
        result = model.classify(self.rows)
        assert_array_equal(result.label, odds.argmax(axis=1))
        assert_allclose(result.log_density, full.score_samples(self.rows))
        assert_allclose(result.mahalanobis, full.mahalanobis(self.rows)[range(250), result.label])

    def test_a_gap_takes_its_regression_on_the_observed_features(self, new):
        model = new(shared_cov=True, missing="marginalize").fit(X, y)
        S, centre = model.covs_[0], X.mean(axis=0)
        gapped, filled = X.copy(), X.copy()
        gapped[:, 0] = np.nan
        filled[:, 0] = centre[0] + (X - centre)[:, 1:] @ np.linalg.solve(S[1:, 1:], S[1:, 0])
        assert_allclose(model.transform(gapped), model.transform(filled), atol=1e-10)


class TestLeaveOneOut:
    @pytest.mark.parametrize(
        ("arguments", "weights", "reason"),
        [
            ({}, np.full(300, 2.0), "sample weights"),
            ({"shrinkage": 0.1}, None, "shrinkage"),
            ({"shared_cov": True, "rank": 1}, None, "reduced rank"),
            ({"singular": "pinv"}, None, "pinv"),
        ],
    )
    def test_no_closed_form(self, new, arguments, weights, reason):
        with pytest.raises(ValueError, match=f"no closed form .*{reason}"):
            new(**arguments).fit(X, y, weights).leave_one_out(X, y)

    @pytest.mark.parametrize(("size", "reason"), [(1, "has one row"), (2, "without spread")])
    def test_a_tiny_class(self, new, size, reason):
        labels = np.where(np.arange(300) < size, 3, y)
        with pytest.raises(ValueError, match=reason):
            new(diagonal=True, pooling=0).fit(X, labels).leave_one_out(X, labels)

    def test_two_equal_rows_under_the_classic_recipe(self, new):
        rows, labels = np.vstack([X, np.ones((2, 4))]), np.r_[y, 3, 3]
        with pytest.raises(ValueError, match="leaves class 3 with one"):
            new(diagonal=True, ridge=1e-6).fit(rows, labels).leave_one_out(rows, labels)

    @pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
    def test_rows_with_gaps_were_never_in_the_fit(self, new, structure):
        rows = X.copy()
        rows[:7, 1] = np.nan
        with pytest.warns(UserWarning, match="7 of the 300 rows"):
            model = new(missing="marginalize", ridge=0, **structure).fit(rows, y)
        posteriors, held = model.leave_one_out(rows, y), {"priors": model.priors_, "ridge": 0}
        for i, first in ((0, 7), (6, 7), (7, 8)):
            oracle = Oracle(X[first:], y[first:], **held, **structure)
            assert_allclose(posteriors[i], oracle.proba(rows[[i]])[0])

    def test_other_rows(self, new):
        with pytest.raises(ValueError, match="exactly the rows"):
            new().fit(X, y).leave_one_out(X + 0.01, y)

    @pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
    def test_with_a_constant_column_and_classes_without_spread_or_rows(self, new, structure):
        rows = np.column_stack([np.vstack([X[:60], np.ones((3, 4))]), np.full(63, 0.1)])
        labels = np.r_[y[:60], 3, 3, 3]
        structure = {"pooling": 0, **structure}
        model = new(**structure).partial_fit(rows, labels, classes=range(5))
        posteriors = model.leave_one_out(rows, labels)
        for i in (0, 1, 2, 62):
            without = new(priors=model.priors_, **structure)
            without.partial_fit(np.delete(rows, i, 0), np.delete(labels, i), classes=range(5))
            # The automatic ridge is not held here, which moves the result by about 1e-7.
            assert_allclose(posteriors[i], without.predict_proba(rows[[i]])[0], atol=1e-6)


class TestFromParameters:
    @pytest.mark.parametrize("shared", [False, True])
    def test_it_scores_with_exactly_those(self, shared):
        oracle = Oracle(X, y, shared_cov=shared, priors=[0.2, 0.3, 0.5])
        covariances = oracle.covs[0] if shared else oracle.covs
        model = GaussianBayesClassifier.from_parameters(
            oracle.means, covariances, oracle.priors, classes=["z", "x", "y"]
        )
        assert model.classes_.tolist() == ["x", "y", "z"]
        assert_allclose(model.predict_joint_log_proba(X), oracle.log_joint(X)[:, [1, 2, 0]])
        with pytest.raises(ValueError, match="no row counts"):
            model.partial_fit(X, ["x"] * 300)

    @pytest.mark.parametrize(
        ("covariance", "message"),
        [([[1, 0.5], [0, 1]], "symmetric"), ([[1, 2], [2, 1]], "semi-definite"), ([1, 1], "shape")],
    )
    def test_bad_covariances(self, covariance, message):
        with pytest.raises(ValueError, match=message):
            GaussianBayesClassifier.from_parameters([[0, 0], [1, 1]], covariance)


def test_metadata_routing_in_a_search(new):
    weights = np.where(y == 0, 3.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        model = new().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        search = GridSearchCV(pipeline, {"gaussianbayesclassifier__pooling": [0, 0.5]}, cv=3)
        search.fit(X, y, sample_weight=weights)
        assert "out" not in str(model.get_metadata_routing()).replace("output", "")
    assert search.best_estimator_[-1].class_count_.tolist() == [300, 100, 100]
