"""The priors of the population models that anchor the default CTL ensemble, and every constant in them.

A variance is that of a whole block's effect on the score, in units of the family's `score_variance`. Each is only
where the search for the highest marginal likelihood starts; its strength says how many weights that is worth.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import pad, stack
from ctlmeta.core.ctl.basis import Basis
from ctlmeta.core.ctl.bends import Lines
from ctlmeta.core.ctl.features import Kind, Terms
from ctlmeta.core.families import Family
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.regressions import prior

# One penalty, one for each kind of column, and one for each column. Then two that use upstream models' predictions.
STAGE_NAMES = ("ridge", "ridge by kind", "ridge by column", "upstream", "upstream adjusted")
BY_COLUMN, LOCAL_STAGES = 2, 3
# Prior counts of those stages in the blend. Validation on few rows is noisy, so beside an upstream model of the same
# outcome the local models must earn their place.
COUNTS = np.array([1.0, 0.5, 1.0])
COUNTS_BESIDE_SAME, COUNTS_BESIDE_OTHERS = np.array([0.1, 0.05, 0.1, 6.0, 1.0]), np.array([0.5, 0.25, 0.5, 0.75, 0.5])

ALL_LINES, ALL_LINES_STRENGTH = 0.3, 0.5  # predictors and context together, under one penalty
BY_KIND = {Kind.PREDICTOR: 0.15, Kind.LINE: 0.15, Kind.CURVE: 0.01, Kind.BEND: 0.02, Kind.SCORE: 0.03}
EACH_FLAG, UPSTREAM_CONTEXT = 0.02, 0.01  # a flag counts by itself; so does each upstream's context as a block
LINE_STRENGTH, KIND_STRENGTH = 2.0, 1.0
EACH_COLUMN, COLUMN_STRENGTH = 0.4, 0.7  # a column's own variance starts at this share of its kind's
EACH_STANDOUT = 0.01  # a single predictor beside the components of a wide table
MOST_PREDICTORS = 200  # wide predictors count as no more columns, or they would drown the context
TREATMENT = 1.0  # each of its indicators, whatever the data say of other columns

# About an upstream model of the same outcome: the variance of its factor, of local lines, and of the intercept.
CLOSE, CLOSE_LINES, CLOSE_INTERCEPT = 0.02, 0.004, 0.01
LOOSE, LOOSE_LINES = 0.2, 0.02
DISAGREEING = 0.1  # the variance of a line on which the local rows differ from it outright
LEAST_EXPLAINED = 0.02  # a model whose predictions vary less has learned nothing to stay close to
RELEVANT = 0.9  # of the predictors' variance follows their associations with other outcomes, and the rest is even


class Lent(NamedTuple):
    """What upstream models say of one outcome, in its standard scores."""

    same: Sequence[np.ndarray] = ()  # from each one that predicts it, the map (outputs, 1 + predictions) to its score
    between: np.ndarray = np.zeros(1)  # the variance between their sites of the level, then of each line's weight
    relevance: np.ndarray | None = None  # (predictors,), each one's share of the squared associations with them

    @property
    def untried(self) -> bool:
        """A model of this outcome from one site. Members that started at it could not make up for a wrong one."""
        return len(self.same) > 0 and not self.between.any()


class Columns(NamedTuple):
    """The design after its constant: the predictors' basis, then the context features."""

    kind: np.ndarray  # an upstream's context is a kind of its own, past `Kind`
    group: np.ndarray  # for a variance of each column; a wide table's components share one
    component: np.ndarray
    standout: np.ndarray
    usable: np.ndarray
    mass: float  # the variance of all the predictors' columns
    tied: np.ndarray  # as `group`, with each curve in its line's: a strong effect has more room to bend

    @classmethod
    def of(cls, basis: Basis, terms: Terms, power: np.ndarray, lines: Lines) -> Columns:
        """`power` is the variance of each column of the basis."""
        own = np.where(terms.upstream, len(Kind) + terms.modality, terms.kind)
        kind = np.append(np.full(basis.size, Kind.PREDICTOR), own)
        component = np.arange(len(kind)) < len(basis.axes)
        standout = (kind == Kind.PREDICTOR) & ~component & (len(basis.axes) > 0)
        group = np.where(component, -1, np.append(np.arange(basis.size), basis.size + terms.group))
        tied = group.copy()
        tied[basis.size + lines.feature] = group[lines.line - 1]
        mass = power[~standout[: basis.size]].sum() * (1 if len(basis.axes) else basis.each / max(basis.slots, 1))
        return cls(
            kind, group, component, standout, np.append(np.ones(basis.size, bool), ~terms.doubled), mass + 1e-9, tied
        )

    @property
    def local(self) -> Columns:
        return self._replace(usable=self.usable & (self.kind != Kind.SCORE))

    @property
    def whole(self) -> bool:
        return not self.component.any()

    @property
    def linear(self) -> np.ndarray:
        return (self.kind == Kind.PREDICTOR) | (self.kind == Kind.LINE)

    @property
    def sizes(self) -> np.ndarray:
        """Of each column's kind."""
        return np.bincount(self.kind)[self.kind]

    @property
    def even(self) -> np.ndarray:
        """A variance of one, shared among the linear columns."""
        weight = np.where(self.kind == Kind.PREDICTOR, min(1.0, MOST_PREDICTORS / self.mass), 1.0)
        count = min(self.mass, MOST_PREDICTORS) + (self.kind == Kind.LINE).sum()
        return weight * self.linear * (self.usable & ~self.standout) / max(count, 1)

    @property
    def lines_together(self) -> np.ndarray:
        return _numbered(np.where(self.linear, Kind.LINE, self.kind))


