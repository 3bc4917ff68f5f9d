"""Cells that a slip of the hand left far from a sheet's table."""

from collections.abc import Sequence

import numpy as np

from ctlmeta.errors import listing, warn

_GAPS = (20, 5)  # empty rows, and empty columns, that part a stray from the table
_MOST = 10


def find_strays(places: np.ndarray) -> np.ndarray:
    """Marks, among the (row, column) of every filled cell, the few that stand alone beyond a wide gap."""
    strays = np.zeros(len(places), bool)
    for axis, gap in enumerate(_GAPS):
        lines, counts = np.unique(places[:, axis], return_counts=True)
        # In a single column, every value is alone in its row.
        full = np.flatnonzero(counts > 1)
        last = lines[max(full[-1], len(lines) - 1 - _MOST) :] if len(full) else lines[:0]
        if len(beyond := last[1:][np.diff(last) > gap]):
            strays |= places[:, axis] >= beyond[0]
    return strays


def warn_of_strays(places: Sequence[tuple[int, int]]) -> None:
    if places:
        cells = (f"{_letters(column)}{row + 1}" for row, column in places)
        warn(f"Left out, as far from the rest of the sheet: the cell(s) {listing(cells)}.")


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)
