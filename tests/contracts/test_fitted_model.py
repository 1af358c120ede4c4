"""What the `FittedModel` of every estimator must do, from a fit and from a file."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from djcore import Predictor, save
from djcore._inference import FittedModel, MultiLabelModel

from ..saved import fitted

DENSITIES = ["multinomial", "bernoulli", "tied", "table", "text", "tuned", "sparse", "sparse-log"]
CLASSIFIERS = [*DENSITIES, "loglinear", "merged"]
MULTI_LABEL = ["labels", "labels-compact", "labels-table"]
KERNELS = ["fisher-linear", "fisher-profile", "kernel-dense", "kernel-sparse"]
estimator_and_rows = functools.cache(fitted)


@pytest.fixture(params=["fit", "file"])
def models(request, name, tmp_path):
    estimator, X = estimator_and_rows(name)
    if request.param == "fit":
        return estimator, estimator._fitted, X
    save(estimator, tmp_path / "model")
    return estimator, Predictor(tmp_path / "model")._stored, X


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifiers_answers_agree(models):
    estimator, model, X = models
    P, decisions = model.predict_proba(X), model.decision_function(X)
    assert type(model) is FittedModel
    assert_array_equal(P, estimator.predict_proba(X))
    assert_array_equal(model.predict(X), estimator.classes_[P.argmax(axis=1)])
    assert_allclose(model.predict_log_proba(X), np.log(P), atol=1e-12)
    scores = np.c_[np.zeros(len(P)), decisions] if P.shape[1] == 2 else decisions
    assert_allclose(softmax(scores, axis=1), P)
    assert_array_equal(model.predict_proba(X[2:3], 1), P[2:3])


@pytest.mark.parametrize("name", DENSITIES)
def test_a_density_gives_the_probabilities_before_calibration(models):
    _, model, X = models
    joint = model.predict_joint_log_proba(X)
    assert_allclose(logsumexp(joint, axis=1), model.score_samples(X))
    assert_allclose(softmax(model.calibration.apply(joint), axis=1), model.predict_proba(X))
    by_class = np.add.reduceat(model.component_proba(X), model.component_offsets[:-1], axis=1)
    assert_allclose(by_class, softmax(joint, axis=1))


@pytest.mark.parametrize("name", MULTI_LABEL)
def test_the_answers_for_several_labels_agree(models):
    estimator, model, X = models
    P, decisions = model.predict_proba(X), model.decision_function(X)
    assert type(model) is MultiLabelModel and ((P > 0) & (P < 1)).all()
    assert_array_equal(P, estimator.predict_proba(X))
    assert_array_equal(model.predict(X), estimator.thresholds_ <= P)
    assert (np.diff(P.ravel()[np.argsort(decisions, axis=None)]) >= 0).all()
    assert_array_equal(model.predict_proba(X[2:3], 1), P[2:3])


@pytest.mark.parametrize("name", CLASSIFIERS + MULTI_LABEL + KERNELS)
def test_predict_top_gives_the_largest_probabilities(name):
    estimator, X = estimator_and_rows(name)
    P = estimator.predict_proba(X)
    for k in (1, 2, 500):
        labels, found = estimator.predict_top(X, k)
        best = np.argsort(-P, axis=1, kind="stable")[:, :k]
        assert_array_equal(labels, estimator.classes_[best])
        assert_allclose(found, np.take_along_axis(P, best, axis=1), rtol=1e-12)
    for k in (0, -1, 1.5, None):
        with pytest.raises(ValueError, match="k must be"):
            estimator.predict_top(X, k)


@pytest.mark.parametrize("name", ["mixture"])
def test_without_classes_it_predicts_components(models):
    estimator, model, X = models
    assert_array_equal(model.predict_proba(X), estimator.component_proba(X))
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
