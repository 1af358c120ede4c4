"""Each kind of column, in each library's type for it, against the same column in NumPy's types."""

import datetime as dt
import pickle
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sklearn.linear_model import LogisticRegression

import djcore
from djcore import (
    FisherFeatures,
    JointDensityClassifier,
    LogLinearClassifier,
    Mixture,
    MultiLabelClassifier,
)
from djcore._data import as_dataset
from djcore._data.frames import native_column

pa = pytest.importorskip("pyarrow")
pl = pytest.importorskip("polars")

N = 90
ZONE = "Europe/Paris"
y = np.arange(N) % 2
rng = np.random.default_rng(0)
NOISE = rng.normal(size=N)
#: Whole numbers that depend on the class, and the same in four groups.
LEVEL = (rng.integers(0, 24, N) + 16 * y).tolist()
GROUP = [k // 10 for k in LEVEL]
MISSING = np.arange(N) % 9 == 4
START = dt.datetime(2024, 3, 1)
INSTANTS = [START + dt.timedelta(hours=7 * k) for k in LEVEL]
ARROW_STRINGS = [pa.string(), pa.large_string(), pa.string_view()]
STRINGS = ["string[python]", "string[pyarrow]", *ARROW_STRINGS, pl.String]

#: The cells, their NumPy type, the source that they get, and their other types.
KINDS = {
    "text": (
        [
            f"one w{k} two g{g} three row{i} four and more"
            for i, (k, g) in enumerate(zip(LEVEL, GROUP, strict=True))
        ],
        object,
        "Text",
        STRINGS,
    ),
    "words": (["abcd"[g] for g in GROUP], object, "Categorical", STRINGS),
    "numbers as text": (
        [f"{k}.5" for k in LEVEL],
        object,
        "Gaussian",
        ["string", pa.string(), pl.String],
    ),
    "dates as text": (
        [f"{START.date() + dt.timedelta(k)}" for k in LEVEL],
        object,
        "Gaussian",
        ["string", pa.string(), pl.String],
    ),
    "coded categories": (
        [str(k // 2) for k in LEVEL],
        "category",
        "Categorical",
        [
            pa.dictionary(pa.int32(), pa.string()),
            pa.dictionary(pa.uint8(), pa.large_string(), ordered=True),
            pl.Categorical,
            pl.Enum([str(k) for k in range(20)]),
        ],
    ),
    "numbered categories": (
        GROUP,
        "category",
        "Categorical",
        [pa.dictionary(pa.int8(), pa.int64())],
    ),
    "integers": (
        LEVEL,
        float,
        "Gaussian",
        ["Int64", "UInt8", pa.int64(), pa.uint16(), pl.Int64, pl.UInt8],
    ),
    "reals": (
        [k / 4 for k in LEVEL],
        float,
        "Gaussian",
        ["Float64", "Float32", pa.float64(), pa.float32(), pl.Float64, pl.Float32],
    ),
    "decimals": (
        [Decimal(k) / 4 for k in LEVEL],
        float,
        "Gaussian",
        [object, pa.decimal128(9, 2), pl.Decimal(9, 2)],
    ),
    "flags": ([k > 19 for k in LEVEL], object, "Categorical", ["boolean", pa.bool_(), pl.Boolean]),
    "dates": (
        [START.date() + dt.timedelta(k) for k in LEVEL],
        "M8[s]",
        "Gaussian",
        [object, pa.date32(), pa.date64(), pl.Date],
    ),
    "instants": (
        INSTANTS,
        "M8[us]",
        "Gaussian",
        [pa.timestamp("s"), pa.timestamp("ns"), pl.Datetime("ms")],
    ),
    "zoned instants": (
        [instant.replace(tzinfo=dt.UTC) for instant in INSTANTS],
        pd.DatetimeTZDtype("us", ZONE),
        "Gaussian",
        [pa.timestamp("us", ZONE), pl.Datetime("us", ZONE)],
    ),
    "durations": (
        [dt.timedelta(minutes=k) for k in LEVEL],
        "m8[us]",
        "Gaussian",
        [pa.duration("s"), pl.Duration("ms")],
    ),
    "clock times": (
        [dt.time(g) for g in GROUP],
        object,
        "Categorical",
        [pa.time32("s"), pa.time64("us"), pl.Time],
    ),
    "bytes": ([b"ab" * g for g in GROUP], object, "Categorical", [pa.binary(), pl.Binary]),
}


def is_polars(dtype):
    return hasattr(dtype, "base_type")


def series(cells, dtype):
    if is_polars(dtype):
        return pl.Series(cells, dtype=dtype)
    if isinstance(dtype, pa.DataType):
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells, dtype)))
    return pd.Series(cells, dtype=dtype)


