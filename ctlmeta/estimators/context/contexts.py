"""Context modalities: columns, precomputed arrays and upstream outputs, as standardised vectors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.arrays import pad
from ctlmeta.core.ctl.basis import is_wide
from ctlmeta.core.ctl.features import Inputs, Sources
from ctlmeta.core.linear.components import discreet_axes, spans_few_axes
from ctlmeta.data.columns.arrays import holds_arrays, stacked
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import find_columns, select
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.limits import check_limit
from ctlmeta.data.targets.target import Target
from ctlmeta.errors import InputError, listing, prefixed, warn
from ctlmeta.estimators.upstream.outcomes import matches
from ctlmeta.estimators.upstream.readings import Local
from ctlmeta.estimators.upstream.sources import Signals
from ctlmeta.estimators.upstream.upstream import Upstream, as_upstreams
from ctlmeta.options import ContextOptions
lazy from ctlmeta.estimators.sites.combining import combinations_of

_WIDE = 200  # features from which a modality of named columns is reduced
_WHOLE_MATRIX = 10_000  # the most entries that the paper recipe reads as they are
_COMPONENTS = {"wide": 50, "array": 32, "upstream": 16}
_FAINT = 1e-3  # of the first component's variance


class ContextRows(NamedTuple):
    values: np.ndarray  # (rows, features), modality after modality
    gaps: np.ndarray  # (rows, features)
    scores: np.ndarray  # (rows, upstream predictions), standardised


@dataclass(frozen=True)
class Modality:
    """Has one source: `encoding` for named columns, `array` for a column of arrays, or `upstream`."""

    name: str
    encoding: Encoding | None = None
    array: str | None = None
    upstream: Upstream | None = None
    shape: tuple[int, ...] = ()  # of one row of an array or upstream context
    scaling: Scaling | None = None  # of that context, flattened
    axes: np.ndarray | None = None  # (components, features), where the modality is reduced
    score_scaling: Scaling | None = None
    sites: tuple[str, ...] = ()  # the upstreams of which this one is the combination
    whole: bool = False  # the model reads every entry, and `axes` serve only baselines and explanations

    def fitted(self, table: pd.DataFrame, people: np.ndarray, y: np.ndarray | None, published: bool) -> Modality:
        """As `published`, an array or an upstream's output stays whole where it may."""
        modality, kind = self, "wide"
        if self.encoding and len(self.encoding.gappy) <= _WIDE:
            return self
        if self.encoding:
            values = self.encoding.transform(table)[0]
        else:
            context, scores = self._signals(table)
            modality = replace(self, score_scaling=None if scores is None else _fit_scaling(scores, people, y))
            if context is None:
                return modality
            modality = replace(modality, shape=context.shape[1:], scaling=_fit_scaling(context, people, y))
            values, kind = _standardized(modality.scaling, context, len(table)), "array" if self.array else "upstream"
        centred, count = values - values.mean(axis=0), len(np.unique(people))
        whole = published and not self.encoding and _may_stay_whole(centred, len(modality.shape) > 1, count)
        return replace(modality, axes=discreet_axes(centred, _COMPONENTS[kind], count, _FAINT), whole=whole)

    @cached_property
    def names(self) -> list[str]:
        if self.whole:
            return [f"{self.name}{list(entry)}" for entry in np.ndindex(self.shape)]
        if self.axes is not None:
            return [f"{self.name} component {number}" for number in range(1, len(self.axes) + 1)]
        return self.encoding.names if self.encoding else []

    def reduced(self) -> Modality:
        return replace(self, whole=False)

    @property
    def score_count(self) -> int:
        return len(self.score_scaling.center) if self.score_scaling else 0

    @property
    def columns(self) -> list[str]:
        if self.upstream:
            return [self.upstream.local(column) for column in self.upstream.own_columns(self.name)]
        return list(self.encoding.columns) if self.encoding else [str(self.array)]

    def to_scores(self, target: Target) -> np.ndarray | None:
        """The map from this modality's upstream predictions to a target's scores, if they are of that target."""
        same = matches(self.upstream, target) if self.upstream else None
        return None if same is None or same.shape[1] > self.score_count else pad(same, len(same), self.score_count)

    def transform(self, table: pd.DataFrame) -> ContextRows:
        scores = None
        if self.encoding:
            values, gaps = self.encoding.transform(table)
        else:
            context, scores = self._signals(table)
            if self.scaling and context is not None and context.shape[1:] != self.shape:
                raise InputError(f"'{self.name}' has rows of shape {context.shape[1:]}; the model needs {self.shape}.")
            values = _standardized(self.scaling, context, len(table))
        if self.whole and len(self.shape) > 1:
            # With a variance of one in all, thousands of entries move a layer no more than one column would.
            values = values / np.sqrt(values.shape[1])
        if self.axes is not None or not self.encoding:
            values = values if self.axes is None or self.whole else (values @ self.axes.T).clip(-6, 6)
            gaps = np.zeros(values.shape, bool)
        return ContextRows(values, gaps, _standardized(self.score_scaling, scores, len(table)))

    def _signals(self, table: pd.DataFrame) -> Signals:
        if self.upstream:
            with prefixed(f"In the upstream '{self.name}': "):
                signals = self.upstream.signals(self.name, table)
        else:
            signals = Signals(stacked(select(table, self.columns)[self.array]), None)
        if any(part is not None and np.isinf(part).any() for part in signals):
            raise InputError(f"'{self.name}' has infinite values. Replace them, with NaN if they are unknown.")
        return signals


