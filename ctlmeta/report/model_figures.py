"""Figures of per-sample coefficients and networks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.evaluation.explaining.effects import Effects
from ctlmeta.evaluation.explaining.shapes import REACH
from ctlmeta.evaluation.explanation import Explanation
from ctlmeta.report import shape_figures, style
from ctlmeta.report.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Plot,
    name_columns,
    name_rows,
    panels,
    ratio_axis,
    rows_height,
    short,
)
from ctlmeta.report.text.cells import cell_value, number

_MOST_OUTPUTS, _MOST_PREDICTORS, _MOST_CONTEXTS, _MOST_NODES = 6, 20, 8, 30
_INFLUENTIAL = 0.02
_DIVERGING = "PuOr_r"


def model_plots(explanation: Explanation, idle: bool = False) -> Iterator[Plot]:
    """Those that say something; or with `idle` the others, which are flat or repeat a treatment's own figures."""
    if explanation.networks and not idle:
        yield _networks(explanation.networks)
    for output, effects in list(explanation.effects.items())[:_MOST_OUTPUTS]:
        own, several = not explanation.treatment_alone, len(effects.importance) > 1
        varied = own and effects.importance["variation"].any()
        drawings: list[tuple[Any, Callable[[], Plot | None]]] = [
            (own, partial(_coefficients, effects)),
            (True, partial(shape_figures.shapes, effects)),
            (varied, partial(_curves, effects, explanation, output)),
            (varied and several, partial(_map, effects, explanation.contexts)),
            (varied and several, partial(_archetypes, effects)),
            (own and several, partial(_breakdown, effects, explanation.patient)),
            (True, partial(shape_figures.survival, effects, explanation.patient, output)),
            (False, partial(_importance, effects, "edge" if explanation.networks else "coefficient")),
        ]
        plots = (draw() for telling, draw in drawings if bool(telling) != idle)
        yield from (plot._replace(name=f"{plot.name}: {output}") for plot in plots if plot)
    if len(weights := explanation.modality_weights) > 1 and explanation.varies != idle:
        figure, (axes,) = panels(height=rows_height(len(weights)))
        axes.bar_label(axes.barh(name_rows(axes, weights.index), weights, color=BLUE), fmt="%.2f", padding=3)
        axes.set(xlabel="Share of the context's effect on the model's output", xlim=(0, 1.08))
        caption = "Modality weights: how far the output moves when each is set to its mean, not how much each helps."
        yield Plot("modalities", caption, figure)


