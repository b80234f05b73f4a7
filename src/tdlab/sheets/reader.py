"""The one reader of users' tables: text, JSON, Parquet and frames, through DuckDB.

DuckDB is told the dialect and reads every cell as text, so it guesses nothing and drops no row.
No text from the file goes into a query.
"""

import glob
import itertools
import json
import re
import tempfile
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import cast

import duckdb
import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from tdlab.core.labels import record
from tdlab.errors import TdlabError
from tdlab.sheets import cells, fields, numbers
from tdlab.sheets.dialect import SEPARATORS, find_dialect
from tdlab.sheets.files import Opened
from tdlab.sheets.headers import CLOCK, FLAG, NUMBER, Wanted, is_label, role_of
from tdlab.sheets.sheet import BLANK, Sheet
from tdlab.sheets.spellings import unify_labels
from tdlab.util.checks import not_text
from tdlab.util.types import Array, Label

MAX_ROWS, FIRST_ROWS = 100_000_000, 200_000
TOTALS = ("total", "totals", "grand total")
JSON_TYPES = ("BIGINT", "DOUBLE", "BOOLEAN")


def read_table(source: Opened, wanted: Wanted) -> Sheet:
    """Read the wanted columns of a table."""
    name = source.name
    try:
        table = _read(source, wanted)
    except OSError as error:
        raise TdlabError(f"Cannot read {name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise not_text(name) from None
    except (duckdb.Error, RuntimeError) as error:
        if re.search(r"\A(Query interrupted|INTERRUPT)|KeyboardInterrupt", str(error)):
            raise KeyboardInterrupt from None
        if "Invalid unicode" in str(error):
            raise not_text(name) from None
        if "non-record JSON" in str(error):
            raise TdlabError(f"{name} is empty, or its rows are not JSON objects.") from None
        said = re.sub(r' in file ".*?"', "", str(error)).partition("Possible")[0]
        lines = [line for line in said.splitlines() if line.strip()]
        cause = " ".join(
            line[:200] for line in lines[:4] if not line.startswith(("Original Line", "LINE", " "))
        )
        raise TdlabError(
            f"Cannot read {name}: {cause.removeprefix('Invalid Input Error: ')}"
        ) from None
    for kind in table.labels:
        columns = [column for column in table.columns if wanted.kinds[column] == kind]
        unify_labels(table, kind, columns, wanted.exact_labels)
    fields.fill_down(table, [column for column in table.used if role_of(column) in wanted.merged])
    for role in wanted.roles:
        if wanted.roles[role] == role and f"{role}__0" in table.used:
            fields.join_fields(table, wanted, role)
    table.used = {role: table.used[role] for role in wanted.roles if role in table.used}
    if "state" in table.columns:
        _refuse_totals(table)
    table.notes[:0] = source.notes
    return table


def _refuse_totals(table: Sheet) -> None:
    """In a log of states and rewards alone, a row of totals would pass for a step."""
    state, last = table.columns["state"], table.columns["state"][-1]
    is_total = last != BLANK and str(table.labels["state"][last]).casefold() in TOTALS
    if is_total and last not in table.columns.get("next_state", state[:-1]):
        problem = "if this row holds totals or units, delete it. If it is a state, rename it."
        table.refuse(state == last, "state", problem)


def _read(source: Opened, wanted: Wanted) -> Sheet:
    offline = {"autoinstall_known_extensions": "false", "temp_directory": ""}
    with duckdb.connect(config={**offline}) as connection:
        connection.execute("SET enable_progress_bar = false")
        if isinstance(source.data, pd.DataFrame):
            return _from_frame(connection, source, wanted)
        if not isinstance(source.data, Path):
            # A bare stream needs no pyarrow. It can be read only once, so it is stored.
            connection.from_arrow(source.data.__arrow_c_stream__()).to_table("given")
            return _from_typed(connection.table("given"), source.name, wanted)
        path = glob.escape(str(source.data))
        if source.is_json:
            return _from_typed(_json_rows(connection, path), source.name, wanted)
        with source.data.open("rb") as file:
            if file.read(4) != b"PAR1":
                return _from_text(connection, source, wanted)
        raw = connection.read_parquet(path, hive_partitioning=False)
        _check_length(len(raw))
        return _from_typed(raw, source.name, wanted)


def _choose(table: Sheet, header: Sequence[object], wanted: Wanted) -> dict[str, int]:
    """Return the places of the wanted columns, and note which are used and ignored."""
    places = wanted.places(header, table.name)
    names = [" ".join(str(name).split()) or f"column {i + 1}" for i, name in enumerate(header)]
    table.used = {column: names[places[column]] for column in wanted.kinds if column in places}
    table.ignored = [name for i, name in enumerate(names) if i not in places.values()]
    table.header, table.unclaimed = names, wanted.unclaimed(header, places)
    return {column: places[column] for column in table.used}


def _from_text(connection: Connection, source: Opened, wanted: Wanted) -> Sheet:
    path = source.data
    dialect = find_dialect(path, source.name, wanted, "," if source.width else SEPARATORS)
    dialect.header.extend([""] * (source.width - len(dialect.header)))
    names = [f"c{i}" for i in range(len(dialect.header))]

    def place(row: int) -> str:
        line = dialect.line_of(row)
        return f"row {dialect.record_at(line)}" if source.width else f"line {line}"

    def read(file: Path, parallel: bool) -> Sheet:
        # A workbook's text, like text between semicolons, may use either mark for thousands.
        table = Sheet(source.name, place, ";" if source.width else dialect.separator)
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
        trim = [f"c{i}" for c, i in places.items() if not _keeps_labels(wanted.kinds[c])]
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


def _keeps_labels(kind: str) -> bool:
    """Episodes are only told apart."""
    return is_label(kind) and role_of(kind) != "episode"


def _json_rows(connection: Connection, path: str) -> Relation:
    """DuckDB finds the keys. Text stays text, though it look like a date."""
    query = "FROM read_json($path, records = true, hive_partitioning = false, {})"
    every_key = "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0"
    found = connection.sql(query.format(every_key), params={"path": path})
    types = {
        name: "JSON" if re.search(r"[\[(]", kind) else kind if kind in JSON_TYPES else "VARCHAR"
        for name, kind in zip(found.columns, map(str, found.types), strict=True)
    }
    return connection.sql(query.format("columns = $types"), params={"path": path, "types": types})


def _from_typed(raw: Relation, name: str, wanted: Wanted) -> Sheet:
    rows = raw.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(raw.columns))))
    table = Sheet(name, lambda row: f"row {row + 1}")
    return _fill(table, rows, _choose(table, raw.columns, wanted), wanted)


