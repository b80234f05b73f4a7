"""Policies as pandas frames, in the user's labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tdlab.errors import TdlabError
from tdlab.util.types import Array


def label_column(labels: Sequence[Any]) -> Array:
    if isinstance(labels, range) or all(
        type(label) is int and abs(label) < 2**63 for label in labels
    ):
        return np.array(labels, np.int64)
    flat = (tuple(x.ravel().tolist()) if isinstance(x, np.ndarray) else x for x in labels)
    return np.fromiter(flat, object, len(labels))


def action_column(actions: Sequence[Any], policy: Array, missing: Array) -> Any:
    column = label_column(actions)[policy]
    if not missing.any():
        return column
    return pd.Series(column, dtype="Int64" if column.dtype.kind == "i" else object).mask(
        missing, None
    )


def solution_frame(solution: Any) -> pd.DataFrame:
    env, steps = solution.env, solution.horizon or 1
    ended = np.tile(env.model.terminal[: env.n_states], steps)
    frame = pd.DataFrame(
        {
            "state": np.tile(label_column(env.states.names), steps),
            "action": action_column(env.actions.names, solution.policy.ravel(), ended),
            "value": np.pad(solution.v, (0, len(ended) - env.n_states), constant_values=np.nan),
        }
    )
    if solution.horizon:
        frame.insert(0, "step", np.arange(steps).repeat(env.n_states))
    return frame


def run_frame(run: Any) -> pd.DataFrame:
    """States in which the run never acted have no action."""
    if run.tiled:
        raise TdlabError("Tiles have no table of states. Use run.act, or train with bins.")
    visits = run.visits.sum(axis=1)
    columns = {"state": label_column(run.states)}
    if run.policy is not None:
        columns["action"] = action_column(run.actions.names, run.policy, visits == 0)
    return pd.DataFrame(columns | {"value": run.v, "visits": visits})
