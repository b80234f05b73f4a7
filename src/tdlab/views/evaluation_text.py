"""What `evaluate` found, as text."""

from tdlab.core.costs import worded
from tdlab.evaluation.evaluate import Evaluation
from tdlab.evaluation.verdict import SURE
from tdlab.util.layout import counted, figure, rate_name
from tdlab.views.grade_text import estimate_text


def evaluation_text(result: Evaluation) -> str:
    goal = (
        rate_name(result.timed).capitalize()
        if result.average
        else f"Value (gamma {result.gamma:g})"
    )
    if result.horizon:
        goal += f" over {counted(result.horizon, 'step')}"
    if result.interval is None:
        lines = [f"{goal}: {figure(result.value, 6)}" + ", exact" * result.exact]
    else:
        mean, interval = estimate_text(result.value, *result.interval)
        played = counted(result.episodes or 0, "episode")
        if result.warm_up:
            played += f" of {2 * result.warm_up:,} steps, the first half left out as warm-up"
        lines = [f"{goal}: {mean} (95% interval: {interval})", f"Measured over {played}."]
        if interval == "?":
            lines.append("They are too few, too alike or too short to give an interval.")
    if result.ends and result.ends < SURE:
        lines.append(f"It ends with probability {figure(result.ends, 4)}.")
    grade = [f"\n{result.grade!r}"] if result.grade else []
    return worded("\n".join([*lines, *result.notes, *grade]), result.minimise)
