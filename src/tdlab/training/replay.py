"""A seed fixes every step, so steps can be taken again: to repair a run, or in plain Python."""

import time

import numpy as np

from tdlab.core.driver import Driver
from tdlab.core.loop import Loop, Snapshot
from tdlab.core.state import State
from tdlab.errors import CompileError
from tdlab.jit.frames import has_users_code
from tdlab.methods.learner import Learner
from tdlab.training.plan import Plan

# So many steps are compared from each of these, until the time is up.
COMPARED_STEPS, COMPARED_FROM, COMPARING_SECONDS = 16, (0, 64, 256, 1024, 4096, 16_384), 0.25
_checked: set[object] = set()


def runs_compiled_code_of_the_user(plan: Plan, loop: Loop[Learner]) -> bool:
    return plan.compiled and has_users_code(loop)


def rebuilt(
    plan: Plan, seed: int, last_whole: Snapshot | None, broken: Loop[Learner]
) -> Loop[Learner]:
    """Return a loop as it was before the step that broke off, or failing that at the snapshot."""
    if last_whole is not None and last_whole.learner["unsaved"]:
        return broken  # It could not be resumed anyway.
    if not plan.env.live:
        try:
            return _advanced(Driver(plan.loop(seed, last_whole), plan.compiled), broken.steps)
        except (Exception, KeyboardInterrupt):
            pass
    return plan.loop(seed, last_whole)


def python_error(plan: Plan, seed: int, loop: Loop[Learner]) -> Exception | None:
    """Repeat a failed step in plain Python, whose error has a traceback to the user's line."""
    twin = plan.loop(seed, loop.snapshot())
    try:
        if not plan.env.live:
            Driver(twin, compiled=False).advance(1)
        elif loop.state >= 0:  # The environment cannot step again, but the rule can.
            twin.actor.decide(loop.state)
            twin.actor.observe(
                loop.state, loop.action, loop.reward, loop.next_state, loop.terminated
            )
            twin.actor.end_episode(loop.next_state, loop.terminated)
    except Exception as error:
        return error
    return None


def check_against_python(plan: Plan, seed: int, driver: Driver[Learner]) -> None:
    """Refuse compiled code of the user's that does not do what its Python does.

    A scratch copy of the run takes some stretches of steps both ways, once for each compilation.
    """
    if driver.kernel in _checked or plan.env.live:
        return
    if not runs_compiled_code_of_the_user(plan, driver.loop):
        return
    compiled = Driver(plan.loop(seed), checked=driver.checked)
    deadline = time.perf_counter() + COMPARING_SECONDS
    for first in COMPARED_FROM:
        try:
            before = _advanced(compiled, first, deadline).snapshot()
            after = _advanced(compiled, before.steps + COMPARED_STEPS).snapshot()
        except Exception:
            return  # The run itself will meet this, and report it.
        if before.learner["unsaved"]:
            break
        plain = _advanced(Driver(plan.loop(seed, before), compiled=False), after.steps)
        if not _agree(vars(after), vars(plain.snapshot())):
            raise CompileError(
                f"Compiled, your code gives other results than in Python, by step {after.steps:,}. "
                "Pass compiled=False to run it as ordinary Python."
            )
        if compiled.loop.finished or time.perf_counter() > deadline:
            break
    if compiled.loop.steps >= COMPARED_FROM[2] or time.perf_counter() > deadline:
        _checked.add(driver.kernel)


def _advanced(driver: Driver[Learner], steps: int, deadline: float = np.inf) -> Loop[Learner]:
    loop = driver.loop
    while loop.steps < steps and not loop.finished and time.perf_counter() < deadline:
        driver.advance(steps - loop.steps)
    return loop


def _agree(one: State, other: State) -> bool:
    """NumPy's own functions may round otherwise than compiled ones."""
    if isinstance(one, dict):
        return all(_agree(value, other.get(name, value)) for name, value in one.items())
    if isinstance(one, list):
        return all(map(_agree, one, other))
    one, other = np.asarray(one), np.asarray(other)
    if (is_same := np.array_equal(one, other)) or one.shape != other.shape or one.dtype.kind != "f":
        return is_same
    size = np.abs(one).max(initial=0, where=np.isfinite(one))
    return np.allclose(one, other, rtol=1e-6, atol=1e-9 * size, equal_nan=True)