@style.styled()
def coefficient_curves(
    explanation: Explanation, output: str, predictors: Sequence[str], contexts: Sequence[str]
) -> Figure:
    """A panel for each of these predictors and contexts, from `explanation.effects[output].curves`."""
    figure, grid = panels(len(predictors) * len(contexts), len(contexts), 1.4, sharex="col", sharey="row")
    figure.set_figheight(figure.get_figheight() + 0.8)
    for index, axes in enumerate(grid):
        row, column = divmod(index, len(contexts))
        draw_curve(axes, explanation, output, predictors[row], contexts[column], 84 // len(contexts))
        axes.set_ylabel("" if column else short(predictors[row], 18, 2))
        axes.set_xlabel(short(contexts[column], 24, 2) if row == len(predictors) - 1 else "")
    figure.align_labels()
    return figure


def draw_curve(axes: Axes, explanation: Explanation, output: str, predictor: str, context: str, room: int = 60) -> None:
    curves = explanation.effects[output].curves
    curve = curves[(curves["predictor"] == predictor) & (curves["context"] == context)]
    if explanation.contexts[context].dtype.kind == "f" and len(curve) > 2:
        places = curve["value"].astype(float)
        axes.fill_between(places, curve["lower"], curve["upper"], color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(places, curve["coefficient"], color=BLUE)
    else:
        axes.vlines(range(len(curve)), curve["lower"], curve["upper"], color=BLUE)
        axes.plot(range(len(curve)), curve["coefficient"], "o", color=BLUE, markersize=4)
        name_columns(axes, [f"{v:g}" if isinstance(v, float) else v for v in curve["value"]], room)
        axes.set_xlim(-0.5, len(curve) - 0.5)
    axes.axhline(0, color=INK, linewidth=0.6, linestyle=":")
    axes.set(xlabel=short(context), ylabel=short(f"Coefficient of {predictor}"))


def _largest(effects: Effects) -> pd.DataFrame:
    return effects.importance.head(int(np.clip((effects.importance["size"] > 0).sum(), 1, _MOST_PREDICTORS)))


def _coefficients(effects: Effects) -> Plot | None:
    if (top := _largest(effects))["curved"].all():
        return None
    figure, (axes,) = panels(height=rows_height((~top["curved"]).sum()) + 0.3)
    draw_coefficients(axes, effects)
    what = "edges" if effects.prediction is None else "coefficients, for one standard deviation of each predictor"
    caption = f"The {'largest ' * (len(top) < len(effects.importance))}{what}"
    varied, bounded = bool(top["variation"].any()), top["error"].notna().any()
    caption += f", with {'a typical person’s ' * varied}95% intervals." if bounded else "."
    caption += " A square is the mean, and a pale bar spans the middle 90% of people." * varied
    return Plot("coefficients", caption + " Curved predictors are drawn apart." * int(top["curved"].any()), figure)


def draw_coefficients(axes: Axes, effects: Effects) -> None:
    """Per standard deviation, so that they share an axis. No one slope stands for a curved predictor."""
    top = _largest(effects).query("not curved")
    mean, reach, low, high = (
        top[name].to_numpy() * top["scale"].to_numpy() for name in ("mean", "error", "low", "high")
    )
    ends = np.array([mean, mean - REACH * reach, mean + REACH * reach, low, high])
    mean, lower, upper, low, high = np.exp(ends.clip(-20, 20)) if effects.ratio else ends
    places, varied = name_rows(axes, top.index), top["variation"].to_numpy() > 0
    axes.axvline(1 if effects.ratio else 0, color=GREY, linewidth=0.8)
    axes.hlines(places[varied], low[varied], high[varied], BLUE, linewidth=9, alpha=0.22)
    axes.hlines(places, lower, upper, BLUE, linewidth=1.3)
    axes.plot(mean, places, "s", color=BLUE, markersize=5)
    if effects.ratio and len(top):
        ratio_axis(axes, np.nanmin([lower, low]), np.nanmax([upper, high]))
    label = effects.ratio.capitalize() or f"Change in {effects.unit}"
    axes.set_xlabel(effects.unit.capitalize() if effects.prediction is None else short(f"{label}, per SD", 75, 2))


def _importance(effects: Effects, what: str) -> Plot:
    top = _largest(effects)
    figure, (axes,) = panels(height=rows_height(len(top)) + 0.3)
    places = name_rows(axes, top.index)
    for rows, colour, hatch, label in (
        (top["mean"] >= 0, ORANGE, "", "positive"),
        (top["mean"] < 0, BLUE, "///", "negative"),
    ):
        if rows.any():
            look: dict[str, Any] = {"color": colour, "hatch": hatch, "edgecolor": "white"}
            axes.barh(places[rows], top["size"][rows], label=f"{label} on average", **look)
    unit = "standardised" if what == "edge" else f"{effects.unit}, per SD"
    axes.set_xlabel(short(f"Mean absolute {what} ({unit})", 75, 2))
    figure.legend(loc="outside upper right", ncols=2)
    caption = f"The {len(top)} largest of {len(effects.importance):,} {what}s, over samples."
    caption += " A curved predictor's bar is the standard deviation of its effect." * int(top["curved"].any())
    return Plot("predictors", caption, figure)


def map_points(effects: Effects) -> pd.DataFrame:
    """With a second axis, where the models differ in one direction only."""
    if (points := effects.map.points).shape[1] != 1:
        return points
    jitter = pd.Series(np.random.default_rng(0).random(len(points)), name="Random spread")
    return pd.concat([points, jitter if effects.prediction is None else effects.prediction], axis=1)


def _map(effects: Effects, contexts: pd.DataFrame) -> Plot | None:
    points, influence = map_points(effects), effects.map.influence
    caption = "A point for each sample; near points have like models."
    if points.shape[1] == 0:
        return None
    if effects.map.points.shape[1] == 1:
        caption = "A point for each sample. The models differ in one direction only, the horizontal one."
    if not effects.importance["variation"].any():
        caption += " Context changes no coefficient: it moves the intercept alone."
    shown = influence[(influence >= _INFLUENTIAL) | (np.arange(len(influence)) == 0)].head(_MOST_CONTEXTS)
    colourings = [] if effects.prediction is None else [(short(effects.prediction.name, 26, 2), effects.prediction)]
    colourings += [(f"{short(name, 22)} ({share:.0%})", contexts[name]) for name, share in shown.items()]
    if not colourings:
        return None
    figure, grid = panels(
        len(colourings), 3 if len(colourings) == 3 or len(colourings) > 6 else 2, 2.5, sharex=True, sharey=True
    )
    figure.set_figheight(figure.get_figheight() + 0.4)
    for axes, (title, values) in zip(grid, colourings, strict=True):
        draw_map(axes, points.to_numpy(), values)
        axes.set_title(title)
        axes.tick_params(labelbottom=True)
    figure.supxlabel(points.columns[0], fontsize=9)
    figure.supylabel(short(points.columns[1], 44), fontsize=9)
    caption += " Each influential context has a panel, with the share of the models' variation that goes with it."
    return Plot("map", caption, figure)


def draw_map(axes: Axes, points: np.ndarray, values: pd.Series) -> None:
    x, y = points.T
    look: dict[str, Any] = {"s": 14 if len(points) < 600 else 7, "linewidths": 0, "rasterized": True}
    if values.dtype.kind == "f" and values.nunique() > 3:
        axes.scatter(
            x[values.isna()], y[values.isna()], color="#CCCCCC", marker="x", s=8, linewidths=0.6, rasterized=True
        )
        low, high = values.quantile([0.01, 0.99])
        dots = axes.scatter(x, y, c=values, cmap="viridis", vmin=low, vmax=high, **look)
        axes.figure.colorbar(dots, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
        return
    counts = values.value_counts()
    common = list(counts.index[counts > 0][:6].sort_values())
    sets = [(f"{v:g}" if isinstance(v, float) else v, values == v) for v in common]
    looks = [*zip(sets, style.COLOURS, style.MARKERS, strict=False)]
    if (rest := ~values.isin(common)).any():
        looks.insert(0, (("missing" if values[rest].isna().all() else "other", rest), "#BBBBBB", "X"))
    handles = [axes.scatter(x[rows], y[rows], color=c, marker=m, alpha=0.8, **look) for (_, rows), c, m in looks]
    labels = [short(label, 12, 3) for (label, _), _, _ in looks]
    axes.legend(
        handles,
        labels,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize=8,
        markerscale=1.8,
        handletextpad=0,
        borderaxespad=0,
        borderpad=0,
    )


def _curves(effects: Effects, explanation: Explanation, output: str) -> Plot | None:
    if effects.curves.empty:
        return None
    chosen = {role: list(effects.curves[role].unique()) for role in ("predictor", "context")}
    if (tests := explanation.modifiers) is not None:
        found = tests[(tests["output"] == output) & (tests["adjusted_p"] < ALPHA)]
        for role, names in chosen.items():
            # A category is tested as one indicator for each label, and drawn as one context.
            first = [name for each in found[role] for name in names if each == name or each.startswith(f"{name}=")]
            chosen[role] = list(dict.fromkeys([*first, *names]))
    moving = [name for name in chosen["context"] if effects.map.influence.get(name, 0) >= _INFLUENTIAL]
    figure = coefficient_curves(explanation, output, chosen["predictor"][:4], (moving or chosen["context"])[:3])
    caption = "How the edges that vary most change with context."
    if effects.prediction is not None:
        bands = ", with 95% bands" if effects.curves["lower"].notna().any() else "; this model has no standard errors"
        caption = f"How coefficients change with context, in {effects.unit} for one unit of the predictor{bands}."
    if not effects.importance["variation"].any():
        caption += (
            " They are flat because context changes none of them"
            + ", but for a predictor's own curve" * int(effects.importance["curved"].any())
            + "."
        )
    return Plot("curves", caption, figure)


def _archetypes(effects: Effects) -> Plot | None:
    if effects.archetypes is None or len(effects.archetypes) < 2:
        return None
    figure, (axes,) = panels(height=rows_height(min(effects.archetypes.shape[1], _MOST_PREDICTORS)) + 0.7)
    draw_archetypes(axes, effects.archetypes)
    caption = f"Archetype profiles, in {effects.unit} per standard deviation. Each sample's model is a mix of these."
    return Plot("archetypes", caption, figure)


def draw_archetypes(axes: Axes, archetypes: pd.DataFrame) -> None:
    profiles = archetypes[archetypes.std().sort_values(ascending=False).index[:_MOST_PREDICTORS]].T
    limit = abs(profiles).max(axis=None) or 1
    image = axes.imshow(profiles, cmap=_DIVERGING, vmin=-limit, vmax=limit, aspect="auto", interpolation="none")
    name_rows(axes, profiles.index)
    axes.set_xticks(range(profiles.shape[1]), [str(n + 1) for n in range(profiles.shape[1])])
    axes.set_xlabel("Archetype")
    if profiles.shape[1] > 10:
        _signs(axes, profiles.to_numpy(), limit)
    for (row, column), value in np.ndenumerate(profiles) if profiles.shape[1] <= 10 else ():
        colour = "white" if abs(value) > 0.55 * limit else INK
        axes.text(column, row, number(value, limit), ha="center", va="center", color=colour, fontsize=8)
    axes.figure.colorbar(image, ax=axes, label="Coefficient per SD")


def _signs(axes: Axes, values: np.ndarray, limit: float) -> None:
    """Without colour, a diverging scale shows only the size."""
    rows, columns = np.nonzero(values < -0.1 * limit)
    axes.scatter(columns, rows, 14, np.where(values[rows, columns] < -0.55 * limit, "white", INK), marker="_", lw=1)


def _breakdown(effects: Effects, patient: str) -> Plot | None:
    if effects.breakdown is None or effects.prediction is None:
        return None
    figure, (axes,) = panels(height=rows_height(min(len(effects.breakdown), 11) + 2))
    draw_breakdown(axes, effects)
    result = f"{effects.prediction.name} is {number(effects.prediction.iloc[0])}"
    caption = (
        f"One prediction broken down ({patient}): each bar is a coefficient times that value's distance from the mean."
    )
    caption += " For a curved predictor it is the rise of the curve." * int(effects.importance["curved"].any())
    return Plot("patient", f"{caption} {result}.", figure)


def draw_breakdown(axes: Axes, effects: Effects) -> None:
    assert effects.breakdown is not None
    top, rest = effects.breakdown.iloc[:10], effects.breakdown.iloc[10:]
    names = [f"{short(name, 24)}: {cell_value(value)}" for name, value in top["value"].items()]
    steps = list(top["contribution"])
    if len(rest):
        names, steps = [*names, f"{len(rest):,} others"], [*steps, rest["contribution"].sum()]
    ends = effects.start + np.cumsum(steps)
    places = name_rows(axes, ["This context, average predictors", *names, "Prediction"])
    bars = axes.barh(places[1:-1], steps, left=ends - steps, color=[ORANGE if step > 0 else BLUE for step in steps])
    axes.bar_label(bars, [number(step, max(map(abs, steps)), signed=True) for step in steps], padding=3, fontsize=8)
    axes.vlines([effects.start, *ends], places[:-1], places[1:], color=GREY, linewidth=0.6)
    for place, value in ((0, effects.start), (places[-1], ends[-1])):
        axes.plot(value, place, "D", color=INK, markersize=5)
        axes.annotate(number(value), (value, place), (7, 0), textcoords="offset points", va="center", fontsize=8)
    axes.use_sticky_edges = False
    axes.margins(x=0.14)
    axes.set_xlabel(short(effects.unit, 70))


def _networks(networks: dict[str, pd.DataFrame]) -> Plot:
    shown = dict(list(networks.items())[:7])
    size = len(nodes := best_connected(shown))
    across = 3 if size <= 10 else 2
    figure, grid = panels(len(shown), across, 6 if len(shown) == 1 and size > 10 else 8.4 / across)
    limit = max(abs(_edges(each)).max() for each in shown.values())
    for axes, (title, network) in zip(grid, shown.items(), strict=True):
        image = draw_network(axes, network.iloc[nodes, nodes], limit, 8 if size <= 15 or len(shown) == 1 else 6)
        axes.set_title(title)
    figure.colorbar(image, ax=grid, label="Standardised edge", shrink=0.6, ticks=MaxNLocator(5))
    most = f" The {size} best connected of {len(network)} variables are shown." * (size < len(network))
    caption = "Edges from the row's variable to the column's. A dash marks a negative one; the diagonal is left blank."
    return Plot("networks", caption + most, figure)


def best_connected(networks: dict[str, pd.DataFrame]) -> np.ndarray:
    sizes = sum(abs(_edges(each)) for each in networks.values())
    return np.sort(np.argsort(-(sizes.sum(axis=0) + sizes.sum(axis=1)))[:_MOST_NODES])  # type: ignore[union-attr]


def draw_network(axes: Axes, network: pd.DataFrame, limit: float = 0, size: int = 8) -> AxesImage:
    edges, names = _edges(network), [short(name, 18) for name in network.index]
    limit = limit or abs(edges).max() or 1
    image = axes.imshow(edges, cmap=_DIVERGING, vmin=-limit, vmax=limit, interpolation="none")
    _signs(axes, edges, limit)
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
    axes.set_yticks(range(len(names)), names, fontsize=size)
    return image


def _edges(network: pd.DataFrame) -> np.ndarray:
    return network.to_numpy() * (1 - np.eye(len(network)))
