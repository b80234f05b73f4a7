"""Users' labels as columns of a pandas frame."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tdlab.util.output import POLICY_COLUMNS
from tdlab.util.types import Array, Label


def label_column(labels: Sequence[Label]) -> Array:
    if isinstance(labels, range) or all(
        type(label) is int and abs(label) < 2**63 for label in labels
    ):
        return np.array(labels, np.int64)
    flat = (tuple(x.ravel().tolist()) if isinstance(x, np.ndarray) else x for x in labels)
    return np.fromiter(flat, object, len(labels))


def field_names(names: Sequence[str], whole: str) -> list[str]:
    """A field that has only a number, or the name of one of our columns, is called state_..."""
    return [
        f"{whole}_{name or 0}"
        if not name[:1].strip("0123456789") or name in POLICY_COLUMNS or name.startswith("action_")
        else name
        for name in names
    ]


def action_column(actions: Sequence[Label], policy: Array, missing: Array) -> Array | pd.Series:
    column = label_column(actions)[policy]
    if not missing.any():
        return column
    return pd.Series(column, dtype="Int64" if column.dtype.kind == "i" else object).mask(
        missing, None
    )
