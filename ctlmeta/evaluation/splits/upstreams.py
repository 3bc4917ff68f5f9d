"""Upstream models that cannot have seen a held-out outcome."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import clone

from ctlmeta.data.columns.roles import loose, spelt_in
from ctlmeta.data.targets.target import Target, heads_of, outcome_columns
from ctlmeta.errors import InputError, listing
from ctlmeta.estimators.upstream.outcomes import fitted_to, matches, saw
from ctlmeta.estimators.upstream.upstream import Upstream, as_upstreams

Refits = dict[str, "Refits"]  # the upstreams to fit inside each fold, each with those of its own that need it too


def exposed(model: Any, tables: Sequence[pd.DataFrame], targets: Sequence[str]) -> Refits:
    """The upstreams that saw one of `tables`, those that lean on one that did, and unfitted supervised ones."""
    found = {}
    for name, upstream in as_upstreams(getattr(model, "upstream", None)).items():
        inner = exposed(upstream.model, list(map(upstream.renamed, tables)), targets) if upstream.native else {}
        seen = (saw(upstream, table) or _network_saw(upstream, table, targets) for table in tables)
        if inner or (upstream.supervised and not upstream.fitted) or any(seen):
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


def _network_saw(upstream: Upstream, table: pd.DataFrame, targets: Sequence[str]) -> bool:
    """A network has no target, but it has seen the outcomes if one of them is among its nodes."""
    if not (upstream.native and upstream.fitted and upstream.model.method == "network"):
        return False
    nodes, own = upstream.model.encoding_, upstream.renamed(table)
    has_target = {loose(upstream.local(name)) for name in nodes.columns} & set(map(loose, targets))
    return bool(has_target) and len(spelt_in(own, nodes.columns)) == len(nodes.columns) and fitted_to(nodes, own)


def _refit(name: str, upstream: Upstream, inner: Refits, table: pd.DataFrame, y: pd.DataFrame) -> Upstream:
    model = clone(upstream.model)
    if not upstream.native:
        if y.shape[1] != 1:
            raise InputError(f"The unfitted upstream '{name}' needs exactly one target. Fit it on its own rows first.")
        known = y.iloc[:, 0].notna()
        return replace(upstream, model=model.fit(upstream.arguments(name, table[known]), y[known].iloc[:, 0]))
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
