"""Words for the errors that compiled code can only signal."""

import contextlib
from collections.abc import Iterator

from tdlab.core.loop import Loop
from tdlab.errors import DivergenceError, TdlabError
from tdlab.features.encoder import OutsideSpace


@contextlib.contextmanager
def explained(loop: Loop) -> Iterator[None]:
    """Run a loop within this. It also closes the loop's world."""
    try:
        yield
    except OutsideSpace:
        encoder = loop.world.encoder
        raise TdlabError(encoder.complaint(encoder.observation)) from None
    except DivergenceError:
        raise DivergenceError(
            f"A value became NaN or infinite at step {loop.steps + 1:,}: "
            f"{type(loop.agent).__name__} diverged. Lower alpha or gamma, or scale rewards down."
        ) from None
    except (IndexError, ZeroDivisionError, TypeError) as error:
        error.add_note("If this arose in your own compiled code, compiled=False shows the line.")
        raise
    finally:
        loop.world.close()
