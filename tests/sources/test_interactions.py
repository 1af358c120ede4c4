"""Columns that interact: the smooth penalty, mixtures of correlated Gaussians, and their search."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.metrics import log_loss

from djcore import (
    FisherFeatures,
    JointDensityClassifier,
    JointDensityClassifierCV,
    Mixture,
    MultiLabelClassifier,
    Predictor,
    load,
    save,
)
from djcore._data import as_dataset
from djcore._families import CorrelatedFamily
from djcore.sources import Categorical, Gaussian, Text, infer, inferred_variants

from ..helpers import blanked

pytestmark = pytest.mark.filterwarnings("ignore:Components? .* likeliest for no training row")


def crossed(n, seed=0):
    """The label says whether a's sign matches the kind. No column says anything alone."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"a": rng.normal(size=n), "noise": rng.random(n), "kind": rng.choice(["p", "q"], n)}
    )
    return X, ((X.a > 0) == (X.kind == "p")).to_numpy(int)


def smooth(n_components=4, **settings):
    source = Categorical(bins=12, penalty="smooth")
    return JointDensityClassifier(source, n_components=n_components, random_state=0, **settings)


# From 32 components, training is in single precision.
@pytest.fixture(scope="module", params=[4, 16])
def model(request):
    return smooth(request.param).fit(*crossed(600))


def test_components_learn_an_interaction(model):
    assert model.score(*crossed(500, 1)) > 0.93
    assert smooth(1).fit(*crossed(600)).score(*crossed(500, 1)) < 0.6


def test_many_smooth_bins_follow_a_curve_that_the_ridge_makes_rough():
    rng, grid = np.random.default_rng(0), np.linspace(-2.5, 2.5, 200)[:, None]
    X, truth = rng.uniform(-2.5, 2.5, (1000, 1)), lambda x: 1 / (1 + np.exp(2 - x[:, 0] ** 2))
    y, errors = rng.random(1000) < truth(X), []
    for penalty in ("smooth", "ridge"):
        fitted = JointDensityClassifier(Categorical(bins=64, penalty=penalty)).fit(X, y)
        errors.append(np.abs(fitted.predict_proba(grid)[:, 1] - truth(grid)).mean())
    assert errors[0] < min(0.05, errors[1] / 2)


def test_a_gap_is_the_sum_over_its_values(model):
    X, source = crossed(20, 1)[0], model.sources_[0]
    for name, values in zip(X, source.categories_, strict=True):
        each = [model.predict_joint_log_proba(X.assign(**{name: value})) for value in values]
        found = model.predict_joint_log_proba(X.assign(**{name: X[name].mask(X.a < np.inf)}))
        assert_allclose(found, logsumexp(each, axis=0), atol=1e-6)


@pytest.mark.parametrize("compact", [False, True])
def test_a_stored_model_answers_and_updates_alike(model, compact, tmp_path):
    (X, y), path = crossed(200, 1), tmp_path / "model.djcore"
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.2)
    save(model, path, compact=compact)
    loaded, copied = load(path), pickle.loads(pickle.dumps(model))
    assert loaded.sources_[0].penalty == "smooth"
    for other in (loaded, copied, Predictor(path)):
        assert_array_equal(other.predict_proba(X), model.predict_proba(X))
    assert_allclose(
        loaded.partial_fit(X, y).predict_proba(X),
        copied.partial_fit(X, y).predict_proba(X),
        atol=1e-9,
    )


def test_the_density_explains_imputes_and_samples(model):
    X, labels = crossed(200, 1)
    why = model.explain(X)
    odds = np.abs(np.diff(model.predict_log_proba(X))[:, 0])
    assert_allclose(why.shares.sum(axis=1) + why.baseline, odds, atol=1e-6)
    assert model.impute(X.assign(a=np.nan)).a.between(-1, 1).all()
    drawn, y = model.sample(1000, random_state=0)
    assert (((drawn.a > 0) == (drawn.kind == "p")) == y).mean() > 0.8
    assert np.isfinite(FisherFeatures(model).fit(X, labels).transform(X).sum())


