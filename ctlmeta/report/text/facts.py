"""A fitted model's summary, in words."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ctlmeta.report.text.cells import Block, Table

_MOST_NAMES, _MOST_INPUTS = 40, 60
_NOT_FACTS = "notes checks inputs candidates diverged dictionary_fidelity drifting curved for_combining outcomes"
_DETAILS: dict[str, Callable[[Any], str]] = {
    "event": "event: {}".format,
    "horizons": lambda times: "risks at " + ", ".join(f"{time:g}" for time in times),
    "exposure": "exposure: {}".format,
    "ordinal": lambda labels: " < ".join(map(in_words, labels)),
}


def in_words(value: Any) -> str:
    if isinstance(value, Mapping):
        return in_words([f"{name} [{in_words(item)}]" for name, item in value.items()])
    if isinstance(value, list | tuple):
        more = f" and {len(value) - _MOST_NAMES:,} more" if len(value) > _MOST_NAMES else ""
        return ", ".join(map(in_words, value[:_MOST_NAMES])) + more or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "undefined" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return "none" if value is None else printable(str(value))


def printable(text: str) -> str:
    """Control characters in a column name could drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def targets_of(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Each with its kind or labels, and its event column, horizons, exposure or order."""
    targets = dict(summary.get("targets", {}))
    for name, own in summary.get("outcomes", {}).items():
        if details := [words(own[key]) for key, words in _DETAILS.items() if key in own]:
            targets[name] = "; ".join([own["kind"], *details])
    return targets


def summary_blocks(summary: Mapping[str, Any]) -> Iterator[Block]:
    """What the model found, what it is, and what it reads."""
    yield from summary["notes"]
    settings = {name: value for name, value in summary["settings"].items() if name not in summary}
    facts = {**summary, "settings": settings} | ({"targets": targets_of(summary)} if "targets" in summary else {})
    shown = {name: value for name, value in facts.items() if name not in _NOT_FACTS.split()}
    rows = [[name.replace("_", " ").capitalize(), in_words(value)] for name, value in shown.items()]
    yield Table("", ["The model", ""], rows)
    inputs = list(summary["inputs"].items())
    more = f"The summary as JSON has the other {len(inputs) - _MOST_INPUTS:,}." * (len(inputs) > _MOST_INPUTS)
    yield Table("", ["Input", "In training"], [[name, _held(**held)] for name, held in inputs[:_MOST_INPUTS]], more)


def _held(labels: list[object] | None = None, mean: float = 0.0, sd: float = 0.0) -> str:
    return " | ".join(map(in_words, labels)) if labels else f"mean {in_words(mean)}, SD {in_words(sd)}"
