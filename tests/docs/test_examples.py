"""Each script in examples/ runs as it stands, and its results are right."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import rasterio
from scipy.special import softmax
from scipy.stats import multivariate_normal

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a script in an empty folder, and return its variables."""

    def run(name):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")

    return run


def test_every_example_has_a_test():
    assert [
        path.name for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()
    ] == []


def test_raster(run):
    script = run("raster")
    raster, (labels, confidence, *_) = script["scene"], script["maps"]
    assert raster.dtype == np.int16
    with rasterio.open("classes.tif") as file:
        np.testing.assert_array_equal(file.read(1), labels)
    is_gap = (raster == -9999).any(axis=0)
    assert is_gap.sum() == 60 * 220 + 480
    np.testing.assert_array_equal(labels == 0, is_gap)
    np.testing.assert_array_equal(np.isnan(confidence), is_gap)
    assert np.mean(labels[~is_gap] == script["truth"][~is_gap]) > 0.97

    surveyed = (script["training"] > 0) & ~is_gap
    X, y = raster[:, surveyed].T, script["truth"][surveyed]
    row, labels, confidence = raster[:, 0, :500].T, labels[0, :500], confidence[0, :500]
    scores = [  # A scene's classes have equal priors.
        multivariate_normal(X[y == k].mean(axis=0), np.cov(X[y == k].T, bias=True)).logpdf(row)
        for k in range(1, 5)
    ]
    np.testing.assert_array_equal(labels, 1 + np.argmax(scores, axis=0))
    np.testing.assert_allclose(confidence, softmax(scores, axis=0).max(axis=0), atol=1e-3)


def test_embeddings(run, capsys):
    script = run("embeddings")
    printed = dict(re.findall(r"^([a-z, -]+?):? +([\d.% ]+)$", capsys.readouterr().out, re.M))
    shares = {name: list(map(float, row.replace("%", "").split())) for name, row in printed.items()}
    assert shares["known topics right"][0] > 99
    assert shares["chi-square"][0] > 10
    known, unknown = shares["calibrated, relative"]
    assert 0.4 < known < 2  # 1% was asked for.
    assert unknown > 90
    assert script["model"].classes_.tolist() == list(range(40))
    assert shares["new topics right, once learnt"][0] > 99


def test_parquet_dataset(run):
    script = run("parquet_dataset")
    found, latest = (script[name].to_table().sort_by("id") for name in ("scored", "latest"))
    assert script["model"].class_count_.sum() == 40_000
    np.testing.assert_array_equal(found["id"], np.arange(40_000, 50_000))
    X = np.array(latest["vector"].to_pylist())
    nearest = np.argmin([((X - centre) ** 2).sum(axis=1) for centre in script["centres"]], axis=0)
    assert np.mean(found["prediction"].to_numpy() == script["TOPICS"][nearest]) > 0.99


def test_grid_search(run):
    script = run("grid_search")
    search, test = script["search"], (script["X_test"], script["y_test"])
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.score(*test) > script["plain"].score(*test) > 0.97


def test_bias_variance(run, capsys):
    script = run("bias_variance")
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    assert len(lines) == 2 + len(script["MODELS"])
    assert {line.count("|") for line in lines} == {3 + len(script["SIZES"])}

    def accuracy(**arguments):
        return script["accuracy"][script["MODELS"].index(arguments)]

    naive, shared, full = accuracy(diagonal=True), accuracy(shared_cov=True), accuracy(pooling=0)
    few, best = script["SIZES"].index(25), script["truth"].score(script["X_test"], script["y_test"])
    assert full[few] + 0.05 < min(naive[few], shared[few])
    assert accuracy()[few] == pytest.approx(shared[few], abs=0.01)
    assert accuracy()[-1] == full[-1]
    assert naive[-1] < shared[-1] < full[-1] == pytest.approx(best, abs=0.005)


def test_draw_models(run, tmp_path, capsys):
    matplotlib.use("agg")
    plt.close(run("draw_models")["figure"])
    naive, shared, full = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert 85 < max(naive, shared) < full
    picture = plt.imread(tmp_path / "models.png")
    assert picture.shape == plt.imread(EXAMPLES.parent / "docs/images/models.png").shape
    assert np.mean(picture.min(axis=2) < 0.9) > 0.5  # Mostly tinted regions.


def test_serve_onnx(run):
    script = run("serve_onnx")
    expected = script["model"].predict_proba(script["X_test"])
    np.testing.assert_allclose(script["probabilities"], expected, atol=1e-4)
    assert np.mean(script["labels"] == script["y_test"]) > 0.97
