"""What a statistician reads after a fit: the classes, two tests, and how far apart the classes lie.

The tests take the stored moments as they are. The distances take the covariances that the model
uses, and so say which classes it will confuse.
"""

from __future__ import annotations

import html
import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._inputs.schema import Schema
from .._support import Array, Floats, cached, public, read_only, require_memory
from .estimate import overall_mean
from .moments import Moments, diagonals

# A feature of which the others leave less than this share unexplained depends on them.
_LEAST_PIVOT = 1e-10
# Box's statistic has no p-value if its true mean is this many deviations from the chi-square's.
_MOST_BIAS = 0.25

# A report lists up to _MOST_LINES classes or features, and of more only _FEW.
_WIDTH, _NAME_WIDTH, _MOST_LINES, _FEW = 80, 24, 10, 5
# It measures every pair of classes if that takes at most so many products, and else the nearest.
_MOST_PRODUCTS, _NEAREST_PAIRS, _MOST_PAIRED_CLASSES = 1e10, 50, 3000


class Significance(NamedTuple):
    """A test's statistic, the degrees of freedom of its approximation, and its p-value."""

    statistic: float
    df: Any  # One number for a chi-square, and two for an F.
    p_value: float | None


class NotDefinedError(ArithmeticError):
    """The moments do not support a figure. The message says why."""


# The tests.


def wilks_lambda(moments: Moments) -> Significance:
    """Test that the classes have one mean, by Rao's F approximation."""
    from scipy.special import fdtrc

    moments = _as_samples(moments)
    (K, d), n = moments.means.shape, moments.weights.sum()
    within = moments.stacked_scatter().sum(axis=0).reshape(d, d)
    factor = _factor(within, "the pooled covariance", moments.counts.sum() - K)
    offsets = (moments.means - overall_mean(moments)) * np.sqrt(moments.weights)[:, None]
    # Adding the two scatters would round away the smaller, if the means lie far apart.
    roots = np.linalg.svd(_whitened(factor, offsets), compute_uv=False)[: K - 1]
    log_lambda, q = -np.log1p(roots**2).sum(), K - 1
    power = np.sqrt((d**2 * q**2 - 4) / (d**2 + q**2 - 5)) if d**2 + q**2 > 5 else 1.0
    above, below = d * q, (n - 1 - (d + K) / 2) * power - (d * q - 2) / 2
    with np.errstate(over="ignore"):
        p_value = fdtrc(above, below, np.expm1(-log_lambda / power) * below / above)
    return Significance(float(np.exp(log_lambda)), (above, float(below)), float(p_value))


def box_m(moments: Moments) -> Significance:
    """Test that the classes have one covariance, by Box's chi-square approximation."""
    from scipy.special import chdtrc, digamma

    moments = _as_samples(moments)
    K, d = moments.means.shape
    if moments.kind == "pooled":
        raise NotDefinedError("only the pooled covariance is stored")
    scatter, own = moments.stacked_scatter().reshape(K, d, d), moments.weights - 1
    logs = [
        _log_determinant(_factor(each, "a class's covariance", rows - 1))
        for each, rows in zip(scatter, moments.counts, strict=True)
    ]
    logs.append(_log_determinant(_factor(scatter.sum(axis=0), "the pooled covariance")))
    freedom, signs = np.r_[own, own.sum()], np.r_[-np.ones(K), 1]
    scale = 1 + (signs / freedom).sum() * (2 * d * d + 3 * d - 1) / (6 * (d + 1) * (K - 1))

    def chi_square(log_determinants: Any) -> float:
        return float(scale * (signs * freedom) @ (log_determinants - d * np.log(freedom)))

    # Wishart's mean log determinants show whether there are rows enough for the approximation.
    expected = chi_square((digamma((freedom[:, None] - np.arange(d)) / 2) + np.log(2)).sum(axis=1))
    statistic, df = max(chi_square(logs), 0.0), d * (d + 1) * (K - 1) // 2
    is_sound = abs(expected - df) < _MOST_BIAS * np.sqrt(2 * df)
    return Significance(statistic, df, float(chdtrc(df, statistic)) if is_sound else None)


