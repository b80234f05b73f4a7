"""One step of learning as a record, and as the book's equation with its numbers filled in."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tdlab.core.labels import Labels
from tdlab.methods.control import TINY_OPTIMISM
from tdlab.util.display import Display
from tdlab.util.layout import figure, printable
from tdlab.util.types import Label

LETTERS = {"q": "Q", "q1": "Q1", "q2": "Q2", "v": "V", "preferences": "H"}
MOST_LINES = 12


class Read(NamedTuple):
    """A value that was read. A whole row's has a `kind`: max, min, mean or expected."""

    table: str
    row: int
    column: int | None
    value: float
    kind: str = ""
    # Whether it was read to choose an action.
    choosing: bool = False


class Backup(NamedTuple):
    """A TD error. With a `reward`, the target is reward - rate + discount * the `next` value."""

    estimate: Read
    target: float
    error: float
    reward: float | None = None
    discount: float = 0.0
    next: Read | None = None
    rate: float | None = None


class Write(NamedTuple):
    """A value that was written. `row` and `column` index the table, as they do `run.q`."""

    table: str
    row: int
    column: int | None
    old: float
    new: float
    # Where the rule moved it by `step_size` times the error of a `backup`.
    backup: Backup | None = None
    step_size: float | None = None
    # Whether it followed from the step: through shared weights, planning, or centring.
    indirect: bool = False


class Notation(NamedTuple):
    """What a run's updates call things."""

    state: Callable[[int], Label]
    actions: Labels
    words: Sequence[Label]
    minimise: bool
    target: str
    is_traced: bool


