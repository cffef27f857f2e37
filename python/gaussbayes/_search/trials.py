"""Candidates fitted to a fold's training rows, and scored on its test rows. They share the work.

A path of shrinkages takes one eigendecomposition of each covariance. With its ridge, a shrunk
covariance is (1 - s) A + s D, where A is the one without shrinkage and D, the one with all of it,
is diagonal. In units in which D is the identity, s changes only the eigenvalues. So the rows are
rotated once, and each shrinkage then costs d products, not d^2 / 2.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from .._engine.backend import Sample, ScatterKind
from .._engine.rows import as_dense
from .._models.density import NAN_ADVICE, DensityModel
from .._models.gaussian import GaussianModel
from .._stats.arguments import effective_priors, log_of
from .._stats.estimate import as_one_class, class_means, estimate, overall_mean, regularised
from .._stats.evidence import Distances, Evidence, Scores
from .._stats.moments import Moments, diagonals
from .._support import Array, Floats, chunks, class_names, spans
from .candidates import MOST_DIRECTIONS, Candidate
from .folds import Folds, as_effective_rows, moments_by_fold, thinned, without_fold, without_unit

#: Like `map`, on the threads that a search may use.
Mapper: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

_LEAST_EIGENVALUE = 1e-14


@dataclass(frozen=True)
class _Spectra:
    """The axes (m, r, d) of m covariances in the units ``scales``, and their variances along them.

    They have no variance in any other direction.
    """

    scales: Floats
    axes: Floats
    variances: Floats

    def score(self, X: Floats, means: Floats, shrinkages: Floats, out: Floats) -> Floats:
        """Write the squared distances (m, s, c, n) of X (d, n) to the means (m, c, d) of each.

        Return the log determinants (m, s).
        """
        scales, s = self.scales[:, None], shrinkages[:, None]
        rows, offsets = X - means[:, 0, :, None], means - means[:, :1]
        shrunk = (1 - s) * self.variances[:, None] + s
        precisions, lacking = 1 / shrunk, len(X) - self.variances.shape[1]
        logs = np.log(shrunk).sum(axis=2) - 2 * np.log(scales).sum(axis=2)
        if lacking:
            precisions -= 1 / s
        rotations = self.axes * scales
        _weighted_distances(rotations @ rows, offsets @ rotations.swapaxes(1, 2), precisions, out)
        if lacking:
            whole = np.empty_like(out)
            rows *= self.scales[:, :, None]
            _weighted_distances(rows, offsets * scales, np.ones_like(scales) / s, whole)
            out += whole
            logs += lacking * np.log(shrinkages)
        if lacking or means.shape[1] > 1:  # What cancels may round to below 0.
            np.abs(out, out=out)
        return np.asarray(logs)


def _weighted_distances(rows: Floats, means: Floats, weights: Floats, out: Floats) -> None:
    """Write them for each line of weights (m, s, d). The first mean is 0. It spoils the rows."""
    slopes, others = weights[:, :, None] * means[:, None, 1:], out[:, :, 1:]
    np.matmul(-2 * slopes, rows[:, None], out=others)
    np.matmul(weights, np.square(rows, out=rows), out=out[:, :, 0])
    others += out[:, :, :1]
    others += (slopes * means[:, None, 1:]).sum(axis=3, keepdims=True)


def path_scores(
    fit: GaussianModel,
    shrinkages: Floats,
    held_out: Sample,
    each: Mapper,
    residuals: Floats | None = None,
) -> list[Scores]:
    """Return what ``fit.scores`` would, of dense rows without gaps, for each shrinkage.

    For a shared covariance of more features than rows, give the ``residuals`` R whose R' R it is.
    The moments may then be diagonal, and the ridge shrinks too, so a shrinkage must not be tiny.
    """
    moments, names = fit.moments, class_names(fit.schema.classes)
    settings = replace(fit.settings, shrinkage=1.0)
    target = estimate(fit.backend, moments, diagonals(moments.stacked_scatter()), settings, names)
    active, centre = target.active, overall_mean(moments)
    scales = 1 / np.sqrt((target.covariances + target.ridge)[:, active])
    X, means = (held_out.X - centre).T[active], (class_means(moments) - centre)[:, active]
    (d, n), K, m = X.shape, len(means), len(scales)
    means, distances = means.reshape(m, K // m, d), np.empty((m, len(shrinkages), K // m, n))
    if residuals is None:
        unshrunk = replace(settings, shrinkage=0.0)
        covariances = regularised(fit.backend, moments, unshrunk, names).covariances

    def spectra(span: slice) -> _Spectra:
        units = scales[span]
        if residuals is not None:
            axes, roots, _ = np.linalg.svd((residuals[:, active] * units).T[None], False)
            return _Spectra(units, axes.swapaxes(1, 2), roots**2)
        scaled = covariances[span][:, active][:, :, active] * units[:, None] * units[:, :, None]
        values, axes = np.linalg.eigh(scaled)
        return _Spectra(units, axes.swapaxes(1, 2), np.maximum(values, _LEAST_EIGENVALUE))

    def score(span: slice) -> Floats:
        with np.errstate(all="ignore"):
            return spectra(span).score(X, means[span], shrinkages, distances[span])

    logs = np.concatenate(each(score, [*chunks(m, d * (d + n))]))
    freedom: Array = np.full((1, 1), d)
    constants = log_of(fit.priors) - (logs.T + freedom * np.log(2 * np.pi)) / 2
    assert held_out.weights is not None
    return [
        Scores(held_out.codes, held_out.weights, rows.reshape(K, n), row[:, None], freedom)
        for rows, row in zip(distances.swapaxes(0, 1), constants, strict=True)
    ]


# More test rows than this, in all folds together, would settle only differences that do not matter.
_MOST_TEST_ROWS = 50_000
# In one fold, whose rows and scores for a whole path are held at once.
_MOST_TEST_CELLS, _FEWEST_TEST_ROWS = 1 << 22, 200
# A fit scores so many rows without taking a sample of them.
_ROWS_A_CALL = 1000
# An eigendecomposition and its rotation cost as much as this many fits with their scores.
_SHORTEST_PATH = 3
# Merging the other folds, for each fold, takes time by the square of their number.
_MOST_MERGED_FOLDS = 20
_SMALL_CELLS = 1 << 18
_MOST_FILLED_CELLS = 1 << 24


def _grouped(candidates: Iterable[Candidate], key: Callable[[Candidate], Any]) -> list[Any]:
    groups = defaultdict(list)
    for candidate in candidates:
        groups[key(candidate)].append(candidate)
    return list(groups.values())


def _shrinkages(path: Iterable[Candidate]) -> Floats:
    return np.array([candidate.shrinkage for candidate in path])


@dataclass
class Trials:
    """The folds of one sample. ``blank_for`` gives a candidate's model, without statistics."""

    blank_for: Callable[[Candidate], Any]
    sample: Sample
    folds: Folds
    each: Mapper

    def __post_init__(self) -> None:
        blank = self.blank_for(Candidate())
        self.backend, self.schema, self._costs = blank.backend, blank.schema, blank.costs
        #: Whether the model has to score rows with gaps.
        self.allows_gaps = blank.settings.missing != "raise"
        self._has_gaps = self.allows_gaps and bool(self.backend.find_gaps(self.sample.X).any())
        weights, are_repeats = without_unit(self.sample.weights)
        self.sample = self.sample._replace(weights=weights)
        #: The diagonal moments of all rows.
        self.classes = self._gathered(self.sample, "diagonal")
        self._parts: dict[ScatterKind, list[Moments]] = {}
        self._latest: dict[tuple[int, ScatterKind], Moments] = {}
        self._learnt: dict[Any, Any] = {}

        # As a test row, each weighs so much that its class has the share that the prior gives it.
        totals, codes = self.classes.weights, self.sample.codes
        factors = effective_priors(blank.given["priors"], totals) / np.where(totals, totals, 1)
        ones = np.broadcast_to(1.0, codes.shape)
        weights = ones if weights is None else weights
        self._repeats = weights if are_repeats else ones
        self._test_weights = as_effective_rows(weights * factors[codes], self._repeats)

    def held_out(self, fold: int, at_most: int | None = None) -> Sample:
        """Return a copy of a fold's test rows, less those that no candidate could label rightly.

        Their weights sum to the number of equal rows that would tell as much.
        """
        (X, codes, _, K), rows = self.sample, self.folds.test_rows(fold)
        is_known = self._moments(fold, "diagonal").weights > 0
        rows = rows[is_known[codes[rows]] & (self._test_weights[rows] > 0)]
        most = min(_MOST_TEST_ROWS // self.folds.count, _MOST_TEST_CELLS // max(2 * K, X.shape[1]))
        most = max(min(most, at_most or most), _FEWEST_TEST_ROWS)
        weights = self._test_weights[rows]
        if len(rows) > most:
            picked, stand_for = thinned(codes[rows], weights, most)
            rows = rows[picked]
            weights = as_effective_rows(weights[picked] * stand_for, self._repeats[rows])
        return Sample(as_dense(X[rows]), codes[rows], weights, K)

    def borrowers(self, fold: int) -> Array:
        """Return which classes take the pooled covariance in this fold, but not in the end."""
        moments = self._moments(fold, "diagonal"), self.classes
        in_fold, in_all = (each.stacked_scatter().any(axis=1) for each in moments)
        return np.asarray(in_all & ~in_fold)

    def scores(
        self, fold: int, held_out: Sample, candidates: Sequence[Candidate]
    ) -> Iterator[tuple[Candidate, Scores]]:
        """Yield each candidate's scores of the rows, in one part or in several."""
        for path in _grouped((c for c in candidates if not c.is_mixture), lambda c: c.path):
            if self._is_thin(path[0], held_out):
                yield from zip(path, self._thin_path(fold, held_out, path), strict=True)
            elif len(path) >= _SHORTEST_PATH and self._is_complete(held_out):
                fit = self._solved(self._moments(fold, path[0].kind), path[0])
                scores = path_scores(fit, _shrinkages(path), held_out, self.each)
                yield from zip(path, scores, strict=True)
            else:
                for candidate in path:
                    yield from self._parts_of(candidate, self._fit(fold, candidate), held_out)
        mixtures = (c for c in candidates if c.is_mixture)
        for alike in _grouped(mixtures, lambda c: c.components):
            mixture: Any = self._fit(fold, alike[0])  # The others regularise its components anew.
            for candidate in alike:
                again = replace(mixture, arguments=self.blank_for(candidate).arguments)
                yield from self._parts_of(candidate, again, held_out)

    def evidence(self, fold: int, candidate: Candidate) -> Evidence:
        """Return what calibration needs of one fold."""
        held_out = self.held_out(fold)
        if not self._is_thin(candidate, held_out):
            return self._fit(fold, candidate).evidence(held_out)
        (scores,) = self._thin_path(fold, held_out, [candidate])
        (background,) = self._thin_path(fold, held_out, [candidate], as_one=True)
        fit = self._solved(self._moments(fold, "diagonal"), Candidate(diagonal=True))
        assert scores.freedom is not None
        to_classes = scores.distances / fit.mean_inflations[:, None]
        distances = Distances(to_classes, background.distances[0], scores.freedom, self._costs)
        return Evidence(scores, fit.priors, distances)

    def _is_complete(self, held_out: Sample) -> bool:
        return not self.backend.find_gaps(held_out.X).any()

    def _is_thin(self, candidate: Candidate, held_out: Sample) -> bool:
        """Return whether the rows are a smaller description of a covariance than its matrix is."""
        is_wide = self.classes.counts.sum() < self.schema.n_features and not self._has_gaps
        is_one_matrix = candidate.kind == "pooled" and candidate.n_components == 1
        return is_wide and is_one_matrix and self._is_complete(held_out)

    def _parts_of(
        self, candidate: Candidate, fit: DensityModel, held_out: Sample
    ) -> Iterator[tuple[Candidate, Scores]]:
        X, codes, weights, K = held_out
        assert weights is not None
        for span in spans(len(codes), _ROWS_A_CALL):
            yield candidate, fit.scores(Sample(X[span], codes[span], weights[span], K))

    def final(self, winner: Candidate, sample: Sample) -> DensityModel:
        """Fit a candidate to all rows, as each fold did. ``sample`` has the weights as given."""
        self._parts, self._latest, self._learnt = {}, {}, {}  # It may need the room.
        blank = replace(self.blank_for(winner), warns=True)
        if winner.is_mixture:
            return cast(DensityModel, blank.fitted(self.sample))
        if self._has_gaps and (filled := self._by_default(self.sample, winner.kind)).by_em:
            return replace(filled, arguments=blank.arguments)
        return cast(DensityModel, blank.fitted(sample))  # Later batches will have the same unit.

    def _training(self, fold: int) -> Sample:
        X, codes, weights, K = sample = self.folds.training(fold, self.sample)
        if not self._has_gaps:
            return sample
        rows = np.flatnonzero(codes >= 0)  # What deals with gaps reads every row that it gets.
        return Sample(X[rows], codes[rows], None if weights is None else weights[rows], K)

    def _fit(self, fold: int, candidate: Candidate) -> Any:
        """Fit as the estimator would, but learn what a fold's candidates share only once."""
        if not candidate.is_mixture:
            return self._solved(self._moments(fold, candidate.kind), candidate)
        blank, sample = self.blank_for(candidate), self._training(fold)
        # A mixture may need the room of the larger moments.
        self._latest = {key: m for key, m in self._latest.items() if key[1] == "diagonal"}

        def once(make: Callable[[], Any], *key: Any) -> Any:
            if (fold, *key) not in self._learnt:
                self._learnt[fold, *key] = make()
            return self._learnt[fold, *key]

        if candidate.subspace:
            warp, basis = candidate.warp, (candidate.subspace_shrinkage, candidate.shrinkage_target)
            bare = once(lambda: blank.blank_subspace(sample), warp)
            axes = once(lambda: blank.with_directions(bare).leading(MOST_DIRECTIONS), warp, *basis)
            fit = partial(blank.along, axes, sample)
            return once(fit, candidate) if candidate.tune else fit()
        if self._has_gaps and blank.fills_gaps(sample, blank.complete_rows(sample)):
            if len(self._learnt) * math.prod(sample.X.shape) > _MOST_FILLED_CELLS:
                self._learnt.clear()
            return blank.by_em(once(lambda: blank.without_gaps(sample), candidate.kind))
        return blank.fitted(sample)

    def _solved(self, moments: Moments, candidate: Candidate) -> GaussianModel:
        return replace(self.blank_for(candidate), statistics=moments)

    def _thin_path(
        self, fold: int, held_out: Sample, path: list[Candidate], as_one: bool = False
    ) -> list[Scores]:
        """Score with no d x d matrix. ``as_one`` takes all the rows as one class."""
        X, codes, weights, _ = self.folds.training(fold, self.sample)
        fit = self._solved(self._moments(fold, "diagonal"), path[0]._replace(diagonal=True))
        weights = np.ones(len(codes)) if weights is None else weights
        rows = np.flatnonzero((codes >= 0) & (weights > 0))
        if as_one:
            moments, codes = as_one_class(self.backend, fit.moments, None), np.zeros_like(codes)
            schema = self.schema._replace(classes=self.schema.classes[:1])
            undecided = {"priors": None, "costs": None}
            fit = replace(fit, schema=schema, statistics=moments, ordered=undecided)
        roots = np.sqrt(weights[rows] / fit.moments.weights.sum())
        residuals = (as_dense(X[rows]) - class_means(fit.moments)[codes[rows]]) * roots[:, None]
        return path_scores(fit, _shrinkages(path), held_out, self.each, residuals)

    def _moments(self, fold: int, kind: ScatterKind) -> Moments:
        """Return the moments of a fold's training rows. Large ones are kept for one fold only."""
        if (fold, kind) not in self._latest:
            if self._cells(kind) * self.folds.count > _SMALL_CELLS:
                kept = self._latest.items()
                self._latest = {key: m for key, m in kept if key[0] == fold or key[1] != kind}
            self._latest[fold, kind] = self._without(fold, kind)
        return self._latest[fold, kind]

    def _cells(self, kind: ScatterKind) -> int:
        K, d = self.classes.means.shape
        return {"diagonal": K, "pooled": K + d, "full": K * d}[kind] * d

    def _without(self, fold: int, kind: ScatterKind) -> Moments:
        """One pass serves all folds, where merging their moments is less work than the rows are."""
        folds, (n, d) = self.folds, self.sample.X.shape
        is_smaller = self._cells(kind) * folds.count <= n * d
        can_merge = folds.count <= _MOST_MERGED_FOLDS and not self._has_gaps
        if folds.fold_of_row is None or not (can_merge and is_smaller):
            return self._gathered(self._training(fold), kind)
        if kind not in self._parts:
            self._parts[kind] = moments_by_fold(
                self.backend, self.sample, folds.fold_of_row, folds.count, kind
            )
        return without_fold(self.backend, self._parts[kind], fold)

    def _gathered(self, sample: Sample, kind: ScatterKind) -> Moments:
        if not self._has_gaps:
            return Moments.of(self.backend, sample, kind, NAN_ADVICE)
        return self._by_default(sample, kind).moments

    def _by_default(self, sample: Sample, kind: ScatterKind) -> GaussianModel:
        """Fit the default covariance, whose EM fills the gaps once for all single Gaussians."""
        blank: GaussianModel = self.blank_for(Candidate(1, kind == "pooled", kind == "diagonal"))
        arguments = {**blank.arguments, "pooling": "auto", "shrinkage": "auto"}
        return replace(blank, arguments=arguments).fitted(sample)
