"""On first use, a second core compiles the solvers while the first compiles the loop."""

import atexit
import subprocess
import sys

from tdlab.jit import compiler, patience


def start_with_first_compiling() -> None:
    compiler.before_first_compiling.append(_start)


def _start() -> None:
    import loky

    if loky.cpu_count() == 1:
        return
    quiet = subprocess.DEVNULL
    helper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet
    )
    atexit.register(helper.wait)
    atexit.register(helper.kill)


if __name__ == "__main__":
    import gc

    import tdlab as td

    gc.disable()
    patience.enabled = False
    grid = td.gridworld(3, 3, goals=[(2, 2)], slip=0.2, gamma=0.9)
    td.evaluate(grid, td.solve(grid))
