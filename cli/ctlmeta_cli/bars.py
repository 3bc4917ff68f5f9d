"""Progress bars, with the time left."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ctlmeta import progress


@contextmanager
def progress_bars(shown: bool) -> Iterator[None]:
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
