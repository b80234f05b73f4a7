"""Saving work as it goes, without replacing a file by one that holds less."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from tdlab.core.loop import Stop
from tdlab.core.state import State
from tdlab.envs.identity import difference
from tdlab.errors import TdlabError
from tdlab.saving.archive import earlier_header
from tdlab.util import interrupts
from tdlab.util.progress import Throttle
from tdlab.util.types import FilePath

CHECKPOINT_SECONDS = 10.0
JOB = ("env", "method_name", "gamma", "minimise", "horizon")


class Work(Protocol):
    @property
    def interrupted(self) -> bool: ...

    def save(self, path: FilePath, *, overwrite: bool = False) -> None: ...


class Checkpoints:
    """Unfinished work goes to `draft`: the path itself, or a file beside other work finished there.

    `grew_from` says of a file's header whether the work at hand goes on from it.
    """

    def __init__(
        self, path: FilePath, kind: str, grew_from: Callable[[State], bool] = lambda _: False
    ) -> None:
        self.path = self.draft = Path(path).expanduser()
        self.earlier = header = earlier_header(self.path, kind)
        self.holds_finished_work = bool(header) and not header["unfinished"]
        if self.holds_finished_work and not grew_from(header):
            self.draft = self.path.with_suffix(f".unfinished{self.path.suffix}")
            header = earlier_header(self.draft, kind)
        self.holds_other_unfinished_work = bool(header) and not grew_from(header)
        self._throttle = Throttle(CHECKPOINT_SECONDS)

    def now_and_then(self, so_far: Callable[[], Work | None]) -> None:
        def save() -> None:
            if (work := so_far()) is not None:
                work.save(self.draft, overwrite=True)

        self._throttle.do(save)

    def finally_save(self, work: Work, attribute: str) -> None:
        """If the file cannot be written, the error carries the work under this name."""
        target = self.draft if work.interrupted else self.path
        try:
            interrupts.deferring(lambda: work.save(target, overwrite=True))
        except (TdlabError, KeyboardInterrupt) as error:
            attach(error, attribute, work)
            raise
        if self.draft != self.path and work.interrupted:
            print(f"It is in {self.draft}, and {self.path} is as it was.", file=sys.stderr)
        elif self.draft != self.path:
            self.draft.unlink(missing_ok=True)


def protect_unfinished(path: FilePath, header: State, new: State, is_finished: bool) -> None:
    """Work that could go on gives way only to the same job, finished or further along."""
    was_stopped = header.get("snapshot", {}).get("stop") == Stop.CALLBACK
    if not (was_stopped or header.get("unfinished")):
        return
    is_other_problem = header["version"] > 1 and difference(
        header["identity"] or {}, new["identity"] or {}
    )
    is_further = header["seed"] == new["seed"] and _progress(header) <= _progress(new)
    is_repeat = is_finished and _settings(header, "budget") == _settings(new, "budget")
    is_same_job = all(_settings(header, key) == _settings(new, key) for key in JOB)
    if is_other_problem or not (is_same_job and (is_further or is_repeat)):
        raise TdlabError(
            f"{path} holds other work, which was stopped before its end. Choose another path, "
            "delete the file, or replace it with .save(path, overwrite=True)."
        )


def _settings(saved: State, key: str) -> list[object]:
    return [each.get("settings", {}).get(key) for each in saved.get("arms", [saved])]


def _progress(saved: State) -> float:
    return float(saved["snapshot"]["steps"] if "snapshot" in saved else saved.get("seconds", 0))


def attach(error: BaseException, attribute: str, work: Work) -> None:
    vars(error)[attribute] = work
    error.add_note(f"tdlab kept the work so far, as this error's .{attribute}.")
