"""The compiled parser agrees with the row-by-row parser: rows, warnings and errors."""

import io
import warnings

import numpy as np
import pytest

from djcore._errors import DataError
from djcore.io import _delimited, read

ODD_CELLS = [
    *("", " ", "?", "NA", "nan", "inf", "1e999", "1_0", "0x10", "True", " 7 ", "+3", "-0", "1e-3"),
    *(
        "1.234",
        "1,5",
        "0.1",
        "\u0663",
        "\xa05",
        "#4",
        "a\0b",
        "a\rb",
        "\ufeffa",
        '"q"',
        'a"b',
        "\\",
    ),
    *("0.30000000000000004", "9007199254740993", "\x0c2", "\u2028", "\x1a", "\xe9"),
]


def outcome(content, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            data = read(io.BytesIO(content), **options)
        except DataError as error:
            return str(error)
    cells = [list(map(repr, data.X[name].tolist())) for name in data.X]
    rows = np.concatenate([rows for *_, rows in data._places]).tolist()
    return cells, data.y.tolist(), data.ids, data.schema, rows, [str(w.message) for w in caught]


@pytest.mark.parametrize("mark", ",;\t")
def test_agrees_with_the_row_by_row_parser(mark, monkeypatch):
    for name, value in {
        "_streams.BLOCK": 256,
        "_infer_schema._HEAD_ROWS": 25,
        "_delimited._SAMPLE_ROWS": 20,
    }.items():
        monkeypatch.setattr(f"djcore.io.{name}", value)
    rng, header, kinds = np.random.default_rng(ord(mark)), ["id", "n", "x", "job", "label"], set()
    regular_rows = _delimited._regular_rows

    def noted(*arguments):
        for chunk in regular_rows(*arguments):
            kinds.add(chunk.columns["n"].dtype.kind)
            yield chunk

    changes = [(column, cell) for cell in ODD_CELLS for column in (rng.choice([0, 3, 4]), 2)]
    changes += [(slice(None), row) for row in (header, [" "] * 5, [], ["1"] * 4, ["1"] * 6)]
    for column, cell in changes:
        half = rng.choice(["", ".5", ",5" if mark == ";" else ".25"])
        rows = [[f"0{k}", str(k % 7), f"{k % 9}{half}", "ab"[k % 2], str(k % 3)] for k in range(90)]
        rows[rng.integers(60, 90)][column] = cell
        content = "\n".join(map(mark.join, [header, *rows])).encode()
        monkeypatch.setattr(_delimited, "_regular_rows", noted)
        found = outcome(content)
        monkeypatch.setattr(_delimited, "_regular_rows", lambda *_: ())
        assert found == outcome(content), (column, cell)
    assert kinds == {"S", "O"}


def test_quotes_that_are_text_in_a_long_file():
    texts = [('"open quote %d', 'say "so" %d', '"both" ends %d')[k % 3] % k for k in range(90_000)]
    content = "".join(f"{'ab'[k % 2]}\t{text}\n" for k, text in enumerate(texts))
    assert texts == read(io.BytesIO(content.encode())).X
