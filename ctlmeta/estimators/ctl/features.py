"""The context features of the default encoder, and how its members start."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctlmeta.core import mixture
from ctlmeta.core.arrays import Array, namespace, pad
from ctlmeta.core.linear import splines
from ctlmeta.data.columns.persons import held_by_few
from ctlmeta.estimators.context.contexts import ContextRows, Contexts

LINE, FLAG, CURVE, SCORE = range(4)
SAMPLE = 4096  # rows that are enough to place knots and to summarise a fit
_LEAST_GAPS, _MOST_FLAGS = 5, 100
_HIDDEN = 8


class Inputs(NamedTuple):
    """Rows as arrays of standard scores. This is the argument of a model's pure `apply`."""

    x: Array  # (rows, predictors)
    context: Array  # (rows, context features)
    gaps: Array  # (rows, predictors + context features), true where the value was missing
    upstream: Array  # (rows, upstream predictions)

    @classmethod
    def of(cls, x: np.ndarray, x_gaps: np.ndarray, context: ContextRows) -> "Inputs":
        return cls(x, context.values, np.hstack([x_gaps, context.gaps]), context.scores)

    def rows(self, index: Array) -> "Inputs":
        return Inputs(*(part[index] for part in self))


class Training(NamedTuple):
    """Shuffled rows."""

    inputs: Inputs
    y: np.ndarray  # (rows, outputs)
    weights: np.ndarray  # (rows, targets), zero where unknown
    subjects: np.ndarray
    people: np.ndarray


@dataclass(frozen=True)
class Features:
    """Context columns, flags for often missing inputs, curves of the columns, and upstream predictions."""

    flagged: np.ndarray
    flag_rates: np.ndarray
    curves: splines.Splines

    @classmethod
    def fit(cls, inputs: Inputs, contexts: Contexts, curved: bool, people: np.ndarray) -> "Features":
        sample = inputs.rows(slice(SAMPLE))
        often = np.flatnonzero((sample.gaps.sum(axis=0) >= _LEAST_GAPS) & ~held_by_few(sample.gaps, people[:SAMPLE]))
        # The indicators of one column share their gaps, and one flag serves them all.
        distinct = np.unique(np.packbits(sample.gaps[:, often], axis=0), axis=1, return_index=True)[1]
        flagged = np.sort(often[distinct])[:_MOST_FLAGS]
        eligible = ~contexts.from_upstream & ~contexts.from_matrix & curved
        curves = splines.place(sample.context, eligible, 150, people[:SAMPLE])
        return cls(flagged, sample.gaps[:, flagged].mean(axis=0), curves)

    def expand(self, inputs: Inputs) -> Array:
        flags = inputs.gaps[:, self.flagged] - self.flag_rates
        parts = [inputs.context, flags, splines.expand(self.curves, inputs.context), inputs.upstream]
        return namespace(*parts).concatenate(parts, axis=1)

    def layout(self, contexts: Contexts) -> "Layout":
        lines, owners = len(contexts.owner), self.curves.owners
        sizes = [lines, len(self.flagged), len(owners), len(contexts.score_owner)]
        kind = np.repeat([LINE, FLAG, CURVE, SCORE], sizes)
        group = np.arange(len(kind))
        group[kind == CURVE] = len(kind) + owners
        modality = np.concatenate([contexts.owner, np.full(sizes[1], -1), contexts.owner[owners], contexts.score_owner])
        upstream, matrix = (pad(flags, len(kind)) for flags in (contexts.from_upstream, contexts.from_matrix))
        return Layout(kind, np.unique(group, return_inverse=True)[1], modality, upstream, matrix)


class Layout(NamedTuple):
    """What each feature is."""

    kind: np.ndarray
    group: np.ndarray  # the curves of one column are one group; any other feature is its own
    modality: np.ndarray
    upstream: np.ndarray  # context from an upstream model
    matrix: np.ndarray  # context from a matrix-valued modality

    @property
    def encoded(self) -> np.ndarray:
        """The features that an encoder may read."""
        return (self.kind == LINE) | (self.kind == CURVE)

    def hidden_units(self, encoder: str) -> int:
        return _HIDDEN if encoder == "mlp" or self.matrix.any() else 0

    def attention(self, read: np.ndarray, curves: float, archetypes: int, encoder: str) -> np.ndarray:
        """Prior variances of the encoder's kernel, for an encoder that reads the features in `read`."""
        share = read / max(len(np.unique(self.group[read])), 1)
        direct = share * np.where(self.kind == CURVE, curves, 1.0)
        hidden = share * (self.matrix | ((self.kind == LINE) & (encoder == "mlp")))
        return np.repeat([direct, hidden], [archetypes, self.hidden_units(encoder)], axis=0)


def start_encoder(rng: np.random.Generator, attention: np.ndarray, archetypes: int, features: int) -> mixture.Encoder:
    """A random start, padded to `features` columns."""
    kernel = (
        rng.normal(size=attention.shape) * (attention > 0) / np.sqrt((attention > 0).sum(axis=1, keepdims=True) + 1)
    )
    kernel[:archetypes] *= 0.5
    readout = 0.3 * rng.normal(size=(archetypes, len(kernel) - archetypes))
    return mixture.Encoder(pad(kernel, len(kernel), features), np.zeros(len(kernel)), readout)
