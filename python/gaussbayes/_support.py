"""What every layer uses, and which knows nothing of classifiers."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import importlib
import inspect
import math
import os
import re
import stat
import sys
import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any, BinaryIO, Generic, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

__version__ = "0.2.0"


_T = TypeVar("_T")


def public(definition: _T) -> _T:
    """Have a class or function claim the root package, so that its own module is free to move."""
    definition.__module__ = "gaussbayes"
    return definition


class cached(Generic[_T]):
    """A property that is computed on first use. Callers that race get the first result.

    Before Python 3.12, ``functools.cached_property`` has one lock for all instances, so unrelated
    models would wait for each other, and a forked child for ever.
    """

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: Any, kind: type | None = None) -> _T:
        if owner is None:
            return cast(_T, self)
        return cast(_T, vars(owner).setdefault(self._compute.__name__, self._compute(owner)))


Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]

#: Temporary arrays hold about this many cells, so that memory does not grow with n.
CHUNK_CELLS = 1 << 18


def spans(count: int, size: int) -> Iterator[slice]:
    """Cut ``range(count)`` into slices of ``size``."""
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut the rows into slices of about `CHUNK_CELLS` cells, at ``width`` cells a row."""
    return spans(n_rows, max(1, CHUNK_CELLS // max(width, 1)))


def read_only(array: Array) -> Array:
    """Return a view of a fitted attribute that refuses changes: they would not reach the model."""
    return np.broadcast_to(array, array.shape)


def groups(codes: Array) -> list[tuple[int, Any]]:
    """Return each code that occurs, with its positions in order."""
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    return list(zip(present.tolist(), np.split(order, starts[1:]), strict=False))


def warn(message: str) -> None:
    """Give a `UserWarning` from the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gaussbayes":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def class_names(classes: Array) -> list[str]:
    """Return how messages refer to each class."""
    return [f"class {label!r}" for label in classes.tolist()]


def listed(names: Sequence[str], most: int = 10) -> str:
    """Join names for a message, and count those that are left out."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def _folders(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of its parents, in either version."""
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                yield from (_MOUNT / controllers / each for each in (group, *group.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """Return the numbers in some files, or none if a file is missing or sets no limit."""
    try:
        numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if min(numbers, default=0) > 0 else []


def memory_quota() -> float:
    """Return the bytes that the process may use."""
    names = "memory.max", "memory.limit_in_bytes"
    limits = (_numbers(folder, name) for folder in _folders("memory") for name in names)
    return min((limit[0] for limit in limits if limit), default=math.inf)


def cpu_quota() -> float:
    """Return how many cores the process may keep busy."""
    ways = ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    limits = (_numbers(folder, *names) for folder in _folders("cpu") for names in ways)
    return min((limit[0] / limit[1] for limit in limits if len(limit) == 2), default=math.inf)


_ALWAYS_FITS = 64 << 20


@public
class TooLargeError(MemoryError, ValueError):
    """The model that was asked for needs more memory than there is."""


def memory_limit() -> float:
    """Return the least of the machine's memory, the cgroup's limit and the free address space."""
    if sys.platform == "win32":
        # A MEMORYSTATUSEX starts with its own size, and its second 64 bits are the total.
        status = (ctypes.c_uint64 * 8)(64)
        return status[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else math.inf
    limits = [memory_quota()]
    # Each source is missing on some systems.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(ImportError, OSError):
        import resource

        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        if cap != resource.RLIM_INFINITY:
            limits.append(cap)
            pages_in_use = int(Path("/proc/self/statm").read_text().split()[0])
            limits.append(cap - pages_in_use * resource.getpagesize())
    return min(limits)


def require_memory(nbytes: float, what: str, advice: str) -> None:
    """Raise a `TooLargeError` if ``what``, of ``nbytes``, cannot fit."""
    if nbytes > _ALWAYS_FITS and nbytes > (limit := memory_limit()):
        raise TooLargeError(
            f"{what} would take {nbytes / 1e9:,.1f} GB of memory, and this process may use "
            f"{limit / 1e9:,.1f} GB. {advice}"
        )


def new_result(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return an empty array for a result, or refuse it."""
    if shape[0] > 1:  # One row's result is smaller than its model.
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        if nbytes > _ALWAYS_FITS:
            require_memory(nbytes, f"A result of shape {shape}", "Score the rows in batches.")
    return np.empty(shape, dtype)


_locks: dict[int, threading.RLock] = {}
if hasattr(os, "register_at_fork"):  # The thread that holds a lock does not exist in the child.
    os.register_at_fork(after_in_child=_locks.clear)


def turn_of(owner: object) -> threading.RLock:
    """Return the lock that the changes of an object take."""
    new = threading.RLock()
    lock = _locks.setdefault(id(owner), new)
    if lock is new:
        weakref.finalize(owner, _locks.pop, id(owner), None)
    return lock


@contextmanager
def writing_to(name: str) -> Iterator[None]:
    """Name the file in a failed write, which the system does only when a file is opened."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = name
        raise


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, named: bool = False) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block ends without an exception.

    A file that may not be written is not replaced. One that is keeps its group and permissions,
    and a symbolic link keeps pointing at it. A device or a named pipe is written directly.

    Where the system allows, the draft has no name, so that even a killed process leaves nothing.
    A library that opens files by name needs it ``named``.
    """
    path = os.fsdecode(path)
    # A name that ends in a slash is a folder's, and opening it gives the error.
    if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
        with writing_to(path), open(path, "wb") as file:
            yield file
        return

    target = os.path.realpath(path)
    # A rename is atomic only within one file system, so the draft sits beside its target.
    draft = os.path.join(os.path.dirname(target), f".gaussbayes-{uuid.uuid4().hex}.tmp")
    if replaces := os.path.exists(target):
        os.close(os.open(path, os.O_WRONLY))
    mode, unnamed = 0o600 if replaces else 0o666, None
    if not named and hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # Not every file system has it.
            unnamed = os.open(os.path.dirname(target), os.O_TMPFILE | os.O_WRONLY, mode)
    try:
        with open(draft, "xb", opener=lambda at, how: unnamed or os.open(at, how, mode)) as file:
            if replaces and hasattr(os, "fchown"):
                _copy_access(target, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed:  # Only with a descriptor does Python follow the link in /proc.
                os.link(f"/proc/self/fd/{unnamed}", draft, src_dir_fd=unnamed)
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, path) from None
        raise


def _copy_access(path: str, descriptor: int) -> None:
    """Let a new file be used by those who may use an old one, and by nobody else."""
    old = os.stat(path)
    for owner in (-1, old.st_uid):  # Only root may give a file away.
        with suppress(OSError):
            os.fchown(descriptor, owner, old.st_gid)
    group_matters = (old.st_mode >> 3) & 0o7 != old.st_mode & 0o7
    if group_matters and os.fstat(descriptor).st_gid != old.st_gid:
        raise PermissionError(errno.EPERM, "A new file could not keep the group of this one", path)
    with suppress(OSError):  # A file system may have no permissions, or no access lists.
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
        if hasattr(os, "getxattr"):
            name = "system.posix_acl_access"
            os.setxattr(descriptor, name, os.getxattr(path, name))


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional module, or raise an `ImportError` that names the extra providing it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which could not be imported ({error}). "
            f"Install it with: pip install 'gaussbayes[{extra}]'",
            name=module,
        ) from error


_ELEMENT = re.compile(r"(.*)\[\d+\]", re.DOTALL)


def element_names(column: Any, width: int) -> list[str]:
    """Name the features of a column whose lists have this length."""
    return [f"{column}[{position}]" for position in range(width)]


def column_of(feature: Any) -> Any:
    """Return the column of lists that a feature's name points to, or else that name."""
    match = _ELEMENT.fullmatch(feature) if isinstance(feature, str) else None
    return match[1] if match else feature


def columns_for(features: Iterable[str], columns: Iterable[Any]) -> list[str]:
    """Return the columns that would supply these features. One of the very name comes first."""
    present = set(columns)
    return list(dict.fromkeys(name if name in present else column_of(name) for name in features))
