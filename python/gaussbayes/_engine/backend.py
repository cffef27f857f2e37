"""What a back end does, written out in NumPy: the core's plain reference, and its fallback."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from .._support import CHUNK_CELLS, Array, Floats, chunks, spans
from .forms import Plan
from .kernels import NumpyScorer, binarize, by_count, compile_form, invert_blocks, odds_against
from .rows import Rows, as_dense, is_sparse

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
    multiplies_integers: bool  # Whether it does that sooner than it multiplies float32.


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


def _shared_rows(
    X: Rows, weights: Floats | None, group: Group
) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """Yield chunks of a group's rows, their weights, shares (components, n) and deviances."""
    plan = group.plan
    form = compile_form(plan.form)
    for span in chunks(len(group.rows), X.shape[1] + len(plan.bias)):
        picked = group.rows[span]
        rows = as_dense(X[picked])
        deviances = form(rows - plan.centre) + plan.bias[:, None]
        odds = odds_against(deviances, least := deviances.min(axis=0))
        total = odds.sum(axis=0)
        each = np.ones(len(rows)) if weights is None else weights[picked]
        yield rows, each, odds / total, least - 2 * np.log(total)


def _no_scatter(kind: ScatterKind, K: int, d: int) -> Floats:
    return np.zeros((K, d) if kind == "diagonal" else (K if kind == "full" else 1, d, d))


def _add_products(scatter: Floats, k: int, rows: Floats) -> None:
    """Add the rows' outer products to the scatter that class k has, or shares."""
    products = np.einsum("ij,ij->j", rows, rows) if scatter.ndim == 2 else rows.T @ rows
    scatter[k % len(scatter)] += products


