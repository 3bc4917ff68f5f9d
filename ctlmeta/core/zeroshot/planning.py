"""The structure of a zero-shot fit: everything that is chosen before any outcome is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, record, static
from ctlmeta.core.families import Family, Heads
from ctlmeta.core.families.heads import Units, outcome_rows, plan_outcomes
from ctlmeta.core.folds import subject_numbers
from ctlmeta.core.linear import ridge
from ctlmeta.core.zeroshot.meta import Settings, episode_room
from ctlmeta.core.zeroshot.post import People, post_stages
from ctlmeta.core.zeroshot.surrogate import pre_blocks, repeats_of
from ctlmeta.core.zeroshot.tasks import Tasks


class Links(NamedTuple):
    """Which pre input is the baseline of what, or −1."""

    post: np.ndarray
    outcomes: np.ndarray
    ratio: np.ndarray  # for each post measure, the size of its baseline's standard score in its own


@record
class Plan:
    """A pytree: its structure is static and its arrays are leaves, so like tables can share a compilation."""

    settings: Settings = static()
    heads: Heads = static()
    groups: int = static()
    room: int = static()  # the most groups in one part of an episode
    standardize: bool = static()
    subjects: Array  # (rows,); None if each row is one
    tasks: Tasks
    post_stages: list[ridge.Prior]
    blocks: list[Array]  # for each outcome, the block of each pre input
    repeats: list[Array]  # and the post measures that are earlier readings of it
    learner_units: Units  # from the pre inputs to the base learner's


def plan(
    pre: Array,
    post: Array,
    group: Array,
    y: Array,
    *,
    families: Sequence[Family] | None = None,
    settings: Settings = Settings(),  # noqa: B008
    subjects: Array = None,
    links: Links | None = None,
    usable: Array = None,
    standardize: bool = True,
) -> Plan:
    """Choose the structure of a fit to rows like these. It is eager, and fits no outcome.

    Parameters
    ----------
    pre, post
        Standard scores, (rows, columns). Only `post` may have NaN.
    group
        Codes from zero.
    y, families, subjects, standardize
        As for `ctl.plan`. `y` is NaN where it was not measured.
    links, usable
        Baselines, and which post measures may serve as tasks.
    """
    people = People(np.asarray(group), np.asarray(pre, float), np.asarray(post, float))
    if len({len(part) for part in (*people, y)}) > 1 or not np.isfinite(people.pre).all():
        raise ValueError("pre, post, group and y need the same rows, and pre must be finite.")
    if people.group.dtype.kind not in "iu" or people.group.min() < 0:
        raise ValueError("group must be whole numbers from zero.")
    heads, groups = plan_outcomes(y, families), int(people.group.max()) + 1
    (rows, inputs), measures = people.pre.shape, people.post.shape[1]
    links = links or Links(np.full(measures, -1), np.full(len(heads), -1), np.ones(measures))
    usable, subjects = np.ones(measures, bool) if usable is None else usable, subject_numbers(subjects, rows)
    earlier = links.post if settings.change_scores else np.full(measures, -1)
    known = outcome_rows(heads, np.asarray(y, float), None)[1] > 0
    return Plan(
        settings,
        heads,
        groups,
        episode_room(people.group, known, groups),
        standardize,
        subjects if subjects.max() + 1 < rows else None,
        Tasks.place(people, earlier, links.ratio, usable, heads[-1].columns.stop),
        [post_stages(inputs, groups, baseline) for baseline in links.post],
        [pre_blocks(inputs, baseline, links.post) for baseline in links.outcomes],
        [repeats_of(baseline, links.post) for baseline in links.outcomes],
        Units(np.zeros(inputs), np.ones(inputs)),
    )
