"""Data frames as they come."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from djcore import JointDensityClassifier, LogLinearClassifier, Mixture
from djcore._data.bins import bin_edges
from djcore._linalg.quantiles import QuantileSketch
from djcore.sources import Bernoulli, Categorical, Dirichlet, Gaussian, Poisson, infer

from ..helpers import assert_probabilities

COVARIANCES = pytest.mark.parametrize("covariance", ["diag", "tied", "full"])


def people(n=400, seed=0, missing=0.0):
    """Every column says something of the label."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, n)

    def pick(values):
        return np.array(values, object)[(y + (rng.random(n) < 0.25)) % 2]

    days = pd.to_timedelta(np.round(rng.normal(100 * y, 80)), "D")
    frame = pd.DataFrame(
        {
            "town": pick(["Oulu", "NA"]),
            "name": pd.array(pick(["a", "b"]), "string"),
            "grade": pd.Categorical(pick([10, 20])),
            "member": pd.array(pick([True, False]), "boolean"),
            "children": pd.array(rng.poisson(1 + 2 * y), "Int64"),
            "height": rng.normal(170 + 10 * y, 8),
            "income": rng.lognormal(2 * y, 2),
            "gains": np.where(rng.random(n) < 0.05 + 0.3 * y, rng.lognormal(8, 1, n), 0),
            "joined": pd.Timestamp("2020-01-01", tz="Europe/Helsinki") + days,
            "left": (pd.Timestamp("2021-01-01") + days[::-1] + 2 * days).strftime("%Y-%m-%d"),
            "waited": days * 0.5 + pd.to_timedelta(rng.integers(0, 50, n), "D"),
        }
    )
    return frame.mask(rng.random(frame.shape) < missing), y


def chosen(sources):
    return {
        name: repr(type(s).__name__) + str(getattr(s, "bins", ""))
        for s in sources
        for name in s.columns
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [400, 6000])
def test_infer_uses_every_kind_of_column(n):
    (X, y), (new, truth) = people(n, missing=0.1), people(1000, seed=1)
    model = JointDensityClassifier("infer").fit(X, y)
    assert repr(model.sources_) == repr(infer(X))
    assert sorted(chosen(model.sources_)) == sorted(X)
    assert model.score(new, truth) > 0.93
    for name in X:
        alone = JointDensityClassifier("infer").fit(X[[name]], y)
        assert alone.score(new[[name]], truth) > 0.6, name


@pytest.mark.parametrize("n", [400, 6000])
def test_impute_keeps_the_frame_as_it_was(n):
    X, y = people(n, missing=0.2)
    X.index = X.index[::-1] + 7
    before, model = X.copy(), JointDensityClassifier("infer").fit(X, y)
    shuffled = X[X.columns[::-1]].assign(extra=np.nan)
    filled = model.impute(shuffled)
    assert filled.pop("extra").isna().all() and filled.notna().all().all()
    pd.testing.assert_frame_equal(filled[X.columns].mask(X.isna()), X)
    pd.testing.assert_frame_equal(X, before)
    assert model.score(filled, y) > 0.85


@pytest.mark.parametrize("n", [400, 6000])
def test_samples_look_like_the_frame(n):
    X, y = people(n)
    model = JointDensityClassifier("infer").fit(X, y)
    drawn, labels = model.sample(500, random_state=0)
    assert list(drawn) == list(X) and set(drawn.town) == {"Oulu", "NA"}
    assert drawn.grade.dtype == X.grade.dtype and drawn.member.dtype == "boolean"
    assert abs(drawn.joined.mean() - X.joined.mean()) < pd.Timedelta(30, "D")
    assert model.score(drawn, labels) > 0.9


def test_explain_gives_a_frame_in_which_the_telling_column_leads():
    X, y = people()
    X = X.assign(secret=np.where(y, "yes", "no")).set_index(X.index + 5)
    shares = JointDensityClassifier("infer").fit(X, y).explain(X).shares
    assert shares.mean().idxmax() == "secret" and shares.index.equals(X.index)


