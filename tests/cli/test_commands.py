"""The commands on good files of each kind."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.pipeline import make_pipeline

import djcore
from djcore._choices import FORMATS
from djcore.io import read
from djcore.io._options import Options
from djcore.text import Vectorizer

from ..commands import documents, folder, people, predicted, run, sequences  # noqa: F401
from ..helpers import corpus, python, real_data


def accuracy(model, data, *flags):
    return json.loads(run("evaluate", model, data, "--json", *flags).stdout)["accuracy"]


def test_help_imports_no_library():
    code = """
        import sys
        from djcore.cli import main
        for name in main.commands:
            main([name, "--help"], standalone_mode=False)
        print(sorted({"numpy", "sklearn", "scipy", "pandas"} & set(sys.modules)))
    """
    output = python(code).stdout
    assert output.endswith("[]\n") and output.count("Examples:") == 8


def test_every_reading_option_is_a_flag():
    text = run("predict", "--help").stdout
    names = Options.__dataclass_fields__.keys() - {"like", "max_memory"} | {
        "memory",
        "batch_size",
        "no_header",
        "no_quotes",
    }
    assert all(f"--{name.replace('_', '-')} " in text for name in names)
    assert all(re.search(rf"\b{name}\b", text) for name in FORMATS)


def test_lazy_names():
    assert set(djcore.__all__) <= set(dir(djcore))
    assert all(getattr(djcore, name) for name in djcore.__all__)
    assert djcore.load is djcore.io.load and not hasattr(djcore, "nothing")


def test_text_from_training_to_reasons():
    documents().to_csv("a.csv", index=False)
    result = run("train", "a.csv", "-o", "m")
    assert not result.stdout
    assert re.search(
        r"Read 90 rows.*Text: 'text'.*Tried.*Held-out accuracy: \d", result.stderr, re.S
    )
    assert isinstance(djcore.load("m"), djcore.JointDensityClassifierCV)
    assert run("predict", "m", input="red1 red2\n\nblue3\n").stdout.split()[::3] == [
        "label",
        "blue",
    ]
    assert re.search(r"green +3\d\.\d% +green\d, green", run("topics", "m").stdout)
    assert len(json.loads(run("topics", "m", "--top", 3, "--json").stdout)[0]["features"]) == 3
    (row,) = csv.DictReader(io.StringIO(run("explain", "m", input="the1 red2 unseen\n").stdout))
    assert (row["label"], row["feature_1"]) == ("red", "red2")
    assert {row["feature_2"], row["feature_3"]} <= {"the1", "unseen", "the1 red2", ""}


@pytest.mark.slow
def test_the_same_rows_give_the_same_model_from_any_format():
    rows = documents()
    rows.to_csv("a.csv", index=False)
    rows.to_json("a.jsonl.gz", orient="records", lines=True)
    with open("a.txt", "w") as file:
        file.writelines(
            f"__label__{y} {text}\n" for y, text in zip(rows.label, rows.text, strict=True)
        )
    outputs = set()
    for name in ("a.csv", "a.jsonl.gz", "a.txt"):
        run("train", name, "-o", "m")
        outputs.add(run("predict", "m", "a.csv", "--proba").stdout)
    assert len(outputs) == 1


@pytest.mark.parametrize("kind", ["narrow", "counts", "reals"])
def test_the_same_numbers_give_the_same_model_from_any_format(kind):
    X, y = corpus(150, 80, length=12)
    X = X.toarray()
    if kind != "counts":
        X = np.random.default_rng(0).normal(size=(150, 5 if kind == "narrow" else 60)).round(2)
        X[:, :3] += 3 * np.eye(3)[y]
    X[0, [0, -1]] = 1
    dump_svmlight_file(X, y, "a.svm", zero_based=False)
    np.savez("a.npz", X=X, y=y)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv("a.csv", index=False)
    results = []
    for name in ("a.svm", "a.npz", "a.csv"):
        run("train", name, "-o", "m", "--fast")
        results.append(predicted("m", name, "--proba").iloc[:, 1:].astype(float))
        assert accuracy("m", name) > 0.75
    np.testing.assert_allclose(results[0], results[1], atol=1e-3)
    np.testing.assert_allclose(results[0], results[2], atol=1e-3)


def test_predictions_do_not_depend_on_batches_and_keep_their_ids():
    rows = people().assign(note=documents(200).text)
    rows.to_csv("a.csv", index=False)
    run("train", "a.csv", "-o", "m", "--fast")
    new = rows[:30].drop(columns="label").iloc[:, ::-1].assign(key=[f"00{k}" for k in range(30)])
    new.to_csv("b.csv", index=False)
    whole = predicted("m", "b.csv", "--id", "key", "--proba")
    assert list(whole) == ["id", "label", "p_<=50K", "p_>50K"] and (whole.id == new.key).all()
    for size in (1, 7):
        assert whole.equals(predicted("m", "b.csv", "--id", "key", "--proba", "--batch-size", size))


def test_text_beside_a_date_that_only_numbers_the_rows():
    documents().assign(day=pd.date_range("2024-01-01", periods=90)).to_csv("a.csv", index=False)
    assert "'day' only numbers" in run("train", "a.csv", "-o", "m", "--fast").stderr
    assert accuracy("m", "a.csv") > 0.9


@pytest.mark.parametrize(
    ("sizes", "message"),
    [("1", "1 component"), ("2", "2 components"), ("{'red':3}", "1 to 3 comp")],
)
def test_components_are_reported_by_class(sizes, message):
    documents().to_csv("a.csv", index=False)
    fixed = f"-C 1 --alpha 1 --generative-weight 0.1 --ngrams 1 --set n_components={sizes}"
    assert re.search(
        rf", {message}\w* a class", run("train", "a.csv", "-o", "m", *fixed.split()).stderr
    )


def test_a_category_in_another_case_is_not_dropped_in_silence():
    people().to_csv("a.csv", index=False)
    run("train", "a.csv", "-o", "m", "--fast")
    message = run("predict", "m", input="age,job\n40,Judge\n41,cook\n").stderr
    assert re.search("'job' has 'Judge', which counts as missing.*'judge'", message)
    assert not run("predict", "m", input="age,job\n40,pilot\n41,\n42,cook\n").stderr


def test_top_and_threshold():
    documents(noise=0.9).to_csv("a.csv", index=False)
    run("train", "a.csv", "-o", "m", "--fast", "-C", 1)
    P = djcore.load("m").predict_proba(documents(noise=0.9).text.tolist())
    top = predicted("m", "a.csv", "--top", 9)
    ranked = top[["probability", "probability_2", "probability_3"]].astype(float)
    np.testing.assert_allclose(ranked, -np.sort(-P), rtol=1e-5)
    assert (top.label_3 == np.array(["blue", "green", "red"])[P.argmin(axis=1)]).all()
    cut = np.median(P.max(axis=1))
    sure = predicted("m", "a.csv", "--threshold", cut)
    assert (sure.label == top.label.where(P.max(axis=1) >= cut, "")).all()


def test_the_figures_are_scikit_learns():
    documents(noise=0.9).to_csv("a.csv", index=False)
    (test := documents(80, seed=1, noise=0.9)).to_csv("b.csv", index=False)
    run("train", "a.csv", "-o", "m", "--fast")
    ours = json.loads(run("evaluate", "m", "b.csv", "--json", "--batch-size", 9).stdout)
    model, X, y = djcore.load("m"), test.text.tolist(), test.label
    theirs = metrics.classification_report(y, model.predict(X), output_dict=True)
    assert 0.4 < ours["accuracy"] == pytest.approx(theirs["accuracy"]) and ours["accuracy"] < 1
    assert ours["macro_f1"] == pytest.approx(theirs["macro avg"]["f1-score"])
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(y, model.predict_proba(X)))
    assert list(ours["classes"]["red"].values()) == pytest.approx(list(theirs["red"].values()))
    assert f"{ours['accuracy']:.2%}" in run("evaluate", "m", "b.csv").stdout


def test_evaluation_with_unknown_and_missing_labels_and_a_report():
    pytest.importorskip("matplotlib")
    documents().to_csv("a.csv", index=False)
    run("train", "a.csv", "-o", "m", "--fast")
    rows = "label,text\nred,red1 red2\n,red1 red3\npink,<b>red1</b> red4\n"
    result = run("evaluate", "m", "--json", "--report", "r.html", input=rows)
    figures = json.loads(result.stdout)
    assert (figures["accuracy"], figures["n_samples"], figures["n_unlabeled"]) == (0.5, 2, 1)
    assert "never saw 'pink'" in result.stderr
    with open("r.html", encoding="utf-8") as file:
        assert "&lt;b&gt;" in (page := file.read()) and "line 4" in page


def test_a_split_column():
    documents().assign(split=["Train"] * 60 + ["test"] * 21 + ["val"] * 9).to_csv(
        "a.csv", index=False
    )
    assert re.search(
        "Read 60 rows.*all 90", run("train", "a.csv", "-o", "m", "--fast").stderr, re.S
    )
    for flags, n in (((), 21), (("--split", "val"), 9), (("--split", "all"), 90)):
        output = run("evaluate", "m", "a.csv", "--json", "--batch-size", 8, *flags).stdout
        assert json.loads(output)["n_samples"] == n
    assert len(predicted("m", "a.csv")) == 90
    data = read("a.csv")
    assert data.subset(data.splits == "val").where(0) == "a.csv, line 83"


@pytest.mark.slow
def test_rows_with_no_label():
    rows = documents()
    rows.loc[30:, "label"] = None
    rows.to_csv("a.csv", index=False)
    documents(seed=1).to_csv("b.csv", index=False)
    for flags in ((), ("--fast",), ("--fisher", "linear")):
        message = run("train", "a.csv", "-o", "m", *flags).stderr
        assert ("Left out: 60 rows" in message) == ("--fisher" in flags)
        assert len(djcore.load("m").classes_) == 3 and accuracy("m", "b.csv") > 0.8


def test_a_file_with_no_labels_is_clustered_on_request():
    documents()[["text"]].to_csv("a.csv", index=False)
    assert "--components" in run("train", "a.csv", "-o", "m", status=1).stderr
    run("train", "a.csv", "-o", "m", "--components", 3)
    assert metrics.adjusted_rand_score(documents().label, predicted("m", "a.csv").label) > 0.8
    assert "no labels to compare" in run("evaluate", "m", "a.csv", status=1).stderr


@pytest.mark.parametrize(
    ("shape", "flags", "message"),
    [
        ("aligned", "", "aligned DNA"),
        ("shifted", "--fast", "DNA sequences, as k-mers"),
        ("ragged", "--fast", "DNA sequences, as k-mers"),
        ("aligned", "--fisher poly --degree 3", "over Mixture"),
        ("aligned", "--fisher rbf --model profile --fit-on yes --fast", "over ProfileHMM"),
    ],
)
def test_sequences(shape, flags, message):
    sequences("a.fa", shape)
    sequences("b.fa", shape, seed=1)
    assert message in run("train", "a.fa", "-o", "m", *flags.split()).stderr
    assert accuracy("m", "b.fa") > 0.9
    assert predicted("m", "b.fa").id[3] == "s3"


def test_a_log_linear_model_of_a_table_searches_for_its_penalty():
    frame = people().dropna()
    frame[["age", "label"]].to_csv("a.csv", index=False)
    log = run("train", "a.csv", "-o", "m", "--model", "loglinear").stderr
    C = djcore.load("m").C
    assert f"settings: took C={C:g}." in log and "Held-out accuracy: " in log
    log = run("train", "a.csv", "-o", "m", "--model", "loglinear", "-C", 3).stderr
    assert djcore.load("m").C == 3 and "Tried" not in log


def test_flags_reach_the_settings():
    documents().to_csv("a.csv", index=False)
    flags = "--fast -C 3 --alpha 0.5 --generative-weight 0.2 --components 2 --ngrams 2 --seed 4"
    run("train", "a.csv", "-o", "m", *flags.split(), "--class-weight", "red=2", "--set", "tol=1e-3")
    wanted = {"C": 3, "alpha": 0.5, "generative_weight": 0.2, "n_components": 2, "tol": 1e-3}
    wanted |= {"class_weight": {"red": 2}, "random_state": 4}
    wanted |= {"sources__vectorizer__ngram_range": (1, 2)}
    params = djcore.load("m").get_params()
    assert {name: params[name] for name in wanted} == wanted
    assert not run("train", "a.csv", "-o", "m", "--time", 0.3, "--compact", "-q").stderr
    assert 0 < djcore.load("m").time_budget <= 0.3 and accuracy("m", "a.csv") > 0.9


@pytest.mark.parametrize("kind", ["text", "hmm"])
def test_fisher_features_give_the_kernel(kind):
    if kind == "text":
        documents().to_csv(name := "a.csv", index=False)
    else:
        sequences(name := "a.fa", "ragged")
    run("train", name, "-o", "m", *(["--fast"] if kind == "text" else ["--model", "hmm"]))
    run("fisher", "m", name, "-o", "f.npz")
    assert "1 is " in run("fisher", "m", name, "-o", "f.svm").stderr
    data, again, (F, codes) = read(name), read("f.npz"), load_svmlight_file("f.svm")
    K = djcore.fisher_kernel(djcore.load("m"), data.X)
    for X in (sparse.csr_array(again.X), F):
        np.testing.assert_allclose((X @ X.T).toarray(), K, atol=1e-4 * K.max())
    assert (again.y == data.y).all() and (np.unique(data.y)[codes.astype(int) - 1] == data.y).all()


@pytest.mark.parametrize("kind", ["text", "pipeline", "nested", "frame", "sparse", "dense"])
def test_models_saved_from_python(kind):
    if kind in ("text", "pipeline", "nested"):
        (rows := documents()).to_csv(name := "a.csv", index=False)
        X, y, model = rows.text.tolist(), rows.label, djcore.JointDensityClassifier("text")
        if kind == "pipeline":
            model = make_pipeline(Vectorizer(), djcore.JointDensityClassifier())
        elif kind == "nested":
            inner = make_pipeline(Vectorizer(), None, djcore.JointDensityClassifier())
            model = make_pipeline("passthrough", inner)
    elif kind == "frame":
        X = people().drop(columns="label").assign(rich=people().label == ">50K")
        X["grade"], X["code"] = np.arange(200) % 3, np.where(X.rich, "1.0", " TRUE")
        y, model = X.rich * 1.0, djcore.JointDensityClassifier("infer")
        X.assign(label=y).iloc[:, ::-1].to_csv(name := "a.csv", index=False)
    else:
        X, y = corpus()
        dump_svmlight_file(X, y, name := "a.svm")
        X = X if kind == "sparse" else X.toarray()
        model = (
            djcore.JointDensityClassifier() if kind == "sparse" else djcore.LogLinearClassifier()
        )
    djcore.save(model.fit(X, y), "m")
    P = predicted("m", name, "--proba").iloc[:, 1:].astype(float)
    np.testing.assert_allclose(P, model.predict_proba(X), rtol=1e-3, atol=1e-30)
    assert accuracy("m", name) == pytest.approx(model.score(X, y))
    if kind in ("pipeline", "nested"):
        assert "red1" in run("topics", "m").stdout and "red1" in run("explain", "m", name).stdout


def test_a_model_that_was_never_fitted():
    for model in (djcore.HMM(), make_pipeline(Vectorizer(), djcore.JointDensityClassifier())):
        djcore.save(model, "m")
        assert "before it was fitted" in run("predict", "m", input="a b\n", status=1).stderr


@pytest.mark.slow
def test_adult():
    from bench.datasets import data_file

    train, test = (real_data(data_file, f"adult-{part}.csv.gz") for part in ("train", "test"))
    run("train", train, "-o", "m", "--fast")
    assert accuracy("m", test) >= 0.865
