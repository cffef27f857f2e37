"""Accuracy and calibration on real data: the figures of docs/accuracy.md and docs/guide.md."""

import copy

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from datasets import out_of_scope, real, split
from gaussbayes import GaussianBayesClassifier, GaussianBayesClassifierCV
from report import show

SETS = ["letter", "pendigits", "satimage", "zip", "spambase", "Pines-half", "Pines-tenth", "CLINC"]

# The textbook's estimates are measured too, and they warn.
pytestmark = pytest.mark.filterwarnings("ignore:.*(constant in class|too few rows)")


def load(name):
    share = {"Pines-half": 0.5, "Pines-tenth": 0.1}.get(name)
    return split(*real("Pines")[:2], share) if share else real(name)


def accuracy(labels, y):
    """Return it in percent. Any working model is well above chance."""
    share = np.mean(labels == y)
    assert share > 1.3 / len(np.unique(y))
    return f"{100 * share:.1f}"


def loss(model, X, y):
    probabilities = model.predict_proba(X).astype(np.float64)
    return f"{log_loss(y, probabilities / probabilities.sum(axis=1, keepdims=True)):.3f}"


def rejected(model, X):
    return f"{100 * np.mean(~model.classify(X, 0.01).accepted):.1f}"


def show_out_of_scope(row, model, X):
    rows = np.vstack([X, out_of_scope()])
    for column, relative in {"By distance": False, "By relative distance": True}.items():
        least = model.mahalanobis(rows, relative=relative).min(axis=1)
        area = roc_auc_score(np.arange(len(rows)) >= len(X), least)
        show("CLINC, out-of-scope AUROC", row, column, f"{area:.3f}")


# The search, beside other classifiers.

CLASSIFIERS = {
    "Search": GaussianBayesClassifierCV,
    "Untuned": GaussianBayesClassifier,
    "Logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "SVM": lambda: make_pipeline(StandardScaler(), SVC(C=100)),
    # Without the penalty it diverges on the smallest classes of Pines.
    "Boosting": lambda: HistGradientBoostingClassifier(l2_regularization=1, random_state=0),
}
ENTRIES = [(name, kind) for name in SETS for kind in CLASSIFIERS]
ENTRIES.remove(("CLINC", "Boosting"))  # It would grow 15,000 trees on 384 features.


@pytest.fixture(scope="module", params=ENTRIES, ids="-".join)
def entry(request):
    name, kind = request.param
    return name, kind, CLASSIFIERS[kind]()


def test_classifiers_fit(measure, entry, tmp_path):
    name, kind, model = entry
    X, y, X_test, y_test = load(name)
    measure("Time of `fit`", name, kind, lambda: model.fit(X, y), rounds=1)
    if hasattr(model, "predict_proba"):
        show("Test log loss", name, kind, loss(model, X_test, y_test))
    if kind == "Search":
        chosen = ", ".join(f"{key}={value}" for key, value in model.best_params_.items() if value)
        show("The search", name, "Rejected at `reject=0.01`, %", rejected(model, X_test))
        show("The search", name, "Chose", chosen)
        model.save(file := tmp_path / "chosen.model")
        show("The search", name, "Model file, MB", f"{file.stat().st_size / 1e6:.1f}")
        if name == "CLINC":
            show_out_of_scope("Search", model, X_test)


def test_classifiers_predict(measure, entry):
    name, kind, model = entry
    X, y, X_test, y_test = load(name)
    if not hasattr(model, "classes_"):  # The test above was left out.
        model.fit(X, y)
    rounds = 1 if kind in ("SVM", "Boosting") else None
    labels = measure("Time of `predict`", name, kind, lambda: model.predict(X_test), rounds)
    show("Test accuracy, %", name, kind, accuracy(labels, y_test))


@pytest.mark.parametrize(("kind", "n_jobs"), [("Search", None), ("Grid", None), ("Grid", -1)])
@pytest.mark.parametrize("name", ["letter", "pendigits", "satimage", "spambase"])
def test_grid_search(measure, name, kind, n_jobs):
    """`GridSearchCV` gets the same candidates and folds, and its better `n_jobs`."""
    (X, y, X_test, y_test), folds = load(name), StratifiedKFold(5, shuffle=True, random_state=0)
    search = GaussianBayesClassifierCV(cv=folds, n_components=1).fit(X, y)
    if kind == "Grid":
        tried = np.array(search.cv_results_["params"])[search.cv_results_["n_test_rows"] > 0]
        grid = [{key: [value] for key, value in each.items()} for each in tried]
        GridSearchCV(GaussianBayesClassifier(), grid[:2], n_jobs=n_jobs).fit(X, y)  # Start workers.
        search = GridSearchCV(GaussianBayesClassifier(), grid, cv=folds, n_jobs=n_jobs)
    table = "Search of single Gaussians"
    measure(table, name, kind, lambda: search.fit(X, y), rounds=1)
    show(table, name, f"{kind}, accuracy %", accuracy(search.predict(X_test), y_test))