def table(cells, dtype):
    frame = pl.DataFrame if is_polars(dtype) else pd.DataFrame
    return frame({"x": series(cells, dtype), "noise": NOISE})


def with_missing(cells):
    return [None if missing else cell for cell, missing in zip(cells, MISSING, strict=True)]


def assert_same_cells(found, expected, kind):
    """Numbers and times agree as far as the coarsest of their types can hold them."""
    found = native_column(found)
    assert_array_equal(found.isna(), expected.isna())
    if KINDS[kind][2] != "Gaussian":
        assert found.dropna().tolist() == expected.dropna().tolist()
        return
    step = {"integers": 0.5, "decimals": 0.005, "dates": 1, "dates as text": 1}.get(kind, 2e-5)
    found, expected = (as_dataset(c.to_frame()).numbers(None, "").values for c in (found, expected))
    assert_allclose(found, expected.clip(0) if kind == "integers" else expected, 0, step)


@pytest.mark.parametrize(
    ("kind", "dtype"), [(kind, t) for kind, (*_, types) in KINDS.items() for t in types], ids=str
)
def test_a_column_gives_the_same_model_in_every_type(kind, dtype, tmp_path):
    cells, plain_dtype, source, _ = KINDS[kind]
    X, plain = table(with_missing(cells), dtype), table(with_missing(cells), plain_dtype)
    model, expected = (JointDensityClassifier("infer", n_jobs=1).fit(Z, y) for Z in (X, plain))
    assert [type(s).__name__ for s in model.sources_ if "x" in s.columns] == [source]
    assert model.score(X, y) > 0.7
    P = expected.predict_proba(plain)
    for fitted, rows in [(model, X), (model, plain), (expected, X)]:
        assert_allclose(fitted.predict_proba(rows), P, atol=1e-6)
    assert_allclose(model.predict_proba(X[4:5]), P[4:5], atol=1e-6)
    assert_allclose(model.explain(X).baseline, expected.explain(plain).baseline, atol=1e-5)

    imputed, sampled = model.impute(X), model.sample(20, random_state=0)[0]
    assert_same_cells(imputed.x, expected.impute(plain).x, kind)
    assert source == "Text" or imputed.x.notna().all()
    assert source == "Text" or model.impute(table([None] * N, dtype)).x.notna().all()
    wanted = expected.sample(20, random_state=0)[0].x
    if "uint" not in str(dtype).lower() or kind != "integers":
        assert_same_cells(sampled.x.clip(0) if kind == "integers" else sampled.x, wanted, kind)
    if not is_polars(dtype) and not kind.endswith("as text"):
        assert imputed.x.dtype == X.x.dtype
        assert dtype is object or sampled.x.dtype == X.x.dtype

    djcore.save(model, tmp_path / "model")
    for copy in djcore.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
        assert native_column(copy.impute(X).x).equals(native_column(imputed.x))
        # A file does not say how pandas held strings or zoned times.
        again = native_column(copy.sample(20, random_state=0)[0].x)
        assert str(again.dtype) == str(native_column(sampled.x).dtype)
        assert again.dropna().tolist() == native_column(sampled.x).dropna().tolist()


