"""Which columns of a long table, once it has a row for each person, come from its later visits."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from ctlmeta.data.columns.values import find_labels, label_codes, present
from ctlmeta.data.drafting.time_marks import Weight, find_marks, words
from ctlmeta.data.drafting.timing import Timing, When
from ctlmeta.errors import prefixed

_ARM = re.compile(r"[ _(]+arm[ _]\d+.*", re.I)  # REDCap ends the name of each event with its arm
_BEFORE = (When.EARLIER, When.FIRST)


def time_visits(long: pd.DataFrame, row_id: str, visit: str, spread: Collection[str]) -> dict[str, Timing]:
    """The timing of each NAME_VISIT, and of each column that kept its name but was not known at the start."""
    with prefixed(None):
        labels = find_labels(long[visit], blank_only=True)
    codes = label_codes(long[visit], labels)[0]
    visits = _visits([str(labels[code]) for code in pd.unique(codes)])
    early = np.array([visits[str(label)].when in _BEFORE for label in labels])[codes]
    timings: dict[str, Timing] = {}
    for name in long.columns.drop([row_id, visit]):
        if name in spread:
            timings |= {f"{name}_{label}": each._replace(stems=(name + _arm(label),)) for label, each in visits.items()}
        elif when := _recorded(present(long[name]).notna().to_numpy(), early, long[row_id]):
            timings[name] = Timing(when)
    return timings


def _visits(labels: list[str]) -> dict[str, Timing]:
    """The labels come in order of appearance."""
    times = {label: _time(_ARM.sub("", label)) for label in labels}
    if any(time is not None and time <= 0 for time in times.values()):
        before = {label: Timing(When.EARLIER, time=t) for label, t in times.items() if t is not None and t <= 0}
    else:
        first = _first([label for label in labels if times[label] is None])
        before = {label: Timing(When.FIRST) for label in labels if _ARM.sub("", label) == first}
    return {label: before.get(label, Timing(When.LATER)) for label in labels}


def _time(label: str) -> float | None:
    """None for a visit that may or may not be the first: V1, 3, day 1, week 1 or "spring"."""
    marks = find_marks(label)
    if not marks:
        return None
    mark = max(marks, key=lambda mark: (mark.weight, mark.span))
    if mark.weight == Weight.LOOKALIKE:
        return 0 if mark.time <= 0 else None
    return None if mark.time > 0 and (mark.weight <= Weight.COUNT or mark.time in (1, 7)) else mark.time


def _first(labels: list[str]) -> str | None:
    events = [_ARM.sub("", label) for label in labels]
    numbers = {event: [int(digits) for digits in re.findall(r"\d+", words(event))] for event in events}
    return min(events, key=numbers.__getitem__) if events and all(numbers.values()) else next(iter(events), None)


def _arm(label: str) -> str:
    return "".join(_ARM.findall(label))


def _recorded(known: np.ndarray, early: np.ndarray, ids: pd.Series) -> When | None:
    """A few people lack a first visit, and their age then comes from a later one."""
    at_start, ever = ids[known & early].nunique(), ids[known].nunique()
    if not early.any():  # with no baseline, only a column that every visit repeats may be older than they are
        return None if known.sum() > ever else When.LATER
    return When.LATER if not at_start else When.UNCLEAR if at_start < 0.8 * ever else None
