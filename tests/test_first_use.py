"""With nothing cached, small jobs run as plain Python, and that changes no result."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdlab as td
from tdlab.core.driver import Driver
from tdlab.jit import compiler, frames, patience
from tdlab.mdp.components import _eliminate
from tdlab.training.plan import plan_run


@pytest.fixture
def nothing_cached(monkeypatch):
    """Code is still loaded from the disk when it is wanted, which keeps these tests quick."""
    keep_on_disk = compiler.keep_on_disk
    monkeypatch.setattr(compiler, "keep_on_disk", lambda *a: keep_on_disk(*a) and False)
    monkeypatch.setattr(frames, "_entry_points", {})
    monkeypatch.setattr(patience, "enabled", True)


@pytest.mark.parametrize(
    ("env", "method"),
    [("cliff", "sarsa"), ("Taxi-v4", None), ("FrozenLake-v1", "q-learning"), ("CartPole-v1", None)],
)
def test_a_run_is_the_same_if_it_is_compiled_half_way(nothing_cached, monkeypatch, env, method):
    monkeypatch.setattr(patience, "LOOP_SECONDS", 60.0)
    plan = plan_run(td.make(env), method, steps=1000)
    with Driver(plan.loop(3)) as driver:
        driver.finish(steps=400)
        plain, layout = driver.kernel, driver._frames.layout
        driver._entry.patience.seconds = 0.0
        driver.finish()
    assert driver.kernel is not plain
    assert driver._frames.layout == layout
    with Driver(plan.loop(3)) as whole:
        assert whole.kernel is driver.kernel
        whole.finish()
    np.testing.assert_equal(vars(driver.loop.snapshot()), vars(whole.loop.snapshot()))


def test_a_large_job_is_compiled_at_once(nothing_cached):
    def kernel(**budget):
        return Driver(plan_run(td.make("cliff"), "sarsa", **budget).loop(0)).kernel

    plain = kernel(episodes=500)
    assert kernel(steps=10**6) is not plain
    assert kernel(episodes=500) is not plain


def test_a_kernel_that_runs_out_of_time_has_changed_nothing(nothing_cached):
    matrix = np.random.default_rng(0).random((300, 302))
    before = matrix.copy()
    with pytest.raises(patience.OutOfPatience):
        patience.Patience(0.02).attempt(_eliminate, (matrix, 300))
    assert_array_equal(matrix, before)


def test_a_kernel_gives_the_same_bits_both_ways(nothing_cached):
    plain = np.random.default_rng(0).random((20, 22))
    compiled = plain.copy()
    patience.Patience(60.0).attempt(_eliminate, (plain, 20))
    compiler.EntryPoint(_eliminate, (compiled, 20), 0.0).compiled()(compiled, 20)
    assert_array_equal(plain, compiled)


def test_a_small_command_prints_the_same_and_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    line = "-m tdlab train cliff --method sarsa --episodes 100 --seed 0 --save run.tdlab"
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)
    assert not list(tmp_path.rglob("*.nbc"))
    run = td.train("cliff", "sarsa", episodes=100, seed=0)
    assert_array_equal(td.load("run.tdlab").q, run.q)
    assert str(run.grade()) in done.stdout


def test_an_interrupt_while_numba_starts_up_does_no_lasting_harm(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    script = """
import signal, sys, tdlab as td
signal.signal(signal.SIGINT, signal.default_int_handler)
pressed = []
def press(event, args):
    if event == "import" and args[0] == "scipy.linalg" and not pressed:
        pressed.append(True)
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(press)
print([td.train("cliff", "sarsa", steps=100_000).steps for _ in range(2)])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[0, 100000]\n", done.stderr
