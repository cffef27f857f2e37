"""Plans: what a solved model hands to a back end.

A form maps a row x, less the plan's centre, to one number per class. That number is a deviance:
-2 log likelihood, up to a constant for each class. A row that a form cannot score gets NaN or
infinity, and *fails*. K is the number of classes and d the number of features.

The forms for gaps are for float64 plans. `Quantized`, `Quadratic`, `Pruned` and float32 plans need
a back end that has `Shortcuts`.
"""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, replace

import numpy as np

from .._support import Array, Floats


class Form:
    """A back end knows each form by the name of its class."""


@dataclass(frozen=True)
class Linear(Form):
    """``weights[k] @ x``, with weights of shape (K, d)."""

    weights: Floats


@dataclass(frozen=True)
class Quantized(Form):
    """As `Linear`, but the back end first rounds ``scales * x`` and ``weights / scales`` to 8 bits.

    It measures those errors itself, and scores the classes that they leave in doubt again, with
    four float32 additions to a term. The plan's bound is for that. Only for labels, as the whole
    form of a float32 screen without costs.
    """

    weights: Floats
    scales: Floats


@dataclass(frozen=True)
class Diagonal(Form):
    """``sum(((x - means[k]) * scales[k]) ** 2)``, with both of shape (K, d)."""

    means: Floats
    scales: Floats


@dataclass(frozen=True)
class Triangular(Form):
    """``|whiteners[k] @ (x - means[k])|^2``, with lower triangular whiteners (K, d, d).

    Unless ``subtract_first`` is set, the product may be taken before the difference. If it is,
    one whitener (1, d, d) may serve every class.
    """

    whiteners: Floats
    means: Floats
    subtract_first: bool


@dataclass(frozen=True)
class Pruned(Form):
    """``inner``, or infinity for a Gaussian that is proved not to change the epilogue's answer.

    The plan has to give Gaussian k the deviance ``inner + bias[k]``, to add up the likelihoods of
    each class in ``owners``, and then to divide by the ``temperature``. With a ``df``, `Student`
    comes first, at one ``power``, and the infinity is negative. A class that has no rival may get a
    rough score, if the answer does not show it. ``pooled`` (d, d), a typical covariance, only
    guides the search. Only in float64, and not with ``subtract_first``.
    """

    inner: Triangular
    pooled: Floats
    bias: Floats
    owners: Array
    temperature: float = 1.0
    df: float = 0.0
    power: float = 0.0
    insists: bool = False  # Whether to prune also the rows for which that is slower.


@dataclass(frozen=True)
class Quadratic(Form):
    """The one score ``x @ (lower @ x + slopes)``, with a lower triangle (d, d). Only in float32."""

    lower: Floats
    slopes: Floats


@dataclass(frozen=True)
class Whitened(Form):
    """``|whitener @ x - whitened_means[k]|^2``, with one lower triangular whitener (d, d)."""

    whitener: Floats
    whitened_means: Floats


@dataclass(frozen=True)
class Table(Form):
    """The sum of one row of ``values`` (sum(sizes), K) per feature, picked by its category code.

    Feature j owns the next ``sizes[j]`` rows. A code past them adds nothing, and one that is
    negative or fractional fails.
    """

    sizes: Array
    values: Floats


@dataclass(frozen=True)
class SparseLinear(Form):
    """``x @ weights`` for CSR rows, with weights of shape (d, K). The centre is not used.

    Unless ``threshold`` is NaN, a stored value counts as 1 above it and as 0 otherwise.
    """

    weights: Floats
    threshold: float = math.nan


@dataclass(frozen=True)
class Sum(Form):
    """``left`` on the first features plus ``right`` on the rest."""

    left: Form
    right: Form


@dataclass(frozen=True)
class Binarized(Form):
    """``inner`` on cells that are 1 above ``threshold`` and 0 otherwise."""

    inner: Form
    threshold: float


@dataclass(frozen=True)
class Relative(Form):
    """0 for the first class, and ``inner`` for the others."""

    inner: Form


