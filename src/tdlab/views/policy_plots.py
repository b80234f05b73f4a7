"""A policy as a picture: steps along one field, a heat map over two, and slices of more."""

from typing import cast

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tdlab.util.types import Option
from tdlab.views.figures import VERBATIM, literal

MAX_SLICES, MAX_LEVELS, MAX_NAMED = 9, 300, 20
MARKS = {
    "near_tie": ("o", "near-tie"),
    "few_visits": ("x", "few visits"),
    "as logged": ("s", "as logged (its commonest action)"),
}


def draw_policy(axes: Axes, frame: pd.DataFrame) -> None:
    """Draw a policy's frame in place of `axes`. States with no action stay blank."""
    rows = frame.dropna(subset="action")
    names = ["step"] * ("step" in rows) + (frame.attrs["fields"] or ["state"])
    names = [name for name in names if rows[name].nunique() > 1] or names[:1]
    rows = rows.assign(**{name: _ordered(rows[name]) for name in (*names, "action")})
    if len(names) == 1:
        shown, panels = rows.sort_values(names[0]), [axes]
        x, y = shown[names[0]], shown["action"]
        axes.step(x.cat.codes, y.cat.codes, where="mid", marker="." * (len(x) < 60))
        _finish(axes, shown, x, y)
    else:
        shown, panels = _heat_maps(axes, rows, names)
    title = f"Policy, in {len(shown):,} of {len(rows):,} states" if len(shown) < len(rows) else ""
    if len(panels) == 1:
        panels[0].set_title(title or "Policy")
    elif title:
        panels[0].figure.supxlabel(title, fontsize="medium")
    marks = {str(each.get_label()): each for panel in panels for each in panel.collections}
    if marks:
        panels[0].figure.legend(
            marks.values(), marks, loc="outside lower right", ncols=2, frameon=False
        )


def _heat_maps(axes: Axes, rows: pd.DataFrame, names: list[str]) -> tuple[pd.DataFrame, list[Axes]]:
    """The two fields with the most values are the axes, and the busiest slices are shown."""
    weight = rows.get("visits", pd.Series(1, rows.index))
    plane = sorted(sorted(names, key=lambda name: -rows[name].nunique())[:2], key=names.index)
    others = [name for name in names if name not in plane]
    for keys, most in [(plane[:1], MAX_LEVELS), (plane[1:], MAX_LEVELS), (others, MAX_SLICES)]:
        if keys:
            group = rows.groupby(keys, observed=True).ngroup()
            rows = rows[group.isin(weight.groupby(group).sum().nlargest(most).index)]
    slices = list(rows.groupby(others, observed=True)) if others else [((), rows)]
    figure = cast(Figure, axes.figure)
    panels = [axes]
    if len(slices) > 1:
        width, spec = min(len(slices), 3), axes.get_subplotspec()
        assert spec is not None
        grid = spec.subgridspec(-(-len(slices) // width), width)
        figure.set_figheight(max(figure.get_figheight(), 2.3 * grid.nrows))
        axes.remove()
        panels = [figure.add_subplot(grid[k]) for k in range(len(slices))]
    actions = rows["action"].cat.categories
    is_amount = actions.dtype.kind in "iuf" and len(actions) > 2
    colours = colormaps["Spectral_r" if is_amount or len(actions) > 10 else "Set3"]
    colours = colours.resampled(len(actions))
    for panel, (key, part) in zip(panels, slices, strict=True):
        x, y = (part[name] for name in plane)
        codes = [rows[name].cat.codes for name in plane]
        lows, highs = [each.min() for each in codes], [each.max() + 1 for each in codes]
        cells = np.full(np.subtract(highs, lows)[::-1], np.nan, np.float32)
        cells[y.cat.codes - lows[1], x.cat.codes - lows[0]] = part["action"].cat.codes
        image = panel.imshow(
            cells, colours, Normalize(-0.5, len(actions) - 0.5), origin="lower", aspect="auto",
            interpolation="nearest", extent=tuple(np.ravel([lows, highs], "F") - 0.5),
        )  # fmt: skip
        where = ", ".join(f"{name} = {value}" for name, value in zip(others, key, strict=True))
        panel.set_title(literal(where), fontsize="small", gid=VERBATIM)
        _finish(panel, part, x, y, max(cells.shape) * min(len(slices), 3))
    _name_ticks(figure.colorbar(image, ax=panels).ax.yaxis, rows["action"], MAX_NAMED)
    return rows, panels


def _finish(axes: Axes, rows: pd.DataFrame, x: pd.Series, y: pd.Series, across: int = 0) -> None:
    size = min(200 / (across or max(len(x) / 4, 1)), 7) ** 2
    for column, (marker, label) in MARKS.items():
        if column in rows and (flags := rows[column]).any():
            places = x.cat.codes[flags], y.cat.codes[flags]
            style: Option = {"facecolor": "none", "edgecolor": "k"} if marker != "x" else {"c": "k"}
            axes.scatter(*places, size, marker=marker, linewidths=0.6, label=label, **style)
    _name_ticks(axes.xaxis, x, 6)
    _name_ticks(axes.yaxis, y, 8)


def _name_ticks(axis: Axis, column: pd.Series, most: int) -> None:
    levels = column.cat.categories
    is_text = levels.dtype.kind not in "iuf"

    def name(place: float, _: int) -> str:
        is_level = place % 1 == 0 and 0 <= place < len(levels)
        return literal(str(levels[int(place)])[:30]) if is_level else ""

    most = MAX_NAMED if is_text and len(levels) <= MAX_NAMED else most
    axis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(name))
    axis.set_label_text(literal(column.name), gid=VERBATIM)
    if is_text and axis is axis.axes.xaxis:
        axis.set_tick_params(labelrotation=45, labelsize="small")


def _ordered(column: pd.Series) -> pd.Series:
    """Whole numbers keep their spacing, bins and other numbers their order, and text its own."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    column = column.infer_objects()
    if column.dtype.kind == "i" and column.max() - column.min() < MAX_LEVELS:
        gap = np.gcd.reduce((column - column.min()).to_numpy(int)) or 1
        return column.astype(pd.CategoricalDtype(range(column.min(), column.max() + 1, gap)))
    if column.dtype.kind in "iuf":
        return column.astype("category")
    return column.map(str).astype(pd.CategoricalDtype(column.map(str).unique()))
