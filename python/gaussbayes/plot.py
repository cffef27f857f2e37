"""Pictures of Gaussian models. They need matplotlib, from the ``plot`` extra."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._engine import get_backend
from ._engine.rows import as_dense
from ._inputs.labels import encode_labels, unite_classes
from ._inputs.rows import as_rows
from ._rasters import declared_nodata, is_labelled
from ._scoring import Scoring, model_of
from ._sklearn.gaussian import GaussianBayesClassifier
from ._stats.density import Density
from ._stats.moments import standardized
from ._support import Array, Floats, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

plt = require("matplotlib.pyplot", extra="plot")
fonts = require("matplotlib.font_manager", extra="plot")

__all__ = [
    "class_map",
    "compare_models",
    "correlation_heatmap",
    "decision_regions",
    "fisher_projection",
    "reliability",
]

_MAIN_MODELS: dict[str, dict[str, Any]] = {
    "Naive Bayes (diagonal)": {"diagonal": True},
    "LDA (shared covariance)": {"shared_cov": True},
    "QDA (full covariances)": {},
}
_MOST_TICKS = 40
_MOST_WRITTEN_CELLS = 10
_CONFIDENCE_BINS = 10
_MOST_PIXELS = 2000  # Along a side. No figure shows more.
_GREY, _TINT = 0.92, 0.2
_RESOLUTION = 600
_MOST_POINTS = 5000
_MOST_LEGEND_ENTRIES = 20
_MOST_NAMED_CENTRES = 60


def decision_regions(
    model: Any, X: ArrayLike | None = None, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Colour the plane by predicted class, and draw each class's covariance ellipses.

    The ellipses lie at Mahalanobis distances 1 and 2, and hold 39% and 86% of a Gaussian. A mixture
    has them for each component. A model of one feature is drawn as each class's density times its
    prior, with the thresholds between the classes.

    Parameters
    ----------
    model : estimator
        A Gaussian classifier of this package, fitted on one or two features.
    X : array-like of shape (n_rows, n_features), optional
        Rows to show as points.
    y : array-like of shape (n_rows,), optional
        Their labels, which colour them. By default, the predicted ones.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    gaussians = _gaussians_of(model)
    if (d := model.n_features_in_) > 2:
        raise ValueError(
            f"Decision regions need a model of 1 or 2 features, and this one has {d}. "
            "compare_models takes the best two of any number."
        )
    points, codes = np.empty((0, d)), np.arange(0)
    if X is not None:
        points, codes = as_dense(model._rows(X)[1]), _class_codes(model, X, y)
    ax = _axes(ax)
    colours = _class_colours(len(model.classes_))
    draw = _draw_plane if d == 2 else _draw_line
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        draw(ax, model, gaussians, points, codes, colours)
    _name_axes(
        ax, [*_feature_names(model_of(model).schema.feature_names, d), "Density times prior"]
    )
    _add_legend(ax, model.classes_, colours)
    return ax


def compare_models(X: ArrayLike, y: ArrayLike, *, axes: Sequence[Axes] | None = None) -> Figure:
    """Fit naive Bayes, LDA and QDA, and draw their decision regions side by side.

    Of more than two features it takes the pair that best separates the classes, and fits the
    models on those. A projection would remove the correlations that set the models apart.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        The rows, with at least two features.
    y : array-like of shape (n_rows,)
        Their labels.
    axes : sequence of three matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Figure
    """
    if axes is not None and len(axes) != len(_MAIN_MODELS):
        raise ValueError(f"axes must hold {len(_MAIN_MODELS)} Axes, not {len(axes)}.")
    rows, columns = as_rows(X)
    pair, d = _best_pair(rows := as_dense(rows), y), rows.shape[1]
    points, names = rows[:, pair], [_feature_names(columns, d)[j] for j in pair]
    models = [GaussianBayesClassifier(**flags).fit(points, y) for flags in _MAIN_MODELS.values()]
    if axes is None:
        axes = plt.subplots(1, len(models), figsize=(13, 4.4), layout="constrained")[1]
    rings = [_ellipses(_gaussians_of(model)).reshape(-1, 2) for model in models]
    limits = _limits_around(np.concatenate([points, *rings]))
    for index, (title, model, ax) in enumerate(zip(_MAIN_MODELS, models, axes, strict=True)):
        ax.set(xlim=limits[0], ylim=limits[1])
        decision_regions(model, points, y, ax=ax)
        ax.set_title(title if d == 2 else f"{title}\non the best 2 of {d:,} features")
        _name_axes(ax, [names[0], "" if index else names[1]])
        if index and (legend := ax.get_legend()):
            legend.remove()
    return axes[0].figure.figure


def fisher_projection(
    model: Any, X: ArrayLike, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Show rows along the first two Fisher directions, or as histograms if there is only one.

    Parameters
    ----------
    model : estimator
        A fitted ``GaussianBayesClassifier(shared_cov=True)`` or ``LinearDiscriminantAnalysis``.
    X : array-like of shape (n_rows, n_features)
        The rows to project.
    y : array-like of shape (n_rows,), optional
        Their labels, which colour them. By default, the predicted ones.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    model = getattr(model, "best_estimator_", model)
    if not hasattr(model, "transform"):
        raise ValueError("Only a model with a shared full covariance has Fisher directions.")
    scores, codes = np.asarray(model.transform(X))[:, :2], _class_codes(model, X, y)
    if scores.shape[1] == 0:
        raise ValueError("This model has no Fisher direction: it needs two classes that differ.")
    ax = _axes(ax)
    colours, shares = _class_colours(len(model.classes_)), model.explained_variance_ratio_[:2]
    names = [f"Fisher direction {j} ({s:.0%} of the separation)" for j, s in enumerate(shares, 1)]
    if scores.shape[1] == 2:
        _scatter(ax, scores, codes, colours)
        ax.set_aspect("equal", adjustable="datalim")
        centres = {k: scores[codes == k].mean(axis=0) for k in np.unique(codes)}
        _name_centres(ax, model.classes_, centres)
    else:
        bins = np.histogram_bin_edges(scores, 40).tolist()
        for k in np.unique(codes):
            ax.hist(scores[codes == k, 0], bins, color=tuple(colours[k]), alpha=0.6)
        names = ["Fisher direction" if len(colours) == 2 else names[0], "Rows"]
    _name_axes(ax, names)
    _add_legend(ax, model.classes_, colours)
    return ax


def correlation_heatmap(model: Any, label: Any = None, *, ax: Axes | None = None) -> Axes:
    """Show the correlations between the features within a class, as the model holds them.

    Parameters
    ----------
    model : estimator
        A fitted Gaussian classifier of this package.
    label : optional
        The class to show. A model with a shared covariance needs none.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    model = getattr(model, "best_estimator_", model)
    (means, covariances, _, owners), classes = _gaussians_of(model), model.classes_
    if label is None and (len(covariances) > 1 or len(owners) > len(classes)):
        raise ValueError(
            f"Each class has its own covariance, so give a label, such as {classes[0]!s}."
        )
    k = 0 if label is None else _class_positions(model, [label], "label")[0]
    own = np.flatnonzero(owners == k)
    weights = model_of(model).weights[own] if len(own) > 1 else None
    covariance = np.average(covariances[own % len(covariances)], 0, weights)
    if len(own) > 1:  # The spread of a mixture's means counts too.
        covariance += np.cov(means[own].T, bias=True, aweights=weights)
    correlations = standardized(covariance[None])[0]
    np.fill_diagonal(correlations, 1)

    ax = _axes(ax)
    image = ax.imshow(correlations, cmap="RdBu_r", vmin=-1, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="Correlation")
    whose = "the classes" if label is None else f"class {classes[k]!s}"
    ax.set_title(f"Correlations within {whose}", **_as_written(whose))
    d = len(correlations)
    if d <= _MOST_TICKS:
        names, size = (
            _feature_names(model_of(model).schema.feature_names, d),
            "small" if d <= 20 else "xx-small",
        )
        ax.set_xticks(range(d), names, rotation=90, fontsize=size, **_as_written(*names))
        ax.set_yticks(range(d), names, fontsize=size, **_as_written(*names))
    if d <= _MOST_WRITTEN_CELLS:
        for (row, column), value in np.ndenumerate(correlations):
            ink = "white" if abs(value) > 0.6 else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=ink, size="small")
    return ax


