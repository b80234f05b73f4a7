"""Ordinary first uses that once gave a wrong answer, lost work or named the wrong cause."""

import math

import tdlab as td


def test_episodes_that_are_given_up_have_no_value_at_gamma_1():
    def toil(state, action, rng):
        return 0, rng.random(), False

    env = td.simulator(toil, start=0, actions=[0], gamma=1, compiled=False)
    grade = td.train(env, td.QLearning(), steps=20, seed=0, compiled=False).grade(2)
    assert grade.interval == (-math.inf, math.inf)
    assert "cut off at 10,000 steps; there is no time limit" in grade.verdict
