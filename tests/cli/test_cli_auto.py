from cli_support import FEATURES, flowers, saved, succeed
from numpy.testing import assert_allclose

import gaussbayes

TARGET = ["--target", "kind", "--ignore", "id"]


def test_auto_saves_the_model_that_the_search_chooses_and_shows_its_progress(tmp_path):
    frame, path = flowers(), tmp_path / "auto.model"
    fit = ["fit", saved(frame, tmp_path / "data.csv"), *TARGET, "--model", "auto", "-o", path]
    outcome = succeed(*fit, "--set", "priors=[0.2,0.3,0.5]", "--set", "cv=3")
    X, model = frame[FEATURES], gaussbayes.load(path)
    search = gaussbayes.GaussianBayesClassifierCV(cv=3, priors=[0.2, 0.3, 0.5])
    assert search.fit(X, frame["kind"]).best_params_.items() <= model.get_params().items()
    assert_allclose(model.predict_proba(X), search.predict_proba(X), atol=1e-6)
    assert "Fold 3 of 3" in outcome.err
    assert f"Chose and calibrated {type(model).__name__}(" in outcome.err
    results = search.cv_results_
    accuracy = results["mean_test_score"][list(results["outcome"]).index("chosen")]
    assert f"Cross-validated accuracy: {accuracy:.4f}" in outcome.err
    assert "Fold" not in succeed(*fit, "--set", "verbose=false", "--set", "n_components=1").err
