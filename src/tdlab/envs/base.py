"""What every environment offers."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, TypeAlias

from tdlab.core.labels import Labels
from tdlab.core.loop import World
from tdlab.core.random import Random
from tdlab.errors import TdlabError
from tdlab.features.encoder import Encoder
from tdlab.features.maps import Listed
from tdlab.util.checks import number, whole
from tdlab.util.types import Array, FilePath, Label, Observation, Option
from tdlab.values.task import Task

if TYPE_CHECKING:
    import gymnasium
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from tdlab.envs.grid import Grid
    from tdlab.mdp.model import Model

GymEnv: TypeAlias = "gymnasium.Env[Observation, Label]"

DEFAULT_GAMMA = 0.99
MIN_CAP = 1000


class Environment:
    """A task with numbered actions, and states that are numbered, binned or described by features.

    `n_states` is None where states are numbered as they are first seen, and counts features
    where it is not `tabular` and has no model. `model` is None unless the exact transitions
    are known.
    """

    n_states: int | None
    model: "Model | None" = None
    grid: "Grid | None" = None
    # The arguments with which `make` rebuilds it, if that takes none of the user's code or files.
    spec: dict[str, Option] | None = None
    # Whether steps run in Python, where tdlab can neither copy nor save the state.
    live = False
    tabular = True
    # Whether steps have durations. Gamma and averages are then per unit of time.
    timed = False
    # Those on which methods learn a model. Other environments have them in their encoding.
    features: Listed | None = None
    # Makes the Gymnasium environment that this one copies or steps, to draw or export it.
    original: Callable[..., GymEnv] | None = None
    # Gives the action mask of any observation, where that can be asked.
    allowed_in: Callable[[Observation], Array] | None = None
    # Gives the afterstate and the certain reward of any observation and allowed action.
    after_in: Callable[[Observation, Label], tuple[Label, float]] | None = None
    # In a game of two players, gives whoever is to move at any observation.
    player: Callable[[Observation], int] | None = None
    # Whether its user's numbers are costs. Its model and its worlds give minus those, as rewards.
    minimise = False
    # With a horizon, a state is (state, step) of `unstaged`, and the last step adds `final`.
    horizon: int | None = None
    unstaged: "Environment | None" = None
    final: Array | None = None
    # What its user should know about how it was read.
    notes: tuple[str, ...] = ()

    def __init__(self, name: str, actions: Labels, gamma: float, time_limit: int | None) -> None:
        self.name = name
        self.actions = actions
        self.gamma = number("gamma", gamma, 0, 1)
        self.time_limit = None if time_limit is None else whole("time_limit", time_limit)

    def __repr__(self) -> str:
        limit = f"time limit {self.time_limit}" if self.time_limit else "no time limit"
        players = "two players, " * self.is_game + "durations, " * self.timed
        players += "costs, " * self.minimise
        return (
            f"<{self.name}: {self.describe_states()}, {self.n_actions} actions, {players}"
            f"gamma {self.gamma:g}, {limit}, {'live' if self.live else 'compiled'}>"
        )

    @property
    def n_actions(self) -> int:
        """The number of actions, whether or not a state offers them all."""
        return len(self.actions)

    @property
    def is_game(self) -> bool:
        """Whether two players take turns. Rewards are then player 0's."""
        return self.player is not None

    def require_one_player(self, what: str, remedy: str) -> None:
        """Refuse a game, for the sake of `what`."""
        if self.is_game:
            raise TdlabError(f"{what} is not for games of two players, as {self.name} is. {remedy}")

    def require_equal_steps(self, what: str, remedy: str) -> None:
        """Refuse durations, for the sake of `what`."""
        if self.timed:
            raise TdlabError(f"{what} takes no durations, and {self.name} has them. {remedy}")

    @property
    def cap(self) -> int:
        """The step at which an episode is cut off: the time limit, or else a generous default."""
        return self.time_limit or MIN_CAP

    def describe_states(self) -> str:
        """Say in a few words what the states are."""
        features = f" by {self.features.encoding.describe()}" if self.features else ""
        return f"{self.n_states:,} states{features}"

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the map with its rewards, or else each action's rewards. Save it to `path`."""
        from tdlab.views.value_plots import plot_environment

        return plot_environment(self, path, ax)

    def with_settings(self, gamma: float | None = None, time_limit: int | None = None) -> Self:
        """Return a copy with another gamma or time limit."""
        changed = copy.copy(self)
        changed.gamma = self.gamma if gamma is None else number("gamma", gamma, 0, 1)
        changed.time_limit = (
            self.time_limit if time_limit is None else whole("time_limit", time_limit)
        )
        return changed

    def with_costs(self, minimise: bool) -> Self:
        """If `minimise`, return a copy that takes the same numbers for costs."""
        if not minimise or self.minimise:
            return self
        self.require_one_player("minimise", "Swap the players: player 1 minimises.")
        changed = copy.copy(self)
        changed.minimise, changed.model = True, self.model and self.model.negated()
        return changed

    def encoded_for(self, adapts: bool) -> "Environment":
        """Return it with features that suit a method, if its user left them open."""
        return self

    def world(self, rng: Random, random_starts: bool = False, lookback: int = 1) -> World:
        """Return a fresh world. A state's number stays valid for `lookback` steps."""
        raise NotImplementedError

    def encoder(self, world: World) -> Encoder | Labels:
        """Return what maps this world's raw observations to states."""
        raise NotImplementedError

    def task(self, world: World, time_limit: int) -> Task:
        """Return what a method may know about this world."""
        raise NotImplementedError

    def as_rewards(self, original: GymEnv) -> GymEnv:
        """Gymnasium's agents maximise, so give them minus any costs."""
        from gymnasium.wrappers import TransformReward

        return TransformReward(original, lambda cost: -float(cost)) if self.minimise else original

    def to_gymnasium(self, render_mode: str | None = None) -> GymEnv:
        """Return it as a Gymnasium environment."""
        raise NotImplementedError
