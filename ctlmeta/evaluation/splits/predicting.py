"""Fitting each contender to one split's training rows, and predicting every row."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from ctlmeta.core.arrays import pad
from ctlmeta.core.linear.components import principal_axes
from ctlmeta.core.networks.objective import row_losses
from ctlmeta.core.networks.population import free_entries, population_network
from ctlmeta.data.targets.target import heads_of, outcome_columns
from ctlmeta.errors import InputError, prefixed
from ctlmeta.estimators.upstream.outcomes import matches
from ctlmeta.estimators.upstream.upstream import Upstream
from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.splits.baselines import LINE
from ctlmeta.evaluation.splits.contenders import Contender
from ctlmeta.evaluation.splits.problem import NETWORK, Problem
from ctlmeta.evaluation.splits.protocols import Split
from ctlmeta.evaluation.splits.upstreams import Refits, counterpart, refitted

_LEAST_CLUSTER = 30
_FLAT = 1e-12


class Predicted(NamedTuple):
    contender: str
    outcome: Outcome
    values: np.ndarray  # (rows, width), for every row
    bounds: np.ndarray | None = None  # (rows, 2)


def fit_model(problem: Problem, train: np.ndarray, refit: Refits, **settings: Any) -> Any:
    """A ctlmeta model that has seen the targets of the `train` rows and no others."""
    outcomes = [each for each in problem.outcomes if each.learnable(train)]
    table, y = problem.hidden(train)
    # A zero-shot model learns from the hidden group's inputs: that is the method.
    if problem.method != "zeroshot":
        table, y = table[train], y[train]
    if refit and "upstream" not in settings:
        settings["upstream"] = refitted(problem.model, refit, table, y)
    targets = None if problem.method == NETWORK else y[outcome_columns([each.target for each in outcomes])]
    return problem.fresh(outcomes, **settings).fit(table, targets)


def predict_split(
    problem: Problem, split: Split, contenders: Sequence[Contender], model: Any, refit: Refits, level: float
) -> Iterator[Predicted]:
    """`model` is the first contender, already fitted. Baselines get the inputs as it prepared them."""
    table, seed = problem.hidden(split.train)[0], problem.model.random_state or 0
    outcomes = [each for each in problem.outcomes if each.learnable(split.train)]
    features = model.features(table)
    for contender in contenders:
        if not contender.learner:
            settings = dict(contender.settings)
            # The model itself has warned of the data, and a rival's other settings are not the user's.
            with prefixed(None):
                fitted = fit_model(problem, split.train, refit, **settings) if settings else model
            yield from own_predictions(contender.name, fitted, table, problem.outcomes, level)
        elif contender.learner == "upstream":
            upstream = model.contexts_.upstreams[contender.inputs]
            yield from upstream_predictions(contender, upstream, table, outcomes)
        elif contender.learner == LINE:
            scores = upstream_scores(contender.inputs, model.contexts_.upstreams[contender.inputs], table, outcomes)
            for outcome, own in zip(outcomes, scores, strict=True):
                yield Predicted(contender.name, outcome, recalibrated(outcome, own, split.train, problem.subjects))
        elif problem.method == NETWORK:
            clusters = find_clusters(features["context"], split.train, seed)
            losses = _cluster_losses(model.kind, model.residuals(table), split.train, clusters)
            yield Predicted(contender.name, problem.outcomes[0], losses[:, None])
        else:
            for outcome in outcomes:
                train, learner, parts = split.train & outcome.known, contender.learner, np.zeros(len(table), int)
                if learner == "clusters":
                    learner, parts = "ridge", find_clusters(features["context"], train, seed)
                values = np.empty((len(table), outcome.width))
                for rows in parts == np.unique(parts)[:, None]:
                    x, own = features[contender.inputs][rows], rows & train
                    x = _spanned(x, train[rows]) if learner == "ridge" else x
                    predict = outcome.take(own).baseline(learner, x[train[rows]], problem.subjects[own], seed)
                    values[rows] = predict(x).reshape(len(x), -1)
                yield Predicted(contender.name, outcome, outcome.scaled(values))


def recalibrated(
    outcome: Outcome, scores: np.ndarray, train: np.ndarray, subjects: np.ndarray, learner: str = LINE
) -> np.ndarray:
    """Every row's prediction by a regression of the `train` rows' outcomes on the scores."""
    train, x = train & outcome.known, scores
    if learner == LINE:
        x = scores - scores[train].mean(axis=0)
        spread = np.sqrt((x[train] ** 2).sum() / train.sum())
        x = x / spread if spread > _FLAT else x[:, :0]
    return outcome.scaled(outcome.take(train).baseline(learner, x[train], subjects[train], 0)(x).reshape(len(x), -1))


def find_clusters(context: np.ndarray, train: np.ndarray, seed: int) -> np.ndarray:
    """k-means on the training rows' context, with the k from 2 to 4 whose silhouette is best."""
    best, clusters = -np.inf, np.zeros(len(context), int)
    sample = np.random.default_rng(seed).permutation(np.flatnonzero(train))[:1000]
    for count in range(2, min(4, len(np.unique(context[sample], axis=0)) if context.size else 0) + 1):
        found = KMeans(count, n_init=3, random_state=seed).fit(context[train]).predict(context)
        if np.bincount(found[train], minlength=count).min() < _LEAST_CLUSTER or len(set(found[sample])) < 2:
            continue
        if (score := silhouette_score(context[sample], found[sample])) > best:
            best, clusters = score, found
    return clusters


