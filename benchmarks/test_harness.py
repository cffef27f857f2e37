"""The harness itself: fetching data, checking answers and printing tables."""

import gzip
import hashlib
import json
import urllib.error
import urllib.request
from collections import defaultdict

import numpy as np
import pytest

import datasets
import report
from reference import count_wrong


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """No data folder, no network, and an empty cache for scikit-learn."""

    def refuse(*_):
        raise urllib.error.URLError("no network")

    monkeypatch.setattr(urllib.request.OpenerDirector, "open", refuse)
    monkeypatch.delenv("GAUSSBAYES_DATA", raising=False)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    monkeypatch.setattr(datasets, "_load", datasets._load.__wrapped__)


@pytest.mark.usefixtures("offline")
def test_a_set_is_fetched_through_scikit_learn(tmp_path):
    """Ten rows stand in for OpenML's letter data, laid out as scikit-learn caches a download."""
    arff = "@relation letter\n@attribute x numeric\n@attribute class {A,B}\n@data\n"
    arff += "".join(f"{x}.5,{'AB'[x % 2]}\n" for x in range(10))
    description = {"name": "letter", "format": "ARFF", "status": "active", "description": ""}
    description["url"] = "https://www.openml.org/letter.arff"
    description["md5_checksum"] = hashlib.md5(arff.encode()).hexdigest()
    flags = {"is_ignore": "false", "is_row_identifier": "false", "number_of_missing_values": "0"}
    features = [
        {"index": "0", "name": "x", "data_type": "numeric", "is_target": "false", **flags},
        {"index": "1", "name": "class", "data_type": "nominal", "is_target": "true", **flags},
    ]
    qualities = [{"name": "NumberOfInstances", "value": "10"}]
    for name, text in {
        "letter.arff": arff,
        "api/v1/json/data/6": json.dumps({"data_set_description": description}),
        "api/v1/json/data/features/6": json.dumps({"data_features": {"feature": features}}),
        "api/v1/json/data/qualities/6": json.dumps({"data_qualities": {"quality": qualities}}),
    }.items():
        path = tmp_path / "openml" / "openml.org" / f"{name}.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()))

    X, y, X_test, y_test = datasets.real("letter")
    assert (len(X), len(X_test)) == (8, 2)
    rows = zip(np.append(X, X_test), np.append(y, y_test), strict=True)
    assert sorted(rows) == [(x + 0.5, x % 2) for x in range(10)]


@pytest.mark.usefixtures("offline")
@pytest.mark.filterwarnings("ignore:A network error")
@pytest.mark.parametrize("name", ["letter", "CLINC"], ids=["offline", "not-on-openml"])
def test_a_set_that_cannot_be_had_is_skipped(name):
    with pytest.raises(pytest.skip.Exception, match="Set GAUSSBAYES_DATA"):
        datasets.real(name)


def test_wrong_answers_are_counted():
    log_joint = np.log([[0.25, 0.75], [0.5, 0.5], [0.9, 0.1]])
    assert count_wrong(np.array([1, 1, 1]), log_joint) == 1
    assert count_wrong(np.array([[0.25, 0.75], [0.501, 0.499], [np.nan, 0.1]]), log_joint) == 2


def test_ratios_and_their_mean(monkeypatch):
    monkeypatch.setattr(report, "TABLES", defaultdict(lambda: defaultdict(dict)))
    for row, ours, theirs in [("a", 1e-6, 1.234e-4), ("b", 0.002, 0.001), ("c", 0.9996, 2.0)]:
        report.add_time("T", row, "ours", ours)
        report.add_time("T", row, "theirs", theirs)
    assert report.markdown_tables()[0].splitlines() == [
        "| T              |   ours | theirs |         theirs ÷ ours |",
        "| -------------- | -----: | -----: | --------------------: |",
        "| a              | 1.0 µs | 120 µs |                   120 |",
        "| b              | 2.0 ms | 1.0 ms |                  0.50 |",
        "| c              |  1.0 s |  2.0 s |                   2.0 |",
        "| Geometric mean | 1.3 ms | 6.3 ms | **5.0** (0.50 to 120) |",
    ]
