"""Small data sets, and a way to run the commands in this process."""

import inspect
import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from djcore.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*arguments, status=0, input=None):
    # Before 8.2, click mixes the two streams unless told not to.
    old = "mix_stderr" in inspect.signature(CliRunner).parameters
    runner = CliRunner(**{"mix_stderr": False} if old else {})
    result = runner.invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def predicted(*arguments):
    output = run("predict", *arguments).stdout
    return pd.read_csv(io.StringIO(output), dtype=str, keep_default_na=False)


def documents(n=90, seed=0, noise=0.4):
    rng, labels = np.random.default_rng(seed), np.resize(["red", "green", "blue"], n)
    texts = [
        " ".join(f"{'the' if rng.random() < noise else y}{rng.integers(6)}" for _ in range(10))
        for y in labels
    ]
    return pd.DataFrame({"label": labels, "text": texts})


def people(n=200):
    rng = np.random.default_rng(0)
    age, job = rng.normal(40, 10, n).round(1), rng.choice(["cook", "judge", "nurse", None], n)
    rich = age + 15 * (job == "judge") + rng.normal(0, 5, n) > 45
    age[::9] = np.nan
    return pd.DataFrame({"age": age, "job": job, "label": np.where(rich, ">50K", "<=50K")})


def sequences(path, shape, seed=0):
    """Half have a motif: in one place if "aligned", and anywhere if "shifted" or "ragged"."""
    rng = np.random.default_rng(seed)
    with open(path, "w") as file:
        for k in range(80):
            letters = "".join(rng.choice(list("ACGT"), 60 + k % 7 * (shape == "ragged")))
            at = 20 if shape == "aligned" else rng.integers(48)
            letters = letters[:at] + "GATTACAGGCTC" + letters[at + 12 :] if k % 2 else letters
            file.write(f">s{k} {'yes' if k % 2 else 'no'}\n{letters}\n")


def tagged(n, n_labels=6, seed=0):
    """Texts, and a list of labels for each. Some lists are empty, and some words mislead."""
    rng, texts, labels = np.random.default_rng(seed), [], []
    for _ in range(n):
        own = np.sort(rng.choice(n_labels, rng.choice(4, p=[0.1, 0.4, 0.3, 0.2]), replace=False))
        topics = [*np.repeat(own, rng.integers(1, 4, len(own))), rng.integers(n_labels)]
        words = [f"t{k}w{rng.integers(5)}" for k in topics] + [f"the{rng.integers(9)}"]
        texts.append(" ".join(words))
        labels.append([f"t{k}" for k in own])
    return texts, labels


def write_tagged(path, texts, labels):
    pd.DataFrame({"labels": labels, "text": texts}).to_json(path, orient="records", lines=True)
