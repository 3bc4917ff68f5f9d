"""Upstream models that cannot have seen a held-out outcome."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd
from sklearn.base import clone

from ctlmeta.data.columns.roles import loose
from ctlmeta.data.targets.target import Target, heads_of, outcome_columns
from ctlmeta.errors import InputError, listing
from ctlmeta.estimators.upstream.outcomes import matches
from ctlmeta.estimators.upstream.overlap import Overlap, Sighting, inside, overlap
from ctlmeta.estimators.upstream.upstream import Upstream, as_upstreams

Refits = dict[str, "Refits"]  # the upstreams to fit inside each fold, each with those of its own that need it too


def exposed(
    model: Any, tables: Sequence[pd.DataFrame], targets: Sequence[str], trained: pd.DataFrame | None = None
) -> Refits:
    """The upstreams that saw just one of `tables`, those that lean on one that did, and unfitted supervised ones.

    One that saw other rows too is refused, as a fit to local rows alone would be another model. One that saw just the
    `trained` rows, which are never held out, is harmless.
    """
    rows = _Rows(tables, tables[0][:0] if trained is None else trained)
    return _refits(as_upstreams(getattr(model, "upstream", None)), rows, targets, (), frozen=False)


class _Rows(NamedTuple):
    scored: Sequence[pd.DataFrame]
    trained: pd.DataFrame

    def renamed(self, upstream: Upstream) -> _Rows:
        return _Rows(list(map(upstream.renamed, self.scored)), upstream.renamed(self.trained))

    def seen_by(self, upstream: Upstream) -> Overlap:
        if not (upstream.native and upstream.fitted):
            return Overlap.NONE
        harmless = len(self.trained) and overlap(upstream, self.trained) == Overlap.WHOLE
        return Overlap.NONE if harmless else max(overlap(upstream, table) for table in self.scored)


def _refits(
    upstreams: dict[str, Upstream], rows: _Rows, targets: Sequence[str], path: tuple[str, ...], frozen: bool
) -> Refits:
    """Of the upstreams of the model at `path`. They are `frozen` inside a model of other rows."""
    found = {}
    for name, upstream in upstreams.items():
        if upstream.other_people and upstream.fitted:
            continue
        seen = rows.seen_by(upstream)
        leak = seen if seen and _knows_outcomes(upstream, targets) else Overlap.NONE
        if leak == Overlap.LARGE or (leak and frozen):
            raise InputError(
                f"{Sighting((*path, name), leak).sentence}. Held-out scores would be too good, and a refit to this "
                f"table would not be '{(*path, name)[0]}'. Use an upstream without these people, or evaluate on people "
                "whom it has not seen. If they are other people, give that upstream `other_people = true`."
            )
        foreign = frozen or (upstream.fitted and seen != Overlap.WHOLE)
        inner = _refits(inside(upstream), rows.renamed(upstream), targets, (*path, name), foreign)
        if inner or leak or (upstream.supervised and not upstream.fitted):
            found[name] = inner
    return found


def refitted(model: Any, refits: Refits, table: pd.DataFrame, y: pd.DataFrame) -> dict[str, Upstream]:
    """The model's upstreams, with those in `refits` fitted to these training rows alone."""
    upstreams = as_upstreams(model.upstream)
    return upstreams | {name: _refit(name, upstreams[name], inner, table, y) for name, inner in refits.items()}


def counterpart(upstream: Upstream, target: Target) -> tuple[int, int]:
    """Which of the upstream's targets is this one, and −1 if its score runs the other way, or else 1."""
    same = matches(upstream, target)
    assert same is not None
    number = next(n for n, head in enumerate(heads_of(upstream.targets)) if same[:, head.columns].any())
    return number, 1 if same.sum() > 0 else -1


def _knows_outcomes(upstream: Upstream, targets: Sequence[str]) -> bool:
    """A network has no target, but it has seen the outcomes if one of them is among its nodes."""
    nodes = {loose(upstream.local(name)) for name in upstream.model.encoding_.columns}
    return upstream.supervised or not nodes.isdisjoint(map(loose, targets))


def _refit(name: str, upstream: Upstream, inner: Refits, table: pd.DataFrame, y: pd.DataFrame) -> Upstream:
    model = clone(upstream.model)
    if not upstream.native:
        if y.shape[1] != 1:
            raise InputError(f"The unfitted upstream '{name}' needs exactly one target. Fit it on its own rows first.")
        known = y.iloc[:, 0].notna()
        return replace(upstream, model=model.fit(upstream.rows(name, table[known]), y[known].iloc[:, 0]))
    own = upstream.renamed(table.assign(**y))
    if inner:
        model.set_params(upstream=refitted(model, inner, own, y))
    if not upstream.supervised:
        return replace(upstream, model=model.fit(own))
    wanted = outcome_columns(upstream.targets) if upstream.fitted else list(y)
    if wanted == ["y"] and "y" not in own and y.shape[1] == 1:
        return replace(upstream, model=model.fit(own.drop(columns=[n for n in y if n not in table]), y))
    if absent := [target for target in wanted if target not in own]:
        raise InputError(
            f"The upstream '{name}' has seen these rows, so each fold must refit it, but the table lacks its "
            f"target {listing(absent)}. Add that column, or fit the upstream on other people."
        )
    added = [column for column in y if column not in table]
    return replace(upstream, model=model.fit(own.drop(columns=added), own[wanted]))
