"""A driver that takes one step at a time in plain Python, and records it."""

import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import cast

import numpy as np

from tdlab.core.costs import turned
from tdlab.core.driver import Driver, Pause
from tdlab.core.labels import Labels
from tdlab.core.loop import BETWEEN_EPISODES, NEVER, Loop
from tdlab.envs.grid import Grid
from tdlab.evaluation.learned import Learned, Tables
from tdlab.features.encoder import Encoder
from tdlab.methods.base import UNDECIDED
from tdlab.methods.control import ControlMethod
from tdlab.methods.learner import Learner
from tdlab.methods.monte_carlo import WholeReturns
from tdlab.methods.n_step import NStep
from tdlab.methods.traces import ChoiceOfTrace
from tdlab.training.updates import Backup, Notation, Read, Update, Write
from tdlab.util.types import Array, Label, Option
from tdlab.values.base import ActionValues
from tdlab.values.linear import LinearValues
from tdlab.values.watched import quietly, stores_in, watched

# These stores hold values, and are put in the user's terms. Others are shown as they are.
VALUES = ("q", "v", "q1", "q2", "previous", "ensemble")


class Watcher(Driver[Learner]):
    """`step()` returns the next step's `Update`, and leaves the loop as any driver would.

    If `thorough`, it also compares the run's tables, to find what changed indirectly.
    A compiled driver of the same loop must `refresh()` before it goes on.
    """

    def __init__(
        self,
        loop: Loop[Learner],
        encoder: Encoder | Labels,
        actions: Labels,
        minimise: bool = False,
        grid: Grid | None = None,
        thorough: bool = True,
    ) -> None:
        super().__init__(loop, compiled=False)
        self.encoder, self.actions, self.minimise = encoder, actions, minimise
        self.rule, self.thorough = loop.actor.rule, thorough
        self.stores = {store: (name, wide) for store, name, wide in stores_in(self.rule)}
        self.is_tabular = isinstance(encoder, Labels) or encoder.tabular
        self.is_inside = self.is_choosing = False
        self.labels: list[Label] = []
        self.tables: dict[str, Array] = {}
        # The step at which `tables` were read, and the latest choice of an action.
        self.read_at, self.next_action = -1, UNDECIDED
        self.choice: tuple[int, int, bool | None] = (-1, UNDECIDED, None)
        target = "G" if isinstance(self.rule, (NStep, WholeReturns)) else "target"
        words = [*map(_direction, grid.moves)] if grid else actions.names
        is_traced = isinstance(self.rule, ChoiceOfTrace)
        self.notation = Notation(self._label, actions, words, minimise, target, is_traced)

    def step(self, next_action: int = UNDECIDED) -> Update:
        """Take a step. With a `next_action`, the rule chooses that one after it."""
        self.next_action = next_action
        self.advance()
        if next_action != UNDECIDED and not self.update.truncated:
            self.loop.actor.insist_on(next_action)
        return self.update

    def advance(self, steps: int = NEVER) -> Pause:
        loop = self.loop
        if self.thorough and self.read_at != loop.steps:
            self.tables = self.current_tables()
        self.update = update = Update(loop.steps + 1, loop.episodes + 1, self.notation)
        self.level = loop.actor.centring.level
        self.rate = getattr(self.rule, "reward_rate", None) if self.rule._average else None
        self.named: object = None
        self.backup: Backup | None = None
        self.unfinished: tuple[ActionValues, tuple[int, int], Read, Backup | None] | None = None
        self.unused_reads = 0
        self._watch()
        try:
            pause = super().advance(1)
        finally:
            self._unwatch()
        self._finish_write()
        if self.is_tabular:  # A store may have rows to spare, for later states.
            update.reads = [read for read in update.reads if read.row < len(self.encoder)]
            update.writes = [write for write in update.writes if write.row < len(self.encoder)]
        update.s2, update.terminated = int(loop.next_state), bool(loop.terminated)
        update.reward = turned(float(loop.reward), self.minimise)
        update.truncated = bool(loop.state == BETWEEN_EPISODES) and not update.terminated
        update.duration = float(loop.actor.clock.last()) if loop.actor.clock.active else None
        self._note_observation()
        if self.thorough:
            self._compare_tables()
        return pause

    def current_tables(self) -> dict[str, Array]:
        """Return what a run would now have as `q`, `v` and `preferences`, and their weights."""
        raw, tables = Tables.of(self.loop, None), {}
        learned = Learned(self.encoder, self.actions, raw, None, None, minimise=self.minimise)
        linear = {n: s for s, (n, _) in self.stores.items() if isinstance(s, LinearValues)}
        for name in ("q", "v", "preferences"):
            if (weights := getattr(raw, name)) is None:
                continue
            if self.is_tabular:
                tables[name] = getattr(learned, name)
                if name not in linear:
                    continue
                weights = linear[name].snapshot().reshape(-1, *weights.shape[1:])
            tables[f"{name} weights"] = turned(weights, self.minimise and name in VALUES)
        return tables

    # What the stores report.

    def read(self, store: ActionValues, s: int, a: int | None, value: float, kind: str) -> None:
        if not self.is_inside:
            self.update.reads.append(self._shown(store, s, a, value, kind))

    def write(
        self, store: ActionValues, pair: tuple[int, int] | None, change: Callable[[], None]
    ) -> None:
        if self.is_inside:
            return change()
        if pair or self.unfinished is None or self.unfinished[0] is not store:
            self._finish_write()
            old = self._estimate(store, place := pair or self._pair(store))
            backup = self._backup(store, old) if _is_value(old.table) else None
            self.unfinished = store, place, old, backup
        quietly(self, change)
        if pair:  # Otherwise more of its weights may be about to move.
            self._finish_write()

    def _finish_write(self) -> None:
        if self.unfinished:
            (store, place, old, backup), self.unfinished = self.unfinished, None
            new = self._estimate(store, place).value
            step_size = backup and self._step_size(store, old, new, backup, place)
            self.update.writes.append(Write(*old[:4], new, backup, step_size))
            self.unused_reads = len(self.update.reads)

    def _pair(self, store: ActionValues) -> tuple[int, int]:
        return self.update.s, self.update.a if self.stores[store][1] else 0

    def _estimate(self, store: ActionValues, pair: tuple[int, int]) -> Read:
        return self._shown(store, *pair, quietly(self, store.__getitem__, pair), "")

    def _shown(self, store: ActionValues, s: int, a: int | None, value: float, kind: str) -> Read:
        (name, has_actions), choosing = self.stores[store], self.is_choosing or kind == "best"
        if _is_value(name):
            value = self._sign(s) * (value + self.level * self.loop.actor.centring.horizon) + 0.0
            kind = "min" if kind == "max" and self._sign(s) < 0 else kind
        column = int(a) if has_actions and a is not None else None
        return Read(name, int(s), column, float(value), "" if kind == "best" else kind, choosing)

    def _sign(self, s: int) -> float:
        signs = self.loop.actor.signs
        return -1.0 if self.minimise or (signs.active and signs.of[s] < 0) else 1.0

    def _backup(self, store: ActionValues, estimate: Read) -> Backup | None:
        """Read the rule's own `target` or `error`, as a debugger would. So rules need no hooks."""
        frame: FrameType | None = sys._getframe(3)  # The caller of the store.
        while frame and frame.f_locals.get("self") is not self.rule:
            frame = frame.f_back
        variables = frame.f_locals.items() if frame else ()
        known: dict[str, Option] = {
            name: x for name, x in variables if isinstance(x, (float, int, np.number))
        }
        if (named := known.get("target", known.get("error"))) is None:
            return None
        if named is self.named:  # One error may serve many writes.
            return self.backup
        if "target" in known:
            target = self._shown(store, estimate.row, None, named, "").value
            backup = Backup(estimate, target, target - estimate.value)
        else:  # It counts as this step's TD error only if it can be spelled out as that.
            estimate = self._estimate(store, self._pair(store))
            error = self._sign(estimate.row) * float(named) + 0.0
            backup = Backup(estimate, estimate.value + error, error)
        spelled = self._spelled_out(backup, known) if "r" in known else None
        self.named, self.backup = named, spelled or (backup if "target" in known else None)
        return self.backup

    def _spelled_out(self, backup: Backup, known: dict[str, Option]) -> Backup | None:
        """Spell a target out, if the rule's reward and a value that it read add up to it."""
        actor, sign = self.loop.actor, self._sign(backup.estimate.row)
        r = sign * float(self.loop.reward if actor.centring.active else known["r"]) + 0.0
        discount = abs(float(known.get("discount", 0 if self.loop.terminated else self.rule.gamma)))
        rate = None if self.rate is None else sign * (self.rate + self.level) * actor.clock.last()
        s2, reads = known.get("s2", self.loop.next_state), self.update.reads[self.unused_reads :]
        reads = [read for read in reads if read.row == s2 and not read.choosing]
        # Where values tie, prefer any other to the estimate, which was read for the error.
        reads.sort(key=lambda x: (not x.kind, not _is_value(x.table), x == backup.estimate))
        for read in reads if discount else [None]:
            rest = discount * read.value if read else 0.0
            if _adds_up(backup.target, r, -(rate or 0.0), rest, scale=backup.estimate.value):
                return Backup(*backup[:3], r, discount, read, rate)
        return None

    def _step_size(
        self, store: ActionValues, old: Read, new: float, backup: Backup, pair: tuple[int, int]
    ) -> float | None:
        if self.notation.is_traced:
            return (new - old.value) / backup.error if backup.error else None
        if old != backup.estimate or "alpha" not in self.rule._settings:
            return None
        alpha = float(self.rule.step_size(*pair) * store.owner().gain(store.place(*pair)[0]))
        return alpha if _adds_up(new, old.value, alpha * backup.error) else None

    # For one step, these stand in for the methods of the same names.

    def _watch(self) -> None:
        actor = self.loop.actor
        self.hooks: list[tuple[object, str, object]] = [
            (self.loop, "plan", self._plan_unwatched),
            (actor, "decide", self._decide),
            (actor.centring, "centred", self._centred),
            (self.rule, "_choose", self._choose),
        ]
        if isinstance(self.rule, ControlMethod):
            self.hooks.append((self.rule, "expected", self._expected))
        for part, name, hook in self.hooks:
            vars(part)[name] = hook
        for store in self.stores:
            store.__class__, vars(store)["listener"] = watched(type(store)), self  # type: ignore[arg-type]

    def _unwatch(self) -> None:
        while self.hooks:
            part, name, _ = self.hooks.pop()
            del vars(part)[name]
        for store in self.stores:
            if vars(store).pop("listener", None):
                store.__class__ = type(store).__bases__[1]

    def _plan_unwatched(self) -> None:
        self._unwatch()  # Planning may run compiled.
        self.loop.plan()

    def _decide(self, s: int) -> int:
        self._note_observation()
        a = Learner.decide(self.loop.actor, s)
        explored = self.choice[2] if self.choice[:2] == (s, a) else self._is_exploring(s, a)
        self.update.s, self.update.a, self.update.explored = int(s), int(a), explored
        self.choice = -1, UNDECIDED, None
        return a

    def _choose(self, s: int) -> int:
        self.is_choosing = True
        try:
            is_free = self.next_action == UNDECIDED
            a = type(self.rule)._choose(self.rule, s) if is_free else self.next_action
        finally:
            self.is_choosing = False
        self.choice = s, a, self._is_exploring(s, a)
        return a

    def _centred(self, r: float, terminated: bool) -> float:
        centring = self.loop.actor.centring
        r = type(centring).centred(centring, r, terminated)
        self.level = centring.level  # The one that this step's reward is measured against.
        return r

    def _expected(self, s: int) -> float:
        rule = cast(ControlMethod, self.rule)
        value = quietly(self, type(rule).expected, rule, s)
        self.read(rule.q, s, None, value, "expected")
        return value

    def _is_exploring(self, s: int, a: int) -> bool | None:
        ranking = getattr(self.rule, "preferences", getattr(self.rule, "q", None))
        if isinstance(ranking, ActionValues) and 0 <= a < ranking.n_actions:
            return quietly(self, lambda: bool(ranking[s, a] < ranking.max(s)))
        if s >= len(self.tables.get("q", ())):
            return None
        worth = self._sign(s) * self.tables["q"][s]
        return bool(worth[a] < worth.max())

    def _note_observation(self) -> None:
        if isinstance(self.encoder, Encoder) and not self.is_tabular:
            self.update.observations.append(tuple(self.encoder.observation.tolist()))

    def _label(self, s: int) -> Label:
        if s >= len(self.labels):
            self.labels = self.encoder.labels()
        return self.labels[s]

    def _compare_tables(self) -> None:
        writes, now = self.update.writes, self.current_tables()
        for name, new in now.items():
            old, before = np.full(new.shape, np.nan), self.tables[name]
            old[: len(before)] = before  # A state that is new had no value.
            for write in writes:
                if write.table == name:
                    old[(write.row, write.column)[: old.ndim]] = write.new
            for cell in np.argwhere(old != new).tolist():
                place = cell[0], cell[1] if new.ndim > 1 else None
                writes.append(Write(name, *place, old.item(*cell), new.item(*cell), indirect=True))
        self.tables, self.read_at = now, self.loop.steps


def _direction(move: tuple[int, int]) -> str:
    words = ["", "up", "down"][move[1]], ["", "right", "left"][move[0]]
    return "-".join(filter(None, words))


def _is_value(name: str) -> bool:
    return name.partition("[")[0] in VALUES


def _adds_up(total: float, *terms: float, scale: float = 0.0) -> bool:
    return math.isclose(total, sum(terms), abs_tol=1e-6 * max(map(abs, (scale, *terms))))
