"""`combine`: several sites' models as one, as if they had pooled their rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core import ctl
from ctlmeta.core.arrays import with_constant
from ctlmeta.core.ctl import dictionary
from ctlmeta.core.ctl.features import spread_sample
from ctlmeta.core.ctl.model import drift_inputs
from ctlmeta.core.ctl.planning import Ensemble
from ctlmeta.core.families import Aux
from ctlmeta.core.hashing import seed_key
from ctlmeta.core.sites import merging
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.references import contrasts_of, facing
from ctlmeta.data.targets.kinds import declarations
from ctlmeta.data.targets.target import Sites, Target, heads_of
from ctlmeta.errors import InputError, listing, prefixed, warn
from ctlmeta.estimators.base import Origin
from ctlmeta.estimators.context.contexts import Contexts, Modality
from ctlmeta.estimators.ctl.estimator import CTLModel
from ctlmeta.estimators.ctl.fitted import CTLState, Predictor
from ctlmeta.estimators.ctl.treatment import Treatment
from ctlmeta.estimators.sites import stand_ins
from ctlmeta.estimators.sites.differences import differences_of
from ctlmeta.estimators.sites.given import Given, read_sites, refuse_unlike
from ctlmeta.estimators.sites.records import Summary, design_of, places_of, varies_by_name
from ctlmeta.estimators.storage.container import library_versions
from ctlmeta.estimators.threads import one_blas_thread
from ctlmeta.estimators.units import output_units
from ctlmeta.estimators.upstream.outcomes import matches, same_outcomes
from ctlmeta.estimators.upstream.upstream import Upstream
from ctlmeta.options import Columns

_ROWS = 2000  # made up, of all sites together
_SETTINGS = ("id", "subject", "missing", "real", "reference")  # kept where all sites have the same


class Outcomes(NamedTuple):
    targets: tuple[Target, ...]
    aux: tuple[Aux, ...]
    maps: list[np.ndarray]  # for each site, as `merging.Site.outputs`
    levels: np.ndarray  # (sites, outputs)


@one_blas_thread
def combine(models: Mapping[str, Any] | Iterable[Any], same_units: Columns = None) -> Any:
    """One CTL model from those of several sites, as if they had pooled their rows.

    It has every column that some site has, and the targets that all have. `site_effects()` shows how sites differ.

    Parameters
    ----------
    models
        Fitted CTL models of other people, in a list or by name. `Upstream(model, columns=..., labels=...)` maps a
        site's names and labels to the common ones.
    same_units
        Columns that only seem to be in other units at some site.
    """
    sites = read_sites(models)
    refuse_unlike(sites, same_units)
    if dropped := [each.name for each in sites if len(each.encodings) <= len(each.state.contexts.modalities)]:
        warn(
            f"The upstreams, arrays and wide contexts of {listing(dropped)} are not carried over; the rows still count."
        )
    return _combined(sites, same_units)


@prefixed(None)
def _combined(sites: list[Given], same_units: Columns) -> Any:
    """As a fit is planned and kept, but on made-up rows, and with the sites' likelihoods in place of outcomes."""
    shares, settings = np.array([each.rows for each in sites]) / sum(each.rows for each in sites), _settings(sites)
    least = stand_ins.leading_rows([own for each in sites for own in each.encodings])
    tables = (each.table.iloc[: max(round(_ROWS * share), least)] for each, share in zip(sites, shares, strict=True))
    table = pd.concat(tables, ignore_index=True).infer_objects()
    treatment, references = _treatment(sites, table), settings.get("reference") or {}
    references = treatment.references(references) if treatment else references
    predictors, contexts = _encodings(sites, table, references)
    inputs, rows = contexts.inputs(table, predictors), spread_sample(len(table), dictionary.ROWS)
    outcomes = _outcomes(sites, shares, drift_inputs(inputs).shape[1])
    plan = ctl.plan(
        inputs.x,
        inputs.context,
        np.zeros((len(table), heads_of(outcomes.targets)[-1].y_columns.stop)),
        families=[each.family for each in outcomes.targets],
        settings=ctl.Settings(n_archetypes=1),
        gaps=inputs.gaps,
        sources=contexts.sources(predictors.names),
        arms=treatment.coded(predictors, table) if treatment else None,
        contrasts=contrasts_of(predictors, references),
    )
    assert isinstance(plan.recipe, Ensemble)
    lines, curves = places_of(plan.recipe.features, predictors, contexts)
    parts = [
        _site(site, predictors, contexts, plan.recipe, shares[n], outcomes.maps[n], outcomes.levels[n])
        for n, site in enumerate(sites)
    ]
    pooled = merging.pool(plan, lines, parts)
    predictor = Predictor(predictors, contexts, merging.merged(plan, parts, pooled, outcomes.aux))
    state = CTLState.of(outcomes.targets, predictor, "auto", table.iloc[rows], inputs.rows(rows))
    state = replace(
        state.with_equations(table.iloc[rows], inputs.rows(rows), references),
        summary=Summary(merging.as_information(pooled, lines, curves), {}),
        sites=tuple(chain(*(each.members() for each in sites))),
        differences=differences_of(state, references, lines, pooled, {each.name: each.table for each in sites}),
    ).with_treatment(treatment, plan.recipe.assignment, inputs)
    return _estimator(sites, _with_overlap(state, sites).discreet(seed_key(0)), settings | {"same_units": same_units})


