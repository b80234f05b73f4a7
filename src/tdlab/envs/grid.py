"""Where states lie on a map, and reading maps from text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tdlab.errors import TdlabError
from tdlab.util.checks import one_of
from tdlab.util.types import Array, Label

FREE, START, GOAL, WALL, CLIFF, HOLE = ".SG#CH"
SYMBOLS = {symbol: symbol for symbol in ".SG#C"} | {"F": FREE, "H": CLIFF, "-": FREE, "_": FREE}
MEANINGS = {"free": FREE, "start": START, "goal": GOAL, "wall": WALL, "cliff": CLIFF} | SYMBOLS
OCCUPANCY = {"0": FREE, "1": WALL}
# In these maps G is ground and S is swamp. Water cannot be entered from either.
MOVING_AI = dict.fromkeys("GS", FREE) | dict.fromkeys("@OTW", WALL)
MOVING_AI_HEADER = re.compile(r"\s*type +\w+\s+height +(\d+)\s+width +(\d+)\s+map[ \r]*\n")
REWARDED = re.compile(r"(.)\(([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\)")  # As in G(10).

Map = str | Sequence[Sequence[Label]] | Array
Legend = Mapping[Label, str] | str


@dataclass(frozen=True, eq=False)
class Grid:
    """`cells[row, column]` holds symbols and `state_at` their states, with the top row first.

    `moves` holds each action's (dx, dy), with y upward. `wind` blows upward in each column.
    `rewards` holds, by state, what landing there pays where that is not the default.
    """

    cells: Array
    state_at: Array
    moves: Sequence[tuple[int, int]]
    wind: Sequence[int] = ()
    rewards: Mapping[int, float] = field(default_factory=dict)

    def to_text(self) -> str:
        """Return the map, with its rewards and wind, as text that `gridworld` reads."""
        rows = self.cells.tolist()
        places = zip(*self.place_of(list(self.rewards)), self.rewards.values(), strict=True)
        for row, column, reward in places:
            rows[row][column] += f"({str(reward).removesuffix('.0')})"
        rows += [list(map(str, self.wind))] if self.wind else []
        if FREE not in self.cells:  # Spaces could then be taken for the free cells.
            return "".join(",".join(row) + "\n" for row in rows)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "".join(" ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)

    @property
    def row_numbers(self) -> list[int]:
        """Each row's y, from the top."""
        return (self.state_at[:, 0] // self.cells.shape[1]).tolist()

    def place_of(self, states: Sequence[int]) -> tuple[Array, Array]:
        """Return the rows and columns of states."""
        return np.divmod(np.argsort(self.state_at.ravel())[list(states)], self.cells.shape[1])


def read_map(
    drawing: Map, legend: Legend | None = None
) -> tuple[Array, list[int] | None, dict[tuple[int, int], float]]:
    """Return a map's symbols, top row first; the wind, if a last row of numbers gives it; and
    the rewards by cell (x, y).
    """
    symbols = _legend(legend or {})
    if not isinstance(drawing, str):
        rows = [[_spelled(cell) for cell in row] for row in drawing]
    elif header := MOVING_AI_HEADER.match(drawing):
        rows, symbols = list(map(list, drawing[header.end() :].split())), MOVING_AI | symbols
        height, width = map(int, header.groups())
        if len(rows) != height or any(len(row) != width for row in rows):
            raise TdlabError(f"The map does not have its header's {height} rows of {width} cells.")
    else:
        rows = [re.findall(r"\S\([^()]*\d\.?\)|.", line) for line in drawing.splitlines()]
    used = {cell for row in rows for cell in row} - {*" \t,;"}
    if all(cell.lstrip("-").isdigit() for cell in used):  # Then the last row is not the wind.
        symbols = OCCUPANCY | symbols
    paid = {}
    for cell in (cell for cell in used - symbols.keys() if len(cell) > 1):
        match = REWARDED.fullmatch(cell)
        symbol = SYMBOLS.get(symbols.get(match[1], match[1]).upper()) if match else None
        if not match or not symbol or symbol == WALL:
            raise TdlabError(
                f"The map has a cell {cell[:20]}. Say what it is with legend=. A reward follows "
                "the symbol of any cell but a wall, as in G(10) or .(-0.5)."
            )
        symbols[cell], paid[cell] = symbol, float(match[2])
    lines = ["".join(symbols.get(cell, cell) for cell in row) for row in rows]
    # Blanks that line rewards up are not holes in the drawing.
    _check_blanks([re.sub(" +", " ", line.strip()) for line in lines] if paid else lines)
    cells, wind = _read_lines(lines)
    height, width = cells.shape
    in_order = (c for row in rows for c in row if paid and symbols.get(c, c).upper() in SYMBOLS)
    places = (((i % width, height - 1 - i // width), cell) for i, cell in enumerate(in_order))
    return cells, wind, {place: paid[cell] for place, cell in places if cell in paid}


def _legend(legend: Legend) -> dict[str, str]:
    """A command line gives it as text, such as X=wall,o=free."""
    if isinstance(legend, str) and re.fullmatch(r"(.=[^,]+,)+", f"{legend},"):
        legend = dict(re.findall(r"(.)=([^,]+),?", legend))
    if not isinstance(legend, Mapping):
        raise TdlabError(f"legend must be like {{'X': 'wall'}} or X=wall,o=free, not {legend!r}.")
    return {
        _spelled(cell): MEANINGS[one_of("meaning in the legend:", meaning, MEANINGS)]
        for cell, meaning in legend.items()
    }


def _spelled(cell: Label) -> str:
    return f"{cell:g}" if isinstance(cell, (int, float, np.number, np.bool_)) else str(cell)


def _read_lines(lines: list[str]) -> tuple[Array, list[int] | None]:
    rows = [
        (number, cells) for number, line in enumerate(lines, start=1) if (cells := _cells(line))
    ]
    wind = None
    if rows and all(re.fullmatch(r"-?\d+", cell) for cell in rows[-1][1]):
        wind = [int(cell) for cell in rows.pop()[1]]
    if not rows:
        raise TdlabError("The map is empty.")
    for number, cells in rows:
        if unknown := set(cells) - SYMBOLS.keys():
            column = min(map(cells.index, unknown))
            raise TdlabError(
                f"Line {number}, column {column + 1} of the map has {cells[column][:20]!r}. "
                "Use '.' for a free cell, S for a start, G for a goal, # for a wall and C for a "
                "cliff, or say what others are with legend= (-o legend=X=wall). A reward follows "
                "its cell, as in G(10). If this is a table, name its state column with columns= "
                "(--column state=NAME)."
            )
    for number, cells in rows:
        if len(cells) != len(rows[0][1]):
            raise TdlabError(
                f"The map is ragged: line {number} has {len(cells)} cells, "
                f"but line {rows[0][0]} has {len(rows[0][1])}."
            )
    return np.array([[SYMBOLS[cell] for cell in cells] for _, cells in rows]), wind


def _check_blanks(lines: list[str]) -> None:
    """Blanks separate cells. Refuse a map in which they could be the free cells themselves."""
    drawn = [line for line in lines if re.search(r"[^\s,;]", line) and not re.search(r"\d", line)]
    if not drawn or set("".join(drawn).upper()) - set(" \t,;") - SYMBOLS.keys():
        return
    body = lines[lines.index(drawn[0]) : len(lines) - lines[::-1].index(drawn[-1])]
    has_free = any(SYMBOLS.get(symbol) == FREE for symbol in "".join(drawn).upper())
    has_blanks = any(re.search(r" |^[,;\t]|[,;\t]([,;\t]|$)", line) for line in body)
    # Rows of one length whose blanks do not line up are a drawing with holes in it.
    patterns = {re.sub(r"[^\s,;]", "x", line) for line in drawn}
    has_holes = len(patterns) > 1 and len(set(map(len, patterns))) == 1
    if has_holes or (has_blanks and not has_free):
        raise TdlabError(
            "The map's spaces could be free cells, or could only separate cells. Write '.' for "
            "each free cell and leave the other spaces out, or pass legend={' ': 'free'}."
        )


def _cells(line: str) -> list[str]:
    """Split a line, whether its cells touch or have separators between them."""
    line = re.sub(r"^WIND\W", "", line.upper().replace('"', "").strip()).strip(" \t,;")
    pieces = re.split(r" *[,;\t] *| +", line)
    is_split = len(pieces) > 1 or re.fullmatch(r"-\d+", line)
    if is_split and all(re.fullmatch(r".?|-?\d+", piece) for piece in pieces):
        return pieces
    return list(line)
