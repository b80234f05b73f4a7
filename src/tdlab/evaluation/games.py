"""How good is a policy at a game? It is measured in each seat, against an opponent."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tdlab.core.loop import World
from tdlab.core.random import Random
from tdlab.core.signs import Signs
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.errors import NoFiniteAnswerError
from tdlab.evaluation.grading import Grade
from tdlab.evaluation.playing import FixedPolicy, RollOuts
from tdlab.jit.parts import shared
from tdlab.mdp.chains import Chain
from tdlab.mdp.graph import reachable
from tdlab.mdp.minimax import RESOLUTION, facing, minimax, movers_q
from tdlab.mdp.model import Model
from tdlab.mdp.optimal import optimum
from tdlab.methods.support.behaviours import Behaviour, RandomPolicy
from tdlab.util.statistics import Interval, share_interval
from tdlab.util.types import Array
from tdlab.values.task import Task

# The signs of players 0 and 1.
SEATS = (1, -1)


@dataclass(frozen=True)
class Seat:
    """What a policy earns for itself as one player: against a best response, or else at random.

    `exploitability` is what a best response gains over the minimax value. A game is won if its
    rewards sum to more than 0 for this seat. Intervals are 95%; `loss_interval` is of a share.
    """

    value: float
    best_value: float | None = None
    exploitability: float | None = None
    interval: Interval | None = None
    wins: int | None = None
    draws: int | None = None
    losses: int | None = None
    loss_interval: Interval | None = None
    unfinished: int | None = None


@dataclass(frozen=True, repr=False, kw_only=True)
class GameGrade(Grade):
    """`seats` are its results as players 0 and 1; `value` and `best_value` are those of the first.

    With a model, it is `optimal` if a best response gains nothing from the start in either seat.
    `mistakes` counts those of all `positions` in which its move is worse than the best, and
    `loops` says that it goes round in circles where it should win. `ends` is for self-play.
    """

    seats: tuple[Seat, ...]
    mistakes: int | None = None
    positions: int | None = None

    @property
    def exploitability(self) -> float | None:
        """The most that a best response gains in either seat. None without a model."""
        return max(seat.exploitability or 0.0 for seat in self.seats) if self.exact else None

    @property
    def verdict(self) -> str:
        """What the figures show, in a line."""
        from tdlab.views.game_text import game_verdict

        return game_verdict(self)

    def __repr__(self) -> str:
        from tdlab.views.game_text import game_text

        return game_text(self)

    def to_dict(self) -> dict[str, object]:
        """Return the fields, with `exact`, `verdict` and `exploitability`."""
        return super().to_dict() | {"exploitability": self.exploitability}


class Versus(Behaviour):
    """`own` moves in the states of this `sign`, and `other` in the rest."""

    def __init__(self, own: Behaviour, other: Behaviour, signs: Signs, sign: float) -> None:
        self.own, self.other, self.signs, self.sign = own, other, signs, sign

    def sample(self, s: int, rng: Random) -> int:
        if self.signs.of[s] == self.sign:
            return self.own.sample(s, rng)
        return self.other.sample(s, rng)


@dataclass(frozen=True, kw_only=True)
class AgainstRandom(FixedPolicy):
    """Plays the states of one sign, and leaves the others to a random opponent."""

    sign: int

    def behaviour(self, env: Environment, world: World, task: Task, steps: int = 0) -> Behaviour:
        own = super().behaviour(env, world, task, steps)
        return Versus(own, RandomPolicy(task), task.signs, float(self.sign))


def exact_game_grade(mdp: MDP, policy: Array) -> GameGrade:
    """Measure an action for each state against the minimax values and both best responses."""
    model, signs, gamma = mdp.model, mdp.signs, mdp.gamma
    assert signs is not None
    v, _, error = model.remembered(("minimax", gamma), lambda: minimax(model, signs, gamma))
    q, noise = movers_q(model, signs, gamma, v), 2 * error + RESOLUTION * np.abs(v).max()
    mistakes = int((q[np.arange(len(q)), policy] < q.max(axis=1) - noise).sum())
    seats, falls_short = [], False
    for sign in SEATS:
        earned = -_most_for_opponent(facing(model, signs, policy, sign), gamma)
        falls_short |= bool((earned < sign * v - noise).any())
        value, best = (float(model.from_start(each)) + 0.0 for each in (earned, sign * v))
        seats.append(Seat(value, best, best - value if best - value > noise else 0.0))
    return GameGrade(
        gamma,
        seats[0].value,
        None,
        float(model.from_start(Chain.of(model, policy).values_and_ends(gamma)[1])),
        best_value=seats[0].best_value,
        optimal=not any(seat.exploitability for seat in seats),
        loops=falls_short and not mistakes and gamma == 1,
        time_limit=mdp.time_limit,
        seats=tuple(seats),
        mistakes=mistakes,
        positions=int((~model.terminal).sum()),
    )


def played_game_grade(policy: FixedPolicy, play: Callable[[FixedPolicy], RollOuts]) -> GameGrade:
    """Let `play` roll out games against a random opponent, from each seat."""
    played = [play(AgainstRandom(**vars(policy), sign=sign)) for sign in SEATS]
    first, seats = played[0], tuple(map(_seat, played, SEATS))
    return GameGrade(
        first.gamma,
        seats[0].value,
        float(first.scores.mean()),
        first.ends,
        episodes=sum(len(each.values) for each in played),
        interval=first.interval,
        time_limit=first.time_limit,
        seats=seats,
    )


def _seat(played: RollOuts, sign: int) -> Seat:
    own, games = replace(played, values=sign * played.values), len(played.values)
    wins, losses = (int((side * played.scores > 0).sum()) for side in (sign, -sign))
    return Seat(
        float(own.values.mean()),
        interval=own.interval,
        wins=wins,
        draws=games - wins - losses,
        losses=losses,
        loss_interval=share_interval(losses, games),
        unfinished=round((1 - played.ends) * games),
    )


def _most_for_opponent(model: Model, gamma: float) -> Array:
    """At gamma 1 it may find a loop that pays for ever, though perhaps not from the start."""
    try:
        return optimum(model, gamma, tolerance=0.0).v
    except NoFiniteAnswerError:
        carry = model.carry * model.per_outcome(model.mask.ravel())
        met = reachable(replace(model, carry=shared(carry)).rows, model.start)
    rewards = shared(model.expected_reward * met.repeat(model.n_actions))
    try:
        return np.where(met, optimum(replace(model, expected_reward=rewards), gamma).v, np.inf)
    except NoFiniteAnswerError:
        return np.full(model.n_states, np.inf)