@dataclass(frozen=True)
class Supported(Form):
    """``inner``, made infinite where ``excess`` reaches ``limits`` (K,), unless it does for all."""

    inner: Form
    excess: Form
    limits: Floats


@dataclass(frozen=True)
class Scaled(Form):
    """``factor * inner``."""

    inner: Form
    factor: float


@dataclass(frozen=True)
class Student(Form):
    """``powers[k] * log(1 + inner / df)`` of distances. One that overflows fails the row."""

    inner: Form
    df: float
    powers: Floats


@dataclass(frozen=True)
class Mixture(Form):
    """``-2 log sum(exp(-(inner + bias) / 2))`` over the components of each class.

    ``inner`` and ``bias`` have an entry for each component, and class k owns the next ``sizes[k]``,
    at least one. With ``nearest``, the least ``inner + bias`` takes the place of the sum.
    """

    inner: Form
    sizes: Array
    bias: Floats
    nearest: bool = False


def nearest_of(form: Form) -> Form:
    """Return the form in which a mixture gives the least score of its components, without bias."""
    if isinstance(form, Scaled) and isinstance(form.inner, Mixture | Scaled):
        return replace(form, inner=nearest_of(form.inner))
    if isinstance(form, Mixture):
        return replace(form, bias=np.zeros_like(form.bias), nearest=True)
    return form


class Terms(enum.IntEnum):
    """How much of -2 log density a form gives, over a row's features. Each adds to the last."""

    PRODUCTS = 0  # -2 x' S^-1 m
    DISCRIMINANTS = 1  # + m' S^-1 m
    DISTANCES = 2  # + x' S^-1 x
    DENSITIES = 3  # + log |2 pi S|


@dataclass(frozen=True)
class LinearWithGaps(Form):
    """``weights[k] * x + constants[k]``, both (K, d), summed over the cells that are not NaN."""

    weights: Floats
    constants: Floats


@dataclass(frozen=True)
class DiagonalWithGaps(Form):
    """As `Diagonal`, plus ``constants[k]`` (K, d), summed over the cells that are not NaN."""

    means: Floats
    scales: Floats
    constants: Floats


@dataclass(frozen=True)
class GapMatrices:
    """m covariances S, their inverses P and their lower triangular whiteners, each (m, d, d).

    A row needs the factors of S on its observed features, or of P on its gaps. The latter are not
    used unless each pivot is above its feature's entry in ``floors`` (m, d); the row may then fail.
    """

    covariances: Floats
    precisions: Floats
    whiteners: Floats
    log_determinants: Floats  # (m,)
    floors: Floats
    active: Floats  # (d,): 1, or 0 for a feature that is neither observed nor a gap.


@dataclass(frozen=True)
class FullWithGaps(Form):
    """Distances or densities, with a mean (K, d) and a covariance for each class."""

    means: Floats
    matrices: GapMatrices
    terms: Terms


@dataclass(frozen=True)
class SharedWithGaps(Form):
    """Any `Terms`, with means (K, d) and one covariance.

    With c the ``origin``, which is 0 short of distances, ``slopes`` are P (m - c) and ``squares``
    (K,) are (m - c)' P (m - c). The factors of P are not used where one of those is more than
    ``most_cancelled`` times 1 plus what is left of it in the result.
    """

    means: Floats
    matrices: GapMatrices
    terms: Terms
    origin: Floats
    slopes: Floats
    squares: Floats
    most_cancelled: float


@dataclass(frozen=True)
class StudentWithGaps(Form):
    """``(df + q) * log(1 + inner / df)``, where q of the ``active`` cells are not NaN.

    With ``gaussian``, ``gaussian - inner + constants[q]`` is added. A row fails where ``inner``
    reaches ``limit``.
    """

    inner: Form
    gaussian: Form | None
    df: float
    active: Floats  # 1 or 0.
    constants: Floats
    limit: float