def _as_samples(moments: Moments) -> Moments:
    """Return the moments of the classes that have rows, if those can count as random samples."""
    if moments.kind == "diagonal" and moments.n_features > 1:
        raise NotDefinedError("no correlations are stored")
    moments = moments.take(np.flatnonzero(moments.weights))
    if len(moments.weights) < 2:
        raise NotDefinedError("there is only one class")
    whole = moments.weights.round()
    if not (np.allclose(moments.weights, whole, 0, 1e-6) and (whole >= moments.counts).all()):
        raise NotDefinedError("the weights are not numbers of rows")
    return moments


def _factor(matrix: Floats, whose: str, most_rank: float = np.inf) -> Floats:
    """Return the Cholesky factor of a matrix, or the roots of a vector of variances."""
    if most_rank < len(matrix):
        raise NotDefinedError(f"{whose} is singular, with too few rows for its features")
    try:
        factor: Array = np.linalg.cholesky(matrix) if matrix.ndim == 2 else np.sqrt(matrix)
    except np.linalg.LinAlgError:
        factor = np.zeros_like(matrix)
    if not (diagonals(factor[None]) ** 2 > _LEAST_PIVOT * diagonals(matrix[None])).all():
        raise NotDefinedError(f"{whose} is singular, as features are constant or dependent")
    return np.asarray(factor)


def _log_determinant(factor: Floats) -> float:
    return float(2 * np.log(diagonals(factor[None])).sum())


def _whitened(factor: Floats, rows: Floats) -> Floats:
    from scipy.linalg import solve_triangular

    return rows / factor if factor.ndim == 1 else solve_triangular(factor, rows.T, lower=True).T


# The distances.


class Separation:
    """The Jeffries-Matusita distances between Gaussians: 2 (1 - exp(-Bhattacharyya's distance)).

    The covariances are (m, d, d) or variances (m, d), and m is 1 if they are shared.
    """

    def __init__(self, means: Floats, covariances: Floats) -> None:
        self._means, self._covariances = means, covariances
        self._logs = np.array([_log_determinant(_factor(c, "a covariance")) for c in covariances])

    def matrix(self) -> Floats:
        """Return the distances (K, K)."""
        K = len(self._means)
        require_memory(32.0 * K * K, f"The distances of {K:,} classes", "Take fewer classes.")
        distances, pairs = np.zeros((K, K)), np.triu_indices(K, 1)
        distances[pairs] = -2 * np.expm1(-self._bhattacharyya(*pairs))
        return distances + distances.T

    def closest(self, among: Array) -> tuple[list[tuple[int, int, float]], bool]:
        """Return a few close pairs among some classes, and whether every pair was looked at."""
        first, second = (among[side] for side in np.triu_indices(len(among), 1))
        one = self._covariances[0]
        cost = len(first) * len(one) ** (3 if one.ndim == 2 else 1)
        if not (is_whole := len(self._covariances) == 1 or cost <= _MOST_PRODUCTS):
            nearest = self._mahalanobis(first, second).argsort(kind="stable")[:_NEAREST_PAIRS]
            first, second = first[nearest], second[nearest]
        distances = self._bhattacharyya(first, second)
        order = distances.argsort(kind="stable")[:_FEW]
        return [(first[i], second[i], -2 * np.expm1(-distances[i])) for i in order], is_whole

    def _mahalanobis(self, first: Array, second: Array) -> Floats:
        """Return the squared distances between means, under the average covariance."""
        from scipy.spatial.distance import pdist, squareform

        factor = _factor(self._covariances.mean(axis=0), "a covariance")
        points = _whitened(factor, self._means - self._means[0])
        return np.asarray(squareform(pdist(points, "sqeuclidean"))[first, second])

    def _bhattacharyya(self, first: Array, second: Array) -> Floats:
        if len(self._covariances) == 1:
            return self._mahalanobis(first, second) / 8
        distances = -(self._logs[first] + self._logs[second]) / 4
        for i, (k, other) in enumerate(zip(first, second, strict=True)):
            factor = _factor((self._covariances[k] + self._covariances[other]) / 2, "a covariance")
            step = _whitened(factor, self._means[k] - self._means[other])
            distances[i] += step @ step / 8 + _log_determinant(factor) / 2
        return np.asarray(distances.clip(min=0))


