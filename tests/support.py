"""Data and names that several test files use."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

STRUCTURES = {
    "naive": {"diagonal": True},
    "shared": {"shared_cov": True},
    "full": {},
    "shared-diagonal": {"shared_cov": True, "diagonal": True},
    "shared-spherical": {"shared_cov": True, "spherical": True},
    "spherical": {"spherical": True},
}
UNIT_FREE = [name for name in STRUCTURES if "spherical" not in name]


def blobs(rows=100, d=4, classes=3, seed=0):
    """Overlapping, well-conditioned classes of `rows` rows each, shuffled."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(classes), rows))
    X = rng.standard_normal((len(y), d))
    for k in range(classes):
        mixing = np.eye(d) + rng.normal(0, 0.3 / np.sqrt(d), (d, d))
        X[y == k] = X[y == k] @ mixing + rng.normal(0, 2 / np.sqrt(d), d)
    return X, y


def run_python(code, *arguments, prefix=(), timeout=300, **variables):
    """Run code in a new interpreter, which has to succeed, and return the finished process."""
    command = [*prefix, sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, env={**os.environ, **variables}
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def skl2onnx_or_skip():
    """Return skl2onnx, unless it asks the installed scikit-learn for what that has dropped."""
    try:
        import skl2onnx
    except ImportError as error:
        if not error.name.startswith("sklearn."):
            raise
        pytest.skip(f"skl2onnx does not support this scikit-learn: {error}")
    return skl2onnx
