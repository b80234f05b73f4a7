"""Spreading a study's jobs over threads, processes or a cluster."""

import contextlib
import functools
import signal
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait

from tdlab.errors import TdlabError
from tdlab.studies.parcels import NotTheSameProblem, Parcel, identity_for_copies
from tdlab.studies.trials import Outcome, Trial
from tdlab.util.checks import whole
from tdlab.util.types import Array

Job = tuple[Trial, Array]


def worker_count(workers: int | None) -> int:
    import loky

    return loky.cpu_count() if workers is None else whole("workers", workers, 1, 100_000)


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
) -> Generator[tuple[int, Outcome], None, None]:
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
            identity, trials = (
                identity_for_copies(plan.env),
                {id(trial): trial for trial, _ in jobs},
            )
            parcels = {key: Parcel(trial, identity) for key, trial in trials.items()}
            calls = [functools.partial(parcels[id(trial)].run, seeds) for trial, seeds in jobs]
        else:
            calls = [functools.partial(trial.run, seeds, cancel) for trial, seeds in jobs]
        if executor is None and (workers == 1 or len(jobs) == 1):
            yield from ((number, call()) for number, call in enumerate(calls))
            return
        if is_our_pool := executor is None:
            executor = stack.enter_context(
                _processes(workers) if travels else ThreadPoolExecutor(workers)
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
            for future in pending:
                future.cancel()


@contextlib.contextmanager
def _processes(workers: int) -> Iterator[Executor]:
    """Loky's workers start clean without importing the user's script, so it needs no guard."""
    import loky

    pool = loky.get_reusable_executor(workers, timeout=30, initializer=_leave_ctrl_c_to_the_parent)
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, kill_workers=True)
        raise


def _leave_ctrl_c_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
