"""Pictures of environments, evaluations, grades and fits."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdlab.core.costs import objective, turned, worded
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.errors import TdlabError
from tdlab.evaluation.evaluate import Evaluation
from tdlab.evaluation.games import GameGrade
from tdlab.evaluation.grading import Grade
from tdlab.evaluation.shipping import Shippable
from tdlab.offline.fitting import Fit
from tdlab.util.columns import action_column
from tdlab.util.layout import figure
from tdlab.util.statistics import Interval
from tdlab.util.types import FilePath
from tdlab.views.figures import finished, legend_below, literal, one_panel, relabel
from tdlab.views.plots import draw_map, draw_values, map_width
from tdlab.views.policy_plots import draw_policy

MAX_ACTIONS = 10


def plot_environment(env: Environment, path: FilePath | None, ax: Axes | None) -> Figure:
    if not isinstance(env, MDP) or env.n_actions > MAX_ACTIONS:
        raise TdlabError(
            f"To be drawn, {env.name} needs a model with at most {MAX_ACTIONS} actions. Draw a "
            "run or a solution of it."
        )
    axes = one_panel(path, ax, map_width(env.grid))
    if env.grid:
        draw_map(axes, env, None, None)
    else:
        rewards = env.model.expected_reward.reshape(-1, env.n_actions)[: env.n_states]
        acting = env.spaces.mask & ~env.spaces.terminal[:, None]
        for action, paid in zip(
            env.actions.names, np.where(acting, rewards, np.nan).T, strict=True
        ):
            axes.plot(turned(paid, env.minimise), ".", label=literal(action))
        axes.set(xlabel="state number", ylabel="expected reward of each action")
        legend_below(axes)
        relabel([axes], env.minimise)
    axes.set_title(literal(env.name))
    return finished(axes, path)


def plot_policy(policy: Shippable, path: FilePath | None, ax: Axes | None) -> Figure:
    frame = policy.to_frame()
    has_actions = "action" in frame and frame["action"].notna().any()
    if not (has_actions or isinstance(policy, Fit)):
        raise TdlabError("No state has an action, so there is no policy to draw.")
    whole = (axes := one_panel(path, ax, 6.5)).figure.figure  # Slices take the place of the axes.
    if isinstance(policy, Fit) and not has_actions:
        draw_values(axes, policy.states, np.where(policy.unknown, np.nan, policy.v))
        axes.set_title("Values of the logged behaviour")
        relabel([axes], policy.minimise)
    else:
        draw_policy(axes, _with_habits(policy, frame) if isinstance(policy, Fit) else frame)
    return finished(whole, path)


def _with_habits(fit: Fit, frame: pd.DataFrame) -> pd.DataFrame:
    """Where the logged behaviour stays, show its commonest action."""
    shown = np.where(fit.policy < 0, fit.totals.argmax(axis=1), fit.policy)
    actions = action_column(fit.actions or [], shown, fit.totals.sum(axis=1) == 0)
    return frame.assign(action=pd.Series(actions), **{"as logged": frame["status"] == "keep"})


def plot_evaluation(found: Evaluation, path: FilePath | None, ax: Axes | None) -> Figure:
    env = found.env
    axes = one_panel(path, ax, map_width(env.grid if env else None))
    if env is None or found.v is None:
        _draw_figures(axes, {"value": (found.value, found.interval)}, found.minimise)
    elif env.grid:
        draw_map(axes, env, found.v, None)
    else:
        draw_values(axes, env.states.labels(), np.where(env.spaces.terminal, np.nan, found.v))
    goal = objective(found.average, found.gamma, found.minimise)
    axes.set_title(f"The policy's value, {goal}: {figure(found.value, 4)}")
    relabel([axes], found.minimise)
    return finished(axes, path)


def plot_grade(grade: Grade, path: FilePath | None, ax: Axes | None) -> Figure:
    rows: dict[str, tuple[float | None, Interval | None]] = {
        "value": (grade.value, grade.interval),
        "optimal value": (grade.best_value, None),
        "score": (grade.score, grade.score_interval),
        "best score": (grade.best_score, None),
    }
    if isinstance(grade, GameGrade):
        rows = {}
        for player, seat in enumerate(grade.seats):
            rows[f"as player {player}"] = seat.value, seat.interval
            rows[f"minimax, as player {player}"] = seat.best_value, None
    elif grade.error is not None:
        rows = {"largest error": (grade.error, None), "RMS error": (grade.rms_error, None)}
    _draw_figures(axes := one_panel(path, ax), rows, grade.minimise)
    axes.set_title(textwrap.fill(literal(grade.verdict), 70), fontsize="medium")
    return finished(axes, path)


def _draw_figures(
    axes: Axes, rows: dict[str, tuple[float | None, Interval | None]], minimise: bool
) -> None:
    names: list[str] = []
    for name, (value, interval) in rows.items():
        if value is not None:
            colour = "C7" if name.startswith(("optimal", "best", "minimax")) else "C0"
            axes.barh(len(names), value if np.isfinite(value) else 0, 0.6, color=colour)
            axes.plot(interval or (), [len(names)] * len(interval or ()), "k|-", markersize=12)
            names.append(f"{worded(name, minimise)}\n{figure(value, 4)}")
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names), -1), xlabel="with 95% intervals" * any(i for _, i in rows.values()))
