"""Labels that are spread over several columns, or that are bins of a number."""

import bisect
import contextlib
from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from tdlab.core.labels import Labels, aligned, parts_of, plain, record
from tdlab.errors import TdlabError
from tdlab.sheets.headers import Bins, Wanted
from tdlab.sheets.sheet import BLANK, Sheet
from tdlab.util.checks import whole
from tdlab.util.types import Array, Label

MAX_BINS = 100_000


class BinnedLabels(Labels):
    """States that raw numbers find. `edges` holds the bins' lower edges, by the field's place."""

    def __init__(self, names: Sequence[Label], edges: dict[int, list[float]]) -> None:
        super().__init__(names, "state")
        self.edges = edges

    def find(self, name: Label) -> int | None:
        """Return the number of the state that a raw observation falls in."""
        if not self.edges:
            return super().find(name)
        parts = parts_of(plain(aligned(name, self.fields)))
        for place, edges in self.edges.items():
            with contextlib.suppress(IndexError, TypeError, ValueError):  # Then it is not found.
                if not np.isnan(value := float(parts[place])):
                    parts[place] = edges[max(bisect.bisect_right(edges, value) - 1, 0)]
        return super().find(tuple(parts) if len(parts) != 1 else parts[0])


def fill_down(table: Sheet, columns: Sequence[str]) -> None:
    """Under a merged cell the rows are blank. They take the label above."""
    for column in columns:
        codes = table.columns[column]
        if (blank := codes == BLANK).any() and not blank[0]:
            rows = np.maximum.accumulate(np.where(blank, 0, np.arange(len(codes))))
            table.columns[column] = codes[rows]
            table.notes.append(
                f"Blank cells of {table.used[column]!r} took the label above: {blank.sum():,}, "
                f"from {table.place(int(blank.argmax()))}."
            )


def join_fields(table: Sheet, wanted: Wanted, kind: str) -> None:
    """Replace the columns of a kind's fields by one column for each role."""
    roles = [role for role in wanted.roles if wanted.roles[role] == kind]
    roles = [role for role in roles if any(part in table.used for part in wanted.parts(role))]
    fields = tuple(table.used[part] for part in wanted.parts(kind))
    columns, values = [], []
    for place, parts in enumerate(zip(*map(wanted.parts, roles), strict=True)):
        column = np.concatenate([table.columns.pop(part) for part in parts])
        if (bins := wanted.bins_of(parts[0])) is not None:
            column, table.edges[place] = _binned(column, bins, fields[place])
            edges = ", ".join(f"{edge:g}" for edge in table.edges[place][:12])
            more = ", ..." * (len(table.edges[place]) > 12)
            table.notes.append(f"Bins of {fields[place]!r} go by their lower edges: {edges}{more}.")
            values.append(table.edges[place])
        else:
            values.append(table.labels.pop(parts[0], []))
        columns.append(column)

    blanks = np.array(columns) == BLANK
    known, by_role = ~blanks.all(axis=0), (len(roles), -1)
    for place, blank in enumerate(blanks):
        for role, wrong in zip(roles, (blank & known).reshape(by_role), strict=True):
            table.refuse(wrong, wanted.parts(role)[place], "the cell is empty.")
    codes = np.zeros(known.sum(), np.int64)
    for column in columns:
        codes, distinct = pd.factorize(codes * (int(column.max()) + 1) + column[known])
    joined, examples = np.full(len(known), BLANK, np.int32), np.zeros(len(distinct), np.int64)
    joined[known], examples[codes] = codes, np.flatnonzero(known)
    table.columns |= dict(zip(roles, joined.reshape(by_role), strict=True))
    for role in roles:
        table.used[role] = ", ".join(table.used.pop(part) for part in wanted.parts(role))
    if kind != "episode":
        cells = [
            [each[i] for i in column[examples]]
            for each, column in zip(values, columns, strict=True)
        ]
        rows = zip(*cells, strict=True)
        table.labels[kind] = [record(fields, row) if len(row) > 1 else row[0] for row in rows]


def _binned(values: Array, bins: Bins, name: str) -> tuple[Array, list[float]]:
    """Return each value's bin, and the lower edges. A value on an edge is in the upper bin."""
    if np.isnan(values).all():
        raise TdlabError(f"The column {name!r} has no numbers to bin.")
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if isinstance(bins, Real):
        cuts = np.linspace(low, high, whole("bins", bins, 1, MAX_BINS) + 1)[1:-1]
        # Edges name the bins, so they are kept short: within a thousandth of a bin's width.
        cuts = cuts.round(3 - int(np.floor(np.log10((high - low) / (len(cuts) + 1) or 1))))
    else:
        cuts = np.asarray(bins)
        if cuts.ndim != 1 or cuts.dtype.kind not in "iuf" or not _rises(cuts):
            raise TdlabError(f"bins must be a count, or a rising list of edges, not {bins!r}.")
    edges = np.unique(np.append(cuts, min([low, *cuts])))
    return np.where(np.isnan(values), BLANK, np.digitize(values, edges) - 1), edges.tolist()


def _rises(cuts: Array) -> bool:
    return bool((np.diff(cuts) > 0).all()) and not np.isnan(cuts).any()
