"""A user's step function behind Gymnasium's interface, run as ordinary Python."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformAction, TransformObservation

from tdlab.core.labels import Labels
from tdlab.errors import TdlabError
from tdlab.features.spaces import MASK_KEY, Component
from tdlab.jit.stand_ins import NUMBERS
from tdlab.util.types import Label, Option

# A tdlab Random where the code is compiled, and otherwise a NumPy Generator.
Rng: TypeAlias = Any
Result: TypeAlias = tuple[Label, ...]
Step: TypeAlias = Callable[[Label, Label, Rng], Result]
Start: TypeAlias = Callable[[Rng], Label]
Allowed: TypeAlias = Callable[[Label, Label], bool]
After: TypeAlias = Callable[[Label, Label], tuple[Label, float]]
Info: TypeAlias = dict[str, object]

NO_STATE = "step gave None as the next state, though it did not terminate."


def checked_step(result: object, timed: bool) -> Result:
    """A fourth item that is True or False is more likely Gymnasium's `truncated`."""
    if isinstance(result, tuple) and len(result) == 3 + timed:
        last = result[-1]
        if not timed or (isinstance(last, NUMBERS) and not isinstance(last, (bool, np.bool_))):
            return result
    raise TdlabError(
        f"step must return (next_state, reward, terminated), not {result!r}. A duration may "
        "follow, as a number, in every step or in none."
    )


class FunctionEnv(gymnasium.Env[Label, Label]):
    """Observations and actions are the user's own labels."""

    timed = False

    def __init__(
        self,
        step: Step,
        begin: Start,
        allowed: Allowed | None,
        after: After | None,
        actions: Labels,
        timed: bool = False,
    ) -> None:
        self.step_function, self.begin, self.allowed, self.actions = step, begin, allowed, actions
        self.state: Label = None
        if after is not None:  # Otherwise its identity stays that of earlier versions.
            self.after = after
        if timed:
            self.timed = True

    def reset(self, *, seed: int | None = None, options: Option = None) -> tuple[Label, Info]:
        super().reset(seed=seed)
        self.state = copy.deepcopy(self.begin(self.np_random))  # `step` may change it in place.
        return self.state, self._info()

    def step(self, action: Label) -> tuple[Label, float, bool, bool, Info]:
        result = self.step_function(self.state, action, self.np_random)
        state, reward, terminated, *took = checked_step(result, self.timed)
        if took:
            self.duration = float(took[0])
        if state is not None:
            self.state = state
        elif not terminated:
            raise TdlabError(NO_STATE)
        return self.state, reward, bool(terminated), False, {} if terminated else self._info()

    def _info(self) -> Info:
        if self.allowed is None:
            return {}
        flags = [bool(self.allowed(self.state, action)) for action in self.actions.names]
        return {MASK_KEY: np.array(flags, np.int8)}


def open_function_env(
    open_env: Callable[[], FunctionEnv],
    components: Sequence[Component] | None,
    time_limit: int | None,
    render_mode: str | None,
) -> gymnasium.Env[Label, Label]:
    """Give it real spaces: actions by number, and numeric states as vectors."""
    if render_mode:
        raise TdlabError("A simulator has no picture. Use run.record() to see its episodes.")
    if components is None:
        raise TdlabError("Only a simulator whose states are numbers has a Gymnasium space.")
    inner, shape = open_env(), (len(components),) if components[0].path else components[0].shape
    labelled: Callable[..., Label] = inner.actions.__getitem__
    numbered = TransformAction(inner, labelled, spaces.Discrete(len(inner.actions)))
    vectors = spaces.Box(-np.inf, np.inf, shape, np.float64)
    env = TransformObservation(numbered, functools.partial(np.array, dtype=float), vectors)
    return TimeLimit(env, time_limit) if time_limit else env
