"""A person plays a game against a run's policy."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from tdlab.core.driver import Driver
from tdlab.core.labels import Labels, plain
from tdlab.core.loop import BETWEEN_EPISODES
from tdlab.core.random import Random, checked_seed
from tdlab.core.signs import sign_of
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import ObservedWorld
from tdlab.evaluation.games import Versus
from tdlab.evaluation.recording import log_frame, recording_loop
from tdlab.methods.support.behaviours import Behaviour
from tdlab.training.run import Run
from tdlab.util.checks import number, whole
from tdlab.util.layout import figure, printable
from tdlab.util.types import Observation
from tdlab.values.base import ActionMask

if TYPE_CHECKING:
    import pandas as pd

QUIT = ("q", "quit")


class Typed(Behaviour):
    """Takes the action that was last typed."""

    action = 0

    def sample(self, s: int, rng: Random) -> int:
        return self.action


def play_against(
    run: Run,
    seat: int,
    show: Callable[[Observation], object],
    games: int,
    epsilon: float,
    seed: int | None,
) -> tuple[int, Callable[[], "pd.DataFrame"]]:
    """Play with a person as player `seat`, until the games or the input end.

    Return the number of moves, and what makes their log: not all features give states names.
    """
    env, policy = run.require_env(), run.to_play(number("epsilon", epsilon, 0, 1))
    loop = recording_loop(env, policy, whole("episodes", games), checked_seed(seed))
    world, recorder, typed, sign = loop.world, loop.actor, Typed(), sign_of(seat)
    recorder.behaviour = Versus(typed, recorder.behaviour, recorder.signs, sign)

    def draw(s: int) -> None:
        if isinstance(world, ObservedWorld):
            print(f"\n{show(world.dynamics.position(world.encoder.observation))}")
        elif isinstance(env, MDP):
            print(f"\n{show(env.states[s])}")

    print(f"You are player {seat}. Type a move, or q to stop.")
    with Driver(loop, compiled=False) as driver:
        while not loop.finished:
            loop.begin_episode()
            loop.make_room()
            is_yours, before = recorder.signs.of[loop.state] == sign, loop.episode_return
            if is_yours:
                draw(loop.state)
                if (action := _ask(env.actions, recorder.actions, loop.state)) is None:
                    print("\nThe game was left unfinished.")
                    break
                typed.action = action
            driver.advance(1)
            if not is_yours:
                print(f"tdlab plays {_spelled(env.actions, loop.action)}.")
            if loop.state == BETWEEN_EPISODES:
                draw(loop.next_state)
                print(_result(sign * (before + loop.reward) + 0.0, loop.terminated))
    return loop.steps, lambda: log_frame(loop, env)


def position_text(state: Observation) -> str:
    """PettingZoo's boards are planes of flags. A cell shows the first that is set, from 1."""
    board = state.get("observation", state) if isinstance(state, dict) else state
    if isinstance(board, np.ndarray) and board.ndim == 3 and np.isin(board, (0, 1)).all():
        cells = np.where(board.any(axis=2), (board.argmax(axis=2) + 1).astype(str), ".")
        return "\n".join(map(" ".join, cells))
    return str(board)


def _ask(actions: Labels, mask: ActionMask, s: int) -> int | None:
    """Ask until the move is allowed. Return None if the person stops."""
    moves = {_spelled(actions, a): a for a in range(len(actions)) if mask.allows(s, a)}
    while True:
        try:
            answer = input(f"Your move ({', '.join(moves)}): ").strip()
        except EOFError:
            return None
        alike = [a for name, a in moves.items() if _bare(name) == _bare(answer)]
        if answer in moves or len(alike) == 1:
            return moves[answer] if answer in moves else alike[0]
        if answer.lower() in QUIT:
            return None
        print(f"{answer!r} is not a move that you can make here.")


def _spelled(actions: Labels, a: int) -> str:
    return printable(str(plain(actions[a])))


def _bare(move: str) -> list[str]:
    """So that (1, 2) may be typed as 1 2, and Hold as hold."""
    return move.lower().strip("()").replace(",", " ").replace("'", "").split()


def _result(total: float, terminated: bool) -> str:
    result = "You win" if total > 0 else "You lose" if total < 0 else "It is a draw"
    return f"{result if terminated else 'The game was cut off'}. Your total: {figure(total)}."
