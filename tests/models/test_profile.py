"""Profile HMMs against enumeration of paths, and against a plain recursion in logarithms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score

from djcore._families.profile_starts import profile_prior
from djcore._kernels import profile_hmm
from djcore.models import ProfileHMM

from ..helpers import numerical_gradient
from .test_hmm import strings


def random_model(lengths, seed=0, spread=1.0):
    X = strings(lengths, seed)
    model = ProfileHMM(n_components=len(X), alphabet="dna", tol=1e9, random_state=0).fit(X)
    noise = np.random.default_rng(seed).normal(size=len(model.parameters_))
    return model.with_parameters(model.parameters_ + spread * noise)


def all_paths(x, emissions, moves, background, node=0, state=0):
    if not x and node == len(emissions):
        yield "", moves[node, state, 0]
    for to, name in enumerate("MID"):
        if (name == "I" or node < len(emissions)) and (name == "D" or x):
            p = moves[node, state, to]
            if name != "D" and x[0] != "N":
                p *= (emissions[node] if name == "M" else background)["ACGT".index(x[0])]
            rest = x if name == "D" else x[1:]
            for path, q in all_paths(rest, emissions, moves, background, node + (name != "I"), to):
                yield name + path, p * q


def log_forward(codes, emissions, moves, background):
    """Column by column, where a run of inserts is a cumulative sum."""
    with np.errstate(divide="ignore"):
        moves, odds = np.log(moves), np.log(emissions / background)
    cells, steps = np.full((3, len(codes) + 1), -np.inf), np.arange(len(codes))
    cells[0, 0] = 0
    for k, t in enumerate(moves):
        opened = np.logaddexp(cells[0] + t[0, 1], cells[2] + t[2, 1])[:-1]
        cells[1, 1:] = np.logaddexp.accumulate(opened - steps * t[1, 1]) + steps * t[1, 1]
        match, delete = (np.logaddexp.reduce(cells + t[:, [to]]) for to in (0, 2))
        if k < len(odds):
            cells[0, 0], cells[0, 1:], cells[2] = -np.inf, match[:-1] + odds[k, codes], delete
    return match[-1] + np.log(background)[codes].sum()


def reference(model, x):
    codes = np.array([model.letters_.index(letter) for letter in x], int)
    tables = zip(model.emissions_, model.transitions_, strict=True)
    return logsumexp([log_forward(codes, *t, model.background_) for t in tables], b=model.weights_)


def slope_error(model, X):
    direction = np.random.default_rng(0).normal(size=len(model.parameters_))
    up, down = (model.with_parameters(model.parameters_ + h * direction) for h in (1e-5, -1e-5))
    slope = (up.score_samples(X) - down.score_samples(X)) / 2e-5
    found = model._score_rows(X, whitened=False) @ direction
    return np.max(np.abs(found - slope) / (1 + np.abs(slope)))


@pytest.mark.parametrize("x", ["", "T", "GA", "CNGT", "GATTA"])
@pytest.mark.parametrize("lengths", [[1], [4], [2, 3]])
def test_agrees_with_every_path_written_out(x, lengths, isa):
    model = random_model(lengths)
    tables = zip(model.emissions_, model.transitions_, strict=True)
    ways = [
        (model.weights_[k] * p, path, k)
        for k, table in enumerate(tables)
        for path, p in all_paths(x, *table, model.background_)
    ]
    joint = np.bincount([k for _, _, k in ways], [p for p, _, _ in ways])
    assert_allclose(model.score_samples([x]), np.log(joint.sum()), rtol=1e-12)
    assert_allclose(model.component_proba([x])[0], joint / joint.sum())
    paths, log_probs, components = model.viterbi([x])
    assert (paths[0], components[0]) == max(ways)[1:]
    assert_allclose(log_probs, np.log(max(ways)[0]))


@pytest.mark.parametrize("length", [5, 6, 7, 8, 15, 40])
@pytest.mark.parametrize("spread", [1, 30])
def test_any_shape_of_table_in_any_blocks(length, spread, isa, pool, monkeypatch):
    model, X = random_model([length], spread=spread), strings([90, 0, 1, 7, 8, 9, 41, 3])
    assert_allclose(model.score_samples(X), [reference(model, x) for x in X], atol=1e-9)
    assert slope_error(model, X) < 1e-6
    scores, paths = model._score_rows(X, whitened=False), model.viterbi(X)[0]
    monkeypatch.setattr(profile_hmm, "BLOCK_BYTES", 0)
    assert_array_equal(model._score_rows(X, whitened=False), scores)
    assert model.viterbi(X)[0] == paths


@pytest.mark.parametrize("length", [60, 300, 600])
def test_plain_doubles_are_used_only_where_they_suffice(length, isa, pool, monkeypatch):
    (x,) = strings([length])
    model = ProfileHMM(alphabet="dna", alpha=0.1, tol=1e9).fit([x])
    X = [x, x + x, x[: length // 2], "", *strings([3, length, 3 * length], seed=1)]
    quick = model.score_samples(X), model._score_rows(X, whitened=False)
    monkeypatch.setattr(profile_hmm, "UNSCALED_BITS", 0)
    assert_allclose(quick[0], model.score_samples(X), rtol=1e-12)
    assert_allclose(quick[1], model._score_rows(X, whitened=False), atol=1e-9)


@pytest.mark.slow
def test_long_deletions_and_a_later_better_hit_do_not_underflow(pool):
    (x,) = strings([1500])
    model = ProfileHMM(alphabet="dna", alpha=0.01, tol=1e9).fit([x])
    X = ["ACG", x[:1100] + x]
    assert_allclose(model.score_samples(X), [reference(model, x) for x in X], rtol=1e-10)
    assert slope_error(model, X) < 1e-5


def test_a_million_letters(pool):
    model, X = random_model([3]), strings([1000])
    X[0] *= 1000
    # Far along, a letter more only goes round the likeliest insert's loop again.
    short, longer, longest = model.score_samples(["N" * n for n in (10**5, 2 * 10**5, 10**6)])
    assert_allclose(longest - short, 9 * (longer - short), rtol=1e-9)
    assert_allclose((longer - short) / 10**5, np.log(model.transitions_[0][:, 1, 1].max()))
    assert slope_error(model, X) < 1e-4
    (path,), _, _ = model.viterbi(X)
    assert (len(path) - path.count("D"), len(path) - path.count("I")) == (10**6, 3)
    with pytest.raises(ValueError, match="Set length"):
        ProfileHMM(alphabet="dna").fit(X)
    assert np.isfinite(ProfileHMM(3, alphabet="dna", tol=1e9).fit(X).history_).all()


def test_samples_come_as_often_as_their_probability():
    model, n = random_model([1, 2], spread=0.5), 100_000
    X, components = model.sample(n, random_state=0)
    seen, counts = np.unique([x for x in X if len(x) < 3], return_counts=True)
    expected = n * np.exp(model.score_samples(seen))
    assert len(seen) == 21 and (np.abs(counts - expected) < 4 * np.sqrt(expected)).all()
    assert_allclose(np.bincount(components) / n, model.weights_, atol=0.01)


def relatives(ancestor, n, rng):
    def mutate(letter):
        other = rng.choice(list("ACGT"))
        return rng.choice([letter, other, "", letter + other], p=[0.8, 0.14, 0.03, 0.03])

    return ["".join(map(mutate, ancestor)) for _ in range(n)]


def test_learns_two_families_from_unaligned_members():
    rng, ancestors = np.random.default_rng(0), strings([40, 60])
    X = [x for ancestor in ancestors for x in relatives(ancestor, 40, rng)]
    model = ProfileHMM(n_components=2, alphabet="dna", random_state=0).fit(X)
    assert adjusted_rand_score(np.arange(80) // 40, model.predict(X)) == 1
    fresh = [x for ancestor in ancestors for x in relatives(ancestor, 20, rng)]
    shuffled = ["".join(rng.permutation(list(x))) for x in fresh]
    assert model.log_odds(fresh).min() > max(model.log_odds(shuffled).max(), 0)


@pytest.mark.slow
@pytest.mark.parametrize("sharing", [0, 0.4, 1])
def test_em_ends_where_its_objective_is_flat(sharing):
    X = strings([2, 3, 3, 5, 4, 6])
    model = ProfileHMM(n_components=2, alphabet="dna", sharing=sharing, tol=1e-12, random_state=0)
    prior = profile_prior(model.fit(X)._density(), 4, 20)

    def objective(theta):
        moved = model.with_parameters(theta)
        mixed = moved.score_samples(X)
        each = mixed[:, None] + np.log(moved.component_proba(X) / moved.weights_)
        return (
            (1 - sharing) * mixed.sum() + sharing * each.sum() + prior @ np.log(moved._density().p)
        )

    assert_allclose(numerical_gradient(objective, model.parameters_), 0, atol=1e-4)


def test_log_odds_compare_with_a_fixed_normalised_background():
    model = random_model([3, 5])
    X = ["N" * n for n in range(150)]
    null = model.score_samples(X) - model.log_odds(X)
    assert_allclose([np.exp(null).sum(), np.exp(null) @ np.arange(150)], [1, 4])
    moved, X = model.with_parameters(model.parameters_ / 2), strings([0, 4, 30])
    assert_allclose(*(m.score_samples(X) - m.log_odds(X) for m in (model, moved)))