# Settings chosen by hand.

FIXED = [
    {},
    {"diagonal": True},
    {"shared_cov": True},
    {"shared_cov": True, "shrinkage": "oas"},
    {"pooling": 0},
    {"shrinkage": "oas"},
    {"pooling": 0.5},
    {"pooling": 0.5, "shrinkage": 0.1},
]


@pytest.mark.parametrize("name", SETS)
def test_fixed_settings(name):
    X, y, X_test, y_test = load(name)
    for settings in FIXED:
        row = ", ".join(f"`{key}={value!r}`" for key, value in settings.items()) or "None"
        labels = GaussianBayesClassifier(**settings).fit(X, y).predict(X_test)
        show("Fixed settings, test accuracy %", row, name, accuracy(labels, y_test))


# Calibration.

CALIBRATED = {
    "letter": {},
    "satimage": {},
    "zip": {"shrinkage": 0.3, "shrinkage_target": "spherical"},
    "CLINC": {"shared_cov": True},
}


def calibrations(name):
    """Fit three quarters of the training rows, and calibrate on the rest."""
    X, y, X_held, y_held = split(*real(name)[:2], 0.75)
    plain = GaussianBayesClassifier(pooling=0, **CALIBRATED[name]).fit(X, y)
    return {
        "Plain": plain,
        "Tempered": copy.copy(plain).calibrate(X_held, y_held, heavy_tails=False),
        "Calibrated": copy.copy(plain).calibrate(X_held, y_held),
    }


@pytest.mark.parametrize("name", CALIBRATED)
def test_calibration_gains(name):
    (_, _, X, y), models = real(name), calibrations(name)
    losses = {
        kind: -model.predict_log_proba(X)[np.arange(len(y)), y].mean()
        for kind, model in models.items()
    }
    assert losses["Calibrated"] < losses["Plain"]
    for kind, value in losses.items():
        show("Calibration", name, f"{kind}, log loss", f"{value:.2f}")
    limit = stats.chi2.isf(0.01, np.count_nonzero(models["Plain"].vars_[0]))
    beyond = np.mean(models["Plain"].classify(X).mahalanobis > limit)
    show("Calibration", name, "Rejected at 0.01 by chi-square, %", f"{100 * beyond:.1f}")
    show("Calibration", name, "Once calibrated, %", rejected(models["Calibrated"], X))
    if name == "CLINC":
        show_out_of_scope("Shared, calibrated", models["Calibrated"], X)


@pytest.mark.parametrize("kind", ["Plain", "Calibrated"])
def test_calibration_shifted_priors(kind):
    """Draw the test rows again, with 20 sets of Dirichlet(0.5) priors."""
    (_, _, X, y), model = real("satimage"), calibrations("satimage")[kind]
    rng, figures = np.random.default_rng(0), []
    for priors in rng.dirichlet(np.full(6, 0.5), 20):
        rows = rng.choice(len(y), len(y), p=(priors / np.bincount(y))[y])
        choices = None, model.estimate_priors(X[rows]), priors
        figures.append([model.refit(priors=each).score(X[rows], y[rows]) for each in choices])
    means = dict(zip(("Training", "Estimated", "True"), np.mean(figures, axis=0), strict=True))
    assert means["Estimated"] > means["Training"]
    for whose, mean in means.items():
        show("Shifted satimage, accuracy %", kind, f"{whose} priors", f"{100 * mean:.1f}")


@pytest.mark.parametrize("kind", ["Plain", "Calibrated"])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "classify"])
@pytest.mark.parametrize("name", CALIBRATED)
def test_calibration_cost(measure, name, method, kind):
    X, model = real(name).X_test, calibrations(name)[kind]
    score = getattr(model, method)
    found = measure("Time of a calibrated model", f"{name}, `{method}`", kind, lambda: score(X))
    labels = found.label if method == "classify" else found
    labels = labels if labels.ndim == 1 else labels.argmax(axis=1)
    assert np.mean(labels == model.predict_log_proba(X).argmax(axis=1)) > 0.999
