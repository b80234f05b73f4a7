"""Scenes: what `web/scene.js` draws, as plain data. That file describes their fields."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from tdlab.core.labels import plain
from tdlab.envs.grid import Grid
from tdlab.util.types import Array, Label, Option
from tdlab.views.grids import ARROWS

Scene = dict[str, Option]


def layout(states: Sequence[Label], actions: Sequence[Label], grid: Grid | None = None) -> Scene:
    """Say where states are drawn: on their grid, or else in a table."""
    names = {"states": [str(plain(s)) for s in states], "actions": [str(plain(a)) for a in actions]}
    if grid is None:
        return names
    return names | {
        "actions": [ARROWS[move] for move in grid.moves],
        "cells": ["".join(row) for row in grid.cells],
        "stateAt": grid.state_at.tolist(),
        "moves": list(grid.moves),
        "wind": list(grid.wind),
        "rewards": dict(grid.rewards),
    }


def scene(layout: Scene, **fields: Option) -> Scene:
    """Return a scene that JSON can hold. Fields that are None are left out."""
    given = {name: value for name, value in fields.items() if value is not None}
    return {"layout": layout} | {
        name: numbers(value) if isinstance(value, np.ndarray) else value
        for name, value in given.items()
    }


def numbers(table: Array) -> list[Option]:
    """Return nested lists, with None for what is masked or unknown."""
    finite = np.isfinite(table)
    return (table if finite.all() else np.where(finite, table, np.array(None))).tolist()


def web_file(name: str) -> str:
    """Return the text of a file in `web`, to put in a page. `scene.js` imports nothing."""
    return files("tdlab.views").joinpath("web", name).read_text(encoding="utf-8")
