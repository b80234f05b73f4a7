"""The one reader of users' tables: CSV, TSV, Parquet and DataFrames, through DuckDB.

DuckDB is told the dialect and reads every cell as text, so it guesses nothing and drops no row.
No text from the file goes into a query.
"""

import glob
import itertools
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from tdlab.errors import TdlabError
from tdlab.sheets.cells import (
    BLANK,
    FLAG,
    LABELS,
    UNREADABLE,
    Sheet,
    check_number_styles,
    read_by_hand,
    sql_for_key,
    sql_to_read,
    unify_labels,
)
from tdlab.sheets.headers import Wanted, find_header
from tdlab.util.types import Array

MAX_BYTES, MAX_ROWS = 8 * 2**30, 100_000_000
OTHER_FORMATS = (".gz", ".zip", ".xls", ".xlsx", ".ods")
FIRST_ROWS = 200_000


def read_table(source: Any, wanted: Wanted) -> Sheet:
    table = _read(source, wanted)
    for kind in ("state", "action"):
        if kind in table.labels:
            unify_labels(
                table, kind, [name for name in table.columns if wanted.kinds[name] == kind]
            )
    return table


def _read(source: Any, wanted: Wanted) -> Sheet:
    offline = {"autoinstall_known_extensions": False, "temp_directory": ""}
    try:
        with duckdb.connect(config=offline) as connection:  # type: ignore[arg-type]
            connection.execute("SET enable_progress_bar = false")
            if not isinstance(source, (str, os.PathLike)):
                return _from_frame(connection, source, wanted)
            path = Path(source).expanduser().resolve()
            if path.is_dir() or path.suffix.lower() in OTHER_FORMATS:
                raise TdlabError(f"{source} must be one CSV, TSV or Parquet file, unpacked.")
            if path.stat().st_size > MAX_BYTES:
                raise TdlabError(f"{source} is larger than the limit of {MAX_BYTES >> 30} GiB.")
            if path.suffix.lower() in (".parquet", ".pq"):
                return _from_parquet(connection, path, wanted)
            return _from_text(connection, path, wanted)
    except OSError as error:
        raise TdlabError(f"Cannot read {source}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise TdlabError(f"{source} is not UTF-8 text. Save it again as CSV UTF-8.") from None
    except duckdb.Error as error:
        lines = [line for line in str(error).partition("Possible")[0].splitlines() if line.strip()]
        cause = " ".join(
            line for line in lines[:4] if not line.startswith(("Original Line", "LINE", " "))
        )
        name = "the DataFrame" if hasattr(source, "columns") else source
        raise TdlabError(
            f"Cannot read {name}: {cause.removeprefix('Invalid Input Error: ')}"
        ) from None


def _from_text(connection: Any, path: Path, wanted: Wanted) -> Sheet:
    dialect = find_header(path, wanted)
    places = wanted.places(dialect.header, path.name)
    cells = [f"c{i}" for i in range(len(dialect.header))]
    table = Sheet(path.name, lambda row: f"line {dialect.line_of(row)}", dialect.separator)

    def read(file: Path, parallel: bool) -> Sheet:
        raw = connection.sql(
            "FROM read_csv($path, auto_detect = false, header = false, skip = $skip, "
            "delim = $separator, quote = '\"', escape = '\"', columns = $columns, "
            "null_padding = true, strict_mode = true, hive_partitioning = false, "
            "parallel = $parallel)",
            params={
                "path": glob.escape(str(file)),
                "skip": dialect.line,
                "separator": dialect.separator,
                "columns": dict.fromkeys(cells, "VARCHAR"),
                "parallel": parallel,
            },
        )
        # Trimming is slow, so only the cells that need it are trimmed.
        padded = "{0} < '!' OR suffix({0}, ' ') OR suffix({0}, '\u00a0')"
        trim = (
            f"CASE WHEN {padded} THEN nullif(trim({{0}}, ' \t\u00a0'), '') ELSE {{0}} END AS {{0}}"
        )
        rows = raw.project(", ".join(map(trim.format, cells)))
        return _fill(
            table, rows.filter(f"coalesce({', '.join(cells)}) IS NOT NULL"), places, wanted
        )

    try:
        return read(path, parallel=True)
    except duckdb.Error as error:
        if not re.search("parallel|invalid state", str(error)):
            raise
    # It has line breaks inside quotes, or lines that end in different ways.
    with tempfile.TemporaryDirectory() as folder:
        even = Path(folder, "table.csv")
        with path.open(encoding="utf-8") as source, even.open("w", encoding="utf-8") as copy:
            shutil.copyfileobj(source, copy)
        return read(even, parallel=False)


def _from_parquet(connection: Any, path: Path, wanted: Wanted) -> Sheet:
    raw = connection.read_parquet(glob.escape(str(path)), hive_partitioning=False)
    _check_length(len(raw))
    rows = raw.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(raw.columns))))
    table = Sheet(path.name, lambda row: f"row {row + 1}")
    return _fill(table, rows, wanted.places(raw.columns, path.name), wanted)


