import io
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA
from sklearn.exceptions import NotFittedError

import gaussbayes
from gaussbayes import GaussianBayesClassifier, plot
from support import STRUCTURES, blobs, run_python

matplotlib.use("agg")

AWKWARD = ["$5 to $10", "$\\nonsense{$", "_hidden"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def written_text(figure):
    """Every string that the figure shows as plain text. A formula comes out in pieces."""
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, format="svg")
    nodes = ElementTree.fromstring(file.getvalue()).iter("{http://www.w3.org/2000/svg}text")
    return {node.text for node in nodes}


def rings(ax):
    return [line.get_xydata() for line in ax.lines if len(line.get_xydata()) > 1]


def squared_distances(points, mean, covariance):
    return np.sum((points - mean) * np.linalg.solve(covariance, (points - mean).T).T, axis=1)


def sorted_rows(points):
    return np.array(sorted(np.asarray(points).tolist()))


def test_regions_have_the_colour_of_the_likeliest_class():
    X, y = blobs(d=2)
    ax = plot.decision_regions(GaussianBayesClassifier(ridge=0).fit(X, y), X, y)
    [image] = ax.images
    pixels, (left, right, bottom, top) = np.asarray(image.get_array()), image.get_extent()
    assert image.origin == "lower"
    assert (ax.get_xlim(), ax.get_ylim()) == ((left, right), (bottom, top))

    rows, columns = np.random.default_rng(0).integers(0, len(pixels), (2, 2000))
    shares = (np.column_stack([columns, rows]) + 0.5) / len(pixels)
    points = [left, bottom] + shares * [right - left, top - bottom]
    classes = [multivariate_normal(X[y == k].mean(0), np.cov(X[y == k].T)) for k in range(3)]
    densities = np.array([c.logpdf(points) for c in classes])
    is_clear = np.diff(np.sort(densities, axis=0)[-2:], axis=0)[0] > 0.2
    inks = np.array([line.get_color() for line in ax.get_legend().legend_handles])
    paleness = 1 - pixels[rows, columns]
    likeness = paleness @ ((1 - inks) / np.linalg.norm(1 - inks, axis=1, keepdims=True)).T
    assert is_clear.sum() > 1500
    np.testing.assert_array_equal(likeness.argmax(1)[is_clear], densities.argmax(0)[is_clear])


@pytest.mark.parametrize("structure", STRUCTURES)
def test_ellipses_lie_at_distances_one_and_two(structure):
    X, y = blobs(d=2)
    model = GaussianBayesClassifier(**STRUCTURES[structure]).fit(X, y)
    drawn = rings(plot.decision_regions(model))
    assert len(drawn) == 6
    for index, ring in enumerate(drawn):
        k, radius = index // 2, 1 + index % 2
        distances = squared_distances(ring, model.means_[k], model.covs_[k])
        np.testing.assert_allclose(distances, radius**2)
        np.testing.assert_allclose(ring[0], ring[-1])


@settings(max_examples=8)
@given(st.integers(-9, 9), st.integers(-9, 9), st.integers(0, 100))
def test_ellipses_follow_the_units(first, second, seed):
    X, y = blobs(d=2, seed=seed)
    units = 10.0 ** np.array([first, second])
    ring = rings(plot.decision_regions(GaussianBayesClassifier(ridge=0).fit(X * units, y)))[0]
    plt.close("all")
    own = X[y == 0]
    distances = squared_distances(ring / units, own.mean(0), np.cov(own.T, bias=True))
    np.testing.assert_allclose(distances, 1)


@pytest.mark.parametrize(
    ("twin", "structure"),
    [
        (gaussbayes.GaussianNB(var_smoothing=0), "naive"),
        (gaussbayes.LinearDiscriminantAnalysis(store_covariance=True), "shared"),
        (gaussbayes.QuadraticDiscriminantAnalysis(), "full"),
    ],
)
def test_the_scikit_learn_twins_are_drawn_too(twin, structure):
    X, y = blobs(d=2)
    model = twin.fit(X, y)
    own = GaussianBayesClassifier(**STRUCTURES[structure], ridge=0).fit(X, y)
    np.testing.assert_allclose(
        rings(plot.decision_regions(model, X)), rings(plot.decision_regions(own)), atol=1e-12
    )
    assert plot.correlation_heatmap(model, 0).images[0].get_array().shape == (2, 2)


