"""The public data sets, read from the folder that DJCORE_DATA names, or else downloaded."""

from __future__ import annotations

import functools
import gzip
import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_files
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MultiLabelBinarizer, normalize

from . import downloads, toys
from .options import options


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


def _needs_download(name: str) -> bool:
    try:
        data_file(name)
    except FileNotFoundError:
        return options.download
    return False


def _records(name: str) -> list[dict[str, str]]:
    if name.startswith("20news") and _needs_download(name):
        return downloads.newsgroups("train" if "train" in name else "test")
    with gzip.open(data_file(name), "rt", encoding="utf-8", newline="\n") as lines:
        if ".jsonl" in name:
            return [json.loads(line) for line in lines]
        return [dict(zip(("label", "text"), line.split("\t", 1), strict=True)) for line in lines]


@functools.cache
def texts(corpus: str) -> Split:
    """`corpus` is reuters, tweets, the synthetic "toy", or the name of a train and a test file.

    With "-10" after it, it has ten training rows a class.
    With "-halves" after it, the first half of its classes by name is one class, and the rest are
    the other.
    """
    if corpus.endswith("-halves"):
        whole = texts(corpus.removesuffix("-halves"))
        classes = np.unique(whole.y_train)
        middle = classes[len(classes) // 2]
        halves = [np.where(y < middle, "first", "second") for y in (whole.y_train, whole.y_test)]
        return whole._replace(y_train=halves[0], y_test=halves[1])
    if corpus == "toy":
        train, test = train_test_split(toys.documents(), test_size=0.5, random_state=0)
    elif corpus == "tweets":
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
        name, few, _ = corpus.partition("-10")
        kind, parts = (
            "tsv" if corpus in ("r8", "r52") else "jsonl",
            ("train10" if few else "train", "test"),
        )
        train, test = (_records(f"{name}-{part}.{kind}.gz") for part in parts)
    found = [[row.get("label", row.get("labels")) for row in part] for part in (train, test)]
    y_train, y_test = map(np.array, found) if "label" in train[0] else found
    return Split([r["text"] for r in train], y_train, [r["text"] for r in test], y_test)


@functools.cache
def vectors(corpus: str, counts: bool = False) -> Split:
    """A corpus in float32, as sublinear tf-idf or as raw counts."""
    split = texts(corpus)
    if corpus.endswith("-halves"):
        whole = vectors(corpus.removesuffix("-halves"), counts)
        return whole._replace(y_train=split.y_train, y_test=split.y_test)
    if counts:
        vectorizer = CountVectorizer(dtype=np.float32)
    else:
        vectorizer = TfidfVectorizer(sublinear_tf=True, dtype=np.float32)
    X_train = vectorizer.fit_transform(split.X_train)
    return split._replace(X_train=X_train, X_test=vectorizer.transform(split.X_test))


def columns(*names: str) -> tuple[list[str], list[str]]:
    """The texts and the labels of files with a label, a tab and a text on each line."""
    texts, labels = [], []
    for name in names:
        with gzip.open(data_file(name), "rt", encoding="utf-8", newline="\n") as lines:
            for line in lines:
                label, _, text = line.rstrip("\n").partition("\t")
                texts.append(text)
                labels.append(sys.intern(label))
    return texts, labels


def multilabel(corpus: str) -> Split:
    """Rows of unit length in float32, and 0/1 matrices in CSR."""
    if corpus in ("bibtex", "delicious"):
        paths = [data_file(f"{corpus}-{part}.svm.gz") for part in ("train", "test")]
        X, y, X_test, y_test = load_svmlight_files(paths, dtype=np.float32, multilabel=True)
        X, X_test = normalize(X), normalize(X_test)
    else:
        X, y, X_test, y_test = vectors(corpus)
    binarizer = MultiLabelBinarizer(sparse_output=True).fit([*y, *y_test])
    Y, Y_test = (sparse.csr_array(binarizer.transform(labels)) for labels in (y, y_test))
    return Split(X, Y, X_test, Y_test)


def numbered(split: Split) -> Split:
    """With classes numbered from 0, which every solver takes."""
    classes = np.unique(np.concatenate([split.y_train, split.y_test]))
    y, y_test = (np.searchsorted(classes, y) for y in (split.y_train, split.y_test))
    return split._replace(y_train=y, y_test=y_test)


def held_out(split: Split) -> Split:
    """The training rows alone, with a random quarter in place of the test rows."""
    X, X_held, y, y_held = train_test_split(*split[:2], test_size=0.25, random_state=0)
    return Split(X, y, X_held, y_held)


def grey_mnist() -> Split:
    """All the images, in levels from 0 to 255."""
    if _needs_download("mnist.npz"):
        return Split(*downloads.mnist())
    with np.load(data_file("mnist.npz")) as data:
        return Split(*(data[name] for name in ("train_x", "train_y", "test_x", "test_y")))


@functools.cache
def mnist(n_images: int = 10_000) -> Split:
    """As in the paper: the first training images, thresholded at 128."""
    X, y, X_test, y_test = grey_mnist()
    train, test = ((images >= 128).astype(np.float32) for images in (X[:n_images], X_test))
    return Split(train, y[:n_images], test, y_test)


def adult() -> Split:
    train, test = (pd.read_csv(data_file(f"adult-{part}.csv.gz")) for part in ("train", "test"))
    return Split(
        train.drop(columns="income"), train.income, test.drop(columns="income"), test.income
    )


def table(name: str, in_order: bool = False) -> Split:
    """Adult's published split, or 70/30: stratified, or with the last rows for testing."""
    if name == "adult":
        return adult()
    frame = pd.read_csv(data_file(f"{name}.csv.gz"))
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    order = {"shuffle": False} if in_order else {"stratify": y, "random_state": 0}
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, **order)
    return Split(X, y, X_test, y_test)


def letter(n_rows: int) -> Split:
    """The first rows for training, and the usual last 4,000 for testing."""
    frame = pd.read_csv(data_file("letter.csv.gz"))
    X, y = frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1].to_numpy()
    return Split(X[:n_rows], y[:n_rows], X[-4000:], y[-4000:])


def blanked(X: Any, share: float, seed: int = 0) -> Any:
    """An array or a frame with this share of its cells missing, at random."""
    gaps = np.random.default_rng(seed).random(X.shape) < share
    return X.mask(gaps) if isinstance(X, pd.DataFrame) else np.where(gaps, X.dtype.type("nan"), X)


def fasta(name: str) -> tuple[list[str], list[str]]:
    """The sequences and labels of a file whose headers are `>id label`."""
    with gzip.open(data_file(name), "rt") as file:
        records = [record.split("\n", 1) for record in file.read().split(">")[1:]]
    return ["".join(body.split()) for _, body in records], [head.split()[1] for head, _ in records]
