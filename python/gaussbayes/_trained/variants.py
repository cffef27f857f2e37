"""What code that reads files and streams needs to know of a trained model, or to change in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._support import Array
from .model import TrainedModel
from .training import Training


def with_feature_names(model: TrainedModel, names: Sequence[str]) -> Any:
    """Return the model that takes its features under these names, and no other columns."""
    schema = model._schema._replace(feature_names=np.array(names, object), column_labels=None)
    return replace(model, _schema=schema, _picks_columns=False)


def with_class_codes(model: TrainedModel) -> Any:
    """Return a model whose ``predict`` gives positions in ``classes_``."""
    codes = np.arange(len(model.classes_), dtype=np.int32)
    return replace(model, _schema=model._schema._replace(classes=codes))


def missing_policy(model: TrainedModel) -> str | None:
    """Return the argument ``missing``, or None for a model that has no such choice."""
    return model._arguments.get("missing")


def with_missing_policy(model: TrainedModel, policy: str) -> Any:
    """Return the model solved again with another ``missing``."""
    arguments = {**model._arguments, "missing": policy}
    refitted = Training(type(model), model._estimator, arguments).refit(model)
    return replace(refitted, _picks_columns=model._picks_columns)


def mixed_columns(model: Any) -> list[tuple[str, Array | None]] | None:
    """Return each column's kind, and its categories if any; None if the model is not mixed."""
    return model._fit.statistics.columns() if model._estimator == "MixedNB" else None
