"""LSTD, LSPI and TDC against NumPy, and features on a model."""

import numpy as np
import pytest
from helpers import random_arrays, same_state
from numpy.testing import assert_allclose

import tdlab as td

GAMMA = 0.9


def problem(seed):
    """A model that ends in its last state, and three random features."""
    X = np.random.default_rng(seed).normal(size=(6, 3))
    X[-1] = 0
    model = td.MDP.from_arrays(*random_arrays(seed, n_actions=2), gamma=GAMMA, time_limit=7)
    return td.make(model, features=lambda s: X[s]), X


def logged(cls, env, steps, **settings):
    """Return a run, and its steps as (s, a, r, s2, discount), with None after each episode."""
    log = []

    class Logged(cls):
        def learn_step(self, *step):
            log.append(step)
            super().learn_step(*step)

        def end_episode(self, *end):
            log.append(None)
            super().end_episode(*end)

    return td.train(env, Logged(**settings), steps=steps, seed=0, compiled=False), log


@pytest.mark.parametrize("seed", range(4))
def test_lstd_solves_its_equations(seed):
    env, X = problem(seed)
    run, log = logged(td.LSTD, env, 80, lam=seed / 3, ridge=0.5)
    A, b, z = 0.5 * np.eye(3), np.zeros(3), np.zeros(3)
    for step in log:
        if step is None:
            z = np.zeros(3)
            continue
        s, _, r, s2, discount = step
        z = GAMMA * seed / 3 * z + X[s]
        A, b = A + np.outer(z, X[s] - discount * X[s2]), b + z * r
    assert_allclose(run.v, X @ np.linalg.solve(A, b))


@pytest.mark.parametrize("seed", range(4))
def test_tdc_follows_the_book(seed):
    env, X = problem(seed)
    target, behaviour = np.random.default_rng(seed).dirichlet([3, 3], (2, 6))
    settings = {"alpha": 0.02, "beta": 0.1, "policy": target, "behaviour": behaviour}
    run, log = logged(td.TDC, env, 80, **settings)
    w, h = np.zeros((2, 3))
    for s, a, r, s2, discount in filter(None, log):
        x, rho = X[s], target[s, a] / behaviour[s, a] / (X * X).sum(axis=1).max()
        error = r + discount * X[s2] @ w - x @ w
        w = w + 0.02 * rho * (error * x - discount * X[s2] * (x @ h))
        h = h + 0.1 * rho * (error - x @ h) * x
    assert_allclose(run.v, X @ w)


def test_tdc_learns_the_target_policy_while_it_acts_at_random():
    env = td.MDP.from_arrays(*random_arrays(0, n_actions=2), gamma=0.5)
    method = td.TDC(alpha=td.Linear(0.05, 0), policy=lambda s: 1, behaviour="random")
    run = td.train(env, method, steps=9000, seed=0, compiled=False)
    assert run.visits[:, 0].sum() > 4000
    assert run.grade().error < 0.15 < np.abs(run.v - td.evaluate(env, "random").v).max()
    with pytest.raises(td.TdlabError, match="every action"):
        td.train(env, td.TDC(behaviour=lambda s: 1), steps=9, compiled=False)


@pytest.mark.parametrize("seed", range(4))
def test_lspi_takes_a_step_of_policy_iteration_on_its_latest_steps(seed):
    env, X = problem(seed)
    settings = {"iterations": 1, "memory": 30, "ridge": 0.5, "epsilon": 1}
    run, log = logged(td.LSPI, env, 60, **settings)
    w, steps = np.zeros((3, 2)), list(filter(None, log))
    for last in 20, 40, 60:
        A, b = 0.5 * np.eye(6), np.zeros(6)
        for s, a, r, s2, discount in steps[:last][-30:]:
            x, x2 = np.kron(X[s], np.eye(2)[a]), np.kron(X[s2], np.eye(2)[(X[s2] @ w).argmax()])
            A, b = A + np.outer(x, x - discount * x2), b + r * x
        w = np.linalg.solve(A, b).reshape(3, 2)
    assert_allclose(run.q, X @ w)


def test_lspi_finds_the_optimum_in_few_steps():
    assert td.train("gridworld", td.LSPI(), steps=1500, seed=0, compiled=False).grade().optimal


def test_limits_and_settings_that_do_not_apply():
    for cls in td.LSTD, td.LSPI:
        with pytest.raises(td.TdlabError, match="at most 2,048 weights"):
            td.train("MountainCar-v0", cls)
        with pytest.raises(td.TdlabError, match="no setting 'alpha'"):
            cls(alpha=0.1)


def test_a_model_with_features_is_saved_and_told_from_others():
    env = td.make("random-walk", features=td.Fourier(2))
    run = td.train(env, td.TD0(alpha=0.1), steps=99, seed=0, compiled=False, save="run.tdlab")
    assert (run.memory["v"].shape, run.v.shape) == ((3,), (7,))
    assert same_state(td.load("run.tdlab").resume(steps=9), run.resume(steps=9))
    with pytest.raises(td.TdlabError, match="features differ"):
        td.load("run.tdlab", env="random-walk")


def test_tdc_takes_functions_on_a_simulator():
    def step(x, action, rng):
        return rng.random(), x * action, False

    env = td.simulator(
        step, start=0.5, actions=[0, 1], gamma=0, features=lambda x: (x, 1), compiled=False
    )
    method = td.TDC(policy=lambda x: {0: 0.2, 1: 0.8}, behaviour=lambda x: {0: 0.6, 1: 0.4})
    run = td.train(env, method, steps=4000, seed=0, compiled=False)
    assert run.values(0.9) == pytest.approx(0.72, abs=0.08)


@pytest.mark.parametrize("cls", [td.LSTD, td.LSPI])
def test_states_may_be_numbered_as_they_are_seen(cls):
    env = td.simulator(
        lambda s, a, rng: (s + 1, 1.0, s == 69), start=0, actions=[0], gamma=1, compiled=False
    )
    run = td.train(env, cls(ridge=1e-6), steps=80, compiled=False)
    assert_allclose(run.v[:70], np.arange(70, 0, -1), atol=0.01)
