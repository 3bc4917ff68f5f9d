"""The rows that a CTL model reads, and the fixed features of context that the default's encoder sees."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ctlmeta.core.anonymity import held_by_few
from ctlmeta.core.arrays import Array, Tree, namespace, pad, record, scattered, static
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear import splines

SAMPLE = 4096  # rows that are enough to place knots and to summarise a fit
_LEAST_GAPS, _MOST_FLAGS = 5, 100  # rows that an input must be missing in to get a flag, and flags in all
_CURVES, _BENDS, _MOST_BENDS = 130, 64, 8  # shared among the context columns and the predictors, and for one of those
_HIDDEN = 8  # units of an encoder that has any
_START_LOGITS, _START_READOUT = 0.5, 0.3  # spreads of an encoder's random start


class Inputs(NamedTuple):
    """Rows as arrays of standard scores. This is the argument of a model's pure `apply`."""

    x: Array  # (rows, predictors)
    context: Array  # (rows, context features)
    gaps: Array  # (rows, predictors + context features), true where the value was missing
    upstream: Array  # (rows, upstream predictions)

    @classmethod
    def of(cls, x: Array, context: Array, gaps: Array = None, upstream: Array = None) -> Inputs:
        xp = namespace(x, context)
        gaps = xp.zeros((len(x), x.shape[1] + context.shape[1]), bool) if gaps is None else gaps
        return cls(
            x,
            context,
            gaps,
            xp.zeros((len(x), 0)) if upstream is None else upstream[:, None] if upstream.ndim == 1 else upstream,
        )

    def rows(self, index: Array) -> Inputs:
        return Inputs(*(part[index] for part in self))


class Sources(NamedTuple):
    """Where the columns of context, and the upstream predictions, come from."""

    names: Sequence[str]  # of the modalities
    owner: np.ndarray  # the modality of each context column
    score_owner: np.ndarray  # the modality of each upstream prediction
    upstream: np.ndarray  # for each modality, whether an upstream model made it
    matrix: np.ndarray  # for each modality, whether it is matrix-valued
    twin: np.ndarray  # the predictor that each context column is too, or −1

    @classmethod
    def plain(cls, inputs: Inputs) -> Sources:
        """All context is one modality, and the upstream predictions are another."""
        owner, score_owner = np.zeros(inputs.context.shape[1], int), np.ones(inputs.upstream.shape[1], int)
        return cls(("context", "upstream"), owner, score_owner, np.array([False, True]), np.zeros(2, bool), owner - 1)


class Kind(IntEnum):
    """Of a column in a design."""

    LINE = 0  # a context column as it is
    FLAG = 1  # that an input is missing
    CURVE = 2
    SCORE = 3  # an upstream prediction
    PREDICTOR = 4
    BEND = 5  # a curve of a predictor


class Terms(NamedTuple):
    """What each feature is. Priors and encoders read this, and never a feature's position."""

    kind: np.ndarray
    group: np.ndarray  # the curves of one column are one group; any other feature is its own
    modality: np.ndarray
    upstream: np.ndarray  # context from an upstream model
    matrix: np.ndarray  # context from a matrix-valued modality
    doubled: np.ndarray  # a context column that is a predictor too, whose linear effect belongs in its slope
    column: np.ndarray  # of a curve, among the context; of a bend, among the predictors; and otherwise −1

    @property
    def encoded(self) -> np.ndarray:
        """The features that an encoder may read."""
        return (self.kind == Kind.LINE) | (self.kind == Kind.CURVE)

    def attention(self, read: np.ndarray, curves: float, archetypes: int, encoder: str) -> np.ndarray:
        """Prior variances of the kernel of an encoder that reads `read`. Curves get `curves` times a line's."""
        share = read / max(len(np.unique(self.group[read])), 1)
        direct = share * np.where(self.kind == Kind.CURVE, curves, 1.0)
        hidden = share * (self.matrix | ((self.kind == Kind.LINE) & (encoder == "mlp")))
        units = _HIDDEN if encoder == "mlp" or self.matrix.any() else 0
        return np.repeat([direct, hidden], [archetypes, units], axis=0)


