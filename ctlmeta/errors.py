"""How the library tells users about their input."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class DataWarning(UserWarning):
    """Something in the data was dropped, replaced or limited."""


_prefix: ContextVar[str | None] = ContextVar("prefix", default="")


def warn(message: str) -> None:
    if (prefix := _prefix.get()) is not None:
        warnings.warn(prefix + message, DataWarning, stacklevel=3)


@contextmanager
def prefixed(text: str | None) -> Iterator[None]:
    """Start each warning in the block with `text`. With None, give no warning."""
    token = _prefix.set(None if _prefix.get() is None else text)
    try:
        yield
    finally:
        _prefix.reset(token)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [f"'{name}'" for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def suggestion(name: object, known: Iterable[object]) -> str:
    """A "did you mean" sentence, or nothing where no known name is close."""
    by_lower_case = {str(other).lower(): other for other in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[close[0]]}'?" if close else ""
