"""What is saved comes back the same."""

import copy
import datetime as dt
import inspect
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import djcore
from djcore import (
    FisherFeatures,
    FisherKernelClassifier,
    JointDensityClassifier,
    JointDensityClassifierCV,
    KernelLogisticRegression,
    Mixture,
    fisher_scores,
)
from djcore._store.kinds import KINDS, estimator_class
from djcore._store.model_file import load, read_metadata, save
from djcore.sources import Categorical, Gaussian, Source, Text
from djcore.text import Vectorizer

from ..compat.stored import stored_vocabulary, vocabulary
from ..saved import ANSWERS, CASES, answers, fitted, rows

#: What a file leaves out on purpose: caches, and what only the fit that made it could use.
LEFT_OUT = {
    *("tokenizer", "vocabulary_", "_splits", "_support", "dense_row"),
    *("_chain", "few_texts"),
    *("_held_out", "_held_out_accuracy"),
    *("penalty_factor", "sums", "pooled_covariance", "mean_prior", "mean_row", "mean_squares"),
}


@pytest.fixture
def again(tmp_path):
    def again(model, **options):
        save(model, tmp_path / "model", **options)
        return load(tmp_path / "model")

    return again


def assert_same(a, b, where="model"):
    """Of the same types and values, all the way down, private attributes too."""
    is_setting = where.endswith((".C_", ".alpha_", ".gamma", ".gamma_", ".generative_weight_"))
    assert type(a) is type(b) or (is_setting and type(b) is float), where
    if isinstance(a, pd.DataFrame | pd.Series):
        pairs = (pd.DataFrame(x).reset_index(drop=True) for x in (a, b))
        pd.testing.assert_frame_equal(*pairs, check_exact=True)
    elif isinstance(a, pd.Index):
        pd.testing.assert_index_equal(a, b)
    elif sparse.issparse(a):
        assert_same(a.toarray(), b.toarray(), where)
    elif isinstance(a, np.ndarray):
        assert a.shape == b.shape and (a.dtype == b.dtype or a.dtype.kind == "i"), where
        if a.dtype == object:
            assert_same(a.tolist(), b.tolist(), where)
        else:
            assert_array_equal(a, b, where)
    elif isinstance(a, dict):
        assert not (differing := (a.keys() ^ b.keys()) - LEFT_OUT), f"{where}: {differing}"
        for key in a.keys() - LEFT_OUT:
            assert_same(a[key], b[key], f"{where}.{key}")
    elif hasattr(a, "_asdict"):
        assert_same(a._asdict(), b._asdict(), where)
    elif isinstance(a, list | tuple):
        assert_same(dict(enumerate(a)), dict(enumerate(b)), where)
    elif isinstance(a, BaseEstimator) or type(a).__module__.startswith("djcore"):
        # A cached property that one has computed must come out the same in the other.
        for name in (vars(a).keys() ^ vars(b).keys()) - LEFT_OUT:
            if isinstance(getattr(type(a), name, None), cached_property):
                getattr(a, name), getattr(b, name)
        assert_same(vars(a), vars(b), where)
    else:
        assert a is b or a == b or (a != a and b != b), where


@pytest.mark.parametrize("name", CASES)
def test_the_format_drops_no_attribute_and_no_argument(name, again, tmp_path):
    model, X = fitted(name, seed=1)
    loaded = again(model)
    assert_same(model, loaded)
    assert_same(answers(model, X), answers(loaded, X))
    assert not vocabulary(tmp_path / "model") - stored_vocabulary(), (
        "See docs/reference/model-file.md."
    )
    first = (tmp_path / "model").read_bytes()
    again(loaded)
    assert (tmp_path / "model").read_bytes() == first
    assert_same(clone(model), again(clone(model)))


def test_every_estimator_has_a_kind():
    public = [*vars(djcore.sources).values(), Vectorizer]
    public += [getattr(djcore, name) for name in djcore.__all__]
    classes = {c for c in public if inspect.isclass(c) and issubclass(c, BaseEstimator)}
    assert classes - {Source} <= set(map(estimator_class, KINDS))


