"""95% intervals. An end that cannot be known is infinite."""

import math
from typing import NamedTuple

import numpy as np

from tdlab.util.types import Array

Interval = tuple[float, float]
TAIL = 0.025
# Figures that differ by less than this share of their size count as equal.
ROUNDING = 1e-12
# With fewer, all samples fall on one side of the median more than one time in twenty.
MIN_SAMPLES = 6
# The rule of three: what n samples never showed may still have probability 3 / n.
UNSEEN = 3
# Set by simulation, so that exponential, log-normal and rare rewards are covered.
SKEW_WEIGHT = 12


class Estimate(NamedTuple):
    """A mean with its interval, and the samples' standard deviation."""

    mean: Array
    low: Array
    high: Array
    sd: Array


def estimate(samples: Array, worst: float = math.inf) -> Estimate:
    """Estimate the mean along the first axis, leaving out what is NaN or infinite.

    Student's t interval trusts a sample to have shown its tails. This one is widened for unseen
    values as far out as the extremes (or down to `worst`, if that is known to be possible), and
    further on the side of a long tail. Too few samples, or equal ones, say nothing of the spread.
    """
    from scipy.special import stdtrit

    known = np.isfinite(samples)
    count = known.sum(axis=0)
    with np.errstate(all="ignore"):
        mean = samples.sum(axis=0, where=known) / count
        spread = np.sqrt(np.square(samples - mean).sum(axis=0, where=known))
        sd = spread / np.sqrt(count - 1)
        margin = stdtrit(count - 1, 1 - TAIL) * sd / np.sqrt(count)
        least = samples.min(axis=0, where=known, initial=np.inf)
        most = samples.max(axis=0, where=known, initial=-np.inf)
        varies = most - least > ROUNDING * np.abs(mean)

        def reach(tail: Array, other_tail: Array, possible: Array) -> Array:
            skew = np.where(varies, np.maximum(tail - other_tail, 0) * tail / spread, 0)
            unseen = (UNSEEN * np.maximum(tail, possible) + SKEW_WEIGHT * skew) / count
            can_tell = (count >= MIN_SAMPLES) & (varies | (possible > 0))
            return np.where(can_tell, np.hypot(margin, unseen), np.inf)

        low = mean - reach(mean - least, most - mean, mean - worst)
        high = mean + reach(most - mean, mean - least, np.zeros_like(mean))
    return Estimate(mean, low, high, sd)


def mean_interval(samples: Array) -> Interval:
    """Return the interval of `estimate` for one list of samples."""
    _, low, high, _ = estimate(samples)
    return float(low), float(high)


def share_interval(successes: int, trials: int) -> Interval:
    """Clopper and Pearson's exact interval."""
    from scipy.special import betaincinv

    failures = trials - successes
    low = betaincinv(successes, failures + 1, TAIL) if successes else 0.0
    high = betaincinv(successes + 1, failures, 1 - TAIL) if failures else 1.0
    return float(low), float(high)


def lead_interval(wins: int, losses: int, pairs: int) -> Interval:
    """Bound the share of pairs won less the share lost. It leaves out 0 as the sign test does.

    That lead is the share of pairs that are not ties, times the lead among those.
    """
    decided = share_interval(wins + losses, pairs)
    lead = 2 * np.array(share_interval(wins, wins + losses)) - 1
    corners = np.outer(decided, lead)
    return float(corners.min()), float(corners.max())


def dot(a: Array, b: Array) -> float:
    """As `a @ b`, but without BLAS, whose threads change the rounding and stall a busy machine."""
    return float(np.einsum("i,i", a, b))
