"""The C++ back end: a thin adapter over one target's extension module."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._support import Array, Floats
from .backend import Group, Sample, ScatterKind, Scorer, SharedSums
from .forms import Plan
from .numpy import encode_by_value
from .rows import Columns, Labelled, Rows
from .threads import thread_count


def _unwrap(X: Rows) -> Any:
    if isinstance(X, np.ndarray):
        return X
    if isinstance(X, Columns):
        return X.arrays()
    if isinstance(X, Labelled):
        return {"X": _unwrap(X.X), "codes": X.codes}
    values = X.data.astype(np.float64, copy=False)
    return (X.indptr, X.indices.astype(np.int32, copy=False), values, X.shape[1])


class NativeBackend:
    """Implements `Backend`, which documents the methods."""

    name = "native"
    gap_cost = 1.0

    def __init__(self, core: Any, n_jobs: int | None) -> None:
        self._core = core
        self._n_jobs = n_jobs
        self.single_span: int = core.SINGLE_SPAN
        self.multiplies_pairs: bool = core.MULTIPLIES_PAIRS

    def _threads(self) -> int:
        return thread_count(self._n_jobs)

    def pack(self, plan: Plan) -> Scorer:
        # The scorer calls these two only when it must, which keeps a call on one row short.
        return self._core.pack(plan, _unwrap, thread_count)

    def screen(self, quick: Scorer, precise: Scorer) -> Scorer:
        return self._core.screen(quick, precise)

    def moments(self, sample: Sample, kind: ScatterKind) -> tuple[Floats, Floats, Floats]:
        return self._core.moments(_unwrap(sample.X), *sample[1:], kind, self._threads())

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
