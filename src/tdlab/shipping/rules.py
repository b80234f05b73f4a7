"""A simple rule, which is a policy too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.labels import Labels, plain
from tdlab.core.policy import FunctionPolicy, Spaces
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.errors import TdlabError
from tdlab.evaluation.shipping import Exportable
from tdlab.features.spaces import MASK_KEY, flat_mask
from tdlab.shipping.standalone import by_rule, named
from tdlab.util.display import Display
from tdlab.util.layout import figure, printable, span
from tdlab.util.statistics import Interval
from tdlab.util.types import Array, Label, Observation

# The places of the fields that are added up.
Sum = tuple[int, ...]


class Branch(NamedTuple):
    """If all `tests` hold, the action is `level` less a sum of fields, which may have none."""

    tests: list[tuple[Sum, str, Label]]
    places: Sum
    level: float


@dataclass(eq=False, repr=False)
class Rule(FunctionPolicy, Exportable, Display):
    """The first of `branches` that applies gives the action, or else the nearest that is allowed.

    `loss` is how much worse it does than the policy from which it came, whose value is `value`.
    It is exact, or has a 95% `interval`. With no environment to measure on, all three are None.
    """

    branches: list[Branch]
    names: Sequence[str]
    actions: Labels
    # Each action as a number: itself, or its place in the list.
    scale: list[float]
    env: Environment | None
    masked: bool
    # Whether, for want of branches, it takes an action that a log never has in a common state.
    strays: bool = False
    value: float | None = None
    loss: float | None = None
    interval: Interval | None = None
    measure: str = "value"

    def __post_init__(self) -> None:
        super().__init__(self.act, is_table=True)
        self.spaces: Spaces | None = self.env.spaces if isinstance(self.env, MDP) else None

    def act(self, observation: Observation, mask: ArrayLike | None = None) -> Label:
        """Return the action. Without a `mask`, it uses the observation's or the environment's."""
        if mask is None and isinstance(observation, dict):
            mask = observation.get(MASK_KEY)
        if mask is None and self.masked:
            if self.spaces:
                mask = self.spaces.mask[self.spaces.states.index(observation)]
            elif self.env and self.env.allowed_in:
                mask = self.env.allowed_in(observation)
            else:
                raise TdlabError("Some states bar some actions, so pass this one's mask.")
        allowed = np.ones(len(self.actions)) if mask is None else flat_mask(mask, self.actions)
        return self.answer(observation, 0, self.actions, allowed)

    def answer(self, state: Observation, step: int, actions: Labels, allowed: Array) -> Label:
        """Return the action, among those that an environment allows."""
        try:
            ranked = by_rule(self.branches, self.scale, named(state, self.names))
        except (TypeError, ValueError) as error:
            raise TdlabError(f"Cannot read the state {state!r}: {error}") from None
        for a in ranked:
            b = a if actions is self.actions else actions.find(self.actions[a])
            if b is not None and allowed[b]:
                return self.actions[a]
        raise TdlabError(f"None of this rule's actions is allowed in {state!r}.")

    def to_dict(self) -> dict[str, object]:
        """Return what `--json` prints."""
        figures = {name: getattr(self, name) for name in ("value", "loss", "interval")}
        return {"branches": self._words()} | figures

    def __repr__(self) -> str:
        lines = [*map(printable, self._words())]
        lines += ["Where that is not allowed, take the nearest action that is."] * self.masked
        lines += ["Some states get an action never logged there. Raise branches."] * self.strays
        if self.loss is None:
            return "\n".join([*lines, "What it loses is not measured. Pass an environment."])
        change = f"{'gains' if self.loss < 0 else 'loses'} {figure(abs(self.loss), 4)}"
        ends = sorted(-x if self.loss < 0 else x for x in self.interval or ())
        how = f"95% interval: {span(*ends)}" if ends else "exactly"
        if np.isinf(ends).any() and np.isfinite(self.loss):
            how = "too few episodes differed for an interval" if self.loss else "in every episode"
        whole = f"the full policy's {self.measure}, {figure(self.value, 4)}"
        return "\n".join([*lines, f"Against {whole}, it {change} ({how})."])

    def _words(self) -> list[str]:
        def total(places: Sum) -> str:
            names = (self.names[place] or "state" for place in places)
            return " + ".join(f"state[{name}]" if name.isdigit() else name for name in names)

        def condition(places: Sum, test: str, bound: Label) -> str:
            if test == "is":
                return f"{total(places)} is {bound!r}"
            limit = f"at most {bound - 1}" if isinstance(bound, int) else f"below {bound:.12g}"
            return f"{total(places)} is {limit}"

        lines: list[str] = []
        for tests, places, level in self.branches:
            when = " and ".join(condition(*each) for each in tests)
            openings = ("Otherwise", f"Else if {when}") if lines else ("Always", f"If {when}")
            if places:
                what = f"bring {total(places)} up to {level:.12g}"
            else:
                what = f"choose {plain(self.actions[self.scale.index(level)])!r}"
            lines.append(f"{openings[bool(tests)]}: {what}.")
        return lines
