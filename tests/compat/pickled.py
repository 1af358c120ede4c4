"""Pickles that a release wrote, with their answers, which every later release must give.

`python -m tests.compat.pickled` writes those that the current format version lacks, and changes no
other.
"""

import contextlib
import dataclasses
import json
import pickle
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture

import djcore
from djcore import (
    FisherFeatures,
    FisherKernelClassifier,
    JointDensityClassifier,
    JointDensityClassifierCV,
    LogLinearClassifier,
    Mixture,
    auto,
    io,
)
from djcore._fitting import JointSettings
from djcore.sources import Gaussian, Multinomial, Text

from .. import saved
from ..own_density import OwnDensity
from .stored import CURRENT, digests

LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn")
METHODS = (
    *("predict", "predict_proba", "decision_function", "predict_joint_log_proba", "score_samples"),
    *("component_proba", "log_odds", "transform"),
)
ATTRIBUTES = (
    *("classes_", "component_class_", "weights_", "parameters_", "coef_", "intercept_"),
    *("dual_coef_", "generative_weight_", "unlabeled_used_", "best_score_", "best_index_"),
    *("n_features_in_", "feature_names_in_", "idf_", "gamma_", "information_", "emissions_"),
    *("mean_", "covariance_", "columns_", "C_", "alpha_", "damping_"),
)
#: These describe one run of a solver, so a new fit need not repeat them.
RUN_ATTRIBUTES = ("n_iter_", "converged_", "history_")


def _fitted(form, model, n_classes=3, n_rows=36):
    rng = np.random.default_rng(0)
    X, y = saved.rows(form, rng, n_rows, n_classes)
    return model.fit(X, y), saved.rows(form, rng, 4, n_classes)[0]


def _loaded(name):
    (model, X), compact = saved.fitted(name), name == "compact"
    with tempfile.TemporaryDirectory() as folder:
        djcore.save(model, path := Path(folder, "model"), compact=compact)
        return djcore.load(path), X


def _from_sklearn():
    model, X = _fitted("reals", GaussianMixture(2, random_state=0))
    return Mixture.from_sklearn(model), X


def _with_parameters():
    model, X = saved.fitted("multinomial")
    return model.with_parameters(0.9 * model.parameters_), X


def _unlabeled():
    X, y = saved.rows("counts", np.random.default_rng(0), 60)
    y[30:] = -1
    return JointDensityClassifier(unlabeled=-1, generative_weight=0.1).fit(X, y), X[:4]


def _float32():
    X, y = saved.rows("counts", np.random.default_rng(0))
    return LogLinearClassifier().fit(X.astype(np.float32), y % 2), X[:4].astype(np.float32)


def _trained():
    with contextlib.chdir(CURRENT.with_name("v1") / "trained"):
        data = io.read("table.csv")
    return auto.fit(auto.choose(data, fast=True), data, fast=True), data


def _explanation():
    model, X = saved.fitted("text")
    return model.explain(X), None


def _own_features():
    density, _ = _fitted("reals", FisherFeatures(OwnDensity()))
    return _fitted("reals", FisherFeatures(FrozenEstimator(density.models_[0])))


