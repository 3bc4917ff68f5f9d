"""What surrounds every command: errors, warnings, progress bars and JAX's set-up."""

import errno
import io
import os
import re
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NoReturn

import typer

from ctlmeta import progress
from ctlmeta.data.writing import discard_unfinished
from ctlmeta.errors import DataWarning, InputError
from ctlmeta_cli import hardware
from ctlmeta_cli.flags import Command, parameter, with_parameters
from ctlmeta_cli.printing import cell


def command(*, fits: bool = False) -> Callable[[Command], Command]:
    """Add --quiet, and for a command that fits models the hardware flags. A user's mistake exits 2."""
    added = [parameter("quiet", bool, False, "--quiet", "-q", help="Show no progress.")]
    if fits:
        added.append(
            parameter("device", Literal["auto", "cpu", "gpu", "tpu"], "auto", "--device", help="Where to compute.")
        )

    def decorate(function: Command) -> Command:
        def wrapper(quiet: bool, device: str = "auto", **given: Any) -> None:
            if isinstance(sys.stdout, io.TextIOWrapper):
                # A redirected result is a file, and must hold any label whatever the locale.
                sys.stdout.reconfigure(
                    encoding=sys.stdout.encoding if sys.stdout.isatty() else "utf-8", errors="replace"
                )
            try:
                with _prompt_stop(), _warnings_once(), _progress_bars(shown=not quiet and sys.stderr.isatty()):
                    hardware.configure(device)
                    function(**given)
                    sys.stdout.flush()
            except InputError as error:
                _fail(str(error), 2)
            except MemoryError:
                _fail("There is not enough memory. Use fewer rows or columns, or a larger machine.", 1)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                _fail("The disk is full, so the output is incomplete.", 1)

        return with_parameters(wrapper, function, added)

    return decorate


def _fail(message: str, status: int) -> NoReturn:
    print(f"Error: {cell(message)}", file=sys.stderr)
    raise typer.Exit(status) from None


@contextmanager
def _prompt_stop() -> Iterator[None]:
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
                    with suppress(OSError):
                        discard_unfinished()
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


@contextmanager
def _warnings_once() -> Iterator[None]:
    """Folds repeat the same warning, and nobody needs the line of code that raised it."""
    seen = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if "persistent compilation cache" in str(message):
            _discard_damaged(str(message))
        elif str(message) not in seen:
            seen.add(str(message))
            print(f"Warning: {cell(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.filterwarnings("always", ".*persistent compilation cache")
        warnings.showwarning = show
        yield


def _discard_damaged(message: str) -> None:
    """JAX compiles anew when it cannot read a cache entry, but never replaces the entry."""
    name, folder = re.match(r"Error reading .*? for '([\w<>-]+)'", message), os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if name and folder:
        with suppress(OSError):
            for entry in Path(folder).glob(f"{name[1]}-*-cache"):
                entry.unlink()


@contextmanager
def _progress_bars(shown: bool) -> Iterator[None]:
    if not shown:
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn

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
