import re
import runpy

from .helpers import ROOT


def run(name, capsys):
    variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    output = capsys.readouterr().out
    return variables, output, [float(x) for x in re.findall(r"([\d.]+)%", output)]


def test_text(capsys):
    _, output, _ = run("text", capsys)
    assert re.findall(r"-> (\w+)", output) == ["billing", "delivery", "login"]


def test_table_with_gaps(capsys):
    variables, output, (accuracy,) = run("table_with_gaps", capsys)
    assert accuracy > 85
    assert variables["test"].isna().to_numpy().mean() > 0.2
    assert "NaN" not in output.split("Filled in:")[1]


def test_few_labels(capsys):
    _, _, (alone, helped) = run("few_labels", capsys)
    assert helped > alone > 60


def test_sequences(capsys):
    _, output, (accuracy,) = run("sequences", capsys)
    assert accuracy > 90
    assert re.search(r": [MID]{25,}$", output)
