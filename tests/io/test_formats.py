"""Random rows, written in each format and in each way of saving it, must come back the same."""

import csv
import io
import json
import textwrap

import numpy as np
import pandas as pd
import pytest
from scipy import io as scipy_io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from bench.datasets import data_file
from djcore import JointDensityClassifier
from djcore._errors import DataWarning
from djcore.io import _streams, read

from ..files import (
    PACKERS,
    delimited,
    documents,
    dribbled,
    json_lines,
    json_records,
    plain,
    read_both,
    table,
    write,
)
from ..helpers import real_data


@pytest.fixture(params=range(2))
def rng(request, monkeypatch):
    if request.param % 2:  # Records and characters then straddle the blocks.
        monkeypatch.setattr(_streams, "BLOCK", 301)
    return np.random.default_rng(request.param)


def parquet(columns, row_group_size=9):
    pyarrow = pytest.importorskip("pyarrow")
    out = io.BytesIO()
    pytest.importorskip("pyarrow.parquet").write_table(
        pyarrow.table(columns), out, row_group_size=row_group_size
    )
    return out.getvalue()


def upper(columns):
    return {name.upper(): cells for name, cells in columns.items()}


SAVED = {
    "plain.csv": delimited,
    "plain.tsv": lambda c: delimited(c, delimiter="\t"),
    "bars.txt": lambda c: delimited(c, delimiter="|"),
    "quoted.csv": lambda c: delimited(c, quoting=csv.QUOTE_ALL),
    "quoted.tsv": lambda c: delimited(c, quoting=csv.QUOTE_ALL, delimiter="\t"),
    "crlf.csv": lambda c: delimited(c).replace("\n", "\r\n"),
    "cr.csv": lambda c: delimited(c).replace("\n", "\r"),
    "bom.csv": lambda c: delimited(c).encode("utf-8-sig"),
    "utf16.txt": lambda c: delimited(c, delimiter="\t").encode("utf-16"),
    "utf16be.csv": lambda c: delimited(c).encode("utf-16-be"),
    "german.csv": lambda c: delimited(c, delimiter=";", decimal=","),
    "hint.csv": lambda c: "sep=;\n" + delimited(c, delimiter=";"),
    "title.csv": lambda c: "Survey, 2024\nDraft\n\n" + delimited(c),
    "notes.csv": lambda c: "Made,2024-01-01\nBy,us\n\n" + delimited(c),
    "padded_title.csv": lambda c: "Survey" + "," * (len(c) - 1) + "\n" + delimited(c),
    "empty_rows.csv": lambda c: delimited(c).replace("\n", "\n\n \n", 1) + "\n\n",
    "no_end.csv": lambda c: delimited(c)[:-1],
    "upper.csv": lambda c: delimited(upper(c)),
    "spaces.csv": lambda c: delimited(c, pad="  "),
    "question.csv": lambda c: delimited(c, gap="?"),
    "na.csv": lambda c: delimited(c, gap="NA"),
    "plain.jsonl": json_lines,
    "utf16.jsonl": lambda c: json_lines(c).replace("\n", "\r\n\r\n").encode("utf-16"),
    "array.json": lambda c: json.dumps(json_records(c)),
    "indented.json": lambda c: json.dumps(json_records(c), indent=2),
    "plain.parquet": parquet,
    "wrapped.json": lambda c: json.dumps({"ok": True, "rows": json_records(c)}, indent=1),
    "lists.json": json.dumps,
    "columns.json": lambda c: pd.DataFrame(c).to_json(),
    "index.json": lambda c: pd.DataFrame(c).to_json(orient="index"),
    "split.json": lambda c: pd.DataFrame(c).to_json(orient="split"),
    "table.json": lambda c: pd.DataFrame(c).to_json(orient="table", index=False),
}


def ways(folder, name, content, rng):
    """By name, packed under a name that says nothing, and through a pipe."""
    content = content.encode() if isinstance(content, str) else content
    yield read_both(write(folder, name, content))
    yield read(write(folder, "data", PACKERS[rng.choice(list(PACKERS))](content)))
    yield read(dribbled(content, rng))


@pytest.mark.parametrize("name", SAVED)
def test_tables(name, tmp_path, monkeypatch):
    monkeypatch.setattr(_streams, "BLOCK", 701)
    rng = np.random.default_rng(list(SAVED).index(name))
    columns = table(rng, 20)
    expected = dict(columns)
    labels = expected.pop("label")
    expected["member"] = [str(flag).lower() for flag in columns["member"]]
    expected["seen"] = [day and pd.Timestamp(day) for day in columns["seen"]]
    types = ["number", "number", "category", "category", "category", "date", "text"]
    for data in ways(tmp_path, name, SAVED[name](columns), rng):
        assert [kind for _, kind in data.schema["columns"]] == types
        assert plain(data.X) == [list(row) for row in zip(*expected.values(), strict=True)]
        assert (data.kind, data.y.tolist(), data.ids) == ("table", labels, None)


