"""The default learner: the steps that it needs, what it says of itself, and what it costs."""

import statistics
import sys
import time

import numpy as np
from common import header, row
from problems import random_sparse
from tasks import TUNED_ON, Judge, lost_sales, unseen

import tdlab as td
from tdlab.jit import patience
from tdlab.training.review import outlook

LADDER = [int(m * 10**e) for e in range(2, 7) for m in (1, 1.5, 2, 3, 5, 7)]
# The constants were chosen on seeds below this.
SEEDS = range(1000, 1011)
LEAST_COST = {1: 4.04, 2: 4.40, 3: 4.60, 4: 4.73}


def along(env, budgets, seed, method=None):
    """Yield one run at each of some budgets."""
    run = td.train(env, method, steps=budgets[0], seed=seed)
    yield run
    for steps in budgets[1:]:
        yield (run := run.resume(steps=steps - run.steps))


def steps_needed(judge, seeds, most):
    """Return the step of the ladder from which the median seed stays within 1%."""
    budgets = [steps for steps in LADDER if steps <= most]
    gaps = [[judge.gap(run) for run in along(judge.env, budgets, seed)] for seed in seeds]
    missed = np.flatnonzero(np.median(gaps, axis=0) > 0.01)
    return [*budgets, np.inf][missed[-1] + 1] if len(missed) else budgets[0]


def steps():
    header("Task", "Steps to stay within 1%")
    for name, make in TUNED_ON.items():
        row(name, f"{steps_needed(Judge(make()), SEEDS, 10**6):,}")


def other_problems():
    header("Steps", "Within 1%: the default", "Within 1%: `QLearning()`")
    judges = [Judge(unseen(k)) for k in range(40)]
    for budget in (3000, 30_000, 300_000):
        gaps = [
            [judge.gap(td.train(judge.env, method, steps=budget, seed=1)) for judge in judges]
            for method in (None, td.QLearning())
        ]
        row(f"{budget:,}", *(f"{sum(gap <= 0.01 for gap in each)} of 40" for each in gaps))


def knowing():
    """The grade's `gap` and `settled` come from the counts alone, and the truth from the model."""
    header("Task", "Runs", "With a gap", "Covered", "Settled", "Of those, over 3% off")
    groups = {name: [(make(), seed) for seed in SEEDS[:6]] for name, make in TUNED_ON.items()}
    groups["Other problems"] = [(unseen(k), k) for k in range(40)]
    for name, jobs in groups.items():
        counts = np.zeros(5, int)
        for env, seed in jobs:
            judge = Judge(env)
            for run in along(env, [1000, 3000, 10_000, 30_000, 100_000, 300_000, 10**6], seed):
                said, gap = outlook(run.plan, run.snapshot), judge.gap(run)
                covered = bool(said.gap) and gap <= said.gap[1] / judge.scale + 1e-7
                settled = bool(said.settled)
                counts += 1, bool(said.gap), covered, settled, settled and gap > 0.03
        row(name, *counts)


def no_budget():
    header("Task", "Settled", "Steps", "Worst gap", "CPU time", "`QLearning()`: worst gap", "Time")
    for name, make in TUNED_ON.items():
        judge, cells = Judge(make()), []
        for method in (None, td.QLearning()):
            td.train(judge.env, method, steps=2000)
            started = time.process_time()
            runs = [td.train(judge.env, method, seed=seed) for seed in SEEDS[:5]]
            taken = (time.process_time() - started) / 5
            if method is None:
                cells += [f"{sum(run.stopped_early for run in runs)} of 5"]
                cells += [f"{statistics.median(run.steps for run in runs):,}"]
            cells += [f"{abs(max(map(judge.gap, runs))):.2%}", f"{taken:.2f} s"]
        row(name, *cells)


def inventory():
    header("Lead time", "Cost a step", "Least", "Steps", "CPU time", "Settled")
    for lead_time, least in LEAST_COST.items():
        env, figures = lost_sales(lead_time), []
        td.train(env, average=True, steps=2000)
        for seed in SEEDS[: 3 if lead_time == 4 else 5]:
            started = time.process_time()
            run = td.train(env, average=True, seed=seed)
            taken = time.process_time() - started
            figures.append((-run.grade(episodes=4000).value, run.steps, taken, run.stopped_early))
        cost, steps, taken, _ = np.median(figures, axis=0)
        settled = f"{sum(each[3] for each in figures)} of {len(figures)}"
        row(lead_time, f"{cost:.3f}", least, f"{steps:,.0f}", f"{taken:.1f} s", settled)


def door_key():
    import minigrid  # noqa: F401

    env = td.make("MiniGrid-DoorKey-5x5-v0")
    scores = [td.train(env, steps=200_000, seed=seed).grade(100).score for seed in SEEDS[:10]]
    print(f"\nDoorKey-5x5 after 200,000 steps: {np.sort(scores).round(2)}")


def cost():
    def random_task(n_states):
        return td.MDP.from_arrays(*random_sparse(n_states, 4, 3)[:2], time_limit=500)

    def cpu(env, method, **budget):
        td.train(env, method, steps=2000)
        started = time.process_time()
        run = td.train(env, method, seed=0, **budget)
        return time.process_time() - started, run

    header("Live task", "Steps", "Microseconds a step more than `QLearning()`")
    tasks = {name: TUNED_ON[name]() for name in ("Stock", "Rainy taxi", "Decoy maze")}
    for name, task in (tasks | {"Random, 10,000 pairs": random_task(2500)}).items():
        env = td.make(task.to_gymnasium(), live=True)
        for budget in (10_000, 100_000):
            more = cpu(env, None, steps=budget)[0] - cpu(env, td.QLearning(), steps=budget)[0]
            row(name, f"{budget:,}", f"{1e6 * more / budget:.1f}")
    header("Pairs", "Steps", "CPU time", "Gap", "`QLearning()`: time", "Gap")
    for n_states in (250, 2500, 25_000):
        judge = Judge(random_task(n_states))
        (taken, run), (classic_taken, classic) = (cpu(judge.env, m) for m in (None, td.QLearning()))
        ours = f"{run.steps:,}", f"{taken:.2f} s", f"{judge.gap(run):.2%}"
        row(f"{4 * n_states:,}", *ours, f"{classic_taken:.2f} s", f"{judge.gap(classic):.2%}")


if __name__ == "__main__":
    patience.enabled = False  # A short run must compile the code for the longer ones.
    parts = steps, other_problems, knowing, no_budget, inventory, door_key, cost
    for part in parts:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
