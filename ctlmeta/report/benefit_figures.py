"""Figures of who benefits."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ctlmeta.evaluation.explaining.benefits import Benefit, TreatmentFindings
from ctlmeta.evaluation.scores.benefits import BenefitChecks
from ctlmeta.report.benefit_tables import DRIVING
from ctlmeta.report.effect_figures import forest
from ctlmeta.report.style import BLUE, GREY, INK, ORANGE, Plot, name_columns, name_rows, panels, rows_height, short

_MOST_PANELS, _MOST_DRIVERS = 6, 3


def check_plots(checks: BenefitChecks | None) -> Iterator[Plot]:
    if checks is None or checks.calibration.empty:
        return
    parts = list(checks.calibration.groupby(["target", "group"], sort=False))[:_MOST_PANELS]
    if parts := [each for each in parts if len(each[1]) > 1]:
        figure, grid = panels(len(parts), 2, 3.2)
        for axes, (_, part) in zip(grid, parts, strict=True):
            _calibration(axes, part)
        caption = (
            "Held-out people in groups of predicted benefit, with the effect observed in each and its 95% interval. "
            "Right predictions lie on the dashed line."
        )
        yield Plot("benefit calibration", caption, figure)
    parts = list(checks.policies.dropna(subset="gain").groupby("target", sort=False))[:_MOST_PANELS]
    figure, grid = panels(len(parts), 1, rows_height(len(parts[0][1]) + 1) + 0.2)
    for axes, (target, part) in zip(grid, parts, strict=True):
        places = name_rows(axes, [f"to {row.aim} it, over {row.policy} for all" for row in part.itertuples()])
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(places, part["lower"], part["upper"], BLUE)
        axes.plot(part["gain"], places, "s", color=BLUE)
        axes.set(title=short(target, 60), xlabel="Gain from treating by the model")
    caption = "What the model's choice of arm gains in held-out rows over one arm for all, with 95% intervals."
    yield Plot("policy", caption, figure)


def _calibration(axes: Axes, part: pd.DataFrame) -> None:
    first = part.iloc[0]
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.axline((part["predicted"].mean(),) * 2, slope=1, color=INK, linewidth=0.8, linestyle="--")
    axes.vlines(part["predicted"], part["lower"], part["upper"], BLUE)
    axes.plot(part["predicted"], part["observed"], "s", color=BLUE)
    axes.set(xlabel="Predicted benefit", ylabel="Observed effect")
    axes.set_title(short(f"{first['target']}: {first['group']} against {first['versus']}", 44, 2))


def treatment_plots(found: TreatmentFindings, contexts: pd.DataFrame) -> Iterator[Plot]:
    if len(found.effects):
        yield forest(found.effects)
    for each in [own for own in found.benefits if own.drivers.any()][:_MOST_PANELS]:
        drivers = each.drivers[each.drivers >= min(DRIVING, each.drivers.max())].head(_MOST_DRIVERS)
        figure, (first, *rest) = panels(1 + len(drivers), 3, 2.8, sharey=True)
        _ranked(first, each)
        for axes, (name, share) in zip(rest, drivers.items(), strict=True):
            _against(axes, contexts[name], each.people["estimate"])
            axes.set_xlabel(f"{short(name, 26)} ({share:.0%})")
        for axes in (first, *rest):
            axes.axhline(0, color=GREY, linewidth=0.8)
        figure.supylabel(short(f"Benefit: {each.target}", 40), fontsize=9)
        caption = (
            f"Each person's predicted outcome under {each.group} less that under {found.control}: in order, with 90% "
            "intervals, and against the contexts that it goes with most, each with its share of the variance."
        )
        yield Plot(f"benefit: {each.target}, {each.group}", caption, figure)


def _ranked(axes: Axes, benefit: Benefit) -> None:
    people = benefit.people.sort_values("estimate")
    places = np.linspace(0, 100, len(people))
    axes.vlines(places, people["lower"], people["upper"], BLUE, linewidth=0.6, alpha=0.25, rasterized=True)
    axes.plot(places, people["estimate"], color=INK)
    axes.set_xlabel("People, by percentile")


def _against(axes: Axes, context: pd.Series, estimate: pd.Series) -> None:
    places = context
    if context.dtype.kind != "f" or context.nunique() < 3:
        codes, labels = pd.factorize(context, sort=True)
        places = pd.Series(codes + np.random.default_rng(0).uniform(-0.2, 0.2, len(codes))).where(codes >= 0)
        name_columns(axes, [f"{each:g}" if isinstance(each, float) else each for each in labels], 30)
    axes.scatter(places, estimate, 7, ORANGE, alpha=0.6, linewidths=0, rasterized=True)
