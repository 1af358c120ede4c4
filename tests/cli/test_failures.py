"""Bad input, awkward text, and what may happen to a running command."""

import csv
import functools
import os
import select
import signal
import subprocess
import sys

import numpy as np
import pytest

from djcore.cli._output import csv_cell, write_csv

from ..commands import documents, folder, predicted, run, sequences  # noqa: F401
from ..helpers import ROOT

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")


@pytest.fixture
def model(tmp_path):
    documents().to_csv("a.csv", index=False)
    run("train", "a.csv", "-o", "m", "--fast")
    return tmp_path / "m"


def start(*arguments, **options):
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    env.pop("PYTHONUNBUFFERED", None)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
    return subprocess.Popen([sys.executable, "-m", "djcore", *arguments], env=env, **pipes)


@posix
@pytest.mark.parametrize("form", ["{}\n", '{{"text": "{}"}}\n'])
def test_predict_answers_each_line_before_it_gets_the_next(model, form):
    with start("predict", model, bufsize=0) as process:

        def answer():
            assert select.select([process.stdout], [], [], 60)[0]
            return process.stdout.readline().decode().strip()

        for number, label in enumerate(["red", "blue", "green"]):
            process.stdin.write(form.format(f"{label}1 {label}2").encode())
            assert number or answer() == "label"
            assert answer() == label
        assert process.communicate() == (b"", b"") and process.returncode == 0


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("train none.csv -o m", 1, "none.csv: No such file"),
        ("train none.csv -o no/m", 1, "no/m: cannot be written"),
        ("train a.csv -o .", 1, "cannot be written"),
        ("train a.csv -o ./a.csv", 2, "is an input"),
        ("train a.csv", 2, "--output"),
        ("train empty -o m", 1, "empty: the file is empty"),
        ("train two.txt -o m --alpha 1", 1, "two.txt: it has several labels a row"),
        ("train one.txt -o m", 1, "one.txt: Training needs at least two classes"),
        ("train huge.svm -o m", 1, "--memory"),
        ("train minus.svm -o m --sources multinomial", 1, "minus.svm, line 3: "),
        ("train a.csv -o m --fast --time 3", 2, "pass one"),
        ("train a.csv -o m -C -1", 1, "C must be"),
        ("train a.csv -o m --set colour=1", 1, "no setting 'colour'"),
        ("train a.csv -o m --class-weight pink=2", 1, "'pink'"),
        ("train a.csv -o m --model hmm", 1, "for sequences"),
        ("train minus.svm -o m --ngrams 2", 1, "column of text"),
        ("train a.csv -o m --degree 2", 2, "needs --fisher"),
        ("train minus.svm -o m --model loglinear --components 3", 1, "no --components"),
        ("train a.csv -o m --fisher rbf --degree 2", 1, "no --degree"),
        ("train a.fa -o m --model hmm --kmers 2", 1, "no --kmers"),
        ("train a.fa -o m --kmers 2 --alphabet dna", 1, "no --alphabet"),
        ("train minus.svm -o m --sources text", 1, "column of text"),
        ("train a.csv -o m --model mixture --time 3", 2, "not tuned"),
        ("predict cut a.csv", 1, "cut"),
        ("predict a.csv m", 1, "a.csv"),
        ("evaluate m plain.txt", 1, "no row has a label"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_the_model(model, command, status, cause):
    files = {
        "empty": b"",
        "two.txt": b"__label__a x\n__label__a __label__b y\n",
        "one.txt": b"__label__a xx\n__label__a yy\n",
        "huge.svm": b"1 100000000000:1\n2 1:1\n",
        "minus.svm": b"1 1:1\n2 2:1\n1 1:-1\n",
        "a.fa": b">1 a\nACGT\n>2 b\nGGCA\n",
        "plain.txt": b"some words\n",
        "cut": (before := model.read_bytes())[:-30],
    }
    for name, content in files.items():
        model.with_name(name).write_bytes(content)
    result = run(*command.split(), *["-q"] * command.startswith("train"), status=status)
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ") and cause in line
    assert not result.stdout and model.read_bytes() == before


def test_a_bad_sequence_is_named_by_its_line():
    sequences("a.fa", "aligned")
    run("train", "a.fa", "-o", "m", "--fast")
    good = f">a\n{'A' * 60}\n"
    for bad, cause in (("ACGT", "4 letters"), ("A" * 59 + "E", "'E' at position 59")):
        rows = good * 3 + f">b\n{bad}\n"
        message = run("predict", "m", "--batch-size", 2, input=rows, status=1).stderr
        assert "line 7: the sequence has " + cause in message


def test_formulas_are_neutralised_and_numbers_are_not():
    for text in ("=1+1", "@x", "+A1", "-1+1", " =1", "\t=1", "-cmd|x", "\uff1d1"):
        assert csv_cell(text)[0] == "'"
    for text in ("-1", "+2.5", "-1e-3", "<=50K", "-", "a=b", "caf\xe9", "a\u200cb"):
        assert csv_cell(text) == text


def test_no_formula_appears_when_cells_are_split_at_semicolons(capsys):
    rng = np.random.default_rng(0)
    rows = [
        [csv_cell("".join(rng.choice(list('a;=@", \t'), rng.integers(6)))) for _ in range(width)]
        for width in rng.integers(1, 4, 3000)
    ]
    write_csv([["a;=2+2", "a;=2+2", "a;b"], *rows])
    first, *lines = capsys.readouterr().out.splitlines()
    assert first == '"a;=2+2","a;\'=2+2","a;b"'
    for row, line in zip(rows, lines, strict=True):
        cells, split = (next(csv.reader([line], delimiter=mark)) for mark in ",;")
        assert [cells[0], *(cell.replace(";'", ";") for cell in cells[1:])] == row
        assert not any(cell.lstrip().startswith(("=", "@")) for cell in split)


def test_users_text_stays_text():
    rows = documents().assign(id=[f"@{k}\x1b[2J" for k in range(90)])
    rows["label"] = np.resize(["=1+1", "\x1b]0;x\x07", "a\u202eb\x9b,\nc"], 90)
    rows.to_csv(name := "a.csv", index=False)
    results = [run("train", name, "-o", "m", "--fast"), run("topics", "m")]
    results += [run(command, "m", name) for command in ("evaluate", "explain", "predict")]
    results += [run("predict", "m", name, "--proba"), run("fisher", "m", name, "-o", "f")]
    assert all((r.stdout + r.stderr).replace("\n", "").isprintable() for r in results)
    found = predicted("m", name)
    assert len(found) == 90 and found.iloc[0].tolist() == ["'@0\\x1b[2J", "'=1+1"]


def test_warnings_are_plain_lines(tmp_path):
    text = documents().to_csv(index=False) + "red,caf\xe9\n"
    (tmp_path / "a.csv").write_bytes(text.encode("cp1252"))
    (line,) = run("train", "a.csv", "-o", "m", "--fast", "-q").stderr.splitlines()
    assert line.startswith("Warning: a.csv is not UTF-8")


@posix
@pytest.mark.parametrize("ending", ["closed pipe", "interrupt"])
@pytest.mark.slow
def test_rows_stream_until(model, ending):
    # A background job, as a test worker is, hands down a Ctrl-C that is ignored.
    usual = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with start("predict", "m", preexec_fn=usual) as process:
        process.stdin.write(b"red1 red2\n")
        process.stdin.flush()
        assert [process.stdout.readline() for _ in range(2)] == [b"label\n", b"red\n"]
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (130, b"Interrupted.\n")
        else:
            process.stdout.close()
            process.stdin.write(b"blue1\n")
            process.stdin.close()
            assert (process.wait(60), process.stderr.read()) == (141, b"")


@posix
@pytest.mark.slow
def test_a_full_disk(model):
    with open("/dev/full", "wb") as full, start("predict", "m", "a.csv", stdout=full) as process:
        message = process.communicate()[1]
    assert (process.returncode, message) == (1, b"Error: the output: No space left on device.\n")


@pytest.mark.parametrize("twin", ["Red", "red.", "\uff52ed"])
def test_labels_that_look_alike_get_a_warning(twin):
    rows = documents()
    rows.loc[0, "label"] = twin
    rows.to_csv("a.csv", index=False)
    assert "look alike" in run("train", "a.csv", "-o", "m", "--fast", "-q").stderr
