import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gaussbayes._engine import get_backend, runnable_targets

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=["native", "numpy"])
def backend(request):
    """The name of each back end. Without the extension, the native tests fail."""
    return request.param


@pytest.fixture(params=["numpy", *runnable_targets()])
def engine(request, monkeypatch):
    """NumPy, then each target that this CPU has, as the default back end."""
    return _as_default(request.param, monkeypatch)


@pytest.fixture(params=runnable_targets())
def native_engine(request, monkeypatch):
    """Each target alone, for screens and pruning, which NumPy does without."""
    return _as_default(request.param, monkeypatch)


@pytest.fixture(params=[True, False], ids=["vnni", "no-vnni"])
def integer_engine(request, native_engine):
    """Each target that multiplies integers, with VNNI and without."""
    allow_vnni = native_engine._core.allow_vnni
    if (
        not native_engine.shortcuts.multiplies_integers
        or allow_vnni(request.param) != request.param
    ):
        pytest.skip("this target or CPU lacks the instructions")
    yield native_engine
    allow_vnni(True)


@pytest.fixture
def always_pruned(monkeypatch):
    """Prune every model that can be, also one that is too small to gain by it."""
    monkeypatch.setattr("gaussbayes._stats.density._CLEARLY_QUICKER", 1e9)


def _as_default(name, monkeypatch):
    monkeypatch.setenv("GAUSSBAYES_BACKEND", "numpy" if name == "numpy" else "native")
    monkeypatch.setenv("GAUSSBAYES_TARGET", "auto" if name == "numpy" else name)
    return get_backend()


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("GAUSSBAYES_DATA")
    if not folder:
        pytest.skip("GAUSSBAYES_DATA does not name the folder of reference data")
    return Path(folder)
