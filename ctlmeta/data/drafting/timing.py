"""Which columns were measured before treatment and which after, judged from all of a table's names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from ctlmeta.data.drafting.time_marks import Mark, Weight, find_marks, stem_of

_BOX = re.compile(r"___\d+$")  # REDCap numbers the boxes of one question as race___0, race___1
_MOST_VISITS = 12  # a longer run of bare numbers counts items or genes
_NUMBERED_THINGS = ("", "x", "c", "q", "pc", "var", "col", "feature", "gene", "item")


class When(Enum):
    EARLIER = auto()
    FIRST = auto()  # the first of several readings, though nothing calls it a baseline
    UNDATED = auto()
    UNCLEAR = auto()  # something hints at a follow-up
    LATER = auto()


class Timing(NamedTuple):
    when: When
    stems: tuple[str, ...] = ()  # what the instrument may be called, likeliest first
    time: float = 0


# What a name without a time is, beside the same name with one.
_TWINS = {When.EARLIER: When.UNCLEAR, When.LATER: When.FIRST}


def time_names(names: Collection[str], targets: Collection[str] = ()) -> dict[str, Timing]:
    known = {name.casefold() for name in names}
    marks = {name: [] if _is_item(name, known) else find_marks(_BOX.sub("", name)) for name in names}
    series = _series(mark for found in marks.values() for mark in found)
    chosen = {name: max(found, key=lambda mark: _rank(mark, series)) for name, found in marks.items() if found}
    evidence = _Evidence(chosen, targets)
    timings = {name: _timing(name, mark, marks[name], evidence) for name, mark in chosen.items()}
    return _with_twins({name: timings.get(name, Timing(When.UNDATED)) for name in marks})


def baseline_pairs(timings: Mapping[str, Timing], measures: Iterable[str], pre: Iterable[str]) -> dict[str, str]:
    """For each measure, the last reading of its instrument among `pre`: the baseline's rather than the screening's."""
    readings = sorted((name for name in pre if timings[name].stems), key=lambda name: timings[name].time)
    last = {timings[name].stems[0]: name for name in readings}
    found = {name: [last[stem] for stem in timings[name].stems or [stem_of(name)] if stem in last] for name in measures}
    return {name: earlier[0] for name, earlier in found.items() if earlier}


class _Evidence:
    """What the other columns say about a mark."""

    def __init__(self, chosen: Mapping[str, Mark], targets: Collection[str]) -> None:
        self.series = _series(chosen.values())
        self.outcomes = {chosen[name].stem for name in targets if name in chosen}
        self.visits = {mark.label for mark in chosen.values() if mark.time > 0 and self.has_baseline(mark)}

    def times(self, mark: Mark) -> set[float]:
        times = self.series[mark.stem]
        counts_things = mark.weight <= Weight.NUMBER and (len(times) > _MOST_VISITS or mark.stem in _NUMBERED_THINGS)
        return set() if counts_things and mark.label.isdecimal() else times

    def has_baseline(self, mark: Mark) -> bool:
        return min(self.times(mark), default=1) <= 0

    def repeats(self, mark: Mark) -> bool:
        return len(self.times(mark)) > 1


def _is_item(name: str, known: Collection[str]) -> bool:
    """One of a run such as d1, d2, d3, which is not one of days."""
    found = re.fullmatch(r"([a-z])\d+", name.casefold())
    return bool(found and [f"{found[1]}{number}" in known for number in range(3)] == [False, True, True])


def _series(marks: Iterable[Mark]) -> dict[str, set[float]]:
    times = defaultdict(set)
    for mark in marks:
        times[mark.stem].add(mark.time)
    return times


def _rank(mark: Mark, series: Mapping[str, set[float]]) -> tuple[int, ...]:
    """Short of a sure mark, the time is the part in which a name differs from its fellows."""
    varies, weight = len(series[mark.stem]) > 1, mark.weight
    return (
        max(weight, Weight.LIKELY),
        varies and weight >= Weight.COUNT,
        weight == Weight.LIKELY,
        varies and weight == Weight.NUMBER,
        weight,
        mark.span[0],
    )


def _timing(name: str, mark: Mark, marks: list[Mark], evidence: _Evidence) -> Timing:
    when = _when(mark, evidence)
    clear = [each for each in marks if each.weight >= Weight.LIKELY]
    disputed = mark.weight == Weight.LIKELY and len({each.time > 0 for each in clear}) > 1
    hinted = when is When.UNDATED and any(each.weight >= Weight.COUNT for each in marks)
    if hinted or (disputed and not evidence.repeats(mark)):
        when = When.UNCLEAR
    if when is When.UNDATED:
        return Timing(when)
    # The second stem pairs grip_6m_followup with grip_baseline.
    return Timing(when, (mark.stem, stem_of(name, *(each.span for each in clear if each.time > 0))), mark.time)


def _when(mark: Mark, evidence: _Evidence) -> When:
    if mark.time <= 0:
        dated = mark.weight > Weight.NUMBER or evidence.repeats(mark)
        return When.EARLIER if dated or (mark.weight == Weight.NUMBER and evidence.times(mark)) else When.UNDATED
    if mark.weight >= Weight.LIKELY or evidence.has_baseline(mark):
        return When.LATER
    if mark.weight > Weight.LOOKALIKE and mark.label in evidence.visits and evidence.times(mark):
        return When.LATER
    if mark.weight == Weight.DOUBTFUL:
        return When.LATER if evidence.repeats(mark) else When.UNCLEAR
    if mark.weight == Weight.COUNT:
        return When.LATER if mark.time > 1 else When.FIRST
    if mark.stem in evidence.outcomes and evidence.repeats(mark):
        return When.LATER if mark.weight == Weight.NUMBER and mark.time > 1 else When.UNCLEAR
    return When.UNCLEAR if mark.weight == Weight.NUMBER and _spaced(evidence.times(mark)) else When.UNDATED


def _spaced(times: set[float]) -> bool:
    """Items are numbered 1, 2, 3, and weeks 4, 12, 24."""
    return len(times) > 1 and max(times) - min(times) > 2 * len(times) - 2


def _with_twins(timings: dict[str, Timing]) -> dict[str, Timing]:
    """`weight` is the baseline of `weight_12wk`, and may be the follow-up of `weight_before`."""
    stems = {when: {stem for each in timings.values() if each.when is when for stem in each.stems} for when in _TWINS}
    for name, timing in timings.items():
        if timing.when in (When.UNDATED, When.UNCLEAR):
            stem = stem_of(name)
            twin = next((when for when in _TWINS if stem in stems[when]), None)
            timings[name] = Timing(_TWINS[twin], (stem,)) if twin else timing
    return timings
