"""From labels of any type to sorted classes and integer codes."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from .._engine.backend import Backend
from .._support import Array, Floats
from .rows import PLAIN, factorized
from .schema import missing_label
from .suspects import is_blank, look_alikes


def encode_labels(
    backend: Backend, y: Any, n_rows: int | None, name: str = "y"
) -> tuple[Array, Array]:
    """Return the sorted classes of y, and each row's int32 position among them."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    if n_rows == 0:  # Programs match on scikit-learn's words.
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    labels, rows = _as_labels(y, name)
    count = len(labels if rows is None else rows)
    if n_rows is not None and count != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows and "
            f"{name} has {count}."
        )
    try:
        classes, codes = backend.encode(labels)
    except TypeError:
        _require_present(labels, name)
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(
            f"Unknown label type: {name} mixes labels that cannot be sorted ({', '.join(kinds)})."
        ) from None
    if any(map(is_blank, classes if classes.dtype.hasobject else classes[-1:])):  # NaN sorts last.
        _require_present(labels, name)
    if not _is_discrete(classes):
        raise ValueError(
            f"Unknown label type: continuous. {name} holds numbers that are not whole, but a "
            "classifier needs discrete classes."
        )
    return classes, codes if rows is None else codes[rows]


def _as_labels(y: Any, name: str) -> tuple[Array, Array | None]:
    """Return a vector of labels, and each row's position in it unless it has one for every row."""
    if not isinstance(y, PLAIN):
        y, rows = _series_labels(y, name)
        if rows is not None:
            return y, rows
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise missing_label(int(np.ma.getmaskarray(y).argmax()), name)
    if hasattr(y, "toarray"):
        raise ValueError(f"{name} must be a dense vector of labels, not a sparse matrix.")
    labels = np.asarray(y)
    if isinstance(y, list | tuple) and labels.ndim == 1 and labels.dtype.kind in "Uf":
        # NumPy would turn NaN among strings into "nan", and huge integers into floats.
        kinds = set(map(type, y))
        text = labels.dtype.kind == "U"
        if kinds == {int} or (text and not all(issubclass(kind, str) for kind in kinds)):
            labels = np.array(y, dtype=object)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold class labels.")
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        given = f"an array of shape {labels.shape}" if labels.ndim else f"a {type(y).__name__}"
        raise ValueError(f"{name} should be a 1d array, got {given} instead.")
    if labels.ndim == 2:
        from sklearn.utils import column_or_1d  # Programs expect its warning.

        labels = column_or_1d(labels, warn=True)
    return labels, None


