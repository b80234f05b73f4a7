"""Models from the `P` tables of Gymnasium environments."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from typing import SupportsFloat, TypeVar

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from tdlab.envs.base import GymEnv
from tdlab.envs.grid import CLIFF, FREE, GOAL, START, Grid
from tdlab.envs.gym import registry, stock
from tdlab.envs.live import checked_reset, mask_in, undisturbed
from tdlab.envs.models.mdp import MDP
from tdlab.errors import TdlabError
from tdlab.features.spaces import range_of
from tdlab.mdp.model import Model, build_model
from tdlab.util.types import Array

# The next state, the reward, and whether it terminated.
Outcome = tuple[int, float, bool]
Pair = tuple[int, int]
Event = TypeVar("Event")

CHECKED_STEPS, CHECKED_STARTS = 20_000, 500
# The chance of refusing a table that is right.
SIGNIFICANCE = 1e-9
# These only watch, or cut episodes off.
TRANSPARENT = (
    *stock.HARMLESS_WRAPPERS,
    wrappers.HumanRendering,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
)
STEP_IT_LIVE = "Pass the environment to td.train, which steps it live."


def name_of(env: GymEnv) -> str:
    """Return an environment's id, or else its class's name."""
    spec = env.unwrapped.spec
    return spec.id if spec else type(env.unwrapped).__name__


def table_model(env: GymEnv, start: ArrayLike, mask: ArrayLike | None) -> Model:
    """Read `P[s][a]`, a list of (probability, next state, reward, terminated)."""
    states, actions = _ranges(env)
    table = env.unwrapped.get_wrapper_attr("P")
    try:
        rows = [
            (s * len(actions) + a, int(after) - states.start, probability, reward, terminated)
            for s, state in enumerate(states)
            for a, action in enumerate(actions)
            for probability, after, reward, terminated in table[state][action]
        ]
    except (LookupError, TypeError, ValueError) as error:
        raise TdlabError(
            "P[s][a] must list (probability, next_state, reward, terminated) for every state "
            f"and action: {error!r}."
        ) from None
    return build_model(
        (len(states), len(actions)), *zip(*rows, strict=True), start=start, mask=mask
    )


def own_mask(env: GymEnv) -> Array | None:
    """Tabulate an environment's `action_mask(state)` method, if it has one."""
    method = getattr(env.unwrapped, "action_mask", None)
    return np.array([method(state) for state in _ranges(env)[0]]) if callable(method) else None


def grid_of(env: GymEnv) -> Grid | None:
    """Return the map of FrozenLake or CliffWalking."""
    kind, settings = type(env.unwrapped).__name__, vars(env.unwrapped)
    if kind == "FrozenLakeEnv":
        cells = np.char.replace(settings["desc"].astype(str), "F", FREE)
        moves = [(-1, 0), (0, -1), (1, 0), (0, 1)]
    elif kind == "CliffWalkingEnv":
        cells = np.full(settings["shape"], FREE)
        cells[-1], cells[-1, 0], cells[-1, -1] = CLIFF, START, GOAL
        moves = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    else:
        return None
    return Grid(cells, np.arange(cells.size).reshape(cells.shape), moves)


def checked_import(source: "GymEnv | str", start: ArrayLike | None, mask: ArrayLike | None) -> MDP:
    """Read an environment's table, if real steps bear it out."""
    env = registry.from_spec(registry.spec_of(source)) if isinstance(source, str) else source
    if not hasattr(getattr(env, "unwrapped", None), "P"):
        raise TdlabError(f"{env} has no P table. {STEP_IT_LIVE}")
    _check_wrappers(env)
    env = undisturbed(env)
    states, actions = _ranges(env)
    resets = [checked_reset(env, seed) for seed in range(CHECKED_STARTS)]
    starts = Counter(int(observation) - states.start for observation, _ in resets)
    if start is None:
        start = getattr(env.unwrapped, "initial_state_distrib", None)
    if start is None:
        if len(starts) > 1:
            raise TdlabError(
                "Its episodes start in several states. Give their distribution as start=."
            )
        start = np.arange(len(states)) == next(iter(starts))
    if mask is None and mask_in(*resets[0]) is not None and (mask := own_mask(env)) is None:
        raise TdlabError("It has action masks. Give them as mask=[S, A] flags, or pass mask=False.")
    model = table_model(env, start, None if mask is False else mask)
    _compare(starts, dict(enumerate(model.start)), "At the start", 2)
    seen, time_limit = _played(env, model)
    seen = _placed(env, model, seen) | seen
    for (s, a), counts in seen.items():
        _compare(counts, _listed(env, s, a), f"In state {s}, action {a}", 2 * len(seen))
    return MDP(model, name=name_of(env), time_limit=time_limit, states=states, actions=actions)


