"""A user's step function as an environment."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType

import numpy as np

from tdlab.core.costs import either_spelling
from tdlab.core.labels import Labels, plain
from tdlab.core.random import Random
from tdlab.core.signs import sign_of
from tdlab.envs.afterstates import WithAfterstates
from tdlab.envs.base import DEFAULT_GAMMA, Environment
from tdlab.envs.live import Live, LiveGame
from tdlab.envs.observed import Dynamics, Observed
from tdlab.envs.simulators import afterstates
from tdlab.envs.simulators.afterstates import UNLISTED, LiveAfter, LiveGameAfter, Planned
from tdlab.envs.simulators.function_env import (
    NO_STATE,
    After,
    Allowed,
    FunctionEnv,
    Start,
    Step,
    checked_step,
    open_function_env,
)
from tdlab.envs.simulators.packing import picker, state_reader, state_writer
from tdlab.errors import CompileError, TdlabError
from tdlab.features import encoding
from tdlab.features.spaces import Component, components_in, label_component
from tdlab.jit.primitives import present
from tdlab.util.checks import one_of
from tdlab.util.types import Array, Label, Option

PLAIN_PYTHON = "Pass compiled=False to td.simulator to run it as ordinary Python."


@either_spelling
def simulator(
    step: Step,
    *,
    start: Label | list[Label] | Start,
    actions: Iterable[Label],
    allowed: Allowed | None = None,
    after: After | None = None,
    player: Callable[[Label], int] | None = None,
    minimise: bool = False,
    gamma: float = DEFAULT_GAMMA,
    time_limit: int | None = None,
    compiled: bool = True,
    name: str | None = None,
    **options: Option,
) -> Environment:
    """Make an environment from `step(state, action, rng) -> (next_state, reward, terminated)`.

    A fourth item is the step's duration. Gamma and averages are then per unit of time.

    `start` is a state, a list of equally likely states, or a function of `rng`. Compiled states
    are numbers, tuples of numbers or small NumPy arrays. Whole numbers are told apart exactly and
    floats are tiled, unless `options` of `td.make` such as `features` say otherwise.

    With `compiled=False` the functions run as ordinary
    Python, `rng` is a NumPy generator, and a state is any label. A step that terminates may give
    None as its next state.

    `after(state, action) -> (afterstate, reward)` is the certain part of a step, and the rest must
    depend on the afterstate alone. Pairs with one afterstate then share what is learned, and
    `options` describe afterstates. `step` still takes the whole step, with the whole reward.

    In a game, `player(state)` is 0 or 1, whoever moves. Rewards are player 0's, and player 1
    minimises them. With `minimise` there is one player, and the rewards are costs.
    """
    for option in options:
        one_of("option", option, encoding.OPTIONS)
    labels = Labels(actions if isinstance(actions, range) else list(actions), "action")
    if not labels or len(set(map(plain, labels.names))) < len(labels):
        raise TdlabError("actions must list at least one action, and each only once.")
    starts = start if isinstance(start, (list, range)) else [start]
    begin = start if callable(start) else _drawing_from(starts, compiled)
    example, timed = _probe(step, begin, labels.names, allowed)
    components = _components(example, compiled, {} if after else options)
    if player is not None:
        sign_of(player(example))
    name = name or getattr(step, "__name__", "simulator")
    functions, rules = (step, begin, allowed, after, labels, timed), (labels, gamma, time_limit)
    if after is not None:
        open_showing = functools.partial(afterstates.Showing, *functions)
        afterstate, _ = open_showing().reset(seed=0)
        parts = _components(afterstate, compiled, options)

    open_env = functools.partial(FunctionEnv, *functions)
    if compiled:
        _require_plain(step, begin, allowed, after, player)
        alone = _compiled(step, begin, allowed, labels.names, example, timed)
        if after is not None:
            alone = afterstates.compiled(alone, after, labels.names, example, afterstate)
        dynamics: Callable[[], Dynamics] = _as_game(alone, player, example) if player else alone
    else:
        solo, game = (LiveAfter, LiveGameAfter) if after else (Live, LiveGame)
        live = functools.partial(game, player) if player else solo
        dynamics = functools.partial(live, open_env, True, labels, allowed is not None)
        dynamics = functools.partial(_timed, dynamics) if timed else dynamics
    if after is None:
        env = Observed(name, dynamics, components, *rules, options, lambda: copy.deepcopy(example))
    else:
        showing = functools.partial(Live, open_showing, True, labels, allowed is not None)
        planned = Planned(name, showing, parts, *rules, options, lambda: copy.deepcopy(afterstate))
        is_table = not options and all(each.kind != "real" for each in (*components, *parts))
        env = WithAfterstates(name, dynamics, components, *rules, {} if is_table else UNLISTED)
        env.encoding = dataclasses.replace(env.encoding, after=planned.encoding_for(False))
        env.read_afterstate = state_reader(afterstate) if compiled else None
        env.after_in = _AfterOf(after, example)
    env.timed = timed
    env.encoding = dataclasses.replace(env.encoding, fields=getattr(example, "_fields", ()))
    env.live, env.read_state = not compiled, state_reader(example) if compiled else None
    if player is not None:
        env.player = functools.partial(_player_of, player, example)
    if allowed is not None:
        env.allowed_in = functools.partial(_mask_of, allowed, labels, example)
    env.original = functools.partial(
        open_function_env, open_env, components_in(example), time_limit
    )
    return env.with_costs(minimise)


def _components(state: Label, compiled: bool, options: dict[str, Option]) -> list[Component]:
    components = components_in(state)
    if compiled and components is None:
        raise CompileError(
            f"A compiled state is a number, a tuple of numbers or an array, not {state!r}. "
            + PLAIN_PYTHON
        )
    is_continuous = any(each.kind == "real" and not each.shape for each in components or ())
    return (
        components if components and (compiled or options or is_continuous) else [label_component()]
    )


def _timed(live: Callable[[], Dynamics]) -> Dynamics:
    dynamics = live()
    dynamics.timed = True
    return dynamics


def _require_plain(*functions: object) -> None:
    for function in filter(None, functions):
        if not isinstance(getattr(function, "py_func", function), FunctionType):
            raise CompileError(f"Only plain functions compile, not {function!r}. {PLAIN_PYTHON}")


def _mask_of(allowed: Allowed, actions: Labels, example: Label, state: Label) -> Array:
    state = _like(example, state)
    return np.array([bool(allowed(state, action)) for action in actions.names])


@dataclasses.dataclass(frozen=True)
class _AfterOf:
    after: After
    example: Label = dataclasses.field(compare=False)

    def __call__(self, state: Label, action: Label) -> tuple[Label, float]:
        return afterstates.look_ahead(self.after, _like(self.example, state), action)


def _player_of(player: Callable[[Label], int], example: Label, state: Label) -> int:
    return player(_like(example, state))


def _like(example: Label, state: Label) -> Label:
    """Turn a state's label, a plain tuple, into what the user's functions expect."""
    if isinstance(example, np.ndarray) and np.size(state) == example.size:
        return np.array(state, example.dtype).reshape(example.shape)
    return example._make(state) if hasattr(example, "_make") else state


def _drawing_from(states: Sequence[Label], compiled: bool) -> Start:
    if isinstance(states[0] if states else None, dict) and _is_distribution(states[0]):
        raise TdlabError("For starts with probabilities, give start as a function of rng.")
    if not states:
        raise TdlabError("start lists no state.")
    count, choices = len(states), tuple(states)
    pick = picker(choices) if compiled else lambda i: choices[i]
    if count == 1:
        return lambda rng: pick(0)
    return lambda rng: pick(rng.integers(count))


def _is_distribution(start: dict[Label, float]) -> bool:
    shares = list(start.values())
    return all(isinstance(share, float) for share in shares) and abs(sum(shares) - 1) < 1e-9


def _probe(
    step: Step, begin: Start, actions: Sequence[Label], allowed: Allowed | None
) -> tuple[Label, bool]:
    """Try one step in Python, where a mistake has its own traceback.

    Return the start state, and whether steps have durations.
    """
    rng = np.random.default_rng(0)
    state = copy.deepcopy(begin(rng))
    offered = [action for action in actions if allowed is None or allowed(state, action)]
    if not offered:
        raise TdlabError(f"The start state {state!r} allows no action.")
    result = step(copy.deepcopy(state), offered[0], rng)
    timed = isinstance(result, tuple) and len(result) == 4
    if checked_step(result, timed)[2] not in (0, 1):
        raise TdlabError(f"step must return (next_state, reward, terminated), not {result!r}.")
    return state, timed


def _compiled(
    step: Step,
    begin: Start,
    allowed: Allowed | None,
    actions: Sequence[Label],
    example: Label,
    timed: bool,
) -> type[Dynamics]:
    read, write = state_reader(example), state_writer(example)
    action = picker(actions)
    is_masked, is_allowed = allowed is not None, allowed or _always

    def move(observation: Array, state: Label, terminated: bool) -> None:
        if state is not None:
            write(observation, present(state))
        elif not terminated:
            raise TdlabError(NO_STATE)

    class Simulated(Dynamics):
        """The observation vector is the state."""

        masked = is_masked

        def reset(self, observation: Array, rng: Random) -> None:
            write(observation, begin(rng))

        def step(self, observation: Array, a: int, rng: Random) -> tuple[float, bool, bool]:
            state, reward, terminated = step(read(observation), action(a), rng)
            move(observation, state, bool(terminated))
            # Numba's float() takes no truth value.
            return float(reward * 1), bool(terminated), False

        def allows(self, observation: Array, a: int) -> bool:
            return bool(is_allowed(read(observation), action(a)))

    class Timed(Simulated):
        timed = True

        def __init__(self) -> None:
            self.took = 0.0

        def step(self, observation: Array, a: int, rng: Random) -> tuple[float, bool, bool]:
            state, reward, terminated, took = step(read(observation), action(a), rng)
            move(observation, state, bool(terminated))
            self.took = float(took)
            return float(reward * 1), bool(terminated), False

        def duration(self) -> float:
            return self.took

    # They hold the user's code, so they must be checked and hashed as theirs.
    Simulated.__module__ = Timed.__module__ = "simulator"
    return Timed if timed else Simulated


def _as_game(
    simulated: type[Dynamics], player_in: Callable[[Label], int], example: Label
) -> type[Dynamics]:
    read = state_reader(example)

    def player(self: Dynamics, observation: Array) -> int:
        return player_in(read(observation))

    def position(self: Dynamics, observation: Array) -> Label:
        return read(observation)

    members = {"is_game": True, "player": player, "position": position}
    return type("Game", (simulated,), members | {"__module__": simulated.__module__})


def _always(state: Label, action: Label) -> bool:
    return True
