"""Every Python example in the manual runs, and its own assertions hold."""

import re

import pytest

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{i}")
    for page in PAGES
    for i, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, tmp_path, monkeypatch, capsys):
    """A comment after a print gives the start of what it prints."""
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "__main__"})
    expected = re.findall(r"^print\(.*\)  # (.*)", code, re.MULTILINE)
    printed = capsys.readouterr().out.splitlines()
    assert expected and len(printed) == len(expected)
    assert all(map(str.startswith, printed, expected)), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
