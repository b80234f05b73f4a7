"""How often tdlab's 95% intervals cover exact truths, and how often its verdicts are false.

An interval that tdlab prints as unknown claims nothing, so it is counted apart: "Covers" is over
those that are given. The exit status is 1 if a row that gives 100 or more covers under 92%.
Arguments: the number of seeds, and then the names of any tables to run alone.
(This file cannot be called coverage.py: Numba imports a module of that name.)
"""

import contextlib
import sys

from common import header, row, use_one_core

use_one_core()

import numpy as np
import pandas as pd
from scipy.stats import poisson

import tdlab as td

REPEATS = int(sys.argv[1]) if len(sys.argv) > 1 else 500
# A study's truths come from this many runs, whose error is a twentieth of that of 100 runs.
POPULATION = 50_000
short_rows = []


def report(*names, intervals, truth):
    """Print how many intervals have a known end, and how many of those cover the truth."""
    low, high = np.array(intervals, float).reshape(-1, 2).T
    given = np.isfinite(low) | np.isfinite(high)
    truth = np.broadcast_to(truth, low.shape)
    covers = ((low <= truth + 1e-9) & (truth - 1e-9 <= high))[given]
    row(*names, f"{given.mean():.0%}", f"{covers.mean():.1%}" if given.any() else "-")
    if given.sum() >= 100 and covers.mean() < 0.92:
        short_rows.append(names)


def prize(state, action, rng):
    """An episode lasts 10 steps on average, and its last one pays 1 with probability `state`."""
    ends = rng.random() < 0.1
    return state, 1.0 if ends and rng.random() * 100 < state else 0.0, ends


def machine(broken, action, rng):
    """It starts whole, breaks once in 50 steps and takes 10 to mend, so it earns 5/6 a step."""
    flips = rng.random() < (0.1 if broken else 0.02)
    return (1 - broken if flips else broken), 1.0 - broken, False


def rare_loss(state, action, rng):
    """It pays about 1, but nothing one time in 50. A few episodes make it look certain."""
    return state, rng.normal(1, 0.02) * (rng.random() >= 0.02), True


def roll_outs():
    header("Roll-outs of", "Figure", "Episodes", "Given", "Covers")
    for percent in (2, 50, 100):
        env = td.simulator(prize, start=percent, actions=[0], gamma=0.9)
        run, score = td.train(env, episodes=10, seed=0), percent / 100
        value, name = score * 0.1 / (1 - 0.9 * 0.9), f"a prize won {percent}% of the time"
        for episodes in (2, 6, 10, 100):
            grades = [run.grade(episodes, seed) for seed in range(REPEATS)]
            played = [
                td.evaluate(env, run, episodes=episodes, seed=REPEATS + seed)
                for seed in range(REPEATS)
            ]
            report(name, "value", episodes, intervals=[g.interval for g in grades], truth=value)
            scores = [grade.score_interval for grade in grades]
            report(name, "score", episodes, intervals=scores, truth=score)
            report(
                name, "`evaluate`", episodes, intervals=[p.interval for p in played], truth=value
            )
    env = td.simulator(machine, start=0, actions=[0], time_limit=100)
    run = td.train(env, td.DifferentialQLearning(), episodes=10, seed=0)
    for episodes in (10, 100, 1000):
        intervals = [run.grade(episodes, seed).interval for seed in range(REPEATS)]
        report("a machine that breaks", "average", episodes, intervals=intervals, truth=5 / 6)


def sized_roll_outs():
    """With no `episodes`, a live environment's grade takes about as many steps as training did."""
    header("Roll-outs of", "Trained steps", "Episodes", "Given", "Covers")
    live = {"actions": [0], "gamma": 0.9, "compiled": False}
    machines = td.simulator(machine, start=0, **live)
    cases = {
        "a prize won 2% of the time": (td.simulator(prize, start=2, **live), "td0", 0.002 / 0.19),
        "a prize won every time": (td.simulator(prize, start=100, **live), "td0", 0.1 / 0.19),
        "a rare loss": (td.simulator(rare_loss, start=0, **live), "td0", 0.98),
        "a machine, discounted": (machines, "td0", 0.19 / (0.118 * 0.19 - 0.018 * 0.09)),
        "a machine, on average": (machines, "differential-q-learning", 5 / 6),
    }
    for name, (env, method, truth) in cases.items():
        for steps in (2000, 20_000):
            run = td.train(env, method, steps=steps, seed=0)
            grades = [run.grade(seed=seed) for seed in range(REPEATS)]
            episodes = round(np.median([grade.episodes for grade in grades]))
            report(name, steps, episodes, intervals=[g.interval for g in grades], truth=truth)


def queue(load, start, pays_for_work=False):
    """A step is an arrival or a service. It costs 1 for each who waits, or pays 1 if any does."""
    arrival = load / (1 + load)

    def event(waiting, action, rng):
        reward = min(waiting, 1) if pays_for_work else -waiting
        return max(waiting + (1 if rng.random() < arrival else -1), 0), reward, False

    return td.simulator(event, start=start, actions=[0])


