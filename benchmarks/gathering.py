"""What workers gain on a simulator that burns 1 ms of CPU a step.

The rate is of learning, as `run.seconds` counts it. The whole call also starts the workers.
The exit status is 1 if two workers give less than 1.7 times the rate of one.
"""

import os
import sys
import time

from common import header, row

import tdlab as td

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000


def walk(state, action, rng):
    """21 states in a row, and the last one pays."""
    done = time.thread_time() + 0.001
    while time.thread_time() < done:
        pass
    state = min(max(state + (action if rng.random() < 0.8 else -action), 0), 20)
    return state, float(state == 20), False


def walk_to_the_end(state, action, rng):
    state, reward, _ = walk(state, action, rng)
    return state, reward, state == 20


if __name__ == "__main__":
    header("Task", "Workers", "Steps a second", "Times one worker's", "Whole call, s", "Value")
    counts, gains = [n for n in (1, 2, 4, 8) if n <= len(os.sched_getaffinity(0))], []
    for name, step in {"endless": walk, "episodes": walk_to_the_end}.items():
        env, rates = td.simulator(step, start=10, actions=[-1, 1], compiled=False), {}
        for workers in (*counts, None):
            started = time.perf_counter()
            run = td.train(env, steps=STEPS, workers=workers, seed=0)
            whole, rates[workers] = time.perf_counter() - started, run.steps / run.seconds
            figures = f"{rates[workers]:.0f}", f"{rates[workers] / rates[1]:.2f}", f"{whole:.1f}"
            row(name, workers or "none", *figures, f"{run.values(10).max():.4g}")
        gains += [rates[2] / rates[1]] if 2 in rates else []
    sys.exit(min(gains, default=2) < 1.7)