@record
class Features:
    """Context columns, flags for often missing inputs, curves of the context, bends, and upstream predictions."""

    flagged: Array
    flag_rates: Array
    curves: splines.Splines
    bends: splines.Splines | None = None

    @classmethod
    def place(cls, sample: Inputs, sources: Sources, curved: bool, people: np.ndarray, bent: bool = False) -> Features:
        """`curved` is for the context, and `bent` for the predictors that have no curves as context."""
        often = np.flatnonzero((sample.gaps.sum(axis=0) >= _LEAST_GAPS) & ~held_by_few(sample.gaps, people))
        # The indicators of one column share their gaps, and one flag serves them all.
        distinct = np.unique(np.packbits(sample.gaps[:, often], axis=0), axis=1, return_index=True)[1]
        flagged = np.sort(often[distinct])[:_MOST_FLAGS]
        eligible = ~(sources.upstream | sources.matrix)[sources.owner] & curved
        curves = splines.place(sample.context, eligible, _CURVES, people)
        bends = _place_bends(sample.x, sources.twin[curves.columns], people) if bent else None
        return cls(flagged, sample.gaps[:, flagged].mean(axis=0), curves, bends)

    def expand(self, inputs: Inputs) -> Array:
        xp = namespace(self, inputs)
        flags = xp.asarray(inputs.gaps)[:, self.flagged] - self.flag_rates
        return xp.concatenate([inputs.context, flags, self.curved(splines.expand, inputs), inputs.upstream], axis=1)

    def curved(self, function: Callable[[splines.Splines, Array], Array], inputs: Inputs) -> Array:
        """A function of the curves, then of the bends, along the last axis."""
        parts = [
            function(own, values) for own, values in ((self.curves, inputs.context), (self.bends, inputs.x)) if own
        ]
        return namespace(parts).concatenate(parts, axis=-1)

    def contexts(self, inputs: Inputs) -> list[Array]:
        return [self.expand(inputs)]

    def terms(self, sources: Sources) -> Terms:
        owner, curved, bent = sources.owner, self.curves.owners, self.bends.owners if self.bends else np.zeros(0, int)
        sizes = np.array([len(owner), len(self.flagged), len(curved), len(bent), len(sources.score_owner)])
        kind = np.array([Kind.LINE, Kind.FLAG, Kind.CURVE, Kind.BEND, Kind.SCORE]).repeat(sizes)
        column = np.concatenate([np.full(sizes[:2].sum(), -1), curved, bent, np.full(sizes[4], -1)])
        group = np.where(column < 0, np.arange(len(kind)), len(kind) + column + len(owner) * (kind == Kind.BEND))
        modality = np.concatenate([owner, np.full(sizes[1], -1), owner[curved], 0 * bent - 1, sources.score_owner])
        flags = (sources.upstream[owner], sources.matrix[owner], sources.twin >= 0)
        upstream, matrix, doubled = (pad(each, len(kind)) for each in flags)
        return Terms(kind, np.unique(group, return_inverse=True)[1], modality, upstream, matrix, doubled, column)


@record
class Modalities:
    """Context and upstream predictions split by modality, as the published φ reads them."""

    owner: tuple[int, ...] = static()  # of each context column, then each upstream prediction
    matrices: tuple[int, ...] = static()

    def contexts(self, inputs: Inputs) -> list[Array]:
        """A third axis sends a matrix-valued modality through the MLP preparation."""
        values, owner = namespace(inputs).concatenate([inputs.context, inputs.upstream], axis=1), np.array(self.owner)
        parts = {index: values[:, np.flatnonzero(owner == index)] for index in sorted(set(self.owner))}
        return [each[..., None] if index in self.matrices else each for index, each in parts.items()]


def _place_bends(x: np.ndarray, curved: np.ndarray, people: np.ndarray) -> splines.Splines:
    """A predictor needs two shapes to be of use, so among many only the most skewed get any."""
    graded = ((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0) & ~np.isin(np.arange(x.shape[1]), curved)
    rank = np.argsort(np.lexsort((-abs((x**3).mean(axis=0)), ~graded)))
    return splines.place(x, graded & (rank < _BENDS // 2), _BENDS, people, _MOST_BENDS)


def spread_sample(rows: int, most: int = SAMPLE) -> np.ndarray:
    """Row numbers from all over a table, at steps that no period of its rows can match."""
    return np.arange(rows) if rows <= most else (scattered(most) * rows).astype(int)


def start_layer(draws: Draws, attention: Array, archetypes: int) -> Tree:
    """Random starts of the direct encoder, for `attention` (..., archetypes + hidden, features)."""
    xp, (*lead, units, _) = namespace(draws, attention), attention.shape
    used, spread = attention > 0, np.where(np.arange(units) < archetypes, _START_LOGITS, 1.0)[:, None]
    return {
        "kernel": spread * draws.normal(*attention.shape) * used / xp.sqrt(used.sum(axis=-1, keepdims=True) + 1),
        "bias": xp.zeros((*lead, units)),
        "readout": _START_READOUT * draws.part(0).normal(*lead, archetypes, units - archetypes),
    }
