"""Whatever a file holds, loading it and using the result give an answer or a clean error."""

import contextlib
import copy
import io
import os
import pickle
import random
import struct
import threading
import tracemalloc
import warnings
import zipfile

import numpy as np
import pytest
from storage_support import ESTIMATORS, PREAMBLE, fitted, pack, unpack

import gaussbayes
from gaussbayes import _storage
from gaussbayes import _support as memory
from gaussbayes._storage.values import RECORDS

# Arguments come back unjudged, so one of the wrong type is found out only on use.
CLEAN_ERRORS = (ValueError, TypeError, np.linalg.LinAlgError)
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 5, 2**31, 10**12, 10**30, 0.5, -1.0, 1e308),
    *("", "full", "pooled", "diagonal", "auto", "oas", "gaussian", "categorical", "numpy"),
    *("<f4", "<i8", "<u8", "<U2", "|b1", "|O", ">f8", "<M8[s]", "|V8", "<U999999999"),
    *([], [0], [1], [3], [9], [3, 1], [1, 3], [1, 3, 3], [10**12, 0], [[]], ["a", "b", "c"], {}),
    *({"dict": {}}, {"tuple": []}, {"float": ["nan"]}, {"float": ["inf"]}, {"int": ["0xff" * 9]}),
    {"items": {"dtype": "object", "shape": [3], "values": [1, 2, 3]}},
    {"items": {"dtype": "object", "shape": [0], "values": []}},
]
ODD_NUMBERS = [np.nan, np.inf, -np.inf, -1.0, 0.0, 1e308, -1e308, 5e-324, 1e-300, 2.0**62]


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "a.model").write_bytes(content)
        return gaussbayes.load(tmp_path / "a.model")

    return load


def saved(model, folder):
    model.save(folder / "sound.model")
    return (folder / "sound.model").read_bytes()


@pytest.fixture
def sound(tmp_path):
    return saved(fitted("GaussianBayesClassifier")[0], tmp_path)


def test_every_truncation_is_noticed(load, sound):
    for length in range(1, len(sound)):
        with pytest.raises(ValueError, match=r"a\.model\. It is truncated"):
            load(sound[:length])


def test_every_altered_byte_is_noticed(load, sound):
    for place in range(len(sound)):
        altered = bytearray(sound)
        altered[place] ^= 1 << place % 8
        with pytest.raises(ValueError, match="checksum" if place >= PREAMBLE.size else "It is"):
            load(altered)


def test_other_files_are_told_apart(load, sound):
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("means.npy", bytes(1 << 24))
    for content, words in [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not a gaussbayes model file"),
        (bomb.getvalue(), "not a gaussbayes model file"),
        (sound.replace(b"\n", b"\r\n"), "not a gaussbayes model file"),
        (pickle.dumps(gaussbayes.GaussianBayesClassifier()), "pickle"),
        (sound + b"\0", "goes on past"),
        (pack(b"of a layout to come", version=99), "format 99.*Upgrade"),
        (pack(*unpack(sound), version=0), "no format 0"),
        (pack(b"\xff{"), "not valid JSON"),
        (pack(b"[" * 100_000), "not valid JSON"),
        (pack(unpack(sound)[0], unpack(sound)[1] + b"extra"), "belong to no array"),
    ]:
        with pytest.raises(ValueError, match=words):
            load(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        gaussbayes.load(tmp_path / "none.model")


def holding(node, data=b"", key="priors"):
    return pack({"estimator": "GaussianBayesClassifier", "state": {key: node}}, data)


def array(dtype, shape, offset=0):
    return {"array": {"dtype": dtype, "shape": shape, "offset": offset}}


OVERSIZED = {
    "header": PREAMBLE.pack(b"\x89GBAYES\n", 1, 1 << 30, 0) + bytes(100),
    "data": PREAMBLE.pack(b"\x89GBAYES\n", 1, 2, 2**64 - 1) + bytes(100),
    "shape": holding(array("<f8", [1 << 14, 1 << 14]), bytes(8)),
    "empty shape": holding(array("<f8", [1 << 40, 0])),
    "item size": holding(array("<U99999999", [1]), bytes(8)),
    "no item size": holding(array("<U0", [1 << 40])),
    "items": holding({"items": {"dtype": "object", "shape": [1 << 28], "values": [1]}}),
    "reused data": holding([array("|u1", [1 << 16])] * 4096, bytes(1 << 16)),
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_declared_sizes_allocate_nothing(load, sound, kind):
    load(sound)  # Imports are not to be counted.
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="Cannot load"):
            load(OVERSIZED[kind])
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_a_file_beyond_the_memory_is_refused_unread(tmp_path, monkeypatch):
    size = 200 << 20
    with open(tmp_path / "a.model", "wb") as file:
        file.write(PREAMBLE.pack(b"\x89GBAYES\n", 1, 0, size))
        file.truncate(PREAMBLE.size + size + 32)
    monkeypatch.setattr(memory, "memory_limit", lambda: 100e6)
    with pytest.raises(ValueError, match=r"a\.model.*0\.4 GB of memory"):
        gaussbayes.load(tmp_path / "a.model")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_checked_like_a_file(tmp_path, sound):
    def through_pipe(content):
        writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[content])
        writer.start()
        try:
            return gaussbayes.load(tmp_path / "pipe")
        finally:
            writer.join()

    os.mkfifo(tmp_path / "pipe")
    assert through_pipe(sound).classes_.tolist() == ["ant", "bee", "cat"]
    with pytest.raises(ValueError, match="truncated"):
        through_pipe(sound[:-1])


