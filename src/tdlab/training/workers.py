"""Who does work that is spread: processes of our own, the user's executor, or a Dask cluster."""

import contextlib
import signal
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass

from tdlab.errors import TdlabError
from tdlab.util.checks import missing_extra, whole

# For a pool of processes, whose parent attends to Ctrl-C.
DEAF_TO_CTRL_C = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}


@dataclass(frozen=True)
class Workers:
    """The user's `workers=`, `executor=` and `scheduler=`. It is false if none was given."""

    wanted: int | None = None
    executor: Executor | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.wanted is not None:
            whole("workers", self.wanted, 1, 100_000)
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise TdlabError(
                f"executor must be a concurrent.futures.Executor or a Dask client, not "
                f"{self.executor!r}."
            )
        if self.executor is not None and self.scheduler:
            raise TdlabError("Give executor or scheduler, not both.")

    def __bool__(self) -> bool:
        return self != Workers()

    @property
    def count(self) -> int:
        """As many as were wanted, or else one for each core."""
        import loky

        return int(self.wanted or loky.cpu_count())

    @contextlib.contextmanager
    def connected(self) -> Iterator[tuple[int, Executor | None]]:
        """Yield the number of workers, and their executor unless we are to start them."""
        with _client(self.scheduler) if self.scheduler else contextlib.nullcontext() as client:
            given = client or self.executor
            if given is not None and hasattr(given, "nthreads") and hasattr(given, "get_executor"):
                yield max(1, sum(given.nthreads().values())), given.get_executor(pure=False)
            else:
                yield self.count, given


@contextlib.contextmanager
def processes(count: int) -> Iterator[Executor]:
    """Loky's workers start clean without importing the user's script, so it needs no guard.

    An exception kills them, but only if no job was cancelled, which breaks loky's clean-up.
    Otherwise they wait half a minute for more work.
    """
    import loky

    pool = loky.get_reusable_executor(count, timeout=30, **DEAF_TO_CTRL_C)
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, kill_workers=True)
        raise


def _client(address: str) -> Executor:
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("A scheduler needs Dask", "dask") from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TdlabError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