@pytest.mark.parametrize("name", SAVED)
def test_text(name, rng, tmp_path):
    texts, labels = documents(rng, 20)
    for data in ways(tmp_path, name, SAVED[name]({"label": labels, "text": texts}), rng):
        assert (data.kind, data.X, data.y.tolist()) == ("text", texts, labels)
    assert texts == read(tmp_path / "data", like=data.schema).X


BY_LINE = {
    "raw.tsv": lambda y, X: "".join(f"{a}\t{b}\n" for a, b in zip(y, X, strict=True)),
    "swapped.tsv": lambda y, X: "".join(f"{b}\t{a}\n" for a, b in zip(y, X, strict=True)),
    "bare.csv": lambda y, X: delimited({"a": y, "b": X}, header=False),
    "bare.tsv": lambda y, X: delimited({"a": y, "b": X}, header=False, delimiter="\t"),
    "odd.csv": lambda y, X: delimited({"post": X, "verdict": y}),
    "first.txt": lambda y, X: "".join(f"__label__{a} {b}\n" for a, b in zip(y, X, strict=True)),
    "last.txt": lambda y, X: "".join(f"{b} __label__{a}\n" for a, b in zip(y, X, strict=True)),
}


@pytest.mark.parametrize("name", BY_LINE)
def test_text_without_the_usual_names(name, rng, tmp_path):
    texts, labels = documents(rng, breaks=False)
    for data in ways(tmp_path, name, BY_LINE[name](labels, texts), rng):
        assert (data.kind, data.X, data.y.tolist()) == ("text", texts, labels)
    for other, writer in BY_LINE.items():
        again = read(write(tmp_path, other, writer(labels, texts)), like=data.schema)
        assert (again.X, again.y.tolist()) == (texts, labels), other


def test_a_folder_for_each_class(rng, tmp_path):
    texts, _ = documents(rng, 12)
    for k, text in enumerate(texts):
        write(tmp_path, f"{'ab'[k // 6]}/{k:02}.txt", text.encode(["utf-8", "utf-16"][k % 2]))
    write(tmp_path, "a/.DS_Store", b"\0\1")
    data = read_both(tmp_path)
    assert (data.X, "".join(data.y), data.ids[6]) == (texts, "aaaaaabbbbbb", "b/06.txt")
    assert data.where(7) == str(tmp_path / "b" / "07.txt")
    assert read(tmp_path / "a", like=data.schema).y is None


def test_sequences(rng, tmp_path):
    sequences = ["".join(rng.choice(list("ACGT"), rng.integers(30, 200))) for _ in range(20)]
    columns = {"id": [f"s{k}" for k in range(20)], "label": ["a", "b"] * 10, "dna": sequences}
    entries = list(zip(*columns.values(), strict=True))
    files = {
        "one.fasta": "".join(f">{i} {c}\n{s}\n" for i, c, s in entries),
        "wrapped.fa": "".join(
            f">{i}\t{c}\n{textwrap.fill(s.lower(), 60)}\n\n" for i, c, s in entries
        ),
        "table.csv": delimited(columns),
    }
    for name, content in files.items():
        for data in ways(tmp_path, name, content, rng):
            assert (data.kind, data.X, data.ids) == ("sequences", sequences, columns["id"])
            assert data.y.tolist() == columns["label"]


def saved(save, *arguments, **keywords):
    out = io.BytesIO()
    save(out, *arguments, **keywords)
    return out.getvalue()


def test_matrices(rng, tmp_path):
    X = (rng.normal(size=(30, 8)) * (rng.random((30, 8)) < 0.4)).round(3)
    X[0], X[5] = 1, 0
    y = rng.choice([-1, 1], 30)

    def svmlight(**settings):
        return saved(lambda out: dump_svmlight_file(X, y, out, **settings))

    whole = {
        "zero.svm": svmlight(),
        "one.txt": svmlight(zero_based=False),
        "qid.txt": svmlight(zero_based=False, query_id=np.arange(30), comment="note: 1:2"),
        "comments.txt": svmlight().replace(b"\n", b" # 9:9\r\n"),
        "dense.npz": saved(np.savez, X=X, y=y.astype(float)),
        "parts.npz": saved(np.savez_compressed, x_train=X.reshape(30, 2, 4), y_train=y[:, None]),
    }
    for name, content in whole.items():
        for data in ways(tmp_path, name, content, rng):
            assert (data.kind, plain(data.X)) == ("matrix", X.tolist())
            assert data.y.tolist() == y.astype(str).tolist()
    bare = {
        "sparse.mtx.gz": saved(scipy_io.mmwrite, sparse.coo_matrix(X)),
        "dense.mtx": saved(scipy_io.mmwrite, X),
        "fortran.npy": saved(np.save, np.asfortranarray(X)),
        **{
            f"{form}.npz": saved(sparse.save_npz, sparse.coo_matrix(X).asformat(form))
            for form in ("csr", "csc", "coo", "bsr", "dia")
        },
    }
    label_files = [
        write(tmp_path, "y.txt", saved(np.savetxt, y)),
        write(tmp_path, "y.csv", "label\n" + "".join(f"{v:+d}\r\n" for v in y) + "\n"),
        write(tmp_path, "y.npy", saved(np.save, y)),
    ]
    for k, (name, content) in enumerate(bare.items()):
        data = read_both(write(tmp_path, name, content), labels=label_files[k % 3])
        assert (plain(data.X), data.y.tolist()) == (X.tolist(), y.astype(str).tolist())


