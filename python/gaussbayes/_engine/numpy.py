"""The NumPy back end: the same answers as the native one, in chunks of rows."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import numpy as np

from .._support import CHUNK_CELLS, Array, Floats, chunks, spans
from .backend import Sample, ScatterKind, Scorer
from .forms import Plan
from .numpy_epilogues import NumpyScorer
from .numpy_forms import binarize
from .numpy_gaps import complete_rows
from .numpy_mixture import sum_shares
from .numpy_screen import NumpyScreen
from .rows import Rows, as_dense, is_sparse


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


def _class_blocks(sample: Sample) -> Iterator[tuple[int, Floats, Floats | None]]:
    """Yield (class, rows, weights) for blocks of rows of one class. The rows are a copy."""
    n, d = sample.X.shape
    # Long enough for each class's block to outweigh the calls that it takes.
    size = max(CHUNK_CELLS // d, min(256 * sample.n_classes, 1 << 22))
    narrow = np.int16 if sample.n_classes < 1 << 15 else np.int32  # NumPy sorts int16 by radix.
    for span in spans(n, size):
        X, codes = sample.X[span], sample.codes[span].astype(narrow)
        order = np.argsort(codes, kind="stable")
        bounds = np.searchsorted(codes[order], np.arange(sample.n_classes + 1, dtype=narrow))
        for k in np.flatnonzero(np.diff(bounds)).tolist():
            members = order[bounds[k] : bounds[k + 1]]
            for part in spans(len(members), max(CHUNK_CELLS // d, 1024)):
                rows = members[part]
                weights = None if sample.weights is None else sample.weights[span][rows]
                yield k, as_dense(X[rows]), weights


class NumpyBackend:
    """Implements `Backend`, which documents the methods. Its only threads are those of BLAS."""

    name = "numpy"
    single_span = sys.maxsize  # BLAS adds in an order of its own.
    multiplies_pairs = False
    gap_cost = 10.0

    def pack(self, plan: Plan) -> Scorer:
        return NumpyScorer(plan)

    def screen(self, quick: Scorer, precise: Scorer) -> Scorer:
        return NumpyScreen(quick, precise)

    def moments(self, sample: Sample, kind: ScatterKind) -> tuple[Floats, Floats, Floats]:
        K, d = sample.n_classes, sample.X.shape[1]
        totals, origins, shifts = np.zeros(K), np.zeros((K, d)), np.zeros((K, d))
        shape = (K, d) if kind == "diagonal" else (K if kind == "full" else 1, d, d)
        scatter = np.zeros(shape)
        with np.errstate(all="ignore"):
            for k, rows, given in _class_blocks(sample):
                weights = np.ones(len(rows)) if given is None else given
                weight = weights.sum()
                if weight == 0:
                    shifts[k] += (rows * 0.0).sum(axis=0)  # Lets NaN and infinity show.
                    continue
                if totals[k] == 0:
                    # Measured from one of the rows, a constant feature is exactly zero.
                    origins[k] = rows[weights.argmax()]
                rows -= origins[k]
                mean = weights @ rows / weight
                step, share = mean - shifts[k], weight / (totals[k] + weight)
                # The scatter about this point is the block's own plus that between the two means.
                rows -= mean + step * np.sqrt(totals[k] / (totals[k] + weight))
                if given is not None:
                    rows *= np.sqrt(given)[:, None]
                if kind == "diagonal":
                    scatter[k] += np.einsum("ij,ij->j", rows, rows)
                else:
                    scatter[k if kind == "full" else 0] += rows.T @ rows
                shifts[k] += step * share
                totals[k] += weight
            return totals, origins + shifts, scatter

    sum_shares = staticmethod(sum_shares)

    def sum_fourth_powers(self, sample: Sample, means: Floats, scales: Floats) -> Floats:
        sums = np.zeros(sample.n_classes)
        with np.errstate(all="ignore"):
            for k, rows, weights in _class_blocks(sample):
                z = (rows - means[k]) * scales[k]
                powers = np.einsum("ij,ij->i", z, z) ** 2
                sums[k] += (
                    powers.sum() if weights is None else (weights * powers)[weights > 0].sum()
                )
        return sums

    def complete_rows(
        self, sample: Sample, means: Floats, precisions: Floats
    ) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            return complete_rows(sample, means, precisions)

    def sum_by_class(self, sample: Sample, threshold: float) -> Floats:
        X, codes, weights, K = sample
        d = X.shape[1]
        sums = np.zeros((K, d))
        with np.errstate(all="ignore"):
            if not is_sparse(X):
                for k, rows, given in _class_blocks(sample):
                    bits = binarize(rows, threshold)
                    sums[k] += bits.sum(axis=0) if given is None else given @ bits
                return sums
            for span in chunks(X.shape[0], X.nnz // (16 * X.shape[0] + 1)):
                bounds = X.indptr[span.start : span.stop + 1]
                cells, lengths = slice(bounds[0], bounds[-1]), np.diff(bounds)
                values = binarize(X.data[cells].astype(np.float64, copy=False), threshold)
                if weights is not None:
                    values = values * np.repeat(weights[span], lengths)
                # The rows that are left out go to a spare first class.
                places = np.repeat((np.maximum(codes[span], -1) + 1).astype(np.intp) * d, lengths)
                places += X.indices[cells]
                sums += np.bincount(places, values, (K + 1) * d)[d:].reshape(K, d)
        return sums

    def count_categories(self, sample: Sample, sizes: Array) -> Floats:
        X, codes, weights, K = sample
        starts, total = np.cumsum(sizes) - sizes, int(np.sum(sizes))
        counts = np.zeros(total * K)
        for span in chunks(*X.shape):
            cells = as_dense(X[span])
            used = (cells >= 0) & (cells < sizes) & (codes[span, None] >= 0)
            places = (np.where(used, cells, 0).astype(np.intp) + starts) * K + codes[span, None]
            each = (
                None if weights is None else np.broadcast_to(weights[span, None], used.shape)[used]
            )
            counts += np.bincount(places[used], each, total * K)
        return counts.reshape(total, K)

    def survey_columns(self, X: Rows) -> Floats:
        survey = np.repeat([[np.inf], [-np.inf], [0.0], [0.0]], X.shape[1], axis=1)
        for span in chunks(*X.shape):
            cells = as_dense(X[span])
            survey[0] = np.fmin(survey[0], np.fmin.reduce(cells))
            survey[1] = np.fmax(survey[1], np.fmax.reduce(cells))
            survey[2] += np.isnan(cells).sum(axis=0)
            survey[3] += (np.floor(cells) < cells).sum(axis=0)
        return survey

    def find_gaps(self, X: Rows) -> Array:
        gaps = np.empty(X.shape[0], dtype=bool)
        for span in chunks(*X.shape):
            gaps[span] = np.isnan(as_dense(X[span])).any(axis=1)
        return gaps

    def encode(self, items: Array) -> tuple[Array, Array]:
        return encode_by_value(items)

    def invert_cholesky(self, matrices: Floats) -> Floats:
        from scipy.linalg.lapack import dpotrf, dtrtri

        inverses = np.full(matrices.shape, np.nan)
        for matrix, inverse in zip(matrices, inverses, strict=True):
            factor, failed = dpotrf(matrix, lower=True)
            if not failed and np.isfinite(factor.diagonal()).all():
                inverse[:] = dtrtri(factor, lower=True, overwrite_c=True)[0]
        return inverses

    def multiply(self, left: Floats, right: Floats) -> Floats:
        return left @ right
