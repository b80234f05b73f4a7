"""Which of a table's columns are used, which are ignored, and which must be asked about."""

import difflib
import itertools
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tdlab.errors import TdlabError
from tdlab.util.checks import one_of
from tdlab.util.layout import counted

Columns = Mapping[str, str | Sequence[str] | None]
Bins = int | Sequence[float]

MAX_NAMES, MAX_NAME = 20, 40
# A column of any other kind holds labels. Those of one kind share a numbering.
NUMBER, FLAG, CLOCK = "number", "flag", "clock"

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
    "probability": r"^(p|pr|prob|chance|likelihood)$",
    "count": r"\b(counts?|freq|frequency|occurrences)$|^(transition )?(n|times|repeats)$",
    "weight": r"\bweights?$|^(transition )?(p|prob|probability|chance)$",
    "reward": r"^(r|profit|payoff|revenue)$",
    "duration": r"\b(durations?|sojourn|elapsed|holding time|time (taken|spent|delta))\b"
    r"|^(dt|delta t|tau|seconds|secs|minutes|mins|hours|hrs|days)$"
    r"|^(repair|service|cycle|processing|travel|wait|waiting|run|down|up) ?time\b",
    "terminated": r"\b(dones?|terminals?|terminat\w+|absorb\w+|finished|ended|game ?over)\b"
    r"|^(is ?)?(episode )?(ends?|last|final|over|term|stop|completed?)"
    r"( of)?( (episode|step|flag|state))?$",
    "truncated": r"\b(trunc\w*|timed? ?outs?|time ?limit|cut ?off|censored)\b",
    "episode": r"\b(episodes?|trajector\w+|traj|rollout)\b(?! (reward|return|length))"
    r"|^(ep|eps|game|session|journey|run|trial)( ?(id|idx|index|no|number))?$",
}
OWNERS = (
    r"(?<!row)(?<!event)(?<!record) (id|no|number|code|name)$|^(id|name|customer|client|user|"
    r"account|patient|subject|player|agent|machine|unit|device|vehicle|store|site|product|item|sku)$"
)
# What a column may hold that tdlab cannot use, and the column of ours that makes it harmless.
COSTS = r"\b(costs?|loss(es)?|penalt(y|ies)|expenses?)\b"
NET_OF_COSTS = r"\b(net|neg\w*|minus|less|after|profits?|rewards?)\b"
TO_MINIMISE = "For costs, pass minimise=True or --minimise."
UNUSABLE = [
    ("a discount, but tdlab takes that from gamma", r"^(gamma|discounts?( factor)?)$", None),
    (
        "where episodes start, but tdlab takes that from start= or an episode column",
        r"^(is |episode )?(starts?|first|initial)( (prob|probability|flag))?$",
        "episode",
    ),
]


