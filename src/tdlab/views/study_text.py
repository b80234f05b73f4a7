"""Studies and tunings as text."""

import math
from collections import Counter

import numpy as np

from tdlab.core.costs import objective, worded
from tdlab.studies.arms import Arm
from tdlab.studies.study import Study
from tdlab.studies.tuning import Tuning
from tdlab.util.layout import counted, figure, printable, rate_name, table
from tdlab.views.grade_text import digits_apart, estimate_text

MEASURES = {
    "mean_return": "return while learning",
    "value": "final policy's value",
    "score": "final score",
    "error": "final RMS error",
    "optimal": "share optimal",
}
MAX_DIFFERENCES = 18


def study_text(study: Study) -> str:
    """Return the settings, a row for each method, and the differences between methods."""
    settings = study.settings
    goal = objective(settings["average"], settings["gamma"], settings["minimise"])
    budget = " or ".join(counted(n, unit[:-1]) for unit, n in settings["budget"].items() if n)
    work = f"{counted(len(study.seeds), 'run')} a method of {budget}"
    if not study.learners:
        work = "fixed policies"
    if horizon := settings["horizon"]:
        goal += f" over {counted(horizon, 'step')}"
    how = (
        f", seed {study.seed}, {study.seconds:.2f} s" if study.learners else f", seed {study.seed}"
    )
    described = [] if study.swept else study.learners  # A sweep's labels hold the settings.
    heading = [
        f"{settings['env']}: {work}, {goal}{how}" + (", interrupted" if study.interrupted else ""),
        *(_settings(label, study.arms[label].settings["method"]) for label in described),
    ]
    summaries = {label: arm.summary() for label, arm in study.arms.items()}
    predicts = all(arm.settings["predicts"] for arm in study.arms.values())
    wanted = ("mean_return", "error") if predicts else MEASURES if study.learners else ("value",)
    shown = [name for name in wanted if any(name in row for row in summaries.values())]
    counts = [
        *["runs"] * bool(study.learners),
        *([] if predicts else ["looping"]),
        "diverged",
        "failed",
    ]
    counts = [name for name in counts if any(row[name] for row in summaries.values())]
    rows = [["", *(_measure(study, name) for name in shown), *counts]]
    for label, row in summaries.items():
        estimates = (_estimate(study.arms[label], row, name) for name in shown)
        rows.append([label, *estimates, *(f"{row[name]:,}" for name in counts)])
    known = study.known
    for label, name in (("optimal policy", "best_value"), ("random policy", "random_value")):
        if name in known and "value" in shown:
            cells = (figure(known[name], 5) if measure == "value" else "" for measure in shown)
            rows.append([label, *cells, *[""] * len(counts)])
    notes = "In brackets: 95% intervals. ? marks what few runs, or equal ones, cannot tell."
    if all("exact" in arm.known for arm in study.arms.values()):
        notes = "All values are exact."
    notes += _how_played(study)
    if "optimal" in shown and "time_limit" in known:
        notes += (
            "\nValues and the share optimal ignore the time limit; a run's grade has its score."
        )
    if "value" in shown and "best_value" in known and "good_enough" not in known:
        notes += "\nThis gamma discounts every choice to nothing, so values cannot tell; raise it."
    sections = [
        "\n".join(map(printable, heading)),
        f"{table(rows)}\n{notes}",
        "" if study.swept else _differences(study),
        _failures(study),
    ]
    return "\n\n".join(filter(None, sections))


