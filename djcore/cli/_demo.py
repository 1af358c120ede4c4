"""Tells which SciPy subpackage a docstring belongs to."""

import importlib
import re
import time
import warnings

import click
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import MultinomialNB

from .._sklearn import logistic_regression
from ..models import JointDensityClassifier

_SUBPACKAGES = "integrate interpolate linalg ndimage optimize signal spatial special stats".split()  # noqa: SIM905
# The examples import the subpackage, and the prose may name it: both give the label away.
_EXAMPLES = re.compile(r"^\s*Examples\s*\n\s*-+.*", re.MULTILINE | re.DOTALL)
_SUBPACKAGE_NAME = re.compile(r"scipy\.\w+")


def docstrings() -> tuple[list[str], list[str]]:
    """The distinct docstrings of SciPy's public names, and their subpackages."""
    labelled: dict[str, str] = {}
    with warnings.catch_warnings(action="ignore"):
        for subpackage in _SUBPACKAGES:
            module = importlib.import_module(f"scipy.{subpackage}")
            for name in sorted(module.__all__):
                item = getattr(module, name, None)
                if callable(item) and isinstance(item.__doc__, str):
                    text = _SUBPACKAGE_NAME.sub("", _EXAMPLES.sub("", item.__doc__))
                    if len(text.split()) >= 20:
                        labelled.setdefault(text, subpackage)
    return list(labelled), list(labelled.values())


def run() -> None:
    texts, labels = docstrings()
    if len(set(labels)) < len(_SUBPACKAGES):
        raise click.ClickException("SciPy's docstrings are stripped; run Python without -OO.")
    train, test, y_train, y_test = train_test_split(
        texts, labels, test_size=0.3, stratify=labels, random_state=0
    )
    vectorizer = TfidfVectorizer(sublinear_tf=True, dtype=np.float32)
    X_train, X_test = vectorizer.fit_transform(train), vectorizer.transform(test)
    click.echo(
        f"Which part of SciPy is this docstring from? {len(texts):,} documents, "
        f"{len(_SUBPACKAGES)} classes, {X_train.shape[1]:,} words; {len(test)} held out.\n"
    )

    classifier = JointDensityClassifier()
    models = {
        "djcore (defaults)": classifier,
        "naive Bayes (alpha=0.01)": MultinomialNB(alpha=0.01),
        "logistic regression (C=100)": logistic_regression(C=100, max_iter=1000),
    }
    click.echo(f"{'':28} {'accuracy':>8} {'fit time':>10}")
    for name, model in models.items():
        seconds = []
        for _ in range(2):
            start = time.perf_counter()
            model.fit(X_train, y_train)
            seconds.append(time.perf_counter() - start)
        click.echo(f"{name:28} {model.score(X_test, y_test):8.1%} {1000 * min(seconds):7.0f} ms")

    click.echo("\nTop words of each class:")
    words = classifier.top_features(8, vectorizer.get_feature_names_out())
    for label, top in zip(classifier.component_class_, words, strict=True):
        click.echo(f"  {label:12} {' '.join(top)}")
