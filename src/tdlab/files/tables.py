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
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from tdlab.engine.parts import Array
from tdlab.errors import TdlabError
from tdlab.files.headers import Wanted, find_header

MAX_BYTES, MAX_ROWS = 8 * 2**30, 100_000_000
OTHER_FORMATS = (".gz", ".zip", ".xls", ".xlsx", ".ods")
FIRST_ROWS = 200_000
BLANK, SPACES = -1, " \t\u00a0"
# Columns of one of these kinds share a numbering of their labels. Episodes' are not kept.
LABELS = ("state", "action", "episode")
NUMBER, FLAG = "number", "flag"
WHOLE, POINT, COMMA, COMMA_OR_THOUSANDS = range(4)
FALSE_TRUE = "false true 0 1 0.0 1.0 no yes n y f t 0,0 1,0".split()  # noqa: SIM905
UNREADABLE = 2


@dataclass
class Table:
    """Labels come as numbers into `labels[kind]`, in order of appearance; blanks are BLANK."""

    name: str
    place: Callable[[int], str]
    separator: str = ""
    columns: dict[str, Array] = field(default_factory=dict)
    labels: dict[str, list[Any]] = field(default_factory=dict)

    def refuse(self, wrong: Array, column: str, problem: str | Callable[[int], str]) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            said = problem(row) if callable(problem) else problem
            raise TdlabError(f"{self.name}, {self.place(row)}, column {column}: {said}")


def read_table(source: Any, wanted: Wanted) -> Table:
    table = _read(source, wanted)
    for kind in ("state", "action"):
        if kind in table.labels:
            _unify(table, kind, [name for name in table.columns if wanted.kinds[name] == kind])
    return table


def _unify(table: Table, kind: str, columns: list[str]) -> None:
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
    codes = [firsts.setdefault(str(x), (len(firsts), x))[0] if x != "" else BLANK for x in labels]
    table.labels[kind] = [label for _, label in firsts.values()]
    if len(firsts) < len(labels):
        table.columns |= {c: np.array([*codes, BLANK], np.int32)[table.columns[c]] for c in columns}


def _read(source: Any, wanted: Wanted) -> Table:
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


def _from_text(connection: Any, path: Path, wanted: Wanted) -> Table:
    dialect = find_header(path, wanted)
    places = wanted.places(dialect.header, path.name)
    cells = [f"c{i}" for i in range(len(dialect.header))]
    table = Table(path.name, lambda row: f"line {dialect.line_of(row)}", dialect.separator)

    def read(file: Path, parallel: bool) -> Table:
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


def _from_parquet(connection: Any, path: Path, wanted: Wanted) -> Table:
    raw = connection.read_parquet(glob.escape(str(path)), hive_partitioning=False)
    _check_length(len(raw))
    rows = raw.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(raw.columns))))
    table = Table(path.name, lambda row: f"row {row + 1}")
    return _fill(table, rows, wanted.places(raw.columns, path.name), wanted)


def _from_frame(connection: Any, frame: Any, wanted: Wanted) -> Table:
    """Labels may be any Python objects here, so they are numbered before DuckDB sees the rest."""
    if not isinstance(frame, pd.DataFrame):
        raise TdlabError(f"Expected a path or a pandas DataFrame, not a {type(frame).__name__}.")
    _check_length(len(frame))
    places = wanted.places(list(frame.columns), "The DataFrame")
    frame = frame.dropna(how="all")
    table = Table("The DataFrame", lambda row: f"index {frame.index[row]}")
    given = {column: frame.iloc[:, i] for column, i in places.items()}
    rest = {f"c{places[c]}": given[c] for c in given if wanted.kinds[c] not in LABELS}
    rest = {
        name: c if c.dtype.kind in "biuf" else c.astype("string").str.strip()
        for name, c in rest.items()
    }
    others = {column: i for column, i in places.items() if wanted.kinds[column] not in LABELS}
    _fill(table, connection.from_df(pd.DataFrame(rest)), others, wanted)
    for kind in LABELS:
        _number(table, kind, {c: given[c] for c in given if wanted.kinds[c] == kind}, _whole_as_int)
    return table


def _fill(table: Table, rows: Any, places: dict[str, int], wanted: Wanted) -> Table:
    types = dict(zip(rows.columns, map(str, rows.types), strict=True))
    cells = {column: f"c{i}" for column, i in places.items()}
    selected = [
        part
        for c, cell in cells.items()
        for part in _parsing(c, cell, wanted.kinds[c], types[cell])
    ]
    got = rows.project(", ".join(selected)).fetchnumpy()
    _check_length(len(next(iter(got.values()))))
    if not len(next(iter(got.values()))):
        raise TdlabError(f"{table.name} has a header but no rows.")

    def texts(column: str) -> Any:
        return rows.project(f"coalesce({cells[column]}::VARCHAR, '') AS text").fetchnumpy()["text"]

    for kind in LABELS:
        if columns := [column for column in cells if wanted.kinds[column] == kind]:
            keys = {c: pd.Series(pd.arrays.IntegerArray(got[c], got.pop(c) == 0)) for c in columns}
            _number(table, kind, keys, lambda key: key)
            table.labels[kind] = _names(
                table.labels[kind], rows, [cells[c] for c in columns], types
            )
    for column in filter(got.__contains__, cells):
        table.columns[column] = got[column]
        if wanted.kinds[column] == FLAG:
            if (wrong := got[column] == UNREADABLE).any():
                said = texts(column)[wrong.argmax()]
                table.refuse(wrong, column, f"{said!r} is not true or false.")
        elif not np.isfinite(got[column]).all():
            table.columns[column] = _by_hand(table, column, got[column], texts(column))
    _check_commas(table, {c: got[f"{c}_style"] for c in cells if f"{c}_style" in got}, texts)
    return table