ROW_NUMBERS = {
    "from zero": np.arange(150),
    "floats": np.arange(150.0) + 1,
    "steps": 10**6 - 1000 * np.arange(150),
    "with holes": np.sort(np.random.default_rng(0).choice(400, 150, replace=False)),
    "names": [f"row{k:03}" for k in range(150)],
    "text": [str(k) for k in range(150)],
    "days": pd.date_range("2020-01-01", periods=150),
}


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("kind", ROW_NUMBERS)
@pytest.mark.slow
def test_a_column_that_numbers_the_rows_is_left_out(kind, shuffle):
    X, y = load_iris(return_X_y=True, as_frame=True)
    numbered = (
        X.assign(n=ROW_NUMBERS[kind]).sample(frac=1, random_state=0)
        if shuffle
        else X.assign(n=ROW_NUMBERS[kind])
    )
    y = y[numbered.index]
    with pytest.warns(UserWarning, match="column 'n' only numbers"):
        model = JointDensityClassifier("infer").fit(numbered, y)
    expected = JointDensityClassifier("infer").fit(X.loc[y.index], y).predict_proba(X)
    assert_array_equal(model.predict_proba(X), expected)


def test_sparse_serial_numbers_are_known_by_their_name():
    ids = np.random.default_rng(0).choice(10**9, 100, replace=False)
    frame = pd.DataFrame({"customerID": ids, "paid": ids, "x": np.sort(np.sqrt(ids))})
    with pytest.warns(UserWarning, match="customerID"):
        assert sorted(chosen(infer(frame))) == ["paid", "x"]


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
@pytest.mark.slow
def test_small_tables_keep_up_with_logistic_regression(load):
    X, y = load(return_X_y=True, as_frame=True)
    peer, folds = (
        make_pipeline(StandardScaler(), LogisticRegression()),
        KFold(5, shuffle=True, random_state=0),
    )
    ours, theirs = (
        cross_val_score(m, X, y, cv=folds).mean() for m in (JointDensityClassifier("infer"), peer)
    )
    assert ours > theirs - 0.015


@pytest.mark.parametrize("marker", [None, np.nan, pd.NA, pd.NaT])
def test_all_markers_of_a_gap_are_alike(marker):
    X, y = people(missing=0.2)
    other = pd.DataFrame(
        np.where(X.isna(), np.array(marker, object), X.astype(object)),
        columns=X.columns,
        dtype=object,
    )
    sources = [
        Categorical(["town", "name", "grade", "member"]),
        Gaussian(["height", "joined", "waited"]),
        Poisson("children"),
    ]
    expected = JointDensityClassifier(sources).fit(X, y).predict_proba(X)
    assert_allclose(
        JointDensityClassifier(sources).fit(other, y).predict_proba(other), expected, atol=1e-6
    )


def test_an_unseen_category_is_missing_but_is_not_overwritten():
    X, y = people()
    model, new = JointDensityClassifier("infer").fit(X, y), X.assign(town="Turku")
    assert_array_equal(model.score_samples(new), model.score_samples(X.assign(town=None)))
    assert (model.impute(new).town == "Turku").all()


def test_a_table_read_again_as_text_gives_the_same_result():
    X, y = people(missing=0.1)
    model = JointDensityClassifier("infer").fit(X, y)
    text = X.copy()
    for name in ("grade", "member", "children", "height", "joined"):
        text[name] = [" ?" if pd.isna(value) else str(value) for value in X[name]]
    text["left"] = [v if pd.isna(v) else datetime.date.fromisoformat(v) for v in X.left]
    assert_allclose(model.predict_proba(text), model.predict_proba(X))


def test_lists_and_arrays_of_mixed_cells():
    rows, y = (
        [["a", 1.0], ["a", 2.5], ["b", 7.0], [None, 9.5], ["b", None]] * 3,
        [0, 0, 1, 1, 1] * 3,
    )
    expected = JointDensityClassifier("infer").fit(pd.DataFrame(rows), y).predict_proba(rows)
    for X in (rows, np.array(rows, object)):
        model = JointDensityClassifier("infer").fit(X, y)
        assert_array_equal(model.predict_proba(X), expected)
        assert model.impute(X)[3, 0] == "b"


def test_a_masked_value_is_missing():
    X, y = load_iris(return_X_y=True)
    model = JointDensityClassifier("gaussian").fit(X, y)
    expected = model.score_samples(np.where(X > 5, np.nan, X))
    assert_array_equal(model.score_samples(np.ma.masked_greater(X, 5)), expected)


@pytest.mark.parametrize("labels", [list("abcd"), [3, 1, 0, 2]])
def test_columns_in_another_order_are_matched_by_label(labels):
    X, y = load_iris(return_X_y=True)
    frame = pd.DataFrame(X, columns=labels)
    model = JointDensityClassifier([Gaussian([0, 1]), Categorical([2, 3], bins=4)]).fit(frame, y)
    assert_allclose(model.predict_proba(frame[labels[::-1]]), model.predict_proba(X))


