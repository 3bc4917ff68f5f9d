"""What an upstream model has to do with the local outcomes: whether it predicts them, and whether it saw them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ctlmeta.data.checks.mismatch import refuse_other_units
from ctlmeta.data.columns.roles import loose
from ctlmeta.data.targets.target import Target
from ctlmeta.errors import listing, warn
from ctlmeta.estimators.upstream.overlap import sightings
from ctlmeta.estimators.upstream.sources import Published
from ctlmeta.estimators.upstream.upstream import Upstream
from ctlmeta.options import Columns


def matches(upstream: Upstream, target: Target) -> np.ndarray | None:
    """If the upstream predicts this very target, the map (outputs, its scores) from its scores to the target's."""
    for own, start in _namesakes(upstream, target):
        if own.family != target.family or not _same_event(upstream, own, target):
            continue
        order = upstream.source.places(own, upstream.relabelled(own.name, pd.Series(target.labels, dtype=object)))
        if sorted(order) == list(range(len(own.labels))) and (signs := target.aligned(order)) is not None:
            width = sum(each.width for each in upstream.targets)
            return np.pad(signs, [(0, 0), (start, width - start - own.width)])
    return None


def check_outcomes(upstream: Upstream, name: str, targets: Sequence[Target], table: pd.DataFrame) -> None:
    others = [target for target in targets if matches(upstream, target) is None]
    for seen in sightings(upstream, name, table, lambda each: len(others) < len(targets) or _predicts(each, targets)):
        warn(f"{seen.sentence}, so intervals will be too narrow.")
    if isinstance(upstream.source, Published):
        _check_score(upstream, name, targets)
    for target in others if upstream.native else ():
        own = next(_namesakes(upstream, target), (None,))[0]
        if own and own.family == target.family and not _same_event(upstream, own, target):
            warn(
                f"The upstream '{name}' has another event than '{target.columns[-1]}' for '{target.name}', so it "
                "counts as another outcome. If they are the same, map its `columns`, and name the event's value alike."
            )
        elif own and own.labels and set(own.labels) == set(target.labels):
            warn(
                f"The upstream '{name}' does not order the labels of '{target.name}' as this model does, so it counts "
                "as another outcome. If they are the same, declare `ordinal` alike in both."
            )
        elif own and own.labels and target.labels:
            warn(
                f"The upstream '{name}' has the labels {listing(own.labels)} for '{target.name}', which here has "
                f"{listing(target.labels)}, so it counts as another outcome. If they are the same, map its `labels`."
            )


def refuse_other_outcome_units(
    upstream: Upstream, name: str, targets: Sequence[Target], outcomes: pd.DataFrame, vouched: Columns
) -> None:
    """Only where the names agree: an outcome called y may be any other."""
    for target in targets if upstream.native and upstream.output in ("auto", "predictions") else ():
        for own, _ in _namesakes(upstream, target):
            if (scaling := own.scaling) and not target.labels and loose(upstream.local(own.name)) == loose(target.name):
                values = target.observed(outcomes)
                refuse_other_units([target.name], values, scaling, vouched, f"the upstream '{name}'")


def same_outcomes(upstream: Upstream, targets: Sequence[Target]) -> list[str]:
    """The targets that the upstream is known to predict. A fit may try a nameless one on several; a claim may not."""
    nameless = len(targets) > 1 and [own.name for own in upstream.targets] == ["y"]
    found = [target.name for target in targets if matches(upstream, target) is not None]
    named = [name for name in found if not nameless or loose(name) == loose(upstream.local("y"))]
    return named if upstream.output in ("auto", "predictions") else []


def describe_use(upstream: Upstream, name: str, targets: Sequence[Target]) -> str:
    same = same_outcomes(upstream, targets)
    use = f"counts as a model of {listing(same)}" if same else "is no model of these outcomes"
    return f"The upstream '{name}' {upstream.source.describe(use)}"


def _predicts(upstream: Upstream, targets: Sequence[Target]) -> bool:
    return any(matches(upstream, target) is not None for target in targets)


def _check_score(upstream: Upstream, name: str, targets: Sequence[Target]) -> None:
    """Whoever types in a score most likely means it for a local outcome."""
    if not _predicts(upstream, targets):
        (own,), found = upstream.targets, "; ".join(map(_in_words, targets))
        warn(
            f"The score '{name}' is of {_in_words(own)}, and this model of {found}, so it counts as another outcome. "
            "If they are the same, check the score's target, link, event and exposure."
        )


def _in_words(target: Target) -> str:
    details = [target.kind, *target.columns[1:], *sorted(target.cause), *(f"per {n}" for n in target.input_columns)]
    return f"'{target.name}' ({', '.join(filter(None, details))})"


def _same_event(upstream: Upstream, own: Target, target: Target) -> bool:
    """One time column can end in death or in relapse. A published score need not say which."""
    if not all(own.columns):
        return True
    named = [[loose(upstream.local(name)) for name in own.columns[1:]], list(map(loose, target.columns[1:]))]
    return named[0] == named[1] and (not own.cause or not target.cause or own.cause == target.cause)


def _namesakes(upstream: Upstream, target: Target) -> Iterator[tuple[Target, int]]:
    """The upstream's targets that go by this one's name, each with its first score column."""
    if upstream.native and getattr(upstream.model, "outcome", "level") != "level":
        return
    start = 0
    for own in upstream.targets:
        unnamed = len(upstream.targets) == 1 and "y" in (own.name, target.name) and not upstream.reading
        if unnamed or loose(upstream.local(own.name)) == loose(target.name):
            yield own, start
        start += own.width
