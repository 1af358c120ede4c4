"""Which column is taken for what, and reading by a training file's schema."""

import contextlib
import io
import os
import sys

import numpy as np
import pytest

from djcore._errors import DataError, DataWarning
from djcore.io import _infer_schema, read, read_batches

from ..files import Pipe, delimited, plain, read_both, write

pytestmark = pytest.mark.filterwarnings("error::djcore.io.DataWarning")
TABLE = "age,code,label\n30,A1,yes\n41,07,no\n52,7,yes\n"
TEXT = "label,text\na,one two\nb,three\n"
PROSE = [f"a few words on the matter {k}" for k in range(12)]


def parse(content, **options):
    return read(io.BytesIO(content.encode()), **options)


def types(data):
    return dict(data.schema["columns"])


def test_spellings_of_one_class():
    same = ["1", "1.0", "+1", " 1 ", "1.", "1.000e+00"]
    others = ["01", "1.10", "1e5", "-1", "NA", "null", "?", "nan", "12345678901234567891"]
    data = parse(delimited({"label": [*same, *others, "TRUE", ""] * 2, "text": ["NA"] * 34}))
    assert data.y.tolist() == (["1"] * 6 + others + ["true", None]) * 2
    assert set(data.X) == {"NA"}
    assert parse("label;text\n1,0;a\n1;b\n").y.tolist() == ["1", "1"]
    assert parse("label,text\nno\xa0go,a\nno go,b\n").y.tolist() == ["no go"] * 2


def test_columns_by_their_content():
    columns = {
        "": list(range(12)),
        "user_id": [f"u{k}" for k in range(12)],
        "post": PROSE,
        "chinese": [f"今天天气很好我们去公园{k}" for k in range(12)],
        "city": ["New York City", "Rome"] * 6,
        "rooms": [1, 2, 3] * 4,
        "void": [None] * 12,
        "source": ["web"] * 12,
        "split": ["train", "test"] * 6,
        "label_text": ["no", "yes"] * 6,
        "Label": [0, 1] * 6,
    }
    data = parse(delimited(columns))
    assert types(data) == {"post": "text", "chinese": "text", "city": "category", "rooms": "number"}
    assert (data.ids[:2], data.text_columns) == (["0", "1"], ["post", "chinese"])
    for name in ("user_id", "void", "source", "split", "label_text", "Label"):
        assert f"'{name}'" in data.description
    flags = {
        "text": "CITY",
        "categories": ["rooms"],
        "ignore": ["post", 4, "source"],
        "id": "user_id",
    }
    data = parse(delimited(columns), **flags, split="test")
    assert types(data) == {"city": "text", "rooms": "category"}
    assert (data.ids[:2], data.where(0)) == (["u1", "u3"], "the input, line 3")


@pytest.mark.parametrize(
    ("header", "row", "label"),
    [
        ("a,b,c", "{k}.5,{k}.25,{two}", "c"),
        ("a,b,c", "{two},{k}.25,{k}.5", "a"),
        ("a,Target,c", "{k}.5,{two},{word}", "Target"),
        ("x,y,kind", "{k}.5,{k}.25,{word}", "kind"),
        ("0,1,2,kind", "{k}.5,{k}.25,{two},{word}", "kind"),
        ("", "{k}.5,{k}.25,{word}", "3"),
        ("", "{k}.5 {k}.25  {two}", "3"),
        ("a,b", "{k}.5,{k}.25", None),
    ],
)
def test_the_label_column(header, row, label):
    rows = [row.format(k=k, two=k % 2, word="pq"[k % 2]) for k in range(12)]
    data = parse("\n".join([header, *rows]))
    assert (data.schema["label"], len(data)) == (label, 12)


