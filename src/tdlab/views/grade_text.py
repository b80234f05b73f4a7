"""A grade as text."""

import math

from tdlab.core.costs import turned, worded
from tdlab.evaluation.grading import Grade
from tdlab.evaluation.verdict import SURE
from tdlab.util.layout import counted, figure, rate_name, table
from tdlab.util.statistics import ROUNDING

# Discounted below this, the end of an episode hardly shows in a value.
FAINT = 1e-3
# Scores are sums over many steps, each with its rounding.
SCORE_ROUNDING = 100 * ROUNDING
TRENDS = {
    True: "settled: the later half of its steps gained under 1%",
    False: "still improving: the later half of its steps gained over 1%",
    None: "cannot tell whether it has settled, as its test episodes are too few, varied or flat",
}


def grade_text(grade: Grade) -> str:
    """Return the figures, and the verdict on them."""
    value = rate_name(grade.timed) if grade.average else f"value (gamma {grade.gamma:g})"
    score = "score (sum of rewards)"
    if grade.interval and grade.score_interval:
        rows = [
            ("", "mean", "95% interval"),
            (value, *estimate_text(grade.value, *grade.interval)),
            (score, *estimate_text(grade.score or 0.0, *grade.score_interval)),
        ]
    else:
        rows = [
            ("", "learned" if grade.error is None else "look-ahead policy", "optimal"),
            (value, *_side_by_side(grade.value, grade.best_value, differ=not grade.optimal)),
            (score, *_side_by_side(grade.score, grade.best_score, differ=_score_is_worse(grade))),
        ]
    if grade.score is None:
        del rows[2]
    else:
        ending = "probability of ending" if grade.exact else "share that terminated"
        rows.append((ending, _probability(grade.ends), ""))
    if grade.gap:
        rows.append(("gap to the optimum", "", f"0 to {figure(grade.gap[1], 2)}"))
    lines = [
        table([worded(row[0], grade.minimise), *row[1:]] for row in rows),
        f"Verdict: {grade.verdict}.",
    ]
    if grade.hardly_tried:
        pairs = counted(grade.hardly_tried, "reachable pair")
        lines.append(f"Hardly tried: {pairs} of state and action.")
    if grade.unvisited:
        lines.append(f"Never visited: {counted(grade.unvisited, 'reachable state')}.")
    return "\n".join(lines)


def verdict_text(grade: Grade) -> str:
    """Put a grade into words, leaving out no figure that speaks against the policy."""
    return worded(_verdict(grade), grade.minimise)


def _verdict(grade: Grade) -> str:
    if grade.error is not None:
        return f"largest error {grade.error:.4g}, root mean square {grade.rms_error:.4g}"
    if not grade.exact:
        return _played(grade)
    if grade.best_value is None:
        if grade.can_end:
            return "there is no finite optimum at gamma = 1; use gamma < 1"
        return (
            "there is no finite optimum, since nothing ends an episode; add a goal or terminal "
            "state or, if the task is meant to go on for ever, use a discount or the average reward"
        )
    if grade.loops:
        return f"the greedy policy loops, and {_ending(grade)}; {_remedy(grade)}"
    faults = _faults(grade)
    if grade.optimal is None:
        blind = f"gamma {grade.gamma:g} discounts every choice to nothing, so raise it"
        return f"{blind}; the policy {faults}" if faults else blind
    if not grade.optimal:
        gap = f"{_shortfall(grade.value, grade.best_value)} below the optimum"
        return f"{gap}, and it {faults}" if faults else gap
    aim = "in the long run" if grade.average else f"for gamma {grade.gamma:g}"
    unlimited = " with no time limit" if grade.time_limit and not grade.average else ""
    return f"optimal {aim}{unlimited}, but it {faults}" if faults else "optimal"


def estimate_text(mean: float, low: float, high: float) -> tuple[str, str]:
    """Return a mean and its interval, with a question mark for what cannot be known."""
    digits = digits_apart(low, high, 4)
    ends = [figure(end, digits) if math.isfinite(end) else "?" for end in (low, high)]
    return figure(mean, digits), "?" if ends == ["?", "?"] else " to ".join(ends)


def digits_apart(one: float, other: float, least: int) -> int:
    """Return how many digits it takes for two numbers to print differently."""
    return next((n for n in range(least, 16) if figure(one, n) != figure(other, n)), least)


