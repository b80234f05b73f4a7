"""Stock control: learn what to order from a simulator, and check it against the exact answer."""

import math

import tdlab as td

CAPACITY, MEAN_DEMAND = 20, 4.0
ORDERS = range(CAPACITY + 1)


def day(stock, order, demand):
    sold = min(stock + order, demand)
    left = stock + order - sold
    return left, 5.0 * sold - 2.0 * order - 6.0 * (order > 0) - 0.3 * left


def fits(stock, order):
    return stock + order <= CAPACITY


def step(stock, order, rng):
    left, profit = day(stock, order, rng.poisson(MEAN_DEMAND))
    return left, profit, False


def outcomes(stock, order):
    for demand in range(40):
        chance = math.exp(-MEAN_DEMAND) * MEAN_DEMAND**demand / math.factorial(demand)
        yield chance, *day(stock, order, demand)


shop = td.simulator(step, start=0, actions=ORDERS, allowed=fits, gamma=0.95)

if __name__ == "__main__":
    run = td.train(shop, seed=0)
    exact = td.MDP.from_outcomes(outcomes, start=0, actions=ORDERS, allowed=fits, gamma=0.95)
    best, learned = td.solve(exact), td.evaluate(exact, run)
    print("stock  ", *(f"{stock:2}" for stock in range(10)))
    print("learned", *(f"{run.act(stock):2}" for stock in range(10)))
    print("optimal", *(f"{best.act(stock):2}" for stock in range(10)))
    print(f"The learned policy is worth {learned.value:.2f}, and the optimal one {best.value:.2f}.")
    assert learned.value > 0.99 * best.value
