"""A fitted log as text."""

import numpy as np

from tdlab.core.costs import worded
from tdlab.offline.fitting import Fit
from tdlab.sheets.sheet import columns_note
from tdlab.util.layout import counted, figure, rate_name, span, table
from tdlab.views.text import MAX_LISTED


def fit_text(fit: Fit) -> str:
    """Return the summary and the table that a fit prints."""
    actions = f", {counted(len(fit.actions), 'action')}" if fit.actions else ""
    goal = (
        "average reward"
        if fit.average
        else f"gamma {fit.gamma:g}" + " per unit of time" * fit.timed
    )
    value = rate_name(fit.timed).capitalize() if fit.average else "Value"
    lines = [
        f"{counted(fit.steps, 'step')}, {counted(len(fit.states), 'state')}{actions}, "
        + worded(goal, fit.minimise),
        columns_note(fit.columns, fit.ignored, fit.minimise),
        *fit.notes,
        worded(
            f"{value} of the logged behaviour from the start: {figure(fit.value)}", fit.minimise
        ),
    ]
    gain, gains = ("saving", "saves") if fit.minimise else ("gain", "gains")
    changed = int((fit.policy >= 0).sum())
    if changed:
        lines.append(
            f"The policy changes {counted(changed, 'state')}. "
            f"Estimated {gain}: {figure(fit.gain, 4)} "
            f"(95% interval {span(*fit.interval)})"
        )
    elif fit.withheld:
        lines.append(
            f"Keep the logged behaviour: the best change found {gains} "
            f"{figure(fit.withheld[0], 4)} "
            f"(95% interval {span(*fit.withheld[1])}), which is not clearly above 0."
        )
    elif fit.actions:
        lines.append(
            f"Keep the logged behaviour: no action with {fit.min_count} or more steps beats it."
        )
    if fit.unknown.any():
        lines.append(
            f"Never left, and so given the pessimistic value {figure(fit.unknown_value)}: "
            f"{counted(int(fit.unknown.sum()), 'state')}."
        )
    if fit.open_ended:
        lines.append(
            f"Cut off with no next state, so used only as one: {counted(fit.open_ended, 'row')}."
        )
    return "\n".join([*lines, "", _listing(fit)])


def _listing(fit: Fit) -> str:
    visits, count = fit.counts.sum(axis=1), fit.count
    states = np.flatnonzero((visits > 0) | fit.unknown)
    shown = states if len(states) <= MAX_LISTED else np.argsort(-visits, kind="stable")[:20]
    rows = [["state", "action", "count", "batch TD", "Monte Carlo", "with the policy"]]
    for s in shown:
        action = "(unknown)" if fit.unknown[s] else "(as logged)"
        if fit.actions and fit.policy[s] >= 0:
            action = fit.actions[fit.policy[s]]
        values = (figure(column[s], 5) for column in (fit.v, fit.monte_carlo, fit.policy_v))
        rows.append([fit.states[s], action, f"{count[s]:,}", *values])
    text = table(rows, left=2) if fit.actions else table([row[0], *row[2:5]] for row in rows)
    hidden = len(states) - len(shown)
    return text + (
        f"\n... and {hidden:,} rarer states (to_frame() or --csv has all)" if hidden else ""
    )