@pytest.mark.parametrize(
    ("content", "flag", "options", "expected"),
    [
        ('n,label\n"1,234",a\n5,b\n', "--decimal", {"decimal": "."}, [[1234], [5]]),
        ("n;label\n1.234;a\n5;b\n", "--decimal", {"decimal": ","}, [[1234], [5]]),
        ("n;label\n1,234;a\n5;b\n", "--decimal", {"decimal": ","}, [[1.234], [5]]),
        ("p,q\nr,s\n", "--no-header", {"header": False, "label": 2}, ["p", "r"]),
        ("0,1\n1,2\n0,3\n" * 3, "--label", {"label": 1}, [[1], [2], [3]] * 3),
        ('label,text\na,"x\nb,y\n', "--no-quotes", {"quotes": False}, ['"x', "y"]),
        ('label\ttext\na\t"x\nb\ty"\n', "--quotes", {"quotes": True}, ["x\nb\ty"]),
        ("Notes\n1.5,a\n2.5,b\n", "--skip-lines", {"skip_lines": 1}, [[1.5], [2.5]]),
        (
            "n,label\n1.5,a\n2.5,b\n3.5,a\n4.x,b\n",
            "--categories 'n'",
            {"categories": "n"},
            [["1.5"], ["2.5"], ["3.5"], ["4.x"]],
        ),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(content, flag, options, expected):
    with pytest.raises(DataError, match=flag):
        parse(content)
    assert plain(parse(content, **options).X) == expected


def test_one_clear_number_settles_the_decimal_mark():
    content = "n;m;label\n1.234;1 234,5;a\n\u22125;0,25;b\n"
    assert plain(parse(content).X) == [[1234, 1234.5], [-5, 0.25]]


def test_stray_quotes_and_tabs_stay_in_the_text():
    texts = ['"it opens here', 'and closes here"', '"both ends"', "a tab\tin it", *PROSE]
    assert texts == parse("".join(f"{'ab'[k % 2]}\t{t}\n" for k, t in enumerate(texts))).X


@pytest.mark.parametrize(
    ("content", "texts", "labels"),
    [
        ("spam,buy now\nham,see you\nspam,pills\nham,ok\n", "buy now|see you|pills|ok", "shsh"),
        ("pos\tgood film\nneg\tbad film\n", "good film|bad film", "pn"),
        ("v1,v2,,\nham,on my way,,\nspam,you won a prize,,\n", "on my way|you won a prize", "hs"),
        ("Made,today\nBy,us\n\nlabel,text,\na,x,\nb,y,\n", "x|y", "ab"),
        ("# notes\n# more, here\nid,label,text\n1,a,x\n2,b,y\n", "x|y", "ab"),
    ],
)
def test_a_handful_of_short_documents(content, texts, labels):
    data = parse(content)
    assert ("|".join(data.X), "".join(label[0] for label in data.y)) == (texts, labels)


def test_nested_json():
    data = parse('{"label": ["a"], "m": {"v": [1, 2.5]}, "text": ["so", "it", "is"]}\n')
    assert (list(data.X), plain(data.X)) == (["m.v.1", "m.v.2", "text"], [[1, 2.5, "so it is"]])
    assert data.y.tolist() == ["a"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('{"message": "ok", "data": [{"text": "a"}, {"text": "b"}]}', ["a", "b"]),
        ('{"id": [1, 2], "text": ["a", "b"]}', ["a", "b"]),
        ('{"text": "a", "replies": [{"text": "b"}, {"text": "c"}]}', ["a"]),
        ('{"body": "a", "links": [{"to": 1}, {"to": 2}]}', ["a"]),
        ('{"text": ["a", "b"], "tags": ["x", "y"]}', ["a b"]),
        ('{"text": ["a b", "c d"], "n": [1, 2]}\n{"text": ["e"], "n": [3]}', ["a b c d", "e"]),
    ],
)
def test_a_lone_object_is_one_row_or_all_of_them(content, texts):
    like, lines = parse(TEXT).schema, content.encode().splitlines(keepends=True)
    assert parse(content, like=like).X == read(Pipe(lines), like=like).X == texts


def test_a_lone_object_with_the_models_own_lists_is_one_row():
    like = parse('{"u": [1, 2], "v": [3, 4], "label": "a"}\n' * 2).schema
    assert plain(parse('{"u": [5, 6], "v": [7, 8]}', like=like).X) == [[5, 6, 7, 8]]
    with pytest.warns(DataWarning, match="read as one row"):
        assert parse('{"text": ["a b", "c d"]}', like=parse(TEXT).schema).X == ["a b c d"]


def test_rows_past_the_sample_are_held_to_its_types(tmp_path, monkeypatch):
    monkeypatch.setattr(_infer_schema, "_HEAD_ROWS", 4)
    path = write(tmp_path, "a.csv", "n,label\n" + "1,a\n2,b\n" * 3 + "x,a\n")
    for reader in (read, lambda path: list(read_batches(path, batch_size=2))):
        with pytest.raises(DataError, match="line 8: 'x' is no finite number"):
            reader(path)
    assert plain(read_both(path, categories="n").X)[-1] == ["x"]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("extra,CODE,Age\nz,7,1\nz,07,NA\n", None),
        ("Label;code;age\nno;7,0;1,0\nyes;07;\n", ["no", "yes"]),
        ("1,7\n?,07\n", None),
        ("1,7,no\n,07,yes\n", ["no", "yes"]),
        ('{"code": 7, "age": "1"}\n{"code": "07"}\n', None),
    ],
)
def test_tables_at_prediction(content, labels):
    unnamed = content[0].isdigit()
    with pytest.warns(DataWarning, match="by position") if unnamed else contextlib.nullcontext():
        data = parse(content, like=parse(TABLE).schema)
    assert (list(data.X), plain(data.X)) == (["age", "code"], [[1, "7"], [None, "07"]])
    assert labels == (None if data.y is None else data.y.tolist())


