"""What an update leaves as it was, and what a stored model keeps for the next one."""

import copy
import functools
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import djcore
from djcore import JointDensityClassifier, LogLinearClassifier, Mixture, MultiLabelClassifier

from ..saved import FIXTURES
from .cases import CASES, data, streamed

STREAMS = CASES | {
    "labels": ("texts", functools.partial(MultiLabelClassifier, "text")),
    "labels-table": ("table", functools.partial(MultiLabelClassifier, "infer")),
    "mixture": ("reals", functools.partial(Mixture, "gaussian", n_components=2, random_state=0)),
    "mixture-text": ("texts", functools.partial(Mixture, "text", n_components=2, random_state=0)),
}
KINDS = ["text", "diag", "weighted", "loglinear-sparse", "labels", "mixture-text"]


def started(name, n_rows, **settings):
    X, y, X_test, _ = data(STREAMS[name][0])
    y = np.eye(4, dtype=int)[y] if name.startswith("labels") else y
    return streamed(STREAMS[name][1](**settings), X, y, [0, n_rows]), X, y, X_test[:30]


def answers(model, X):
    return model.score_samples(X) if isinstance(model, Mixture) else model.predict_proba(X)


def stored(model, path):
    djcore.save(model, path)
    return path.read_bytes()


@pytest.mark.parametrize(
    "name", [*KINDS, "text-log", "embedding", "infer", "labels-table", "mixture"]
)
@pytest.mark.slow
def test_saving_in_mid_stream_changes_no_bit(name, tmp_path):
    """The first cuts are among the rows that some streams keep, and the last is past them."""
    model, X, y, X_test = started(name, 100, half_life=500)
    other = copy.copy(model).set_params(n_jobs=1)
    for cuts in (100, 110), (110, 310), (310, 320):
        djcore.save(other, tmp_path / "model")
        other = pickle.loads(pickle.dumps(djcore.load(tmp_path / "model")))
        streamed(model, X, y, cuts), streamed(other, X, y, cuts)
    assert_array_equal(answers(other, X_test), answers(model, X_test))
    assert stored(other.set_params(n_jobs=-1), tmp_path / "a") == stored(model, tmp_path / "b")


@pytest.mark.parametrize("name", KINDS)
def test_a_bad_batch_changes_nothing(name, tmp_path):
    model, X, y, _ = started(name, 100)
    before = stored(model, tmp_path / "model")
    bad = [(X[:5], y[:5], [1, 1, -1, 1, 1]), (X[:5], y[:5], np.zeros(5)), (X[:0], y[:0], None)]
    bad.append((np.ones((5, 1000)), y[:5], None))
    if not isinstance(model, Mixture):
        bad += [(X[:5], y[:4], None), (X[:5], ["a"] * 5, None)]
    for rows, labels, weights in bad:
        with pytest.raises(ValueError):
            model.partial_fit(rows, labels, sample_weight=weights)
        assert stored(model, tmp_path / "model") == before


@pytest.mark.parametrize("name", KINDS)
def test_an_interrupt_anywhere_changes_nothing(name, tmp_path):
    model, X, y, _ = started(name, 320, n_jobs=1)
    before, n_calls = stored(model, tmp_path / "model"), 0

    def update(target, limit):
        nonlocal n_calls

        def trace(frame, event, argument):
            nonlocal n_calls
            # A generator's frame may be closed by the collector, which ignores errors.
            if "djcore" in frame.f_code.co_filename and not frame.f_code.co_flags & 0x20:
                n_calls += 1
                if n_calls == limit:
                    raise KeyboardInterrupt

        n_calls, tracer = 0, sys.gettrace()
        sys.settrace(trace)
        try:
            streamed(target, X, y, [320, 360])
        finally:
            sys.settrace(tracer)

    update(copy.copy(model), None)
    for limit in np.linspace(1, 0.95 * n_calls, 4).astype(int):
        with pytest.raises(KeyboardInterrupt):
            update(model, limit)
        assert stored(model, tmp_path / "model") == before


@pytest.mark.parametrize("name", ["text", "text-log", "labels"])
def test_a_compact_model_says_why_it_cannot_be_updated(name, tmp_path):
    model, X, y, _ = started(name, 100)
    djcore.save(model, tmp_path / "model", compact=True)
    with pytest.raises(ValueError, match="cannot be updated: it was saved with compact=True"):
        djcore.load(tmp_path / "model").partial_fit(X, y)


def test_other_models_say_why():
    X, y, *_ = data("counts")
    with pytest.raises(ValueError, match="an earlier release stored it"):
        djcore.load(FIXTURES / "v1" / "loglinear.djcore").partial_fit(X, y)
    model = JointDensityClassifier(generative_weight=0.1, sparse_weights=True).fit(X, y)
    with pytest.raises(ValueError, match="sparse weights under the log loss"):
        model.partial_fit(X, y)
    assert not hasattr(model.set_params(loss="log"), "partial_fit")


@pytest.mark.parametrize("limit", [{"half_life": 0}, {"max_features": 0}, {"max_weights": 1.5}])
def test_bad_limits(limit):
    with pytest.raises(ValueError, match=next(iter(limit))):
        started("text", 10, **limit)


def test_fit_forgets_the_stream():
    model, X, y, X_test = started("text", 100)
    expected = JointDensityClassifier("text").fit(X[:50], y[:50]).predict_proba(X_test)
    assert_array_equal(model.fit(X[:50], y[:50]).predict_proba(X_test), expected)


def test_abstention_stays_and_a_threshold_needs_two_classes():
    X, y, *_ = data("reals")
    model = JointDensityClassifier("gaussian").fit(X[y < 2], y[y < 2])
    model.threshold_, model.min_confidence_ = 0.3, 0.4
    assert model.partial_fit(X[y < 2], y[y < 2]).threshold_ == 0.3
    with pytest.warns(UserWarning, match="drops threshold_"):
        assert model.partial_fit(X, y).min_confidence_ == 0.4


def test_the_state_is_a_few_numbers_for_each_class_and_used_column():
    X, y, *_ = data("counts")
    for model, most in (JointDensityClassifier(), 500), (LogLinearClassifier(), 600 + 17 * 150):
        size = len(pickle.dumps(model.fit(X, y)))
        model._stream = None
        assert size - len(pickle.dumps(model)) < most
