"""The commands on files with several labels a row."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import MultiLabelBinarizer

import djcore
from djcore import auto
from djcore.io import read

from ..commands import folder, predicted, run, tagged, write_tagged  # noqa: F401


@pytest.fixture
def model():
    write_tagged("a.jsonl", *tagged(600))
    log = run("train", "a.jsonl", "-o", "m").stderr
    assert re.search(r"several labels a row.*MultiLabelClassifier.*Held-out P@1: \d", log, re.S)
    assert "Left out" not in log
    return djcore.load("m")


def test_predictions_are_the_estimators(model):
    texts, _ = tagged(80, seed=1)
    texts[3] = "the1 the2"
    pd.DataFrame({"text": texts}).to_csv("b.csv", index=False)
    labels, P = model.predict(texts), model.predict_proba(texts)
    assert {0, 1, 2} <= set(map(len, labels))
    found = predicted("m", "b.csv", "--proba", "--batch-size", 7)
    assert found.label.tolist() == ["|".join(row) for row in labels]
    assert_allclose(found.iloc[:, 1:].astype(float), P, rtol=1e-5)

    top = predicted("m", "b.csv", "--top", 2)
    assert (top[["label", "label_2"]] == model.classes_[np.argsort(-P)[:, :2]]).all(axis=None)
    assert_allclose(top.probability.astype(float), P.max(axis=1), rtol=1e-5)

    sure = predicted("m", "b.csv", "--threshold", 0.2)
    assert sure.label.tolist() == ["|".join(model.classes_[row >= 0.2]) for row in P]
    joined = [float(p) for cell in sure.probability if cell for p in cell.split("|")]
    assert_allclose(joined, P[P >= 0.2], rtol=1e-5)


def test_a_bar_inside_a_label_is_escaped_with_a_warning():
    texts, labels = tagged(300, n_labels=3)
    names = {"t0": "a|b", "t1": "c\\", "t2": "d"}
    model = djcore.MultiLabelClassifier("text")
    djcore.save(model.fit(texts, [[names[name] for name in row] for row in labels]), "m")
    result = run("predict", "m", input="\n".join(texts))
    assert "'a|b'" in result.stderr
    cells = [row["label"] for row in csv.DictReader(io.StringIO(result.stdout))]
    split = [re.findall(r"(?:\\.|[^|\\])+", cell) for cell in cells]
    found = [{re.sub(r"\\(.)", r"\1", name) for name in row} for row in split]
    assert found == list(map(set, model.predict(texts))) and set(names.values()) in found


def test_the_figures_are_scikit_learns(model):
    texts, labels = tagged(200, seed=1)
    write_tagged("b.jsonl", texts, labels)
    ours = json.loads(run("evaluate", "m", "b.jsonl", "--json", "--batch-size", 33).stdout)
    binarize = MultiLabelBinarizer(classes=model.classes_).fit_transform
    Y, guess, P = binarize(labels), binarize(model.predict(texts)), model.predict_proba(texts)
    expected = {
        "accuracy": metrics.accuracy_score(Y, guess),
        "micro_f1": metrics.f1_score(Y, guess, average="micro"),
        "macro_f1": metrics.f1_score(Y, guess, average="macro"),
        "log_loss": sum(metrics.log_loss(y, p) for y, p in zip(Y.T, P.T, strict=True)),
        "n_samples": 200,
        "n_unlabeled": 0,
    }
    sizes = Y.sum(axis=1)
    for k in (1, 3, 5):
        hits = np.take_along_axis(Y, np.argsort(-P)[:, :k], axis=1).sum(axis=1)
        expected[f"precision_at_{k}"] = hits.mean() / k
        expected[f"recall_at_{k}"] = np.mean(hits[sizes > 0] / sizes[sizes > 0])
    assert {key: ours[key] for key in expected} == pytest.approx(expected)
    assert ours["multilabel"] and 0.6 < ours["micro_f1"] < 1 and not sizes.all()
    by_label = np.transpose(metrics.precision_recall_fscore_support(Y, guess, average=None))
    assert_allclose([list(scores.values()) for scores in ours["classes"].values()], by_label)
    pairs = pd.DataFrame((guess < Y).T @ (guess > Y).astype(int), model.classes_, model.classes_)
    counts = [pairs.at[c["true"], c["predicted"]] for c in ours["confusions"]]
    assert counts == [c["n_samples"] for c in ours["confusions"]]
    assert counts[0] == pairs.max(axis=None)
    text = run("evaluate", "m", "b.jsonl").stdout
    for name, key in (("micro F1", "micro_f1"), ("P@3", "precision_at_3"), ("R@5", "recall_at_5")):
        assert re.search(rf"{name} +{ours[key]:.2%}", text)


def test_a_test_file_with_one_label_a_row_and_an_unknown_one(model):
    rows = "__label__t0 t0w1 t0w2 t0w3\n__label__new t1w1 t1w2 t1w3\n"
    result = run("evaluate", "m", "--json", "--report", "r.html", input=rows)
    figures = json.loads(result.stdout)
    assert (figures["precision_at_1"], figures["recall_at_5"]) == (0.5, 0.5)
    assert figures["unknown_classes"] == ["new"] and "never saw 'new'" in result.stderr
    with open("r.html", encoding="utf-8") as file:
        assert "Wrongly given" in (page := file.read()) and "line 2" in page
    assert "no row has a label" in run("evaluate", "m", input="t0w1\n", status=1).stderr


def test_reasons_and_topics(model):
    (row,) = csv.DictReader(io.StringIO(run("explain", "m", input="t3w1 unseen\n").stdout))
    assert (row["label"], row["against"], row["feature_1"]) == ("t3", "", "t3w1")
    labels = tagged(600)[1]
    for topic in json.loads(run("topics", "m", "--top", 3, "--json").stdout):
        assert all(word.startswith(topic["class"]) for word in topic["features"])
        assert topic["weight"] == pytest.approx(np.mean([topic["class"] in y for y in labels]))


@pytest.mark.parametrize(
    "flags",
    [
        "--model loglinear",
        "--fisher linear",
        "--components 2",
        "--class-weight balanced",
        "--generative-weight 0",
        "--alpha 1",
        "--time 5",
    ],
)
def test_flags_that_cannot_apply(flags):
    with open("a.svm", "w") as file:
        file.write("1,2 1:1\n2 2:1\n" * 10)
    message = run("train", "a.svm", "-o", "m", *flags.split(), status=1).stderr.splitlines()[-1]
    assert "several labels a row" in message and f"takes no {flags.split()[0]}" in message


def test_flags_that_apply():
    write_tagged("a.jsonl", *tagged(100))
    run("train", "a.jsonl", "-o", "m", "-C", 2, "--ngrams", 2, "--fast", "--compact")
    params = djcore.load("m").get_params()
    assert (params["C"], params["sources__vectorizer__ngram_range"]) == (2, (1, 2))
    assert len(predicted("m", "a.jsonl")) == 100


def test_a_table_with_text_numbers_and_categories():
    texts, labels = tagged(400)
    size = np.random.default_rng(0).normal(size=400).round(2)
    labels = [[*row, *["large"] * bool(x > 0.5)] for row, x in zip(labels, size, strict=True)]
    frame = pd.DataFrame({"labels": labels, "text": texts, "size": size, "shop": ["a", "b"] * 200})
    frame.to_json("a.jsonl", orient="records", lines=True)
    run("train", "a.jsonl", "-o", "m")
    figures = json.loads(run("evaluate", "m", "a.jsonl", "--json", "--report", "r.html").stdout)
    assert figures["classes"]["large"]["f1"] > 0.85 and figures["micro_f1"] > 0.8
    assert "size" in run("explain", "m", "a.jsonl").stdout and "size" in run("topics", "m").stdout


def test_a_model_that_was_fitted_to_a_matrix_of_labels():
    texts, labels = tagged(300)
    Y = MultiLabelBinarizer().fit_transform(labels)
    djcore.save(model := djcore.MultiLabelClassifier("text").fit(texts, Y), "m")
    write_tagged("a.jsonl", texts, [np.flatnonzero(row).tolist() for row in Y])
    guess = model.predict(texts)
    expected = ["|".join(map(str, np.flatnonzero(row))) for row in guess]
    assert predicted("m", "a.jsonl").label.tolist() == expected
    assert auto.Model.load("m").predict(read("a.jsonl"))[0] == tuple(re.findall(r"\d", expected[0]))
    figures = json.loads(run("evaluate", "m", "a.jsonl", "--json", "--report", "r.html").stdout)
    assert figures["micro_f1"] == pytest.approx(metrics.f1_score(Y, guess, average="micro"))


def test_fisher_features_keep_the_labels():
    texts, labels = tagged(60)
    write_tagged("a.jsonl", texts, labels)
    run("train", "a.jsonl", "-o", "m", "--model", "mixture", "--components", 2)
    run("fisher", "m", "a.jsonl", "-o", "f.npz")
    run("fisher", "m", "a.jsonl", "-o", "f.svm")
    assert np.load("f.npz")["y"].tolist() == ["|".join(row) for row in labels]
    F, codes = load_svmlight_file("f.svm", multilabel=True, zero_based=False)
    assert [[f"t{code - 1:g}" for code in row] for row in codes] == labels
    assert_allclose(F.data, np.load("f.npz")["data"], rtol=1e-6)