@pytest.mark.parametrize("name", ["table", "text", "profile", "fisher-texts"])
def test_the_same_fit_gives_the_same_bytes(name, tmp_path):
    for file in "ab":
        save(fitted(name)[0], tmp_path / file)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_random_models_keep_every_method(seed, again):
    rng = np.random.default_rng(seed)
    kinds = ["multinomial", "bernoulli", "poisson", "categorical", "gaussian"]
    source = [*kinds, *(Gaussian(covariance=c) for c in ("tied", "full")), "infer"][seed % 8]
    n, width = rng.integers(20, 60), rng.integers(1, 50 if seed % 8 < 5 else 9)
    X = rng.poisson(rng.random(width) * 2, (n, width)).astype(rng.choice(["f4", "f8"]))
    X[:, rng.random(width) < 0.2] = 1
    X[rng.random(X.shape) < rng.choice([0, 0.1])] = np.nan
    X = [np.asarray, sparse.csr_matrix, pd.DataFrame][seed % 3](X)
    y, sizes = np.arange(n) % rng.integers(2, 5), int(rng.integers(1, 3))
    model = JointDensityClassifier(source, n_components=sizes, tol=0.01, random_state=seed)
    model.fit(X, y)
    if seed % 5 == 0:
        model = model.with_parameters(model.parameters_ + 0.01)

    def everything(m):
        others = "predict_joint_log_proba", "component_proba", "impute", "explain"
        refit = copy.deepcopy(m).set_params(warm_start=True).fit(X, y)
        scores = fisher_scores(m, X).toarray()
        more = m.sample(5), m.top_features(), m.parameters_, scores, refit.history_
        return answers(m, X, ANSWERS + others), more

    assert_same(everything(model), everything(again(model)))


@pytest.mark.slow
@pytest.mark.parametrize("information", ["identity", "complete", "diagonal", "empirical"])
@pytest.mark.parametrize("target", ["density", "log_odds"])
def test_fisher_models_of_every_setting(information, target, again):
    X, y = rows("table", np.random.default_rng(0), n_classes=2)
    density = JointDensityClassifier([Text("note"), Categorical("colour"), Gaussian(["a", "b"])])
    settings = {"information": information, "target": target}
    reference = X if information == "empirical" else None
    for model in (
        FisherFeatures(density, **settings),
        FisherKernelClassifier(density, kernel="rbf", memory=0.005, **settings),
    ):
        with pytest.warns() if hasattr(model, "memory") else np.errstate():
            model.fit(X, y, reference=reference)
        assert_same(model, again(model))
        assert_same(answers(model, X), answers(again(model), X))


def test_sets_of_rows_precomputed_kernels_and_frames_out(again):
    rng = np.random.default_rng(0)
    sets, (X, y) = [rng.normal(size=(k, 2)) for k in range(3, 39)], rows("reals", rng)
    for model, given in [
        (FisherKernelClassifier(Mixture("gaussian"), kernel="poly"), sets),
        (KernelLogisticRegression("precomputed"), X @ X.T),
        (KernelLogisticRegression("poly"), sparse.csr_array(X.astype("f4"))),
        (KernelLogisticRegression("rbf"), np.asfortranarray(X, "f4")),
        (KernelLogisticRegression(), X.astype("f4")),
        (FisherFeatures(Mixture("gaussian")).set_output(transform="pandas"), X),
    ]:
        assert_same(answers(model.fit(given, y), given), answers(again(model), given))


PARIS = zoneinfo.ZoneInfo("Europe/Paris")
DAYS = pd.date_range("2020-03-28", periods=3)
NO_LABELS = ("mixed", "bytes", "decimal", "intervals", "period", "zoned", "utc", "date")
COLUMNS = {
    "str": pd.Series(["=1+1", "猫\n", "$"]),
    "object": pd.Series(["a", "b", "\x00"], dtype=object),
    "string": pd.Series([*"abc"], dtype="string"),
    "bytes": pd.Series([b"a", b"b", b"c"]),
    "uint64": pd.Series([0, 1, 2**64 - 1], dtype="u8"),
    "Int16": pd.Series([1, 2, 3], dtype="Int16"),
    "bool": pd.Series([True, False, True]),
    "boolean": pd.Series([True, False, True], dtype="boolean"),
    "float32": pd.Series([1, 2, 3], dtype="f4"),
    "category": pd.Series(pd.Categorical([*"bac"], [*"cbaz"], ordered=True)),
    "intervals": pd.Series(pd.cut([1, 5, 9], 3)),
    "datetime": pd.Series(DAYS),
    "zoned": pd.Series(DAYS.tz_localize(PARIS)),
    "utc": pd.Series(DAYS.tz_localize("UTC")),
    "date": pd.Series(DAYS.date),
    "period": pd.Series(DAYS.to_period("D")),
    "timedelta": pd.Series(DAYS - DAYS[0]),
    "decimal": pd.Series([Decimal("1.10"), Decimal(2), Decimal(3)]),
    "mixed": pd.Series([1, "a", 2.5]),
    "sparse": pd.Series([0.0, 1, 2], dtype="Sparse[float]"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*COLUMNS, "int32[pyarrow]", "large_string[pyarrow]"])
