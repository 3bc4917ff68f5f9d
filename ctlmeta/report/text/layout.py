"""Paragraphs and tables as lines that fit a width."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from ctlmeta.report.text.cells import Bounded
from ctlmeta.report.text.facts import printable

_LEAST_TEXT, _GAP = 18, "  "
# A flag stays with its quoted value, so that the two can be copied.
_WORD = re.compile(r'--[\w-]+ "[^"]{0,40}"\S*|\S+')


def length(text: str) -> int:
    """In columns of the terminal: an ideograph takes two, and an accent none."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else not unicodedata.combining(each) for each in text)


def wrapped(text: str, width: int, first: str = "", later: str = "") -> list[str]:
    """`first` and `later` start the first line and the others."""
    lines, room = [first], width - max(length(first), length(later))
    for place, word in enumerate(piece for own in _WORD.findall(printable(text)) for piece in _pieces(own, room)):
        if place and length(lines[-1]) + 1 + length(word) > width:
            lines.append(later + word)
        else:
            lines[-1] += " " * bool(place) + word
    return lines


def _pieces(word: str, room: int) -> Iterator[str]:
    while length(word) > room:
        cut = max((end for end in range(1, room + 1) if length(word[:end]) <= room), default=1)
        yield word[:cut]
        word = word[cut:]
    yield word


def table_lines(header: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> Iterator[str]:
    """Headings and then text fold first. Columns that still do not fit go below, with the rows' labels again."""
    widths = _widths(header, rows, width)
    bounded = [place for place in range(len(header)) if any(isinstance(row[place], Bounded) for row in rows)]
    for number, part in enumerate(_parts(widths, width, min(bounded, default=1) or 1)):
        own = [widths[place] for place in part]
        yield from [""] * bool(number)
        yield from _row([header[place] for place in part], own)
        yield _GAP.join("─" * each for each in own)
        for row in rows:
            yield from _row([row[place] for place in part], own)


def _widths(header: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> list[int]:
    columns = [[row[place] for row in rows] for place in range(len(header))]
    cells = [max(map(length, column), default=0) for column in columns]
    fixed = [max((length(cell) for cell in column if isinstance(cell, Bounded)), default=0) for column in columns]
    words = [min(max(map(length, name.split()), default=1), _LEAST_TEXT) for name in header]
    widths = [max(length(name), own, 1) for name, own in zip(header, cells, strict=True)]
    folded = [max(own, min(cell, _LEAST_TEXT)) for own, cell in zip(fixed, cells, strict=True)]
    for floors in (cells, folded):
        while sum(widths) + len(_GAP) * (len(widths) - 1) > width:
            spare = [own - max(floor, word) for own, floor, word in zip(widths, floors, words, strict=True)]
            if max(spare) <= 0:
                break
            widths[spare.index(max(spare))] -= 1
    return [min(each, width - len(_GAP) - min(widths[0], _LEAST_TEXT)) if len(widths) > 1 else each for each in widths]


def _parts(widths: list[int], width: int, labels: int) -> list[list[int]]:
    """The first `labels` columns start each part, or just the first where they would leave no room."""
    if sum(widths[:labels]) + len(_GAP) * labels + max(widths[labels:], default=0) > width:
        labels = 1
    parts = [list(range(labels))]
    for place in range(labels, len(widths)):
        if len(parts[-1]) > labels and sum(widths[each] + len(_GAP) for each in parts[-1]) + widths[place] > width:
            parts.append(list(range(labels)))
        parts[-1].append(place)
    return parts


def _row(cells: Sequence[str], widths: Sequence[int]) -> Iterator[str]:
    for line in zip_longest(*map(wrapped, cells, widths, strict=True), fillvalue=""):
        yield _GAP.join(text + " " * (own - length(text)) for text, own in zip(line, widths, strict=True)).rstrip()
