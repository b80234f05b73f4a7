"""OptimisticDyna, against exact solutions."""

import itertools

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

import tdlab as td
from tdlab.cli.app import app
from tdlab.mdp.pooling import pooled_probabilities
from tdlab.training.review import outlook


def random_task(seed, scale=1.0, shift=0.0, n_states=12):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(n_states, 0.2), (n_states, 4))
    R = scale * rng.normal(size=(n_states, 4)) + shift
    return td.MDP.from_arrays(P, R, gamma=0.9, time_limit=200)


def shortfall(env, run, **objective):
    return td.solve(env, **objective).value - run.grade().value


class Corridor(gymnasium.Env):
    """Action 1 leads on with probability 0.7, and action 2 with 0.5."""

    observation_space, action_space = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += self.np_random.random() < (0.0, 0.7, 0.5, 0.0)[action]
        return self.place, self.np_random.normal(-1, 0.5), self.place == 4, False, {}


class Loan(Corridor):
    """Action 1 pays 0.3 now and -1 later, and any other 1 later. What is owed is not shown."""

    def __init__(self, ends_differ):
        self.ends_differ = ends_differ

    def step(self, action):
        self.place += 1
        if self.place == 1:
            self.owes = action == 1
            return 1, 0.3 * self.owes, False, False, {}
        return 2 + self.owes * self.ends_differ, -1.0 if self.owes else 1.0, True, False, {}


@pytest.mark.parametrize("name", ["riverswim", "deepsea"])
def test_it_finds_rewards_that_chance_never_reaches(name):
    env = td.make(name)
    gaps = [shortfall(env, td.train(env, steps=8000, seed=seed)) for seed in range(10)]
    assert sum(gap < 1e-6 for gap in gaps) >= 9


def test_its_values_are_the_optimal_ones_and_carry_no_bonus():
    run, best = td.train("cliff", steps=5000, seed=0), td.solve("cliff")
    acted = run.visits.any(axis=1)
    assert acted.sum() == 37
    np.testing.assert_allclose(run.q[acted], best.q[acted], atol=1e-3)


def test_at_gamma_one_it_leaves_a_loop_that_ties_with_the_way_out():
    lake = td.make("FrozenLake-v1", is_slippery=False, gamma=1)
    assert td.train(lake, steps=2000, seed=0).grade().ends == 1


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1000), (1, -1000)])
def test_it_does_as_well_whatever_the_rewards_units(scale, shift):
    for seed in range(5):
        env = random_task(seed, scale, shift)
        assert shortfall(env, td.train(env, steps=20_000, seed=seed)) < 0.06 * scale


def test_it_maximises_the_average_reward():
    run = td.train("access-control", average=True, steps=200_000, seed=0)
    assert run.grade().value > 0.99 * 2.7476
    assert run.reward_rate == pytest.approx(2.7476, rel=0.05)
    with pytest.raises(td.TdlabError, match="maximises a discounted return"):
        td.train("access-control", td.QLearning(), average=True)


def test_it_keeps_to_the_mask():
    env = td.make("Taxi-v4")
    run = td.train(env, steps=10_000, seed=0)
    assert not run.visits[~env.spaces.mask].any()
    assert run.grade().optimal


def test_with_no_budget_it_stops_once_settled_and_a_budget_is_used_in_full():
    env = random_task(0)
    run = td.train(env, seed=0)
    assert run.stopped_early
    assert "unlikely to gain 1%" in repr(run)
    assert shortfall(env, run) < 0.01 * td.solve(env).value
    assert run.resume(steps=10**6).steps == run.steps + 10**6
    assert td.train(env, steps=10**6, seed=0).steps == 10**6


def test_the_gap_covers_the_truth_and_settled_is_earned():
    covered, settled = [], []
    for seed in range(15):
        env = random_task(seed)
        for steps in (600, 5000, 60_000):
            run = td.train(env, steps=steps, seed=seed)
            said, truth = outlook(run.plan, run.snapshot), shortfall(env, run)
            covered += [truth <= said.gap[1] + 1e-6] if said.gap else []
            settled += [truth / abs(td.solve(env).value)] if said.settled else []
            assert steps > 600 or not said.settled
    assert len(covered) >= 25
    assert np.mean(covered) >= 0.9
    assert len(settled) >= 10
    assert max(settled) < 0.03


def test_a_grade_without_a_model_says_what_is_known():
    env = td.make(Corridor(), time_limit=50)
    early, late = td.train(env, steps=8, seed=0).grade(), td.train(env, seed=0).grade()
    assert (early.settled, early.gap) == (None, None)
    assert early.hardly_tried
    assert early.verdict.startswith("cannot tell")
    assert late.settled
    assert late.verdict.startswith("settled")
    assert late.gap[1] < 0.06
    assert not late.hidden_state


