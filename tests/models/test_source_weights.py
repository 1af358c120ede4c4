"""A weight for each source, so that a useless one does no harm."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import djcore
from djcore import JointDensityClassifier, MultiLabelClassifier
from djcore.sources import Categorical, Embedding, Gaussian, Text

from ..helpers import as_texts, tagged

NOISE = [f"noise{k}" for k in range(7)]


def frame():
    rng, (X, Y) = np.random.default_rng(0), tagged(2400, 300, 8, length=5)
    texts, y = as_texts(X), Y.argmax(axis=1)
    rows = pd.DataFrame(rng.integers(40, size=(len(y), 7)), columns=NOISE)
    rows = rows.assign(text=texts, shuffled=rng.permutation(texts))
    rows["vector"] = list(rng.normal(size=(len(y), 40)))
    for k in range(3):
        rows[f"bit{k}"] = (y >> k) % 2 + 0.6 * rng.normal(size=len(y))
    return rows[:1200], y[:1200], rows[1200:], y[1200:]


X, Y, X_TEST, Y_TEST = frame()
TEXT, NUMBERS = Text("text"), Gaussian(["bit0", "bit1", "bit2"])
USELESS = [Categorical(NOISE), Text("shuffled"), Embedding("vector")]


def fitted(*sources, **settings):
    return JointDensityClassifier(list(sources), **settings).fit(X, Y)


def log_loss(model):
    return -model.predict_log_proba(X_TEST)[np.arange(len(Y_TEST)), Y_TEST].mean()


@pytest.mark.parametrize("useless", USELESS, ids=repr)
@pytest.mark.parametrize("useful", [TEXT, NUMBERS], ids=repr)
def test_a_useless_source_does_no_harm(useful, useless):
    alone, both = fitted(useful), fitted(useless, useful)
    assert both.score(X_TEST, Y_TEST) > alone.score(X_TEST, Y_TEST) - 0.015
    assert log_loss(both) < log_loss(alone) + 0.03
    assert both.sources_[0].weight_ < 0.5 * both.sources_[1].weight_


def test_useful_sources_add_up_and_keep_the_text_solver():
    both = fitted(NUMBERS, TEXT)
    assert both.loss_ == "squared_hinge"
    assert log_loss(both) < min(log_loss(fitted(TEXT)), log_loss(fitted(NUMBERS))) - 0.1
    why, logs = both.explain(X_TEST[:9]), np.sort(both.predict_log_proba(X_TEST[:9]))
    assert_allclose(why.shares.sum(axis=1) + why.baseline, logs[:, -1] - logs[:, -2], atol=1e-4)
    blank = X_TEST.assign(bit0=np.nan, bit1=np.nan, bit2=np.nan)
    assert both.score(blank, Y_TEST) > fitted(TEXT).score(X_TEST, Y_TEST) - 0.04
    assert np.corrcoef(both.impute(blank).bit0, X_TEST.bit0)[0, 1] > 0.2


def test_a_table_of_useful_sources_is_left_as_it_is():
    sources = Categorical("bit0", bins=8), Categorical(["bit1", "bit2"], bins=8)
    expected = fitted(*sources, loss="log").predict_proba(X_TEST)
    assert_array_equal(fitted(*sources).predict_proba(X_TEST), expected)


@pytest.mark.parametrize("given", [{"C": 1.0}, {"generative_weight": 0.1}])
def test_given_settings_turn_the_weights_off(given):
    assert [source.weight_ for source in fitted(TEXT, USELESS[0], **given).sources_] == [1, 1]


def test_weights_are_saved(tmp_path):
    model = fitted(TEXT, NUMBERS, *USELESS)
    djcore.save(model, tmp_path / "model")
    loaded = djcore.load(tmp_path / "model")
    assert [s.weight_ for s in loaded.sources_] == [s.weight_ for s in model.sources_]
    assert_array_equal(loaded.predict_proba(X_TEST), model.predict_proba(X_TEST))


@pytest.mark.parametrize("useless", USELESS, ids=repr)
def test_a_useless_source_does_no_harm_with_several_labels(useless):
    alone, both = (MultiLabelClassifier(s).fit(X, np.eye(8)[Y]) for s in (TEXT, [TEXT, useless]))
    right = [np.mean(model.predict_top(X_TEST, 1)[0][:, 0] == Y_TEST) for model in (alone, both)]
    assert right[1] > right[0] - 0.015
    assert both.sources_[1].weight_ < 0.4 < both.sources_[0].weight_
