"""The one reader of users' tables: CSV, TSV, Parquet and DataFrames, through DuckDB.

DuckDB is told the dialect and reads every cell as text, so it guesses nothing and drops no row.
No text from the file goes into a query.
"""

import glob
import itertools
import os
import re
import tempfile
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import TypeAlias

import duckdb
import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from tdlab.errors import TdlabError
from tdlab.sheets import cells
from tdlab.sheets.cells import CLOCK, FLAG, LABELS, NUMBER, UNREADABLE
from tdlab.sheets.dialect import find_dialect
from tdlab.sheets.headers import Wanted
from tdlab.sheets.sheet import BLANK, Sheet
from tdlab.sheets.spellings import unify_labels
from tdlab.util.types import Array, FilePath, Label

Source: TypeAlias = "FilePath | pd.DataFrame"

MAX_BYTES, MAX_ROWS = 8 * 2**30, 100_000_000
OTHER_FORMATS = (".gz", ".zip", ".xls", ".xlsx", ".ods")
FIRST_ROWS = 200_000


def read_table(source: Source, wanted: Wanted) -> Sheet:
    """Read the wanted columns of a file or a DataFrame."""
    name = Path(source).name if isinstance(source, (str, os.PathLike)) else "the DataFrame"
    try:
        table = _read(source, wanted)
    except OSError as error:
        raise TdlabError(f"Cannot read {source}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise TdlabError(f"{name} is not UTF-8 text. Save it again as CSV UTF-8.") from None
    except (duckdb.Error, RuntimeError) as error:
        if re.search(r"\A(Query interrupted|INTERRUPT)|KeyboardInterrupt", str(error)):
            raise KeyboardInterrupt from None
        lines = [line for line in str(error).partition("Possible")[0].splitlines() if line.strip()]
        cause = " ".join(
            line[:200] for line in lines[:4] if not line.startswith(("Original Line", "LINE", " "))
        )
        raise TdlabError(
            f"Cannot read {name}: {cause.removeprefix('Invalid Input Error: ')}"
        ) from None
    for kind in table.labels:
        columns = [column for column in table.columns if wanted.kinds[column] == kind]
        unify_labels(table, kind, columns, wanted.exact_labels)
    return table


def _read(source: Source, wanted: Wanted) -> Sheet:
    offline = {"autoinstall_known_extensions": "false", "temp_directory": ""}
    with duckdb.connect(config={**offline}) as connection:
        connection.execute("SET enable_progress_bar = false")
        if not isinstance(source, (str, os.PathLike)):
            return _from_frame(connection, source, wanted)
        path = Path(source).expanduser().absolute()
        if path.is_dir() or path.suffix.lower() in OTHER_FORMATS:
            raise TdlabError(f"{source} must be one CSV, TSV or Parquet file, unpacked.")
        if path.stat().st_size > MAX_BYTES:
            raise TdlabError(f"{source} is larger than the limit of {MAX_BYTES >> 30} GiB.")
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        return (_from_parquet if is_parquet else _from_text)(connection, path, wanted)


def _choose(table: Sheet, header: Sequence[object], wanted: Wanted) -> dict[str, int]:
    """Return the places of the wanted columns, and note which are used and ignored."""
    places = wanted.places(header, table.name)
    names = [" ".join(str(name).split()) or f"column {i + 1}" for i, name in enumerate(header)]
    table.used = {column: names[places[column]] for column in wanted.kinds if column in places}
    table.ignored = [name for i, name in enumerate(names) if i not in places.values()]
    table.unclaimed = wanted.unclaimed(header, places)
    return {column: places[column] for column in table.used}


def _from_text(connection: Connection, path: Path, wanted: Wanted) -> Sheet:
    dialect = find_dialect(path, wanted)
    names = [f"c{i}" for i in range(len(dialect.header))]

    def read(file: Path, parallel: bool) -> Sheet:
        table = Sheet(path.name, lambda row: f"line {dialect.line_of(row)}", dialect.separator)
        places = _choose(table, dialect.header, wanted)
        raw = connection.sql(
            "FROM read_csv($path, auto_detect = false, header = false, skip = $skip, "
            "delim = $separator, quote = '\"', escape = '\"', columns = $columns, "
            "null_padding = true, strict_mode = true, hive_partitioning = false, "
            "parallel = $parallel)",
            params={
                "path": glob.escape(str(file)),
                "skip": dialect.lines_above,
                "separator": dialect.separator,
                "columns": dict.fromkeys(names, "VARCHAR"),
                "parallel": parallel,
            },
        )
        rows = raw.filter(f"coalesce({', '.join(map(_trimmed, names))}) IS NOT NULL")
        # States and actions keep their spaces until they have been compared.
        trim = [f"c{i}" for c, i in places.items() if wanted.kinds[c] not in ("state", "action")]
        rows = rows.project(", ".join(f"{_trimmed(c) if c in trim else c} AS {c}" for c in names))
        return _fill(table, rows, places, wanted)

    if not dialect.wraps:
        try:
            return read(path, parallel=True)
        except duckdb.Error as error:
            if not re.search("parallel|invalid state", str(error)):
                raise
    # It has line breaks inside quotes, or lines that end in different ways.
    with tempfile.TemporaryDirectory() as folder:
        dialect.copy_plainly(copy := Path(folder, "table.csv"))
        return read(copy, parallel=False)


def _trimmed(cell: str) -> str:
    """Trimming is slow, so only the cells that need it are trimmed."""
    padded = f"{cell} < '!' OR suffix({cell}, ' ') OR suffix({cell}, '\u00a0')"
    return f"CASE WHEN {padded} THEN nullif(trim({cell}, '{cells.SPACES}'), '') ELSE {cell} END"


def _from_parquet(connection: Connection, path: Path, wanted: Wanted) -> Sheet:
    raw = connection.read_parquet(glob.escape(str(path)), hive_partitioning=False)
    _check_length(len(raw))
    rows = raw.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(raw.columns))))
    table = Sheet(path.name, lambda row: f"row {row + 1}")
    return _fill(table, rows, _choose(table, raw.columns, wanted), wanted)