def test_regions_fill_the_limits_of_given_axes():
    X, y = blobs(d=2)
    ax = plt.subplots()[1]
    ax.set(xlim=(-20, 30), ylim=(5, -5))
    assert plot.decision_regions(GaussianBayesClassifier().fit(X, y), ax=ax) is ax
    assert tuple(ax.images[0].get_extent()) == (-20, 30, 5, -5)
    assert len(plt.get_fignums()) == 1


def test_a_class_without_rows_has_no_ellipse():
    X, y = blobs(d=2)
    model = GaussianBayesClassifier().partial_fit(X, y, classes=[0, 1, 2, 3])
    assert len(rings(plot.decision_regions(model))) == 6


def test_comparison_shows_two_features_as_they_are():
    X, y = blobs(d=2)
    figure = plot.compare_models(X, y)
    assert [ax.get_title()[:3] for ax in figure.axes] == ["Nai", "LDA", "QDA"]
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in figure.axes}) == 1
    np.testing.assert_array_equal(
        sorted_rows(figure.axes[0].collections[0].get_offsets()), sorted_rows(X)
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_comparison_takes_the_pair_that_separates(classes):
    rng = np.random.default_rng(0)
    y = np.arange(300) % classes
    X = rng.standard_normal((300, 8)) * [1e6, 1e3, 1, 1, 1, 1, 1, 0]
    X[:, 5:7] += 12 * np.eye(3)[y, 1:]  # The widest features say nothing.
    before, axes = X.copy(), plt.subplots(3)[1]
    assert plot.compare_models(X, y, axes=axes) is axes[0].figure
    points = np.asarray(axes[0].collections[0].get_offsets())
    inks = np.unique(axes[0].collections[0].get_facecolors(), axis=0, return_inverse=True)[1]
    assert TheirLDA().fit(points, inks).score(points, inks) == 1
    assert np.ptp(np.asarray(axes[0].collections[0].get_offsets()), axis=0).min() > 1
    np.testing.assert_array_equal(X, before)


@pytest.mark.filterwarnings("ignore:The covariance of")
@pytest.mark.parametrize(
    ("X", "y"),
    [
        blobs(rows=5, d=100),
        blobs(classes=1),
        blobs(rows=4, classes=40),
        blobs(rows=1),
        (np.ones((6, 2)), [0, 1] * 3),
        (np.ones((6, 3)), [0, 1] * 3),
        (np.eye(3)[:2], [True, False]),
    ],
    ids=["wide", "one class", "many", "one row each", "constant", "constant 3", "two rows"],
)
def test_comparison_of_degenerate_data(X, y):
    for ax in plot.compare_models(X, y).axes:
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()
        assert len(ax.collections[0].get_offsets()) == len(X)


def test_fisher_projection_matches_scikit_learn():
    X, y = blobs(classes=4)
    expected = TheirLDA(solver="eigen").fit(X, y).transform(X)[:, :2]
    expected = np.sort(np.abs(expected - expected.mean(axis=0)), axis=0)
    ax = plot.fisher_projection(GaussianBayesClassifier(True, ridge=0).fit(X, y), X, y)
    shown = np.sort(np.abs(ax.collections[0].get_offsets()), axis=0)
    np.testing.assert_allclose(shown, expected, atol=1e-10)
    twin = plot.fisher_projection(gaussbayes.LinearDiscriminantAnalysis().fit(X, y), X)
    assert twin.get_xlabel() == ax.get_xlabel()


def test_one_fisher_direction_gives_histograms():
    X, y = blobs(classes=2)
    ax = plot.fisher_projection(GaussianBayesClassifier(True).fit(X, y), X[:150], y[:150])
    assert [bars.datavalues.sum() for bars in ax.containers] == np.bincount(y[:150]).tolist()


def test_heat_map_shows_the_correlations_of_a_class():
    X, y = blobs()
    ax = plot.correlation_heatmap(GaussianBayesClassifier(ridge=0).fit(X, y + 10), 11)
    np.testing.assert_allclose(ax.images[0].get_array(), np.corrcoef(X[y == 1].T))
    assert ax.images[0].get_clim() == (-1, 1)

    centred = X - np.array([X[y == k].mean(axis=0) for k in range(3)])[y]
    ax = plot.correlation_heatmap(GaussianBayesClassifier(True, ridge=0).fit(X, y))
    np.testing.assert_allclose(ax.images[0].get_array(), np.corrcoef(centred.T))


def test_labels_and_column_names_stay_text():
    X, y = blobs(d=2)
    columns = ["$x^$ in $", "_y $_$"]
    X, y = pd.DataFrame(X, columns=columns), np.array(AWKWARD)[y]
    model = GaussianBayesClassifier(shared_cov=True).fit(X, y)
    everything = {*AWKWARD, *columns}
    assert everything <= written_text(plot.decision_regions(model, X, y).figure)
    assert everything <= written_text(plot.compare_models(pa.table(X), y))
    assert set(AWKWARD) <= written_text(plot.fisher_projection(model, X, y).figure)
    heat_map = written_text(plot.correlation_heatmap(model, AWKWARD[1]).figure)
    assert {*columns, f"Correlations within class {AWKWARD[1]}"} <= heat_map


def test_mistakes_are_named_and_leave_no_figure():
    X, y = blobs()
    full, shared = GaussianBayesClassifier().fit(X, y), GaussianBayesClassifier(True).fit(X, y)
    twin = gaussbayes.LinearDiscriminantAnalysis().fit(X, y)
    for error, words, call in [
        (ValueError, "store_covariance=True", lambda: plot.correlation_heatmap(twin)),
        (ValueError, "2 features", lambda: plot.decision_regions(full)),
        (NotFittedError, "not fitted", lambda: plot.decision_regions(GaussianBayesClassifier())),
        (TypeError, "Gaussian classifier", lambda: plot.decision_regions(TheirLDA())),
        (ValueError, "shared full", lambda: plot.fisher_projection(full, X)),
        (ValueError, "no class 3", lambda: plot.fisher_projection(shared, X, y + 1)),
        (ValueError, "y has 9 labels", lambda: plot.fisher_projection(shared, X, y[:9])),
        (ValueError, "give a label", lambda: plot.correlation_heatmap(full)),
        (ValueError, "no class 7", lambda: plot.correlation_heatmap(full, 7)),
        (ValueError, "two features", lambda: plot.compare_models(X[:, :1], y)),
        (ValueError, "3 Axes", lambda: plot.compare_models(X, y, axes=[])),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert not plt.get_fignums()


@pytest.mark.parametrize("draw", [plot.decision_regions, plot.fisher_projection])
def test_classes_too_many_for_a_legend_are_named_at_their_centres(draw):
    rng = np.random.default_rng(0)
    y = np.repeat([f"${letter}$" for letter in "abcdefghijklmnopqrstuvwxyz"], 9)
    X = rng.normal(size=(len(y), 2)) + rng.normal(0, 9, (26, 2)).repeat(9, axis=0)
    model = GaussianBayesClassifier(shared_cov=True).fit(X, y)
    ax = draw(model, X, y)
    points = X if draw is plot.decision_regions else model.transform(X)
    assert set(y) <= written_text(ax.figure)
    for text in ax.texts:
        np.testing.assert_allclose(text.get_position(), points[y == text.get_text()].mean(axis=0))


def test_comparison_keeps_the_correlations_that_mislead_naive_bayes():
    rng = np.random.default_rng(0)
    y, X = np.arange(600) % 2, rng.normal(size=(600, 5))
    X[:, 3] = 5 * X[:, 1] + 0.3 * X[:, 3] + 3 * y  # Column 1 says nothing by itself.
    ax = plot.compare_models(pd.DataFrame(X, columns=list("abcde")), y).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "d")
    assert ax.get_title().endswith("2 of 5 features")
    shown = sorted_rows(ax.collections[0].get_offsets())
    np.testing.assert_array_equal(shown, sorted_rows(X[:, [1, 3]]))


@pytest.mark.parametrize("name", ["GaussianBayesClassifier", "QuadraticDiscriminantAnalysis"])
def test_one_feature_is_drawn_as_densities_and_thresholds(name):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [300, 100])
    X = pd.DataFrame({"x": rng.normal(size=400) * (1 + 2 * y) + y})
    ax = plot.decision_regions(getattr(gaussbayes, name)().fit(X, y), X, y)
    classes = [(np.mean(y == k), X["x"][y == k].mean(), X["x"][y == k].var(ddof=0)) for k in (0, 1)]
    for line, (prior, mean, variance) in zip(ax.lines, classes, strict=True):
        expected = prior * multivariate_normal(mean, variance).pdf(line.get_xdata())
        np.testing.assert_allclose(line.get_ydata(), expected, atol=1e-5)
    logs = [[-0.5 / v, m / v, np.log(p / v**0.5) - m * m / v / 2] for p, m, v in classes]
    thresholds = [segment[0, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(thresholds, np.sort(np.roots(np.subtract(*logs))), rtol=1e-4)
    assert len(ax.patches) == 3 and len(ax.collections[1].get_offsets()) == 400
    assert ax.get_xlabel() == "x"


def test_no_title_claims_an_accuracy():
    noise = np.random.default_rng(0).normal(size=(60, 200))
    assert not any(
        "%" in ax.get_title() for ax in plot.compare_models(noise, np.arange(60) % 3).axes
    )


@pytest.mark.filterwarnings("error:Glyph")
def test_signs_that_the_default_font_lacks_come_from_another():
    X, y = blobs(d=2)
    sign = "\N{CIRCLED LATIN CAPITAL LETTER A}"  # In matplotlib's STIX fonts, and not in DejaVu.
    X, y = pd.DataFrame(X, columns=[sign, f"{sign}2"]), np.array([sign, "b", "c"])[y]
    model = GaussianBayesClassifier().fit(X, y)
    for ax in plot.decision_regions(model, X, y), plot.correlation_heatmap(model, sign):
        ax.figure.canvas.draw()
        assert sign in written_text(ax.figure)
    plt.figure().text(0, 0, sign)
    with pytest.raises(UserWarning, match="Glyph"):
        plt.gcf().canvas.draw()


def test_without_matplotlib_the_extra_is_named():
    code = """
        import sys
        sys.modules["matplotlib"] = None
        try:
            import gaussbayes.plot
        except ImportError as error:
            print(error)
    """
    assert "gaussbayes[plot]" in run_python(code).stdout


def test_reliability_shows_each_bin_with_its_interval():
    from scipy.stats import binomtest

    # Class 1 has the probability expit(x), and a cost that would make every label 0.
    model = GaussianBayesClassifier.from_parameters([[-0.5], [0.5]], [[1]], classes=AWKWARD[:2])
    model.refit(costs=[[0, 1e9], [1, 0]])
    chances = np.repeat([0.62, 0.34, 0.95], [10, 10, 30])
    y = np.repeat(AWKWARD[:2] * 3, [3, 7, 4, 6, 6, 24])
    ax = plot.reliability(model, np.log(chances / (1 - chances))[:, None], y)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.64, 11 / 20], [0.95, 24 / 30]])
    intervals = [binomtest(*count).proportion_ci(method="wilson") for count in [(11, 20), (24, 30)]]
    bars = np.array(ax.collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(bars, intervals, atol=1e-4)
    assert "Uncalibrated: off by 12.6% on average" in written_text(ax.figure)
    assert plot.reliability(model, [[0]], y[:1], ax) is ax
    with pytest.raises(ValueError, match="X has 1 rows, but y has 2"):
        plot.reliability(model, [[0]], y[:2])


def colours_by_name(ax):
    legend = ax.get_legend()
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): tuple((255 * mark.get_color()).round()) for text, mark in pairs}


