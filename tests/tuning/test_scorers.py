"""Every scorer of scikit-learn's that takes classes works in the search."""

import re

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score, get_scorer_names, make_scorer
from sklearn.model_selection import KFold

from djcore import JointDensityClassifierCV

FIXED = {"alpha": 0.1, "generative_weight": 0.1, "margin": 0, "n_components": 1}
FOR_TWO = {"f1", "jaccard", "precision", "recall", "roc_auc"}
# Those for regression, and for several labels a row.
NAMES = [n for n in get_scorer_names() if not re.search("_error|_deviance|^r2|^expl|_samples", n)]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")


def counts(codes, strength=0.7):
    rates = 1 + strength * (np.arange(12) % 3 == codes[:, None])
    return np.random.default_rng(0).poisson(rates)


def search(scoring, X, y, **settings):
    settings = {"C": [1, 10], "class_weight": None, **FIXED, **settings}
    return JointDensityClassifierCV(scoring=scoring, **settings).fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("labels", [list("abcd"), [2, 4, 6, 8]])
@pytest.mark.parametrize(("n_large", "rare"), [(2, []), (3, []), (2, [2, 2, 3]), (3, [3, 3])])
def test_every_scorer(labels, n_large, rare):
    codes = np.r_[np.arange(90) % n_large, np.array(rare, int)]
    for name in NAMES:
        if codes.max() == 1 or not (name in FOR_TWO or "likelihood_ratio" in name):
            model = search(name, counts(codes), np.array(labels)[codes])
            assert np.isfinite(model.best_score_), name


def test_the_positive_class_is_the_second_unless_it_is_named():
    codes = (np.arange(120) % 4 == 0).astype(int)
    X, y, cv = counts(codes), np.array(["ham", "spam"])[codes], KFold(3)
    for name, metric, method in (
        ("average_precision", average_precision_score, "predict_proba"),
        ("f1", f1_score, "predict"),
    ):
        first, second = (
            search(make_scorer(metric, response_method=method, pos_label=label), X, y, cv=cv)
            for label in ("ham", "spam")
        )
        assert search(name, X, y, cv=cv).best_score_ == second.best_score_ != first.best_score_
    with pytest.raises(ValueError, match="pos_label=Spam"):
        search(make_scorer(f1_score, pos_label="Spam"), X, y)


def test_a_score_that_is_undefined():
    codes = np.arange(60) % 2
    with pytest.warns(UserWarning, match="gave NaN"):
        model = search(lambda *_: np.nan, counts(codes, 20), codes)
    assert model.score(counts(codes, 20), codes) == 1
    assert model.cv_results_["rank_test_score"][model.best_index_] == 1
