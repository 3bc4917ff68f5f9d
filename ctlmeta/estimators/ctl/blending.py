"""Fitting the default CTL ensemble."""

from typing import NamedTuple

import jax
import numpy as np

from ctlmeta.core import anchored, members, mixture, stacking
from ctlmeta.core.arrays import bucket, pad, take
from ctlmeta.core.losses import Head, Heads, owners
from ctlmeta.data.folds import FOLDS, deal, strata_of
from ctlmeta.data.targets import Target, heads_of
from ctlmeta.errors import warn
from ctlmeta.estimators.ctl import anchors
from ctlmeta.estimators.ctl.candidates import Candidate, choose_candidates, padded_sizes, train_members
from ctlmeta.estimators.ctl.contexts import Contexts
from ctlmeta.estimators.ctl.ensemble import Ensemble, Params, in_double, with_constant
from ctlmeta.estimators.ctl.features import SAMPLE, Features, Inputs
from ctlmeta.estimators.ctl.wide import choose_basis
from ctlmeta.estimators.regressions import fit_ridges
from ctlmeta.options import CTLOptions

HELD_OUT = 20_000  # rows that are enough to weigh candidates and calibrate intervals
_STAGE_NAMES = ("ridge", "ridge by kind", "ridge by column", "upstream", "upstream recalibrated")
_ZERO = 0.004  # Adam leaves an L1-penalised slope within this of zero, in standard units
# Varying models are used if they gain this much log likelihood, and this many standard errors of it.
_LEAST_GAIN, _LEAST_Z = 1.5, 1.28


class Training(NamedTuple):
    """Shuffled rows."""

    inputs: Inputs
    y: np.ndarray  # (rows, outputs)
    weights: np.ndarray  # (rows, targets), zero where unknown
    subjects: np.ndarray


class _Anchors(NamedTuple):
    """Each is (folds, stages, outputs, ...)."""

    fits: anchored.Anchor
    uncertainty: np.ndarray
    counts: np.ndarray  # (stages, targets): a stage that a target lacks has none


def fit_ensemble(
    rng: np.random.Generator, options: CTLOptions, targets: tuple[Target, ...], contexts: Contexts, training: Training
) -> tuple[Ensemble, np.ndarray]:
    """The model, and its scores for the first `HELD_OUT` rows while they were held out."""
    inputs, y, weights, subjects = training
    heads, count = heads_of(targets), len(y)
    owner = owners(heads)
    fold = deal(rng, subjects, _strata(y, weights, heads))
    features = Features.fit(inputs, contexts, curved=options.encoder == "additive")
    basis = choose_basis(inputs.x, y, weights[:, owner], fold, options.components, bool(options.alpha))
    x = with_constant(basis.reduce(inputs.x))
    design = anchors.Design(basis, features.layout(contexts), x[:SAMPLE, 1:].var(axis=0))
    tall, predictors, columns = padded_sizes(count, design)
    expanded = np.zeros((tall, columns), np.float32)
    for start in range(0, count, SAMPLE):
        block = features.expand(inputs.rows(slice(start, start + SAMPLE)))
        expanded[start : start + len(block), : block.shape[1]] = block
    real = expanded[:count, : len(design.layout.kind)]
    anchor = _fit_anchors(np.hstack([x, real], dtype=np.float32), training, fold, targets, contexts, design)

    # Anchors are candidates without archetypes.
    candidates = choose_candidates(options, contexts, design.layout, inputs.context[:SAMPLE])
    population, effects = np.split(anchor.fits.weights, [x.shape[1]], axis=-1)
    encoders = mixture.Encoder(*(np.zeros((FOLDS, 0, 1, *shape)) for shape in ([real.shape[1]], [], [0])))
    trained = mixture.Mixture(population[:, :0], effects[:, :0], np.zeros((FOLDS, 0, 1, *population.shape[2:])))
    diverged = np.zeros((FOLDS, 0), bool)
    if candidates:
        rows = anchored.Rows(
            pad(x.astype(np.float32), tall, predictors), expanded, *(pad(a, tall) for a in (y, weights, fold))
        )
        starts = [take(anchor.fits, (number, 0 if options.alpha else anchors.SPARSE_STAGE)) for number in range(FOLDS)]
        encoders, trained, diverged = train_members(rng, options, candidates, design, rows, count, heads, starts)
        encoders, trained = _without_diverged(encoders, trained, diverged, population, effects)

    head_rows = slice(HELD_OUT)
    held_out = _held_out_scores(anchor.fits.weights, encoders, trained, x[head_rows], real[head_rows], fold[head_rows])
    shares, heterogeneous = _weigh(options, candidates, anchor.counts, held_out, training, heads)
    by_output, stages = shares[:, owner], len(anchor.counts)

    def blend(of_anchors: np.ndarray, of_members: np.ndarray) -> np.ndarray:
        return np.einsum("co,fcop->fop", by_output, np.concatenate([of_anchors, of_members], axis=1))

    varies = np.repeat([each.archetypes > 1 for each in candidates], options.restarts).astype(bool)
    kept = np.flatnonzero(varies & by_output[stages:].any(axis=1))
    archetypes = trained.archetypes[:, kept] * by_output[stages + kept][:, None, :, None]
    mixtures = mixture.Mixture(
        basis.restore(blend(population, trained.population)),
        blend(effects, trained.effects),
        basis.restore(archetypes.reshape(FOLDS, -1, *population.shape[2:])),
    )
    names = [*_STAGE_NAMES[:stages], *(each.name for each in candidates for _ in range(options.restarts))]
    model = Ensemble(
        features=features,
        params=in_double(Params(take(encoders, (slice(None), kept)), mixtures)),
        uncertainty=_uncertainty(anchor, by_output[:stages], design),
        threshold=_ZERO if options.alpha and options.l1_ratio else 0.0,
        heterogeneous=heterogeneous,
        candidates={name: shares[[each == name for each in names]].sum(axis=0) for name in names},
        diverged=int(diverged.sum()),
    )
    return model, np.einsum("co,cno->no", by_output, held_out)


