import os
import re
import shutil

import pytest
from click.testing import CliRunner

import djcore
from djcore._kernels import dispatch
from djcore.cli import main

from ..helpers import corpus, python


def test_info():
    output = CliRunner().invoke(main, ["info"]).output
    assert djcore.__version__ in output and f"instruction set: {dispatch.current()}" in output


def test_the_environment_caps_the_instruction_set():
    code = "from djcore.cli import main; main(['info'])"
    assert "set: baseline" in python(code, env={**os.environ, "DJCORE_ISA": "baseline"}).stdout
    assert "is ignored" in python(code, env={**os.environ, "DJCORE_ISA": "mmx"}).stderr


@pytest.mark.slow
def test_demo():
    result = CliRunner().invoke(main, ["demo"], catch_exceptions=False)
    accuracies = [float(a) for a in re.findall(r"([\d.]+)% +\d+ ms", result.output)]
    assert len(accuracies) == 3 and accuracies[0] > max(60, max(accuracies) - 2)
    assert re.search(r"signal._filter_design .*filter", result.output)
    new, old = re.search(r"([\d.]+)% of theirs, and ([\d.]+)%", result.output).groups()
    assert float(new) > 50 and float(old) > accuracies[0] - 4


def test_an_unbuilt_checkout_says_what_to_do(tmp_path):
    built = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(djcore.__path__[0], tmp_path / "djcore", ignore=built)
    (tmp_path / "djcore/_kernels/dispatch.pyx").touch()  # A wheel has none.
    assert "pip install -e ." in python("import djcore", cwd=tmp_path).stderr


def test_progress_bar_only_when_verbose(make, capsys):
    make().fit(*corpus())
    assert capsys.readouterr() == ("", "")
    model = make(verbose=1).fit(*corpus())
    out, err = capsys.readouterr()
    assert not out and f"{model.n_iter_}/{model.n_iter_}" in err and "loss=" in err
