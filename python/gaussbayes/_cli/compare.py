"""`compare` on files: cross-validation in two passes, with no rows kept.

The first pass gathers each fold's statistics. Merging all the folds but one gives the model that
scores that fold in the second pass.
"""

from __future__ import annotations

import copy
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa

from .._batches import Batch, Learner
from .._search.folds import turns_in_class
from .._support import Array
from .columns import Feature
from .console import UserError, counted, print_table
from .features import TrainingFiles, as_matrix
from .models import MIXED, MODELS, STRUCTURES, new_model, settings_for
from .reports import Evaluation, check_figure, save_figure
from .tables import ByteSource, is_pipe

_DEFAULT_FOLDS = 5
_PLOTTED_ROWS = 5000


def compare(arguments: Namespace) -> None:
    """Print each model's cross-validated accuracy and log loss."""
    if arguments.plot:
        check_figure(arguments.plot, inputs=arguments.files)
    n_folds = arguments.folds or _DEFAULT_FOLDS
    with ExitStack() as resources:
        pipes = filter(is_pipe, dict.fromkeys(arguments.files))
        copies = {path: ByteSource(path, resources).on_disk() for path in pipes}
        files = TrainingFiles(arguments, arguments.model or MODELS, copies)

        def learn(batches: Iterator[Batch]) -> _Contest:
            contest = _Contest(arguments, files.features, n_folds)
            for fold, X, codes in _dealt(batches, files, n_folds):
                contest.learn(fold, Batch(X, files.labels.classes[codes]))
            return contest

        contest, counts = files.feed(learn), files.labels.counts
        if counts.max() < 2:
            raise UserError("cross-validation needs a class with at least two rows.")
        models = [contest.without(fold) for fold in range(n_folds)]
        scores = {name: Evaluation() for name in contest.estimators}
        plotted, random = [], np.random.default_rng(0)
        again = resources.enter_context(closing(files.batches()))
        for fold, X, codes in _dealt(again, files, n_folds):
            numbers, classes = X.select(contest.numbers), files.labels.classes
            matrix = as_matrix(numbers) if contest.numbers else None
            for name, model in models[fold].items():
                scores[name].add(model, X if name == MIXED else matrix, codes, classes)
            if arguments.plot:
                is_drawn = random.random(len(codes)) * counts.sum() < _PLOTTED_ROWS
                plotted.append(Batch(numbers.filter(is_drawn), classes[codes[is_drawn]]))

    size = f"{counted(counts.sum(), 'row')}, {counted(len(counts), 'class')}"
    print(f"{n_folds}-fold cross-validation on {size}\n")
    table = [["model", "features", "accuracy", "log loss"]]
    for name, score in scores.items():
        width = len(contest.columns(name))
        table.append([name, str(width), f"{score.accuracy:.4f}", f"{score.log_loss:.4f}"])
    print_table(table)
    if arguments.plot:
        X = pa.concat_tables([each.X for each in plotted], promote_options="permissive")
        y = np.concatenate([each.y for each in plotted])
        is_complete = ~np.isnan(as_matrix(X)).any(axis=1)
        save_figure(arguments.plot, X.filter(is_complete), y[is_complete])


def _dealt(
    batches: Iterator[Batch], files: TrainingFiles, n_folds: int
) -> Iterator[tuple[int, pa.Table, Array]]:
    """Deal each class's rows to the folds in turn, to stratify them. Labels come as codes."""
    for batch in batches:
        codes, counts = files.codes, files.labels.counts
        before = counts - np.bincount(codes, minlength=len(counts))
        folds = turns_in_class(codes, before) % n_folds
        for fold in range(n_folds):
            if len(rows := np.flatnonzero(folds == fold)):
                yield fold, batch.X.take(rows), codes[rows]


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

        # The statistics of a full model serve every structure.
        has_full = "full" in settings and self.estimators["full"]._can_stream()
        self._sources = {name: "full" if has_full and name != MIXED else name for name in settings}
        self._learners = {
            name: [Learner(self.estimators[name], sample=True, seed=k) for k in range(n_folds)]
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
