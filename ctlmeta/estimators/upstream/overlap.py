"""Whether a model saw the rows of a table, or those of another model.

A file holds no row, so this compares the means and spreads of its columns, which it holds anyway. Two samples that
share most of their rows agree in those more closely than samples of other people can.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import special

from ctlmeta.core import moments
from ctlmeta.core.ctl.features import spread_sample
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import loose, spelt_in
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.errors import prefixed
from ctlmeta.estimators.base import LEAST_ROWS
from ctlmeta.estimators.upstream.upstream import Upstream, as_upstreams

FALSE_ALARMS = 1e-3  # for two independent samples of one population
_MOST_FEATURES = 300  # of one encoding
_CENTRED = 0.01  # standard errors from zero, within which a mean was put there
_ROUNDING, _SEVERAL = 1e-6, 3  # of a sum of standard scores; of means


class Overlap(IntEnum):
    NONE = 0  # or too small to show
    LARGE = 1
    WHOLE = 2  # the same rows, and no others


class Footprint(NamedTuple):
    """What a fit keeps of its rows: their number, and the encodings of their columns."""

    rows: int
    encodings: tuple[Encoding, ...]

    @classmethod
    def of(cls, model: Any) -> Footprint:
        if model.method == "zeroshot":
            return cls(model.origin_.rows, (model.measures_.post, model.measures_.pre))
        contexts = (each.encoding for each in model.contexts_.modalities if each.encoding)
        return cls(model.origin_.rows, (model.encoding_, *contexts))

    @prefixed(None)
    def in_table(self, table: pd.DataFrame) -> Overlap:
        """`table` has the fit's names and labels, and may lack some of its columns."""
        held = [each for each in self.encodings if len(spelt_in(table, each.columns)) == len(each.columns)]
        parts = [np.array([_same_means(each, table), _telling(each.scaling, self.rows)]) for each in held]
        # Several columns of one role are enough, as those of another may have been recoded since.
        tried = [part for part in parts if part[1].sum() >= _SEVERAL] + ([np.hstack(parts)] if parts else [])
        if any(_whole(agree, telling, self.rows == len(table)) for agree, telling in tried):
            return Overlap.WHOLE
        return _judged(self._distance(table))

    def beside(self, other: Footprint, false_alarms: float = FALSE_ALARMS) -> Overlap:
        """With the rows of another fit. Neither says how its columns are correlated, so this finds less."""
        own, theirs = self._moments(), other._moments()
        if not (shared := [name for name in own if name in theirs]):
            return Overlap.NONE
        first, second = (Scaling(*map(np.array, zip(*map(each.get, shared), strict=True))) for each in (own, theirs))
        free = ~(_centred(first, self.rows) & _centred(second, other.rows))
        agree = abs(second.center - first.center) * self.rows < _ROUNDING * first.scale
        if _whole(agree, _telling(first, self.rows), self.rows == other.rows):
            return Overlap.WHOLE
        first, second = first.take(free), second.take(free)
        shifts, stretches = _differences(first, second)
        steps = first.two_valued / first.scale / min(self.rows, other.rows)
        return _judged(
            moments.blind_distance(shifts, stretches[~first.two_valued], self.rows, other.rows, steps), false_alarms
        )

    def _moments(self) -> dict[str, tuple[Any, ...]]:
        """Each feature's part of its scaling."""
        found = (zip(each.names, *vars(each.scaling).values(), strict=True) for each in self.encodings)
        return {loose(name): tuple(own) for encoding in found for name, *own in encoding}

    def _distance(self, table: pd.DataFrame) -> moments.Distance:
        kept, found = self._moments(), dict(each for encoding in self.encodings for each in _features(encoding, table))
        if not found:
            return moments.FAR
        values = np.column_stack(list(found.values()))
        # The table's moments are taken as the fit's were, with the same treatment of outliers.
        own = Scaling.fit(values, np.arange(len(values)))
        theirs = Scaling(*map(np.array, zip(*map(kept.get, found), strict=True)))
        telling = (own.scale > 0) & ~(_centred(own, len(table)) & _centred(theirs, self.rows))
        own, theirs = own.take(telling), theirs.take(telling)
        return moments.distance(*_differences(own, theirs), own.standardize(values[:, telling])[0], self.rows)


