"""What every method is: a record of settings, and a rule that learns from steps."""

import dataclasses
import inspect
import math
import re
from typing import Any, ClassVar, Self, TypeAlias, dataclass_transform

import numpy as np

from tdlab.core.random import AGENT, Random
from tdlab.errors import TdlabError
from tdlab.jit import fingerprint
from tdlab.jit.parts import Fixed, Part
from tdlab.jit.primitives import assign
from tdlab.methods.support.schedules import Budget, Schedule, Visits
from tdlab.methods.support.timetable import Decay, Tally, Timetable
from tdlab.util.checks import number, suggestion, whole
from tdlab.values.base import ActionMask
from tdlab.values.task import Task

# Users give a number, a schedule, or None for the default. Inside a rule it is always a float.
Setting: TypeAlias = Any

UNDECIDED = -1
SHARES = ("alpha", "epsilon", "lam")
NON_NEGATIVE = ("beta", "temperature", "threshold", "cutoff")
COUNTED = ("alpha", "beta", "epsilon", "temperature")


@dataclass_transform(kw_only_default=True)
class Method(Part):
    """Annotated class attributes are the settings. Subclasses are immutable dataclasses.

    To learn, tdlab makes a working copy, the agent, and calls `setup` on it. There `self.gamma`
    is the discount, `self.rng` the random stream, and each setting has its current value.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    dials: ClassVar[tuple[str, ...]] = ()
    # Learns the value of a given policy, and not a policy.
    predicts: ClassVar[bool] = False
    # Maximises the reward per step of a task that never ends.
    average_reward: ClassVar[bool] = False
    # Whether a step size by visit count follows visits to the state, not the state and action.
    counts_states: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        for name, value in list(vars(cls).items()):
            is_setting = name in cls.dials or (
                type(value) in (float, int, bool, str)
                and not hasattr(Method, name)
                and name[0] != "_"
            )
            if is_setting and name not in inspect.get_annotations(cls):
                cls.__annotations__[name] = "Setting"  # `alpha = 0.1` means `alpha: Setting = 0.1`.
        dataclasses.dataclass(cls, kw_only=True, init=False, repr=False, eq=False)
        cls.dials = tuple(field.name for field in dataclasses.fields(cls))
        if "gamma" in cls.dials:
            raise TdlabError("gamma is the environment's, not a setting. Use td.train(gamma=...).")

    def __init__(self, **settings: Any) -> None:
        for name in settings.keys() - set(self.dials):
            raise TdlabError(
                f"{type(self).__name__} has no setting {name!r}.{suggestion(name, self.dials)} "
                f"Its settings are: {', '.join(self.dials)}."
            )
        for field in dataclasses.fields(self):
            value = settings.get(field.name, field.default)
            if value is dataclasses.MISSING:
                raise TdlabError(f"{type(self).__name__} needs a value for {field.name}.")
            vars(self)[field.name] = _checked(field, value)
        self.check()

    def __setattr__(self, name: str, value: Any) -> None:
        if "rng" not in vars(self):
            raise dataclasses.FrozenInstanceError(f"Use method.replace({name}=...) for a new one.")
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in self.dials
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        shown = (
            f"{name}={'<table>' if isinstance(value, np.ndarray) else repr(value)}"
            for name, value in self.settings().items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    @classmethod
    def name(cls) -> str:
        """Return the spelling for the command line, such as `q-learning`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", cls.__name__).lower()

    def settings(self) -> dict[str, Any]:
        """Return the settings that differ from the class's defaults."""
        return {
            field.name: value
            for field in dataclasses.fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray) or value != field.default
        }

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.settings() | changes)

    # What a method defines. The first five run in Python, and the others are compiled.

    def check(self) -> None:
        """Refuse settings that make no sense."""

    def defaults(self, task: Task) -> dict[str, Any]:
        """Return values for the settings that were left as None."""
        return {}

    def effort(self) -> float:
        """Return a step's rough cost, where Q-learning's is 1. It scales the default budget."""
        return 1.0

    def lookback(self, time_limit: int) -> int:
        """Return how many steps back the rule may refer to a state."""
        return 1

    def setup(self, task: Task) -> None:
        """Create the stores and any other memory."""

    def act(self, s: int) -> int:
        raise NotImplementedError

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        """Learn from one step. A step that was only cut off is not `terminated`."""
        raise NotImplementedError

    def end_episode(self, s: int, terminated: bool) -> None:
        """Follows an episode's last `learn`. If it was not `terminated`, it was cut off in `s`."""

    def is_full(self) -> bool:
        """Say that memory is full, and Python will call `grow` before the next step."""
        return False

    def grow(self) -> None:
        raise NotImplementedError

    # What a rule can call.

    def commit(self, s: int) -> int:
        """Choose the next action now, if it is not chosen yet. The loop will take it."""
        self.committed: int
        if self.committed == UNDECIDED:
            self.committed = self.act(s)
        return self.committed

    def step_size(self, s: int, a: int) -> float:
        """Return alpha for any state and action. `self.alpha` is that of the current step."""
        return self.alpha_decay.at(self.times_seen(s, a)) if self.alpha_decay.active else self.alpha  # type: ignore[attr-defined]

    # What the engine calls.

    def resolved(self, task: Task) -> Self:
        """Return the method with its defaults for this task filled in."""
        defaults = self.defaults(task).items()
        missing = {name: value for name, value in defaults if getattr(self, name) is None}
        return self.replace(**missing) if missing else self

    def agent(self, task: Task, budget: Budget, seed: int) -> Self:
        """Return a working copy, with its memory set up."""
        if type(self).learn is Method.learn:
            raise TdlabError(f"{type(self).__name__} needs a learn(self, s, a, r, s2, terminated).")
        agent = object.__new__(type(self))
        vars(agent).update(vars(self), rng=Random(seed, AGENT))
        agent.wire(task, budget)
        wired = {
            name: part for name, part in vars(agent).items() if name not in (*self.dials, "q", "v")
        }
        agent.setup(task)
        for name, value in vars(agent).items():
            if wired.get(name, value) is not value or inspect.isfunction(
                getattr(type(self), name, None)
            ):
                raise TdlabError(f"tdlab itself uses self.{name}. Choose another name for yours.")
        agent.follow_schedules(0, 0)
        return agent

    def wire(self, task: Task, budget: Budget) -> None:
        self.rng: Random
        self.gamma = task.gamma
        self.committed = UNDECIDED
        # A user's rule may commit through any helper.
        cls: Any = type(self)
        self.commits = Fixed(not fingerprint.is_ours(cls) or fingerprint.mentions(cls, "commit"))
        self.offers = ActionMask(task.n_actions, task.mask)
        self.acts_its_own_way = Fixed(not fingerprint.is_ours(cls.act))
        self.visits = Tally(task.n_indices, task.n_actions)
        self.by_state = Fixed(self.counts_states)
        self.alpha_decay = Decay(getattr(self, "alpha", None))
        self.beta_decay = Decay(getattr(self, "beta", None))
        self.alpha_dial = Fixed(self.dials.index("alpha") if "alpha" in self.dials else -1)
        self.beta_dial = Fixed(self.dials.index("beta") if "beta" in self.dials else -1)
        timed = {}
        for dial, name in enumerate(self.dials):
            if isinstance(schedule := getattr(self, name), Schedule):
                setattr(self, name, schedule.start)
                if isinstance(schedule, Visits):
                    task.require_table(f"{name} by visit count")
                else:
                    timed[dial] = schedule
        self.timetable = Timetable(timed, budget)

    def decide(self, s: int) -> int:
        a = self.committed if self.commits else UNDECIDED
        if a == UNDECIDED:
            a = self.act(s)
        else:
            self.committed = UNDECIDED
        if self.acts_its_own_way and not (
            0 <= a < self.offers.n_actions and self.offers.allows(s, a)
        ):
            raise IndexError("act returned an action that the state does not offer")
        return a

    def experience(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        self.visits.counts[s, a] += 1
        if self.alpha_decay.active:
            assign(self, self.alpha_dial, self.alpha_decay.at(self.times_seen(s, a)))
        if self.beta_decay.active:
            assign(self, self.beta_dial, self.beta_decay.at(self.times_seen(s, a)))
        self.learn(s, a, r, s2, terminated)

    def times_seen(self, s: int, a: int) -> int:
        return self.visits.of_state(s) if self.by_state else self.visits.counts[s, a]

    def leave(self, s: int, terminated: bool) -> None:
        self.end_episode(s, terminated)
        self.committed = UNDECIDED

    def follow_schedules(self, episodes: int, steps: int) -> int:
        return self.timetable.apply(self, episodes, steps)


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    name = field.name
    low = 0 if name in SHARES or name in NON_NEGATIVE else -math.inf
    high = 1 if name in SHARES else math.inf
    if isinstance(value, Schedule):
        if field.type in ("int", "bool", "str", int, bool, bool | None, str) or name in (
            "initial",
            "policy",
        ):
            raise TdlabError(f"{name} cannot follow a schedule.")
        if isinstance(value, Visits) and name not in COUNTED:
            raise TdlabError(f"Only {', '.join(COUNTED)} can follow a visit count, not {name}.")
        number(f"{name}'s start", value.start, low, high)
        number(f"{name}'s end", value.end, low, high)
        return value
    if value is None and field.default is None:
        return None
    if field.type in ("bool", bool, bool | None) and not isinstance(value, (bool, np.bool_)):
        raise TdlabError(f"{name} must be True or False, not {value!r}.")
    if name in ("initial", "policy") and isinstance(value, (list, tuple, np.ndarray)):
        try:
            table = np.array(value, float)
        except ValueError as error:
            raise TdlabError(f"{name} must be a table of numbers: {error}") from None
        table.flags.writeable = False
        return table
    if field.type in ("int", int):
        return whole(name, value, -(2**62))
    is_real = field.type in ("float", float) or isinstance(field.default, float)
    return number(name, value, low, high) if is_real or low == 0 or name == "initial" else value
