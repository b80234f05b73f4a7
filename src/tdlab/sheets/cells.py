"""What a table's cells mean: labels, numbers and flags, as people type them."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from tdlab.errors import TdlabError
from tdlab.util.types import Array

BLANK, SPACES = -1, " \t\u00a0"
# Columns of one of these kinds share a numbering of their labels. Episodes' are not kept.
LABELS = ("state", "action", "episode")
NUMBER, FLAG = "number", "flag"
WHOLE, POINT, COMMA, COMMA_OR_THOUSANDS = range(4)
FALSE_TRUE = "false true 0 1 0.0 1.0 no yes n y f t 0,0 1,0".split()  # noqa: SIM905
UNREADABLE = 2


@dataclass
class Sheet:
    """Labels come as numbers into `labels[kind]`, in order of appearance; blanks are BLANK."""

    name: str
    place: Callable[[int], str]
    separator: str = ""
    columns: dict[str, Array] = field(default_factory=dict)
    labels: dict[str, list[Any]] = field(default_factory=dict)

    def take(self, rows: Array) -> None:
        """Keep these rows, in this order."""
        place = self.place
        self.columns |= {name: column[rows] for name, column in self.columns.items()}
        self.place = lambda row: place(int(rows[row]))

    def refuse(self, wrong: Array, column: str, problem: str | Callable[[int], str]) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            said = problem(row) if callable(problem) else problem
            raise TdlabError(f"{self.name}, {self.place(row)}, column {column}: {said}")


def sql_to_read(column: str, cell: str, kind: str, sql_type: str) -> list[str]:
    text = f"{cell}::VARCHAR"
    if kind in LABELS:
        return [f"{sql_for_key(cell, sql_type)} AS {column}"]
    if kind == FLAG:
        word = f"lower({text})" if sql_type == "VARCHAR" else f"({cell}::DOUBLE)::VARCHAR"
        # Not IN: DuckDB turns a long list into a join, and a join does not keep the rows in order.
        cases = " ".join(f"WHEN '{spelling}' THEN {i % 2}" for i, spelling in enumerate(FALSE_TRUE))
        other = f"if({cell} IS NULL, {BLANK}, {UNREADABLE})"
        return [f"(CASE {word} {cases} ELSE {other} END)::TINYINT AS {column}"]
    blank = f"{cell} IS NULL AS {column}_blank"
    if sql_type != "VARCHAR":
        return [f"coalesce(try_cast({cell} AS DOUBLE), 'nan') AS {column}", blank]
    return [
        f"coalesce(try_cast(replace({text}, ',', '.') AS DOUBLE), 'nan') AS {column}",
        blank,
        f"(CASE WHEN NOT contains({text}, ',') THEN contains({text}, '.')::INT "
        rf"WHEN regexp_full_match({text}, '[+-]?[1-9]\d{{0,2}},\d{{3}}') THEN {COMMA_OR_THOUSANDS} "
        f"WHEN {cell} IS NULL THEN {WHOLE} ELSE {COMMA} END)::TINYINT AS {column}_style",
    ]


def sql_for_key(cell: str, sql_type: str) -> str:
    """A 64-bit hash stands for a label, so that ten million strings never reach Python."""
    text = f"{cell}::VARCHAR"
    if sql_type in ("DOUBLE", "FLOAT"):  # pandas stores whole numbers so if a column has blanks.
        text = rf"regexp_replace({text}, '\.0$', '')"
    return f"CASE WHEN {cell} IS NULL THEN 0 ELSE hash({text}) END"


def unify_labels(table: Sheet, kind: str, columns: list[str]) -> None:
    """Labels that read the same are the same, and an empty one is blank.

    pandas writes a column of whole numbers as 1.0, 2.0, ... if it has a blank, as next_state may.
    """
    labels = [
        label.strip(SPACES) if isinstance(label, str) else label for label in table.labels[kind]
    ]
    if len(columns) == 2:
        as_float = np.array([bool(re.fullmatch(r"-?\d+\.0", str(label))) for label in labels])
        uses = [
            np.append(as_float, blank)[table.columns[c]]
            for c, blank in (("state", False), ("next_state", True))
        ]
        if uses[1].all() and not uses[0].any():
            labels = [
                str(label)[:-2] if ends else label
                for label, ends in zip(labels, as_float, strict=True)
            ]
    firsts: dict[str, tuple[int, Any]] = {}
    codes = [firsts.setdefault(_look(x), (len(firsts), x))[0] if x != "" else BLANK for x in labels]
    table.labels[kind] = [label for _, label in firsts.values()]
    _mention_other_cases(table, kind, firsts)
    if len(firsts) < len(labels):
        table.columns |= {c: np.array([*codes, BLANK], np.int32)[table.columns[c]] for c in columns}


def _look(label: Any) -> str:
    """No screen shows how an accent is composed, or whether a space may break."""
    return unicodedata.normalize("NFC", str(label)).replace("\u00a0", " ")


def _mention_other_cases(table: Sheet, kind: str, labels: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        if (earlier := seen.setdefault(label.casefold(), label)) != label:
            warnings.warn(
                f"{table.name} has both {earlier!r} and {label!r}, which differ only in letter "
                f"case. They count as two {kind}s.",
                stacklevel=2,
            )
            return


def read_by_hand(table: Sheet, column: str, unread: Array, texts: Any) -> Array:
    """Read what DuckDB could not: fractions, percentages and a typographic minus."""
    values = table.columns[column].copy()
    for row in np.flatnonzero(unread):
        text = texts[row].replace("\u2212", "-").replace(" ", "")
        if not re.fullmatch(
            r"[+-]?(\d{1,18}/[1-9]\d{0,18}|\d{1,18}(\.\d{1,18})?%?|\d{1,3},\d{1,2}%)", text
        ):
            said = f"{texts[row]!r} is not a finite number." if text else "the cell is empty."
            table.refuse(np.arange(len(values)) == row, column, said)
        values[row] = Fraction(text.rstrip("%").replace(",", ".")) / (100 if "%" in text else 1)
    return values


def check_number_styles(
    table: Sheet, styles: dict[str, Array], texts: Callable[[str], Any]
) -> None:
    used = {
        style for column in styles.values() for style in (POINT, COMMA) if (column == style).any()
    }
    if table.separator == ";" and used == {POINT}:
        _check_points(table, styles, texts)
    for column, style in styles.items():
        if used == {POINT, COMMA}:
            wrong, problem = style >= COMMA, "has a decimal comma, but other numbers have points"
        elif COMMA not in used:
            wrong, problem = (
                style == COMMA_OR_THOUSANDS,
                "could have a decimal or a thousands comma",
            )
        else:
            return
        if wrong.any():
            said = texts(column)[wrong.argmax()]
            table.refuse(wrong, column, f"{said!r} {problem}. Write numbers as 1234.5.")


def _check_points(table: Sheet, styles: dict[str, Array], texts: Callable[[str], Any]) -> None:
    """Where semicolons separate, a point may mark thousands. Any other use rules that out."""
    pointed = {column: texts(column)[style == POINT] for column, style in styles.items()}
    if all(
        re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", text)
        for each in pointed.values()
        for text in each
    ):
        for column in (column for column in pointed if len(pointed[column])):
            problem = "could have a decimal or a thousands point. Write 1234, or 1,2340."
            table.refuse(styles[column] == POINT, column, f"{pointed[column][0]!r} {problem}")