def _from_frame(connection: Connection, frame: pd.DataFrame, wanted: Wanted) -> Sheet:
    """Labels may be any Python objects here, so they are numbered before DuckDB sees the rest."""
    if not isinstance(frame, pd.DataFrame):
        raise TdlabError(f"Expected a path or a pandas DataFrame, not a {type(frame).__name__}.")
    _check_length(len(frame))
    frame = frame.dropna(how="all")
    table = Sheet("The DataFrame", lambda row: f"index {frame.index[row]}")
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    whole = frame.reset_index(levels) if levels else frame
    places = _choose(table, list(whole.columns), wanted)
    given = {column: whole.iloc[:, i].reset_index(drop=True) for column, i in places.items()}
    others = {column: i for column, i in places.items() if wanted.kinds[column] not in LABELS}
    rest = {f"c{i}": _for_duckdb(given[column]) for column, i in others.items()}
    _fill(table, connection.from_df(pd.DataFrame(rest)), others, wanted)
    numbers: dict[str, dict[Label, int]] = {kind: {} for kind in LABELS}
    for column in (column for column in places if column not in others):
        try:  # One at a time, since pandas would join columns of two types as floats.
            codes, labels = pd.factorize(given[column])
        except TypeError as error:
            raise TdlabError(
                f"A label in column {column} is not text, a number or a tuple: {error}."
            ) from None
        if wanted.kinds[column] != "episode":
            known = numbers[wanted.kinds[column]]
            distinct = labels.to_numpy() if labels.dtype.kind == "f" else labels.tolist()
            renumbered = [known.setdefault(_label(x), len(known)) for x in distinct]
            codes = np.array([*renumbered, BLANK])[codes]
            table.labels[wanted.kinds[column]] = list(known)
        table.columns[column] = codes.astype(np.int32)
    return table