@dataclass(frozen=True)
class Contexts:
    modalities: tuple[Modality, ...]

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        columns: dict[str, list[str]],
        options: ContextOptions,
        categorical: Collection[str],
        people: np.ndarray,
        y: np.ndarray | None = None,
        targets: Sequence[Target] = (),
        predictors: Encoding | None = None,
    ) -> Contexts:
        upstreams = as_upstreams(options.upstream)
        if shared := [name for name in upstreams if name in columns]:
            raise InputError(f"{listing(shared)} names both a context and an upstream. Rename one.")
        modalities = [
            Modality(name, array=names[0])
            if len(names) == 1 and holds_arrays(table[names[0]])
            else Modality(name, encoding=Encoding.fit(table, names, categorical, people=people, y=y))
            for name, names in columns.items()
        ]
        encodings = [each for each in (predictors, *(modality.encoding for modality in modalities)) if each]
        inputs = prefixed(None)(lambda: np.hstack([each.transform(table)[0] for each in encodings] or [table[[]]]))
        local = Local(people) if y is None else Local(people, targets, y, cache(inputs))
        modalities += [Modality(name, upstream=each.ready(name, table, local)) for name, each in upstreams.items()]
        if len(upstreams) > 1 and targets and options.recipe == "default":
            modalities = _with_combinations(modalities, targets, options)
        contexts = cls(tuple(modality.fitted(table, people, y, options.recipe == "paper") for modality in modalities))
        features = sum(len(each.reduced().names) for each in contexts.modalities)
        check_limit("context features", features, f"One modality of over {_WIDE} would be reduced.")
        if options.matrix_depth != 1 and not contexts.sources().matrix.any():
            warn("matrix_depth has no effect, as no modality is a matrix.")
        for modality in contexts.modalities:
            if modality.upstream and not modality.reduced().names and not modality.score_count:
                warn(f"The upstream '{modality.name}' gives every row the same output, so it adds nothing.")
        return contexts

    @property
    def owner(self) -> np.ndarray:
        """The modality of each feature."""
        return np.repeat(np.arange(len(self.modalities)), [len(modality.names) for modality in self.modalities])

    @property
    def score_owner(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.modalities)), [modality.score_count for modality in self.modalities])

    @property
    def names(self) -> list[str]:
        return [name for modality in self.modalities for name in modality.names]

    @property
    def scales(self) -> np.ndarray:
        """Of each feature, in its column's units. That of a component is one."""
        each = [
            own.encoding.scaling.scale if own.encoding and own.axes is None else np.ones(len(own.names))
            for own in self.modalities
        ]
        return np.concatenate([[], *each])

    @property
    def columns(self) -> list[str]:
        return [column for modality in self.modalities for column in modality.columns]

    @property
    def upstreams(self) -> dict[str, Upstream]:
        """Those that were given."""
        return {each.name: each.upstream for each in self.modalities if each.upstream and not each.sites}

    def sources(self, predictors: Collection[str] = ()) -> Sources:
        upstream, matrix = (
            np.array([(bool(each.upstream), len(each.shape) > 1) for each in self.modalities], bool).reshape(-1, 2).T
        )
        names, twin = [each.name for each in self.modalities], pd.Index(list(predictors)).get_indexer(self.names)
        return Sources(names, self.owner, self.score_owner, upstream, matrix, twin)

    def same_outcome(self, target: Target) -> list[np.ndarray]:
        """For each upstream model of this very target, the map (outputs, 1 + upstream predictions) to its score."""
        maps = []
        for index, modality in self.predicting(target).items():
            if (same := modality.to_scores(target)) is not None and (own := modality.score_scaling):
                slopes = np.zeros((target.width, len(self.score_owner)))
                slopes[:, self.score_owner == index] = same * own.scale
                maps.append(np.column_stack([same @ own.center - target.center, slopes]) / target.scale)
        return maps

    def upstream_rows(self, target: Target) -> float:
        """Behind the upstream models of this target. One that does not say counts as exact."""
        models = [each.upstream.model for each in self.predicting(target).values() if each.upstream]
        return sum(each.origin_.rows if hasattr(each, "origin_") else np.inf for each in models)

    def predicting(self, target: Target) -> dict[int, Modality]:
        """By their places. A combination speaks for its sites."""
        same = {
            n: each for n, each in enumerate(self.modalities) if target.scale and each.to_scores(target) is not None
        }
        return {n: each for n, each in same.items() if not any(each.name in other.sites for other in same.values())}

    def reduced(self) -> Contexts:
        return Contexts(tuple(each.reduced() for each in self.modalities))

    def local(self) -> Contexts:
        """The modalities that no upstream model made, as baselines and tests read them."""
        return Contexts(tuple(each.reduced() for each in self.modalities if not each.upstream))

    def inputs(self, table: pd.DataFrame, predictors: Encoding | None = None) -> Inputs:
        x, gaps = (
            predictors.transform(table) if predictors else (np.zeros((len(table), 0)), np.zeros((len(table), 0), bool))
        )
        context = self.transform(table)
        return Inputs(x, context.values, np.hstack([gaps, context.gaps]), context.scores)

    def opened(self) -> Contexts:
        """See `Scaling.opened`."""
        opened = (replace(each, encoding=each.encoding and each.encoding.opened()) for each in self.modalities)
        return Contexts(tuple(opened))

    def transform(self, table: pd.DataFrame) -> ContextRows:
        none = np.zeros((len(table), 0))
        parts = [ContextRows(none, none > 0, none), *(modality.transform(table) for modality in self.modalities)]
        return ContextRows(*map(np.hstack, zip(*parts, strict=True)))


