"""Pictures of one run or solution."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tdlab.core.costs import objective, turned
from tdlab.core.curve import telling_measure
from tdlab.core.labels import Labels
from tdlab.envs.grid import CLIFF, FREE, GOAL, HOLE, START, WALL, Grid
from tdlab.envs.models.mdp import MDP
from tdlab.errors import TdlabError
from tdlab.evaluation.solution import Solution
from tdlab.features.encoder import Encoder
from tdlab.training.run import Run
from tdlab.util.checks import one_of, whole
from tdlab.util.layout import rate_name
from tdlab.util.types import Array, FilePath, Label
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
from tdlab.views.grids import UNKNOWN, best_actions, landing_rewards, likeliest_path, value_format
from tdlab.views.policy_plots import draw_policy

CURVE_POINTS, MAX_ARROWS, MAX_BARS = 400, 1600, 30
MAX_NUMBERED, PATH_COLOUR = 16, "#f7a889"
CELL_COLOURS = {
    WALL: "#555555",
    CLIFF: "#1c1c1c",
    HOLE: "#1c1c1c",
    GOAL: "#2e8b57",
    UNKNOWN: "#aaaaaa",
}


def plot_run(
    run: Run,
    path: FilePath | None,
    measure: str | None,
    ax: Axes | None,
    smooth: int | None,
    log: str | None,
) -> Figure:
    grid = run.env.grid if run.env else None
    if measure is not None:
        one_of("measure of one run", measure, ("return", "length", "policy"))
    if measure == "policy" and (run.v is None or smooth or log):
        raise TdlabError("A policy's picture needs a table, and takes no smooth and no log.")
    if measure or ax or run.v is None:
        panels = [one_panel(path, ax, map_width(grid) if measure == "policy" else 5.5)]
    else:
        panels = new_figure(2, path, [5.5, map_width(grid)])[1]
    figure, first, last = panels[0].figure.figure, panels[0], panels[-1]
    if measure != "policy":
        if measure or smooth or run.greedy_curve is None:
            _draw_curve(first, run, measure, smooth)
        else:
            _draw_greedy_curve(first, run, *run.greedy_curve)
        set_scales(first, log)
    if measure == "policy" or last is not first:
        _draw_result(last, run, run.encoder, run.known_v, run.policy, "Values and greedy policy")
    if ax is None:
        goal = objective(run.settings["average"], run.gamma, run.minimise)
        figure.suptitle(literal(f"{run.settings['env']}, {run.settings['method_name']}, {goal}"))
    relabel([ax] if ax else figure.axes, run.minimise)
    return finished(figure, path)


def plot_solution(solution: Solution, path: FilePath | None, ax: Axes | None) -> Figure:
    env, policy = solution.env, solution.policy[0] if solution.horizon else solution.policy
    figure = (axes := one_panel(path, ax, map_width(env.grid))).figure.figure
    v = np.where(env.spaces.terminal, np.nan, solution.v)
    _draw_result(axes, solution, env.states, v, policy, "Optimal values and policy")
    if ax is None:
        horizon = f", horizon {solution.horizon:,}" if solution.horizon else ""
        goal = objective(solution.average, solution.gamma, env.minimise)
        figure.suptitle(literal(f"{env.name}, {goal}{horizon}"))
    relabel([ax] if ax else figure.axes, env.minimise)
    return finished(figure, path)


def _draw_result(
    axes: Axes,
    result: Run | Solution,
    states: Encoder | Labels,
    v: Array,
    policy: Array | None,
    title: str,
) -> None:
    if isinstance(result.env, MDP) and result.env.grid:
        draw_map(axes, result.env, v, policy, best=best_actions(result))
        axes.set_title(title + ", with its path" * bool(axes.lines))
    elif policy is not None and _has_axes(frame := result.to_frame()):
        draw_policy(axes, frame)
    else:
        actions = result.actions if isinstance(result, Run) else result.env.actions
        draw_values(
            axes, states.labels(), v, None if policy is None else [actions[a] for a in policy]
        )


def _has_axes(frame: pd.DataFrame) -> bool:
    """A few states that are only names read better as a list, with their values."""
    is_list = len(frame) <= MAX_BARS and frame["state"].dtype.kind != "i"
    return frame["action"].notna().any() and (bool(frame.attrs["fields"]) or not is_list)


def _draw_curve(axes: Axes, run: Run, measure: str | None, smooth: int | None) -> None:
    measure = measure or telling_measure(turned(run.returns, run.minimise), run.lengths)
    returns = run.returns if measure == "return" else run.lengths
    if len(returns):
        window = -(-len(returns) // (CURVE_POINTS if len(returns) > 4000 else 100))
        window = window if smooth is None else whole("smooth", smooth)
        firsts = np.arange(0, len(returns), window)
        sizes = np.diff(firsts, append=len(returns))
        means = np.add.reduceat(returns, firsts) / sizes
        if 1 < window <= 40:
            axes.plot(
                np.arange(1, len(returns) + 1), returns, color="C0", alpha=0.25, linewidth=0.7
            )
        span = window * run.episodes_per_point
        x = (firsts + (sizes + 1) / 2) * run.episodes_per_point
        axes.plot(x, means, color="C0", marker="." * (len(x) < 30), label=f"mean of {span:,}")
        zoom_past_the_start(axes, [means])
        if span > 1:
            legend_below(axes)
    unit = "block of steps" if run.settings["average"] else "episode"
    name = "return" if measure == "return" else "steps per episode"
    axes.set(xlabel=unit, ylabel=name, title=f"{name.capitalize()} while learning")


def _draw_greedy_curve(axes: Axes, run: Run, steps: Array, values: Array) -> None:
    """Returns that were earned while exploring on purpose would say little."""
    known = np.isfinite(values)
    axes.plot(steps[known], values[known], marker="o", markersize=4)
    how = "exact" if isinstance(run.env, MDP) else "estimated"
    what = rate_name(run.settings["timed"]) if run.settings["average"] else "value from the start"
    axes.set(xscale="log", xlabel="steps", ylabel=what, title=f"The greedy policy ({how})")
    if len(steps):
        axes.set_xlim(steps[0] / 1.3, steps[-1] * 1.3)


def draw_map(
    axes: Axes,
    mdp: MDP,
    v: Array | None,
    policy: Array | None,
    with_path: bool = True,
    best: list[Array] | None = None,
) -> None:
    """A state whose value is NaN was never visited. `best` has the actions that tie in each."""
    grid = mdp.grid
    assert grid is not None
    is_small, has_numbers = grid.cells.size <= MAX_ARROWS, max(grid.cells.shape) <= MAX_NUMBERED
    values = np.zeros(grid.cells.shape) if v is None else v[grid.state_at]
    free = np.isin(grid.cells, (FREE, START))
    symbols = np.where(free & np.isnan(values), UNKNOWN, grid.cells)
    free &= ~np.isnan(values)
    if v is not None:
        _shade(axes, np.where(free, values, np.nan), grid, with_bar=not has_numbers)
    colours = np.zeros((*symbols.shape, 4), np.float32)
    for symbol, colour in CELL_COLOURS.items():
        colours[symbols == symbol] = to_rgba(colour)
    axes.imshow(colours, interpolation="nearest", zorder=2.5)  # Over the path.
    if has_numbers:
        _write_cells(axes, mdp, symbols, None if v is None else np.where(free, values, np.nan))
    with_path &= mdp.model.can_end
    if v is not None and policy is not None and with_path and (path := likeliest_path(mdp, policy)):
        rows, columns = grid.place_of(path[: np.append(np.isnan(v[path]), True).argmax() + 1])
        width = 7 if has_numbers else 4 if is_small else 1.5
        axes.plot(columns, rows, color=PATH_COLOUR, linewidth=width, zorder=2)
        axes.plot(columns[0], rows[0], "o", color=PATH_COLOUR, markersize=2.5 * width, zorder=2)
    if policy is not None and is_small and free.any():
        taken = [(s, a) for s in grid.state_at[free] for a in (best[s] if best else [policy[s]])]
        states, actions = np.transpose(taken)
        (rows, columns), (dx, dy) = grid.place_of(states), np.array(grid.moves)[actions].T
        # Each starts from the centre, or from beside the number there.
        near, length = (0.33, 0.16) if has_numbers else (0.0, 0.45)
        axes.quiver(
            columns + near * dx, rows - near * dy, length * dx, -length * dy, angles="xy",
            scale_units="xy", scale=1, units="xy", width=0.04, headwidth=4.5, headlength=4,
            headaxislength=4, zorder=3,
        )  # fmt: skip
    height, width = grid.cells.shape
    ys, xs = range(0, height, 1 + height // 16), range(0, width, 1 + width // 16)
    axes.set_yticks(ys, [str(grid.row_numbers[row]) for row in ys])
    axes.set_xticks(xs, [f"{x}\n{grid.wind[x]:+}" if grid.wind else str(x) for x in xs])
    axes.set_xlabel("column, and its upward wind" if grid.wind else "")


def _shade(axes: Axes, values: Array, grid: Grid, with_bar: bool) -> None:
    """A figure's maps of one layout share a scale. It is pale enough for black text."""
    name = f"_{hash((grid.cells.shape, grid.cells.tobytes()))}"
    earlier = [
        image for each in axes.figure.axes for image in each.images if image.get_label() == name
    ]
    colours = ListedColormap(colormaps["YlGnBu_r"](np.linspace(0.4, 1, 256)))
    image = axes.imshow(np.ma.masked_invalid(values), colours, interpolation="nearest", label=name)
    ends = [end for each in (*earlier, image) for end in each.get_clim()]
    for each in (*earlier, image):
        each.set_clim(min(ends), max(ends))
    if with_bar:
        axes.figure.colorbar(image, ax=axes, shrink=0.75, label="value")


