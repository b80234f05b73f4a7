"""Spreading a study's jobs over threads, processes or a cluster."""

import contextlib
import functools
import os
import pickle
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from typing import Any

import cloudpickle

from tdlab.errors import TdlabError
from tdlab.studies.trials import Results, Trial
from tdlab.util.checks import whole
from tdlab.util.types import Array

Job = tuple[Trial, Array]
Outcome = tuple[Results, dict[int, str]]


def worker_count(workers: int | None) -> int:
    if workers is not None:
        return whole("workers", workers, 1, 100_000)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """Connect to a Dask scheduler. Yield its executor and its number of threads."""
    try:
        from distributed import Client
    except ImportError:
        raise TdlabError(
            'A scheduler needs Dask. In tdlab\'s folder: pip install ".[dask]"'
        ) from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TdlabError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))


def completed(
    jobs: Sequence[Job], workers: int, executor: Executor | None
) -> Iterator[tuple[int, Outcome]]:
    """Yield each job's number and outcome as it finishes. Closing this cancels the rest."""
    if executor is not None and not hasattr(executor, "submit"):
        raise TdlabError(f"executor must be a concurrent.futures.Executor, not {executor!r}.")
    if not jobs:
        return
    plan = jobs[0][0].plan
    cancel = threading.Event()
    with contextlib.ExitStack() as stack:
        # Python code needs processes to run side by side, and each live run its own environment.
        travels = executor is not None or plan.env.live or (workers > 1 and not plan.compiled)
        if travels:
            packed = {id(trial): _packed(trial) for trial, _ in _distinct(jobs)}
            calls = [
                functools.partial(run_packed, packed[id(trial)], seeds) for trial, seeds in jobs
            ]
        else:
            calls = [functools.partial(trial.run, seeds, cancel) for trial, seeds in jobs]
        if executor is None and (workers == 1 or len(jobs) == 1):
            yield from ((number, call()) for number, call in enumerate(calls))
            return
        if executor is None:
            executor = stack.enter_context(
                _processes(workers) if travels else ThreadPoolExecutor(workers)
            )
        pending = {executor.submit(call): number for number, call in enumerate(calls)}
        try:
            while pending:
                for future in wait(pending, timeout=0.2, return_when=FIRST_COMPLETED).done:
                    yield pending.pop(future), future.result()
        finally:
            cancel.set()
            for future in pending:
                future.cancel()


def run_packed(packed: bytes, seeds: Array) -> Outcome:
    """The bytes come from `completed` in the user's own program, never from a file."""
    trial = _unpacked(packed)
    if not trial.plan.env.live:
        return trial.run(seeds)
    results = trial.blank(len(seeds))
    messages: dict[int, str] = {}
    for i in range(len(seeds)):  # A wrapper may keep state, which must not pass between runs.
        row, message = pickle.loads(packed).run(seeds[i : i + 1])
        for name, column in row.items():
            results[name][i] = column[0]
        if message:
            messages[i] = message[0]
    return results, messages


_unpacked = functools.lru_cache(maxsize=4)(pickle.loads)


def _distinct(jobs: Sequence[Job]) -> list[Job]:
    return list({id(job[0]): job for job in jobs}.values())


def _packed(trial: Trial) -> bytes:
    try:
        return cloudpickle.dumps(trial)
    except (TypeError, pickle.PicklingError) as error:
        raise TdlabError(
            f"Each run needs its own copy of the environment, and this one cannot be copied "
            f"({error}). Pass a function that makes it."
        ) from None


@contextlib.contextmanager
def _processes(workers: int) -> Iterator[Any]:
    """Loky's workers start clean without importing the user's script, so it needs no guard."""
    import loky

    pool = loky.get_reusable_executor(workers, timeout=30)
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, kill_workers=True)
        raise
