"""Which labels of a table are one label, written in two ways."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from tdlab.core.labels import plain
from tdlab.errors import TdlabError
from tdlab.sheets.cells import SPACES
from tdlab.sheets.headers import role_of
from tdlab.sheets.sheet import BLANK, MISSING, Sheet
from tdlab.util.output import unescaped
from tdlab.util.types import Array, Label

KEEP_APART = "If they differ, pass exact_labels=True (--exact-labels)."


def unify_labels(table: Sheet, kind: str, columns: Sequence[str], exact: bool) -> None:
    """Merge labels that are surely the same, and ask about those that may be."""
    labels = [unescaped(x) if isinstance(x, str) else x for x in table.labels[kind]]
    if not exact:
        _check_padding(table, labels)
        labels = [x.strip(SPACES) if isinstance(x, str) else x for x in labels]
        if len(columns) == 2:  # A state and a next state.
            labels = _as_states(labels, *(table.columns[column] for column in columns))
    firsts: dict[Label, tuple[int, Label]] = {}
    codes = [
        BLANK
        if x == ""
        else firsts.setdefault(_text(x) if exact else _look(x), (len(firsts), x))[0]
        for x in labels
    ]
    table.labels[kind] = [label for _, label in firsts.values()]
    if len(firsts) < len(labels):
        table.columns |= {c: np.array([*codes, BLANK], np.int32)[table.columns[c]] for c in columns}
    if not exact:
        _check_near_misses(table, kind, columns)
        if table.separator:  # Other sources say for themselves what is text.
            table.labels[kind] = _as_numbers(table.labels[kind])


def _text(label: Label) -> Label:
    return str(label) if isinstance(label, (int, float)) else plain(label)


def _look(label: Label) -> Label:
    """Set aside what no screen shows, spaces after commas, and the zero of 1.0."""
    if not isinstance(label, str):
        return _text(label)
    if label.isascii() and label.isalnum():
        return label
    text = unicodedata.normalize("NFC", label).replace("\u00a0", " ").replace("\u200b", "")
    return re.sub(r"^(-?\d+)\.00?$", r"\1", text.replace(", ", ","))


def _as_states(labels: list[Label], state: Array, next_state: Array) -> list[Label]:
    """Undo what gaps do to next_state: R writes them as NA, and pandas then writes 3 as 3.0."""
    is_state = np.zeros(len(labels) + 1, bool)
    is_state[state] = True
    states = {labels[i] for i in np.flatnonzero(is_state[:-1])}
    labels = ["" if x in MISSING and x not in states else x for x in labels]
    others = [str(x) for x in labels if x not in states and x != ""]
    if (
        all(re.fullmatch(r"-?\d+[.,]0", x) for x in others)
        and all(re.fullmatch(r"-?\d+", str(x)) for x in states)
        and not is_state[next_state].any()
    ):
        return [x if x in states else str(x)[:-2] for x in labels]
    return labels


def _check_padding(table: Sheet, labels: list[Label]) -> None:
    """In labels of one width, such as boards, a space at either end may be a cell."""
    texts = [x for x in labels if isinstance(x, str)]
    if len(set(map(len, texts))) == 1:
        seen: dict[str, str] = {}
        for text in texts:
            if (earlier := seen.setdefault(text.strip(SPACES), text)) != text:
                raise TdlabError(
                    f"{table.name} has both {earlier!r} and {text!r}. If they are the same, take "
                    f"the spaces off. {KEEP_APART}"
                )


def _check_near_misses(table: Sheet, kind: str, columns: Sequence[str]) -> None:
    seen: dict[str, Label] = {}
    for code, label in enumerate(table.labels[kind]):
        if not isinstance(label, (str, int, float)):
            continue
        rough = unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".\0")
        rough = re.sub(r"(?<!\d)\s+|\s+(?!\d)", "", rough)  # [1 12] is not [11 2].
        if number := re.fullmatch(r"(-?\d+)[.,](\d*?)0*", rough):
            rough = f"{number[1]}.{number[2]}".rstrip(".")
        earlier = seen.setdefault(rough, label)
        if earlier != label and not _are_cells(str(earlier), str(label)):
            problem = (
                f"{label!r} is much like {earlier!r}. If they are one {role_of(kind)}, write "
                f"them alike. {KEEP_APART}"
            )
            for column in columns:
                table.refuse(table.columns[column] == code, column, problem)


def _are_cells(one: str, other: str) -> bool:
    """1,1 and 1,10 are two cells of a grid."""
    return all(re.fullmatch(r"-?\d+, ?\d+", text) for text in (one, other))


def _as_numbers(labels: list[Label]) -> list[Label]:
    """A column is read as numbers if all its labels are, and that merges none. 007 is text."""
    if all(isinstance(x, str) and re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", x) for x in labels):
        numbers = [int(x) if x.is_integer() else x for x in map(float, labels)]
        return numbers if len(set(numbers)) == len(labels) else labels
    return labels
