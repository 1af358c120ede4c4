"""Workbooks, ARFF and Parquet, which state their cells' types."""

import datetime
import io
import json
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.io import arff

from djcore.io import DataError, DataWarning, read

from ..files import delimited, plain, read_both, table, write
from ..helpers import python

pytestmark = pytest.mark.filterwarnings("error::djcore.io.DataWarning")
COLUMNS = table(np.random.default_rng(0), 20)
CLEAN = read(io.BytesIO(delimited(COLUMNS).encode()))
ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]


def workbook(change=None, **sheets):
    pytest.importorskip("python_calamine")
    book, out = pytest.importorskip("openpyxl").Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book.worksheets[-1])
    book.save(out)
    return out.getvalue()


def test_a_workbook_gives_the_rows_of_its_csv_file(tmp_path):
    rows = [["Our members"], [], *([None, *row] for row in ROWS)]
    for row in rows[3:]:
        row[6] = row[6] and datetime.date.fromisoformat(row[6])
    data = read(write(tmp_path, "a.xlsx.gz", workbook(members=rows)))
    assert (plain(data.X), data.y.tolist()) == (plain(CLEAN.X), CLEAN.y.tolist())
    assert data.where(19).endswith("row 23") and "(excel)" in data.description


def test_typed_and_merged_cells():
    noon, long = datetime.datetime(2024, 2, 1, 12), datetime.timedelta(hours=30, minutes=30)
    rows = [["label", "at", "time", "took", "share"], ["a", noon, datetime.time(6, 30), long, 0.25]]
    rows += [[None, *rows[1][1:4], "#DIV/0!"], ["b", *rows[1][1:4], 1e-7]]
    data = read(io.BytesIO(workbook(lambda sheet: sheet.merge_cells("A2:A3"), only=rows)))
    assert data.y.tolist() == ["a", "a", "b"]
    assert plain(data.X) == [[noon, 6.5, 30.5, share] for share in (0.25, None, 1e-7)]


def test_which_sheet_is_read():
    content = workbook(cover=[["Sent on Monday"]], members=ROWS, Test=ROWS[:4])
    with pytest.warns(DataWarning, match="the sheet is 'members', of 'cover', .*--sheet"):
        data = read(io.BytesIO(content))
    assert len(data) == 20 and len(read(io.BytesIO(content), like=data.schema)) == 3
    assert len(read(io.BytesIO(content), like=data.schema, sheet=2)) == 20
    with pytest.raises(DataError, match="--sheet names 'x', but it has 'cover', 'members'"):
        read(io.BytesIO(content), sheet="x")


def rezipped(content, change, **more):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w") as new:
        members = {name: change(old.read(name)) for name in old.namelist()}
        for name, member in (members | {f"xl/{k}.xml": v for k, v in more.items()}).items():
            new.writestr(name, member)
    return out.getvalue()


