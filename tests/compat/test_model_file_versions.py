"""Stored models keep opening, and keep their answers."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from djcore._store.archive import VERSION
from djcore._store.kinds import KINDS
from djcore._store.model_file import load, read_metadata
from djcore._store.tables import _FAMILIES
from djcore._store.values import _COLLECTIONS, _tags

from ..commands import predicted
from ..saved import FIXTURES, answers, rows_from_json
from ..store.test_model_file import assert_same
from .stored import digests, stored_vocabulary, values


def each(pattern):
    paths = sorted(FIXTURES.glob(f"v*/{pattern}.djcore"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: p.relative_to(FIXTURES).as_posix())


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_no_file_is_changed_or_lost(version):
    folder = FIXTURES / f"v{version}"
    assert digests(folder) == set((folder / "SHA256SUMS").read_text().splitlines()) != set()


def test_every_kind_and_type_is_in_some_file():
    types = {
        f"{name}:"
        for name in (*(tag.name for tag, _ in _tags()), *_COLLECTIONS, "dict", "array", "scalar")
    } - {"dtype:"}
    assert not {*KINDS, *types, *(f"dtype:{name}" for name in _FAMILIES)} - stored_vocabulary()


@each("*")
def test_estimators(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    X = rows_from_json(expected.pop("form"), expected.pop("rows"))
    found = answers(load(path), X, expected)
    assert found.keys() == expected.keys() != set()
    for method in expected:
        # Another processor rounds differently.
        assert_allclose(found[method], expected[method], rtol=1e-6, atol=1e-9)
    assert read_metadata(path) == {"case": path.stem}


@each("trained/*")
def test_models_from_the_command_line(path):
    expected = pd.read_csv(path.with_suffix(".out"), dtype=str)
    found = predicted(path, path.with_suffix(""), "--proba")
    chances = [name for name in expected if name.startswith("p_")]
    assert found.drop(columns=chances).equals(expected.drop(columns=chances))
    assert_allclose(*(t[chances].astype(float) for t in (found, expected)), rtol=1e-4, atol=1e-9)


@each("unfitted/values")
def test_values(path):
    mixture = load(path).model
    stored, arrow = (source.categories for source in mixture.sources)
    assert_same({name: values()[name] for name in stored}, stored)
    assert str(arrow) in ("int32[pyarrow]", "int32")
    assert [seed.random() for seed in mixture.random_state] == [0.6369616873214543] * 2
