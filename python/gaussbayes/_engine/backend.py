"""What a back end has to do."""

from __future__ import annotations

from typing import Literal, NamedTuple, Protocol, TypeAlias

from .._support import Array, Floats
from .forms import Plan
from .rows import Rows

ScatterKind: TypeAlias = Literal["diagonal", "pooled", "full"]


class Sample(NamedTuple):
    """Rows with their classes and weights."""

    X: Rows
    codes: Array  # int32, below n_classes. A row whose code is negative is left out unread.
    weights: Floats | None  # None stands for ones.
    n_classes: int


class Group(NamedTuple):
    """Some rows, the float64 plan of the components that share them, and a point near each mean."""

    rows: Array
    plan: Plan
    anchors: Floats


class SharedSums(NamedTuple):
    """For each component, the sums of w, w r and w r r', the last in the shape of a scatter.

    w is a row's weight times its share in the component, and r the row less the anchor.
    """

    weights: Floats
    deviations: Floats
    products: Floats
    deviance: float  # The weighted sum of the rows' deviances under their mixtures.


class Scorer(Protocol):
    """A packed plan."""

    def __call__(
        self,
        epilogue: int,
        X: Rows,
        values: Array | None,
        labels: Array | None,
        names: Array | None,
        n_jobs: int | None,
        /,
    ) -> Array | None:
        """Fill the epilogue's outputs, and return the rows that failed, in order, if any did.

        ``values`` is float32 or float64. ``names`` is what to write in ``labels`` for each class:
        contiguous, of the same dtype, and not objects.
        """


class Backend(Protocol):
    """All work that grows with n, and the Cholesky factorisation. It decides nothing.

    NaN and infinity raise no error here: they show in the results.
    """

    name: str
    #: The most terms that a float32 sum over the features adds before it starts afresh.
    single_span: int
    #: Whether it has the `Quantized` form, and that is quicker than float32.
    multiplies_pairs: bool
    #: About how long the forms for gaps take over a row, with the core's time as 1.
    gap_cost: float

    def pack(self, plan: Plan) -> Scorer:
        """Prepare a plan for scoring, without its precise plan."""

    def screen(self, quick: Scorer, precise: Scorer) -> Scorer:
        """Return the scorer in which ``precise`` answers the rows that ``quick`` fails.

        Both give the same labels, so for those it may leave ``quick`` out where that does not pay.
        """

    def moments(self, sample: Sample, kind: ScatterKind) -> tuple[Floats, Floats, Floats]:
        """Return the class weights (K,), means (K, d) and centred scatter.

        The scatter is (K, d) if diagonal, (1, d, d) if pooled and (K, d, d) if full. A feature
        that is constant in a class has exactly that mean and exactly no scatter.
        """

    def sum_shares(
        self, X: Rows, weights: Floats | None, groups: list[Group], least: float, kind: ScatterKind
    ) -> SharedSums:
        """Share each group's rows by their posteriors, and sum the shares above ``least``."""

    def sum_fourth_powers(self, sample: Sample, means: Floats, scales: Floats) -> Floats:
        """Return each class's weighted sum of ``|(x - means[k]) * scales[k]|^4``."""

    def complete_rows(
        self, sample: Sample, means: Floats, precisions: Floats
    ) -> tuple[Floats, Floats]:
        """Return the rows with each NaN at its conditional mean, and the scatter that this hides.

        That is the weighted sum of the conditional covariances, for each of the K or 1 precision
        matrices. A row whose gaps have no positive definite block keeps them.
        """

    def sum_by_class(self, sample: Sample, threshold: float) -> Floats:
        """Return the weighted sums (K, d) of dense or sparse rows.

        Unless ``threshold`` is NaN, a finite cell counts as 1 above it and as 0 otherwise.
        """

    def count_categories(self, sample: Sample, sizes: Array) -> Floats:
        """Return the weighted counts (sum(sizes), K) of each feature's category codes.

        Codes are truncated, and those outside ``[0, sizes[j])`` are skipped.
        """

    def survey_columns(self, X: Rows) -> Floats:
        """Return (4, d): each column's minimum, maximum, count of NaN and count of fractions."""

    def find_gaps(self, X: Rows) -> Array:
        """Return whether each row holds a NaN."""

    def encode(self, items: Array) -> tuple[Array, Array]:
        """Return the sorted distinct items, and each item's int32 position among them."""

    def invert_cholesky(self, matrices: Floats) -> Floats:
        """Return the inverse of L for each S = L L' of (m, d, d), or NaN where there is no L."""

    def multiply(self, left: Floats, right: Floats) -> Floats:
        """Return ``left @ right``. BLAS would leave its threads spinning beside ours."""
