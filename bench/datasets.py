"""The public data sets, read from the folder that DJCORE_DATA names."""

from __future__ import annotations

import functools
import gzip
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import train_test_split


class Split(NamedTuple):
    X_train: Any
    y_train: Any
    X_test: Any
    y_test: Any


def data_file(name: str) -> Path:
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    path = Path(os.environ.get("DJCORE_DATA", default)) / name
    if not path.exists():
        raise FileNotFoundError(f"{name} was not found: set DJCORE_DATA to the folder with it.")
    return path


def _records(name: str) -> list[dict[str, str]]:
    with gzip.open(data_file(name), "rt", encoding="utf-8", newline="\n") as lines:
        if ".jsonl" in name:
            return [json.loads(line) for line in lines]
        return [dict(zip(("label", "text"), line.split("\t", 1), strict=True)) for line in lines]


@functools.cache
def texts(corpus: str) -> Split:
    """`corpus` is 20news, r8, r52, reuters or tweets."""
    if corpus == "tweets":
        rows = _records("tweeteval-emoji.jsonl.gz")
        for row in rows:
            # This variation selector gives the red_heart label away.
            row["text"] = row["text"].replace("\ufe0f", "")
        train, test = ([r for r in rows if r["split"] == part] for part in ("train", "test"))
    elif corpus == "reuters":
        rows = _records("rcv1-4class-small.tsv.gz")
        labels = [row["label"] for row in rows]
        train, test = train_test_split(rows, test_size=0.5, stratify=labels, random_state=0)
    else:
        kind = "jsonl" if corpus == "20news" else "tsv"
        train, test = (_records(f"{corpus}-{part}.{kind}.gz") for part in ("train", "test"))
    y_train, y_test = (np.array([row["label"] for row in part]) for part in (train, test))
    return Split([r["text"] for r in train], y_train, [r["text"] for r in test], y_test)


@functools.cache
def vectors(corpus: str, counts: bool = False) -> Split:
    """A corpus in float32, as sublinear tf-idf or as raw counts."""
    split = texts(corpus)
    if counts:
        vectorizer = CountVectorizer(dtype=np.float32)
    else:
        vectorizer = TfidfVectorizer(sublinear_tf=True, dtype=np.float32)
    X_train = vectorizer.fit_transform(split.X_train)
    return split._replace(X_train=X_train, X_test=vectorizer.transform(split.X_test))


@functools.cache
def mnist() -> Split:
    """As in the paper: the first 10,000 training images, thresholded at 128."""
    with np.load(data_file("mnist.npz")) as data:
        train, test = data["train_x"][:10_000] >= 128, data["test_x"] >= 128
        return Split(
            train.astype(np.float32),
            data["train_y"][:10_000],
            test.astype(np.float32),
            data["test_y"],
        )


def adult() -> Split:
    train, test = (pd.read_csv(data_file(f"adult-{part}.csv.gz")) for part in ("train", "test"))
    return Split(
        train.drop(columns="income"), train.income, test.drop(columns="income"), test.income
    )


def blanked(X: Any, share: float, seed: int = 0) -> Any:
    """An array or a frame with this share of its cells missing, at random."""
    gaps = np.random.default_rng(seed).random(X.shape) < share
    return X.mask(gaps) if isinstance(X, pd.DataFrame) else np.where(gaps, X.dtype.type("nan"), X)


def fasta(name: str) -> tuple[list[str], list[str]]:
    """The sequences and labels of a file whose headers are `>id label`."""
    with gzip.open(data_file(name), "rt") as file:
        records = [record.split("\n", 1) for record in file.read().split(">")[1:]]
    return ["".join(body.split()) for _, body in records], [head.split()[1] for head, _ in records]
