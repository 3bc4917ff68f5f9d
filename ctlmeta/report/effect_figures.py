"""Forest plots: of a model's `effects`, and of the sites of a combined model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ctlmeta.estimators.effects import DIFFERENCE, no_effect
from ctlmeta.estimators.sites.records import ALL, beyond_chance
from ctlmeta.evaluation.explaining.site_effects import SiteFindings
from ctlmeta.report.style import BLUE, GREY, INK, RED, Plot, name_rows, panels, ratio_axis, short, write_beside
from ctlmeta.report.text.cells import as_ratios, percent
from ctlmeta.report.text.effects import basis_note, estimate_of, predicted, subgroup_name
from ctlmeta.report.text.sites import site_estimate

_MOST_PANELS, _MOST_STACKED, _MOST_TERMS, _THIN, _THICK = 12, 4, 4, 1.3, 4.5
_KEYS: dict[str, dict[str, Any]] = {
    "measured": {"color": BLUE, "linewidth": _THIN, "marker": "s"},
    "predicted": {"color": RED, "linewidth": _THIN, "marker": "s", "markerfacecolor": "white"},
    "if the post measures carry the whole effect": {"color": RED, "linewidth": _THICK},
}


def headline_parts(effects: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(target): part for target, part in effects[effects["headline"]].groupby("target", sort=False)}


def forest(effects: pd.DataFrame) -> Plot:
    parts = list(headline_parts(effects).values())[:_MOST_PANELS]
    stacked, guessed = len(parts) <= _MOST_STACKED, predicted(effects).any()
    figure, grid = panels(len(parts), 1 if stacked else 2, 1 + 0.3 * len(parts[0]), sharey=not stacked)
    for axes, part in zip(grid, parts, strict=True):
        draw_effects(axes, part, stacked)
    caption = f"Each arm against the control, with {percent(effects['level'].iloc[0])} intervals. {basis_note(effects)}"
    if guessed:
        keys = {name: look for name, look in _KEYS.items() if name != "measured" or not predicted(effects).all()}
        lines = [Line2D([], [], solid_capstyle="butt", **look) for look in keys.values()]
        figure.set_figheight(figure.get_figheight() + 0.3)
        figure.legend(lines, list(keys), loc="outside lower center", ncols=3)
        caption += " For a predicted arm, the thin line allows for a direct effect that no post measure shows."
    return Plot("effects", caption, figure)


def draw_effects(axes: Axes, part: pd.DataFrame, numbered: bool = True) -> None:
    """`part` has the rows of one target and measure."""
    first, guessed = part.iloc[0], predicted(part).to_numpy()
    places, colours = name_rows(axes, _names(part), 50), [RED if each else BLUE for each in guessed]
    axes.axvline(no_effect(first["measure"]), color=GREY, linewidth=0.8)
    axes.hlines(places, part["lower"], part["upper"], colours, linewidth=_THIN)
    if len(valid := part[guessed]):
        axes.hlines(places[guessed], valid["lower_if_valid"], valid["upper_if_valid"], RED, linewidth=_THICK)
    faces = ["white" if each else BLUE for each in guessed]
    axes.scatter(part["estimate"], places, 44, faces, marker="s", edgecolors=colours, zorder=3)
    axes.set(
        title=short(first["target"], 48), xlabel=f"{first['measure'].capitalize()} against {short(first['versus'], 24)}"
    )
    if first["measure"] != DIFFERENCE:
        ratio_axis(axes, part["lower"].min(), part["upper"].max())
    if numbered:
        write_beside(axes, map(estimate_of, part.itertuples()))


def _names(part: pd.DataFrame) -> list[str]:
    if "subgroup" not in part:
        return list(map(str, part["group"]))
    return [f"{short(row.group, 22)}, {subgroup_name(row)}" for row in part.itertuples()]


def site_plots(sites: SiteFindings) -> Iterator[Plot]:
    for target in list(sites.ratios)[:_MOST_STACKED]:
        common = sites.combined(target)
        # Beside a treatment, the other terms are shown only where the sites really differ.
        shown = common["term"].isin([*sites.arms, *beyond_chance(common)]) if sites.arms else common["p"].notna()
        terms = common["term"][shown].head(_MOST_TERMS)
        if terms.empty:
            continue
        figure, grid = panels(len(terms), 2, 1 + 0.24 * (len(sites.rows) + 1))
        for axes, term in zip(grid, terms, strict=True):
            draw_sites(axes, sites, target, term)
        caption = (
            f"Effects on {target} at each site (squares) and combined (diamonds), for one unit of a term, with "
            f"{percent(common['level'].iloc[0])} intervals."
        ) + " These are the terms on which the sites differ most." * (not sites.arms)
        yield Plot(f"sites: {target}", caption, figure)


def draw_sites(axes: Axes, sites: SiteFindings, target: str, term: str) -> None:
    own, measure = sites.term(target, term), sites.ratios[target]
    ends = own[["estimate", "lower", "upper"]].to_numpy()
    middle, lower, upper = (np.array([as_ratios(*row) for row in ends]) if measure else ends).T
    places, pooled = name_rows(axes, (short(name, 16) for name in own["site"])), (own["site"] == ALL).to_numpy()
    axes.axvline(1 if measure else 0, color=GREY, linewidth=0.8)
    axes.hlines(places, lower, upper, [INK if each else BLUE for each in pooled], linewidth=_THIN)
    axes.plot(middle[~pooled], places[~pooled], "s", color=BLUE, markersize=5)
    axes.plot(middle[pooled], places[pooled], "D", color=INK)
    axes.set(title=short(term), xlabel=measure.capitalize() or short(f"Effect on {target}"))
    if measure:
        ratio_axis(axes, lower.min(), upper.max())
    write_beside(axes, (site_estimate(row, measure, abs(ends).max()) for row in own.itertuples()))
