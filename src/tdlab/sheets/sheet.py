"""A table that has been read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tdlab.core.costs import worded
from tdlab.errors import TdlabError
from tdlab.sheets.headers import listed
from tdlab.util.types import Array, Label

BLANK = -1
# What R, pandas, spreadsheets and databases write for a gap.
MISSING = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", r"\N"}


@dataclass
class Sheet:
    """Labels come as numbers into `labels[kind]`, in order of appearance; blanks are BLANK.

    `used` gives the file's name for each of our columns, and `ignored` names the others.
    """

    name: str
    place: Callable[[int], str]
    separator: str = ""
    columns: dict[str, Array] = field(default_factory=dict)
    labels: dict[str, list[Label]] = field(default_factory=dict)
    used: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    # The ignored columns that have a name of their own, and of which the user said nothing.
    unclaimed: list[str] = field(default_factory=list)
    # The clocks that start again at midnight.
    times_of_day: set[str] = field(default_factory=set)
    # The number columns in which a gap is written out, as NA is, and not just left empty.
    marks_gaps: set[str] = field(default_factory=set)
    # The lower edges of the bins of each binned field of the state, by its place.
    edges: dict[int, list[float]] = field(default_factory=dict)
    header: list[str] = field(default_factory=list)
    # What was made of the cells, for the user to see.
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns["state"])

    def take(self, rows: Array) -> None:
        """Keep these rows, in this order."""
        place = self.place
        self.columns |= {name: column[rows] for name, column in self.columns.items()}
        self.place = lambda row: place(int(rows[row]))

    def ignore(self, column: str) -> None:
        """Drop a column that turns out to say nothing."""
        del self.columns[column]
        self.ignored.append(self.used.pop(column))

    def refuse(self, wrong: Array, column: str, problem: str | Callable[[int], str]) -> None:
        """Raise an error for the first of the wrong rows, if there are any."""
        if wrong.any():
            row = int(wrong.argmax())
            said = problem(row) if callable(problem) else problem
            name = self.used.get(column, column)
            is_outer = row in (0, len(wrong) - 1) and not wrong[1:-1].any() and len(wrong) > 2
            if is_outer and re.search("is empty|is not|no rows of", said):
                said += " If this row holds totals or units, delete it."
            raise TdlabError(f"{self.name}, {self.place(row)}, column {name}: {said}")


def columns_note(used: dict[str, str], ignored: Sequence[str], minimise: bool) -> str:
    """Return the line that says which columns were used and which were not."""
    used = {worded(ours, minimise): name for ours, name in used.items()}
    names = (ours if ours == name else f"{name!r} as {ours}" for ours, name in used.items())
    return f"Columns used: {', '.join(names)}." + (f" Ignored: {listed(ignored)}." * bool(ignored))
