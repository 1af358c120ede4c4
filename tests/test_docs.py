import re

import pytest

from .helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}


@pytest.mark.parametrize(
    "page", [name for name, blocks in CODE.items() if "print(" in "".join(blocks)]
)
def test_examples_print_what_they_say(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code := "\n".join(CODE[page]), {})
    expected = re.findall(r"^ *print\(.*  # (.*)$", code, re.MULTILINE)
    assert expected and capsys.readouterr().out.splitlines() == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
