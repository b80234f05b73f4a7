"""Pictures of one run or solution."""

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tdlab.envs.grid import CLIFF, FREE, GOAL, HOLE, START, WALL
from tdlab.util.types import Array, FilePath
from tdlab.views.figures import finished, literal, new_figure, zoom_past_the_start
from tdlab.views.grids import likeliest_path

CURVE_POINTS, MAX_ARROWS, MAX_BARS = 400, 1600, 30
CELL_COLOURS = {WALL: "#555555", CLIFF: "#1c1c1c", HOLE: "#1c1c1c", GOAL: "#2e8b57"}


def plot_result(result: Any, path: FilePath | None) -> Figure:
    """Take a run or a solution."""
    env, is_run = result.env, hasattr(result, "returns")
    grid = getattr(env, "grid", None)
    has_values = result.v is not None
    widths = [5.5] * is_run + [_map_width(grid) if grid else 5.5] * has_values
    figure, axes = new_figure(len(widths), path, widths)
    if is_run:
        draw_curve(axes[0], result)
    policy = result.policy[0] if getattr(result, "horizon", None) else result.policy
    if grid:
        draw_map(axes[-1], env, result.v, policy)
        axes[-1].set_title(
            "Values, greedy policy and its path" if is_run else "Optimal values and policy"
        )
    elif has_values:
        _draw_values(axes[-1], result, policy)
    title = f"{result.settings['env']}, {result.settings['method_name']}" if is_run else env.name
    figure.suptitle(literal(f"{title}, gamma {result.gamma:g}"))
    return finished(figure, path)


def draw_curve(axes: Any, run: Any) -> None:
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


def draw_map(axes: Any, mdp: Any, v: Array, policy: Array | None, with_path: bool = True) -> None:
    grid = mdp.grid
    free = np.isin(grid.cells, (FREE, START))
    shades = np.ma.masked_invalid(np.where(free, v[grid.state_at], np.nan))
    image = axes.imshow(shades, cmap="YlGnBu_r", alpha=0.85, interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, shrink=0.75, label="value")
    is_small = grid.cells.size <= MAX_ARROWS
    for symbol, colour in CELL_COLOURS.items():
        if (cells := grid.cells == symbol).any():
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
    if policy is not None and with_path and mdp.model.can_end:
        rows, columns = grid.place_of(likeliest_path(mdp, policy))
        axes.plot(
            columns, rows, color="#e4572e", linewidth=4 if is_small else 1.5, alpha=0.8, zorder=2
        )
        axes.plot(
            columns[0], rows[0], "o", color="#e4572e", markersize=11 if is_small else 5, zorder=2
        )
    if policy is not None and is_small:
        rows, columns = np.nonzero(free)
        dx, dy = np.array(grid.moves)[policy[grid.state_at[free]]].T * 0.55
        style = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy", "width": 0.06}
        axes.quiver(
            columns,
            rows,
            dx,
            -dy,
            pivot="middle",
            zorder=3,
            edgecolor="white",
            linewidth=0.4,
            **style,
        )
    height, width = grid.cells.shape
    rows, columns = range(0, height, 1 + height // 16), range(0, width, 1 + width // 16)
    axes.set_yticks(rows, [grid.row_numbers[row] for row in rows])
    axes.set_xticks(columns, [f"{x}\n{grid.wind[x]:+}" if grid.wind else x for x in columns])
    axes.set_xlabel("column, and its upward wind" if grid.wind else "")


def _map_width(grid: Any) -> float:
    height, width = grid.cells.shape
    return float(np.clip(3.4 * width / height + 1.4, 4, 8))


def _draw_values(axes: Any, result: Any, policy: Array | None) -> None:
    if hasattr(result, "visits"):
        states = np.flatnonzero(result.visits.any(axis=1))
    else:
        states = np.flatnonzero(~result.env.model.terminal[: len(result.v)])
    if len(states) > MAX_BARS:
        axes.plot(states, result.v[states], ".", markersize=3, rasterized=True)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="state number", ylabel="value", title="Values")
        return
    labels, actions = (
        result.encoder.labels(),
        getattr(result, "actions", None) or result.env.actions,
    )
    names = [f"{labels[s]}" + ("" if policy is None else f": {actions[policy[s]]}") for s in states]
    axes.barh(range(len(states)), np.where(np.isfinite(result.v), result.v, np.nan)[states])
    axes.set_yticks(range(len(states)), [literal(name[:60]) for name in names])
    axes.invert_yaxis()
    axes.set(xlabel="value", title="Values" if policy is None else "Values and actions")
