"""What a nightly job does with a saved model: evaluate it, update it, and score several files."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from cli_support import FEATURES, flowers, piped, refusal, saved, small_batches, succeed
from numpy.testing import assert_allclose
from sklearn import metrics

import gaussbayes
from gaussbayes import GaussianBayesClassifier, MixedNB

FRAME = flowers()
X, Y = FRAME[FEATURES], FRAME["kind"]
COSTS = [[0, 1, 1], [9, 0, 9], [1, 1, 0]]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with small_batches(4000):
        yield


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(4))
def test_the_figures_are_those_of_scikit_learn(tmp_path, seed):
    model = [
        GaussianBayesClassifier(costs=COSTS),
        GaussianBayesClassifier(diagonal=True),
        MixedNB(),
        gaussbayes.GaussianNB(),
    ][seed]
    names = np.array([["b", "d", "f", "a", "e"], [2, 10, 30, 1, 11]][seed % 2])
    model.fit(X, names[Y.factorize()[0]]).save("model")
    # The rows may lack a class of the model, and have two that it lacks.
    test = flowers(seed=seed + 1)
    test["kind"] = names[np.random.default_rng(seed).integers(seed // 2, 3 + seed % 3, size=300)]
    files = saved(test[:100], tmp_path / "a.parquet"), saved(test[100:], tmp_path / "b.csv")
    outcome = succeed("evaluate", "model", *files, "--target", "kind", "--json")

    report, true, said = json.loads(outcome.out), test["kind"], model.predict(test[FEATURES])
    classes = sorted({*true.tolist(), *model.classes_.tolist()})
    proba = pd.DataFrame(model.predict_proba(test[FEATURES]), columns=model.classes_)
    options = {"labels": classes, "average": None, "zero_division": 0}
    expected = {
        "accuracy": metrics.accuracy_score(true, said),
        "balanced_accuracy": metrics.balanced_accuracy_score(true, said),
        "kappa": metrics.cohen_kappa_score(true, said),
        "log_loss": metrics.log_loss(
            true, proba.reindex(columns=classes, fill_value=0), labels=classes
        ),
        "precision": metrics.precision_score(true, said, **options),
        "recall": metrics.recall_score(true, said, **options),
        "confusion": metrics.confusion_matrix(true, said, labels=classes),
    }
    assert report.pop("classes") == classes
    assert report.keys() == expected.keys()
    for name, value in expected.items():
        assert_allclose(report[name], value, rtol=1e-9, atol=1e-12, err_msg=name)
    for label in classes:
        assert (f"'{label}'" in outcome.err) == (label not in model.classes_)


def test_the_report_for_a_reader(tmp_path):
    GaussianBayesClassifier().fit([[0], [1], [8], [9]], [1, 1, 2, 2]).save("model")
    (tmp_path / "a.csv").write_text("x,kind\n0,1\n1,1.0\n8,1\n9,2\n9,other\n5,\n")
    outcome = succeed("evaluate", "model", "a.csv", "--target", "kind")
    lines = [" ".join(line.split()) for line in outcome.out.splitlines()]
    assert {"Evaluated on 5 rows.", "accuracy 0.6000", "balanced accuracy 0.5556"} <= set(lines)
    assert {"1 3 1.0000 0.6667", "other (never seen) 1 - 0.0000"} <= set(lines)
    assert lines[-4:] == ["1 2 other", "1 2 1 0", "2 0 1 0", "other 0 1 0"]
    assert "left out 1 row with no label" in outcome.err


def test_many_classes_get_their_commonest_mistakes():
    x, y = np.arange(80)[:, None] / 2, np.arange(80) // 2
    GaussianBayesClassifier(shared_cov=True).fit(x, y).save("model")
    np.save("x.npy", x)
    np.save("y.npy", np.r_[39, 39, y[2:]])
    report = succeed("evaluate", "model", "x.npy", "--labels", "y.npy").out
    assert report.splitlines()[-1].split() == ["39", "0", "2"]


@pytest.mark.parametrize(
    "model",
    [GaussianBayesClassifier(shrinkage=0.2), MixedNB(), gaussbayes.GaussianNB(var_smoothing=0)],
    ids=["full", "mixed", "twin"],
)
@pytest.mark.parametrize("is_named", [True, False])
def test_an_update_equals_one_fit(tmp_path, model, is_named):
    frame = FRAME.drop(columns="id").sort_values("kind")  # The last class comes with the update.
    if isinstance(model, MixedNB):
        frame["colour"] = np.where(frame["kind"] == "rosé", "pink", "blue")
    rows, y = frame.drop(columns="kind"), frame["kind"]
    rows = rows if is_named else rows.to_numpy()
    model.fit(rows[:150], y[:150]).save("model")
    with piped(frame[200:].to_csv(index=False).encode()):
        files = saved(frame[150:200], tmp_path / "a.parquet"), "-"
        outcome = succeed("fit", *files, "--target", "kind", "--update", "model", "-o", "model")
    assert ("Updated model with 150 rows." in outcome.err, outcome.warnings) == (True, [])
    found = gaussbayes.load("model").predict_proba(rows)
    assert_allclose(found, model.fit(rows, y).predict_proba(rows), atol=1e-9)


def test_an_update_keeps_the_types_of_labels_and_categories(tmp_path):
    frame = pd.DataFrame({"code": [1, 2, 1, 3], "kind": ["7", "8", "7", "9"]})
    MixedNB("categorical").fit(frame[["code"]][:2], frame["kind"][:2]).save("old")
    succeed(
        "fit",
        saved(frame[2:], tmp_path / "a.csv"),
        "--target",
        "kind",
        "--update",
        "old",
        "-o",
        "new",
    )
    model = gaussbayes.load("new")
    assert (model.classes_.tolist(), model.categories_[0].tolist()) == (["7", "8", "9"], [1, 2, 3])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"width": [*X["width"][:-1], "wide"]}, [], "line 301, column 3"),
        ({"kind": [1] * 299 + ["other"]}, [], "'other'"),
        ({}, ["--set", "ridge=1"], "no --set"),
        ({}, ["--model", "naive"], "not allowed with"),
    ],
)
def test_an_update_that_fails_leaves_the_old_model(tmp_path, change, options, message):
    GaussianBayesClassifier().fit(X, Y.factorize()[0]).save(model := tmp_path / "model")
    before, path = (
        model.read_bytes(),
        saved(FRAME.assign(**{"kind": 1, **change}), tmp_path / "a.csv"),
    )
    assert message in refusal(
        "fit", path, "--target", "kind", "--update", model, "-o", model, *options
    )
    assert model.read_bytes() == before


def test_a_mixture_cannot_be_updated(tmp_path):
    gaussbayes.GaussianMixtureClassifier(2).fit(X, Y).save("old")
    command = ["fit", saved(FRAME, tmp_path / "a.csv"), "--target", "kind", "--update", "old"]
    assert "all its rows" in refusal(*command, "-o", "new")


def test_several_files_give_one_output_and_one_closing_line(tmp_path):
    (model := GaussianBayesClassifier().fit(X, Y)).save("model")
    first = saved(FRAME[:100], tmp_path / "a.csv")
    second = saved(FRAME[100:].iloc[:, ::-1].astype({"id": int}), tmp_path / "b.parquet")
    outcome = succeed("predict", "model", first, second, "--keep", "id")
    assert outcome.column("prediction") == list(model.predict(X))
    assert outcome.column("id") == list(FRAME["id"])
    assert re.fullmatch(r"Predicted 300 rows in \d+\.\d s\.\n", outcome.err)
    # As a number, 007 would lose its zeros.
    assert "--keep cannot store it" in refusal("predict", "model", second, first, "--keep", "id")
    assert "absent" in refusal("predict", "model", first, "absent")
