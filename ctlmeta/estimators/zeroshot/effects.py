"""Treatment effects on outcomes that some arms lack, with what may be concluded from each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.effects import Adjustment
from ctlmeta.core.zeroshot import People
from ctlmeta.core.zeroshot.groups import Output, Sampling, gap_shares
from ctlmeta.core.zeroshot.new_study import transfer
from ctlmeta.data.columns.references import named_control
from ctlmeta.data.columns.roles import select, spelt_in
from ctlmeta.data.columns.values import label_codes, present
from ctlmeta.data.targets.target import Target
from ctlmeta.data.trials.measures import Groups, Measures
from ctlmeta.errors import InputError, listing, prefixed, warn
from ctlmeta.estimators.effects import DIFFERENCE, Cells, claim, no_effect
from ctlmeta.estimators.zeroshot.fitted import ZeroShotState

Outputs = Callable[[np.ndarray], Iterable[tuple[Target, str, Output]]]  # for the rows' cells


def require_evidence(state: ZeroShotState) -> None:
    if any(each.evidence is None for each in state.model.surrogates):
        raise InputError(
            "This model is from ctlmeta 0.1, whose files lack what an effect needs. Train it again with this version."
        )


def for_new_study(state: ZeroShotState, table: pd.DataFrame, given: pd.DataFrame | None, exact: bool) -> ZeroShotState:
    """The state whose groups are the arms of `table`. With `exact`, letter case tells labels apart."""
    if given is not None and given.notna().to_numpy().any():
        raise InputError("A new study has no measured arm. Leave out its outcomes, or fit a model to them.")
    arms = Groups.of(select(table, [state.measures.group])[state.measures.group], exact).labels
    measures = replace(state.measures, groups=arms)
    with prefixed(None):  # the rows are read again for the effects
        model = transfer(state.model, measures.people(table), len(arms))
    if blind := [arm for arm, counts in zip(arms, model.post.counts, strict=True) if not counts.any()]:
        raise InputError(
            f"No post measure was taken in {listing(blind)}, so nothing shows what its treatment did. Leave it out."
        )
    return replace(state, measures=measures, model=model, checks=())


def find_control(measures: Measures, group: np.ndarray, measured: np.ndarray, asked: Any, usual: Any) -> int:
    """`asked` must be among the rows. `usual`, the model's own, serves if it is; else a measured group is preferred."""
    arms = sorted(np.unique(group).tolist(), key=lambda code: not measured[code])
    if asked is not None:
        if (code := measures.code(asked)) not in arms:
            raise InputError(f"No row of '{measures.group}' is in the control group '{asked}'.")
        return code
    if usual is not None and (code := int(label_codes(pd.Series([usual]), measures.groups)[0][0])) in arms:
        return code
    if (named := named_control(measures.groups, arms)) is not None:
        return named
    if len(arms) > 1 and not measured[arms[0]]:
        warn(f"No arm is named like a control, so '{measures.groups[arms[0]]}' serves. Name it with `control`.")
    return arms[0]


def warn_of_unread(table: pd.DataFrame, outcomes: list[str]) -> None:
    """Without `y`, predictions replace even the values that were measured."""
    if held := [name for name in spelt_in(table, outcomes) if present(table[name]).notna().any()]:
        warn(f"X holds {listing(held)}, but without y every value is predicted. Pass the measured values as y.")


def effect_rows(
    outputs: Outputs, people: People, subjects: np.ndarray, cells: Cells, control: int, level: float
) -> Iterator[dict[str, Any]]:
    adjustment, gaps = Adjustment.of(people.pre, cells.codes, cells.subgroup), gap_shares(people.post, people.group)
    pairs, sizes = list(cells.pairs(control, subjects)), np.bincount(people.group)
    # The events of one score are taken together. Each of several classes has a score of its own.
    for _, alike in groupby(outputs(cells.codes), lambda each: (each[0].name, each[0].width > 1 and each[1])):
        (target, *_), names, events = zip(*alike, strict=True)
        sampling = Sampling.of(events, adjustment, subjects, gaps)
        measured = 2 * np.bincount(people.group, ~np.isnan(events[0].actual) | events[0].partial) > sizes
        for pair in pairs:
            means = sampling.means(people.group, pair.cells, pair.people)
            for row in cells.rows(target, names, pair, means, level):
                yield _judged(row, target, bool(measured[[pair.arm, control]].all()))


def _judged(row: dict[str, Any], target: Target, measured: bool) -> dict[str, Any]:
    """Between two measured arms no direct effect is hidden, so there is one interval and no tipping point."""
    if measured:
        row |= {"lower_if_valid": row["lower"], "upper_if_valid": row["upper"], "tipping_point": np.nan}
    else:
        nearest = float(np.clip(no_effect(row["measure"]), row["lower_if_valid"], row["upper_if_valid"]))
        row["tipping_point"] = 0.0 - nearest if row["measure"] == DIFFERENCE else 1 / nearest
    return row | {"conclusion": conclusion(row, target)}


def conclusion(row: dict[str, Any], target: Target) -> str:
    null, tipping = no_effect(row["measure"]), row["tipping_point"]
    if row["lower_if_valid"] <= null <= row["upper_if_valid"]:
        even = "" if np.isnan(tipping) else ", even if the post measures carry the whole effect"
        return f"{claim(row, target, False)}{even}."
    said = claim(row, target, True)
    if np.isnan(tipping):
        return f"{said}, as measured."
    size = f"of {tipping:+.3g}" if row["measure"] == DIFFERENCE else f"with a ratio of {tipping:.3g}"
    if row["lower"] <= null <= row["upper"]:
        return (
            f"{said} if the post measures carry the whole effect, but a direct effect {size} would leave that "
            "unproven, and cannot be ruled out."
        )
    return (
        f"{said}, even allowing for a direct effect of the usual size; it would take one {size} to leave that unproven."
    )
