"""Figures of an evaluation."""

from collections.abc import Callable, Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores.metrics import metric
from ctlmeta.report.style import BLUE, GREY, INK, RED, Plot, name_rows, panels, rows_height, short

_MOST_TARGETS = 12
_KEY = "The filled circle is the model, and the square the best baseline."


def score_plots(evaluation: Evaluation) -> Iterator[Plot]:
    outcomes = evaluation.outcomes[:_MOST_TARGETS]
    figure, (axes,) = panels(height=rows_height(len(evaluation.verdict.errors)) + 0.2)
    draw_scores(axes, evaluation)
    caption = (
        f"Every model on the same held-out rows, with 95% confidence intervals. {_KEY} "
        "The verdict rests on the paired difference, which is surer than the overlap of these intervals."
    )
    yield Plot("models", caption, figure)
    if len(outcomes) > 1 or outcomes[0].ranking:
        yield _by_target(evaluation, outcomes)


def subgroup_plots(evaluation: Evaluation) -> Iterator[Plot]:
    for by in filter(None, evaluation.scores["by"].unique()):
        yield _by_level(evaluation, evaluation.outcomes[:_MOST_TARGETS], by)


def gap_plots(evaluation: Evaluation) -> Iterator[Plot]:
    outcomes = evaluation.outcomes[:_MOST_TARGETS]
    yield _loss_gaps(evaluation, outcomes)
    if ranked := tuple(each for each in outcomes if each.ranking == "auc"):
        caption = "The train–test gap in AUC, with a point for each split. Far to the left is overfitting."
        yield Plot("AUC gap", caption, _gaps(evaluation, ranked, in_auc=True))


def _dots(
    axes: Axes, names: list[str], estimates: np.ndarray, marked: tuple[str, ...] = (), title: Callable[[str], str] = str
) -> None:
    """`estimates` is (names, 3): a value and its interval. `marked` names the model and its best baseline."""
    looks = dict(zip(marked, [(BLUE, "o", BLUE), (RED, "s", RED)], strict=False))
    for place, name, (value, lower, upper) in zip(name_rows(axes, map(title, names)), names, estimates, strict=True):
        colour, marker, face = looks.get(name, (GREY, "o", "white") if marked else (BLUE, "o", BLUE))
        axes.plot([lower, upper], [place, place], color=colour, linewidth=1.6)
        axes.plot(value, place, marker, color=colour, markerfacecolor=face)
    axes.grid(axis="x", color="#E8E8E8")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def draw_scores(axes: Axes, evaluation: Evaluation) -> None:
    verdict = evaluation.verdict
    errors = np.array(list(verdict.errors.values()))
    _dots(axes, list(verdict.errors), errors, (verdict.model, verdict.baseline), evaluation.title)
    relative = evaluation.method != "network"
    axes.set_xlabel(f"Held-out {'error, relative to predicting the mean' if relative else 'loss'} (lower is better)")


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
    levels = evaluation.scores["level"][evaluation.scores["by"] == by].nunique()
    figure, grid = panels(len(outcomes), height=rows_height(levels) + 0.3, sharey=True)
    for axes, outcome in zip(grid, outcomes, strict=True):
        draw_subgroups(axes, evaluation, outcome, by, 80 // min(len(outcomes), 3))
    caption = (
        f"By {by}: the model's error less the best baseline's, with 95% intervals. Left of zero the model is better."
    )
    return Plot(f"by {by}", caption, figure)


def draw_subgroups(axes: Axes, evaluation: Evaluation, outcome: Outcome, by: str, room: int = 60) -> None:
    scores = evaluation.scores[
        (evaluation.scores["by"] == by) & (evaluation.scores["model"] == evaluation.verdict.model)
    ]
    own = scores[(scores["target"] == outcome.name) & (scores["metric"] == outcome.loss_name)]
    own = own.drop_duplicates("level").set_index("level").reindex(levels := list(scores["level"].unique()))
    _dots(axes, levels, own[["difference", "difference_lower", "difference_upper"]].to_numpy())
    axes.axvline(0, color=INK, linewidth=0.8)
    label = f"{metric(outcome.loss_name).label} less that of {evaluation.verdicts[outcome.name].baseline}"
    axes.set(title=short(f"{outcome.title}, by {by}", room, 2), xlabel=short(label, room, 2))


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
