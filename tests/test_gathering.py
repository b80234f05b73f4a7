"""One run's steps, taken on several copies of a live environment."""

import dataclasses
import json
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from helpers import METHODS, python, same, same_state

import tdlab as td

cloudpickle.register_pickle_by_value(sys.modules[__name__])
PLAIN = {"seed": 0, "compiled": False}
CONSTANT = td.QLearning(alpha=0.5, epsilon=0.3)


@dataclasses.dataclass(frozen=True)
class Place:
    x: int


def stroll(place, action, rng):
    x = place.x + action * int(rng.integers(1, 3))
    return Place(x), -1.0, abs(x) > 30


def count_up(t, action, rng):
    return t + 1, float(action), False


def live(step=stroll, start=Place(0), **options):
    return td.simulator(step, start=start, actions=[-1, 1], compiled=False, **options)


def test_the_result_does_not_depend_on_who_takes_the_steps():
    from distributed import Client

    env = live(allowed=lambda place, action: place.x != 3 or action == 1)
    options = {"env": env, "method": "sarsa", "steps": 3000, **PLAIN}
    alone = td.train(**options, workers=1)
    assert (alone.steps, alone.copies, "in 8 copies" in repr(alone)) == (3000, 8, True)
    assert alone.visits[alone.states.index("Place(x=3)"), 0] == 0
    assert same_state(alone, td.train(**options, workers=2))
    with ThreadPoolExecutor(3) as threads:
        assert same_state(alone, td.train(**options, executor=threads))
    with Client(processes=False, protocol="inproc", dashboard_address=None) as client:
        assert same_state(alone, td.train(**options, executor=client))
    assert not same_state(alone, td.train(**options, workers=1, copies=3))


def test_compiled_and_plain_agree():
    one, other = (
        td.train(live(), "sarsa", steps=2000, seed=0, workers=1, compiled=compiled)
        for compiled in (True, False)
    )
    assert same_state(one, other)


