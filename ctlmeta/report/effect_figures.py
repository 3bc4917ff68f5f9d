"""The forest plot of a model's `effects`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from ctlmeta.estimators.effects import DIFFERENCE, no_effect
from ctlmeta.report.effect_tables import basis_note, subgroup_name
from ctlmeta.report.style import BLUE, GREY, ORANGE, Plot, name_rows, panels, short

_MOST_PANELS, _THIN, _THICK = 12, 1.2, 4.5
_KEYS = {
    "measured": {"color": BLUE, "linewidth": _THIN, "marker": "s"},
    "predicted, if valid": {"color": ORANGE, "linewidth": _THICK},
    "predicted, allowing for a direct effect": {"color": ORANGE, "linewidth": _THIN},
}


def forest(effects: pd.DataFrame) -> Plot:
    zero_shot = "tipping_point" in effects
    parts = list(effects[effects["headline"]].groupby(["target", "measure"], sort=False))[:_MOST_PANELS]
    figure, grid = panels(len(parts), 2, 1.3 + 0.3 * len(parts[0][1]), sharey=True)
    for axes, ((target, measure), part) in zip(grid, parts, strict=True):
        predicted = part["tipping_point"].notna().to_numpy() if zero_shot else np.zeros(len(part), bool)
        places, colours = name_rows(axes, _names(part)), [ORANGE if each else BLUE for each in predicted]
        axes.axvline(no_effect(str(measure)), color=GREY, linewidth=0.8)
        axes.hlines(places, part["lower"], part["upper"], colours, linewidth=_THIN)
        valid, faces = part[predicted], ["white" if each else BLUE for each in predicted]
        if zero_shot:
            axes.hlines(places[predicted], valid["lower_if_valid"], valid["upper_if_valid"], ORANGE, linewidth=_THICK)
        axes.scatter(part["estimate"], places, 36, faces, marker="s", edgecolors=colours, zorder=3)
        label = f"{str(measure).capitalize()}, against {short(part['versus'].iloc[0], 24)}"
        axes.set(title=short(target, 48), xlabel=label)
        if measure != DIFFERENCE:
            _ratio_axis(axes, max(part["upper"].max(), 1) / min(part["lower"].min(), 1))
    caption = f"{basis_note(effects)} Lines are {100 * effects['level'].iloc[0]:g}% intervals."
    if zero_shot:
        keys = [Line2D([], [], solid_capstyle="butt", **look) for look in _KEYS.values()]  # type: ignore[arg-type]
        figure.legend(keys, list(_KEYS), loc="outside lower center", ncols=3)
        caption += (
            " For a predicted arm the thick bar holds if the post measures carry the whole effect; the thin line "
            "allows that they may not."
        )
    return Plot("effects", caption, figure)


def _names(part: pd.DataFrame) -> list[str]:
    if "subgroup" not in part:
        return list(map(str, part["group"]))
    return [f"{short(row.group, 14)}, {subgroup_name(row)}" for row in part.itertuples()]


def _ratio_axis(axes: Axes, span: float) -> None:
    axes.set_xscale("log")
    ticks = MaxNLocator(8, steps=[1, 2, 5]) if span < 5 else LogLocator(subs=(1, 2, 5) if span < 200 else (1,))
    axes.xaxis.set(major_locator=ticks, minor_locator=NullLocator(), major_formatter=StrMethodFormatter("{x:g}"))