def clear_gain(gains: np.ndarray, subjects: np.ndarray) -> bool:
    """Whether rows' gains in held-out log likelihood add up to more than chance would give."""
    gains = np.bincount(np.unique(subjects, return_inverse=True)[1], gains)
    return bool(gains.sum() > max(_LEAST_GAIN, _LEAST_Z * gains.std() * np.sqrt(len(gains))))


def _strata(y: np.ndarray, weights: np.ndarray, heads: Heads) -> np.ndarray:
    """Of the first categorical target, or else the first."""
    first = next((n for n, head in enumerate(heads) if head.kind != "continuous"), 0)
    return np.where(weights[:, first] > 0, strata_of(y[:, heads[first].columns]), -10)


def _fit_anchors(
    columns: np.ndarray,
    training: Training,
    fold: np.ndarray,
    targets: tuple[Target, ...],
    contexts: Contexts,
    design: anchors.Design,
) -> _Anchors:
    centres = [anchors.upstream_centre(target, contexts, design) for target in targets]
    stages = 3 if all(centre is None for centre in centres) else 5
    parts, counts = [], []
    for number, (head, centre) in enumerate(zip(heads_of(targets), centres, strict=True)):
        jobs = [(0, out, anchors.stages(design, head, out, centre)) for out in range(FOLDS)]
        fit = fit_ridges(
            columns, training.y[None, :, head.columns], training.weights[None, :, number], fold, head, jobs
        )
        shape, own = fit.weights.shape, np.minimum(np.arange(stages), fit.weights.shape[1] - 1)
        means = np.broadcast_to([np.broadcast_to(stage.mean, shape[2:]) for stage in jobs[0][2]], shape)
        variance, noise = (
            np.broadcast_to(fit.variance[:, :, None], shape),
            np.broadcast_to(fit.noise[..., None], shape[:3]),
        )
        parts.append(
            take(
                (anchored.Anchor(fit.weights, means, variance, noise, fit.freedom), fit.uncertainty), (slice(None), own)
            )
        )
        # Beside an upstream model of the same outcome, the local models must earn their place.
        counts.append(
            anchors.STAGE_COUNTS[:stages]
            * np.where(np.arange(stages) < 3, 1 if centre is None else 0.1, centre is not None)
        )
    fits, uncertainty = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=2), *parts)
    return _Anchors(fits, uncertainty, np.column_stack(counts))


