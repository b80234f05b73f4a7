"""Which of a table's columns are used, which are ignored, and which must be asked about."""

import difflib
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tdlab.errors import TdlabError
from tdlab.util.checks import one_of

MAX_NAMES, MAX_NAME = 20, 40

# Each pattern is searched for in a column's name, written as lower-case words with spaces between.
# These columns only order the rows, and the order is checked, so they are used without asking.
CLOCKS = {
    "step": r"^((episode |time ?)?steps?|ply|seq|sequence)( (id|idx|index|no|num|number|count))?$"
    r"|^(move|event|turn|touch|visit) (idx|index|no|num|number|order)$",
    "date": r"^((event|log|order|visit) )?date$",
    "time": r"time ?stamp|date ?time|^\w+ed at$|^(event|log|start) time$|^ts$",
}
# These are a time if there is no better one, but they may also count down or go round.
LOOSE_TIME = r"^(t|time|when|tick|period|round|turn|hour|day|week|month|year)( (idx|index|no|s))?$"
# Other names for our columns. Where ours is missing, a guess either way could be wrong.
SYNONYMS = {
    "state": r"^(s|obs|observations?|from|(current|from|old) state)$",
    "next_state": r"\b(next|new|to|end|final|result\w*|following|target) ?(s|states?|obs\w*)\b"
    r"|^(s|state|obs\w*) ?(2|'|p|prime|next|new|after|to|t ?\+? ?1)$"
    r"|^(next|to|successor|destination)$",
    "action": r"\b(actions?|decisions?|choice|treatment)\b|^(a|act|move|arm|control)$",
    "probability": r"^(p|prob|chance)$",
    "reward": r"^(r|profit|payoff|revenue)$",
    "terminated": r"\b(dones?|terminals?|terminat\w+|absorb\w+|finished|ended|game ?over)\b"
    r"|^(is ?)?(episode )?(ends?|last|final|over|term|stop|completed?)"
    r"( of)?( (episode|step|flag|state))?$",
    "truncated": r"\b(trunc\w*|timed? ?outs?|time ?limit|cut ?off|censored)\b",
    "episode": r"\b(episodes?|trajector\w+|traj|rollout)\b(?! (reward|return|length))"
    r"|^(ep|eps|game|session|journey|run|trial)( ?(id|idx|index|no|number))?$",
}
# What a column may hold that tdlab cannot use, and the column of ours that makes it harmless.
COSTS = r"\b(costs?|loss(es)?|penalt(y|ies)|expenses?)\b"
UNUSABLE = [
    (
        "how much each row counts, but tdlab counts each row of a log once",
        r"\b(counts?|weights?|freq|frequency|occurrences)$"
        r"|^(transition )?(n|p|prob|probability|chance|times|repeats)$",
        "probability",
    ),
    (
        "how long each step takes, but tdlab takes all steps to be equally long",
        r"\b(durations?|sojourn|elapsed|holding time|time (taken|spent|delta))\b"
        r"|^(dt|delta t|tau|seconds|minutes|hours|days)$",
        None,
    ),
    ("a discount, but tdlab takes that from gamma", r"^(gamma|discounts?( factor)?)$", None),
    (
        "where episodes start, but tdlab takes that from start= or an episode column",
        r"^(is |episode )?(starts?|first|initial)( (prob|probability|flag))?$",
        "episode",
    ),
]