def test_it_does_not_call_a_task_settled_whose_reward_it_never_found():
    env = td.make("riverswim", length=60)
    for seed, steps in itertools.product(range(5), (1000, 3000, 10_000)):
        run = td.train(env, steps=steps, seed=seed)
        gap = outlook(run.plan, run.snapshot).gap
        assert gap is None or shortfall(env, run) <= gap[1] + 1e-6


@pytest.mark.parametrize("ends_differ", [True, False])
def test_with_hidden_state_it_keeps_the_policy_that_real_episodes_prefer(ends_differ):
    env = td.make(Loan(ends_differ), time_limit=50)
    for seed in range(5):
        grade = td.train(env, steps=10_000, seed=seed).grade()
        assert grade.hidden_state
        assert grade.settled is None
        assert grade.gap is None
        assert grade.score == 1
        assert "hide part of the state" in grade.verdict


def test_the_greedy_curve_has_the_value_that_a_shorter_run_would_have():
    env = random_task(3)
    steps, values = td.train(env, steps=5000, seed=1).greedy_curve
    assert len(steps) >= 4
    assert steps[-1] == 5000
    shorter = [td.train(env, steps=int(n), seed=1).grade().value for n in steps]
    np.testing.assert_allclose(values, shorter)


def test_a_seed_fixes_it_compiled_or_not_and_across_a_save(tmp_path):
    env = random_task(4)
    whole = td.train(env, steps=3000, seed=5)
    td.train(env, steps=1234, seed=5).save(tmp_path / "run.tdlab")
    resumed = td.load(tmp_path / "run.tdlab", env=env).resume(steps=3000 - 1234)
    plain = td.train(env, steps=3000, seed=5, compiled=False)
    for other in (resumed, plain):
        assert (other.visits == whole.visits).all()
        assert (other.q == whole.q).all()


def test_a_studys_run_is_that_of_train():
    env = random_task(5)
    frame = td.compare(env, ["optimistic-dyna"], steps=700, runs=3, seed=0).to_frame()
    alone = [td.train(env, steps=700, seed=int(seed)).grade().value for seed in frame["seed"]]
    np.testing.assert_allclose(frame["value"], alone)


def test_a_step_size_with_no_method_means_q_learning():
    def method(*flags):
        return CliRunner().invoke(app, ["train", "cliff", "--steps", "100", *flags]).output

    assert "OptimisticDyna" in method()
    assert "QLearning" in method("--alpha", "0.5")
    assert "QLearning" in method("--epsilon", "0.1")


@pytest.mark.parametrize(("alike", "most"), [(True, 0.4), (False, 1.05)])
def test_pooling_helps_where_probabilities_recur_and_does_no_harm_elsewhere(alike, most):
    rng = np.random.default_rng(0)
    p = np.full(2000, 0.3) if alike else rng.uniform(0.2, 0.8, 2000)
    heads = rng.binomial(40, p)
    count, truth = np.append(heads, 40 - heads) * 1.0, np.append(p, 1 - p)
    pooled = pooled_probabilities(count, np.full(4000, 40))
    assert np.std(pooled - truth) < most * np.std(count / 40 - truth)


def live(step, **options):
    return td.simulator(step, start=0, actions=range(4), compiled=False, **options)


def test_it_waits_for_a_rare_jackpot():
    env = live(lambda s, a, rng: (0, 200.0 * (rng.random() < 0.02) if a == 1 else 1.0, True))
    assert all(td.train(env, seed=seed).act(0) == 1 for seed in range(8))
    assert not td.train(env, steps=150, seed=0).grade().settled


def test_it_notices_that_a_reward_depends_on_the_step_before():
    class Investment(Corridor):
        def step(self, action):
            self.place += 1
            if self.place == 1:
                self.paid = action == 1
                return 1, -1.0 * self.paid, False, False, {}
            return 2, 10.0 * self.paid, True, False, {}

    env = td.make(Investment(), time_limit=50)
    assert all(td.train(env, steps=6000, seed=seed).grade().score == 9 for seed in range(6))


def test_for_an_average_it_gets_past_a_choice_that_cannot_be_undone():
    env = live(lambda s, a, rng: (0, 1.0, False) if (s, a) == (0, 2) else (1, -1.0, False))
    runs = [td.train(env, average=True, time_limit=100, steps=20_000, seed=k) for k in range(6)]
    assert [run.act(0) for run in runs] == [2] * 6


@pytest.mark.parametrize(("loop", "way_out"), [(-1e-4, -1000.0), (1e-4, 1000.0), (1.0, 0.0)])
def test_at_gamma_one_nothing_is_settled_if_a_loop_has_no_finite_value(loop, way_out):
    env = live(lambda s, a, rng: (0, loop if a else way_out, not a), gamma=1, time_limit=5)
    grade = td.train(env, steps=30_000, seed=0).grade(episodes=10)
    assert (grade.settled, grade.gap) == (None, None)
    assert "for ever" in grade.verdict


def test_a_reward_too_large_to_square_is_named():
    with pytest.raises(td.TdlabError, match="beyond 1e100"):
        td.train(live(lambda s, a, rng: (0, 1e200, True)), steps=10)
