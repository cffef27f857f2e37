"""Mixtures in pictures and on Dask."""

import dask.array as da
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaussbayes.dask
from gaussbayes import GaussianMixtureClassifier, plot
from support import blobs

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("shared_cov", [False, True])
def test_each_component_has_ellipses_in_the_colour_of_its_class(shared_cov):
    X, y = blobs(d=2)
    model = GaussianMixtureClassifier({0: 2, 1: 3, 2: 2}, shared_cov=shared_cov).fit(X, y)
    ax = plot.decision_regions(model.refit(priors=[0.5, 0.5, 0]), X, y)
    rings = [line for line in ax.lines if len(line.get_xydata()) > 1]
    assert len(rings) == 2 * 5
    for number, ring in enumerate(rings):
        offsets = ring.get_xydata() - model.means_[number // 2]
        squares = np.sum(offsets @ np.linalg.inv(model.covs_[number // 2]) * offsets, axis=1)
        assert_allclose(squares, (1 + number % 2) ** 2)
    assert [np.array_equal(ring.get_color(), rings[0].get_color()) for ring in rings].count(
        True
    ) == 4


def test_the_heat_map_is_of_the_whole_class():
    X, y = blobs()
    model = GaussianMixtureClassifier(2, pooling=0, ridge=0).fit(
        X, y
    )  # It keeps a class's moments.
    shown = plot.correlation_heatmap(model, 1).images[0].get_array()
    assert_allclose(shown, np.corrcoef(X[y == 1].T), atol=1e-8)
    with pytest.raises(ValueError, match="give a label"):
        plot.correlation_heatmap(GaussianMixtureClassifier(shared_cov=True).fit(X, y))


def test_dask_scores_a_mixture():
    X, y = blobs()
    model, lazy = GaussianMixtureClassifier().fit(X, y), da.from_array(X, chunks=(70, -1))
    assert_array_equal(gaussbayes.dask.predict(model, lazy).compute(), model.predict(X))
    assert_allclose(gaussbayes.dask.predict_proba(model, lazy).compute(), model.predict_proba(X))
