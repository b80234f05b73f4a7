"""`trace`: a run, with every step recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tdlab.core.costs import objective
from tdlab.core.driver import Pause
from tdlab.core.loop import NEVER
from tdlab.core.random import checked_seed
from tdlab.envs.horizon import EndValues
from tdlab.envs.sources import Source
from tdlab.errors import TdlabError
from tdlab.methods.catalogue import MethodLike
from tdlab.training.plan import plan_run, problem
from tdlab.training.run import Run
from tdlab.training.session import Session
from tdlab.training.updates import Update
from tdlab.training.watching import Watcher
from tdlab.training.workers import Workers
from tdlab.util.display import TableDisplay
from tdlab.util.layout import counted
from tdlab.util.types import Array, FilePath

if TYPE_CHECKING:
    import pandas as pd

# A trace holds at most so many steps, reads and writes in all: about 300 MB.
MOST_RECORDS = 1_000_000
DEFAULT_STEPS, PRINTED_STEPS, NOTEBOOK_STEPS = 100, 20, 2000
COLUMNS = "step episode state action explored reward next_state terminated truncated duration"
COLUMNS += " old target error new"


@dataclass(repr=False)
class Trace(TableDisplay):
    """A list of `Update`s. Their writes lead from the tables in `start` to those of `run`."""

    updates: list[Update]
    start: dict[str, Array]
    run: Run

    def __len__(self) -> int:
        return len(self.updates)

    def __iter__(self) -> Iterator[Update]:
        return iter(self.updates)

    def __getitem__(self, index: int) -> Update:
        return self.updates[index]

    @property
    def title(self) -> str:
        """What was run."""
        run, method = self.run, self.run.settings["method"]
        goal = objective(run.settings["average"], run.gamma, run.minimise)
        return f"{method} on {run.settings['env']}, {goal}, seed {run.seed}"

    def text(self, most: int | None = None) -> str:
        """Return every step as text, or the first `most`."""
        shown = self.updates[:most]
        left = len(self) - len(shown)
        note = [f"and {counted(left, 'more step')}: see text(), to_frame() or save()"] * bool(left)
        return "\n".join([self.title, *map(repr, shown), *note])

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each step, with its main write. `td.fit` takes it as a log."""
        import pandas as pd

        names = [
            name for name in COLUMNS.split() if name != "duration" or self.run.settings["timed"]
        ]
        frame = pd.DataFrame([[getattr(u, name) for name in names] for u in self], columns=names)
        return frame.rename(columns={"reward": "cost"}) if self.run.minimise else frame

    def to_dict(self) -> dict[str, object]:
        """Return what `--json` prints."""
        return self.run.to_dict() | {"updates": self.to_frame().to_dict("records")}

    def save(self, path: FilePath) -> None:
        """Write one HTML file that steps through it, and works offline."""
        from tdlab.views.player import save_page, trace_page

        save_page(trace_page(self), path)

    def __repr__(self) -> str:
        return self.text(PRINTED_STEPS)

    def _repr_html_(self) -> str:
        from tdlab.views.player import framed, trace_page

        return framed(trace_page(replace(self, updates=self.updates[:NOTEBOOK_STEPS])))


class Tracer(Watcher):
    """Keeps every update."""

    updates: list[Update]
    records = 0

    def advance(self, steps: int = NEVER) -> Pause:
        if self.records > MOST_RECORDS:
            raise TdlabError(
                f"A trace holds {MOST_RECORDS:,} steps, reads and writes, and this one was full "
                f"after {len(self.updates):,} steps. Ask for fewer steps."
            )
        pause = super().advance()
        self.updates.append(self.update)
        self.records += 1 + len(self.update.reads) + len(self.update.writes)
        return pause


def trace(
    env: Source,
    method: MethodLike | None = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    gamma: float | None = None,
    average: bool = False,
    horizon: int | None = None,
    end_values: EndValues = None,
    starts: str | None = None,
    time_limit: int | None = None,
    seed: int | None = None,
) -> Trace:
    """Learn as `train` does, by default for 100 steps, and record every step.

    It runs as plain Python. An error carries the steps before it as `.trace`.
    """
    seed = checked_seed(seed)
    plan = plan_run(
        problem(env, gamma, average, horizon, end_values),
        method,
        episodes=episodes,
        steps=DEFAULT_STEPS if episodes is None and steps is None else steps,
        average=average,
        starts=starts,
        time_limit=time_limit,
        compiled=False,
    )
    made, loop, session = plan.env, plan.loop(seed), Session(plan, seed)
    tracer = Tracer(loop, made.encoder(loop.world), made.actions, made.minimise, made.grid)
    start, tracer.updates = tracer.current_tables(), []
    try:
        return Trace(tracer.updates, start, session.learn(loop, Workers(), tracer))
    except Exception as error:
        vars(error)["trace"] = Trace(tracer.updates, start, session.so_far())
        raise