def _write_cells(axes: Axes, mdp: MDP, symbols: Array, values: Array | None) -> None:
    """Write each cell's value or symbol, and above it any reward that is not the usual one."""
    assert mdp.grid is not None
    height, width = symbols.shape
    cell = min(axes.bbox.width / width, axes.bbox.height / height) * 72 / axes.figure.dpi
    size, rewards = min(cell / 4, 10), landing_rewards(mdp)
    style = "" if values is None else value_format(values)
    for (row, column), symbol in np.ndenumerate(symbols):
        is_dark = symbol in CELL_COLOURS
        text = (
            symbol.strip(FREE + WALL)
            if is_dark or values is None
            else format(values[row, column], style)
        )
        axes.text(
            column, row, text, color="w" if is_dark else "k", size=size, ha="center", va="center"
        )
        if (reward := rewards.get(int(mdp.grid.state_at[row, column]))) is not None:
            colour = "w" if is_dark else "darkred"
            axes.text(
                column - 0.46, row - 0.44, f"{reward:+.3g}", color=colour, size=size, va="top"
            )
    axes.hlines(np.arange(height + 1) - 0.5, -0.5, width - 0.5, "0.8", lw=0.5, zorder=3)
    axes.vlines(np.arange(width + 1) - 0.5, -0.5, height - 0.5, "0.8", lw=0.5, zorder=3)


def map_width(grid: Grid | None) -> float:
    if grid is None:
        return 7.0
    height, width = grid.cells.shape
    return float(np.clip(3.4 * width / height + 1.4, 4.5, 8))


def draw_values(
    axes: Axes, labels: Sequence[Label], v: Array, actions: Sequence[Label] | None = None
) -> None:
    states = np.flatnonzero(~np.isnan(v)).tolist()
    if len(states) > MAX_BARS:
        axes.plot(states, v[states], ".", markersize=3, rasterized=True)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="state number", ylabel="value", title="Values")
        return
    names = [f"{labels[s]}" + ("" if actions is None else f": {actions[s]}") for s in states]
    axes.barh(range(len(states)), np.where(np.isfinite(v), v, np.nan)[states])
    axes.set_yticks(range(len(states)), [literal(name[:60]) for name in names])
    axes.invert_yaxis()
    axes.set(xlabel="value", title="Values" if actions is None else "Values and actions")
