"""Whether held-out predictions are right on average, and whether acting on them would help."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores.curves import Curves
from ctlmeta.report.style import BLUE, GREY, INK, RED, Plot, panels, short
from ctlmeta.report.survival_figures import risk_groups, times_of

_MOST_TARGETS, _MOST_POINTS, _MOST_EVENTS = 12, 2000, 6
_LOOKS = ((BLUE, "o", "-"), (RED, "s", "--"))  # of the model, and of its best baseline


def calibration_plots(evaluation: Evaluation) -> Iterator[Plot]:
    times = times_of(evaluation.participants)
    for outcome in evaluation.outcomes[:_MOST_TARGETS]:
        if outcome.numeric:
            yield _agreement(evaluation, outcome)
        if outcome.name in times:
            yield risk_groups(evaluation, times[outcome.name])
        for code, event in list(outcome.events.items())[:_MOST_EVENTS]:
            if found := event_curves(evaluation, outcome, code):
                yield _of_event(found, outcome, event)


def _agreement(evaluation: Evaluation, outcome: Outcome) -> Plot:
    verdict = evaluation.verdicts[outcome.name]
    figure, grid = panels(2, height=3.2, sharex=True, sharey=True)
    for axes, name, colour in zip(grid, (verdict.model, verdict.baseline), (BLUE, RED), strict=True):
        draw_agreement(axes, evaluation, outcome, name, colour)
    grid[1].set_ylabel("")
    caption = (
        f"Calibration for {outcome.name}: observed against held-out predicted values. Black points are the means of "
        "bins of predictions, with 95% intervals that take rows as independent; they should lie on the dotted line."
    )
    return Plot(f"calibration: {outcome.name}", caption + " The axes are square roots." * outcome.skewed, figure)


def draw_agreement(axes: Axes, evaluation: Evaluation, outcome: Outcome, model: str, colour: str = BLUE) -> None:
    result = evaluation.predictions[outcome.name][model]
    predicted, own = result.values[0, result.tested, 0], outcome.take(result.tested)
    shown = np.random.default_rng(0).permutation(len(predicted))[:_MOST_POINTS]
    axes.scatter(predicted[shown], own.values[shown], 9, colour, alpha=0.3, linewidths=0, rasterized=True)
    if outcome.skewed:
        roots = (lambda value: np.sign(value) * np.sqrt(abs(value)), lambda root: root * abs(root))
        axes.set_xscale("function", functions=roots)
        axes.set_yscale("function", functions=roots)
        axes.plot([0, predicted.max()], [0, predicted.max()], color=INK, linewidth=0.8, linestyle=":")
    else:
        axes.axline((own.values.mean(),) * 2, slope=1, color=INK, linewidth=0.8, linestyle=":")
    _binned(axes, own.agreement(predicted), INK, "o")
    axes.set(title=evaluation.title(model, outcome), xlabel=short(f"Predicted {outcome.name}", 50))
    axes.set_ylabel(short(f"Observed {outcome.name}", 44))


def event_curves(evaluation: Evaluation, outcome: Outcome, code: int) -> dict[str, Curves]:
    """Of the model and its best baseline, by their titles. Empty if no row was scored for that event."""
    verdict, found = evaluation.verdicts[outcome.name], {}
    for name in (verdict.model, verdict.baseline):
        result = evaluation.predictions[outcome.name][name]
        found[evaluation.title(name, outcome)] = outcome.take(result.tested).curves(
            result.values[:, result.tested], code
        )
    return {} if any(each.decision.empty for each in found.values()) else found


def _of_event(found: dict[str, Curves], outcome: Outcome, event: str) -> Plot:
    figure, (left, right) = panels(2, height=3.4)
    draw_calibration(left, found, outcome, event)
    draw_decisions(right, found, outcome)
    caption = (
        f"Held-out probabilities of {event}. Left: bins of predictions, with 95% intervals that take rows as "
        "independent; they should lie on the dotted line. Right: the net benefit of acting on people above a "
        "threshold; a model is of use where it lies above both acting on everyone and on no one."
    )
    return Plot(f"calibration: {event}", caption, figure)


def draw_calibration(axes: Axes, found: dict[str, Curves], outcome: Outcome, event: str) -> None:
    for (name, own), (colour, marker, _) in zip(found.items(), _LOOKS, strict=True):
        _binned(axes, own.calibration, colour, marker, short(name))
    axes.axline((0, 0), slope=1, color=INK, linewidth=0.8, linestyle=":")
    observed, ends = (
        "Observed share" if outcome.labels else "Kaplan–Meier risk",
        _top(found, outcome) * np.array([-0.02, 1.02]),
    )
    axes.set(xlabel=short(f"Predicted probability of {event}", 50, 2), ylabel=observed, title="Calibration")
    axes.set(xlim=ends, ylim=ends)
    axes.legend(loc="upper left", fontsize=8)


def draw_decisions(axes: Axes, found: dict[str, Curves], outcome: Outcome) -> None:
    for (name, (_, benefit)), (colour, _, line) in zip(found.items(), _LOOKS, strict=True):
        axes.plot(benefit["threshold"], benefit["model"], line, color=colour, label=short(name))
    highest = max(0.01, *(each.decision["model"].max() for each in found.values()))
    axes.plot(benefit["threshold"], benefit["everyone"], "-.", color=GREY, label="act on everyone")
    axes.axhline(0, color=INK, linewidth=0.8, label="act on no one")
    axes.set(xlabel="Threshold probability", ylabel="Net benefit", title="Decision curve")
    axes.set(xlim=(0, _top(found, outcome)), ylim=(-0.2 * highest, 1.3 * highest))
    axes.legend(loc="upper right", fontsize=8)


def _top(found: dict[str, Curves], outcome: Outcome) -> float:
    """Risks by an early horizon are all small."""
    most = max(each.calibration.to_numpy().max(initial=0) for each in found.values())
    return 1 if outcome.labels else min(np.ceil(11 * most + 0.01) / 10, 1)


def _binned(axes: Axes, bins: pd.DataFrame, colour: str, marker: str, label: str = "") -> None:
    axes.vlines(bins["predicted"], bins["lower"], bins["upper"], color=colour, linewidth=1)
    face = "white" if marker == "s" else colour
    axes.plot(bins["predicted"], bins["observed"], marker, color=colour, mfc=face, markersize=4, label=label)
