"""The one-pass E-step of diagonal Gaussians, and the kernels that make features as they go."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from djcore import Mixture
from djcore._families.gaussian import Moments, Standardizer
from djcore._families.gaussian_features import GaussianFeatures, _chunks
from djcore.sources import Gaussian

from ..helpers import blanked

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def clusters(n, width, k, apart=1.0):
    rng = np.random.default_rng(0)
    own = np.arange(n) % k
    centres, spreads = apart * rng.normal(size=(k, width)), rng.uniform(0.7, 1.4, (k, width))
    return centres[own] + spreads[own] * rng.normal(size=(n, width))


def stepped(start, X, steps, weights=None, **settings):
    model = copy.deepcopy(start).set_params(warm_start=True, max_iter=steps, tol=0, alpha=0)
    return model.set_params(**settings).fit(X, sample_weight=weights)


def fitted_values(model):
    (source,) = model.sources_
    return model.weights_, source.mean_, source.covariance_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (9, 3), (700, 7), (60_000, 9)])
def test_moments_of_columns(pool, shape, dtype):
    rng = np.random.default_rng(0)
    X, weights = (1e4 + rng.normal(size=shape)).astype(dtype), rng.uniform(0.1, 2, shape[0])
    X[1:][rng.random(X[1:].shape) < 0.2] = np.nan
    X = np.column_stack([X, np.full(len(X), np.nan, dtype)])
    X[: len(X) // 2, 0] = np.nan
    found, known = Moments.of(X, weights), np.ma.masked_invalid(X[:, :-1].astype(float))
    mean = np.ma.average(known, axis=0, weights=weights)
    assert_array_equal([found.low[:-1], found.high[:-1]], [known.min(axis=0), known.max(axis=0)])
    assert_allclose((found.low + found.offset)[:-1], mean, rtol=1e-12)
    assert_allclose(found.squares[:-1], weights @ ((known - mean) ** 2).filled(0), atol=1e-20)
    assert np.isnan(found.low[-1])
    assert found.weight_sum[-1] == found.squares[-1] == 0


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n", "width", "k"), [(2, 1, 1), (131, 3, 2), (250, 9, 5), (61, 600, 17), (4000, 33, 70)]
)
def test_products_agree_with_numpy(isa, pool, n, width, k, dtype, gaps):
    rng = np.random.default_rng(0)
    raw = np.column_stack([np.ones(n), 50 + 3 * clusters(n, width, k)]).astype(dtype, order="F")
    raw[2:][rng.random(raw[2:].shape) < gaps] = np.nan
    weights = rng.uniform(0.1, 2, n)
    scaler = Standardizer.fit(Moments.of(raw, weights), None)
    data, z = GaussianFeatures.of(raw, scaler), ((raw - scaler.center) / scaler.scale)[:, 1:]
    seen = [~np.isnan(z)] if np.isnan(z).any() else []
    features = np.column_stack([np.nan_to_num(z), np.nan_to_num(z**2), *seen, np.ones(n)])
    table = rng.normal(size=(features.shape[1], k)) / np.sqrt(width)
    scores, R = features @ table, rng.normal(size=(n, k))

    out = np.ones((n, k))
    data.product(table, out, True)
    assert_allclose(out, scores + 1, atol=1e-11)
    data.take(slice(1, n)).product(table, out[1:], False)
    assert_allclose(out[1:], scores[1:], atol=1e-11)
    assert_allclose(data.transposed_product(R), features.T @ R, atol=1e-10)
    for single, slack in ((False, 1e-12), (True, 2e-5)):
        likelihood, sums = data.e_step(table, weights, single=single)
        assert likelihood == pytest.approx(weights @ logsumexp(scores, axis=1), abs=n * slack)
        wanted = features.T @ (weights[:, None] * softmax(scores, axis=1))
        assert_allclose(sums, wanted, rtol=slack, atol=slack * np.sqrt(n))


def test_a_step_with_gaps_and_weights_is_the_textbook_one():
    X, weights = blanked(clusters(500, 6, 3), 0.2), np.random.default_rng(0).uniform(0, 2, 500)
    start = Mixture("gaussian", n_components=3, max_iter=1, random_state=0).fit(X)
    shares, mean, variance = fitted_values(start)
    joint = np.nansum(norm.logpdf(X[:, None], mean, np.sqrt(variance)), axis=2) + np.log(shares)
    R = weights[:, None] * softmax(joint, axis=1)
    mass = R.T @ ~np.isnan(X)
    mean = R.T @ np.nan_to_num(X) / mass
    wanted = R.sum(axis=0) / R.sum(), mean, R.T @ np.nan_to_num(X**2) / mass - mean**2
    for ours, theirs in zip(fitted_values(stepped(start, X, 1, weights)), wanted, strict=True):
        assert_allclose(ours, theirs, rtol=1e-9)


def test_one_source_steps_as_two_do():
    X, settings = blanked(clusters(400, 4, 3), 0.1), {"n_components": 3, "random_state": 0}
    one = Mixture("gaussian", alpha=2, **settings).fit(X)
    two = Mixture([Gaussian([0, 1]), Gaussian([2, 3])], alpha=2, **settings).fit(X)
    assert_allclose(one.history_, two.history_, rtol=1e-10)


def test_goes_on_from_a_start_that_overfits():
    X = clusters(2000, 40, 4, apart=0.1)
    peer = GaussianMixture(4, covariance_type="diag", reg_covar=0, max_iter=1, random_state=0)
    start = Mixture.from_sklearn(peer.fit(X[:100]))
    assert start.score(X) < Mixture("gaussian").fit(X).score(X)
    peer.set_params(warm_start=True, max_iter=5, tol=0).fit(X)
    wanted = peer.weights_, peer.means_, peer.covariances_
    for ours, theirs in zip(fitted_values(stepped(start, X, 5)), wanted, strict=True):
        assert_allclose(ours, theirs, atol=1e-9)


def test_blocks_step_as_the_whole_does():
    da = pytest.importorskip("dask.array")
    X = clusters(900, 5, 3)
    X[:300] = blanked(X[:300], 0.2)
    start = Mixture("gaussian", n_components=3, max_iter=1, random_state=0).fit(X)
    parts = stepped(start, da.from_array(X, chunks=((300, 0, 1, 599), 5)), 3)
    assert_allclose(parts.history_, stepped(start, X, 3).history_, rtol=1e-11)


def test_drops_a_start_on_another_scale():
    X, model = clusters(600, 4, 3, apart=4), Mixture("gaussian", n_components=3, random_state=0)
    cold = copy.deepcopy(model).fit(X)
    warm = model.fit(X * 1e-3 + 100).set_params(warm_start=True).fit(X)
    assert_array_equal(warm.history_, cold.history_)


def test_a_component_that_wins_only_late_rows_is_not_idle(recwarn):
    X = clusters(6000, 3, 2, apart=9)
    X = np.vstack([X[::2], X[1::2]])
    stepped(Mixture("gaussian", n_components=2, random_state=0).fit(X), X, 1)
    assert not [w for w in recwarn if "likeliest" in str(w.message)]


@pytest.mark.parametrize(
    ("apart", "shift", "weight", "slack"),
    [
        (1, 0, 1, 1e-5),
        (1, 1e4, 1, 1e-5),
        # Float32 could not hold these three, so they are worked on in float64.
        (300, 0, 1, 1e-8),
        (1, 0, 1e-9, 1e-10),
        (1, 0, 1e40, 1e-10),
    ],
)
def test_float32_fits_as_float64_does(apart, shift, weight, slack):
    X = (clusters(3000, 12, 4, apart) + shift).astype(np.float32)
    start = Mixture("gaussian", n_components=4, max_iter=1, random_state=0).fit(X)
    fits = [stepped(start, X.astype(t), 3, np.full(3000, weight)) for t in (np.float32, float)]
    (shares, mean, variance), wanted = map(fitted_values, fits)
    assert_allclose(shares, wanted[0], rtol=slack)
    assert_allclose(mean, wanted[1], rtol=0, atol=slack)
    assert_allclose(variance, wanted[2], rtol=slack)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_threads_do_not_change_the_bits(dtype):
    X = clusters(40_000, 24, 8).astype(dtype)
    start = Mixture("gaussian", n_components=8, max_iter=1, random_state=0).fit(X[:2000])
    assert len(_chunks(*X.shape, 8)) > 2
    one, *others = (stepped(start, X, 2, n_jobs=n) for n in (1, 2, 3))
    for other in others:
        assert_array_equal(other.parameters_, one.parameters_)
        assert_array_equal(other.history_, one.history_)
