"""One HTML page that plays a trace or an animation, and loads nothing."""

import html
import re
from string import Template
from typing import TYPE_CHECKING

import numpy as np

from tdlab.jit.parts import lengthened
from tdlab.util.output import replacing, strict_json
from tdlab.util.types import FilePath
from tdlab.views import scenes

if TYPE_CHECKING:
    from tdlab.training.tracing import Trace


def page(title: str, **data: object) -> str:
    """`web/player.js` describes the data."""
    player = re.sub(r"(?m)^import .*", "", scenes.web_file("player.js"))
    return Template(scenes.web_file("player.html")).substitute(
        title=html.escape(title),
        style=scenes.web_file("scene.css"),
        script=scenes.web_file("scene.js") + player,
        data=strict_json(data).replace("<", "\\u003c"),  # So that no label can end the script.
    )


def save_page(text: str, path: FilePath) -> None:
    with replacing(path, [".html"]) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def framed(text: str) -> str:
    """Return a page for a notebook. In a frame, its styles and keys stay its own."""
    look = 'sandbox="allow-scripts" title="tdlab" style="width:100%;height:600px;border:0"'
    return f'<iframe {look} srcdoc="{html.escape(text)}"></iframe>'


def trace_page(trace: "Trace") -> str:
    """With features there is no table of states, and the page has only the equations."""
    run, start, drawn = trace.run, None, [n for n in trace.start if not n.endswith("weights")]
    if states := run.states:
        tables = {name: lengthened(trace.start[name], len(states), np.nan) for name in drawn}
        layout = scenes.layout(states, run.actions.names, run.env.grid if run.env else None)
        start = scenes.scene(layout, **tables, visits=np.zeros(len(states)), minimise=run.minimise)
    first = {"agent": trace[0].s} if trace else {}
    steps: list[object] = [{"text": "Before the first step.", "marks": first}]
    for update in trace:
        reads = [read[1:3] for read in update.sources]
        writes = [write[1:3] for write in update.writes if not write.indirect]
        changes = [(*write[:3], write.new) for write in update.writes if write.table in drawn]
        marks = {"agent": update.s2, "reads": reads, "writes": writes}
        steps.append({"text": repr(update), "left": update.s, "changes": changes, "marks": marks})
    part = f": the first {len(trace):,} of {run.steps:,} steps" * (len(trace) < run.steps)
    return page(trace.title + part, start=start, steps=steps, signs=run.tables.signs, speed=2)
