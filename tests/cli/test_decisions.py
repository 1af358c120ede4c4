"""Thresholds, abstention, novelty and the figures of ranking, through the commands."""

import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import djcore
from djcore import JointDensityClassifier, auto
from djcore._inference import LIKELIEST
from djcore._metrics import PredictionTotals

from ..commands import documents, folder, people, predicted, run, tagged, write_tagged  # noqa: F401


def figures(*arguments):
    return json.loads(run("evaluate", *arguments, "--json").stdout)


@pytest.fixture
def table():
    people(800)[:400].to_csv("train.csv", index=False)
    (held := people(800)[400:]).to_csv("held.csv", index=False)
    run("train", "train.csv", "-o", "m", "--fast")
    return held.label.to_numpy(str)


@pytest.mark.parametrize("flags", [["--fast"], pytest.param([], marks=pytest.mark.slow)])
def test_train_meets_a_target_on_held_out_rows(table, flags):
    targets = "--positive", "<=50K", "--target-recall", 0.98
    said = run("train", "train.csv", "-o", "m", *flags, *targets).stderr
    assert "It answers '<=50K' from a probability of" in said and "On 400 held-out rows" in said
    labels = predicted("m", "held.csv").label
    assert metrics.recall_score(table, labels, pos_label="<=50K") > 0.95
    assert labels.tolist() == predicted("m", "held.csv", "--threshold", 0).label.tolist()
    assert labels.tolist() != predicted("m", "held.csv", "--top", 1).label.tolist()
    found = figures("m", "held.csv")
    assert found["accuracy"] == np.mean(labels == table) and found["positive_class"] == "<=50K"


def test_threshold_tunes_a_stored_model(table):
    proba = predicted("m", "held.csv", "--proba")["p_>50K"].astype(float)
    run("threshold", "m", "held.csv", "-o", "strict", "--target-precision", 0.9)
    found = figures("strict", "held.csv")
    assert found["classes"][">50K"]["precision"] >= 0.9
    assert (
        (predicted("strict", "held.csv").label == ">50K") == (proba >= found["threshold"])
    ).all()

    run("threshold", "m", "held.csv", "-o", "m", "--target-accuracy", 0.92)
    labels, found = predicted("m", "held.csv").label, figures("m", "held.csv")
    assert len(labels) == 400 and found["coverage"] == np.mean(labels != "") < 1
    assert found["answered_accuracy"] == np.mean((labels == table)[labels != ""]) >= 0.92
    model = auto.Model.load("m")
    assert None in model.predict(djcore.io.read("held.csv", like=model.schema))
    run("evaluate", "m", "held.csv", "--report", "page.html")
    with open("page.html", encoding="utf-8") as file:
        page = file.read()
    assert page.count("<svg") == 4 and "abstains below" in page and "<bdi>&gt;50K</bdi>" in page

    run("threshold", "m", "-o", "m", "--min-confidence", 0, "--positive-threshold", 0)
    assert set(predicted("m", "held.csv").label) == {">50K"}


def test_a_model_from_python_with_numbers_for_labels():
    X = people().drop(columns="label")
    y = (people().label == ">50K").astype(int)
    djcore.save(JointDensityClassifier("infer").fit(X, y), "m")
    X.assign(label=y).to_csv("rows.csv", index=False)
    run("threshold", "m", "rows.csv", "-o", "m", "--positive", 0, "--miss-cost", 9)
    model = djcore.load("m")
    assert model.pos_label_ == 0 and model.threshold_ < 0.5
    assert predicted("m", "rows.csv").label.astype(int).tolist() == model.predict(X).tolist()


def test_a_target_out_of_reach_is_said_and_the_model_is_kept():
    people().assign(label=np.resize(["a", "b"], 200)).to_csv("noise.csv", index=False)
    result = run("train", "noise.csv", "-o", "m", "--fast", "-q", "--target-precision", 1)
    assert "out of reach" in result.stderr and djcore.load("m").threshold_


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--target-recall", 0.9, "--miss-cost", 2], 2, "pass one"),
        (["--target-recall", 90], 2, "range"),
        (["--target-recall", 0.9, "--positive", "rich"], 1, "--positive names 'rich'"),
        (["--target-recall", 0.9, "--label", "job"], 1, "two classes, but there are 3"),
        (["--target-accuracy", 0.9, "--model", "mixture"], 1, "does not abstain"),
    ],
)
def test_train_refuses_before_it_fits(flags, status, message, folder):  # noqa: F811
    people().to_csv("rows.csv", index=False)
    assert message in run("train", "rows.csv", "-o", "m", *flags, status=status).stderr
    assert not (folder / "m").exists()


