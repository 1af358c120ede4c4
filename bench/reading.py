"""The time to read a CSV file, beside `pandas.read_csv`."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from djcore.io import read

from . import datasets
from .options import options
from .report import figures, seconds, spread, table

N_ROWS, N_QUICK_ROWS = 300_000, 2000


def _mixed(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    columns: dict[str, np.ndarray] = {}
    columns |= {f"x{k}": rng.normal(50, 20, n_rows).round(k + 1) for k in range(4)}
    columns |= {f"n{k}": rng.integers(10 ** (k + 1), size=n_rows) for k in range(4)}
    columns |= {f"c{k}": rng.choice([f"kind {j}" for j in range(4**k)], n_rows) for k in (1, 2, 3)}
    frame = pd.DataFrame(columns | {"label": rng.choice(["no", "yes"], n_rows)})
    return frame.assign(x0=frame.x0.mask(rng.random(n_rows) < 0.05))


def _floats(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows // 10, 100))).add_prefix("x")
    return frame.assign(label=rng.integers(10, size=len(frame)))


def _dated(n_rows: int) -> pd.DataFrame:
    seconds = np.random.default_rng(0).integers(10**8, size=n_rows)
    return _mixed(n_rows).assign(
        id=[f"row{k}" for k in range(n_rows)], seen=pd.to_datetime(seconds, unit="s")
    )


def _priced(n_rows: int) -> pd.DataFrame:
    frame = _mixed(n_rows)
    return frame.assign(x1=[f"${abs(100 * value):,.2f}" for value in frame.x1])


def _texts(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    words = rng.choice([f"word{k}" + "," * (k % 20 == 0) for k in range(5000)], (n_rows // 5, 30))
    labels = rng.integers(20, size=len(words))
    return pd.DataFrame({"label": labels, "text": list(map(" ".join, words.tolist()))})


def _real(name: str, n_rows: int | None = None) -> pd.DataFrame:
    frame = pd.read_csv(datasets.data_file(f"{name}.csv.gz"), dtype=str, keep_default_na=False)
    return frame if n_rows is None else frame.iloc[np.arange(n_rows) % len(frame)]


def _rows(folder: Path) -> Iterator[list[str]]:
    n_rows = N_QUICK_ROWS if options.quick else N_ROWS
    cases: dict[str, Callable[[], pd.DataFrame]] = {
        "numbers and categories": partial(_mixed, n_rows),
        "the first, with ids and dates": partial(_dated, n_rows),
        "the first, with prices like $1,200.50": partial(_priced, n_rows),
        "floats of 17 digits": partial(_floats, n_rows),
        "quoted text": partial(_texts, n_rows),
    }
    if not options.quick:
        cases |= {name: partial(_real, name) for name in ("adult-train", "electricity", "letter")}
        cases["adult-train, repeated"] = partial(_real, "adult-train", n_rows)
    for name, make in cases.items():
        frame, path = make(), folder / "table.csv"
        frame.to_csv(path, index=False)
        jobs = partial(pd.read_csv, path), partial(read, path)
        assert [len(job()) for job in jobs] == [len(frame)] * 2
        peer, ours = np.transpose([list(map(seconds, jobs)) for _ in range(options.repeats)])
        ratio = figures(np.median(ours) / np.median(peer), 2)
        yield [
            name,
            "{:,} x {}".format(*frame.shape),
            spread(list(peer)),
            spread(list(ours)),
            ratio,
        ]


def run() -> None:
    header = ["Table", "Rows x columns", "pandas.read_csv, s", "djcore.io.read, s", "Times as long"]
    with tempfile.TemporaryDirectory() as folder:
        table("Reading a CSV file", header, _rows(Path(folder)))