@pytest.mark.parametrize(
    ("source", "value", "message"),
    [
        (Gaussian("height"), "tall", "Expected a number .* column 'height' holds 'tall' in row 7"),
        (Gaussian("height"), "1,5", "column 'height' holds '1,5' in row 7"),
        (Gaussian("height"), np.inf, "infinity: column 'height' holds inf in row 7"),
        (Categorical("height", bins=5), "tall", "column 'height' holds 'tall' in row 7"),
        (Poisson("children"), -2, "Negative .* column 'children' holds -2 in row 7"),
        (Gaussian("left"), "2021-02-30", "column 'left' holds '2021-02-30' in row 7"),
    ],
)
def test_errors_name_the_column_and_the_value(source, value, message):
    X, y = people()
    model, bad = JointDensityClassifier(source).fit(X, y), X.astype(object)
    bad.loc[7, source.columns] = value
    with pytest.raises(ValueError, match=message):
        model.predict(bad)
    with pytest.raises(ValueError, match=message):
        model.fit(bad, y, np.arange(len(y)) > 2)


def test_one_typo_does_not_turn_numbers_into_categories():
    X, y = people()
    X = X.astype({"height": object})
    X.loc[7, "height"] = "17O"
    with pytest.raises(ValueError, match="column 'height' holds '17O' in row 7"):
        JointDensityClassifier("infer").fit(X, y)


def test_log_linear_refuses_gaps():
    with pytest.raises(ValueError, match=r"NaN.* column 1 holds nan in row 0"):
        LogLinearClassifier().fit([[0, np.nan], [1, 1]], [0, 1])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (Gaussian(covariance="round"), "covariance must be"),
        (Gaussian(covariance=np.eye(3)), "4 x 4"),
        (Gaussian(covariance=np.ones((4, 4))), "positive definite"),
        (Categorical(bins=1), "bins must be"),
        (Categorical(categories=[[1]]), "each of the 4 columns"),
        (Dirichlet(), "row 0 sums to 10.2 from column 0 to column 3"),
        (Dirichlet(0), "two or more"),
    ],
)
def test_bad_source_settings(source, message):
    with pytest.raises(ValueError, match=message):
        Mixture(source).fit(load_iris().data)


def test_a_covariance_matrix_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="limit of 4096"):
        Mixture(Gaussian(covariance="full")).fit(np.eye(2, 5000))


def test_given_categories():
    source = Categorical(categories=[["b", "z", "a"]])
    model = Mixture(source, alpha=1).fit([["a"], ["a"], ["b"], ["other"]])
    assert_allclose(model.sources_[0].mean_, [[2 / 6, 1 / 6, 3 / 6]])


@pytest.mark.parametrize(
    "source", ["infer", *(Gaussian(covariance=c) for c in ("diag", "tied", "full"))]
)
@pytest.mark.parametrize("value", [7.0, np.nan])
def test_a_constant_or_empty_column_changes_nothing(source, value):
    X, y = load_iris(return_X_y=True)
    X, y = X[20:], y[20:]
    expected = JointDensityClassifier(source).fit(X, y).predict_proba(X)
    model = JointDensityClassifier(source).fit(np.c_[X, np.full(130, value)], y)
    for new in (7, 1e6, np.nan):
        assert_allclose(model.predict_proba(np.c_[X, np.full(130, new)]), expected, atol=0.01)
        assert np.isfinite(model.score_samples(np.c_[X, np.full(130, new)])).all()


@COVARIANCES
def test_a_column_constant_within_one_class(covariance):
    X, y = load_iris(return_X_y=True)
    X[y == 1, 0] = 6
    model = JointDensityClassifier(Gaussian(covariance=covariance)).fit(X, y)
    assert model.score(X, y) > 0.95 and model.score(X + 0.01, y) > 0.95


@COVARIANCES
def test_a_small_spread_far_from_zero(covariance):
    X, y = load_iris(return_X_y=True)
    plain, far = (
        JointDensityClassifier(Gaussian(covariance=covariance)).fit(Z, y)
        for Z in (X, 1e6 + X / 1000)
    )
    assert_allclose(far.predict_proba(1e6 + X / 1000), plain.predict_proba(X), atol=1e-3)
    assert_allclose(
        far.score_samples(1e6 + X / 1000), plain.score_samples(X) + 4 * np.log(1000), atol=1e-2
    )
    assert_probabilities(plain.predict_proba(np.vstack([X[:2] * 1e3, X[:2] * 1e90])), 3)


