"""Which columns of a file a study's outcomes are, and what its keys mean in that file's value labels."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ctlmeta.data.columns.roles import SHAPING, as_list, find_columns, loose, matching
from ctlmeta.data.columns.values import MISSING_WORDS
from ctlmeta.data.files.value_labels import as_held, in_coded_order
from ctlmeta.data.study import Study, as_entries
from ctlmeta.data.targets.events import Event, declared_events
from ctlmeta.errors import InputError, listing, warn

_DECLARING = ("event", "ordinal", "count")


def declared_targets(study: Study) -> list[Any]:
    """The times, scales and counts, as they were typed."""
    return [name for key in _DECLARING for name in as_list(study.get(key))]


def numeric_columns(study: Study) -> list[Any]:
    """Those that are numbers, whatever labels or level a file gives them."""
    exposures = as_entries("exposure", study.get("exposure")).values()
    return [*as_list(study.get("event")), *as_list(study.get("count")), *exposures]


def worded_scales(study: Study) -> list[Any]:
    """Those with a label such as NA, which among numbers would be read as missing."""
    scales = as_entries("ordinal", study.get("ordinal"))
    return [name for name, labels in scales.items() if MISSING_WORDS & set(map(loose, as_list(labels)))]


def find_targets(study: Study, table: pd.DataFrame) -> list[str]:
    """The named targets, or else the declared ones. An event column stands for its time."""
    _refuse_spread(study, table)
    events = declared_events(study.get("event"), list(table))
    labels = [name for key in ("id", "subject", "group") for name in find_columns(study.get(key), table, key)]
    declared = {key: find_columns(study.get(key), table, key, labels) for key in _DECLARING}
    named = find_columns(study.get("targets"), table, "targets", labels)
    targets = [time for name in named for time in _times_of(name, events, named) or [name]]
    targets = list(dict.fromkeys(targets or (name for names in declared.values() for name in names)))
    for key, names in declared.items():
        if idle := [name for name in names if name not in targets]:
            warn(f"{key} names {listing(idle)}, but acts only on targets. Add it to them if it is an outcome.")
    return targets


def with_events(targets: list[str], study: Study, table: pd.DataFrame) -> list[str]:
    """The targets, each time followed by its event column."""
    events = declared_events(study.get("event"), list(table))
    columns = ([name, events[name].column] if name in events else [name] for name in targets)
    return list(dict.fromkeys(name for each in columns for name in each))


def in_value_labels(study: Study, table: pd.DataFrame) -> Study:
    """The keys that value labels change. A value may be typed as its number or its label; numbers order a scale."""
    events, scales = declared_events(study.get("event"), list(table)), as_entries("ordinal", study.get("ordinal"))
    held = {time: Event(own.column, tuple(as_held(table[own.column], own.labels))) for time, own in events.items()}
    typed = {name: labels for key, labels in scales.items() for name in find_columns(key, table, "ordinal")}
    orders = {
        name: order
        for name, labels in typed.items()
        if (order := as_held(table[name], as_list(labels)) or in_coded_order(table[name])) != as_list(labels)
    }
    changed = {"event": {time: own.text for time, own in held.items()}} if held != events else {}
    return changed | ({"ordinal": typed | orders} if orders else {})


def _times_of(column: str, events: Mapping[str, Event], named: Iterable[str]) -> list[str]:
    times = [time for time, event in events.items() if event.column == column]
    return [time for time in times if time in named] or times


def _refuse_spread(study: Study, table: pd.DataFrame) -> None:
    typed = [name for time, own in (study.get("event") or {}).items() for name in (time, str(own).partition("=")[0])]
    if spread := matching(typed, table.attrs.get(SHAPING, {}).get("spread", [])):
        raise InputError(
            f"{listing(spread)} changes between a person's visits, but a person has one time and one event. "
            "Write the final values in each of their rows, or in one of them and leave the others empty."
        )
