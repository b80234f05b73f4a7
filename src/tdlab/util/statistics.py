"""95% intervals. NaN and infinite entries stand for runs with no number, and are left out."""

import numpy as np

from tdlab.util.types import Array

Interval = tuple[float, float]
CONFIDENCE = 0.95


def mean_and_margin(samples: Array) -> tuple[Array, Array, Array]:
    """Return the mean, the half-width of its Student's t interval, and the standard deviation."""
    from scipy.special import stdtrit

    known = np.isfinite(samples)
    count = known.sum(axis=0)
    with np.errstate(all="ignore"):
        mean = samples.sum(axis=0, where=known) / count
        squares = np.square(samples - mean).sum(axis=0, where=known)
        deviation = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
        return (
            mean,
            stdtrit(count - 1, (1 + CONFIDENCE) / 2) * deviation / np.sqrt(count),
            deviation,
        )


def mean_interval(samples: Array) -> Interval:
    mean, margin, _ = mean_and_margin(samples)
    return float(mean - margin), float(mean + margin)


def share_interval(successes: int, trials: int) -> Interval:
    """Clopper and Pearson's exact interval."""
    from scipy.special import betaincinv

    tail, failures = (1 - CONFIDENCE) / 2, trials - successes
    low = betaincinv(successes, failures + 1, tail) if successes else 0.0
    high = betaincinv(successes + 1, failures, 1 - tail) if failures else 1.0
    return float(low), float(high)