def _for_duckdb(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    return column if column.dtype.kind in "biufM" else column.astype("string").str.strip()


def _fill(table: Sheet, rows: Relation, places: dict[str, int], wanted: Wanted) -> Sheet:
    types = dict(zip(rows.columns, map(str, rows.types), strict=True))
    cell_of = {column: f"c{i}" for column, i in places.items()}
    selected = [
        part
        for column, cell in cell_of.items()
        for part in cells.sql_to_read(column, cell, wanted.kinds[column], types[cell])
    ]
    got = {k: np.asarray(v) for k, v in rows.project(", ".join(selected)).fetchnumpy().items()}
    _check_length(length := len(next(iter(got.values()))))
    if not length:
        raise TdlabError(f"{table.name} has a header but no rows.")

    def texts(column: str) -> Array:
        query = rows.project(f"coalesce({cell_of[column]}::VARCHAR, '') AS text")
        return np.asarray(query.fetchnumpy()["text"])

    for kind in LABELS:
        if columns := [column for column in cell_of if wanted.kinds[column] == kind]:
            # An empty cell's key is 0. Put first, it gets the code just below the labels'.
            codes, keys = pd.factorize(np.hstack([np.uint64(0), *map(got.pop, columns)]))
            parts = np.split(codes[1:].astype(np.int32) + BLANK, len(columns))
            table.columns |= dict(zip(columns, parts, strict=True))
            if kind != "episode":
                holders = {cell_of[column]: types[cell_of[column]] for column in columns}
                table.labels[kind] = _labels(keys[1:].tolist(), rows, holders)
    for column in filter(got.__contains__, cell_of):
        kind, values = wanted.kinds[column], got[column]
        table.columns[column] = values
        if kind == FLAG and (values == UNREADABLE).any():
            cells.mend_flags(table, column, texts(column))
        elif kind == NUMBER:
            may_be_blank = column in wanted.may_be_blank
            if not (np.isfinite(values) | (got[f"{column}_blank"] & may_be_blank)).all():
                cells.mend_numbers(table, column, texts(column), may_be_blank)
        elif kind == CLOCK and (np.isnan(values).any() or types[cell_of[column]] == "TIME"):
            table.columns[column] = cells.seconds_of_dates(written := texts(column))
            if cells.TIME_OF_DAY.fullmatch(written[0]):
                table.times_of_day.add(column)
    styles = {column: got[f"{column}_style"] for column in cell_of if f"{column}_style" in got}
    cells.check_number_styles(table, styles, texts)
    return table


def _labels(keys: list[int], rows: Relation, types: dict[str, str]) -> list[Label]:
    """Look the hashed labels up. The first rows usually hold them all."""
    names: dict[int, Label] = {}
    for some, (cell, sql_type) in itertools.product((rows.limit(FIRST_ROWS), rows), types.items()):
        if not all(key in names for key in keys):
            shown = f"{cell}::VARCHAR::DOUBLE" if sql_type == "FLOAT" else cell
            pairs = (
                some.project(cell)
                .distinct()
                .project(f"{cells.sql_for_key(cell, sql_type)}, {shown}")
            )
            names = dict(pairs.fetchall()) | names
    return [_label(names[key]) for key in keys]


def _label(value: object) -> Label:
    """Give a number one type, whichever its column has, and make a list hashable."""
    if isinstance(value, (list, dict)):
        return tuple(map(_label, value.values() if isinstance(value, dict) else value))
    if isinstance(value, (float, np.floating)):
        number = float(str(value))  # The 0.1 of a float32 is the 0.1 of a float64.
        if np.isfinite(number) and abs(number) >= 2**53:
            raise TdlabError(
                f"The label {value} is a float too large to be exact. Store ids as text, or as "
                "whole numbers: in pandas, with dtype='Int64'."
            )
        return int(number) if number.is_integer() else number
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral() else float(value)
    return value.item() if isinstance(value, (np.integer, np.bool_)) else value


def _check_length(rows: int) -> None:
    if rows > MAX_ROWS:
        raise TdlabError(f"The table has {rows:,} rows, and the limit is {MAX_ROWS:,}.")
