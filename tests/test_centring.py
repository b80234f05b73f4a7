"""With no settings, a constant added to every reward of an endless task changes nothing."""

import numpy as np
import pytest
from helpers import Scripted, random_arrays, same_state
from numpy.testing import assert_allclose, assert_array_equal

import tdlab as td

P, R = random_arrays(2, ending=False)


def endless(scale=1.0, shift=0.0):
    return td.MDP.from_arrays(P, scale * R + shift, gamma=0.9, time_limit=20)


@pytest.mark.parametrize(
    "cls",
    [td.QLearning, td.Sarsa, td.DoubleQLearning, td.MonteCarlo, td.ActorCritic, td.NStepTD],
)
@pytest.mark.parametrize(("scale", "shift"), [(1, 1000), (1000, -1e6)])
def test_the_same_steps_whatever_the_scale_and_shift(cls, scale, shift):
    plain, moved = (
        td.train(env, cls(), steps=1000, seed=0, compiled=False)
        for env in (endless(), endless(scale, shift))
    )
    assert_array_equal(plain.visits, moved.visits)
    assert_allclose(plain.v, (moved.v - shift / (1 - 0.9)) / scale, atol=1e-6)


def test_the_reward_rate_includes_the_level():
    plain, moved = (
        td.train(
            endless(shift=shift), td.DifferentialQLearning(), steps=1000, seed=0, compiled=False
        )
        for shift in (0, 1000)
    )
    assert moved.reward_rate == pytest.approx(plain.reward_rate + 1000)
    assert_allclose(moved.q, plain.q, atol=1e-6)


def test_reported_values_are_the_true_ones_and_resume_exactly():
    env = endless(shift=-1000)
    run = td.train(env, td.QLearning(epsilon=0.5), steps=10**6, seed=0)
    assert_allclose(run.q, td.solve(env).q, atol=0.2)
    td.train(env, run.method, steps=1234, seed=0).save("run.tdlab")
    assert same_state(td.load("run.tdlab", env=env).resume(steps=10**6 - 1234), run)


def test_a_study_s_errors_are_of_the_true_values():
    env = endless(shift=1000)
    rows = td.compare(env, td.TD0(), runs=3, steps=20_000, seed=0).to_frame()
    assert rows["error"].max() < 0.5


def test_an_early_end_drops_the_level():
    run = td.train(Scripted(0, [(1, 5.0, False, False), (2, 7.0, True, False)]), td.TD0(), steps=2)
    assert_allclose(run.v, [0, 7, 0])  # The first reward was all level.


def test_a_late_end_keeps_what_was_learned():
    steps = [(0, 5.0, False, False)] * 1000 + [(1, 5.0, False, False), (2, 7.0, True, False)]
    run = td.train(Scripted(0, steps), td.TD0(), gamma=0.9, episodes=1)
    assert_allclose(run.v, [50, 7, 0])


def test_only_our_own_methods_with_no_settings_centre():
    class Mine(td.QLearning):
        pass

    def centres(method, gamma=0.9):
        return bool(td.Agent(method, 2, 2, gamma=gamma).method.centring)

    assert centres(td.QLearning())
    assert not centres(td.QLearning(), gamma=1)
    given = [td.QLearning(alpha=0.1), td.QLearning(initial=0), td.QLearning(centring=False)]
    assert not any(map(centres, [*given, td.ActorCritic(beta=0.1), td.DynaQ(), Mine()]))


def test_centring_is_refused_where_it_has_no_meaning():
    with pytest.raises(td.TdlabError, match="gamma below 1"):
        td.train("cliff", td.QLearning(centring=True), steps=1)
    with pytest.raises(td.TdlabError, match="true rewards"):
        td.DynaQ(centring=True)


def test_a_grid_shows_the_first_values_as_zero():
    run = td.train("maze", td.QLearning(), steps=20, seed=0, compiled=False)
    assert 0 < np.nanmax(run.v) <= 1e-100
    assert "e-10" not in str(run).split("values")[-1]
