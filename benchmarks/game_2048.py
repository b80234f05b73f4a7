"""2048 beside moporgic/TDL2048, in CPU time: python benchmarks/game_2048.py BINARY [GAMES]

Both learn the same four 6-tuples by TD(0) with a step size of 0.1, for GAMES games (100,000 by
default, in whole thousands). A whole run counts all that each does to set up and to finish, but
not what tdlab does once a process: importing, compiling, and checking the compiled code.
With 100,000 games, tdlab then races to a mean score of 66,000.
The exit status is 1 if tdlab has under 60% of the peer's rate, or takes over half its time to that.
"""

import re
import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path

from common import header, rate, row, use_one_core

use_one_core()

import tdlab as td

EXAMPLE = runpy.run_path(Path(__file__).parents[1] / "examples" / "game_2048.py")
BLOCK, GOAL = 1000, 66_000


def peer(binary, games):
    """Return its games, moves and CPU seconds, and its mean score in the last block of games."""
    command = [binary, "-n", "4x6patt", "-a", "0.1", "-t", str(games // BLOCK)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    # For each block it prints the milliseconds taken and the moves a second.
    blocks = re.findall(r"^\d+/\d+ (\d+)ms ([\d.]+)ops", printed, re.MULTILINE)
    moves = sum(int(ms) / 1000 * float(ops) for ms, ops in blocks)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return games, moves, seconds, float(re.findall(r"local: +avg=(\d+)", printed)[-1])


def ours(game, method, **budget):
    td.train(game, method, episodes=10, seed=0)
    started = time.process_time()
    run = td.train(game, method, seed=0, **budget)
    return run.episodes, run.steps, time.process_time() - started, run.returns[-BLOCK:].mean()


def report(name, games, moves, seconds, score):
    row(name, f"{games:,}", f"{score:,.0f}", f"{seconds:.1f}", rate(moves / seconds))
    return moves / seconds, seconds, score


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    games = int(sys.argv[2]) if sys.argv[2:] else 100_000
    header("Program", "Games", "Mean score of the last 1,000", "CPU, s", "Moves a CPU second")
    their_rate, their_time, _ = report("TDL2048", *peer(sys.argv[1], games))
    our_rate, _, _ = report("tdlab", *ours(EXAMPLE["game"], EXAMPLE["TD0"], episodes=games))
    is_met = our_rate >= 0.6 * their_rate
    if games == 100_000:
        quick = ours(EXAMPLE["quick_game"], EXAMPLE["QUICK"], steps=EXAMPLE["QUICK_MOVES"])
        _, our_time, score = report("tdlab, with quick settings", *quick)
        is_met &= score >= GOAL and our_time <= their_time / 2
    print(f"\ntdlab makes {our_rate / their_rate:.0%} as many moves a second.")
    sys.exit(not is_met)
