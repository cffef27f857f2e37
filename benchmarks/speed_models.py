"""The other estimators, ONNX Runtime as a peer, many classes, integer rows, mixtures and gaps."""

from functools import cache, partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose
from onnx import TensorProto, helper, numpy_helper
from scipy import sparse, special, stats
from sklearn import discriminant_analysis, naive_bayes
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import OrdinalEncoder
from threadpoolctl import threadpool_limits

import gaussbayes
import report
from datasets import SHAPES, blobs, real, repeats, split
from reference import CONTENDERS, MODELS, Gaussians, check, count_wrong, estimator
from script import Script, linear_terms, pooled_covariance
from speed_real import Case

# The twins and MixedNB.


def numbers(n):
    return blobs(n, 16, 26)[:2]


def counts(n):
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=n)
    return rng.poisson(rng.uniform(0.5, 1.5, (10, 100))[y]).astype(np.float64), y


def words(n, vocabulary=100_000):
    """Return the word counts of documents of 100 words, whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    y = rng.integers(20, size=n)
    ranks = (vocabulary ** rng.random((n, 100))).astype(np.int64) + y[:, None]
    columns = rng.permutation(vocabulary).astype(np.int32)[ranks.ravel() % vocabulary]
    offsets = np.arange(n + 1, dtype=np.int32) * 100
    X = sparse.csr_array((np.ones(len(columns), np.int64), columns, offsets), (n, vocabulary))
    X.sum_duplicates()
    return X, y


def tf_idf(n):
    X, y = words(n)
    return TfidfTransformer().fit_transform(X), y


def codes(n):
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=n)
    return rng.integers(6, size=(n, 20)) + rng.integers(5, size=(5, 20))[y], y


def frame(n):
    (picks, y), rng = codes(n), np.random.default_rng(1)
    texts = np.array([f"category {code}" for code in range(10)], object)
    columns = {f"number {j}": rng.normal(y * 0.3) for j in range(5)}
    return pd.DataFrame(columns | {f"text {j}": texts[picks[:, j]] for j in range(5)}), y


class SklearnMixed:
    """What scikit-learn offers for a mixed frame without gaps: encode, and add two models."""

    def fit(self, X, y):
        self.numeric = list(X.select_dtypes("number").columns)
        self.encoder = OrdinalEncoder(dtype=np.int64)
        encoded = self.encoder.fit_transform(X.drop(columns=self.numeric))
        self.categorical = naive_bayes.CategoricalNB().fit(encoded, y)
        self.gaussian = naive_bayes.GaussianNB(var_smoothing=0).fit(X[self.numeric], y)
        return self

    def predict_log_proba(self, X):
        """Return them up to a constant for each row."""
        encoded = self.encoder.transform(X.drop(columns=self.numeric))
        joint = self.categorical.predict_joint_log_proba(encoded)
        joint -= self.categorical.class_log_prior_
        return joint + self.gaussian.predict_joint_log_proba(X[self.numeric])

    def predict(self, X):
        return self.predict_log_proba(X).argmax(axis=1)


LDA = discriminant_analysis.LinearDiscriminantAnalysis
QDA = discriminant_analysis.QuadraticDiscriminantAnalysis
#: scikit-learn's class, the data and its rows.
ESTIMATORS = {
    "GaussianNB": (naive_bayes.GaussianNB, numbers, 80_000),
    "LDA": (LDA, numbers, 80_000),
    "QDA": (QDA, numbers, 80_000),
    "BernoulliNB-dense": (naive_bayes.BernoulliNB, counts, 100_000),
    "BernoulliNB-sparse": (naive_bayes.BernoulliNB, words, 50_000),
    "CategoricalNB": (naive_bayes.CategoricalNB, codes, 200_000),
    "MultinomialNB-dense": (naive_bayes.MultinomialNB, counts, 100_000),
    "MultinomialNB-sparse": (naive_bayes.MultinomialNB, words, 50_000),
    "ComplementNB-sparse": (naive_bayes.ComplementNB, tf_idf, 50_000),
    "MixedNB": (SklearnMixed, frame, 100_000),
}


@pytest.fixture(scope="module", params=ESTIMATORS)
def family(request, scaled):
    """Return the row's name, scikit-learn's class, the data, and the first rows' scores."""
    original, make, n = ESTIMATORS[request.param]
    X, y = make(max(scaled(n), 2000))
    expected = original().fit(X, y).predict_log_proba(X[:2000])
    return request.param.replace("-", ", "), original, X, y, expected


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("method", ["fit", "predict", "one_row"])
def test_estimator(measure, family, method, contender):
    name, original, X, y, expected = family
    ours = gaussbayes.MixedNB if name == "MixedNB" else getattr(gaussbayes, original.__name__)
    model = (original() if contender == "sklearn" else ours(backend=contender)).fit(X, y)
    rows = X[:1] if method == "one_row" else X
    labels = model.predict(rows)
    if method == "fit":
        measure("Other estimators, `fit`", name, contender, lambda: model.fit(X, y))
        labels = model.predict(rows)
    else:
        table = f"Other estimators, {'one row' if method == 'one_row' else '`predict`'}"
        labels = measure(table, name, contender, lambda: model.predict(rows))
    check(labels[:2000], expected[: rows.shape[0]])


