"""Timing, and printing results as Markdown tables."""

import os
import statistics
import subprocess
import sys
import time


def use_one_core():
    """Call before importing NumPy or JAX, so that their thread pools stay on it too."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def seconds(work, repeats=3):
    """Return the median time, after one run that is not counted and does any compiling."""
    work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def in_new_process(*arguments, **variables):
    """Run Python. Return its wall time, its peak memory in MB, and what it printed."""
    started = time.perf_counter()
    command = [sys.executable, *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | variables
    ) as child:
        printed = child.stdout.read().strip()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, printed
    return time.perf_counter() - started, usage.ru_maxrss / 1024, printed


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def rate(steps_per_second):
    if steps_per_second >= 1e6:
        return f"{steps_per_second / 1e6:.3g} M"
    return f"{steps_per_second / 1e3:.0f} k"
