import re
import runpy
import subprocess
import sys
import textwrap

import pytest

from .helpers import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
CODE = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}
API = runpy.run_path(str(DOCS / "make_api.py"))


# test_plot.py runs plots.md.
@pytest.mark.parametrize("page", [name for name in CODE if CODE[name] and name != "plots.md"])
def test_examples_print_what_they_say(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code := "\n".join(CODE[page]), {"__name__": "__main__"})
    expected = re.findall(r"^ *print\(.*  # (.*)$", code, re.MULTILINE)
    assert capsys.readouterr().out.splitlines() == expected


def test_the_examples_that_need_shap_and_mlflow(tmp_path, monkeypatch):
    """They are marked `py`, since those are too large for the `test` extra."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    for module in ("shap", "mlflow", "skops"):
        pytest.importorskip(module)
    page = (DOCS / "guide" / "serving.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```py(?:thon)?\n(.*?)```", page, re.S)), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    index = PAGES[0].read_text("utf-8").partition("\n## Docs\n")[2]
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", index, re.MULTILINE)
    assert sorted(listed) == sorted(page.relative_to(DOCS).as_posix() for page in PAGES[1:])


@pytest.mark.skipif(not (ROOT / "djcore").is_dir(), reason="needs a checkout")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_paths_in_the_checkout_exist(page):
    # The internals give paths within the package too. Other pages also name users' files.
    internal = page.parent.name == "internals"
    start = r"[\w.]+/|\w+\.py\b" if internal else r"(?:djcore|src_c|tests|bench)/"
    found = re.findall(rf"`((?:{start})[\w./]*)(?:::\w+)?`", page.read_text("utf-8"), re.ASCII)
    paths = set(found) - {"build/", "dist/", "bench/results/PART.json"}
    assert paths or not internal or page.name == "paper.md"
    assert not [p for p in paths if not ((ROOT / p).exists() or (ROOT / "djcore" / p).exists())]


def test_the_reference_is_current():
    assert API["PAGE"].read_text("utf-8") == API["page"](), "Run python docs/make_api.py."


@pytest.mark.parametrize("module", API["MODULES"])
def test_everything_public_has_a_docstring(module):
    found = [(e.name, part) for e in API["entries"](module) for part in (e, *e.members)]
    assert found and not [(owner, part.name) for owner, part in found if part.doc == ""]


@pytest.mark.slow
def test_the_public_modules_import_without_the_extras():
    script = f"""
        import importlib, sys
        sys.modules.update(dict.fromkeys("dask distributed matplotlib pyarrow pyhmmer".split()))
        for name in [*{API["MODULES"]}, "djcore.cli"]:
            importlib.import_module(name)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)