def test_the_run_learns_from_the_steps_that_were_taken():
    """Sarsa by hand, on all that the copies of the simulator saw."""

    class Spy(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.s = 2
            return self.s, {}

        def step(self, a):
            s, self.s, r = self.s, self.s + 2 * a - 1, self.np_random.random()
            print(s, a, r, self.s)
            return self.s, r, self.s in (0, 4), False, {}

    with open("steps.txt", "w") as file, pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdout", file)
        method = td.Sarsa(alpha=0.5, epsilon=0.5)
        run = td.train(Spy, method, episodes=600, gamma=0.9, workers=1, **PLAIN)
    log, q = np.loadtxt("steps.txt"), np.zeros((5, 2))
    sums = np.convolve(log[:, 2], np.ones(run.lengths[0]), "valid")
    first = np.abs(sums - run.returns[0]).argmin()  # Checking the copies takes steps too.
    steps = log[first : first + run.steps]
    for i, (s, a, r, s2) in enumerate(steps):
        target = r if s2 in (0, 4) else r + 0.9 * q[int(s2), int(steps[i + 1, 1])]
        q[int(s), int(a)] += 0.5 * (target - q[int(s), int(a)])
    assert run.q == pytest.approx(q)
    assert (run.episodes, run.cut_offs, len(set(steps[:, 2]))) == (600, 0, run.steps)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_gathers(name):
    def ring(s, action, rng):
        return (s + action) % 4, float(s == 2), False

    run = td.train(live(ring, 0, gamma=0.5), name, steps=700, workers=1, copies=2, **PLAIN)
    assert run.visits.sum() == 700
    assert run.v[run.states.index(2)] == run.v.max()


def test_a_rule_keeps_its_intent_and_its_own_memory():
    class Intent(td.ControlMethod):
        def setup(self, task):
            self.seen, self.acts = {"steps": 0}, 0

        def act(self, s):
            assert self.seen["steps"] == self.acts
            self.acts, self._intent = self.acts + 1, self.rng.integers(2)
            return self._intent

        def learn(self, s, a, r, s2, terminated):
            assert a == self._intent
            self.seen["steps"] += 1

    assert td.train(live(), Intent(), steps=900, workers=1, copies=2, **PLAIN).memory["acts"] == 900


def test_copies_get_deep_into_endless_episodes():
    run = td.train(live(count_up, 0), CONSTANT, steps=8000, workers=1, copies=2, **PLAIN)
    assert max(run.states) > 1000
    run = td.train(live(count_up, 0, time_limit=700), CONSTANT, steps=2100, workers=1, **PLAIN)
    assert list(run.lengths) == [700] * 3


def test_a_budget_changes_only_where_the_run_ends():
    def slow(place, action, rng):
        time.sleep(0.0005)
        return stroll(place, action, rng)

    method, calls = td.Sarsa(alpha=0.5, epsilon=0.3), []
    for seconds in (0.02, 0.4):
        with ThreadPoolExecutor(2) as threads:
            timed = td.train(live(slow), method, seconds=seconds, executor=threads, **PLAIN)
        assert (timed.steps > 0, timed.interrupted, timed.seconds < 2) == (True, False, True)
        calls.clear()
        watch = {"callback": lambda run: calls.append(run.steps), "every": 7}
        counted = td.train(live(), method, steps=timed.steps, workers=1, **watch, **PLAIN)
        assert same(timed.snapshot.learner, counted.snapshot.learner)
        assert calls == list(range(7, timed.steps + 1, 7))


def test_a_resumed_run_keeps_its_copies():
    env = live(count_up, 0, time_limit=20)
    first = td.train(env, CONSTANT, steps=510, workers=1, copies=3, save="run.tdlab", **PLAIN)
    with ThreadPoolExecutor(2) as threads:
        longer = td.load("run.tdlab", env=env).resume(steps=500, executor=threads)
    assert (longer.steps, longer.copies) == (1010, 3)
    assert same_state(longer, first.resume(steps=500, workers=1))


@pytest.mark.parametrize("workers", [1, 2])
def test_an_error_in_the_simulator_carries_the_run(workers):
    def fragile(t, action, rng):
        return t + 1, 1 / (70 - t), False

    with pytest.raises(ZeroDivisionError) as caught:
        td.train(live(fragile, 0), CONSTANT, steps=999, workers=workers, **PLAIN)
    assert caught.value.run.steps == 70
    assert workers == 1 or "in fragile" in caught.value.__notes__[0]


def test_ctrl_c_keeps_the_run_and_ends_the_workers():
    import psutil

    def stuck(t, action, rng):
        if t == 300:
            with open(marker, "a") as file:
                print(os.getpid(), file=file)
            time.sleep(60)
        return t + 1, 0.0, False

    def press():
        while not os.path.exists(marker) or not os.path.getsize(marker):
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    marker = os.path.abspath("stuck")
    threading.Thread(target=press, daemon=True).start()
    run = td.train(live(stuck, 0), CONSTANT, steps=10**6, workers=2, **PLAIN)
    assert run.interrupted
    assert run.steps == run.visits.sum() > 1000
    busy = [each for each in psutil.Process().children() if each.pid in np.loadtxt(marker, ndmin=1)]
    assert not psutil.wait_procs(busy, 5)[1]


def test_a_compiled_environment_says_that_it_used_no_workers():
    run = td.train("cliff", CONSTANT, steps=500, workers=2, **PLAIN)
    assert (run.copies, "No workers were used" in repr(run)) == (None, True)
    assert same_state(run, td.train("cliff", CONSTANT, steps=500, **PLAIN))


@pytest.mark.parametrize("bad", [{"workers": 0}, {"copies": 1.5}, {"executor": "dask"}])
def test_bad_options_are_refused(bad):
    with pytest.raises(td.TdlabError, match=next(iter(bad))):
        td.train("cliff", **bad)


def test_the_command_line():
    line = "train CartPole-v1 -o live=true -o bins=3 --no-compile --json --seconds 0.2"
    result = python("-m", "tdlab", *line.split(), "--workers", 1, "--copies", 2)
    assert json.loads(result.stdout)["copies"] == 2
