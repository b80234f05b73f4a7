"""Pictures of studies and tunings."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tdlab.core.costs import objective, worded
from tdlab.errors import TdlabError
from tdlab.studies.search import is_logarithmic
from tdlab.studies.study import Study
from tdlab.studies.tuning import Tuning
from tdlab.util.checks import whole
from tdlab.util.layout import counted
from tdlab.util.types import FilePath
from tdlab.views.figures import (
    finished,
    legend_below,
    literal,
    new_figure,
    one_panel,
    relabel,
    set_scales,
    zoom_past_the_start,
)
from tdlab.views.study_frames import curves_frame

# The final values of this many runs are drawn.
SPREAD_RUNS = 2000
AXIS_NAMES = {
    "return": "return",
    "length": "steps per episode",
    "error": "root-mean-square error",
    "value": "greedy policy's value",
    "optimal": "share of optimal policies",
    "regret": "cumulative regret",
}


def plot_study(
    study: Study,
    path: FilePath | None,
    measure: str | None,
    ax: Axes | None,
    smooth: int,
    log: str | None,
) -> Figure:
    """Draw the learning curves and, for control, the final policies' values."""
    settings = study.settings
    if not study.learners and (measure, smooth, log) != (None, 1, None):
        raise TdlabError("Fixed policies have no curves, so leave out measure, smooth and log.")
    if study.swept and smooth != 1:
        raise TdlabError("A sweep's picture has no curves over training to smooth.")
    shown = measure or study.usual_measure
    if measure or ax or study.swept or shown == "error":
        panels = [one_panel(path, ax)]
    else:
        has_fixed = len(study.learners) < len(study.arms) > 1
        widths = [*[6.5] * bool(study.learners), 4.5, *[5.5] * has_fixed]
        panels = new_figure(len(widths), path, widths)[1]
        if study.learners:
            _draw_final_values(panels[1], study)
        if has_fixed:
            _draw_differences(panels[-1], study)
    if study.swept:
        _draw_sweep(panels[0], study, shown)
    elif study.learners:
        _draw_curves(panels[0], study, shown, whole("smooth", smooth))
    else:
        _draw_final_values(panels[0], study)
    set_scales(panels[0], log)
    relabel(panels[bool(study.learners) :], settings["minimise"])
    if ax is None:
        goal = objective(settings["average"], settings["gamma"], settings["minimise"])
        runs = f"means of {counted(len(study.seeds), 'run')} with 95% intervals"
        panels[0].figure.suptitle(
            literal(f"{settings['env']}, {goal}" + f": {runs}" * bool(study.learners))
        )
    return finished(panels[0], path)


def _axis_name(study: Study, measure: str) -> str:
    if measure not in AXIS_NAMES:
        return literal(measure)
    return worded(AXIS_NAMES[measure], study.settings["minimise"])


def _draw_line(axes: Axes, x: pd.Series, rows: pd.DataFrame, label: str, number: int) -> None:
    """The band has gaps where the interval is unknown."""
    colour, marker = f"C{number}", "." * (len(x) < 30)
    axes.plot(x, rows["mean"], color=colour, label=literal(label), linewidth=1.3, marker=marker)
    axes.fill_between(x, rows["low"], rows["high"], color=colour, linewidth=0, alpha=0.25)


def _draw_curves(axes: Axes, study: Study, measure: str, smooth: int) -> None:
    means, lost = [], {}
    for label, rows in curves_frame(study, measure, smooth).groupby("method", sort=False):
        number = list(study.arms).index(label)
        share = 1 - rows["runs"] / max(study.arms[label].summary()["runs"], 1)
        if measure in ("return", "length"):  # These lack the points in which no episode ended.
            rows = rows[rows["runs"] > 0]
        elif share.any():  # The mean of a lucky few would flatter the method.
            lost[number] = share
            rows.loc[share > 0.5, ["mean", "low", "high"]] = np.nan
        _draw_line(axes, rows[study.unit], rows, label, number)
        means.append(rows["mean"].to_numpy())
    if measure == "value" and "best_value" in study.known:
        axes.axhline(study.known["best_value"], color="grey", linestyle="--", label="optimum")
    if axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    if measure == "return":
        zoom_past_the_start(axes, means)
    if lost:
        shares = axes.twinx()
        shares.set(ylabel="dotted: share that loop or fail", ylim=(0, 1.02))
        shares.spines["top"].set_visible(False)
        for number, share in lost.items():
            shares.plot(study.marks, share, f"C{number % 10}:", linewidth=1)
    axes.set(
        xlabel=study.unit,
        ylabel=_axis_name(study, measure) + f", mean of {smooth} points" * (smooth > 1),
    )
    legend_below(axes)


