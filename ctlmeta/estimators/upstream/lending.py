"""What upstream models lend to the priors of a local fit, besides their predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ctlmeta.core.ctl.priors import Lent
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import loose
from ctlmeta.data.targets.target import Target
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.upstream.upstream import Upstream


def lent_by(contexts: Contexts, predictors: Encoding, targets: Sequence[Target]) -> list[Lent]:
    shares = [_associations(each, predictors) for each in contexts.upstreams.values() if each.summarised]
    relevance = np.mean(shares, axis=0) if shares else None
    return [Lent(contexts.same_outcome(each), _between(contexts, predictors, each), relevance) for each in targets]


def _associations(upstream: Upstream, predictors: Encoding) -> np.ndarray:
    """Each local predictor's share of the squared covariances with its scores. One that it lacks gets an even share."""
    theirs, information = upstream.model.encoding_, upstream.model.state_.summary.information
    squares = (information.covariances() ** 2).sum(axis=0)[1:]
    by_column = {loose(upstream.local(name)): squares[place].mean() for name, place in theirs.places.items()}
    found = np.full(len(predictors.names), np.nan)
    for name, place in predictors.places.items():
        found[place] = by_column.get(loose(name), np.nan)
    found = np.where(np.isnan(found), np.nanmean(found) if np.nansum(found) else 1.0, found)
    return found / found.sum() if found.any() else found + 1 / len(found)


def _between(contexts: Contexts, predictors: Encoding, target: Target) -> np.ndarray:
    """From a combined upstream of this target. A line is known by its name, and one that is not gets nothing."""
    for modality in contexts.predicting(target).values():
        assert modality.upstream
        if modality.upstream.summarised and (differences := modality.upstream.model.state_.differences):
            variances = np.mean(np.asarray(modality.to_scores(target)) ** 2 @ differences.spreads**2, axis=0)
            lines = pd.Series(variances[1:], list(map(loose, differences.terms[1:])))
            own = lines[~lines.index.duplicated()].reindex(map(loose, [*predictors.names, *contexts.names])).fillna(0)
            return (
                np.append(variances[0], own * np.append(predictors.scaling.scale, contexts.scales) ** 2)
                / target.scale**2
            )
    return np.zeros(1)
