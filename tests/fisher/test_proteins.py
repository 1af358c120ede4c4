"""The classifier's features for protein profiles, against finite differences of each profile."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import djcore
from djcore import FisherKernelClassifier, ProfileHMM
from djcore._families.amino_acids import amino_acid_frequencies, substitution_odds
from djcore.fisher._proteins import ProteinMap

from ..helpers import numerical_gradient

X = ["MKV", "MKIL", "LRVL", "MRI", "GGDE", "PXw*", "", "XX", "DEEDGSA"]
Y = [1, 1, 1, 1, 0, 0, 0, 0, 0]


def profiles():
    return ProfileHMM(n_components=2, tol=1e9, random_state=0)


def test_the_kernel_is_the_documented_one(pool):
    model, background = profiles().fit(X[:4]), amino_acid_frequencies()

    def each(theta):
        moved = model.with_parameters(theta)
        mixed = moved.score_samples(X)
        return mixed + np.log(moved.component_proba(X) / moved.weights_).sum(axis=1) + mixed

    U = numerical_gradient(each, model.parameters_).T
    U /= np.sqrt(model._density().expected_counts * 2)  # Each profile's weight is a half.
    root = np.sqrt(background)
    values, vectors = np.linalg.eigh((substitution_odds() - 1) * np.outer(root, root))
    alike = vectors[:, 10:] * values[10:] / values.mean() @ vectors[:, 10:].T
    K = np.zeros((len(X), len(X)))
    for span, length in zip(model._density()._spans, model.lengths_, strict=True):
        matches, moves = np.split(U[:, span], [20 * length], axis=1)
        K += matches @ np.kron(np.eye(length), alike) @ matches.T + 0.2 * moves @ moves.T
    counts = np.array([[x.upper().count(a) for a in model.letters_] for x in X])
    excess = (counts - counts.sum(axis=1, keepdims=True) * background) / root
    excess *= (np.sqrt(K.diagonal()) / np.maximum(np.linalg.norm(excess, axis=1), 1e-9))[:, None]
    F = ProteinMap(model)(X).dense()
    assert_allclose(F @ F.T, K + excess @ excess.T / 49, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_saved_and_in_little_memory(kernel, tmp_path):
    model = FisherKernelClassifier(profiles(), fit_on=1, kernel=kernel, tol=1e-12).fit(X, Y)
    decision = model.decision_function(X)
    assert model.information_ == "protein"
    assert_array_equal(decision > 0, Y)
    djcore.save(model, tmp_path / "model.djc")
    assert_allclose(djcore.load(tmp_path / "model.djc").decision_function(X), decision)
    assert_allclose(model.set_params(memory=0.002).fit(X, Y).decision_function(X), decision, 1e-5)
    with pytest.raises(ValueError, match="9"):
        model.predict([*X, "M!"])


@pytest.mark.parametrize("settings", [{"information": "complete"}, {"target": "log_odds"}])
def test_the_plain_scores_can_be_had(settings):
    model = FisherKernelClassifier(profiles(), fit_on=1, **settings).fit(X, Y)
    assert model.information_ == "complete"
