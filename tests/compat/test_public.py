"""fixtures/public.txt lists what is supported for good. Add to it by hand, and never take away."""

import dataclasses
import importlib
import inspect
import json
import pkgutil
from functools import cached_property

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import djcore
from djcore import cli, io, sources
from djcore._choices import FORMATS, MODELS, SOURCES
from djcore.io._options import Options
from djcore.text import Vectorizer

from ..commands import run
from ..saved import FIXTURES

PUBLIC = ["auto", "io", "plot", "sequences", "sources", "text"]
INTERNAL = ["cli", "fisher", "models", "training"]


def is_ours(thing):
    return thing.__module__.startswith("djcore.")


def arguments(name, function):
    """A line for each. One that can be given by position has that too."""
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for k, p in enumerate(given):
        if p.kind != p.VAR_KEYWORD and not p.name.startswith("_"):
            place = f"{k}:" if p.kind == p.POSITIONAL_OR_KEYWORD else ""
            yield f"{name} {place}{p.name}{'' if p.default is p.empty else '='}"


def members(name, cls):
    if dataclasses.is_dataclass(cls) or issubclass(cls, dict):
        yield from (f"{name} .{field}" for field in cls.__annotations__ if field[0] != "_")
    for key in dir(cls):
        owner = next((base for base in cls.__mro__ if key in vars(base)), object)
        # scikit-learn writes the `set_` methods into our classes.
        if key.startswith(("_", "set_")) or not is_ours(owner):
            continue
        if inspect.isroutine(getattr(cls, key)) or isinstance(vars(owner)[key], property):
            yield f"{name} .{key}"
            if not isinstance(vars(owner)[key], property | cached_property):
                yield from arguments(f"{name}.{key}", getattr(cls, key))


def exports():
    for module in map(importlib.import_module, ["djcore", *(f"djcore.{m}" for m in PUBLIC)]):
        for key in module.__all__:
            name, thing = f"{module.__name__}.{key}", getattr(module, key)
            yield f"{module.__name__} .{key}"
            if inspect.isclass(thing):
                yield from members(name, thing)
            made_by_users = inspect.isclass(thing) and issubclass(
                thing, BaseEstimator | djcore.Predictor
            )
            if made_by_users or inspect.isfunction(thing):
                yield from arguments(name, thing)
    yield from (f"djcore.io.read {field.name}=" for field in dataclasses.fields(Options))
    yield from (f"formats {name}" for name in FORMATS)
    yield from (f"models {name}" for name in MODELS)
    yield from (f"sources {name}" for name in SOURCES)


def results():
    """What users are handed: fitted attributes, and objects whose classes are not exported."""
    y, letters = np.arange(12) % 2, ["ACGT", "GGTA", "ACGA"] * 4
    X = np.random.default_rng(0).dirichlet([2, 2], 12)
    joint, mixture = djcore.JointDensityClassifier().fit(X, y), djcore.Mixture()
    kinds = "multinomial bernoulli categorical gaussian poisson dirichlet"
    fitted = [
        joint,
        djcore.JointDensityClassifierCV(time_budget=1e-9).fit(X, y),
        djcore.LogLinearClassifier().fit(X, y),
        djcore.MultiLabelClassifier().fit(X, np.c_[y, 1 - y]),
        djcore.Mixture().fit(X),
        djcore.HMM(1).fit(letters),
        djcore.ProfileHMM(alphabet="dna", random_state=0).fit(letters),
        djcore.FisherFeatures(mixture).fit(X),
        djcore.FisherKernelClassifier(mixture).fit(X, y),
        djcore.FisherKernelClassifier(mixture, kernel="rbf").fit(X, y),
        djcore.KernelLogisticRegression().fit(X, y),
        djcore.KernelLogisticRegression("rbf").fit(X, y),
        Vectorizer().fit(letters),
        djcore.JointDensityClassifier("text").fit(letters, y).sources_[0],
        djcore.JointDensityClassifier(sources.Embedding()).fit(X, y).sources_[0],
        djcore.Mixture(sources.HiddenMarkov()).fit(letters).sources_[0],
        *(djcore.JointDensityClassifier(kind).fit(X, y).sources_[0] for kind in kinds.split()),
    ]
    for model in fitted:
        home = sources if isinstance(model, sources.Source) else djcore
        home = djcore.text if isinstance(model, Vectorizer) else home
        keys = vars(model).keys() - model.get_params().keys()
        yield from (f"{home.__name__}.{type(model).__name__} .{k}" for k in keys if k[0] != "_")
    why = joint.explain(X)
    yield from members("explain()", type(why))
    yield from (f"explain() .{key}" for key in vars(why) if key[0] != "_")
    yield from (f"explain() {k}:{key}" for k, key in enumerate(why._fields))
    yield from members("fisher_scores()", type(djcore.fisher_scores(joint, X)))


def flags():
    for name, command in {"": cli.main, **cli.main.commands}.items():
        yield f"$djcore:{name} --help"
        for param in command.params:
            given = [flag for flag in (*param.opts, *param.secondary_opts) if flag[0] == "-"]
            yield from (f"$djcore:{name} {flag}" for flag in given)


def outputs():
    """The keys of the commands' JSON, and the columns of their CSV."""
    model = FIXTURES / "v1" / "trained" / "table.csv.djcore"
    both = model, model.with_suffix("")
    figures = json.loads(run("evaluate", *both, "--json").stdout)
    yield from (f"evaluate:json {key}" for key in figures)
    yield from (f"evaluate:json:classes {key}" for key in figures["classes"][">50K"])
    yield from (
        f"topics:json {key}" for key in json.loads(run("topics", model, "--json").stdout)[0]
    )
    for name, *more in (["predict", "--proba"], ["explain"]):
        header = run(name, *both, "--top", 2, *more).stdout.partition("\n")[0]
        yield from (f"{name}:csv {k}:{column}" for k, column in enumerate(header.split(",")))


@pytest.fixture(scope="module")
def found():
    return {*exports(), *results(), *flags(), *outputs()}


@pytest.fixture(scope="module")
def promised():
    lines = (FIXTURES / "public.txt").read_text("utf-8").splitlines()
    return {f"{owner} {part}" for owner, *parts in map(str.split, lines) for part in parts}


def test_nothing_public_is_taken_away(found, promised):
    assert sorted(promised - found) == []


def test_nothing_becomes_public_by_accident(found, promised):
    assert sorted(found - promised) == []


def test_each_module_is_public_or_says_that_it_is_not():
    names = [module.name for module in pkgutil.iter_modules(djcore.__path__)]
    assert {name for name in names if name[0] != "_"} == {*PUBLIC, *INTERNAL}
    for name in INTERNAL:
        assert "internal" in importlib.import_module(f"djcore.{name}").__doc__
    for name in PUBLIC:
        inner = pkgutil.iter_modules(getattr(getattr(djcore, name), "__path__", []))
        assert [module.name for module in inner if module.name[0] != "_"] == []


def test_errors_can_be_caught_as_the_usual_kinds():
    assert issubclass(io.DataError, ValueError) and issubclass(io.DataWarning, UserWarning)
