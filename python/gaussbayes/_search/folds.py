"""Rows dealt to folds, what each row counts for, and the moments of all folds but one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from .._engine.backend import Backend, Sample, ScatterKind
from .._stats.moments import Moments
from .._support import Array, Floats, spans

_MOST_REPEATS = 8


def without_unit(weights: Floats | None) -> tuple[Floats | None, bool]:
    """Return weights whose unit is one row, and whether they are repetitions.

    They are if all are small, whole multiples of the least. Any others get a mean of 1.
    """
    if weights is None:
        return None, True
    shares = weights / weights.max()
    if (least := shares[shares > 0].min()) * (_MOST_REPEATS + 0.5) > 1:
        repeats = np.rint(shares / least)
        if np.allclose(repeats * least, shares, rtol=1e-9, atol=0):
            return repeats, True
    return shares / shares[shares > 0].mean(), False


def as_effective_rows(weights: Floats, repeats: Floats) -> Floats:
    """Scale weights so that they sum to the number of equal rows that would tell as much."""
    shares = weights / weights.sum()
    return np.asarray(shares / np.sum(shares**2 / np.maximum(repeats, 1)))


def thinned(codes: Array, weights: Floats, most: int) -> tuple[Array, Floats]:
    """Return the positions of at most so many rows, and how many rows each stands for.

    Half are picked by their weight and half class by class, so that no rare class is passed over.
    """
    counts, generator = np.bincount(codes), np.random.default_rng(0)
    shares = (weights / weights.sum() + 1 / (np.count_nonzero(counts) * counts[codes])) / 2
    chances = np.minimum(most * shares, 1)
    order = np.lexsort((generator.random(len(codes)), codes))
    picked = np.sort(order[np.diff(np.floor(chances[order].cumsum() + 0.5), prepend=0) > 0])
    return picked, 1 / chances[picked]


def turns_in_class(codes: Array, firsts: Array) -> Array:
    """Number the rows of each class k in their order, from ``firsts[k]``."""
    counts = np.bincount(codes, minlength=len(firsts))
    narrow = codes.astype(np.min_scalar_type(len(counts)))  # Sorted in linear time.
    # Sorted by class, a row's rank in its class is its position less that of the class.
    shift = np.repeat(firsts - (counts.cumsum() - counts), counts)
    turns = np.empty(len(codes), dtype=np.int64)
    turns[np.argsort(narrow, kind="stable")] = np.arange(len(codes)) + shift
    return turns


class Folds:
    """The training rows and the test rows of each fold."""

    def __init__(
        self, fold_of_row: Array | None, splits: Sequence[tuple[Array, Array]] = ()
    ) -> None:
        #: Only if each row is tested in one fold, and trains all the others.
        self.fold_of_row = fold_of_row
        self._splits = splits
        self.count = len(splits) if fold_of_row is None else int(fold_of_row.max()) + 1

    @classmethod
    def dealt(cls, codes: Array, count: int, generator: Any, groups: Array | None) -> Folds:
        """Shuffle the rows, or whole groups, and deal them in turn, class after class.

        ``groups`` holds codes from 0. A group goes by the class of one of its rows.
        """
        if groups is not None:
            classes = np.empty(groups.max() + 1, codes.dtype)
            classes[groups] = codes
            codes = classes
        order, sizes = generator.permutation(len(codes)), np.bincount(codes)
        folds = np.empty(len(codes), np.int32)
        folds[order] = turns_in_class(codes[order], sizes.cumsum() - sizes) % min(count, len(codes))
        return cls(folds if groups is None else folds[groups])

    @classmethod
    def given(cls, splits: Iterable[tuple[Any, Any]], n_rows: int) -> Folds:
        """Take the pairs of training and test indices that a splitter yields."""
        every = np.arange(n_rows)

        def positions(indices: Any) -> Array:
            return every[np.asarray(indices)] if len(indices) else every[:0]

        try:
            pairs = [(positions(train), positions(test)) for train, test in splits]
        except (IndexError, TypeError) as error:
            raise ValueError(f"cv must give pairs of indices into {n_rows} rows: {error}") from None
        if not any(len(train) and len(test) for train, test in pairs):
            raise ValueError("cv gives no split with both training rows and test rows.")

        def is_each_row_once(parts: Sequence[Array]) -> bool:
            return bool((np.bincount(np.concatenate(parts), minlength=n_rows) == 1).all())

        tests = [test for _, test in pairs]
        if not (is_each_row_once(tests) and all(map(is_each_row_once, pairs))):
            return cls(None, pairs)
        folds = np.empty(n_rows, np.int32)
        for fold, test in enumerate(tests):
            folds[test] = fold
        return cls(folds)

    def test_rows(self, fold: int) -> Array:
        """Return the positions of a fold's test rows."""
        if self.fold_of_row is None:
            return self._splits[fold][1]
        return np.flatnonzero(self.fold_of_row == fold)

    def training(self, fold: int, sample: Sample) -> Sample:
        """Return the sample without the rows that do not train this fold. X is not copied."""
        codes, weights = sample.codes, sample.weights
        if self.fold_of_row is None:
            repeats = np.bincount(self._splits[fold][0], minlength=len(codes))
        else:
            repeats = self.fold_of_row != fold
        if repeats.max() > 1:
            weights = np.multiply(repeats, 1.0 if weights is None else weights, dtype=np.float64)
        return sample._replace(codes=np.where(repeats, codes, np.int32(-1)), weights=weights)


def moments_by_fold(
    backend: Backend, sample: Sample, fold_of_row: Array, count: int, kind: ScatterKind
) -> list[Moments]:
    """Return the moments of each fold's own rows."""
    X, codes, weights, K = sample
    if kind == "pooled":  # One pass would pool the folds too. Each of these skips the other rows.
        masked = (np.where(fold_of_row == fold, codes, np.int32(-1)) for fold in range(count))
        return [Moments.of(backend, sample._replace(codes=each), kind) for each in masked]
    cells = np.where(codes < 0, codes, fold_of_row * K + codes).astype(np.int32)
    every = Moments.of(backend, Sample(X, cells, weights, count * K), kind)
    return [every.take(classes) for classes in spans(count * K, K)]


def without_fold(backend: Backend, parts: Sequence[Moments], fold: int) -> Moments:
    """Merge the moments of the other folds. Subtracting one from the total would cancel."""
    classes = np.arange(len(parts[0].weights))
    others = [*parts[:fold], *parts[fold + 1 :]]
    merged = reduce(lambda total, part: total.merged(part, classes, backend), others)
    return Moments(**merged.to_plain())  # Stacks the scatter once.