def _parsing(column: str, cell: str, kind: str, sql_type: str) -> list[str]:
    text = f"{cell}::VARCHAR"
    if kind in LABELS:
        return [f"{_key(cell, sql_type)} AS {column}"]
    if kind == FLAG:
        word = f"lower({text})" if sql_type == "VARCHAR" else f"({cell}::DOUBLE)::VARCHAR"
        # Not IN: DuckDB turns a long list into a join, and a join does not keep the rows in order.
        cases = " ".join(f"WHEN '{spelling}' THEN {i % 2}" for i, spelling in enumerate(FALSE_TRUE))
        other = f"if({cell} IS NULL, {BLANK}, {UNREADABLE})"
        return [f"(CASE {word} {cases} ELSE {other} END)::TINYINT AS {column}"]
    if sql_type != "VARCHAR":
        return [f"coalesce(try_cast({cell} AS DOUBLE), 'nan') AS {column}"]
    return [
        f"coalesce(try_cast(replace({text}, ',', '.') AS DOUBLE), 'nan') AS {column}",
        f"(CASE WHEN NOT contains({text}, ',') THEN contains({text}, '.')::INT "
        rf"WHEN regexp_full_match({text}, '[+-]?[1-9]\d{{0,2}},\d{{3}}') THEN {COMMA_OR_THOUSANDS} "
        f"WHEN {cell} IS NULL THEN {WHOLE} ELSE {COMMA} END)::TINYINT AS {column}_style",
    ]


def _key(cell: str, sql_type: str) -> str:
    """A 64-bit hash stands for a label, so that ten million strings never reach Python."""
    text = f"{cell}::VARCHAR"
    if sql_type in ("DOUBLE", "FLOAT"):  # pandas stores whole numbers so if a column has blanks.
        text = rf"regexp_replace({text}, '\.0$', '')"
    return f"CASE WHEN {cell} IS NULL THEN 0 ELSE hash({text}) END"


def _names(keys: list[int], rows: Any, cells: list[str], types: dict[str, str]) -> list[Any]:
    """Look the hashed labels up. The first rows usually hold them all."""
    names: dict[int, Any] = {}
    for some, cell in itertools.product((rows.limit(FIRST_ROWS), rows), cells):
        if not all(key in names for key in keys):
            distinct = some.project(cell).distinct().project(f"{_key(cell, types[cell])}, {cell}")
            names = dict(distinct.fetchall()) | names
    return [
        tuple(names[k]) if isinstance(names[k], list) else _whole_as_int(names[k]) for k in keys
    ]


def _number(
    table: Table, kind: str, columns: dict[str, Any], name_of: Callable[[Any], Any]
) -> None:
    if columns:
        try:
            codes, keys = pd.factorize(pd.concat(columns.values(), ignore_index=True))
        except TypeError as error:
            raise TdlabError(
                f"A label in column {kind} is not text, a number or a tuple: {error}."
            ) from None
        table.columns |= zip(columns, np.split(codes.astype(np.int32), len(columns)), strict=True)
        table.labels[kind] = [] if kind == "episode" else [name_of(key) for key in keys.tolist()]


def _whole_as_int(label: Any) -> Any:
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _by_hand(table: Table, column: str, values: Array, texts: Any) -> Array:
    """Read what DuckDB could not: fractions, percentages and a typographic minus."""
    values = values.copy()
    for row in np.flatnonzero(~np.isfinite(values)):
        text = texts[row].replace("\u2212", "-").replace(" ", "")
        if not re.fullmatch(
            r"[+-]?(\d{1,18}/[1-9]\d{0,18}|\d{1,18}(\.\d{1,18})?%?|\d{1,3},\d{1,2}%)", text
        ):
            said = f"{texts[row]!r} is not a finite number." if text else "the cell is empty."
            table.refuse(np.arange(len(values)) == row, column, said)
        values[row] = Fraction(text.rstrip("%").replace(",", ".")) / (100 if "%" in text else 1)
    return values


def _check_commas(table: Table, styles: dict[str, Array], texts: Callable[[str], Any]) -> None:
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


def _check_points(table: Table, styles: dict[str, Array], texts: Callable[[str], Any]) -> None:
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


def _check_length(rows: int) -> None:
    if rows > MAX_ROWS:
        raise TdlabError(f"The table has {rows:,} rows, and the limit is {MAX_ROWS:,}.")
