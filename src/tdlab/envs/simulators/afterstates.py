"""A simulator's `after` function, as part of its dynamics."""

import copy
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tdlab.envs.live import Live, LiveGame
from tdlab.envs.observed import Dynamics, Observed
from tdlab.envs.simulators.function_env import After, FunctionEnv, Info
from tdlab.envs.simulators.packing import picker, state_reader, state_writer
from tdlab.errors import TdlabError
from tdlab.features.bases import Lookup
from tdlab.features.encoder import Encoder
from tdlab.features.encoding import Encoding
from tdlab.jit.parts import Callback
from tdlab.jit.primitives import call_python
from tdlab.jit.stand_ins import NUMBERS
from tdlab.util.interrupts import interruptible
from tdlab.util.types import Array, Label, Option

Outcome: TypeAlias = tuple[Label, float, bool, bool, Info]


def _all_alike(state: Label) -> tuple[int]:
    return (0,)


# The options for states that are not listed. Nothing is learned about them, so one feature does.
UNLISTED = {"features": Lookup(_all_alike, 1, width=1)}


def look_ahead(after: After, state: Label, action: Label) -> tuple[Label, float]:
    """Call the user's function in Python. Like `step`, it may change its state in place."""
    result = after(copy.deepcopy(state), action)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], NUMBERS)):
        raise TdlabError(f"after must return (afterstate, reward), not {result!r}.")
    return result


def compiled(
    simulated: type[Dynamics],
    function: After,
    actions: Sequence[Label],
    state: Label,
    afterstate: Label,
) -> type[Dynamics]:
    """Add `after` to compiled dynamics. `state` and `afterstate` are examples."""
    read, action, write = state_reader(state), picker(actions), state_writer(afterstate)

    def after(self: Dynamics, observation: Array, a: int, afterstate: Array) -> float:
        reached, reward = function(read(observation), action(a))
        write(afterstate, reached)
        return float(reward * 1)

    return type("WithAfterstates", (simulated,), {"after": after, "__module__": "simulator"})


class LiveAfter(Live):
    """Steps a `FunctionEnv`, and asks it for its state's afterstates."""

    def attach(self, encoder: Encoder) -> None:
        super().attach(encoder)
        self.reward = np.zeros(1)

        @interruptible
        def on_after(a: int) -> None:
            afterstate, self.reward[0] = look_ahead(self.env.after, self.env.state, self.actions[a])
            encoder.after.observation[:] = encoder.after.flattened(afterstate)

        self.on_after = Callback(on_after)

    def after(self, observation: Array, a: int, afterstate: Array) -> float:
        call_python(self.on_after, a)
        return self.reward[0]


class LiveGameAfter(LiveAfter, LiveGame):
    """The same, in a game."""


class Showing(FunctionEnv):
    """Shows afterstates in place of states, so that their encoding is planned like any other."""

    def reset(self, *, seed: int | None = None, options: Option = None) -> tuple[Label, Info]:
        _, info = super().reset(seed=seed)
        is_allowed: Callable[..., bool] = self.allowed or (lambda *_: True)
        first = next(action for action in self.actions.names if is_allowed(self.state, action))
        return self._afterstate(first), info

    def step(self, action: Label) -> Outcome:
        afterstate = self._afterstate(action)
        return afterstate, *super().step(action)[1:]

    def _afterstate(self, action: Label) -> Label:
        return look_ahead(self.after, self.state, action)[0]


class Planned(Observed):
    """Serves only to plan that encoding. An afterstate has one value, not one for each action."""

    def use(self, encoding: Encoding) -> None:
        self.encoding, self._encodings = encoding, {}
