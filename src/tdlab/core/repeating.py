"""Work between steps that runs compiled, even if the steps do not."""

from collections.abc import Callable, Sequence

from tdlab.core.loop import part_at
from tdlab.core.state import Stateful
from tdlab.jit.frames import Frames, can_compile


class Repeatable(Stateful):
    def work(self, i: int) -> None:
        """Do the i-th piece of a job."""
        raise NotImplementedError


def _repeat(parts: Sequence[Repeatable], first: int, count: int, times: int) -> int:
    for i in range(times):
        part_at(parts, first).work(i)
    return times


class Repeater:
    """Calls a part's `work` so many times, or another `job` of the same form as `_repeat`.

    That code is shared by all environments.
    """

    def __init__(self, part: Stateful, job: Callable[..., int] = _repeat) -> None:
        self.part, self.frames = part, Frames(part)
        self.kernel = self.frames.entry_point(job).compiled() if can_compile() else job

    def __call__(self, times: int) -> int:
        if not can_compile():
            return self.kernel([self.part], 0, 1, times)
        self.frames.read_again()
        done = self.kernel(self.frames.rows.ctypes.data, 0, 1, times)
        self.frames.write_back()
        return done
