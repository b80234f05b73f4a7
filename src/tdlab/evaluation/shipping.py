"""What runs, solutions, fits and agents all offer. The `shipping` folder does the work."""

from typing import TYPE_CHECKING

from tdlab.envs.sources import Source
from tdlab.util.display import TableDisplay
from tdlab.util.types import FilePath, Label

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from tdlab.shipping.rules import Rule


class Exportable:
    def export(self, path: FilePath, *, fallback: Label = None) -> None:
        """Write a Python file with `act(observation)`, which needs only the standard library.

        A state never seen goes to `fallback`, an action or a rule from `simplify`, or raises.
        """
        from tdlab.shipping.exporting import export

        export(self, path, fallback)


class Shippable(Exportable, TableDisplay):
    def simplify(
        self, env: "Source | None" = None, *, tolerance: float = 0.01, branches: int = 8
    ) -> "Rule":
        """Return the smallest rule found that loses at most `tolerance` of this policy's value.

        If none of up to `branches` does, it returns the best. The loss is measured on `env`, by
        default the policy's own.
        """
        from tdlab.shipping.simplifying import simplify

        return simplify(self, env, tolerance, branches)

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the policy. Save it to `path`."""
        from tdlab.views.value_plots import plot_policy

        return plot_policy(self, path, ax)

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each state: its label and fields, action, value, visits and margin.

        A state that is terminal or was never visited has no action. With a horizon there is a row
        for each step and state.
        """
        from tdlab.views.frames import policy_frame

        return policy_frame(self)
