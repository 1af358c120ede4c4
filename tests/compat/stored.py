"""The files of each format version, which every later release must open.

`python -m tests.compat.stored` writes those that this version lacks, and changes no other.
"""

import datetime as dt
import functools
import hashlib
import json
import uuid
import zipfile
import zoneinfo
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from djcore import FisherFeatures, Mixture
from djcore._store.archive import VERSION
from djcore._store.model_file import load, save
from djcore.sources import Categorical

from .. import commands
from ..saved import ANSWERS, CASES, FIXTURES, answers, fitted, rows, rows_from_json

CURRENT = FIXTURES / f"v{VERSION}"
# Their keys are data or arguments, which may grow without a new version.
_OPEN = ("cv_results", "best_params", "state")


def values():
    """One of each type, by name. The units are given, since pandas' defaults have changed."""
    paris = zoneinfo.ZoneInfo("Europe/Paris")
    days = pd.date_range("2020-03-28", periods=2, unit="us")
    columns = {
        "text": pd.Series(["a", "猫"]),
        "string": pd.Series(["a", None], dtype="string"),
        "category": pd.Categorical(["b", "a"], ["c", "b", "a"], ordered=True),
        "nullable": pd.Series([1, None], dtype="Int16"),
        "days": days,
        "zoned": days.tz_localize(paris),
        "period": days.to_period("D"),
        "interval": pd.interval_range(0, 2),
        "sparse": pd.Series([0.0, 1], dtype="Sparse[float]"),
    }
    return {
        "plain": [None, True, 10**30, 0.1, "$", np.inf, b"\0a", (1,), {2}, frozenset([3]), {1: 2}],
        "exact": [Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=1), range(3), slice("a", None)],
        "times": [
            *(dt.date(2020, 1, 2), dt.time(1, 2), dt.timedelta(1, 2, 3)),
            dt.datetime(2020, 10, 25, 2, 30, tzinfo=paris, fold=1),
            pd.Timestamp("2020-01-01 00:00:00.000000001+05:30"),
            *(pd.Timedelta(1, "ns"), pd.Period("2020-01-02", "D"), pd.NaT),
        ],
        "numpy": [np.float32(0.1), np.float32, np.datetime64("2020-01-02"), np.array(["é"] * 40)],
        "pandas": [pd.NA, pd.Interval(0, 1), pd.Index([3, 1]), pd.Series([0.5])],
        "frame": pd.DataFrame(columns),
    }


def _unfitted():
    import pyarrow

    seeds = [np.random.default_rng(0), np.random.RandomState(np.random.PCG64(0))]
    arrow = Categorical(categories=pd.ArrowDtype(pyarrow.int32()))
    mixture = Mixture([Categorical(categories=values()), arrow], random_state=seeds)
    return FisherFeatures(mixture).set_output(transform="pandas")


def _table(path):
    table = commands.people(40).assign(note=commands.documents(40).text, member=[True, False] * 20)
    table["seen"] = [f"2024-0{k % 3 + 1}-1{k % 7}" for k in range(40)]
    table.to_csv(path, sep=";", decimal=",", index_label="id", lineterminator="\n")


def _matrix(path):
    dump_svmlight_file(*rows("padded", np.random.default_rng(0)), str(path), zero_based=False)


#: A writer of each kind of data for `djcore train`.
DATA = {
    "text.jsonl": lambda path: commands.documents(30).to_json(path, orient="records", lines=True),
    "table.csv": _table,
    "matrix.svm": _matrix,
    "aligned.fasta": lambda path: commands.sequences(path, "aligned"),
}


def vocabulary(path):
    """Each type and field that a file uses. The names of settings do not count."""

    def words(node, owner):
        if isinstance(node, list):
            for item in node:
                yield from words(item, owner)
        elif isinstance(node, dict):
            if "$" in node:
                yield (owner := node.get("kind") or node["$"] + f":{node.get('family', '')}")
            for key in node.keys() - _OPEN:
                if not owner.endswith(".settings"):
                    yield f"{owner}.{key}"
                yield from words(node[key], f"{owner}.{key}")

    with zipfile.ZipFile(path) as archive:
        return set(words(json.loads(archive.read("model.json")), ""))


@functools.cache
def stored_vocabulary():
    return set().union(*map(vocabulary, CURRENT.rglob("*.djcore")))


def digests(folder, pattern="*.djcore"):
    """In the form of `sha256sum`."""
    return {
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder).as_posix()}"
        for path in folder.rglob(pattern)
    }


def _rows_as_json(X):
    if isinstance(X, pd.DataFrame):
        return json.loads(X.to_json(orient="records", double_precision=15))
    return (X.toarray() if sparse.issparse(X) else np.asarray(X)).tolist()


def _write_case(name, path):
    (model, X), form = fitted(name), CASES[name][0]
    save(model, path, compact=name.endswith("compact"), metadata={"case": name})
    cells = _rows_as_json(X)
    asked = (load(path), ANSWERS[:2]) if name.endswith("compact") else (model, ANSWERS)
    given = answers(asked[0], rows_from_json(form, cells), asked[1])
    expected = {"form": form, "rows": cells, **{k: a.tolist() for k, a in given.items()}}
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def _write_trained(name, path):
    DATA[name](data := path.with_suffix(""))
    commands.run("train", data, "-o", path, "--fast")
    path.with_suffix(".out").write_text(commands.run("predict", path, data, "--proba").stdout)


def main():
    writers = {f"{name}.djcore": functools.partial(_write_case, name) for name in CASES}
    writers |= {f"trained/{name}.djcore": functools.partial(_write_trained, name) for name in DATA}
    writers["unfitted/values.djcore"] = lambda path: save(_unfitted(), path)
    before = digests(CURRENT)
    for name, write in writers.items():
        if not (path := CURRENT / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path)
            print(path)
    # Lines are only added, so a file that was written again shows.
    with open(CURRENT / "SHA256SUMS", "a") as file:
        file.writelines(f"{line}\n" for line in sorted(digests(CURRENT) - before))


if __name__ == "__main__":
    main()
