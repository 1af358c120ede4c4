"""Random rows, and writers for each format that owe nothing to the readers."""

import bz2
import csv
import gzip
import io
import itertools
import json
import lzma

import numpy as np
import pandas as pd
from scipy import sparse

from djcore.io import read, read_batches

PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
WORDS = ["the", "café", "a,b", "x;y", 'say"', '"so"', "NA", "12", "3,5", "it's", "日本", "#1", "{"]
CLASSES = ["NA", "null", "spam", "=1+1", "Sci/Tech", "é", "7"]


def documents(rng, n=40, breaks=True):
    gaps = [" "] * 8 + (["\n", "\t", "\n\n"] if breaks else [])
    texts = [
        "".join(rng.choice(WORDS) + rng.choice(gaps) for _ in range(rng.integers(6, 14))) + "end"
        for _ in range(n)
    ]
    classes = rng.permutation(CLASSES)[:3].tolist()
    return texts, [classes[k] for k in rng.permutation(n) % 3]


def table(rng, n=40):
    def gapped(values):
        return [None if k > 3 and rng.random() < 0.15 else v for k, v in enumerate(values)]

    return {
        "age": gapped(rng.integers(18, 40, n).tolist()),
        "weight": gapped((rng.normal(size=n) * 50).round(2).tolist()),
        "job": gapped(rng.choice(["cook", "NA", "a, b", "é"], n).tolist()),
        "zip": rng.choice(["00501", "10001", "02134"], n).tolist(),
        "member": rng.choice([True, False], n).tolist(),
        "seen": gapped([f"2024-0{k % 9 + 1}-1{k % 7}" for k in range(n)]),
        "note": documents(rng, n)[0],
        "label": rng.choice(["yes", "no", "NA"], n).tolist(),
    }


def delimited(columns, header=True, decimal=".", gap="", pad="", **dialect):
    def cell(value, name):
        if value is None:
            return gap if name in ("age", "weight", "seen") else ""
        return (
            pad + (str(value).replace(".", decimal) if type(value) is float else str(value)) + pad
        )

    out = io.StringIO()
    writer = csv.writer(out, **{"lineterminator": "\n", **dialect})
    if header:
        writer.writerow(columns)
    writer.writerows(zip(*([cell(v, n) for v in c] for n, c in columns.items()), strict=True))
    return out.getvalue()


def json_records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def json_lines(columns):
    return "".join(json.dumps(record) + "\n" for record in json_records(columns))


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content.encode() if isinstance(content, str) else content
    path.write_bytes(PACKERS.get(path.suffix, bytes)(content))
    return path


class Pipe(io.RawIOBase):
    """Cannot seek, and gives one piece at each read."""

    def __init__(self, pieces):
        self.pieces, self.n_read = [piece for piece in pieces if piece], 0

    def read(self, size=-1):
        self.n_read += 1
        return self.pieces.pop(0) if self.pieces else b""


def dribbled(content, rng):
    cuts = [0, *sorted(rng.integers(0, len(content), 30)), len(content)]
    return Pipe(content[a:b] for a, b in itertools.pairwise(cuts))


def plain(X):
    if isinstance(X, pd.DataFrame):
        return X.astype(object).where(X.notna(), None).to_numpy().tolist()
    return X if isinstance(X, list) else (X.toarray() if sparse.issparse(X) else X).tolist()


def read_both(path, **options):
    """`read`, after checking that batches and the schema's own reading agree with it."""
    data = read(path, **options)
    schema = json.loads(json.dumps(data.schema))
    assert schema == data.schema
    for like in (None, schema):
        batches = list(read_batches(path, batch_size=7, **{"like": like, **options}))
        assert all(len(b) <= 7 and b.schema == schema for b in batches)
        assert [row for b in batches for row in plain(b.X)] == plain(data.X)
        assert [b.where(k) for b in batches for k in range(len(b))] == [
            data.where(k) for k in range(len(data))
        ]
        if data.y is not None:
            assert np.concatenate([b.y for b in batches]).tolist() == data.y.tolist()
        if data.ids is not None:
            assert [name for b in batches for name in b.ids] == data.ids
    return data
