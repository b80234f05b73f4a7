"""What every method is: its settings, and a rule that learns from steps."""

import dataclasses
import inspect
import re
from numbers import Real
from typing import ClassVar, Self, TypeVar, dataclass_transform

import numpy as np

from tdlab.core.afterstates import Afterstates
from tdlab.core.costs import turned
from tdlab.core.random import Random
from tdlab.errors import TdlabError
from tdlab.jit import fingerprint
from tdlab.jit.parts import Fixed, Part
from tdlab.mdp.estimated import Outlook
from tdlab.methods.support.centring import CENTRING
from tdlab.methods.support.settings import KINDS, REQUIRED, Setting, plain_setting
from tdlab.methods.support.timetable import ByVisits, VisitCounts
from tdlab.util.checks import suggestion
from tdlab.util.types import Option
from tdlab.values.base import ActionValues, Estimates, StateValues
from tdlab.values.task import Task

UNDECIDED = -1


@dataclass_transform(kw_only_default=True)
class Method(Part):
    """The base of all methods. Class attributes are the settings, and instances are immutable.

    To learn, tdlab makes a working copy and calls `setup` on it. There `self.gamma` is the
    discount, `self.rng` the random stream, and each setting has its current value. All else that
    tdlab keeps on it starts with an underscore, so a subclass is free in its names.
    """

    _settings: ClassVar[dict[str, Setting[object]]] = {}
    # Learns the value of a given policy, and not a policy.
    _predicts: ClassVar[bool] = False
    # Maximises the reward per step of a task that never ends.
    _average: ClassVar[bool] = False
    # Whether it can learn a game, where a step's discount is negative if the turn passes.
    _plays: ClassVar[bool] = False
    # Whether it plans between steps, and can tell when more of them would gain little.
    _settles: ClassVar[bool] = False
    # Whether it lays out adaptive tiles. Other methods get a grid of tiles by default.
    _adapts: ClassVar[bool] = False
    # Whether settings by visit count follow visits to the state, not the state and action.
    _counts_states: ClassVar[bool] = False
    # Whether its own rule reads the visit counts.
    _reads_visits: ClassVar[bool] = False
    # False where a class's own rule never calls `commit`. It saves a test in every step.
    _commits: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        cls._settings = {}
        for base in reversed(cls.__mro__):
            _declare(base, cls._settings)
        for name in cls._settings.keys() & {"gamma", "rng"}:
            raise TdlabError(f"{name} is the run's, not a setting. See td.train(gamma=, seed=).")

    def __init__(self, **settings: Option) -> None:
        owner, known = type(self).__name__, self._settings
        for name in settings.keys() - known:
            raise TdlabError(
                f"{owner} has no setting {name!r}.{suggestion(name, known)} "
                f"Its settings are: {', '.join(known)}."
            )
        for name, setting in known.items():
            if (value := settings.get(name, setting.default)) is REQUIRED:
                raise TdlabError(f"{owner} needs a value for {name}.")
            if value is not None and settings.get(setting.unless or "") is not None:
                raise TdlabError(f"Give {name} or {setting.unless}, not both.")
            vars(self)[name] = setting.checked(name, value)
        self._validate()

    def __setattr__(self, name: str, value: object) -> None:
        if "rng" not in vars(self):
            raise dataclasses.FrozenInstanceError(f"Use method.replace({name}=...) for a new one.")
        if name in self._locked:
            raise TdlabError(self._locked[name])
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in self._settings
        )

    def __hash__(self) -> int:
        values = (getattr(self, name) for name in self._settings)
        return hash((type(self), *(value for value in values if isinstance(value, Real))))

    def __repr__(self) -> str:
        shown = (f"{name}={_brief(value)}" for name, value in given_settings(self).items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def replace(self, **changes: Option) -> Self:
        """Return the method with some settings changed."""
        return type(self)(**given_settings(self) | changes)

    # What a method defines. The first three run in Python, and the others are compiled.

    def defaults(self, task: Task) -> dict[str, Option]:
        """Return values for the settings that were left as None."""
        return {}

    def lookback(self, time_limit: int) -> int:
        """Return how many steps back the rule may refer to a state."""
        return 1

    def setup(self, task: Task) -> None:
        """Create the stores and any other memory."""

    def act(self, s: int) -> int:
        """Choose an action."""
        raise NotImplementedError

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        """Learn from one step. A step that was only cut off is not `terminated`."""
        self.learn_step(s, a, r, s2, 0.0 if terminated else self.gamma)

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        """As `learn`, for a step that carries its discount: `self.gamma`, or 0 at an end."""
        raise NotImplementedError

    def end_episode(self, s: int, terminated: bool) -> None:
        """Follows an episode's last `learn`. If it was not `terminated`, it was cut off in `s`."""

    # What a rule can call.

    def commit(self, s: int) -> int:
        """Choose the next action now, if it is not chosen yet. The loop will take it."""
        if self._next_action == UNDECIDED:
            self._next_action: int = self._choose(s)
        return self._next_action

    def step_size(self, s: int, a: int) -> float:
        """Return alpha for any state and action. `self.alpha` is that of the current step."""
        return self._alpha.at(self._times_seen(s, a)) if self._alpha.active else self.alpha  # type: ignore[attr-defined]

    # What tdlab's own families of methods extend.

    def _validate(self) -> None:
        """Refuse settings that make no sense."""

    def _effort(self) -> float:
        """Return a step's rough cost, where Q-learning's is 1. It scales the default budget."""
        return 1.0

    def _policies(self) -> dict[str, Option]:
        """Return the settings that are policies, which must be matched to an environment."""
        return {}

    def _affordable(self, task: Task) -> float:
        """Return the most steps for a default budget. Each costs more with more active features."""
        features = (task.after or task).features
        return 1e8 / features.cost() if features else np.inf

    def _attach(self, task: Task) -> None:
        """Give the working copy what `setup` and the rule rely on."""
        self.rng: Random
        self.gamma = 1.0 if self._average else task.gamma
        self._clock, self._next_action = task.clock, UNDECIDED
        # Why `act` chose as it did. It travels with a step that another copy of the rule took.
        self._intent = 0
        self._visits = VisitCounts(task.n_indices, task.n_actions, self._counted_afterstates(task))
        self._by_state = Fixed(self._counts_states)
        self._alpha = ByVisits(getattr(self, "alpha", None), self._position("alpha"))

    def _wants_centring(self, task: Task) -> bool:
        """Our own rules centre by default, unless the user chose how values start or move."""
        is_free = not given_settings(self).keys() & {"alpha", "beta", "initial"}
        has_level = task.tabular and not task.is_game and (task.gamma < 1 or self._average)
        return is_free and has_level and not task.clock.active and fingerprint.is_ours(type(self))

    def _is_centred(self, task: Task) -> bool:
        if self._settings.get("centring") is not CENTRING or not vars(self)["centring"]:
            return False
        task.require_table("Reward centring")
        if task.is_game:
            raise TdlabError("A game's values have no common level, so leave centring out.")
        if task.clock.active:
            raise TdlabError("centring takes all steps to be equally long, so leave it out.")
        if self.gamma == 1 and not self._average:
            raise TdlabError("centring needs gamma below 1. Lower gamma, or leave centring out.")
        return True

    def _rate(self, s: int, a: int, r: float, s2: int) -> float:
        """Return a sample of the reward per step of the policy whose values are learned."""
        return r

    def _position(self, name: str) -> int:
        return list(self._settings).index(name) if name in self._settings else -1

    def _estimates(self) -> Estimates:
        """A method of no family names its stores as `Estimates` does."""
        stores = (getattr(self, name, None) for name in Estimates._fields)
        return Estimates(
            *(s.table() if isinstance(s, (ActionValues, StateValues)) else None for s in stores)
        )

    def _choose(self, s: int) -> int:
        return self.act(s)

    def _times_seen(self, s: int, a: int) -> int:
        return self._visits.of_state(s) if self._by_state else self._visits.of_pair(s, a)

    def _counted_afterstates(self, task: Task) -> Afterstates | None:
        return task.afterstates if task.tabular and not self._counts_states else None

    def _is_full(self) -> bool:
        """Say that some memory must `make_room` before the next step."""
        return False

    def _starts_again(self) -> bool:
        """For an average: whether to reset at the end of a block of steps, and not go on."""
        return False

    def _must_plan(self) -> bool:
        """Ask for `_plan`, which runs in Python, before the next step."""
        return False

    def _plan(self, may_stop: bool) -> bool:
        """If it `may_stop`, return whether more steps are unlikely to gain 1%."""
        return False

    def _outlook(self) -> Outlook:
        """Say what more steps may gain."""
        return Outlook()

    def _progress(self) -> list[tuple[int, float]]:
        """Return some numbers of steps, and what the greedy policy then earned in real episodes."""
        return []


SomeMethod = TypeVar("SomeMethod", bound=Method)


def _brief(setting: object) -> str:
    if inspect.isfunction(setting):
        return setting.__name__
    if isinstance(setting, np.ndarray) or (isinstance(setting, dict) and len(setting) > 5):
        return "<table>"
    return f"<{type(setting).__name__}>" if "\n" in repr(setting) else repr(setting)


def name_of(cls: type[Method]) -> str:
    """Return the spelling for the command line, such as `q-learning`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", cls.__name__).lower()


def has_rule(cls: type[Method]) -> bool:
    return cls.learn is not Method.learn or cls.learn_step is not Method.learn_step


def given_settings(method: Method) -> dict[str, Option]:
    """Return the settings that differ from the class's defaults."""
    return {
        name: value
        for name, setting in method._settings.items()
        if not np.array_equal(value := getattr(method, name), setting.default)
    }


def open_settings(method: Method) -> dict[str, Setting[object]]:
    """Return the declarations of the settings that the user has neither given nor displaced."""
    given = given_settings(method).keys()
    return {name: s for name, s in method._settings.items() if not given & {name, s.unless}}


def with_defaults(method: SomeMethod, task: Task) -> SomeMethod:
    """Return the method with its defaults for this task filled in."""
    unset = [name for name in open_settings(method) if getattr(method, name) is None]
    chosen = {name: value for name, value in method.defaults(task).items() if name in unset}
    if "initial" in chosen:  # A default is in the rule's terms, and a setting in the user's.
        chosen["initial"] = turned(chosen["initial"], task.minimise)
    if "centring" in unset and method._wants_centring(task):
        chosen.setdefault("centring", True)
    return Method.replace(method, **chosen) if chosen else method


def _declare(cls: type, settings: dict[str, Setting[object]]) -> None:
    """Add what one class declares. A new default for an inherited setting keeps its range."""
    annotations = inspect.get_annotations(cls)
    for name in dict.fromkeys([*annotations, *vars(cls)]):
        default = vars(cls).get(name, REQUIRED)
        if name.startswith("_") or "ClassVar" in str(annotations.get(name)):
            continue
        if isinstance(default, Setting):
            settings[name] = default
        elif name in settings:
            settings[name] = settings[name].with_default(default)
        elif name in annotations or type(default) in KINDS:
            settings[name] = plain_setting(default, annotations.get(name))
