"""The classes and features of a model, and the errors for input that does not suit them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.rows import Columns, Rows
from .._support import Array, columns_for, listed, warn


class Schema(NamedTuple):
    """The classes and the features of a model."""

    classes: Array
    n_features: int
    feature_names: Array | None
    column_labels: list[str] | None = None  # Of a frame whose labels are not text.
    scene: dict[str, Any] | None = None  # What `_rasters` remembers of its bands and classes.

    @property
    def columns(self) -> list[Any]:
        """How messages refer to each feature: by name, or else by position."""
        names = self.feature_names
        return list(range(self.n_features)) if names is None else names.tolist()

    @property
    def keys(self) -> list[str]:
        """Each feature's name, or else its label or its position as text."""
        return self.column_labels or list(map(str, self.columns))

    def picks_by(self, X: Any) -> list[str] | None:
        """Return the keys by which the features may be picked from X, which may have others too."""
        if self.feature_names is not None:
            return list(self.feature_names.tolist())
        if self.column_labels is None or not hasattr(X, "iloc"):
            return None
        # Labels that count cannot tell which of more columns are meant.
        return None if _count(self.keys) and X.shape[1:] != (self.n_features,) else self.keys

    def check(
        self, who: str, n_features: int, names: Array | None, labels: list[str] | None
    ) -> None:
        """Raise unless the features are the fitted ones. Any label counts as a name."""
        n_fitted, fitted = self.n_features, self.feature_names
        if names is not None and fitted is not None:
            if not np.array_equal(names, fitted):
                raise ValueError(_describe_mismatch(names.tolist(), fitted.tolist()))
            return
        if n_features != n_fitted:
            expected = "" if fitted is None else f" They are {fitted.tolist()}."
            raise ValueError(
                f"X has {n_features} features, but {who} is expecting {n_fitted} "
                f"features as input.{expected}"
            )
        if given := labels if names is None else names.tolist():
            _require_same_labels(given, self.keys, names is None and fitted is None)
        if names is None and fitted is None:
            return
        if names is None:
            warn(f"X does not have valid feature names, but {who} was fitted with feature names")
        else:
            warn(f"X has feature names, but {who} was fitted without feature names")


def may_be_lists(schema: Schema, n_features: int, names: Array | None) -> bool:
    """Return whether lists, whose length only a row would show, could give the fitted features."""
    if names is None or schema.feature_names is None:
        return n_features == 0
    return schema.columns != names.tolist() == columns_for(schema.columns, names)


def column_labels(X: Any) -> list[str] | None:
    """Return the labels of a pandas frame's columns, if they are not names."""
    labels: Any = getattr(X, "columns", ()) if hasattr(X, "iloc") else ()
    if not len(labels) or isinstance(labels[0], str):
        return None
    return list(map(str, labels.tolist()))


def _count(labels: list[str]) -> bool:
    """Return whether these are the labels that pandas gives to columns that have none."""
    return labels == list(map(str, range(len(labels))))


def _require_same_labels(given: list[str], fitted: list[str], neither_is_text: bool) -> None:
    """Raise if columns have other labels than in training, and on either side they are no text."""
    if given == fitted:
        return
    given, fitted = ([label.removesuffix(".0") for label in side] for side in (given, fitted))
    shared = set(given) & set(fitted)
    if len(shared) < len(given) and (_count(given) or _count(fitted)):
        return  # One side has no labels to go by.
    if given != fitted and (shared or neither_is_text):
        raise ValueError(
            f"X has the columns {listed(given)}, but the model was fitted on {listed(fitted)}. "
            "Select those, in that order, or pass an array to go by position."
        )


def _describe_mismatch(names: list[str], fitted: list[str]) -> str:
    # scikit-learn's estimator checks prescribe these words.
    lines = ["The feature names should match those that were passed during fit."]
    for heading, odd in (
        ("Feature names unseen at fit time:", set(names) - set(fitted)),
        ("Feature names seen at fit time, yet now missing:", set(fitted) - set(names)),
    ):
        shown = sorted(odd)[:20] + ["..."] * (len(odd) > 20)
        lines += [heading, *(f"- {name}" for name in shown)] if odd else []
    if len(lines) == 1:
        moved = [(a, b) for a, b in zip(fitted, names, strict=True) if a != b]
        lines.append("Feature names must be in the same order as they were in fit.")
        lines += [f"- expected {a!r}, got {b!r}" for a, b in moved[:20]]
    return "\n".join(lines) + "\n"


def check_out(out: Any, shape: tuple[int, ...], dtypes: Sequence[Any], X: Rows) -> None:
    """Raise unless ``out`` can take a result."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}.")
    if out.shape != shape or out.dtype not in dtypes:
        raise ValueError(
            f"out must have shape {shape} and dtype {' or '.join(map(str, dtypes))}, not "
            f"{out.shape} and {out.dtype}."
        )
    if not out.flags.writeable:
        raise ValueError("out is read-only.")
    parts = X.columns if isinstance(X, Columns) else [X]
    if any(isinstance(part, np.ndarray) and np.shares_memory(out, part) for part in parts):
        raise ValueError("out must not overlap X.")


def missing_label(row: int, name: str) -> ValueError:
    """Return the error for a row without a label."""
    return ValueError(f"Input {name} contains NaN or a missing label at row {row}.")
