"""Runs, grades and solutions as text."""

from typing import Any

import numpy as np

from tdlab.util.layout import counted, figure, printable, table
from tdlab.views import grids

MAX_LISTED = 40


def objective(settings: dict[str, Any]) -> str:
    return "average reward" if settings["average"] else f"gamma {settings['gamma']:g}"


def run_text(run: Any) -> str:
    settings = run.settings
    path = (
        "stepped live"
        if settings["live"]
        else "compiled"
        if settings["compiled"]
        else "plain Python"
    )
    actions = counted(len(run.actions), "action")
    unit = "block" if settings["average"] else "episode"
    work = f"{counted(run.steps, 'step')} in {counted(run.episodes, unit)}"
    if run.cut_offs:
        work += f" ({run.cut_offs:,} cut off; limit {settings['time_limit']:,})"
    ending = (
        ", stopped by its rule" if run.stopped_early else ", interrupted" if run.interrupted else ""
    )
    lines = [
        f"{settings['env']}: {settings['states']}, {actions}, {objective(settings)}, {path}",
        settings["method"],
        f"{work}, {run.seconds:.2f} s, seed {run.seed}{ending}",
    ]
    if run.clipped:
        shares = (f"dimension {d} in {100 * share:.2g}%" for d, share in run.clipped.items())
        lines.append(f"Clipped to the bounds: {', '.join(shares)} of observations")
    text = "\n".join(map(printable, lines))
    if run.tiled:
        return text
    visited = np.flatnonzero(run.visits.any(axis=1))
    return text + _policy(run, getattr(run.env, "grid", None), run.policy, visited)


def solution_text(solution: Any) -> str:
    env = solution.env
    goal = objective({"average": solution.average, "gamma": solution.gamma})
    horizon = f", horizon {solution.horizon:,} (step 0 shown)" if solution.horizon else ""
    what = "reward per step" if solution.average else "value from the start"
    error = (
        f" (error at most {solution.error:.1g})" if solution.error and solution.gamma < 1 else ""
    )
    heading = (
        f"{printable(env.name)}: {env.describe_states()}, {counted(env.n_actions, 'action')}, "
        f"{goal}{horizon}\nOptimal {what}: {figure(solution.value, 7)}{error}"
    )
    policy = solution.policy[0] if solution.horizon else solution.policy
    return heading + _policy(
        solution, env.grid, policy, np.flatnonzero(~env.model.terminal[: env.n_states])
    )


def _policy(result: Any, grid: Any, policy: Any, states: Any) -> str:
    if grids.fits(grid):
        return f"\n\n{grids.values_and_policy(grid, result.v, policy)}"
    names = getattr(result.encoder, "names", None)
    if (
        result.v is None
        or not len(states)
        or (len(states) > MAX_LISTED and not isinstance(names, list))
    ):
        return ""
    labels, actions = (
        result.encoder.labels(),
        getattr(result, "actions", None) or result.env.actions,
    )
    shown = states if len(states) <= MAX_LISTED else states[:10]
    rows = [
        (labels[s], "" if policy is None else actions[policy[s]], figure(result.v[s]))
        for s in shown
    ]
    more = f"\n... and {len(states) - len(shown):,} more states (to_frame() or --csv has all)"
    listing = table([("state", "" if policy is None else "action", "value"), *rows], left=2)
    return f"\n\n{listing}{more if len(shown) < len(states) else ''}"
