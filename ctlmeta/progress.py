"""Progress of long loops. The library is silent unless a caller installs a tracker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Tracker = Callable[[Sequence[Any], str], Iterable[Any]]

_tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


def track[Item](items: Sequence[Item], description: str) -> Iterable[Item]:
    """The items, passed through the installed tracker."""
    tracker = _tracker.get()
    return tracker(items, description) if tracker else items


@contextmanager
def tracking(tracker: Tracker) -> Iterator[None]:
    """Send every long loop in the block through `tracker(items, description)`, such as `tqdm`."""
    token = _tracker.set(tracker)
    try:
        yield
    finally:
        _tracker.reset(token)
