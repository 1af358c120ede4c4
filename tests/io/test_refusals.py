"""Bad files get one clear line, and files past a limit are refused before they cost much."""

import contextlib
import gzip
import io
import json
import sys
import warnings
import zipfile

import numpy as np
import pytest
from scipy import io as scipy_io
from scipy import sparse

from djcore._errors import DataError, DataWarning
from djcore.io import _chunks, _streams, read

from ..files import PACKERS, delimited, json_lines, table, write
from ..helpers import python
from .test_formats import parquet, saved

N_TRIALS = 30
MTX = "%%MatrixMarket matrix coordinate real general\n"
ROWS = b"label,text\n" + b"".join(b"a,text %d\n" % k for k in range(999))


def claiming(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, header)


def zipped(name, content):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr(name, content)
    return out.getvalue()


def csr(shape, indices=(0,), indptr=(0, 1)):
    arrays = {"data": [1.0], "indices": indices, "indptr": indptr}
    return saved(np.savez, format="csr", shape=shape, **arrays)


BAD = [
    ("a.csv", "", ": the file is empty"),
    ("a.csv.gz", "\n \n", ": the file is empty"),
    ("a.csv", "label,text\n", ": it has no rows"),
    ("a.csv", "n,m,label\n1,2,a\n3,4", ", line 3: the row has 2 cells, not 3"),
    ("a.csv", "label,text\na,b\nc,d,e\n", ", line 3: the row has 3 cells, not 2"),
    ("a.csv", 'label,text\na,"b\nc"\nd,"e', ", line 4: a quote is never closed"),
    ("a.csv", 'label,text\na,"b\nc,d "e" f\n', ", line 2: a quoted cell goes on"),
    ("a.csv", "n,label\n1,a\ninf,b\n", ", line 3: 'inf' is no finite number"),
    ("a.csv", "d,label\n2024-01-31,a\n2024-02-31,b\n", ", line 3: '2024-02-31' is no date"),
    ("a.csv", "label,text\na,привет\n".encode("cp1251"), ", line 2: this is not UTF-8.*--encoding"),
    ("a.csv", "label,text\na,é".encode()[:-1], ", line 2: the file is cut off"),
    *(
        ("a", pack(ROWS)[:-20], ": the compressed file is cut off")
        for pack in [*PACKERS.values()][1:]
    ),
    ("a.jsonl", '{"text": "a"}\n{"text": "b', ", line 2: .*cut off"),
    ("a.jsonl", '{"text": "a"}\n7\n', ", line 2: expected an object"),
    ("a.json", '[\n{"text": "a"},\n', ", line 2: the array never ends"),
    ("a.svm", "1 1:1\n1 1:1 2:", ", line 2: .*not '2:'.*cut off"),
    ("a.svm", "1 1:1\n1 -1:1\n", ", line 2: .*not '-1:1'"),
    ("a.svm", "1 1:1\n1 1:x\n", ", line 2: .*not '1:x'"),
    ("a.svm", "1 1:1\n1 2:1 2:3\n1 1:1\n", ", line 2: an index comes twice"),
    ("a.fasta", ">a x\nACGT\n>b y\n", ", line 3: 'b y' has no sequence"),
    ("a.fasta", ">a x\nAC>GT\n", ", line 2: a sequence cannot hold '>'"),
    ("a.mtx", MTX + "2 2 2\n1 1 1\n", ": the file is cut off"),
    ("a.mtx", MTX + "2 2 1\n1 1 1,5\n", ", line 3: '1 1 1,5' is no entry"),
    ("a.mtx", MTX + "2 2 1\n3 1 1\n", ": .*Line 3"),
    ("a.npz", saved(np.savez, X=np.eye(9))[:-30], ": the file is cut off or damaged"),
    ("a.npz", saved(np.savez, X=np.eye(3), y=[1, 2]), ": it has 3 rows, but 2 labels"),
    ("a.npz", saved(np.savez, X=np.array([{}])), ": it holds Python objects"),
    ("a.npz", saved(np.savez, p=[1], q=[2]), ": it is not clear which of 'p', 'q'"),
    ("a.npz", csr([1, 2], indices=[5]), ": the file is cut off or damaged"),
    ("a.npy", claiming((1000, 1000)), ": the file is cut off"),
    ("a.npy", saved(np.save, [[1], [np.inf]]), ", row 2: it holds infinity"),
    ("a.xlsx", zipped("sheet.xml", "<a/>"), ": .*save it as CSV"),
    ("a.pkl", b"\x80\x04K\x01.", ": this is a pickle"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=range(len(BAD)))
def test_bad_files(name, content, message, tmp_path):
    with pytest.raises(DataError, match=name + message):
        read(write(tmp_path, name, content))


def test_bad_requests(tmp_path):
    path = write(tmp_path, "a.csv", "label,text\na,b\n")
    for options, message in [
        ({"label": "kind"}, "--label names 'kind', but the columns are 'label', 'text'"),
        ({"labels": write(tmp_path, "y", "a\nb\n")}, "it has 2 labels, but the data has 1 row"),
        ({"labels": tmp_path / "none"}, "none: No such file"),
        ({"split": "test"}, "--split needs a column"),
        ({"format": "xls"}, "--format must be one of"),
        ({"encoding": "zip"}, "--encoding 'zip'"),
        ({"max_record_size": "lots"}, "--max-record-size must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(path, **options)
    with pytest.raises(TypeError, match="binary mode"):
        read(io.StringIO("a,b\n"))


def test_parquet_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(DataError, match=r"djcore\[parquet\]"):
        read(write(tmp_path, "a.parquet", b"PAR1\x15"))


def test_control_characters_do_not_reach_the_terminal(tmp_path):
    path = write(tmp_path, "a\u202e.csv", '"\x1b[2J\nn",label\n1,a\n')
    with pytest.raises(DataError) as caught:
        read(path, label="\x9b")
    data = read(path)
    for text in (str(caught.value), data.where(0), *data.description.split("\n")):
        assert text.isprintable()
    assert r"\x1b[2J\nn" in data.description


def test_mostly_unique_labels_get_a_warning():
    content = "".join(f"__label__{k} some text\n" for k in range(20))
    with pytest.warns(DataWarning, match="most labels are unique"):
        read(io.BytesIO(content.encode()))


@pytest.mark.parametrize(
    ("content", "option", "enough", "line"),
    [
        ("label,text\na," + "é" * 50 + "\n", "max_record_size", 102, 2),
        ('label,text\na,"' + "words\n" * 20 + '"\n', "max_record_size", 124, 2),
        (">a x\nA\n>b y\n" + "ACGT\n" * 20, "max_record_size", 80, 3),
        ('{"text": "[[[[", "a": {"b": [[1]]}}\n', "max_depth", 4, 1),
        ("label,text\na,x\nb,x\na,x\nc,x\n", "max_classes", 3, 5),
        ("1 1:1\n1 100:1\n", "max_memory", 1600, 2),
    ],
)
def test_each_limit_is_exact_and_its_flag_lifts_it(content, option, enough, line):
    assert len(read(io.BytesIO(content.encode()), **{option: enough}))
    flag = option.replace("max_memory", "memory").replace("_", "-")
    with pytest.raises(DataError, match=f"line {line}: .*--{flag} lifts"):
        read(io.BytesIO(content.encode()), **{option: enough - 1})


@pytest.mark.parametrize("name", ["a.txt.gz", "a.txt.bz2", "a.txt.xz", "a.npz", "a.parquet"])
def test_the_limit_on_unpacking(name, tmp_path, monkeypatch):
    monkeypatch.setattr(_chunks, "FREE_EXPANSION", 100_000)
    monkeypatch.setattr(_streams, "FREE_EXPANSION", 100_000)
    content = ("a" * 999 + "\n") * 400
    if name == "a.npz":
        content = saved(np.savez_compressed, X=np.zeros((400, 999)))
    elif name == "a.parquet":
        content = parquet({"text": ["a" * 9999] * 400}, row_group_size=400)
    with pytest.raises(DataError, match="--max-expansion lifts"):
        read(write(tmp_path, name, content))
    assert len(read(tmp_path / name, max_expansion=100_000)) == 400


def test_a_cell_of_many_blocks_is_measured_once_and_exactly(monkeypatch):
    measured, record = [], 'a,"' + "é line\n" * 500 + '"'
    monkeypatch.setattr("djcore.io._streams.BLOCK", 64)
    monkeypatch.setattr(
        "djcore.io._records.utf8_size", lambda line: measured.append(line) or len(line.encode())
    )
    content, size = f"label,text\n{record}\n{record}\n".encode(), len(record.encode())
    assert len(read(io.BytesIO(content), max_record_size=size)) == 2 and len(measured) == 2 * 501
    with pytest.raises(DataError, match="line 2: the record is over"):
        read(io.BytesIO(content), max_record_size=size - 1)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_the_default_limits_under_a_memory_cap(tmp_path):
    def swollen(start, repeated, n_mib):
        return gzip.compress(start) + gzip.compress(repeated * (2**20 // len(repeated))) * n_mib

    files = {
        "line.txt": (swollen(b"", b"a", 900), "--max-record-size"),
        "quote.csv": (swollen(b'label,text\na,"', b"a" * 1023 + b"\n", 900), "--max-record-size"),
        "bomb.csv": (swollen(b"label,text\n", b"a,b\n", 3000), "--max-expansion"),
        "deep.jsonl": ('{"a":' * 65 + "1" + "}" * 65, "--max-depth"),
        "deeper.jsonl": ('{"a":' + "[" * 10**6, "--max-depth"),
        "classes.txt": ("".join(f"__label__c{k} a\n" for k in range(100_001)), "--max-classes"),
        "index.svm": ("1 100000000000:1\n", "--memory"),
        "long.svm": ("1 " + "9" * 400 + ":1\n", "--memory"),
        "tall.mtx": (MTX + "100000000000 2 1\n1 1 1\n", "--memory"),
        "full.mtx": (MTX + "9 9 100000000000\n1 1 1\n", "--memory"),
        "dense.mtx": (MTX.replace("coordinate", "array") + "900000 900000\n1\n", "--memory"),
        "dense.npz": (zipped("X.npy", claiming((10**6, 10**6))), "--memory"),
        "sparse.npz": (csr([1, 10**11]), "--memory"),
    }
    paths = [str(write(tmp_path, name, content)) for name, (content, _) in files.items()]
    result = python(f"""
        import json, resource
        from djcore.io import DataError, read
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (800 << 20),) * 2)
        for path in {paths!r}:
            try:
                print(json.dumps(repr(read(path))))
            except DataError as error:
                print(json.dumps(str(error)))
    """)
    assert result.returncode == 0, result.stderr
    for line, (name, (_, flag)) in zip(result.stdout.splitlines(), files.items(), strict=True):
        assert name in json.loads(line) and flag + " lifts" in line


def test_damage_never_gives_another_exception():
    rng = np.random.default_rng(0)
    columns, X = table(rng, 6), sparse.random(5, 4, 0.5, "csr", random_state=0)
    originals = [
        delimited(columns).encode(),
        delimited(columns, delimiter="\t", header=False).encode("utf-16"),
        json_lines(columns).encode(),
        gzip.compress(b"__label__a some text\n__label__b more\n"),
        b"1 qid:1 1:0.5 3:2\n-1 2:1 # note\n",
        b">a x\nACGT\nAC\n>b y\nGG\n",
        saved(scipy_io.mmwrite, X),
        saved(sparse.save_npz, X, compressed=False),
        saved(np.save, X.toarray()),
    ]
    n_read = 0
    for original in originals:
        like = read(io.BytesIO(original), label=False).schema
        for trial in range(N_TRIALS):
            content = bytearray(
                original[: rng.integers(len(original))] if trial % 5 == 0 else original
            )
            for at in rng.integers(len(original), size=2):
                content[at : at + rng.integers(2)] = bytes(
                    [rng.choice(list(b'\0\n\r\t",;:9-e{\xff'))]
                )
            with contextlib.suppress(DataError), warnings.catch_warnings():
                warnings.simplefilter("ignore", DataWarning)
                data = read(io.BytesIO(content), like=like if trial % 2 else None)
                assert len(data) == (len(data.X) if data.kind != "matrix" else data.X.shape[0])
                n_read += 1
    assert n_read > N_TRIALS
