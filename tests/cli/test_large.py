"""Training from the disk gives the model that training in memory gives."""

import gzip
import os
import signal
import subprocess
import sys
from collections import Counter
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from djcore import auto, io
from djcore._shards import spill
from djcore._solvers.checkpoint import Checkpoint
from djcore.auto._sampling import ReservoirSample
from djcore.io._joining import concat_batches

from ..commands import documents, folder, people, run, sequences, tagged, write_tagged  # noqa: F401

TIGHT = ("--fast", "--set", "tol=1e-6", "--threads", "1")


@pytest.fixture(autouse=True)
def scratch(folder, monkeypatch):  # noqa: F811
    """Small blocks make many batches of a small file. No test may leave a temporary file."""
    monkeypatch.setattr("djcore.io._streams.BLOCK", 4096)
    monkeypatch.setattr("djcore.io._parquet.BLOCK", 4096)
    monkeypatch.setattr(spill, "_MIN_MAPPED_BYTES", 512)
    (folder / "scratch").mkdir()
    yield
    assert not os.listdir(folder / "scratch")


def from_disk(*arguments, memory="1200K", **how):
    return run("train", *arguments, "-o", "m", "--memory", memory, "--temp-dir", "scratch", **how)


def check_same(paths, *flags, **how):
    """Returns the model."""
    plain = run("train", *paths, *TIGHT, *flags, "-o", "plain").stderr
    from_disk_log = from_disk(*paths, *TIGHT, *flags, **how).stderr
    assert "The rows are kept" in from_disk_log and "The rows are kept" not in plain
    logs = [
        [line for line in text.splitlines() if not line.startswith(("The rows", "Held", "Saved"))]
        for text in (from_disk_log, plain)
    ]
    assert logs[0] == logs[1]
    model, expected = auto.Model.load("m"), auto.Model.load("plain")
    assert (model.schema, model.classes) == (expected.schema, expected.classes)
    data = io.read(paths, like=model.schema)
    assert_allclose(model.probabilities(data), expected.probabilities(data), atol=2e-3)
    return model


def by_class(n=600):
    return documents(n, noise=0.9).sort_values("label", kind="stable")


@pytest.mark.parametrize("name", ["a.tsv.gz", "a.jsonl", "a.parquet", "a.txt"])
@pytest.mark.slow
def test_text_sorted_by_class(name):
    frame = by_class()
    if name == "a.parquet":
        pytest.importorskip("pyarrow")
        frame.to_parquet(name)
    elif name == "a.jsonl":
        frame.to_json(name, orient="records", lines=True)
    elif name == "a.txt":
        with open(name, "w") as file:
            file.writelines("__label__" + frame.label + " " + frame.text + "\n")
    else:
        frame.to_csv(name, sep="\t" if "tsv" in name else ",", index=False)
    check_same([name], "--set", "tol=1e-7", memory="12M")


def test_many_files_with_a_late_class_and_one_without_labels():
    frame = by_class()
    frame.iloc[-1, 0] = "rare"
    frame[:300].to_csv("a.csv", index=False)
    frame[300:].to_csv("b.csv", index=False)
    documents(100, seed=1)[["text"]].to_json("c.jsonl", orient="records", lines=True)
    paths = ["a.csv", "c.jsonl", "b.csv"]
    model = check_same(paths, "--generative-weight", "0.1", "--min-df", "2")
    assert "rare" in model.classes and model.estimator.unlabeled_used_


def test_several_labels_a_row_that_show_late():
    texts, labels = tagged(900)
    write_tagged("a.jsonl", texts, [row[:1] for row in labels[:800]] + labels[800:])
    assert check_same(["a.jsonl"], "--set", "tol=1e-7", memory="12M").multilabel


def test_a_sample_has_each_label_but_not_each_set_of_labels():
    texts, labels = tagged(3000, 60)
    write_tagged("a.jsonl", texts, [*labels[:-1], ["t1", "rare"]])
    rng, batches = np.random.default_rng(0), io.read_batches("a.jsonl", batch_size=200)
    reservoir = reduce(add, (ReservoirSample.of(batch, rng, 4000, False) for batch in batches))
    sample = reservoir.sample()
    assert len(sample) < 100 and len(set().union(*sample.y)) == 61
    assert reservoir.description == io.read("a.jsonl").description


@pytest.mark.slow
def test_a_table_whose_split_and_categories_show_late():
    frame = people(4500).assign(split=["test"] * 900 + ["train"] * 3300 + ["dev", "train"] * 150)
    frame.loc[4400:, "job"], frame.loc[:10, "label"] = "pilot", "unseen"
    frame.assign(note=documents(4500).text).to_csv("a.csv", index=False)
    assert check_same(["a.csv"], "--text", "note", memory="12M").classes == ["<=50K", ">50K"]


