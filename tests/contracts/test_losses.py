"""What every loss must do, against its formula and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from djcore._data import Targets
from djcore._losses import LogisticLoss, SoftmaxLoss

from ..helpers import numerical_gradient

N = 9
rng = np.random.default_rng(0)
CLASSES, WEIGHTS, MARGINS = np.arange(N) % 3, rng.uniform(0.5, 2, N), np.array([1.0, 0.5, 2])
PARTLY = np.where(np.arange(N) < 6, CLASSES, -1)
ONE_EACH, SEVERAL = np.arange(4), np.array([0, 2, 3, 6])
SOFT = rng.dirichlet(np.ones(3), 3)
DUAL = {
    "softmax": (SoftmaxLoss(), Targets(CLASSES, WEIGHTS, ONE_EACH)),
    "generative": (SoftmaxLoss(0.3), Targets(CLASSES, WEIGHTS, ONE_EACH)),
    "margins": (SoftmaxLoss(0.3, MARGINS), Targets(CLASSES, WEIGHTS, ONE_EACH)),
}
ALL = DUAL | {
    "components": (SoftmaxLoss(0.3, MARGINS), Targets(CLASSES, WEIGHTS, SEVERAL)),
    "unlabelled": (SoftmaxLoss(0.3), Targets(PARTLY, WEIGHTS, SEVERAL)),
    "soft-labels": (SoftmaxLoss(0.3), Targets(PARTLY, WEIGHTS, SEVERAL, SOFT)),
}


def each(cases):
    return pytest.mark.parametrize(("loss", "targets"), cases.values(), ids=cases)


def point(targets):
    rng, n_components = np.random.default_rng(1), targets.component_offsets[-1]
    return rng.normal(size=(N, n_components)), rng.normal(size=n_components)


def by_formula(loss, targets, scores):
    """The conditional and the marginal log-likelihood."""
    owner = np.repeat(np.arange(3), np.diff(targets.component_offsets))
    if loss.margins is not None:
        scores = scores - (owner == targets.classes[:, None]) * loss.margins[owner]
    marginal = logsumexp(scores, axis=1)
    by_class = np.column_stack([logsumexp(scores[:, owner == k], axis=1) for k in range(3)])
    labels = 1.0 * (targets.classes[:, None] == np.arange(3))
    if targets.soft_labels is not None:
        labels[targets.classes < 0] = targets.soft_labels
    return WEIGHTS @ (labels * (by_class - marginal[:, None])).sum(axis=1), WEIGHTS @ marginal


@each(ALL)
def test_value_and_gradient(loss, targets, pool):
    scores, intercepts = point(targets)

    def value(flat):
        conditional, marginal = by_formula(loss, targets, flat.reshape(scores.shape) + intercepts)
        return -conditional - loss.generative_weight * marginal

    residuals = scores.copy()
    sums = loss.value_and_grad(residuals, intercepts, loss.prepare(targets, np.float64))
    assert_allclose(sums[:2], by_formula(loss, targets, scores + intercepts))
    assert_allclose(-residuals.ravel(), numerical_gradient(value, scores.ravel()), atol=1e-8)
    assert_allclose(sums[2], residuals.sum(axis=0), atol=1e-12)


@each(ALL)
def test_values_add_across_shards(loss, targets, pool):
    scores, intercepts = point(targets)

    def sums(rows):
        prepared = loss.prepare(targets.take(rows), np.float64)
        return np.hstack(loss.value_and_grad(scores[rows].copy(), intercepts, prepared))

    assert_allclose(sums(slice(0, 7)) + sums(slice(7, N)), sums(slice(0, N)), atol=1e-12)


@each(DUAL)
def test_hessian_diag(loss, targets, pool):
    (scores, intercepts), step = point(targets), 1e-4
    H, p = loss.hessian_diag(scores.copy(), intercepts, loss.prepare(targets, np.float64))
    for (i, k), found in np.ndenumerate(H):
        move = np.zeros_like(scores)
        move[i, k] = step
        up, here, down = (
            by_formula(loss, targets, scores + intercepts + s * move)[0] for s in (1, 0, -1)
        )
        assert WEIGHTS[i] * found == pytest.approx((2 * here - up - down) / step**2, abs=1e-5)
    assert_allclose(p.sum(axis=1), 1)


@each(DUAL)
def test_the_duality_gap_is_zero_only_at_the_models_own_probabilities(loss, targets, pool):
    (scores, intercepts), prepared = point(targets), loss.prepare(targets, np.float64)
    _, p = loss.hessian_diag(scores.copy(), intercepts, prepared)
    sums, gaps = loss.duality_gap(scores.copy(), intercepts, p, prepared)
    assert_allclose(gaps, 0, atol=1e-12)
    assert_allclose(sums[:2], by_formula(loss, targets, scores + intercepts))
    _, gaps = loss.duality_gap(scores, intercepts, loss.initial_dual(prepared), prepared)
    assert_allclose(gaps, -loss.dual_weights(prepared) * np.log(p[np.arange(N), CLASSES]), 1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_logistic_loss_and_its_whole_hessian(n_classes):
    codes, rng = CLASSES % n_classes, np.random.default_rng(2)
    loss = LogisticLoss(codes, n_classes, WEIGHTS)
    scores, v = rng.normal(size=(2, N, 1 if n_classes == 2 else 3))
    p = softmax(np.c_[np.zeros(N), scores] if n_classes == 2 else scores, axis=1)
    assert loss.value(scores) == pytest.approx(-WEIGHTS @ np.log(p[np.arange(N), codes]))
    residuals, B = loss.derivatives(scores)
    gradient = numerical_gradient(lambda x: loss.value(x.reshape(scores.shape)), scores.ravel())
    assert_allclose(-residuals.ravel(), gradient, atol=1e-8)
    up, down = (loss.derivatives(scores + step * v)[0] for step in (1e-5, -1e-5))
    assert_allclose(B.times(B.transposed_times(v)), (down - up) / 2e-5, atol=1e-8)
