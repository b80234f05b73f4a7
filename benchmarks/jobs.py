"""Whole jobs, each in a new process: time and peak memory, start-up included."""

import sys
import tempfile
from pathlib import Path

from common import header, in_new_process, row

PLAIN_CLIFF = """
import random
q = [[0.0] * 4 for _ in range(48)]
for _ in range(500):
    s = 0
    while not 0 < s < 12:
        a = random.randrange(4) if random.random() < 0.1 else q[s].index(max(q[s]))
        dx, dy = [(0, 1), (0, -1), (1, 0), (-1, 0)][a]
        s2 = min(max(s % 12 + dx, 0), 11) + 12 * min(max(s // 12 + dy, 0), 3)
        q[s][a] += 0.5 * ((-100 if 0 < s2 < 11 else -1) + max(q[s2]) - q[s][a])
        s = s2
"""
PRELUDE = """
import time, timeit, tdlab as td
q = td.QLearning(alpha=0.1, epsilon=0.1)
def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
"""
STUDY_PARTS = """
from tdlab.evaluation.exact import ExactEvaluator
worth, grading = ExactEvaluator.worth, []
def watched(*arguments):
    started = time.perf_counter()
    result = worth(*arguments)
    grading.append(time.perf_counter() - started)
    return result
td.compare("cliff", q, runs=8, episodes=100).summary()
ExactEvaluator.worth = watched
study = td.compare("cliff", q, runs=100_000, episodes=100, seed=0, workers=1)
statistics = timed(lambda: (study.summary(), study.curves(), study.to_frame()))
print(f"learning {study.seconds - sum(grading):.2f} s, grading {sum(grading):.2f} s, statistics {statistics:.2f} s")
"""
TWO_CORES = """
def study(workers):
    return min(timed(lambda: td.compare("Taxi-v4", q, runs=1000, steps=200_000, workers=workers)) for _ in range(3))
one, two = study(1), study(2)
print(f"{one:.2f} s on one core, {two:.2f} s on two: {one / two:.2f}x")
"""
LARGE = """
env = td.gridworld(1000, 1000, goals=[(999, 999)], slip=0.2, gamma=0.99)
run = td.train(env, q, steps=10**7)
work = {"plot": lambda: run.plot(folder + "/a.png"), "save": lambda: run.save(folder + "/a.tdlab"),
        "load": lambda: td.load(folder + "/a.tdlab"), "CSV": lambda: run.to_csv(folder + "/a.csv")}
print(", ".join(f"{name} {timed(each):.1f} s" for name, each in work.items()))
"""
WRITE_LOG = """
import duckdb
duckdb.sql('''COPY (SELECT i // 50 AS episode, 's' || hash(i) % 1000 AS state, 'a' || hash(i, 1) % 5 AS action,
    round(hash(i, 1) % 5 / 10 + hash(i, 2) % 1000 / 1000, 3) AS reward, 's' || hash(i + 1) % 1000 AS next_state,
    i % 50 = 49 AS terminated FROM range({rows}) AS t(i)) TO '{path}' ''')
"""
WRITE_TABLE = """
import duckdb
duckdb.sql('''COPY (SELECT 's' || i // 16 AS state, 'a' || i // 4 % 4 AS action, 's' || hash(i) % 100000 AS next_state,
    0.25 AS probability, hash(i, 1) % 100 AS reward FROM range(1600000) AS t(i)) TO '{path}' ''')
"""


def job(name, *arguments, warm=True, shows=False, **variables):
    if warm:
        in_new_process(*arguments, **variables)
    taken, megabytes, printed = in_new_process(*arguments, **variables)
    row(name, f"{taken:.2f} s", f"{megabytes:.0f} MB", printed if shows else "")


def command(line, *more, name=None, **options):
    job(name or f"`tdlab {line}`", "-m", "tdlab", *line.split(), *more, **options)


def script(name, code, **options):
    job(name, "-c", PRELUDE + code, shows=True, **options)


def small(folder):
    command("--help")
    job("500 cliff episodes in plain Python, ungraded", "-c", PLAIN_CLIFF)
    calls = "min(timeit.repeat(lambda: td.train(cliff, steps=1), number=200, repeat=5)) / 200"
    script(
        "A warm `td.train` of one step",
        f"cliff = 'cliff'; print(f'{{1000 * {calls}:.2f}} ms a call')",
    )


def large(folder):
    command("train Taxi-v4 -m q-learning --steps 1e9", warm=False)
    script("100,000 runs of 100 cliff episodes, one core", STUDY_PARTS, warm=False)
    script("1,000 Taxi runs of 200,000 steps", TWO_CORES, warm=False)
    script("A run on a million states", f"folder = {folder!r}\n{LARGE}", warm=False)
    command(
        "tune windy --method actor-critic --episodes 10000 --starts random --time-limit 100",
        warm=False,
    )


def files(folder):
    for rows, suffix in ((10**6, "csv"), (10**7, "csv"), (10**7, "parquet")):
        path = Path(folder, f"log.{suffix}")
        in_new_process("-c", WRITE_LOG.format(rows=rows, path=path))
        command("fit", path, name=f"`tdlab fit` on {rows:,} rows of {suffix}", warm=rows < 10**7)
    in_new_process("-c", WRITE_TABLE.format(path=(path := Path(folder, "table.csv"))))
    command("solve", path, name="`tdlab solve` on a table of 1,600,000 rows")


if __name__ == "__main__":
    header("Job", "Time", "Peak memory", "Notes")
    with tempfile.TemporaryDirectory() as scratch:
        for section in sys.argv[1:] or ["small", "large", "files"]:
            globals()[section](scratch)