def _without_diverged(
    encoders: mixture.Encoder,
    trained: mixture.Mixture,
    diverged: np.ndarray,
    population: np.ndarray,
    effects: np.ndarray,
) -> tuple[mixture.Encoder, mixture.Mixture]:
    """A member that diverged gives way to its fold's anchor."""
    if diverged.any():
        warn(f"{diverged.sum()} of {diverged.size} members diverged and were dropped.")
        for leaf in (*encoders, trained.archetypes):
            leaf[diverged] = 0
        folds = np.nonzero(diverged)[0]
        trained.population[diverged], trained.effects[diverged] = (
            part[folds, anchors.SPARSE_STAGE] for part in (population, effects)
        )
    return encoders, trained


def _held_out_scores(
    anchor_weights: np.ndarray,
    encoders: mixture.Encoder,
    trained: mixture.Mixture,
    x: np.ndarray,
    features: np.ndarray,
    fold: np.ndarray,
) -> np.ndarray:
    """(candidates, rows, outputs), each row from the members that did not train on it."""
    stages, outputs = anchor_weights.shape[1:3]
    scores = np.zeros((stages + trained.population.shape[1], len(x), outputs))
    for number in range(FOLDS):
        rows = fold == number
        own_x, own_features = x[rows], features[rows].astype(float)
        scores[:stages, rows] = np.hstack([own_x, own_features]) @ anchor_weights[number].transpose(0, 2, 1)
        for index, subtypes in enumerate(mixture.subtypes(take(encoders, number), own_features)):
            scores[stages + index, rows] = mixture.scores(take(trained, (number, index)), subtypes, own_features, own_x)
    return scores


def _weigh(
    options: CTLOptions,
    candidates: list[Candidate],
    anchor_counts: np.ndarray,
    held_out: np.ndarray,
    training: Training,
    heads: Heads,
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's share (candidates, targets), and for each target whether varying models earned theirs."""
    own = np.repeat([each.prior / options.restarts for each in candidates], options.restarts)
    constant = np.repeat([each.archetypes == 1 for each in candidates], options.restarts)
    rows, shares, found = held_out.shape[1], [], []
    for number, head in enumerate(heads):
        counts = anchor_counts[:, number] * (not options.alpha)
        priors = np.array([np.append(counts, own * constant), np.append(counts, own)])
        weights = training.weights[:rows, number]
        plain, full = _stack(priors, held_out[..., head.columns], training.y[:rows, head.columns], weights, head)
        gains = (weights * (plain.losses - full.losses)[:rows])[weights > 0]
        found.append(clear_gain(gains, training.subjects[:rows][weights > 0]))
        # A number of archetypes that the user gave is used whatever the evidence.
        chosen = full if found[-1] or options.n_archetypes != "auto" else plain
        shares.append(chosen.weights / chosen.weights.sum(dtype=float))
    return np.column_stack(shares), np.array(found)


def _stack(
    priors: np.ndarray, scores: np.ndarray, y: np.ndarray, weights: np.ndarray, head: Head
) -> list[stacking.Stack]:
    tall = bucket(len(y), 32)
    shared = stacking.HeldOut(pad(scores, len(scores), tall), pad(y, tall), pad(weights, tall))
    stacks = members.run(stacking.fit_member, priors, shared, head.alone, description="Blending")
    return [take(stacks, index) for index in range(len(priors))]


def _uncertainty(anchor: _Anchors, shares: np.ndarray, design: anchors.Design) -> np.ndarray:
    """Posterior variance of the population slopes: within the stages, and between them."""
    size, basis = 1 + design.basis.size, design.basis
    shares = (shares + 0.1 * (np.arange(len(shares)) < 3)[:, None])[..., None]
    shares = shares / shares.sum(axis=0)
    means = basis.restore(anchor.fits.weights[..., :size].mean(axis=0))
    within = basis.restore(anchor.uncertainty[..., :size].mean(axis=0), power=2)
    if len(basis.axes):
        # What the components do not span keeps its prior variance.
        within[..., 1:] += anchor.fits.variance[..., 1:2].mean(axis=0) * (1 - (basis.axes**2).sum(axis=0)).clip(0)
    return (shares * (within + (means - (shares * means).sum(axis=0)) ** 2)).sum(axis=0)
