"""Where sites' effects differ: within a combined model, and between a local model and its upstream."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import special

from ctlmeta.core.ctl.contrasts import Contrasts
from ctlmeta.core.sites import information, merging, pooling
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.targets.target import heads_of
from ctlmeta.estimators.ctl.equation import named_lines
from ctlmeta.estimators.ctl.fitted import CTLState
from ctlmeta.estimators.sites.records import LEVEL, Differences, design_of, likelihoods_of, places_of
from ctlmeta.estimators.units import output_units

COLUMNS = ["target", "term", "upstream", "here", "lower", "upper", "p"]


class _Terms(NamedTuple):
    """The level, then the lines of named columns."""

    names: list[str]
    columns: list[str]
    places: np.ndarray
    scale: np.ndarray
    contrasts: list[tuple[Contrasts, int]]
    width: int  # of the design

    @classmethod
    def of(cls, state: CTLState, references: Mapping[str, Any]) -> _Terms:
        model, predictors = state.predictor.model, state.predictor.predictors
        width = model.params["population"].shape[1] + model.params["effects"].shape[1]
        found, contrasts = named_lines(model, np.zeros((0, width)), predictors, state.contexts, references)
        found = list({each.name: each for each in reversed(found) if each.column}.values())[::-1]
        contrasts += [(model.contrasts, 1)] if model.contrasts else []
        names, columns, places, scale = zip(
            (LEVEL, "", 0, 1.0), *((t.name, t.column, t.place, t.scale) for t in found), strict=True
        )
        return cls(list(names), list(columns), np.array(places), np.array(scale), contrasts, width)

    def own(self, weights: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """From weights on these `lines` of the design, along the last axis: each term's, per unit of its column."""
        whole = np.zeros((*weights.shape[:-1], self.width))
        whole[..., lines] = weights
        for contrast, start in self.contrasts:
            whole = contrast.apply(whole, start)
        return whole[..., self.places] / self.scale

    def errors(self, root: np.ndarray, lines: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.own(root, lines), axis=0)


def differences_of(
    state: CTLState,
    references: Mapping[str, Any],
    lines: np.ndarray,
    pooled: list[merging.Pooled],
    tables: dict[str, pd.DataFrame],
) -> Differences:
    """`tables` have each site's made-up rows. A site has an estimate only for a term that varies in those."""
    terms, (center, scale) = _Terms.of(state, references), output_units(state.targets)
    shown = np.array([np.ones(len(terms.names), bool), *(_varying(state, terms, each) for each in tables.values())])
    weights, errors, spreads = [], [], []
    for own, level, unit in zip(pooled, center, scale, strict=True):
        each = [pooling.Apart(own.weights[lines], own.root[:, lines]), *own.apart]
        weights.append(unit * np.array([terms.own(one.weights, lines) for one in each]) + level * (terms.places == 0))
        errors.append(unit * np.array([terms.errors(one.root, lines) for one in each]))
        spreads.append(unit * terms.errors(np.diag(own.spread**0.5), lines))
    hidden = np.where(shown, 1, np.nan)
    return Differences(tuple(tables), tuple(terms.names), hidden * weights, hidden * errors, np.array(spreads))


def _varying(state: CTLState, terms: _Terms, table: pd.DataFrame) -> np.ndarray:
    """A label counts only beside its reference."""
    predictor = state.predictor
    columns = dict.fromkeys([*predictor.predictors.columns, *state.contexts.columns])
    design = design_of(predictor.model, predictor.inputs(table.reindex(columns=list(columns))))
    varying = np.ptp(design, axis=0) > 1e-9
    known = np.abs(terms.own(np.diag(1.0 * ~varying), np.arange(len(varying)))).sum(axis=0) == 0
    return known | (terms.places == 0)


def disagreements(state: CTLState, table: pd.DataFrame, y: np.ndarray, persons: Persons) -> pd.DataFrame:
    """Each effect as the upstream of the same outcome has it, beside what these rows alone say."""
    parts = list(_disagreements(state, _Terms.of(state, {}), table, y, persons))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS)


def _disagreements(
    state: CTLState, terms: _Terms, table: pd.DataFrame, y: np.ndarray, persons: Persons
) -> Iterator[pd.DataFrame]:

    model, inputs = state.predictor.model, state.predictor.inputs(table)
    design, scores, weights = design_of(model, inputs), model.scores(inputs), np.ones(len(y))
    lines = places_of(model.reader, state.predictor.predictors, state.contexts)[0]  # type: ignore[arg-type]
    likelihoods, subjects = (
        list(likelihoods_of(model, scores, y, weights)),
        np.unique(persons.subjects, return_inverse=True)[1],
    )
    if len(lines) > information.MOST_LINES:
        return
    own = information.summarise(
        design, (lines, lines[:0]), 0 * design[: scores.shape[1]], scores, likelihoods, subjects
    )
    for target, head in zip(state.targets, heads_of(state.targets), strict=True):
        if not (maps := state.contexts.same_outcome(target)):
            continue
        centre = np.mean(maps, axis=0)
        theirs = merging.regression(design[:, lines], centre[:, 0] + inputs.upstream @ centre[:, 1:].T).T
        # The upstream's own errors are taken to be these, scaled by its rows.
        inflation = (1 + len(y) / state.contexts.upstream_rows(target)) ** 0.5
        for name, output, lent in zip(
            target.output_names, range(head.columns.start, head.columns.stop), theirs, strict=True
        ):
            places = np.arange(len(lines))
            here = pooling.Apart.of(
                own.quadratic(output), places, lent, np.ones(len(lines)), head.family.score_variance
            )
            lent, found = (target.scale * terms.own(each, lines) for each in (lent, here.weights))
            error = target.scale * terms.errors(here.root, lines)
            p, reach = 2 * special.ndtr(-abs(found - lent) / error / inflation), special.ndtri(0.975) * error
            values = name, terms.names, lent, found, found - reach, found + reach, p
            yield pd.DataFrame(dict(zip(COLUMNS, values, strict=True))).iloc[1:]
