"""Bad model files, and writes that fail."""

import io
import json
import os
import pickle
import subprocess
import sys
import warnings
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from djcore import Mixture
from djcore._atomic import atomic_write
from djcore._errors import DataError
from djcore._inference import FittedModel
from djcore._store import Predictor
from djcore._store.kinds import PREDICTOR_STATES, arguments, estimator_class, setting_names
from djcore._store.model_file import load, read_metadata, save
from djcore.auto import Model
from djcore.io import read

from ..saved import ANSWERS, CASES, FIXTURES, answers, rows_from_json
from .test_model_file import assert_same

# More seeds make a longer search: DJCORE_DAMAGE_TRIALS=1000.
TRIALS = int(os.environ.get("DJCORE_DAMAGE_TRIALS", 40))
ODD = [None, True, -1, 0, 1, 2, 7, 2**31, 10**30, 0.5, 1e308, "", "x", [], [1], {}, {"$": "x"}]
OTHER_ROWS = ("X has", "X lacks", "X's columns", "not fitted", "alphabet", "Expected", "Negative")
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and modes")


def load_to_predict(path, **options):
    return Predictor(path, **options)._stored


def has_fitted_model(path):
    with zipfile.ZipFile(path) as archive:
        root = json.loads(archive.read("model.json"))
    kinds = ("mixture", "joint_density", "joint_density_cv", "log_linear", "multi_label")
    return root["kind"] in kinds and root["fitted"] is not None


#: The oldest file of each case.
STORED = {p.stem: p for p in sorted(FIXTURES.glob("v*/*.djcore"), reverse=True) if p.stem in CASES}
WITH_FITTED_MODEL = [name for name, path in STORED.items() if has_fitted_model(path)]


def parts_of(name):
    with zipfile.ZipFile(STORED[name]) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def rows_of(name):
    expected = json.loads(STORED[name].with_suffix(".json").read_text())
    return rows_from_json(expected["form"], expected["rows"])


def zipped(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def edited(path, name, change, member="model.json"):
    parts = parts_of(name)
    change(tree := json.loads(parts[member]))
    return zipped(path, {**parts, member: json.dumps(tree)})


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def refused(path, cause, **options):
    for loader in (load, load_to_predict):
        with pytest.raises(DataError, match=cause) as caught:
            loader(path, **options)
        assert str(caught.value).startswith(str(path)) and str(caught.value).isprintable()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "loader"), [("text", load), ("text", load_to_predict), ("kernel-sparse", load)]
)
def test_damaged_bytes_are_noticed_or_harmless(name, loader, tmp_path):
    original, rng = STORED[name], np.random.default_rng(0)
    whole, model, path = original.read_bytes(), loader(original), tmp_path / "model"
    for length in rng.integers(1, len(whole), TRIALS):
        path.write_bytes(whole[:length])
        refused(path, "cut off")
    for at in rng.integers(len(whole), size=10 * TRIALS):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :])
        try:
            loaded = loader(path)
        except DataError:
            continue
        assert_same(model, loaded)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list) and key not in ("settings", "cv_results"):
            yield from places(node[key])


def damage(parts, rng):
    """A change that the zip's checksums cannot show."""
    if len(parts) > 2 and rng.random() < 0.3:
        name = list(parts)[rng.integers(2, len(parts))]
        a = np.load(io.BytesIO(parts[name]))
        changed = a.astype(rng.choice(["i8", "f8"]) if a.dtype.kind != "f" else a.dtype)
        changed.flat[rng.integers(a.size)] = rng.choice([-1, 0, 255, 2**31, 2**40])
        forms = [a[1:], a[::-1], a.T, a[None], a.astype("f2"), a.astype("u1"), changed, changed]
        return {**parts, name: npy(forms[rng.integers(len(forms))])}
    found = list(places(tree := json.loads(parts["model.json"])))
    (node, key), (other, other_key) = (found[k] for k in rng.integers(len(found), size=2))
    how = rng.integers(4)
    if how == 0:
        del node[key]
    elif how == 1:
        node[key] = json.loads(json.dumps(other[other_key]))
    elif how == 2 and type(node[key]) is int:
        node[key] += int(rng.choice([-1, 1]))
    else:
        node[key] = ODD[rng.integers(len(ODD))]
    return {**parts, "model.json": json.dumps(tree)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "loader"),
    # Most of a stream's file is not read to predict.
    [(name, load) for name in STORED]
    + [(name, load_to_predict) for name in WITH_FITTED_MODEL if "stream" not in name],
)
def test_an_edited_file_is_refused_or_makes_a_whole_model(name, loader, tmp_path):
    parts, X, rng, n_refused = parts_of(name), rows_of(name), np.random.default_rng(0), 0
    has_density = name not in ("compact", "loglinear", "merged") and not name.startswith("labels")
    methods = ANSWERS if has_density else ANSWERS[:2]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(TRIALS):
            try:
                model = loader(zipped(tmp_path / "model", damage(parts, rng)), max_memory="1G")
            except DataError:
                n_refused += 1
                continue
            try:
                found = answers(model, X, methods)
            except ValueError as error:
                # Its columns or letters may now be other than the rows'.
                assert any(word in str(error) for word in OTHER_ROWS), error
            else:
                assert all(len(answer) == 4 for answer in found.values())
    assert n_refused > TRIALS / 3