def _spanned(x: np.ndarray, train: np.ndarray) -> np.ndarray:
    """A ridge solution lies in the span of its training rows, so a wide table loses nothing by this rotation."""
    if x.shape[1] <= (count := int(train.sum())):
        return x
    centred = x - x[train].mean(axis=0)
    # Zeros make the training rows square, which scikit-learn tunes several times faster than nearly square ones.
    return pad(centred @ principal_axes(centred[train], count)[0].T, len(x), count)


def own_predictions(
    name: str, model: Any, table: pd.DataFrame, outcomes: Sequence[Outcome], level: float
) -> Iterator[Predicted]:
    if model.method == NETWORK:
        yield Predicted(name, outcomes[0], -model.score_samples(table)[:, None])
        return
    by_name = {outcome.name: outcome for outcome in outcomes}
    for target, own in model.predicted(model.read(table)):
        if (outcome := by_name.get(target.name)) is None:
            continue
        bounds = target.interval(own, level) if outcome.numeric else None
        yield Predicted(name, outcome, outcome.predictions(target, own), bounds)


@prefixed(None)
def all_scores(name: str, upstream: Upstream, table: pd.DataFrame) -> np.ndarray:
    """For the upstream's own targets. Where it gives none, their mean stands in, as in a fit."""
    scores = upstream.signals(name, table).scores
    assert scores is not None
    scores = np.where(np.isnan(scores), np.nanmean(scores, axis=0), scores)
    for own, head in zip(upstream.targets, heads_of(upstream.targets), strict=True):
        if not own.family.score_name:
            scores[:, head.columns] = own.bounded(scores[:, head.columns])
    return scores


def upstream_scores(
    name: str, upstream: Upstream, table: pd.DataFrame, outcomes: Sequence[Outcome]
) -> list[np.ndarray]:
    """The same for each local outcome."""
    scores, found = all_scores(name, upstream, table), []
    for outcome in outcomes:
        if (same := matches(upstream, outcome.target)) is None:
            raise InputError(f"In one split, the upstream '{name}' lacks a label of '{outcome.name}'.")
        found.append(scores[:, : same.shape[1]] @ same.T)
    return found


@prefixed(None)
def upstream_predictions(
    contender: Contender, upstream: Upstream, table: pd.DataFrame, outcomes: Sequence[Outcome]
) -> list[Predicted]:
    found = []
    for outcome, scores in zip(outcomes, upstream_scores(contender.inputs, upstream, table, outcomes), strict=True):
        target = outcome.target
        if not target.family.latent:
            values = outcome.scaled(target.probabilities(target.family.mean({}, scores)))
        elif upstream.native:
            values = _own_chances(upstream, contender.inputs, table, outcome)
        else:
            values = upstream.model.risks(scores, outcome.horizons(target))
        found.append(Predicted(contender.name, outcome, values))
    return found


def _own_chances(upstream: Upstream, name: str, table: pd.DataFrame, outcome: Outcome) -> np.ndarray:
    """Where a score says nothing without the upstream's own baseline hazard or cuts."""
    number, sign = counterpart(upstream, outcome.target)
    target, own = upstream.model.predicted(upstream.model.read(upstream.rows(name, table)))[number]
    # The upstream's labels may be other words, or run the other way.
    return target.expected(own)[:, ::sign] if target.labels else outcome.predictions(target, own)


def _cluster_losses(kind: str, z: np.ndarray, train: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    losses, free = np.empty(len(z)), free_entries(kind, z[train])
    for rows in clusters == np.unique(clusters)[:, None]:
        network = population_network(kind, z[rows & train], free)
        losses[rows] = row_losses(kind, network[None], np.ones((1, rows.sum())), z[rows])
    return losses
