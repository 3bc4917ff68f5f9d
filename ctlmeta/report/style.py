"""How figures look. Nothing here touches pyplot or leaves Matplotlib's settings changed."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, SKY, PURPLE = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7"
GREY, INK = "#8C8C8C", "#222222"
COLOURS = (BLUE, RED, GREEN, INK, ORANGE, SKY, PURPLE, GREY)
# Colour never works alone: each series also has a marker or dashes of its own.
DASHES: tuple[Any, ...] = ("-", "--", "-.", ":", (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 3)), (0, (6, 4)))
MARKERS = "os^DvPX*"
WIDTH = 8.0

_SETTINGS: Any = {
    "text.parse_math": False,  # a column may be called $x$
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.hspace": 0.06,
    "figure.constrained_layout.wspace": 0.05,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser's fonts cover every script
    "svg.hashsalt": "ctlmeta",
}


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(count: int = 1, across: int = 3, height: float = 2.8, **shared: Any) -> tuple[Figure, list[Axes]]:
    """`height` is that of each row of panels, in inches."""
    across = min(count, 2 if count == 4 and across == 3 else across)
    down = math.ceil(count / across)
    figure = Figure(figsize=(WIDTH, height * down), layout="constrained")
    axes = list(figure.subplots(down, across, squeeze=False, **shared).ravel())
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def short(text: object, width: int = 36, lines: int = 1) -> str:
    """Text that fits. The middle of a long name goes, since names often differ at the end."""
    clean = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(clean) > (most := width * lines):
        clean = f"{clean[: most - most // 3 - 1]}…{clean[-(most // 3) :]}"
    return "\n".join(textwrap.wrap(clean, width)) if lines > 1 else clean


def name_rows(axes: Axes, names: Iterable[object], width: int = 36) -> np.ndarray:
    """Label rows from the top down, and give their positions."""
    labels = [short(name, width) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    return np.arange(len(labels))


def name_columns(axes: Axes, names: Sequence[object], room: int) -> None:
    """`room` is how many letters fit side by side."""
    labels, each = [short(name, 22) for name in names], max(room // len(names) - 1, 1)
    if max(len(word) for label in labels for word in [*label.split(), ""]) <= each:
        axes.set_xticks(range(len(labels)), [short(label, each, 4) for label in labels])
    else:
        axes.set_xticks(range(len(labels)), labels, rotation=40, ha="right", rotation_mode="anchor")


def write_beside(axes: Axes, texts: Iterable[str]) -> None:
    """At the right of the rows that `name_rows` placed, as a journal's forest plot has its numbers."""
    for place, text in enumerate(texts):
        axes.annotate(
            text, (1, place), (8, 0), xycoords=axes.get_yaxis_transform(), textcoords="offset points", va="center"
        )


def ratio_axis(axes: Axes, least: float, most: float) -> None:
    span = max(most, 1) / max(min(least, 1), 1e-90)
    axes.set_xscale("log")
    ticks = MaxNLocator(5, steps=[1, 2, 5]) if span < 5 else LogLocator(subs=(1, 2, 5) if span < 60 else (1,))
    axes.xaxis.set(major_locator=ticks, minor_locator=NullLocator(), major_formatter=StrMethodFormatter("{x:g}"))


def rows_height(count: int) -> float:
    return 0.9 + 0.21 * count


def svg(figure: Figure) -> bytes:
    with styled():
        figure.savefig(buffer := io.BytesIO(), format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator")))
    return buffer.getvalue()
