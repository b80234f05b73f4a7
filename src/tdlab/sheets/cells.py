"""What a table's cells mean: labels, numbers, flags and times, as people type them."""

import contextlib
import re
import warnings
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import pandas as pd

from tdlab.sheets.sheet import BLANK, Sheet
from tdlab.util.types import Array

SPACES = " \t\u00a0"
# What R, pandas, spreadsheets and databases write for a gap.
MISSING = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", r"\N"}
# Columns of one of these kinds share a numbering of their labels. Episodes' are not kept.
LABELS = ("state", "action", "episode")
NUMBER, FLAG, CLOCK = "number", "flag", "clock"
WHOLE, POINT, COMMA, COMMA_OR_THOUSANDS = range(4)
FALSE_TRUE = "false true 0 1 0.0 1.0 no yes n y f t 0,0 1,0 0.00 1.00".split()  # noqa: SIM905
UNREADABLE = 2
TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.]* ?([ap]m)?", re.IGNORECASE)
WRITTEN_NUMBER = re.compile(
    r"""(?P<sign>[+-]?)\ ?(
        ((?P<whole>\d{1,18})\ )?(?P<fraction>\d{1,18}\ ?/\ ?[1-9]\d{0,18})
        | (?P<decimal>(\d{1,18}|\d{1,3}(\ \d{3}){1,5})(\.\d{1,18}|,\d{1,2}(?=\ ?%))?)
          (?P<percent>\ ?%)?
    )""",
    re.VERBOSE,
)


def sql_to_read(column: str, cell: str, kind: str, sql_type: str) -> list[str]:
    """Return the expressions that turn a column into arrays of numbers."""
    text = f"{cell}::VARCHAR"
    if kind == "episode" and sql_type == "VARCHAR":  # Episode 1.0 is episode 1.
        cell = f"if(suffix({cell}, '.0'), {cell}[:-3], {cell})"
    if kind in LABELS:
        return [f"{sql_for_key(cell, sql_type)} AS {column}"]
    if kind == FLAG:
        word = f"lower({text})" if sql_type == "VARCHAR" else f"try_cast({cell} AS DOUBLE)::VARCHAR"
        # Not IN: DuckDB turns a long list into a join, and a join does not keep the rows in order.
        cases = " ".join(f"WHEN '{spelling}' THEN {i % 2}" for i, spelling in enumerate(FALSE_TRUE))
        other = f"if({cell} IS NULL, {BLANK}, {UNREADABLE})"
        return [f"(CASE {word} {cases} ELSE {other} END)::TINYINT AS {column}"]
    if kind == CLOCK:
        return [f"coalesce({_sql_for_clock(cell, sql_type)}, 'nan') AS {column}"]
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


def _sql_for_clock(cell: str, sql_type: str) -> str:
    if sql_type.startswith(("TIME", "DATE", "INTERVAL")):
        return f"epoch({cell})"
    if sql_type != "VARCHAR":
        return f"try_cast({cell} AS DOUBLE)"
    # Only a year of four digits is surely a year. Time zones are slow, so they need an offset.
    return (
        f"CASE WHEN {cell}[5] != '-' THEN try_cast(replace({cell}, ',', '.') AS DOUBLE) "
        f"WHEN contains({cell}, '+') OR contains({cell}[11:], '-') "
        f"THEN epoch(try_cast({cell} AS TIMESTAMPTZ)) ELSE epoch(try_cast({cell} AS TIMESTAMP)) END"
    )


def sql_for_key(cell: str, sql_type: str) -> str:
    """A 64-bit hash stands for a label, so that ten million strings never reach Python."""
    text, blank = f"{cell}::VARCHAR", f"{cell} IS NULL"
    if sql_type in ("DOUBLE", "FLOAT"):
        blank += f" OR isnan({cell})"
    return f"CASE WHEN {blank} THEN 0 ELSE hash({text}) END"


