"""The part of a predictor's effect that passes through an upstream model's prediction.

It is added to the local slope, so that a coefficient is the whole effect of its predictor.
"""

from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import landmarks, shared_rows, shared_values
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import loose, spelt_in
from ctlmeta.data.columns.values import numbers
from ctlmeta.errors import listing, prefixed, warn
from ctlmeta.estimators.context.contexts import Contexts, Modality
from ctlmeta.estimators.upstream.upstream import Upstream

Ends = dict[str, tuple[float, float]]
Pairs = list[tuple[str, str]]  # the upstream's name of a column, and the local one

_MOST_PROBED = 100  # columns of one upstream; each costs a few of its predictions


def find_ends(predictors: Encoding, contexts: Contexts, table: pd.DataFrame, people: np.ndarray) -> Ends:
    """A low and a high value of each number to probe."""
    ends = {}
    for name, upstream in ((each.name, each.upstream) for each in contexts.modalities if each.score_scaling):
        assert upstream
        probed = [local for _, local in _shared(name, upstream, predictors)[1]]
        if left := probed[_MOST_PROBED:]:
            warn(f"The coefficients of {listing(left)} leave out their effect through the upstream '{name}'.")
        for local in set(probed[:_MOST_PROBED]).difference(predictors.labels):
            ends[local] = _low_and_high(np.sort(pd.Series(numbers(table[local])).dropna()), shared_rows(people))
    return dict(sorted(ends.items()))


def _low_and_high(ordered: np.ndarray, crowd: int) -> tuple[float, float]:
    """Values that occur if many people share them, as an upstream may take no other code. Never one person's own."""
    shared = ordered[np.isin(ordered, shared_values(ordered, crowd))]
    if 2 * len(shared) > len(ordered) and shared[0] < shared[-1]:
        ordered, crowd = shared, 1
    least, low, high, most = landmarks(ordered[:, None], np.array([0, 0.1, 0.9, 1]), crowd)[:, 0].tolist()
    return (low, high) if low < high else (least, most)


@prefixed(None)
def upstream_slopes(modality: Modality, predictors: Encoding, ends: Ends, table: pd.DataFrame) -> np.ndarray:
    """Of an upstream's scores in the local features, (rows, scores, features), all in their own units.

    A CTL model's slopes on numbers are known. Any other shared column is probed: set to each of its labels, or
    to a low and a high value, for everyone.
    """
    name, upstream, places = modality.name, modality.upstream, predictors.places
    assert upstream
    slopes = np.zeros((len(table), modality.score_count, len(predictors.gappy)))
    known, probed = _shared(name, upstream, predictors)
    if known:
        theirs, own_slopes = _predictors(upstream).places, upstream.model.own_slopes(upstream.renamed(table))
        for own, local in known:
            slopes[..., places[local]] += own_slopes[..., theirs[own]]
    for local in dict.fromkeys(local for _, local in probed[:_MOST_PROBED]):
        if not (values := list(predictors.labels.get(local) or ends.get(local, ()))):
            continue
        spelt = spelt_in(table, [local])[0]
        scores = np.array([upstream.signals(name, table.assign(**{spelt: value})).scores for value in values])
        features = predictors.values(table.iloc[[0] * len(values)].assign(**{spelt: values}))[:, places[local]]
        inverse = np.linalg.pinv(features - features.mean(axis=0), rcond=1e-9)
        # Where an upstream gives no score, its mean stands in, which no predictor moves.
        slopes[..., places[local]] = np.nan_to_num(np.einsum("fk,kno->nof", inverse, scores))
    return slopes


def _shared(name: str, upstream: Upstream, predictors: Encoding) -> tuple[Pairs, Pairs]:
    """The local predictors that the upstream reads: those whose slopes it knows, and those to probe."""
    spelling, theirs = {loose(column): column for column in predictors.columns}, _predictors(upstream)
    linear = set(theirs.columns).difference(theirs.labels, upstream.labels or ()) if theirs else set()
    # These tell a diary's rows apart, and cannot be set to one value.
    keys = {loose(getattr(upstream.model, role, None)) for role in ("subject", "time") if upstream.native}
    known: Pairs = []
    probed: Pairs = []
    for own in upstream.own_columns(name):
        if loose(own) not in keys and (local := spelling.get(loose(upstream.local(own)))):
            (known if own in linear and local not in predictors.labels else probed).append((own, local))
    return known, probed


def _predictors(upstream: Upstream) -> Any:
    """A CTL model's encoding of them, or None."""
    return upstream.model.encoding_ if upstream.native and upstream.model.method == "ctl" else None
