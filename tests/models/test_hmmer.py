"""What a converted profile shares with HMMER."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from djcore.models import ProfileHMM

pyhmmer = pytest.importorskip("pyhmmer")
easel, plan7 = pyhmmer.easel, pyhmmer.plan7
AMINO, DNA = easel.Alphabet.amino(), easel.Alphabet.dna()
UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"


def digital(x, name=b"query"):
    return easel.TextSequence(name=name, sequence=x).digitize(AMINO)


def built(x):
    return plan7.Builder(AMINO).build(digital(x), plan7.Background(AMINO))[0]


def test_likelihoods_are_the_frequencies_of_hmmers_own_samples():
    random, n = easel.Randomness(1), 60_000
    hmm = plan7.HMM.sample(DNA, 2, random)
    np.asarray(hmm.insert_emissions)[:] = 0.25
    X = [hmm.emit_sequence(random).textize().sequence for _ in range(n)]
    seen, counts = np.unique([x for x in X if len(x) < 4], return_counts=True)
    expected = n * np.exp(ProfileHMM.from_hmmer(hmm).score_samples(seen))
    assert counts.sum() > n / 10
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected) + 1).all()


def test_scores_follow_hmmsearch_on_whole_domains():
    hmm, rng = built(UBIQUITIN), np.random.default_rng(0)
    X = ["".join(rng.choice(list("GSDEKP"), 30)) for _ in range(40)]
    # Relatives with a gap, whose ends are kept so that HMMER aligns all of them too.
    changed = np.pad(rng.random((20, 66)) < np.linspace(0, 0.6, 20)[:, None], [(0, 0), (5, 5)])
    rows = np.where(changed, rng.choice(list(UBIQUITIN), (20, 76)), list(UBIQUITIN))
    core = ["".join(np.delete(row, [20 + i, 21 + i])) for i, row in enumerate(rows)]
    X = [left + x + right for left, x, right in zip(X, core, X[20:], strict=False)]
    targets = easel.DigitalSequenceBlock(AMINO, [digital(x, b"%d" % i) for i, x in enumerate(X)])
    hits = plan7.Pipeline(AMINO, null2=False).search_hmm(hmm, targets)
    theirs = [hit.score for hit in sorted(hits, key=lambda hit: int(hit.name))]
    ours = ProfileHMM.from_hmmer(hmm, flank=30).log_odds(X) / np.log(2)
    # HMMER pays for choosing where in the profile to enter and leave.
    entry = np.log2(hmm.M * (hmm.M + 1) / 2)
    assert_allclose(ours - entry, theirs, atol=2)


def test_reads_files_and_lists(tmp_path):
    hmms, path = [built(UBIQUITIN), built(UBIQUITIN[::-1][:40])], tmp_path / "two.hmm"
    with path.open("wb") as file:
        for hmm in hmms:
            hmm.write(file)
    X, model = [UBIQUITIN, UBIQUITIN[::-1][:40]], ProfileHMM.from_hmmer(path)
    assert_array_equal(model.predict(X), [0, 1])
    assert_allclose(model.emissions_[0], np.array(hmms[0].match_emissions)[1:], rtol=1e-4)
    assert_allclose(model.log_odds(X), ProfileHMM.from_hmmer(hmms).log_odds(X), atol=1e-2)
    assert model.viterbi(X)[0] == ["M" * 76, "M" * 40]


def test_refuses_what_is_not_a_profile(tmp_path):
    for text in ("", ">a\nACGT\n"):
        (tmp_path / "file").write_text(text)
        with pytest.raises(ValueError, match="not a HMMER profile"):
            ProfileHMM.from_hmmer(tmp_path / "file")
    with pytest.raises(TypeError, match="pyhmmer HMM"):
        ProfileHMM.from_hmmer([3])
    with pytest.raises(ValueError, match="same alphabet"):
        ProfileHMM.from_hmmer([built("ACDE"), plan7.HMM.sample(DNA, 2, easel.Randomness(1))])