def test_several_files_are_one_set_of_rows(tmp_path):
    paths = [
        write(tmp_path, "a.csv", "size,kind,label\n1.5,7,1\n2,8,1\n"),
        write(tmp_path, "b.jsonl", '{"Label": -1.0, "kind": "x", "size": 3}\n{"size": 4}\n'),
        write(tmp_path, "c.tsv.xz", "LABEL\tSize\tKind\n+1\t?\t7.0\n"),
    ]
    data = read_both(paths)
    assert plain(data.X) == [[1.5, "7"], [2, "8"], [3, "x"], [4, None], [None, "7"]]
    assert data.y.tolist() == ["1", "1", "-1", None, "1"]
    assert data.where(3) == f"{paths[1]}, line 2"


def test_windows_1252(tmp_path):
    content = "label,text\nthé,un café à 2 €\nb,“plain”\n".encode("cp1252")
    with pytest.warns(DataWarning, match="Windows-1252; see --encoding"):
        assert read(write(tmp_path, "a.csv", content)).X == ["un café à 2 €", "“plain”"]


def test_a_json_array_need_not_be_strict():
    rows = [f'{{"id": {10**30}, "size": NaN, "job": "a\tb"}}', '{"id": 7, "size": 2, "job": "c"}']
    data = read(io.BytesIO("[\n{},\n\n{},\n]".format(*rows).encode()), label="job")
    assert (data.ids, plain(data.X)) == ([str(10**30), "7"], [[None], [2]])
    assert (data.y.tolist(), data.where(1)) == (["a\tb", "c"], "the input, line 4")


def test_a_field_of_several_megabytes(tmp_path):
    texts = ['a "long", long line\n' * 200_000 + "end", "short"]
    for name in ("plain.csv", "plain.tsv", "plain.jsonl", "indented.json"):
        path = write(tmp_path, name, SAVED[name]({"label": ["a", "b"], "text": texts}))
        assert texts == read(path).X


def test_a_table_is_ready_for_the_classifier(tmp_path):
    data = read(write(tmp_path, "a.csv", delimited(table(np.random.default_rng(0)))), ignore="note")
    model = JointDensityClassifier("infer").fit(data.X, data.y)
    assert model.sources_[0].columns == ["job", "zip", "member"]
    assert set(model.predict(data.X)) <= set(data.y)


@pytest.mark.parametrize(
    ("name", "kind", "n_rows", "n_classes", "width"),
    [
        ("20news-test.jsonl.gz", "text", 7532, 20, 1),
        ("tweeteval-emoji.jsonl.gz", "text", 100_000, 20, 1),
        ("rcv1-4class-small.tsv.gz", "text", 1989, 4, 1),
        ("r52-train.tsv.gz", "text", 6532, 52, 1),
        ("adult-test.csv.gz", "table", 16_281, 2, 14),
        ("mnist.npz", "matrix", 60_000, 10, 784),
        ("scop40.fasta.gz", "sequences", 11_206, 4159, 1),
        ("formats/ag_news_sample.fasttext.txt", "text", 10, 4, 1),
    ],
)
def test_real_files(name, kind, n_rows, n_classes, width):
    data = read(real_data(data_file, name))
    assert (data.kind, len(data), len(set(data.y))) == (kind, n_rows, n_classes)
    assert data.schema["width"] == width


def test_real_files_agree_with_other_readers():
    path = real_data(data_file, "formats/heart_scale")
    assert plain(read(path).X) == plain(load_svmlight_file(str(path))[0])
    for name in ("pores_1", "lund_a", "jgl009"):
        path = data_file(f"formats/{name}.mtx")
        assert plain(read(path).X) == plain(scipy_io.mmread(path))
    path = data_file("adult-test.csv.gz")
    assert plain(read(path).X) == plain(pd.read_csv(path).drop(columns="income"))