@pytest.mark.parametrize("name", WITH_FITTED_MODEL)
def test_a_fitted_model_gives_its_estimators_answers(name):
    path, X = STORED[name], rows_of(name)
    model, estimator = load_to_predict(path), load(path)
    assert isinstance(model, FittedModel) and Predictor(path)._metadata == read_metadata(path)
    methods = ["predict", "predict_proba", "decision_function"]
    if name != "compact":
        methods += ["score_samples", "predict_joint_log_proba"]
    for method, expected in answers(estimator, X, methods).items():
        assert_array_equal(getattr(model, method)(X), expected, method)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v1/trained/*.djcore")), ids=lambda p: p.stem)
def test_the_command_lines_files_give_their_estimators_fitted_model(path):
    model, estimator = load_to_predict(path), load(path)
    assert isinstance(model, FittedModel) == has_fitted_model(path)
    full = Model.load(path)
    X = full.rows(read(path.with_suffix(""), like=full.schema))
    assert_array_equal(model.predict_proba(X), estimator.predict_proba(X))


@pytest.mark.parametrize("kind", PREDICTOR_STATES)
def test_the_listed_settings_are_the_estimators(kind):
    assert set(setting_names(kind)) == set(arguments(estimator_class(kind)))


@pytest.mark.parametrize("depth", range(3))
def test_an_unknown_setting_of_a_model_its_source_or_its_vectorizer(depth, tmp_path):
    def change(tree):
        source = tree["fitted"]["sources"][0]
        [tree, source, source["fitted"]["vectorizer"]][depth]["settings"]["new"] = 1

    refused(edited(tmp_path / "model", "text", change), "'new'.*upgrade")


def test_files_that_are_no_models(tmp_path):
    path = tmp_path / "model"
    for content, cause in [
        (b"", "empty"),
        (b"label,text\n", "not a djcore model"),
        (pickle.dumps(Mixture()), "pickle"),
        (zipped(path, {"x.npy": npy([1])}).read_bytes(), "not a djcore model"),
    ]:
        path.write_bytes(content)
        refused(path, cause)
        with pytest.raises(DataError, match=cause):
            read_metadata(path)
    refused(zipped(path, {**parts_of("hmm"), "model.json": "[1]"}), "no estimator")
    for depth in (100, 100_000):
        deep = "[" * depth + "]" * depth
        refused(zipped(path, {**parts_of("hmm"), "model.json": deep}), "nested")


def test_newer_files_say_so(tmp_path):
    path = tmp_path / "model"
    refused(edited(path, "hmm", lambda h: h.update(version=99), "djcore.json"), "99.*Upgrade")
    refused(edited(path, "hmm", lambda t: t["settings"].update(new=1)), "'new'.*upgrade")
    refused(edited(path, "hmm", lambda t: t["fitted"].update(new=1)), "'new'.*upgrade")
    refused(edited(path, "hmm", lambda t: t.update(kind="this.s\x1b")), "this.s.*upgrade")
    assert "this" not in sys.modules


def test_arguments_that_a_file_lacks_take_their_defaults(tmp_path):
    model = load(edited(tmp_path / "model", "mixture", lambda t: t["settings"].clear()))
    assert model.get_params() == Mixture().get_params()
    assert len(model.predict(rows_of("mixture"))) == 4


def test_arrays_of_objects_are_never_unpickled(tmp_path):
    parts = {**parts_of("loglinear"), "arrays/0.npy": npy(np.array([{}]))}
    refused(zipped(tmp_path / "model", parts), "no array of numbers")


@pytest.mark.parametrize(
    ("name", "route", "value"),
    [
        ("multinomial", ["sources", 0, "fitted", "row_of_column", "items", 0], 200),
        ("text", ["sources", 0, "fitted", "vectorizer", "fitted", "term_lengths", "items", 0], 99),
        ("table", ["sources", 0, "fitted", "columns", "items", 0], 11),
        ("features", ["trees", 0, "parents", "items", 0], 0),
        ("features", ["trees", 0, "leaves", "items", 0], 99),
        ("kernel-sparse", ["support", "rows", "width"], 2),
        ("hmm", ["n_states"], 3),
        ("profile", ["lengths", "items", 0], 5),
    ],
)
def test_indices_that_a_kernel_would_trust(name, route, value, tmp_path):
    def change(tree):
        node = tree["fitted"]
        for key in route[:-1]:
            node = node[key]
        node[route[-1]] = value

    refused(edited(tmp_path / "model", name, change), "damaged")


def test_a_seed_with_a_position_outside_its_buffer(tmp_path):
    save(Mixture(random_state=np.random.RandomState(0)), path := tmp_path / "model")
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts["model.json"] = parts["model.json"].replace(b'"pos":624', b'"pos":-99999')
    refused(zipped(path, parts), "damaged")


def test_max_memory():
    refused(FIXTURES / "v1" / "table.djcore", "--memory", max_memory="20K")
    assert load(FIXTURES / "v1" / "table.djcore", max_memory="1M").n_features_in_ == 11


CAPPED = """
import resource, signal, sys
from djcore.io import DataError, load, save
model = load(sys.argv[1])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)
for path in sys.argv[3:]:
    try:
        load(path)
    except DataError as error:
        print(error)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
try:
    save(model, sys.argv[2])
except OSError as error:
    print(error)
"""


@pytest.mark.slow
@posix
def test_under_caps_on_memory_and_disk(tmp_path):
    paths, parts = [tmp_path / name for name in "abcd"], parts_of("loglinear")
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (3, 10**11)}
    np.lib.format.write_array_header_1_0(header, claim)
    zipped(paths[0], {**parts, "arrays/0.npy": header.getvalue()})
    wide = {"$": "array", "dtype": "<U500000000", "shape": [30], "items": ["a"] * 30}
    edited(paths[1], "loglinear", lambda tree: tree["fitted"].update(classes=wide))
    for path, size in zip(paths[2:], (2**29, 2**40), strict=True):
        with zipfile.ZipFile(zipped(path, parts), "a") as archive:
            archive.getinfo("model.json").file_size = size
            archive.writestr("more", "")
    (old := tmp_path / "old").write_text("whole")
    command = [sys.executable, "-c", CAPPED, FIXTURES / "v1" / "table.djcore", old, *paths]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    *loading, saving = result.stdout.splitlines()
    assert len(loading) == 4 and all("memory lifts" in line for line in loading)
    assert str(old) in saving and old.read_text() == "whole"
    assert sorted(tmp_path.iterdir()) == [*paths, old]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
    with pytest.raises(FileNotFoundError, match=r"absent\W+model"):
        save(Mixture(), tmp_path / "absent" / "model")
    with pytest.raises(OSError):
        save(Mixture(), tmp_path)


@posix
def test_links_modes_and_pipes(tmp_path):
    path, link, plain = (tmp_path / name for name in ("model", "link", "plain"))
    link.symlink_to(path)
    save(Mixture(), link)
    plain.touch()
    assert link.is_symlink() and path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    save(Mixture(n_components=2), link)
    assert path.stat().st_mode & 0o777 == 0o640 and load(path).n_components == 2
    out, into = os.pipe()
    save(Mixture(n_components=3), f"/dev/fd/{into}")
    os.close(into)
    assert load(f"/dev/fd/{out}").n_components == 3
    os.close(out)
