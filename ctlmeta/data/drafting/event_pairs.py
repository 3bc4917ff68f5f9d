"""Which columns are a time and its event, judged from their names and values."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from ctlmeta.data.columns.values import numbers
from ctlmeta.data.drafting.screening import Profile
from ctlmeta.data.drafting.time_marks import words

_UNTIL = {"time", "times", "to", "until", "till", "tte", "survival", "surv", "followup", "follow", "fu", "aval"}
_UNITS = {"t", "day", "days", "week", "weeks", "month", "months", "mo", "mos", "year", "years", "yrs", "duration"}
_ENDED = {"event", "evt", "cens", "censor", "censored", "censoring", "cnsr"}
_STATES = {"status", "stat", "delta", "ind", "indicator", "flag", "outcome", "observed", "occurred", "e", "d"}
_FILLERS = {"up", "of", "in", "at", "is", "had", "last", "first", "len", "length"}
_DEATH = {"death", "dead", "died", "deceased", "dth", "mortality", "vital", "os", "overall", "alive", "survived"}
_ENDPOINT = re.compile(r"death|[a-z]{1,2}fs|dss|pfi|dfi|ttp|relapse.*|recur.*|progress.*|fail(ed|ure)|metastasis")
_GLUED = re.compile(r"\b([a-z]+?)(time|stat|status|days|months|cens|event)\b")
_ABBREVIATED = re.compile(r"([a-z]{1,2}) ?time")
_MOST_STATES = 4  # censored, and up to three causes
_LEAST_TIMES = 6


class Pairs(NamedTuple):
    events: dict[str, str]  # for each time
    strays: list[str]  # columns that look like one half of a pair
    doubtful: dict[str, str]  # for a target that may be a time, the event that nothing else claims


class _Half(NamedTuple):
    name: str
    stem: str  # what happens; empty in a plain `time` or `status`
    plain: bool  # its name says that it is a time to something, or an event

    @property
    def sure(self) -> bool:
        return bool(_ENDPOINT.fullmatch(self.stem)) or self.plain


def find_pairs(table: pd.DataFrame, profiles: Sequence[Profile], targets: Collection[str]) -> Pairs:
    """Halves that share a stem or an initial go together, then those of which one has none. Targets choose first."""
    ordered = sorted(profiles, key=lambda each: each.name not in targets)
    times = [half for each in ordered if (half := _as_time(table, each))]
    times.sort(key=lambda each: (each.name not in targets, bool(each.stem), not each.plain))
    events = [_as_event(each.name) for each in ordered if each.distinct <= _MOST_STATES]
    events.sort(key=lambda each: (each.name not in targets, not each.plain, bool(each.stem)))
    found: dict[str, str] = {}
    for fits in (_same_stem, _same_initial, _one_unnamed):
        for time in (each for each in times if each.name not in found):
            free = (each for each in events if each.name not in found.values() and fits(time, each))
            if event := next((each for each in free if _timed(table, time.name, each.name)), None):
                found[time.name] = event.name
    unpaired = [each for each in [*times, *events] if each.name not in {*found, *found.values()}]
    marks = [each.name for each in unpaired if each.plain and each in events and each.name not in targets]
    lone = [
        each.name for each in ordered if each.name in targets and each.name not in found and _may_be_time(table, each)
    ]
    return Pairs(found, [each.name for each in unpaired if each.sure], dict(zip(lone, marks, strict=False)))


def _parts(name: str) -> list[str]:
    return _GLUED.sub(r"\1 \2", words(name)).split()


def _stem(parts: list[str]) -> str:
    rest = [part for part in parts if part not in _UNTIL | _UNITS | _ENDED | _STATES | _FILLERS]
    return "".join(dict.fromkeys("death" if part in _DEATH else part for part in rest))


def _may_be_time(table: pd.DataFrame, profile: Profile) -> bool:
    """A few negative values are slips, which a fit will name."""
    if profile.kind != "number" or profile.distinct < _LEAST_TIMES:
        return False
    return bool((numbers(table[profile.name])[profile.known] < 0).mean() <= 0.05)


def _as_time(table: pd.DataFrame, profile: Profile) -> _Half | None:
    parts = _parts(profile.name)
    stem = _stem(parts)
    timelike = (_UNTIL | _UNITS) & set(parts) or _ENDPOINT.fullmatch(stem)
    if not (timelike and _may_be_time(table, profile)):
        return None
    if "year" in parts and numbers(table[profile.name])[profile.known].min() > 1800:  # of the calendar
        return None
    plain = _UNTIL & set(parts) and (not stem or "to" in parts or _ABBREVIATED.fullmatch(words(profile.name)))
    return _Half(profile.name, stem, bool(plain))


def _as_event(name: str) -> _Half:
    parts = _parts(name)
    return _Half(name, _stem(parts), bool(_ENDED & set(parts)) and not _stem(parts))


def _same_stem(time: _Half, event: _Half) -> bool:
    """`smoking_years` beside `smoking_status` is no pair."""
    said = _UNTIL & set(_parts(time.name)) or _ENDED & set(_parts(event.name))
    return bool(time.stem and time.stem == event.stem and (said or time.sure))


def _one_unnamed(time: _Half, event: _Half) -> bool:
    if time.stem:
        return time.sure and _is_bare(event)
    return _is_bare(event) or bool(_ENDPOINT.fullmatch(event.stem) and (time.plain or event.stem == "death"))


def _same_initial(time: _Half, event: _Half) -> bool:
    """As in rtime and recur."""
    short = _ABBREVIATED.fullmatch(words(time.name))
    return bool(short and event.sure and event.stem.startswith(short[1]))


def _is_bare(event: _Half) -> bool:
    return not event.stem and len(event.name) > 1 and bool((_ENDED | _STATES) & set(_parts(event.name)))


def _timed(table: pd.DataFrame, time: str, event: str) -> bool:
    """A time that only those with the event have is not censored."""
    timed = pd.Series(numbers(table[time]) > 0).groupby(table[event].to_numpy()).mean()
    return bool((timed > 0.2).sum() >= 2)
