"""How the library tells users about their input."""

import difflib
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class DataWarning(UserWarning):
    """Something in the data was dropped, replaced or limited."""


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)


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
