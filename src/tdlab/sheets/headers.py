"""Finding a table's header, and the columns that we want in it."""

import csv
import difflib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tdlab.errors import TdlabError
from tdlab.util.checks import one_of, suggestion

SEPARATORS = ",;\t|"
MAX_TITLE_LINES, MAX_LINE = 50, 2**20


@dataclass(frozen=True)
class Wanted:
    """`kinds` gives each column's kind. `names` gives the user's own names for some.

    Number columns in `may_be_blank` read an empty cell as NaN.
    """

    kinds: Mapping[str, str]
    required: Sequence[str]
    names: Mapping[str, str]
    may_be_blank: Sequence[str] = ()

    def __post_init__(self) -> None:
        for column in self.names:
            one_of("column", column, self.kinds)

    def matches(self, header: Sequence[object]) -> dict[str, list[int]]:
        spelled = [_letters(name) for name in header]
        taken = {_letters(name) for name in self.names.values()}
        return {
            column: places
            for column in self.kinds
            if (column in self.names or _letters(column) not in taken)
            and (
                places := [
                    i
                    for i, name in enumerate(spelled)
                    if name == _letters(self.names.get(column, column))
                ]
            )
        }

    def places(self, header: Sequence[object], source: str) -> dict[str, int]:
        found = self.matches(header)
        others = [str(name) for i, name in enumerate(header) if name and [i] not in found.values()]
        for column in (*self.required, *self.names):
            if column not in found:
                name = self.names.get(column, column)
                raise TdlabError(
                    f"{source} has no column {name!r}.{suggestion(name, others)} It has "
                    f"{[str(name) for name in header if name != '']}. Map another name with "
                    f"columns={{{column!r}: ...}} or --column {column}=NAME."
                )
        for column, places in found.items():
            if len(places) > 1:
                raise TdlabError(f"{source} has {len(places)} columns called {column!r}.")
        # Passing over a column that marks ends or actions would change the answer in silence.
        for column, name in itertools.product(self.kinds.keys() - found.keys(), others):
            if _letters(name) in ALIASES.get(column, ()) or _is_typo(_letters(name), column):
                raise TdlabError(
                    f"{source} has a column {name!r} but no {column!r}. If they are the same, pass "
                    f"columns={{{column!r}: {name!r}}} or --column {column}={name}. "
                    "If not, rename it."
                )
        return {column: places[0] for column, places in found.items()}


ALIASES = {"terminated": ("done", "terminal", "isterminal"), "truncated": ("timeout",)}


@dataclass(frozen=True)
class Dialect:
    path: Path
    separator: str
    header: list[str]
    # The header's line, from 1.
    line: int

    def line_of(self, row: int) -> int:
        """Return the line on which a row starts, counting rows from 0 and skipping empty ones."""
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(itertools.islice(file, self.line, None), delimiter=self.separator)
            before = 0
            for cells in rows:
                row -= any(cell.strip() for cell in cells)
                if row < 0:
                    break
                before = rows.line_num
        return self.line + before + 1


def find_header(path: Path, wanted: Wanted) -> Dialect:
    """The header is the first line, under any separator, that names the most of our columns."""
    candidates = [
        Dialect(
            path,
            separator,
            next(csv.reader([line], delimiter=separator, skipinitialspace=True)),
            number,
        )
        for number, line in enumerate(_first_lines(path), start=1)
        for separator in SEPARATORS
        if line.strip()
    ]
    if not candidates:
        raise TdlabError(f"{path} is empty.")
    return max(
        candidates,
        key=lambda each: (len(wanted.matches(each.header)), -each.line, len(each.header)),
    )


def _first_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as file:
        for _ in range(MAX_TITLE_LINES):
            yield file.readline(MAX_LINE).rstrip("\n")[: csv.field_size_limit()]


def _letters(name: object) -> str:
    return re.sub(r"[\s_.\-]", "", str(name)).casefold()


def _is_typo(letters: str, column: str) -> bool:
    return bool(difflib.get_close_matches(letters, [_letters(column)], cutoff=0.87))
