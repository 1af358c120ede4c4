"""`Predictor`: the estimator's answers, from any file, thread or process, with few imports."""

import functools
import json
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import djcore
from djcore import JointDensityClassifier, Mixture, MultiLabelClassifier, Predictor, load, save
from djcore.sources import Text
from djcore.text import Vectorizer

from ..commands import documents, folder, predicted, run, sequences, tagged  # noqa: F401
from ..helpers import python
from ..saved import CASES, FIXTURES, SCRIPTS, rows_from_json

STORED = sorted(FIXTURES.glob("v*/*.djcore"))
TEXTS, TAGS = tagged(120)
FIRST_TAGS = [tags[0] if tags else "none" for tags in TAGS]
ODD_TEXTS = [
    "",
    " ",
    None,
    np.nan,
    "unknown",
    "t1w1 " * 900,
    "\ud800 t0w0\0T2W1",
    " ".join(SCRIPTS),
]


def _with(**settings):
    return JointDensityClassifier(Text(vectorizer=Vectorizer(**settings))).fit(TEXTS, FIRST_TAGS)


def _abstaining():
    model = JointDensityClassifier("text").fit(TEXTS, FIRST_TAGS)
    model.min_confidence_ = 0.6
    return model


TEXT_MODELS = {
    "default": lambda: JointDensityClassifier("text").fit(TEXTS, FIRST_TAGS),
    "two classes": lambda: JointDensityClassifier("text").fit(TEXTS, [len(y) > 1 for y in TAGS]),
    "log loss": lambda: JointDensityClassifier("text", loss="log").fit(TEXTS, FIRST_TAGS),
    "components": lambda: JointDensityClassifier("text", n_components=2, random_state=0).fit(
        TEXTS, FIRST_TAGS
    ),
    "frame": lambda: JointDensityClassifier("text").fit(pd.DataFrame({"body": TEXTS}), FIRST_TAGS),
    "abstaining": _abstaining,
    "labels": lambda: MultiLabelClassifier("text").fit(TEXTS, TAGS),
    "counts": lambda: _with(counts=True, ngram_range=(1, 3), stop_words=["the1"]),
    "doubles": lambda: _with(dtype=np.float64, analyzer="char", norm="l1", lowercase=False),
    "flags": lambda: _with(binary=True, use_idf=False, norm=None),
}


@functools.cache
def text_model(name):
    return TEXT_MODELS[name]()


def assert_same_answers(predictor, estimator, X):
    assert_array_equal(predictor.classes_, estimator.classes_, strict=True)
    assert_array_equal(predictor.predict_proba(X), estimator.predict_proba(X), strict=True)
    labels = predictor.predict(X)
    if isinstance(labels, list):
        assert labels == estimator.predict(X)
    else:
        assert_array_equal(labels, estimator.predict(X), strict=True)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_stored_model_gives_its_estimators_answers_or_says_why_not(path):
    estimator = load(path)
    if not hasattr(estimator, "predict"):
        with pytest.raises(ValueError, match=f"{path.name}: .* has no classes to predict"):
            Predictor(path)
        return
    cells = json.loads(path.with_suffix(".json").read_text("utf-8"))["rows"]
    X = rows_from_json(CASES[path.stem][0], cells)
    for predictor in (first := Predictor(path), pickle.loads(pickle.dumps(first))):
        if hasattr(estimator, "classes_"):
            assert_same_answers(predictor, estimator, X)
        else:
            assert_array_equal(predictor.predict(X), estimator.predict(X))
            assert_array_equal(predictor.predict_proba(X), estimator.component_proba(X))
        P, (labels, top) = predictor.predict_proba(X), predictor.predict_top(X, 2)
        best = np.argsort(-P, axis=1, kind="stable")[:, :2]
        assert_array_equal(labels, predictor.classes_[best])
        np.testing.assert_allclose(top, np.take_along_axis(P, best, axis=1), rtol=1e-12)


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("name", TEXT_MODELS)
def test_a_text_has_the_same_bits_alone_as_among_many(name, compact):
    save(text_model(name), "m", compact=compact)
    predictor, estimator, X = Predictor("m"), load("m"), TEXTS[:20] + ODD_TEXTS
    # Only a list or a tuple takes the compiled path for a few texts.
    many = np.array(X, object)
    assert predictor._model.few_texts.scores(X[:1], 1) is not None
    assert predictor._model.few_texts.scores(many, 1) is None
    assert_same_answers(predictor, estimator, X)
    expected, labels = estimator.predict_proba(many), list(estimator.predict(many))
    tops = estimator.predict_top(many, 2)
    for row, text in enumerate(X):
        assert_array_equal(predictor.predict_proba([text])[0], expected[row])
        assert predictor.predict((text,))[0] == labels[row]
        for found, top in zip(predictor.predict_top([text], 2), tops, strict=True):
            assert_array_equal(found[0], top[row])


def test_each_instruction_set_gives_one_text_the_bits_of_many(isa):
    for model in map(text_model, ("default", "log loss", "labels")):
        singly = [model.predict_proba([text])[0] for text in TEXTS[:10]]
        assert_array_equal(singly, model.predict_proba(np.array(TEXTS[:10], object)))


