"""The column that says whether a time ended in the event or was censored."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.data.columns.roles import as_list, find_column, find_columns, loose, rejoined
from ctlmeta.data.columns.values import Label, find_labels, label_codes, label_key, row_name
from ctlmeta.errors import InputError, listing

_YES, _NO = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n"}
_HAPPENED = {"event", "dead", "died", "death", "deceased"}
_CENSORED = {"censored", "censor", "alive", "living", "no event"}
_REVERSED = re.compile(r"censor|(?<![a-z])(is)?(cens|cnsr|alive|surviv(ed|or))(?![a-z])|free$")
_NAMED = re.compile(r"event|status|dead|death|died|cens|cnsr")


class Event(NamedTuple):
    column: str
    labels: tuple[Label, ...] = ()  # those that mean the event, where the user said

    @classmethod
    def named(cls, given: Any, columns: Sequence[str]) -> Event:
        """From "status", "status=2" or "status=1,2"."""
        if not isinstance(given, str) or "=" not in given or loose(given) in map(loose, columns):
            return cls(str(find_column(given, columns, "event")))
        column, labels = given.split("=", 1)
        return cls(str(find_column(column.strip(), columns, "event")), tuple(map(str.strip, labels.split(","))))

    @property
    def text(self) -> str:
        return f"{self.column}={','.join(map(label_key, self.labels))}" if self.labels else self.column

    @property
    def doubtful(self) -> bool:
        """Whether, by the column's name, 1 may as well mean censored."""
        return bool(_REVERSED.search(loose(self.column)))

    @property
    def cause(self) -> set[str]:
        return {loose(label_key(_as_number(label))) for label in self.labels}

    def read(self, outcomes: pd.DataFrame, time: str) -> np.ndarray:
        """1 for the event, 0 for censoring, and NaN where unknown."""
        column = outcomes[self.column]
        found = find_labels(column)
        happened = _among(found, self._spelt(found) or self._usual(column, found, time))
        return np.append(happened, np.nan)[label_codes(column, found)[0]]

    def absent(self, outcomes: pd.DataFrame) -> list[Label]:
        """The values that were named as the event, and that no row has."""
        found = find_labels(outcomes[self.column])
        return [label for label in self._spelt(found) if not _among(found, [label]).any()]

    def _spelt(self, found: tuple[Label, ...]) -> list[Label]:
        return rejoined(list(self.labels), list(map(str, found)))

    def marks(self, outcomes: pd.DataFrame, time: str) -> np.ndarray:
        """How the column most often writes censoring, and the event."""
        column, found = outcomes[self.column], self.read(outcomes, time)
        seen = [column[found == code].value_counts().index[:1].tolist() for code in (0, 1)]
        event = (seen[1] or [*self.labels, 1])[0]
        if isinstance(event, str) and loose(event) not in _YES:
            return np.array([(seen[0] or ["censored"])[0], event], object)
        return np.array([(seen[0] or [False if event is True else 1 * (event == 0)])[0], event], object)

    def _usual(self, column: pd.Series, found: tuple[Label, ...], time: str) -> list[Label]:
        """The labels that mean the event, where they can mean nothing else."""
        words = [loose(label_key(label)) for label in found]
        coded = set(words) <= _YES | _NO
        if coded and not (words and self.doubtful):
            return [label for label, word in zip(found, words, strict=True) if word in _YES]
        if set(words) <= _HAPPENED | _CENSORED or (len(words) == 2 and len(_CENSORED & set(words)) == 1):
            return [label for label, word in zip(found, words, strict=True) if word not in _CENSORED]
        odd = next((n for n, word in enumerate(words) if word not in _YES | _NO), len(words) - 1)
        row = row_name(column, int((label_codes(column, found)[0] == odd).argmax()))
        why = "by its name either value could mean the event" if coded else f"{row} has '{found[odd]}'"
        # Of 1 and 2 the event is usually 2, but words, and a name like "censored", give no such hint.
        value = "VALUE" if coded or isinstance(found[odd], str) else found[odd]
        others = (
            " Every other value then counts as censored: competing risks are handled only as cause-specific hazards."
        )
        raise InputError(
            f"The event column '{self.column}' has {listing(found)}, and {why}. Code it 1 for the event and 0 for "
            f"censored, or say which value is the event, as in --event {time}={self.column}={value} or "
            f'event={{"{time}": "{self.column}={value}"}}.{others * (len(found) > 2)}'
        )


def declared_events(given: Any, columns: Sequence[str]) -> dict[str, Event]:
    """From the `event` option, for each time column."""
    if not isinstance(given or {}, Mapping):
        raise InputError(f"event pairs each time with its event column, such as {{'time': 'died'}}; not {given!r}.")
    pairs = {
        name: Event.named(own, columns)
        for key, own in (given or {}).items()
        for name in find_columns(key, columns, "event")
    }
    if both := [event.column for event in pairs.values() if event.column in pairs]:
        raise InputError(f"In event, {listing(both)} is both a time and an event column. Give TIME=EVENT.")
    return pairs


def time_and_event(y: pd.DataFrame) -> tuple[str, str]:
    """Which of two columns is which. An event is true or false, or else has the fewer values."""
    if y.shape[1] != 2:
        raise InputError(
            f"y must have two columns, the time and the event, but it has {y.shape[1]}. "
            "Pass table[['time', 'event']] or a structured array, or name the pairs in `event`."
        )

    def like_event(name: str) -> tuple[bool, bool, bool, int]:
        values = y[name].dropna()
        coded = values.dtype.kind not in "iuf" or values.isin([0, 1]).all()
        return (
            values.dtype.kind == "b",
            values.nunique() <= 3 and coded,
            bool(_NAMED.search(loose(name))),
            -values.nunique(),
        )

    time, event = sorted(as_list(y.columns), key=like_event)
    return time, event


def _among(found: Sequence[Label], events: Sequence[Label]) -> np.ndarray:
    return label_codes(pd.Series(found, dtype=object).map(_as_number), list(map(_as_number, events)))[0] >= 0


def _as_number(label: Label) -> Label:
    """True, "TRUE" and 1 are one code."""
    return {"true": 1, "false": 0}.get(loose(label), label)
