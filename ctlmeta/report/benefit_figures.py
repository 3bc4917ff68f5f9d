"""Figures of who benefits."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ctlmeta.evaluation.explaining.benefits import Benefit, TreatmentFindings
from ctlmeta.evaluation.scores.benefits import BenefitChecks
from ctlmeta.report.style import BLUE, GREY, INK, Plot, name_columns, panels, short
from ctlmeta.report.text.benefits import DRIVING, varying

_MOST_PANELS, _MOST_DRIVERS = 6, 2


def check_plots(checks: BenefitChecks | None) -> Iterator[Plot]:
    if parts := list(varying(checks).groupby(["target", "group"], sort=False))[:_MOST_PANELS]:
        figure, grid = panels(len(parts), 2, 2.8)
        for axes, (_, part) in zip(grid, parts, strict=True):
            draw_check(axes, part)
        caption = (
            "Held-out people in groups by predicted effect, with the effect observed in each and its 95% interval. "
            "Right predictions lie on the dashed line."
        )
        yield Plot("benefit calibration", caption, figure)


def draw_check(axes: Axes, part: pd.DataFrame) -> None:
    first = part.iloc[0]
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.axline((part["predicted"].mean(),) * 2, slope=1, color=INK, linewidth=0.8, linestyle="--")
    axes.vlines(part["predicted"], part["lower"], part["upper"], BLUE)
    axes.plot(part["predicted"], part["observed"], "s", color=BLUE)
    axes.set(xlabel="Predicted effect", ylabel="Observed effect")
    axes.set_title(short(f"{first['target']}: {first['group']} against {first['versus']}", 44, 2))


def benefit_plots(found: TreatmentFindings, contexts: pd.DataFrame) -> Iterator[Plot]:
    """None for a benefit that is the same for all."""
    for each in [own for own in found.benefits if own.drivers.any()][:_MOST_PANELS]:
        drivers = each.drivers[each.drivers >= min(DRIVING, each.drivers.max())].head(_MOST_DRIVERS)
        figure, (first, *rest) = panels(1 + len(drivers), 3, 2.9, sharey=True)
        draw_benefit(first, each)
        for axes, (name, share) in zip(rest, drivers.items(), strict=True):
            draw_benefit(axes, each, contexts[name])
            axes.set(xlabel=f"{short(name, 26)} ({share:.0%})", ylabel="")
        caption = (
            f"Each person's predicted outcome under {each.group} less that under {found.control}: in order, with 90% "
            "intervals, and against the contexts that it goes with most, each with its share of the variance."
        )
        yield Plot(f"benefit: {each.target}, {each.group}", caption, figure)


def draw_benefit(axes: Axes, benefit: Benefit, context: pd.Series | None = None) -> None:
    if context is None:
        people, places = benefit.people.sort_values("estimate"), np.linspace(0, 100, len(benefit.people))
        axes.vlines(places, people["lower"], people["upper"], BLUE, linewidth=0.6, alpha=0.25, rasterized=True)
        axes.plot(places, people["estimate"], color=INK)
    else:
        axes.scatter(_places(axes, context), benefit.people["estimate"], 7, BLUE, alpha=0.6, lw=0, rasterized=True)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set_xlabel("People, by percentile" if context is None else short(context.name))
    axes.set_ylabel(short(f"Effect of {benefit.group} on {benefit.target}", 34, 2))


def _places(axes: Axes, context: pd.Series) -> pd.Series:
    if context.dtype.kind == "f" and context.nunique() > 2:
        return context
    codes, labels = pd.factorize(context, sort=True)
    name_columns(axes, [f"{each:g}" if isinstance(each, float) else each for each in labels], 30)
    return pd.Series(codes + np.random.default_rng(0).uniform(-0.2, 0.2, len(codes))).where(codes >= 0)
