"""Finding a text table's header and separator, and the lines on which its rows start."""

import csv
import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tdlab.errors import TdlabError
from tdlab.sheets.headers import Wanted

SEPARATORS = ",;\t|"
MAX_TITLE_LINES, MAX_LINE = 50, 2**20


@dataclass(frozen=True)
class Dialect:
    """How a text file is laid out. The rows begin after `lines_above` lines."""

    path: Path
    separator: str
    header: list[str]
    lines_above: int
    # Whether a quote in those lines stays open at a line's end, or lines end in different ways.
    wraps: bool

    def line_of(self, row: int) -> int:
        """Return the line on which a row starts, counting rows from 0 and skipping empty ones."""
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            lines = itertools.islice(file, self.lines_above, None)
            rows = csv.reader(lines, delimiter=self.separator)
            before = 0
            for cells in rows:
                row -= any(cell.strip() for cell in cells)
                if row < 0:
                    break
                before = rows.line_num
        return self.lines_above + before + 1

    def record_at(self, line: int) -> int:
        """Return the spreadsheet's number for the row that starts on a line."""
        with self.path.open(encoding="utf-8", newline="") as file:
            return sum(1 for _ in csv.reader(itertools.islice(file, line - 1))) + 1

    def copy_plainly(self, target: Path) -> None:
        """Copy the rows with one kind of line ending, under as many lines as they had."""
        with (
            self.path.open(encoding="utf-8") as source,
            target.open("w", encoding="utf-8") as copy,
        ):
            copy.write("title\n" * self.lines_above)
            copy.writelines(itertools.islice(source, self.lines_above, None))


def find_dialect(path: Path, name: str, wanted: Wanted, separators: str = SEPARATORS) -> Dialect:
    """The header is the first record, under any separator, that names the most of our columns."""
    with path.open(encoding="utf-8-sig") as file:
        lines = [file.readline(MAX_LINE) for _ in range(MAX_TITLE_LINES)]
        is_mixed = isinstance(file.newlines, tuple)
    text = "".join(lines).lstrip()
    if not text:
        raise TdlabError(f"{name} is empty.")

    def merit(dialect: Dialect) -> tuple[int, int, int]:
        found = wanted.matches(dialect.header)
        width = 0 if found else sum(map(bool, dialect.header))  # A title is narrower.
        return len(found.keys() & {*wanted.needed}), len(found), width

    best = max(_candidates(path, lines, separators), key=merit)
    if text[0] in "{[" and merit(best)[0] < len(wanted.needed):
        raise TdlabError(f"{name} looks like JSON. If it is, its name must end in .jsonl or .json.")
    return replace(best, wraps=True) if is_mixed else best


def _candidates(path: Path, lines: list[str], separators: str) -> Iterator[Dialect]:
    """Try each line as the header's first, and the separators that it has most of first."""
    for first, line in enumerate(lines):
        if not line.strip():
            continue
        text = "".join(lines[first:])[: csv.field_size_limit()]
        for separator in sorted(separators, key=line.count, reverse=True):
            records = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            header = next(records)
            above = lines[: first + records.line_num]
            wraps = any(each.count('"') % 2 for each in above)
            yield Dialect(path, separator, header, len(above), wraps)
