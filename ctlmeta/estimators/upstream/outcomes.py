"""What an upstream model has to do with the local outcomes: whether it predicts them, and whether it saw them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ctlmeta.data.checks.mismatch import refuse_other_units
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import loose
from ctlmeta.data.columns.values import label_codes
from ctlmeta.data.targets.target import Target
from ctlmeta.errors import listing, prefixed, warn
from ctlmeta.estimators.upstream.upstream import Upstream
from ctlmeta.options import Columns


def matches(upstream: Upstream, target: Target) -> np.ndarray | None:
    """If the upstream predicts this very target, the map (outputs, its scores) from its scores to the target's."""
    for own, start in _namesakes(upstream, target):
        # Where each local label is among the upstream's.
        order = label_codes(upstream.relabelled(own.name, pd.Series(target.labels, dtype=object)), own.labels)[0]
        alike = sorted(order) == list(range(len(own.labels))) and own.family == target.family
        if alike and _same_event(upstream, own, target) and (signs := target.aligned(order)) is not None:
            width = sum(each.width for each in upstream.targets)
            return np.pad(signs, [(0, 0), (start, width - start - own.width)])
    return None


def check_outcomes(upstream: Upstream, name: str, targets: Sequence[Target], table: pd.DataFrame) -> None:
    others = [target for target in targets if matches(upstream, target) is None]
    if len(others) < len(targets) and saw(upstream, table):
        warn(f"The upstream '{name}' was fitted to these very outcomes, so intervals will be too narrow.")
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
    source = f"was fitted to {upstream.model.origin_.rows:,} rows and " if upstream.native else ""
    use = f"counts as a model of {listing(same)}" if same else "is no model of these outcomes"
    return f"The upstream '{name}' {source}{use}."


@prefixed(None)
def saw(upstream: Upstream, table: pd.DataFrame) -> bool:
    """Whether a supervised ctlmeta model was fitted to this very table.

    A model file holds no rows, so this compares the inputs' means. It cannot see a partial overlap.
    """
    if not (upstream.native and upstream.supervised and upstream.fitted):
        return False
    model, own = upstream.model, upstream.renamed(table)
    if model.method == "zeroshot":
        inputs, own = model.measures_.post, model.measures_.extended(own)
    else:
        inputs, outcomes = model.encoding_, own.filter([target.name for target in model.targets_])
        own = own[outcomes.notna().any(axis=1)] if outcomes.notna().any(axis=None) else own
    return fitted_to(inputs, own)


def fitted_to(inputs: Encoding, table: pd.DataFrame) -> bool:
    """Whether these are the rows whose means the encoding holds."""
    scores = inputs.scaling.standardize(inputs.values(table))[0]
    return bool(np.median(abs(np.nan_to_num(scores).sum(axis=0))) < 1e-6 and np.isfinite(scores).any())


def _same_event(upstream: Upstream, own: Target, target: Target) -> bool:
    """One time column can end in death or in relapse."""
    named = [[loose(upstream.local(name)) for name in own.columns[1:]], list(map(loose, target.columns[1:]))]
    return named[0] == named[1] and (not own.cause or not target.cause or own.cause == target.cause)


def _namesakes(upstream: Upstream, target: Target) -> Iterator[tuple[Target, int]]:
    """The upstream's targets that go by this one's name, each with its first score column."""
    if getattr(upstream.model, "outcome", "level") != "level":
        return
    start = 0
    for own in upstream.targets:
        unnamed = len(upstream.targets) == 1 and "y" in (own.name, target.name)
        if unnamed or loose(upstream.local(own.name)) == loose(target.name):
            yield own, start
        start += own.width