def test_bad_workbooks(monkeypatch):
    for content, message in [
        (workbook(empty=[]), "it has no rows"),
        (workbook(a=ROWS)[:-40], "cut off or damaged"),
        (rezipped(workbook(a=ROWS), lambda member: member[:99]), "the workbook is damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "damaged or has a password"),
    ]:
        with pytest.raises(DataError, match=message):
            read(io.BytesIO(content))
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(DataError, match=r"djcore\[excel\]"):
        read(io.BytesIO(content))


ARFF = """% A comment.
@RELATION 'our members'

@ATTRIBUTE 'net weight' REAL
@attribute\tzone {10,20, 30}
@attribute seen date "yyyy-MM-dd"
@attribute colour { 'dark red', blue }
@attribute play {yes,no}
@DATA
1.5,10,2024-01-31,'dark red',yes
% Another.
?, 30, 2024-02-01, blue, no

-2e3,?,?,?,yes
"""


def test_arff_as_scipy_reads_it(tmp_path):
    data = read_both(write(tmp_path, "a", ARFF.replace("\n", "\r\n")))
    types = {"net weight": "number", "zone": "category", "seen": "date", "colour": "category"}
    assert dict(data.schema["columns"]) == types and data.where(2).endswith("line 14")
    assert data.X.colour[0] == "dark red" and data.X.seen[1] == pd.Timestamp(2024, 2, 1)
    tidy = (
        ARFF.replace(", ", ",").replace("{ ", "{").replace(" }", "}").replace("'dark red'", "red")
    )
    expected, _ = arff.loadarff(io.StringIO(tidy))
    np.testing.assert_array_equal(data.X["net weight"], expected["net weight"])
    assert data.y.tolist() == expected["play"].astype(str).tolist()


def test_arff_with_text_sparse_rows_and_quoted_values():
    top = "@relation r\n@attribute text string\n@attribute class {'a, b','it\\'s',é}\n@data\n"
    data = read(io.BytesIO((top + "'one\\ntwo','a, b'\n\"50%\",'it\\'s'\nx,é\n{0 y}\n").encode()))
    assert (data.X, data.y.tolist()) == (
        ["one\ntwo", "50%", "x", "y"],
        ["a, b", "it's", "é", "a, b"],
    )
    top = "@relation r\n@attribute a real\n@attribute b real\n@attribute c {n,y}\n@data\n"
    data = read(io.BytesIO((top + "{0 1.5, 2 y}\n{1 2}\n{}\n").encode()))
    assert (plain(data.X), data.y.tolist()) == ([[1.5, 0], [0, 2], [0, 0]], ["y", "n", "n"])


@pytest.mark.parametrize(
    "row",
    ["? 30\t2024-02-01 blue no", "?,30,2024-02-01,blue,no,", "?,30,2024-02-01,blue,no % It's so."],
)
def test_arff_rows_as_weka_takes_them(row):
    data = read(io.BytesIO(ARFF.replace("?, 30, 2024-02-01, blue, no", row).encode()))
    assert (data.X.zone[1], data.X.colour[1], data.y[1]) == ("30", "blue", "no")


def test_arff_dates_in_their_declared_order():
    content = ARFF.replace("yyyy-MM-dd", "dd/MM/yyyy").replace("2024-01-31", "01/03/2024")
    data = read(io.BytesIO(content.replace("2024-02-01", "02/04/2024").encode()))
    assert data.X.seen[:2].dt.month.tolist() == [3, 4]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("blue, no", "green, no", "line 12: a value is not among"),
        ("blue, no", "blue", "line 12: the row does not have 5 values"),
        ("blue, no", "blue, no, {2}", "line 12: rows with weights"),
        ("1.5,", "heavy,", "line 10: 'heavy' is no finite number"),
        ("REAL", "relational", "line 4: expected @data, or an @attribute"),
        ("play", "zone", "line 8: two attributes are named 'zone'"),
        ("@DATA", "", "line 10: expected @data"),
    ],
)
def test_bad_arff(old, new, message):
    with pytest.raises(DataError, match=message):
        read(io.BytesIO(ARFF.replace(old, new).encode()))


@pytest.fixture
def arrow():
    pytest.importorskip("pyarrow.parquet")
    return pytest.importorskip("pyarrow")


