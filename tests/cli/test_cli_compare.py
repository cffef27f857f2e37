import re

import numpy as np
import pytest
from cli_support import FEATURES, flowers, piped, saved, small_batches, succeed
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import gaussbayes
from gaussbayes._cli.models import STRUCTURES

TARGET = ["--target", "kind", "--ignore", "id"]


def printed_table(outcome):
    rows = [re.split(r"\s{2,}", line) for line in outcome.out.splitlines()]
    return {name: cells for name, *cells in rows if cells and name != "model"}


def cross_validated(model, X, y, folds):
    """Score with scikit-learn, dealing each class's rows to the folds in turn."""
    split = PredefinedSplit(y.groupby(y).cumcount() % folds)
    proba = cross_val_predict(model, X, y, cv=split, method="predict_proba")
    accuracy = np.mean(np.unique(y)[proba.argmax(axis=1)] == y)
    return [str(X.shape[1]), f"{accuracy:.4f}", f"{log_loss(y, proba):.4f}"]


@pytest.mark.slow
def test_reference_experiment():
    outcome = succeed("compare")
    table = printed_table(outcome)
    assert table["naive"][:3] == ["110/114", "0.9649", "120"]
    assert table["shared covariance"][:3] == ["109/114", "0.9561", "525"]
    assert table["class covariance"][:3] == ["109/114", "0.9561", "990"]
    assert table["class covariance, pinv"][:3] == ["105/114", "0.9211", "990"]
    assert 107 <= int(table["logistic regression"][0].split("/")[0]) <= 111
    assert f"Back end: {gaussbayes.info()['backend']}" in outcome.out


def test_streamed_cross_validation_equals_that_in_memory(tmp_path):
    frame = flowers().sort_values("kind")
    expected = {
        name: cross_validated(
            gaussbayes.GaussianBayesClassifier(**structure), frame[FEATURES], frame["kind"], 4
        )
        for name, structure in STRUCTURES.items()
    }
    path = saved(frame, tmp_path / "data.csv")
    assert printed_table(succeed("compare", path, *TARGET, "--folds", 4)) == expected
    with small_batches(), piped(path.read_bytes()):
        assert printed_table(succeed("compare", "-", *TARGET, "--folds", 4)) == expected


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_class_that_lies_in_one_fold(tmp_path):
    frame = flowers()
    frame.loc[7, "kind"] = "zinnia"
    outcome = succeed("compare", saved(frame, tmp_path / "data.csv"), *TARGET, "--model", "shared")
    model = gaussbayes.GaussianBayesClassifier(shared_cov=True)
    expected = cross_validated(model, frame[FEATURES], frame["kind"], 5)
    assert printed_table(outcome) == {"shared": expected}


def test_text_columns_bring_in_the_mixed_model(tmp_path):
    frame = flowers()
    frame["colour"] = np.where(frame["kind"] == "iris", "blue", "red")
    with small_batches(4000):
        table = printed_table(succeed("compare", saved(frame, tmp_path / "data.csv"), *TARGET))
    X = frame[[*FEATURES, "colour"]]
    assert table["mixed"] == cross_validated(gaussbayes.MixedNB(), X, frame["kind"], 5)
    assert table["full"][0] == "3"

    # A setting goes to the models that have it.
    shrunk = printed_table(succeed("compare", tmp_path / "data.csv", *TARGET, "--set=shrinkage=1"))
    assert (shrunk["mixed"], shrunk["full"]) == (table["mixed"], table["naive"])


@pytest.mark.slow
def test_plot(tmp_path):
    path = saved(flowers(), tmp_path / "data.csv")
    succeed("compare", path, *TARGET, "--model", "naive", "--plot", tmp_path / "models.png")
    assert (tmp_path / "models.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "options",
    [
        ["--model", "naive"],
        ["--model", "naive", "--set", "priors=[0.2,0.3,0.5]"],
        ["--model", "naive", "--set", "costs=[[0,1,2],[1,0,1],[2,1,0]]"],
        ["--model", "naive", "--missing", "em"],
        ["--model", "full", "--missing", "em"],
    ],
)
def test_a_warning_names_its_column(tmp_path, options):
    frame = flowers()
    frame["rare"] = (np.arange(len(frame)) % 7 == 0) * (frame["kind"] != frame["kind"][0]) * 1.0
    if "em" in options:
        frame.loc[::10, "width"] = np.nan
    outcome = succeed(
        "compare", saved(frame, tmp_path / "data.csv"), *TARGET, *options, "--set=pooling=0"
    )
    assert "Column 'rare' of X is constant" in outcome.err
    assert outcome.err.count("warning:") == 1
