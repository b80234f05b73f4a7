"""Pictures of one run or solution."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tdlab.core.labels import Labels
from tdlab.envs.grid import CLIFF, FREE, GOAL, HOLE, START, WALL, Grid
from tdlab.envs.models.mdp import MDP
from tdlab.evaluation.solution import Solution
from tdlab.features.encoder import Encoder
from tdlab.training.run import Run
from tdlab.util.layout import rate_name
from tdlab.util.types import Array, FilePath
from tdlab.views.figures import finished, literal, new_figure, relabel, zoom_past_the_start
from tdlab.views.grids import UNKNOWN, likeliest_path
from tdlab.views.policy_plots import draw_policy
from tdlab.views.text import objective

CURVE_POINTS, MAX_ARROWS, MAX_BARS = 400, 1600, 30
CELL_COLOURS = {
    WALL: "#555555",
    CLIFF: "#1c1c1c",
    HOLE: "#1c1c1c",
    GOAL: "#2e8b57",
    UNKNOWN: "#aaaaaa",
}


def plot_run(run: Run, path: FilePath | None) -> Figure:
    grid = run.env.grid if run.env else None
    widths = [5.5] if run.v is None else [5.5, _map_width(grid)]
    figure, axes = new_figure(len(widths), path, widths)
    if run.greedy_curve is None:
        draw_curve(axes[0], run)
    else:
        _draw_greedy_curve(axes[0], run, *run.greedy_curve)
    if grid and isinstance(run.env, MDP):
        draw_map(axes[1], run.env, run.known_v, run.policy)
        axes[1].set_title("Values and greedy policy" + ", with its path" * bool(axes[1].lines))
    elif run.policy is not None and _has_axes(frame := run.to_frame()):
        draw_policy(axes[1], frame)
    elif run.v is not None:
        _draw_values(axes[1], run.encoder, run.actions, run.known_v, run.policy)
    goal = objective(run.settings["average"], run.gamma, run.minimise)
    title = f"{run.settings['env']}, {run.settings['method_name']}, {goal}"
    figure.suptitle(literal(title))
    relabel(figure.axes, run.minimise)
    return finished(figure, path)


def plot_solution(solution: Solution, path: FilePath | None) -> Figure:
    env, policy = solution.env, solution.policy[0] if solution.horizon else solution.policy
    figure, (axes,) = new_figure(1, path, [_map_width(env.grid)])
    if env.grid:
        draw_map(axes, env, solution.v, policy)
        axes.set_title("Optimal values and policy")
    elif _has_axes(frame := solution.to_frame()):
        draw_policy(axes, frame)
    else:
        v = np.where(env.spaces.terminal, np.nan, solution.v)
        _draw_values(axes, env.states, env.actions, v, policy)
    horizon = f", horizon {solution.horizon:,}" if solution.horizon else ""
    figure.suptitle(literal(f"{env.name}, gamma {solution.gamma:g}{horizon}"))
    relabel(figure.axes, env.minimise)
    return finished(figure, path)


def _has_axes(frame: pd.DataFrame) -> bool:
    """A few states that are only names read better as a list, with their values."""
    is_list = len(frame) <= MAX_BARS and frame["state"].dtype.kind != "i"
    return frame["action"].notna().any() and (bool(frame.attrs["fields"]) or not is_list)


def draw_curve(axes: Axes, run: Run) -> None:
    returns, unit = run.returns, "block of steps" if run.settings["average"] else "episode"
    if len(returns):
        window = -(-len(returns) // (CURVE_POINTS if len(returns) > 4000 else 100))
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
            axes.legend(loc="lower right", frameon=False)
    axes.set(xlabel=unit, ylabel="return", title="Return while learning")


def _draw_greedy_curve(axes: Axes, run: Run, steps: Array, values: Array) -> None:
    """Returns that were earned while exploring on purpose would say little."""
    known = np.isfinite(values)
    axes.plot(steps[known], values[known], marker="o", markersize=4)
    how = "exact" if isinstance(run.env, MDP) else "estimated"
    what = rate_name(run.settings["timed"]) if run.settings["average"] else "value from the start"
    axes.set(xscale="log", xlabel="steps", ylabel=what, title=f"The greedy policy ({how})")
    if len(steps):
        axes.set_xlim(steps[0] / 1.3, steps[-1] * 1.3)


def draw_map(axes: Axes, mdp: MDP, v: Array, policy: Array | None, with_path: bool = True) -> None:
    """A state whose value is NaN was never visited, and has no colour and no arrow."""
    grid = mdp.grid
    assert grid is not None
    free = np.isin(grid.cells, (FREE, START))
    unknown = free & np.isnan(v[grid.state_at])
    free &= ~unknown
    symbols = np.where(unknown, UNKNOWN, grid.cells)
    shades = np.ma.masked_invalid(np.where(free, v[grid.state_at], np.nan))
    image = axes.imshow(shades, cmap="YlGnBu_r", alpha=0.85, interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, shrink=0.75, label="value")
    is_small = grid.cells.size <= MAX_ARROWS
    for symbol, colour in CELL_COLOURS.items():
        if (cells := symbols == symbol).any():
            axes.imshow(
                np.ma.masked_array(cells, ~cells),
                cmap=ListedColormap([colour]),
                interpolation="nearest",
            )
            for row, column in (
                np.argwhere(cells) if grid.cells.size <= 400 and symbol != WALL else ()
            ):
                axes.text(
                    column, row, symbol, color="white", ha="center", va="center", weight="bold"
                )
    with_path &= mdp.model.can_end
    if policy is not None and with_path and (path := likeliest_path(mdp, policy)):
        rows, columns = grid.place_of(path[: np.append(np.isnan(v[path]), True).argmax() + 1])
        axes.plot(
            columns, rows, color="#e4572e", linewidth=4 if is_small else 1.5, alpha=0.8, zorder=2
        )
        axes.plot(
            columns[0], rows[0], "o", color="#e4572e", markersize=11 if is_small else 5, zorder=2
        )
    if policy is not None and is_small:
        rows, columns = np.nonzero(free)
        dx, dy = np.array(grid.moves)[policy[grid.state_at[free]]].T * 0.55
        axes.quiver(
            columns, rows, dx, -dy, angles="xy", scale_units="xy", scale=1, units="xy", width=0.06,
            pivot="middle", zorder=3, edgecolor="white", linewidth=0.4,
        )  # fmt: skip
    height, width = grid.cells.shape
    ys, xs = range(0, height, 1 + height // 16), range(0, width, 1 + width // 16)
    axes.set_yticks(ys, [str(grid.row_numbers[row]) for row in ys])
    axes.set_xticks(xs, [f"{x}\n{grid.wind[x]:+}" if grid.wind else str(x) for x in xs])
    axes.set_xlabel("column, and its upward wind" if grid.wind else "")


def _map_width(grid: Grid | None) -> float:
    if grid is None:
        return 7.0
    height, width = grid.cells.shape
    return float(np.clip(3.4 * width / height + 1.4, 4, 8))


def _draw_values(
    axes: Axes, encoder: Encoder | Labels, actions: Labels, v: Array, policy: Array | None
) -> None:
    states = np.flatnonzero(~np.isnan(v))
    if len(states) > MAX_BARS:
        axes.plot(states, v[states], ".", markersize=3, rasterized=True)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="state number", ylabel="value", title="Values")
        return
    labels = encoder.labels()
    names = [f"{labels[s]}" + ("" if policy is None else f": {actions[policy[s]]}") for s in states]
    axes.barh(range(len(states)), np.where(np.isfinite(v), v, np.nan)[states])
    axes.set_yticks(range(len(states)), [literal(name[:60]) for name in names])
    axes.invert_yaxis()
    axes.set(xlabel="value", title="Values" if policy is None else "Values and actions")
