"""Which post measures are worth collecting."""

from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ctlmeta.core.zeroshot import People
from ctlmeta.core.zeroshot.collecting import best_first, with_fewer
from ctlmeta.core.zeroshot.surrogate import repeats_of
from ctlmeta.data.trials.measures import Measures
from ctlmeta.errors import InputError, prefixed
from ctlmeta.options import check_level

if TYPE_CHECKING:
    from ctlmeta.estimators.zeroshot.estimator import ZeroShotModel


@dataclass(frozen=True)
class FewerMeasures(Measures):
    """Reads a table as if only some post measures had been taken."""

    kept: np.ndarray

    def people(self, table: pd.DataFrame, under: Any = None) -> People:
        people = super().people(table, under)
        return people._replace(post=np.where(self.kept, people.post, np.nan))


def why_unranked(model: "ZeroShotModel") -> str | None:
    if not model.model_.own_post:
        return "The paper recipe does not read a person's own post measures. Use the default recipe to rank them."
    if not all(each.evidence for each in model.model_.surrogates):
        return "This model file is of format 1, which lacks what is needed to rank post measures. Fit it again."
    return None


def worth_collecting(model: "ZeroShotModel", X: Any, level: float, most: int) -> pd.DataFrame:
    """See `ZeroShotModel.worth_collecting`."""
    check_level(level)
    if not isinstance(most, Integral) or most < 1:
        raise InputError(f"most is the number of post measures to rank, 1 or more; not {most!r}.")
    table = model.read(X)
    if reason := why_unranked(model):
        raise InputError(reason)
    owners, names = pd.factorize(_sources(model.measures_))
    order = list(islice(best_first(model.model_.surrogates, model.model_.post, owners), most + 1))
    steps = [(None, owners < 0), *((names[new], np.isin(owners, order[: n + 1])) for n, new in enumerate(order[:most]))]
    if len(order) > most:
        steps.append((None, owners >= 0))
    group, parts = model.measures_.people(table).group, []
    hidden = _unmeasured(model, np.isin(np.arange(len(model.groups_)), group))
    for name, kept in steps:
        with prefixed(None):
            found = _scored(_reduced(model, kept, hidden), table, group, hidden, level)
        # Without any measure nothing shows what a treatment did, and no interval would hold.
        found = found if kept.any() else found.assign(width=np.nan)
        parts.append(found.assign(count=len(np.unique(owners[kept])), measure=name))
    result = pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
    return result.reindex(columns=["target", "group", "count", "measure", "error", "width"]).assign(level=level)


def _sources(measures: Measures) -> np.ndarray:
    """The user's column behind each post feature."""
    diary = measures.diary
    made = {diary.names(name, "previous")[1]: name for name in diary.before} if diary else {}
    return np.array([made.get(name, name) for name in measures.post.columns], object)[measures.post.owners]


def _unmeasured(model: "ZeroShotModel", present: np.ndarray) -> np.ndarray:
    """(targets, groups). Where no group at hand lacks a target, the one whose post measures moved most stands in."""
    hidden = model.model_.info.unmeasured & present
    for own, surrogate in zip(hidden, model.model_.surrogates, strict=True):
        assert surrogate.evidence
        own[np.where(present, abs(surrogate.evidence.shift).sum(axis=0), -1).argmax()] |= not own.any()
    return hidden


def _reduced(model: "ZeroShotModel", kept: np.ndarray, hidden: np.ndarray) -> "ZeroShotModel":
    measures, pure, reduced = model.measures_, model.model_, copy(model)
    earlier, own = (measures.earlier(names) for names in (measures.post.names, [each.name for each in model.targets_]))
    surrogates = tuple(
        with_fewer(surrogate, head.family, pure.post, kept, repeats_of(baseline, earlier), lacking & ~unmeasured)
        for surrogate, head, baseline, lacking, unmeasured in zip(
            pure.surrogates, pure.heads, own, hidden, pure.info.unmeasured, strict=True
        )
    )
    # A fit to these measures alone would miss none, so it would take no step toward the meta-learner.
    pure = replace(pure, surrogates=surrogates, meta_share=0.0)
    reduced.state_ = replace(model.state_, model=pure, measures=FewerMeasures(**vars(measures), kept=kept))
    return reduced


def _scored(
    model: "ZeroShotModel", table: pd.DataFrame, group: np.ndarray, hidden: np.ndarray, level: float
) -> pd.DataFrame:
    means, rows = model.group_means(table, level=level).set_index(["target", "group"]), []
    for (target, predicted), lacking in zip(model.predicted(table), hidden, strict=True):
        for name, noise in zip(target.event_names, target.summands(predicted, None, group).noise.T, strict=True):
            for code in np.flatnonzero(lacking):
                lower, upper = means.loc[(name, model.groups_[code]), ["lower", "upper"]]
                rows.append((name, model.groups_[code], noise[group == code].mean() ** 0.5, upper - lower))
    return pd.DataFrame(rows, columns=["target", "group", "error", "width"])
