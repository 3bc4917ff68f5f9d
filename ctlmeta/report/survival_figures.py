"""Kaplan–Meier curves: of a study's arms, and of groups by held-out risk."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ctlmeta.core.censoring import KaplanMeier, at_risk
from ctlmeta.evaluation.kinds.times import Times
from ctlmeta.evaluation.participants import Participants
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores import curves
from ctlmeta.report.style import COLOURS, DASHES, INK, MARKERS, Plot, name_rows, panels, short

_RISKS = {
    1: ("everyone",),
    2: ("lower risk", "higher risk"),
    3: ("low risk", "middle risk", "high risk"),
    4: ("lowest risk", "low risk", "high risk", "highest risk"),
}
_EVENTS_EACH, _MOST_STEPS = 30, 400

Groups = Mapping[str, Times]


def times_of(people: Participants) -> dict[str, Times]:
    return {each.name: each for each in people.outcomes if isinstance(each, Times) and each.known.any()}


def arms_of(people: Participants, outcome: Times) -> Groups:
    groups = people.groups or {"everyone": outcome.known}
    return {name: outcome.take(own) for name, rows in groups.items() if (own := rows & outcome.known).any()}


def arm_plots(people: Participants) -> Iterator[Plot]:
    for name, outcome in times_of(people).items():
        figure, axes = _with_numbers_at_risk(groups := arms_of(people, outcome))
        draw_curves(axes, groups)
        caption = f"Kaplan–Meier curves of {name}{f' by {people.by}' * bool(people.by)}, with 95% bands."
        yield Plot(f"Kaplan–Meier: {name}", f"{caption} They are not adjusted for any input.", figure)


def risk_groups(evaluation: Evaluation, outcome: Times) -> Plot:
    figure, axes = _with_numbers_at_risk(_by_risk(evaluation, outcome)[0])
    draw_risk_groups(axes, evaluation, outcome)
    caption = (
        f"Kaplan–Meier curves of {outcome.name} in groups of like size, by the model's held-out risk, with 95% bands "
        "that take rows as independent. Curves far apart mean that it ranks people well. Markers are each group's "
        "mean prediction at the horizons, and should lie on its curve."
    )
    return Plot(f"risk groups: {outcome.name}", caption, figure)


def draw_risk_groups(axes: Axes, evaluation: Evaluation, outcome: Times) -> None:
    (groups, risks), horizons = _by_risk(evaluation, outcome), np.array(outcome.target.horizons)
    draw_curves(axes, groups, marked=True)
    followed = horizons <= _end(groups)
    for own, colour, marker in zip(risks, COLOURS, MARKERS, strict=False):
        axes.plot(horizons[followed], 1 - own[followed], marker, color=colour, markeredgecolor=INK, zorder=3)


def draw_curves(axes: Axes, groups: Groups, marked: bool = False) -> None:
    """With `marked`, the legend shows each group's marker too."""
    for (name, own), colour, dashes, marker in zip(groups.items(), COLOURS, DASHES, MARKERS, strict=False):
        curve = KaplanMeier.of(own.values, own.event)
        times = np.unique(np.append(own.values[own.event == 1], [0, own.values.max()]))
        times = times if len(times) <= _MOST_STEPS else np.linspace(0, own.values.max(), _MOST_STEPS)
        axes.step(times, curve.at(times), where="post", color=colour, linewidth=1.4, linestyle=dashes)
        lower, upper = curve.bounds(times, curves.Z)
        axes.fill_between(times, lower, upper, step="post", color=colour, alpha=0.13, linewidth=0)
        key = {"linestyle": dashes, "marker": marker if marked else "", "markeredgecolor": INK}
        axes.plot([], [], color=colour, label=short(name, 24), **key)
    end = _end(groups)
    axes.set(ylabel="Share without the event", xlabel=short(own.name, 60), xticks=_ticks(end))
    axes.set(xlim=(-0.03 * end, 1.03 * end), ylim=(max(axes.get_ylim()[0], -0.02), 1.01))
    axes.legend(loc="lower left", handlelength=3)


def _by_risk(evaluation: Evaluation, outcome: Times) -> tuple[Groups, list[np.ndarray]]:
    """The groups, and each one's mean predicted risks."""
    result = evaluation.predictions[outcome.name][evaluation.verdict.model]
    own, risks = outcome.take(result.tested), result.values[0, result.tested]
    groups = curves.bins(risks.mean(axis=1), int(np.clip(own.event.sum() // _EVENTS_EACH, 2, len(_RISKS))))
    named = {name: own.take(rows) for name, rows in zip(_RISKS[len(groups)], groups, strict=True)}
    return named, [risks[rows].mean(axis=0) for rows in groups]


def _with_numbers_at_risk(groups: Groups) -> tuple[Figure, Axes]:
    figure, (axes, table) = panels(2, 1, 2.2, sharex=True, height_ratios=[14, 0.5 + len(groups)])
    ticks = _ticks(_end(groups))
    for place, own in zip(name_rows(table, (short(name, 20) for name in groups)), groups.values(), strict=True):
        for tick, count in zip(ticks, at_risk(own.values, ticks), strict=True):
            table.text(tick, place, f"{count:,}", ha="center", va="center")
    axes.tick_params(labelbottom=True)
    table.set_title("Number at risk", loc="left", fontsize=9)
    table.tick_params(bottom=False, labelbottom=False)
    table.spines[:].set_visible(False)
    return figure, axes


def _end(groups: Groups) -> float:
    return max(own.values.max() for own in groups.values())


def _ticks(end: float) -> list[float]:
    return [tick for tick in MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]).tick_values(0, end) if 0 <= tick <= end]
