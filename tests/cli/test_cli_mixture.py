"""`fit --model mixture`, which holds its rows in memory."""

import numpy as np
import pytest
from cli_support import FEATURES, flowers, saved, small_batches, succeed
from numpy.testing import assert_allclose, assert_array_equal

import gaussbayes
from gaussbayes import _batches

FIT = ["fit", "--target", "kind", "--ignore", "id", "-o", "model", "--model", "mixture"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_small_file_gives_the_fit_of_all_its_rows(tmp_path):
    frame, priors = flowers(), [0.2, 0.3, 0.5]
    path, settings = saved(frame, tmp_path / "data.csv"), ["--set", "n_components=3"]
    with small_batches():
        assert "sample" not in succeed(*FIT, path, *settings, "--set", f"priors={priors}").err
    X = frame[FEATURES]
    expected = gaussbayes.GaussianMixtureClassifier(3, priors=priors).fit(X, frame["kind"])
    assert_allclose(gaussbayes.load("model").predict_proba(X), expected.predict_proba(X), 1e-10)
    outcome = succeed("predict", "model", path, "--reject", 0.1, "--reject-by", "chi2")
    assert outcome.column("prediction") == expected.predict(X).tolist()
    assert "9 components" in succeed("info", "model").out


def test_a_large_file_is_sampled_and_keeps_its_priors(tmp_path, monkeypatch):
    monkeypatch.setattr(_batches, "SAMPLE_ROWS", 300)
    frame = flowers(2000)
    frame.loc[1990:, "kind"] = "rare"
    path = saved(frame, tmp_path / "data.csv")
    assert "seeded sample of 298 of the 2,000 rows" in succeed(*FIT, path).err
    model = gaussbayes.load("model")
    assert_allclose(model.priors_, frame["kind"].value_counts(normalize=True).sort_index())
    with small_batches():
        succeed(*FIT, path)
    assert_array_equal(gaussbayes.load("model").means_, model.means_)


def test_gaps_are_left_out_of_the_fit_and_scored_on_request(tmp_path):
    frame = flowers()
    whole = saved(frame, tmp_path / "whole.csv")
    frame.loc[:4, "width"] = np.nan
    path = saved(frame, tmp_path / "data.csv")
    assert "to 300 rows" in succeed(*FIT, path, "--missing", "em").err
    assert "5 of the 300 rows" in succeed(*FIT, path, "--missing", "marginalize").err
    succeed(*FIT, whole)
    expected = gaussbayes.load("model").refit(missing="marginalize").predict(frame[FEATURES])
    outcome = succeed("predict", "model", path, "--missing", "marginalize")
    assert outcome.column("prediction") == expected.tolist()
