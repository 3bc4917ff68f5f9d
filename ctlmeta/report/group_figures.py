"""Figures of a zero-shot model's groups."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ctlmeta.evaluation.explaining.groups import GroupFindings
from ctlmeta.report.effect_figures import forest
from ctlmeta.report.style import BLUE, COLOURS, GREY, INK, ORANGE, Plot, name_rows, panels, rows_height, short
from ctlmeta.report.tables import p_value

_MOST_OUTPUTS, _MOST_TASKS, _MOST_POINTS = 12, 12, 200


def group_plots(groups: GroupFindings) -> Iterator[Plot]:
    if len(groups.effects):
        yield forest(groups.effects)
    yield _distributions(groups)
    for name, curves in groups.survival.groupby("target", sort=False) if len(groups.survival) else ():
        yield _survival(str(name), curves)
    if len(groups.checks):
        yield _checks(groups.checks)
    if len(groups.tasks):
        yield _tasks(groups.tasks)
    yield _embeddings(groups.embeddings)


def _distributions(groups: GroupFindings) -> Plot:
    outputs, labels = groups.anova.head(_MOST_OUTPUTS), list(groups.embeddings.index)
    figure, grid = panels(len(outputs), height=1.1 + 0.42 * len(labels), sharey=True)
    for axes, (output, p) in zip(grid, outputs.items(), strict=True):
        values = groups.values[groups.values["output"] == output]
        means = groups.means[groups.means["target"] == output]
        share = values["share"].iloc[0]
        for mean in means.itertuples():
            place, own = labels.index(str(mean.group)), values[values["group"] == str(mean.group)]
            if not share:
                _strip(axes, place, own)
            axes.plot([mean.lower, mean.upper], [place, place], color=INK, linewidth=1.8)
            axes.plot(
                mean.mean, place, "D", color=INK, markerfacecolor=INK if 2 * mean.measured > mean.rows else ORANGE
            )
        name_rows(axes, labels)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.set_xlabel(short(f"Share with {output}" if share else output, 26, 2))
        axes.set_title("" if np.isnan(p) else f"Measured groups:\nANOVA p {'' if p < 0.001 else '= '}{p_value(p)}")
    caption = (
        "Outcomes by group. Diamonds are group means with the intervals of the table, orange where mostly predicted."
    )
    if not groups.values["share"].all():
        caption += " Blue dots are measured values; orange triangles are predictions, which spread less than people do."
    return Plot("groups", caption, figure)


def _survival(name: str, curves: pd.DataFrame) -> Plot:
    figure, (axes,) = panels(height=3.6)
    for (group, own), colour in zip(curves.groupby("group", sort=False), COLOURS, strict=False):
        time, (middle, lower, upper) = (
            np.append(0, own["time"]),
            (np.append(1, own[key]) for key in ("survival", "lower", "upper")),
        )
        measured = np.append(own["measured"].iloc[0], own["measured"])
        axes.fill_between(time, lower, upper, color=colour, alpha=0.12, linewidth=0)
        axes.plot(time, middle, "--", color=colour, linewidth=1.2)
        axes.plot(time, np.where(measured, middle, np.nan), color=colour, linewidth=1.8, label=short(group, 24))
    axes.set(xlabel=short(name, 60), ylabel="Share without the event", xlim=(0, None))
    figure.legend(loc="outside upper center", ncols=4)
    caption = (
        f"Survival in each group, for {name}, with pointwise intervals as in the table. A line is solid while most of "
        "the group's people were still followed or had had the event, and dashed where it rests on predictions."
    )
    return Plot(f"survival: {name}", caption, figure)


def _strip(axes: Axes, place: int, own: pd.DataFrame) -> None:
    own = own.sample(min(len(own), _MOST_POINTS), random_state=0)
    heights = place + np.random.default_rng(place).uniform(-0.3, 0.3, len(own))
    for rows, colour, marker in ((own["measured"], BLUE, "o"), (~own["measured"], ORANGE, "^")):
        axes.scatter(
            own["value"][rows], heights[rows], 12, colour, marker=marker, alpha=0.45, linewidths=0, rasterized=True
        )


def _checks(checks: pd.DataFrame) -> Plot:
    parts = list(checks.groupby("group", sort=False))[:4]
    figure, grid = panels(len(parts), 2, rows_height(max(len(part) for _, part in parts)) + 0.6)
    for axes, (group, part) in zip(grid, parts, strict=True):
        places, half = name_rows(axes, part["measure"]), (part["upper"] - part["lower"]) / 2
        # The errors are in standard deviations and the rest in own units, which gives the one in terms of the other.
        spread = (part["predicted"] - part["others"]) / (part["error"] - part["naive_error"])
        axes.errorbar(part["error"], places, xerr=abs(half / spread), fmt="o", color=BLUE, label="predicted")
        axes.plot(part["naive_error"], places, "x", color=GREY, label="the other groups' mean")
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.set(title=short(group), xlabel="Error of the group mean (SD)")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    caption = "Each post measure was hidden in the unmeasured group and predicted. Most 90% intervals should span zero."
    return Plot("checks", caption, figure)


def _tasks(tasks: pd.DataFrame) -> Plot:
    parts = list(tasks.groupby("output", sort=False))[:_MOST_OUTPUTS]
    figure, grid = panels(len(parts), 2, rows_height(min(max(len(part) for _, part in parts), _MOST_TASKS)) + 0.2)
    for axes, (output, part) in zip(grid, parts, strict=True):
        top = part.sort_values("correlation", key=abs, ascending=False).head(_MOST_TASKS)
        colours = [ORANGE if value > 0 else BLUE for value in top["correlation"]]
        axes.barh(name_rows(axes, top["task"]), top["correlation"], color=colours)
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.set(
            title=f"{short(output, 36)}: {len(top)} of {len(part)}", xlabel="Correlation with the target", xlim=(-1, 1)
        )
    return Plot("tasks", "The chosen tasks that correlate most with each target in the measured groups.", figure)


def _embeddings(points: pd.DataFrame) -> Plot:
    figure, (axes,) = panels(height=2.8)
    axes.scatter(*points.to_numpy().T, color=BLUE)
    for rank, (name, (x, y)) in enumerate(points.sort_values(points.columns[0]).iterrows()):
        axes.annotate(short(name, 28), (x, y), (0, -13 if rank % 2 else 6), textcoords="offset points", ha="center")
    axes.margins(0.25)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel=points.columns[0], ylabel=points.columns[1])
    caption = "One base learner's group embeddings, for the first target. It treats near groups alike."
    return Plot("embeddings", caption, figure)
