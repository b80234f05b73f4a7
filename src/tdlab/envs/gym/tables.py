"""Models from the `P` tables of Gymnasium environments."""

from collections import Counter
from typing import Any

import numpy as np

from tdlab.envs.grid import CLIFF, FREE, GOAL, START, Grid
from tdlab.envs.live import checked_reset, mask_in
from tdlab.errors import TdlabError
from tdlab.mdp.model import Model, build_model
from tdlab.util.types import Array

CHECKED_STEPS, CHECKED_STARTS = 20_000, 500
# The chance of refusing a table that is right.
FALSE_ALARM = 1e-9


def ranges_of(env: Any) -> tuple[range, range]:
    spaces = env.observation_space, env.action_space
    if not all(type(space).__name__ == "Discrete" for space in spaces):
        raise TdlabError(f"A P table needs Discrete spaces, and these are {spaces}.")
    states, actions = (range(int(space.start), int(space.start + space.n)) for space in spaces)
    return states, actions


def table_model(env: Any, start: Any, mask: Any) -> Model:
    """Read `P[s][a]`, a list of (probability, next state, reward, terminated)."""
    states, actions = ranges_of(env)
    table = env.unwrapped.P
    try:
        rows = [
            (s * len(actions) + a, after - states.start, probability, reward, terminated)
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


def own_mask(env: Any) -> Array | None:
    method = getattr(env.unwrapped, "action_mask", None)
    return np.array([method(state) for state in ranges_of(env)[0]]) if callable(method) else None


def grid_of(inner: Any) -> Grid | None:
    """Return the map of FrozenLake or CliffWalking."""
    if type(inner).__name__ == "FrozenLakeEnv":
        cells = np.char.replace(inner.desc.astype(str), "F", FREE)
        moves = [(-1, 0), (0, -1), (1, 0), (0, 1)]
    elif type(inner).__name__ == "CliffWalkingEnv":
        cells = np.full(inner.shape, FREE)
        cells[-1], cells[-1, 0], cells[-1, -1] = CLIFF, START, GOAL
        moves = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    else:
        return None
    return Grid(cells, np.arange(cells.size).reshape(cells.shape), moves)


def checked_import(env: Any, start: Any, mask: Any) -> tuple[Model, dict[str, Any]]:
    """Return the model and its description, if real steps bear the table out."""
    if isinstance(env, str):
        import gymnasium

        env = gymnasium.make(env)
    if not hasattr(getattr(env, "unwrapped", None), "P"):
        raise TdlabError(f"{env} has no P table. Pass it to td.train, which steps it live.")
    states, actions = ranges_of(env)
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
    _check_steps(env, model, states, actions)
    spec = getattr(env, "spec", None)
    return model, {
        "name": spec.id if spec else type(env.unwrapped).__name__,
        "time_limit": spec.max_episode_steps if spec else None,
        "states": states,
        "actions": actions,
    }


def _check_steps(env: Any, model: Model, states: range, actions: range) -> None:
    rng = np.random.default_rng(0)
    seen: dict[tuple[int, int], Counter[Any]] = {}
    s = None
    for bits in rng.random(CHECKED_STEPS):
        if s is None:
            s = int(env.reset()[0]) - states.start
        choices = np.flatnonzero(model.mask[s])
        a = int(choices[int(bits * len(choices))])
        after, reward, terminated, truncated, _ = env.step(actions[a])
        if after not in states:
            raise TdlabError(f"step returned {after!r}, which is outside its observation space.")
        seen.setdefault((s, a), Counter())[
            int(after), np.float32(reward).item(), bool(terminated)
        ] += 1
        s = None if terminated or truncated else int(after) - states.start
    for (s, a), counts in seen.items():
        listed: dict[Any, float] = {}
        for probability, after, reward, terminated in env.unwrapped.P[states[s]][actions[a]]:
            outcome = int(after), np.float32(reward).item(), bool(terminated)
            listed[outcome] = listed.get(outcome, 0.0) + probability
        _compare(counts, listed, f"In state {states[s]}, action {actions[a]}", 2 * len(seen))


def _compare(counts: Counter[Any], listed: dict[Any, float], place: str, tests: int) -> None:
    from scipy.special import bdtr

    total = counts.total()
    for outcome in counts.keys() | listed.keys():
        count, probability = counts[outcome], min(listed.get(outcome, 0.0), 1.0)
        tail = min(bdtr(count, total, probability), bdtr(total - count, total, 1 - probability))
        if tail < FALSE_ALARM / tests / len(listed):
            raise TdlabError(
                f"The table does not match the environment. {place}, {outcome} came {count} times "
                f"in {total}, but is listed with probability {probability:g}. "
                "Pass the environment to td.train, which steps it live."
            )
