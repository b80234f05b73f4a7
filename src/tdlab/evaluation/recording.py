"""Played steps as a log."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tdlab.core.costs import turned
from tdlab.core.curve import Curve
from tdlab.core.loop import Actor, Loop
from tdlab.core.random import PLAYER, Random
from tdlab.core.signs import PLAYER_COLUMN
from tdlab.envs.base import Environment
from tdlab.errors import TdlabError
from tdlab.evaluation.playing import FixedPolicy
from tdlab.features.bases import Adaptive, Tiling
from tdlab.features.encoder import Encoder
from tdlab.jit.parts import lengthened
from tdlab.methods.support.behaviours import Behaviour
from tdlab.util.checks import check_size
from tdlab.values.base import ActionMask
from tdlab.values.task import Task

if TYPE_CHECKING:
    import pandas as pd

STATE, ACTION, NEXT_STATE, TERMINATED, TRUNCATED, MOVER = range(6)


class Recorder(Actor):
    """Keeps every step. With tiles, a state is known by its tile in the first tiling."""

    def __init__(self, behaviour: Behaviour, task: Task, seed: int) -> None:
        self.behaviour, self.rng = behaviour, Random(seed, PLAYER)
        self.actions, self.signs = ActionMask(task.n_actions, task.mask), task.signs
        self.states = replace(task, after=None).state_values().store
        self.clock, self.durations = task.clock, np.zeros(1024)
        self.log, self.rewards, self.size = np.zeros((1024, 6), np.int32), np.zeros(1024), 0

    def decide(self, s: int) -> int:
        return self.behaviour.sample(s, self.rng)

    def observe(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        i = self.size
        self.log[i, STATE], self.log[i, NEXT_STATE] = self.states.row(s, 0), self.states.row(s2, 0)
        self.log[i, ACTION], self.log[i, TERMINATED], self.rewards[i] = a, terminated, r
        if self.signs.active:
            self.log[i, MOVER] = self.signs.of[s] < 0
        self.durations[i] = self.clock.last()
        self.size += 1

    def end_episode(self, s: int, terminated: bool) -> None:
        self.log[self.size - 1, TRUNCATED] = not terminated

    def is_full(self) -> bool:
        return self.size == len(self.rewards)

    def make_room(self) -> None:
        if self.is_full():
            check_size(1, 1, size := 2 * self.size)
            self.log, self.rewards = lengthened(self.log, size), lengthened(self.rewards, size)
            self.durations = lengthened(self.durations, size)


def recording_loop(
    env: Environment, policy: FixedPolicy, episodes: int, seed: int
) -> Loop[Recorder]:
    world = policy.world(env, seed)
    task = env.task(world, env.cap)
    loop = Loop(
        world, Recorder(policy.behaviour(env, world, task), task, seed), Curve(1, episodes), env.cap
    )
    loop.aim(episodes, None)
    return loop


def log_frame(loop: Loop[Recorder], env: Environment) -> "pd.DataFrame":
    import pandas as pd

    from tdlab.util.columns import label_column

    log, encoder = loop.actor.log[: loop.actor.size], env.encoder(loop.world)
    basis = encoder.encoding.basis if isinstance(encoder, Encoder) else None
    if basis and not isinstance(basis, (Tiling, Adaptive)):
        raise TdlabError("These features give no name to a state. Log steps of run.act yourself.")
    states = label_column(range(len(encoder)) if basis else encoder.labels())
    return pd.DataFrame(
        {
            "episode": np.append(0, (log[:, TERMINATED] | log[:, TRUNCATED]).cumsum())[:-1],
            "state": states[log[:, STATE]],
            "action": label_column(env.actions.names)[log[:, ACTION]],
            "cost" if env.minimise else "reward": turned(
                loop.actor.rewards[: len(log)], env.minimise
            ),
            "next_state": states[log[:, NEXT_STATE]],
            "terminated": log[:, TERMINATED] > 0,
            "truncated": log[:, TRUNCATED] > 0,
        }
        | ({"duration": loop.actor.durations[: len(log)]} if env.timed else {})
        | ({PLAYER_COLUMN: log[:, MOVER]} if env.is_game else {})
    )
