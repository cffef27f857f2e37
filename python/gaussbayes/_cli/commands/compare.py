"""`gaussbayes compare FILE`: cross-validation in two passes, with no rows kept.

The first pass gathers each fold's statistics, once for all the Gaussian models. Merging all the
folds but one gives the model that scores that fold in the second pass.
"""

from __future__ import annotations

import copy
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np
import pyarrow as pa

from ..._engine.backend import Backend, Sample, ScatterKind
from ..._inputs.schema import Schema
from ..._search.candidates import Candidate
from ..._search.folds import moments_by_fold, turns_in_class, without_fold
from ..._stats.moments import Moments
from ..columns.features import Feature
from ..console import print_table
from ..errors import UserError, counted
from ..figure import check_figure, save_figure
from ..files.inputs import Input
from ..learner import Learner
from ..models import MIXED, MODELS, STRUCTURES, probabilities_of, settings_for
from ..training import Rows, TrainingData

_DEFAULT_FOLDS = 5
_PLOTTED_ROWS = 5000
_SMALLEST_PROBABILITY = np.finfo(np.float64).eps  # As in scikit-learn's log loss.
_TOO_FEW_ROWS = "too few rows are free of missing values. Try --model mixed."


def run(arguments: Namespace) -> None:
    """Print each model's cross-validated accuracy and log loss."""
    if arguments.plot:
        check_figure(arguments.plot, inputs=arguments.files)
    with ExitStack() as resources:
        inputs = [Input.at(path, arguments).rereadable(resources) for path in arguments.files]
        data = TrainingData(inputs, arguments, arguments.model or MODELS)
        validation = data.learn(lambda: _CrossValidation(arguments, data.features))
        counts = data.labels.counts  # Taken now: the second pass counts every row again.
        if counts.max() < 2:
            raise UserError("cross-validation needs a class with at least two rows.")

        sample = _Sample(data.features) if arguments.plot else None
        validation.start_scoring()
        for rows in resources.enter_context(closing(data.batches())):
            validation.score(rows)
            if sample:
                sample.add(rows)

    total = int(counts.sum())
    print(
        f"{validation.folds}-fold cross-validation on {counted(total, 'row')}, "
        f"{counted(len(counts), 'class')}\n"
    )
    table = [["model", "features", "accuracy", "log loss"]]
    for name, candidate in validation.candidates.items():
        width = len(candidate.learners[0].columns)
        table.append(
            [name, str(width), f"{candidate.right / total:.4f}", f"{candidate.loss / total:.4f}"]
        )
    print_table(table)
    if sample:
        save_figure(arguments.plot, *sample.arrays())


