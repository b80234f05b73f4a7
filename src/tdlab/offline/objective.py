"""A log's objective, as one gamma and each step's share of it."""

from dataclasses import replace

import numpy as np

from tdlab.errors import NoFiniteAnswerError, TdlabError
from tdlab.mdp.durations import INSTANT_CHARGE, ZERO_TIME, split
from tdlab.mdp.estimated import ALMOST_ONE
from tdlab.offline.steps import Steps
from tdlab.util.layout import counted


def with_objective(steps: Steps, gamma: float, average: bool) -> tuple[Steps, float]:
    """An average is a discounted value times the rate of discount, when that rate is tiny."""
    if not average:
        if steps.duration is None or gamma == 1:
            return steps, gamma
        gamma, shares = split(gamma**steps.duration)
        return replace(steps, shares=shares), gamma
    if steps.terminated.any():
        raise TdlabError(
            "The average reward is for tasks that never end, and this log has ends. Use a gamma "
            "or, if only the logging stopped, ends='truncated'."
        )
    times = np.ones(len(steps.s)) if steps.duration is None else steps.duration
    if not times.any():
        raise NoFiniteAnswerError(ZERO_TIME)
    decay = rate_of_discount(steps)
    gamma, shares = split(1 / (1 + decay * times))
    rewards = steps.r - INSTANT_CHARGE * np.abs(steps.r).mean() * (times == 0)
    return replace(_without_dead_ends(steps), r=rewards * decay, shares=shares), gamma


def rate_of_discount(steps: Steps) -> float:
    return (1 - ALMOST_ONE) / (1.0 if steps.duration is None else float(steps.duration.mean()))


def _without_dead_ends(steps: Steps) -> Steps:
    """In the long run, a state that is never left would be all that counted."""
    visits = np.bincount(steps.s, minlength=len(steps.states))
    if not (is_lost := visits[steps.s2] == 0).any():
        return steps
    note = (
        f"Taken to lead to the commonest state: {counted(int(is_lost.sum()), 'row')} into a state "
        "that the log never leaves."
    )
    return replace(
        steps, s2=np.where(is_lost, visits.argmax(), steps.s2), notes=[*steps.notes, note]
    )
