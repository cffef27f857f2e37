"""`compare` on files: cross-validation in two passes, with no rows kept.

The first pass gathers each fold's statistics. Merging all the folds but one gives the model that
scores that fold in the second pass.
"""

from __future__ import annotations

import copy
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from .._batches import Batch, Learner
from .._search.folds import turns_in_class
from .._support import Array, groups
from .columns import Feature, as_matrix
from .console import UserError, counted, is_pipe, print_table
from .features import NewFeatures
from .labels import CodedRows, LabelledFiles
from .models import MIXED, MODELS, STRUCTURES, new_model, settings_for
from .reports import Evaluation, check_figure, save_figure
from .tables import ByteSource

_DEFAULT_FOLDS = 5
_PLOTTED_ROWS = 5000


def compare(arguments: Namespace) -> None:
    """Print each model's cross-validated accuracy and log loss."""
    if arguments.plot:
        check_figure(arguments.plot, inputs=arguments.files)
    n_folds = arguments.folds or _DEFAULT_FOLDS
    wanted = NewFeatures(arguments, arguments.model or MODELS)
    plotted: list[tuple[Array, ...]] = []
    random = np.random.default_rng(0)

    def dealt(batches: Iterator[CodedRows]) -> Iterator[tuple[int, pa.Table, Array]]:
        """Deal each class's rows to the folds in turn, so that the folds are stratified."""
        for X, codes in batches:
            before = files.labels.counts - np.bincount(codes, minlength=len(files.labels.counts))
            for fold, rows in groups(turns_in_class(codes, before) % n_folds):
                yield fold, X.take(rows), codes[rows]

    def learn(batches: Iterator[CodedRows]) -> _Contest:
        contest = _Contest(arguments, wanted.features, n_folds)
        for fold, X, codes in dealt(batches):
            contest.learn(fold, Batch(X, files.labels.classes[codes]))
        return contest

    def score(batches: Iterator[CodedRows]) -> None:
        models = [contest.without(fold) for fold in range(n_folds)]
        for fold, X, codes in dealt(batches):
            numbers, classes = X.select(contest.numbers), files.labels.classes
            matrix = as_matrix(numbers) if contest.numbers else np.empty(0)
            for name, model in models[fold].items():
                scores[name].add(model, X if name == MIXED else matrix, codes, classes)
            if arguments.plot:
                is_drawn = random.random(len(codes)) * counts.sum() < _PLOTTED_ROWS
                is_drawn &= ~np.isnan(matrix).any(axis=1)
                plotted.append((matrix[is_drawn], classes[codes[is_drawn]]))

    with ExitStack() as resources:
        pipes = filter(is_pipe, dict.fromkeys(arguments.files))
        copies = {path: ByteSource(path, resources).on_disk() for path in pipes}
        files = LabelledFiles(arguments, wanted, copies)
        contest, counts = files.feed(learn), files.labels.counts
        if counts.max() < 2:
            raise UserError("cross-validation needs a class with at least two rows.")
        scores = {name: Evaluation() for name in contest.estimators}
        files.feed(score)

    size = f"{counted(counts.sum(), 'row')}, {counted(len(counts), 'class')}"
    print(f"{n_folds}-fold cross-validation on {size}\n")
    table = [["model", "features", "accuracy", "log loss"]]
    for name, found in scores.items():
        width = len(contest.columns(name))
        table.append([name, str(width), f"{found.accuracy:.4f}", f"{found.log_loss:.4f}"])
    print_table(table)
    if arguments.plot:
        X, y = map(np.concatenate, zip(*plotted, strict=True))
        save_figure(arguments.plot, pa.table(list(X.T), names=contest.numbers), y)


class _Contest:
    """The models that are compared, and what each fold tells of them."""

    def __init__(self, arguments: Namespace, features: Sequence[Feature], n_folds: int) -> None:
        self._all = [feature.name for feature in features]
        self.numbers = [feature.name for feature in features if feature.kind != "categorical"]
        kinds = [feature.kind for feature in features]
        suited = [*STRUCTURES] * bool(self.numbers) + [MIXED] * (set(kinds) != {"gaussian"})
        settings = settings_for(arguments.model or suited, arguments)
        self.estimators = {name: new_model(name, settings[name]) for name in settings}
        if MIXED in settings:
            self.estimators[MIXED].set_params(kinds=kinds)
        if not self.numbers and (gaussian := settings.keys() - {MIXED}):
            raise UserError(f"the {min(gaussian)} model needs columns of numbers.")
        if arguments.plot and len(self.numbers) < 2:
            raise UserError("--plot needs at least two columns of numbers.")

        # Without gaps, the statistics of a full model serve every structure.
        full = self.estimators.get("full")
        has_full = full is not None and full._can_stream() and full.missing == "raise"
        self._sources = {name: "full" if has_full and name != MIXED else name for name in settings}
        new_learner = partial(Learner, sample=True, share=1 / (n_folds - 1))
        self._learners = {
            name: [new_learner(self.estimators[name], seed=k) for k in range(n_folds)]
            for name in dict.fromkeys(self._sources.values())
        }

    def columns(self, name: str) -> list[str]:
        """Return the features that a model can use."""
        return self._all if name == MIXED else self.numbers

    def learn(self, fold: int, batch: Batch) -> None:
        """Add rows of one fold."""
        for name, learners in self._learners.items():
            learners[fold].add(Batch(batch.X.select(self.columns(name)), batch.y))

    def without(self, fold: int) -> dict[str, Any]:
        """Return each model, fitted on all the other folds."""
        taught = {}
        for name, learners in self._learners.items():
            first, *others = learners[:fold] + learners[fold + 1 :]
            taught[name] = first.merged(*others).teach(copy.copy(self.estimators[name]))
        return {
            name: taught[name]
            if source == name
            else copy.copy(taught[source]).refit(**self.estimators[name].get_params())
            for name, source in self._sources.items()
        }