@pytest.mark.parametrize("classes", [[0, 2, 17], [-5, 40, 90], AWKWARD, [0, "a", "b"]])
def test_a_class_map_has_the_colours_of_its_legend(classes):
    codes = np.random.default_rng(0).integers(3, size=(6, 9))
    labels = np.array(classes, object if "a" in classes else None)[codes]
    ax = plot.class_map(np.ma.masked_array(labels, np.eye(6, 9)))
    ax.figure.canvas.draw()
    picture, colours = ax.images[0].get_array(), colours_by_name(ax)
    assert len(set(colours.values())) == 3
    np.testing.assert_array_equal(picture[..., 3] == 0, np.eye(6, 9))
    for pixel in zip(*np.nonzero(picture[..., 3]), strict=True):
        assert tuple(picture[pixel][:3]) == colours[str(labels[pixel])]


def test_class_maps_share_colours_and_follow_coordinates():
    coords = {"y": [25, 15], "x": [105, 115]}
    ax = plot.class_map(xr.DataArray([[3, np.nan], [9, 3]], coords, attrs={"_FillValue": 9}))
    assert colours_by_name(ax) == {"3": colours_by_name(plot.class_map([[1, 3, 12]]))["3"]}
    assert (ax.get_xlim(), ax.get_ylim(), ax.get_xlabel()) == ((100, 120), (10, 30), "x")
    assert plot.class_map(np.ones((1, 3, 5000))).images[0].get_array().shape == (1, 1667, 4)
    assert plot.class_map([[np.nan]]).get_legend() is None
    for labels, message in ([[0.5]], "not whole"), ([1, 2], "height and a width"):
        with pytest.raises(ValueError, match=message):
            plot.class_map(labels)
