"""What surrounds every command: errors, warnings, progress bars and JAX's set-up."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import typer

from ctlmeta import progress
from ctlmeta.errors import DataWarning, InputError
from ctlmeta_cli import hardware
from ctlmeta_cli.flags import Command, parameter, with_parameters


def command(*, fits: bool = False) -> Callable[[Command], Command]:
    """Add --quiet, and for a command that fits models the hardware flags. A user's mistake exits 2."""
    added = [parameter("quiet", bool, False, "--quiet", "-q", help="Show no progress.")]
    if fits:
        added.append(
            parameter("device", Literal["auto", "cpu", "gpu", "tpu"], "auto", "--device", help="Where to compute.")
        )

    def decorate(function: Command) -> Command:
        def wrapper(quiet: bool, device: str = "auto", **given: Any) -> None:
            try:
                hardware.configure(device)
                with _warnings_once(), _progress_bars(shown=not quiet and sys.stderr.isatty()):
                    function(**given)
            except InputError as error:
                print(f"Error: {error}", file=sys.stderr)
                raise typer.Exit(2) from None
            except KeyboardInterrupt:
                print("Stopped.", file=sys.stderr, flush=True)
                # A normal exit would wait for the computation in flight.
                os._exit(130)

        return with_parameters(wrapper, function, added)

    return decorate


@contextmanager
def _warnings_once() -> Iterator[None]:
    """Folds repeat the same warning, and nobody needs the line of code that raised it."""
    seen = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = show
        yield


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
