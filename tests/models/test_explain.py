"""Explanations against a given class, and in words."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from djcore import JointDensityClassifier, MultiLabelClassifier
from djcore.sources import Categorical, Text
from djcore.text import Vectorizer

from ..saved import rows

TEXTS = [
    "My card is lost",
    "Lost my card!",
    "I want a top-up",
    "top-up failed?",
    "Close it",
    "close",
]
LABELS = ["lost", "lost", "top", "top", "close", "close"]
NEW = [
    "I lostt my carrd, my carrd ?",
    "",
    "TOP-UP's closed",
    "今天天气(好) close",
    "e\u0301 👍🏽 \0 a",
]


def fragments(**settings):
    return Text(
        vectorizer=Vectorizer(**{"analyzer": "word+char", "ngram_range": (1, 2)} | settings)
    )


def test_why_not_this_class():
    X, y = rows("reals", np.random.default_rng(0), 80, 4)
    model = JointDensityClassifier("gaussian").fit(X, y)
    log_p, every, usual = model.predict_log_proba(X), np.arange(len(y)), model.explain(X)
    for against in (3, y):
        why = model.explain(X, against=against)
        assert_array_equal(why.label, model.predict(X))
        assert_array_equal(why.against, np.where(why.label == against, usual.against, against))
        log_odds = log_p[every, why.label] - log_p[every, why.against]
        assert_allclose(why.shares.sum(axis=1) + why.baseline, log_odds, atol=1e-9)
    with pytest.raises(ValueError, match="against names 9"):
        model.explain(X, against=9)
    with pytest.raises(ValueError, match="one for each of 80 rows"):
        model.explain(X, against=[1, 2])


@pytest.mark.parametrize(
    "settings", [{}, {"analyzer": "char_wb", "ngram_range": (4, 5)}, {"stop_words": ["my"]}]
)
def test_fragments_are_summed_into_words(settings):
    model = JointDensityClassifier(fragments(**settings), C=10).fit(TEXTS, LABELS)
    why, vectorizer = model.explain(NEW, against="top"), model.sources_[0].vectorizer_
    # All of the text's evidence is in the shares.
    position = model.classes_.searchsorted
    prior = np.log(model.weights_)
    assert_allclose(
        why.baseline, prior[position(why.label)] - prior[position(why.against)], atol=1e-6
    )
    assert why.shares.shape[1] == len(why.names) == len(set(why.names))
    assert not any(name.startswith("char:") for name in why.names)

    # Each token of the first text has one word, so the vectoriser alone can tell its fragments.
    log_mean = np.log(model.sources_[0].mean_)
    weights = log_mean[position(why.label[0])] - log_mean[position(why.against[0])]
    by_term = vectorizer.transform(NEW[:1]).toarray()[0] * weights
    terms, expected = vectorizer.get_feature_names_out(), defaultdict(float)
    prefix, sizes = ("", (4, 5)) if "analyzer" in settings else ("char:", (2, 3, 4, 5))
    holders = defaultdict(Counter)
    for token in NEW[0].lower().split():
        padded = f" {token} "
        for n in {min(n, len(padded)) if n == sizes[0] else n for n in sizes}:
            for start in range(len(padded) - n + 1):
                holders[prefix + padded[start : start + n]][token.strip(",")] += 1
    for term, share in zip(terms[by_term != 0], by_term[by_term != 0], strict=True):
        words = holders.get(term, Counter([term]))
        for word, count in words.items():
            expected[word] += share * count / words.total()
    assert dict(why.top(100)[0]) == pytest.approx(expected, abs=1e-6)
    assert "lostt" in expected


def test_a_fragment_goes_to_the_word_that_it_touches():
    model = JointDensityClassifier(fragments(), C=10).fit(TEXTS, LABELS)
    (found,) = model.explain(["zzzz/lostt"]).top()
    assert [word for word, _ in found] == ["lostt"]


def test_words_beside_columns_and_with_several_labels():
    X = pd.DataFrame({"a": TEXTS, "b": TEXTS[::-1], "c": [*"xxyyzz"]})
    sources = [fragments().set_params(columns="a"), Categorical("c"), Text("b")]
    model, new = JointDensityClassifier(sources).fit(X, LABELS), X.assign(a="carrd")
    names = {name for row in model.explain(new).top(50) for name, _ in row}
    assert {"carrd", "c", "close"} <= names and not any(":" in name for name in names)

    tagger = MultiLabelClassifier(fragments()).fit(TEXTS, [[label, "all"] for label in LABELS])
    why, scores = tagger.explain(NEW, label="lost"), tagger.decision_function(NEW)[:, 2]
    assert_allclose(why.shares.sum(axis=1), scores - scores[1], atol=1e-5)
    assert "lostt" in dict(why.top(3)[0])


def test_topics_and_samples_stay_in_words():
    model = JointDensityClassifier(fragments(), loss="squared_hinge").fit(TEXTS, LABELS)
    words = set(Vectorizer().fit(TEXTS).get_feature_names_out())
    assert set(" ".join([*model.top_features(4).ravel(), *model.sample(30)[0]]).split()) <= words
