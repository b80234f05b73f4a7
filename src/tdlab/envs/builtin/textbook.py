"""The built-in environments: the classic grids, and the examples of Sutton and Barto's book."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tdlab.core.random import Random
from tdlab.envs.base import Environment
from tdlab.envs.builtin.exploration import deepsea, riverswim
from tdlab.envs.builtin.gridworlds import MOVES, gridworld
from tdlab.envs.grid import Grid
from tdlab.envs.models.mdp import MDP
from tdlab.util.checks import number, whole
from tdlab.util.types import Option

Outcome = tuple[float, int | tuple[int, int], float, bool]


def corners(**options: Option) -> MDP:
    """A 4 x 4 grid with goals in two corners; any other cell is a start."""
    layout: dict[str, Option] = {"goals": [(0, 3), (3, 0)]}
    return gridworld(4, 4, **layout | options)


def cliff(**options: Option) -> MDP:
    """A 12 x 4 grid whose shortest path runs along a cliff."""
    layout: dict[str, Option] = {
        "start": (0, 0),
        "goals": [(11, 0)],
        "cliffs": [(x, 0) for x in range(1, 11)],
    }
    return gridworld(12, 4, **layout | options)


def windy(**options: Option) -> MDP:
    """A 10 x 7 grid with a crosswind."""
    layout: dict[str, Option] = {
        "start": (0, 3),
        "goals": [(7, 3)],
        "wind": [0, 0, 0, 1, 1, 1, 2, 2, 1, 0],
    }
    return gridworld(10, 7, **layout | options)


def maze(**options: Option) -> MDP:
    """A 9 x 6 maze in which only the goal pays (Figure 8.2)."""
    rows = [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."]
    pay: dict[str, Option] = {"step_reward": 0, "goal_reward": 1, "gamma": 0.95}
    return gridworld(rows, **pay | options)


def jumps() -> MDP:
    """A 5 x 5 grid with two cells that pay and throw you elsewhere (Figure 3.2)."""
    thrown = {21: (1, 10.0), 23: (13, 5.0)}

    def outcomes(state: int, action: int) -> Iterator[Outcome]:
        x, y = state % 5 + MOVES[action][0], state // 5 + MOVES[action][1]
        moved = (x + 5 * y, 0.0) if 0 <= x < 5 and 0 <= y < 5 else (state, -1.0)
        yield 1.0, *thrown.get(state, moved), False

    env = MDP.from_outcomes(outcomes, start=range(25), actions=range(4), gamma=0.9)
    env.grid = Grid(np.full((5, 5), "."), np.arange(25).reshape(5, 5)[::-1], MOVES)
    return env


def gambler(heads: float = 0.4, goal: int = 100) -> MDP:
    """Stake on coin flips until ruin or the goal (Example 4.3)."""
    heads, goal = number("heads", heads, 0, 1), whole("goal", goal, 2, 10_000)

    def outcomes(capital: int, stake: int) -> Iterator[Outcome]:
        yield heads, capital + stake, float(capital + stake == goal), capital + stake == goal
        yield 1 - heads, capital - stake, 0.0, capital == stake

    def stakes(capital: int) -> range:
        return range(1, min(capital, goal - capital) + 1)

    return MDP.from_outcomes(outcomes, start=range(1, goal), actions=stakes, gamma=1)


def random_walk(states: int = 5, left_reward: float = 0.0) -> MDP:
    """A walk from the middle of a row to either end; the right end pays 1 (Example 6.2)."""
    states = whole("states", states, 1, 10**6)
    ends = {0: number("left_reward", left_reward), states + 1: 1.0}

    def outcomes(state: int, _: str) -> Iterator[Outcome]:
        for after in (state - 1, state + 1):
            yield 0.5, after, ends.get(after, 0.0), after in ends

    return MDP.from_outcomes(outcomes, start=(states + 1) // 2, actions=["walk"], gamma=1)


def access_control(servers: int = 10, freeing: float = 0.06) -> MDP:
    """Accept or reject queueing customers for a few servers, for ever (Example 10.2)."""
    servers, freeing = whole("servers", servers, 1, 500), number("freeing", freeing, 0, 1)
    priorities = (1, 2, 4, 8)

    def outcomes(state: tuple[int, int], action: str) -> Iterator[Outcome]:
        free, priority = state
        accepted = action == "accept"
        busy = servers - free + accepted
        for freed in range(busy + 1):
            chance = math.comb(busy, freed) * freeing**freed * (1 - freeing) ** (busy - freed)
            for following in priorities:
                yield chance / 4, (servers - busy + freed, following), accepted * priority, False

    return MDP.from_outcomes(
        outcomes,
        start=[(servers, priority) for priority in priorities],
        actions=["reject", "accept"],
        allowed=lambda state, action: action == "reject" or state[0] > 0,
    )


def maximisation_bias() -> Environment:
    """Go right for nothing, or left to ten noisy actions that lose on average (Example 6.7)."""
    from tdlab.envs.simulators.simulator import simulator

    a, b, left = 0, 1, 0

    def step(state: int, action: int, rng: Random) -> tuple[int, float, bool]:
        if state == a:
            return b, 0.0, action != left
        return b, rng.normal(-0.1, 1.0), True

    def allowed(state: int, action: int) -> bool:
        return state == b or action < 2

    return simulator(step, start=a, actions=range(10), allowed=allowed, gamma=1)


BUILT_IN: dict[str, Callable[..., Environment]] = {
    "gridworld": corners,
    "cliff": cliff,
    "windy": windy,
    "maze": maze,
    "jumps": jumps,
    "gambler": gambler,
    "random-walk": random_walk,
    "access-control": access_control,
    "maximisation-bias": maximisation_bias,
    "riverswim": riverswim,
    "deepsea": deepsea,
}
