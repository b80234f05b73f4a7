"""Studies and tunings as text."""

from collections import Counter
from typing import Any

from tdlab.util.layout import counted, figure, printable, span, table
from tdlab.views.text import objective

MEASURES = {
    "mean_return": "return while learning",
    "value": "final policy's value",
    "score": "final score",
    "error": "final RMS error",
    "optimal": "share optimal",
}
MAX_DIFFERENCES = 18


def study_text(study: Any) -> str:
    settings = study.settings
    budget = " or ".join(counted(n, unit[:-1]) for unit, n in settings["budget"].items() if n)
    heading = [
        f"{settings['env']}: {counted(len(study.seeds), 'run')} a method of {budget}, "
        f"{objective(settings)}, seed {study.seed}, {study.seconds:.2f} s"
        + (", interrupted" if study.interrupted else ""),
        *(_settings(label, arm.settings["method"]) for label, arm in study.arms.items()),
    ]
    summaries = {label: arm.summary() for label, arm in study.arms.items()}
    predicts = all(arm.settings["predicts"] for arm in study.arms.values())
    wanted = ("mean_return", "error") if predicts else MEASURES
    shown = [name for name in wanted if any(name in row for row in summaries.values())]
    counts = ["runs", *([] if predicts else ["looping"]), "diverged", "failed"]
    counts = [name for name in counts if any(row[name] for row in summaries.values())]
    rows = [["", *(MEASURES[name] for name in shown), *counts]]
    for label, row in summaries.items():
        rows.append(
            [label, *(_estimate(row, name) for name in shown), *(f"{row[n]:,}" for n in counts)]
        )
    known = next(iter(study.arms.values())).known
    for label, name in (("optimal policy", "best_value"), ("random policy", "random_value")):
        if name in known and "value" in shown:
            cells = (figure(known[name], 5) if measure == "value" else "" for measure in shown)
            rows.append([label, *cells, *[""] * len(counts)])
    notes = "± is a 95% interval."
    if counts[1:]:
        notes += " Means leave out runs with no finite figure; the share optimal counts all."
    sections = [
        "\n".join(map(printable, heading)),
        f"{table(rows)}\n{notes}",
        _differences(study),
        _failures(study),
    ]
    return "\n\n".join(filter(None, sections))


def tuning_text(tuning: Any) -> str:
    searched = sum(map(len, tuning.losses.values()))
    return (
        f"Searched {counted(len(tuning.losses), 'candidate')} in {searched:,} runs, "
        f"seed {tuning.seed}. Best: {printable(repr(tuning.best))}\n\n"
        f"Measured again on fresh seeds:\n{tuning.study!r}\n\n"
        f"To use it:\n{printable(tuning.command)}"
    )


def _settings(label: str, method: str) -> str:
    return method if method.partition("(")[0] == label.partition("(")[0] else f"{label}: {method}"


def _estimate(row: dict[str, Any], name: str) -> str:
    if name not in row:
        return "-"
    if name == "optimal":
        return f"{row[name]:.0%} ({100 * row['optimal_low']:.0f}-{row['optimal_high']:.0%})"
    margin = row[f"{name}_high"] - row[name]
    if margin != margin:
        return figure(row[name])
    return f"{figure(row[name], 5)} ± {figure(margin if margin > 1e-9 * abs(row[name]) else 0, 2)}"


def _differences(study: Any) -> str:
    compared = study.compared()
    rows = [
        (f"{row['first']} - {row['second']}", MEASURES[row["measure"]], row["verdict"],
         figure(row["difference"], 4), span(row["low"], row["high"]))
        for row in compared[:MAX_DIFFERENCES]
    ]  # fmt: skip
    more = "\n... and more in differences() or --json" if len(compared) > MAX_DIFFERENCES else ""
    return table([("", "", "", "difference", "95% interval"), *rows], left=3) + more if rows else ""


def _failures(study: Any) -> str:
    return "\n".join(
        printable(f"{label}, {counted(count, 'run')}: {message}")
        for label, arm in study.arms.items()
        for message, count in Counter(arm.messages.values()).most_common(2)
    )
