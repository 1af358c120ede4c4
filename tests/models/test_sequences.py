"""Reading sequences, and what HMM and ProfileHMM both promise."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import cross_val_score

from djcore._kernels.threads import ThreadPool
from djcore.models import HMM, ProfileHMM
from djcore.sequences import encode

from ..helpers import numerical_gradient
from .test_hmm import strings

TRAINING = strings([3, 6, 4, 9, 0, 5, 6])
UNTIDY = ["acgu", "", "NNN", "AC*", "GARYT" * 4]
MODELS = {
    "hmm": HMM(3, alpha=1.0),
    "profile": ProfileHMM(alphabet="dna"),
    "profiles": ProfileHMM(n_components=2, alphabet="dna"),
    "sharing": ProfileHMM(n_components=2, alphabet="dna", sharing=0.5),
}


@pytest.fixture(params=MODELS)
def model(request):
    fitted = clone(MODELS[request.param]).set_params(random_state=0).fit(TRAINING)
    noise = np.random.default_rng(0).normal(size=len(fitted.parameters_))
    return fitted.with_parameters(fitted.parameters_ + noise / 2)


@pytest.mark.parametrize(
    "container",
    [
        list,
        tuple,
        iter,
        np.array,
        lambda X: np.array(X, "S"),
        lambda X: np.array(X, object)[:, None],
        lambda X: pd.Series(X, index=[7, 3], dtype="category"),
        lambda X: pd.DataFrame({"sequence": X}),
    ],
)
def test_encode_reads_any_container(container):
    assert_array_equal(encode(container(["acgU*", "TNrA"])), [[0, 1, 2, 3], [3, np.nan, np.nan, 0]])


def test_alphabets():
    assert_array_equal(encode(["UTa"], "RNA"), [[3, 3, 0]])
    assert_array_equal(encode(["AnYXBU*"], "protein"), [[0, 11, 19, np.nan, np.nan, np.nan]])
    assert_array_equal(encode(["aAB*"], "Aab*"), [[1, 0, 2, 3]])
    assert_array_equal(encode(["λ🎲Λ"], ["🎲", "λ"]), [[1, 0, 1]])
    assert encode(["", "*"]).shape == (2, 0)
    assert set("".join(HMM(alphabet="🎲λ").fit(["λ🎲"]).sample(50, random_state=0)[0])) == {*"λ🎲"}
    for bad in ("", "proteins and", 4, None, ["AC", "G"]):
        with pytest.raises(ValueError, match="alphabet must be"):
            encode(["A"], bad)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (["ACG", "", "AC-T"], ValueError, "Sequence 2 has '-' at position 2"),
        (["A", "\x1bC"], ValueError, r"Sequence 1 has '\\x1b' at position 0"),
        (["A*C"], ValueError, "position 1"),
        (["Aé"], ValueError, "'é' at position 1"),
        (["AC", "ACG"], ValueError, "sequence 1 has 3"),
        ("ACGT", TypeError, "not one string"),
        (["A", None], TypeError, "Sequence 1 must be a string"),
        (pd.Series(["A", np.nan]), TypeError, "Sequence 1 must be a string"),
        (np.zeros((2, 3)), ValueError, "one column"),
        ({"name": "ACGT"}, TypeError, "dict"),
        (sparse.eye(1), TypeError, "strings"),
        ([], ValueError, "no sequences"),
    ],
)
def test_bad_input_is_named(X, error, message):
    with pytest.raises(error, match=message):
        encode(X)


def test_scores_are_the_gradient(model, isa, pool):
    expected = numerical_gradient(
        lambda theta: model.with_parameters(theta).score_samples(UNTIDY), model.parameters_
    )
    assert_allclose(model._score_rows(UNTIDY, whitened=False), expected.T, atol=1e-8)


def test_scores_have_mean_zero_and_counts_their_expected_size(model, pool):
    X, _ = model.sample(10_000, random_state=0)
    U = model._score_rows(X, whitened=False)
    assert (np.abs(U.mean(axis=0)) <= 4.5 * U.std(axis=0) / 100 + 1e-12).all()
    density = model._density()
    counts = density.row_counts(model._reader().read(X))
    expected = density.expected_counts
    assert (np.abs(counts.mean(axis=0) - expected) <= 4.5 * counts.std(axis=0) / 100 + 1e-12).all()
    assert_allclose(model._score_rows(X[:9], whitened=True), U[:9] / np.sqrt(expected))
    # Hiding the path can only lose information.
    assert (U.var(axis=0) <= 1.2 * model._information_diagonal() + 1e-12).all()


def test_information_is_exact_when_letters_show_their_states(pool):
    model = HMM(4, random_state=0).fit(TRAINING)
    moves = np.random.default_rng(0).normal(size=20) / 2
    model = model.with_parameters(np.append(moves, 50 * np.eye(4)))
    U = model._score_rows(model.sample(60_000, random_state=0)[0], whitened=False)
    assert_allclose(U.var(axis=0), model._information_diagonal(), rtol=0.06, atol=1e-12)


def test_a_row_depends_on_no_other_row_or_thread(model):
    X = strings(np.random.default_rng(0).integers(0, 60, 1500))
    results = []
    for n_jobs in (1, 3):
        with ThreadPool(n_jobs):
            U = model._score_rows(X, whitened=True)
            assert_array_equal(U[[5]], model._score_rows([X[5]], whitened=True))
        results.append((U, clone(model).set_params(n_jobs=n_jobs, tol=1e9).fit(X)))
    assert_array_equal(results[0][0], results[1][0])
    assert_array_equal(results[0][1].parameters_, results[1][1].parameters_)


def test_extreme_parameters_give_finite_results(model, pool):
    wild = model.with_parameters(1e4 * model.parameters_)
    assert np.isfinite(wild.score_samples(UNTIDY)).all()
    assert np.isfinite(wild._score_rows(UNTIDY, whitened=True) ** 2).all()
    assert np.isfinite(wild._information_diagonal()).all()
    assert np.isfinite(clone(model).set_params(alpha=0).fit(["AAA", "N"]).parameters_).all()


def test_an_ambiguity_letter_is_summed_over(model):
    scores = model.score_samples([f"GA{letter}T" for letter in "NACGT"])
    assert_allclose(scores[0], np.logaddexp.reduce(scores[1:]))


def test_em_climbs_and_weights_count_as_copies(model):
    weights = np.array([2, 0, 1, 3, 1, 1, 2])
    model.set_params(warm_start=True, tol=1e-4)
    copied = model.with_parameters(model.parameters_).fit(np.repeat(TRAINING, weights))
    model.fit(TRAINING, sample_weight=weights)
    assert model.n_iter_ > 3 and (np.diff(model.history_) <= 1e-9).all()
    assert_allclose(model.parameters_, copied.parameters_)
    assert_allclose(model._information_diagonal(), copied._information_diagonal())


def test_errors_leave_a_fitted_model_as_it_was(model):
    before, settings = model.score_samples(UNTIDY), model.get_params()
    for name, value in dict(alphabet="AC", alpha=-1, tol=-1, max_iter=0, n_init=0).items():
        with pytest.raises(ValueError, match=name):
            model.set_params(**settings | {name: value}).fit(TRAINING)
        assert_array_equal(model.score_samples(UNTIDY), before)
    with pytest.raises(ValueError, match="empty"):
        model.set_params(**settings).fit(["", "*"])
    for theta in (model.parameters_[1:], model.parameters_ + np.inf):
        with pytest.raises(ValueError, match="theta"):
            model.with_parameters(theta)


def test_works_as_an_estimator(model, capsys):
    assert pickle.loads(pickle.dumps(model)).score(UNTIDY) == model.score_samples(UNTIDY).mean()
    assert np.isfinite(cross_val_score(model, TRAINING, cv=2)).all()
    with pytest.warns(ConvergenceWarning):
        assert not clone(model).set_params(max_iter=1, verbose=1).fit(TRAINING).converged_
    assert "loss=" in capsys.readouterr().err
    for method, argument in (("score_samples", UNTIDY), ("viterbi", UNTIDY), ("sample", 1)):
        with pytest.raises(NotFittedError):
            getattr(clone(model), method)(argument)