def tuning_text(tuning: Tuning) -> str:
    """Return what the search found, how that did on fresh seeds, and what to use."""
    searched = sum(map(len, tuning.losses.values()))
    found = (
        f"Searched {counted(len(tuning.losses), 'candidate')} in {searched:,} runs, "
        f"seed {tuning.seed}. Best of them: {printable(repr(tuning.winner))}"
    )
    is_measured = "untuned" in tuning.study.arms
    measured = "Interrupted, so this is the best so far, and was not measured on fresh seeds."
    if is_measured:
        measured = f"Measured again on fresh seeds:\n{tuning.study!r}"
    advice = "To use it:"
    if tuning.best != tuning.winner:
        advice = f"It did worse than the untuned {printable(repr(tuning.best))}. To use that:"
    elif is_measured and any(
        row["verdict"] == "untuned is better" for row in tuning.study.compared()
    ):
        other = "policy" if tuning.objective == "return" else "return"
        advice = (
            f"The search was for objective={tuning.objective!r}, on which it did no worse than the "
            f"untuned method. For what that does better, tune with objective={other!r}.\n{advice}"
        )
    return f"{found}\n\n{measured}\n\n{advice}\n{printable(tuning.command)}"


def _measure(study: Study, name: str) -> str:
    alone = rate_name(study.settings["timed"]) if study.settings["average"] else "value"
    return worded(MEASURES[name] if study.learners else alone, study.settings["minimise"])


def _how_played(study: Study) -> str:
    played = {label: arm.known for label, arm in study.arms.items() if "roll_outs" in arm.known}
    if not played:
        return ""
    known = next(iter(played.values()))
    episodes = f"{counted(len(study.seeds), 'run')} of {counted(known['roll_outs'], 'episode')}"
    warm_up = f", after a warm-up of {known['warm_up']:,} steps" * bool(known["warm_up"])
    notes = [printable(f"{label}: {note}") for label in played for note in played[label]["notes"]]
    return "\n".join(["", f"Played on common random numbers: {episodes}{warm_up}.", *notes])


def _settings(label: str, method: str) -> str:
    return method if method.partition("(")[0] == label.partition("(")[0] else f"{label}: {method}"


def _estimate(arm: Arm, row: dict[str, float], name: str) -> str:
    if name not in row:
        return "-"
    mean, low, high = row[name], row[f"{name}_low"], row[f"{name}_high"]
    if "exact" in arm.known:
        return f"{mean:.0%}" if name == "optimal" else figure(mean, 5)
    if name == "optimal":
        return f"{_percent(mean)}% ({math.floor(100 * low)}-{math.ceil(100 * high)}%)"
    if math.isinf(mean):
        return figure(mean)
    text = "{} ({})".format(*estimate_text(mean, low, high))
    finite = int(np.isfinite(arm.measure(name)).sum())
    return text if finite == row["runs"] else f"{text} in {counted(finite, 'run')}"


def _percent(share: float) -> str:
    """Only all and none are rounded to 100 and 0."""
    return figure(100 * share, digits_apart(100 * share, 100, 2)) if share < 1 else "100"


def _differences(study: Study) -> str:
    compared = study.compared()
    shown = compared[:MAX_DIFFERENCES]
    rows = [("", "", "", "difference", "95% interval", "won", "lost")]
    for row in shown:
        measure = _measure(study, row["measure"]) + " *" * (row["by"] == "wins")
        difference = estimate_text(row["difference"], row["low"], row["high"])
        counts = f"{row['wins']:,}", f"{row['losses']:,}"
        if row["by"] == "exact":
            difference, counts = (figure(row["difference"], 5), "exact"), ("", "")
        pair = f"{row['first']} - {row['second']}"
        rows.append((pair, measure, row["verdict"], *difference, *counts))
    lines = [table(rows, left=3)] if shown else []
    if any(row["by"] == "wins" for row in shown):
        lines.append(
            "* The share of seeds won less the share lost. A looping, diverged or failed run loses."
        )
    if len(compared) > len(shown):
        lines.append("... and more in differences() or --json")
    return "\n".join(lines)


def _failures(study: Study) -> str:
    return "\n".join(
        printable(f"{label}, {counted(count, 'run')}: {message}")
        for label, arm in study.arms.items()
        for message, count in Counter(arm.messages.values()).most_common(2)
    )
