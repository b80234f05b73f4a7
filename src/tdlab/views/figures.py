"""Opening and saving figures."""

import sys

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdlab.core.costs import worded
from tdlab.util.layout import printable
from tdlab.util.output import PICTURES, replacing
from tdlab.util.types import Array, FilePath


def literal(label: object) -> str:
    """Keep Matplotlib from reading a user's label as mathematics, or hiding it for a first _."""
    text = printable(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def new_figure(
    panels: int,
    path: FilePath | None,
    widths: list[float] | None = None,
    rows: int = 1,
    height: float = 4.2,
) -> tuple[Figure, list[Axes]]:
    """A figure for a file needs no screen. Any other belongs to pyplot, so that `show` works."""
    size = (sum(widths or [5.5] * panels), height * rows)
    if path is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=size, layout="constrained")
        if "ipykernel" in sys.modules:  # In a notebook it would show twice.
            pyplot.close(figure)
    else:
        figure = Figure(figsize=size, layout="constrained")
    axes = list(figure.subplots(rows, panels, width_ratios=widths, squeeze=False).flat)
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def relabel(figure: Figure, minimise: bool) -> None:
    """Put the titles and the axes' names in terms of costs."""
    for axes in figure.axes:
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
            text.set_text(worded(text.get_text(), minimise))


def finished(figure: Figure, path: FilePath | None) -> Figure:
    if path is not None:
        with replacing(path, PICTURES) as draft:
            figure.savefig(draft, dpi=110)
    return figure


def zoom_past_the_start(axes: Axes, curves: list[Array]) -> None:
    """The first episodes are often far worse than the rest, and would flatten the picture."""
    later = np.concatenate([curve[len(curve) // 20 :] for curve in curves])
    later = later[np.isfinite(later)]
    if len(later) > 20 and (span := np.ptp(later)) > 0:
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, later.min() - span / 2), min(high, later.max() + span / 2))
