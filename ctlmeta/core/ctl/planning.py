"""The structure of a CTL fit: everything that is chosen before any outcome is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctlmeta.core.arrays import Array, record, static
from ctlmeta.core.ctl import priors, published
from ctlmeta.core.ctl.arms import Arms, Assignment
from ctlmeta.core.ctl.basis import Basis
from ctlmeta.core.ctl.bends import Lines
from ctlmeta.core.ctl.candidates import Candidates, choose_candidates
from ctlmeta.core.ctl.contrasts import Contrasts
from ctlmeta.core.ctl.features import Features, Inputs, Sources, spread_sample
from ctlmeta.core.ctl.modifiers import Screen
from ctlmeta.core.families import Family, Heads
from ctlmeta.core.families.heads import plan_outcomes
from ctlmeta.core.folds import levers, subject_numbers
from ctlmeta.core.linear import ridge


@dataclass(frozen=True)
class Settings:
    """As the estimators' parameters of the same names."""

    recipe: str = "default"
    n_archetypes: int | str = "auto"
    encoder: str = "additive"
    restarts: int = 1
    components: int | None = None
    alpha: float | None = None
    l1_ratio: float = 1.0
    distance_matching: float = 0.0
    matrix_depth: int = 1


@record
class Ensemble:
    """The default recipe's part of a plan."""

    features: Features
    basis: Basis
    stages: tuple[ridge.Prior, ...]  # of the anchors, for each outcome
    counts: tuple[Array, ...]  # their prior counts in the blend
    candidates: Candidates | None
    group: Array  # (features,), those in a group share a variance in the encoder
    curved: Array  # (features,)
    lines: Lines
    levers: Array  # (rows,), those that train in every fold
    screen: Screen | None
    assignment: Assignment | None
    start: int = static()  # the stage at which members start


@record
class Plan:
    """A pytree: its structure is static and its arrays are leaves, so like tables can share a compilation."""

    settings: Settings = static()
    heads: Heads = static()
    standardize: bool = static()
    subjects: Array  # (rows,)
    recipe: Ensemble | published.Restarts
    contrasts: Contrasts | None = None
    clustered: bool = static(default=False)  # some subject has several rows


def plan(
    x: Array,
    context: Array,
    y: Array,
    *,
    families: Sequence[Family] | None = None,
    settings: Settings = Settings(),
    subjects: Array = None,
    people: Array = None,
    gaps: Array = None,
    upstream: Array = None,
    sources: Sources | None = None,
    lent: Sequence[priors.Lent] | None = None,
    standardize: bool = True,
    arms: Arms | None = None,
    contrasts: Contrasts | None = None,
) -> Plan:
    """Choose the structure of a fit to rows like these. It is eager, and takes from `y` only its families.

    Parameters
    ----------
    x, context
        Standard scores without NaN, (rows, columns).
    y
        (rows,) or (rows, columns), NaN where unknown.
    families
        By default a column of 0 and 1 is `Bernoulli`, and any other `Gaussian`.
    subjects, people
        A code for each row: of what folds keep together, and of the person, if that is someone else.
    gaps, upstream, sources
        See `Inputs` and `Sources`.
    lent
        For each outcome, what upstream models say of it.
    standardize
        False if numeric outcomes are in standard scores already.
    arms, contrasts
        The predictors that code a treatment, and those that are indicators of labels.
    """
    inputs = Inputs(*map(np.asarray, Inputs.of(np.asarray(x, float), np.asarray(context, float), gaps, upstream)))
    if len({len(part) for part in (*inputs, y)}) > 1 or not all(np.isfinite(part.sum()) for part in inputs):
        raise ValueError("x, context and y need the same rows, and x and context must be finite.")
    heads = plan_outcomes(y, families)
    subjects, sources = subject_numbers(subjects, len(y)), sources or Sources.plain(inputs)
    people = subjects if people is None else subject_numbers(people, len(y))
    if settings.recipe == "paper":
        restarts = published.plan_restarts(inputs, sources, subjects, people, settings)
        return Plan(settings, heads, standardize, subjects, restarts, contrasts)
    recipe = _ensemble(inputs, sources, subjects, people, settings, heads, lent or [priors.Lent()] * len(heads), arms)
    return Plan(settings, heads, standardize, subjects, recipe, contrasts, bool(subjects.max() + 1 < len(subjects)))


def _ensemble(
    inputs: Inputs,
    sources: Sources,
    subjects: np.ndarray,
    people: np.ndarray,
    settings: Settings,
    heads: Heads,
    lent: Sequence[priors.Lent],
    arms: Arms | None,
) -> Ensemble:
    rows, sparse = spread_sample(len(subjects)), bool(settings.alpha)
    sample = inputs if len(rows) == len(subjects) else inputs.rows(rows)
    basis = Basis.of(inputs.x, people, settings.components, sparse)
    if arms and not basis.whole:
        raise ValueError("Beside a treatment, predictors cannot be wide or reduced to components.")
    bent = basis.whole and not sparse and settings.encoder != "linear"
    features = Features.place(sample, sources, settings.encoder == "additive", people[rows], bent)
    terms = features.terms(sources)
    power = (
        sample.x.var(axis=0) if basis.whole else np.append((sample.x @ basis.axes.T).var(axis=0), np.ones(basis.slots))
    )
    lines = Lines.of(features, terms, sample, sources, basis)
    columns = priors.Columns.of(basis, terms, power, lines)
    treated = arms.columns if arms else np.zeros(0, int)
    each = (priors.stages(columns, head.family, own, treated) for head, own in zip(heads, lent, strict=True))
    stages, counts = zip(*each, strict=True)
    archetypes = None if settings.n_archetypes == "auto" else int(settings.n_archetypes)
    candidates = choose_candidates(
        terms, sources, sample.context, archetypes, settings.encoder, settings.restarts, sparse
    )
    curved = 1 * (terms.column >= 0)
    screen = Screen.of(inputs, sources, terms, heads) if candidates and basis.whole and archetypes is None else None
    assignment = arms and Assignment.of(arms, inputs, features, terms)
    start = priors.BY_COLUMN if any(each.untried for each in lent) else len(counts[0]) - 1
    rest = terms.group, curved, lines, levers(inputs.x, subjects), screen, assignment, start
    return Ensemble(features, basis, stages, counts, candidates, *rest)