class Backend:
    """All work that grows with n, and the Cholesky factorisation. It decides nothing.

    NaN and infinity raise no error here: they show in the results.
    """

    name = "numpy"
    #: None if it only runs float64 plans, and those in full.
    shortcuts: Shortcuts | None = None
    #: About how long the forms for gaps take over a row, with the core's time as 1.
    gap_cost = 10.0

    def pack(self, plan: Plan, precise: Scorer | None = None) -> Scorer:
        """Prepare a plan for scoring. For a screen, ``precise`` answers the rows that it fails.

        Both give the same labels, so for those a screen may be left out where it does not pay.
        """
        return precise or NumpyScorer(plan)

    def moments(self, sample: Sample, kind: ScatterKind) -> tuple[Floats, Floats, Floats]:
        """Return the class weights (K,), means (K, d) and centred scatter.

        The scatter is (K, d) if diagonal, (1, d, d) if pooled and (K, d, d) if full. A feature
        that is constant in a class has exactly that mean and exactly no scatter.
        """
        K, d = sample.n_classes, sample.X.shape[1]
        totals, origins, shifts = np.zeros(K), np.zeros((K, d)), np.zeros((K, d))
        scatter = _no_scatter(kind, K, d)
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
                _add_products(scatter, k, rows)
                shifts[k] += step * share
                totals[k] += weight
            return totals, origins + shifts, scatter

    def column_moments(self, sample: Sample) -> Floats:
        """Return (4, K, d): the weight, count, mean and scatter of each column's observed cells.

        Those are the cells that are not NaN, and they count if they have weight.
        """
        K, d = sample.n_classes, sample.X.shape[1]
        totals, counts, origins, shifts, scatter = np.zeros((5, K, d))
        with np.errstate(all="ignore"):  # As `moments`, with a weight for each cell.
            for k, rows, given in _class_blocks(sample):
                gaps = np.isnan(rows)
                rows[gaps] = 0
                weights = ~gaps * (1.0 if given is None else given[:, None])
                weight = weights.sum(axis=0)
                if (is_new := (totals[k] == 0) & (weight > 0)).any():
                    origins[k, is_new] = rows[weights.argmax(axis=0), np.arange(d)][is_new]
                rows -= origins[k]
                mean = np.einsum("ij,ij->j", weights, rows) / np.where(weight > 0, weight, 1)
                share = np.where(weight > 0, weight / (totals[k] + weight), 0)
                step = mean - shifts[k]
                rows -= mean
                scatter[k] += np.einsum("ij,ij->j", weights * rows, rows)
                scatter[k] += totals[k] * share * step * step
                shifts[k] += step * share
                totals[k] += weight
                counts[k] += weight if given is None else np.count_nonzero(weights, axis=0)
            return np.array([totals, counts, origins + shifts, scatter])

    def sum_shares(
        self, X: Rows, weights: Floats | None, groups: list[Group], least: float, kind: ScatterKind
    ) -> SharedSums:
        """Share each group's rows by their posteriors, and sum the shares above ``least``."""
        count, d = sum(len(group.anchors) for group in groups), X.shape[1]
        totals, deviations, deviance, first = np.zeros(count), np.zeros((count, d)), 0.0, 0
        products = _no_scatter(kind, count, d)
        with np.errstate(all="ignore"):
            for group in groups:
                for rows, each, shares, deviances in _shared_rows(X, weights, group):
                    deviance += float(each @ deviances)
                    for c, share in enumerate(shares, first):
                        listed = np.flatnonzero(share > least)
                        roots, scaled = np.sqrt(share[listed] * each[listed]), rows[listed]
                        scaled -= group.anchors[c - first]
                        scaled *= roots[:, None]
                        totals[c] += roots @ roots
                        deviations[c] += roots @ scaled
                        _add_products(products, c, scaled)
                first += len(group.anchors)
        return SharedSums(totals, deviations, products, deviance)

    def sum_fourth_powers(self, sample: Sample, means: Floats, scales: Floats) -> Floats:
        """Return each class's weighted sum of ``|(x - means[k]) * scales[k]|^4``."""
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
        """Return the rows with each NaN at its conditional mean, and the scatter that this hides.

        That is the weighted sum of the conditional covariances, for each of the K or 1 precision
        matrices. A row whose gaps have no positive definite block keeps them.
        """
        X, d = np.array(as_dense(sample.X), order="C"), means.shape[1]
        scatter, gaps = np.zeros(precisions.shape), np.isnan(X) & (sample.codes >= 0)[:, None]
        with np.errstate(all="ignore"):
            for rows, g in by_count(gaps, lambda b: (b + 1) * d):
                codes = sample.codes[rows]
                owners = codes[:, None].astype(np.intp) % len(precisions)
                places = ((owners * d + g) * d)[:, :, None] + g[:, None]
                covariances = invert_blocks(precisions.take(places))[0]
                residuals = np.where(gaps[rows], 0, X[rows] - means[codes])
                pulls = np.einsum("nbj,nj->nb", precisions[owners, g], residuals)
                shifts = np.einsum("nab,nb->na", covariances, pulls)
                X[rows[:, None], g] = means[codes[:, None], g] - shifts
                if sample.weights is not None:
                    covariances *= sample.weights[rows, None, None]
                np.add.at(scatter.ravel(), places.ravel(), covariances.ravel())
            return X, (scatter + scatter.transpose(0, 2, 1)) / 2

    def sum_by_class(self, sample: Sample, threshold: float) -> Floats:
        """Return the weighted sums (K, d) of dense or sparse rows.

        Unless ``threshold`` is NaN, a finite cell counts as 1 above it and as 0 otherwise.
        """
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
        """Return the weighted counts (sum(sizes), K) of each feature's category codes.

        Codes are truncated, and those outside ``[0, sizes[j])`` are skipped.
        """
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
        """Return (4, d): each column's minimum, maximum, count of NaN and count of fractions."""
        survey = np.repeat([[np.inf], [-np.inf], [0.0], [0.0]], X.shape[1], axis=1)
        for span in chunks(*X.shape):
            cells = as_dense(X[span])
            survey[0] = np.fmin(survey[0], np.fmin.reduce(cells))
            survey[1] = np.fmax(survey[1], np.fmax.reduce(cells))
            survey[2] += np.isnan(cells).sum(axis=0)
            survey[3] += (np.floor(cells) < cells).sum(axis=0)
        return survey

    def find_gaps(self, X: Rows) -> Array:
        """Return whether each row holds a NaN."""
        gaps = np.empty(X.shape[0], dtype=bool)
        for span in chunks(*X.shape):
            gaps[span] = np.isnan(as_dense(X[span])).any(axis=1)
        return gaps

    def encode(self, items: Array) -> tuple[Array, Array]:
        """Return the sorted distinct items, and each item's int32 position among them."""
        if items.dtype.kind == "O":
            values = items.tolist()
            position = {item: code for code, item in enumerate(sorted(set(values)))}
            distinct = np.fromiter(position, dtype=object, count=len(position))
            return distinct, np.fromiter(map(position.__getitem__, values), np.int32, len(values))
        if items.dtype.kind == "b":  # NumPy sorts the bytes, and any but 0 is true.
            items = items.view(np.uint8) != 0
        if (
            items.dtype.kind in "iu"
            and len(items)
            and items.min() >= 0
            and items.max() < len(items)
        ):
            present = np.bincount(items.astype(np.intp, copy=False)) > 0
            positions = (np.cumsum(present) - 1).astype(np.int32)
            return np.flatnonzero(present).astype(items.dtype), positions[items]
        distinct = np.unique(items)
        return distinct, np.searchsorted(distinct, items).astype(np.int32)

    def invert_cholesky(self, matrices: Floats) -> Floats:
        """Return the inverse of L for each S = L L' of (m, d, d), or NaN where there is no L."""
        from scipy.linalg.lapack import dpotrf, dtrtri

        inverses = np.full(matrices.shape, np.nan)
        for matrix, inverse in zip(matrices, inverses, strict=True):
            factor, failed = dpotrf(matrix, lower=True)
            if not failed and np.isfinite(factor.diagonal()).all():
                inverse[:] = dtrtri(factor, lower=True, overwrite_c=True)[0]
        return inverses

    def multiply(self, left: Floats, right: Floats) -> Floats:
        """Return ``left @ right``. Beside the core's threads, BLAS would leave its own spinning."""
        return left @ right