def _played(grade: Grade) -> str:
    notes = [f"measured over {grade.episodes:,} episodes"]
    steps = grade.time_limit or grade.given_up
    limit = f"at {counted(steps, 'step')}" if steps else "by the environment"
    if not grade.ends and not grade.average:
        notes = [f"no episode finished: all {grade.episodes:,} were cut off {limit}"]
    if grade.time_limit and not grade.average:
        notes.append(f"the value counts no reward after {counted(grade.time_limit, 'step')}")
    if grade.given_up and grade.gamma < 1:
        notes.append(f"the score is partial: it counts {counted(grade.given_up, 'step')}")
    if grade.given_up and grade.gamma == 1:
        notes.append(f"there is no time limit, and the score counts {grade.given_up:,} steps")
        notes.append("at gamma 1 an unfinished episode's value is unknown, so use gamma < 1")
    elif grade.interval and math.isinf(grade.interval[0]):
        notes.append("their returns are too few or too alike to give an interval")
    if grade.hardly_tried is None and not (grade.hidden_state or grade.from_episodes):
        return "; ".join([*notes, "with no model, cannot tell how far off the optimum is"])
    return "; ".join([_outlook(grade), *notes])


def _outlook(grade: Grade) -> str:
    if grade.from_episodes:
        return TRENDS[grade.settled] + "; with no model, cannot tell how far off the optimum is"
    if grade.hidden_state:
        return "cannot tell how far off the optimum is, as observations hide part of the state"
    if grade.gap is None:
        cause = "too much is untried" if grade.hardly_tried else "no action has yet mattered"
        if grade.gamma == 1 and not (grade.average or grade.hardly_tried):
            cause += ", or a loop pays or costs for ever"
        return f"cannot tell how far off the optimum is, as {cause}"
    most = figure(grade.gap[1], 2)
    if grade.settled:
        return "settled: more steps are unlikely to gain 1%"
    if grade.settled is None:
        return "cannot tell whether it has settled, as what was hardly tried may hide a gain"
    return f"still improving: more steps may gain up to {most}"


def _remedy(grade: Grade) -> str:
    if grade.end_discount is not None and grade.end_discount < FAINT:
        return (
            f"gamma {grade.gamma:g} hides this, since it discounts the end by a factor of "
            f"{grade.end_discount:.1g}; raise gamma, or train longer"
        )
    if grade.gamma == 1 and math.isfinite(grade.value) and not grade.unvisited:
        return "the loop costs nothing, so it can tie with the way out; try gamma < 1"
    return "train longer"


def _faults(grade: Grade) -> str:
    """Say what is wrong with a policy that its value does not show."""
    faults = []
    if grade.score is not None and grade.best_score is not None and _score_is_worse(grade):
        within = f" within {counted(grade.time_limit, 'step')}" if grade.time_limit else ""
        gap = _shortfall(grade.score, grade.best_score)
        faults.append(f"scores {'infinitely far' if gap == 'inf' else gap} below the best{within}")
    if grade.can_end and grade.ends < SURE:
        faults.append(_ending(grade))
    return " and ".join(faults)


def _ending(grade: Grade) -> str:
    return f"ends with probability {_probability(grade.ends)}" if grade.ends else "never ends"


def _score_is_worse(grade: Grade) -> bool:
    """Say whether the score falls short by more than the value leads one to expect."""
    if grade.score is None or grade.best_score is None or grade.best_value is None:
        return False
    gap = max(turned(grade.best_value - grade.value, grade.minimise), 0)
    scaled = gap * abs(grade.best_score / grade.best_value) if grade.best_value else gap
    rounding = SCORE_ROUNDING * abs(grade.best_score)
    return turned(grade.best_score - grade.score, grade.minimise) > 2 * min(gap, scaled) + rounding


def _shortfall(got: float, best: float) -> str:
    gap = abs(best - got)
    has_share = best and math.isfinite(gap)
    return figure(gap, 3) + (f" ({figure(100 * gap / abs(best), 3)}%)" if has_share else "")


def _side_by_side(got: float | None, best: float | None, differ: bool) -> tuple[str, str]:
    digits = digits_apart(got, best, 6) if differ and got is not None and best is not None else 6
    return figure(got, digits), figure(best, digits)


def _probability(p: float) -> str:
    return figure(p, digits_apart(p, 1, 4) if p < SURE else 4)
