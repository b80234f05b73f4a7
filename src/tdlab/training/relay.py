"""Steps that one loop takes on a live environment, and that another learns from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tdlab.core.loop import Loop
from tdlab.envs.live import TRUNCATED, Live
from tdlab.envs.observed import ObservedWorld
from tdlab.evaluation.asking import Asked
from tdlab.jit.parts import Callback, parts_within
from tdlab.jit.primitives import call_python
from tdlab.methods.base import UNDECIDED
from tdlab.methods.learner import Learner
from tdlab.util.types import Array, Label

ACTION, INTENT, NEXT_ACTION = range(3)


@dataclass
class Tape:
    """Each array has a row for each reset, whose action is UNDECIDED, and for each step.

    An observation holds a label as its place in `labels`. `error` is what broke the steps off.
    """

    choices: Array
    outcomes: Array
    observations: Array
    masks: Array
    labels: list[Label]
    steps: int
    error: Exception | None


class Relay(Loop[Learner]):
    """Takes a loop over, and shows Python each `choice`, to note or to overrule.

    Recording and replaying differ only in their callbacks, so they share their compiled code.
    """

    def __init__(self, loop: Loop[Learner]) -> None:
        vars(self).update(vars(loop))
        self.choice, self.replays = np.zeros(3, np.int64), False
        self.on_choice = Callback(lambda _: None)

    choose_and_step = Loop.act  # Only users' code is compiled with super().

    def act(self) -> None:
        if self.replays:  # The rule still acts once a step, for whatever it counts there.
            self.actor.insist_on(UNDECIDED)
        self.choose_and_step()
        self.choice[ACTION], self.choice[INTENT] = self.action, self.actor.rule._intent
        call_python(self.on_choice, 0)
        if self.replays:
            self.action = int(self.choice[ACTION])
            self.actor.rule._intent = int(self.choice[INTENT])
            self.actor.insist_on(int(self.choice[NEXT_ACTION]))  # Sarsa bootstraps from this.


def record(loop: Relay) -> Callable[[Exception | None], Tape]:
    """Start to note a loop's steps. Return a function that gives them, with any error."""
    world, live = _sides(loop)
    reset, encoder = live.on_reset.function, world.encoder
    rows: list[list[Array]] = []

    def note(_: int) -> None:
        mask = live.allowed if live.masked else live.allowed[:0]
        rows.append(
            [each.copy() for each in (loop.choice, live.outcome, encoder.observation, mask)]
        )

    def note_reset(seed: int) -> None:
        reset(seed)
        loop.choice[ACTION] = UNDECIDED
        note(seed)

    def tape(error: Exception | None) -> Tape:
        choices, outcomes, observations, masks = (np.array([r[i] for r in rows]) for i in range(4))
        if rows:
            choices[:, NEXT_ACTION] = np.append(choices[1:, ACTION], UNDECIDED)
            outcomes[-1, TRUNCATED] += error is None  # The next tape starts from a reset.
        steps = sum(row[0][ACTION] != UNDECIDED for row in rows)
        return Tape(choices, outcomes, observations, masks, [*encoder.names], int(steps), error)

    live.on_reset, loop.on_choice = Callback(note_reset), Callback(note)
    return tape


def replay(loop: Relay, tape: Tape) -> None:
    """Make a loop's next steps those of a tape. It numbers labels and states as it meets them."""
    world, live = _sides(loop)
    observation, names = world.encoder.observation, world.encoder.names
    kinds = [each.kind for each in world.encoder.components for _ in each.low]
    labelled, row = [d for d, kind in enumerate(kinds) if kind == "label"], -1

    def show(_: int) -> None:
        nonlocal row
        row += 1
        live.outcome[:], observation[:] = tape.outcomes[row], tape.observations[row]
        if live.masked:
            live.allowed[:] = tape.masks[row]
        for d in labelled:
            observation[d] = names.setdefault(tape.labels[int(observation[d])], len(names))

    def overrule(_: int) -> None:
        loop.choice[:] = tape.choices[row]

    for part in parts_within(loop.actor):
        if isinstance(part, Asked):  # The tape has its answers, and no raw observations.
            part.ask = Callback(lambda _: None)
    live.on_reset = live.on_step = Callback(show)
    loop.on_choice, loop.replays = Callback(overrule), True


def _sides(loop: Relay) -> tuple[ObservedWorld, Live]:
    assert isinstance(loop.world, ObservedWorld)
    assert isinstance(loop.world.dynamics, Live)
    return loop.world, loop.world.dynamics