def reliability(model: Any, X: ArrayLike, y: ArrayLike, ax: Axes | None = None) -> Axes:
    """Show how often the likeliest class is right, against the probability that it is given.

    Points below the diagonal are too confident. Another call adds its curve to the same axes.

    Parameters
    ----------
    model : estimator or TrainedModel
        Any fitted classifier with ``predict_proba``.
    X : array-like of shape (n_rows, n_features)
        Rows that it was neither fitted nor calibrated on.
    y : array-like of shape (n_rows,)
        Their labels.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    proba = np.asarray(model.predict_proba(X))
    if not len(proba):
        raise ValueError("X has no rows.")
    claimed, is_right = proba.max(axis=1), proba.argmax(axis=1) == _class_codes(model, proba, y)
    bins = np.minimum(claimed * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    totals = np.array([np.bincount(bins, each) for each in (None, claimed, is_right)])
    totals = totals[:, totals[0] > 0]
    counts, (xs, ys) = totals[0], totals[1:] / totals[0]
    # Wilson's 95% interval.
    prior = 1.96**2 / counts
    centres, halves = (ys + prior / 2), np.sqrt(prior * (ys * (1 - ys) + prior / 4))
    ax = _axes(ax)
    temperature, error = getattr(model, "temperature_", 1), np.average(abs(xs - ys), weights=counts)
    name = "Uncalibrated" if temperature == 1 else f"Temperature {temperature:.3g}"
    ink = ax.plot(xs, ys, label=f"{name}: off by {error:.1%} on average")[0].get_color()
    ax.vlines(xs, *((centres + np.outer([-1, 1], halves)) / (1 + prior)), color=ink, alpha=0.4)
    ax.scatter(xs, ys, 12 + 300 * counts / len(proba), color=ink, zorder=3, clip_on=False)
    ax.plot([0, 1], [0, 1], "--", color="grey", linewidth=1, zorder=0)
    ax.set(xlim=(0, 1.04), ylim=(-0.02, 1.04), aspect="equal")
    _name_axes(ax, ["Probability of the likeliest class", "Share of rows where it is right"])
    ax.legend(loc="upper left", fontsize="small")
    return ax


def class_map(labels: Any, ax: Axes | None = None) -> Axes:
    """Show a map of classes, with a legend beside it.

    Parameters
    ----------
    labels : array, masked array or DataArray of shape (height, width)
        Numbers or text. NaN, masked pixels and a DataArray's ``_FillValue`` stay blank, and 0 is
        light grey. A DataArray's coordinates give the axes.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    labels = labels if hasattr(labels, "shape") else np.asarray(labels)
    labels = labels[0] if labels.ndim == 3 and len(labels) == 1 else labels  # As a file is read.
    if labels.ndim != 2 or not labels.size:
        raise ValueError(f"labels must have a height and a width, not the shape {labels.shape}.")
    step = math.ceil(max(labels.shape) / _MOST_PIXELS)
    cells = np.asanyarray(labels[::step, ::step])
    shown = is_labelled(cells, declared_nodata(getattr(labels, "attrs", {})))
    values = np.asarray(cells)[shown]
    # Objects may be text with a fill of 0, which do not sort together.
    classes, codes = np.unique(values.astype(str) if values.dtype == "O" else values, False, True)
    if classes.dtype.kind == "f":
        if (classes != np.round(classes)).any() or np.isinf(classes).any():
            raise ValueError("labels holds numbers that are not whole, and so are no classes.")
        classes = classes.astype(np.int64)
    colours, picture = _colours_of(classes), np.zeros((*cells.shape, 4), np.uint8)
    picture[shown] = (255 * np.c_[colours, np.ones(len(colours))]).round().astype(np.uint8)[codes]

    ax = _axes(ax)
    (top, bottom), (left, right) = _edges(labels, 0), _edges(labels, 1)
    ax.imshow(picture, interpolation="nearest", extent=(left, right, bottom, top))
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=5)
    _name_axes(ax, [str(dim) for dim in getattr(labels, "dims", ["", ""])][::-1])
    if len(classes):
        placing = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1, "frameon": False}
        _add_legend(ax, classes, colours, **placing)
    return ax