# The summary.


class _Section(NamedTuple):
    """A part of the report: a table whose first row is its header, or lines of text, or both."""

    title: str
    table: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()
    n_names: int = 1  # So many columns hold names, and the others numbers.


@public
@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A fitted model as a short report, which prints as text, and as HTML in a notebook.

    What the stored moments do not support is None.

    Attributes
    ----------
    model : str
        The estimator and its structure.
    classes : ndarray of shape (n_classes,)
    features : list of str
        The column names, or else ``x0``, ``x1`` and so on.
    counts, priors : ndarray of shape (n_classes,)
        The weighted numbers of rows, and the priors in use.
    means : ndarray of shape (n_classes, n_features)
    regularization : dict
        The ``pooling``, ``shrinkage`` and ``ridge`` in use, as arrays.
    wilks : named tuple
        Wilks' lambda as ``statistic``, with the two ``df`` and the ``p_value`` of Rao's F.
    box_m : named tuple
        Box's test of equal covariances: the chi-square ``statistic``, ``df`` and ``p_value``.
    separability : ndarray of shape (n_classes, n_classes)
        The Jeffries-Matusita distances, from 0 to 2. They are computed on first use.
    scalings : ndarray of shape (n_features, n_directions)
        The Fisher coefficients of a shared model.
    explained_variance_ratio : ndarray of shape (n_directions,)
        The share of the separation that each direction carries.
    """

    model: str
    classes: Array
    features: list[str]
    counts: Floats | None = None
    priors: Floats | None = None
    means: Floats | None = None
    regularization: Mapping[str, Floats] | None = None
    wilks: Significance | None = None
    box_m: Significance | None = None
    scalings: Floats | None = None
    explained_variance_ratio: Floats | None = None
    _separation: Separation | None = None
    _variances: Floats | None = None  # (d,): within the classes
    _reasons: Mapping[str, str] = field(default_factory=dict)  # Why a figure is None.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):  # It may be the model's own.
                vars(self)[name] = read_only(value)

    @cached
    def separability(self) -> Floats | None:
        """The Jeffries-Matusita distances. Those of a class without rows are NaN."""
        if self._separation is None:
            return None
        has_rows = np.isin(range(len(self.classes)), self._present)
        return np.where(has_rows & has_rows[:, None], self._separation.matrix(), np.nan)

    def __repr__(self) -> str:
        return "\n\n".join(map(_as_text, self._sections))

    def _repr_html_(self) -> str:
        return f"<div>{''.join(map(_as_html, self._sections))}</div>"

    @property
    def _present(self) -> Array:
        return np.flatnonzero(np.ones(len(self.classes)) if self.counts is None else self.counts)

    @cached
    def _sections(self) -> list[_Section]:
        sizes = [
            _counted(len(self.classes), "class", "es"),
            _counted(len(self.features), "feature"),
        ]
        sizes += [] if self.counts is None else [_counted(self.counts.sum(), "row")]
        sections = [_Section(self.model, lines=[", ".join(sizes), *self._regularization_line()])]
        sections.append(self._class_table())
        if self.means is not None:
            sections.append(self._by_feature("Means", list(map(_name, self.classes)), self.means.T))
            sections += [_Section("Tests", lines=self._test_lines()), *self._pairs()]
        if self.scalings is not None and self.explained_variance_ratio is not None:
            shares = enumerate(self.explained_variance_ratio, 1)
            names = [f"LD{j} ({share:.1%})" for j, share in shares]
            title = "Fisher coefficients, with each direction's share of the separation"
            sections += [self._by_feature(title, names, self.scalings)] if names else []
        return sections

    def _regularization_line(self) -> Iterator[str]:
        if self.regularization is not None:
            amounts = (
                f"{k} {_range(np.asarray(v), '.2g')}" for k, v in self.regularization.items()
            )
            yield "Regularisation: " + ", ".join(amounts)

    def _class_table(self) -> _Section:
        given = [("Rows", self.counts, ",.8g"), ("Prior", self.priors, ".4f")]
        columns = [(name, values, form) for name, values, form in given if values is not None]
        K, table = len(self.classes), [["Class", *(name for name, _, _ in columns)]]
        for k in range(shown := K if K <= _MOST_LINES else _FEW):
            table.append([_name(self.classes[k]), *(format(v[k], form) for _, v, form in columns)])
        if shown < K:
            table.append([f"{K - shown:,} more", *(_range(v[shown:], f) for _, v, f in columns)])
        return _Section("", table)

    def _by_feature(self, title: str, columns: list[str], values: Floats) -> _Section:
        """Tabulate as many columns as fit. Of many features, take those whose means differ most."""
        assert self.means is not None and self._variances is not None
        rows, left_out = np.arange(len(values)), []
        if len(rows) > _MOST_LINES:
            spread = self.means[self._present].var(axis=0)
            ratios = spread / np.where(self._variances > 0, self._variances, 1)
            rows = np.sort(np.argsort(-ratios, kind="stable")[:_FEW])
            left_out.append(f"the {_FEW} features whose means differ most")
        table = [["Feature", *columns[:_WIDTH]]]
        cells = _numbers(values[rows, :_WIDTH])
        table += [[_name(self.features[j]), *each] for j, each in zip(rows, cells, strict=True)]
        fitting = max(int(np.sum(np.cumsum(np.add(_widths(table), 2)) <= _WIDTH + 2)), 2)
        if fitting <= len(columns):
            left_out.append(f"the first {fitting - 1} of {len(columns):,} columns")
        lines = [f"(Only {' and '.join(left_out)}.)"] if left_out else []
        return _Section(title, [row[:fitting] for row in table], lines)

    def _test_lines(self) -> list[str]:
        wilks, box = (f"not defined: {self._reasons.get(name)}" for name in ("wilks", "box_m"))
        if self.wilks:
            wilks = f"Wilks' lambda {self.wilks.statistic:.5g}, {_chance(self.wilks.p_value)}"
        if self.box_m:
            statistic, df, p_value = self.box_m
            box = f"Box's chi-square {statistic:,.2f} on {df:,} df, {_chance(p_value)}"
        return [f"Equal means: {wilks}", f"Equal covariances: {box}"]

    def _pairs(self) -> Iterator[_Section]:
        title = "Closest classes, by Jeffries-Matusita distance (0 is the same, 2 is apart)"
        if self._separation is None:
            yield _Section(title, lines=[f"not defined: {self._reasons['separability']}"])
        elif 1 < len(self._present) <= _MOST_PAIRED_CLASSES:
            pairs, is_whole = self._separation.closest(self._present)
            table = [[*map(_name, self.classes[[k, j]]), f"{gap:.3f}"] for k, j, gap in pairs]
            lines = [] if is_whole else [f"(Of the {_NEAREST_PAIRS} pairs with the nearest means.)"]
            yield _Section(title, [["Class", "Class", "Distance"], *table], lines, n_names=2)


def summarize(schema: Schema, gaussians: Any = None, **fields: Any) -> Summary:
    """Return the summary with these fields. ``gaussians`` holds the arguments of `_figures`."""
    classes, d, names = schema[:3]
    features = [f"x{j}" for j in range(d)] if names is None else names.tolist()
    figures = {} if gaussians is None else _figures(*gaussians)
    return Summary(classes=classes, features=features, **figures | fields)


def _figures(means: Floats, covariances: Floats, moments: Moments | str) -> dict[str, Any]:
    """Return the fields of a `Summary` that a Gaussian for each class gives.

    The covariances are the model's, as `Separation` takes them, with 0 for a feature that it
    ignores. ``moments`` are those of the rows, or else a text that says why there are none.
    """
    variances = diagonals(covariances).mean(axis=0)
    used = np.flatnonzero(variances > 0)
    if len(used) < len(variances):
        for axis in range(1, covariances.ndim):
            covariances = covariances.take(used, axis)
    reasons: dict[str, str] = {}

    def attempt(name: str, figure: Callable[..., Any], *arguments: Any) -> Any:
        try:
            if isinstance(arguments[0], str):
                raise NotDefinedError(arguments[0])
            return figure(*arguments)
        except NotDefinedError as error:
            reasons[name] = str(error)
            return None

    return {
        "means": means,
        "wilks": attempt("wilks", wilks_lambda, moments),
        "box_m": attempt("box_m", box_m, moments),
        "_separation": attempt("separability", Separation, means[:, used], covariances),
        "_variances": variances,
        "_reasons": reasons,
    }


# The report's words.


def _name(value: Any) -> str:
    """Return a label or a column's name on one short line."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))
    half = (_NAME_WIDTH - 3) // 2
    return text if len(text) <= _NAME_WIDTH else f"{text[: half + 1]}...{text[-half:]}"


