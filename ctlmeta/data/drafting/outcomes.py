"""The targets of a draft, and which of them are censored times, ordered scales or counts."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.checks.codes import means_censored
from ctlmeta.data.columns.missing import blank_codes
from ctlmeta.data.columns.roles import as_list, find_columns, loose, matching
from ctlmeta.data.columns.values import find_labels, numbers
from ctlmeta.data.drafting.event_pairs import find_pairs
from ctlmeta.data.drafting.scale_order import worded_order
from ctlmeta.data.drafting.screening import Profile
from ctlmeta.data.drafting.time_marks import words
from ctlmeta.data.files.value_labels import in_coded_order
from ctlmeta.data.study import Study, as_entries
from ctlmeta.data.study_targets import declared_targets, find_targets
from ctlmeta.data.targets.events import Event, declared_events
from ctlmeta.errors import InputError, listing, prefixed

_SCALE = re.compile(r"\b(stage|grade|rating|severity|likert|mrs|rankin|ecog|nyha|gose?)\b")
_COUNT = re.compile(
    r"^(n|no|num|nr) |\b(number of|counts?|visits|events|episodes|attacks|falls|seizures|relapses|exacerbations"
    r"|(re)?admissions|hospitali[sz]ations|infections|lesions|cases|deaths)\b"
)
_AT_RISK = re.compile(r"\b((person|patient) ?(years|yrs|months|days|time)|py(ea)?rs|at risk|exposure (time|days))\b")
_WATCHED = re.compile(r"exposure|(fu|follow ?up|observ[a-z]*) ?(time|days|weeks|months|years)?|.* (observed|followed)")
_MOST_STEPS = 11
_DOUBTS = {"count": "Is '{}' a count?", "ordinal": "Is '{}' an ordered scale, with labels to list from low to high?"}


class Outcomes:
    """Adds to `study` what is plain, and keeps in `offers` what only the user can settle."""

    def __init__(self, table: pd.DataFrame, study: Study, profiles: Sequence[Profile], guessed: list[str]) -> None:
        self.raw, self.table = table, blank_codes(table, {each.name: each.codes for each in profiles})
        self.study, self.profiles = study, {each.name: each for each in profiles}
        self.problems: list[str] = []
        self.offers: list[Study] = []
        self.never_inputs: set[str] = set()
        self._settle_times(find_targets(study, table), guessed)
        said = [*declared_targets(study), *as_list(study.get("continuous")), *as_list(study.get("categorical"))]
        declared = matching(said, list(table))
        # Screening has listed whatever is wrong with the labels.
        with prefixed(None):
            for name in (name for name in study["targets"] if name in self.profiles and name not in declared):
                for key, value, sure in _likely_kinds(self.table[name], self.profiles[name]):
                    self._add(key, value, None if sure else _DOUBTS[key].format(name))
        self._settle_exposure()

    def _settle_times(self, named: list[str], guessed: list[str]) -> None:
        given = declared_events(self.study.get("event"), list(self.table))
        taken = {*given, *(event.column for event in given.values())}
        taken.update(matching(declared_targets(self.study), list(self.table)))
        pairs, strays, doubtful = find_pairs(
            self.table, [p for p in self.profiles.values() if p.name not in taken], named
        )
        # An event column that was named without its time is wanted as a yes or no.
        targets = named or [next((t for t in pairs if pairs[t] == name), name) for name in guessed] or list(pairs)
        events = {time: Event(pairs[time]) for time in targets if time in pairs} | given
        targets = [name for name in dict.fromkeys(targets) if name not in {own.column for own in events.values()}]
        self.study["targets"] = targets
        for own in events.values():
            self._keep_censored(own.column)
        if events:
            self.study["event"] = {time: self._coded(time, event).text for time, event in events.items()}
        for time in (time for time in pairs if time not in events):
            self.problems.append(
                f"'{time}' and '{pairs[time]}' look like a censored time and its event, so neither is an input. "
                f"To model that time, run init with --target {_quoted(time)}."
            )
        for time, event in doubtful.items():
            self._add("event", {time: event}, f"Is '{time}' a time, censored as '{event}' says?")
        strays = [name for name in strays if name not in targets] if events or pairs or doubtful else []
        if strays:
            self.problems.append(f"Left out, as they look like times or events: {listing(strays)}.")
        self.never_inputs |= {*targets, *pairs, *pairs.values(), *strays}
        self.never_inputs |= {*events, *(event.column for event in events.values())}

    def _keep_censored(self, column: str) -> None:
        """Screening took every column for an input, in which being lost to follow-up is no value."""
        if (own := self.profiles.get(column)) and any(map(means_censored, own.codes)):
            own.codes[:] = [code for code in own.codes if not means_censored(code)]
            own.problems[:] = [line for line in own.problems if own.codes or not means_censored(line)]
            self.table = self.table.assign(**blank_codes(self.raw[[column]], {column: own.codes}))

    def _coded(self, time: str, event: Event) -> Event:
        """A coding that could be read either way stays as it is, so that a fit refuses it until it is settled."""
        try:
            with prefixed(None):
                event.read(self.table, time)
        except InputError:
            with prefixed(None):
                labels = find_labels(self.table[event.column])
            if loose(event.column) == "cnsr" and 0 in labels:
                self.problems.append(f"In '{event.column}', 0 is taken as the event, as CDISC has it.")
                return Event(event.column, (0,))
            self.offers += [{"event": {time: Event(event.column, (label,)).text}} for label in labels[:_MOST_STEPS]]
            causes = " Other values count as censored, which gives cause-specific hazards." * (len(labels) > 2)
            self.problems.append(
                f"'{event.column}' has {listing(labels)}. Say under [event] which is the event; "
                f"until then a fit is refused.{causes}"
            )
        return event

    def _add(self, key: str, value: Any, doubt: str | None) -> None:
        if doubt:
            self.problems.append(f"{doubt} Then check the draft's lines for {key}, and remove their #.")
            self.offers.append({key: value})
        elif isinstance(value, list):
            self.study[key] = as_list(self.study.get(key)) + value
        else:
            self.study[key] = as_entries(key, self.study.get(key)) | value

    def _settle_exposure(self) -> None:
        given = as_entries("exposure", self.study.get("exposure"))
        self.never_inputs.update(find_columns(list(given.values()), self.table, "exposure"))
        if list(given) == ["*"]:
            self.study["exposure"] = given["*"]
        if given or not any("count" in each for each in [self.study, *self.offers]):
            return
        numeric = [each.name for each in self.profiles.values() if each.kind == "number"]
        free = [name for name in numeric if name not in self.study["targets"] and self._is_positive(name)]
        at_risk = [name for name in free if _AT_RISK.search(words(name))]
        if len(at_risk) == 1 and "count" in self.study:
            self.study["exposure"] = at_risk[0]
            self.never_inputs.add(at_risk[0])
        elif likely := at_risk or [name for name in free if _WATCHED.fullmatch(words(name))]:
            self.offers += [{"exposure": name} for name in likely]
            self.never_inputs.update(likely)
            self.problems.append(f"Left out, as it may be a count's time at risk: {listing(likely)}. See exposure.")

    def _is_positive(self, name: str) -> bool:
        return bool((numbers(self.table[name])[self.profiles[name].known] > 0).mean() > 0.9)


def _likely_kinds(column: pd.Series, target: Profile) -> Iterator[tuple[str, Any, bool]]:
    """Each is a study's key, its value, and whether that is plain."""
    name = target.name
    if target.distinct < 3:
        return
    if target.kind == "category":
        labels = list(find_labels(column))
        if (order := worded_order(labels)) or len(labels) <= _MOST_STEPS:
            yield "ordinal", {name: order or in_coded_order(column) or labels}, bool(order)
        return
    values = numbers(column)[target.known]
    if (values % 1).any():
        return
    low, high = int(values.min()), int(values.max())
    steps = list(range(low, high + 1)) if high - low < _MOST_STEPS else []
    graded, tallied = bool(steps and _SCALE.search(words(name))), bool(_COUNT.search(words(name)))
    # Counts of events start near zero and trail off. A blood count does not.
    trailing = low <= 1 and values.mean() > np.median(values)
    counted = tallied and (trailing or low == 0)
    if low >= 0 and (trailing or tallied) and not graded:
        yield "count", [name], counted
    if steps and (graded or not counted):
        yield "ordinal", {name: steps}, graded


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w.]+", name) else f'"{name}"'
