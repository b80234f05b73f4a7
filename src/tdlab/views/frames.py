"""Policies as pandas frames, in the user's labels."""

import numpy as np
import pandas as pd

from tdlab.envs.models.mdp import MDP
from tdlab.evaluation.solution import Solution
from tdlab.training.run import Run
from tdlab.util.columns import action_column, label_column


def solution_frame(solution: Solution) -> pd.DataFrame:
    env, steps = solution.env, solution.horizon or 1
    ended = np.tile(env.model.terminal[: env.n_states], steps)
    frame = pd.DataFrame(
        {
            "state": np.tile(label_column(env.states.names), steps),
            "action": action_column(env.actions.names, solution.policy.ravel(), ended),
            "value": solution.v_by_step[:-1].ravel() if solution.horizon else solution.v,
        }
    )
    if solution.horizon:
        frame.insert(0, "step", np.arange(steps).repeat(env.n_states))
    return frame


def run_frame(run: Run) -> pd.DataFrame:
    """States in which the run never acted have no action, and no value unless they are terminal."""
    values = run.known_v
    if isinstance(run.env, MDP):
        values[np.isnan(values) & run.env.spaces.terminal] = 0.0
    assert run.visits is not None
    visits = run.visits.sum(axis=1)
    columns = {"state": label_column(run.encoder.labels())}
    if run.policy is not None:
        columns["action"] = action_column(run.actions.names, run.policy, visits == 0)
    return pd.DataFrame(columns | {"value": values, "visits": visits})
