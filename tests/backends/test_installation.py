"""Choosing a back end and a target, on machines with less than this one."""

import ast
import inspect
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gaussbayes
from gaussbayes._engine import load_target
from support import run_python

EXPERIMENT = """
    import json, gaussbayes
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    flags = (False, True), (True, False), (False, False)
    models = [gaussbayes.GaussianBayesClassifier(*pair).fit(X, y) for pair in flags]
    right = [int((model.predict(X) == y).sum()) for model in models]
    print(json.dumps({**gaussbayes.info(), "right": right, "used": models[0].backend_}))
"""
IRIS_RIGHT = [144, 147, 147]  # Naive Bayes, LDA and QDA on their training rows.


def test_the_extension_is_in_use(monkeypatch):
    monkeypatch.delenv("GAUSSBAYES_BACKEND", raising=False)
    info = gaussbayes.info()
    assert list(info) == ["version", "backend", "target", "targets", "threads"]
    assert info["backend"] == "native"
    assert info["target"] in info["targets"]


def test_the_variables_override_the_choice(monkeypatch):
    monkeypatch.setenv("GAUSSBAYES_TARGET", "baseline")
    assert gaussbayes.info()["target"] == "baseline"
    monkeypatch.setenv("GAUSSBAYES_TARGET", "mmx")
    with pytest.raises(ValueError, match="GAUSSBAYES_TARGET is 'mmx'"):
        gaussbayes.info()
    monkeypatch.setenv("GAUSSBAYES_BACKEND", "numpy")
    assert gaussbayes.GaussianBayesClassifier().fit([[0], [1]], [0, 1]).backend_ == "numpy"


def test_importing_does_not_load_scikit_learn():
    run_python("import sys, gaussbayes; gaussbayes.info(); assert 'sklearn' not in sys.modules")


@pytest.mark.parametrize("damage", ["absent", "corrupt"])
def test_without_the_extension(tmp_path, damage):
    package = tmp_path / "gaussbayes"
    shutil.copytree(Path(gaussbayes.__file__).parent, package)
    for module in [*package.rglob("_core_*.so"), *package.rglob("_core_*.pyd")]:
        module.unlink()
        if damage == "corrupt":
            module.write_bytes(b"not a library")
    refusal = """
    try:
        gaussbayes.GaussianBayesClassifier(backend="native").fit(X, y)
    except ImportError as error:
        assert "_core_baseline" in str(error)
    else:
        raise SystemExit("backend='native' was accepted")
    """
    process = run_python(EXPERIMENT + refusal, PYTHONPATH=str(tmp_path), PYTHONWARNINGS="always")
    result = json.loads(process.stdout)
    assert (result["used"], result["targets"], result["right"]) == ("numpy", [], IRIS_RIGHT)
    assert process.stderr.count("NumPy back end is in use") == 1
    assert "_core_baseline" in process.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates an old x86-64")
@pytest.mark.slow
def test_an_old_cpu_gets_the_baseline_target():
    qemu = shutil.which("qemu-x86_64")
    if qemu is None and not os.environ.get("CI"):
        pytest.skip("qemu-user is not installed")
    old_cpu, folder = [qemu, "-cpu", "Nehalem"], Path(load_target("baseline").__file__).parent
    code = "import _core_baseline as core; print(*core.runnable_targets())"
    assert run_python(code, prefix=old_cpu, PYTHONPATH=str(folder)).stdout.split() == ["baseline"]
    others = "import numpy, sklearn.datasets"
    if subprocess.run([*old_cpu, sys.executable, "-c", others], check=False).returncode:
        pytest.skip("another library does not run on that CPU, such as pyarrow 19 or a pinned BLAS")
    result = json.loads(run_python(EXPERIMENT, prefix=old_cpu).stdout)
    assert (result["used"], result["target"]) == ("native", "baseline")
    assert (result["targets"], result["right"]) == (["baseline"], IRIS_RIGHT)


def test_the_stubs_match_the_extension():
    core = load_target("baseline")
    folder = Path(core.__file__).parent
    tree = ast.parse((folder / "_core_baseline.pyi").read_text())
    stubs = {f.name: len(f.args.posonlyargs) for f in tree.body if isinstance(f, ast.FunctionDef)}
    functions = {name: f for name, f in vars(core).items() if inspect.isbuiltin(f)}
    assert stubs == {name: len(re.findall(r"arg\d+:", f.__doc__)) for name, f in functions.items()}
    assert (folder.parent / "py.typed").exists()