def test_a_warm_start_begins_at_the_optimum():
    X, y = crossed(600)
    model = smooth(warm_start=True).fit(X, y)
    first, n_iter = model.history_[-1], model.n_iter_
    assert model.fit(X, y).n_iter_ < n_iter / 2
    assert model.history_[-1] == pytest.approx(first, rel=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("n_components", [1, 4])
def test_a_stream_with_new_categories_ends_near_a_whole_fit(n_components):
    def rows(n, seed):
        X, y = crossed(n, seed)
        rng = np.random.default_rng(seed + 9)
        X["town"] = np.where(rng.random(n) < 0.8, y, 1 - y) + 2 * rng.integers(0, 3, n)
        return X.assign(town="t" + X.town.astype(str), noise=X.noise + y / 2), y

    (X, y), (X_test, y_test) = rows(2400, 0), rows(1000, 1)
    order = np.argsort((X.town > "t3") | (X.index >= 900), kind="stable")
    X, y, stream = X.iloc[order], y[order], smooth(n_components)
    for start in range(0, 2400, 400):
        stream.partial_fit(X[start : start + 400], y[start : start + 400])
    assert len(stream.sources_[0].categories_[3]) == 6
    ours, whole = (
        log_loss(y_test, fitted.predict_proba(X_test))
        for fitted in (stream, smooth(n_components).fit(X, y))
    )
    assert ours < whole + 0.04


def test_a_stream_takes_a_new_class():
    X, y = crossed(900)
    y = np.where(X.noise > 0.75, 2, y)
    first = (y < 2) & (X.index < 400)
    model = smooth().fit(X[first].assign(noise=X.noise.mask(X.index % 9 == 0, 1)), y[first])
    assert model.partial_fit(X[400:], y[400:]).score(X[:400], y[:400]) > 0.85


def test_other_estimators_take_the_smooth_penalty(tmp_path):
    (X, y), source = crossed(300), Categorical(["a", "noise"], bins=8, penalty="smooth")
    Y = np.c_[X.a > 0, X.noise > 0.5].astype(int)
    assert (MultiLabelClassifier(source).fit(X, Y).predict(X) == Y).mean() > 0.9
    plain = clone(source).set_params(penalty="ridge")
    found, expected = (Mixture(each, random_state=0).fit(X).score(X) for each in (source, plain))
    assert found == pytest.approx(expected)
    X["text"], y = np.where(y, "one kind of words", "some other terms"), y + 2 * Y[:, 0]
    model = JointDensityClassifier([source, Text("text")]).fit(X, y)
    assert model.score(X, y) > 0.9
    save(model, path := tmp_path / "model.djcore")
    found, expected = (each.partial_fit(X, y).predict_proba(X) for each in (load(path), model))
    assert_array_equal(found, expected)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"penalty": "lasso"}, "penalty must be"), ({"penalty": "smooth", "bins": 2000}, "1024 bins")],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        JointDensityClassifier(Categorical(**settings)).fit(*crossed(20))


def correlated(n, n_features, missing, n_jobs=1):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 3
    X = rng.normal(size=(n, n_features)) @ rng.normal(size=(n_features,) * 2) + y[:, None]
    X, settings = blanked(X, missing), {"C": 1, "generative_weight": 0.3, "tol": 1e-2}
    model = JointDensityClassifier(Gaussian(covariance="full"), n_jobs=n_jobs, **settings)
    return model.fit(X, y), X


@pytest.mark.parametrize("missing", [0, 0.05, 0.4, 0.9])
def test_correlated_marginals_are_scipys(missing):
    model, X = correlated(240, 12, 0)
    X, source = blanked(X[:30], missing), model.sources_[0]
    for x, found in zip(X, model.predict_joint_log_proba(X) - np.log(model.weights_), strict=True):
        if (seen := ~np.isnan(x)).any():
            pairs = zip(source.mean_[:, seen], source.covariance_[:, seen][:, :, seen], strict=True)
            assert_allclose(found, [stats.multivariate_normal(*p).logpdf(x[seen]) for p in pairs])
        else:
            assert_allclose(found, 0, atol=1e-9)


@pytest.mark.parametrize("missing", [0, 0.05, 0.5])
def test_products_give_the_sums_of_a_pass_for_each_component(missing, monkeypatch, pool):
    model, X = correlated(300, 9, missing)
    encoder, family, _, params = model.sources_[0]._fitted
    data = family.prepare(encoder.encode(as_dataset(X)))
    R = np.random.default_rng(1).normal(size=(300, 3))
    found = family.statistics(params, data, R)
    monkeypatch.setattr(CorrelatedFamily, "_takes_products", lambda *_: False)
    for ours, expected in zip(found, family.statistics(params, data, R), strict=True):
        assert_allclose(ours, expected, atol=1e-9)


def test_correlated_fits_are_the_same_on_any_threads():
    one, three = (correlated(3000, 10, 0.1, n_jobs)[0].parameters_ for n_jobs in (1, 3))
    assert_array_equal(one, three)


def test_infer_smooths_only_large_tables():
    for n, penalty in [(1999, "ridge"), (2000, "smooth")]:
        sources = [source for source in infer(crossed(n)[0]) if isinstance(source, Categorical)]
        assert {source.penalty for source in sources} == {penalty}


def test_only_plain_tables_have_variants():
    X, _ = crossed(200)
    for frame, names in [
        (X, {"bins", "full"}),
        (X[:50], set()),
        (X.assign(vector=list(np.eye(200, 3))), set()),
    ]:
        found = inferred_variants(infer(frame), as_dataset(frame), np.ones(len(frame)))
        assert set(found) == names


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bins", "full"])
def test_the_search_finds_an_interaction(kind):
    (X, y), (X_test, y_test) = crossed(2000 if kind == "bins" else 400), crossed(500, 1)
    if kind == "full":
        rng = np.random.default_rng(2)
        for frame, labels in ((X, y), (X_test, y_test)):
            frame["kind"] = (2 * labels - 1) * frame.a + rng.normal(size=len(frame)) / 20
    model = JointDensityClassifierCV("infer").fit(X, y)
    assert model.score(X_test, y_test) > 0.93
    assert isinstance(model.sources_[-1], Gaussian if kind == "full" else Categorical)
    refitted = JointDensityClassifier(**model.best_params_).fit(X, y)
    assert_allclose(refitted.predict_proba(X_test), model.predict_proba(X_test), atol=1e-6)
