"""The models that are to be combined: under common names, checked, and in an order of their own."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.ctl.features import Features, Inputs
from ctlmeta.data.checks.mismatch import refuse_other_units
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import as_list, loose
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import Label, label_codes
from ctlmeta.data.targets.target import Target
from ctlmeta.errors import InputError, prefixed
from ctlmeta.estimators.ctl.fitted import CTLState
from ctlmeta.estimators.sites.records import Member
from ctlmeta.estimators.sites.stand_ins import ROWS, named_encodings, stand_ins
from ctlmeta.estimators.upstream.overlap import FALSE_ALARMS, Footprint, Overlap
from ctlmeta.estimators.upstream.upstream import Upstream, as_upstreams
from ctlmeta.options import Columns

_REMEDY = "Map its names or labels with Upstream(model, columns=..., labels=...), or in a study file's [upstream]."


@dataclass(frozen=True, eq=False)
class Given:
    name: str
    upstream: Upstream
    spelling: dict[str, str]  # the one for each common name, which all sites share

    @property
    def state(self) -> CTLState:
        return self.upstream.model.state_

    @property
    def rows(self) -> int:
        return self.upstream.model.origin_.rows

    @property
    def encodings(self) -> list[Encoding]:
        return [each for each, _ in named_encodings(self.state.predictor.predictors, self.state.contexts)]

    def common(self, own: str) -> str:
        return self.spelling.setdefault(loose(local := self.upstream.local(own)), local)

    def label(self, column: str, own: Any) -> Any:
        """The common one, or the first of several."""
        mapped = (self.upstream.labels or {}).get(column, {})
        code = label_codes(pd.Series([own], dtype=object), list(mapped))[0][0] if mapped else -1
        return own if code < 0 else as_list(list(mapped.values())[code])[0]

    @cached_property
    def own_table(self) -> pd.DataFrame:
        features = self.state.predictor.model.reader
        assert isinstance(features, Features)
        return stand_ins(self.state.predictor.predictors, self.state.contexts, features)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Made-up rows under the common names, with the columns that are constant at the site."""
        assert self.state.summary
        table = self.own_table.assign(**{name: [value] * ROWS for name, value in self.state.summary.constants.items()})
        for name in set(self.upstream.labels or ()).intersection(table):
            table[name] = table[name].map({each: self.label(name, each) for each in table[name].dropna().unique()})
        return table.rename(columns=self.common)

    def inputs(self) -> Inputs:
        """Of its own model, in the made-up rows. Whatever no named column gives is at its mean."""
        predictors, contexts = self.state.predictor.predictors, self.state.contexts
        values = np.zeros((ROWS, len(predictors.names) + len(contexts.owner)))
        gaps = values != 0
        for encoding, start in named_encodings(predictors, contexts):
            place = slice(start, start + len(encoding.names))
            values[:, place], gaps[:, place] = encoding.transform(self.own_table)
        x, context = np.split(values, [len(predictors.names)], axis=1)
        return Inputs(x, context, gaps, np.zeros((ROWS, len(contexts.score_owner))))

    def scalings(self) -> dict[str, Scaling]:
        """Of its numbers. A constant has no spread."""
        assert self.state.summary
        found = {
            self.common(name): Scaling(*np.array([value, 0, 0, 0, value >= 0, False], float))
            for name, value in self.state.summary.constants.items()
            if not isinstance(value, str)
        }
        for names, scaling in (each.numeric for each in self.encodings):
            found |= {self.common(name): scaling.take(place) for place, name in enumerate(names)}
        return {name: own for name, own in found.items() if name not in map(self.common, self.upstream.labels or ())}

    def labelled(self) -> set[str]:
        return {self.common(name) for each in self.encodings for name in each.labels} | set(
            map(self.common, self.upstream.labels or ())
        )

    def target(self, own: Target) -> Target:
        return own.renamed(self.common, lambda label: self.label(own.name, label))

    def members(self) -> tuple[Member, ...]:
        """Itself, or the sites inside it, under the common names."""
        own = [Member(self.name, self.rows, Footprint.of(self.upstream.model).encodings)]
        own = [replace(each, name=f"{self.name}: {each.name}") for each in self.state.sites] or own
        return tuple(replace(each, encodings=tuple(map(self._renamed, each.encodings))) for each in own)

    def _renamed(self, encoding: Encoding) -> Encoding:
        labels = {
            self.common(name): tuple(self.label(name, each) for each in own) for name, own in encoding.labels.items()
        }
        return replace(encoding, columns=tuple(map(self.common, encoding.columns)), labels=labels, unnamed=())

    def rank(self) -> tuple[int, str]:
        assert self.state.summary
        return -self.rows, hashlib.sha256(self.state.summary.information.estimate.astype("f4").tobytes()).hexdigest()