def _draw_sweep(axes: Axes, study: Study, measure: str) -> None:
    """Draw a line along the first setting for each method and value of the others."""
    frame, first = study.sensitivity(measure), study.swept[0]
    parts = frame["method"].str.extract(rf"(.*), {first}=(.*?)((?:, \w+=.*)?)$")
    x = pd.to_numeric(parts[1], errors="coerce")
    x = parts[1].map(literal) if x.isna().any() else x
    lines = (
        parts[0] + parts[2] if parts[0].nunique() > 1 or not parts[2].any() else parts[2].str[2:]
    )
    frame = frame.loc[x.sort_values().index] if x.dtype.kind in "if" else frame
    for number, label in enumerate(lines.unique()):
        rows = frame[lines[frame.index] == label]
        _draw_line(axes, x[rows.index], rows, label, number)
    if len(short := frame[frame["runs"] < len(study.seeds)]):
        marks = short["mean"].fillna(axes.get_ylim()[0])  # With no run left, at the bottom.
        axes.plot(x[short.index], marks, "kx", label="some runs loop or fail")
    name = _axis_name(study, measure)
    is_final = measure in ("value", "optimal", "regret")
    axes.set(
        xlabel=literal(first),
        ylabel=f"{name}, " + ("at the end" if is_final else "mean over training"),
    )
    legend_below(axes)


def _draw_final_values(axes: Axes, study: Study) -> None:
    names = []
    for i, (label, arm) in enumerate(study.arms.items()):
        values, row = arm.shown("value", arm.results["value"][:SPREAD_RUNS]), arm.summary()
        jitter = np.linspace(-0.25, 0.25, len(values))
        axes.plot(values, i + jitter, ".", color=f"C{i}", alpha=0.3, markersize=4)
        axes.plot(row.get("value", np.nan), i, "D", color="black")
        ends = [row.get("value_low", np.nan), row.get("value_high", np.nan)]
        axes.plot(ends, [i, i], "|-", color="black", markersize=8)
        faults = (
            f"\n{row[fault]:,} {fault}" for fault in ("looping", "diverged", "failed") if row[fault]
        )
        names.append(literal(label[:40]) + "".join(faults))
    if "best_value" in study.known:
        axes.axvline(study.known["best_value"], color="grey", linestyle="--", label="optimum")
        legend_below(axes)
    axes.set_yticks(range(len(names)), names, fontsize="small")
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel="value")
    axes.set_title("Final greedy policies" if study.learners else "Policies", fontsize="medium")


def _draw_differences(axes: Axes, study: Study) -> None:
    rows = [row for row in study.compared() if row["measure"] == "value" and row["by"] != "wins"]
    for i, row in enumerate(rows):
        axes.plot([row["low"], row["high"]], [i, i], "|-", color="black", markersize=8)
        axes.plot(row["difference"], i, "D", color="black", markersize=4)
    axes.axvline(0, color="grey", linestyle="--")
    names = [literal(f"{row['first'][:20]} - {row['second'][:20]}") for row in rows]
    axes.set_yticks(range(len(rows)), names, fontsize="small")
    axes.set(ylim=(max(len(rows), 1) - 0.5, -0.5), xlabel="difference in value")
    axes.set_title("Paired differences, with 95% intervals", fontsize="medium")


def plot_sensitivity(tuning: Tuning, path: FilePath | None) -> Figure:
    """Draw each candidate's loss against each of its settings."""
    frame = tuning.to_frame()
    figure, panels = new_figure(len(tuning.space), path, [3.8] * len(tuning.space), height=3.8)
    for axes, name in zip(panels, tuning.space, strict=True):
        is_number = frame[name].dtype.kind in "if"
        x = frame[name] if is_number else frame[name].map(literal)
        axes.scatter(
            x,
            frame["loss"],
            s=6 * np.sqrt(frame["runs"]),
            alpha=0.6,
            label="candidates; size: runs",
        )
        axes.scatter(x[:1], frame["loss"][:1], marker="*", s=220, color="C1", label="best")
        if is_logarithmic(tuning.space[name]):
            axes.set_xscale("log")
        axes.set_xlabel(literal(name))
        axes.margins(x=0.08 if is_number else 0.4)
    panels[0].set_ylabel(tuning.loss_name)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.suptitle(literal(f"{tuning.study.settings['env']}, {type(tuning.best).__name__}"))
    return finished(figure, path)
