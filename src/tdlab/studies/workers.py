"""Spreading a study's jobs over threads, processes or a cluster."""

import contextlib
import functools
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait

from tdlab.studies.trials import Outcome, Trial
from tdlab.training.parcels import NotTheSameProblem, Parcel, identity_for_copies
from tdlab.training.workers import processes
from tdlab.util.types import Array

Job = tuple[Trial, Array]


def completed(
    jobs: Sequence[Job], workers: int, executor: Executor | None
) -> Generator[tuple[int, Outcome], None, None]:
    """Yield each job's number and outcome as it finishes. Closing this cancels the rest."""
    if not jobs:
        return
    plan = jobs[0][0].plan
    cancel = threading.Event()
    with contextlib.ExitStack() as stack:
        # Python code needs processes to run side by side, and each live run its own environment.
        travels = executor is not None or plan.env.live or (workers > 1 and not plan.compiled)
        if travels:
            identity = identity_for_copies(plan.env)
            trials = {id(trial): trial for trial, _ in jobs}
            parcels = {key: Parcel(trial, identity) for key, trial in trials.items()}
            calls = [functools.partial(_run_copy, parcels[id(t)], seeds) for t, seeds in jobs]
        else:
            calls = [functools.partial(trial.run, seeds, cancel) for trial, seeds in jobs]
        if executor is None and (workers == 1 or len(jobs) == 1):
            yield from ((number, call()) for number, call in enumerate(calls))
            return
        if is_our_pool := executor is None:
            executor = stack.enter_context(
                processes(workers) if travels else ThreadPoolExecutor(workers)
            )
        assert executor is not None
        pending = {executor.submit(call): number for number, call in enumerate(calls)}
        try:
            while pending:
                for future in wait(pending, timeout=0.2, return_when=FIRST_COMPLETED).done:
                    number = pending.pop(future)
                    # A worker imports the user's modules afresh, and so misses changes to them.
                    is_stale = is_our_pool and isinstance(future.exception(), NotTheSameProblem)
                    yield number, calls[number]() if is_stale else future.result()
        finally:
            cancel.set()
            for future in () if is_our_pool and travels else pending:
                future.cancel()


def _run_copy(parcel: Parcel[Trial], seeds: Array) -> Outcome:
    trial = parcel.verified_copy()
    if not trial.plan.env.live:
        return trial.run(seeds)
    results, messages = trial.blank(len(seeds)), {}
    for i in range(len(seeds)):  # A wrapper may keep state, which must not pass between runs.
        row, message = parcel.copy().run(seeds[i : i + 1])
        for name, column in row.items():
            results[name][i] = column[0]
        if message:
            messages[i] = message[0]
    return results, messages
