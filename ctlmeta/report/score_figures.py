"""Figures of an evaluation."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.kinds.times import Times
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores import curves
from ctlmeta.evaluation.scores.metrics import metric
from ctlmeta.report.score_survival import risk_groups
from ctlmeta.report.style import BLUE, GREY, INK, ORANGE, Plot, name_rows, panels, rows_height, short

_MOST_TARGETS, _MOST_POINTS, _MOST_EVENTS = 12, 2000, 6
_OWN_PLOTS: dict[type[Outcome], Callable[[Evaluation, Any], Plot]] = {Times: risk_groups}
_KEY = "Blue is the model, orange the best baseline."


def score_plots(evaluation: Evaluation) -> Iterator[Plot]:
    outcomes = evaluation.outcomes[:_MOST_TARGETS]
    yield _overall(evaluation)
    if len(outcomes) > 1 or outcomes[0].ranking:
        yield _by_target(evaluation, outcomes)
    for by in evaluation.scores["by"].unique():
        if by:
            yield _by_level(evaluation, outcomes, by)
    yield _loss_gaps(evaluation, outcomes)
    if ranked := tuple(each for each in outcomes if each.ranking == "auc"):
        caption = "The train–test gap in AUC, with a point for each split. Far to the left is overfitting."
        yield Plot("AUC gap", caption, _gaps(evaluation, ranked, in_auc=True))
    yield from calibration_plots(evaluation)


def calibration_plots(evaluation: Evaluation) -> Iterator[Plot]:
    for outcome in evaluation.outcomes[:_MOST_TARGETS]:
        if outcome.numeric:
            yield _agreement(evaluation, outcome)
        if plot := _OWN_PLOTS.get(type(outcome)):
            yield plot(evaluation, outcome)
        for code in list(outcome.events)[:_MOST_EVENTS]:
            yield from _calibration(evaluation, outcome, code)


def _dots(
    axes: Axes, names: list[str], estimates: np.ndarray, marked: tuple[str, ...] = (), title: Callable[[str], str] = str
) -> None:
    """`estimates` is (names, 3): a value and its interval. `marked` names the model and its best baseline."""
    looks = dict(zip(marked, [(BLUE, "o"), (ORANGE, "s")], strict=False))
    for place, name, (value, lower, upper) in zip(name_rows(axes, map(title, names)), names, estimates, strict=True):
        colour, marker = looks.get(name, (GREY, "o") if marked else (BLUE, "o"))
        axes.plot([lower, upper], [place, place], color=colour, linewidth=1.6)
        axes.plot(value, place, marker, color=colour)
    axes.grid(axis="x", color="#E8E8E8")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def _overall(evaluation: Evaluation) -> Plot:
    verdict = evaluation.verdict
    figure, (axes,) = panels(height=rows_height(len(verdict.errors)) + 0.2)
    _dots(
        axes,
        list(verdict.errors),
        np.array(list(verdict.errors.values())),
        (verdict.model, verdict.baseline),
        evaluation.title,
    )
    relative = evaluation.method != "network"
    axes.set_xlabel(f"Held-out {'error, relative to predicting the mean' if relative else 'loss'} (lower is better)")
    caption = (
        f"Every model on the same held-out rows, with 95% confidence intervals. {_KEY} "
        "The verdict rests on the paired difference, which is surer than the overlap of these intervals."
    )
    return Plot("models", caption, figure)


def _by_target(evaluation: Evaluation, outcomes: tuple[Outcome, ...]) -> Plot:
    scores = evaluation.scores[evaluation.scores["by"] == ""]
    figure, grid = panels(len(outcomes), height=rows_height(len(evaluation.contenders)) + 0.3, sharey=True)
    for axes, outcome in zip(grid, outcomes, strict=True):
        key, verdict = outcome.ranking or outcome.loss_name, evaluation.verdicts[outcome.name]
        own = scores[(scores["target"] == outcome.name) & (scores["metric"] == key)]
        _dots(
            axes,
            list(own["model"]),
            own[["estimate", "lower", "upper"]].to_numpy(),
            (verdict.model, verdict.baseline),
            evaluation.title,
        )
        axes.set(title=short(outcome.title, 26, 2), xlabel=metric(key).label)
        if outcome.ranking:
            axes.axvline(0.5, color=INK, linewidth=0.8, linestyle=":")
    ranks, losses = (
        " or ".join(dict.fromkeys(metric(key).label for key in keys if key))
        for keys in zip(*((each.ranking, "" if each.ranking else each.loss_name) for each in outcomes), strict=True)
    )
    parts = [f"{ranks} (higher is better; 0.5 is chance)"] * bool(ranks) + [f"{losses} (lower is better)"] * bool(
        losses
    )
    caption = f"Each target: {' or '.join(parts)}. {_KEY}"
    if evaluation.protocol.column and ranks:
        caption += f" {ranks} falls below 0.5 when the levels of held-out {evaluation.protocol.unit}s are missed."
    return Plot("targets", caption, figure)


def _by_level(evaluation: Evaluation, outcomes: tuple[Outcome, ...], by: str) -> Plot:
    scores = evaluation.scores[
        (evaluation.scores["by"] == by) & (evaluation.scores["model"] == evaluation.verdict.model)
    ]
    levels = list(scores["level"].unique())
    figure, grid = panels(len(outcomes), height=rows_height(len(levels)) + 0.5, sharey=True)
    for axes, outcome in zip(grid, outcomes, strict=True):
        own = scores[(scores["target"] == outcome.name) & (scores["metric"] == outcome.loss_name)]
        own = own.drop_duplicates("level").set_index("level").reindex(levels)
        _dots(axes, levels, own[["difference", "difference_lower", "difference_upper"]].to_numpy())
        axes.axvline(0, color=INK, linewidth=0.8)
        label = f"{metric(outcome.loss_name).label} less that of {evaluation.verdicts[outcome.name].baseline}"
        axes.set(title=short(outcome.title, 26, 2), xlabel=short(label, 80 // min(len(outcomes), 3), 2))
    figure.supylabel(short(by, 20), fontsize=9)
    caption = (
        f"By {by}: the model's error less the best baseline's, with 95% intervals. Left of zero the model is better."
    )
    return Plot(f"by {by}", caption, figure)


def _loss_gaps(evaluation: Evaluation, outcomes: tuple[Outcome, ...]) -> Plot:
    caption = "The train–test gap, with a point for each split. Far to the right is overfitting."
    if len(evaluation.protocol.splits) > 1:
        caption += " The table's gap is steadier, as over all splits it compares each row with itself."
    return Plot("gap", caption, _gaps(evaluation, outcomes, in_auc=False))


def _gaps(evaluation: Evaluation, outcomes: tuple[Outcome, ...], in_auc: bool) -> Figure:
    figure, grid = panels(len(outcomes), height=rows_height(len(evaluation.contenders)) + 0.4, sharey=True)
    for axes, outcome in zip(grid, outcomes, strict=True):
        results = evaluation.predictions[outcome.name]
        pairs = [each.aucs if in_auc else each.splits for each in results.values()]
        gaps = [[test - train for _, train, test in own if not np.isnan(test - train)] for own in pairs]
        if len(gaps[0]) >= 5:
            axes.boxplot(
                gaps, positions=range(len(gaps)), orientation="horizontal", showfliers=False, medianprops={"color": INK}
            )
        for place, own in zip(name_rows(axes, map(evaluation.title, results)), gaps, strict=True):
            axes.plot(own, np.full(len(own), place), "o", color=GREY if place else BLUE, markersize=4, alpha=0.7)
        axes.axvline(0, color=INK, linewidth=0.8, linestyle=":")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        label = f"Held-out less training {metric('auc' if in_auc else outcome.loss_name).label}"
        axes.set(title=short(outcome.title, 26, 2), xlabel=label)
    return figure


def _agreement(evaluation: Evaluation, outcome: Outcome) -> Plot:
    verdict = evaluation.verdicts[outcome.name]
    figure, grid = panels(2, height=3.3, sharex=True, sharey=True)
    for axes, name, colour in zip(grid, (verdict.model, verdict.baseline), (BLUE, ORANGE), strict=True):
        result = evaluation.predictions[outcome.name][name]
        predicted, actual = result.values[0, result.tested, 0], outcome.values[result.tested]
        shown = np.random.default_rng(0).permutation(len(actual))[:_MOST_POINTS]
        axes.scatter(predicted[shown], actual[shown], 9, colour, alpha=0.35, linewidths=0, rasterized=True)
        if outcome.skewed:
            _root_axes(axes, predicted.max())
        else:
            axes.axline((actual.mean(),) * 2, slope=1, color=INK, linewidth=0.8, linestyle=":")
        _binned(axes, curves.calibration_curve(actual, predicted, share=False), INK, "o")
        axes.set(title=evaluation.title(name, outcome), xlabel=short(f"Predicted {outcome.name}", 50))
    grid[0].set_ylabel(short(f"Observed {outcome.name}", 44))
    caption = (
        f"Calibration for {outcome.name}: observed against held-out predicted values. Black points are the means of "
        "bins of predictions, with 95% intervals that take rows as independent; they should lie on the dotted line."
    )
    return Plot(f"calibration: {outcome.name}", caption + " The axes are square roots." * outcome.skewed, figure)


def _root_axes(axes: Axes, most: float) -> None:
    """With the line of agreement, up to the `most` that was predicted."""
    roots = (lambda value: np.sign(value) * np.sqrt(abs(value)), lambda root: root * abs(root))
    axes.set_xscale("function", functions=roots)
    axes.set_yscale("function", functions=roots)
    axes.plot([0, most], [0, most], color=INK, linewidth=0.8, linestyle=":")


def _calibration(evaluation: Evaluation, outcome: Outcome, code: int) -> Iterator[Plot]:
    verdict, event = evaluation.verdicts[outcome.name], outcome.events[code]
    figure, (left, right) = panels(2, height=3.5)
    highest, top = 0.0, 0.0
    for name, colour, marker, line in ((verdict.model, BLUE, "o", "-"), (verdict.baseline, ORANGE, "s", "--")):
        result = evaluation.predictions[outcome.name][name]
        bins, benefit = outcome.take(result.tested).curves(result.values[:, result.tested], code)
        if benefit.empty:
            return
        _binned(left, bins, colour, marker)
        right.plot(benefit["threshold"], benefit["model"], line, color=colour, label=evaluation.title(name, outcome))
        highest, top = max(highest, benefit["model"].max(), 0.01), bins.to_numpy().max(initial=top)
    # Risks by an early horizon are all small.
    top = 1 if outcome.labels else min(np.ceil(11 * top + 0.01) / 10, 1)
    right.plot(benefit["threshold"], benefit["everyone"], "-.", color=GREY, label="act on everyone")
    right.axhline(0, color=INK, linewidth=0.8, label="act on no one")
    right.set(xlabel="Threshold probability", ylabel="Net benefit", xlim=(0, top), ylim=(-0.2 * highest, 1.1 * highest))
    right.set_title("Decision curve")
    left.axline((0, 0), slope=1, color=INK, linewidth=0.8, linestyle=":")
    observed = "Observed share" if outcome.labels else "Kaplan–Meier risk"
    left.set(xlabel=short(f"Predicted probability of {event}", 50, 2), ylabel=observed, title="Calibration")
    left.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    figure.legend(loc="outside lower center", ncols=4)
    caption = (
        f"Held-out probabilities of {event}. Left: bins of predictions, with 95% intervals that take rows as "
        "independent; they should lie on the dotted line. Right: the net benefit of acting on people above a "
        "threshold; a model is of use where it lies above both acting on everyone and on no one."
    )
    yield Plot(f"calibration: {event}", caption, figure)


def _binned(axes: Axes, bins: pd.DataFrame, colour: str, marker: str) -> None:
    axes.vlines(bins["predicted"], bins["lower"], bins["upper"], color=colour, linewidth=1)
    axes.plot(bins["predicted"], bins["observed"], marker, color=colour, markersize=4)
