"""``--missing em``, and the sample that it takes of a large file."""

import numpy as np
import pandas as pd
import pytest
from cli_support import FEATURES, flowers, saved, small_batches, succeed
from numpy.testing import assert_allclose, assert_array_equal

import gaussbayes
from gaussbayes import GaussianBayesClassifier, _batches
from gaussbayes._cli.models import STRUCTURES

WHOLE = flowers(900).drop(columns="id")
FRAME = WHOLE.mask((np.random.default_rng(0).random(WHOLE.shape) < 0.2) & [True, True, True, False])
X, Y = FRAME[FEATURES], FRAME["kind"]


def fit(frame, folder, *options, missing="em", batch=2000):
    path, output = saved(frame, folder / "data.csv"), folder / "model"
    with small_batches(batch):
        outcome = succeed(
            "fit", path, "--target", "kind", "--missing", missing, "-o", output, *options
        )
    return gaussbayes.load(output), outcome.err


@pytest.mark.parametrize("name", ["naive", "shared-spherical", "shared", "full"])
def test_it_fits_and_predicts_as_the_library_does(tmp_path, name):
    model, messages = fit(FRAME, tmp_path, "--model", name, "--set", "priors=[0.2, 0.3, 0.5]")
    expected = GaussianBayesClassifier(missing="em", priors=[0.2, 0.3, 0.5], **STRUCTURES[name])
    assert_allclose(model.predict_proba(X), expected.fit(X, Y).predict_proba(X), atol=1e-10)
    assert "900 rows" in messages
    assert "sample" not in messages
    for options in ([], ["--missing", "em"], ["--missing", "marginalize"]):
        outcome = succeed("predict", tmp_path / "model", tmp_path / "data.csv", *options)
        assert outcome.column("prediction") == list(expected.predict(X))


def test_a_large_file_is_sampled_alike_in_any_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(_batches, "SAMPLE_ROWS", 320)
    frame = pd.concat([FRAME, WHOLE[:20].assign(kind="rare")])
    model, messages = fit(frame, tmp_path)
    assert "sample of 320 of the 920 rows" in messages
    assert_allclose(model.class_count_, frame["kind"].value_counts().sort_index())
    assert_allclose(model.means_[2], WHOLE[FEATURES][:20].mean())
    assert_allclose(model.means_, frame.groupby("kind").mean(), atol=0.6)
    assert_array_equal(fit(frame, tmp_path, batch=100_000)[0].covs_, model.covs_)


def test_a_file_without_gaps_is_never_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(_batches, "SAMPLE_ROWS", 100)
    model, messages = fit(WHOLE, tmp_path)
    assert "sample" not in messages
    assert_allclose(model.covs_, GaussianBayesClassifier().fit(WHOLE[FEATURES], Y).covs_)


def test_compare_fits_each_fold_from_every_cell(tmp_path):
    path, folds = saved(FRAME, tmp_path / "data.csv"), FRAME.groupby("kind").cumcount() % 5
    with small_batches():
        report = succeed("compare", path, "--target", "kind", "--missing", "em").out
    table = {line.split()[0]: line.split() for line in report.splitlines() if line}
    for name, structure in STRUCTURES.items():
        model, right = GaussianBayesClassifier(missing="em", **structure), 0
        for held in (folds == fold for fold in range(5)):
            right += (model.fit(X[~held], Y[~held]).predict(X[held]) == Y[held]).sum()
        assert table[name][2] == f"{right / 900:.4f}"


@pytest.mark.parametrize("name", ["naive", "full"])
def test_many_gaps_give_the_fit_of_the_library_also_with_marginalize(tmp_path, name):
    model = fit(FRAME, tmp_path, "--model", name, missing="marginalize")[0]
    expected = GaussianBayesClassifier(missing="marginalize", **STRUCTURES[name]).fit(X, Y)
    assert_allclose(model.class_count_, Y.value_counts().sort_index())
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)
