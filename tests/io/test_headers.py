"""Titles, headers and first rows that could be mistaken for each other."""

import io

import pytest

from djcore._errors import DataWarning
from djcore.io import read

from ..files import plain

pytestmark = pytest.mark.filterwarnings("error::djcore.io.DataWarning")
PROSE = [f"a few words on the matter {k}" for k in range(12)]
LINES = "".join(f"{text}\n" for text in PROSE)
DOCUMENTS = "".join(f"{'pq'[k % 2]},{text}\n" for k, text in enumerate(PROSE))
NUMBERS = "".join(f"{30 + k * 7 % 23},{k}.5,{'pq'[k % 2]}\n" for k in range(12))
BINARY = NUMBERS.replace("p", "0").replace("q", "1")


def parse(content, **options):
    return read(io.BytesIO(content.encode()), **options)


@pytest.mark.parametrize(
    ("title", "table", "options"),
    [
        ("Reviews, March 2024", "label,text\n" + DOCUMENTS, {}),
        ("Review, March 2024", "label,text\n" + DOCUMENTS, {}),
        ("Reviews, March 2024", "mood,words\n" + DOCUMENTS, {}),
        ("Reviews, March 2024", "label,text\n" + DOCUMENTS, {"label": "label"}),
        ("Exported,2024-03-01\nBy,us", "label,text\n" + DOCUMENTS, {}),
        ("Reviews sent in by customers", "text\n" + LINES, {"format": "csv"}),
        ("Survey results, Berlin, March 2024", "age,w,label\n" + NUMBERS, {}),
    ],
)
def test_a_title_as_wide_as_the_table(title, table, options):
    clean = parse(table, **options)
    for like in (None, clean.schema):
        data = parse(f"{title}\n{table}", like=like, **options)
        assert (data.schema, len(data), plain(data.X)) == (clean.schema, 12, plain(clean.X))


def test_a_usual_name_in_an_early_row_is_still_data():
    assert len(parse("p,so good\nreview,comment\n" + DOCUMENTS)) == 14


@pytest.mark.parametrize("first", ["spam,WINNER", "question,how much"])
def test_a_first_row_that_may_be_a_rare_class(first):
    content, like = f"{first}\n{DOCUMENTS}", parse("label,text\n" + DOCUMENTS).schema
    with pytest.warns(DataWarning, match="line 1: .* names of the columns.*--no-header"):
        assert len(parse(content)) == 12
    with pytest.warns(DataWarning, match="line 1: .* row of data.*--header"):
        assert len(parse(content, like=like, format="csv")) == 13
    assert (len(parse(content, header=True)), len(parse(content, header=False))) == (12, 13)


def test_a_short_first_document_gets_a_prediction():
    like = parse("label,text\n" + DOCUMENTS).schema
    with pytest.warns(DataWarning, match="'Thanks' was taken as a row"):
        assert ["Thanks", *PROSE] == parse("Thanks\n" + LINES, like=like, format="csv").X


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("450.5,500.5,label", NUMBERS),
        ("450.5,500.5,kind", NUMBERS),
        ("2022,2023,bought", NUMBERS),
        ("0,1,2", BINARY),
        ("0,1,2", NUMBERS),
        ("0,1", DOCUMENTS),
    ],
)
def test_a_header_with_numbers(header, rows):
    data = parse(f"{header}\n{rows}")
    assert (data.schema["names"], len(data), len(set(data.y))) == (header.split(","), 12, 2)
    assert len(parse(f"{header}\n{rows}", like=data.schema, format="csv")) == 12


def test_numbers_that_are_data():
    with pytest.warns(DataWarning, match="taken as a row of data"):
        assert len(parse("33,4.5,rare\n" + NUMBERS)) == 13
    like = parse("0,1,2\n" + BINARY).schema
    for first in ("1,0,1", "1,5.5,0"):
        assert len(parse(f"{first}\n{BINARY}", like=like)) == 13


def test_names_on_one_side_alone():
    named = "age,w,label\n" + NUMBERS
    for training, new in [(named, NUMBERS), (NUMBERS, named), ("1 1:1 2:1\n", named)]:
        like = parse(training).schema
        with pytest.warns(DataWarning, match="by position, in the order 'age', 'w'"):
            assert plain(parse(new, like=like).X)[0] == [30, 0.5]
    assert len(parse("x1,x2,label\n" + NUMBERS, like=parse(NUMBERS).schema)) == 12


@pytest.mark.parametrize(("first", "last"), [("ny", "br"), ("01", "01")])
def test_a_label_at_either_end(first, last):
    rows = "".join(f"{first[k % 2]},{k}.5,{last[k // 6]}\n" for k in range(12))
    with pytest.warns(DataWarning, match="'z', but it could be 'bought'.*--label"):
        assert parse("bought,w,z\n" + rows).schema["label"] == "z"
    assert parse("bought,w,z\n" + rows, label="bought").y.tolist() == list(first * 6)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Text\ngood\nbad\n", ["good", "bad"]),
        ('review\n"good\nfilm"\nbad\n', ["good\nfilm", "bad"]),
        ("Review\nwell, yes\n", ["Review", "well, yes"]),
    ],
)
def test_one_column_on_a_pipe(content, expected):
    assert expected == parse(content, like=parse("label,text\n" + DOCUMENTS).schema).X


def test_soft_masked_dna():
    data = parse("read,label\nggtctcgttgAAGCATTCCTAGA,a\nACCATAGACGgattaaggtgtgc,b\n")
    assert (data.kind, data.X[0]) == ("sequences", "GGTCTCGTTGAAGCATTCCTAGA")