class _Candidate:
    """One of the models compared: a learner for each fold, and its running scores."""

    def __init__(self, learners: list[Learner]) -> None:
        self.learners = learners
        self.right = 0
        self.loss = 0.0
        for reservoir in filter(None, (learner.reservoir for learner in learners)):
            reservoir.size = max(reservoir.size // (len(learners) - 1), 1)

    def hold_out_folds(self) -> None:
        """Replace each fold's model by that of all the other folds."""
        parts = self.learners.copy()
        for fold in range(len(parts)):
            others = [part for part in parts[:fold] + parts[fold + 1 :] if part.rows_learned]
            if not others:
                raise UserError(_TOO_FEW_ROWS)
            self.learners[fold] = others[0].with_rows_of(others[1:])
            self.learners[fold].finish()

    def score(self, fold: int, rows: Rows) -> None:
        if not len(rows):
            return
        model, X = self.learners[fold].model, self.learners[fold].input(rows)
        self.right += int(np.sum(model.predict(X) == rows.y))

        column = np.searchsorted(model.classes_, rows.classes).clip(max=len(model.classes_) - 1)
        is_known = model.classes_[column] == rows.classes  # A class may lie wholly in this fold.
        given = probabilities_of(model, X, column[rows.codes]) * is_known[rows.codes]
        self.loss -= float(np.log(given.clip(min=_SMALLEST_PROBABILITY)).sum())


class _FoldMoments:
    """The moments, of one kind, of each fold's complete rows."""

    def __init__(self, backend: Backend, kind: ScatterKind, folds: int) -> None:
        self._backend, self._kind, self._folds = backend, kind, folds
        self._parts: list[Moments] = []

    def learn(self, rows: Rows, folds: np.ndarray) -> None:
        self._classes, backend = rows.classes, self._backend  # Those so far, as they appeared.
        present, codes = backend.encode(rows.codes)
        sample = Sample(rows.numbers, np.where(rows.has_no_gap, codes, -1), None, len(present))
        new, K = moments_by_fold(backend, sample, folds, self._folds, self._kind), len(rows.classes)
        self._parts = [
            old.expanded(np.arange(len(old.weights)), K).merged(part, present, backend)
            for old, part in zip(self._parts, new, strict=False)
        ] or [part.expanded(present, K) for part in new]

    def teach(self, learner: Learner, fold: int) -> None:
        """Give a learner the model of all the other folds."""
        order = np.argsort(self._classes)
        moments = without_fold(self._backend, self._parts, fold).take(order)
        if not moments.weights.any():
            raise UserError(_TOO_FEW_ROWS)
        schema = Schema(self._classes[order], moments.n_features, np.array(learner.columns, object))
        training = learner.model._training()
        recipe = training.recipe(schema)
        fit = recipe.solve(recipe.aligned(None, moments)[1])
        learner.model._commit(training.model(schema, fit))
        learner.finish()


class _CrossValidation:
    """Deals each class's rows to the folds in turn, so the folds are stratified."""

    def __init__(self, arguments: Namespace, features: Sequence[Feature]) -> None:
        self.folds = arguments.folds or _DEFAULT_FOLDS
        self.candidates = {}
        kinds: dict[str, ScatterKind] = {}
        names = arguments.model or _models_that_suit(features)
        for name, settings in settings_for(names, arguments).items():
            learner = Learner(name, settings, features, named=True)
            self.candidates[name] = _Candidate([copy.deepcopy(learner) for _ in range(self.folds)])
            if name != MIXED and learner.model.missing != "em":  # The others use rows with gaps.
                kinds[name], backend = _scatter_kind(learner), learner.model._training().backend
        if "full" in kinds.values():  # It serves every structure.
            kinds = dict.fromkeys(kinds, "full")
        self._moments = {kind: _FoldMoments(backend, kind, self.folds) for kind in kinds.values()}
        self._kinds, self._class_counts = kinds, np.zeros(0, dtype=np.int64)

    def learn(self, rows: Rows) -> None:
        folds = self._deal(rows)
        for moments in self._moments.values():
            moments.learn(rows, folds)
        if others := [each for name, each in self.candidates.items() if name not in self._kinds]:
            for fold in range(self.folds):
                part = rows.where(folds == fold)
                for candidate in others:
                    candidate.learners[fold].learn(part)

    def start_scoring(self) -> None:
        self._class_counts[:] = 0
        for name, candidate in self.candidates.items():
            if name in self._kinds:
                for fold, learner in enumerate(candidate.learners):
                    self._moments[self._kinds[name]].teach(learner, fold)
            else:
                candidate.hold_out_folds()
            for learner in candidate.learners:
                learner.take_matrices()

    def score(self, rows: Rows) -> None:
        folds = self._deal(rows)
        for fold in range(self.folds):
            part = rows.where(folds == fold)
            for candidate in self.candidates.values():
                candidate.score(fold, part)

    def _deal(self, rows: Rows) -> np.ndarray:
        counts = np.bincount(rows.codes, minlength=len(self._class_counts))
        before = np.pad(self._class_counts, (0, len(counts) - len(self._class_counts)))
        self._class_counts = before + counts
        return turns_in_class(rows.codes, before) % self.folds


def _scatter_kind(learner: Learner) -> ScatterKind:
    flags = ("shared_cov", "diagonal", "spherical")
    return Candidate(**{flag: getattr(learner.model, flag) for flag in flags}).kind


def _models_that_suit(features: Sequence[Feature]) -> list[str]:
    kinds = {feature.kind for feature in features}
    gaussian = [*STRUCTURES] if kinds != {"categorical"} else []
    return [*gaussian, MIXED] if kinds != {"gaussian"} else gaussian


class _Sample:
    """A uniform sample of a stream's complete rows: those that drew the lowest numbers."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._columns = [feature.name for feature in features if feature.kind != "categorical"]
        if len(self._columns) < 2:
            raise UserError("--plot needs at least two columns of numbers.")
        self._random = np.random.default_rng(0)
        self._kept: list[np.ndarray] = []

    def add(self, rows: Rows) -> None:
        rows = rows.where(rows.has_no_gap)
        parts = [self._random.random(len(rows)), rows.numbers, rows.y]
        if self._kept:
            parts = [np.concatenate(pair) for pair in zip(self._kept, parts, strict=True)]
        lowest = np.sort(np.argsort(parts[0])[:_PLOTTED_ROWS])
        self._kept = [part[lowest] for part in parts]

    def arrays(self) -> tuple[pa.Table, np.ndarray]:
        _, X, y = self._kept
        return pa.table(list(X.T), names=self._columns), y
