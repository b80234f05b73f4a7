"""Jack's car rental (Sutton and Barto, Example 4.2), learned with afterstates and without.

Each night Jack may move cars between his two sites. All that matters next day is how many cars
each site then has, so the 4,221 pairs of a state and a move share 441 afterstates.
"""

import functools
import itertools
import math
import sys
from collections import Counter

import tdlab as td

MOST_CARS, PRICE, MOVING_COST = 20, 10.0, 2.0
REQUESTS, RETURNS = (3.0, 4.0), (3.0, 2.0)


def possible(cars, move):
    return -cars[1] <= move <= cars[0]


def overnight(cars, move):
    """The certain part of a step. A positive move is from the first site to the second."""
    morning = min(cars[0] - move, MOST_CARS), min(cars[1] + move, MOST_CARS)
    return morning, -MOVING_COST * abs(move)


def day(cars, requested, returned):
    rented = min(cars, requested)
    return min(cars - rented + returned, MOST_CARS), PRICE * rented


def step(cars, move, rng):
    morning, cost = overnight(cars, move)
    first, takings = day(morning[0], rng.poisson(REQUESTS[0]), rng.poisson(RETURNS[0]))
    second, more = day(morning[1], rng.poisson(REQUESTS[1]), rng.poisson(RETURNS[1]))
    return (first, second), cost + takings + more, False


TASK = {"start": (10, 10), "actions": range(-5, 6), "allowed": possible, "gamma": 0.9}
rental = td.simulator(step, after=overnight, **TASK)
plain_rental = td.simulator(step, **TASK)


# The exact model serves only to grade what was learned.


def poisson(mean):
    return [(n, math.exp(-mean) * mean**n / math.factorial(n)) for n in range(30)]


@functools.cache
def evenings(site, cars):
    """Return the chance of each number of cars in the evening, and the day's mean takings."""
    chances, mean = Counter(), 0.0
    for (out, p), (back, q) in itertools.product(poisson(REQUESTS[site]), poisson(RETURNS[site])):
        left, takings = day(cars, out, back)
        chances[left] += p * q
        mean += p * q * takings
    return chances, mean


def outcomes(cars, move):
    morning, cost = overnight(cars, move)
    (firsts, takings), (seconds, more) = evenings(0, morning[0]), evenings(1, morning[1])
    for (first, p), (second, q) in itertools.product(firsts.items(), seconds.items()):
        yield p * q, (first, second), cost + takings + more


if __name__ == "__main__":
    days = int(sys.argv[1]) if sys.argv[1:] else 2_000_000
    exact = td.MDP.from_outcomes(outcomes, **TASK)
    best = td.solve(exact).value
    print(f"The optimal policy is worth {best:.2f}. After {days:,} days, the gap to it is:")
    for name, env in (("with afterstates", rental), ("without", plain_rental)):
        for method in (None, td.QLearning()):
            run = td.train(env, method, steps=days, seed=0)
            gap = best - td.evaluate(exact, run).value
            print(f"{gap:8.3f}  {type(run.method).__name__}, {name}")
