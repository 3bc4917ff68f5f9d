"""The treatment of a CTL draft, and its control."""

import re

import pandas as pd

from ctlmeta.data.columns.references import named_control, usual_control
from ctlmeta.data.columns.roles import find_column
from ctlmeta.data.columns.values import Label, find_labels
from ctlmeta.data.drafting.screening import Profile
from ctlmeta.data.drafting.time_marks import words
from ctlmeta.data.study import Study
from ctlmeta.errors import listing, prefixed

_ARMS = re.compile(r"\b(arm|treat(ment|ed)?|trt\w*|rx|intervention|\w*therapy|chemo|allocat\w+|randomi[sz]\w+)\b")
_GROUPS = re.compile(r"\b(group|grp|condition|drug)\b")  # these need a label that is named like a control
_HISTORY = re.compile(r"\b(prior|previous|past|history|age|pre)\b")
_MOST_ARMS = 6


@prefixed(None)  # screening has listed whatever is wrong with the labels
def settle_treatment(study: Study, table: pd.DataFrame, inputs: list[Profile]) -> list[str]:
    """Put the likeliest column of arms in the study, and give what the user should check."""
    given = find_column(study.get("treatment"), table, "treatment")
    likely = likely_arms(table, inputs)
    if not (name := given or next(iter(likely), None)):
        return []
    study["treatment"], labels = name, find_labels(table[name])
    problems = [f"'{name}' is drafted as the treatment, but it could be {listing(likely[1:])}."] * (
        not given and len(likely) > 1
    )
    if "control" not in study:
        study["control"] = named = _control(labels)
        if named is None:
            study["control"] = labels[0]
            problems.append(f"No arm of '{name}' is named like a control, so '{labels[0]}' is drafted. Is it?")
    return problems


@prefixed(None)
def likely_arms(table: pd.DataFrame, profiles: list[Profile]) -> list[str]:
    return [each.name for each in profiles if each.distinct <= _MOST_ARMS and _names_arms(table[each.name])]


def _names_arms(column: pd.Series) -> bool:
    name = words(str(column.name))
    if _HISTORY.search(name):
        return False
    labels = find_labels(column) if _GROUPS.search(name) else ()
    return bool(_ARMS.search(name)) or named_control(labels, range(len(labels))) is not None


def _control(labels: tuple[Label, ...]) -> Label | None:
    code = usual_control(labels)
    return None if code is None else labels[code]
