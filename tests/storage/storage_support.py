"""Sample models, and a reader and writer of model files that follow the documented format."""

import hashlib
import json
import struct

import numpy as np
import pandas as pd

import gaussbayes
from support import blobs

PREAMBLE = struct.Struct("<8sIQQ")
ESTIMATORS = [
    "GaussianBayesClassifier",
    "GaussianNB",
    "LinearDiscriminantAnalysis",
    "QuadraticDiscriminantAnalysis",
    "BernoulliNB",
    "CategoricalNB",
    "MultinomialNB",
    "ComplementNB",
    "GaussianMixtureClassifier",
    "MixedNB",
]


def data_for(name, rows=30):
    """A frame that suits the estimator, and text labels."""
    X, y = blobs(rows, d=3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    if name in ("CategoricalNB", "MultinomialNB", "ComplementNB"):
        frame = frame.abs().round().astype(int)
    if name == "MixedNB":
        frame = frame.assign(b=frame["b"] > 0, c=np.array(["x", "y", "z"])[X.argmax(axis=1)])
    return frame, np.array(["ant", "bee", "cat"])[y]


def fitted(name):
    X, y = data_for(name)
    return getattr(gaussbayes, name)().fit(X, y), X, y


def reloaded(model, path):
    model.save(path)
    return gaussbayes.load(path)


def unpack(content):
    """Return the header and the data of a model file."""
    signature, version, header_size, data_size = PREAMBLE.unpack_from(content)
    assert (signature, version) == (b"\x89GBAYES\n", 3)
    assert len(content) == PREAMBLE.size + header_size + data_size + 32
    assert hashlib.sha256(content[:-32]).digest() == content[-32:]
    body = content[PREAMBLE.size : -32]
    return json.loads(body[:header_size]), body[header_size:]


def pack(header, data=b"", version=3):
    """Return a model file with a valid checksum, whatever it holds."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    content = PREAMBLE.pack(b"\x89GBAYES\n", version, len(text), len(data)) + text + data
    return content + hashlib.sha256(content).digest()