def _counted(count: float, noun: str, ending: str = "s") -> str:
    return f"{count:,.12g} {noun}{'' if count == 1 else ending}"


def _range(values: Floats, form: str) -> str:
    return " to ".join(dict.fromkeys(format(end, form) for end in (values.min(), values.max())))


def _numbers(values: Floats) -> list[list[str]]:
    """Format rows that each have a unit, with digits enough to show how their numbers differ."""
    largest, ranges = np.abs(values).max(axis=1), np.ptp(values, axis=1)
    sizes = np.where(ranges > 0, np.minimum(10 * ranges, largest), largest)
    decimals = (3 - np.floor(np.log10(np.where(sizes > 0, sizes, 1)))).clip(min=0).astype(int)
    if np.ptp(decimals) <= 1:  # The units are alike, so the points can line up.
        decimals[:] = decimals.min()
    is_extreme = (decimals > 7) | (largest >= 1e12)
    forms = np.where(is_extreme, ".3e", [f"z.{count}f" for count in decimals])
    return [[format(value, form) for value in row] for row, form in zip(values, forms, strict=True)]


def _chance(p_value: float | None) -> str:
    if p_value is None:
        return "too few rows for a p-value"
    return "p < 1e-300" if p_value < 1e-300 else f"p = {p_value:.3g}"


