import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import djcore
from djcore import JointDensityClassifier, LogLinearClassifier, Mixture
from djcore._solvers.checkpoint import Checkpoint
from djcore.training.objective import Objective

from ..helpers import corpus, python

X, y = corpus()
MODELS = [
    JointDensityClassifier(solver="native", tol=1e-8),
    JointDensityClassifier(solver="native", n_components=2, n_init=3, random_state=0),
    LogLinearClassifier(100, solver="native", tol=1e-8),
    Mixture(n_components=4, n_init=2, tol=1e-8, random_state=0),
]


@pytest.fixture
def evaluations(monkeypatch):
    """Counts them in its first entry, and interrupts the fit at the count in its second."""
    state = [0, None]

    def counted(evaluate):
        def counting(*args):
            state[0] += 1
            if state[0] == state[1]:
                raise KeyboardInterrupt
            return evaluate(*args)

        return counting

    monkeypatch.setattr(Objective, "__call__", counted(Objective.__call__))
    monkeypatch.setattr(Objective, "e_step", counted(Objective.e_step))
    return state


def interrupted(model, path, evaluations, share, rows=X):
    """The fit that is left alone, its evaluations, and a model whose fit was stopped."""
    evaluations[:] = 0, None
    whole, needed = clone(model).fit(rows, y), evaluations[0]
    evaluations[:] = 0, int(share * needed)
    stopped = clone(model).set_params(checkpoint=path, checkpoint_every=0)
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(rows, y)
    evaluations[:] = 0, None
    return whole, needed, stopped


@pytest.mark.parametrize(("share", "dtype"), [(0.5, np.float32), (0.9, np.float64)])
@pytest.mark.parametrize("model", MODELS)
def test_a_resumed_fit_has_the_same_bits(model, share, dtype, evaluations, tmp_path):
    rows = X.astype(dtype)
    whole, needed, resumed = interrupted(model, tmp_path / "state", evaluations, share, rows)
    resumed.fit(rows, y)
    assert evaluations[0] <= (1 - share) * needed + 15 and evaluations[0] < needed
    assert_array_equal(resumed.history_, whole.history_)
    name = "coef_" if isinstance(model, LogLinearClassifier) else "parameters_"
    assert_array_equal(getattr(resumed, name), getattr(whole, name))
    assert not list(tmp_path.iterdir())


def test_the_reference_solver_resumes_too(evaluations, tmp_path):
    model = JointDensityClassifier(solver="scipy", tol=1e-12)
    whole, needed, resumed = interrupted(model, tmp_path / "state", evaluations, 0.8)
    assert_allclose(resumed.fit(X, y).predict_proba(X), whole.predict_proba(X), atol=1e-5)
    assert evaluations[0] < needed
    djcore.save(resumed, tmp_path / "model")
    assert djcore.load(tmp_path / "model").checkpoint == str(tmp_path / "state")


@pytest.mark.slow
def test_a_process_that_dies_while_writing_leaves_the_last_checkpoint(tmp_path):
    path = tmp_path / "state"
    run = python(f"""
        import os, numpy as np
        from tests.solvers.test_checkpoint import MODELS, X, y
        save, calls = np.savez, []
        def dying(file, **arrays):
            calls.append(1)
            if len(calls) == 8:
                file.write(b"PK half a file"), file.flush(), os._exit(9)
            save(file, **arrays)
        np.savez = dying
        MODELS[0].set_params(checkpoint={str(path)!r}, checkpoint_every=0).fit(X, y)
    """)
    assert run.returncode == 9, run.stderr
    assert len(np.load(path)["0.history"]) == 7
    resumed = clone(MODELS[0]).set_params(checkpoint=path).fit(X, y)
    assert_array_equal(resumed.parameters_, clone(MODELS[0]).fit(X, y).parameters_)


def test_another_fits_file_is_refused_and_kept(evaluations, tmp_path):
    path = tmp_path / "state"
    model = interrupted(MODELS[0], path, evaluations, 0.7)[2]
    before = path.read_bytes()
    for other, rows, labels in [
        (model, X, np.roll(y, 1)),
        (model, X[:-3], y[:-3]),
        (clone(model).set_params(C=0.5), X, y),
        (LogLinearClassifier(checkpoint=path), X, y),
    ]:
        with pytest.raises(ValueError, match="checkpoint of a fit to other data or settings"):
            other.fit(rows, labels)
    assert path.read_bytes() == before
    for content in (before[:-40], b"my notes"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is damaged, or is no checkpoint"):
            model.fit(X, y)
        assert path.read_bytes() == content


def test_a_path_that_cannot_be_written_fails_before_the_fit(evaluations, tmp_path):
    with pytest.raises(FileNotFoundError):
        JointDensityClassifier(checkpoint=tmp_path / "absent" / "state").fit(X, y)
    assert not evaluations[0]
    with pytest.raises(ValueError, match="two classes"):
        JointDensityClassifier(checkpoint=tmp_path / "state").fit(X, 0 * y)
    assert not list(tmp_path.iterdir())


def test_a_fit_that_leaps_resumes_with_the_same_bits(tmp_path, monkeypatch):
    rows, labels = corpus(n_rows=70_000, n_words=30, length=8)
    model = JointDensityClassifier(tol=1e-7, checkpoint=tmp_path / "state", checkpoint_every=0)
    whole, states, offer = clone(model).fit(rows, labels), [], Checkpoint.save_if_due

    def keeping(*args):
        offer(*args)
        states.append((tmp_path / "state").read_bytes())

    monkeypatch.setattr(Checkpoint, "save_if_due", keeping)
    clone(model).fit(rows, labels)
    for state in states[0], states[1], states[-1]:
        (tmp_path / "state").write_bytes(state)
        assert_array_equal(clone(model).fit(rows, labels).parameters_, whole.parameters_)
