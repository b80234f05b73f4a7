"""Bringing whatever holds a table into a form that DuckDB reads. Unpacking is limited in size."""

import bz2
import contextlib
import csv
import gzip
import io
import itertools
import lzma
import os
import shutil
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

import pandas as pd

from tdlab.errors import TdlabError
from tdlab.sheets.dialect import MAX_TITLE_LINES
from tdlab.sheets.headers import NUMBER, Wanted, listed
from tdlab.util.checks import not_text, one_of
from tdlab.util.types import FilePath, Label

if TYPE_CHECKING:
    from openpyxl import Workbook  # type: ignore[import-untyped]

Source: TypeAlias = "FilePath | pd.DataFrame | Sequence[Mapping[str, Label]]"

MAX_BYTES, MAX_UNPACKED = 8 * 2**30, 2**29
MAX_SHEET_ROWS, MAX_SHEET_COLUMNS, MAX_SHEET_CELLS = 2**20, 1000, 20_000_000
UNPACKERS: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
WORKBOOKS, JSON = (".xlsx", ".xlsm"), (".jsonl", ".ndjson", ".json")
OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".7z", ".zst", ".tar")
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


@dataclass(frozen=True)
class Opened:
    """`data` is a frame, or a file of UTF-8 text, JSON or Parquet.

    A spreadsheet has become CSV, of at most `width` cells a row.
    """

    name: str
    data: "Path | pd.DataFrame"
    is_json: bool = False
    width: int = 0
    notes: tuple[str, ...] = ()


@contextlib.contextmanager
def opened(
    source: Source, wanted: Wanted, sheet: str | None = None, encoding: str | None = None
) -> Iterator[Opened]:
    """Yield the table in a source. Any copy of it lasts as long as the block."""
    path = Path(source).expanduser().absolute() if isinstance(source, (str, os.PathLike)) else None
    is_workbook = path is not None and path.suffix.lower() in WORKBOOKS
    if sheet is not None and not is_workbook:
        raise TdlabError("sheet is only for .xlsx files.")
    if encoding is not None and (path is None or is_workbook):
        raise TdlabError("encoding is only for text files.")
    if path is None:
        yield _in_memory(source)
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            if path.is_dir() or {*OTHER_FORMATS} & {each.lower() for each in path.suffixes[-2:]}:
                raise TdlabError(f"{source} must be one CSV, .xlsx, JSON Lines or Parquet file.")
            if path.stat().st_size > MAX_BYTES:
                raise TdlabError(f"{source} is larger than the limit of {MAX_BYTES >> 30} GiB.")
            if is_workbook:
                table = _from_workbook(path, Path(folder, "sheet"), wanted, sheet)
            else:
                table = _decoded(_unpacked(path, Path(folder, "unpacked")), folder, encoding)
        except DAMAGE as error:
            raise TdlabError(
                f"{path.name} is damaged, or is not what its name says: {error}"
            ) from None
        except OSError as error:
            raise TdlabError(f"Cannot read {source}: {error.strerror or error}.") from None
        yield table


def _in_memory(source: Source) -> Opened:
    if isinstance(source, (list, tuple)):
        is_record = (isinstance(row, Mapping) or hasattr(row, "_fields") for row in source)
        if source and all(is_record):  # As objects, so that a gap turns no id into a float.
            rows = [row if isinstance(row, Mapping) else row._asdict() for row in source]
            return Opened("The list of records", pd.DataFrame(rows, dtype=object))
    elif isinstance(source, pd.DataFrame) or hasattr(source, "__arrow_c_stream__"):
        return Opened("The DataFrame", source)
    raise TdlabError(
        "Expected a path; a pandas, Polars or Arrow frame; or a list of dicts or named tuples. "
        f"This {type(source).__name__} is none of them."
    )


def _unpacked(path: Path, target: Path) -> Opened:
    suffix, inner = path.suffix.lower(), Path(path.stem)
    if suffix not in (*UNPACKERS, ".zip"):
        return Opened(path.name, path, suffix in JSON)
    packed: IO[bytes] | io.BufferedIOBase
    with contextlib.ExitStack() as stack:
        if suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            names = [n for n in archive.namelist() if n[-1] != "/" and "__MACOSX/" not in n]
            if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
                raise TdlabError(
                    f"{path.name} must hold one file, with no password: {listed(names)}."
                )
            _check_unpacked(path, archive.getinfo(names[0]).file_size)
            packed, inner = stack.enter_context(archive.open(names[0])), Path(names[0])
        else:
            packed = stack.enter_context(UNPACKERS[suffix](path))
        with target.open("wb") as copy:
            while chunk := packed.read(2**20):
                _check_unpacked(path, copy.tell() + len(chunk))
                copy.write(chunk)
    if inner.suffix.lower() in (*WORKBOOKS, *OTHER_FORMATS):
        raise TdlabError(f"{path.name} holds {inner.name}. Unpack it first.")
    return Opened(path.name, target, inner.suffix.lower() in JSON)


