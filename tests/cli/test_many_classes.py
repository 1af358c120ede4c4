"""The commands on hundreds or thousands of classes."""

import json
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import djcore
from djcore import auto
from djcore.io import read

from ..commands import folder, run  # noqa: F401


def titles(path, n_classes, per_class, seed=0, noise=0.3):
    """Each class has three words of its own. A noisy word is the next class's."""
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(n_classes), per_class)
    owners = (y[:, None] + (rng.random((len(y), 4)) < noise)) % n_classes
    words = 3 * owners + rng.integers(3, size=owners.shape)
    texts = [" ".join(["the", *(f"w{k}" for k in row)]) for row in words.tolist()]
    frame = pd.DataFrame({"label": [f"c{k}" for k in y], "text": texts})
    frame.to_csv(path, index=False)
    return frame


def test_ranked_figures_and_confusions_are_scikit_learns():
    titles("a.csv", 40, 10)
    test = titles("b.csv", 40, 10, seed=1, noise=0.5)
    run("train", "a.csv", "-o", "m", "--fast")
    ours = json.loads(run("evaluate", "m", "b.csv", "--json", "--batch-size", 70).stdout)
    model, X, y = djcore.load("m"), test.text.tolist(), test.label
    guess = model.predict(X)
    for k in (1, 3, 5):
        hits = [a in b for a, b in zip(y, model.predict_top(X, k)[0], strict=True)]
        assert ours[f"recall_at_{k}"] == pytest.approx(np.mean(hits))
        assert ours[f"precision_at_{k}"] == pytest.approx(np.mean(hits) / k)
    assert ours["micro_f1"] == pytest.approx(metrics.f1_score(y, guess, average="micro"))
    wrong = test.assign(text=guess)[y != guess].value_counts()
    counts = [wrong[c["true"], c["predicted"]] for c in ours["confusions"]]
    assert counts == [c["n_samples"] for c in ours["confusions"]] == wrong[:20].tolist()

    worst, confusions, every, surest, totals = run("evaluate", "m", "b.csv").stdout.split("\n\n")
    f1 = np.sort(metrics.f1_score(y, guess, average=None))
    assert [line.split()[3] for line in worst.splitlines()[2:]] == [f"{x:.1%}" for x in f1[:10]]
    assert confusions.splitlines()[2].split() == list(map(str, ours["confusions"][0].values()))
    assert [line.split()[0] for line in every.splitlines()[2:]] == model.classes_.tolist()
    assert surest.splitlines()[-1].split()[:2] == ["100%", f"{ours['accuracy']:.2%}"]
    assert re.search(rf"R@3 +{ours['recall_at_3']:.2%}", totals)


@pytest.mark.slow
def test_no_word_is_cut_and_slow_tuning_is_left_out():
    train = titles("a.csv", 3000, 8, noise=0)
    titles("b.csv", 3000, 1, seed=1, noise=0)
    log = run("train", "a.csv", "-o", "m", "--memory", "400M").stderr
    assert re.search(r"Nothing is tuned.*--time.*Held-out accuracy: \d", log, re.S)
    assert "The rows are kept" not in log
    model = djcore.load("m")
    assert type(model) is djcore.JointDensityClassifier and model.sparse_weights_
    words = set(" ".join(train.text).split())
    assert set(model.sources_[0].vectorizer_.get_feature_names_out()) == words
    assert json.loads(run("evaluate", "m", "b.csv", "--json").stdout)["accuracy"] > 0.99
    assert run("explain", "m", input="w30 the\n").stdout.split()[1].split(",")[:3:2] == [
        "c10",
        "w30",
    ]
    chosen = auto.choose(read("a.csv"), time_budget=60)
    assert type(chosen.estimator) is djcore.JointDensityClassifierCV


@pytest.mark.slow
def test_many_classes_are_tuned_on_a_sample_and_fitted_from_the_disk():
    frame = titles("a.csv", 120, 30)
    frame.loc[::40, "label"] = None
    frame.to_csv("a.csv", index=False)
    log = run("train", "a.csv", "-o", "m", "--memory", "40M", "--ngrams", 1).stderr
    assert re.search(r"The rows are kept.*Tuned on a random.*accuracy: [\d.]+%\.", log, re.S)
    assert djcore.load("m").sparse_weights_


@pytest.mark.slow
def test_a_dense_model_that_is_too_large_is_refused_with_its_size():
    titles("a.csv", 3000, 2)
    flags = "--components", 2, "--memory", "600M"
    message = run("train", "a.csv", "-o", "m", *flags, status=1).stderr.splitlines()[-1]
    assert "600 MiB" in message and re.search("--max-features|--components", message)


def test_sparse_weights_that_pass_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr("djcore._fitting.hinge._BYTES_PER_WEIGHT", 1 << 20)
    titles("a.csv", 200, 3)
    result = run("train", "a.csv", "-o", "m", "--fast", "--memory", "600M", status=1)
    message = result.stderr.splitlines()[-1]
    assert re.search("a.csv: .* weights of 200 .* GiB.*600 MiB.*--min-df", message), message


@pytest.mark.slow
def test_no_command_holds_a_score_for_every_row_and_class():
    n = 30_000
    titles("a.csv", n, 2, noise=0)
    titles("b.csv", n, 1, seed=1, noise=0)[::10].to_csv("b.csv", index=False)
    run("train", "a.csv", "-o", "m")
    assert run("topics", "m", "--top", 2).stdout.count("\n") == n
    for command in (
        "predict m b.csv --top 3",
        "explain m b.csv",
        "evaluate m b.csv --report r.html",
    ):
        tracemalloc.start()
        try:
            output = run(*command.split()).stdout
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert output.count("\n") > n // 10 and peak < 8 * n * (n // 10) / 3, command
