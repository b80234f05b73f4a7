"""Commands with an empty compile cache, and again with a full one. Each is a new process."""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from common import header, in_new_process, row

RULE = """
import tdlab as td
class Mine(td.ControlMethod):
    def learn(self, s, a, r, s2, terminated):
        target = r if terminated else r + self.gamma * self.q.max(s2)
        self.q[s, a] += {share} * self.alpha * (target - self.q[s, a])
"""
CLIFF = "train cliff --method sarsa --seed 0"
TURNS = 5


def timed(line, cache):
    return in_new_process("-m", "tdlab", *line.split(), NUMBA_CACHE_DIR=cache)[0]


def small_job(cache):
    first = timed(f"{CLIFF} --episodes 500", cache)
    timed(f"{CLIFF} --steps 1e6", cache)  # Only a larger job fills the cache.
    return first, timed(f"{CLIFF} --episodes 500", cache)


def twice(line):
    return lambda cache: (timed(line, cache), timed(line, cache))


def one_more_method(cache):
    timed(f"{CLIFF} --steps 1e6", cache)
    return twice("train cliff --method expected-sarsa --steps 1e6 --seed 0")(cache)


def edited_rule(cache):
    path = Path(cache, "rule.py")
    line = f"train cliff --method {path}:Mine --episodes 500 --seed 0"
    path.write_text(RULE.format(share=1))
    timed(line, cache)
    path.write_text(RULE.format(share=0.5))
    return twice(line)(cache)


def measure(name, job, turns=TURNS):
    times = []
    for _ in range(turns):
        with tempfile.TemporaryDirectory() as cache:
            times.append(job(cache))
    row(name, *(f"{statistics.median(each):.2f} s" for each in zip(*times, strict=True)))


def commands():
    measure("`tdlab train cliff --method sarsa --episodes 500`", small_job)
    measure("`tdlab train Taxi-v4`", twice("train Taxi-v4 --seed 0"))
    measure("One more method, for a million steps", one_more_method)
    measure("A rule of your own, after an edit", edited_rule)
    for line in (
        "solve Taxi-v4",
        "compare cliff -m sarsa -m q-learning --episodes 500 --runs 1000",
    ):
        measure(f"`tdlab {line}`", twice(line), 3)


def one_core():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    measure("`tdlab train Taxi-v4`, one core", twice("train Taxi-v4 --seed 0"), 3)
    with tempfile.TemporaryDirectory() as out:
        measure("`tdlab reproduce --all`, one core", twice(f"reproduce --all --out {out}"), 1)


if __name__ == "__main__":
    header("Job", "First use", "Later")
    for section in sys.argv[1:] or ["commands", "one_core"]:
        globals()[section]()
