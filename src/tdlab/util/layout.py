"""Lining up text."""

import itertools
from collections.abc import Iterable, Sequence

from rich.cells import cell_len


def printable(label: object) -> str:
    """Escape control characters, so that a user's label cannot command the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(label))


def figure(value: float | None, digits: int = 6) -> str:
    if value is None or value != value:
        return "-"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def rate_name(timed: bool) -> str:
    return "reward per unit of time" if timed else "reward per step"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Iterable[Sequence[object]], left: int = 1, gap: int = 2) -> str:
    """The first `left` columns are flush left, and the others flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = (
        (" " * gap).join(
            (cell.ljust if i < left else cell.rjust)(width + len(cell) - _width(cell))
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def _width(text: str) -> int:
    """Count a terminal's columns, of which a Japanese character takes two."""
    return len(text) if text.isascii() else cell_len(text)


def side_by_side(*blocks: str, width: int = 100) -> str:
    """Set blocks of text next to each other if they fit, and otherwise one under another."""
    columns = [block.splitlines() for block in blocks]
    if sum(max(map(_width, lines)) + 4 for lines in columns) > width:
        return "\n\n".join(blocks)
    return table(itertools.zip_longest(*columns, fillvalue=""), left=len(blocks), gap=4)


def span(low: float, high: float) -> str:
    return f"{figure(low, 4)} to {figure(high, 4)}"
