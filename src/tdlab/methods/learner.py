"""A method at work: all that the loop needs from it, and that its rule need not know."""

import copy
import enum
import inspect

import numpy as np

from tdlab.core.costs import turned
from tdlab.core.loop import Actor
from tdlab.core.random import AGENT, Random
from tdlab.core.state import State, Stateful, restored, snapshot_of
from tdlab.errors import TdlabError
from tdlab.jit import fingerprint
from tdlab.jit.parts import Fixed, Part, parts_in, parts_within
from tdlab.jit.primitives import assign
from tdlab.methods.base import UNDECIDED, Method, has_rule
from tdlab.methods.support.centring import Centring
from tdlab.methods.support.schedules import Budget, Schedule, Visits
from tdlab.methods.support.timetable import ByVisits, Timetable
from tdlab.util.types import Array
from tdlab.values.base import ActionMask, ActionValues, Estimates, StateValues
from tdlab.values.task import Task

# Attributes of these types are the same whenever `setup` runs, and so need no saving.
CONSTANTS = (Fixed, Task, range, bytes, frozenset, enum.Enum)


class Learner(Actor):
    """`rule` is a working copy of the method. This counts its visits and follows its schedules."""

    def __init__(self, method: Method, task: Task, budget: Budget, seed: int) -> None:
        cls = type(method)
        if not has_rule(cls):
            raise TdlabError(f"{cls.__name__} needs a learn(self, s, a, r, s2, terminated).")
        if task.is_game and not method._plays:
            raise TdlabError(
                f"{cls.__name__} cannot learn a game of two players. Leave the method out, or use "
                "a control method such as QLearning or Sarsa."
            )
        self.rule = rule = object.__new__(cls)
        vars(rule).update({k: _own_copy(v) for k, v in vars(method).items()})
        vars(rule).update(rng=Random(seed, AGENT))
        if task.minimise and getattr(rule, "initial", None) is not None:
            vars(rule).update(initial=turned(vars(rule)["initial"], True))
        rule._attach(task)
        self._start_schedules(method, task, budget)
        self.actions = ActionMask(task.n_actions, task.mask)
        self.checks_actions = Fixed(not fingerprint.is_ours(cls.act))
        self.commits = Fixed(cls._commits or task.guarded)
        self.centring = Centring(rule._is_centred(task), rule.gamma)
        self.signs, self.clock, self.gamma = task.signs, task.clock, rule.gamma
        self.counts_visits = Fixed(True)
        self._set_up(task)
        self.follow_schedules(0, 0)

    def _start_schedules(self, method: Method, task: Task, budget: Budget) -> None:
        timed, counted, locked = {}, [], {}
        for position, (name, schedule) in enumerate(vars(method).items()):
            if not isinstance(schedule, Schedule):
                continue
            assign(self.rule, position, schedule.start)
            locked[name] = (
                f"The rule assigns to self.{name}, which follows a schedule that would undo it. "
                f"Give the method a number for {name}."
            )
            if not isinstance(schedule, Visits):
                timed[position] = schedule
                continue
            task.require_table(f"{name} by visit count")
            if position not in (p.setting for p in vars(self.rule).values() if type(p) is ByVisits):
                counted.append(ByVisits(schedule, position))
        self.timetable = Timetable(timed, budget)
        self.by_visits = tuple(counted) or (ByVisits(None, -1),)
        self.alpha_position = Fixed(self.rule._alpha.setting)
        if not fingerprint.is_ours(type(method)):
            self.rule._locked = locked

    def _set_up(self, task: Task) -> None:
        rule = self.rule
        self.attached = {
            name: value
            for name, value in vars(rule).items()
            if name not in (*rule._settings, "gamma") and not _holds_estimates(value)
        }
        rule.setup(task)
        for name, value in vars(rule).items():
            hides_method = inspect.isfunction(getattr(type(rule), name, None))
            is_lost = name in rule._settings and _holds_estimates(value)
            if self.attached.get(name, value) is not value or hides_method or is_lost:
                raise TdlabError(f"tdlab itself uses self.{name}. Choose another name for yours.")
        if not fingerprint.is_ours(type(rule)):
            _copy_arrays(rule, [part for part in parts_within(self) if part is not rule])

    def decide(self, s: int) -> int:
        a = self.rule._next_action if self.commits else UNDECIDED
        if a == UNDECIDED:
            a = self.rule._choose(s)
        else:
            self.rule._next_action = UNDECIDED
        if self.checks_actions and not (
            0 <= a < self.actions.n_actions and self.actions.allows(s, a)
        ):
            raise IndexError("act returned an action that the state does not offer")
        return a

    def insist_on(self, a: int) -> None:
        """Make this the next decision, or with UNDECIDED leave that open."""
        self.rule._next_action = a

    def observe(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        rule = self.rule
        if self.counts_visits:
            rule._visits.add(s, a, 1)
        if rule._alpha.active:
            assign(rule, self.alpha_position, rule._alpha.at(rule._times_seen(s, a)))
        if self.by_visits[0].active:
            for each in self.by_visits:
                assign(rule, each.setting, each.at(rule._times_seen(s, a)))
        discount = self.clock.discount(self.gamma)
        if self.clock.active:
            rule.gamma = discount
        if self.signs.active:  # The rule sees the mover's reward, and values that flip with turns.
            r = self.signs.of[s] * r
            rule.gamma = self.signs.of[s] * self.signs.of[s2] * discount
        if self.centring.active:
            r = self.centring.centred(r, terminated)
            if not self.centring.has_ended:
                self.centring.follow(rule._rate(s, a, r, s2), rule._visits.of_pair(s, a) == 1)
        rule.learn(s, a, r, s2, terminated)

    def end_episode(self, s: int, terminated: bool) -> None:
        self.rule.end_episode(s, terminated)
        self.rule._next_action = UNDECIDED

    def follow_schedules(self, episodes: int, steps: int) -> int:
        return self.timetable.apply(self.rule, episodes, steps)

    def is_full(self) -> bool:
        return self.rule._is_full()

    def starts_again(self) -> bool:
        return self.rule._starts_again()

    def must_plan(self) -> bool:
        return self.rule._must_plan()

    def plan(self, may_stop: bool) -> bool:
        return self.rule._plan(may_stop)

    def estimates(self) -> Estimates:
        """Return what has been learned, which may be views."""
        # Where pairs share values, all must shift, to keep their order.
        visited = np.ones((1, 1)) if self.rule._visits.afterstates.active else self.visits()
        return self.centring.uncentred(self.rule._estimates(), visited)

    def count_only_if_needed(self) -> None:
        """For runs whose visits will not be reported, and so need counting only for the rule."""
        by_visits = any(part.active for part in parts_within(self) if isinstance(part, ByVisits))
        self.counts_visits = Fixed(by_visits or self.centring.active or self.rule._reads_visits)

    def visits(self) -> Array:
        return self.rule._visits.counts

    def snapshot(self) -> State:
        """The rule's stores and other memory go by the names that it gave them."""
        rule = self.rule
        state = {"random": rule.rng.snapshot(), "next_action": int(rule._next_action)}
        state |= {"intent": int(rule._intent)}
        state |= {"visits": rule._visits.snapshot(), "stores": {}, "memory": {}, "unsaved": []}
        for name, value in self._memory().items():
            try:
                state["stores" if _holds_estimates(value) else "memory"][name] = snapshot_of(value)
            except TypeError:
                state["unsaved"].append(name)
        state |= {"clock": self.clock.snapshot()} if self.clock.active else {}
        return state | ({"centring": self.centring.snapshot()} if self.centring.active else {})

    def restore(self, state: State) -> None:
        rule, fresh, kept = self.rule, self._memory(), state["stores"] | state["memory"]
        rule.rng.restore(state["random"])
        rule._visits.restore(state["visits"])
        rule._next_action, rule._intent = int(state["next_action"]), int(state["intent"])
        if self.centring.active:
            self.centring.restore(state["centring"])
        if self.clock.active:
            self.clock.restore(state["clock"])
        for name, value in fresh.items():
            if name not in kept and isinstance(value, (Stateful, np.ndarray, int, float)):
                raise ValueError(f"it kept no self.{name}")
        for name in (name for name in kept if name not in self.attached):
            vars(rule)[name] = restored(fresh.get(name), kept[name])

    def _memory(self) -> dict[str, object]:
        def can_change(name: str, value: object) -> bool:
            if isinstance(value, np.ndarray):
                return value.flags.writeable
            if name in self.attached or isinstance(value, CONSTANTS) or callable(value):
                return False
            return name not in self.rule._settings or isinstance(value, (int, float))

        return {name: value for name, value in vars(self.rule).items() if can_change(name, value)}


def _holds_estimates(value: object) -> bool:
    parts = parts_in(value)
    return bool(parts) and all(isinstance(part, (ActionValues, StateValues)) for part in parts)


def _copy_arrays(rule: Method, parts: list[Part]) -> None:
    """`setup` may keep a global array, which must not carry one run's memory into the next.

    Views of one array stay so, and what the other `parts` hold is left alone.
    """
    held = (value for part in parts for value in vars(part).values())
    kept, copies = {id(_base(x)) for x in held if isinstance(x, np.ndarray)}, {}

    def own(value: object) -> object:
        if type(value) is tuple:
            return tuple(map(own, value))
        if type(value) is not np.ndarray or not value.flags.writeable or id(_base(value)) in kept:
            return value
        base = _base(value)
        if id(base) not in copies:
            copies[id(base)] = base.copy("K")
        if value is base:
            return copies[id(base)]
        if value.dtype.hasobject or not base.flags.forc:
            return value.copy()
        memory, offset = copies[id(base)].ravel("K"), value.ctypes.data - base.ctypes.data
        return np.ndarray(value.shape, value.dtype, memory, offset, value.strides)

    vars(rule).update({name: own(value) for name, value in vars(rule).items()})


def _base(array: Array) -> Array:
    return _base(array.base) if isinstance(array.base, np.ndarray) else array


def _own_copy(setting: object) -> object:
    """A rule may write into a setting, and that must not reach the next run."""
    is_writable = isinstance(setting, np.ndarray) and setting.flags.writeable
    return copy.deepcopy(setting) if is_writable or type(setting) in (list, dict) else setting
