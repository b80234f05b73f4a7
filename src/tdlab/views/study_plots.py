"""Pictures of studies and tunings."""

import functools
import warnings

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdlab.studies.search import is_logarithmic
from tdlab.studies.study import Study
from tdlab.studies.tuning import Tuning
from tdlab.util.layout import counted
from tdlab.util.statistics import estimate
from tdlab.util.types import FilePath
from tdlab.views.figures import finished, literal, new_figure, relabel, zoom_past_the_start
from tdlab.views.text import objective

# The spread between runs is drawn from this many of them.
SPREAD_RUNS = 2000
AXIS_NAMES = {"return": "return", "length": "steps per episode", "error": "root-mean-square error"}


def plot_study(study: Study, path: FilePath | None) -> Figure:
    """Draw the learning curves and, for control, the final policies' values."""
    predicts = all("errors" in arm.results for arm in study.arms.values())
    has_fixed = len(study.learners) < len(study.arms) > 1
    widths = [7.0] if predicts else [*[6.5] * bool(study.learners), 4.5, *[5.5] * has_fixed]
    figure, panels = new_figure(len(widths), path, widths)
    axes = iter(panels)
    if study.learners:
        draw_curves(first := next(axes), study, "error" if predicts else "return")
        first.set_title("Mean with 95% interval; pale: middle 80% of runs", fontsize="medium")
    if not predicts:
        _draw_final_values(next(axes), study)
    if has_fixed:
        _draw_differences(next(axes), study)
    settings = study.settings
    goal = objective(settings["average"], settings["gamma"], settings["minimise"])
    relabel(figure, settings["minimise"])
    figure.suptitle(literal(f"{settings['env']}, {goal}, {counted(len(study.seeds), 'run')}"))
    return finished(figure, path)


def draw_curves(axes: Axes, study: Study, measure: str, spread: bool = True) -> None:
    """Draw each method's mean curve with its interval and, if `spread`, the middle 80% of runs."""
    means = []
    for label in study.learners:
        curves = study.curve(label, measure)
        mean, low, high, _ = estimate(curves)
        known = np.isfinite(mean)
        x = study.marks[known]
        (line,) = axes.plot(
            x,
            mean[known],
            color=f"C{list(study.arms).index(label)}",
            label=literal(label),
            linewidth=1.3,
            marker="." * (len(x) < 30),
        )
        band = functools.partial(axes.fill_between, x, color=line.get_color(), linewidth=0)
        band(low[known], high[known], alpha=0.35)  # It has gaps where the interval is unknown.
        if spread and known.any():
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                low, high = np.nanpercentile(curves[:SPREAD_RUNS, known], [10, 90], axis=0)
            band(low, high, alpha=0.1)
        means.append(mean)
    if measure == "return":
        zoom_past_the_start(axes, means)
    axes.set(xlabel=study.unit, ylabel=AXIS_NAMES[measure])
    axes.legend(frameon=False, fontsize="small")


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
        axes.legend(frameon=False, fontsize="small")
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
