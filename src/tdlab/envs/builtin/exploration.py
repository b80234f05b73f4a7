"""Tasks that hide their reward from random exploration."""

from collections.abc import Iterator

import numpy as np

from tdlab.envs.models.mdp import MDP
from tdlab.util.checks import whole


def riverswim(length: int = 20) -> MDP:
    """Swim against the current for a large reward, or drift to a small one."""
    last = whole("length", length, 2, 100_000) - 1

    def outcomes(state: int, action: str) -> Iterator[tuple[float, int, float]]:
        back = max(state - 1, 0)
        if action == "left":
            yield 1.0, back, 0.005 if state == 0 else 0.0
        elif state == last:
            yield from [(0.6, state, 1.0), (0.4, back, 0.0)]
        else:
            yield from [(0.35, state + 1, 0.0), (0.6, state, 0.0), (0.05, back, 0.0)]

    return MDP.from_outcomes(outcomes, start=0, actions=["left", "right"], time_limit=500)


def deepsea(size: int = 30, map_seed: int = 0) -> MDP:
    """Dive through a square; only going right at every row, at a cost, finds the treasure."""
    size = whole("size", size, 1, 1_000)
    rng = np.random.default_rng(whole("map_seed", map_seed, 0, 2**63 - 1))
    right = rng.integers(2, size=(size, size))

    def outcomes(cell: tuple[int, int], action: int) -> list[tuple[float, object, float, bool]]:
        row, column = cell
        if action == right[cell]:
            column, reward = column + 1, (column == size - 1) - 0.01 / size
        else:
            column, reward = max(column - 1, 0), 0.0
        return [(1.0, (row + 1, column), reward, row == size - 1)]

    return MDP.from_outcomes(outcomes, start=(0, 0), actions=range(2))