def test_types_in_parquet(arrow, tmp_path):
    vectors = np.arange(24, dtype=np.float32).reshape(6, 2, 2)
    columns = {
        "zone": arrow.array(["10", "20"] * 3).dictionary_encode(),
        "v": arrow.FixedShapeTensorArray.from_numpy_ndarray(vectors),
        "label": [0, 1, -1] * 2,
    }
    features = {"label": {"names": ["ham", "spam"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    arrow.parquet.write_table(arrow.table(columns, metadata=metadata), tmp_path / "a")
    data = read_both(tmp_path / "a")
    assert data.X.zone.tolist() == ["10", "20"] * 3 and data.y.tolist() == ["ham", "spam", None] * 2
    np.testing.assert_array_equal(data.X.iloc[:, 1:], vectors.reshape(6, 4))
    frame = pd.DataFrame({"zone": pd.Categorical([10, 20] * 3), "n": [1.5] * 6, "y": [0, 1] * 3})
    frame.to_parquet(tmp_path / "b")
    assert read(tmp_path / "b").X.zone.tolist() == ["10", "20"] * 3


@pytest.mark.parametrize("keys", [[], ["label"], ["member", "label"], ["job", "zip"]])
def test_a_folder_of_parquet(keys, arrow, tmp_path):
    columns = COLUMNS | {"id": list(range(20))}
    arrow.parquet.write_to_dataset(
        arrow.table(columns), tmp_path, keys, max_rows_per_file=8, row_group_size=8
    )
    for name in (
        "_SUCCESS",
        "_metadata",
        ".part-0.crc",
        "_temporary/0/part-0.parquet",
        "part-9.parquet",
    ):
        write(tmp_path, name, "")
    data = read_both(tmp_path)
    order = np.argsort(list(map(int, data.ids)))
    assert plain(data.X[list(CLEAN.X)].iloc[order]) == plain(CLEAN.X)
    assert data.y[order].tolist() == CLEAN.y.tolist()


def test_a_partitioned_folder_of_csv(tmp_path):
    for name in ("a%2Fb", "c"):
        write(tmp_path, f"label={name}/data_0.csv", "n,x\n1,2.5\n3,4.5\n")
    data = read(tmp_path)
    assert (data.y.tolist(), data.X.x.tolist()) == (["a/b", "a/b", "c", "c"], [2.5, 4.5] * 2)


def test_dates_in_a_dictionary_are_dates(arrow, tmp_path):
    days = arrow.array([f"2024-01-{k + 1:02}" for k in range(20)]).dictionary_encode()
    arrow.parquet.write_table(arrow.table(COLUMNS | {"day": days}), tmp_path / "a")
    assert read(tmp_path / "a").X.day.dt.day.tolist() == list(range(1, 21))


def test_the_splits_of_a_folder(arrow, tmp_path):
    write(tmp_path, "README.md", "About.")
    for name, rows in {
        "train-00000-of-00001": slice(15),
        "test-00000-of-00001": slice(15, 20),
    }.items():
        (tmp_path / "data").mkdir(exist_ok=True)
        arrow.parquet.write_table(arrow.table(COLUMNS)[rows], tmp_path / f"data/{name}.parquet")
    assert read(tmp_path, split="train").y.tolist() == CLEAN.y[:15].tolist()
    write(tmp_path, "data/words.txt", "Some.")
    with pytest.raises(DataError, match=r"parts of a table, but also 'data/words\.txt'"):
        read(tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_the_limits_under_a_memory_cap(arrow, tmp_path):
    small = workbook(a=ROWS)
    swollen = bytearray(small)
    at = swollen.rindex(b"PK\1\2") + 24  # The size that the archive's index gives a member.
    swollen[at : at + 4] = (4_000_000_000).to_bytes(4, "little")
    row = b"<row>" + b'<c t="s"><v>0</v></c>' * 300 + b"</row>"
    repeated = rezipped(
        small,
        lambda member: member.replace(b"</sheetData>", row * 500 + b"</sheetData>"),
        sharedStrings=f"<sst><si><t>{'a' * 30_000}</t></si>{'<si><t>b</t></si>' * 200}</sst>",
    )
    wide = "@relation r\n" + "".join(f"@attribute a{k} real\n" for k in range(5000)) + "@data\n"
    files = {
        "packed.xlsx": (bytes(swollen), "--max-expansion"),
        "far.xlsx": (workbook(lambda s: s.cell(1_048_576, 16_384, 1), a=ROWS), "Delete any stray"),
        "repeated.xlsx": (repeated, "its cells would take over"),
        "sparse.arff": (wide + "{}\n" * 10**6, "--max-expansion"),
        "line.arff": (wide + "1" * (65 << 20), "--max-record-size"),
    }
    paths = [str(write(tmp_path, name, content)) for name, (content, _) in files.items()]
    (folder := tmp_path / "parts").mkdir()
    zeros = arrow.table({"x": arrow.nulls(1 << 22, "int8")})
    with arrow.parquet.ParquetWriter(folder / "0.parquet", zeros.schema) as writer:
        for _ in range(33):
            writer.write_table(zeros)
    result = python(f"""
        import resource, pandas, pyarrow.parquet
        from djcore.io import DataError, read
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (500 << 20),) * 2)
        for path in {[*paths, str(folder)]!r}:
            try:
                print(read(path))
            except DataError as error:
                print(error)
    """)
    assert result.returncode == 0, result.stderr
    causes = [cause for _, cause in files.values()] + ["--max-expansion"]
    for line, cause in zip(result.stdout.splitlines(), causes, strict=True):
        assert cause in line
