"""The manual's examples, the example scripts and the notebook all run."""

import html
import re
import runpy
import shlex
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest
import tour
from helpers import ROOT
from typer.testing import CliRunner

from tdlab.cli.app import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


OLD_MANUAL = (ROOT / "tests" / "fixtures" / "manual-0.1.0.md").read_text(encoding="utf-8")
OLD_PAGES = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", OLD_MANUAL, re.DOTALL | re.MULTILINE))
# A block of text right after an example is what it prints.
EXAMPLE = re.compile(
    r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)


def run_examples(text, capsys):
    shutil.copytree(ROOT / "examples", "examples")
    scope = {"__name__": "__main__"}
    for language, code, shown in EXAMPLE.findall(text):
        if language == "python":
            exec(code, scope)
        printed = capsys.readouterr().out
        for line in re.findall(r"(?:^|&& )(tdlab .*)", code, re.MULTILINE) * (language == "sh"):
            result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
            assert result.exit_code == 0, result.output
            printed += result.stdout
        if shown:
            assert without_times(printed) == without_times(shown)


def without_times(text):
    return re.sub(r"\d+\.\d+ s\b", "", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, capsys):
    text = page.read_text(encoding="utf-8")
    # `test_notebook` runs the tutorial's Python.
    run_examples(tour.CODE.sub("", text) if page == tour.TUTORIAL else text, capsys)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = Path(page.parent, file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
            assert anchor in (re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings)


@pytest.mark.parametrize("name", OLD_PAGES)
def test_the_examples_of_the_first_release_still_run(name, capsys):
    today = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.name == name)
    examples = [code for _, code, _ in EXAMPLE.findall(OLD_PAGES[name])]
    assert examples
    if not all(code in today for code in examples):  # Otherwise `test_page` runs them.
        run_examples(OLD_PAGES[name], capsys)


@pytest.mark.parametrize(
    ("name", "printed"), [("stock", "optimal one"), ("own_method", "Hysteretic")]
)
def test_script(name, printed, capsys):
    runpy.run_path(ROOT / "examples" / f"{name}.py", run_name="__main__")
    assert printed in capsys.readouterr().out


def test_the_notebook_is_the_tutorial():
    assert nbformat.read(tour.NOTEBOOK, as_version=4) == tour.made(), "Run python tests/tour.py"


def test_notebook(monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = tour.made()
    # A class that exists only in the notebook must reach worker processes too.
    live = 'td.compare(td.make("FrozenLake-v1", live=True), Mine, steps=10_000, runs=4, seed=0)'
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert not {live}.summary().failed.any()"))
    notebook.cells.append(nbformat.v4.new_code_cell("mine.grade()"))
    nbclient.execute(notebook)
    shown = [
        output["data"]
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if "data" in output
    ]
    pages = [data.get("text/html", "") for data in shown]
    assert sum("image/png" in data for data in shown) == 3
    assert sum('type="range"' in html.unescape(page) for page in pages) == 2
    assert any("Verdict: optimal" in page for page in pages)