def context_columns(options: ContextOptions, table: pd.DataFrame, never: Collection[str]) -> dict[str, list[str]]:
    """The columns of each modality. A plain list is one modality."""
    given = options.context if isinstance(options.context, Mapping) else {"context": options.context}
    if arrays := [name for name, value in given.items() if getattr(value, "ndim", 1) > 1]:
        raise InputError(f"Context names columns. Add the array {listing(arrays)} to the table with attach_arrays.")
    found = {str(name): find_columns(value, table, f"context '{name}'", never) for name, value in given.items()}
    return {name: columns for name, columns in found.items() if columns}


def _with_combinations(
    modalities: list[Modality], targets: Sequence[Target], options: ContextOptions
) -> list[Modality]:
    """A site that is in a combination keeps only its predictions."""
    added = combinations_of(
        {each.name: each.upstream for each in modalities if each.upstream}, targets, options.same_units
    )
    inside = {name for each in added for name in each.sites}
    return [
        replace(each, upstream=replace(each.upstream, output="predictions"))
        if each.upstream and each.name in inside
        else each
        for each in [*modalities, *added]
    ]


def _may_stay_whole(centred: np.ndarray, matrix: bool, people: int) -> bool:
    """A layer trained on more free entries than people would show who they were."""
    entries = centred.shape[1]
    if entries > (_WHOLE_MATRIX if matrix else _WIDE):
        return False
    return not is_wide(people, entries) or spans_few_axes(centred, _WIDE, people)


def _fit_scaling(values: np.ndarray, people: np.ndarray, y: np.ndarray | None) -> Scaling:
    flat = values.reshape(len(values), -1)
    return Scaling.fit(np.where(np.isnan(flat).all(axis=0), 0.0, flat), people, y)


def _standardized(scaling: Scaling | None, values: np.ndarray | None, rows: int) -> np.ndarray:
    if scaling is None or values is None:
        return np.zeros((rows, 0))
    return np.nan_to_num(scaling.standardize(values.reshape(rows, -1))[0]) * (scaling.scale > 0)
