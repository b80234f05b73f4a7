"""Schedules for a budget of time. They follow steps and not the clock, so a run can be repeated."""

import contextlib
import time
from dataclasses import replace
from typing import TypeGuard

from tdlab.core.driver import Driver
from tdlab.methods.base import Method
from tdlab.methods.support.schedules import Budget, Linear
from tdlab.training.plan import Plan
from tdlab.training.workers import Workers

PILOT_SHARE, LONGEST_PILOT = 1 / 40, 1.0


def paced(plan: Plan, seed: int, workers: Workers) -> Plan:
    """Where time is the only budget, spread schedules over the steps that should fit in it."""
    budget = plan.budget
    fading = {name: value for name, value in vars(plan.method).items() if _needs_budget(value)}
    if budget.seconds is None or budget.episodes or budget.steps or not fading:
        return plan
    rate = _steps_per_second(plan, seed, min(PILOT_SHARE * budget.seconds, LONGEST_PILOT))
    rate *= min(plan.copies, workers.count) if plan.copies and plan.env.live else 1
    steps = min(float(f"{rate * budget.seconds:.2g}"), 1e15)
    timed = {
        name: replace(schedule, over=1.0, steps=max(1, round(schedule.over * steps)))
        for name, schedule in fading.items()
    }
    return replace(plan, method=Method.replace(plan.method, **timed))


def _needs_budget(setting: object) -> TypeGuard[Linear]:
    lengths = (getattr(setting, name, None) for name in ("episodes", "steps", "rate"))
    return isinstance(setting, Linear) and not any(lengths)


def _steps_per_second(plan: Plan, seed: int, seconds: float) -> float:
    """Time a scratch run, but for its first step, which may open the environment."""
    loop = replace(plan, budget=Budget(steps=10**15), stop=None).loop(seed)
    with Driver(loop, plan.compiled) as driver:
        started, elapsed = time.perf_counter(), 0.0
        with contextlib.suppress(Exception):  # The run itself will meet this, and report it.
            driver.advance(1)
            started = time.perf_counter()
            while elapsed < seconds and not loop.finished:
                driver.advance(loop.steps)
                elapsed = time.perf_counter() - started
        return (loop.steps - 1) / (time.perf_counter() - started)