def stages(columns: Columns, family: Family, lent: Lent, treated: np.ndarray) -> tuple[ridge.Prior, np.ndarray]:
    """One outcome's stages, and their prior counts in the blend.

    `treated` has the places of a treatment's indicators among the predictors.
    """
    unit, local = family.score_variance, columns.local
    found, counts = [one_penalty(local, unit), by_kind(local, unit), by_column(local, unit)], COUNTS
    if (same := same_outcome(family, lent.same)) is not None:
        found, counts = found + about_upstream(columns, unit, same, lent), COUNTS_BESIDE_SAME
    elif (columns.kind == Kind.SCORE).any():
        found, counts = found + beside_upstream(columns, unit, lent.relevance), COUNTS_BESIDE_OTHERS
    found = [_freed(each, 1 + treated, unit)._replace(mean=each.mean + np.zeros((family.width, 1))) for each in found]
    return stack(found), counts


def same_outcome(family: Family, maps: Sequence[np.ndarray]) -> np.ndarray | None:
    """The mean of the maps of those upstream models that have learned something."""
    learned = [each for each in maps if (each[:, 1:] ** 2).sum() > LEAST_EXPLAINED * family.score_variance]
    return np.mean(learned, axis=0) if learned else None


def one_penalty(columns: Columns, unit: float) -> ridge.Prior:
    groups = columns.lines_together if columns.mass <= MOST_PREDICTORS else _numbered(columns.kind)
    return prior(unit * ALL_LINES * columns.even, groups, ALL_LINES_STRENGTH)


def by_kind(columns: Columns, unit: float) -> ridge.Prior:
    kind, linear, block = columns.kind, columns.linear, _kind_variances(columns)
    # The linear columns start halfway, on a log scale, between this and what one penalty learned.
    scale = np.where(linear, np.sqrt(unit * block), unit * block)
    return prior(scale, _numbered(kind), np.where(linear, LINE_STRENGTH, KIND_STRENGTH), inherit=0.5 * linear)


def by_column(columns: Columns, unit: float) -> ridge.Prior:
    scale = np.where(columns.standout, unit * EACH_STANDOUT, np.where(columns.component, 1.0, EACH_COLUMN))
    return prior(scale * columns.usable, _numbered(columns.tied), COLUMN_STRENGTH, inherit=1.0 * ~columns.standout)


def about_upstream(columns: Columns, unit: float, same: np.ndarray, lent: Lent) -> list[ridge.Prior]:
    """This site may be as far from the upstream as the upstream's own sites are from each other."""
    score = columns.kind == Kind.SCORE
    centre = np.zeros((len(same), 1 + len(score)))
    centre[:, np.append(True, score)] = same
    factor, strength = (centre[:, 1:] ** 2).sum(axis=0), np.where(score, ridge.FIXED, LINE_STRENGTH)
    apart = pad(lent.between[: None if columns.whole else 1], 1 + len(score)) * np.append(True, columns.even > 0)
    close, loose = (
        own * factor + unit * lines * columns.even + apart[1:]
        for own, lines in ((CLOSE, CLOSE_LINES), (LOOSE, LOOSE_LINES))
    )
    slab = unit * DISAGREEING * (columns.even > 0) + factor
    first = prior(
        close, columns.lines_together, strength, intercept=unit * CLOSE_INTERCEPT + apart[0], mean=centre, slab=slab
    )
    return [
        first._replace(strength=np.append(KIND_STRENGTH, first.strength[1:])),
        prior(loose, columns.lines_together, strength, mean=centre, slab=slab),
    ]


def beside_upstream(columns: Columns, unit: float, relevance: np.ndarray | None) -> list[ridge.Prior]:
    """By kind and by column again, with more room for the predictors that other outcomes go with."""
    scale = unit * _kind_variances(columns)
    if relevance is not None and columns.whole:
        scale[: len(relevance)] *= 1 - RELEVANT + RELEVANT * relevance * len(relevance)
    strength = np.where(columns.linear, ALL_LINES_STRENGTH, KIND_STRENGTH)
    return [prior(scale, _numbered(columns.kind), strength), by_column(columns, unit)]


def _kind_variances(columns: Columns) -> np.ndarray:
    kind = columns.kind
    groups = np.bincount(kind[np.unique(columns.group, return_index=True)[1]])[kind]
    shared_by = np.where(kind == Kind.PREDICTOR, columns.mass, groups)
    block = np.select([kind == each for each in BY_KIND], list(BY_KIND.values()), UPSTREAM_CONTEXT) / shared_by
    return np.where(kind == Kind.FLAG, EACH_FLAG, block) * (columns.usable & ~columns.standout)


def _freed(stage: ridge.Prior, columns: np.ndarray, unit: float) -> ridge.Prior:
    """These columns join the intercept's group, whose variances are wide and fixed."""
    free = np.isin(np.arange(len(stage.scale)), columns)
    fields = (unit * TREATMENT, 0.0, ridge.FIXED, 0, 0.0)
    return ridge.Prior(stage.mean, *(np.where(free, own, each) for own, each in zip(fields, stage[1:], strict=True)))


def _numbered(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_inverse=True)[1]
