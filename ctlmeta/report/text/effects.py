"""A model's `effects` as text."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.estimators.effects import DIFFERENCE, MODEL, OUTCOMES, no_effect
from ctlmeta.report.text.cells import Block, Table, interval, number, p_equals, p_value, percent, span

_MOST_SENTENCES = 4
_ADJUSTED = {
    None: "Effects are adjusted for the pre inputs.",
    OUTCOMES: "Effects are adjusted for all the model's inputs, and not shrunk.",
    MODEL: "No outcomes were read: these are the effects that the model expects in these people.",
}
_DIRECT = (
    " An estimate's interval allows for a direct effect, which no post measure shows. 'If valid' assumes that there "
    "is none, and one as large as the tipping point would bring that interval to no effect."
)
_INTERACTION = " The p-value tests whether the effect differs between subgroups, and is not corrected for their number."


def effect_blocks(effects: pd.DataFrame) -> Iterator[Block]:
    """At a glance, subgroups have the headline measure only."""
    yield from effect_sentences(effects)
    yield from effect_tables(effects[effects["headline"] | effects["subgroup"].isna()] if "by" in effects else effects)


def effect_sentences(effects: pd.DataFrame) -> Iterator[str]:
    """Of the headline measures. Where some arms rest on predictions, they are the question."""
    if not len(effects):
        return
    headline = effects[effects["headline"]]
    overall = headline[headline["subgroup"].isna()] if "subgroup" in effects else headline
    overall = overall[rest] if (rest := predicted(overall)).any() else overall
    yield from map(_sentence, overall.head(_MOST_SENTENCES).itertuples())
    if len(overall) > _MOST_SENTENCES:
        yield f"The table of effects has {len(overall) - _MOST_SENTENCES:,} more such comparisons."
    if "subgroup" in effects:
        tests = headline.merge(overall[["target", "group"]]).dropna(subset="interaction_p")
        yield from _interactions(tests.drop_duplicates(["target", "group", "by"]))


def predicted(effects: pd.DataFrame) -> pd.Series:
    """Marks the rows that rest on an unmeasured arm."""
    return effects["tipping_point"].notna() if "tipping_point" in effects else pd.Series(False, effects.index)


def _sentence(row: Any) -> str:
    """The row's conclusion, with the interval on which it rests."""
    claim, against, rest = row.conclusion.rpartition(f" against '{row.versus}'")
    null, look, wide = no_effect(row.measure), _look(row), ""
    ends = row.lower, row.upper
    if hasattr(row, "lower_if_valid") and ends[0] <= null <= ends[1]:
        valid = row.lower_if_valid, row.upper_if_valid
        if not valid[0] <= null <= valid[1]:
            ends, wide = valid, f" Allowing for one, the interval is {span(*ends, *look)}."
    size = f"{row.measure} {number(row.estimate, *look)}, {percent(row.level)} CI {span(*ends, *look)}"
    modelled = " That is the model's expectation, as no outcomes were read." * (getattr(row, "basis", "") == MODEL)
    return f"{claim}{against} ({size}){rest}{wide}{modelled}"


def _interactions(tests: pd.DataFrame) -> Iterator[str]:
    found = tests[tests["interaction_p"] < ALPHA]
    for row in found.head(_MOST_SENTENCES).itertuples():
        yield (
            f"The {row.measure} for '{row.group}' in {row.target} varies by {row.by} "
            f"({p_equals(row.interaction_p)}, uncorrected)."
        )
    if others := [name for name in tests["by"].unique() if name not in set(found["by"])]:
        yield f"The effect is not shown to vary by {' or '.join(others)}."


def effect_tables(effects: pd.DataFrame) -> Iterator[Table]:
    """One table, or none for no rows. A column that would say the same in every row goes into the title."""
    if not len(effects):
        return
    lines, first = list(map(_line, effects.itertuples())), effects.iloc[0]
    header = sorted(dict.fromkeys(name for line in lines for name in line), key=lambda name: name == "Interaction p")
    same = [name for name in ("Outcome", "Measure") if len({line[name] for line in lines}) == 1]
    header = [name for name in header if name not in same]
    what = f"{first['measure']}s" if "Measure" in same else "effects"
    what = f"{first['target']}: {what}" if "Outcome" in same else what.capitalize()
    note = basis_note(effects) + _DIRECT * ("If valid" in header) + _INTERACTION * ("Interaction p" in header)
    title = f"{what} against {first['versus']}, with {percent(first['level'])} intervals"
    yield Table(title, header, [[line.get(name, "") for name in header] for line in lines], note)


def basis_note(effects: pd.DataFrame) -> str:
    return " ".join(_ADJUSTED[each] for each in (effects["basis"].unique() if "basis" in effects else [None]))


def subgroup_name(row: Any) -> str:
    return "everyone" if pd.isna(row.subgroup) else f"{row.by}: {row.subgroup}"


def estimate_of(row: Any) -> str:
    like, signed = _look(row)
    return interval(row.estimate, row.lower, row.upper, signed, like)


def _look(row: Any) -> tuple[float, bool]:
    """The size that sets its digits, and whether it has a sign."""
    if row.measure == DIFFERENCE:
        return max(abs(row.estimate), row.upper - row.lower), True
    return max(min(1.0, 10 * row.lower), 0.01), False


def _line(row: Any) -> dict[str, str]:
    line = {"Outcome": row.target, "Group": str(row.group), "Measure": row.measure}
    if hasattr(row, "subgroup"):
        line["Subgroup"] = subgroup_name(row)
        line |= {} if math.isnan(row.interaction_p) else {"Interaction p": p_value(row.interaction_p)}
    line["Estimate"] = estimate_of(row)
    if not math.isnan(getattr(row, "tipping_point", math.nan)):
        line["If valid"] = span(row.lower_if_valid, row.upper_if_valid, *_look(row))
        shown = row.tipping_point != no_effect(row.measure)
        line["Tipping point"] = number(row.tipping_point, *_look(row)) if shown else "reached"
    return line
