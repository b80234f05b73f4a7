"""`train`: one run of one method."""

from typing import Any

from tdlab.core.random import checked_seed
from tdlab.core.stopping import StopRule
from tdlab.envs.sources import make
from tdlab.errors import TdlabError
from tdlab.saving.archive import earlier_header
from tdlab.training.plan import plan_run
from tdlab.training.run import Run, learn
from tdlab.util.types import FilePath


def train(
    env: Any,
    method: Any = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    gamma: float | None = None,
    starts: str | None = None,
    time_limit: int | None = None,
    stop: StopRule | None = None,
    seed: int | None = None,
    save: FilePath | None = None,
    compiled: bool = True,
) -> Run:
    """Learn from sampled steps, until the budget is used or `stop` is satisfied.

    What is left out is chosen from the problem's size and kind, and printed with the run.
    `starts="random"` and `time_limit` change training only. With `save`, the run is written
    there every ten seconds and at the end. `compiled=False` runs plain Python, for a debugger.
    """
    if save is not None and (earlier_header(save) or {}).get("unfinished"):
        raise TdlabError(
            f"{save} holds unfinished work. Go on with it (td.load(path).resume(save=path), or "
            "--resume), or delete it."
        )
    seed = checked_seed(seed)
    plan = plan_run(
        make(env, gamma=gamma),
        method,
        episodes=episodes,
        steps=steps,
        starts=starts,
        time_limit=time_limit,
        stop=stop,
        compiled=compiled,
    )
    return learn(plan, plan.loop(seed), seed, 0.0, save)
