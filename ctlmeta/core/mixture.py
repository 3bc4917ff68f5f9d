"""The default form of φ: a population model, additive context effects, and weighted archetypes.

Rows lie along the last axis of intermediate arrays, where the processor's vector units can use them.
"""

from typing import NamedTuple

from ctlmeta.core.arrays import Array, namespace, softmax

ABSENT = -30.0  # a bias that switches an archetype off


class Encoder(NamedTuple):
    """From context features to subtypes. Leading axes, if any, are members."""

    kernel: Array  # (archetypes + hidden, features)
    bias: Array  # (archetypes + hidden,)
    readout: Array  # (archetypes, hidden); without hidden units the encoder is additive


class Mixture(NamedTuple):
    """Column 0 of the predictors is the constant."""

    population: Array  # (outputs, predictors)
    effects: Array  # (outputs, features), added to the intercept
    archetypes: Array  # (archetypes, outputs, predictors), as deviations from the population


def subtypes(encoder: Encoder, features: Array) -> Array:
    """Convex weights, (..., archetypes, rows)."""
    archetypes, hidden = encoder.readout.shape[-2:]
    units = encoder.kernel @ features.T + encoder.bias[..., None]
    logits = units[..., :archetypes, :]
    if hidden:
        logits = logits + encoder.readout @ namespace(units).tanh(units[..., archetypes:, :])
    return softmax(logits, axis=-2)


def archetype_scores(mixture: Mixture, x: Array) -> Array:
    """What each archetype would add to each row's score, (archetypes, outputs, rows)."""
    count, outputs, predictors = mixture.archetypes.shape
    return (mixture.archetypes.reshape(count * outputs, predictors) @ x.T).reshape(count, outputs, len(x))


def scores(mixture: Mixture, weights: Array, features: Array, x: Array) -> Array:
    """x·θ for subtypes `weights` (archetypes, rows), as (rows, outputs), without forming θ."""
    varying = (weights[:, None] * archetype_scores(mixture, x)).sum(axis=0)
    return (mixture.population @ x.T + mixture.effects @ features.T + varying).T


def coefficients(mixture: Mixture, weights: Array, features: Array) -> Array:
    """θ, (rows, outputs, predictors)."""
    xp = namespace(weights, features, mixture.population)
    theta = mixture.population + xp.tensordot(weights.T, mixture.archetypes, 1)
    intercept = theta[..., :1] + (features @ mixture.effects.T)[..., None]
    return xp.concatenate([intercept, theta[..., 1:]], axis=-1)
