"""Pickles and copies are made from the model file's fields, and must lose nothing."""

import copy
import io
import pickle
from unittest import mock

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

from djcore import FisherFeatures, FisherKernelClassifier, JointDensityClassifier, Mixture
from djcore.sources import Text

from ..compat import pickled
from ..saved import CASES, FIXTURES, answers, fitted, rows


def unpickled(model):
    return pickle.loads(pickle.dumps(model))


def assert_same_answers(model, other, X):
    expected, found = answers(model, X), answers(other, X)
    assert found.keys() == expected.keys() != set()
    for method in expected:
        assert_array_equal(found[method], expected[method], method)


def training_set(name):
    form, n_classes, _ = CASES[name]
    return rows(form, np.random.default_rng(0), n_classes=n_classes)


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("djcore"):
            assert f".{name}" in (FIXTURES / "public.txt").read_text(), f"{module}.{name}"
        return super().find_class(module, name)


@pytest.mark.parametrize("name", CASES)
def test_pickles_copies_and_memory_maps(name, tmp_path):
    model, X = fitted(name)
    joblib.dump(model, tmp_path / "model")
    for other in (
        PublicUnpickler(io.BytesIO(pickle.dumps(model))).load(),
        copy.copy(model),
        copy.deepcopy(model),
        joblib.load(tmp_path / "model", mmap_mode="r"),
    ):
        assert vars(other).keys() == vars(model).keys()
        assert_same_answers(model, other, X)
        assert repr(clone(other)) == repr(other) and not hasattr(clone(other), "n_iter_")


@pytest.mark.parametrize("name", ["text", "table", "tied", "mixture", "loglinear", "merged"])
def test_warm_starts(name, tmp_path):
    (model, X), data = fitted(name), training_set(name)
    joblib.dump(model.set_params(warm_start=True), tmp_path / "model")
    others = unpickled(model), joblib.load(tmp_path / "model", mmap_mode="r")
    model.fit(*data)
    for other in others:
        assert_array_equal(other.fit(*data).history_, model.history_)
        assert_same_answers(model, other, X)


class AnnotatedMixture(Mixture):
    def __init__(self, size=2):
        super().__init__("gaussian", n_components=size, random_state=0)
        self.size = size

    def fit(self, X, y=None):
        self.n_seen_, self._cache, self._lengths = len(X), {"self": self}, [1]
        return super().fit(X)


def test_a_subclass_keeps_its_attributes():
    X, _ = training_set("mixture")
    model = AnnotatedMixture(3).fit(X)
    for other in (unpickled(model), copy.deepcopy(model)):
        assert (type(other), other.size, other.n_seen_) == (AnnotatedMixture, 3, len(X))
        assert other._cache["self"] is other and other._lengths == [1]
        assert_same_answers(model, other, X)


def test_an_unfitted_subclass_may_reuse_the_first_releases_private_names():
    model = AnnotatedMixture()
    model._terms = ["a"]
    assert vars(unpickled(model)) == vars(model)


def test_set_output_and_metadata_routing():
    model, X = fitted("frozen")
    with config_context(enable_metadata_routing=True):
        model.set_output(transform="pandas").set_fit_request(sample_weight="weight")
        for other in (unpickled(model), copy.deepcopy(model)):
            assert other.transform(X).equals(model.transform(X))
            assert other.get_metadata_routing().fit.requests["sample_weight"] == "weight"


@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        *((name, "coef_") for name in ("loglinear", "merged")),
        *((name, "intercept_") for name in ("loglinear", "merged", "kernel-dense")),
        *((name, "classes_") for name in ("loglinear", "text", "kernel-sparse", "fisher-linear")),
        ("vectorizer", "idf_"),
        ("kernel-dense", "dual_coef_"),
    ],
)
def test_assigned_attributes(name, attribute):
    model, X = fitted(name)
    value = 2 * getattr(model, attribute) + 1
    setattr(model, attribute, value)
    other = unpickled(model)
    assert_array_equal(getattr(other, attribute), value)
    assert_same_answers(model, other, X)
    if attribute == "classes_":
        assert set(other.predict(X)) <= set(value)


@pytest.mark.parametrize(
    "vectorizer", [TfidfVectorizer(), HashingVectorizer(n_features=64, alternate_sign=False)]
)
def test_scikit_learns_vectorizers(vectorizer):
    X, y = training_set("text")
    source = Text(vectorizer=vectorizer)
    for model in (JointDensityClassifier(source), FisherFeatures(Mixture(source))):
        assert_same_answers(model.fit(X, y), unpickled(model), X)


class SparseGradients:
    weights_ = None

    def score_gradients(self, X):
        return sparse.csr_array(X)


class ArrowGradients:
    def score_gradients(self, X):
        return np.column_stack([X.column(name) for name in X.column_names])


@pytest.mark.parametrize("information", ["identity", "diagonal", "empirical"])
def test_a_users_density_with_sparse_gradients(information):
    X, y = training_set("multinomial")
    features = FisherFeatures(SparseGradients(), information=information).fit(X)
    assert len(unpickled(features).get_feature_names_out()) == X.shape[1]
    assert_same_answers(features, unpickled(features), X)
    for kernel in ("linear", "rbf"):
        model = FisherKernelClassifier(SparseGradients(), information=information, kernel=kernel)
        assert_same_answers(model.fit(X, y), unpickled(model), X)


def test_a_users_density_gets_its_support_rows_in_their_first_form():
    X, y = training_set("mixture")
    table = pytest.importorskip("pyarrow").table(dict(zip("abc", X.T, strict=True)))
    model = FisherKernelClassifier(ArrowGradients(), kernel="rbf").fit(table, y)
    assert_allclose(unpickled(model).predict_proba(table), model.predict_proba(table))


@pytest.mark.slow
# An evaluation has more figures than it had.
@pytest.mark.parametrize("name", [name for name in pickled.FIRST_CASES if name != "evaluation"])
def test_a_pickle_is_at_most_its_field_names_larger_than_the_first_releases(name):
    stored = (FIXTURES / "v1" / "pickles" / f"{name}.pickle").read_bytes()
    made = pickled.made_with_log_loss(name)
    # The first release kept nothing for `partial_fit`. tests/updating/ bounds that part.
    with mock.patch("djcore._state.models.write_stream", return_value={}):
        assert len(pickle.dumps(made, protocol=stored[1])) <= len(stored) + 256
