"""How many threads a call may use."""

from __future__ import annotations

import functools
import math
import numbers
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from threadpoolctl import ThreadpoolController

from .._support import cpu_quota, turn_of

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")
_MOST_THREADS = 1024


def check_n_jobs(n_jobs: Any) -> None:
    """Raise unless ``n_jobs`` is None or a joblib-style count."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``. Limits are read on every call, since programs change them as they run."""
    check_n_jobs(n_jobs)
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS)
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = int(min(affinity or 1, _cores_in_quota(), *_counts_in("LOKY_MAX_CPU_COUNT")))
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    # Whoever gave BLAS its size by a variable means BLAS alone. Any other size is a later limit.
    pinned = _counts_in(*_BLAS_VARIABLES)
    sizes = ((pool.user_api, pool.num_threads) for pool in _thread_pools(len(sys.modules)))
    limits = [size for api, size in sizes if size and not (api == "blas" and size in pinned)]
    return min([cores, *limits, *_counts_in("OMP_NUM_THREADS")])


def _counts_in(*variables: str) -> list[int]:
    """Return the positive counts that environment variables start with."""
    words = (os.environ.get(name, "").partition(",")[0].strip() for name in variables)
    return [int(word) for word in words if word.isdecimal() and int(word) > 0]


@functools.cache
def _cores_in_quota() -> int:
    return math.ceil(min(cpu_quota(), sys.maxsize))


@functools.lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> list[Any]:
    """Find the pools that ``threadpool_limits`` sizes, afresh once an import may have added one."""
    return list(ThreadpoolController().select(user_api=["openmp", "blas"]).lib_controllers)


class BlasMap:
    """Like `map`, on threads. BLAS gets none of its own, so ``n_jobs`` changes no bit."""

    def __init__(self, n_jobs: int | None) -> None:
        self._threads, self._pools = thread_count(n_jobs), ThreadpoolController()

    def __call__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        one_thread = functools.partial(self._pools.limit, limits=1, user_api="blas")
        # OpenBLAS has one limit for the process, which overlapping calls would restore wrongly.
        # MKL has one for each thread, so the workers set theirs too.
        with turn_of(BlasMap), one_thread():
            if self._threads == 1 or len(items) == 1:
                return list(map(function, items))
            with ThreadPoolExecutor(self._threads, initializer=one_thread) as pool:
                return list(pool.map(function, items))