@pytest.mark.parametrize("missing", [False, True])
def test_a_table_of_every_kind_is_the_same_in_every_library(missing):
    columns = {kind: with_missing(c) if missing else c for kind, (c, *_) in KINDS.items()}
    arrow = pa.table(columns)
    for kind in ("coded categories", "numbered categories"):
        arrow = arrow.drop_columns(kind).append_column(kind, arrow[kind].dictionary_encode())
    arrow = arrow.drop_columns("numbered categories")
    plain = pd.DataFrame(
        {name: series(columns[name], KINDS[name][1]) for name in arrow.column_names}
    )
    expected = JointDensityClassifier("infer").fit(plain, y).predict_proba(plain)
    chunked = pa.concat_tables([arrow[:40], arrow[40:]])
    indexed = chunked.to_pandas(types_mapper=pd.ArrowDtype).set_axis([7] * N)
    for X in chunked, arrow.to_batches()[0], indexed, pl.from_arrow(arrow):
        model = JointDensityClassifier("infer").fit(X, y, np.ones(N))
        assert_allclose(model.predict_proba(X), expected, atol=1e-6)
        assert model.impute(X).drop(columns="text").notna().all(axis=None)


def test_arrow_tells_nan_from_null_but_both_are_missing():
    cells = [np.nan, None, *map(float, GROUP[2:])]
    model = JointDensityClassifier("categorical").fit(X := table(cells, pa.float64())[["x"]], y)
    assert model.sources_[0].categories_[0].tolist() == [0, 1, 2, 3]
    assert set(model.impute(X).x) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    "dtype",
    [
        object,
        pa.list_(pa.float32()),
        pa.list_(pa.float32(), 2),
        pa.fixed_shape_tensor(pa.float32(), [2]),
        pl.List(pl.Float32),
        pl.Array(pl.Float32, 2),
    ],
    ids=str,
)
def test_vectors_stay_whole(dtype):
    cells = with_missing([[float(g), 0.5] for g in GROUP])
    X = table(cells, dtype)
    dataset = as_dataset(X[["x"]])
    for rows in slice(0, N), np.arange(N)[::-1]:
        found = dataset.take_rows(rows).column(0)
        assert [None if c is None else list(c) for c in found] == [cells[k] for k in np.r_[rows]]
    assert_array_equal(dataset.fingerprints(), pd.factorize(np.where(MISSING, -1, GROUP))[0])
    model = JointDensityClassifier([djcore.sources.Gaussian("noise")]).fit(X, y)
    assert model.impute(X).shape == (N, 2) and model.sample(3)[0].x.isna().all()


LABELS = [
    ([2**60 + 1, 3], ["Int64", "UInt64", "category", pa.int64(), pl.Int64]),
    ([7, 3], ["Int8", pa.dictionary(pa.int8(), pa.int64()), pl.UInt8]),
    ([True, False], ["boolean", pa.bool_(), pl.Boolean]),
    (["b", "a"], [*STRINGS, pa.dictionary(pa.int8(), pa.string()), pl.Categorical]),
]


@pytest.mark.parametrize(("names", "dtype"), [(n, t) for n, ts in LABELS for t in ts], ids=str)
def test_labels_keep_their_type(names, dtype):
    X, cells = np.eye(2)[y], [names[k] for k in y]
    labels = series(cells, dtype)
    forms = [labels, labels.to_arrow() if is_polars(dtype) else labels.array]
    models = [LogLinearClassifier().fit(X, form) for form in forms]
    with pytest.warns(DataConversionWarning):
        models.append(LogLinearClassifier().fit(X, labels.to_frame()))
    partly = series(with_missing(cells), dtype)
    models.append(JointDensityClassifier(unlabeled=np.nan, generative_weight=0.5).fit(X, partly))
    for model in models:
        assert repr(model.predict(X).tolist()) == repr(cells)
        assert model.score(X, labels) == 1
    with pytest.raises(ValueError, match="missing labels"):
        LogLinearClassifier().fit(X, partly)


