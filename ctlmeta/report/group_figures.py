"""Figures of a zero-shot model's groups."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ctlmeta.evaluation.explaining.groups import GroupFindings
from ctlmeta.report.style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    RED,
    Plot,
    name_rows,
    panels,
    rows_height,
    short,
)
from ctlmeta.report.text.cells import p_equals

_MOST_OUTPUTS, _MOST_TASKS, _MOST_POINTS = 12, 12, 200


def outcome_plots(groups: GroupFindings) -> Iterator[Plot]:
    yield _distributions(groups)
    for name in groups.survival["target"].unique() if len(groups.survival) else ():
        figure, (axes,) = panels(height=3.4)
        draw_survival(axes, groups, name)
        caption = (
            f"Survival in each group, for {name}, with pointwise intervals as in the table. A line is solid while most "
            "of the group's people were still followed or had had the event, and dashed where it rests on predictions."
        )
        yield Plot(f"survival: {name}", caption, figure)


def hidden_measure_plots(groups: GroupFindings) -> Iterator[Plot]:
    if len(groups.checks):
        yield _checks(groups.checks)


def task_plots(groups: GroupFindings) -> Iterator[Plot]:
    if len(groups.tasks):
        yield _tasks(groups.tasks)


def _distributions(groups: GroupFindings) -> Plot:
    outputs = groups.anova.head(_MOST_OUTPUTS)
    figure, grid = panels(len(outputs), height=1.1 + 0.42 * len(groups.embeddings), sharey=True)
    for axes, output in zip(grid, outputs.index, strict=True):
        draw_groups(axes, groups, output)
    caption = "Outcomes by group. Diamonds are group means with the table's intervals, hollow where mostly predicted."
    if not groups.values["share"].all():
        caption += " Dots are measured values; triangles are predictions, which spread less than people do."
    return Plot("groups", caption, figure)


def draw_groups(axes: Axes, groups: GroupFindings, output: str) -> None:
    values, labels, p = (
        groups.values[groups.values["output"] == output],
        list(groups.embeddings.index),
        groups.anova[output],
    )
    share = values["share"].iloc[0]
    for mean in groups.means[groups.means["target"] == output].itertuples():
        place = labels.index(str(mean.group))
        if not share:
            _strip(axes, place, values[values["group"] == str(mean.group)])
        axes.plot([mean.lower, mean.upper], [place, place], color=INK, linewidth=1.8)
        axes.plot(mean.mean, place, "D", color=INK, markerfacecolor=INK if 2 * mean.measured > mean.rows else "white")
    name_rows(axes, labels)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.set_xlabel(short(f"Share with {output}" if share else output, 26, 2))
    axes.set_title("" if np.isnan(p) else f"Measured groups: ANOVA {p_equals(p)}", fontsize=9)


def draw_survival(axes: Axes, groups: GroupFindings, name: str) -> None:
    curves = groups.survival[groups.survival["target"] == name]
    for (group, own), colour, marker in zip(curves.groupby("group", sort=False), COLOURS, MARKERS, strict=False):
        middle, lower, upper = (np.append(1, own[key]) for key in ("survival", "lower", "upper"))
        time, measured = np.append(0, own["time"]), np.append(own["measured"].iloc[0], own["measured"])
        axes.fill_between(time, lower, upper, color=colour, alpha=0.12, linewidth=0)
        axes.plot(time, middle, "--", color=colour, linewidth=1.2)
        axes.plot(time, np.where(measured, middle, np.nan), color=colour, linewidth=1.8)
        axes.plot(time[:0:-4], middle[:0:-4], marker, color=colour, markersize=5, label=short(group, 24))
    axes.set(xlabel=short(name, 60), ylabel="Share without the event", xlim=(0, None))
    axes.legend(loc="lower left")


def _strip(axes: Axes, place: int, own: pd.DataFrame) -> None:
    own = own.sample(min(len(own), _MOST_POINTS), random_state=0)
    heights = place + np.random.default_rng(place).uniform(-0.3, 0.3, len(own))
    for rows, colour, marker in ((own["measured"], BLUE, "o"), (~own["measured"], RED, "^")):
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


def embeddings(points: pd.DataFrame) -> Plot:
    figure, (axes,) = panels(height=2.8)
    axes.scatter(*points.to_numpy().T, color=BLUE)
    for rank, (name, (x, y)) in enumerate(points.sort_values(points.columns[0]).iterrows()):
        axes.annotate(short(name, 28), (x, y), (0, -13 if rank % 2 else 6), textcoords="offset points", ha="center")
    axes.margins(0.25)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel=points.columns[0], ylabel=points.columns[1])
    caption = "One base learner's group embeddings, for the first target. It treats near groups alike."
    return Plot("embeddings", caption, figure)
