"""Several labels a row, in each way that they are written."""

import io
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from djcore.io import (
    DataError,
    DataWarning,
    InputFile,
    ReadPlan,
    _infer_schema,
    concat_batches,
    read,
    read_batches,
)

from ..files import delimited, dribbled, json_lines, plain, read_both, write

pytestmark = pytest.mark.filterwarnings("error::djcore.io.DataWarning")
NAMES = ["bread", "café", "it's", "oven"]
MARKS = np.random.default_rng(0).random((60, 4)) < 0.4
LABELS = [tuple(np.array(NAMES)[row].tolist()) for row in MARKS]
NUMBERS = [tuple(map(str, np.flatnonzero(row))) for row in MARKS]
TEXTS = [f"a few words on the matter {k}" for k in range(60)]
COLUMNS = dict(zip(NAMES, MARKS.T.astype(int).tolist(), strict=True))
TABLE = {"width": [k / 7 for k in range(60)], "height": [k / 3 for k in range(60)]}


def parse(content, **options):
    return read(io.BytesIO(content.encode()), **options)


def with_cells(cells, name="label", **dialect):
    return delimited({"text": (TEXTS * 9)[: len(cells)], name: cells}, **dialect)


def fasttext(pattern, gap=" "):
    words = (gap.join(f"__label__{name}" for name in row) for row in LABELS)
    return "".join(pattern.format(w, text) for w, text in zip(words, TEXTS, strict=True))