def _from_frame(connection: Connection, source: Opened, wanted: Wanted) -> Sheet:
    """Labels may be any Python objects here, so they are numbered before DuckDB sees the rest."""
    _check_length(len(frame := cast(pd.DataFrame, source.data)))
    frame = frame.dropna(how="all")
    table = Sheet(source.name, lambda row: f"index {frame.index[row]}")
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    whole = frame.reset_index(levels) if levels else frame
    places = _choose(table, list(whole.columns), wanted)
    given = {column: whole.iloc[:, i].reset_index(drop=True) for column, i in places.items()}
    others = {column: i for column, i in places.items() if not is_label(wanted.kinds[column])}
    rest = {f"c{i}": _for_duckdb(given[column]) for column, i in others.items()}
    _fill(table, connection.from_df(pd.DataFrame(rest)), others, wanted)
    numbering: dict[str, dict[Label, int]] = {}
    for column in (column for column in places if column not in others):
        try:  # One at a time, since pandas would join columns of two types as floats.
            codes, labels = pd.factorize(_hashable(given[column]))
        except TypeError as error:
            raise TdlabError(
                f"A label in column {column} is not text, a number or a tuple: {error}."
            ) from None
        if _keeps_labels(wanted.kinds[column]):
            known = numbering.setdefault(wanted.kinds[column], {})
            distinct = labels.to_numpy() if labels.dtype.kind == "f" else labels.tolist()
            renumbered = [known.setdefault(_label(x), len(known)) for x in distinct]
            codes = np.array([*renumbered, BLANK])[codes]
            table.labels[wanted.kinds[column]] = list(known)
        table.columns[column] = codes.astype(np.int32)
    return table


