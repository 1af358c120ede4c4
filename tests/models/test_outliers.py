"""Rows far from the rest are left out of a Gaussian's training, and long tails are not."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

from bench import datasets
from djcore import JointDensityClassifier, JointDensityClassifierCV
from djcore._data import training_set
from djcore._shards import Batch, LocalShards
from djcore.sources import Categorical, Gaussian

from ..helpers import blanked, real_data

SOURCES = ["gaussian", Gaussian(covariance="tied"), Gaussian(covariance="full"), "infer"]


def blobs(n=300):
    rng, y = np.random.default_rng(0), np.arange(n) % 3
    return rng.normal(size=(n, 4)) + y[:, None] * [2, -1, 1, 0] + [0, 0, 50, 0], y


def spoiled(X, where=7, value=99999):
    X = X.copy()
    X[where] = value
    return X


def quiet_fit(sources, *data, **settings):
    with warnings.catch_warnings(action="error"):
        return JointDensityClassifier(sources, **settings).fit(*data)


def assert_leaves_out(rows, X, y, sources="gaussian"):
    kept = np.delete(np.arange(len(y)), rows)
    clean = quiet_fit(sources, X.iloc[kept] if hasattr(X, "iloc") else X[kept], y[kept])
    with pytest.warns(UserWarning, match=f"leaves out row {rows[0]} ") as caught:
        model = JointDensityClassifier(sources).fit(X, y)
    assert_array_equal(model.predict_proba(X), clean.predict_proba(X))
    (warning,) = caught
    assert warning.filename == __file__
    return str(warning.message)


@pytest.mark.parametrize("sources", SOURCES)
@pytest.mark.parametrize("value", [99999, -999, 1e30])
def test_the_fit_is_that_to_the_other_rows(sources, value):
    X, y = blobs()
    assert_leaves_out([7], spoiled(X, value=value), y, sources)


def test_outliers_do_not_hide_each_other():
    X, y = blobs()
    rows = list(range(10, 18))
    X[rows] = np.geomspace(1e3, 1e9, 8)[:, None] * (-1) ** np.arange(8)[:, None]
    assert "7 more rows like it (11, 12, 13, 14, 15, ...)" in assert_leaves_out(rows, X, y)


def test_a_smaller_gap_is_enough_in_several_columns():
    X, y = blobs()
    far = X.mean(axis=0) + 30 * X.std(axis=0)
    assert_leaves_out([7], spoiled(X, value=far), y)
    quiet_fit("gaussian", spoiled(X, (7, 0), far[0]), y)


@pytest.mark.parametrize("form", [np.float32, sparse.csr_array, lambda X: blanked(X, 0.1)])
def test_one_cell_in_any_form_of_matrix(form):
    X, y = blobs()
    message = assert_leaves_out([7], form(spoiled(X, (7, 2))), y)
    assert "column 2 holds 99999" in message


def test_only_the_gaussian_columns_of_a_table_count():
    X, y = blobs()
    frame = pd.DataFrame(spoiled(spoiled(X, (7, 1)), (9, 3)), columns=list("abcd"))
    sources = [Gaussian(["b", "a"]), Categorical("d", bins=4)]
    assert "'b' holds 99999" in assert_leaves_out([7], frame, y, sources)


def test_infer_keeps_the_row_where_it_takes_bins():
    X, y = blobs(3300)
    quiet_fit("infer", spoiled(X), y)


@pytest.mark.parametrize("sources", ["gaussian", "infer"])
def test_rows_in_shards_are_numbered_as_a_whole(sources):
    X, y = blobs()
    X = spoiled(X, [100, 250])
    # The second shard holds only an outlier.
    shards = LocalShards(
        [Batch(*part) for part in zip(*(np.split(v, [100, 101]) for v in (X, y)), strict=True)]
    )
    models = []
    for data in ((X, y), (shards, None)):
        with pytest.warns(UserWarning, match=r"row 100 .* like it \(250\)"):
            models.append(JointDensityClassifier(sources, tol=1e-10).fit(*data))
    assert_allclose(*(model.predict_proba(blobs()[0]) for model in models), atol=1e-4)


def test_a_tall_matrix_in_blocks(monkeypatch):
    monkeypatch.setattr(training_set, "_ENTRIES_PER_BLOCK", 100)
    monkeypatch.setattr(training_set, "_CELLS_PER_BLOCK", 100)
    X, y = blobs(9000)
    with pytest.warns(UserWarning, match="row 8001 "):
        model = JointDensityClassifier("gaussian").fit(spoiled(X, 8001), y)
    assert_allclose(model.predict_proba(X), quiet_fit("gaussian", X, y).predict_proba(X), atol=0.02)


def test_whole_weights_are_repeats():
    X, y = blobs()
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    weights[7], bad = 3, spoiled(X)
    models = []
    for data in ((bad, y, weights), (bad.repeat(weights, axis=0), y.repeat(weights))):
        with pytest.warns(UserWarning, match="as an outlier"):
            models.append(JointDensityClassifier("gaussian", tol=1e-10).fit(*data))
    assert_allclose(*(model.predict_proba(X) for model in models), atol=1e-4)
    # A row of no weight is not there, and one that stands for many rows is not rare.
    for weight in (0, 100):
        weights[7] = weight
        quiet_fit("gaussian", bad, y, weights)


def test_a_class_that_lies_far_out_is_kept():
    X, y = blobs()
    X[:5], y[:5] = X[:5] + 1e4, 3
    assert quiet_fit("gaussian", X, y).predict(X[:5]).tolist() == [3] * 5


@pytest.mark.parametrize("settings", [{"C": 1.0}, {"generative_weight": 0.1}])
def test_a_given_setting_keeps_every_row(settings):
    X, y = blobs()
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = JointDensityClassifier("gaussian", **settings).fit(spoiled(X), y)
    assert not any("outlier" in str(warning.message) for warning in caught)
    assert model.sources_[0].covariance_.max() > 1e6


def test_naive_bayes_stays_exact():
    X, y = blobs()
    model = quiet_fit("gaussian", spoiled(X), y, generative_weight=1, C=np.inf, alpha=0)
    assert_allclose(model.sources_[0].mean_, GaussianNB().fit(spoiled(X), y).theta_)


def test_the_search_leaves_it_out_too():
    X, y = blobs()
    with pytest.warns(UserWarning, match="row 7 "):
        model = JointDensityClassifierCV("gaussian", random_state=0).fit(spoiled(X), y)
    assert model.score(X, y) > quiet_fit("gaussian", X, y).score(X, y) - 0.02


@pytest.mark.parametrize("n", [30, 300, 3000])
def test_long_tails_and_rare_values_are_kept(n):
    rng = np.random.default_rng(n)
    columns = [rng.lognormal(0, 2, (n, 5)), rng.standard_t(2, (n, 5)), rng.pareto(1.5, (n, 5))]
    columns += [rng.lognormal(0, 1, (n, 5)) * (rng.random((n, 5)) < 0.03), np.eye(n, 2)]
    X = np.hstack([*columns, np.ones((n, 1)), np.full((n, 1), np.nan)])
    quiet_fit("gaussian", X, np.arange(n) % 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adult-train", "bank", "sick", "electricity"])
def test_real_tables_lose_no_row(name):
    frame = pd.read_csv(real_data(datasets.data_file, f"{name}.csv.gz"))
    quiet_fit("gaussian", frame.select_dtypes("number"), frame.iloc[:, -1])
