"""The terminal while a command runs: progress bars with the time left, and Ctrl-C."""

import os
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import Progress, SpinnerColumn

from ctlmeta import progress
from ctlmeta.data.output.writing import discard_unfinished


@contextmanager
def progress_bars(shown: bool) -> Iterator[None]:
    if not shown:
        yield
        return
    bars = Progress(
        SpinnerColumn(),
        *Progress.get_default_columns(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )

    def tracker(items: Sequence[Any], description: str) -> Iterator[Any]:
        # The display runs only during a loop, so that it never draws over a result.
        bars.start()
        task = bars.add_task(description, total=len(items) if len(items) > 1 else None)
        try:
            for item in items:
                yield item
                bars.advance(task)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    try:
        with progress.tracking(tracker):
            yield
    finally:
        bars.stop()


@contextmanager
def prompt_stop() -> Iterator[None]:
    """Make Ctrl-C end the process at once.

    KeyboardInterrupt would wait for a compilation or a fit to return, and one raised during an import or a
    garbage collection ends in a traceback or is lost. So a second thread listens for the signal.
    """
    main = threading.current_thread() is threading.main_thread()
    if not main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    heard, told = socket.socketpair()
    told.setblocking(False)

    def listen() -> None:
        with heard:
            while received := heard.recv(1):
                if received[0] == signal.SIGINT:
                    discard_unfinished()
                    with suppress(OSError):
                        # A progress bar hides the cursor.
                        os.write(2, b"\x1b[?25h\nStopped.\n" if os.isatty(2) else b"Stopped.\n")
                    os._exit(130)

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    earlier = signal.set_wakeup_fd(told.fileno())
    signal.signal(signal.SIGINT, lambda *_: listener.join())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(earlier)
        told.close()
