"""The label of a column with which its other labels are compared."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.ctl.contrasts import Contrasts
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import loose
from ctlmeta.data.columns.values import Label, label_codes, label_key
from ctlmeta.errors import InputError, listing, suggestion

_CONTROL_WORDS = ("control", "placebo", "ctrl", "sham", "usual", "standard", "waitlist", "untreated", "vehicle", "none")
_NOTHING = ("0", "no", "n", "false")


def named_control(labels: Sequence[Label], candidates: Sequence[int]) -> int | None:
    """The first of the candidates that is named like a control."""
    return next((code for word in _CONTROL_WORDS for code in candidates if loose(labels[code]).startswith(word)), None)


def usual_control(labels: Sequence[Label]) -> int | None:
    """The arm that is named like a control, or else like no treatment."""
    named = named_control(labels, range(len(labels)))
    untreated = (code for code, own in enumerate(labels) if loose(label_key(own)) in _NOTHING)
    return next(untreated, None) if named is None else named


def find_label(column: str, labels: Sequence[Label], asked: Any) -> int:
    if (code := int(label_codes(pd.Series([asked]), labels)[0][0])) < 0:
        raise InputError(
            f"'{column}' has no '{asked}': its labels are {listing(labels, 20)}.{suggestion(asked, labels)}"
        )
    return code


def reference_code(column: str, labels: Sequence[Label], chosen: Mapping[str, Any]) -> int:
    """The user's choice, else one that is named like a control, else the first."""
    if column in chosen:
        return find_label(column, labels, chosen[column])
    return named_control(labels, range(len(labels))) or 0


def contrasts_of(encoding: Encoding, chosen: Mapping[str, Any]) -> Contrasts | None:
    """For the columns with an indicator for each label. Of two labels, the reference has none."""
    scale = encoding.scaling.scale
    reference, ratio = np.zeros(len(scale), int), np.zeros(len(scale))
    for column, labels in encoding.labels.items():
        if len(labels) > 2:
            place = encoding.places[column]
            reference[place] = place.start + reference_code(column, labels, chosen)
            ratio[place] = scale[place] / scale[reference[place]]
    return Contrasts(reference, ratio) if ratio.any() else None


def facing(encoding: Encoding, chosen: Mapping[str, Any]) -> Encoding:
    """With the indicator of each column of two labels on the one that is not its chosen reference."""
    for column, labels in encoding.labels.items():
        if column in chosen and find_label(column, labels, chosen[column]) and len(labels) == 2:
            encoding = encoding.flipped(column)
    return encoding
