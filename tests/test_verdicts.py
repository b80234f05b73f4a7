"""Verdicts and intervals claim no more than was measured."""

import math
from pathlib import Path

import numpy as np
import pytest
from helpers import Scripted
from scipy import stats

import tdlab as td
from tdlab.studies import tuning
from tdlab.studies.differences import paired
from tdlab.util.statistics import estimate, lead_interval, mean_interval

ONLY_THE_GOAL_PAYS = {"step_reward": 0, "goal_reward": 1}


def grid(size, gamma, **options):
    return td.gridworld(size, size, start=(0, 0), goals=[(size - 1,) * 2], gamma=gamma, **options)


def judged(env, method="q-learning", **budget):
    """Return a run's grade, after checking that a study says the same of that run."""
    row = td.compare(env, method, runs=1, seed=0, **budget).to_frame().iloc[0]
    grade = td.train(env, method, seed=row.seed, **budget).grade()
    assert (bool(row.get("optimal")), row.status == "loops") == (bool(grade.optimal), grade.loops)
    return grade


@pytest.mark.parametrize(
    ("size", "gamma", "options"),
    [(100, 0.9, {}), (12, 0.5, ONLY_THE_GOAL_PAYS), (40, 0.3, {}), (40, 0.1, ONLY_THE_GOAL_PAYS)],
)
def test_a_loop_that_gamma_hides_is_not_optimal(size, gamma, options):
    grade = judged(grid(size, gamma, **options), steps=1)
    assert (grade.ends, grade.optimal, grade.loops) == (0, False, True)
    assert "loops" in grade.verdict
    assert f"gamma {gamma} hides" in grade.verdict


def test_nothing_is_optimal_where_gamma_hides_every_choice():
    grade = judged(grid(30, 0.3, slip=0.2), steps=1)
    assert not grade.optimal
    assert "raise" in grade.verdict


@pytest.mark.parametrize(("scale", "constant"), [(1, 0), (1e-12, 0), (1e9, 0), (1, 1e7), (1, -1e7)])
def test_the_tolerance_ignores_scale_constants_and_ruinous_actions(scale, constant):
    def with_rewards(*rewards):
        R = scale * np.array([rewards]) + constant
        return td.MDP.from_arrays(np.ones((1, 3, 1)), R, gamma=0.9)

    first_action = td.QLearning(alpha=1e-300, epsilon=0, initial=1.0)
    assert judged(with_rewards(1.01, 1, -1e9), first_action, steps=1).verdict == "optimal"
    grade = judged(with_rewards(1, 1.01, -1e9), first_action, steps=1)
    assert grade.verdict.startswith(f"{0.1 * scale:.3g}" if scale <= 1 else "100,000,000")
    learned, best = repr(grade).splitlines()[1].split()[-2:]
    assert learned != best


def test_the_verdict_gives_the_shortfall_within_the_time_limit():
    def sell(seats, price):
        sale = 0.8 * math.exp(-price / 150)
        return [(sale, seats - 1, price, seats == 1), (1 - sale, seats, 0, False)]

    env = td.MDP.from_outcomes(sell, start=20, actions=[300, 200, 100], gamma=1, time_limit=100)
    grade = judged(env, td.QLearning(alpha=1e-300, initial=1.0), steps=1)
    sold = np.minimum(np.arange(101), 20) @ stats.binom.pmf(range(101), 100, 0.8 * math.exp(-2))
    shortfall = td.solve(env, horizon=100).value - 300 * sold
    assert grade.optimal
    assert f"scores {shortfall:.0f} (" in grade.verdict
    assert "within 100 steps" in grade.verdict


def test_an_optimum_that_never_ends_says_so():
    def stay_or_go(state, action):
        return [(1, state, 1, False)] if action == "stay" else [(1, state, 2, True)]

    grade = judged(td.MDP.from_outcomes(stay_or_go, start=0, actions=["stay", "go"]), steps=10**4)
    assert grade.verdict == "optimal for gamma 0.99, but it never ends"


def test_advice_names_the_cause():
    assert judged("windy", steps=20).verdict.endswith("never ends; train longer")
    no_goal = judged(td.gridworld(3, 3), episodes=1).verdict
    assert "add a goal" in no_goal
    assert "gamma" not in no_goal


def test_a_policy_that_never_finishes_without_a_model():
    env = Scripted(0, [(0, 0.0, False, False), (0, 0.0, False, True)])
    grade = td.train(env, episodes=2, compiled=False).grade()
    assert "no episode finished" in grade.verdict
    assert grade.interval == (-math.inf, math.inf)
    assert "0 to 0" not in repr(grade)


