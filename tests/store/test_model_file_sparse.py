"""Files with sparse weights: compact ones, and damaged ones."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from djcore import JointDensityClassifier, MultiLabelClassifier, load, save

from ..helpers import tagged
from ..models.test_multilabel import FORMS, assert_same_labels
from .test_model_file_damage import refused, zipped

MODELS = {
    "hinge": JointDensityClassifier(loss="squared_hinge"),
    "log": JointDensityClassifier(loss="log", sparse_weights=True, tol=0.01),
    "naive": JointDensityClassifier(generative_weight=1, C=np.inf, sparse_weights=True),
    "labels": MultiLabelClassifier(),
}


def fitted(name, *shape, **options):
    X, Y = tagged(*shape, **options)
    return clone(MODELS[name]).fit(X, Y if name == "labels" else Y.argmax(axis=1))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("length", [12, 60])
def test_a_compact_file_is_smaller_and_predicts_almost_alike(name, length, tmp_path):
    model, new = fitted(name, 1500, 1000, 60, length=length), tagged(300, 1000, 60, 1, length, 1)[0]
    before, paths = model.predict_proba(new), [tmp_path / file for file in "abc"]
    save(model, paths[0])
    save(model, paths[1], compact=True)
    small = load(paths[1])
    assert paths[1].stat().st_size < paths[0].stat().st_size / 2
    assert 0 < np.abs(small.predict_proba(new) - before).max(axis=1).mean() < 0.015
    assert_array_equal(model.predict_proba(new), before)
    if name != "labels":
        assert_allclose(small.score_samples(new), model.score_samples(new), rtol=0.02)
    for compact in (False, True):
        save(small, paths[2], compact=compact)
        assert_array_equal(load(paths[2]).predict_proba(new), small.predict_proba(new))


@pytest.mark.parametrize("name", MODELS)
def test_weights_that_are_all_zero(name, tmp_path):
    y = np.eye(2)[[0, 1, 1]] if name == "labels" else [0, 1, 1]
    model = clone(MODELS[name]).fit(np.zeros((3, 4)), y)
    for compact in (False, True):
        save(model, tmp_path / "model", compact=compact)
        assert_allclose(
            load(tmp_path / "model").predict_proba(np.eye(4)), model.predict_proba(np.eye(4))
        )


@pytest.mark.parametrize(
    "form",
    [
        *(given for given, _ in FORMS.values()),
        lambda Y: pd.DataFrame(Y, columns=["a", (1, 2), *range(38)]),
    ],
    ids=[*FORMS, "mixed names"],
)
def test_the_form_of_y_and_the_thresholds_are_kept(form, tmp_path):
    X, Y = tagged(60, 30, 40, 2)
    model = MultiLabelClassifier().fit(X, form(Y))
    model.thresholds_ = np.linspace(0, 1, len(model.classes_))
    save(model, tmp_path / "model")
    assert_same_labels(load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize("name", ["hinge", "labels"])
@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("outputs", lambda items: [20, *items[1:]]),
        ("outputs", lambda items: items[1:]),
        ("outputs", lambda items: [0] * len(items)),
        ("row_lengths", lambda items: items[1:]),
        ("row_lengths", lambda items: [1, *items[1:]]),
        ("common", lambda items: [*items[:-1], 12]),
        ("common", lambda items: items[::-1]),
        ("values", lambda items: items[1:]),
    ],
)
def test_indices_that_the_kernels_would_trust(name, field, change, tmp_path, monkeypatch):
    monkeypatch.setattr("djcore._store.values._MAX_INLINE", 1000)
    save(fitted(name, 20, 12, 20, length=1), path := tmp_path / "model")
    with zipfile.ZipFile(path) as archive:
        parts = {member: archive.read(member) for member in archive.namelist()}
    tree = json.loads(parts["model.json"])
    weights = tree["fitted"]["sources"][0]["fitted"]["labels" if name == "labels" else "sparse"]
    items = change(weights[field]["items"])
    weights[field].update(items=items, shape=[len(items)])
    refused(zipped(path, {**parts, "model.json": json.dumps(tree)}), "damaged")
