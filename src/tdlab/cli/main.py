"""The entry point: how the program ends, after success, a mistake or Ctrl-C."""

import _thread
import atexit
import contextlib
import gc
import io
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Iterator

from tdlab.cli import INTERRUPTED, MISTAKE
from tdlab.errors import TdlabError
from tdlab.util.layout import printable


def main() -> None:
    """Run the command line."""
    with _watching_for_interrupts() as was_interrupted:
        try:
            _prepare()
            from tdlab.cli.app import app

            app()
        except BaseException as error:
            # Libraries turn Ctrl-C into errors of their own, such as ImportError.
            if isinstance(error, KeyboardInterrupt) or was_interrupted():
                sys.exit(INTERRUPTED)
            if not isinstance(error, TdlabError):
                raise
            lines = "\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]).split("\n")
            print("\n".join(map(printable, lines)), file=sys.stderr)
            sys.exit(MISTAKE)


def _prepare() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every console has arrows.
    # Importing and compiling make millions of objects, and little garbage to search for.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_: f"Warning: {printable(str(message))}\n"
    sys.unraisablehook = _unraisable


@contextlib.contextmanager
def _watching_for_interrupts() -> Iterator[Callable[[], bool]]:
    """Notice Ctrl-C without a handler, since training defers it only under the default one."""
    reader, writer = socket.socketpair()

    def was_interrupted() -> bool:
        writer.send(b"\0")  # So that there is something to read.
        return signal.SIGINT in reader.recv(4096)

    with reader, writer:
        writer.setblocking(False)
        earlier = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        try:
            yield was_interrupted
        finally:
            signal.set_wakeup_fd(earlier)


def _unraisable(event: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a finaliser or a callback from C, so send it again."""
    if not isinstance(event.exc_value, KeyboardInterrupt):
        sys.__unraisablehook__(event)
    elif threading.main_thread().is_alive():
        threading.Timer(0.01, _thread.interrupt_main).start()
    else:  # The work is done, and Python is shutting down.
        sys.stdout.flush()
        os._exit(INTERRUPTED)
