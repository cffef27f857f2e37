"""`MixedNB` gets a temperature, and estimates priors."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax

import gaussbayes
from gaussbayes import BadRowError, MixedNB

COSTS = np.array([[0, 1, 2], [4, 0, 1], [9, 3, 0.0]])


def table(n, seed, priors=None, copies=3):
    """Independent columns with gaps, each of which is there several times."""
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=priors)
    columns = {
        "size": np.where(rng.random(n) < 0.2, np.nan, rng.normal(y, 1 + y / 2)),
        "colour": np.array(["red", "green", "blue", "grey"])[rng.binomial(3, 0.2 + 0.25 * y)],
        "flag": rng.random(n) < 0.2 + 0.3 * y,
    }
    return pd.DataFrame({f"{k} {i}": v for k, v in columns.items() for i in range(copies)}), y


def test_repeated_columns_give_their_number_and_shifted_priors_are_found(backend):
    model = MixedNB(backend=backend).fit(*table(10_000, 0)).calibrate(*table(10_000, 1))
    assert (model.temperature_, model.df_) == (pytest.approx(3, rel=0.06), None)
    shifted = table(20_000, 2, [0.7, 0.1, 0.2])[0]
    np.testing.assert_allclose(model.estimate_priors(shifted), [0.7, 0.1, 0.2], atol=0.03)


@pytest.mark.parametrize("alpha", [0, 1])
def test_only_the_posteriors_are_tempered(alpha, backend):
    (X, y), (rows, labels) = table(40, 0), table(300, 1)
    model = MixedNB(alpha=alpha, costs=COSTS, backend=backend).fit(X, y)
    joint = model.predict_joint_log_proba(rows)
    assert np.isinf(joint).any() == (alpha == 0)
    proba = softmax(joint / model.calibrate(rows, labels).temperature_, axis=1)
    assert model.temperature_ > 2
    np.testing.assert_array_equal(model.predict_joint_log_proba(rows), joint)
    np.testing.assert_allclose(model.predict_proba(rows), proba)
    np.testing.assert_allclose(model.predict_top_k(rows, 1)[1][:, 0], proba.max(axis=1))
    np.testing.assert_array_equal(model.predict(rows), (proba @ COSTS).argmin(axis=1))


def test_it_is_kept_and_stored(tmp_path):
    (X, y), path = table(300, 0), tmp_path / "mixed.model"
    model = MixedNB().fit(X, y).calibrate(*table(300, 1))
    temperature = model.temperature_
    model.partial_fit(X, y).merge(MixedNB().fit(X, y)).refit(priors="uniform").save(path)
    for other in pickle.loads(pickle.dumps(model)), gaussbayes.load_model(path):
        assert other.temperature_ == temperature
        np.testing.assert_array_equal(other.predict_proba(X), model.predict_proba(X))
        np.testing.assert_array_equal(other.estimate_priors(X), model.estimate_priors(X))
    assert model.fit(X, y).temperature_ == 1


def test_a_long_table_is_sampled_and_a_bad_cell_is_placed():
    X, y = table(300_000, 0, copies=2)
    frame = pl.from_pandas(X)
    model = MixedNB().fit(frame[:20_000], y[:20_000]).calibrate(frame, y)
    assert model.temperature_ == pytest.approx(2, rel=0.05)
    X.loc[250_000, "size 1"] = np.inf
    with pytest.raises(BadRowError, match=r"row 250000, column 1 \('size 1'\)"):
        model.calibrate(X, y, sample_weight=np.arange(len(y)) % 1000 == 0)