def _check_unpacked(path: Path, size: int) -> None:
    if size > MAX_UNPACKED:
        raise TdlabError(
            f"{path.name} unpacks to more than the limit of {MAX_UNPACKED >> 20} MiB. If it is a "
            "real table, save it as plain CSV or Parquet."
        )


def _decoded(table: Opened, folder: str, encoding: str | None) -> Opened:
    """DuckDB reads only UTF-8, and JSON only with no byte-order mark."""
    if encoding is None and not table.is_json:
        return table
    target = Path(folder, "decoded")
    try:
        with (
            table.data.open(encoding=encoding or "utf-8-sig") as source,
            target.open("w", encoding="utf-8") as copy,
        ):
            shutil.copyfileobj(source, copy)
    except UnicodeError:
        raise not_text(table.name, encoding) from None
    except LookupError:
        raise TdlabError(f"Unknown encoding {encoding!r}. Try cp1252 or utf-16.") from None
    return replace(table, data=target)


def _from_workbook(path: Path, target: Path, wanted: Wanted, sheet: str | None) -> Opened:
    """openpyxl can stream rows. Readers that hold a rectangle die of one far-away cell."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_unpacked(path, sum(each.file_size for each in archive.infolist()))
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # They are about styles and extensions.
            path.open("rb") as file,
            target.open("w", encoding="utf-8", newline="") as copy,
        ):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            names = [each.title for each in book.worksheets]
            name = _sheet_for(book, wanted) if sheet is None else one_of("sheet", str(sheet), names)
            width = _write_rows(path, _without_points(_rows(book, name), wanted), copy)
    except TdlabError:
        raise
    except (LookupError, ValueError, TypeError, SyntaxError) as error:
        raise zipfile.BadZipFile(error) from None
    others = listed([other for other in names if other != name])
    notes = (f"Sheet used: {name!r}. Ignored: {others}.",) if others and sheet is None else ()
    return Opened(
        f"{path.name} (sheet {name})" if others else path.name, target, False, width, notes
    )


def _rows(book: "Workbook", name: str) -> Iterator[Sequence[object]]:
    book[name].reset_dimensions()  # Some writers state them wrongly, which would lose cells.
    return book[name].iter_rows(values_only=True)


def _sheet_for(book: "Workbook", wanted: Wanted) -> str:
    """Return the only sheet, or else the only one that has the columns."""
    names = [each.title for each in book.worksheets]
    fitting = [
        name
        for name in names
        if len(names) == 1
        or any(map(wanted.is_header, itertools.islice(_rows(book, name), MAX_TITLE_LINES)))
    ]
    if len(fitting) != 1:
        problem = "Several sheets have the columns"
        if not fitting:
            problem = f"No sheet has {listed(wanted.required)}, or your names for them (--column)"
        raise TdlabError(
            f"{problem}. Choose from {listed(fitting or names)} with sheet= (--sheet)."
        )
    return fitting[0]


def _without_points(rows: Iterator[Sequence[object]], wanted: Wanted) -> Iterator[Sequence[object]]:
    """Write the number 1.125 as 1125e-3, to tell it from the text 1.125, which may be 1125."""
    places: list[int] = []
    for number, row in enumerate(rows):
        cells = list(row)
        for i in (i for i in places if i < len(row) and isinstance(row[i], float)):
            sign, digits, exponent = Decimal(repr(row[i])).as_tuple()
            cells[i] = f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
        if not places and number < MAX_TITLE_LINES and wanted.is_header(row):
            found = wanted.matches(row)
            places = [found[name][0] for name in found if wanted.kinds[name] == NUMBER]
        yield cells


def _write_rows(path: Path, rows: Iterator[Sequence[object]], copy: IO[str]) -> int:
    """Write CSV, and return the width of the widest row."""
    writer, width, cells, size = csv.writer(copy), 1, 0, 0
    for number, row in enumerate(rows, start=1):
        filled = [i for i, cell in enumerate(row, start=1) if cell is not None]
        width, cells = max([width, *filled[-1:]]), cells + len(row)
        if number > MAX_SHEET_ROWS or width > MAX_SHEET_COLUMNS or cells > MAX_SHEET_CELLS:
            raise TdlabError(
                f"{path.name}, row {number:,}: the sheet passes the limit of {MAX_SHEET_ROWS:,} "
                f"rows, {MAX_SHEET_COLUMNS:,} columns or {MAX_SHEET_CELLS:,} cells. Delete any "
                "far-away cells, or save it as CSV."
            )
        # A workbook holds a long text once, however many cells show it.
        size += writer.writerow(row[: filled[-1]] if filled else ())
        _check_unpacked(path, size)
    return width