def _hashable(column: pd.Series) -> pd.Series:
    """Records that came from JSON hold lists."""
    has_lists = column.dtype == object and isinstance(column.iloc[0], list)
    return column.map(_label) if has_lists else column


def _for_duckdb(column: pd.Series) -> pd.Series:
    return column if column.dtype.kind in "biufmM" else column.astype("string").str.strip()


def _fill(table: Sheet, rows: Relation, places: dict[str, int], wanted: Wanted) -> Sheet:
    types = dict(zip(rows.columns, map(str, rows.types), strict=True))
    cell_of = {column: f"c{i}" for column, i in places.items()}
    selected = [
        part
        for column, cell in cell_of.items()
        for part in cells.sql_to_read(
            column, cell, wanted.kinds[column], types[cell], not table.separator
        )
    ]
    got = {k: np.asarray(v) for k, v in rows.project(", ".join(selected)).fetchnumpy().items()}
    _check_length(length := len(next(iter(got.values()))))
    if not length:
        raise TdlabError(f"{table.name} has a header but no rows.")

    def texts(column: str) -> Array:
        query = rows.project(f"coalesce({cell_of[column]}::VARCHAR, '') AS text")
        return np.asarray(query.fetchnumpy()["text"])

    for kind in dict.fromkeys(filter(is_label, wanted.kinds.values())):
        if columns := [column for column in cell_of if wanted.kinds[column] == kind]:
            # An empty cell's key is 0. Put first, it gets the code just below the labels'.
            codes, keys = pd.factorize(np.hstack([np.uint64(0), *map(got.pop, columns)]))
            parts = np.split(codes[1:].astype(np.int32) + BLANK, len(columns))
            table.columns |= dict(zip(columns, parts, strict=True))
            if _keeps_labels(kind):
                holders = {cell_of[column]: types[cell_of[column]] for column in columns}
                table.labels[kind] = _labels(keys[1:].tolist(), rows, holders)
    styles = {c: got[f"{c}_style"].copy() for c in cell_of if f"{c}_style" in got}
    for column in filter(got.__contains__, cell_of):
        kind, values = wanted.kinds[column], got[column]
        table.columns[column] = values
        if kind == FLAG and (values == cells.UNREADABLE).any():
            cells.mend_flags(table, column, texts(column))
        elif kind == NUMBER:
            may_be_blank = column in wanted.may_be_blank or wanted.bins_of(column) is not None
            if not (np.isfinite(values) | (got[f"{column}_blank"] & may_be_blank)).all():
                mended, style = numbers.mend_numbers(table, column, texts(column), may_be_blank)
                if column in styles:
                    styles[column][mended] = style
        elif kind == CLOCK and (np.isnan(values).any() or types[cell_of[column]] == "TIME"):
            table.columns[column] = cells.seconds_of_dates(written := texts(column))
            if cells.TIME_OF_DAY.fullmatch(written[0]):
                table.times_of_day.add(column)
    numbers.settle_marks(table, styles, texts, wanted.decimal)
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
            found = dict(pairs.fetchall())
            if sql_type == "JSON":  # An object's keys may come in any order.
                found = {
                    key: json.loads(x or "null", object_hook=_sorted) for key, x in found.items()
                }
            names = found | names
    return [_label(names[key]) for key in keys]


def _sorted(items: dict[str, Label]) -> dict[str, Label]:
    return dict(sorted(items.items()))


def _label(value: object) -> Label:
    """Give a number one type, whichever its column has, and make a list hashable."""
    if isinstance(value, dict):
        return record(tuple(map(str, value)), map(_label, value.values()))
    if isinstance(value, list):
        return tuple(map(_label, value))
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
