import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import model_selection
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import gaussbayes
from gaussbayes import GaussianBayesClassifier, GaussianMixtureClassifier
from gaussbayes import GaussianBayesClassifierCV as Search
from gaussbayes._scoring import model_of
from gaussbayes._search import race
from gaussbayes._search.candidates import Candidate
from gaussbayes._search.trials import Trials


def blobs(n=150, d=3, K=3, seed=0, apart=2.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % K
    return rng.normal(size=(n, d)) + apart * np.eye(K, d)[y], y


def crossed(n, seed=0):
    """Two classes that differ only in the sign of their correlation."""
    X, y = blobs(n, 2, 2, seed, apart=0)
    X[:, 1] = 0.3 * X[:, 1] + X[:, 0] * (2 * y - 1)
    return X, y


def chequered(n, seed=0):
    rng = np.random.default_rng(seed)
    cells = rng.integers(0, 3, (n, 2))
    return cells + rng.normal(0, 0.15, (n, 2)), cells.sum(axis=1) % 2


def chosen(search):
    table = pd.DataFrame(search.cv_results_)
    (row,) = table[table["outcome"] == "chosen"].itertuples()
    assert (row.params, row.rank_test_score) == (search.best_params_, 1)
    return row


@pytest.fixture(scope="module")
def mixture():
    X, y = chequered(600)
    return Search().fit(pd.DataFrame(X, columns=["a", "b"]), np.array(["even", "odd"])[y])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No test row has")
@parametrize_with_checks([Search(cv=2, n_components=2)])
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_it_finds_the_family_that_made_the_rows(mixture):
    assert Search().fit(*blobs(1500, 5)).best_params_["shared_cov"]
    full = Search().fit(*crossed(1500))
    assert type(full.best_estimator_) is GaussianBayesClassifier
    assert not any(full.best_params_[flag] for flag in ("shared_cov", "diagonal", "spherical"))
    # Each class is right unless its noise outweighs its slope.
    assert full.score(*crossed(20_000, 1)) == pytest.approx(1 - np.arctan(0.3) / np.pi, abs=0.01)

    assert type(mixture.best_estimator_) is GaussianMixtureClassifier
    X, y = chequered(2000, 1)
    assert np.mean((mixture.predict(pd.DataFrame(X, columns=["a", "b"])) == "odd") == y) > 0.98


@pytest.mark.parametrize("most", [1, 3])
def test_n_components_is_the_most_that_is_tried(most):
    results = Search(n_components=most).fit(*chequered(300)).cv_results_
    assert results["param_n_components"].max() == most


def test_a_tie_goes_to_the_quickest_model():
    search = Search().fit(*blobs(apart=50))
    assert search.best_params_["shared_cov"]
    assert search.best_params_["spherical"] or search.best_params_["diagonal"]
    assert np.sum(search.cv_results_["outcome"] == "tied") > 10


def test_poor_candidates_are_dropped_early():
    table = pd.DataFrame(Search(n_components=1).fit(*crossed(3000)).cv_results_)
    hopeless = table[table["param_shared_cov"] | table["param_diagonal"]]
    assert set(zip(hopeless["outcome"], hopeless["n_test_rows"], strict=True)) == {("dropped", 600)}


def test_the_model_is_that_of_its_parameters_on_all_rows():
    (X, y), weights = crossed(200), np.random.default_rng(0).uniform(0, 3, 200)
    given = {"priors": [0.3, 0.7], "costs": [[0, 5], [1, 0]]}
    search = Search(**given).fit(X, y, weights)
    plain = type(search.best_estimator_)(**search.best_params_, **given).fit(X, y, weights)
    assert_array_equal(search.mahalanobis(X), plain.mahalanobis(X))
    assert_array_equal(search.predict(X), (search.predict_proba(X) @ given["costs"]).argmin(axis=1))
    assert_allclose(search.best_estimator_.priors_, given["priors"])


def test_probabilities_and_rejection_hold_on_new_rows_with_heavy_tails():
    def heavy(n, seed):
        X, y = blobs(n, 8, 3, seed, apart=0)
        scales = np.sqrt(3 / np.random.default_rng(seed + 9).chisquare(3, (n, 1)))
        return X * scales + 2 * np.eye(3, 8)[y], y

    search, (X, y) = Search().fit(*heavy(3000, 0)), heavy(20_000, 1)
    result = search.classify(X, reject=0.05)
    assert np.mean(~result.accepted) == pytest.approx(0.05, abs=0.012)
    assert result.probability.mean() == pytest.approx(np.mean(result.label == y), abs=0.02)
    assert search.df_ < 10


SPLITTERS = [
    model_selection.StratifiedKFold(3),
    model_selection.ShuffleSplit(3, test_size=0.3, random_state=0),
    model_selection.TimeSeriesSplit(2),
    model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    model_selection.PredefinedSplit(np.arange(90) % 3 - 1),
    model_selection.LeaveOneGroupOut(),
    [(np.random.default_rng(0).integers(0, 60, 60), np.arange(60, 90))],
]


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
def test_any_cv_gives_the_accuracy_that_scikit_learn_finds(cv):
    (X, y), groups = blobs(90), np.arange(90) % 4
    results = Search(cv=cv, n_components=1).fit(X, y, groups=groups).cv_results_
    splits = list(model_selection.check_cv(cv).split(X, y, groups))
    # A candidate is judged with Gaussian tails or with heavier ones, whichever do best.
    for params, found, n in zip(
        *map(results.get, ["params", "mean_test_score", "n_test_rows"]), strict=True
    ):
        if params["shared_cov"] and params["shrinkage"] in (0, 0.4):
            model, right = GaussianBayesClassifier(**params), {None: [], 8: [], 1.5: []}
            for train, test in splits:
                model.fit(X[train], y[train])
                distances, logs = model.mahalanobis(X[test]), np.log(model.priors_)
                right[None].extend((logs - distances / 2).argmax(axis=1) == y[test])
                for df in 8, 1.5:
                    joint = logs - (df + 3) / 2 * np.log1p(distances / df)
                    right[df].extend(joint.argmax(axis=1) == y[test])
            assert n >= 30
            assert min(abs(found - np.mean(each[:n])) for each in right.values()) < 1e-12


def test_groups_keep_a_model_from_being_judged_on_what_it_has_seen():
    rng = np.random.default_rng(0)
    groups = np.arange(400) % 20
    X, y = rng.normal(size=(20, 6))[groups] + rng.normal(0, 0.05, (400, 6)), groups % 2
    assert chosen(Search().fit(X, y)).mean_test_score > 0.99
    honest = Search().fit(X, y, groups=[f"site {g}" for g in groups])
    assert chosen(honest).mean_test_score < 0.9
    assert honest.temperature_ > 1


def test_rows_without_weight_change_nothing():
    X, y = crossed(120)
    splits = list(model_selection.KFold(3).split(X))
    padded = [(np.r_[train, 120], np.r_[test, 121]) for train, test in splits]
    with_junk = np.r_[X, [[1e6, 0], [0, 1e6]]], np.r_[y, 0, 1], np.r_[np.ones(120), 0, 0]
    expected = Search(cv=splits).fit(X, y).predict_proba(X)
    assert_allclose(Search(cv=padded).fit(*with_junk).predict_proba(X), expected, atol=1e-6)


def test_classes_smaller_than_the_number_of_folds():
    X, y = blobs(40, K=2, apart=8)
    X, y = np.r_[X, [[30, 30, 0], [-30, 0, 0], [-31, 1, 0]]], np.r_[y, 2, 3, 3]
    search = Search().fit(X, y)
    assert search.score(X, y) == 1
    assert chosen(search).n_test_rows == 42  # The lone row has nothing to learn from.


def test_one_row_for_each_class():
    with pytest.warns(UserWarning, match="nothing can be cross-validated"):
        search = Search().fit(np.eye(3), list("abc"))
    assert search.predict(np.eye(3) + 0.1).tolist() == list("abc")
    assert (chosen(search).n_test_rows, search.temperature_) == (0, 1)


def test_a_single_class_gets_the_model_of_its_density():
    X, y = crossed(1000)
    search = Search().fit(X[y == 1], y[y == 1])
    assert search.classify([[2, 2], [1, -1]], reject=0.01).accepted.tolist() == [True, False]


def test_far_more_features_than_rows():
    def wide(n, seed):  # One strong factor hides the classes from a diagonal model.
        X, y = blobs(n, 400, 2, seed, apart=0)
        factor = np.random.default_rng(seed + 9).normal(0, 5, (n, 1))
        return X + factor + 0.5 * np.outer(y, np.arange(400) % 2), y

    search = Search().fit(*wide(60, 0))
    diagonal = GaussianBayesClassifier(True, True).fit(*wide(60, 0))
    assert search.score(*wide(1000, 1)) > diagonal.score(*wide(1000, 1)) + 0.3
    assert "skipped: too few rows" in search.cv_results_["outcome"]


def test_wide_rows_give_the_evidence_that_the_matrices_would(monkeypatch):
    (X, y), weights = blobs(30, 40, apart=3), np.arange(30) % 3 + 0.5
    X += np.random.default_rng(1).normal(0, 5, (30, 1))
    monkeypatch.setattr(race, "single_gaussians", lambda _: [Candidate(1, True, shrinkage=0.2)])
    thin = Search(n_components=1).fit(X, y, weights / 2)._current().calibration
    monkeypatch.setattr(Trials, "_is_thin", lambda *_: False)
    whole = Search(n_components=1).fit(X, y, weights / 2)._current().calibration
    assert thin.temperature == pytest.approx(whole.temperature, rel=1e-4)
    assert_allclose(thin.rejection.distance, whole.rejection.distance, rtol=1e-4)
    assert_allclose(thin.rejection.relative, whole.rejection.relative, atol=1e-2)


def test_candidates_that_would_not_fit_in_memory_are_skipped(monkeypatch):
    monkeypatch.setattr(race, "memory_limit", lambda: 30_000)
    with pytest.warns(UserWarning, match=r"\d+ candidates were skipped.* GB of memory"):
        table = pd.DataFrame(Search().fit(*blobs(300, 12)).cv_results_)
    is_full = ~table[["param_shared_cov", "param_diagonal", "param_spherical"]].any(axis=1)
    assert set(table["outcome"][is_full]) == {"skipped: memory"}
    assert table["mean_test_score"][is_full].isna().all()


@pytest.mark.parametrize("missing", ["marginalize", "em"])
def test_gaps(missing):
    X, y = crossed(300)
    X[:40, 0] = X[30:60, 1] = np.nan
    search = Search(missing=missing).fit(X, y)
    assert chosen(search).n_test_rows == 300
    assert search.score(*crossed(2000, 1)) > 0.88
    with pytest.raises(ValueError, match="NaN at row 0, column 0"):
        Search().fit(X, y)


def test_it_is_deterministic_on_any_threads_and_back_end():
    X, y = chequered(300)
    first, second = (Search(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_equal(first.cv_results_, second.cv_results_)
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    fallback = Search(backend="numpy").fit(X, y)
    assert (fallback.backend_, fallback.best_params_) == ("numpy", first.best_params_)
    assert_allclose(fallback.predict_proba(X), first.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("stage", ["Fold 2", "Calibrating", "Fitting"])
def test_an_interrupt_changes_nothing(stage, mixture, monkeypatch):
    class Terminal:
        def write(self, text):
            if stage in text:
                raise KeyboardInterrupt

        def flush(self):
            pass

    search = copy.copy(mixture).set_params(verbose=True, n_components=1)
    before = pickle.dumps(search)
    monkeypatch.setattr("sys.stderr", Terminal())
    with pytest.raises(KeyboardInterrupt):
        search.fit(*blobs(60))
    assert pickle.dumps(search) == before


def test_it_is_silent_unless_verbose_and_forgets_an_earlier_fit(mixture, capsys):
    search = copy.copy(mixture).fit(*blobs(60))
    assert capsys.readouterr() == ("", "")
    assert not hasattr(search, "feature_names_in_")
    assert search.n_features_in_ == 3


def test_pickles_and_files_hold_the_calibrated_model(mixture, tmp_path):
    X = pd.DataFrame(chequered(50, 2)[0] * 1.2, columns=["a", "b"])
    mixture.save(path := tmp_path / "best.model")
    assert type(gaussbayes.load(path)) is GaussianMixtureClassifier
    content = pickle.dumps(mixture)
    assert b"gaussbayes." not in content
    for model in pickle.loads(content), gaussbayes.load(path), gaussbayes.load_model(path):
        assert_equal(tuple(model.classify(X, 0.1)), tuple(mixture.classify(X, 0.1)))
    assert_equal(pickle.loads(content).cv_results_, mixture.cv_results_)
    with pytest.raises(NotFittedError):
        Search().save(path)


@pytest.mark.slow
def test_dask_and_the_plots_take_it(mixture):
    import dask.dataframe
    import matplotlib.figure

    X = pd.DataFrame(chequered(50, 2)[0], columns=["a", "b"])
    lazy = dask.dataframe.from_pandas(X, npartitions=2)
    assert gaussbayes.dask.predict(mixture, lazy).compute().tolist() == mixture.predict(X).tolist()
    assert_allclose(
        gaussbayes.dask.predict_proba(mixture, lazy).compute(), mixture.predict_proba(X)
    )

    def drawn(plot, model, *arguments):
        ax = plot(model, *arguments, ax=matplotlib.figure.Figure().subplots())
        return [each.get_xydata() for each in ax.lines] + [each.get_array() for each in ax.images]

    plot, y = gaussbayes.plot, mixture.predict(X)
    for case in (
        (plot.decision_regions, X),
        (plot.reliability, X, y),
        (plot.correlation_heatmap, "odd"),
    ):
        ours, expected = (drawn(case[0], m, *case[1:]) for m in (mixture, mixture.best_estimator_))
        assert ours
        assert_equal(ours, expected)


def test_n_jobs_reaches_the_chosen_model(mixture):
    assert model_of(copy.copy(mixture).set_params(n_jobs=1)).arguments["n_jobs"] == 1
    assert mixture.best_estimator_.n_jobs is None


@pytest.mark.parametrize(
    ("arguments", "groups", "message"),
    [
        ({"cv": 1}, None, "cv must be an integer of at least 2"),
        ({"cv": "five"}, None, "Expected `?cv`? as an integer"),
        ({"cv": []}, None, "cv gives no split"),
        ({"cv": [([0, 1], [500])]}, None, "pairs of indices into 150 rows"),
        ({"n_components": 0}, None, "n_components, unless it is 'auto', must be"),
        ({"missing": "drop"}, None, "missing must be"),
        ({"priors": [1]}, None, "priors must have one number for each"),
        ({}, [1, 2], "X has 150 rows and groups has 2"),
        ({}, [1] * 150, "at least 2 groups"),
    ],
)
def test_bad_arguments_are_named(arguments, groups, message):
    with pytest.raises(ValueError, match=message):
        Search(**arguments).fit(*blobs(), groups=groups)


ODD_ROWS = {
    "constant": lambda X: 0 * X,
    "constant in a class": lambda X: np.c_[X, (X[:, 0] < 0) & (X[:, 1] > 2)],
    "copied": lambda X: np.c_[X, X, X.sum(axis=1)],
    "one feature": lambda X: X[:, :1],
    "huge": lambda X: X * 1e140,
    "tiny": lambda X: X * 1e-140,
    "mixed units": lambda X: X * [1e-60, 1, 1e60] + [0, 1e9, 0],
    "one remote row": lambda X: np.r_[X[:-1], [[1e120, 0, 0]]],
    "few values": lambda X: X > 1,
}


@pytest.mark.parametrize("change", ODD_ROWS.values(), ids=ODD_ROWS)
def test_odd_rows_do_no_worse_than_with_a_shared_covariance(change):
    X, y = blobs(400)
    X = change(X)
    search, plain = (m.fit(X[300:], y[300:]) for m in (Search(), GaussianBayesClassifier(True)))
    assert search.score(X[:300], y[:300]) > plain.score(X[:300], y[:300]) - 0.05
    assert_allclose(search.predict_proba(X).sum(axis=1), 1)


def test_a_released_pickle_opens_whole():
    """It holds ``Search(n_components=1).fit(*crossed(100))``, and that model's probabilities."""
    fixture = Path(__file__).parents[2] / "fixtures/format-2/search-results.pickle"
    search, probabilities = pickle.loads(fixture.read_bytes())
    assert_allclose(search.predict_proba(crossed(100)[0]), probabilities, rtol=1e-9)
    assert chosen(search).n_test_rows == 100