def _from_frame(connection: Any, frame: Any, wanted: Wanted) -> Sheet:
    """Labels may be any Python objects here, so they are numbered before DuckDB sees the rest."""
    if not isinstance(frame, pd.DataFrame):
        raise TdlabError(f"Expected a path or a pandas DataFrame, not a {type(frame).__name__}.")
    _check_length(len(frame))
    places = wanted.places(list(frame.columns), "The DataFrame")
    frame = frame.dropna(how="all")
    table = Sheet("The DataFrame", lambda row: f"index {frame.index[row]}")
    given = {column: frame.iloc[:, i] for column, i in places.items()}
    rest = {f"c{places[c]}": given[c] for c in given if wanted.kinds[c] not in LABELS}
    rest = {
        name: c if c.dtype.kind in "biuf" else c.astype("string").str.strip()
        for name, c in rest.items()
    }
    others = {column: i for column, i in places.items() if wanted.kinds[column] not in LABELS}
    _fill(table, connection.from_df(pd.DataFrame(rest)), others, wanted)
    for kind in LABELS:
        if columns := [column for column in given if wanted.kinds[column] == kind]:
            try:
                codes, labels = pd.factorize(pd.concat([given[column] for column in columns]))
            except TypeError as error:
                raise TdlabError(
                    f"A label in column {kind} is not text, a number or a tuple: {error}."
                ) from None
            table.columns |= _dealt(codes, columns)
            if kind != "episode":
                table.labels[kind] = list(map(_whole_as_int, labels.tolist()))
    return table


def _fill(table: Sheet, rows: Any, places: dict[str, int], wanted: Wanted) -> Sheet:
    types = dict(zip(rows.columns, map(str, rows.types), strict=True))
    cells = {column: f"c{i}" for column, i in places.items()}
    selected = [
        part
        for c, cell in cells.items()
        for part in sql_to_read(c, cell, wanted.kinds[c], types[cell])
    ]
    got = rows.project(", ".join(selected)).fetchnumpy()
    _check_length(len(next(iter(got.values()))))
    if not len(next(iter(got.values()))):
        raise TdlabError(f"{table.name} has a header but no rows.")

    def texts(column: str) -> Any:
        return rows.project(f"coalesce({cells[column]}::VARCHAR, '') AS text").fetchnumpy()["text"]

    for kind in LABELS:
        if columns := [column for column in cells if wanted.kinds[column] == kind]:
            # An empty cell's key is 0. Put first, it gets the code just below the labels'.
            codes, keys = pd.factorize(np.hstack([np.uint64(0), *map(got.pop, columns)]))
            codes += BLANK
            table.columns |= _dealt(codes[1:], columns)
            if kind != "episode":
                holders = [cells[column] for column in columns]
                table.labels[kind] = _names(keys[1:].tolist(), rows, holders, types)
    for column in filter(got.__contains__, cells):
        table.columns[column] = got[column]
        if wanted.kinds[column] == FLAG:
            if (wrong := got[column] == UNREADABLE).any():
                said = texts(column)[wrong.argmax()]
                table.refuse(wrong, column, f"{said!r} is not true or false.")
        else:
            excused = got[f"{column}_blank"] & (column in wanted.may_be_blank)
            if (unread := ~np.isfinite(got[column]) & ~excused).any():
                table.columns[column] = read_by_hand(table, column, unread, texts(column))
    check_number_styles(table, {c: got[f"{c}_style"] for c in cells if f"{c}_style" in got}, texts)
    return table


def _names(keys: list[int], rows: Any, cells: list[str], types: dict[str, str]) -> list[Any]:
    """Look the hashed labels up. The first rows usually hold them all."""
    names: dict[int, Any] = {}
    for some, cell in itertools.product((rows.limit(FIRST_ROWS), rows), cells):
        if not all(key in names for key in keys):
            distinct = (
                some.project(cell).distinct().project(f"{sql_for_key(cell, types[cell])}, {cell}")
            )
            names = dict(distinct.fetchall()) | names
    return [
        tuple(names[k]) if isinstance(names[k], list) else _whole_as_int(names[k]) for k in keys
    ]


def _dealt(codes: Array, columns: list[str]) -> dict[str, Array]:
    """Split the codes of columns that were numbered together."""
    return dict(zip(columns, np.split(codes.astype(np.int32), len(columns)), strict=True))


def _whole_as_int(label: Any) -> Any:
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _check_length(rows: int) -> None:
    if rows > MAX_ROWS:
        raise TdlabError(f"The table has {rows:,} rows, and the limit is {MAX_ROWS:,}.")