class Sighting(NamedTuple):
    path: tuple[str, ...]  # the names of the upstreams that lead to the model, outermost first
    overlap: Overlap

    @property
    def sentence(self) -> str:
        """Without its full stop."""
        who = "The upstream " + ", inside ".join(f"'{name}'" for name in self.path[::-1]) + "," * (len(self.path) > 1)
        who = who if self.path else "The model"
        if self.overlap == Overlap.WHOLE:
            return f"{who} was fitted to these very outcomes"
        return f"{who} seems to have seen many of these rows, whose means and spreads it matches too well for chance"


def overlap(upstream: Upstream, table: pd.DataFrame) -> Overlap:
    """Of a fitted ctlmeta model's own rows with a table, which has the local names."""
    model, own = upstream.model, upstream.renamed(table)
    if model.method == "zeroshot":
        with prefixed(None):
            return Footprint.of(model).in_table(model.measures_.extended(own))
    known = own.filter([target.name for target in upstream.targets]).notna().any(axis=1)
    own = own[known] if known.any() else own
    if sites := getattr(model, "sites_", ()):
        # A combined model is never just these rows, whatever one of its sites is.
        return min(max(Footprint(each.rows, each.encodings).in_table(own) for each in sites), Overlap.LARGE)
    return Footprint.of(model).in_table(own)


def sightings(upstream: Upstream, name: str, table: pd.DataFrame, wanted: Callable[[Upstream], bool]) -> list[Sighting]:
    """Of the upstream and every model inside it that is supervised and `wanted`."""
    if upstream.other_people or not (upstream.native and upstream.fitted):
        return []
    seen = overlap(upstream, table) if upstream.supervised and wanted(upstream) else Overlap.NONE
    inner = [
        each._replace(path=(name, *each.path))
        for own, nested in inside(upstream).items()
        for each in sightings(nested, own, upstream.renamed(table), wanted)
    ]
    return [Sighting((name,), seen), *inner] if seen else inner


def inside(upstream: Upstream) -> dict[str, Upstream]:
    """Whoever vouched for one of these spoke of other people than ours."""
    nested = as_upstreams(getattr(upstream.model, "upstream", None)) if upstream.native else {}
    return {name: replace(each, other_people=False) for name, each in nested.items()}


def fitted_to(inputs: Encoding, table: pd.DataFrame) -> bool:
    """Whether these are the rows whose means the encoding holds."""
    return bool(_same_means(inputs, table).mean() > 0.5)


def _same_means(encoding: Encoding, table: pd.DataFrame) -> np.ndarray:
    """For each feature, whether the table has exactly the mean that the encoding holds."""
    scores = encoding.scaling.standardize(encoding.values(table))[0]
    return (abs(np.nansum(scores, axis=0)) < _ROUNDING) & np.isfinite(scores).any(axis=0)


def _telling(scaling: Scaling, rows: int) -> np.ndarray:
    """A share, such as half in each arm, or a mean that each site made zero, may agree whoever is in a table."""
    return ~(scaling.two_valued | _centred(scaling, rows))


def _whole(agree: np.ndarray, telling: np.ndarray, same_size: bool) -> bool:
    """Whether most of the `telling` means agree exactly. Where there are none, several others must all do so."""
    return bool(agree[telling].mean() > 0.5 if telling.any() else same_size and agree.all() and len(agree) >= _SEVERAL)


def _judged(distance: moments.Distance, false_alarms: float = FALSE_ALARMS) -> Overlap:

    chance = special.fdtr(distance.freedom, distance.spare, distance.ratio)
    return Overlap.LARGE if chance < false_alarms else Overlap.NONE


def _features(encoding: Encoding, table: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Those that the table has, with their values there."""
    if absent := [name for name in encoding.columns if not (name in table or spelt_in(table, [name]))]:
        table = table.reindex(columns=[*table.columns, *absent])
    values, names = encoding.values(table), encoding.names
    present = np.flatnonzero((~np.isnan(values)).sum(axis=0) >= LEAST_ROWS)
    return ((loose(names[place]), values[:, place]) for place in present[spread_sample(len(present), _MOST_FEATURES)])


def _differences(first: Scaling, second: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """In the means of the first's standard scores, and of their squares."""
    return (second.center - first.center) / first.scale, 2 * np.log(second.scale / first.scale)


def _centred(scaling: Scaling, rows: int) -> np.ndarray:
    return abs(scaling.center) < _CENTRED * scaling.scale / np.sqrt(rows)
