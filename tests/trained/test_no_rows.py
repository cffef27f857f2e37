"""No rows to score give an empty result, and none to learn from an error."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

import gaussbayes
from gaussbayes._scoring import model_of

X = np.random.default_rng(0).integers(0, 6, (90, 3))
Y = np.array(["a", "b", "c"], dtype=object)[np.arange(90) % 3]
ESTIMATORS = {
    **{n: getattr(gaussbayes, n) for n in gaussbayes.__all__ if n.endswith(("NB", "is", "er"))},
    "shared": lambda **options: gaussbayes.GaussianBayesClassifier(shared_cov=True, **options),
}
METHODS = {
    **dict.fromkeys(["predict", "predict_proba", "predict_log_proba", "transform"], ()),
    **dict.fromkeys(["predict_joint_log_proba", "decision_function", "mahalanobis"], ()),
    "score_samples": (),
    "predict_top_k": (2,),
    "classify": (),
}
CONTAINERS = {
    "array": lambda cells: cells,
    "pandas": lambda cells: pd.DataFrame(cells, columns=list("uvw")),
    "polars": lambda cells: pl.DataFrame(cells, schema=list("uvw")),
    "arrow": lambda cells: pa.table(list(cells.T), names=list("uvw")),
}


def layouts(result):
    return [(a.shape[1:], a.dtype) for a in (result if isinstance(result, tuple) else [result])]


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_each_method_gives_the_layout_of_any_other_result(backend, name, container, tmp_path):
    rows = CONTAINERS[container](X.astype(np.float32))
    estimator = ESTIMATORS[name](backend=backend).fit(rows, Y)
    estimator.save(tmp_path / "model")
    for model in (estimator, gaussbayes.load_model(tmp_path / "model")):
        for method, arguments in METHODS.items():
            if hasattr(estimator, method):
                none, some = (getattr(model, method)(rows[:n], *arguments) for n in (0, 2))
                assert layouts(none) == layouts(some), method
                assert np.size(none) == 0
        with pytest.raises(ValueError, match="0 sample"):
            model.score(rows[:0], Y[:0])
    with pytest.raises(ValueError, match="0 sample"):
        estimator.fit(rows[:0], Y[:0])


def test_the_columns_are_still_checked():
    frame = CONTAINERS["pandas"](X)
    for estimator in (gaussbayes.GaussianNB(), gaussbayes.MixedNB()):
        with pytest.raises(ValueError, match="has 2 features"):
            estimator.fit(X, Y).predict(X[:0, :2])
        with pytest.raises(ValueError, match="now missing:\n- w"):
            estimator.fit(frame, Y).predict(frame.iloc[:0, :2])


def test_sparse_rows_and_text(backend):
    counts = gaussbayes.MultinomialNB(backend=backend).fit(X, Y)
    assert counts.predict_proba(sparse.csr_array(X)[:0]).shape == (0, 3)
    frame = pl.DataFrame({"number": X[:, 0], "text": Y.tolist()})
    assert gaussbayes.MixedNB(backend=backend).fit(frame, Y).predict(frame[:0]).shape == (0,)


def test_only_our_fitted_models_have_a_model():
    model = model_of(gaussbayes.GaussianNB().fit(X, Y))
    assert model_of(gaussbayes.TrainedModel(model)) is model
    with pytest.raises(ValueError, match="not fitted"):
        model_of(gaussbayes.GaussianNB())
    for other in (GaussianNB().fit(X, Y), "a.model", gaussbayes.GaussianNB):
        with pytest.raises(TypeError, match="fitted estimator of gaussbayes"):
            model_of(other)
