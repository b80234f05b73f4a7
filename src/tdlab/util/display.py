"""What results share: a notebook display, and exports."""

import html
from typing import TYPE_CHECKING

from tdlab.util.output import write_csv
from tdlab.util.types import FilePath

if TYPE_CHECKING:
    import pandas as pd


class Display:
    """Shows its text in a notebook, with the columns lined up and users' labels left as text."""

    def _repr_html_(self) -> str:
        style = "font-family:monospace;white-space:pre;line-height:1.35;overflow-x:auto"
        return f'<pre style="{style}">{html.escape(repr(self))}</pre>'


class TableDisplay(Display):
    def to_frame(self) -> "pd.DataFrame":
        raise NotImplementedError

    def to_csv(self, path: FilePath) -> None:
        """Write `to_frame()`. A label that a spreadsheet would run gets a leading apostrophe."""
        write_csv(self.to_frame(), path)