#: Each gives an object, and new rows for it if it takes any.
CASES = {
    **{name: (lambda name=name: saved.fitted(name)) for name in saved.CASES if name != "compact"},
    **{f"loaded-{n}": (lambda n=n: _loaded(n)) for n in ("compact", "table", "tied", "merged")},
    "tuned-text": lambda: _fitted("texts", JointDensityClassifierCV("text")),
    "tuned-table": lambda: _fitted("table", JointDensityClassifierCV("infer")),
    "tall": lambda: _fitted("counts", JointDensityClassifier(), n_rows=70_000),
    "damped": lambda: _fitted("counts", JointDensityClassifier(Multinomial(damping=0.5))),
    "tfidf": lambda: _fitted("texts", JointDensityClassifier(Text(vectorizer=TfidfVectorizer()))),
    "topics": lambda: _fitted("texts", Mixture("text", n_components=2, random_state=0)),
    "from-sklearn": _from_sklearn,
    "with-parameters": _with_parameters,
    "unlabeled": _unlabeled,
    "float32": _float32,
    "own-features": _own_features,
    "own-classifier": lambda: _fitted("reals", FisherKernelClassifier(OwnDensity(), kernel="rbf")),
    "unfitted": lambda: (JointDensityClassifier([Gaussian([0], "full"), Text(1)], C=3), None),
    "source": lambda: (saved.fitted("table")[0].sources_[0], None),
    "explanation": _explanation,
    "trained": _trained,
    "evaluation": lambda: (auto.evaluate(*_trained()), None),
    "error": lambda: (io.DataError("a.csv, line 2: no label."), None),
}
FIRST_CASES = [name for name in CASES if (saved.FIXTURES / f"v1/pickles/{name}.json").exists()]
#: Some cases are also stored by other means.
WRITERS = {
    "pickle": lambda value, path: path.write_bytes(pickle.dumps(value)),
    "pickle2": lambda value, path: path.write_bytes(pickle.dumps(value, 2)),
    "pickle0": lambda value, path: path.write_bytes(pickle.dumps(value, 0)),
    "joblib": joblib.dump,
}
_BY_EVERY_WRITER = ("table", "tuned", "merged", "features", "fisher-profile")


def _plain(value):
    value = value.toarray() if hasattr(value, "toarray") else value
    if isinstance(value, pd.DataFrame):
        return {str(name): _plain(value[name].to_numpy(object)) for name in value}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_plain(part) for part in value] if isinstance(value, list | tuple) else value


def _questions(thing, X):
    yield from ((name, lambda name=name: getattr(thing, name)) for name in ATTRIBUTES)
    if isinstance(thing, BaseEstimator):
        yield "settings", lambda: sorted(thing.get_params(deep=False))
    if isinstance(thing, auto.Model):
        yield "probabilities", lambda: thing.probabilities(X)
        yield "where", lambda: [X.where(3), X.description, thing.classes]
    elif X is not None:
        yield from ((name, lambda name=name: getattr(thing, name)(X)) for name in METHODS)
        yield "explain", lambda: thing.explain(X)[:2]
        yield "top_features", lambda: thing.top_features(2)
        yield "means", lambda: [source.mean_ for source in thing.sources_]
        yield "impute", lambda: thing.impute(X)
        yield "sample", lambda: thing.sample(3, random_state=0)
        yield "fisher_kernel", lambda: hasattr(thing, "sample") and djcore.fisher_kernel(thing, X)
    elif dataclasses.is_dataclass(thing):
        yield "fields", lambda: dataclasses.asdict(thing)
    elif isinstance(thing, tuple):
        yield "fields", lambda: [*thing, thing.names, thing.top(2)]
    else:
        yield "message", lambda: thing.args


def answers(thing, X):
    """All that it has an answer to, as JSON would give it back."""
    found = {}
    run = ((name, lambda name=name: getattr(thing, name)) for name in RUN_ATTRIBUTES)
    for name, ask in (*_questions(thing, X), *run):
        try:
            found[name] = _plain(ask())
        except AttributeError:
            continue
    return json.loads(json.dumps(found))


def made(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return CASES[name]()


def made_with_log_loss(name):
    """As the first release made it, whose "auto" never took the squared hinge or word features."""
    with (
        mock.patch.object(JointSettings, "takes_hinge", return_value=False),
        mock.patch("djcore.fisher._classifier.is_word_mixture", return_value=False),
    ):
        return made(name)


def main():
    folder = CURRENT / "pickles"
    folder.mkdir(exist_ok=True)
    before = digests(folder, "*.*")
    for name in CASES:
        if (path := folder / f"{name}.json").exists():
            continue
        thing, X = made(name)
        # Asking first would fill caches that a new pickle does not have.
        for suffix in WRITERS if name in _BY_EVERY_WRITER else ["pickle"]:
            WRITERS[suffix]((thing, X), path.with_suffix(f".{suffix}"))
        libraries = {library: version(library) for library in LIBRARIES}
        path.write_text(json.dumps({"libraries": libraries, "answers": answers(thing, X)}) + "\n")
        print(path)
    with open(folder / "SHA256SUMS", "a") as file:
        file.writelines(f"{line}\n" for line in sorted(digests(folder, "*.*") - before))


if __name__ == "__main__":
    main()
