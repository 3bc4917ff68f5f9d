"""From a user's names and options to the plan of a zero-shot fit."""

from dataclasses import fields, replace

import numpy as np

from ctlmeta.core import zeroshot
from ctlmeta.core.anonymity import landmarks, shared_rows
from ctlmeta.core.families.heads import Units, outcome_rows, owners, responses
from ctlmeta.core.zeroshot import Links, People, Plan, Settings
from ctlmeta.core.zeroshot.architecture import Architecture
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.targets.target import Target
from ctlmeta.data.trials.measures import Measures
from ctlmeta.data.trials.tasks import ranked_tasks, usable_measures
from ctlmeta.options import ZeroShotOptions


def plan_of(
    options: ZeroShotOptions,
    measures: Measures,
    people: People,
    targets: tuple[Target, ...],
    y: np.ndarray,
    persons: Persons,
) -> Plan:
    """Its tasks are not yet ranked."""
    earlier = measures.earlier(measures.post.names)
    ratio = np.append(measures.pre.scaling.scale, 1.0)[earlier] / measures.post.scaling.scale
    plan = zeroshot.plan(
        people.pre,
        people.post,
        people.group,
        y,
        families=[target.family for target in targets],
        settings=_settings(options),
        subjects=persons.subjects,
        links=Links(earlier, measures.earlier([target.name for target in targets]), ratio),
        usable=usable_measures(options, measures, people),
        standardize=False,
    )
    # A change from baseline is no later reading of anything.
    repeats = [each * (options.outcome == "level") for each in plan.repeats]
    return replace(plan, repeats=repeats, learner_units=_learner_units(plan, options, measures, people, persons))


def with_ranking(plan: Plan, options: ZeroShotOptions, people: People, y: np.ndarray) -> Plan:
    filled, weights, _ = outcome_rows(plan.heads, y, None)
    known = np.where(weights[:, owners(plan.heads)] > 0, responses(plan.heads, filled, weights), np.nan)
    return replace(plan, tasks=ranked_tasks(options, plan.tasks, people, known))


def _learner_units(plan: Plan, options: ZeroShotOptions, measures: Measures, people: People, persons: Persons) -> Units:
    if options.scaling == "none":
        return Units(measures.pre.scaling.center, measures.pre.scaling.scale)
    if options.scaling == "normalize":
        least, most = landmarks(np.sort(people.pre, axis=0), np.array([0, 1]), shared_rows(persons.people))
        return Units(-least / (most - least).clip(1), 1 / (most - least).clip(1))
    return plan.learner_units


def _settings(options: ZeroShotOptions) -> Settings:
    given = np.ravel(options.width).tolist()
    widths = () if options.learner == "ctl" else tuple(given * options.depth if len(given) == 1 else given)
    architecture = Architecture(options.learner, widths, options.embedding_size, options.activation, options.dropout)
    named = {each.name: getattr(options, each.name) for each in fields(Settings) if each.name != "architecture"}
    return Settings(architecture=architecture, **named)
