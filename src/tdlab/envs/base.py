"""What every environment offers."""

import copy
from typing import TYPE_CHECKING, Any, Self

from tdlab.core.labels import Labels
from tdlab.core.random import Random
from tdlab.jit.parts import Part
from tdlab.util.checks import number, whole
from tdlab.values.task import Task

if TYPE_CHECKING:
    import gymnasium

    from tdlab.envs.grid import Grid
    from tdlab.mdp.model import Model

DEFAULT_GAMMA = 0.99
MIN_CAP = 1000


class World(Part):
    """One run's copy of an environment: the part that the loop steps."""

    rng: Random

    def reset(self) -> int:
        raise NotImplementedError

    def step(self, s: int, a: int) -> tuple[int, float, bool, bool]:
        """Return the next state, the reward, and whether it terminated or was truncated."""
        raise NotImplementedError

    def is_full(self) -> bool:
        return False

    def open(self, names: dict[Any, int]) -> None:
        """Get ready to run after being restored, with the labels that were numbered so far."""

    def close(self) -> None:
        pass


class Environment:
    """A task with numbered actions, and states that are numbered, binned or tiled.

    `n_states` is None where states are numbered as they are first seen, and counts tiles
    where there are tiles. `model` is None unless the exact transitions are known.
    """

    n_states: int | None
    model: "Model | None" = None
    grid: "Grid | None" = None
    # The arguments with which `make` rebuilds it, if that takes none of the user's code or files.
    spec: dict[str, Any] | None = None
    # Whether steps run in Python, where tdlab can neither copy nor save the state.
    live = False
    tiled = False

    def __init__(self, name: str, actions: Labels, gamma: float, time_limit: int | None) -> None:
        self.name = name
        self.actions = actions
        self.gamma = number("gamma", gamma, 0, 1)
        self.time_limit = None if time_limit is None else whole("time_limit", time_limit)

    def __repr__(self) -> str:
        limit = f"time limit {self.time_limit}" if self.time_limit else "no time limit"
        return (
            f"<{self.name}: {self.describe_states()}, {self.n_actions} actions, "
            f"gamma {self.gamma:g}, {limit}, {'live' if self.live else 'compiled'}>"
        )

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def cap(self) -> int:
        """The step at which an episode is cut off: the time limit, or else a generous default."""
        return self.time_limit or MIN_CAP

    def describe_states(self) -> str:
        return f"{self.n_states:,} states"

    def with_settings(self, gamma: float | None = None, time_limit: int | None = None) -> Self:
        changed = copy.copy(self)
        changed.gamma = self.gamma if gamma is None else number("gamma", gamma, 0, 1)
        changed.time_limit = (
            self.time_limit if time_limit is None else whole("time_limit", time_limit)
        )
        return changed

    def world(self, rng: Random, random_starts: bool = False, lookback: int = 1) -> World:
        """Return a fresh world. A state's number stays valid for `lookback` steps."""
        raise NotImplementedError

    def encoder(self, world: World) -> Any:
        """Return what maps this world's raw observations to states."""
        raise NotImplementedError

    def task(self, world: World, time_limit: int) -> Task:
        """Return what a method may know about this world."""
        raise NotImplementedError

    def to_gymnasium(self, render_mode: str | None = None) -> "gymnasium.Env[Any, Any]":
        raise NotImplementedError
