"""Tells which of SciPy's modules a sentence comes from: short texts, in many skewed classes."""

import re
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import click
import scipy
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from ..models import JointDensityClassifier

_PACKAGES = "cluster fft integrate interpolate linalg ndimage optimize signal spatial".split()  # noqa: SIM905
_QUESTION = "design a lowpass Butterworth filter"


def sentences(packages: list[str]) -> tuple[list[str], list[str]]:
    """The sentences that only one module's docstrings have, and those modules."""
    root, modules = Path(scipy.__file__).parent, dict[str, set[str]]()
    for path in sorted(path for name in packages for path in (root / name).glob("*.py")):
        for docstring in re.findall(r'"""(.*?)"""', path.read_text("utf-8"), re.DOTALL):
            prose = re.split(r"Examples\n|References\n", docstring)[0]
            for sentence in re.split(r"(?<=\.)\s+|\n\s*\n|-{3,}", prose):
                if 5 <= len(words := sentence.split()) <= 40:
                    module = f"{path.parent.name}.{path.stem}"
                    modules.setdefault(" ".join(words), set()).add(module)
    labelled = {text: found.pop() for text, found in modules.items() if len(found) == 1}
    return list(labelled), list(labelled.values())


def _peers() -> dict[str, Any]:
    """Both are stopped early, which costs them little accuracy."""

    def features() -> Any:
        return make_union(
            TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)),
            TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(2, 4)),
        )

    sgd = SGDClassifier(alpha=1e-4, max_iter=5, tol=None, n_jobs=-1, random_state=0)
    return {
        "tf-idf, SGDClassifier": make_pipeline(features(), sgd),
        "tf-idf, LinearSVC": make_pipeline(features(), LinearSVC(C=0.5, tol=0.5, random_state=0)),
    }


def run() -> None:
    texts, labels = sentences(_PACKAGES)
    if not texts:
        raise click.ClickException("This SciPy has no source files to take sentences from.")
    X, X_test, y, y_test = train_test_split(texts, labels, test_size=0.2, random_state=0)
    click.echo(
        f"Which module of SciPy is this sentence from? {len(X):,} sentences to train on, in "
        f"{len(set(y))} classes.\nEvery model starts from strings, and uses words, pairs and "
        f"characters.\n\n{'':24} {'accuracy':>8} {'fit time':>10}"
    )
    classifier = JointDensityClassifier("text")
    for name, model in ({"djcore, defaults": classifier} | _peers()).items():
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            model.fit(X, y)
        seconds = time.perf_counter() - start
        click.echo(f"{name:24} {model.score(X_test, y_test):8.1%} {1000 * seconds:7.0f} ms")

    click.echo("\nThe top words of the largest classes:")
    words = dict(zip(classifier.component_class_, classifier.top_features(5), strict=True))
    for label, _ in Counter(y).most_common(5):
        click.echo(f"  {label:26} {', '.join(words[label])}")

    click.echo(f"\nThe likeliest classes of '{_QUESTION}':")
    [likeliest], [probabilities] = classifier.predict_top([_QUESTION], 3)
    for label, probability in zip(likeliest, probabilities, strict=True):
        click.echo(f"  {label:26} {probability:.1%}")

    new, new_test, y_new, y_new_test = train_test_split(
        *sentences(["sparse"]), test_size=0.2, random_state=0
    )
    start = time.perf_counter()
    classifier.partial_fit(new, y_new)
    seconds = time.perf_counter() - start
    click.echo(
        f"\npartial_fit adds the {len(set(y_new))} modules of scipy.sparse in "
        f"{1000 * seconds:.0f} ms, with none of the old rows.\nIt then gets "
        f"{classifier.score(new_test, y_new_test):.1%} of theirs, and "
        f"{classifier.score(X_test, y_test):.1%} of the old test sentences."
    )
