import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

from djcore import (
    HMM,
    FisherKernelClassifier,
    JointDensityClassifier,
    KernelLogisticRegression,
    Mixture,
    ProfileHMM,
    fisher_kernel,
)
from djcore.fisher import _base_classifier

from ..helpers import assert_probabilities, blanked, corpus
from ..models.test_hmm import strings
from ..models.test_profile import relatives


@pytest.mark.slow
@parametrize_with_checks(
    [
        FisherKernelClassifier(Mixture("gaussian", random_state=0), kernel=k)
        for k in ("linear", "rbf")
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("max_weights", [0, 1 << 23])
@pytest.mark.parametrize("normalize", [False, True])
def test_it_is_logistic_regression_on_the_kernel(kernel, max_weights, normalize, monkeypatch):
    monkeypatch.setattr(_base_classifier, "_MAX_PRIMAL_WEIGHTS", max_weights)
    X, y = corpus()
    density = Mixture(n_components=2, random_state=0)
    model = FisherKernelClassifier(density, kernel=kernel, normalize=normalize, tol=1e-12)
    model.fit(X[:80], y[:80])
    K = fisher_kernel(model.models_[0], X)
    K = model.gamma_ * (K / np.sqrt(np.outer(K.diagonal(), K.diagonal())) if normalize else K)
    distances = K.diagonal()[:, None] + K.diagonal() - 2 * K
    K = {"linear": K, "poly": (1 + K) ** 2, "rbf": np.exp(-distances)}[kernel]
    given = KernelLogisticRegression("precomputed", fit_intercept=True).fit(K[:80, :80], y[:80])
    P = model.predict_proba(X[80:])
    assert_allclose(P, given.predict_proba(K[80:, :80]), atol=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X[80:]), P)


def test_gaps_outliers_and_the_top_kernel():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = blanked(rng.normal(size=(300, 5)) + 1.5 * y[:, None], 0.2)
    X[-1] = 1000
    for model in (
        FisherKernelClassifier(Mixture("gaussian"), fit_on="each", kernel="poly"),
        FisherKernelClassifier(JointDensityClassifier("gaussian"), target="log_odds"),
    ):
        assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.85
        assert_probabilities(model.predict_proba(X), 2)


def test_sequences_of_any_length():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = [
        "".join(rng.choice(["AC", "GT"] if label else ["AG", "CT"], rng.integers(5, 30)))
        for label in y
    ]
    model = FisherKernelClassifier(HMM(4, random_state=0), fit_on=1, kernel="rbf")
    assert model.fit(X[:80], y[:80]).score(X[80:], y[80:]) > 0.9
    assert_probabilities(model.predict_proba(["", "n"]), 2)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("names", [(0, 1), ("other", "family")])
def test_a_profiles_log_odds_join_the_decision(kernel, names):
    rng = np.random.default_rng(0)
    X = np.array(relatives(strings([30], 1)[0], 30, rng) + strings(rng.integers(20, 40, 90)))
    kin = np.arange(120) < 30
    y, profile = np.array(names)[kin.astype(int)], ProfileHMM(alphabet="dna", random_state=0)
    model, alone = (
        FisherKernelClassifier(
            profile, fit_on=names[1], kernel=kernel, odds_weight=w, C=C, tol=1e-12
        )
        for w, C in (("auto", 1), (0, 10))
    )
    scores, odds = alone.fit(X, y).decision_function(X), alone.models_[0].log_odds(X)
    sign = 1 if alone.classes_[1] == names[1] else -1
    expected = scores / scores[~kin].std() + sign * 0.75 * odds / odds[~kin].std()
    decision, P = model.fit(X, y).decision_function(X), model.predict_proba(X)
    assert_allclose(np.corrcoef(decision, expected)[0, 1], 1, atol=1e-8)
    assert_allclose(np.log(P[:, 1] / P[:, 0]), decision)
    assert_allclose(P[:, 1].mean(), (y == model.classes_[1]).mean(), atol=0.01)
    assert_allclose(pickle.loads(pickle.dumps(model)).decision_function(X[:3]), decision[:3])
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    with pytest.raises(ValueError, match="odds_weight needs"):
        model.set_params(fit_on="each", odds_weight=1).fit(X, y)


def test_low_rank_says_so():
    X, y = corpus(n_rows=600, length=80)
    with pytest.warns(UserWarning, match="past memory=1 MiB"):
        model = FisherKernelClassifier(Mixture(), kernel="poly", memory=1).fit(X, y)
    assert model.rank_ < 100 and model.score(X, y) > 0.85


def test_an_error_leaves_the_fit():
    X, y = corpus()
    model = FisherKernelClassifier(Mixture()).fit(X, y)
    before = model.predict_proba(X)
    for bad in ((-X, y), (X, y[1:]), (X[:, :5], 0 * y)):
        with pytest.raises(ValueError):
            model.fit(*bad)
        assert_array_equal(model.predict_proba(X), before)


def harm_of_an_outlier(kernel, size, seed=0):
    y = np.arange(200) % 2
    X = np.random.default_rng(seed).normal(size=(200, 4)) + y[:, None]
    model = FisherKernelClassifier(Mixture("gaussian"), fit_on=1, kernel=kernel)
    clean = model.fit(X, y).score(X, y)
    return clean - model.fit(np.vstack([X, [size] * 4]), np.r_[y, 0]).score(X, y)


@pytest.mark.parametrize(("kernel", "size"), [("linear", 1e3), ("poly", 1e2), ("rbf", 1e3)])
def test_an_outlier_in_training(kernel, size):
    assert harm_of_an_outlier(kernel, size) < 0.04


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("size", [1e3, 1e4])
@pytest.mark.parametrize("seed", range(6))
def test_an_outlier_past_the_kernels_precision(size, seed):
    """Its kernel entry is 1e22 or more. Whether the solver can prove the optimum is luck."""
    assert harm_of_an_outlier("poly", size, seed) < 0.04


def test_unlabelled_rows_are_no_class():
    X, y = corpus()
    model = FisherKernelClassifier(JointDensityClassifier(unlabeled=-1))
    model.fit(X, np.where(np.arange(120) < 30, -1, y))
    assert model.classes_.tolist() == [0, 1, 2] and not model.dual_coef_[:, :30].any()


def test_errors_name_the_cause():
    X, y = ["ACGT"] * 6 + ["AC-T", "ACGT"], [1, 0] * 4
    with pytest.raises(ValueError, match="equence 6"):
        FisherKernelClassifier(HMM(), fit_on=1).fit(X, y)
    frozen = FrozenEstimator(HMM(1).fit(X[:6]))
    for fit_on in ("each", "junk"):
        with pytest.raises(ValueError, match="fit_on"):
            FisherKernelClassifier(frozen, fit_on=fit_on).fit(X[:6], y[:6])