def fork(branch, action, rng):
    """In time it settles for good on a branch: one in ten pays 10 a step, and the others 1."""
    if branch == 0 and rng.random() < 0.001:
        branch = 10 if rng.random() < 0.1 else 1
    return branch, branch * rng.exponential(1.0), False


def wheel(hour, action, rng):
    """It pays 16 at every 16th step, and nothing is random."""
    return (hour + 1) % 16, 16.0 * (hour == 0), False


def averages():
    """`evaluate` finds each warm-up itself. With no steady state, it should refuse every time."""
    header("Long-run average of", "Median warm-up", "Refused", "Given", "Covers")
    cases = {
        "a queue at load 0.9, from 500": (queue(0.9, 500), -9),
        "the same, paid for work": (queue(0.9, 500, pays_for_work=True), 0.9),
        "a queue at load 0.9, from empty": (queue(0.9, 0), -9),
        "two recurrent classes": (td.simulator(fork, start=0, actions=[0]), 1.9),
        "a period of 16": (td.simulator(wheel, start=0, actions=[0]), 1),
        "a queue at load 1.1": (queue(1.1, 0), -np.inf),
        "a queue at load 1": (queue(1.0, 0), -np.inf),
    }
    for name, (env, truth) in cases.items():
        found, repeats = [], REPEATS if np.isfinite(truth) else REPEATS // 25
        for seed in range(repeats):
            with contextlib.suppress(td.NoFiniteAnswerError):
                found.append(td.evaluate(env, "random", average=True, seed=seed))
        warm_up = f"{np.median([each.warm_up for each in found]):,.0f}" if found else "-"
        intervals = [each.interval for each in found] or [(-np.inf, np.inf)]
        refused = f"{repeats - len(found)} of {repeats}"
        report(name, warm_up, refused, intervals=intervals, truth=truth)


def paired_policies():
    """Two base-stock rules for lost sales. The truth is from the same problem as a model."""

    def after(state, order, demand):
        left = max(state[0] - demand, 0)
        return (min(left + state[1], 40), order), -(left + 4.0 * max(demand - state[0], 0))

    def step(state, order, rng):
        following, reward = after(state, order, rng.poisson(5.0))
        return following, reward, False

    def outcomes(state, order):
        return [(p, *after(state, order, demand)) for demand, p in enumerate(chances)]

    chances = poisson.pmf(range(36), 5.0)
    env = td.simulator(step, start=(0, 0), actions=range(18), gamma=0.9, time_limit=200)
    model = td.MDP.from_outcomes(outcomes, start=(0, 0), actions=range(18), gamma=0.9)
    rules = {
        level: {state: max(level - sum(state), 0) for state in model.states.names}
        for level in (16, 17)
    }
    header("Base stock 16 less 17", "Half-width, paired", "Unpaired", "Given", "Covers")
    for name, average in (("discounted", False), ("on average", True)):
        (truth,) = td.compare(model, rules, average=average).compared()
        intervals, unpaired = [], []
        for seed in range(REPEATS):
            study = td.compare(env, rules, average=average, runs=30, roll_outs=2, seed=seed)
            intervals += [(each["low"], each["high"]) for each in study.compared()]
            each_alone = study.summary()
            unpaired.append(np.hypot(*(each_alone.value_high - each_alone.value_low)) / 2)
        widths = (f"{np.median(half):.3f}" for half in (np.diff(intervals) / 2, unpaired))
        report(name, *widths, intervals=intervals, truth=truth["difference"])


PAIR = {"a": td.QLearning(alpha=0.5, epsilon=0.1), "b": td.Sarsa(alpha=0.5, epsilon=0.1)}
STUDIES = {
    "cliff, most runs loop": ("cliff", {"episodes": 60}),
    "cliff at gamma 0.99, some loop": ("cliff", {"episodes": 200, "gamma": 0.99}),
    "a lake that is seldom won": ("FrozenLake-v1", {"episodes": 100}),
}


def true_differences(frame):
    """Return what each row of `differences()` estimates, by its measure and its `by`."""
    a, b = (frame[frame.method == label].reset_index() for label in PAIR)
    ranked_a, ranked_b = (runs.value.where(runs.status == "ok", -np.inf) for runs in (a, b))
    sound = (a.status == "ok") & (b.status == "ok")
    return {
        ("mean_return", "mean"): (a.mean_return - b.mean_return).mean(),
        ("mean_return", "wins"): np.sign(a.mean_return - b.mean_return).mean(),
        ("value", "mean"): (a.value - b.value)[sound].mean(),
        ("value", "wins"): np.sign((ranked_a - ranked_b).round(10).fillna(0)).mean(),
        ("optimal", "mean"): a.optimal.mean() - b.optimal.mean(),
    }


