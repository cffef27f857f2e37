"""ONNX Runtime gives the labels and the probabilities of the model that was exported."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gaussbayes
from gaussbayes import GaussianBayesClassifier, GaussianMixtureClassifier, to_onnx
from oracle import Oracle
from support import STRUCTURES, blobs, run_python, skl2onnx_or_skip

X, y = blobs(80, d=4)
COUNTS = np.abs(np.round(2 * X))
COSTS = np.array([[0, 1, 5], [2, 0, 1], [1, 9, 0]])
LETTERS = np.array(["a", "=b", "é"])


@pytest.fixture
def skl2onnx():
    module = skl2onnx_or_skip()
    gaussbayes.register_skl2onnx()
    return module


def served(graph, rows):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return session.run(None, {"X": rows})


def assert_served_alike(model, rows, single_tolerance=1e-4):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}
    labels, probabilities = served(graph, rows.astype(np.float64))
    assert_array_equal(labels, model.predict(rows.astype(np.float64)))
    assert_allclose(probabilities, model.predict_proba(rows.astype(np.float64)), rtol=0, atol=1e-7)
    single = rows.astype(np.float32)
    found = served(to_onnx(model, dtype="float32"), single)[1]
    assert found.dtype == np.float32
    assert_allclose(found, model.predict_proba(single.astype(np.float64)), 0, single_tolerance)


@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
def test_a_structure_against_the_oracle(structure):
    model = GaussianBayesClassifier(**structure, ridge=0).fit(X, y)
    assert_allclose(served(to_onnx(model), X)[1], Oracle(X, y, ridge=0, **structure).proba(X))


@pytest.mark.parametrize("more", [{}, {"costs": COSTS}, {"priors": [0.5, 0, 0.5]}], ids=list)
@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
def test_a_structure_far_from_the_origin(structure, more):
    assert_served_alike(GaussianBayesClassifier(**structure, **more).fit(X + 1e4, y), X + 1e4)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("GaussianBayesClassifier", {"shared_cov": True, "rank": 1}),
        ("GaussianMixtureClassifier", {"n_components": {0: 1, 1: 3, 2: 2}, "costs": COSTS}),
        ("GaussianMixtureClassifier", {"diagonal": True, "priors": [0.5, 0, 0.5]}),
        ("GaussianMixtureClassifier", {"shared_cov": True}),
        ("GaussianNB", {}),
        ("LinearDiscriminantAnalysis", {}),
        ("QuadraticDiscriminantAnalysis", {}),
        *(
            (name, {"alpha": alpha})
            for name in ("BernoulliNB", "CategoricalNB")
            for alpha in (1, 0)
        ),
        ("MultinomialNB", {}),
        ("ComplementNB", {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("classes", [2, 3])
def test_every_other_model(name, arguments, classes):
    if classes == 2:
        arguments = {k: v for k, v in arguments.items() if np.isscalar(v)}
    rows = COUNTS if name.endswith("NB") else X
    model = getattr(gaussbayes, name)(**arguments).fit(rows[:90], y[:90] % classes)
    assert_served_alike(model, rows)
    spoilt = np.r_[rows[:1], [[1, np.nan, 1, 1]]]
    labels, probabilities = served(to_onnx(model), spoilt)
    assert np.isnan(probabilities).all(axis=1).tolist() == [False, True]
    assert labels.tolist() == [model.predict(rows[:1])[0], -1]
    assert served(to_onnx(model), rows[:0])[1].shape == (0, classes)


def test_a_class_that_lives_in_a_plane():
    rows = np.where((y == 0)[:, None] & [False, False, False, True], 1.0, X)
    with pytest.warns(UserWarning, match="constant in class 0"):
        model = GaussianBayesClassifier(singular="pinv", ridge=0).fit(rows, y)
    assert_served_alike(model, rows)


@pytest.mark.parametrize("heavy_tails", [False, True])
@pytest.mark.parametrize("arguments", [{}, {"shared_cov": True}, {"diagonal": True}], ids=list)
@pytest.mark.parametrize("kind", [GaussianBayesClassifier, GaussianMixtureClassifier])
def test_calibration(kind, arguments, heavy_tails):
    rng = np.random.default_rng(0)
    codes = np.arange(3000) % 3
    rows = rng.normal(size=(3000, 4)) / np.sqrt(rng.chisquare(3, (3000, 1)) / 3)
    rows = rows * (1 + codes[:, None] / 2) + 4 * np.eye(3, 4)[codes]
    model = kind(**arguments).fit(rows[:900], codes[:900])
    model.calibrate(rows[900:], codes[900:], heavy_tails=heavy_tails)
    assert model.temperature_ != 1 and (model.df_ is not None) == heavy_tails
    assert_served_alike(model, rows)


@pytest.mark.parametrize(
    "labels", [LETTERS, LETTERS.astype(object), [-5, 0, 2**60], [1.0, 2.0, 3.0]]
)
def test_labels_and_names(labels):
    frame = pd.DataFrame(X, columns=list("wxyz"))
    model = GaussianBayesClassifier().fit(frame, np.asarray(labels)[y])
    graph = to_onnx(model)
    assert served(graph, X)[0].tolist() == model.predict(frame).tolist()
    assert {entry.key: json.loads(entry.value) for entry in graph.metadata_props} == {
        "classes": sorted(labels),
        "no_class": "" if isinstance(labels[0], str) else -1,
        "feature_names": list("wxyz"),
    }


@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
def test_a_row_with_nan_gets_no_class(structure):
    spoilt = np.where(np.eye(4), np.nan, X[:4])
    for labels, mark in (LETTERS, ""), (["", "a", "b"], "?"), ([-1, 0, 1], -2):
        graph = to_onnx(GaussianBayesClassifier(**structure).fit(X, np.array(labels)[y]))
        assert served(graph, spoilt)[0].tolist() == [mark] * 4
    model = GaussianBayesClassifier(**structure).fit(X, y > 0)
    assert_array_equal(served(to_onnx(model), X)[0], model.predict(X))
    with pytest.raises(Exception, match="out of data bounds"):
        served(to_onnx(model), spoilt)


def test_what_is_refused():
    for model, labels, message in (
        (gaussbayes.MixedNB(), y, "MixedNB"),
        (GaussianBayesClassifier(missing="marginalize"), y, "missing='marginalize'"),
        (GaussianBayesClassifier(), y.astype("M8[D]"), "no type for labels"),
        (GaussianBayesClassifier(), [2**70 + k for k in y.tolist()], "no type for labels"),
    ):
        with pytest.raises(ValueError, match=message):
            to_onnx(model.fit(X, labels))
    with pytest.raises(ValueError, match="range of float32"):
        to_onnx(GaussianBayesClassifier().fit(X * 1e60, y), dtype="float32")
    with pytest.raises(ValueError, match="dtype must be"):
        to_onnx(GaussianBayesClassifier().fit(X, y), dtype="float16")


@pytest.mark.parametrize(
    "arguments",
    [{"diagonal": True}, {"shared_cov": True}, {"pooling": 0.3, "shrinkage": 0.001}],
    ids=list,
)
def test_correlated_bands(data_dir, arguments):
    with np.load(data_dir / "indian_pines.npz") as scene:
        pixels, truth = scene["cube"].reshape(-1, 200), scene["gt"].ravel()
    model = GaussianBayesClassifier(**arguments).fit(pixels[truth > 0], truth[truth > 0])
    assert_served_alike(model, pixels[::15], single_tolerance=1e-3)


@pytest.mark.parametrize("opset", [13, None])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["GaussianNB", "GaussianMixtureClassifier", "BernoulliNB"])
def test_a_pipeline_in_skl2onnx(name, dtype, opset, skl2onnx):
    rows, last = X.astype(dtype), getattr(gaussbayes, name)()
    pipeline = make_pipeline(StandardScaler(), last).fit(X, LETTERS[y])
    graph = skl2onnx.to_onnx(pipeline, rows, target_opset=opset, options={"zipmap": False})
    labels, probabilities = served(graph, rows)
    assert_array_equal(labels, pipeline.predict(rows))
    expected = pipeline.predict_proba(rows.astype(np.float64))
    assert_allclose(probabilities, expected, rtol=0, atol=1e-4 if dtype is np.float32 else 1e-7)


DECIDING = [
    ("GaussianBayesClassifier", {}),
    ("GaussianBayesClassifier", {"diagonal": True}),
    ("GaussianBayesClassifier", {"shared_cov": True, "rank": 1}),
    ("LinearDiscriminantAnalysis", {}),
    ("QuadraticDiscriminantAnalysis", {}),
]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("name", "arguments"), DECIDING, ids=str)
def test_raw_scores_are_the_decision_function(name, arguments, classes, skl2onnx):
    model = getattr(gaussbayes, name)(**arguments).fit(X + 9, y % classes)
    graph = skl2onnx.to_onnx(model, X, options={"zipmap": False, "raw_scores": True})
    expected = model.decision_function(X + 9)
    expected = np.outer(expected, [-1, 1]) if classes == 2 else expected
    assert_allclose(served(graph, X + 9)[1], expected, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["GaussianBayesClassifier", "GaussianMixtureClassifier"])
def test_a_model_inside_scikit_learns_calibration(name, classes, skl2onnx):
    model = CalibratedClassifierCV(getattr(gaussbayes, name)(), cv=2).fit(X, y % classes)
    graph = skl2onnx.to_onnx(model, rows := X.astype(np.float32), options={"zipmap": False})
    assert_allclose(served(graph, rows)[1], model.predict_proba(X), atol=1e-4)


def test_a_transform_in_a_pipeline_is_refused(skl2onnx):
    steps = GaussianBayesClassifier(shared_cov=True), StandardScaler()
    with pytest.raises(ValueError, match="has to end the pipeline"):
        skl2onnx.to_onnx(
            make_pipeline(*steps).fit(X, y), X, options={id(steps[0]): {"zipmap": False}}
        )


def test_the_maps_that_skl2onnx_gives_by_default(skl2onnx):
    model, rows = gaussbayes.LinearDiscriminantAnalysis().fit(X, y + 5), X.astype(np.float32)
    labels, maps = served(skl2onnx.to_onnx(model, rows), rows)
    assert_array_equal(labels, model.predict(X))
    assert_allclose(pd.DataFrame(maps)[[5, 6, 7]], model.predict_proba(X), atol=1e-5)


def test_the_command_needs_no_scikit_learn_and_keeps_its_input(tmp_path):
    model, path = GaussianBayesClassifier().fit(X, LETTERS[y]), tmp_path / "letters.model"
    model.save(path)
    code = """
        import sys; sys.modules["sklearn"] = sys.modules["pyarrow"] = None
        from gaussbayes._cli import main
        print(*(main(["export", sys.argv[1], "-o", output]) for output in sys.argv[1:]))
        """
    assert run_python(code, path, tmp_path / "letters.onnx").stdout.split() == ["1", "0"]
    assert_array_equal(served(onnx.load(tmp_path / "letters.onnx"), X)[0], model.predict(X))
    assert gaussbayes.load_model(path).n_features_in_ == 4
