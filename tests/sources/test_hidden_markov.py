"""The `HiddenMarkov` source against hmmlearn, `HMM`, enumeration and finite differences."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import CategoricalHMM
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import djcore
from djcore import (
    HMM,
    FisherKernelClassifier,
    JointDensityClassifier,
    JointDensityClassifierCV,
    Mixture,
    MultiLabelClassifier,
    fisher_kernel,
    fisher_scores,
    plot,
)
from djcore._data import Targets
from djcore._errors import RowError
from djcore.sources import Categorical, Gaussian, HiddenMarkov, Text

from ..commands import run
from ..helpers import build, check_gradient, numerical_gradient
from ..models.test_hmm import column, strings

STICKY = np.array([[0.9, 0.1], [0.1, 0.9]])
EMISSIONS = np.array([[0.45, 0.05, 0.05, 0.45], [0.05, 0.45, 0.45, 0.05]])


def peer(start, transitions, emissions, **settings):
    model = CategoricalHMM(len(start), n_features=4, init_params="", **settings)
    model.startprob_, model.transmat_, model.emissionprob_ = start, transitions, emissions
    return model


def peer_of(source, k, **settings):
    return peer(source.start_[k], source.transitions_[k], source.emissions_[k], **settings)


def reads(n=30, seed=0, length=40, chains=(STICKY, STICKY[::-1])):
    """The classes have the same letters; one stays in its states, and the other alternates."""
    X = []
    for k, transitions in enumerate(chains):
        truth = HMM.from_hmmlearn(peer(np.full(2, 0.5), transitions, EMISSIONS))
        drawn = truth.sample(n, length=length, random_state=2 * seed + k)[0]
        X += [x[: length - i % 7] for i, x in enumerate(drawn)]
    return X, np.repeat([0, 1], n)


def table(n=30, seed=0):
    (X, y), rng = reads(n, seed), np.random.default_rng(seed)
    colour = np.array(["red", "blue"])[y ^ (rng.random(2 * n) < 0.3)]
    frame = pd.DataFrame({"size": rng.normal(size=2 * n) + y, "read": X, "colour": colour})
    frame.loc[::6, "read"] = None
    return frame, y


def classifier(sources=None, **settings):
    return JointDensityClassifier(sources or HiddenMarkov(), random_state=0, **settings)


@pytest.fixture(scope="module")
def model():
    return classifier().fit(*reads())


@pytest.fixture(scope="module")
def beside():
    return classifier([Gaussian("size"), HiddenMarkov("read"), Categorical("colour")]).fit(*table())


@pytest.mark.parametrize(("g", "C", "alpha"), [(0, np.inf, 0), (0.3, 0.5, 0.7)])
def test_gradient_agrees_with_finite_differences(g, C, alpha, pool):
    X = [*strings([1, 2, 9, 40, 5, 6, 7]), "", None, "ANNT"]
    y, weights = np.array([0, 1, 0, 1, -1, 0, 1, 0, 1, 0]), np.linspace(0.5, 2, 10)
    targets = Targets(y, weights, np.array([0, 2, 3]))
    check_gradient(build([HiddenMarkov()], X, targets, g, C, alpha, cuts=[4]))


def test_shards_and_rows_taken_from_them_add_up(pool):
    X, y = reads(8)
    targets = Targets(y, np.linspace(0.5, 2, 16), np.arange(3))
    whole, cut = (build([HiddenMarkov()], X, targets, 0.1, 1, 1, cuts) for cuts in ([], [3, 11]))
    theta = np.random.default_rng(0).normal(size=whole.size)
    found = []
    for objective in (whole, cut, whole._cut(5)):
        found.append(np.append(objective(theta, out := np.empty_like(theta)).value, out))
    assert_allclose(found[1:], [found[0]] * 2, rtol=1e-9, atol=1e-9)


def test_generative_training_is_baum_welch_for_each_class():
    X, y = reads()
    settings = {"generative_weight": 1, "C": np.inf, "alpha": 0.5, "tol": 0, "warm_start": True}
    model = classifier(HiddenMarkov(n_states=3), max_iter=1, **settings)
    with pytest.warns(ConvergenceWarning):
        before = model.fit(X, y).sources_[0]
        after = model.set_params(max_iter=7).fit(X, y).sources_[0]
    priors = dict.fromkeys(["startprob_prior", "transmat_prior", "emissionprob_prior"], 1.5)
    for k in (0, 1):
        own = [x for x, label in zip(X, y, strict=True) if label == k]
        theirs = peer_of(before, k, n_iter=7, tol=-np.inf, **priors)
        theirs.fit(column(own), list(map(len, own)))
        assert_allclose(after.start_[k], theirs.startprob_, rtol=1e-8)
        assert_allclose(after.transitions_[k], theirs.transmat_, rtol=1e-8)
        assert_allclose(after.emissions_[k], theirs.emissionprob_, rtol=1e-8)
        joint = model.predict_joint_log_proba(own[:5])[:, k]
        assert_allclose(joint, [np.log(0.5) + theirs.score(column([x])) for x in own[:5]])


def test_generative_training_finds_the_true_models_and_those_of_hmm():
    """Both chains are sticky: from a sticky start, Baum-Welch misses one that alternates."""
    chains = STICKY, np.array([[0.75, 0.25], [0.25, 0.75]])
    X, y = reads(60, length=200, chains=chains)
    model = classifier(generative_weight=1, C=np.inf, alpha=0.1).fit(X, y)
    for k, truth in enumerate(chains):
        own = X[60 * k : 60 * k + 60]
        found = model.predict_joint_log_proba(own)[:, k].mean() - np.log(0.5)
        assert found > HMM(random_state=0).fit(own).score(own) - 0.02
        assert_allclose(model.sources_[0].transitions_[k], truth, atol=0.03)
    assert_allclose(model.sources_[0].mean_, 0.25, atol=0.02)


def test_the_default_tells_classes_with_the_same_letters_apart(model):
    X, y = reads(100, seed=1)
    assert model.converged_ and model.score(X, y) > 0.95
    generative = classifier(generative_weight=1, C=np.inf).fit(*reads())
    assert generative.score(X, y) > 0.95


def test_the_density_sums_to_one_and_unknown_letters_are_summed_over(model):
    every = ["".join(x) for x in itertools.product("ACGT", repeat=4)]
    joint = np.exp(model.predict_joint_log_proba(every))
    assert_allclose(joint.sum(axis=0), model.weights_)
    matches = [x[0] + x[3] == "GA" for x in every]
    assert_allclose(np.exp(model.predict_joint_log_proba(["gnna"]))[0], joint[matches].sum(axis=0))
    assert_allclose(model.predict_proba(["", None, "NN"]), [model.weights_] * 3)


def test_weights_are_copies_in_any_order_and_threads_change_no_bit():
    (X, y), weights = reads(10), np.arange(20) % 3
    rows = np.repeat(np.arange(20), weights)[::-1]
    weighted = classifier(tol=1e-8, n_jobs=1).fit(X, y, weights)
    copied = clone(weighted).fit([X[k] for k in rows], y[rows])
    assert_allclose(weighted.predict_proba(X), copied.predict_proba(X), atol=2e-3)
    threaded = clone(weighted).set_params(n_jobs=3).fit(X, y, weights)
    assert_array_equal(weighted.predict_proba(X), threaded.predict_proba(X))


def test_a_missing_cell_leaves_the_other_columns_to_decide(beside):
    X = table(6, seed=1)[0]
    gaussian, hmm, _ = beside.sources_
    with_read, without = (beside.predict_joint_log_proba(Z) for Z in (X, X.assign(read=None)))
    for k in (0, 1):
        own = [peer_of(hmm, k).score(column([x])) if isinstance(x, str) else 0 for x in X.read]
        assert_allclose(with_read[:, k] - without[:, k], own, atol=1e-9)
    filled = beside.impute(X.assign(size=np.nan))
    assert_allclose(
        filled["size"], beside.component_proba(X.assign(size=np.nan)) @ gaussian.mean_[:, 0]
    )
    assert filled.read.equals(X.read)


def test_a_column_with_no_sequence_changes_nothing():
    X, y = table()
    X["read"] = None
    both = classifier([Gaussian("size"), HiddenMarkov("read")], tol=1e-8).fit(X, y)
    alone = classifier(Gaussian("size"), tol=1e-8, generative_weight=both.generative_weight_)
    alone.set_params(C=both.sources_[0].C_).fit(X, y)
    assert_allclose(both.predict_proba(X), alone.predict_proba(X), atol=1e-3)
    assert set(both.sample(3)[0].read) == {""} and np.isfinite(both.sources_[1].mean_).all()


def test_explain_adds_up(model, beside):
    X = table(6, seed=1)[0]
    for fitted, rows in ((model, X.read.tolist()), (beside, X)):
        shares, baseline, *_ = fitted.explain(rows)
        assert_allclose(shares.sum(axis=1) + baseline, abs(fitted.decision_function(rows)))
    assert not shares.read[X.read.isna()].any() and shares.read.dropna().abs().max() > 1
    assert set(beside.top_features()[0]) == set(X.columns)


def test_beside_a_text():
    X, y = table()
    model = classifier([HiddenMarkov("read"), Text("colour")]).fit(X, y)
    why = model.explain(X)
    assert why.names.tolist() == ["read", "blue", "red"] and model.score(X, y) > 0.9
    assert_allclose(why.shares.sum(axis=1) + why.baseline, abs(model.decision_function(X)))


def test_samples_follow_the_model_and_the_training_lengths(model, beside):
    X, y = model.sample(30_000, random_state=0)
    assert set(map(len, X)) == set(range(34, 41))
    for k in (0, 1):
        starts = pd.Series([x[:2] for x, label in zip(X, y, strict=True) if label == k])
        found = starts.value_counts(normalize=True)
        expected = np.exp(model.predict_joint_log_proba(list(found.index))[:, k])
        assert_allclose(found, expected / model.weights_[k], atol=0.03)
    frame = beside.sample(50)[0]
    assert list(frame) == ["size", "read", "colour"] and frame.read.str.len().min() >= 34


def test_novelty_is_by_the_letter(model):
    usual = model.novelty_score(reads(5, seed=1)[0] + reads(5, seed=1, length=400)[0])
    assert np.ptp(usual) < 0.1 and model.novelty_score(strings([40] * 10)).mean() > usual.mean()
    assert_array_equal(model.novelty_score([None, "NN"]), 1)


def test_a_mixture_finds_the_classes():
    X, y = reads()
    mixture = Mixture(HiddenMarkov(), n_components=2, random_state=0).fit(X)
    assert adjusted_rand_score(y, mixture.predict(X)) > 0.9
    assert (np.diff(mixture.history_) < 1e-9).all()
    assert mixture.aic(X) == pytest.approx(-2 * mixture.score_samples(X).sum() + 2 * 19)


@pytest.mark.slow
def test_fisher_scores_agree_with_finite_differences(beside):
    X = table(2, seed=1)[0]
    for target, method in (("density", "score_samples"), ("log_odds", "decision_function")):
        expected = numerical_gradient(
            lambda theta, method=method: getattr(beside.with_parameters(theta), method)(X),
            beside.parameters_,
        )
        assert_allclose(fisher_scores(beside, X, target=target).toarray(), expected.T, atol=1e-6)


@pytest.mark.parametrize("information", ["complete", "diagonal"])
def test_one_component_has_the_kernel_of_an_hmm(information):
    X = reads(5)[0]
    mixture = Mixture(HiddenMarkov()).fit(X)
    hmm = HMM(random_state=0, tol=1).fit(X).with_parameters(mixture.parameters_[:-1])
    assert_allclose(mixture.score_samples(X), hmm.score_samples(X))
    assert_allclose(*(fisher_kernel(m, X, information=information) for m in (mixture, hmm)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        JointDensityClassifierCV(HiddenMarkov(), cv=2, n_components=1, alpha=1, random_state=0),
        classifier(n_components={0: 2}),
        classifier(solver="native", margin=1.0, missing="bound"),
        classifier(unlabeled=-1),
        FisherKernelClassifier(Mixture(HiddenMarkov(), n_components=2, random_state=0)),
    ],
)
def test_other_estimators_fit_save_and_pickle(estimator, tmp_path):
    X, y = reads()
    y = np.where(np.arange(60) % 2, y, getattr(estimator, "unlabeled", None) or y)
    model, (X, y) = clone(estimator).fit(X, y), reads(50, seed=1)
    assert model.score(X, y) > 0.9
    djcore.save(model, tmp_path / "model.djcore")
    for other in (djcore.load(tmp_path / "model.djcore"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(other.predict_proba(X), model.predict_proba(X))


@pytest.mark.slow
def test_the_command_line_and_the_report_take_a_saved_model(model, beside, tmp_path):
    X, y = table(5, seed=1)
    djcore.save(beside, tmp_path / "table.djcore")
    X.to_csv(tmp_path / "rows.csv", index=False)
    found = run("predict", tmp_path / "table.djcore", tmp_path / "rows.csv").stdout.split()
    assert found[-10:] == list(map(str, beside.predict(X)))
    X, y = reads(5, seed=1)
    djcore.save(model, tmp_path / "reads.djcore")
    (tmp_path / "rows.fasta").write_text("".join(f">s{k}\n{x}\n" for k, x in enumerate(X)))
    found = run("predict", tmp_path / "reads.djcore", tmp_path / "rows.fasta").stdout.split()
    assert [line[-1] for line in found[-10:]] == list(map(str, model.predict(X)))
    assert X[0][:20] in plot.report(model, X, 1 - y)


def test_errors_name_the_cause(model):
    X, y = table(6)
    with pytest.raises(ValueError, match=r"one column of strings.*selects 3"):
        classifier().fit(X, y)
    with pytest.raises(RowError, match="Expected text: column 'size'"):
        classifier(HiddenMarkov("size")).fit(X, y)
    X.loc[7, "read"] = "ACG-T"
    with pytest.raises(RowError, match=r"row 7 of column 'read'.* '-' at position 3"):
        classifier(HiddenMarkov("read")).fit(X, y, np.arange(12) > 1)
    with pytest.raises(ValueError, match="not in the alphabet 'dna'"):
        model.predict(["MKQ"])
    for settings in ({"n_states": 0}, {"n_states": 5000}, {"alphabet": "AA"}):
        with pytest.raises(ValueError, match=next(iter(settings))):
            classifier(HiddenMarkov(**settings)).fit(*reads(3))
    with pytest.raises(ValueError, match="does not take sources with no Multinomial"):
        classifier(loss="squared_hinge").fit(*reads(3))
    with pytest.raises(ValueError, match="hidden states"):
        MultiLabelClassifier(HiddenMarkov()).fit(reads(3)[0], np.eye(6, dtype=int))
