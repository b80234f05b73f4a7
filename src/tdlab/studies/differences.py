"""Which of two methods is better, from runs that are paired by seed."""

import math
from typing import TypedDict

import numpy as np

from tdlab.util.statistics import MIN_SAMPLES, ROUNDING, estimate, lead_interval
from tdlab.util.types import Array


class Difference(TypedDict):
    """A row of `Study.differences`. `wins` and `losses` count the first method's seeds."""

    first: str
    second: str
    measure: str
    difference: float
    low: float
    high: float
    verdict: str
    by: str
    wins: int
    losses: int


def paired(first: str, second: str, measure: str, one: Array, other: Array) -> Difference | None:
    """Compare merits: more is better, -inf is a run that counts as a loss, and NaN is no run."""
    both = ~np.isnan(one) & ~np.isnan(other)
    if not both.any():
        return None
    one, other = one[both], other[both]
    ties = np.isclose(one, other, rtol=ROUNDING, atol=0)
    gaps = np.subtract(one, other, out=np.zeros(len(one)), where=~ties)
    wins, losses = int((gaps > 0).sum()), int((gaps < 0).sum())
    difference, low, high, _ = map(float, estimate(gaps))
    if wins + losses < MIN_SAMPLES:  # Ties say nothing of how large a gap can be.
        low, high = -math.inf, math.inf

    # A lost run has no figure to average, and one gap, repeated, has no spread. Wins have both.
    has_lost_runs = np.isinf(one).any() or np.isinf(other).any()
    lead = lead_interval(wins, losses, len(gaps))
    by_wins = has_lost_runs or (math.isinf(high) and _side(*lead) and measure != "optimal")
    if by_wins or measure == "optimal":  # For a share, the lead in wins is the difference.
        difference, (low, high) = (wins - losses) / len(gaps), lead

    side = _side(low, high)
    better = first if side > 0 else second
    verdict = f"{better} is better" if side else "no clear difference"
    outright = int((gaps == np.inf).sum()), int((gaps == -np.inf).sum())
    if side * _side(*lead_interval(*outright, len(gaps))) < 0:
        verdict = f"{better} wins more often, but loops or fails more often"
    if measure == "error" and not by_wins:
        difference, low, high = -difference, -high, -low
    return Difference(
        first=first,
        second=second,
        measure=measure,
        difference=difference,
        low=low,
        high=high,
        verdict=verdict,
        by="wins" if by_wins else "mean",
        wins=wins,
        losses=losses,
    )


def exact(first: str, second: str, one: float, other: float) -> Difference:
    """Compare two values that are known."""
    gap = 0.0 if np.isclose(one, other, rtol=ROUNDING, atol=0) else float(one - other)
    return Difference(
        first=first,
        second=second,
        measure="value",
        difference=gap,
        low=gap,
        high=gap,
        verdict=f"{first if gap > 0 else second} is better" if gap else "they are equal",
        by="exact",
        wins=int(gap > 0),
        losses=int(gap < 0),
    )


def _side(low: float, high: float) -> int:
    """Return the side of 0 on which an interval lies, or 0 if it holds 0."""
    return (low > 0) - (high < 0)
