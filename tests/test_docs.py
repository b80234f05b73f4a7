"""The manual's examples, the example scripts and the notebook all run."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest
from helpers import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    shutil.copytree(ROOT / "examples", "examples")
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, scope)
        for line in re.findall(r"^tdlab .*", code, re.MULTILINE) if language == "sh" else ():
            result = python("-m", *shlex.split(line))
            assert result.returncode == 0, result.stderr
    links = re.findall(r"\]\(([^)#:]+)[)#]", text)
    assert [link for link in links if not Path(page.parent, link).exists()] == []


@pytest.mark.parametrize(
    ("name", "printed"), [("stock", "optimal one"), ("own_method", "Hysteretic")]
)
def test_script(name, printed, capsys):
    runpy.run_path(ROOT / "examples" / f"{name}.py", run_name="__main__")
    assert printed in capsys.readouterr().out


def test_notebook(monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.execute(notebook)
    shown = [
        output["data"]
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if "data" in output
    ]
    pages = [data.get("text/html", "") for data in shown]
    assert sum("image/png" in data for data in shown) == 2
    assert sum('<input type="range"' in page for page in pages) == 2
    assert any("Verdict: optimal" in page for page in pages)
