"""Policies as pandas frames, in the user's labels, with a column for each field."""

import contextlib
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tdlab.envs.models.mdp import MDP
from tdlab.evaluation.shipping import Shippable
from tdlab.evaluation.solution import Solution
from tdlab.offline.fitting import Fit
from tdlab.shipping.decisions import NONE, Decisions, decisions_of, restored, unwrapped
from tdlab.shipping.standalone import fields
from tdlab.util.columns import action_column, field_names, label_column
from tdlab.util.types import Label, Option


def policy_frame(policy: Shippable) -> pd.DataFrame:
    """Rows are sorted by their fields, or by a numeric state. The index keeps their old order."""
    source = unwrapped(policy)
    table = decisions_of(source)
    frame = _state_columns(source.states if isinstance(source, Fit) else table.states, table)
    named = list(frame)[1:]
    if table.steps is not None:
        frame.insert(0, "step", table.steps)
    keys = [name for name in frame if name != "state" or (not named and frame[name].dtype == int)]
    if table.policy is not None:
        chosen, missing = table.policy, table.policy == NONE
        if isinstance(source, Solution):
            missing = np.tile(source.env.spaces.terminal, source.horizon or 1)
        frame["action"] = action_column(table.actions.names, chosen, missing)
        for name, column in _split(table.actions.names).items():
            frame[f"action_{name}"] = action_column(column.tolist(), chosen, missing)
    frame = frame.assign(**_figures(source))
    if table.visits is not None:
        frame = frame.assign(visits=table.visits, few_visits=table.few_visits)
    if table.policy is not None:
        frame = frame.assign(margin=table.margin, near_tie=table.near_tie)
    with contextlib.suppress(TypeError):  # Labels of mixed types have no order.
        frame = frame.sort_values(keys, kind="stable")
    frame.attrs["fields"] = named
    return frame


def _figures(source: Option) -> dict[str, Option]:
    if isinstance(source, Fit):
        return source._figures()
    if isinstance(source, Solution):
        return {"value": source.v_by_step[:-1].ravel() if source.horizon else source.v}
    values = source.known_v
    if isinstance(source.env, MDP):
        values[np.isnan(values) & source.env.spaces.terminal] = 0.0
    return {"value": values}


def _state_columns(labels: Sequence[Label], table: Decisions) -> pd.DataFrame:
    if table.edges or len(table.names) > 1:
        parts = pd.DataFrame(table.states).set_axis(table.names, axis=1)
    else:
        parts = _split(table.states)
    parts.columns = field_names(list(parts), "state")
    for place, edges in table.edges.items():
        bins = pd.IntervalIndex.from_breaks(edges, closed="left")
        short = [f"[{low:.6g}, {high:.6g})" for low, high in itertools.pairwise(edges)]
        names = short if len(set(short)) == len(short) else bins.astype(str)
        parts.isetitem(place, pd.Categorical.from_codes(parts.iloc[:, place], names, ordered=True))
    return pd.concat([pd.DataFrame({"state": label_column(labels)}), parts], axis=1)


def _split(labels: Sequence[Label]) -> pd.DataFrame:
    if isinstance(labels, range):
        return pd.DataFrame()
    parts = pd.DataFrame([dict(fields(restored(label))) for label in labels], dtype=object)
    return parts.drop(columns="", errors="ignore").infer_objects()
