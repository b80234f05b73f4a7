"""What a study's extra curves cost, in CPU time: `python benchmarks/curves.py`."""

import time

import tdlab as td

METHODS = [td.Sarsa(alpha=0.5, epsilon=0.1), td.QLearning(alpha=0.5, epsilon=0.1)]
STUDY = {"runs": 1000, "episodes": 500, "points": 100, "seed": 0, "workers": 1}


def seconds(at_once: tuple[str, ...] = (), later: tuple[str, ...] = ()) -> float:
    """Return the least of several times, of which the first includes compiling."""
    times = []
    for _ in range(8):
        started = time.process_time()
        td.compare("cliff", METHODS, measures=at_once, **STUDY).record(*later)
        times.append(time.process_time() - started)
    return min(times)


if __name__ == "__main__":
    plain = seconds()
    print(f"1,000 runs of two methods on the cliff, 500 episodes, 100 points: {plain:.3f} s")
    for measure in ("value", "regret", "error"):
        at_once, later = seconds(at_once=(measure,)) / plain, seconds(later=(measure,)) / plain
        print(f"{measure}: {at_once:.2f} times that with measures=, {later:.2f} if asked later")
