"""The rows that are fitted and scored: drawn at random, shipped with scikit-learn, or public."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from sklearn.datasets import fetch_openml, load_breast_cancer
from sklearn.model_selection import train_test_split

HOW_TO_GET = (
    "some real data could be neither read nor fetched. Set GAUSSBAYES_DATA to a folder "
    "with the files that docs/contributing.md lists under Real data."
)


class Split(NamedTuple):
    """Rows to fit and rows to score. Labels are codes from 0."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def split(X, y, share):
    X, X_test, y, y_test = train_test_split(X, y, train_size=share, stratify=y, random_state=0)
    return Split(X, y, X_test, y_test)


def repeats(n, distinct):
    """Return the numbers of n rows that repeat a few distinct ones, in random order."""
    return np.random.default_rng(0).permutation(max(n, distinct))[:n] % distinct


def blobs(n, d, K):
    """Return standard normal rows around means from N(0, 4 / d), so that the classes overlap."""
    rng = np.random.default_rng(0)
    means = rng.normal(0, 2 / np.sqrt(d), (K, d))

    def draw(n):
        y = rng.permutation(n) % K
        return rng.standard_normal((n, d)) + means[y], y

    return Split(*draw(max(n, 2 * d * K)), *draw(n))  # A full model needs over d rows a class.


def cancer(n):
    """Fit the 569 rows of the breast-cancer data, and score n repeats of them."""
    X, y = load_breast_cancer(return_X_y=True)
    picks = repeats(n, len(X))
    return Split(X, y, X[picks], y[picks])


#: The data of `make bench`: a function of the number of rows, and that number.
SHAPES = {
    "cancer": (cancer, 300_000),
    "pixels": (functools.partial(blobs, d=8, K=8), 300_000),
    "letters": (functools.partial(blobs, d=16, K=26), 50_000),
    "spectra": (functools.partial(blobs, d=200, K=16), 8_000),
}


class Source(NamedTuple):
    file: str
    dtype: type  # The one that people keep it in.
    label: str | None = None  # The column, in a CSV file.
    openml_id: int | None = None
    share: float = 0.7  # Of the rows that train, in a copy that does not mark them.


SOURCES = {
    "letter": Source("letter.csv", np.uint8, "lettr", 6, 0.8),
    "pendigits": Source("pendigits.csv", np.uint8, "digit", 32),
    "satimage": Source("satimage.csv", np.uint8, "classes", 182),
    "zip": Source("zip_digits.npz", np.int16, None, 41082, 0.8),
    "spambase": Source("spambase.csv", np.float64, "spam", 44),
    "Pines": Source("indian_pines.npz", np.uint16),
    "CLINC": Source("clinc150_minilm.npz", np.float32),
}


def _codes(labels):
    return np.unique(labels, return_inverse=True)[1]


def _path(source):
    folder = os.environ.get("GAUSSBAYES_DATA")
    return Path(folder, source.file) if folder and Path(folder, source.file).exists() else None


def _read_csv(path, source):
    cells = np.loadtxt(path, str, delimiter=",", quotechar='"')
    columns = dict(zip(cells[0], cells[1:].T, strict=True))
    y, marks = _codes(columns.pop(source.label)), columns.pop("split", None)
    X = np.column_stack([*columns.values()]).astype(source.dtype)
    if marks is None:
        return split(X, y, source.share)
    train = marks == "train"
    return Split(X[train], y[train], X[~train], y[~train])


def _read_npz(path, source):
    with np.load(path) as arrays:
        if "cube" in arrays:  # Fit the labelled pixels, and score all. -1 stands for no label.
            y = arrays["gt"].ravel().astype(int) - 1
            X = np.ascontiguousarray(arrays["cube"].reshape(len(y), -1), source.dtype)
            return Split(X[y >= 0], y[y >= 0], X, y)
        X, X_test = (np.ascontiguousarray(arrays[k], source.dtype) for k in ("X_train", "X_test"))
        classes, y = np.unique(arrays["y_train"], return_inverse=True)
        return Split(X, y, X_test, np.searchsorted(classes, arrays["y_test"]))


def _fetch(source):
    """OpenML's copies mark no test rows, and some are rescaled, so they stay floats."""
    X, labels = fetch_openml(
        data_id=source.openml_id, return_X_y=True, as_frame=False, parser="liac-arff", n_retries=1
    )
    return split(X.astype(np.float32), _codes(labels), source.share)


@functools.cache
def _load(name):
    source = SOURCES[name]
    if path := _path(source):
        return (_read_csv if source.label else _read_npz)(path, source)
    try:
        return _fetch(source) if source.openml_id else None
    except OSError:  # No network.
        return None


def real(name):
    """Return a set from GAUSSBAYES_DATA, or else from OpenML, or else skip the test."""
    return _load(name) or pytest.skip(HOW_TO_GET)


def out_of_scope():
    """Return CLINC's queries that belong to no class."""
    with np.load(_path(SOURCES["CLINC"])) as arrays:
        return arrays["X_out_of_scope"].astype(np.float32)