@COVARIANCES
@pytest.mark.parametrize("settings", [{}, {"generative_weight": 1, "C": np.inf, "alpha": 0}])
def test_more_columns_than_rows(covariance, settings):
    y = np.arange(230) % 2
    X = np.random.default_rng(0).normal(size=(230, 60)) + y[:, None]
    model = JointDensityClassifier(Gaussian(covariance=covariance), **settings).fit(X[:30], y[:30])
    assert np.isfinite(model.score_samples(X)).all()
    assert model.score(X[30:], y[30:]) > 0.9


@pytest.mark.parametrize("seed", range(40))
def test_bins_are_ordered_occupied_and_give_a_heavy_value_its_own(seed):
    rng = np.random.default_rng(seed)
    x = np.round(rng.lognormal(size=rng.integers(20, 400)), rng.integers(0, 4))
    heavy, n_bins = x[0], rng.integers(3, 20)
    x = np.r_[x, np.full(len(x), heavy)]
    edges, medians = bin_edges(QuantileSketch(x, np.ones(len(x))), n_bins)
    codes = np.searchsorted(edges, x, "right")
    assert len(medians) == len(set(codes)) <= n_bins
    assert_array_equal(np.searchsorted(edges, medians, "right"), np.arange(len(medians)))
    assert set(x[codes == codes[-1]]) == {heavy}


def test_bins_hold_equal_weights():
    x = np.random.default_rng(0).lognormal(size=1000)
    edges, _ = bin_edges(QuantileSketch(x, np.ones(1000)), 10)
    assert_array_equal(np.bincount(np.searchsorted(edges, x)), 100)


def test_a_repeated_row_does_not_hide_a_serial_number():
    frame = pd.DataFrame({"x": np.sqrt(np.arange(200)), "n": np.arange(200), "id": np.arange(200)})
    with pytest.warns(UserWarning, match="only numbers"):
        assert list(chosen(infer(frame.iloc[np.r_[:200, 5, 9]]))) == ["x"]


@pytest.mark.parametrize("stray", ["too low", "1,234.5"])
def test_numbers_left_as_text_are_reported(stray):
    column = [stray if k % 5 == 0 else f"{k % 50}.5" for k in range(300)]
    with pytest.warns(UserWarning, match=f"'x' looks like numbers, but holds '{stray}'"):
        infer(pd.DataFrame({"x": column}))


@pytest.mark.parametrize("form", ["{}_{}", "{}E10{}"])
def test_codes_are_not_numbers(form):
    (source,) = infer(pd.DataFrame({"x": [form.format(k % 5 + 1, k % 7) for k in range(300)]}))
    assert isinstance(source, Categorical) and source.bins is None


def test_a_few_dates_match_as_text_and_as_dates():
    text, y = pd.DataFrame({"day": ["2020-01-01", "2020-06-01"] * 20}), [0, 1] * 20
    dates = text.astype("M8[s]")
    for X, new in ((text, dates), (dates, text)):
        assert JointDensityClassifier("categorical").fit(X, y).score(new, y) == 1


@pytest.mark.parametrize("marker", [None, np.nan, pd.NaT])
def test_an_empty_column_is_imputed_in_the_training_type(marker):
    X, y = people()
    filled = (
        JointDensityClassifier("infer").fit(X, y).impute(pd.DataFrame([dict.fromkeys(X, marker)]))
    )
    assert filled.drop(columns="left").dtypes.equals(X.drop(columns="left").dtypes)
    assert 150 < filled.height[0] < 200 and filled.joined[0].year == 2020


def test_small_integers_short_durations_and_flags_keep_their_types():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "count": pd.array(rng.poisson(1, 200), "UInt8"),
            "delay": pd.to_timedelta(rng.integers(300, 400, 200), "ms"),
            "day": (
                pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, 200), "D")
            ).date,
            "flag": pd.array(rng.random(200) < 0.8, "boolean"),
        }
    )
    model = Mixture([Gaussian(["count", "delay", "day"]), Bernoulli("flag")]).fit(X)
    drawn, filled = model.sample(200, random_state=0)[0], model.impute(X.mask(np.eye(200, 4) > 0))
    for frame in (drawn, filled):
        assert frame.drop(columns="day").dtypes.equals(X.drop(columns="day").dtypes)
        assert abs(frame.delay.mean() - X.delay.mean()) < pd.Timedelta(10, "ms")
    assert type(filled.day[2]) is datetime.date and filled.flag[3]


def test_a_telling_gaussian_column_tops_both_classes():
    y = np.arange(300) % 2
    X = np.random.default_rng(0).normal(size=(300, 3)) + np.outer(y, [0, 2, 0])
    assert JointDensityClassifier("gaussian").fit(X, y).top_features(1).tolist() == [[1], [1]]