@pytest.mark.parametrize("name", ["load", "info", "plot", "os.system", "_estimators", "Classifier"])
def test_only_estimators_are_looked_up(load, name):
    with pytest.raises(ValueError, match="has no estimator"):
        load(pack({"estimator": name, "state": {}}))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (holding({"os.system": ["true"]}), "unknown tag"),
        (holding({"sklearn.covariance": ["oas", {"dict": {}}]}), "oas"),
        (holding(array("|O", [1]), bytes(8)), "unknown type"),
        (holding(array("<U1", [1]), b"\xff" * 4), "not a character"),
        (holding(array("|b1", [1]), b"\2"), "other values than 0 and 1"),
        (holding(1, key="predict"), "would replace"),
        (holding(1, key="__class__"), "would replace"),
        (holding([1], key="classes_"), "no statistics"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_makes_only_plain_values(load, content, words):
    with pytest.raises(ValueError, match=words):
        load(content)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_statistics_have_to_fit_the_classes_and_features(load, name):
    model = fitted(name)[0]
    del model.feature_names_in_
    for attribute, value in [
        ("classes_", model.classes_[:2]),
        ("n_features_in_", 2),
        ("n_features_in_", 10**12),
    ]:
        state = {**model.__getstate__(), attribute: value}
        _storage.write(spoilt := io.BytesIO(), name, state, RECORDS)
        with pytest.raises(ValueError, match="does not hold a valid model"):
            load(spoilt.getvalue())


def places(node):
    """Yield (container, key) for every value in a JSON tree."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def damage(header, data, rng):
    header, data = copy.deepcopy(header), bytearray(data)
    everywhere = list(places(header))
    container, key = rng.choice(everywhere)
    start = rng.randrange(len(data) // 8) * 8
    match rng.choice(["replace", "replace", "remove", "copy", "number", "number", "byte"]):
        case "replace":
            container[key] = rng.choice(ODD_VALUES)
        case "remove":
            del container[key]
        case "copy":
            source, source_key = rng.choice(everywhere)
            container[key] = copy.deepcopy(source[source_key])
        case "number":
            struct.pack_into("<d", data, start, rng.choice(ODD_NUMBERS))
        case "byte":
            data[start + rng.randrange(8)] = rng.randrange(256)
    return pack(header, bytes(data))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_damage_under_a_valid_checksum(load, tmp_path, name):
    model, X, y = fitted(name)
    parts, rng = unpack(saved(model, tmp_path)), random.Random(name)
    rounds, refused = int(os.environ.get("GAUSSBAYES_FUZZ_ROUNDS", 300)), 0
    for _ in range(rounds):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                loaded = load(damage(*parts, rng))
            except ValueError as error:
                assert str(error).startswith("Cannot load")
                refused += 1
                continue
            with contextlib.suppress(*CLEAN_ERRORS):
                assert np.isin(loaded.predict(X), loaded.classes_).all()
                np.testing.assert_allclose(loaded.predict_proba(X).sum(axis=1), 1, rtol=1e-5)
            with contextlib.suppress(*CLEAN_ERRORS):
                if hasattr(loaded, "partial_fit"):
                    loaded.partial_fit(X, y).predict(X)
    assert 0.1 * rounds < refused < 0.9 * rounds
