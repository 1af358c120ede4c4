"""Sparse weights give one model, wherever the rows are and in whatever order."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from djcore import JointDensityClassifier, MultiLabelClassifier
from djcore._shards import Batch
from djcore._shards.disk import Disk
from djcore._solvers.checkpoint import Checkpoint

from ..helpers import as_texts, tagged
from ..models.test_multilabel import FORMS, assert_same_labels, table
from ..saved import every_source
from .test_dask import client, cluster, da, db, dd, scheduler  # noqa: F401

EXACT = {"tol": 1e-7, "max_iter": 3000}
MODELS = {
    "classes": JointDensityClassifier(loss="squared_hinge", **EXACT),
    "log": JointDensityClassifier(loss="log", sparse_weights=True, **EXACT),
    "labels": MultiLabelClassifier(**EXACT),
    "classes-text": JointDensityClassifier("text", loss="squared_hinge", **EXACT),
    "labels-text": MultiLabelClassifier("text", **EXACT),
    "labels-table": MultiLabelClassifier(every_source()[:-1], **EXACT),
}
each = pytest.mark.parametrize("name", MODELS)


@functools.cache
def data(name, seed=0):
    """X, y and whole-number weights, some of which are 0."""
    weights = np.random.default_rng(seed).integers(4, size=400)
    if name == "labels-table":
        return *table(400, seed), weights
    X, Y = tagged(400, 300, 24, 2 if "labels" in name else 1, seed=seed)
    X = np.array(as_texts(X), object) if "text" in name else X
    return X, Y if "labels" in name else Y.argmax(axis=1), weights


def taken(name, rows):
    return [getattr(part, "iloc", part)[rows] for part in data(name)]


def by_class(name):
    y = data(name)[1]
    return np.argsort(y if y.ndim == 1 else y.argmax(axis=1), kind="stable")


@functools.cache
def reference(name):
    return clone(MODELS[name]).fit(*data(name))


def assert_as_in_memory(name, *arguments):
    model, new = clone(MODELS[name]).fit(*arguments), data(name, 1)[0]
    assert_allclose(model.predict_proba(new), reference(name).predict_proba(new), atol=0.002)
    if "labels" in name:
        assert_allclose(model.thresholds_, reference(name).thresholds_, atol=0.002)


@each
def test_the_order_of_the_rows_does_not_matter(name):
    assert_as_in_memory(name, *taken(name, np.random.default_rng(0).permutation(400)))
    assert_as_in_memory(name, *taken(name, by_class(name)))


# Weights do not reach a vectoriser's document frequencies.
@pytest.mark.parametrize("name", [name for name in MODELS if "text" not in name])
def test_a_whole_number_weight_is_that_many_copies(name):
    assert_as_in_memory(name, *taken(name, np.arange(400).repeat(data(name)[2]))[:2])


@pytest.mark.parametrize("name", list(MODELS)[:3])
def test_the_form_of_the_matrix_does_not_matter(name, tmp_path):
    X, y, weights = data(name)
    arrays = []
    for part in ("data", "indices", "indptr"):
        np.save(tmp_path / part, getattr(X, part))
        arrays.append(np.load(tmp_path / f"{part}.npy", mmap_mode="r"))
    with_zeros = sparse.csr_array(X.toarray() + 1)
    with_zeros.data -= 1
    mapped = sparse.csr_array(tuple(arrays), shape=X.shape)
    for form in (mapped, X.toarray(), X.astype(np.int16).tocoo(), with_zeros):
        assert_as_in_memory(name, form, y, weights)


@pytest.mark.slow
@each
@pytest.mark.parametrize("is_sorted", [False, True])
def test_from_disk(name, is_sorted, tmp_path):
    blocks = np.split(by_class(name) if is_sorted else np.arange(400), [1, 1, 150, 300])
    with Disk(1 << 30, 2, tmp_path) as disk:
        assert_as_in_memory(name, disk.shards(Batch(*taken(name, rows)) for rows in blocks), None)


def on_dask(X, n_blocks=3):
    if isinstance(X, pd.DataFrame):
        return dd.from_pandas(X.reset_index(drop=True), n_blocks)
    if isinstance(X, list) or X.dtype == object:
        return db.from_sequence(list(X), npartitions=n_blocks)
    return da.from_array(
        X, {0: -(-X.shape[0] // n_blocks)} | dict.fromkeys(range(1, X.ndim), -1), asarray=False
    )


@pytest.mark.slow
@each
def test_on_dask_with_rows_sorted_by_class(name):
    assert_as_in_memory(name, *map(on_dask, taken(name, by_class(name))))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["classes-text", "labels", "log"])
@pytest.mark.usefixtures("client")
def test_on_a_cluster_with_rows_sorted_by_class(name):
    # A small C takes few epochs.
    model, new = clone(MODELS[name]).set_params(C=0.01), data(name, 1)[0]
    found = model.fit(*map(on_dask, taken(name, by_class(name)))).predict_proba(new)
    assert_allclose(found, model.fit(*data(name)).predict_proba(new), atol=0.002)


@pytest.mark.slow
@pytest.mark.usefixtures("client")
def test_unfinished_blocks_resume_on_a_cluster(tmp_path, monkeypatch):
    arguments, path = list(map(on_dask, data("classes"))), tmp_path / "state"
    model = JointDensityClassifier(
        loss="squared_hinge", C=0.01, checkpoint=path, checkpoint_every=0
    )
    states, save = [], Checkpoint.save_if_due
    monkeypatch.setattr(
        Checkpoint, "save_if_due", lambda *args: save(*args) or states.append(path.read_bytes())
    )
    whole, n_saves = clone(model).fit(*arguments), len(states)
    path.write_bytes(states[1])
    assert_array_equal(model.fit(*arguments).history_, whole.history_)
    assert len(states) == 2 * n_saves - 2


def assert_top_and_score(model, X, y, weights, lazy_y):
    found, expected = model.predict_top(on_dask(X), 3), model.predict_top(X, 3)
    for lazy, array in zip(found, expected, strict=True):
        assert lazy.dtype == array.dtype
        assert_array_equal(lazy.compute(), array)
    expected = model.score(X, y, weights)
    assert model.score(on_dask(X), lazy_y, weights) == pytest.approx(expected)


@each
@pytest.mark.usefixtures("scheduler")
def test_predictions_on_dask(name):
    model, (X, y, weights) = reference(name), data(name, 1)
    for method in ("predict", "predict_proba", "decision_function"):
        assert_array_equal(getattr(model, method)(on_dask(X)).compute(), getattr(model, method)(X))
    assert_top_and_score(model, X, y, weights, on_dask(y, 4))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [np.asarray, pytest.param(pd.DataFrame, marks=pytest.mark.slow)])
def test_every_form_of_y_on_dask(form, rows):
    X, Y = tagged(90, 30, 40, 2)
    # The first block has no label.
    X, y = rows(X.toarray()), FORMS[form][0](Y * (np.arange(90) >= 30)[:, None])
    model, peer = (MultiLabelClassifier(tol=1e-3) for _ in range(2))
    peer.fit(X, y)
    lazy_y = y
    if form in ("array", "csr_array", "frame", "lists", "sets"):
        lazy_y = on_dask(y, 4)
    for given in [y] if lazy_y is y else [y, lazy_y]:
        model.fit(on_dask(X), given)
        assert_array_equal(model.classes_, peer.classes_)
        assert model._fitted.label_format == peer._fitted.label_format
    found, expected = model.predict(on_dask(X)).compute(), model.predict(X)
    found = found.reset_index(drop=True) if isinstance(found, pd.DataFrame) else found
    assert_same_labels(found.tolist() if isinstance(expected, list) else found, expected)
    assert_top_and_score(model, X, y, None, lazy_y)


def test_a_block_of_labels_may_look_like_a_matrix():
    X, y = np.eye(3)[[0, 0, 1, 2, 1, 2]], [[0, 1], [0, 1], [2], [], [2], []]
    model = MultiLabelClassifier(C=10).fit(on_dask(X), y)
    assert model.predict(X) == y and model.score(on_dask(X), y) == 1
