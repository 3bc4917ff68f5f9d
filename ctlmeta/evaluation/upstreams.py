"""Upstream models that cannot have seen a held-out outcome."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ctlmeta.errors import InputError, listing
from ctlmeta.estimators.ctl.upstream import Upstream, as_upstreams


def exposed(model: Any, tables: Sequence[pd.DataFrame], targets: Sequence[str]) -> list[str]:
    """The upstreams to fit inside each fold: those that saw one of `tables`, and unfitted supervised ones."""
    upstreams = as_upstreams(getattr(model, "upstream", None))
    return [name for name, upstream in upstreams.items() if _is_exposed(upstream, tables, targets)]


def refitted(model: Any, names: Sequence[str], table: pd.DataFrame, y: pd.DataFrame) -> dict[str, Upstream]:
    """The model's upstreams, with those in `names` fitted to these training rows alone."""
    upstreams = as_upstreams(model.upstream)
    return upstreams | {name: _refit(name, upstreams[name], table, y) for name in names}


def _is_exposed(upstream: Upstream, tables: Sequence[pd.DataFrame], targets: Sequence[str]) -> bool:
    if upstream.supervised and not upstream.fitted:
        return True
    if upstream.native and exposed(upstream.model, [upstream.renamed(table) for table in tables], targets):
        return True
    return any(upstream.saw(table) or _network_saw(upstream, table, targets) for table in tables)


def _network_saw(upstream: Upstream, table: pd.DataFrame, targets: Sequence[str]) -> bool:
    """A network has no target, but it has seen the outcomes if one of them is among its nodes."""
    if not (upstream.native and upstream.fitted and upstream.model.method == "network"):
        return False
    nodes, own = upstream.model.state_.variables, upstream.renamed(table)
    if not (set(map(upstream.local, nodes.columns)) & set(targets) and set(nodes.columns) <= set(own)):
        return False
    return bool(np.median(abs(np.nansum(nodes.standardize(own), axis=0))) < 1e-6)


def _refit(name: str, upstream: Upstream, table: pd.DataFrame, y: pd.DataFrame) -> Upstream:
    model = clone(upstream.model)
    if not upstream.native:
        if y.shape[1] != 1:
            raise InputError(f"The unfitted upstream '{name}' needs exactly one target. Fit it on its own rows first.")
        known = y.iloc[:, 0].notna()
        return replace(upstream, model=model.fit(upstream._arguments(name, table[known]), y[known].iloc[:, 0]))
    own = upstream.renamed(table.assign(**y))
    if inner := getattr(model, "upstream", None):
        # Its own upstreams may have seen the whole table, which these rows alone can no longer reveal.
        model.set_params(
            upstream=refitted(model, [n for n, each in as_upstreams(inner).items() if each.native], own, y)
        )
    if not upstream.supervised:
        return replace(upstream, model=model.fit(own))
    wanted = [target.name for target in upstream.model.targets_] if upstream.fitted else list(y)
    if wanted == ["y"] and "y" not in own and y.shape[1] == 1:
        return replace(upstream, model=model.fit(own.drop(columns=[n for n in y if n not in table]), y))
    if absent := [target for target in wanted if target not in own]:
        raise InputError(
            f"The upstream '{name}' was fitted to these rows, so each fold must refit it, but the table lacks its "
            f"target {listing(absent)}. Add that column, or fit the upstream on other people."
        )
    added = [column for column in y if column not in table]
    return replace(upstream, model=model.fit(own.drop(columns=added), own[wanted]))