# What is drawn.


class _Gaussians(NamedTuple):
    means: Floats  # (C, d): one for each class, or for each component of a mixture
    covariances: Floats  # (C, d, d), or (1, d, d) if shared
    shares: Floats  # (C,): the priors
    owners: Array  # (C,): the classes


def _gaussians_of(model: Any) -> _Gaussians:
    density = model_of(model).density if isinstance(model, Scoring) else None
    if isinstance(density, Density):
        gaussians = density.gaussians
        shares = np.exp(gaussians.log_priors - np.logaddexp.reduce(gaussians.log_priors))
        if gaussians.front:
            return _Gaussians(
                model_of(model).means, model_of(model).covariances(), shares, density.owners
            )
        return _Gaussians(gaussians.means, gaussians.covariance.matrices(), shares, density.owners)
    if density is None or model_of(model).estimator != "LinearDiscriminantAnalysis":
        raise TypeError(f"This plot needs a Gaussian classifier of gaussbayes, not {model!r}.")
    if not hasattr(model, "covariance_"):
        raise ValueError("This plot needs the covariance, so fit with store_covariance=True.")
    owners = np.arange(len(model.classes_))
    return _Gaussians(model.means_, model.covariance_[None], model.priors_, owners)


def _joint_densities(model: Any, gaussians: _Gaussians, xs: Floats) -> Floats:
    """Return each class's density times its prior, at values (n, 1) of the one feature."""
    if hasattr(model, "predict_joint_log_proba"):
        return np.asarray(np.exp(model.predict_joint_log_proba(xs)))
    variances = gaussians.covariances.ravel()
    heights = gaussians.shares / np.sqrt(2 * np.pi * variances)
    return np.asarray(heights * np.exp((xs - gaussians.means.T) ** 2 / variances / -2))