def test_novelty_and_why_not():
    documents().to_csv("rows.csv", index=False)
    run("train", "rows.csv", "-o", "m", "--fast")
    texts = ["red1 red2 red4", "red1 blue2 the3", "qq zz", "redd1 red2"]
    pd.DataFrame({"text": texts}).to_csv("new.csv", index=False)
    model, found = djcore.load("m"), predicted("m", "new.csv", "--novelty", "--proba")
    assert list(found)[:3] == ["label", "novelty", "p_blue"]
    novelty = found.novelty.astype(float)
    assert novelty.tolist() == pytest.approx(model.novelty_score(texts), abs=1e-5)
    assert novelty[0] < novelty[1] < novelty[2] == 1
    why = pd.read_csv(io.StringIO(run("explain", "m", "new.csv", "--against", "green").stdout))
    assert (why.against[why.label != "green"] == "green").all()
    assert {why.feature_1[3], why.feature_2[3]} == {"redd1", "red2"}
    assert "mean 'green'" in run("explain", "m", "new.csv", "--against", "gren", status=1).stderr


def test_several_labels_a_row():
    texts, labels = tagged(200)
    write_tagged("rows.jsonl", texts, labels)
    run("train", "rows.jsonl", "-o", "m")
    why = pd.read_csv(io.StringIO(run("explain", "m", "rows.jsonl", "--against", "t3").stdout))
    assert set(why.label) == {"t3"}
    assert "no novelty" in run("predict", "m", "rows.jsonl", "--novelty", status=1).stderr
    model, found = djcore.load("m"), figures("m", "rows.jsonl")
    Y, P = [[name in row for name in model.classes_] for row in labels], model.predict_proba(texts)
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(Y, P))
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(Y, P))


def test_figures_match_scikit_learn(table):
    from sklearn.calibration import calibration_curve

    model = auto.Model.load("m")
    P = model.probabilities(djcore.io.read("held.csv", like=model.schema))
    found, y = figures("m", "held.csv", "--batch-size", 70), table == ">50K"
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, P[:, 1]))
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(y, P[:, 1]))
    right, confidence = P.argmax(axis=1) == y, P.max(axis=1)
    bins = pd.DataFrame(found["calibration"])
    np.testing.assert_allclose(
        [bins.accuracy, bins.confidence],
        calibration_curve(right, confidence, n_bins=10, strategy="uniform"),
    )
    gaps = (bins.accuracy - bins.confidence).abs()
    assert found["calibration_error"] == pytest.approx(gaps @ bins.n_samples / 400)
    assert len(found["accuracy_by_coverage"]) == 10
    for tenths, point in enumerate(found["accuracy_by_coverage"], 1):
        taken = confidence >= point["min_confidence"]
        assert point["coverage"] == taken.mean() >= tenths / 10
        assert point["accuracy"] == right[taken].mean()

    people(800)[400:][y].to_csv("rich.csv", index=False)
    assert figures("m", "rich.csv")["roc_auc"] is None
    run("evaluate", "m", "rich.csv", "--report", "page.html")


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "n_classes"), [(10_000, 2500), (2_200_000, 2)])
def test_areas_from_bins_are_close_and_take_little_memory(n_rows, n_classes):
    y = np.arange(n_rows) % n_classes

    def proba(rows):
        scores = 2 * np.random.default_rng(rows.start).normal(size=(len(y[rows]), n_classes))
        scores[np.arange(len(scores)), y[rows]] += 5
        return np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)

    totals, step = PredictionTotals(n_classes, None, LIKELIEST), min(500_000 // n_classes, 50_000)
    blocks = [slice(start, start + step) for start in range(0, n_rows, step)]
    tracemalloc.start()
    for rows in blocks:
        totals.add(
            lambda _, rows=rows: proba(rows),
            [[0], [1]] * (step // 2) if n_classes == 2 else y[rows, None].tolist(),
            n_classes,
        )
    areas, peak = totals.areas(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 90e6
    P, columns = np.vstack([proba(rows) for rows in blocks]), range(n_classes == 2, n_classes)
    ranks = [
        pd.Series(P[:, k]).rank(ascending=False)[y == k].sort_values().to_numpy() for k in columns
    ]
    own = np.arange(1, n_rows // n_classes + 1)
    auc = 1 - np.mean([(rank - own).mean() for rank in ranks]) / (n_rows - len(own))
    assert areas[0] == pytest.approx(auc, abs=1e-4)
    assert areas[1] == pytest.approx(np.mean([(own / rank).mean() for rank in ranks]), abs=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-C", 3]])
def test_rows_on_the_disk(flags, monkeypatch):
    monkeypatch.setattr("djcore.io._streams.BLOCK", 4096)
    rows = documents(23_000, noise=0.9)
    rows[:20_000].to_csv("train.csv", index=False)
    rows[20_000:].to_csv("held.csv", index=False)
    options = "--fast", "--memory", "8M", "--target-accuracy", 0.95
    said = run("train", "train.csv", "-o", "m", *options, *flags).stderr
    assert "The rows are kept in" in said and "It abstains below" in said
    # A row has no word of its class with a probability of 0.35, and can then only be guessed.
    found = figures("m", "held.csv")
    assert found["answered_accuracy"] > 0.93 and 0.6 < found["coverage"] < 0.75
