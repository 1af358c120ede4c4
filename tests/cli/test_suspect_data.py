"""What the commands say of columns that give the label away, and of labels spelt another way."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

from djcore import auto
from djcore.io import read

from ..commands import documents, folder, people, run  # noqa: F401

FRAME = people()
IS_RICH, NOISE = FRAME.label == ">50K", np.random.default_rng(1).random(len(FRAME))


def leak_warnings(frame, about="gives the label away"):
    frame.to_csv("a.csv", index=False)
    with warnings.catch_warnings(record=True, action="always") as caught:
        auto.choose(read("a.csv"))
    return [str(w.message) for w in caught if about in str(w.message)]


@pytest.mark.parametrize(
    "cells",
    [
        np.where(IS_RICH, "paid", "owing"),
        np.where(IS_RICH, np.where(NOISE > 0.5, "a", "b"), "c"),
        np.where(IS_RICH ^ (np.arange(len(FRAME)) == 7), 1, 0),
        IS_RICH + NOISE,
        np.where(IS_RICH, NOISE, np.nan),
        np.where(IS_RICH, "2024-01-31", ""),
        np.where(
            IS_RICH,
            "this one was found to be rich after all",
            "this one was found to be poor in the end",
        ),
    ],
    ids=["renamed", "finer", "one mistake", "a range", "missing", "a date", "a sentence"],
)
def test_a_column_that_gives_the_label_away(cells):
    [message] = leak_warnings(FRAME.assign(extra=cells))
    assert message.startswith("a.csv: 'extra' alone") and "--ignore" in message


def test_columns_that_do_not():
    assert not leak_warnings(FRAME.assign(good=IS_RICH + 1.3 * NOISE, fine=NOISE))
    assert not leak_warnings(FRAME.assign(same=1, fine=NOISE).sort_values("label"))
    assert not leak_warnings(FRAME.assign(label=np.arange(len(FRAME)) < 2, fine=NOISE))


@pytest.mark.parametrize(("label", "kind"), [("Sub-total", "totals"), ("Label", "headers")])
def test_a_stray_row_within_the_table(label, kind):
    frame = FRAME.assign(label=FRAME.label.mask(FRAME.index == 5, label))
    [message] = leak_warnings(frame, "is taken as a class")
    assert message.startswith(f"a.csv, line 7: '{label}'") and kind in message
    assert not leak_warnings(FRAME.assign(label=FRAME.label.mask(IS_RICH, "total")), "as a class")


def test_train_prints_both_warnings():
    sizes = [f"{k + 3}x{k % 17}" for k in range(len(FRAME))]
    FRAME.assign(size=sizes, paid=IS_RICH).to_csv("a.csv", index=False)
    log = run("train", "a.csv", "-o", "m.djc", "--fast").stderr
    assert "'size' only names the rows" in log and "'paid' alone gives the label away" in log


def test_a_file_of_lines_names_the_flag_for_labels():
    documents().apply(" ".join, axis=1).to_csv("a.txt", index=False, header=False)
    assert "--format label-text" in run("train", "a.txt", "-o", "m.djc", status=1).stderr
    assert (
        "3 classes"
        in run("train", "a.txt", "-o", "m.djc", "--fast", "--format", "label-text").stderr
    )


def test_labels_in_another_spelling_are_scored_as_the_models():
    frame = documents()
    frame.to_csv("a.csv", index=False)
    run("train", "a.csv", "-o", "m.djc", "--fast")
    expected = json.loads(run("evaluate", "m.djc", "a.csv", "--json").stdout)
    for labels in (frame.label + ".", frame.label.str.upper()):
        frame.assign(label=labels).to_csv("b.csv", index=False)
        result = run("evaluate", "m.djc", "b.csv", "--json")
        assert json.loads(result.stdout) == expected and "are taken as the model's" in result.stderr
    # A model that has both spellings keeps them apart.
    pd.concat([frame, frame.assign(label=frame.label + ".")]).to_csv("both.csv", index=False)
    run("train", "both.csv", "-o", "m.djc", "--fast")
    assert "are taken as" not in run("evaluate", "m.djc", "both.csv").stderr
