"""The roles of a zero-shot study's columns, and targets as changes from their baselines."""

from typing import NamedTuple

import pandas as pd

from ctlmeta.data.columns.persons import find_subject
from ctlmeta.data.columns.roles import find_column, find_columns, refuse_leak, refuse_overlap, refuse_row_labels, select
from ctlmeta.data.columns.values import is_numeric, numbers
from ctlmeta.data.trials.diary import Diary
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.options import ZeroShotOptions


class Roles(NamedTuple):
    group: str
    pre: list[str]
    post: list[str]
    baseline: dict[str, str]
    residualize: list[str]
    diary: Diary | None


def find_roles(options: ZeroShotOptions, table: pd.DataFrame, targets: list[str]) -> Roles:
    group = find_column(options.group, table, "group")
    if group is None or options.post is None:
        raise InputError("Zero-shot prediction needs `group`, and `post`: measures taken in every group.")
    row_id, time = (find_column(getattr(options, role), table, role) for role in ("id", "time"))
    subject = find_subject(table, options)
    never = {*targets, group, row_id or "", subject or ""}
    pre, post = (find_columns(getattr(options, role), table, role, never) for role in ("pre", "post"))
    baseline = _find_baselines(options, table, [*post, *targets])
    pre += [name for name in dict.fromkeys(baseline.values()) if name not in pre]
    residualize = find_columns(options.residualize, table, "residualize")
    inputs = [*pre, *post, *residualize]
    refuse_leak(targets, [*inputs, group])
    refuse_overlap(pre, post, "{} is both pre and post. Keep it in one of them.")
    refuse_overlap([group, row_id], inputs, "{} is the group or the id, so it cannot also be an input.")
    refuse_row_labels(table, inputs)
    if time is None:
        return Roles(group, pre, post, baseline, residualize, None)
    if subject is None:
        raise InputError("`time` needs `subject`, to tell whose days the rows are.")
    # Tomorrow's baseline of a target is today's target, and that of a post measure is today's post measure.
    daily = [name for name in [*pre, *post] if name != time and is_numeric(table[name])]
    daily = [
        name for name in daily if pd.Series(numbers(table[name])).groupby(table[subject].to_numpy()).nunique().max() > 1
    ]
    after = [name for name in daily if name in pre and name not in baseline.values()]
    for name in daily:
        previous, difference = Diary.names(name, "previous")
        (pre if name in pre else post).append(difference)
        pre += [previous, *(Diary.names(name, "next") if name in after else ())]
    return Roles(group, pre, post, baseline, residualize, Diary(subject, time, tuple(daily), tuple(after)))


def from_baseline(targets: pd.DataFrame, table: pd.DataFrame, baseline: dict[str, str], outcome: str) -> pd.DataFrame:
    """The targets as they are, as their change from baseline, or as 1 where they increased and 0 where not."""
    if outcome == "level":
        return targets
    if lacking := [name for name in targets if name not in baseline]:
        raise InputError(f"outcome='{outcome}' needs a baseline for {listing(lacking)}, as TARGET=PRE.")
    earlier = select(table, {baseline[name] for name in targets})
    change = pd.DataFrame({n: numbers(targets[n]) - numbers(earlier[baseline[n]]) for n in targets}, targets.index)
    return change if outcome == "change" else (change > 0).astype(float).mask(change.isna())


def _find_baselines(options: ZeroShotOptions, table: pd.DataFrame, measures: list[str]) -> dict[str, str]:
    """Pairs for columns that are not in use are passed over, so one study file serves any choice of targets."""
    known = [*table.columns, *measures]
    pairs = {}
    for later, earlier in dict(options.baseline or {}).items():
        try:
            name = find_column(later, known, "baseline")
        except InputError as error:
            warn(f"{error} That pair is not used.")
            continue
        if name in measures:
            pairs[str(name)] = str(find_column(earlier, table, "baseline"))
    return pairs
