"""What a table's cells mean: labels, flags and times, as people type them."""

import contextlib
import re
import warnings

import numpy as np
import pandas as pd

from tdlab.sheets.headers import CLOCK, FLAG, is_label, role_of
from tdlab.sheets.numbers import sql_for_style
from tdlab.sheets.sheet import BLANK, MISSING, Sheet
from tdlab.util.types import Array

SPACES = " \t\u00a0"
FALSE_TRUE = "false true 0 1 0.0 1.0 no yes n y f t 0,0 1,0 0.00 1.00".split()  # noqa: SIM905
UNREADABLE = 2
TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.]* ?([ap]m)?", re.IGNORECASE)


def sql_to_read(column: str, cell: str, kind: str, sql_type: str, is_typed: bool) -> list[str]:
    """Return the expressions that turn a column into arrays of numbers."""
    text = f"{cell}::VARCHAR"
    if role_of(kind) == "episode" and sql_type == "VARCHAR":  # Episode 1.0 is episode 1.
        cell = f"if(suffix({cell}, '.0'), {cell}[:-3], {cell})"
    if is_label(kind):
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
        f"{sql_for_style(text, is_typed)} AS {column}_style",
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