def _ranges(env: GymEnv) -> tuple[range, range]:
    states, actions = env.observation_space, env.action_space
    if not (isinstance(states, Discrete) and isinstance(actions, Discrete)):
        raise TdlabError(f"A P table needs Discrete spaces, and these are {states, actions}.")
    return range_of(states), range_of(actions)


def _check_wrappers(env: GymEnv) -> None:
    """No number of steps can show that a wrapper changes nothing."""
    for layer in list(stock.layers(env))[:-1]:
        cls = type(layer)
        passes_on = all(getattr(cls, n) is getattr(gymnasium.Wrapper, n) for n in ("step", "reset"))
        if stock.overrides_a_method(layer) or not (passes_on or cls in TRANSPARENT):
            raise TdlabError(
                f"The P table leaves out what the wrapper {cls.__name__} does. {STEP_IT_LIVE} "
                "If the wrapper changes nothing, import the environment without it."
            )


def _outcome(after: int, reward: SupportsFloat, terminated: bool) -> Outcome:
    return int(after), np.float32(float(reward)).item(), bool(terminated)


def _listed(env: GymEnv, s: int, a: int) -> dict[Outcome, float]:
    listed: dict[Outcome, float] = defaultdict(float)
    for probability, *outcome in env.unwrapped.get_wrapper_attr("P")[s][a]:
        listed[_outcome(*outcome)] += probability
    return listed


def _played(env: GymEnv, model: Model) -> tuple[dict[Pair, Counter[Outcome]], int | None]:
    """Count the outcomes of random steps, and find the step at which episodes are cut off."""
    states, actions = _ranges(env)
    seen: dict[Pair, Counter[Outcome]] = defaultdict(Counter)
    cut_at, went_on = set(), 0
    s, length = int(env.reset()[0]), 0
    for draw in np.random.default_rng(0).random(CHECKED_STEPS):
        choices = np.flatnonzero(model.mask[s - states.start])
        a = actions[choices[int(draw * len(choices))]]
        after, reward, terminated, truncated, _ = env.step(a)
        if after not in states:
            raise TdlabError(f"step returned {after!r}, which is outside its observation space.")
        seen[s, a][_outcome(after, reward, terminated)] += 1
        s, length = int(after), length + 1
        if truncated and not terminated:
            cut_at.add(length)
        if terminated or truncated:
            s, length = int(env.reset()[0]), 0
        went_on = max(went_on, length)
    if cut_at and went_on >= min(cut_at):
        raise TdlabError(
            f"It truncates episodes by a rule that no time limit gives. {STEP_IT_LIVE}"
        )
    return dict(seen), min(cut_at, default=stock.time_limit_of(env))


def _placed(env: GymEnv, model: Model, played: Container[Pair]) -> dict[Pair, Counter[Outcome]]:
    """Take one step from every state, as random play misses some, by setting it in `s` or `state`.

    Return nothing if that fails where play succeeded, since the state then lies elsewhere too.
    """
    states, actions = _ranges(env)
    inner, seen = env.unwrapped, {}
    names = [name for name in ("s", "state") if hasattr(inner, name)]
    for row, column in np.argwhere(model.mask & ~model.terminal[:, None]):
        s, a = states[row], actions[column]
        inner.reset()
        try:
            setattr(inner, names[0], s)
            outcome = _outcome(*inner.step(a)[:3])
        except Exception:  # The user's step need not expect this.
            return {}
        if (s, a) in played and outcome not in _listed(env, s, a):
            return {}
        seen[s, a] = Counter([outcome])
    return seen


def _compare(counts: Counter[Event], listed: Mapping[Event, float], place: str, tests: int) -> None:
    from scipy.special import bdtr

    total = counts.total()
    for outcome in counts.keys() | listed.keys():
        count, probability = counts[outcome], min(listed.get(outcome, 0.0), 1.0)
        tail = min(bdtr(count, total, probability), bdtr(total - count, total, 1 - probability))
        if tail < SIGNIFICANCE / tests / len(listed):
            raise TdlabError(
                f"The table does not match the environment. {place}, {outcome} came {count} times "
                f"in {total}, but is listed with probability {probability:g}. {STEP_IT_LIVE}"
            )
