"""An admission queue, simulated event by event, against its exact optimum an hour.

Run `python benchmarks/durations.py`. It also counts how often long-run intervals cover the truth.
"""

import tdlab as td

# Arrivals and services an hour, what each kind of customer pays, and the cost of an hour's wait.
ARRIVALS, SERVICES, FEES, WAITING, ROOM = 3.0, 2.0, (3.0, 9.0), 0.5, 30
NOBODY, TRIALS = 2, 200


def step(state, admit, rng):
    """A state is the number in the queue, and who is at the door."""
    queue, guest = state
    queue, fee = queue + admit, FEES[guest % 2] * admit
    rate = ARRIVALS + SERVICES * (queue > 0)
    hours, event = rng.exponential(1 / rate), rng.random() * rate
    after = (queue, int(event < ARRIVALS / 2)) if event < ARRIVALS else (queue - 1, NOBODY)
    return after, fee - WAITING * queue * hours, False, hours


def outcomes(state, admit):
    """Mean durations are enough for an average."""
    queue, guest = state
    queue, fee = queue + admit, FEES[guest % 2] * admit
    rate = ARRIVALS + SERVICES * (queue > 0)
    events = {
        (queue, 0): ARRIVALS / 2,
        (queue, 1): ARRIVALS / 2,
        (queue - 1, NOBODY): rate - ARRIVALS,
    }
    reward = fee - WAITING * queue / rate
    return [(each / rate, after, reward, False, 1 / rate) for after, each in events.items()]


def allowed(state, admit):
    return admit == 0 or (state[1] != NOBODY and state[0] < ROOM)


def main():
    rules = {"actions": [0, 1], "allowed": allowed}
    model = td.MDP.from_outcomes(outcomes, start=(0, NOBODY), **rules)
    env, best = td.simulator(step, start=(0, NOBODY), **rules), td.solve(model, average=True)
    print(f"Optimum: {best.value:.4f} an hour")
    for seed in range(10):
        run = td.train(env, average=True, seed=seed)
        share = td.evaluate(model, run, average=True).value / best.value
        print(f"seed {seed}: {share:.2%} of it, in {run.steps:,} steps and {run.seconds:.1f} s")
    for queue in (0, ROOM - 1):
        env = td.simulator(step, start=(queue, NOBODY), **rules)
        found = (td.evaluate(env, best, average=True, seed=seed) for seed in range(TRIALS))
        covered = sum(each.interval[0] <= best.value <= each.interval[1] for each in found)
        print(f"From a queue of {queue}, {covered} of {TRIALS} intervals cover the truth")


if __name__ == "__main__":
    main()
