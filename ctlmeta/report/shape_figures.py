"""Figures of curved predictors, and of one sample's survival."""

import pandas as pd
from matplotlib.axes import Axes

from ctlmeta.evaluation.explaining.effects import Effects
from ctlmeta.report.style import BLUE, GREY, INK, Plot, panels, short


def shapes_of(effects: Effects) -> dict[str, pd.DataFrame]:
    if effects.shapes is None or effects.shapes.empty:
        return {}
    return {str(name): curve for name, curve in effects.shapes.groupby("predictor", sort=False)}


def shapes(effects: Effects) -> Plot | None:
    if not (parts := shapes_of(effects)):
        return None
    figure, grid = panels(len(parts), height=2.5 if len(parts) > 1 else 3, sharey=True)
    for axes, curve in zip(grid, parts.values(), strict=True):
        draw_shape(axes, curve, effects.unit if axes.get_subplotspec().is_first_col() else "")  # type: ignore[union-attr]
    caption = (
        "Predictors whose effect is curved, against an average sample, with pointwise 95% bands. A coefficient "
        "is the slope at the sample's own value. The ticks are quantiles, so they crowd where most samples lie."
    )
    return Plot("shapes", caption, figure)


def draw_shape(axes: Axes, curve: pd.DataFrame, unit: str) -> None:
    axes.fill_between(curve["value"], curve["lower"], curve["upper"], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(curve["value"], curve["effect"], color=BLUE)
    axes.plot(curve["value"], 0 * curve["value"], "|", color=GREY, markersize=7, transform=axes.get_xaxis_transform())
    axes.axhline(0, color=INK, linewidth=0.6, linestyle=":")
    axes.set(xlabel=short(curve["predictor"].iloc[0], 28, 2), ylabel=unit and short(f"Change in {unit}", 34, 2))


def survival(effects: Effects, patient: str, output: str) -> Plot | None:
    if effects.survival is None:
        return None
    figure, (axes,) = panels(height=3.2)
    draw_patient_survival(axes, effects.survival, patient, output)
    caption = f"Predicted survival of {patient}, with a pointwise 95% band, among the other samples'."
    return Plot("patient survival", caption, figure)


def draw_patient_survival(axes: Axes, curve: pd.DataFrame, patient: str, output: str) -> None:
    axes.plot(curve["time"], curve["low"], ":", color=GREY, label="middle 80% of samples")
    axes.plot(curve["time"], curve["high"], ":", color=GREY)
    axes.plot(curve["time"], curve["median"], "--", color=GREY, label="median sample")
    axes.fill_between(curve["time"], curve["lower"], curve["upper"], color=BLUE, alpha=0.25, linewidth=0)
    axes.plot(curve["time"], curve["survival"], color=BLUE, label=short(patient))
    axes.set(xlabel=short(output, 60), ylabel="Chance of no event", xlim=(0, None))
    axes.legend(loc="lower left")