def mend_numbers(table: Sheet, column: str, texts: Array, may_be_blank: bool) -> None:
    """Read what DuckDB could not: fractions, percentages and a typographic minus."""
    values = table.columns[column].copy()
    rows = np.flatnonzero(~np.isfinite(values))
    codes, distinct = pd.factorize(texts[rows])
    numbers = np.array([_written_number(text) for text in distinct])
    excused = np.array([may_be_blank and text in MISSING for text in distinct])
    values[rows] = numbers[codes]
    wrong = np.isnan(values)
    wrong[rows[excused[codes]]] = False
    table.refuse(wrong, column, lambda row: _why_no_number(texts[row]))
    table.columns[column] = values


def _why_no_number(text: str) -> str:
    if re.fullmatch(r"[+-]?\d{1,3}([.,']\d{3})+([.,]\d+)?", text):
        return f"{text!r} has a thousands separator. Write numbers as 1234.5."
    return f"{text!r} is not a finite number." if text else "the cell is empty."


def _written_number(text: str) -> float:
    match = WRITTEN_NUMBER.fullmatch(" ".join(text.replace("\u2212", "-").split()))
    if not match:
        return np.nan
    digits = (match["fraction"] or match["decimal"]).replace(" ", "").replace(",", ".")
    size = (int(match["whole"] or 0) + Fraction(digits)) / (100 if match["percent"] else 1)
    return float(-size if match["sign"] == "-" else size)


def mend_flags(table: Sheet, column: str, texts: Array) -> None:
    """A flag that is neither true nor false must be a gap."""
    flags = table.columns[column]
    gaps = pd.Series(texts).isin(MISSING).to_numpy()
    wrong = (flags == UNREADABLE) & ~gaps
    table.refuse(wrong, column, lambda row: f"{texts[row]!r} is not true or false.")
    table.columns[column] = np.where(gaps, BLANK, flags).astype(np.int8)


def seconds_of_dates(texts: Array) -> Array:
    """Read dates such as 01/02/2024. They are NaN if day first and month first differ in order."""
    codes, distinct = pd.factorize(texts)
    readings = []
    for day_first in (False, True):
        # pandas warns whenever it has to guess the format.
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
            dates = pd.to_datetime(pd.Series(distinct), dayfirst=day_first, utc=True)
            readings.append((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
    if readings and readings[0].rank().equals(readings[-1].rank()):
        return np.asarray(readings[0])[codes]
    return np.full(len(texts), np.nan)


def check_number_styles(
    table: Sheet, styles: dict[str, Array], texts: Callable[[str], Array]
) -> None:
    """Refuse a comma or a point that could mark either decimals or thousands."""
    used = {
        style for column in styles.values() for style in (POINT, COMMA) if (column == style).any()
    }
    mixed = any(WHOLE in style and POINT in style for style in styles.values())
    if used == {POINT} and (table.separator == ";" or (table.separator in ("\t", "|") and mixed)):
        _check_points(table, styles, texts)
    if used == {COMMA}:
        return
    least, problem = COMMA_OR_THOUSANDS, "could have a decimal or a thousands comma"
    if used == {POINT, COMMA}:
        least, problem = COMMA, "has a decimal comma, but other numbers have points"
    for column, style in styles.items():
        if (wrong := style >= least).any():
            said = texts(column)[wrong.argmax()]
            table.refuse(wrong, column, f"{said!r} {problem}. Write numbers as 1234.5.")


def _check_points(table: Sheet, styles: dict[str, Array], texts: Callable[[str], Array]) -> None:
    """Where commas do not separate, a point may mark thousands. Any other use rules that out."""
    pointed = {column: texts(column)[style == POINT] for column, style in styles.items()}
    if all(
        re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", text)
        for each in pointed.values()
        for text in each
    ):
        for column in (column for column in pointed if len(pointed[column])):
            problem = "could have a decimal or a thousands point. Write 1234, or 1,2340."
            table.refuse(styles[column] == POINT, column, f"{pointed[column][0]!r} {problem}")
