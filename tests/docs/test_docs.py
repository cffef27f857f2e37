"""The manual's examples print what it shows, its links lead somewhere, and it lists every name."""

import ast
import doctest
import inspect
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import matplotlib
import matplotlib.pyplot as plt
import pytest
from sklearn.base import BaseEstimator

import gaussbayes
from support import skl2onnx_or_skip

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PACKAGE = Path(gaussbayes.__file__).parent

FENCE = re.compile(r"^ *```(?P<language>[^\n]*)\n(?P<code>.*?)^ *``` *$", re.M | re.S)
DECIMAL = re.compile(r"\d+\.\d+")
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)|(?:src|href)=\"([^\"]+)\"", re.M)


def read(path):
    return path.read_text(encoding="utf-8")


class Example(NamedTuple):
    """Python, padded so that a traceback gives its line in the page, or else a command."""

    is_python: bool
    code: str
    output: str | None
    is_rough: bool = False  # Whether decimals may be 1% off, as a search's are between machines.


def examples(page):
    """Yield each `python` block with any `text` right below it, and each `console` command."""
    text = read(page)
    for block in FENCE.finditer(text):
        if block["language"] == "python":
            code = "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
            below = FENCE.match(text, block.end() + 2)
            if below and below["language"] in ("text", "text roughly"):
                yield Example(True, code, below["code"], below["language"] != "text")
            else:
                yield Example(True, code, None)
        elif block["language"] == "console":
            for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block["code"], re.M):
                yield Example(False, command, output)


def run_command(command):
    words = [sys.executable, "-m", *shlex.split(command)]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def anchors(page):
    """Return the fragments that GitHub gives the headings."""
    headings = re.findall(r"^#+ +(.+)$", FENCE.sub("", read(page)), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", read(page)))
    broken = []
    for link in map("".join, LINK.findall(prose)):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        has_section = url.fragment and target.suffix == ".md"
        if url.scheme or url.netloc:
            continue
        if not target.exists() or (has_section and url.fragment not in anchors(target)):
            broken.append(link)
    return broken


def docstring_examples():
    """Read the source, since doctest passes over the classes that claim the root package."""
    for path in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(read(path))):
            is_definition = isinstance(node, ast.ClassDef | ast.FunctionDef)
            if is_definition and ">>>" in (text := ast.get_docstring(node) or ""):
                yield doctest.DocTestParser().get_doctest(
                    text, {}, node.name, str(path), node.lineno
                )


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_examples_print_what_the_page_shows(page, capsys):
    namespace = {"__name__": "__main__"}
    for is_python, code, shown, is_rough in examples(page):
        if "import skl2onnx" in code:
            skl2onnx_or_skip()
        if is_python:
            exec(compile(code, str(page), "exec"), namespace)
        printed = capsys.readouterr().out if is_python else run_command(code)
        if is_rough:
            found, expected = (list(map(float, DECIMAL.findall(t))) for t in (printed, shown))
            assert found == pytest.approx(expected, rel=0.01)
            assert DECIMAL.split(printed) == DECIMAL.split(shown)
        elif shown is not None:
            assert printed == shown


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("example", list(docstring_examples()), ids=lambda example: example.name)
def test_docstring_examples(example):
    if "skl2onnx" in example.name:
        skl2onnx_or_skip()
    results = doctest.DocTestRunner(verbose=False).run(example)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert broken_links(page) == []


def test_blocks_and_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`, c\n[ok](#a-b-c) [ok](page.md) [ok](https://example.org/x) `f[0](x)`\n"
        "[no](#d) ![no](gone.png)\n```sh\nf[0](y)\n```\n- Item\n  ```python\n  x = 1\n  ```\n"
        "\n```text\n1\n```\n```console\n$ a b\nc\n\nd\n$ e\n```\n"
    )
    assert broken_links(page) == ["#d", "gone.png"]
    assert list(examples(page)) == [
        Example(True, "\n" * 8 + "x = 1\n", "1\n"),
        Example(False, "a b", "c\n\nd\n"),
        Example(False, "e", ""),
    ]


OWN_ESTIMATORS = [
    gaussbayes.GaussianBayesClassifier,
    gaussbayes.GaussianMixtureClassifier,
    gaussbayes.GaussianBayesClassifierCV,
    gaussbayes.MixedNB,
]


def test_the_reference_has_every_public_name_and_help_describes_it():
    names = set(gaussbayes.__all__)
    for cls in OWN_ESTIMATORS:
        for name in set(dir(cls)) - set(dir(BaseEstimator)):
            if hasattr(cls, name) and not re.fullmatch(r"_.*|set_\w+_request", name):
                assert inspect.getdoc(getattr(cls, name)), name
                names.add(name)
    code = " ".join(re.findall(r"`([^`]+)`", FENCE.sub("", read(ROOT / "docs" / "api.md"))))
    assert names - set(re.findall(r"\w+", code)) == set()


@pytest.mark.parametrize("cls", OWN_ESTIMATORS)
def test_the_reference_has_the_signature(cls):
    shown = re.search(rf"^{cls.__name__}\((.*?)^\)", read(ROOT / "docs" / "api.md"), re.M | re.S)
    real = inspect.signature(cls).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in real])
    assert f"({' '.join(shown[1].split())})" == str(bare).replace("'", '"')


@pytest.mark.parametrize(
    "name", [n for n in gaussbayes.__all__ if hasattr(getattr(gaussbayes, n), "fit")]
)
def test_help_describes_every_argument_in_order_and_the_common_attributes(name):
    estimator = getattr(gaussbayes, name)
    _, *parts = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(estimator))
    assert parts[::2] == ["Parameters", "Attributes", "Examples"]
    arguments, attributes = (
        re.findall(r"^(\w.*?) : .*\n    \S", part, re.M) for part in parts[1:4:2]
    )
    assert arguments == list(inspect.signature(estimator).parameters)
    assert {"classes_", "n_features_in_", "feature_names_in_"} <= set(attributes)
