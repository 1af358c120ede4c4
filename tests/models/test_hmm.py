"""The dense HMM against enumeration of paths and against hmmlearn."""

import itertools

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM, GaussianHMM, MultinomialHMM
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from djcore._kernels import hmm
from djcore.models import HMM


def peer(n_states, seed=0, **settings):
    rng = np.random.default_rng(seed)
    model = CategoricalHMM(n_states, n_features=4, init_params="", **settings)
    model.startprob_ = rng.dirichlet(np.ones(n_states))
    model.transmat_ = rng.dirichlet(np.ones(n_states), n_states)
    model.emissionprob_ = rng.dirichlet(np.ones(4), n_states)
    return model


def strings(lengths, seed=0):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list("ACGT"), n)) for n in lengths]


def column(X):
    return np.array(["ACGT".index(letter) for letter in "".join(X)])[:, None]


@pytest.mark.parametrize("x", ["G", "AC", "GATTACA", "ANNT", "N"])
def test_agrees_with_every_path_written_out(x, isa):
    model = HMM.from_hmmlearn(source := peer(3))
    emit = dict(zip("ACGT", source.emissionprob_.T, strict=True), N=np.ones(3))
    paths = np.array(list(itertools.product(range(3), repeat=len(x))))
    p = source.startprob_[paths[:, 0]] * source.transmat_[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    p *= np.prod([emit[letter][paths[:, t]] for t, letter in enumerate(x)], axis=0)
    assert_allclose(model.score_samples([x]), np.log(p.sum()), atol=1e-13)
    found, log_probs = model.viterbi([x])
    assert_array_equal(found[0], paths[p.argmax()])
    assert_allclose(log_probs, np.log(p.max()))
    assert_allclose(model.state_proba([x])[0], np.tensordot(p, np.eye(3)[paths], 1) / p.sum())


@pytest.mark.parametrize("n_states", [1, 2, 5, 8, 11, 16, 23, 32, 61, 75])
@pytest.mark.parametrize("block_bytes", [0, hmm.BLOCK_BYTES])
def test_a_step_agrees_with_hmmlearn(n_states, block_bytes, isa, monkeypatch):
    monkeypatch.setattr(hmm, "BLOCK_BYTES", block_bytes)
    priors = dict.fromkeys(["startprob_prior", "transmat_prior", "emissionprob_prior"], 1.5)
    source = peer(n_states, n_iter=1, implementation="scaling", **priors)
    lengths = [1, 2, 32, 33, 64, 400, 7]
    X, model = strings(lengths), HMM.from_hmmlearn(source)
    assert_allclose(model.score_samples(X), [source.score(column([x])) for x in X], rtol=1e-12)
    assert_allclose(np.vstack(model.state_proba(X)), source.predict_proba(column(X), lengths))
    assert_allclose(model.viterbi(X)[1].sum(), source.decode(column(X), lengths)[0])
    with pytest.warns(ConvergenceWarning):
        model.set_params(warm_start=True, max_iter=1, alpha=0.5).fit(X)
    source.fit(column(X), lengths)
    assert_allclose(model.start_, source.startprob_, rtol=1e-10)
    assert_allclose(model.transitions_, source.transmat_, rtol=1e-10)
    assert_allclose(model.emissions_, source.emissionprob_, rtol=1e-10)


def test_a_million_letters(pool):
    model = HMM.from_hmmlearn(source := peer(3, implementation="scaling"))
    X, _ = model.sample(length=10**6, random_state=0)
    assert_allclose(model.score_samples(X), source.score(column(X)), rtol=1e-10)
    assert_allclose(model.viterbi(X)[1], source.decode(column(X))[0], rtol=1e-10)
    direction = np.random.default_rng(0).normal(size=len(model.parameters_))
    up, down = (model.with_parameters(model.parameters_ + h * direction) for h in (1e-5, -1e-5))
    slope = (up.score_samples(X) - down.score_samples(X)) / 2e-5
    assert_allclose(model._score_rows(X, whitened=False) @ direction, slope, rtol=1e-5)


def test_zeros_give_finite_results(isa, pool):
    source = peer(3)
    source.startprob_ = np.array([1.0, 0, 0])
    source.transmat_ = np.array([[0.9, 0.1, 0], [0, 1, 0], [0, 0, 1]])
    source.emissionprob_ = np.array([[0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0], [0.25] * 4])
    model, X = HMM.from_hmmlearn(source), ["ACACGGC", "T" * 500, "G" * 900 + "A" * 900]
    scores = model.score_samples(X)
    assert_allclose(scores[0], source.score(column(X[:1])))
    assert (scores[1:] < -230).all() and np.isfinite(scores).all()
    assert np.isfinite(model._score_rows(X, whitened=True) ** 2).all()


def test_recovers_the_model_that_made_the_data():
    source = peer(2)
    source.transmat_ = np.array([[0.95, 0.05], [0.1, 0.9]])
    source.emissionprob_ = np.array([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]])
    X, paths = HMM.from_hmmlearn(source, length=300).sample(200, random_state=0)
    model = HMM(2, random_state=0).fit(X)
    order = np.argsort(model.emissions_[:, 1])
    assert_allclose(model.emissions_[order], source.emissionprob_, atol=0.015)
    assert_allclose(model.transitions_[order][:, order], source.transmat_, atol=0.015)
    assert np.mean(np.array(model.viterbi(X)[0]) == order[np.array(paths)]) > 0.85


def test_refuses_other_models():
    for other in (GaussianHMM(), MultinomialHMM(), "model"):
        with pytest.raises(TypeError, match="CategoricalHMM"):
            HMM.from_hmmlearn(other)
    with pytest.raises(ValueError, match="not fitted"):
        HMM.from_hmmlearn(CategoricalHMM())
    with pytest.raises(ValueError, match="4 symbols"):
        HMM.from_hmmlearn(peer(2), "protein")
    broken = peer(2)
    broken.transmat_[0] = 0
    with pytest.raises(ValueError, match="transmat_"):
        HMM.from_hmmlearn(broken)