def _series_labels(y: Any, name: str) -> tuple[Any, Array | None]:
    """Return the labels of a series, and each row's position among them unless each has its own."""
    import narwhals.stable.v2 as nw

    series = nw.from_native(y, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return y, None
    if series.null_count():
        raise missing_label(int(series.is_null().to_numpy().argmax()), name)
    if series.dtype in (nw.String, nw.Categorical, nw.Enum) and len(series):
        values, codes = factorized(series)  # Far quicker than a Python object for each row.
        if set(map(type, values)) == {str}:
            if series.dtype == nw.String:
                return np.array(values, object), codes
            is_used = np.bincount(codes, minlength=len(values)) > 0  # A category may have no row.
            return np.array(values, object)[is_used], (np.cumsum(is_used) - 1).take(codes)
    is_wide = series.dtype in (nw.Int128, nw.UInt128)  # NumPy has no such dtype.
    return series.to_list() if is_wide else series.to_numpy(), None


def _require_present(labels: Array, name: str) -> None:
    is_missing = list(map(is_blank, labels)) if labels.dtype.hasobject else labels != labels
    if np.any(is_missing):
        raise missing_label(int(np.argmax(is_missing)), name)


def _is_discrete(classes: Array) -> bool:
    if classes.dtype.kind == "O":
        classes = np.array([c for c in classes if isinstance(c, float | np.floating)], np.float64)
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("Input y contains infinity, which cannot be a class label.")
    return classes.dtype.kind != "f" or bool((classes == np.floor(classes)).all())


def unite_classes(known: Array, new: Array) -> tuple[Array, Array, Array]:
    """Return the sorted union of two sets of classes, and the positions of each in it."""
    if len(new) == 0 or new is known:
        return known, np.arange(len(known)), np.arange(len(new))
    if _family(known) != _family(new):
        raise ValueError(
            f"The labels {new[:3].tolist()} are of another type than the classes so far, "
            f"{known[:3].tolist()}."
        )
    kinds = {known.dtype.kind, new.dtype.kind}
    # NumPy would unite int64 and uint64 as floats, which cannot tell huge labels apart.
    lossy = kinds == {"i", "u"} and np.result_type(known, new).kind == "f"
    both = np.concatenate([known, new], dtype=object if lossy else None)
    union, positions = np.unique(both, return_inverse=True)
    ours, theirs = positions[: len(known)], positions[len(known) :]
    if len(union) == len(known):  # They keep their type, and any order that a program gave them.
        return known, np.arange(len(known)), ours.argsort()[theirs]
    return union, ours, theirs


def with_declared(backend: Backend, known: Array, declared: Any) -> Array:
    """Return the classes ``known`` and those of the argument ``classes``, which may be None."""
    if declared is None:
        return known
    return unite_classes(known, encode_labels(backend, declared, None, "classes")[0])[0]


# The twins fix their classes in the first batch. Programs match on scikit-learn's messages, so
# their key words are kept.


def fixed_classes(backend: Backend, declared: Any, so_far: Array | None) -> Array:
    """Check the argument ``classes``, which the first batch needs and no other may change."""
    if declared is None:
        if so_far is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return so_far
    classes = with_text_dtype(encode_labels(backend, declared, None, "classes")[0])
    if so_far is not None and not np.array_equal(classes, so_far):
        raise ValueError(
            f"`classes={declared!r}` is not the same as on last call to partial_fit, was: "
            f"{so_far!r}"
        )
    return classes if so_far is None else so_far


def positions_among(classes: Array, present: Array) -> Array:
    """Return where the labels of a batch are among fixed classes, which have to include them."""
    union, known, positions = unite_classes(classes, present)
    if len(union) > len(classes):
        raise ValueError(
            f"The target label(s) {np.delete(union, known)} in y do not exist in the initial "
            f"classes {classes}. Declare every class in the first call."
        )
    return positions


def with_text_dtype(classes: Array) -> Array:
    """Return text labels as the narrowest array of strings, like ``unique_labels``."""
    if classes.dtype.kind in "OU" and all(isinstance(label, str) for label in classes):
        text = np.array(classes.tolist())
        if text.tolist() == classes.tolist():  # NumPy's strings lose trailing NUL characters.
            return text
    return classes


def _family(classes: Array) -> str:
    first = classes[0]
    if isinstance(first, str):
        return "text"
    return "number" if isinstance(first, numbers.Number | np.bool_) else type(first).__name__


def as_weights(
    sample_weight: Any, n_rows: int, *, allow_all_zero: bool = False, allow_negative: bool = False
) -> Floats | None:
    """Return the weights as a float64 vector, or None if there are none."""
    if sample_weight is None:
        return None
    if np.ma.is_masked(sample_weight):
        row = int(np.ma.getmaskarray(sample_weight).argmax())
        raise ValueError(f"Input sample_weight contains NaN or a missing weight at row {row}.")
    try:
        weights = np.asarray(sample_weight)
        if weights.dtype.kind not in "biufO":
            raise TypeError
        weights = weights.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        raise ValueError("sample_weight must hold real numbers.") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},), one weight for each row of X, not "
            f"{weights.shape}."
        )
    if allow_negative and np.isfinite(weights).all() and weights.sum():
        return weights
    largest = weights.max()
    if not (weights.min() >= 0 and largest < np.inf):
        row = int((~(np.isfinite(weights) & (weights >= 0))).argmax())
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} at row {row}."
        )
    if largest == 0 and not allow_all_zero:
        raise ValueError("sample_weight is zero for every row. Some weight has to be non-zero.")
    return weights


def require_same_spelling(known: Array, labels: Array) -> None:
    """Refuse a label that is none of the ``known`` classes, but one of them in another spelling."""
    if _family(known) != "text" or _family(labels) != "text":
        return
    classes = set(known.tolist())
    new = [label for label in labels.tolist() if label not in classes]
    for first, *_, last in look_alikes([*known.tolist(), *new] if new else []):
        if first in classes and last not in classes:
            raise ValueError(
                f"y holds {last!r}, which is no class, but looks like the class {first!r}. Spell "
                "them alike, or every such row would count as a mistake."
            )


def accuracy(backend: Backend, known: Array, predicted: Array, y: Any, sample_weight: Any) -> float:
    """Return the weighted share of predictions that equal y, which is read as ``fit`` reads it."""
    classes, codes = encode_labels(backend, y, len(predicted))
    require_same_spelling(known, classes)
    guesses, guessed = backend.encode(np.asarray(predicted))
    _, ours, theirs = unite_classes(guesses, classes)
    weights = as_weights(sample_weight, len(codes), allow_negative=True)
    return float(np.average(ours[guessed] == theirs[codes], weights=weights))