def test_columns_and_labels_of_any_type(kind, again):
    if kind not in COLUMNS:
        pytest.importorskip("pyarrow")
    column = COLUMNS.get(kind, pd.Series([*"123"]))
    column = pd.concat([column if kind in COLUMNS else column.astype(kind)] * 14, ignore_index=True)
    X = pd.DataFrame({("a", 1): column, 7: np.arange(42.0)})
    y = np.arange(42) % 3 if kind in NO_LABELS else column
    model = JointDensityClassifier([Categorical(0), Gaussian(1)], random_state=0).fit(X, y)
    loaded = again(model)
    assert_same(model, loaded)
    assert_same(model.predict(X), loaded.predict(X))
    assert_same(model.sample(9), loaded.sample(9))
    machine = FisherKernelClassifier(Mixture(model.sources), kernel="poly").fit(X, y)
    assert_same(machine, again(machine))


@pytest.mark.parametrize(
    "value",
    [
        *({1: 2.0, None: np.inf, (1, "a"): -np.inf}, {"$": 1}, np.nan, 10**30, "\ud800"),
        *(slice("a", None, 2), range(3), {3, "a"}, frozenset([1]), pd.NA, pd.NaT, Fraction(1, 3)),
        *(np.float32(0.1), np.str_("a"), np.True_, np.datetime64("2020-01-01"), np.float32),
        *(np.arange(99.0).reshape(9, 11).T, np.array(["a"] * 40), np.zeros((0, 2)), np.dtype("f4")),
        *(
            dt.datetime(2020, 10, 25, 2, 30, tzinfo=PARIS, fold=1),
            dt.time(1, 2),
            dt.timedelta(1, 2),
        ),
        *(pd.Timestamp("2020-01-01 00:00:00.000000001+05:30"), uuid.UUID(int=1), pd.Index([*"ab"])),
    ],
    ids=lambda value: type(value).__name__,
)
def test_settings_of_any_plain_type(value, again):
    assert_same(again(Categorical(categories=value)).categories, value)


@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
@pytest.mark.parametrize("wrapper", [np.random.RandomState, np.random.Generator])
def test_seeds_go_on_where_they_were(bits, wrapper, again):
    seed = wrapper(getattr(np.random, bits)(3))
    seed.normal(size=3)
    loaded = again(Mixture(random_state=seed)).random_state
    assert_array_equal(loaded.normal(size=5), seed.normal(size=5))


def test_a_vectoriser_reads_as_it_was_fitted_whatever_was_set_since(again):
    model = Vectorizer(stop_words="english").fit(texts := ["The Cat sat", "a cat"])
    model.set_params(analyzer="char", lowercase=False, use_idf=False)
    assert_same(model.transform(texts), again(model).transform(texts))


def test_settings_for_fitting_alone_give_way_with_a_warning(again):
    X, y = rows("counts", np.random.default_rng(0))
    model = JointDensityClassifierCV(cv=KFold(2), scoring=lambda m, X, y: m.score(X, y)).fit(X, y)
    with pytest.warns(UserWarning, match="saved as None") as caught:
        loaded = again(model)
    assert len(caught) == 2 and loaded.cv is loaded.scoring is None and model.cv is not None
    assert_array_equal(model.predict_proba(X), loaded.predict_proba(X))


@pytest.mark.parametrize("frozen", [False, True])
def test_a_converted_model_stands_in_for_another_librarys(frozen, again):
    X, _ = rows("reals", np.random.default_rng(0))
    reference = GaussianMixture(2, random_state=0).fit(X)
    model = FisherFeatures(FrozenEstimator(reference) if frozen else reference).fit(X)
    with pytest.warns(UserWarning, match="saved as djcore's Mixture"):
        loaded = again(model)
    assert_array_equal(model.transform(X), loaded.transform(X))
    assert loaded.fit(X).transform(X).shape == model.transform(X).shape


def test_what_needs_a_pickle_is_refused_before_anything_is_written(tmp_path):
    class Own:
        def score_gradients(self, X):
            return X

    class Derived(Mixture):
        pass

    X, y = rows("texts", np.random.default_rng(0))
    for model, cause in [
        (JointDensityClassifier(Text(vectorizer=TfidfVectorizer())).fit(X, y), "TfidfVectorizer"),
        (FisherFeatures(Own(), information="identity").fit(np.eye(3)), "Own in FisherFeatures"),
        (make_pipeline(StandardScaler(), Mixture()), "StandardScaler"),
        (Derived(), "Derived"),
        ([Mixture()], "list"),
    ]:
        with pytest.raises(TypeError, match=f"Cannot save .*{cause}"):
            save(model, tmp_path / "model")
    with pytest.raises(TypeError, match="metadata"):
        save(Mixture(), tmp_path / "model", metadata={"a": object()})
    broken = fitted("loglinear")[0]
    broken.coef_[0, 0] = np.nan
    with pytest.raises(ValueError, match="coef is not finite"):
        save(broken, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_metadata(again, tmp_path):
    again(Mixture(), metadata={"$": ["é", None], "n": np.int64(3)})
    assert read_metadata(tmp_path / "model") == {"$": ["é", None], "n": 3}
    again(Mixture())
    assert read_metadata(tmp_path / "model") == {}
