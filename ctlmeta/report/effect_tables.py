"""A model's `effects` as text."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ctlmeta.estimators.effects import DIFFERENCE, MODEL, OUTCOMES, no_effect
from ctlmeta.report.tables import Table, interval, number, p_value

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


def effect_tables(effects: pd.DataFrame, note: str = "") -> Iterator[Table]:
    """One table, or none for no rows. A column that would say the same in every row goes into the title."""
    if not len(effects):
        return
    lines = pd.DataFrame(map(_line, effects.itertuples())).fillna("")
    first, title = effects.iloc[0], ""
    if lines["Outcome"].nunique() == 1:
        title, lines = f"{first['target']}: ", lines.drop(columns="Outcome")
    title += f"{'e' if title else 'E'}ffects against {first['versus']}, with {100 * first['level']:g}% intervals"
    note = basis_note(effects) + _DIRECT * ("If valid" in lines) + _INTERACTION * ("Interaction p" in lines) + note
    said = effects["headline"] & (effects["subgroup"].isna() if "subgroup" in effects else True)
    order = sorted(lines, key=lambda name: name == "Interaction p")
    yield Table(title, order, lines[order].to_numpy().tolist(), note, effects["conclusion"][said].tolist())


def basis_note(effects: pd.DataFrame) -> str:
    return " ".join(_ADJUSTED[each] for each in (effects["basis"].unique() if "basis" in effects else [None]))


def headline_tables(effects: pd.DataFrame) -> Iterator[Table]:
    """The headline measures. Of a zero-shot model, only the arms that rest on predictions."""
    if len(effects):
        chosen = effects[
            effects["headline"] & (effects["tipping_point"].notna() if "tipping_point" in effects else True)
        ]
        yield from effect_tables(chosen, " `ctlmeta effects` gives every arm and measure.")


def subgroup_name(row: Any) -> str:
    return "everyone" if pd.isna(row.subgroup) else f"{row.by}: {row.subgroup}"


def _line(row: Any) -> dict[str, str]:
    signed, line = row.measure == DIFFERENCE, {"Outcome": row.target, "Group": str(row.group), "Measure": row.measure}
    if hasattr(row, "subgroup"):
        line["Subgroup"] = subgroup_name(row)
        line["Interaction p"] = "" if math.isnan(row.interaction_p) else p_value(row.interaction_p)
    like = max(abs(row.estimate), (row.upper - row.lower) / 2) if signed else max(min(1.0, 10 * row.lower), 0.01)
    line["Estimate"] = interval(row.estimate, row.lower, row.upper, signed, like)
    if not math.isnan(getattr(row, "tipping_point", math.nan)):
        ends = (number(end, like, signed) for end in (row.lower_if_valid, row.upper_if_valid))
        line["If valid"] = " to ".join(ends)
        shown = row.tipping_point != no_effect(row.measure)
        line["Tipping point"] = number(row.tipping_point, like, signed) if shown else "already reached"
    return line