def _settings(sites: list[Given]) -> dict[str, Any]:
    first, *others = (each.upstream.model for each in sites)
    renamed = any(each.upstream.columns or each.upstream.labels for each in sites)
    same = [
        name for name in _SETTINGS if all(repr(getattr(each, name)) == repr(getattr(first, name)) for each in others)
    ]
    return {} if renamed else {name: getattr(first, name) for name in same}


def _treatment(sites: list[Given], table: pd.DataFrame) -> Treatment | None:
    if not (own := [(site, each) for site in sites if (each := site.state.treatment)]):
        return None
    if len(columns := {site.common(each.column) for site, each in own}) > 1:
        raise InputError(
            f"The sites have different treatments, {listing(sorted(columns))}. If they are one, map its name."
        )
    site, first = own[0]
    return Treatment.find(table, columns.pop(), site.label(first.column, first.labels[0]), np.arange(len(table)), False)


def _with_overlap(state: CTLState, sites: list[Given]) -> CTLState:
    """Two arms overlap no more than at the site where they do most. The made-up rows do not show that."""
    if (own := state.treatment) is None:
        return state
    best = np.full(own.overlap.shape, np.nan)
    for site in sites:
        if each := site.state.treatment:
            codes = np.ix_(*[[own.code(site.label(each.column, label)) for label in each.labels]] * 2)
            best[codes] = np.fmax(best[codes], each.overlap)
    return replace(state, treatment=replace(own, overlap=np.fmin(own.overlap, best)))


def _encodings(sites: list[Given], table: pd.DataFrame, references: Mapping[str, Any]) -> tuple[Encoding, Contexts]:
    """A column has each role that it has at some site."""
    labelled, moments = (
        set().union(*(each.labelled() for each in sites)),
        [(each.rows, each.scalings()) for each in sites],
    )
    numbers = [name for name in labelled if name in table and table[name].dtype.kind in "iuf"]

    def encoding(columns: Iterable[str]) -> Encoding:
        return stand_ins.with_moments(Encoding.fit(table, list(dict.fromkeys(columns)), numbers), moments)

    modality: dict[str, str] = {}
    for site in sites:
        for each in site.state.contexts.modalities:
            for column in each.encoding.columns if each.encoding and each.axes is None else ():
                modality.setdefault(site.common(column), each.name)
    contexts = [
        Modality(name, encoding(own for own in modality if modality[own] == name))
        for name in dict.fromkeys(modality.values())
    ]
    predictors = encoding(site.common(name) for site in sites for name in site.state.predictor.predictors.columns)
    return facing(predictors, references), Contexts(tuple(contexts))


def _outcomes(sites: list[Given], shares: np.ndarray, inputs: int) -> Outcomes:
    found, reasons = [], []
    for target in map(sites[0].target, sites[0].state.targets):
        maps = [matches(each.upstream, target) for each in sites]
        maps = [
            own if own is None or np.any(own @ output_units(each.state.targets)[1]) else None
            for each, own in zip(sites, maps, strict=True)
        ]
        if lacking := [site.name for site, own in zip(sites, maps, strict=True) if own is None]:
            reasons.append(
                f"{listing(lacking)} has no '{target.name}' that varies and has the same kind, labels and event"
            )
        else:
            found.append(_outcome(target, sites, maps, shares, inputs))  # type: ignore[arg-type]
    if not found:
        raise InputError(f"The sites share no target: {'; '.join(reasons)}. If names or labels differ, map them.")
    targets, aux, by_site, levels = zip(*found, strict=True)
    return Outcomes(targets, aux, [np.vstack(each) for each in zip(*by_site, strict=True)], np.hstack(levels))


