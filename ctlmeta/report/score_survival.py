"""Kaplan–Meier curves of groups by held-out risk."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ctlmeta.core.censoring import KaplanMeier, at_risk
from ctlmeta.evaluation.kinds.times import Times
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores import curves
from ctlmeta.report.style import BLUE, GREEN, INK, MARKERS, ORANGE, RED, Plot, name_rows, panels, short

_GROUPS = {
    1: {"everyone": INK},
    2: {"lower risk": BLUE, "higher risk": RED},
    3: {"low risk": BLUE, "middle risk": ORANGE, "high risk": RED},
    4: {"lowest risk": BLUE, "low risk": GREEN, "high risk": ORANGE, "highest risk": RED},
}
_EVENTS_EACH, _MOST_STEPS = 30, 400


def risk_groups(evaluation: Evaluation, outcome: Times) -> Plot:
    result = evaluation.predictions[outcome.name][evaluation.verdict.model]
    own, risks = outcome.take(result.tested), result.values[0, result.tested]
    groups = curves.bins(risks.mean(axis=1), int(np.clip(own.event.sum() // _EVENTS_EACH, 2, len(_GROUPS))))
    looks, horizons, end = _GROUPS[len(groups)], np.array(outcome.target.horizons), own.values.max()
    figure, (axes, table) = panels(2, 1, 2.3, sharex=True, height_ratios=[14, 0.5 + len(groups)])
    ticks = [tick for tick in MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]).tick_values(0, end) if 0 <= tick <= end]
    for place, rows, (name, colour) in zip(name_rows(table, looks), groups, looks.items(), strict=True):
        _curve(axes, own.values[rows], own.event[rows], colour)
        predicted = np.where(horizons <= end, 1 - risks[rows].mean(axis=0), np.nan)
        axes.plot(horizons, predicted, MARKERS[place], color=colour, markeredgecolor=INK, label=name, zorder=3)
        for tick, count in zip(ticks, at_risk(own.values[rows], ticks), strict=True):
            table.text(tick, place, f"{count:,}", ha="center", va="center")
    axes.set(ylabel="Share without the event", xlabel=short(outcome.name, 60), xticks=ticks)
    axes.set(xlim=(-0.03 * end, 1.03 * end), ylim=(max(axes.get_ylim()[0], -0.02), 1.01))
    axes.tick_params(labelbottom=True)
    table.set_title("Number at risk", loc="left", fontsize=9)
    table.tick_params(bottom=False, labelbottom=False)
    table.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(groups))
    caption = (
        f"Kaplan–Meier curves of {outcome.name} in groups of like size, by the model's held-out risk, with 95% bands "
        "that take rows as independent. Curves far apart mean that it ranks people well. Markers are each group's "
        "mean prediction at the horizons, and should lie on its curve."
    )
    return Plot(f"risk groups: {outcome.name}", caption, figure)


def _curve(axes: Axes, time: np.ndarray, event: np.ndarray, colour: str) -> None:
    curve, times = KaplanMeier.of(time, event), np.unique(np.append(time[event == 1], [0, time.max()]))
    times = times if len(times) <= _MOST_STEPS else np.linspace(0, time.max(), _MOST_STEPS)
    axes.step(times, curve.at(times), where="post", color=colour, linewidth=1.4)
    lower, upper = curve.bounds(times, curves.Z)
    axes.fill_between(times, lower, upper, step="post", color=colour, alpha=0.13, linewidth=0)
