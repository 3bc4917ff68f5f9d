"""Warnings of one kind, as one."""

import re
from collections.abc import Iterable

_QUOTED = r"(?<!\w)'.*?'(?!\w)"
_SLOT = re.compile(rf"{_QUOTED}(?:, {_QUOTED})*(?: and [\d,]+ more)?|(?<![\w.])\d+(?:[,.]\d+)*%?")
_MOST = 20


def gathered(messages: Iterable[str]) -> list[str]:
    """Two are of one kind if they differ only in quoted names and in numbers. The first is given in full."""
    kinds: dict[str, list[str]] = {}
    for message in dict.fromkeys(messages):
        kinds.setdefault(_SLOT.sub("\0", message), []).append(message)
    return [_as_one(*alike) for alike in kinds.values()]


def _as_one(first: str, *others: str) -> str:
    if not others:
        return first
    slots = [_SLOT.findall(message) for message in (first, *others)]
    differing = [place for place, values in enumerate(zip(*slots, strict=True)) if len(set(values)) > 1]
    differing.sort(key=lambda place: not slots[0][place].startswith("'"))
    cases = []
    for own in slots[1 : _MOST + 1]:
        name, *details = dict.fromkeys(own[place] for place in differing)
        cases.append(f"{name} ({'; '.join(details)})" if details else name)
    more = f" and {len(others) - _MOST:,} more" * (len(others) > _MOST)
    return f"{first} Likewise: {', '.join(cases)}{more}."
