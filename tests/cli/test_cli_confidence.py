"""predict --confidence, --top-k and --reject write what the models' methods give."""

import numpy as np
import pandas as pd
import pytest
from cli_support import FEATURES, flowers, refusal, saved, small_batches, succeed

import gaussbayes

FRAME = flowers(600)
X, y = FRAME[FEATURES], FRAME["kind"]
COSTS = [[0, 1, 1], [9, 0, 9], [1, 1, 0]]


def files(folder, model):
    model.save(folder / "model")
    return folder / "model", saved(FRAME, folder / "flowers.csv")


@pytest.mark.parametrize(
    "model",
    [
        gaussbayes.GaussianBayesClassifier(costs=COSTS),
        gaussbayes.MixedNB(costs=COSTS),
        gaussbayes.GaussianNB(),
        gaussbayes.LinearDiscriminantAnalysis(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_model_gives_confidence_and_top_classes(model, tmp_path):
    paths, output = files(tmp_path, model.fit(X, y)), tmp_path / "out.parquet"
    with small_batches():
        succeed("predict", *paths, "--confidence", "--top-k", 2, "--keep", "id", "-o", output)
    found, proba = pd.read_parquet(output), model.predict_proba(X)
    tops = ["top_1", "top_1_proba", "top_2", "top_2_proba"]
    assert list(found) == ["id", "prediction", "confidence", *tops]
    assert found["prediction"].tolist() == model.predict(X).tolist()
    own = proba[model.classes_ == model.predict(X)[:, None]]
    np.testing.assert_allclose(found["confidence"], own)
    assert (found[tops[::2]] == model.classes_[np.argsort(-proba)[:, :2]]).all(axis=None)
    np.testing.assert_allclose(found[tops[1::2]], -np.sort(-proba)[:, :2])


def test_without_a_calibration_only_chi2_rejects(tmp_path):
    paths = files(tmp_path, model := gaussbayes.GaussianBayesClassifier().fit(X, y))
    assert "--model auto. --reject-by chi2" in refusal("predict", *paths, "--reject", 0.1)
    outcome = succeed("predict", *paths, "--reject", 0.1, "--reject-by", "chi2")
    expected = model.classify(X, 0.1, by="chi2").accepted
    assert outcome.column("accepted") == [str(flag).lower() for flag in expected]


def test_reject_follows_the_calibration(tmp_path):
    model = gaussbayes.GaussianBayesClassifier().fit(X[:300], y[:300])
    paths = files(tmp_path, model.calibrate(X[300:], y[300:]))
    outcome = succeed("predict", *paths, "--reject", 0.1, "--confidence")
    expected = model.classify(X, 0.1)
    assert (outcome.rows[0], outcome.warnings) == (["prediction", "confidence", "accepted"], [])
    assert outcome.column("accepted") == [str(flag).lower() for flag in expected.accepted]
    np.testing.assert_allclose(np.array(outcome.column("confidence"), float), expected.probability)
    assert "--reject-by chi2" in refusal("predict", *paths, "--reject", 1e-4)
    succeed("predict", *paths, "--reject", 0.1, "--top-k", 1, "-o", tmp_path / "out.npy")
    array = np.load(tmp_path / "out.npy")
    np.testing.assert_array_equal(array["accepted"], expected.accepted)
    assert array["top_1"].tolist() == expected.label.tolist()
    assert f"temperature: {model.temperature_:.3g}" in succeed("info", paths[0]).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--top-k", "4"], "only 3 classes"),
        (["--reject-by", "chi2"], "needs --reject"),
        (["--top-k", "0"], "from 1 up"),
        (["--reject", "5"], "from 0 to 1"),
        (["--reject", "1%"], "such as 0.01"),
        (["--reject", "nan"], "from 0 to 1"),
        (["--reject", "0.1"], "a GaussianNB lacks"),
    ],
)
def test_what_cannot_be_done_is_named(options, message, tmp_path):
    paths = files(tmp_path, gaussbayes.GaussianNB().fit(X, y))
    assert message in refusal("predict", *paths, *options)


@pytest.mark.parametrize("options", [["--confidence"], ["--top-k", 2], ["--reject", 0]])
def test_a_gap_is_placed_in_the_file(options, tmp_path):
    model, _ = files(tmp_path, gaussbayes.GaussianBayesClassifier().fit(X, y))
    path = saved(FRAME.assign(width=FRAME["width"].mask(FRAME.index == 40)), tmp_path / "gap.csv")
    assert refusal("predict", model, path, *options) == refusal("predict", model, path)