def read_sites(models: Mapping[str, Any] | Iterable[Any]) -> list[Given]:
    """The largest first."""
    if not isinstance(models, Mapping):
        models = {f"site {number}": each for number, each in enumerate(as_list(models), 1)}
    if len(models) < 2:
        raise InputError("combine takes the fitted CTL models of two sites or more.")
    spelling: dict[str, str] = {}
    sites = [Given(name, each, spelling) for name, each in as_upstreams(models).items()]
    for site in sites:
        _check(site.name, site.upstream)
    sites.sort(key=Given.rank)
    _refuse_twice(sites)
    return sites


def _check(name: str, upstream: Upstream) -> None:
    if not (upstream.native and upstream.fitted and upstream.model.method == "ctl"):
        raise InputError(f"'{name}' is no fitted CTL model. For a model file, pass load(path).")
    if not upstream.summarised:
        raise InputError(
            f"'{name}' lacks what combining needs. Train it again with this version, by the default recipe and with "
            "at most 400 columns or labels as inputs. As it is, it can be an upstream."
        )
    upstream.check_names(name)


def _refuse_twice(sites: list[Given]) -> None:
    members = [(site, each) for site in sites for each in site.members()]
    pairs = list(combinations(members, 2))
    for (site, first), (other, second) in pairs:
        seen = Overlap.NONE
        if site is not other:
            seen = Footprint(first.rows, first.encodings).beside(
                Footprint(second.rows, second.encodings), FALSE_ALARMS / len(pairs)
            )
        if seen == Overlap.WHOLE:
            raise InputError(f"'{first.name}' and '{second.name}' were fitted to the same rows. Leave one out.")
        if seen and not (site.upstream.other_people or other.upstream.other_people):
            raise InputError(
                f"'{first.name}' and '{second.name}' seem to share many rows, which would count twice: their columns "
                "agree too well for chance. Leave one out, or if they are other people, give one `other_people`."
            )


@prefixed(None)
def refuse_unlike(sites: list[Given], vouched: Columns) -> None:
    """A column must be labels at every site or numbers at every site, and numbers in the same units."""
    first: dict[str, tuple[Given, Scaling | None]] = {}
    for site in sites:
        for name, own in _columns(site):
            model, scaling = first.setdefault(name, (site, own))
            if (own is None) != (scaling is None) and not _are_numbers((model if own else site).table[name]):
                raise InputError(
                    f"'{name}' is labels in one of '{model.name}' and '{site.name}', numbers in the other. {_REMEDY}"
                )
            if own and scaling and model is not site:
                _refuse_other_units(name, (site, own), (model, scaling), vouched)
                _refuse_other_units(name, (model, scaling), (site, own), vouched)
            elif (
                name in site.table
                and model is not site
                and not (own or scaling)
                and _strangers(model.table[name], site.table[name])
            ):
                raise InputError(f"'{model.name}' and '{site.name}' share no label of '{name}'. {_REMEDY}")


def _refuse_other_units(name: str, one: tuple[Given, Scaling], other: tuple[Given, Scaling], vouched: Columns) -> None:
    """The check is not symmetric."""
    expected = Scaling(*(np.array([each]) for each in vars(other[1]).values()))
    try:
        refuse_other_units([name], _like(one[1])[:, None], expected, vouched, f"'{other[0].name}'")
    except InputError as error:
        raise InputError(f"In '{one[0].name}': {error}") from None


def _columns(site: Given) -> Iterator[tuple[str, Scaling | None]]:
    """Inputs that vary and outcomes, with the scaling of those that are numbers."""
    scalings = site.scalings()
    yield from ((name, scalings.get(name)) for name in map(site.common, site.own_table))
    yield from ((site.common(each.name), own.take(0)) for each in site.state.targets if (own := each.scaling))


def _like(scaling: Scaling) -> np.ndarray:
    """Values with these moments, log-normal where they keep clear of zero."""
    scores, center, scale = np.random.default_rng(0).normal(size=200), float(scaling.center), float(scaling.scale)
    if scaling.two_valued:
        return np.floor(center) + (scores > 0)
    if not (scaling.positive and center > 0):
        return center + scale * scores
    spread = np.log1p((scale / center) ** 2)
    return center * np.exp(spread**0.5 * scores - spread / 2)


def _are_numbers(column: pd.Series) -> bool:
    return not any(isinstance(each, str) for each in column.dropna().unique())


def _strangers(first: pd.Series, second: pd.Series) -> bool:
    """Two labels each that differ wholly are most likely the same two in other words."""
    labels: list[Label] = first.dropna().unique().tolist()
    return len(labels) == second.nunique() == 2 and bool((label_codes(second, labels)[0] < 0).all())
