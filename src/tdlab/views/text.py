"""Runs and solutions as text."""

from typing import TYPE_CHECKING

import numpy as np

from tdlab.core.costs import objective, worded
from tdlab.core.labels import Labels
from tdlab.core.loop import Stop
from tdlab.evaluation.solution import Solution
from tdlab.features.encoder import Encoder
from tdlab.util.layout import counted, figure, printable, rate_name, table
from tdlab.util.types import Array
from tdlab.views import grids

if TYPE_CHECKING:
    from tdlab.training.run import Run

MAX_LISTED = 40
STOPS = {
    Stop.NONE: "",
    Stop.RULE: ", stopped by its rule",
    Stop.CALLBACK: ", stopped by its callback",
    Stop.SETTLED: ", stopped as more steps are unlikely to gain 1%",
    Stop.TIME: ", stopped when its time was up",
}


def run_text(run: "Run") -> str:
    settings, goal = run.settings, objective(run.settings["average"], run.gamma, run.minimise)
    goal += f", horizon {run.horizon:,} (states end in the step)" if run.horizon else ""
    path = (
        "stepped live"
        if settings["live"]
        else "compiled"
        if settings["compiled"]
        else "plain Python"
    )
    actions = counted(len(run.actions), "action")
    actions += ", two players (values are player 0's)" * (run.tables.signs is not None)
    unit = "block" if settings["average"] else "episode"
    work = f"{counted(run.steps, 'step')} in {counted(run.episodes, unit)}"
    if run.cut_offs:
        work += f" ({run.cut_offs:,} cut off; limit {settings['time_limit']:,})"
    ending = ", interrupted" if run.interrupted else STOPS[Stop(run.snapshot.stop)]
    if settings["until_settled"] and not ending and run.steps == settings["budget"]["steps"]:
        ending = ", stopped at the cap before it had settled"
    lines = [
        f"{settings['env']}: {settings['states']}, {actions}, {goal}, {path}",
        settings["method"],
        f"{work}, {run.seconds:.2f} s, seed {run.seed}{ending}",
    ]
    if run.copies:
        lines[0] += f" in {run.copies:,} {'copy' if run.copies == 1 else 'copies'}"
    elif settings["copies"]:
        lines.append("No workers were used: only an environment that is stepped live gains by them")
    if run.clipped:
        shares = (f"dimension {d} in {100 * share:.2g}%" for d, share in run.clipped.items())
        lines.append(f"Clipped to the bounds: {', '.join(shares)} of observations")
    text = "\n".join(map(printable, [*lines, *(run.env.notes if run.env else ())]))
    if run.v is None:
        return text
    return text + _policy(run, run.encoder, run.actions, run.known_v, run.policy)


def solution_text(solution: Solution) -> str:
    env = solution.env
    goal = objective(solution.average, solution.gamma, env.minimise)
    horizon = f", horizon {solution.horizon:,} (step 0 shown)" if solution.horizon else ""
    what = rate_name(env.timed) if solution.average else "value from the start"
    what += " (minimax, to player 0)" * env.is_game
    error = (
        f" (error at most {solution.error:.1g})" if solution.error and solution.gamma < 1 else ""
    )
    heading = (
        f"{printable(env.name)}: {env.describe_states()}, {counted(env.n_actions, 'action')}, "
        f"{goal}{horizon}\nOptimal {worded(what, env.minimise)}: {figure(solution.value, 7)}{error}"
    )
    policy = solution.policy[0] if solution.horizon else solution.policy
    v = np.where(env.spaces.terminal, np.nan, solution.v)
    notes = "".join(f"\n{printable(note)}" for note in env.notes)
    return heading + notes + _policy(solution, env.states, env.actions, v, policy)


def _policy(
    result: "Run | Solution",
    names: Encoder | Labels,
    actions: Labels,
    v: Array,
    policy: Array | None,
) -> str:
    """States whose value is NaN are unknown on a grid, and left out of a list."""
    if result.env and (grid := result.env.grid) and grids.fits(grid):
        return f"\n\n{grids.values_and_policy(grid, v, grids.best_actions(result))}"
    states = np.flatnonzero(~np.isnan(v))
    if not len(states) or (len(states) > MAX_LISTED and not isinstance(names.names, list)):
        return ""
    labels = names.labels()
    shown = states if len(states) <= MAX_LISTED else states[:10]
    rows = [(labels[s], "" if policy is None else actions[policy[s]], figure(v[s])) for s in shown]
    more = f"\n... and {len(states) - len(shown):,} more states (to_frame() or --csv has all)"
    listing = table([("state", "" if policy is None else "action", "value"), *rows], left=2)
    return f"\n\n{listing}{more if len(shown) < len(states) else ''}"