@pytest.mark.parametrize("flags", [(), ("--model", "loglinear")])
@pytest.mark.slow
def test_svmlight_that_grows_and_turns_negative_in_its_last_row(flags):
    rng = np.random.default_rng(0)
    with open("a.svm", "w") as file:
        for k in range(600):
            columns = np.unique(rng.integers(1, 20 + k // 12, 5) + k % 2)
            print(k % 2 if k % 50 or not flags else "", *(f"{c}:0.5" for c in columns), file=file)
        print("1 0:1 90:-1", file=file)
    model = check_same(["a.svm"], *flags, memory="1M")
    assert (model.schema["width"], model.schema["index_base"]) == (91, 0)


def test_one_late_sequence_of_another_length():
    sequences("few.fa", "aligned")
    with open("few.fa") as few, open("a.fa", "w") as file:
        file.write(few.read() * 15 + ">last no\nACGTAC\n")
    rng, batches = np.random.default_rng(0), io.read_batches("a.fa", batch_size=100)
    sample = reduce(
        add, (ReservoirSample.of(batch, rng, 40_000, False) for batch in batches)
    ).sample()
    assert len(sample) < 300 and "k-mers" in auto.choose(sample).notes[0]
    assert "by position" in from_disk("few.fa", "--fast", memory="400K").stderr


def test_a_mixture_finds_the_topics():
    frame = documents(600).sort_values("label")
    frame[["text"]].to_csv("a.csv", index=False)
    assert "The rows are kept" in from_disk("a.csv", "--components", 3).stderr
    model = auto.Model.load("m")
    found = model.probabilities(io.read("a.csv", like=model.schema)).argmax(axis=1)
    table = pd.crosstab(frame.label.to_numpy(), found)
    assert table.max(axis=0).sum() > 0.99 * len(frame)


@pytest.mark.slow
def test_a_pipe_and_the_threads_change_no_bit():
    by_class().to_csv("a.csv", index=False)
    found = []
    with open("a.csv", "rb") as file:
        packed = gzip.compress(file.read())
    for path, threads in (("a.csv", 1), ("-", 3)):
        from_disk(path, "--fast", "--threads", threads, input=packed)
        found.append(io.load("m").parameters_)
    assert_array_equal(found[0], found[1])


@pytest.mark.parametrize("flags", [("--memory", "1200K", "--fast"), ()])
@pytest.mark.slow
def test_an_interrupted_fit_goes_on_from_its_checkpoint(flags, monkeypatch):
    by_class(600 if flags else 90).to_csv("a.csv", index=False)
    # SciPy's solver cannot be given its history back, so it would take other steps.
    fixed = "--temp-dir scratch --threads 1 --checkpoint c --set solver=native"
    command = ("train", "a.csv", *fixed.split(), *flags)
    offer, offers, last = Checkpoint.save_if_due, [], np.inf

    def counted(checkpoint, state):
        checkpoint._due = 0
        offers.append(offer(checkpoint, state))
        if len(offers) == last:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save_if_due", counted)
    run(*command, "-o", "whole")
    n_whole, last = len(offers), len(offers) + 3
    run(*command, "-o", "m", status=130)
    assert os.path.exists("c") and not os.path.exists("m") and not os.listdir("scratch")
    run(*command, "-o", "m")
    assert len(offers) <= 2 * n_whole + 1 and not os.path.exists("c")
    assert_array_equal(io.load("m").parameters_, io.load("whole").parameters_)
    assert io.load("m").checkpoint is None


def ordered_words(n):
    """Only the order of the words tells the classes apart."""
    words = np.random.default_rng(0).choice(["aa", "bb", "cc", "dd"], (n, 2))
    labels = np.where(words[:, 0] < words[:, 1], "rising", "other")
    pd.DataFrame({"label": labels, "text": list(map(" ".join, words))}).to_csv("a.csv", index=False)


@pytest.mark.slow
def test_tuning_on_a_sample_carries_over_n_grams():
    ordered_words(2500)
    from_disk_log = from_disk("a.csv", "--alpha", "0.25", "--threads", 1, memory="12M").stderr
    assert "Tuned on a random sample" in from_disk_log and "tuned on the sample" in from_disk_log
    model = auto.Model.load("m")
    assert auto.evaluate(model, io.read("a.csv", like=model.schema)).accuracy == 1, from_disk_log
    assert model.estimator.alpha == 0.25 and model.estimator._fitted.calibration.scale != 1


@pytest.mark.slow
def test_tuning_gives_way_where_it_has_no_room_or_too_few_rows():
    by_class().to_csv("a.csv", index=False)
    assert "Nothing was tuned" in from_disk("a.csv", "--min-df", 200, "--threads", 1).stderr
    assert "only words" in from_disk("a.csv", "--threads", 1, memory="200K").stderr
    assert io.load("m").sources_[0].vectorizer_.ngram_range == (1, 1)


def test_a_reservoir_names_the_files_that_hold_no_training_row():
    names = [f"{split}.csv" for split in ("dev", "train", "test")]
    for name in names:
        people(20).assign(split=name[:-4]).to_csv(name, index=False)
    rng, batches = np.random.default_rng(0), io.read_batches(names, batch_size=20)
    reservoir = reduce(add, (ReservoirSample.of(batch, rng, 40_000, False) for batch in batches))
    assert (reservoir.n_read, reservoir.n_samples) == (60, 20)
    assert reservoir.description == auto.training_rows(io.read(names)).description


@pytest.mark.slow
def test_the_sample_is_fair_and_does_not_depend_on_the_cut():
    frame = people(4000).assign(id=range(4000))
    frame.loc[3999, "label"] = "rare"
    frame.to_csv("a.csv", index=False)
    samples = []
    for size in (90, 4000):
        rng, batches = np.random.default_rng(0), list(io.read_batches("a.csv", batch_size=size))
        reservoir = reduce(
            add, (ReservoirSample.of(batch, rng, 40_000, False) for batch in batches)
        )
        assert reservoir.labels == Counter(frame.label)
        assert reservoir.description == io.read("a.csv").description
        pd.testing.assert_frame_equal(concat_batches(batches).X, io.read("a.csv").X)
        samples.append(reservoir.sample())
    rows = np.array(samples[0].ids, int)
    assert samples[0].ids == samples[1].ids and rows[-1] == 3999
    assert 300 < len(rows) < 500 and abs(rows.mean() - 2000) < 200
    assert samples[0].where(5) == f"a.csv, line {rows[5] + 2}"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.csv --fisher linear", "--fisher cannot train from the disk"),
        ("a.fa --model hmm", "--model hmm cannot train from the disk"),
        ("a.csv --fast --checkpoint late.csv", "is no checkpoint"),
        ("words.csv --fast", "--max-features or --min-df"),
        ("words.csv --fast --ngrams 3 --max-features 9", "shorter --ngrams"),
        ("wide.svm --fast", "components over 9,000 columns"),
        ("late.csv --fast", "late.csv, line 3002: 'many' is no finite number"),
        ("minus.csv --fast --sources poisson", "minus.csv, line 3002: "),
    ],
)
def test_refusals(arguments, cause, monkeypatch):
    monkeypatch.setattr("djcore.io._infer_schema._HEAD_ROWS", 100)
    frame = by_class()
    frame.to_csv("a.csv", index=False)
    frame.text += [f" w{k}" for k in range(len(frame))]
    frame.to_csv("words.csv", index=False)
    rows = "x,z,label\n" + "".join(f"{k % 17},{k % 5},{'ab'[k % 2]}\n" for k in range(3000))
    files = {"late.csv": rows + "many,1,a\n", "minus.csv": rows + "-1,1,a\n", "m": "old"}
    files |= {"wide.svm": "1 1:1\n2 9000:1\n" * 1000, "a.fa": ">s yes\nACGTAACCGGTT\n" * 2000}
    for name, content in files.items():
        with open(name, "w") as file:
            file.write(content)
    assert cause in from_disk(*arguments.split(), status=1).stderr.splitlines()[-1]
    with open("m") as file:
        assert file.read() == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="It needs POSIX signals.")
@pytest.mark.slow
@pytest.mark.parametrize("names", [["SIGTERM"], ["SIGHUP", "SIGHUP"], ["nohup", "SIGTERM"]])
def test_a_signal_to_end_removes_the_folder(names):
    numbers = [getattr(signal, name, signal.SIGHUP) for name in names]
    inherited = signal.SIG_IGN if "nohup" in names else signal.SIG_DFL
    command = [sys.executable, "-m", "djcore", "train", "-", "-o", "m", "--fast", "--memory", "1M"]
    home = os.path.dirname(os.path.dirname(auto.__path__[0]))
    with subprocess.Popen(
        [*command, "--temp-dir", "scratch"],
        stdin=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": home},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, inherited),
    ) as process:
        while not os.listdir("scratch"):
            process.stdin.write(b"__label__a some words to fill the memory with\n" * 20_000)
        for number in numbers:
            process.send_signal(number)
        assert process.wait(60) == 128 + numbers[-1]
    assert not os.listdir("scratch")
