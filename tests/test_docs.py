"""The manual's code runs, and prints what the manual says."""

import ast
import inspect
import os
import re
import shlex
import textwrap
import tomllib
from pkgutil import resolve_name

import nbformat
import pytest
from nbclient import NotebookClient
from typer.main import get_command

from hpcuq import __version__
from hpcuq.cli import app
from tests.helpers import BIN, ROOT, launch

TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    """The language, the file's name if it has one, and the code."""
    return re.findall(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', page.read_text(), re.DOTALL)


def examples(wanted):
    return [
        pytest.param(code, id=f"{page.name}-{i}")
        for page in PAGES
        for i, (language, _, code) in enumerate(blocks(page))
        if language == wanted and page != TUTORIAL
    ]


def run_python(code, capsys):
    """A comment after a print gives the start of what it prints."""
    exec(code, {"__name__": "__main__"})
    expected = re.findall(r"^print\(.*\)  # (.*)", code, re.MULTILINE)
    printed = capsys.readouterr().out.splitlines()
    assert expected and len(printed) == len(expected)
    assert all(map(str.startswith, printed, expected)), printed


# Those of the released manual too, where this one has changed them.
RELEASED = [code for _, _, code in blocks(ROOT / "tests/released/manual-0.2.0.md")]
DROPPED = sorted(set(RELEASED) - {example.values[0] for example in examples("python")})


DOCSTRINGS = [
    pytest.param(textwrap.dedent(code), id=module.stem)
    for module in sorted((ROOT / "hpcuq").rglob("*.py"))
    for _, _, code in blocks(module)
]


@pytest.mark.parametrize("code", examples("python") + DROPPED + DOCSTRINGS)
def test_example(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_python(code, capsys)


@pytest.mark.slow
def test_the_tutorial_from_top_to_bottom(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for language, name, code in blocks(TUTORIAL):
        if language == "python":
            run_python(code, capsys)
        elif language == "sh":
            launch("bash", "-ec", code, env={"PATH": f"{BIN}:{os.environ['PATH']}"})
        else:
            with (tmp_path / name).open("a") as file:
                file.write(code)
    assert "Risk before and after" in (tmp_path / "specimen/report.html").read_text()


def test_the_notebook(tmp_path):
    book = nbformat.read(ROOT / "examples/first-study.ipynb", 4)
    NotebookClient(book, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [out.get("data", {}) for cell in book.cells for out in cell.get("outputs", [])]
    assert sum("image/png" in data for data in shown) == 3
    assert any("P(rupture)" in data.get("text/html", "") for data in shown)


def test_every_name_in_the_reference_is_described():
    listed = [
        n for page in PAGES for n in re.findall(r"^::: (\S+)", page.read_text(), re.MULTILINE)
    ]
    found = list(map(resolve_name, listed))
    found += [getattr(module, name) for module in found for name in getattr(module, "__all__", ())]
    sources = [
        inspect.getsource(each)
        for each in found
        if callable(each) and hasattr(each, "__qualname__")
    ]
    bare = [text[:60] for text in sources if not ast.get_docstring(ast.parse(text).body[0])]
    assert len(sources) > 150 and bare == []
    classes = (ast.parse(text).body[0] for text in sources if re.search(r"^class ", text, re.M))
    methods = [
        (own.name, each.name)
        for own in classes
        for each in own.body
        if isinstance(each, ast.FunctionDef) and each.name[0] != "_" and not ast.get_docstring(each)
    ]
    by_name = {each.__name__: each for each in found if inspect.isclass(each)}
    assert [
        pair for pair in methods if not inspect.getdoc(getattr(by_name[pair[0]], pair[1]))
    ] == []


def test_the_other_pages_commands_and_tables_parse():
    lines = [line for p in examples("sh") for line in re.findall(r"\bhpcuq (\w.*)", p.values[0])]
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        get_command(app).commands[name].make_context(name, arguments)
    assert len(lines) > 15 and all(tomllib.loads(p.values[0]) for p in examples("toml"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_version_is_cited_and_in_the_changelog():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {__version__}\n" in (ROOT / "CHANGELOG.md").read_text()