def _class_codes(model: Any, X: Any, y: Any) -> Array:
    """Return the position among the model's classes of each row's label, or of its prediction."""
    codes = _class_positions(model, model.predict(X) if y is None else y, "y")
    if len(codes) != len(X):
        raise ValueError(f"X has {len(X)} rows, but y has {len(codes)} labels.")
    return codes


def _class_positions(model: Any, labels: Any, name: str) -> Array:
    present, codes = encode_labels(get_backend(), labels, None, name)
    _, known, positions = unite_classes(model.classes_, present)
    if (unknown := ~np.isin(positions, known)).any():
        raise ValueError(f"{name}: the model has no class {present[unknown].tolist()[0]!r}.")
    return np.asarray(positions[codes])


def _ellipses(gaussians: _Gaussians) -> Floats:
    """Return the points (C, 2, n, 2) at Mahalanobis distances 1 and 2 from each mean."""
    covariances = gaussians.covariances
    # Turned at unit variance, since the two features may be of very different sizes.
    deviations = np.sqrt(np.einsum("mjj->mj", covariances))
    areas = deviations.prod(axis=1)
    correlations = covariances[:, 0, 1] / np.where(areas > 0, areas, 1)
    angles, lags = np.linspace(0, 2 * np.pi, 121), np.arccos(correlations.clip(-1, 1))
    phases = np.column_stack([np.zeros_like(lags), lags])
    ring = deviations[:, None] * np.cos(angles[:, None] - phases[:, None])
    return gaussians.means[:, None, None] + np.stack([ring, 2 * ring], axis=1)


def _best_pair(rows: Floats, y: Any) -> list[int]:
    """Return two features, chosen in turn for the least Wilks' lambda, in their own order."""
    if rows.shape[1] < 2:
        raise ValueError("X needs at least two features to be drawn in a plane.")
    model = GaussianBayesClassifier(shared_cov=True, diagonal=True).fit(rows, y)
    total = rows - rows[0]  # Exactly zero for a constant feature.
    total -= total.mean(axis=0)
    parts = [rows - model.means_[_class_codes(model, rows, y)], total]
    squares = np.array([np.square(part).sum(axis=0) for part in parts])
    # What rounding leaves of a feature that is constant or explained must not count.
    floor = np.where(squares[1] > 0, 1e-9 * squares[1], 1)
    first = int(np.divide(*(squares + floor)).argmin())
    for part, left in zip(parts, squares, strict=True):
        left -= (part[:, first] @ part / np.sqrt(left[first] or 1)) ** 2
    ratios = np.divide(*(squares + floor))
    ratios[first] = np.inf
    return sorted([first, int(ratios.argmin())])


def _feature_names(columns: Array | None, d: int) -> list[str]:
    return [f"Feature {j}" for j in range(d)] if columns is None else columns.tolist()


# How it is drawn.


def _axes(given: Axes | None) -> Axes:
    return given or plt.subplots(layout="constrained")[1]