# ONNX Runtime, on skl2onnx's conversion of scikit-learn's model.


def onnx_session(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = gaussbayes.info()["threads"]
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


def onnx_predictor(model, X, y):
    fitted = estimator(model, "sklearn").fit(X, y)
    session = onnx_session(skl2onnx.to_onnx(fitted, X[:1], options={"zipmap": False}))
    run = partial(session.run, [session.get_outputs()[0].name])

    def predict(X):  # In chunks, as its naive Bayes makes arrays of rows x K x d.
        chunks = np.split(X, range(8192, len(X), 8192))
        return np.concatenate([run({"X": chunk})[0].ravel() for chunk in chunks])

    return predict


@pytest.mark.parametrize("contender", ["native", "onnxruntime"])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", ["pixels", "spectra"])
def test_onnx_runtime(measure, scaled, name, model, contender):
    make, n = SHAPES[name]
    X, y, X_test, _ = make(scaled(n))
    if contender == "native":
        predict = estimator(model, ridge=0).fit(X, y).predict
    else:
        predict = onnx_predictor(model, X, y)
    labels = measure("Beside ONNX Runtime", f"{name} {model}", contender, lambda: predict(X_test))
    Gaussians.textbook(model, X, y).check(labels, X_test)


# ONNX Runtime's 8-bit product, whose labels are approximate.


def int8_scorer(gaussians):
    """Return the operator that its dynamic quantisation ends in, with a scale for each class."""
    terms, bias = linear_terms(gaussians)
    nodes, constants = [], {"bias": bias}
    for name, weights in zip(["X", "squares"], terms, strict=False):
        scales = np.abs(weights).max(axis=0) / 127
        constants[f"{name} weights"] = np.rint(weights / scales).astype(np.int8)
        constants[f"{name} scales"] = scales
        inputs = [name, f"{name} weights", f"{name} scales", "", "bias" if name == "X" else ""]
        product = "DynamicQuantizeMatMul", inputs, [f"of {name}"]
        nodes.append(helper.make_node(*product, domain="com.microsoft"))
    if len(terms) == 2:
        nodes.insert(0, helper.make_node("Mul", ["X", "X"], ["squares"]))
        nodes.append(helper.make_node("Add", ["of X", "of squares"], ["sum"]))
    rows, scores = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None])
        for name in ("X", nodes[-1].output[0])
    )
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "int8", [rows], [scores], tensors)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    session = onnx_session(helper.make_model(graph, opset_imports=opsets, ir_version=8))
    return lambda X: session.run(None, {"X": X})[0]


def race_labels(measure, table, row, contender, model, gaussians, X, log_joint):
    """Check our labels of the first rows, which have a `log_joint`, and count a peer's mistakes."""
    if contender != "native":
        model = Script(gaussians, X, int8_scorer(gaussians) if contender == "int8" else None)
    labels = measure(table, row, contender, lambda: model.predict(X))[: len(log_joint)]
    wrong = count_wrong(labels, log_joint)
    assert wrong <= (0 if contender == "native" else len(labels) / 2)
    if contender != "native":
        report.show(table, row, f"{contender}, wrong", f"{wrong:,} of {len(labels):,}")


@pytest.fixture(scope="module", params=["CLINC-shared", "CLINC-naive", "satimage-naive"])
def linear_case(request, scaled):
    return Case(request.param.replace("-", " "), scaled)


@pytest.mark.filterwarnings("ignore:Column .* constant in class")
@pytest.mark.parametrize("contender", ["native", "int8"])
def test_onnx_runtime_int8(measure, linear_case, contender):
    case, cell = linear_case, ("Beside ONNX Runtime int8", linear_case.name, contender)
    race_labels(measure, *cell, case.native, case.gaussians, case.X, case.log_joint)


# A shared model of very many classes, as of faces or speakers.


