"""Figures of curved predictors, and of one sample's survival."""

from ctlmeta.evaluation.explaining.effects import Effects
from ctlmeta.report.style import BLUE, GREY, INK, Plot, panels, short


def shapes(effects: Effects) -> Plot | None:
    if effects.shapes is None or effects.shapes.empty:
        return None
    parts = list(effects.shapes.groupby("predictor", sort=False))
    figure, grid = panels(len(parts), height=2.5 if len(parts) > 1 else 3, sharey=True)
    for axes, (name, curve) in zip(grid, parts, strict=True):
        axes.fill_between(curve["value"], curve["lower"], curve["upper"], color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(curve["value"], curve["effect"], color=BLUE)
        axes.plot(
            curve["value"], 0 * curve["value"], "|", color=GREY, markersize=7, transform=axes.get_xaxis_transform()
        )
        axes.axhline(0, color=INK, linewidth=0.6, linestyle=":")
        axes.set_xlabel(short(name, 28, 2))
    figure.supylabel(short(f"Change in {effects.unit}", 34, 2), fontsize=9)
    caption = (
        "Predictors whose effect is curved, against an average sample, with pointwise 95% bands. A coefficient "
        "is the slope at the sample's own value. The ticks are quantiles, so they crowd where most samples lie."
    )
    return Plot("shapes", caption, figure)


def survival(effects: Effects, patient: str, output: str) -> Plot | None:
    if (curve := effects.survival) is None:
        return None
    figure, (axes,) = panels(height=3.2)
    axes.fill_between(
        curve["time"], curve["low"], curve["high"], color=GREY, alpha=0.15, linewidth=0, label="middle 80% of samples"
    )
    axes.plot(curve["time"], curve["median"], "--", color=GREY, label="median sample")
    axes.fill_between(curve["time"], curve["lower"], curve["upper"], color=BLUE, alpha=0.25, linewidth=0)
    axes.plot(curve["time"], curve["survival"], color=BLUE, label=short(patient))
    axes.set(xlabel=short(output, 60), ylabel="Chance of no event", xlim=(0, None))
    figure.legend(loc="outside upper center", ncols=3)
    return Plot(
        "patient survival",
        f"Predicted survival of {patient}, with a pointwise 95% band, among the other samples'.",
        figure,
    )
