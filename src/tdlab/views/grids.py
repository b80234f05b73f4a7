"""Grids as text, with the top row first."""

from collections.abc import Callable

import numpy as np

from tdlab.envs.grid import FREE, START, Grid
from tdlab.envs.models.mdp import MDP
from tdlab.methods.control import TINY_OPTIMISM
from tdlab.util.layout import side_by_side, table
from tdlab.util.types import Array

ARROWS = {
    (0, 1): "↑", (0, -1): "↓", (1, 0): "→", (-1, 0): "←",
    (1, 1): "↗", (-1, 1): "↖", (1, -1): "↘", (-1, -1): "↙",
}  # fmt: skip
UNKNOWN = "?"
MAX_COLUMNS, MAX_ROWS = 24, 40


def fits(grid: Grid | None) -> bool:
    return (
        grid is not None and grid.cells.shape[0] <= MAX_ROWS and grid.cells.shape[1] <= MAX_COLUMNS
    )


def value_format(values: Array) -> str:
    """Three digits of the largest value, or none after the point if all are whole."""
    finite = values[np.isfinite(values)]
    size = np.abs(finite).max(initial=0)
    if size >= 1e6 or 0 < size < 0.01:
        return "z.2g"
    is_whole = np.allclose(finite, finite.round())
    return "z.0f" if is_whole or size >= 100 else "z.1f" if size >= 10 else "z.2f"


def values_text(grid: Grid, v: Array) -> str:
    v = np.where(np.abs(v) <= TINY_OPTIMISM, 0.0, v)  # What is left of the first values.
    style = value_format(v)
    return map_text(grid, lambda s: UNKNOWN if np.isnan(v[s]) else format(v[s], style))


def values_and_policy(grid: Grid, v: Array, policy: Array | None) -> str:
    """A state whose value is NaN was never visited."""
    blocks, unknown = [f"values\n{values_text(grid, v)}"], np.isnan(v)
    if policy is not None:
        arrows = map_text(grid, lambda s: UNKNOWN if unknown[s] else ARROWS[grid.moves[policy[s]]])
        blocks.append(f"policy\n{arrows}")
    any_unknown = unknown[grid.state_at[np.isin(grid.cells, (FREE, START))]].any()
    note = f"\n{UNKNOWN} marks a cell that was never visited." if any_unknown else ""
    return side_by_side(*blocks) + note


def likeliest_path(mdp: MDP, policy: Array) -> list[int]:
    """Follow the policy from the likeliest start, by its likeliest outcomes to new states.

    There is no path if it comes to a move that has no likely outcome.
    """
    model = mdp.model
    path = {int(model.start.argmax()): None}
    s = next(iter(path))
    while True:
        first, end = model.offsets[s * model.n_actions + policy[s] :][:2]
        if np.bincount(model.next_state[first:end], model.probability[first:end]).max() < 0.5:
            return []
        fresh = [i for i in range(first, end) if model.next_state[i] not in path]
        if not fresh:
            return list(path)
        i = max(fresh, key=lambda i: model.probability[i])
        s = int(model.next_state[i])
        path[s] = None
        if model.terminated[i]:
            return list(path)


def map_text(grid: Grid, show: Callable[[int], str] | None = None) -> str:
    """`show` gives the text for the state of each free cell."""
    rows: list[list[object]] = [["", *range(grid.cells.shape[1])]]
    for number, symbols, states in zip(grid.row_numbers, grid.cells, grid.state_at, strict=True):
        cells = zip(symbols, states, strict=True)
        rows.append([number, *(show(s) if show and c in (FREE, START) else c for c, s in cells)])
    if grid.wind:
        rows.append(["wind", *grid.wind])
    return table(rows, left=0, gap=1)