def test_a_list_of_dicts_is_a_table():
    frame = pd.DataFrame({"kind": with_missing(KINDS["words"][0]), "size": NOISE + y})
    rows = [row.dropna().to_dict() for _, row in frame.iterrows()]
    P = JointDensityClassifier("infer").fit(frame, y).predict_proba(frame)
    model = JointDensityClassifier("infer").fit(iter(rows), y)
    assert model.feature_names_in_.tolist() == ["kind", "size"]
    for X in rows, tuple(rows), pd.Series(rows), frame, frame.to_records(index=False):
        assert_allclose(model.predict_proba(X), P)
    assert rows[4].keys() == {"size"}
    assert_allclose(model.predict_proba(rows[4:5]), P[4:5])
    assert model.impute(rows[4:5]).kind[0] == model.impute(frame).kind[4]
    with pytest.warns(UserWarning, match=r"lacks 1 .*'kind'.* missing. It has \['knid'\]"):
        assert_allclose(model.predict_proba([rows[4] | {"knid": "a"}]), P[4:5])
    for X, message in [
        ([{"a": 1}], "lacks 2"),
        (rows[0], "one dict"),
        ([rows[0], 3], "row 1 is 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X)
    with pytest.warns(UserWarning, match="DictVectorizer"):
        JointDensityClassifier().fit([{f"w{k}": 1} for k in LEVEL], y)


def numpy_strings(cells):
    if not hasattr(np.dtypes, "StringDType"):
        pytest.skip("needs NumPy 2")
    return np.array(cells, np.dtypes.StringDType(na_object=None))


TEXT_FORMS = {
    "generator": lambda texts: (text for text in texts),
    "view of a dict": lambda texts: dict(enumerate(texts)).values(),
    "StringDType": numpy_strings,
    "StringDType column": lambda texts: numpy_strings(texts)[:, None],
    "Arrow": lambda texts: pa.chunked_array([texts[:9], texts[9:]]),
    "Arrow series": lambda texts: series(texts, pa.string()),
    "Polars series": pl.Series,
}


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (JointDensityClassifier("text"), y),
        (JointDensityClassifier("infer"), y),
        (MultiLabelClassifier("text"), [[k] for k in y]),
        (Mixture("text", n_components=2, random_state=0), None),
    ],
    ids=["text", "infer", "multilabel", "mixture"],
)
def test_texts_in_any_container(model, labels, form):
    texts, given = with_missing(KINDS["text"][0]), TEXT_FORMS[form]
    predict = getattr(model, "predict_proba", None) or model.component_proba
    model.fit(texts, labels)
    expected = predict(texts)
    model.fit(given(texts), labels)
    assert_array_equal(predict(given(texts)), expected)


def test_fisher_features_read_a_generator_once():
    texts, features = KINDS["text"][0], FisherFeatures(Mixture("text", random_state=0))
    assert not (features.fit_transform(iter(texts)) != features.fit_transform(texts)).nnz


def test_numpy_strings_as_a_table_and_as_labels():
    cells = [[word, str(k)] for word, k in zip(with_missing(KINDS["words"][0]), LEVEL, strict=True)]
    labels = numpy_strings(["ab"[k] for k in y])
    model = JointDensityClassifier("infer").fit(X := numpy_strings(cells), labels)
    expected = JointDensityClassifier("infer").fit(cells, labels.tolist())
    assert_array_equal(model.predict_proba(X), expected.predict_proba(cells))
    assert model.score(X, labels) == expected.score(cells, labels.tolist())


def test_feature_names_are_warned_of_as_in_scikit_learn(make):
    array = np.c_[LEVEL, GROUP]
    forms = [array, pd.DataFrame(array), pd.DataFrame(array, columns=["a", "b"])]
    forms.append(pl.from_pandas(forms[-1]))

    def warned(model, X):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.predict(X)
        return [(w.category, str(w.message).replace(type(model).__name__, "")) for w in caught]

    for fitted in forms:
        ours, peer = make().fit(fitted, y), LogisticRegression().fit(fitted, y)
        assert [warned(ours, X) for X in forms] == [warned(peer, X) for X in forms]
