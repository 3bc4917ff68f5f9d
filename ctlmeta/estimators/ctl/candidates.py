"""The members of the default CTL ensemble: which there are, and training them."""

from typing import NamedTuple

import jax
import numpy as np
from scipy.linalg import helmert

from ctlmeta.core import anchored, hull, members, mixture
from ctlmeta.core.arrays import bucket, pad, stack, take
from ctlmeta.core.losses import Heads
from ctlmeta.data.columns.folds import FOLDS
from ctlmeta.errors import warn
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.ctl.anchors import BY_COLUMN, Design
from ctlmeta.estimators.ctl.features import CURVE, Layout, start_encoder
from ctlmeta.options import CTLOptions

_ARCHETYPES = 6
_BATCH = 2048
_GENTLE = 0.3


class Candidate(NamedTuple):
    name: str
    read: np.ndarray  # the features that its encoder sees
    archetypes: int
    prior: float  # its prior count in the blend
    occam: float = 0.9
    rate: float = 0.15
    curves: float = 0.3  # prior variance of curved features, against straight ones
    variance: float = 1.0  # zero fixes an encoder that passes the leading features through


def choose_candidates(options: CTLOptions, contexts: Contexts, layout: Layout, context: np.ndarray) -> list[Candidate]:
    """`context` is a sample of the training rows."""
    auto, everything = options.n_archetypes == "auto", layout.encoded
    most = _ARCHETYPES if auto else int(options.n_archetypes)
    # With a penalty of the user's, the population model too must be trained under it.
    found = [Candidate("constant", everything & False, 1, 2.5)] if options.alpha else []
    if most == 1 or not everything.any():
        return found
    local = everything & ~layout.upstream if (everything & ~layout.upstream).any() else everything
    found += [
        Candidate("cautious", local, most, 0.3, occam=1.3, rate=0.08, curves=0.05),
        Candidate("flexible", everything, most, 0.3, occam=0.7, rate=0.2, curves=1.0, variance=2.0),
    ]
    if auto:
        vertices = hull.greedy_hull(hull.mahalanobis_table(contexts.split(context[:500])), 0.1, most=most).indices
        found.append(Candidate("hull", local, max(len(vertices), 2), 0.2))
    # Among many local columns an upstream's few would drown, so each also gets members to itself.
    for index in np.unique(layout.modality[layout.upstream]):
        alone = everything & (layout.modality == index)
        name = contexts.modalities[index].name
        found.append(Candidate(f"{name} alone", alone, most, 0.3, variance=4.0))
        found.append(Candidate(f"{name} as it is", alone, most, 0.5, occam=1.0, rate=0.1, variance=0.0))
    return found


def schedule(rows: int, steps: int) -> tuple[int, np.ndarray]:
    """The batch size, and each step's first row. Long tables get more steps, in a few sizes."""
    if rows <= _BATCH:
        return _BATCH, np.zeros(steps, int)
    steps *= int(np.clip(2 ** np.floor(np.log(rows / 700) / np.log(4)), 2, 16))
    return _BATCH, np.round(np.arange(steps) * 0.6180339887 % 1 * (rows - _BATCH)).astype(int)


def train_members(
    rng: np.random.Generator,
    options: CTLOptions,
    candidates: list[Candidate],
    design: Design,
    rows: anchored.Rows,
    real_rows: int,
    heads: Heads,
    anchors: anchored.Anchor,
) -> anchored.Fitted:
    """`rows` is padded. The result's leaves are not, and lead with (folds, candidates × restarts)."""
    basis, layout = design.basis, design.layout
    predictors, features, outputs = rows.x.shape[1], rows.features.shape[1], rows.y.shape[1]
    most, real = max((candidate.archetypes for candidate in candidates), default=0), 1 + basis.size
    count, anchors = len(layout.kind), take(anchors, (slice(None), 0 if options.alpha else BY_COLUMN))
    if not candidates:
        shapes = [(1, count), (1,), (1, 0), (outputs, real), (outputs, count), (1, outputs, real)]
        none = [np.zeros((FOLDS, 0, *shape)) for shape in shapes]
        return anchored.Fitted(mixture.Encoder(*none[:3]), mixture.Mixture(*none[3:]), np.zeros((FOLDS, 0), bool))

    def padded(columns: np.ndarray) -> np.ndarray:
        return np.hstack([pad(columns[:, :real], outputs, predictors), pad(columns[:, real:], outputs, features)])

    def member(fold: int, candidate: Candidate) -> anchored.Member:
        attention = candidate.variance * layout.attention(candidate.read, candidate.curves, most, options.encoder)
        anchor, encoder = take(anchors, fold), start_encoder(rng, attention, most, features)
        if not candidate.variance:
            # Small logits keep the softmax nearly linear, so the slopes are linear in the upstream's output.
            columns = np.flatnonzero(candidate.read)[: most - 1]
            encoder.kernel[:most, columns] = _GENTLE * helmert(most)[: len(columns)].T
        return anchored.Member(
            fold=fold,
            anchor=anchored.Anchor._make([*map(padded, anchor[:3]), *anchor[3:]]),
            encoder=encoder,
            deviations=0.1 * pad(rng.normal(size=(most, outputs, real)), most, outputs, predictors + 1),
            active=1.0 * (np.arange(most) < candidate.archetypes),
            attention=pad(attention, len(attention), features),
            varying=pad(np.append(0.0, basis.varying(fold)), predictors),
            gain=1.0 if candidate.variance else most / _GENTLE,
            occam=candidate.occam,
            rate=candidate.rate,
        )

    chosen = [member(fold, each) for fold in range(FOLDS) for each in candidates for _ in range(options.restarts)]
    batch, starts = schedule(real_rows, 400 if options.alpha else 120)
    shared = anchored.Shared(
        rows,
        starts,
        pad(layout.group, features, fill=features - 1),
        pad(1 * (layout.kind == CURVE), features),
        float(options.alpha or 0),
        float(options.l1_ratio),
        float(options.distance_matching),
    )
    structure = anchored.Structure(heads, batch, bool(options.alpha), bool(options.distance_matching))
    width = most * outputs + (outputs * predictors if structure.sparse or structure.matched else 0)
    seen = min(batch, len(rows.x))
    fitted = members.run(
        anchored.fit_member,
        stack(chosen),
        shared,
        structure,
        memory=60 * seen * width + 8 * len(rows.x),
        operations=len(starts) * seen * (6 * most * (features + outputs * predictors) + 200 * width),
        description="Archetypes",
    )
    fitted = jax.tree.map(lambda leaf: leaf.reshape(FOLDS, len(leaf) // FOLDS, *leaf.shape[1:]), fitted)
    population, effects, archetypes = fitted.model
    encoder = fitted.encoder._replace(kernel=fitted.encoder.kernel[..., :count])
    model = mixture.Mixture(population[..., :real], effects[..., :count], archetypes[..., :real])
    if (diverged := fitted.diverged).any():
        warn(f"{diverged.sum()} of {diverged.size} members diverged and were dropped.")
        for leaf in (*encoder, model.archetypes):
            leaf[diverged] = 0
        # Each gives way to its fold's anchor.
        model.population[diverged], model.effects[diverged] = np.split(
            anchors.weights[diverged.nonzero()[0]], [real], -1
        )
    return anchored.Fitted(encoder, model, diverged)


def padded_sizes(rows: int, design: Design) -> tuple[int, int, int]:
    return bucket(rows, 32), bucket(1 + design.basis.size), bucket(len(design.layout.kind), 16)