@dataclass(repr=False)
class Update(Display):
    """One step, with all that was read and written, in the user's terms. It prints as equations.

    `s`, `a` and `s2` number the states and the action. `explored` says that the action was not
    a greedy one when it was chosen, and is None where the method ranks no actions.
    """

    step: int
    episode: int
    notation: Notation
    s: int = 0
    a: int = 0
    s2: int = 0
    reward: float = 0.0
    duration: float | None = None
    explored: bool | None = None
    terminated: bool = False
    truncated: bool = False
    # With features, the observations before and after it.
    observations: list[Label] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)

    @property
    def state(self) -> Label:
        """The state's label or, with features, its observation."""
        return self.observations[0] if self.observations else self.notation.state(self.s)

    @property
    def action(self) -> Label:
        """The action's label."""
        return self.notation.actions[self.a]

    @property
    def next_state(self) -> Label:
        """As `state`."""
        return self.observations[1] if self.observations else self.notation.state(self.s2)

    @property
    def main(self) -> Write | None:
        """The write that the step's first TD error was for or, if none was, to its own estimate."""
        for write in self.writes:
            if write.backup and write[:3] == write.backup.estimate[:3]:
                return write
        own = ("q", self.s, self.a), ("v", self.s, None)
        return next((write for write in self.writes if write[:3] in own), None)

    @property
    def old(self) -> float | None:
        """The estimate before the `main` write."""
        return self.main and self.main.old

    @property
    def new(self) -> float | None:
        """The estimate after it."""
        return self.main and self.main.new

    @property
    def target(self) -> float | None:
        """Its target, if the rule gave one."""
        return self.main and self.main.backup and self.main.backup.target

    @property
    def error(self) -> float | None:
        """Its TD error: the target less the old estimate."""
        return self.main and self.main.backup and self.main.backup.error

    @property
    def sources(self) -> list[Read]:
        """The reads to mark in a picture: not those for a choice, nor of a row past the end."""
        reads = [read for read in self.reads if not read.choosing]
        backup = self.main and self.main.backup
        if not (self.terminated and backup and backup.next is None):
            return reads
        return [x for x in reads if x.row != self.s2 or x[:3] == backup.estimate[:3]]

    @property
    def headline(self) -> str:
        """What happened, in one line."""
        why = {True: " (exploring)", False: " (greedy)", None: ""}[self.explored]
        took = "" if self.duration is None else f", duration {_number(self.duration)}"
        end = ", terminated" if self.terminated else ", cut off" * self.truncated
        paid = "cost" if self.notation.minimise else "reward"
        here, there = self.state, self.next_state
        if self.observations:
            here, there = (f"({', '.join(map(_number, x[:8]))})" for x in self.observations)
        return printable(
            f"Step {self.step:,}, episode {self.episode:,}: state {here}, "
            f"action {self.notation.words[self.a]}{why}, {paid} {_number(self.reward)}{took}, "
            f"next state {there}{end}"
        )

    @property
    def equation(self) -> str:
        """The writes, as equations where the rule gave a target or an error."""
        lines = list(self._lines())
        if len(lines) > MOST_LINES:
            lines[MOST_LINES - 1 :] = [f"and {len(lines) - MOST_LINES + 1:,} more lines"]
        if others := [w for w in self.writes if w.indirect and not math.isnan(w.old)]:
            shown = ", ".join(f"{self.name(w)} ← {_number(w.new)}" for w in others[:2])
            lines.append(
                f"Changed indirectly: {shown}"
                + f", and {len(others) - 2:,} more" * (len(others) > 2)
            )
        return "\n".join(lines) or "No value changed."

    def name(self, cell: Read | Write) -> str:
        """Return what a value is called, as in `Q(3, left)`."""
        action = [] if cell.column is None else [self.notation.words[cell.column]]
        if cell.table.endswith("weights"):
            return printable(f"{cell.table}[{', '.join(map(str, [cell.row, *action]))}]")
        if self.observations:
            state = {self.s2: "S′", self.s: "S"}.get(cell.row, "an earlier state")
        else:
            state = self.notation.state(cell.row)
        kind = cell.kind if isinstance(cell, Read) else ""
        inside = ", ".join(map(str, [state, *(["·"] if kind else action)]))
        return printable(f"{kind} {LETTERS.get(cell.table, cell.table)}({inside})".lstrip())

    def __repr__(self) -> str:
        return "\n  ".join([self.headline, *self.equation.splitlines()])

    def _lines(self) -> Iterator[str]:
        if not any(write.backup for write in self.writes):
            read = {f"{self.name(x)} = {_number(x.value)}": x for x in self.reads if not x.choosing}
            if read and self.writes:
                yield "Read " + ", ".join([*read][:4]) + ", ..." * (len(read) > 4)
        explained = None
        for write in (w for w in self.writes if not w.indirect):
            name, old, new = self.name(write), _number(write.old), _number(write.new)
            backup, size = write.backup, write.step_size
            if backup and size is not None and not self.notation.is_traced:
                symbols, numbers = self._error(backup)
                yield f"{name} ← {name} + α [{symbols}]"
                yield f"{'':{len(name)}} = {old} + {_number(size)} × [{numbers}] = {new}"
                explained = backup
                continue
            if backup and backup is not explained:
                yield "δ = {} = {} = {}".format(*self._error(backup), _number(backup.error))
                explained = backup
            if backup and size is not None:
                change = f"{_number(size)} × {_term(backup.error)}"
                yield f"{name} ← {name} + αz δ = {old} + {change} = {new}"
            elif write.new != write.old:
                yield f"{name} ← {new} (was {old})"

    def _error(self, backup: Backup) -> tuple[str, str]:
        """Return a TD error in symbols and in numbers."""
        terms = [(self.notation.target, _number(backup.target))]
        timed = self.duration is not None
        if backup.reward is not None:
            terms = [("C" if self.notation.minimise else "R", _number(backup.reward))]
        if backup.rate is not None:
            terms.append(("− average" + " × duration" * timed, f"− {_term(backup.rate)}"))
        if backup.next:
            name, value = self.name(backup.next), _term(backup.next.value)
            if backup.rate is None:
                name = f"{'γ^duration' if timed else 'γ'} {name}"
                value = f"{_number(backup.discount)} × {value}"
            terms.append((f"+ {name}", f"+ {value}"))
        terms.append((f"− {self.name(backup.estimate)}", f"− {_term(backup.estimate.value)}"))
        return " ".join(term[0] for term in terms), " ".join(term[1] for term in terms)


def _number(value: float) -> str:
    return figure(0.0 if abs(value) < 1e6 * TINY_OPTIMISM else value, 4)


def _term(value: float) -> str:
    text = _number(value)
    return f"({text})" if text.startswith("-") else text
