"""The arithmetic: rows, plans, and the back ends that sum the one and run the other.

Here is the adapter over the C++ core, and the choice between it and NumPy. The core has a module
for each instruction set, which the code calls a target, as compilers do.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import warnings
from types import ModuleType
from typing import Any

import numpy as np

from .._support import Array, Floats
from .backend import Backend, Group, Sample, ScatterKind, Scorer, SharedSums, Shortcuts
from .forms import Plan
from .rows import Columns, Rows
from .threads import check_n_jobs, thread_count

_BACKENDS = ("auto", "native", "numpy")


def _unwrap(X: Rows) -> Any:
    if isinstance(X, np.ndarray):
        return X
    if isinstance(X, Columns):
        return X.arrays()
    values = X.data.astype(np.float64, copy=False)
    return (X.indptr, X.indices.astype(np.int32, copy=False), values, X.shape[1])


class NativeBackend(Backend):
    """Has one target's extension module do the work. `Backend` documents the methods."""

    name = "native"
    gap_cost = 1.0

    def __init__(self, core: Any, n_jobs: int | None) -> None:
        self._core = core
        self._n_jobs = n_jobs
        self.shortcuts = Shortcuts(core.SINGLE_SPAN, core.MULTIPLIES_INTEGERS)

    def _threads(self) -> int:
        return thread_count(self._n_jobs)

    def pack(self, plan: Plan, precise: Scorer | None = None) -> Scorer:
        # The scorer calls these two only when it must, which keeps a call on one row short.
        scorer = self._core.pack(plan, _unwrap, thread_count)
        return self._core.screen(scorer, precise) if precise else scorer

    def moments(self, sample: Sample, kind: ScatterKind) -> tuple[Floats, Floats, Floats]:
        return self._core.moments(_unwrap(sample.X), *sample[1:], kind, self._threads())

    def column_moments(self, sample: Sample) -> Floats:
        return self._core.column_moments(_unwrap(sample.X), *sample[1:], self._threads())

    def sum_shares(
        self, X: Rows, weights: Floats | None, groups: list[Group], least: float, kind: ScatterKind
    ) -> SharedSums:
        sums = self._core.sum_shares(_unwrap(X), weights, groups, least, kind, self._threads())
        return SharedSums(*sums)

    def sum_fourth_powers(self, sample: Sample, means: Floats, scales: Floats) -> Floats:
        X, codes, weights, _ = sample
        return self._core.sum_fourth_powers(
            _unwrap(X), codes, weights, means, scales, self._threads()
        )

    def complete_rows(
        self, sample: Sample, means: Floats, precisions: Floats
    ) -> tuple[Floats, Floats]:
        X, codes, weights, _ = sample
        return self._core.complete_rows(
            _unwrap(X), codes, weights, means, precisions, self._threads()
        )

    def sum_by_class(self, sample: Sample, threshold: float) -> Floats:
        return self._core.sum_by_class(_unwrap(sample.X), *sample[1:], threshold, self._threads())

    def count_categories(self, sample: Sample, sizes: Array) -> Floats:
        return self._core.count_categories(_unwrap(sample.X), *sample[1:], sizes, self._threads())

    def survey_columns(self, X: Rows) -> Floats:
        return self._core.survey_columns(_unwrap(X), self._threads())

    def find_gaps(self, X: Rows) -> Array:
        return self._core.find_gaps(_unwrap(X), self._threads())

    def encode(self, items: Array) -> tuple[Array, Array]:
        # Equal bytes mean equal items, but not the reverse (0.0 and -0.0, two equal strings), so
        # what is left is sorted properly.
        if items.dtype.kind == "T":  # Variable-width strings, whose bytes are only handles.
            return super().encode(items)
        codes, first_rows = self._core.factorize(items)
        distinct, positions = super().encode(items[first_rows])
        return distinct, self._core.recode(codes, positions) if len(codes) else codes

    def invert_cholesky(self, matrices: Floats) -> Floats:
        return self._core.invert_cholesky(matrices, self._threads())

    def multiply(self, left: Floats, right: Floats) -> Floats:
        if not (left.size and right.size):  # The core takes no empty matrix.
            return left @ right
        return self._core.multiply(left, right, self._threads())


def load_target(target: str) -> ModuleType:
    """Import one target's extension module. The CPU has to be able to run it."""
    return importlib.import_module(f"{__name__}._core_{target}")


@functools.cache
def _probe() -> tuple[tuple[str, ...], str]:
    """Return the targets that are built and can run, or none and the reason."""
    try:
        runnable = load_target("baseline").runnable_targets()
    except ImportError as error:
        return (), str(error)
    return tuple(t for t in runnable if importlib.util.find_spec(f"{__name__}._core_{t}")), ""


def runnable_targets() -> tuple[str, ...]:
    """Return the targets that this CPU can run, from the narrowest to the widest."""
    return _probe()[0]


def _choose_target() -> str:
    targets = runnable_targets()
    asked = os.environ.get("GAUSSBAYES_TARGET", "auto") or "auto"
    if asked == "auto":
        return targets[-1]
    if asked not in targets:
        raise ValueError(
            f"GAUSSBAYES_TARGET is {asked!r}, but the instruction sets that this CPU can run are "
            f"{', '.join(targets)}."
        )
    return asked


@functools.cache
def _warn_once(reason: str) -> None:
    warnings.warn(
        f"The gaussbayes extension cannot be imported ({reason}), so the slower NumPy back end is "
        "in use. Reinstall with a C++17 compiler to build it, or pass backend='numpy'.",
        RuntimeWarning,
        stacklevel=2,
    )


def _choose(name: str) -> tuple[str, ModuleType] | None:
    """Return the target to use and its module, or None for NumPy."""
    source = "backend"
    if name == "auto":
        source, name = "GAUSSBAYES_BACKEND", os.environ.get("GAUSSBAYES_BACKEND") or "auto"
    if not isinstance(name, str) or name not in _BACKENDS:
        raise ValueError(f"{source} must be 'auto', 'native' or 'numpy', not {name!r}.")
    if name == "numpy":
        return None
    targets, reason = _probe()
    if targets:
        target = _choose_target()
        try:
            return target, load_target(target)
        except ImportError as error:
            reason = str(error)
    if name == "native":
        raise ImportError(f"{source} is 'native', but the extension cannot be imported: {reason}")
    _warn_once(reason)
    return None


def get_backend(name: str = "auto", n_jobs: int | None = None) -> Backend:
    """Return the back end for an estimator's ``backend`` and ``n_jobs``."""
    check_n_jobs(n_jobs)
    chosen = _choose(name)
    return Backend() if chosen is None else NativeBackend(chosen[1], n_jobs)


def describe() -> dict[str, Any]:
    """Return what `gaussbayes.info` says of the back end."""
    chosen = _choose("auto")
    return {
        "backend": "numpy" if chosen is None else "native",
        "target": None if chosen is None else chosen[0],
        "targets": list(runnable_targets()),
        "threads": thread_count(None),
    }
