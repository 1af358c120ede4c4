import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.mixture import GaussianMixture

from bench import datasets
from djcore import JointDensityClassifier, Mixture
from djcore._shards.local import single_shard
from djcore._solvers import starts
from djcore.sources import Gaussian

from ..helpers import as_texts, blanked, corpus, real_data, tagged


@pytest.fixture
def blobs():
    return make_blobs([150, 100, 50], n_features=3, cluster_std=[1.5, 1, 2], random_state=3)


@pytest.mark.parametrize("covariance", ["diag", "tied", "full"])
def test_agrees_with_scikit_learn(blobs, covariance):
    X, _ = blobs
    shared = {"n_components": 3, "tol": 1e-13, "max_iter": 2000, "n_init": 3, "random_state": 0}
    ours = Mixture(Gaussian(covariance=covariance), alpha=0, **shared).fit(X)
    theirs = GaussianMixture(covariance_type=covariance, reg_covar=0, **shared).fit(X)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-5)
    assert_allclose(
        [ours.bic(X), ours.aic(X), ours.score(X)], [theirs.bic(X), theirs.aic(X), theirs.score(X)]
    )


@pytest.mark.parametrize(
    ("source", "each"),
    [("multinomial", 3), ("bernoulli", 4), ("poisson", 4), ("categorical", 8), ("dirichlet", 4)],
)
def test_counts_its_free_parameters(source, each):
    X = np.random.default_rng(0).integers(1, 4, (60, 4)).astype(float)
    X = X / X.sum(axis=1, keepdims=True) if source == "dirichlet" else X
    model = Mixture(source, n_components=2, tol=1e-2, random_state=0).fit(X)
    assert model.aic(X) / 2 + model.score_samples(X).sum() == pytest.approx(2 * each + 1)


def test_bic_finds_the_number_of_clusters_despite_gaps(blobs):
    X = blanked(blobs[0], 0.15)
    bics = [
        Mixture("gaussian", n_components=k, n_init=3, random_state=0).fit(X).bic(X)
        for k in range(1, 6)
    ]
    assert np.argmin(bics) + 1 == 3


@pytest.mark.parametrize("source", ["multinomial", "bernoulli", "poisson"])
def test_finds_topics(source):
    X, y = corpus(n_rows=300, n_words=100, length=120)
    model = Mixture(source, n_components=3, n_init=3, random_state=0)
    assert adjusted_rand_score(y, model.fit_predict(X)) > 0.9
    assert model.top_features(4).shape == (3, 4)


@pytest.mark.parametrize("source", ["multinomial", "bernoulli", "poisson", "gaussian"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_warm_start_goes_on_where_the_last_fit_stopped(source):
    X = corpus(n_rows=300, n_words=40, length=8)[0]
    settings = {"n_components": 3, "tol": 0, "random_state": 0}
    halves = Mixture(source, max_iter=2, warm_start=True, **settings).fit(X).fit(X)
    whole = Mixture(source, max_iter=4, **settings).fit(X)
    assert_allclose(halves.history_, whole.history_[2:], rtol=1e-6)


def test_weights_are_repeats(blobs):
    X, repeats = blobs[0], np.random.default_rng(0).integers(0, 4, 300)
    settings = {"n_components": 3, "n_init": 3, "tol": 1e-13, "random_state": 0}
    weighted = Mixture("gaussian", **settings).fit(X, sample_weight=repeats)
    repeated = Mixture("gaussian", **settings).fit(X.repeat(repeats, axis=0))
    assert_allclose(weighted.score_samples(X), repeated.score_samples(X), atol=1e-5)
    assert weighted.bic(X, repeats) == pytest.approx(repeated.bic(X.repeat(repeats, axis=0)))


def test_restarts_keep_the_best():
    X, rng = corpus()[0], np.random.default_rng(0)
    singles = [Mixture(n_components=6, random_state=rng).fit(X).history_[-1] for _ in range(4)]
    best = Mixture(n_components=6, n_init=4, random_state=np.random.default_rng(0)).fit(X)
    assert best.history_[-1] == min(singles) < max(singles)


def test_samples_come_with_their_components(blobs):
    model = Mixture("gaussian", n_components=3, random_state=0).fit(blobs[0])
    X, components = model.sample(2000)
    assert (model.predict(X) == components).mean() > 0.95
    assert_array_equal(model.sample(2000)[0], X)


@pytest.mark.filterwarnings("error:Components")
def test_an_idle_component_is_reseeded(blobs, monkeypatch):
    def bad_start(objective, _):
        theta = starts._fit_to(objective, single_shard(np.minimum(blobs[1], 1)))
        theta[-1] = -1000
        return theta

    monkeypatch.setattr("djcore._fitting.density.generative_start", bad_start)
    model = Mixture("gaussian", n_components=3, random_state=0)
    assert adjusted_rand_score(blobs[1], model.fit_predict(blobs[0])) > 0.9


def test_idle_components_are_named():
    X, y = corpus(n_rows=30)
    y[0] = 3
    with pytest.warns(UserWarning, match=r"Components \[4, 5\] are the likeliest for no"):
        JointDensityClassifier(n_components={3: 3}, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="likeliest for no training row"):
        Mixture("gaussian", n_components=3, random_state=0).fit([[0.0], [1.0]] * 5)


def test_short_texts_leave_no_component_empty():
    X, Y = tagged(n_rows=1500, n_labels=30, length=6)
    texts, y = as_texts(X), Y.argmax(axis=1)
    found = Mixture("text", n_components=30, random_state=0).fit_predict(texts)
    with pytest.warns(UserWarning, match="Components"):
        blurred = Mixture("text", n_components=30, alpha=0.05, random_state=0).fit_predict(texts)
    assert len(set(found)) == 30
    assert normalized_mutual_info_score(y, found) > normalized_mutual_info_score(y, blurred)


@pytest.mark.parametrize(("unit", "n_components"), [(1.0, 12), (0.2, 5)])
def test_long_rows_and_few_components_keep_a_tenth_of_an_entry(unit, n_components):
    X = unit * (corpus()[0] > 0)
    model = Mixture(n_components=n_components, random_state=0).fit(X)
    assert model.sources_[0].alpha_ == pytest.approx(0.1 * unit)


@pytest.mark.slow
def test_the_intents_of_banking77():
    texts, y, *_ = real_data(datasets.texts, "banking77")
    found = Mixture("text", n_components=77, random_state=0).fit_predict(texts)
    kmeans = KMeans(77, random_state=0).fit_predict(datasets.vectors("banking77").X_train)
    assert len(set(found)) >= 75
    assert normalized_mutual_info_score(y, found) > normalized_mutual_info_score(y, kmeans) + 0.03
