"""Pictures of Gaussian models. They need matplotlib, from the ``plot`` extra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._engine.rows import as_dense
from .._estimators.gaussian import GaussianBayesClassifier
from .._inputs.rows import as_rows
from .._stats.moments import standardized
from ._content import (
    class_codes,
    class_positions,
    ellipses,
    feature_names,
    fisher_names,
    gaussians_of,
    names_of,
    to_plane,
)
from ._drawing import (
    PLAIN_TEXT,
    add_legend,
    class_colours,
    fill_regions,
    limits_around,
    name_axes,
    name_centres,
    new_axes,
    plt,
    scatter,
)
from ._maps import class_map

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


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


def decision_regions(
    model: Any, X: ArrayLike | None = None, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Colour the plane by predicted class, and draw each class's covariance ellipses.

    The ellipses lie at Mahalanobis distances 1 and 2, and hold 39% and 86% of a Gaussian. A mixture
    has them for each component.

    Parameters
    ----------
    model : estimator
        A Gaussian classifier of this package, fitted on two features.
    X : array-like of shape (n_rows, 2), optional
        Rows to show as points.
    y : array-like of shape (n_rows,), optional
        Their labels, which colour them. By default, the predicted ones.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    gaussians = gaussians_of(model)
    if model.n_features_in_ != 2:
        raise ValueError(
            f"Decision regions need a model of 2 features, and this one has "
            f"{model.n_features_in_}. compare_models projects any data to a plane."
        )
    points, codes = np.empty((0, 2)), np.arange(0)
    if X is not None:
        points, codes = as_dense(model._current()._rows(X)), class_codes(model, X, y)
    ax = new_axes() if ax is None else ax
    colours = class_colours(len(model.classes_))
    shown = np.flatnonzero(gaussians.shares)
    rings = ellipses(gaussians)
    fill_regions(ax, model, np.concatenate([points, rings[shown].reshape(-1, 2)]), colours)
    scatter(ax, points, codes, colours)
    for c in shown:
        ink = 0.65 * colours[gaussians.owners[c]]
        for ring, style in zip(rings[c], ("-", "--"), strict=True):
            ax.plot(*ring.T, style, color=ink, linewidth=1.4)
        ax.plot(*gaussians.means[c], "+", color=ink, markersize=9, markeredgewidth=1.6)
    by_share = shown[gaussians.shares[shown].argsort(kind="stable")]  # The heaviest gets the name.
    name_centres(ax, model.classes_, {gaussians.owners[c]: gaussians.means[c] for c in by_share})
    name_axes(ax, feature_names(model))
    add_legend(ax, model.classes_, colours)
    return ax


def compare_models(X: ArrayLike, y: ArrayLike, *, axes: Sequence[Axes] | None = None) -> Figure:
    """Fit naive Bayes, LDA and QDA, and draw their decision regions side by side.

    With more than two features, the rows are first projected to the plane that best separates the
    classes, and the models are fitted in that plane.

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
    is_projected = rows.shape[1] != 2
    points, names = to_plane(X, y) if is_projected else (as_dense(rows), names_of(columns, 2))
    models = [GaussianBayesClassifier(**flags).fit(points, y) for flags in _MAIN_MODELS.values()]
    if axes is None:
        axes = plt.subplots(1, len(models), figsize=(13, 4.4), layout="constrained")[1]
    rings = [ellipses(gaussians_of(model)).reshape(-1, 2) for model in models]
    limits = limits_around(np.concatenate([points, *rings]))
    where = " in this plane" if is_projected else ""
    for index, (title, model, ax) in enumerate(zip(_MAIN_MODELS, models, axes, strict=True)):
        ax.set(xlim=limits[0], ylim=limits[1])
        decision_regions(model, points, y, ax=ax)
        accuracy = np.mean(class_codes(model, points, y) == class_codes(model, points, None))
        ax.set_title(f"{title}\n{accuracy:.1%} of the training rows right{where}", **PLAIN_TEXT)
        name_axes(ax, [names[0], "" if index else names[1]])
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
    scores, codes = np.asarray(model.transform(X))[:, :2], class_codes(model, X, y)
    if scores.shape[1] == 0:
        raise ValueError("This model has no Fisher direction: it needs two classes that differ.")
    ax = new_axes() if ax is None else ax
    colours, names = class_colours(len(model.classes_)), fisher_names(model)
    if scores.shape[1] == 2:
        scatter(ax, scores, codes, colours)
        ax.set_aspect("equal", adjustable="datalim")
        centres = {k: scores[codes == k].mean(axis=0) for k in np.unique(codes)}
        name_centres(ax, model.classes_, centres)
    else:
        bins = np.histogram_bin_edges(scores, 40).tolist()
        for k in np.unique(codes):
            ax.hist(scores[codes == k, 0], bins, color=tuple(colours[k]), alpha=0.6)
        names = [names[0], "Rows"]
    name_axes(ax, names)
    add_legend(ax, model.classes_, colours)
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
    (means, covariances, _, owners), classes = gaussians_of(model), model.classes_
    if label is None and (len(covariances) > 1 or len(owners) > len(classes)):
        raise ValueError(
            f"Each class has its own covariance, so give a label, such as {classes[0]!s}."
        )
    k = 0 if label is None else class_positions(model, [label], "label")[0]
    own = np.flatnonzero(owners == k)
    weights = model.weights_[own] if len(own) > 1 else None
    covariance = np.average(covariances[own % len(covariances)], 0, weights)
    if len(own) > 1:  # The spread of a mixture's means counts too.
        covariance += np.cov(means[own].T, bias=True, aweights=weights)
    correlations = standardized(covariance[None])[0]
    np.fill_diagonal(correlations, 1)

    ax = new_axes() if ax is None else ax
    image = ax.imshow(correlations, cmap="RdBu_r", vmin=-1, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="Correlation")
    whose = "the classes" if label is None else f"class {classes[k]!s}"
    ax.set_title(f"Correlations within {whose}", **PLAIN_TEXT)
    d = len(correlations)
    if d <= _MOST_TICKS:
        names, size = feature_names(model), "small" if d <= 20 else "xx-small"
        ax.set_xticks(range(d), names, rotation=90, fontsize=size, **PLAIN_TEXT)
        ax.set_yticks(range(d), names, fontsize=size, **PLAIN_TEXT)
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
    claimed, is_right = proba.max(axis=1), proba.argmax(axis=1) == class_codes(model, proba, y)
    bins = np.minimum(claimed * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    totals = np.array([np.bincount(bins, each) for each in (None, claimed, is_right)])
    totals = totals[:, totals[0] > 0]
    counts, (xs, ys) = totals[0], totals[1:] / totals[0]
    # Wilson's 95% interval.
    prior = 1.96**2 / counts
    centres, halves = (ys + prior / 2), np.sqrt(prior * (ys * (1 - ys) + prior / 4))
    ax = new_axes() if ax is None else ax
    temperature, error = getattr(model, "temperature_", 1), np.average(abs(xs - ys), weights=counts)
    name = "Uncalibrated" if temperature == 1 else f"Temperature {temperature:.3g}"
    ink = ax.plot(xs, ys, label=f"{name}: off by {error:.1%} on average")[0].get_color()
    ax.vlines(xs, *((centres + np.outer([-1, 1], halves)) / (1 + prior)), color=ink, alpha=0.4)
    ax.scatter(xs, ys, 12 + 300 * counts / len(proba), color=ink, zorder=3, clip_on=False)
    ax.plot([0, 1], [0, 1], "--", color="grey", linewidth=1, zorder=0)
    ax.set(xlim=(0, 1.04), ylim=(-0.02, 1.04), aspect="equal")
    name_axes(ax, ["Probability of the likeliest class", "Share of rows where it is right"])
    ax.legend(loc="upper left", fontsize="small")
    return ax
