"""Steps that take unequal times, against answers worked out by hand or by brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest

import tdlab as td

JOBS = {"long": (10.0, 5.0), "short": (3.0, 1.0)}
PLAIN = {"compiled": False, "seed": 0}


def job(state, action, rng):
    reward, hours = JOBS[action]
    return 0, reward, False, hours


def jobs(**table):
    def outcomes(state, action):
        return [(1, 0, table[action][0], False, table[action][1])]

    return td.MDP.from_outcomes(outcomes, start=0, actions=[*table], gamma=0.9)


def simulated(step=job):
    return td.simulator(step, start=0, actions=[*JOBS], gamma=0.9, compiled=False)


@pytest.mark.parametrize("seed", range(12))
def test_solutions_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    P, R = rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2, 3))
    T = rng.exponential(size=(3, 2, 3)) * (rng.random((3, 2, 1)) < [[[1]], [[0.6]], [[0.6]]])
    rows = [(s, a, n, P[s, a, n], R[s, a, n], T[s, a, n]) for s, a, n in np.ndindex(3, 2, 3)]
    names = ["state", "action", "next_state", "probability", "reward", "duration"]
    env = td.make(pd.DataFrame(rows, columns=names), gamma=0.8, start=0)
    values, rates = [], []
    for policy in itertools.product(range(2), repeat=3):
        p, r, t = (x[range(3), policy] for x in (P, R, T))
        values.append(np.linalg.solve(np.eye(3) - p * 0.8**t, (p * r).sum(axis=1))[0])
        steady = np.linalg.matrix_power(p, 4096)[0]
        rates.append(steady @ (p * r).sum(axis=1) / (steady @ (p * t).sum(axis=1)))
        found = td.evaluate(env, list(policy))
        assert (found.value, found.ends) == pytest.approx((values[-1], 0))
        assert td.evaluate(env, list(policy), average=True).value == pytest.approx(rates[-1])
    assert td.solve(env).value == pytest.approx(max(values), abs=1e-6)
    assert td.solve(env, horizon=3000).value == pytest.approx(max(values), abs=1e-3)
    assert td.solve(env, average=True).value == pytest.approx(max(rates))


@pytest.mark.parametrize("objective", [{}, {"average": True}])
def test_a_cycle_of_zero_time_is_refused_only_where_it_counts(objective):
    with pytest.raises(td.TdlabError, match="takes no time"):
        td.solve(jobs(work=(3, 1), spin=(1, 0)), **objective)
    env = jobs(spin=(-1, 0), work=(-3, 1))
    assert td.solve(env, **objective).act(0) == "work"
    with pytest.raises(td.TdlabError, match="takes no time"):
        td.evaluate(env, {0: "spin"}, **objective)
    with pytest.raises(td.TdlabError, match="takes no time"):
        td.evaluate(simulated(lambda *_: (0, 1, False, 0)), "random", episodes=2, **objective)


@pytest.mark.parametrize("duration", [-1.0, np.nan, np.inf, True])
def test_bad_durations(duration):
    with pytest.raises(td.TdlabError, match="duration"):
        jobs(work=(1, duration))
    with pytest.raises(td.TdlabError, match="duration"):
        td.train(simulated(lambda *_: (0, 1, False, duration)), steps=9, **PLAIN)


@pytest.mark.parametrize(
    "method",
    [None, td.QLearning(), td.NStepSarsa(), td.QLambda(), td.DynaQ(), td.PrioritisedSweeping()],
)
def test_methods_discount_by_time(method):
    run = td.train(jobs(**JOBS), method, steps=2000, time_limit=50, **PLAIN)
    assert run.q[0] == pytest.approx([10 + 0.9**5 * 30, 30], rel=0.03)


@pytest.mark.parametrize("method", [None, td.DifferentialQLearning(), td.DifferentialSarsa()])
@pytest.mark.parametrize("unit", [1e-3, 3600])
def test_averages_are_learned_in_any_unit_of_time(method, unit):
    env = jobs(long=(10, 5 * unit), short=(3, unit))
    grade = td.train(env, method, average=True, steps=2000, **PLAIN).grade()
    assert grade.optimal
    assert grade.value == pytest.approx(3 / unit)
    assert "per unit of time" in repr(grade)


@pytest.mark.parametrize("method", [td.UCBVI(), td.QLearning(centring=True)])
def test_methods_that_need_equal_steps_say_so(method):
    with pytest.raises(td.TdlabError, match="equally long"):
        td.train(jobs(**JOBS), method, steps=9, **PLAIN)


def test_an_agent_takes_durations():
    agent = td.Agent(td.QLearning(alpha=1), 1, 1, gamma=0.25)
    for _ in range(2):
        agent.learn(0, agent.act(0), 8, 0, duration=0.5)
    assert agent.q[0, 0] == 12
    with pytest.raises(td.TdlabError, match="every step"):
        agent.learn(0, 0, 8, 0)


def test_roll_outs_last_until_time_has_discounted_the_rest():
    env = simulated(lambda *_: (0, 1, False, 0.01))
    found = td.evaluate(env, "random", episodes=2)
    assert found.value == pytest.approx(1 / (1 - 0.9**0.01), rel=1e-4)


def test_copies_and_saved_runs_keep_durations(tmp_path):
    env = jobs(**JOBS)
    run = td.train(simulated(), average=True, steps=1500, copies=2, **PLAIN)
    assert run.q[0] == pytest.approx([-5, 0], abs=1e-3)
    td.train(env, average=True, steps=700, **PLAIN).save(tmp_path / "a.tdlab")
    resumed = td.load(tmp_path / "a.tdlab", env=env).resume(steps=800)
    assert np.array_equal(resumed.q, td.train(env, average=True, steps=1500, **PLAIN).q)


def test_a_recorded_log_gives_the_best_rate():
    log = td.train(jobs(**JOBS), steps=100, **PLAIN).record(epsilon=1.0)
    fit = td.fit(log, average=True)
    assert fit.act(0) == "short"
    assert fit.value == pytest.approx(log.reward.sum() / log.duration.sum(), rel=1e-4)
    assert fit.policy_v[0] == pytest.approx(3, rel=1e-4)
    assert td.fit(log, gamma=0.9).policy_v[0] == pytest.approx(30)
    with pytest.raises(td.TdlabError, match="0 or more"):
        td.fit(log.assign(duration=-1))
