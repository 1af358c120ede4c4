"""Stored pickles keep opening with their answers, and new fits give those answers too."""

import json
import pickle
from importlib.metadata import version

import joblib
import numpy as np
import pytest
from packaging.version import Version

from ..saved import FIXTURES
from .pickled import FIRST_CASES, RUN_ATTRIBUTES, answers, made_with_log_loss
from .stored import digests

FOLDERS = sorted(FIXTURES.glob("v*/pickles"))
PATHS = [p for folder in FOLDERS for p in sorted(folder.glob("*.*")) if p.suffix != ".json"]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def assert_close(found, expected, tolerance, where):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_close(found[key], value, tolerance, f"{where}.{key}")
    elif where.endswith(".settings"):
        assert set(expected) <= set(found), where
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for ours, theirs in zip(found, expected, strict=True):
            assert_close(ours, theirs, tolerance, where)
    elif isinstance(expected, float):
        assert np.isclose(found, expected, tolerance, tolerance, equal_nan=True), where
    else:
        assert found == expected, where


def stored_answers(path):
    stored = json.loads(path.with_suffix(".json").read_text())
    for library, wrote in stored["libraries"].items():
        if Version(version(library)).release[:2] < Version(wrote).release[:2]:
            pytest.skip(f"{library} {wrote} wrote it, and this one is older")
    return stored["answers"]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.parent.name)
def test_no_pickle_is_changed_or_lost(folder):
    assert digests(folder, "*.*") == set((folder / "SHA256SUMS").read_text().splitlines()) != set()


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parts[-3]}/{path.name}")
def test_stored_pickles_keep_their_answers(path):
    expected = stored_answers(path)
    thing, X = joblib.load(path) if path.suffix == ".joblib" else pickle.loads(path.read_bytes())
    # Another processor rounds differently.
    assert_close(answers(thing, X), expected, 1e-6, path.stem)
    assert_close(answers(pickle.loads(pickle.dumps(thing)), X), expected, 1e-6, path.stem)


# A fit in single precision takes other steps where vectors have another width.
@pytest.mark.parametrize("isa", ["avx2"], indirect=True)
@pytest.mark.parametrize("name", FIRST_CASES)
@pytest.mark.slow
def test_new_fits_give_the_stored_answers(name, isa):
    expected = stored_answers(FOLDERS[0] / name)
    # A draw jumps with the last digit of a probability.
    for key in (*RUN_ATTRIBUTES, "sample"):
        expected.pop(key, None)
    assert_close(answers(*made_with_log_loss(name)), expected, 1e-3, name)