def _outcome(
    first: Target, sites: list[Given], maps: list[np.ndarray], shares: np.ndarray, inputs: int
) -> tuple[Target, Aux, list[np.ndarray], np.ndarray]:
    """`maps` take each site's scores, in own units, to this target's."""
    own = []
    for site, onto in zip(sites, maps, strict=True):
        (number,) = [n for n, head in enumerate(heads_of(site.state.targets)) if onto[:, head.columns].any()]
        own.append((site.state.targets[number], site.state.aux[number], float(onto.sum(axis=1)[0])))
    targets, aux, signs = zip(*own, strict=True)
    target, pooled, shifts = first.pooled(Sites(targets, aux, signs, shares), inputs)
    units = [output_units(site.state.targets) for site in sites]
    levels = [(onto @ center - target.center) / target.scale for onto, (center, _) in zip(maps, units, strict=True)]
    scaled = [onto * scale / target.scale for onto, (_, scale) in zip(maps, units, strict=True)]
    return target, pooled, scaled, np.array(levels) + shifts[:, None]


def _site(
    site: Given,
    predictors: Encoding,
    contexts: Contexts,
    recipe: Ensemble,
    share: float,
    outputs: np.ndarray,
    levels: np.ndarray,
) -> merging.Site:
    state, model = site.state, site.state.predictor.model
    assert state.summary
    columns = [*predictors.columns, *contexts.columns]
    common = contexts.inputs(site.table.reindex(columns=list(dict.fromkeys(columns))), predictors)
    designs = design_of(model, site.inputs()), np.hstack([with_constant(common.x), recipe.features.expand(common)])
    lacking = np.zeros(designs[1].shape[1], bool)
    lacking[1 : 1 + common.gaps.shape[1]] = common.gaps.all(axis=0)
    varies = varies_by_name(model, state.contexts)
    return merging.Site(
        model, state.summary.information, share, designs[0], designs[1], lacking, outputs, levels, varies
    )


def _estimator(sites: list[Given], state: CTLState, settings: dict[str, Any]) -> Any:
    """With the settings that would fit such a model to pooled rows."""
    kinds = {type(each.upstream.model) for each in sites}
    kind = kinds.pop() if len(kinds) == 1 else CTLModel
    encodings = [each for each, _ in stand_ins.named_encodings(state.predictor.predictors, state.contexts)]
    coded = [name for each in encodings for name, labels in each.labels.items() if not isinstance(labels[0], str)]
    declared = declarations(state.targets)
    settings |= declared | {"categorical": list(dict.fromkeys([*coded, *(declared["categorical"] or [])])) or None}
    settings |= {
        "predictors": list(encodings[0].columns),
        "context": {each.name: each.columns for each in state.contexts.modalities},
    }
    settings |= {"treatment": own.column, "control": own.labels[0]} if (own := state.treatment) else {}
    columns = tuple(dict.fromkeys(name for each in encodings for name in each.columns))
    row_id = sites[0].upstream.model.origin_.id if settings.get("id") is not None else None
    origin = Origin(sum(each.rows for each in sites), columns, True, row_id, library_versions(), seed=0)
    return kind.restored(settings, origin, state)


def combinations_of(
    upstreams: Mapping[str, Upstream], targets: Sequence[Target], same_units: Columns
) -> list[Modality]:
    """A further modality for each set of sites that predict the same of these targets."""
    groups: dict[tuple[str, ...], dict[str, Upstream]] = {}
    for name, each in upstreams.items():
        if each.summarised and (same := tuple(same_outcomes(each, targets))):
            groups.setdefault(same, {})[name] = each
    found = []
    for group in (each for each in groups.values() if len(each) > 1):
        try:
            sites = read_sites(group)
            refuse_unlike(sites, same_units)
            found.append(
                Modality(" + ".join(group), upstream=Upstream(_combined(sites, same_units)), sites=tuple(group))
            )
        except InputError as error:
            warn(f"The upstreams {listing(group)} are averaged, as they cannot be combined: {error}")
    return found
