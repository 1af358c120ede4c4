"""A short, seeded fuzz of our own parsers. DJCORE_FUZZ=100 makes it 100 times as long."""

import contextlib
import csv
import io
import os
import random
import re
import warnings

import numpy as np
import pytest

from djcore._kernels.cells import split_cells
from djcore.io import DataError, DataWarning, _dates, _units, _values, objects, read

from .test_typed_formats import ARFF

SCALE = int(os.environ.get("DJCORE_FUZZ", "1"))
PIECES = [
    *"\0\n\r\t \"',;|:.-+%$€(){}[]/\\?#@>e0199a\xa0\ufeff\u0663\xb2",
    *("", '""', "\n\n", "kg", "Total", "Mar", " PM", "2024", "1e999", "9" * 30, "__label__", "nan"),
]
TABLE = "".join(
    f'"${k + 1},20{k}.5",{k}5%,{k + 13}/02/2024 1:0{k},{k + 1} May 24,'
    f"2{k % 4}:3{k},{k}.5 kg,{'ab'[k % 2]}\n"
    for k in range(8)
)
FILES = {
    "quantities": "paid,share,seen,due,at,weight,label\n" + TABLE,
    "extra rows": "n,label\nHow many came?,What for?\n" + "2,a\n3,b\n" * 4 + "20,Total\n",
    "single quotes": "label;text\n" + "a;'one; two''s'\nb;'three'\n" * 3,
    "spaces": "n     x  label\n" + "1   2.5  a b\n?   3.5  c\n" * 3,
    "fasttext": "__label__a,__label__b, one two\n__label__b three\n",
    "json": '{"train": [["one two", "a"],\n["three", "b"]], "test": [["four", "a"]]}',
    "json lines": '{"v": [[1.5], [2.5]], "text": "some more words", "cats": {"a": 1, "b": 0}}\n'
    * 3,
    "arff": ARFF + "{0 2, 2 ?, 4 no}\n",
    "svmlight": "2 9 3\n0,1 1:0.5 3:2\n2 2:1\n",
    "fasta": ">a Kinase OS=Some species\nACGT\nAC\n>b y\nGG\n",
    "mtx": "%%MatrixMarket matrix array unsigned-integer general\n2 1\n+1\n2\n",
}


def mutated(text, rng):
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        piece = rng.choice(PIECES) if rng.random() < 0.8 else text[other : other + 20]
        text = text[:at] + piece + text[at + rng.choice([0, 1, 1, 5]) :]
    return text


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused(name):
    rng, n_read = random.Random(name), 0
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        like = read(io.BytesIO(FILES[name].encode())).schema
        for trial in range(40 * SCALE):
            content = mutated(FILES[name], rng).encode()
            with contextlib.suppress(DataError):
                data = read(io.BytesIO(content), like=like if trial % 2 else None, max_memory="1G")
                assert len(data) == (data.X.shape[0] if data.kind == "matrix" else len(data.X))
                assert data.description and (data.y is None or len(data.y) == len(data))
                n_read += 1
    assert n_read


def test_an_amount_keeps_its_digits_and_a_date_never_raises():
    rng, cells = random.Random(0), next(csv.reader([TABLE.splitlines()[3]]))
    texts = [mutated(rng.choice(cells), rng).strip() for _ in range(1500 * SCALE)]
    for text in texts:
        assert not _units.parse_time(text) < 0
        if (found := _units.split_unit(text)) and re.search(r"\d", text):
            assert re.sub(r"\D", "", text) == re.sub(r"\D", "", "".join(found)), text
    assert _dates.possible_orders(texts)
    assert not np.isnat(_dates.to_dates(texts, "dmy")).all()


def test_cells_are_split_as_the_csv_module_splits_them():
    rng, n_rows = random.Random(0), 0
    for _ in range(1500 * SCALE):
        text = mutated('a,"b ""c""\nd",1\n' * 2 + f"é, {'x' * rng.randrange(45)},\n", rng)
        content = (text.replace("\r", "") + "\n").encode()
        columns, _, n_lines, n_bytes = split_cells(content, ord(","), True, 3)
        lines = io.StringIO(content[:n_bytes].decode(), newline="\n")
        rows = csv.reader(lines, skipinitialspace=True, strict=True)
        expected = [tuple(map(str.strip, row)) for row in rows if row]
        assert list(zip(*map(_values.strings, columns), strict=True)) == expected, text
        assert n_lines == content[:n_bytes].count(b"\n")
        n_rows += len(expected)
    assert n_rows > 1000


def test_numbers_are_rounded_as_python_rounds_them():
    rng, texts = random.Random(0), []
    for _ in range(3000 * SCALE):
        value = rng.gauss(0, 1) * 10.0 ** rng.randint(-30, 30)
        texts += [
            repr(value),
            f"{value:.{rng.randrange(22)}e}",
            f"{value % 1e6:.{rng.randrange(20)}f}",
        ]
        texts.append(str(rng.randrange(10 ** rng.randint(1, 9))))
        texts.append(f"{2**53 + rng.randrange(2**20)}.{rng.choice(['0', '001', '999'])}")
    for cells in (objects(texts), np.array(texts, "S48")):
        assert _values.plain_floats(cells).tolist() == list(map(float, texts))
    damaged = [mutated(text, rng).replace("\0", "") for text in texts[: 3000 * SCALE]]
    values = _values.plain_floats(objects(damaged))
    assert all(np.isnan(v) or v == float(text) for text, v in zip(damaged, values, strict=True))
    fixed = np.array([text.encode() for text in damaged], "S256")
    np.testing.assert_array_equal(_values.plain_floats(fixed), values)
