"""A warm start takes no more iterations than a cold one, and ends as well."""

from functools import partial

import numpy as np
import pytest

from djcore import JointDensityClassifier, LogLinearClassifier, Mixture

from ..helpers import tagged
from .cases import CASES, data

WORDS, TAGS = tagged(2000, 3000, 8)
MODELS = {
    "dual": ("words", partial(JointDensityClassifier, loss="log")),
    "dual-loglinear": ("words", LogLinearClassifier),
    "naive-bayes": ("counts", partial(JointDensityClassifier, generative_weight=1, C=np.inf)),
    "mixture": ("reals", partial(Mixture, "gaussian", n_components=4, random_state=0)),
    **{name: CASES[name] for name in ("text", "multinomial", "diag", "tied", "loglinear-dense")},
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("share", [0.9, 1])
def test_no_slower_than_a_cold_fit(name, share):
    form, make = MODELS[name]
    X, y = (WORDS, np.ravel(TAGS.argmax(axis=1))) if form == "words" else data(form)[:2]
    cold, n = make().fit(X, y), int(share * len(y))
    warm = make(warm_start=True).fit(X[:n], y[:n]).fit(X, y)
    assert warm.n_iter_ <= cold.n_iter_
    assert warm.history_[-1] < cold.history_[-1] + 2e-3 * len(y)
    if name.startswith("dual"):
        # Its iterations are far cheaper than those of a solver that can start warm.
        assert warm.history_.tolist() == cold.history_.tolist()