def _class_colours(count: int) -> Floats:
    """Return (count, 3): a colour for each class."""
    if count <= 10:
        return np.array(plt.colormaps["tab10"].colors[:count])
    # Steps of the golden ratio keep neighbouring classes far apart on the colour scale.
    return np.asarray(plt.colormaps["turbo"](np.arange(count) * 0.618034 % 1)[:, :3])


def _limits_around(points: Floats) -> Floats:
    """Return (2, 2): for each axis, a range with a margin around the points."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1 + 0.05 * np.abs(high))
    return np.column_stack([low - margin, high + margin])


def _limits_in(ax: Axes, points: Floats) -> Floats:
    """Return the limits that are already set, and else those around the points."""
    limits = _limits_around(points)
    if not ax.get_autoscalex_on():
        limits[0] = ax.get_xlim()
    if len(limits) > 1 and not ax.get_autoscaley_on():
        limits[1] = ax.get_ylim()
    return limits


def _draw_plane(
    ax: Axes, model: Any, gaussians: _Gaussians, points: Floats, codes: Array, colours: Floats
) -> None:
    shown = np.flatnonzero(gaussians.shares)
    rings = _ellipses(gaussians)
    limits = _limits_in(ax, np.concatenate([points, rings[shown].reshape(-1, 2)]))
    centres = (np.arange(_RESOLUTION) + 0.5) / _RESOLUTION
    xs, ys = limits[:, :1] + np.diff(limits) * centres
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    winners = _class_codes(model, grid, None).reshape(_RESOLUTION, _RESOLUTION)
    tints, (left, right, bottom, top) = 1 - _TINT * (1 - colours), limits.ravel()
    ax.imshow(tints[winners], origin="lower", extent=(left, right, bottom, top), aspect="auto")
    ax.set(xlim=(left, right), ylim=(bottom, top))

    _scatter(ax, points, codes, colours)
    for c in shown:
        ink = 0.65 * colours[gaussians.owners[c]]
        for ring, style in zip(rings[c], ("-", "--"), strict=True):
            ax.plot(*ring.T, style, color=ink, linewidth=1.4)
        ax.plot(*gaussians.means[c], "+", color=ink, markersize=9, markeredgewidth=1.6)
    by_share = shown[gaussians.shares[shown].argsort(kind="stable")]  # The heaviest gets the name.
    _name_centres(ax, model.classes_, {gaussians.owners[c]: gaussians.means[c] for c in by_share})


def _draw_line(
    ax: Axes, model: Any, gaussians: _Gaussians, points: Floats, codes: Array, colours: Floats
) -> None:
    means, covariances, shares, _ = gaussians
    # Each Gaussian adds points of its own, so that a narrow one is not stepped over.
    around = (means + np.sqrt(covariances[:, 0]) * np.linspace(-3.5, 3.5, 141))[shares > 0].ravel()
    [(left, right)] = _limits_in(ax, np.r_[points, around[:, None]])
    low, high = sorted([left, right])
    xs = np.union1d(np.linspace(low, high, _RESOLUTION), around.clip(low, high))
    winners = _class_codes(model, xs[:, None], None)
    changes = np.flatnonzero(np.diff(winners))
    below, above = xs[changes], xs[changes + 1]
    for _ in range(30 if len(changes) else 0):
        middle = (below + above) / 2
        is_before = _class_codes(model, middle[:, None], None) == winners[changes]
        below, above = np.where(is_before, middle, below), np.where(is_before, above, middle)

    for k, start, end in zip(winners[[*changes, -1]], [low, *above], [*above, high], strict=True):
        ax.axvspan(start, end, color=tuple(1 - _TINT * (1 - colours[k])), linewidth=0, zorder=0)
    ax.vlines(above, 0, 1, "grey", "--", linewidth=1, transform=ax.get_xaxis_transform())
    if 0 < len(above) <= _MOST_WRITTEN_CELLS:
        digits = 3 + math.ceil(math.log10(max(abs(low), abs(high)) / (high - low)))
        labels = [f"{x:.{digits}g}" for x in above]
        ax.secondary_xaxis("top").set_xticks(above, labels, size="small", rotation=90)
    densities = _joint_densities(model, gaussians, xs[:, None])
    for density, colour in zip(densities.T, colours, strict=True):
        ax.plot(xs, density, color=colour)
    top = 1.05 * densities.max() or 1
    heights = np.random.default_rng(0).uniform(-0.06, -0.01, (len(points), 1)) * top
    _scatter(ax, np.hstack([points, heights]), codes, colours)
    ax.set(xlim=(left, right), ylim=(-0.07 * top if len(points) else 0, top))
    peaks = np.column_stack([xs[densities.argmax(axis=0)], densities.max(axis=0)])
    _name_centres(ax, model.classes_, dict(enumerate(peaks)))


def _scatter(ax: Axes, points: Floats, codes: Array, colours: Floats) -> None:
    # In a random order, so that no class lies on top of the others.
    shown = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
    (xs, ys), size = points[shown].T, 14 if len(shown) <= 1000 else 5
    ax.scatter(xs, ys, s=size, color=colours[codes[shown]], alpha=0.7, linewidths=0)


def _as_written(*names: Any) -> dict[str, Any]:
    """Return the style that shows names as they are: no formulas, and fonts for all their signs."""
    families, signs = list(plt.rcParams["font.family"]), "".join(map(str, names))
    lacking = {ord(sign) for sign in signs if not sign.isascii()}
    if lacking:
        own = fonts.get_font(fonts.findfont(fonts.FontProperties()))
        lacking -= set(filter(own.get_char_index, lacking))
        installed = (
            font
            for font in fonts.fontManager.ttflist
            if font.style == "normal" and "Last Resort" not in font.name
        )
        # Regular fonts come first, and among them those without serifs.
        for font in sorted(
            installed, key=lambda f: (f.weight != 400, "Sans" not in f.name, f.name)
        ):
            if lacking and (
                found := set(filter(fonts.get_font(font.fname).get_char_index, lacking))
            ):
                families.append(font.name)
                lacking -= found
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def _name_axes(ax: Axes, names: Sequence[str]) -> None:
    ax.set_xlabel(names[0], **_as_written(names[0]))
    ax.set_ylabel(names[1], **_as_written(names[1]))


def _name_centres(ax: Axes, classes: Array, centres: dict[Any, Floats]) -> None:
    """Write each class's label at its centre, if a legend would have too many colours to match."""
    if _MOST_LEGEND_ENTRIES < len(classes) <= _MOST_NAMED_CENTRES:
        style = _as_written(*classes)
        style |= {"size": "small", "ha": "center", "va": "center", "clip_on": True}
        backing = {"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.75}
        for k, (x, y) in centres.items():
            ax.text(x, y, str(classes[k]), bbox=backing, **style)


def _add_legend(ax: Axes, classes: Array, colours: Floats, **placing: Any) -> None:
    if len(classes) > _MOST_LEGEND_ENTRIES:
        return
    handles = [plt.Line2D([], [], color=colour, marker="o", linestyle="") for colour in colours]
    # The labels go in afterwards, since a legend drops those that start with an underscore.
    blanks, columns = ["class"] * len(classes), 1 + (len(classes) > 10)
    legend = ax.legend(
        handles, blanks, fontsize="small", **{"loc": "best", "ncols": columns, **placing}
    )
    style = _as_written(*classes)
    for text, label in zip(legend.get_texts(), classes, strict=True):
        text.set(text=str(label), **style)


def _colours_of(classes: Array) -> Floats:
    """Give small numbers their own colours, so that maps agree even if one lacks a class."""
    is_zero = classes.astype(str) == "0"
    if classes.dtype.kind in "iu" and np.isin(classes, range(21)).all():
        pairs = np.array(plt.colormaps["tab20"].colors)
        colours = np.r_[pairs[::2], pairs[1::2]][classes.astype(int) - 1]
    else:
        colours = np.empty((len(classes), 3))
        colours[~is_zero] = _class_colours(int((~is_zero).sum()))
    colours[is_zero] = _GREY
    return np.asarray(colours)


def _edges(labels: Any, axis: int) -> tuple[float, float]:
    """Return where the first pixel begins along an axis, and where the last one ends."""
    count = labels.shape[axis]
    centres = labels[labels.dims[axis]].values if hasattr(labels, "dims") else np.arange(count)
    first, last = map(float, centres[[0, -1]]) if centres.dtype.kind in "iuf" else (0, count - 1)
    half = (last - first) / (count - 1) / 2 if count > 1 else 0.5
    return first - half, last + half
