"""The notebook is made from the tutorial. Run this file to write it again."""

import re
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

ROOT = Path(__file__).parents[1]
TUTORIAL, NOTEBOOK = ROOT / "docs" / "tutorial.md", ROOT / "examples" / "tour.ipynb"
CODE = re.compile(r"^```python\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def made():
    text = re.sub(r"\]\((?=[\w-]+\.md)", "](../docs/", TUTORIAL.read_text(encoding="utf-8"))
    cells = [
        (new_code_cell if i % 2 else new_markdown_cell)(source.strip(), id=f"cell-{i}")
        for i, source in enumerate(CODE.split(text))
    ]
    return new_notebook(cells=cells, metadata={"kernelspec": KERNEL})


if __name__ == "__main__":
    nbformat.write(made(), NOTEBOOK)
