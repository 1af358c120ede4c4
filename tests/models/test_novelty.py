import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

import djcore
from djcore import JointDensityClassifier
from djcore.sources import Text
from djcore.text import Vectorizer

from .. import saved
from ..helpers import corpus, documents

TEXT_MODELS = {
    "default": lambda: JointDensityClassifier("text"),
    "characters": lambda: JointDensityClassifier(
        Text(vectorizer=Vectorizer(analyzer="word+char", ngram_range=(1, 2))), loss="squared_hinge"
    ),
    "components": lambda: JointDensityClassifier("text", n_components=2, random_state=0),
    "scikit-learn": lambda: JointDensityClassifier(Text(vectorizer=TfidfVectorizer())),
}


@pytest.mark.filterwarnings("ignore:Components")
@pytest.mark.parametrize("name", TEXT_MODELS)
def test_texts(name, tmp_path):
    texts, y = documents(n_rows=600, n_classes=5, length=100)
    train = np.flatnonzero(y[:400] < 4)
    model = TEXT_MODELS[name]().fit([texts[k] for k in train], y[train])
    scores = model.novelty_score(texts[400:])
    assert ((scores > 0) & (scores < 1)).all()
    assert roc_auc_score(y[400:] == 4, scores) > 0.8
    assert model.novelty_score(["", None, " ?", "zzz w1x"]).tolist() == [1] * 4
    assert (model.novelty_score([text + " zzz" * 50 for text in texts[400:]]) > scores).all()
    assert_allclose(model.novelty_score(texts[400:401]), scores[:1])
    if name != "scikit-learn":
        djcore.save(model, tmp_path / "m", compact=True)
        assert_allclose(djcore.load(tmp_path / "m").novelty_score(texts[400:]), scores, atol=0.05)


@pytest.mark.parametrize("loss", ["log", "squared_hinge"])
def test_length_does_not_rank_counts(loss):
    X, y = corpus(n_rows=400, length=60)
    model = JointDensityClassifier(loss=loss).fit(X[:300], y[:300])
    both = np.r_[model.novelty_score(X[300:]), model.novelty_score(20 * X[300:])]
    assert roc_auc_score(np.arange(200) < 100, both) == pytest.approx(0.5, abs=0.1)
    assert_allclose(model.novelty_score(X[300:].toarray()), both[:100])


def table(n=400):
    rng, y = np.random.default_rng(0), np.arange(n) % 2
    X = pd.DataFrame(rng.normal(size=(n, 3)) + y[:, None], columns=[*"abc"])
    return X.assign(colour=rng.choice(["red", "blue"], n)), y


def test_a_table_with_a_far_number_or_a_new_category():
    X, y = table()
    for sources in ("infer", [djcore.sources.Gaussian([*"abc"]), djcore.sources.Categorical(3)]):
        model = JointDensityClassifier(sources).fit(X, y)
        usual = np.quantile(model.novelty_score(X), 0.99)
        assert (model.novelty_score(X.assign(a=100.0)) > usual).all()
        assert (model.novelty_score(X.assign(colour="green")) > usual).all()
        assert np.median(model.novelty_score(X.assign(colour=None))) < usual
        assert model.novelty_score(X[:1].mask(X[:1].notna())) == 1


def test_units_do_not_make_a_gap_novel():
    X, y = table()
    X, scores = X.drop(columns="colour").mask(np.eye(400, 3, dtype=bool)), []
    for rows in (X, X * [1e6, 1, 1e-6]):
        scores.append(JointDensityClassifier("gaussian").fit(rows, y).novelty_score(rows))
    assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize("name", ["multinomial", "bernoulli", "poisson", "tied", "table", "tuned"])
def test_every_source(name):
    model, X = saved.fitted(name)
    scores = model.novelty_score(X)
    assert scores.shape == (4,) and ((scores > 0) & (scores <= 1)).all()
