"""Real embeddings, images and spectra, beside the script that an expert would write."""

from copy import deepcopy
from functools import cache, cached_property, partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import report
from datasets import real, repeats
from reference import MODELS, Gaussians, check, count_wrong, estimator
from script import Script, SharedScript

ROWS = {"CLINC": 18_000, "zip": 40_000, "Pines": 42_000, "satimage": 400_000, "letter": 400_000}
#: What makes each model accurate, where the textbook's estimate is not.
SETTINGS = {
    "CLINC shared": {"shrinkage": 0.1, "shrinkage_target": "spherical"},
    "CLINC full": {"shrinkage": 0.5, "shrinkage_target": "spherical"},
    "zip full": {"shrinkage": 0.3, "shrinkage_target": "spherical"},
    "Pines full": {"pooling": 0.3, "shrinkage": 0.001},
}
CASES = [f"{data} {model}" for data in ROWS for model in MODELS]
WIDE = ["CLINC naive", "CLINC shared", "CLINC full", "zip full", "Pines full"]

# The textbook's naive model warns of the columns that are constant in some classes.
pytestmark = pytest.mark.filterwarnings("ignore:Column .* constant in class")


class Case:
    """A model and the test rows, repeated and shuffled. Every row's answer is checked."""

    def __init__(self, name, scaled):
        self.name, (data, self.model) = name, name.split()
        self.data = real(data)
        self.picks = repeats(scaled(ROWS[data]), len(self.data.X_test))
        self.X = self.data.X_test[self.picks]
        self.native = self.fit("native")
        self.gaussians = Gaussians.of(self.native, self.model, self.data.X)
        self.peer_rounds = {"CLINC full": 1}.get(name, 2 if self.model == "full" else None)

    def fit(self, backend):
        new = estimator(self.model, backend, dtype="float32", **SETTINGS.get(self.name, {}))
        return new.fit(self.data.X, self.data.y)

    def contender(self, name):
        return self.fit(name) if name == "numpy" else getattr(self, name)

    @cached_property
    def script(self):
        return Script(self.gaussians, self.X)

    @cached_property
    def log_joint(self):
        distinct, positions = np.unique(self.picks, return_inverse=True)
        return self.gaussians.log_joint(self.data.X_test[distinct])[positions]


@pytest.fixture(scope="module")
def cases(scaled):
    return cache(partial(Case, scaled=scaled))


@pytest.fixture
def case(request, cases):
    return cases(request.param)


def on(names):
    return pytest.mark.parametrize("case", names, indirect=True, ids=lambda n: n.replace(" ", "-"))


def race(measure, table, case, contender, method, X, log_joint):
    """Ours have to be right. The script loses digits, so its mistakes are counted."""
    score = getattr(case.contender(contender), method)
    rounds = 6 if case.name == "CLINC full" else None  # Its first calls prepare the pruning.
    rounds = rounds if contender == "native" else case.peer_rounds
    answers = measure(table, case.name, contender, lambda: score(X), rounds)
    if contender == "script":
        labels = answers if answers.ndim == 1 else answers.argmax(axis=1)
        assert count_wrong(labels, log_joint) < len(X) / 5
        report.show(table, case.name, "script's wrong rows", f"{count_wrong(answers, log_joint):,}")
    else:
        check(answers, log_joint)


@pytest.mark.parametrize("contender", ["native", "numpy", "script"])
@on(CASES)
def test_predict(measure, case, contender):
    race(measure, "Real data, `predict`", case, contender, "predict", case.X, case.log_joint)


@pytest.mark.parametrize("contender", ["native", "script"])
@on(CASES)
def test_predict_proba(measure, case, contender):
    table = "Real data, `predict_proba`"
    race(measure, table, case, contender, "predict_proba", case.X, case.log_joint)


@pytest.mark.parametrize("contender", ["native", "script"])
@on(WIDE)
def test_rows_from_no_class(measure, case, contender):
    """Shuffling each column on its own leaves little to prune."""
    X = np.random.default_rng(0).permuted(case.X[: len(case.X) // 10], axis=0)
    log_joint = case.gaussians.log_joint(X)
    race(measure, "Rows from no class, `predict`", case, contender, "predict", X, log_joint)


@on(["CLINC full", "satimage full"])
class TestOtherMethods:
    @pytest.fixture
    def timed(self, measure, case):
        def timed(row, method, *arguments):
            call = getattr(case.native, method)
            return measure(case.name, row, "native", lambda: call(case.X, *arguments), rounds=2)

        return timed

    def test_classify(self, timed, case):
        found = timed("`classify`", "classify")
        check(found.label, case.log_joint)
        expected = special.softmax(case.log_joint, axis=1).max(axis=1)
        assert_allclose(found.probability, expected, rtol=0, atol=1e-3)

    def test_score_samples(self, timed, case):
        expected = special.logsumexp(case.log_joint, axis=1)
        assert_allclose(timed("`score_samples`", "score_samples"), expected, rtol=0, atol=1e-3)

    def test_float64_probabilities(self, measure, case):
        model, X = deepcopy(case.native).set_params(dtype="float64"), case.X.astype(np.float64)
        row = "`predict_proba`, float64"
        found = measure(case.name, row, "native", lambda: model.predict_proba(X), rounds=3)
        assert found.dtype == np.float64
        check(found, case.log_joint)

    def test_top_k(self, timed, case):
        labels, _ = timed("`predict_top_k(X, 5)`", "predict_top_k", 5)
        found = np.take_along_axis(case.log_joint, labels, axis=1)
        assert_allclose(found, -np.sort(-case.log_joint)[:, :5], rtol=0, atol=1e-3)


@pytest.mark.parametrize("chunk", [None, 256, 2048], ids=["native", "script-256", "script-2048"])
@on(["CLINC shared", "satimage shared"])
class TestSharedMethods:
    """A distance in float32 may be off by 1/8, and is in fact far closer."""

    @pytest.fixture
    def directions(self, case):
        ends = np.eye(case.X.shape[1] + 1)[:, 1:]
        scores = deepcopy(case.native).set_params(dtype="float64").transform(ends)
        return scores[1:] - scores[0]

    @pytest.fixture
    def timed(self, measure, case, directions, chunk):
        model = SharedScript(case.gaussians, directions, chunk) if chunk else case.native
        cell = "script" if chunk else "native"
        return lambda name: measure(
            case.name, f"`{name}`", cell, lambda: getattr(model, name)(case.X)
        )

    def test_mahalanobis(self, timed, case):
        expected = 2 * (case.gaussians.constants - case.log_joint)
        assert_allclose(timed("mahalanobis"), expected, rtol=0, atol=0.01)

    def test_classify(self, timed, case, chunk):
        labels, probabilities, _, log_densities, *_ = timed("classify")
        assert count_wrong(labels, case.log_joint) <= (len(labels) // 1000 if chunk else 0)
        expected = special.softmax(case.log_joint, axis=1).max(axis=1)
        assert_allclose(probabilities, expected, rtol=0, atol=1e-3)
        assert_allclose(log_densities, special.logsumexp(case.log_joint, axis=1), rtol=0, atol=0.01)

    def test_transform(self, timed, case, directions):
        assert np.ptp(timed("transform") - case.X @ directions, axis=0).max() < 1e-3
