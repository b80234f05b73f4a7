"""`compare`: many seeds of several methods."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from tdlab.core.driver import LANES, Batch
from tdlab.core.random import checked_seed, seeds_for_runs
from tdlab.core.stopping import StopRule
from tdlab.envs.sources import make
from tdlab.errors import TdlabError
from tdlab.jit import fingerprint
from tdlab.methods.catalogue import as_method
from tdlab.saving import archive
from tdlab.saving import runs as saving
from tdlab.saving.studies import read_study
from tdlab.studies import workers as pool
from tdlab.studies.study import Arm, Study
from tdlab.studies.trials import PENDING, Trial
from tdlab.training.plan import plan_run
from tdlab.util import progress
from tdlab.util.checks import whole
from tdlab.util.types import Array, FilePath

MAX_RUNS = 10_000_000
MAX_CURVE_CELLS, DEFAULT_CURVE_CELLS = 500_000_000, 10_000_000
# With no budget given, a study's runs get this share of what `train` would use.
DEFAULT_SHARE = 0.01
STEPS_PER_TASK, ASSUMED_EPISODE = 20_000_000, 50


def compare(
    env: Any,
    methods: Any,
    *,
    runs: int = 100,
    episodes: int | None = None,
    steps: int | None = None,
    gamma: float | None = None,
    starts: str | None = None,
    time_limit: int | None = None,
    stop: StopRule | None = None,
    seed: int | None = None,
    points: int | None = None,
    roll_outs: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    save: FilePath | None = None,
    compiled: bool = True,
) -> Study:
    """Train and grade each method on the same `runs` seeds.

    `methods` is a list, or a dict whose keys label them. Curves have at most `points` points.
    Without a model, each final policy is graded over `roll_outs` episodes (by default 20, and
    fewer beyond 100 runs). The work goes to all
    cores, to any `executor`, or to the Dask `scheduler` at an address; the results are the same.
    With `save`, it is written there as it goes, and the same call picks up where it stopped.
    """
    earlier = None if save is None else archive.earlier_header(save)
    if seed is None and earlier and earlier.get("unfinished"):
        seed = earlier.get("seed")
    seed, env, labelled = checked_seed(seed), make(env, gamma=gamma), _labelled(methods)
    runs = whole("runs", runs, 1, MAX_RUNS // len(labelled))
    training = {"episodes": episodes, "steps": steps, "starts": starts, "time_limit": time_limit}
    plans = [
        plan_run(env, method, **training, stop=stop, compiled=compiled, share=DEFAULT_SHARE)  # type: ignore[arg-type]
        for method in labelled.values()
    ]
    budget = plans[0].budget
    marks = _marks(budget.episodes, budget.steps, points, runs * len(plans))
    if roll_outs is None:
        roll_outs = min(20, -(-2000 // runs))
    trials = [Trial(plan, marks, whole("roll_outs", roll_outs, 1, 100_000)) for plan in plans]
    with progress.waiting("Solving"):
        arms = {
            label: Arm.planned(trial, runs) for label, trial in zip(labelled, trials, strict=True)
        }
    study = Study(seed, seeds_for_runs(seed, runs), marks, arms)
    if save is not None:
        study.identity = _identity(trials, study)
        if earlier and earlier.get("identity") == study.identity and earlier.get("unfinished"):
            study = read_study(*archive.read_archive(save))
        elif earlier and earlier.get("unfinished"):
            raise TdlabError(f"{save} holds other unfinished work. Repeat its call, or delete it.")
    with (
        pool.cluster(scheduler)
        if scheduler
        else contextlib.nullcontext((executor, workers)) as where
    ):
        _fill(study, trials, pool.worker_count(where[1]), where[0], save)
    return study


def _labelled(methods: Any) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        labelled = {str(label): as_method(method) for label, method in methods.items()}
    else:
        listed = (
            [methods] if isinstance(methods, str) or not hasattr(methods, "__iter__") else methods
        )
        listed = [as_method(method) for method in listed]
        names, labelled = Counter(type(method).__name__ for method in listed), {}
        for method in listed:
            label = type(method).__name__ if names[type(method).__name__] == 1 else repr(method)
            labelled[f"{label} #{len(labelled) + 1}" if label in labelled else label] = method
    if not labelled:
        raise TdlabError("Give at least one method to compare.")
    return labelled


def _marks(episodes: int | None, steps: int | None, points: int | None, runs: int) -> Array:
    total = episodes or steps or 1
    if points is None:
        points = min(1000 if episodes else 100, max(10, DEFAULT_CURVE_CELLS // runs))
    width = -(-total // whole("points", points, 1, min(2**20, MAX_CURVE_CELLS // runs)))
    return np.minimum(np.arange(width, total + width, width), total)


def _identity(trials: Sequence[Trial], study: Study) -> str:
    """A checkpoint is taken up only by the very same study, users' code included."""
    plans = [trial.plan for trial in trials]
    code = [
        fingerprint.of_class(type(p.method))
        for p in plans
        if not fingerprint.is_ours(type(p.method))
    ]
    tables = [
        v.tobytes() for p in plans for v in vars(p.method).values() if isinstance(v, np.ndarray)
    ]
    world = trials[0].loop(0).world
    simulator = fingerprint.of_class(type(world.dynamics)) if hasattr(world, "dynamics") else None
    settings = [(label, arm.settings) for label, arm in study.arms.items()]
    shape = study.seed, len(study.seeds), len(study.marks), trials[0].roll_outs
    return fingerprint.digest(
        saving.identity(plans[0].env), settings, code, tables, simulator, shape
    )


def _fill(
    study: Study,
    trials: Sequence[Trial],
    workers: int,
    executor: Executor | None,
    save: FilePath | None,
) -> None:
    """Do the runs that are still pending."""
    arms, plan = list(study.arms.values()), trials[0].plan
    todo = [np.flatnonzero(arm.results["status"] == PENDING) for arm in arms]
    total = sum(map(len, todo))
    batched = plan.compiled and not plan.env.live
    steps = plan.budget.steps or (plan.budget.episodes or 1) * ASSUMED_EPISODE
    pieces_wanted = 1 if batched and workers == 1 else 8 * workers
    size = min(STEPS_PER_TASK // (steps if batched else 200 * steps), -(-total // pieces_wanted))
    size = max(size // LANES * LANES, LANES if batched and total >= LANES * workers else 1)
    pieces = [
        (m, rows[i : i + size]) for m, rows in enumerate(todo) for i in range(0, len(rows), size)
    ]
    if batched and executor is None:
        for trial in trials:  # Here it can say that it is compiling.
            Batch(trial.prototype(), study.seeds[:1]).kernel()

    tasks = [(trials[m], study.seeds[rows]) for m, rows in pieces]
    started = saved_at = time.perf_counter()
    done, before = 0, study.seconds
    try:
        with (
            progress.bar("Comparing") as report,
            contextlib.closing(pool.completed(tasks, workers, executor)) as outcomes,  # type: ignore[type-var]
        ):
            for number, (results, messages) in outcomes:
                m, rows = pieces[number]
                arms[m].enter(rows, results, messages)
                done += len(rows)
                study.seconds = before + time.perf_counter() - started
                report(done / total)
                if save is not None and time.perf_counter() > saved_at + archive.CHECKPOINT_SECONDS:
                    began = time.perf_counter()
                    study.save(save)
                    saved_at = time.perf_counter() + 10 * (time.perf_counter() - began)
    except KeyboardInterrupt:
        print(f"Interrupted after {done:,} of {total:,} runs, which are kept.", file=sys.stderr)
    finally:
        if save is not None and done:
            study.save(save)