def test_a_looping_run_counts_as_a_loss():
    methods = [td.QLearning(alpha=0.5, epsilon=0.1), td.ExpectedSarsa(alpha=1, epsilon=0.1)]
    study = td.compare("cliff", methods, episodes=60, runs=200, seed=0)
    one, other = study.to_frame().value.to_numpy().reshape(2, -1)
    row = study.differences().set_index("measure").loc["value"]
    assert (row.verdict, row.by) == ("ExpectedSarsa is better", "wins")
    assert row.difference == pytest.approx((one > other).mean() - (one < other).mean())
    assert f"in {np.isfinite(one).sum()} runs" in repr(study)


def test_a_diverged_run_counts_as_a_loss():
    rare = td.MDP.from_outcomes(
        lambda s, a: [(0.9, 0, 0), (0.1, 0, 1e308)], start=0, actions=[0], time_limit=10, gamma=0.9
    )
    methods = {"bold": td.QLearning(alpha=1), "calm": td.QLearning(alpha=1e-9)}
    study = td.compare(rare, methods, runs=60, episodes=1, seed=0)
    assert study.differences().verdict[1] == "calm is better"


def test_winning_often_does_not_make_up_for_failing_often():
    risky = np.r_[np.ones(80), np.full(20, -np.inf)]
    assert "is better" not in paired("a", "b", "value", risky, np.zeros(100))["verdict"]


@pytest.mark.parametrize("runs", [1, 2, 5])
def test_a_few_runs_show_no_clear_difference(runs):
    methods = [td.Sarsa(alpha=0.5, epsilon=0.1), td.QLearning(alpha=0.5, epsilon=0.1)]
    rows = td.compare("cliff", methods, episodes=500, runs=runs, seed=0).differences()
    assert set(rows.verdict) == {"no clear difference"}
    assert ((rows.low < 0) & (rows.high > 0)).all()


def test_the_interval_for_wins_agrees_with_the_sign_test():
    for wins, losses in np.ndindex(14, 6):
        p = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
        low, high = lead_interval(wins, losses, 20)
        assert (low > 0 or high < 0) == (p < 0.05)


@pytest.mark.parametrize("count", [6, 10, 30, 100])
def test_intervals_cover_skewed_and_rare_rewards(count):
    rng, shape = np.random.default_rng(0), (count, 4000)
    wins, sizes = rng.random(shape) < 0.02, rng.exponential(size=shape)
    for samples, truth in ((sizes, 1), (-sizes, -1), (1.0 * wins, 0.02), (wins * sizes, 0.02)):
        _, low, high, _ = estimate(samples)
        assert ((low <= truth) & (truth <= high))[np.isfinite(low)].mean() > 0.92
    normal = estimate(rng.normal(size=shape))
    student = 2 * stats.t.ppf(0.975, count - 1) * normal.sd / math.sqrt(count)
    assert np.median((normal.high - normal.low) / student) < 1.4


def test_equal_samples_give_no_interval():
    assert mean_interval(np.array([0.3, 0.1 + 0.2] * 50)) == (-math.inf, math.inf)


def test_tuning_finds_the_best_choice_and_keeps_what_is_better_still():
    space, base = {"alpha": [0.1, 0.3, 0.5, 0.7, 0.9]}, td.Sarsa(epsilon=0.1)
    found = [
        td.tune("cliff", base, space=space, episodes=200, objective="return", seed=seed)
        for seed in range(10)
    ]
    assert [each.winner.alpha for each in found].count(0.5) >= 9
    for each in found:
        tuned, untuned = each.study.summary().mean_return
        assert each.best == (base if tuned < untuned else each.winner)
    assert "--alpha" not in found[0].command


@pytest.mark.parametrize("rounds", [1, 4])
def test_an_interrupted_tuning_keeps_what_it_measured(monkeypatch, rounds):
    studies = []

    def compare(*arguments, **options):
        if len(studies) == rounds:
            raise KeyboardInterrupt
        studies.append(td.compare(*arguments, **options))
        return studies[-1]

    monkeypatch.setattr(tuning, "compare", compare)
    found = td.tune("cliff", td.Sarsa, episodes=50, seed=0)
    assert found.interrupted
    assert found.to_frame().runs.sum() == sum(len(study.to_frame()) for study in studies)
    assert "best so far" in repr(found)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("fixtures/v1/study-*")))
def test_studies_saved_by_version_1_still_print(path):
    assert "95% interval" in repr(td.load(path))