@dataclass(frozen=True)
class Wanted:
    """`roles` gives the kind of each of our columns. Numbers in `may_be_blank` read blanks as NaN.

    `columns` is the user's: their names for one of ours, or None for one of theirs to ignore.
    A role that is spread over columns, or binned, is read as parts: state__0, state__1 and so on.
    """

    roles: Mapping[str, str]
    required: Sequence[str] = ()
    columns: Columns = field(default_factory=dict)
    may_be_blank: Sequence[str] = ()
    exact_labels: bool = False
    decimal: str | None = None
    bins: Bins | Mapping[str, Bins] | None = None
    # The roles in which a blank means the label above it.
    merged: Sequence[str] = ()
    # Whether the rewards are costs, whose column and role may be called so.
    minimise: bool = False

    def __post_init__(self) -> None:
        if self.columns.get("cost"):
            if not self.minimise or self.columns.get("reward"):
                raise TdlabError(f"Name a reward column or a cost column. {TO_MINIMISE}")
            roles = {"reward" if k == "cost" else k: name for k, name in self.columns.items()}
            object.__setattr__(self, "columns", roles)
        paid = _words(self.columns.get("reward"))
        if re.search(COSTS, paid) and not (self.minimise or re.search(NET_OF_COSTS, paid)):
            raise TdlabError(f"The column {paid!r} would be maximised. {TO_MINIMISE} Or rename it.")
        if self.decimal is not None:
            one_of("decimal mark", self.decimal, ".,")
        for role, names in self.given.items():
            if names[0] in self.roles and role not in self.roles:
                raise TdlabError(f"Put tdlab's name first: columns={{{names[0]!r}: {role!r}}}.")
            kind = self.roles[one_of("column", role, self.roles)]
            if len(names) != (width := len(self.given.get(kind, [kind]))):
                raise TdlabError(f"{role} takes {counted(width, 'column')}, not {listed(names)}.")
        theirs = [_letters(name) for name in self.renamed.values()]
        for name in (name for name in self.renamed.values() if theirs.count(_letters(name)) > 1):
            raise TdlabError(f"columns= names {name!r} twice.")
        fields = self.given.get("state", ["state"])
        if isinstance(self.bins, Mapping):
            for name in self.bins:
                if _letters(name) not in map(_letters, fields):
                    one_of("column of the state to bin:", name, fields)
        elif self.bins is not None and len(fields) > 1:
            raise TdlabError(f"Say which column to bin, as in bins={{{fields[0]!r}: 10}}.")

    @cached_property
    def given(self) -> dict[str, list[str]]:
        """The user's names for our roles."""
        return {
            role: list(map(str, names)) if isinstance(names, (list, tuple)) else [str(names)]
            for role, names in self.columns.items()
            if names not in (None, "", [], ())
        }

    def parts(self, role: str) -> list[str]:
        """Return the columns that a role is read as."""
        kind = self.roles[role]
        width = len(self.given.get(kind, ()))
        is_split = width > 1 or (kind == "state" and self.bins is not None)
        return [f"{role}__{i}" for i in range(width or 1)] if is_split else [role]

    def bins_of(self, column: str) -> Bins | None:
        """Return the bins that the user asked for in one of the columns that are read."""
        if self.roles[role_of(column)] != "state" or self.bins is None:
            return None
        if not isinstance(self.bins, Mapping):
            return self.bins
        name = self.renamed.get(column.removeprefix("next_"), "state")
        return {_letters(key): bins for key, bins in self.bins.items()}.get(_letters(name))

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The kind of each column that is read."""
        return {
            part: kind + part.removeprefix(role) if self.bins_of(part) is None else NUMBER
            for role, kind in self.roles.items()
            for part in self.parts(role)
        }

    @cached_property
    def needed(self) -> list[str]:
        """The columns that the required roles are read as."""
        return [part for role in self.required for part in self.parts(role)]

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The user's names for the columns that are read."""
        named = (zip(self.parts(role), names, strict=True) for role, names in self.given.items())
        return dict(itertools.chain(*named))

    def usual_name(self, column: str) -> str:
        """Return what a column is called unless the user says. After stock comes next_stock."""
        if role_of(column) == "next_state" and len(self.parts("state")) > 1:
            return f"next_{self.renamed[column.removeprefix('next_')]}"
        return role_of(column)

    def matches(self, header: Sequence[object]) -> dict[str, list[int]]:
        """Return where each of our columns is named in a header."""
        ours = {
            _letters(self.usual_name(c)): c for c in self.kinds if role_of(c) not in self.columns
        }
        ours |= {"cost": "reward"} if self.minimise and "reward" not in self.given else {}
        ours = {name: column for name, column in ours.items() if name not in self._waived}
        ours |= {_letters(name): column for column, name in self.renamed.items()}
        found: dict[str, list[int]] = {}
        for place, name in enumerate(map(_letters, header)):
            if name in ours:
                found.setdefault(ours[name], []).append(place)
        return found

    def is_header(self, row: Sequence[object]) -> bool:
        """Say whether a row names all the required columns."""
        return self.matches([cell for cell in row if cell]).keys() >= {*self.needed}

    @cached_property
    def _waived(self) -> set[str]:
        return {_letters(name) for name in self.columns.keys() - self.given.keys()}

    def places(self, header: Sequence[object], source: str) -> dict[str, int]:
        """Return where our columns are. Ask about any other that could change the answer."""
        found = self.matches(header)
        for places in found.values():
            if len({_letters(header[place]) for place in places}) > 1:
                raise TdlabError(f"{source} has a cost and a reward. {how_to_ignore('reward')}")
            if len(places) > 1:
                raise TdlabError(
                    f"{source} has {len(places)} columns called {header[places[0]]!r}."
                )
        used = {column: places[0] for column, places in found.items()}
        others = {
            place: str(name)
            for place, name in enumerate(header)
            if place not in used.values() and _letters(name) not in self._waived
        }
        begun = [part for column in used for part in self.parts(role_of(column))]
        for column in (*self.needed, *self.renamed, *begun):
            if column not in used:
                raise TdlabError(f"{source} {self._lack(column, header, [*others.values()])}")
        missing = [role for role in self.roles if role not in {*map(role_of, used), *self.columns}]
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
        taken = ["", *map(_letters, [*self.columns, *header])]
        spare = (str(name) for place, name in enumerate(header) if place not in used.values())
        return [name for name in spare if taken.count(_letters(name)) == 1]

    def is_loose_time(self, name: str) -> bool:
        """Say whether a column was taken for the time only on a guess."""
        return "time" not in self.columns and bool(re.search(LOOSE_TIME, _words(name)))

    def _lack(self, column: str, header: Sequence[object], others: list[str]) -> str:
        name, column = self.renamed.get(column) or self.usual_name(column), role_of(column)
        if self.minimise and name == "reward":
            name = column = "cost"
        costs = [other for other in others if re.search(COSTS, _words(other))]
        close = [other for other in others if other not in costs and _resembles(other, name)]
        close = costs if column == "cost" else close
        hint = f" Did you mean {close[0]!r}?" if close else ""
        said = f"has no column {name!r}.{hint} It has {listed(header)}."
        if column == "reward" and costs:
            return f"{said} {TO_MINIMISE}"
        return (
            f"{said} Map another name with columns={{{column!r}: ...}} or --column {column}=NAME."
        )

    def _doubt(self, name: str, missing: list[str], used: Mapping[str, int]) -> str | None:
        for meaning, pattern, harmless_with in UNUSABLE:
            if harmless_with not in used and re.search(pattern, _words(name)):
                return f", which may say {meaning}."
        if re.search(COSTS, _words(name)) and "reward" not in self.renamed:
            if self.minimise:
                return ". tdlab uses one column of costs, so add to that any cost that it lacks."
            return ". tdlab uses only the reward, so subtract from that any cost that it lacks."
        fields = "|".join(re.escape(_letters(each)) for each in self.given.get("state", ()))
        later = rf"(next|new|to|end)({fields})|({fields})(next|new|after|2|')"
        is_next = re.fullmatch(later, _letters(name)) or _letters(name) == "nextstate"
        if fields and "next_state" in missing and is_next:
            return (
                ", which may hold the next state. If so, list the next state's columns as you do "
                "the state's: columns={'next_state': ...} or --column next_state=NAMES."
            )
        for column in missing:
            if column not in CLOCKS and _resembles(name, column):
                word = shlex.quote(f"{column}={name}")
                return (
                    f" but no {column!r}. If they are the same, pass "
                    f"columns={{{column!r}: {name!r}}} or --column {word}."
                )
        return None


def role_of(column: str) -> str:
    """Return the role, or the kind, that a column is a part of."""
    return column.partition("__")[0]


def is_label(kind: str) -> bool:
    """Say whether columns of a kind hold labels."""
    return kind not in (NUMBER, FLAG, CLOCK)


def names_an_owner(name: str) -> bool:
    """Say whether a column may tell whose row it is, as `customer_id` does."""
    return bool(re.search(OWNERS, _words(name)))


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
