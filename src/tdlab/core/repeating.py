"""Work between steps that runs compiled, even if the steps do not."""

from collections.abc import Sequence

from tdlab.core.loop import part_at
from tdlab.core.state import Stateful
from tdlab.jit.frames import Frames, can_compile


class Repeatable(Stateful):
    def work(self, i: int) -> None:
        """Do the i-th piece of a job."""
        raise NotImplementedError


class Repeater:
    """Calls a part's `work` so many times. That code is shared by all environments."""

    def __init__(self, part: Repeatable) -> None:
        self.part, self.frames = part, Frames(part)
        self.kernel = self.frames.compile(_repeat, False, 1) if can_compile() else None

    def __call__(self, times: int) -> None:
        if self.kernel is None:
            _repeat([self.part], 0, 1, times)
        else:
            self.frames.read_again()
            self.kernel(self.frames.rows.ctypes.data, 0, 1, times)
            self.frames.write_back()


def _repeat(parts: Sequence[Repeatable], first: int, count: int, times: int) -> int:
    for i in range(times):
        part_at(parts, first).work(i)
    return count
