"""Fitting the default CTL ensemble.

The candidates are the anchors, then each member with its slopes held at their mean, then each member whole.
Only the last kind has slopes that vary, so its gain over the others is the evidence of heterogeneity.
"""

import numpy as np

from ctlmeta.core import anchored, mixture
from ctlmeta.core.arrays import pad, take
from ctlmeta.core.losses import Heads, owners
from ctlmeta.data.columns.folds import FOLDS, deal, levers, strata_of
from ctlmeta.data.targets.target import Target, heads_of
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.ctl import anchors
from ctlmeta.estimators.ctl.candidates import choose_candidates, padded_sizes, train_members
from ctlmeta.estimators.ctl.ensemble import Ensemble, Params, in_double, with_constant
from ctlmeta.estimators.ctl.features import SAMPLE, Features, Training
from ctlmeta.estimators.ctl.weighing import Judged, weigh
from ctlmeta.estimators.ctl.wide import choose_basis
from ctlmeta.options import CTLOptions

_HELD_OUT = 20_000  # rows that are enough to weigh candidates and calibrate intervals
_ZERO = 0.004  # Adam leaves an L1-penalised slope within this of zero, in standard units


def fit_ensemble(
    rng: np.random.Generator,
    options: CTLOptions,
    targets: tuple[Target, ...],
    names: list[str],
    contexts: Contexts,
    training: Training,
) -> tuple[Ensemble, np.ndarray, np.ndarray]:
    """The model, some rows, and its scores for them while they were held out. `names` are the predictors'."""
    inputs, y, weights, subjects, people = training
    heads, count = heads_of(targets), len(y)
    fold = np.where(levers(inputs.x, subjects), FOLDS, deal(rng, subjects, _strata(y, weights, heads)))
    features = Features.fit(inputs, contexts, options.encoder == "additive", people)
    basis = choose_basis(inputs.x, y, weights[:, owners(heads)], fold, people, options.components, bool(options.alpha))
    x = with_constant(basis.reduce(inputs.x))
    layout, known = features.layout(contexts), set(names)
    doubled = pad(np.array([name in known for name in contexts.names], bool), len(layout.kind))
    design = anchors.Design(basis, layout, x[:SAMPLE, 1:].var(axis=0), doubled)
    tall, predictors, columns = padded_sizes(count, design)
    padded = np.zeros((tall, columns), np.float32)
    expanded = padded[:count, : len(design.layout.kind)]
    for start in range(0, count, SAMPLE):
        expanded[start : start + SAMPLE] = features.expand(inputs.rows(slice(start, start + SAMPLE)))

    anchor = anchors.fit_anchors([x, expanded], training, fold, targets, contexts, design)
    candidates = choose_candidates(options, contexts, design.layout, inputs.context[:SAMPLE])
    rows = anchored.Rows(
        pad(x.astype(np.float32), tall, predictors), padded, *(pad(a, tall) for a in (y, weights, fold))
    )
    encoders, trained, diverged = train_members(rng, options, candidates, design, rows, count, heads, anchor.fits)
    candidates = [each for each in candidates for _ in range(options.restarts)]

    lead = np.flatnonzero(fold < FOLDS)[:_HELD_OUT]
    judged = Judged(y[lead], weights[lead], subjects[lead])
    held_out = _held_out_scores(anchor.fits.weights, encoders, trained, x[lead], expanded[lead], fold[lead])
    stages, own = len(anchor.counts), np.array([each.prior / options.restarts for each in candidates])
    varying = np.arange(len(held_out)) >= stages + len(candidates)
    shares, found = np.zeros((len(held_out), len(heads))), np.zeros(len(heads), bool)
    offset = np.zeros(y.shape[1])
    for number, head in enumerate(heads):
        # The anchors have not felt a penalty of the user's.
        counts = np.concatenate([anchor.counts[:, number] * (not options.alpha), own / 2, own])
        plain, full, found[number] = weigh(counts, varying, held_out, judged, number, head)
        # A number of archetypes that the user gave is used whatever the evidence.
        shares[:, number], offset[head.columns], _ = full if found[number] or options.n_archetypes != "auto" else plain

    by_output = shares[:, owners(heads)]
    blended = _blend(anchor.fits.weights, trained, by_output)
    blended.population[..., 0] += offset
    # Only the mean over folds is ever used, and the differences between them would show who was in which.
    blended.population[:] = blended.population.mean(axis=0)
    names = [*anchors.STAGE_NAMES[:stages], *(f"{each.name}, mean slopes" for each in candidates)]
    names += [each.name for each in candidates]
    model = Ensemble(
        features=features,
        params=in_double(
            Params(
                encoders,
                blended._replace(
                    population=basis.restore(blended.population), archetypes=basis.restore(blended.archetypes)
                ),
            )
        ),
        uncertainty=anchors.slope_variance(anchor, by_output[:stages], design),
        threshold=_ZERO if options.alpha and options.l1_ratio else 0.0,
        heterogeneous=found,
        candidates={name: shares[[each == name for each in names]].sum(axis=0) / shares.sum(axis=0) for name in names},
        diverged=int(diverged.sum()),
    )
    return (
        model.with_missed_variation(inputs.rows(slice(64))),
        lead,
        np.einsum("co,cno->no", by_output, held_out) + offset,
    )


def _strata(y: np.ndarray, weights: np.ndarray, heads: Heads) -> np.ndarray:
    """Of the first categorical target, or else the first."""
    first = next((n for n, head in enumerate(heads) if head.kind != "continuous"), 0)
    return np.where(weights[:, first] > 0, strata_of(y[:, heads[first].columns]), -10)


def _held_out_scores(
    anchor_weights: np.ndarray,
    encoders: mixture.Encoder,
    trained: mixture.Mixture,
    x: np.ndarray,
    features: np.ndarray,
    fold: np.ndarray,
) -> np.ndarray:
    """(candidates, rows, outputs), each row from the fits that did not train on it."""
    (stages, outputs), count = anchor_weights.shape[1:3], trained.population.shape[1]
    scores = np.zeros((stages + 2 * count, len(x), outputs))
    level = trained._replace(archetypes=trained.archetypes * (np.arange(x.shape[1]) == 0))
    for number in range(FOLDS):
        rows = fold == number
        own = features[rows].astype(float), x[rows]
        scores[:stages, rows] = np.hstack(own[::-1]) @ anchor_weights[number].transpose(0, 2, 1)
        for index, subtypes in enumerate(mixture.subtypes(take(encoders, number), own[0])):
            for place, model in ((index, level), (count + index, trained)):
                scores[stages + place, rows] = mixture.scores(take(model, (number, index)), subtypes, *own)
    return scores


def _blend(anchor_weights: np.ndarray, trained: mixture.Mixture, shares: np.ndarray) -> mixture.Mixture:
    """One mixture for each fold. `shares` is (candidates, outputs)."""
    of_anchors, rest = np.split(shares, [anchor_weights.shape[1]])
    level, whole = np.split(rest, 2)
    predictors = trained.population.shape[-1]
    members = np.concatenate([trained.population, trained.effects], axis=-1)
    weights = np.einsum("co,fcop->fop", of_anchors, anchor_weights) + np.einsum("co,fcop->fop", level + whole, members)
    archetypes = trained.archetypes * (whole[..., None] + level[..., None] * (np.arange(predictors) == 0))[:, None]
    archetypes = archetypes.reshape(FOLDS, -1, *archetypes.shape[-2:])
    return mixture.Mixture(weights[..., :predictors], weights[..., predictors:], archetypes)