@pytest.fixture(scope="module", params=[1_000, 15_000, 100_000])
def crowd(request, scaled):
    """Return a model of 128 features, its Gaussians, rows, and the first rows' log joint."""
    rng, K, d = np.random.default_rng(0), max(scaled(request.param), 100), 128
    centres = rng.standard_normal((K, d), np.float32)
    mixing = (np.eye(d) + rng.normal(0, 0.3 / np.sqrt(d), (d, d))).astype(np.float32)

    def draw(y):
        return (centres[y] + rng.standard_normal((len(y), d), np.float32)) @ mixing

    y = np.arange(3 * K) % K
    X, X_test = draw(y), draw(rng.integers(K, size=scaled(1_000 + 10**8 // request.param)))
    model = estimator("shared").fit(X, y)
    slopes = np.linalg.solve(model.covs_[0], model.means_.T)
    log_joint = X_test[:200] @ slopes - np.einsum("kj,jk->k", model.means_, slopes) / 2
    return model, Gaussians.of(model, "shared", X), X_test, log_joint


@pytest.mark.parametrize("contender", ["native", "script", "int8"])
def test_many_classes(measure, crowd, contender):
    row = f"{len(crowd[0].classes_):,} classes, {len(crowd[2]):,} rows"
    race_labels(measure, "Many classes, `predict`", row, contender, *crowd)


# A shared model of wide integer rows, as of images or of an oscilloscope's traces.

#: The dtype, the noise, and the numbers of features and of classes.
TRACES = {"uint8": (np.uint8, 25, 784, 10), "int16": (np.int16, 500, 1000, 256)}


@pytest.fixture(scope="module", params=TRACES)
def traces(request, scaled):
    (dtype, noise, d, K), rng = TRACES[request.param], np.random.default_rng(0)
    d, K = (d, K) if scaled(100) > 10 else (d // 8, 10)
    y = rng.permutation(max(scaled(50_000), 1000)) % K
    X = rng.standard_normal((len(y), d), np.float32) + rng.random((K, d), np.float32)[y]
    X = (128 + noise * X).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    residuals = X - np.array([X[y == k].mean(axis=0) for k in range(K)])[y]
    return X, y, residuals.T @ residuals / len(y)


@pytest.mark.parametrize("contender", ["native", "script"])
def test_integer_fit(measure, traces, contender):
    X, y, expected = traces
    cell = "Shared `fit` on integers", f"{X.dtype}, {len(X):,} x {X.shape[1]:,}", contender
    if contender == "native":
        found = measure(*cell, lambda: estimator("shared", ridge=0).fit(X, y)).covs_[0]
    else:
        found = measure(*cell, lambda: pooled_covariance(X, y))
    assert_allclose(found, expected, rtol=0, atol=1e-10 * expected.max())


# Mixtures, beside one GaussianMixture for each class, on all threads and on one.

ITERATIONS = 10
#: The components of a class, the spherical shrinkage, and the rows to score.
MIXTURES = {"letter": (16, 0.0, 20_000), "satimage": (8, 0.0, 40_000), "zip": (4, 0.3, 8_000)}
each_mixture = pytest.mark.parametrize("name", MIXTURES)
each_side = pytest.mark.parametrize(
    ("contender", "threads"), [("native", None), ("sklearn", None), ("sklearn", 1)]
)


def our_mixture(name):
    components, shrinkage, _ = MIXTURES[name]
    settings = {"pooling": 0.1, "shrinkage": shrinkage, "shrinkage_target": "spherical"}
    return gaussbayes.GaussianMixtureClassifier(components, max_iter=ITERATIONS, tol=0, **settings)


@cache
def fitted_mixture(name):
    return our_mixture(name).fit(*real(name)[:2])


def mixture_scores(mixtures, priors, X):
    parts = np.array_split(X, max(1, X.size >> 16))  # Slices that stay in cache are quicker.
    scores = np.hstack([[each.score_samples(part) for each in mixtures] for part in parts])
    return scores.T + np.log(priors)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@each_side
@each_mixture
def test_mixture_fit(measure, name, contender, threads):
    """Each side runs the same number of iterations, from its own k-means start."""
    (X, y, X_test, y_test), (components, shrinkage, _) = real(name), MIXTURES[name]
    X, X_test = X.astype(np.float64), X_test.astype(np.float64)
    cell = "Mixtures, `fit`", f"{name}, {components}"
    if contender == "native":
        model = measure(*cell, contender, lambda: our_mixture(name).fit(X, y), rounds=3)
        iterations, labels = {model.n_iter_}, model.predict(X_test)
    else:
        classes = [X[y == k] for k in np.unique(y)]
        floor = max(shrinkage, 0.01) * np.mean([rows.var(axis=0) for rows in classes])
        new = partial(
            GaussianMixture, components, max_iter=ITERATIONS, tol=0, reg_covar=floor, random_state=0
        )
        with threadpool_limits(threads):
            fits = measure(*cell, contender, lambda: [new().fit(own) for own in classes], rounds=1)
        iterations = {each.n_iter_ for each in fits}
        labels = mixture_scores(fits, np.bincount(y) / len(y), X_test).argmax(axis=1)
    assert iterations == {ITERATIONS}
    assert np.mean(labels == y_test) > 0.85
    report.show(*cell, f"{contender}, accuracy", f"{np.mean(labels == y_test):.1%}")


@each_side
@each_mixture
def test_mixture_predict(measure, scaled, name, contender, threads):
    """scikit-learn's mixtures are given our parameters, so the labels have to agree."""
    X_test, (components, _, n) = real(name).X_test, MIXTURES[name]
    model, mixtures = fitted_mixture(name), []
    X = X_test[repeats(scaled(n), len(X_test))].astype(np.float64)
    roots = np.linalg.inv(np.linalg.cholesky(model.covs_)).transpose(0, 2, 1)
    for label in model.classes_:
        own, mixture = model.component_class_ == label, GaussianMixture(components)
        mixture.weights_, mixture.means_ = model.weights_[own], model.means_[own]
        mixture.precisions_cholesky_ = np.ascontiguousarray(roots[own])
        mixtures.append(mixture)
    scores = partial(mixture_scores, mixtures, model.priors_)
    cell = "Mixtures, `predict`", f"{name}, {components}", contender
    if contender == "native":
        check(measure(*cell, lambda: model.predict(X))[:2000], scores(X[:2000]))
    else:
        with threadpool_limits(threads):
            check(model.predict(X), measure(*cell, lambda: scores(X), rounds=2))


@pytest.fixture(scope="module", params=MIXTURES)
def calibrated(request, scaled):
    """Return the row's name, a calibrated mixture, rows, and the first rows' log joint."""
    (X, y, X_test, _), (components, _, n) = real(request.param), MIXTURES[request.param]
    X, y, *held_out = split(X, y, 0.8)
    model = our_mixture(request.param).fit(X, y).calibrate(*held_out)
    X = X_test[repeats(scaled(n), len(X_test))]
    tails = partial(stats.multivariate_t, df=model.df_) if model.df_ else stats.multivariate_normal
    each = [
        tails(mean, covariance).logpdf(X[:500]) + np.log(weight)
        for mean, covariance, weight in zip(model.means_, model.covs_, model.weights_, strict=True)
    ]
    own = [np.compress(model.component_class_ == label, each, axis=0) for label in model.classes_]
    log_joint = np.transpose([special.logsumexp(parts, axis=0) for parts in own])
    return f"{request.param}, {components}", model, X, log_joint + np.log(model.priors_)


@pytest.mark.parametrize("method", ["predict", "classify"])
def test_calibrated_mixture(measure, calibrated, method):
    name, model, X, log_joint = calibrated
    cell = f"Calibrated mixtures, `{method}`", name, "native"
    found = measure(*cell, lambda: getattr(model, method)(X))
    check((found.label if method == "classify" else found)[:500], log_joint)


# Rows with gaps.

#: The share of the cells that is missing, and whether all rows lack the same ones.
GAPS = {"10%": (0.1, False), "50%": (0.5, False), "the same 10%": (0.1, True)}


def with_gaps(X, share, alike=False):
    gaps = np.random.default_rng(0).random((1 if alike else len(X), X.shape[1])) < share
    return np.where(gaps, np.nan, X)


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize(("name", "n"), [("satimage", 10_000), ("Pines", 200)])
def test_gaps_predict(measure, scaled, name, n, gaps, backend):
    X, y, X_test, _ = real(name)
    model = estimator("full", backend, missing="marginalize", pooling=0.3).fit(X, y)
    X = with_gaps(X_test[repeats(scaled(n), len(X_test))], *GAPS[gaps])
    cell = "With gaps, `predict_proba`", f"{name} full, {gaps} missing", backend
    found = measure(*cell, lambda: model.predict_proba(X), None if backend == "native" else 2)
    for row in (0, len(X) // 2, len(X) - 1):
        seen = ~np.isnan(X[row])
        S, r = model.covs_[:, seen][:, :, seen], (X[row] - model.means_)[:, seen, None]
        distances = (r * np.linalg.solve(S, r)).sum(axis=(1, 2))
        log_joint = np.log(model.priors_) - (distances + np.linalg.slogdet(S)[1]) / 2
        check(found[[row]], log_joint[None])


@pytest.mark.parametrize("share", [0, 0.1, 0.2])
def test_gaps_fit(measure, share):
    data, model = real("satimage"), estimator("full", missing="em")
    X, X_test = np.split(with_gaps(np.vstack([data.X, data.X_test]), share), [len(data.X)])
    cell = 'With gaps, `fit` by `missing="em"`', f"satimage full, {share:.0%} missing"
    measure(*cell, "native", lambda: model.fit(X, data.y))
    whole = Gaussians.textbook("naive", data.X, data.y)
    assert (np.abs(model.means_ - whole.means) < 0.2 * whole.roots).all()
    report.show(*cell, "accuracy", f"{model.score(X_test, data.y_test):.1%}")