@dataclass(frozen=True)
class ErrorBound:
    """A deviance s is within ``|scales * x|^2 + constant + relative * |s|`` of the float64 one.

    Here x is the first ``len(scales)`` of the form's features.
    """

    scales: Floats
    constant: float
    relative: float


@dataclass(frozen=True, eq=False)
class Warp:
    """A function for each column, of m straight pieces: ``level + slope * (x - knot)``.

    The tables are (d, m), with m up to 16, and a column's knots ascend. A cell is on the last piece
    whose knot it has reached, or else on the first.
    """

    knots: Floats
    levels: Floats
    slopes: Floats

    def __call__(self, X: Floats) -> Floats:
        d, m = self.knots.shape
        pieces = np.zeros_like(X, np.int8)
        for knots in np.ascontiguousarray(self.knots.T[1:]):
            pieces += (knots <= X).view(np.int8)
        at = pieces + m * np.arange(d)
        return np.asarray(self.levels.take(at) + self.slopes.take(at) * (X - self.knots.take(at)))


@dataclass(frozen=True, eq=False)
class Front:
    """The features ``projection @ (warp(x) - centre)`` of a row, where either step may be left out.

    They are float64 under any plan, so a screen and its precise plan see the very same features.
    """

    centre: Floats  # (d,)
    warp: Warp | None = None
    projection: Floats | None = None  # (q, d)

    def __call__(self, X: Floats) -> Floats:
        cells = (self.warp(X) if self.warp else X) - self.centre
        if self.projection is None:
            return cells
        # BLAS may skip a column that has no weight, and with it a NaN.
        unused = cells[:, ~self.projection.any(axis=0)]
        return np.asarray(cells @ self.projection.T + (unused * 0).sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Plan:
    """A whole scoring model: ``log joint = offset - (form(x - centre) + bias) / 2``."""

    form: Form
    centre: Floats
    bias: Floats  # Infinite for an impossible class.
    offset: float = 0.0
    costs: Floats | None = None  # [true, predicted]; labels then minimise the expected cost.
    single: bool = False  # Whether the arithmetic may be float32.
    squares: bool = False  # The form sees x - centre followed by its squares: 2 d features.
    temperature: float = 1.0  # The log joint has been divided by it. Log densities undo that.
    # A screen has both: it leaves the rows whose answer its error could spoil to the precise plan.
    bound: ErrorBound | None = None
    precise: Plan | None = None
    front: Front | None = None  # Its features take the place of x.


class Epilogue(enum.IntEnum):
    """What becomes of a row's scores. Each writes labels, values or both."""

    LABELS = 0  # labels (n,)
    PROBABILITIES = 1  # values (n, K)
    LOG_PROBABILITIES = 2  # values (n, K)
    LOG_JOINT = 3  # values (n, K)
    MARGIN = 4  # values (n,): the log joint of class 1 less that of class 0
    LOG_DENSITY = 5  # values (n,)
    RAW = 6  # values (n, K): the form itself
    CLASSIFY = 7  # labels (n,); values (n, 3): its probability and `nearest_of`, the log density
    TOP_K = 8  # labels and values (n, k): the likeliest classes and their probabilities


class Need(enum.Enum):
    """What a plan has to get right. The less that is, the cheaper it can be."""

    LABELS = enum.auto()
    TOP_K = enum.auto()
    POSTERIORS = enum.auto()
    DENSITY = enum.auto()  # True distances, and every constant.


NEEDS = {
    Epilogue.LABELS: Need.LABELS,
    Epilogue.TOP_K: Need.TOP_K,
    Epilogue.PROBABILITIES: Need.POSTERIORS,
    Epilogue.LOG_PROBABILITIES: Need.POSTERIORS,
    Epilogue.MARGIN: Need.POSTERIORS,
    Epilogue.LOG_JOINT: Need.DENSITY,
    Epilogue.LOG_DENSITY: Need.DENSITY,
    Epilogue.RAW: Need.DENSITY,
    Epilogue.CLASSIFY: Need.DENSITY,
}
