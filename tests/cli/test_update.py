"""djcore update."""

from pathlib import Path

import pytest

import djcore
import djcore.auto

from ..commands import documents, folder, people, predicted, run, tagged, write_tagged  # noqa: F401


@pytest.fixture
def model():
    """It knows red and green, and new.csv has blue too."""
    rows = documents(150)
    rows[:60].query("label != 'blue'").to_csv("old.csv", index=False)
    rows[60:].to_csv("new.csv", index=False)
    run("train", "old.csv", "-o", "m.djc", "--fast")
    return Path("m.djc")


def test_it_reports_each_batch_and_learns_a_new_class(model):
    lines = run("update", model, "new.csv", "--batch-size", 45).stderr.splitlines()
    assert lines[:3] == [
        "Batch 1: 45 rows (45 so far); accuracy before learning 66.7%. New: 'blue'.",
        "Batch 2: 45 rows (90 so far); accuracy before learning 100.0%.",
        "Learnt 90 rows; accuracy before learning 83.3%.",
    ]
    assert predicted(model, "new.csv").label.tolist() == documents(150).label[60:].tolist()


def test_a_pipe_files_and_python_give_one_model(model):
    rows, before, size = documents(150)[60:], model.read_bytes(), ("--batch-size", 40)
    rows[:25].to_csv("a.csv", index=False), rows[25:].to_csv("b.csv", index=False)
    assert not run("update", model, "a.csv", "b.csv", "-o", "files.djc", *size, "-q").stderr
    run("update", model, "-o", "pipe.djc", *size, input=Path("new.csv").read_bytes())
    assert Path("files.djc").read_bytes() == Path("pipe.djc").read_bytes()
    assert model.read_bytes() == before
    expected, texts = djcore.load(model), rows.text.tolist()
    for first in range(0, 90, 40):
        expected.partial_fit(texts[first : first + 40], rows.label[first : first + 40])
    assert (djcore.load("pipe.djc").predict_proba(texts) == expected.predict_proba(texts)).all()


def fail_in_the_third_batch(monkeypatch):
    learn, calls = djcore.auto.update, iter([True, True, False])

    def update(*arguments):
        if not next(calls):
            raise KeyboardInterrupt
        return learn(*arguments)

    monkeypatch.setattr(djcore.auto, "update", update)


def test_a_bad_row_or_an_interrupt_leaves_the_file(model, monkeypatch):
    before = model.read_bytes()
    write_tagged("bad.jsonl", ["red1"] * 30, [["red"]] * 29 + [["red", "green"]])
    assert "line 30" in run("update", model, "bad.jsonl", "--batch-size", 10, status=1).stderr
    with monkeypatch.context() as patch:
        fail_in_the_third_batch(patch)
        assert "Batch 2" in run("update", model, "new.csv", "--batch-size", 10, status=130).stderr

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.replace", interrupt)
    run("update", model, "new.csv", status=130)
    assert model.read_bytes() == before
    assert sorted(p.name for p in Path().iterdir()) == ["bad.jsonl", "m.djc", "new.csv", "old.csv"]


def test_save_every_keeps_the_batches_before_a_failure(model, monkeypatch):
    fail_in_the_third_batch(monkeypatch)
    run("update", model, "new.csv", "--batch-size", 10, "--save-every", 1, status=130)
    assert djcore.load(model).n_samples_seen_ == 40 + 20


def test_limits_are_kept_and_a_compact_copy_says_why_it_cannot_be_updated(model):
    run("update", model, "new.csv", "--half-life", 90, "--max-features", 50, "--compact-copy", "c")
    loaded = djcore.load(model)
    assert (loaded.half_life, loaded.n_samples_seen_) == (90, 40 / 2 + 90)
    assert len(loaded.sources_[0].vectorizer_.get_feature_names_out()) == 50
    assert len(predicted("c", "new.csv")) == 90
    assert "compact" in run("update", "c", "new.csv", status=1).stderr
    run("update", model, "new.csv", "--compact-copy", model, status=2)


def test_rows_without_labels_are_refused(model):
    documents(9)[["text"]].to_csv("plain.csv", index=False)
    assert "label" in run("update", model, "plain.csv", status=1).stderr


def test_a_table_with_a_new_category():
    rows = people()
    rows[:150].to_csv("old.csv", index=False)
    rows[150:].assign(job="pilot", label="pilot").to_csv("new.csv", index=False)
    run("train", "old.csv", "-o", "m.djc", "--fast")
    run("update", "m.djc", "new.csv")
    assert set(predicted("m.djc", "new.csv").label) == {"pilot"}
    assert (predicted("m.djc", "old.csv").label == rows.label[:150]).mean() > 0.7


def test_several_labels_a_row():
    write_tagged("old.jsonl", *tagged(150, 5))
    write_tagged("new.jsonl", *tagged(150, 6, seed=1))
    run("train", "old.jsonl", "-o", "m.djc", "--fast")
    assert "P@1 before learning" in run("update", "m.djc", "new.jsonl").stderr
    assert predicted("m.djc", "new.jsonl").label.str.contains("t5").any()
