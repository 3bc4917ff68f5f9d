"""What surrounds every command: its common flags, and how errors and warnings are shown."""

import errno
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NoReturn

import typer

from ctlmeta.errors import DataWarning, InputError
from ctlmeta.report.text.gathering import gathered
from ctlmeta_cli import cluster, hardware
from ctlmeta_cli.flags import Command, parameter, with_parameters
from ctlmeta_cli.help_pages import MACHINES, GroupedCommand, show_all
from ctlmeta_cli.printing import print_error, print_message
from ctlmeta_cli.terminal import progress_bars, prompt_stop

_EVERY = [
    parameter("quiet", bool, False, "--quiet", "-q", help="Show no progress."),
    parameter("help_all", bool, False, "--help-all", callback=show_all, is_eager=True, help="Describe every option."),
]
_FITTING = [
    parameter(
        "device",
        Literal["auto", "cpu", "gpu", "tpu"],
        "auto",
        "--device",
        metavar="KIND",
        help="auto, cpu, gpu or tpu.",
        rich_help_panel=MACHINES,
    ),
    *(
        parameter(name, kind | None, None, f"--{name}", metavar=metavar, help=help, rich_help_panel=MACHINES, **limits)
        for name, kind, metavar, help, limits in [
            ("coordinator", str, "HOST:PORT", "The address of process 0, or slurm.", {}),
            ("processes", int, "N", "How many processes run this command.", {"min": 1}),
            ("process", int, "N", "Which of them this is, from 0.", {"min": 0}),
        ]
    ),
]


def command(app: typer.Typer, example: str, *, fits: bool = False, **details: Any) -> Callable[[Command], Command]:
    """Add a command to `app`, with the common flags. A user's mistake exits 2."""

    def decorate(function: Command) -> Command:
        def wrapper(quiet: bool, help_all: bool, device: str = "auto", **given: Any) -> None:
            machines = [given.pop(name, None) for name in ("coordinator", "processes", "process")]
            if isinstance(sys.stdout, io.TextIOWrapper):
                # A redirected result is a file, and must hold any label whatever the locale.
                sys.stdout.reconfigure(
                    encoding=sys.stdout.encoding if sys.stdout.isatty() else "utf-8", errors="replace"
                )
            try:
                with prompt_stop(), _warnings_last(), progress_bars(shown=not quiet and sys.stderr.isatty()):
                    hardware.configure(device)
                    with cluster.joined(*machines):
                        hardware.require(device)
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

        flagged = with_parameters(wrapper, function, _FITTING * fits + _EVERY)
        return app.command(cls=GroupedCommand, epilog=f"ctlmeta {example}", **details)(flagged)

    return decorate


def _fail(message: str, status: int) -> NoReturn:
    print_error(message)
    raise typer.Exit(status) from None


@contextmanager
def _warnings_last() -> Iterator[None]:
    """They follow the answer, with those of one kind as one. Nobody needs the line of code that raised them."""
    seen: dict[str, None] = {}

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        seen[str(message)] = None

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = show
            yield
    finally:
        if seen and sys.stderr.isatty():
            print(file=sys.stderr)
        for message in gathered(seen):
            print_message("Warning", message)