def studies():
    header("Study of", "Figure", "Runs", "Given", "Covers")
    for name, (env, options) in STUDIES.items():
        env = td.make(env, gamma=options.get("gamma"))
        options = {"episodes": options["episodes"], "points": 5, "workers": 1}
        whole = td.compare(env, PAIR, runs=POPULATION, seed=REPEATS, **options)
        means, gaps = whole.to_dict()["summary"], true_differences(whole.to_frame())
        curve = whole.curves()["mean"].to_numpy()
        for runs in (2, 6, 10, 100):
            samples = [td.compare(env, PAIR, runs=runs, seed=s, **options) for s in range(REPEATS)]
            found = [sample.to_dict() for sample in samples]
            summaries = [summary for each in found for summary in each["summary"]]
            for m in ("mean_return", "value", "optimal"):
                # Beside too few runs, the optimum is the only end that a value has.
                intervals = [(s[f"{m}_low"], s[f"{m}_high"]) for s in summaries]
                intervals = [(lo, hi if np.isfinite(lo) else np.inf) for lo, hi in intervals]
                truth = [summary[m] for summary in means] * REPEATS
                report(name, f"`{m}`", runs, intervals=intervals, truth=truth)
                rows = [d for each in found for d in each["differences"] if d["measure"] == m]
                intervals = [(d["low"], d["high"]) for d in rows]
                truth = [gaps[m, d["by"]] for d in rows]
                report(name, f"difference in `{m}`", runs, intervals=intervals, truth=truth)
            bands = [sample.curves()[["low", "high"]].to_numpy() for sample in samples]
            report(name, "curves", runs, intervals=bands, truth=np.tile(curve, REPEATS))


def false_betters():
    """Neither of two copies of a method is better, so every such verdict is false."""
    header("Two equal methods", "Runs", 'False "is better": return', "Value", "Share optimal")
    for name, (env, options) in STUDIES.items():
        env = td.make(env, gamma=options.get("gamma"))
        for runs in (2, 6, 10, 100):
            claims = [equal_pair(env, options["episodes"], runs, seed) for seed in range(REPEATS)]
            row(name, runs, *(f"{share:.1%}" for share in np.mean(claims, axis=0)))


def equal_pair(env, episodes, runs, seed):
    """Set one method against itself on other seeds, and flag the verdicts that name a winner."""
    study, twin = (
        td.compare(
            env, {label: PAIR["b"]}, episodes=episodes, runs=runs, seed=s, points=1, workers=1
        )
        for label, s in (("one", seed), ("twin", REPEATS + seed))
    )
    study.arms |= twin.arms
    return ["is better" in each["verdict"] for each in study.to_dict()["differences"]]


def false_optimals():
    """On a grid with no slip, a policy is optimal only if it walks a shortest way to the goal."""
    header("Grid", "gamma", "Runs", "Loop", "Optimal", 'False "optimal"', "Not recognised")
    grids = {
        "each step costs 1": {},
        "only the goal pays": {"step_reward": 0, "goal_reward": 1},
        "the goal pays 1e-9": {"step_reward": 0, "goal_reward": 1e-9},
        "the goal pays 1e9": {"goal_reward": 1e9},
    }
    for name, rewards in grids.items():
        for gamma in (0.3, 0.5, 0.99):
            corners = {"start": (0, 0), "goals": [(9, 9)]}
            env = td.gridworld(10, 10, **corners, **rewards, gamma=gamma)
            walk, outcomes = td.gridworld(10, 10, **corners), []
            for steps in (1, 3000, 10_000, 300_000):
                study = td.compare(env, "q-learning", steps=steps, runs=10, seed=0, workers=1)
                for each in study.to_frame().itertuples():
                    run = td.train(env, "q-learning", steps=steps, seed=each.seed)
                    claims = each.optimal, run.grade().verdict.startswith("optimal")
                    outcomes.append((td.evaluate(walk, run.policy).value, any(claims), all(claims)))
            length, either, both = np.array(outcomes).T
            is_optimal = length == -18
            counts = np.isinf(length), is_optimal, either > is_optimal, both < is_optimal
            row(name, gamma, len(outcomes), *(flags.sum() for flags in counts))


def logs_of_noise():
    """All actions pay the same noise, so every change gains exactly 0."""
    header("Actions in a log of noise", "Rows", "Change advised", "Given", "Covers")
    for actions, rows in ((2, 200), (4, 3000), (10, 300), (30, 3000)):
        fits = []
        for rng in map(np.random.default_rng, range(REPEATS)):
            log = {"action": rng.integers(actions, size=rows), "reward": rng.normal(size=rows)}
            fits.append(td.fit(pd.DataFrame(log | {"state": 0, "next_state": 0}), gamma=0.9))
        advised = np.mean([fit.act(0) is not None for fit in fits])
        intervals = [fit.withheld[1] if fit.withheld else fit.interval for fit in fits]
        report(actions, rows, f"{advised:.1%}", intervals=intervals, truth=0)


if __name__ == "__main__":
    tables = roll_outs, sized_roll_outs, averages, paired_policies, studies, false_betters
    for table in (*tables, false_optimals, logs_of_noise):
        if table.__name__ in sys.argv[2:] or not sys.argv[2:]:
            table()
    sys.exit(f"\nUnder 92%: {short_rows}" if short_rows else 0)