def test_one_text_follows_changes_to_the_estimator():
    model, X = TEXT_MODELS["default"](), TEXTS[:10]

    def checked():
        assert_array_equal(model.predict_proba(X), model.predict_proba(np.array(X, object)))
        return model.predict_proba(X)

    before, vectorizer = checked(), model.sources_[0].vectorizer_
    vectorizer.idf_ = np.arange(1.0, len(vectorizer.idf_) + 1)
    assert not np.array_equal(checked(), before)
    model.min_confidence_ = 1.0
    assert model.predict(X[:1])[0] is None
    model.fit(TEXTS[:50], [len(y) > 1 for y in TAGS[:50]])
    assert checked().shape == (10, 2)


@pytest.mark.parametrize("X", ["one string", [b"bytes"], [3], [], [["two", "columns"]]])
def test_bad_input_gets_the_estimators_error(X):
    save(model := text_model("default"), "m")
    with pytest.raises((TypeError, ValueError)) as expected:
        model.predict(X)
    with pytest.raises(expected.type) as found:
        Predictor("m").predict(X)
    assert str(found.value) == str(expected.value)


def test_a_file_that_cannot_predict_is_refused(tmp_path):
    for model in (JointDensityClassifier(), Mixture()):
        save(model, "m")
        with pytest.raises(ValueError, match="saved before it was fitted"):
            Predictor("m")
    (tmp_path / "m").write_bytes(pickle.dumps(text_model("default")))
    with pytest.raises(ValueError, match="looks like a pickle"):
        Predictor("m")
    with pytest.raises(FileNotFoundError):
        Predictor("nothing")


@pytest.mark.parametrize("name", ["default", "labels"])
def test_threads_share_one_and_it_outlives_its_file(name, tmp_path):
    save(model := text_model(name), "m")
    predictor = Predictor("m", n_jobs=2)
    (tmp_path / "m").write_bytes(b"gone")
    # Short texts keep the GIL, a long one gives it up, and an array takes the general path.
    calls = [[text] for text in TEXTS] + [[" ".join(TEXTS[k:])] for k in range(20)]
    calls += [np.array(TEXTS[k:]) for k in range(10)]
    calls = [calls[k] for k in np.random.default_rng(0).integers(len(calls), size=600)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(predictor.predict_proba, calls))
    finally:
        sys.setswitchinterval(interval)
    assert_array_equal(np.vstack(found), np.vstack([model.predict_proba(X) for X in calls]))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_forked_child_predicts():
    save(model := text_model("default"), "m")
    predictor, context = Predictor("m", n_jobs=2), multiprocessing.get_context("fork")
    inputs, (receiver, sender) = (TEXTS[:1], 40 * TEXTS), context.Pipe()
    predictor.predict(inputs[1])
    child = context.Process(target=lambda: sender.send([*map(predictor.predict, inputs)]))
    child.start()
    assert receiver.poll(60)
    for found, X in zip(receiver.recv(), inputs, strict=True):
        assert_array_equal(found, model.predict(X))
    child.join()


def test_the_command_lines_model_of_aligned_sequences_takes_letters(tmp_path):
    sequences("a.fasta", "aligned")
    run("train", "a.fasta", "-o", "m", "--fast")
    letters = (tmp_path / "a.fasta").read_text().splitlines()[1::2]
    assert Predictor("m").predict(letters).tolist() == predicted("m", "a.fasta").label.tolist()


def test_a_text_model_needs_no_training_code_and_no_large_library(tmp_path):
    for name in TEXT_MODELS:
        save(text_model(name), f"{name}.djc")
        save(text_model(name), f"{name}, compact.djc", compact=True)
    save(Mixture("text", n_components=2, random_state=0).fit(TEXTS), "mixture.djc")
    save(JointDensityClassifier("text").fit(pd.Series(TEXTS), pd.Series(FIRST_TAGS)), "series.djc")
    documents().to_csv("a.csv", index=False)
    run("train", "a.csv", "-o", "fast.djc", "--fast")
    run("train", "a.csv", "-o", "tuned.djc", "--time", 1)
    paths = [*tmp_path.glob("*.djc"), FIXTURES / "v1/text.djcore"]
    paths = list(map(str, [*paths, FIXTURES / "v1/trained/text.jsonl.djcore"]))
    result = python(f"""
        import sys
        import numpy as np
        from djcore import Predictor
        Predictor({str(tmp_path / "default.djc")!a}).predict(["one text"])
        print(*sys.modules)
        for path in {paths!a}:
            predictor = Predictor(path)
            print(ascii(predictor.predict([{TEXTS[0]!a}])[0]))
            for X in (["\xe9 \u732b", None], 2000 * [None, "many texts"], np.array(["one"])):
                predictor.predict(X), predictor.predict_proba(X), predictor.predict_top(X)
        print(*sys.modules)
    """)
    assert not result.stderr
    first, *labels, modules = result.stdout.splitlines()
    # Each module adds a millisecond or more to the start; see `lazy_exports` in the packages.
    unused = [
        "gaussian",
        "markov",
        "categorical",
        "label_features",
        "targets",
        "explanation",
        "tables",
    ]
    assert not [m for m in first.split() if m.rpartition(".")[2] in unused]
    assert labels == [ascii(djcore.load(path).predict(TEXTS[:1])[0]) for path in paths]
    ours = ("training", "_losses", "_solvers", "sources", "_fitting", "_tuning", "models", "io")
    assert not {"scipy", "pandas", "sklearn", *(f"djcore.{m}" for m in ours)} & set(modules.split())
