"""`train`: one run of one method."""

from concurrent.futures import Executor

from tdlab.core.driver import Driver
from tdlab.core.random import checked_seed
from tdlab.core.stopping import StopRule
from tdlab.envs.base import Environment
from tdlab.envs.horizon import EndValues
from tdlab.envs.sources import Source
from tdlab.errors import NoFiniteAnswerError
from tdlab.evaluation.playing import WARM_UP, playing_loop, rolled_out
from tdlab.methods.catalogue import MethodLike
from tdlab.saving.checkpoints import attach
from tdlab.training.gathering import with_copies
from tdlab.training.pacing import paced
from tdlab.training.plan import plan_run, problem
from tdlab.training.run import Callback, Run
from tdlab.training.session import Session
from tdlab.training.workers import Workers
from tdlab.util.types import FilePath


def train(
    env: Source,
    method: MethodLike | None = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    gamma: float | None = None,
    average: bool = False,
    horizon: int | None = None,
    end_values: EndValues = None,
    starts: str | None = None,
    time_limit: int | None = None,
    stop: StopRule | None = None,
    seed: int | None = None,
    save: FilePath | None = None,
    callback: Callback | None = None,
    every: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    copies: int | None = None,
    compiled: bool = True,
) -> Run:
    """Learn from sampled steps, until the budget is used or `stop` is satisfied.

    The budget is the first reached of `episodes`, `steps` and `seconds` of learning.
    What is left out is chosen from the problem's size and kind, and printed with the run.
    `starts="random"` and `time_limit` change training only. With `save`, the run is written
    there every ten seconds and at the end. `callback(run)` follows `every` so many steps (1,000),
    and stops the run by returning true. `compiled=False` runs plain Python, for a debugger.

    With a `horizon`, and any `end_values` as in `solve`, the policy depends on the step.

    With `workers`, an `executor` or a Dask `scheduler`, a live environment's steps are taken side
    by side on `copies` of it (8). The result depends on the seed and on `copies` alone.
    """
    seed, spread = checked_seed(seed), Workers(workers, executor, scheduler)
    plan = plan_run(
        problem(env, gamma, average, horizon, end_values),
        method,
        episodes=episodes,
        steps=steps,
        seconds=seconds,
        average=average,
        starts=starts,
        time_limit=time_limit,
        stop=stop,
        compiled=compiled,
    )
    plan = paced(with_copies(plan, copies, spread), seed, spread)
    run = Session(plan, seed, None, save, callback, every).learn(plan.loop(seed), spread)
    if run.settings["average"] and plan.env.timed and not (plan.env.live or run.interrupted):
        _require_time_to_pass(plan.env, run)
    return run


def _require_time_to_pass(env: Environment, run: Run) -> None:
    """A free cycle that takes no time ties with the best action, but has no average."""
    loop = playing_loop(env, run.to_play(), 1, run.seed, warm_up=WARM_UP, compiled=False)
    try:
        with Driver(loop, False) as driver:
            driver.finish()
        rolled_out(env, driver, None)
    except NoFiniteAnswerError as error:
        attach(error, "run", run)
        raise