def test_what_prediction_cannot_do_without():
    like = parse(TABLE).schema
    for content, message in [
        ("age,label\n1,a\n", "lacks the column 'code'"),
        ("1,7,8,9\n2,7,8,9\n", "4 columns, and the training file had 3"),
        ("age,code\nold,7\n", "line 2: 'old' is no finite number"),
    ]:
        with pytest.raises(DataError, match=message):
            parse(content, like=like)
    with pytest.warns(DataWarning, match="no row has 'code'"):
        parse('{"age": 1}\n', like=like)
    with pytest.warns(DataWarning, match="line 3: rows of empty cells are skipped"):
        assert len(parse("age,code\n1,7\n,\n2,7\n", like=like)) == 2
    assert parse("key,age,code\n007,1,7\n", like=like, id="key").ids == ["007"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("well, yes\n\nno, never\n", ["well, yes", "", "no, never"]),
        ("nice, review\n", ["nice, review"]),
        ('> quoted\n"open\n1 2:3\n', ["> quoted", '"open', "1 2:3"]),
        ('text\n"a, b"\n""\nc\n', ["a, b", "", "c"]),
        ("id,Review\n1,good\n", ["good"]),
        ("x\tsome words\n", ["some words"]),
        ('{"text": "a"}\n{}\n', ["a", ""]),
    ],
)
def test_text_at_prediction(content, expected):
    assert expected == parse(content, like=parse(TEXT).schema).X


def test_svmlight_at_prediction():
    like = parse("+1 1:1 3:2\n-1 2:1\n").schema
    data = parse("1.0 2:5\n2:1 1:7 100000000000:1\n-1\n", like=like)
    assert plain(data.X) == [[0, 5, 0], [7, 1, 0], [0, 0, 0]]
    assert data.y.tolist() == ["1", None, "-1"]
    assert plain(parse("1 2:5\n", like=parse("1 0:1 3:1\n").schema).X) == [[0, 0, 5, 0]]
    assert plain(parse("x1,x2,x3\n0,5,0\n", like=like).X) == [[0, 5, 0]]
    with pytest.raises(DataError, match=r"line 2: .*--index-base 0"):
        parse("1 1:1\n1 0:1\n", like=like)
    assert plain(parse("1 0:1\n", like=like, index_base=0).X) == [[1, 0, 0]]


def test_the_parts_of_an_npz_file(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, train_x=np.eye(2), train_y=[1, 2], test_x=np.ones((1, 2)), test_y=[3])
    data = read(path)
    assert data.y.tolist() == read(path, like=data.schema, split="train").y.tolist() == ["1", "2"]
    assert read(path, like=data.schema).y.tolist() == read(path, split="test").y.tolist() == ["3"]


@pytest.mark.parametrize(
    ("training", "opening", "row"),
    [
        (TEXT, b"", b"some words\n"),
        (TEXT, b"", b"a\tsome words\n"),
        (TEXT, b"", b"__label__a some words\n"),
        (TEXT, b"", b'{"text": "some words"}\n'),
        (TEXT, b"label,text\n", b'a,"some\nwords"\n'),
        (TABLE, b"code,age\n", b"7,1\n"),
        (TABLE, b"A title\n", b"code,age\n7,1\n"),
        ("1 1:1 2:1\n", b"", b"1 2:1\n"),
    ],
)
def test_a_row_on_a_pipe_does_not_wait_for_the_next(training, opening, row):
    pipe = Pipe([opening, row, row[-4:] if b"age" in row else row])
    batches = read_batches(pipe, like=parse(training).schema)
    assert (len(next(batches)), len(pipe.pieces)) == (1, 1)
    assert [len(batch) for batch in batches] == [1]


@pytest.mark.skipif(sys.platform == "win32", reason="select() takes no pipes")
def test_standard_input(monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        os.write(writing, b"one\ntw")
        batches = read_batches("-", like=parse(TEXT).schema)
        assert next(batches).X == ["one"]
        os.write(writing, b"o\n")
        os.close(writing)
        assert [(b.X, b.where(0)) for b in batches] == [(["two"], "standard input, line 2")]