@dataclass(frozen=True)
class Wanted:
    """`kinds` gives each column's kind. Number columns in `may_be_blank` read blanks as NaN.

    `names` is the user's `columns=`: their name for one of ours, or None for one to ignore.
    """

    kinds: Mapping[str, str]
    required: Sequence[str] = ()
    names: Mapping[str, str | None] = field(default_factory=dict)
    may_be_blank: Sequence[str] = ()
    exact_labels: bool = False

    def __post_init__(self) -> None:
        for column, name in self.renamed.items():
            if name in self.kinds and column not in self.kinds:
                raise TdlabError(f"Put tdlab's name first: columns={{{name!r}: {column!r}}}.")
            one_of("column", column, self.kinds)

    @property
    def renamed(self) -> dict[str, str]:
        """The user's names for our columns."""
        return {ours: str(name) for ours, name in self.names.items() if name not in (None, "")}

    def matches(self, header: Sequence[object]) -> dict[str, list[int]]:
        """Return where each of our columns is named in a header."""
        ours = {_letters(column): column for column in self.kinds if column not in self.names}
        ours |= {_letters(name): column for column, name in self.renamed.items()}
        found: dict[str, list[int]] = {}
        for place, name in enumerate(map(_letters, header)):
            if name in ours:
                found.setdefault(ours[name], []).append(place)
        return found

    def places(self, header: Sequence[object], source: str) -> dict[str, int]:
        """Return where our columns are. Ask about any other that could change the answer."""
        found = self.matches(header)
        for column, places in found.items():
            if len(places) > 1:
                raise TdlabError(f"{source} has {len(places)} columns called {column!r}.")
        used = {column: places[0] for column, places in found.items()}
        waived = {_letters(name) for name in self.names.keys() - self.renamed.keys()}
        others = {
            place: str(name)
            for place, name in enumerate(header)
            if place not in used.values() and _letters(name) not in waived
        }
        for column in (*self.required, *self.renamed):
            if column not in used:
                raise TdlabError(f"{source} {self._lack(column, header, [*others.values()])}")
        missing = [column for column in self.kinds if column not in {*used, *self.names}]
        for clock, pattern in (*CLOCKS.items(), ("time", LOOSE_TIME)):
            fitting = [place for place, name in others.items() if re.search(pattern, _words(name))]
            if fitting and clock in missing and clock not in used:
                used[clock] = fitting[0]
                del others[fitting[0]]
        for name in others.values():
            if doubt := self._doubt(name, missing, used):
                raise TdlabError(f"{source} has a column {name!r}{doubt} {how_to_ignore(name)}")
        return used

    def unclaimed(self, header: Sequence[object], used: Mapping[str, int]) -> list[str]:
        """Return the names, where distinct, of columns that are neither used nor waived."""
        taken = ["", *map(_letters, [*self.names, *header])]
        spare = (str(name) for place, name in enumerate(header) if place not in used.values())
        return [name for name in spare if taken.count(_letters(name)) == 1]

    def is_loose_time(self, name: str) -> bool:
        """Say whether a column was taken for the time only on a guess."""
        return "time" not in self.names and bool(re.search(LOOSE_TIME, _words(name)))

    def _lack(self, column: str, header: Sequence[object], others: list[str]) -> str:
        name = self.renamed.get(column, column)
        costs = [other for other in others if re.search(COSTS, _words(other))]
        close = [other for other in others if other not in costs and _resembles(other, name)]
        hint = f" Did you mean {close[0]!r}?" if close else ""
        said = f"has no column {name!r}.{hint} It has {listed(header)}."
        if column == "reward" and costs:
            return f"{said} tdlab maximises, so add a reward column that is minus {costs[0]!r}."
        return (
            f"{said} Map another name with columns={{{column!r}: ...}} or --column {column}=NAME."
        )

    def _doubt(self, name: str, missing: list[str], used: Mapping[str, int]) -> str | None:
        for meaning, pattern, harmless_with in UNUSABLE:
            if harmless_with not in used and re.search(pattern, _words(name)):
                return f", which may say {meaning}."
        if re.search(COSTS, _words(name)) and "reward" not in self.renamed:
            return ". tdlab uses only the reward, so subtract from that any cost that it lacks."
        for column in missing:
            if column not in CLOCKS and _resembles(name, column):
                word = shlex.quote(f"{column}={name}")
                return (
                    f" but no {column!r}. If they are the same, pass "
                    f"columns={{{column!r}: {name!r}}} or --column {word}."
                )
        return None


def how_to_ignore(name: str) -> str:
    """Return the advice that ends a question about a column."""
    return f"To ignore it, pass columns={{{name!r}: None}} or --column {shlex.quote(f'{name}=')}"


def listed(names: Sequence[object]) -> str:
    """Return columns' names for a message, however many and long they are."""
    shown = [repr(str(name)[:MAX_NAME]) for name in names if name != ""]
    more = f" and {len(shown) - MAX_NAMES:,} more" if len(shown) > MAX_NAMES else ""
    return ", ".join(shown[:MAX_NAMES]) + more


def _words(name: object) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.sub(r"[\s_.\-?:#()\[\]]+", " ", spaced).strip().casefold()


def _letters(name: object) -> str:
    return re.sub(r"[\s_.\-]", "", str(name)).casefold()


def _resembles(name: str, column: str) -> bool:
    if column in SYNONYMS and re.search(SYNONYMS[column], _words(name)):
        return True
    return bool(difflib.get_close_matches(_letters(name), [_letters(column)], cutoff=0.87))
