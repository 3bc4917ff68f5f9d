"""Which post measures are worth collecting."""

from collections.abc import Iterator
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


def why_unranked(model: ZeroShotModel) -> str | None:
    if not model.model_.own_post:
        return "The paper recipe does not read a person's own post measures. Use the default recipe to rank them."
    if not all(each.evidence for each in model.model_.surrogates):
        return (
            "This model is from ctlmeta 0.1, whose files lack what a ranking needs. Train it again with this version."
        )
    return None


def worth_collecting(model: ZeroShotModel, X: Any, level: float, most: int) -> pd.DataFrame:
    """See `ZeroShotModel.worth_collecting`."""
    check_level(level)
    if not isinstance(most, Integral) or most < 1:
        raise InputError(f"most is the number of post measures to rank, 1 or more; not {most!r}.")
    table = model.read(X)
    if reason := why_unranked(model):
        raise InputError(reason)
    owners, names = pd.factorize(_sources(model.measures_))
    group, parts = model.measures_.people(table).group, []
    hidden = _unmeasured(model, np.isin(np.arange(len(model.groups_)), group))
    for kept, name, clear in _steps(model, owners, names, most):
        with prefixed(None):
            found = _scored(_reduced(model, kept, hidden), table, group, hidden, level)
        # Without any measure nothing shows what a treatment did, and no interval would hold.
        found = found if kept.any() else found.assign(width=np.nan)
        parts.append(found.assign(count=len(np.unique(owners[kept])), measure=name, clear=clear))
    result = pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
    return result.reindex(columns=["target", "group", "count", "measure", "clear", "error", "width"]).assign(
        level=level
    )


def _steps(
    model: ZeroShotModel, owners: np.ndarray, names: np.ndarray, most: int
) -> Iterator[tuple[np.ndarray, str | None, bool]]:
    """The post features so far, the measure that came last, and whether it clearly helped."""
    ranked, kept = list(islice(best_first(model.model_.surrogates, model.model_.post, owners), most + 1)), owners < 0
    yield kept, None, False
    for owner, clear in ranked[:most]:
        yield (kept := kept | (owners == owner)), names[owner], clear
    if len(ranked) > most:
        yield owners >= 0, None, ranked[-1][1]


def _sources(measures: Measures) -> np.ndarray:
    """The user's column behind each post feature."""
    diary = measures.diary
    made = {diary.names(name, "previous")[1]: name for name in diary.before} if diary else {}
    return np.array([made.get(name, name) for name in measures.post.columns], object)[measures.post.owners]


def _unmeasured(model: ZeroShotModel, present: np.ndarray) -> np.ndarray:
    """(targets, groups). Where no group at hand lacks a target, the one whose post measures moved most stands in."""
    hidden = model.model_.info.unmeasured & present
    for own, surrogate in zip(hidden, model.model_.surrogates, strict=True):
        assert surrogate.evidence
        own[np.where(present, abs(surrogate.evidence.shift).sum(axis=0), -1).argmax()] |= not own.any()
    return hidden


def _reduced(model: ZeroShotModel, kept: np.ndarray, hidden: np.ndarray) -> ZeroShotModel:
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
    model: ZeroShotModel, table: pd.DataFrame, group: np.ndarray, hidden: np.ndarray, level: float
) -> pd.DataFrame:
    means, rows = model.group_means(table, level=level).set_index(["target", "group"]), []
    for (target, predicted), lacking in zip(model.predicted(table), hidden, strict=True):
        for name, noise in zip(target.event_names, target.summands(predicted, None, group).noise.T, strict=True):
            for code in np.flatnonzero(lacking):
                lower, upper = means.loc[(name, model.groups_[code]), ["lower", "upper"]]
                rows.append((name, model.groups_[code], noise[group == code].mean() ** 0.5, upper - lower))
    return pd.DataFrame(rows, columns=["target", "group", "error", "width"])
