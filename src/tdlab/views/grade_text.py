"""A grade as text."""

from typing import Any

from tdlab.util.layout import counted, figure, span, table


def grade_text(grade: Any) -> str:
    value = "reward per step" if grade.average else f"value (gamma {grade.gamma:g})"
    if grade.exact:
        rows = [
            ("", "learned" if grade.error is None else "look-ahead policy", "optimal"),
            (value, figure(grade.value), figure(grade.best_value)),
            ("score (sum of rewards)", figure(grade.score), figure(grade.best_score)),
        ]
    else:
        rows = [
            ("", "mean", "95% interval"),
            (value, figure(grade.value, 4), span(*grade.interval)),
            ("score (sum of rewards)", figure(grade.score, 4), span(*grade.score_interval)),
        ]
    if grade.score is None:
        del rows[2]
    else:
        rows.append(
            (
                "probability of ending" if grade.exact else "share that terminated",
                figure(grade.ends, 4),
                "",
            )
        )
    lines = [table(rows), f"Verdict: {grade.verdict}."]
    if grade.unvisited:
        lines.append(f"Never visited: {counted(grade.unvisited, 'reachable state')}.")
    return "\n".join(lines)
