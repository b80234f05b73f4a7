"""Users' labels as columns of a pandas frame."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tdlab.util.types import Array, Label


def label_column(labels: Sequence[Label]) -> Array:
    if isinstance(labels, range) or all(
        type(label) is int and abs(label) < 2**63 for label in labels
    ):
        return np.array(labels, np.int64)
    flat = (tuple(x.ravel().tolist()) if isinstance(x, np.ndarray) else x for x in labels)
    return np.fromiter(flat, object, len(labels))


def action_column(actions: Sequence[Label], policy: Array, missing: Array) -> Array | pd.Series:
    column = label_column(actions)[policy]
    if not missing.any():
        return column
    return pd.Series(column, dtype="Int64" if column.dtype.kind == "i" else object).mask(
        missing, None
    )