def _cells(text: str) -> int:
    """Return how many cells of a terminal some text takes."""
    is_wide = (unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + sum(is_wide) - sum(unicodedata.combining(c) > 0 for c in text)


def _widths(table: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(_cells, column)) for column in zip(*table, strict=True)]


def _as_text(section: _Section) -> str:
    lines, widths = [section.title] if section.title else [], _widths(section.table)
    for row in section.table:
        pads = [" " * (width - _cells(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [c + pads[j] if j < section.n_names else pads[j] + c for j, c in enumerate(row)]
        lines.append("  ".join(cells).rstrip())
    lines += [textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in section.lines]
    return "\n".join(lines)


def _as_html(section: _Section) -> str:
    def element(tag: str, text: str, side: str = "left") -> str:
        # The classes keep a notebook from reading what lies between dollar signs as a formula.
        style = f'class="tex2jax_ignore mathjax_ignore" style="text-align: {side}"'
        return f"<{tag} {style}>{html.escape(text)}</{tag}>"

    parts = [element("h4", section.title)] if section.title else []
    if section.table:
        parts.append("<table>")
        for i, row in enumerate(section.table):
            sides = ["left" if j < section.n_names else "right" for j in range(len(row))]
            cells = map(element, ["td" if i else "th"] * len(row), row, sides)
            parts.append(f"<tr>{''.join(cells)}</tr>")
        parts.append("</table>")
    return "".join([*parts, *(element("p", line) for line in section.lines)])
