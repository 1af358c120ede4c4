"""Input as people bring it."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from djcore import JointDensityClassifier, LogLinearClassifier

from ..helpers import assert_probabilities, corpus


def raw_csr(data, indices, indptr, shape, kind=sparse.csr_matrix):
    """A matrix with exactly these arrays, and flags that call it canonical."""
    X = kind(shape)
    X.data, X.indices, X.indptr = data, indices, indptr
    X.has_sorted_indices = X.has_canonical_format = True
    return X


def shuffled(X):
    order = np.lexsort((np.random.default_rng(0).random(X.nnz), X.tocoo().row))
    return raw_csr(X.data[order], X.indices[order], X.indptr, X.shape)


def doubled(X, first):
    values = np.c_[first, X.data - first].ravel()
    return raw_csr(values, X.indices.repeat(2), 2 * X.indptr, X.shape, type(X))


def with_zeros(X):
    full = sparse.csr_matrix(np.ones(X.shape))
    return raw_csr(X.toarray().ravel(), full.indices, full.indptr, X.shape)


def mapped(array, folder, name):
    np.save(folder / name, array)
    return np.load(folder / f"{name}.npy", mmap_mode="r")


def each_array(X, change):
    return raw_csr(*(change(getattr(X, n), n) for n in ("data", "indices", "indptr")), X.shape)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1)


FORMS = {
    "int64 indices": lambda X, _: each_array(X, lambda a, n: a if n == "data" else a.astype("i8")),
    "csc": lambda X, _: X.tocsc(),
    "coo": lambda X, _: X.tocoo(),
    "lil": lambda X, _: X.tolil(),
    "dok": lambda X, _: X.todok(),
    "bsr": lambda X, _: X.tobsr((2, 3)),
    "csr array": lambda X, _: sparse.csr_array(X),
    "coo array": lambda X, _: sparse.coo_array(X),
    "read-only": lambda X, _: each_array(X, lambda a, _: np.frombuffer(a.tobytes(), a.dtype)),
    "memory-mapped": lambda X, folder: each_array(X, lambda a, n: mapped(a, folder, n)),
    "strided": lambda X, _: each_array(X, lambda a, _: a.repeat(2)[::2]),
    "unaligned": lambda X, _: each_array(X, lambda a, _: unaligned(a)),
    "big-endian": lambda X, _: each_array(X, lambda a, _: a.astype(a.dtype.newbyteorder())),
    "int64": lambda X, _: X.astype(np.int64),
    "uint8": lambda X, _: X.astype(np.uint8),
    "unsorted": lambda X, _: shuffled(X),
    "duplicates": lambda X, _: doubled(X, X.data / 2),
    "unsorted duplicates": lambda X, _: shuffled(doubled(X, X.data / 2)),
    "duplicates of both signs": lambda X, _: doubled(X, X.data + 1),
    "csc duplicates": lambda X, _: doubled(X.tocsc(), X.tocsc().data / 2),
    "coo duplicates": lambda X, _: doubled(X, X.data / 2).tocoo(),
    "explicit zeros": lambda X, _: with_zeros(X),
    "dense": lambda X, _: X.toarray(),
    "dense by columns": lambda X, _: np.asfortranarray(X.toarray()),
    "dense integers": lambda X, _: X.toarray().astype(np.int16),
    "dense memory-mapped": lambda X, folder: mapped(X.toarray(), folder, "X"),
    "lists": lambda X, _: X.toarray().tolist(),
    "frame": lambda X, _: pd.DataFrame(X.toarray()),
    "sparse frame": lambda X, _: pd.DataFrame(X.toarray()).astype(pd.SparseDtype(float, 0)),
}


def snapshot(X):
    names = [name for name in ("data", "indices", "indptr", "row", "col") if hasattr(X, name)]
    if sparse.issparse(X) and X.format not in ("lil", "dok"):
        return [getattr(X, name).tobytes() for name in names]
    return (X.toarray() if sparse.issparse(X) else np.asarray(X)).tobytes()


@pytest.mark.parametrize(
    "form",
    [
        "unsorted",
        *(pytest.param(form, marks=pytest.mark.slow) for form in FORMS if form != "unsorted"),
    ],
)
def test_same_result_and_input_unchanged(make, form, tmp_path):
    X, y = corpus(n_rows=60)
    clean, other = make().fit(X, y), FORMS[form](X.copy(), tmp_path)
    before = snapshot(other)
    model = make().fit(other, y)
    # A row's entries are added in the order in which they come, which changes the rounding.
    slack = 1e-9 if form in ("unsorted", "bsr") else 0
    assert_allclose(model.predict_proba(X), clean.predict_proba(X), rtol=0, atol=slack)
    assert_allclose(model.predict_proba(other), model.predict_proba(X), atol=1e-12)
    if hasattr(model, "score_samples"):
        assert_allclose(model.score_samples(other), clean.score_samples(X))
    assert snapshot(other) == before


@pytest.mark.parametrize("dense", [False, True])
def test_booleans(make, dense):
    X, y = corpus()
    flags = X.toarray() > 0 if dense else X > 0
    assert_array_equal(
        make().fit(flags, y).predict_proba(flags), make().fit(1.0 * flags, y).predict_proba(flags)
    )


def test_small_integer_duplicates_do_not_wrap():
    X = raw_csr(np.full(3, 200, np.uint8), np.array([0, 0, 1]), np.array([0, 2, 3]), (2, 2))
    expected = LogLinearClassifier().fit([[400, 0], [0, 200]], [0, 1]).coef_
    assert_array_equal(LogLinearClassifier().fit(X, [0, 1]).coef_, expected)


def test_blas_and_sparse_products_reach_one_optimum(make):
    X, y = corpus(n_rows=900, n_words=25, length=40)
    dense, csr = (make(C=0.1, tol=1e-12, max_iter=3000).fit(Z, y) for Z in (X.toarray(), X))
    assert_allclose(dense.predict_proba(X), csr.predict_proba(X.toarray()), atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("kind", [JointDensityClassifier, LogLinearClassifier])
@pytest.mark.slow
def test_float32_is_not_copied(kind, dense):
    X = np.random.default_rng(0).random((20_000, 600), np.float32)
    size, y = X.nbytes, np.arange(len(X)) % 2
    X = X if dense else sparse.csr_array(X)
    tracemalloc.start()
    kind(max_iter=2, n_jobs=2).fit(X, y).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 2


def test_coefficients_keep_the_precision():
    X, y = corpus()
    assert LogLinearClassifier().fit(X.astype(np.float32), y).coef_.dtype == np.float32


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("solver", ["scipy", "native"])
@pytest.mark.parametrize(
    "case",
    ["empty row", "no entries", "one huge count", "1e9", "1e30", "1e-30", "lonely", "two rows"],
)
@pytest.mark.slow
def test_awkward_training_rows(make, case, solver, dtype):
    X, y = corpus(n_rows=30, n_words=60)
    D = X.toarray()
    if case == "empty row":
        D[:4] = 0
    elif case == "no entries":
        D[:] = 0
    elif case == "one huge count":
        D[0, 7] = 1e9
    elif case == "lonely":
        y[0] = 3
    elif case == "two rows":
        D, y = D[:2], y[:2]
    else:
        D *= float(case)
    model = make(solver=solver, max_iter=60).fit(sparse.csr_array(D.astype(dtype)), y)
    new = np.vstack([D, np.zeros(60), np.ones(60), np.full(60, 1e9)]).astype(dtype)
    assert_probabilities(model.predict_proba(new), len(set(y)))
    if hasattr(model, "score_samples"):
        assert np.isfinite(model.score_samples(new)).all()
    if case in ("1e9", "two rows"):
        assert model.score(D, y) > 0.9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("source", ["multinomial", "bernoulli"])
@pytest.mark.parametrize("n_components", [1, 12])
@pytest.mark.parametrize(("g", "C"), [(1, np.inf), (0, np.inf), (0.1, np.inf), (0.1, 1)])
@pytest.mark.slow
def test_no_smoothing_and_unseen_words(source, n_components, g, C, dtype):
    X, y = corpus(n_rows=30)
    model = JointDensityClassifier(
        source, n_components=n_components, generative_weight=g, C=C, alpha=0, random_state=0
    ).fit(X.astype(dtype), y)
    new = np.vstack([np.eye(300), np.ones(300), np.zeros(300)])
    assert_probabilities(model.predict_proba(new), 3)
    assert np.isfinite(model.score_samples(new)).all()
    assert model.score(X, y) > 0.9


def test_an_empty_document_gets_the_class_prior():
    X, y = corpus()
    model = JointDensityClassifier().fit(X, y)
    assert_allclose(model.predict_proba(sparse.csr_array((1, 300)))[0], model.weights_)


def test_weights_are_repeats(make):
    X, y = corpus(n_rows=60)
    repeats = np.random.default_rng(0).integers(0, 4, 60)
    weighted, repeated = make(), make()
    if getattr(weighted, "n_components", 1) > 1:
        pytest.skip("the random start depends on the order of the rows")
    rows = np.repeat(np.arange(60), repeats)
    for model in (weighted, repeated):
        model.set_params(class_weight="balanced", tol=1e-12, max_iter=3000)
    weighted.fit(X, y, repeats)
    assert_allclose(
        weighted.predict_proba(X), repeated.fit(X[rows], y[rows]).predict_proba(X), atol=1e-4
    )


def test_class_weights_multiply_sample_weights(make):
    X, y = corpus()
    X, y = X[20:][y[20:] < 2], y[20:][y[20:] < 2]
    y[:10] = 0
    w = np.random.default_rng(0).uniform(1, 2, len(y))
    factors = w.sum() / (2 * np.bincount(y, w))
    expected = make().fit(X, y, w * factors[y]).predict_proba(X)
    assert_probabilities(expected, 2)
    for class_weight in ("balanced", dict(enumerate(factors))):
        assert_allclose(make(class_weight=class_weight).fit(X, y, w).predict_proba(X), expected)


def test_a_class_without_weight_stays_but_is_never_chosen(make):
    X, y = corpus()
    model = make(class_weight={2: 0}).fit(X, y)
    assert_probabilities(model.predict_proba(X), 3)
    assert 2 not in model.predict(X)


def test_frame_columns_are_matched_by_name(make):
    X, y = corpus(n_words=5)
    frame = pd.DataFrame(X.toarray(), columns=list("abcde"))
    model = make().fit(frame, y)
    assert_allclose(model.predict_proba(frame[list("edabc")]), model.predict_proba(frame))
    with pytest.raises(ValueError, match=r"lacks 1 .*'e'"):
        model.predict(frame.rename(columns={"e": "f"}))


def spoiled(name, position, value, form="csr"):
    def spoil(X):
        X = X.asformat(form, copy=True)
        getattr(X, name)[position] = value
        return X

    return spoil


BAD_X = {
    "infinity": (spoiled("data", 3, np.inf), "infinity: column .* in row 0"),
    "minus infinity": (spoiled("data", 3, -np.inf), "infinity"),
    "dense infinity": (lambda X: spoiled("data", 3, np.inf)(X).toarray(), "infinity"),
    "too large": (spoiled("data", 3, 1e200), "limit"),
    "index too high": (spoiled("indices", 3, 300), "300 is out of range"),
    "index far too high": (spoiled("indices", -1, 2**31 - 1), "out of range"),
    "negative index": (spoiled("indices", 3, -1), "-1 is out of range"),
    "falling indptr": (spoiled("indptr", 3, 0), "indptr"),
    "indptr past the end": (spoiled("indptr", -1, 10**9), "indptr"),
    "indptr not from 0": (spoiled("indptr", 0, -5), "indptr"),
    "short indptr": (lambda X: raw_csr(X.data, X.indices, X.indptr[:-1], X.shape), "indptr"),
    "short data": (lambda X: raw_csr(X.data[:-1], X.indices, X.indptr, X.shape), "values"),
    "wrapping index": (
        lambda X: raw_csr(X.data, X.indices.astype("i8") + 2**32, X.indptr, X.shape),
        "out of range",
    ),
    "csc index": (spoiled("indices", 3, 10**9, "csc"), "out of range"),
    "csc indptr": (spoiled("indptr", 3, 10**9, "csc"), "indptr"),
    "coo row": (spoiled("row", 3, 10**9, "coo"), "out of range"),
    "coo column": (spoiled("col", 3, -2, "coo"), "out of range"),
    "bsr index": (spoiled("indices", 3, 10**9, "bsr"), "out of range"),
    "complex": (lambda X: X.astype(complex), "Complex"),
    "no rows": (lambda X: X[:0], "0 sample"),
}


@pytest.mark.parametrize("case", BAD_X)
def test_bad_x_is_refused_and_the_model_kept(make, case):
    X, y = corpus(n_rows=30)
    model, (spoil, message) = make().fit(X, y), BAD_X[case]
    before = pickle.dumps(model)
    for call in (lambda: model.fit(spoil(X), y), lambda: model.predict(spoil(X))):
        with pytest.raises(ValueError, match=message):
            call()
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([1] * 4, None, r"one class \(1\)"),
        ([0, 1, 0, 1], [1, 0, 1, 0], "one class"),
        ([0, 1, 0], None, "inconsistent"),
        ([0.5, 1.5, 0.1, 2], None, "continuous"),
        ([0, 1, np.nan, 1], None, "NaN"),
        (["a", "b", None, "a"], None, "missing labels"),
        (["a", "b", np.nan, "a"], None, "missing labels"),
        ([0, 1, 0, 1], [1, -1, 1, 1], "Negative"),
        ([0, 1, 0, 1], [1, np.inf, 1, 1], "infinity"),
    ],
)
def test_bad_labels_are_refused_and_the_model_kept(make, y, weights, message):
    model = make().fit(*corpus(n_rows=30))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(4), y, weights)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("source", ["multinomial", "bernoulli"])
def test_negative_counts(source):
    X, y = corpus()
    model = JointDensityClassifier(source).fit(X, y)
    before, bad = model.predict_proba(X), X.toarray()
    bad[5, 9] = -2
    for call in (lambda: model.fit(bad[:, :20], y), lambda: model.predict(sparse.csr_array(bad))):
        with pytest.raises(ValueError, match=r"Negative values .* column 9 holds -2 in row 5"):
            call()
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("width", [299, 301])
def test_wrong_width(make, width):
    with pytest.raises(ValueError, match=f"{width} features, but .* expecting 300"):
        make().fit(*corpus()).predict(sparse.csr_array((2, width)))