LAYOUTS = {
    "first.txt": fasttext("{} {}\n"),
    "last.txt": fasttext("{1}\t{0}\n"),
    "commas.txt": fasttext("{} {}\n", ", "),
    "glued.txt": fasttext("{} {}\n", ""),
    "labels.jsonl": json_lines({"labels": LABELS, "text": TEXTS}),
    "tags.jsonl": json_lines({"id": range(60), "text": TEXTS, "tags": LABELS}),
    "bars.jsonl": json_lines({"text": TEXTS, "label": map("|".join, LABELS)}),
    "cats.jsonl": json_lines(
        {"text": TEXTS, "cats": [{n: float(n in row) for n in NAMES} for row in LABELS]}
    ),
    **{
        f"{k}.csv": with_cells([*map(spell, LABELS)])
        for k, spell in enumerate(
            [
                *("|".join, " | ".join, ";".join, "; ".join, ",".join, ", ".join),
                *(repr, json.dumps, lambda row: str(list(row)), lambda row: str(np.array(row))),
                *(lambda row: str(list(np.array(row))), lambda row: f"[{', '.join(row)}]"),
            ]
        )
    },
    "spaces.csv": with_cells([*map(" ".join, LABELS)], "tags"),
    "bare.tsv": with_cells([*map(",".join, LABELS)], header=False, delimiter="\t"),
    "columns.csv": delimited({"id": range(60), "comment_text": TEXTS, **COLUMNS}),
    "prefixed.csv": delimited({**{f"label_{n}": COLUMNS[n] for n in NAMES}, "text": TEXTS}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(name, tmp_path):
    data = read_both(path := write(tmp_path, name, LAYOUTS[name]))
    assert (data.multilabel, data.y.tolist(), data.X) == (True, LABELS, TEXTS)
    assert f"several labels a row; 4 labels, {MARKS.sum() / 60:.2f} a row" in data.description
    pipe = dribbled(path.read_bytes(), np.random.default_rng(1))
    like = {"like": data.schema, "format": data._files[str(path)]}
    assert concat_batches(list(read_batches(pipe, **like))).y.tolist() == LABELS
    for other in ("first.txt", "labels.jsonl", "tags.jsonl", "8.csv"):
        assert parse(LAYOUTS[other], like=data.schema).y.tolist() == LABELS
    assert read(path, like=data.schema, label=False).y is None


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    numbers = [list(map(int, row)) for row in NUMBERS]
    for cells, expected in ((LABELS, LABELS), (numbers, NUMBERS)):
        pd.DataFrame({"text": TEXTS, "tags": cells}).to_parquet(tmp_path / "a.parquet")
        assert read_both(tmp_path / "a.parquet").y.tolist() == expected


def test_lists_of_0_and_1_mark_labels(tmp_path):
    marks = MARKS.astype(int)
    np.savez(tmp_path / "a.npz", X=np.eye(60), y=marks)
    paths = [
        tmp_path / "a.npz",
        write(tmp_path, "a.jsonl", json_lines({"text": TEXTS, "labels": marks.tolist()})),
        write(tmp_path, "a.csv", with_cells([*map(str, marks.astype(float))])),
        write(tmp_path, "b.csv", with_cells([",".join(map(str, row)) for row in marks])),
    ]
    for path in paths:
        assert read_both(path).y.tolist() == NUMBERS


def test_label_files(tmp_path):
    path = write(tmp_path, "a.txt", "\n".join(TEXTS))
    for lines in (map(",".join, LABELS), fasttext("{}\n").splitlines()):
        labels = write(tmp_path, "labels.txt", "\n".join(lines) + "\n")
        assert read_both(path, labels=labels).y.tolist() == LABELS


@pytest.mark.parametrize(
    "classes",
    [
        ["Portland, OR", "Portland, ME", "Salem, OR", "Boston"],
        ["Payday loan", "Payday loan, title loan, or personal loan", "Mortgage"],
        ["Sci/Tech", "World"],
        ["Arts; crafts", "Books"],
        ["Home|Garden", "Home|Kitchen", "Sports|Tennis"],
        ["[0, 10]", "[10, 20]"],
        ["1,5", "2,5", "5"],
    ],
)
def test_a_class_may_hold_a_separator(classes):
    data = parse(with_cells(classes * 9))
    assert (data.multilabel, data.y.tolist()) == (False, classes * 9)
    assert "is taken as one label; --label-separator" in data.description


def test_the_flag_overrides_the_evidence():
    cells = ["a/b", "a", "b"]
    with pytest.warns(DataWarning, match="'a/b' is taken as one label"):
        assert parse(with_cells(cells)).y.tolist() == cells
    data = parse(with_cells(cells), label_separator="/")
    assert data.y.tolist() == [("a", "b"), ("a",), ("b",)]
    assert parse(with_cells(["b / +1/b"]), like=data.schema).y.tolist() == [("b", "1")]
    assert parse(with_cells(["a", "b"]), label_separator="|").y.tolist() == [("a",), ("b",)]
    whole = parse(LAYOUTS["0.csv"], label_separator="none")
    for data in (whole, parse(LAYOUTS["0.csv"], like=whole.schema)):
        assert data.y.tolist() == ["|".join(row) or None for row in LABELS]
    with pytest.raises(ValueError, match="--label-separator must be"):
        parse(LAYOUTS["0.csv"], label_separator="pipe")


def test_a_bar_in_every_row_is_not_the_delimiter():
    assert parse(with_cells(["a|b", "b|c", "a|c"])).y.tolist() == [*map(tuple, ["ab", "bc", "ac"])]


def test_tags_beside_another_label_stay_a_feature():
    columns = {"text": TEXTS, "tags": LABELS}
    assert not parse(json_lines({**columns, "label": ["a", "b"] * 30})).multilabel
    with pytest.warns(DataWarning, match="could be 'tags'"):
        assert parse(json_lines({**columns, "liked": ["a", "b"] * 30})).schema["label"] == "liked"
    data = parse(
        json_lines({"topics": [[0.5, k / 7] for k in range(60)], "label": ["a", "b"] * 30})
    )
    assert list(data.X) == ["topics.1", "topics.2"]


@pytest.mark.parametrize("label", [NAMES, ",".join(NAMES), "bread..oven", "3..6", [3, 4, "5,6"]])
def test_label_columns_by_flag(label, tmp_path):
    data = read_both(write(tmp_path, "a.csv", delimited(TABLE | COLUMNS)), label=label)
    assert (list(data.X), data.y.tolist()) == (list(TABLE), LABELS)
    assert parse(delimited(COLUMNS | TABLE), like=data.schema).y.tolist() == LABELS
    assert parse(delimited(TABLE), like=data.schema).y is None
    with pytest.raises(DataError, match="but not 'café'"):
        parse(delimited(TABLE | {"bread": COLUMNS["bread"]}), like=data.schema)


def test_label_columns_on_the_fast_path():
    head, *rows = delimited(TABLE | COLUMNS).splitlines(keepends=True)
    assert parse(head + "".join(rows) * 1000, label=NAMES).y.tolist() == LABELS * 1000


def test_other_label_columns_are_not_learnt_from_in_silence():
    with pytest.warns(DataWarning, match=r"'bread', 'café', 'it's' hold 0 or 1.*--label"):
        parse(delimited(TABLE | COLUMNS))
    with pytest.warns(DataWarning, match="'it's', 'oven' hold 0 or 1"):
        parse(LAYOUTS["columns.csv"], label=NAMES[:2])
    assert "hold 0 or 1" in parse(delimited(TABLE | COLUMNS), label="oven").description
    with pytest.raises(DataError, match="line 3: the label column 'b' has '-1'"):
        parse("text,a,b\none,1,0\ntwo,0,-1\n", label="a,b")


def test_other_cells_in_label_columns():
    assert parse("text,a,b\none,x,\ntwo,Yes,TRUE\n", label="a,b").y.tolist() == [("a",), ("a", "b")]
    assert parse("text,p,q\none,a,\ntwo,c,a\n", label="p,q").y.tolist() == [("a",), ("c", "a")]
    one_hot = parse("width,label_no,label_yes\n1.5,1,0\n2.5,0,1\n")
    assert (one_hot.y.tolist(), list(one_hot.X)) == (["no", "yes"], ["width"])
    assert parse('text,"a,b"\none,p\ntwo,q\n', label="a,b").y.tolist() == ["p", "q"]


@pytest.mark.parametrize("size_line", ["", "60 9 4\n"])
def test_svmlight(size_line, tmp_path):
    X, out = np.random.default_rng(0).integers(1, 9, (60, 7)), io.BytesIO()
    dump_svmlight_file(X, MARKS.astype(int), out, multilabel=True)
    data = read_both(write(tmp_path, "a", size_line.encode() + out.getvalue()))
    assert data.y.tolist() == NUMBERS
    assert plain(data.X) == np.pad(X, ((0, 0), (0, 2 * bool(size_line)))).tolist()


def test_svmlight_size_line():
    data = parse("3 3 2\n0, 1 1:5\n \n1 2:6\n")
    assert plain(data.X) == [[0, 5, 0], [0, 0, 0], [0, 0, 6]]
    assert data.y.tolist() == [("0", "1"), (), ("1",)]
    assert plain(parse("1 2 2\n0 2:5\n", index_base=1).X) == [[0, 5]]
    assert plain(parse("1 2 2\n0 2:5\n", like=parse("0 1:1 2:1\n").schema).X) == [[0, 5]]
    with pytest.warns(DataWarning, match="has 1 row, but its first line says 2"):
        parse("2 3 2\n0 1:5\n")
    with pytest.raises(DataError, match=r"line 1.*--memory"):
        parse("1 99999999999999 2\n0 1:5\n")


def test_one_label_a_row_against_several():
    single, several = "__label__a one\nnone\n", "__label__a one\n__label__a __label__b two\n"
    assert parse(single, like=parse(several).schema).y.tolist() == [("a",), ()]
    assert parse(with_cells(["b|a"]), like=parse(several).schema).y.tolist() == [("b", "a")]
    with pytest.raises(DataError, match=r"line 2: it has several labels .* only one a row"):
        parse(several, like=parse(single).schema)
    assert parse(several, like=parse(single).schema, label=False).X == ["one", "two"]
    with pytest.warns(DataWarning, match="its parts are labels too"):
        parse(LAYOUTS["0.csv"], like=parse(single).schema)
    assert parse('{"text": "one", "labels": ["a", "a"]}').y.tolist() == ["a"]
    with pytest.raises(DataError, match="line 2: 'b' makes over 1 classes"):
        parse(several, max_classes=1)


def test_several_labels_after_the_first_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(_infer_schema, "_HEAD_ROWS", 2)
    contents = "__label__a x\n__label__b y\nz\n", "__label__a __label__b x\n", "__label__b y\n"
    paths = [write(tmp_path, f"{k}.txt", content) for k, content in enumerate(contents)]
    expected, data = [("a",), ("b",), (), ("a", "b"), ("b",)], read(paths)
    assert (data.y.tolist(), data.multilabel) == (expected, True)
    batches = list(read_batches(paths, batch_size=2))
    assert [batch.multilabel for batch in batches] == [False, True, True]
    assert batches[0].as_multilabel().y.tolist() == expected[:2]
    assert data.as_multilabel() is data
    plan = ReadPlan.of([InputFile(str(path), str(path)) for path in paths], {})
    parts = [b for files in plan.partitions for b in plan.batches(plan.chunks(files), 9, 999)]
    for joined in map(concat_batches, (batches, parts)):
        assert (joined.y.tolist(), joined.schema) == (expected, data.schema)
    counts = Counter(row for part in parts for row in part.y.tolist())
    plan.check_labels(counts)
    assert "2 labels, 1.00 a row on average; 1 row with none" in parts[0]._described(5, counts)
    with pytest.warns(DataWarning, match=r"Pass --label-separator '\|'"):
        parse(with_cells(["a", "b", "a", "a|b"]))
