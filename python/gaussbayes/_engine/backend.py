"""What a back end has to do, and the thin adapter by which the C++ core does it."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from .._support import Array, Floats
from .forms import Plan
from .rows import Columns, Rows
from .threads import thread_count

ScatterKind: TypeAlias = Literal["diagonal", "pooled", "full"]


class Sample(NamedTuple):
    """Rows with their classes and weights."""

    X: Rows
    codes: Array  # int32, below n_classes. A row whose code is negative is left out unread.
    weights: Floats | None  # None stands for ones.
    n_classes: int


class Group(NamedTuple):
    """Some rows, the plan of the components that share them, and a point near each mean.

    The plan is in float64, and has no front.
    """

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


class Shortcuts(NamedTuple):
    """What a back end that runs screens and prunes has to tell those who make them."""

    single_span: int  # The most terms that a float32 sum adds before it starts afresh.
    multiplies_pairs: bool  # Whether it has the `Quantized` form, and that beats float32.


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
    #: None if it only runs float64 plans, and those in full.
    shortcuts: Shortcuts | None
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

    def column_moments(self, sample: Sample) -> Floats:
        """Return (4, K, d): the weight, count, mean and scatter of each column's observed cells.

        Those are the cells that are not NaN, and they count if they have weight.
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


def encode_by_value(items: Array) -> tuple[Array, Array]:
    """Return the sorted distinct items, and each item's int32 position among them."""
    if items.dtype.kind == "O":
        values = items.tolist()
        position = {item: code for code, item in enumerate(sorted(set(values)))}
        distinct = np.fromiter(position, dtype=object, count=len(position))
        return distinct, np.fromiter(map(position.__getitem__, values), np.int32, len(values))
    if items.dtype.kind == "b":  # NumPy sorts the bytes, and any but 0 is true.
        items = items.view(np.uint8) != 0
    if items.dtype.kind in "iu" and len(items) and items.min() >= 0 and items.max() < len(items):
        present = np.bincount(items.astype(np.intp, copy=False)) > 0
        positions = (np.cumsum(present) - 1).astype(np.int32)
        return np.flatnonzero(present).astype(items.dtype), positions[items]
    distinct = np.unique(items)
    return distinct, np.searchsorted(distinct, items).astype(np.int32)


def _unwrap(X: Rows) -> Any:
    if isinstance(X, np.ndarray):
        return X
    if isinstance(X, Columns):
        return X.arrays()
    values = X.data.astype(np.float64, copy=False)
    return (X.indptr, X.indices.astype(np.int32, copy=False), values, X.shape[1])


class NativeBackend:
    """Implements `Backend`, which documents the methods, with one target's extension module."""

    name = "native"
    gap_cost = 1.0

    def __init__(self, core: Any, n_jobs: int | None) -> None:
        self._core = core
        self._n_jobs = n_jobs
        self.shortcuts: Shortcuts | None = Shortcuts(core.SINGLE_SPAN, core.MULTIPLIES_PAIRS)

    def _threads(self) -> int:
        return thread_count(self._n_jobs)

    def pack(self, plan: Plan) -> Scorer:
        # The scorer calls these two only when it must, which keeps a call on one row short.
        return self._core.pack(plan, _unwrap, thread_count)

    def screen(self, quick: Scorer, precise: Scorer) -> Scorer:
        return self._core.screen(quick, precise)

    def moments(self, sample: Sample, kind: ScatterKind) -> tuple[Floats, Floats, Floats]:
        return self._core.moments(_unwrap(sample.X), *sample[1:], kind, self._threads())

    def column_moments(self, sample: Sample) -> Floats:
        return self._core.column_moments(_unwrap(sample.X), *sample[1:], self._threads())

    def sum_shares(
        self, X: Rows, weights: Floats | None, groups: list[Group], least: float, kind: ScatterKind
    ) -> SharedSums:
        sums = self._core.sum_shares(_unwrap(X), weights, groups, least, kind, self._threads())
        return SharedSums(*sums)

    def sum_fourth_powers(self, sample: Sample, means: Floats, scales: Floats) -> Floats:
        X, codes, weights, _ = sample
        return self._core.sum_fourth_powers(
            _unwrap(X), codes, weights, means, scales, self._threads()
        )

    def complete_rows(
        self, sample: Sample, means: Floats, precisions: Floats
    ) -> tuple[Floats, Floats]:
        X, codes, weights, _ = sample
        return self._core.complete_rows(
            _unwrap(X), codes, weights, means, precisions, self._threads()
        )

    def sum_by_class(self, sample: Sample, threshold: float) -> Floats:
        return self._core.sum_by_class(_unwrap(sample.X), *sample[1:], threshold, self._threads())

    def count_categories(self, sample: Sample, sizes: Array) -> Floats:
        return self._core.count_categories(_unwrap(sample.X), *sample[1:], sizes, self._threads())

    def survey_columns(self, X: Rows) -> Floats:
        return self._core.survey_columns(_unwrap(X), self._threads())

    def find_gaps(self, X: Rows) -> Array:
        return self._core.find_gaps(_unwrap(X), self._threads())

    def encode(self, items: Array) -> tuple[Array, Array]:
        # Equal bytes mean equal items, but not the reverse (0.0 and -0.0, two equal strings), so
        # what is left is sorted properly.
        if items.dtype.kind == "T":  # Variable-width strings, whose bytes are only handles.
            return encode_by_value(items)
        codes, first_rows = self._core.factorize(items)
        distinct, positions = encode_by_value(items[first_rows])
        return distinct, self._core.recode(codes, positions) if len(codes) else codes

    def invert_cholesky(self, matrices: Floats) -> Floats:
        return self._core.invert_cholesky(matrices, self._threads())

    def multiply(self, left: Floats, right: Floats) -> Floats:
        if not (left.size and right.size):  # The core takes no empty matrix.
            return left @ right
        return self._core.multiply(left, right, self._threads())
