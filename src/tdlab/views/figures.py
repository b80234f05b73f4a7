"""Opening and saving figures."""

import contextlib
import functools
import sys
from collections.abc import Iterable

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from tdlab.core.costs import worded
from tdlab.errors import TdlabError
from tdlab.util.checks import one_of
from tdlab.util.layout import printable
from tdlab.util.output import PICTURES, replacing
from tdlab.util.types import Array, FilePath, Option

# The id of a text that holds a user's labels.
VERBATIM = "verbatim"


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


def one_panel(path: FilePath | None, ax: Axes | None, width: float = 7.0) -> Axes:
    """Return the user's axes, or else those of a new figure."""
    if not isinstance(ax, Axes | None):
        raise TdlabError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    return ax or new_figure(1, path, [width])[1][0]


def legend_below(axes: Axes) -> None:
    """There it covers no data."""
    labels = axes.get_legend_handles_labels()[1]
    columns = max(1, 80 // (max(map(len, labels), default=0) + 8))
    style: Option = {"ncols": columns, "frameon": False, "fontsize": "small", "borderaxespad": 4.5}
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), **style)


def set_scales(axes: Axes, log: str | None) -> None:
    """Where figures reach 0 or below, the scale is logarithmic on either side of 0."""
    for name in "" if log is None else one_of("log scale", log, ("x", "y", "xy")):
        drawn = (np.asarray(line.get_xydata())[:, "xy".index(name)] for line in axes.lines)
        axes.set(**{f"{name}scale": "symlog" if any((x <= 0).any() for x in drawn) else "log"})
        axes.autoscale(axis="x" if name == "x" else "y")


def relabel(panels: Iterable[Axes], minimise: bool) -> None:
    """Put the titles and the axes' names in terms of costs. A user's own words stay."""
    for axes in panels:
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
            text.set_text(worded(text.get_text(), minimise and text.get_gid() != VERBATIM))


def finished(drawn: Figure | Axes, path: FilePath | None) -> Figure:
    figure = drawn.figure.figure
    _fall_back_on_other_fonts(figure)
    if path is not None:
        with replacing(path, PICTURES) as draft:
            figure.savefig(draft, dpi=110)
    return figure


def _fall_back_on_other_fonts(figure: Figure) -> None:
    """Matplotlib's own font lacks many scripts, such as Japanese."""
    for axes in figure.axes:  # This gives the ticks their text.
        axes.get_xticklabels(), axes.get_yticklabels()
    texts = figure.findobj(Text)
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    letters = {c for text in texts for c in text.get_text() if c.isprintable()}
    if missing := frozenset(c for c in letters if not usual.get_char_index(ord(c))):
        for text in texts:
            text.set_fontfamily([*text.get_fontfamily(), *_font_with(missing)])


@functools.cache
def _font_with(letters: frozenset[str]) -> list[str]:
    """Look at the files, since Matplotlib's list leaves out fonts that were installed after it."""
    best, most = None, 0
    for path in sorted(font_manager.findSystemFonts()):
        with contextlib.suppress(RuntimeError, OSError):
            font = font_manager.get_font(path)
            count = sum(bool(font.get_char_index(ord(c))) for c in letters)
            if count > most and font.scalable:
                best, most = font, count
    if best is None:
        return []
    font_manager.fontManager.addfont(str(best.fname))
    return [best.family_name]


def zoom_past_the_start(axes: Axes, curves: list[Array]) -> None:
    """The first episodes are often far worse than the rest, and would flatten the picture."""
    later = np.concatenate([curve[len(curve) // 20 :] for curve in curves])
    later = later[np.isfinite(later)]
    if len(later) > 20 and (span := np.ptp(later)) > 0:
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, later.min() - span / 2), min(high, later.max() + span / 2))
