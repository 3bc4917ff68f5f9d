"""A treatment's average effect: from the outcomes where the rows have them, and otherwise from the model alone."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.adjusting import Mean, Responses, Study, arm_mean, as_means, cell_scores
from ctlmeta.core.effects import Means
from ctlmeta.errors import listing, warn
from ctlmeta.estimators.ctl.benefits import Scored
from ctlmeta.estimators.effects import MODEL, OUTCOMES, Cells, Pair, claim, no_effect

_UNLESS = ", if the arms were randomised or the inputs hold every confounder"


class Evidence(NamedTuple):
    """What some rows say of one target."""

    under: list[Scored]  # each arm
    responses: Responses | None  # None where no row has both an arm and the outcome
    y: np.ndarray | None  # the family's

    @classmethod
    def of(cls, under: list[Scored], arm: np.ndarray, outcomes: pd.DataFrame | None, optimism: float) -> Evidence:
        target, table = under[0].target, under[0].table
        y = None if outcomes is None else target.encode(outcomes, table)
        if outcomes is None or y is None or not ((arm >= 0) & ~np.isnan(y[:, 0])).any():
            return cls(under, None, None)
        predicted = np.stack([each.expected() for each in under])
        residuals, mass = np.full(predicted.shape[1:], np.nan), np.ones(len(arm))
        for code in np.unique(arm[arm >= 0]):
            own = under[code].rows(rows := arm == code)
            residuals[rows], mass[rows] = target.residuals(own.predicted(), outcomes[rows])
        return cls(under, Responses(predicted, residuals, mass, optimism), y)


def effect_rows(
    evidence: Evidence,
    study: Study,
    cells: Cells,
    arms: list[int],
    control: int,
    fitted: int,
    level: float,
    column: str,
) -> Iterator[dict[str, Any]]:
    """`fitted` counts the model's training rows, and `column` is the treatment's."""
    target, measured = evidence.under[0].target, evidence.responses is not None
    each = (
        _measured(evidence, study, cells, arms, control)
        if measured
        else _modelled(evidence, study, cells, arms, control, fitted)
    )
    for pair, names, means, scores in each:
        for row in cells.rows(target, names, pair, means, level, scores):
            row = {name: value for name, value in row.items() if not name.endswith("_if_valid")}
            # The model's subgroups are shrunk toward each other, which is no test.
            row |= {"interaction_p": np.nan} if "by" in row and not measured else {}
            shown = not row["lower"] <= no_effect(row["measure"]) <= row["upper"]
            said = claim(row, target, shown, column) + _UNLESS * shown + "."
            yield row | {"basis": OUTCOMES if measured else MODEL, "conclusion": said}


Compared = tuple[Pair, list[str], Means, Means | None]


def _measured(evidence: Evidence, study: Study, cells: Cells, arms: list[int], control: int) -> Iterator[Compared]:
    (under, responses, y), target = evidence, evidence.under[0].target
    assert responses is not None
    assert y is not None
    known = (study.arm >= 0) & ~np.isnan(y[:, 0])
    pairs = [
        each
        for each in cells._replace(codes=cells.codes[known]).pairs(control, study.subjects[known])
        if each.arm in arms
    ]
    if target.family.latent and pairs:
        levels, root = cell_scores(study, cells.codes, under[control].scores[:, 0], y, target.family)
    for pair in pairs:
        rows = known & np.isin(study.arm, [pair.arm, control])
        followed, names = ~np.isnan(responses.residuals[rows]).any(axis=0), np.array(target.event_names)
        if not followed.all():
            warn(
                f"{listing(names[~followed])} is not compared: "
                f"'{cells.arms[pair.arm]}' or its control was not followed so long."
            )
        own = responses._replace(
            predicted=responses.predicted[..., followed], residuals=responses.residuals[:, followed]
        )
        found = [
            arm_mean(study, own, arm, cells.subgroups.codes == subgroup) for subgroup, arm in _cells(pair, control)
        ]
        scores = _of_scores(levels[pair.cells], root[:, pair.cells.ravel()], pair) if target.family.latent else None
        yield pair, names[followed].tolist(), as_means(found, study.subjects, pair.people), scores


def _modelled(
    evidence: Evidence, study: Study, cells: Cells, arms: list[int], control: int, fitted: int
) -> Iterator[Compared]:
    target, codes = evidence.under[0].target, cells.subgroups.codes
    present = np.unique(codes[codes < len(cells.subgroups.labels)])
    for arm in arms:
        people = np.full((len(present), 2), fitted // len(evidence.under))
        pair = Pair(arm, present, present[:, None] * len(cells.arms) + [arm, control], people)
        found = [_model_mean(evidence.under[own], codes == subgroup) for subgroup, own in _cells(pair, control)]
        means, roots, levels, level_roots = zip(*found, strict=True)
        scores = _of_scores(np.array(levels), np.hstack(level_roots), pair) if target.family.latent else None
        yield pair, target.event_names, as_means(list(means), study.subjects, people, np.hstack(roots)), scores


def _model_mean(scored: Scored, among: np.ndarray) -> tuple[Mean, np.ndarray, np.ndarray, np.ndarray]:
    """The mean of what is expected, with a root (rank, events) of the model's errors in it; then the same of scores."""
    expected, root, level_root = scored.expected(), np.zeros(()), np.zeros(())
    for own in scored.rows(among).blocks():
        errors = own.errors()
        gains = own.gains((errors**2).sum(axis=2))
        baseline = (gains.sum(axis=1) * own.own_error() ** 0.5).sum(axis=0)
        root = root + np.vstack([np.einsum("nwk,nwe->wke", errors, gains).reshape(-1, len(baseline)), baseline])
        level_root = level_root + errors.sum(axis=0).T
    value, count = expected[among].mean(axis=0), among.sum()
    mean = Mean(value, among[:, None] * (expected - value) / count)
    return mean, np.divide(root, count), scored.scores[among].mean(axis=0), np.divide(level_root, count)


def _cells(pair: Pair, control: int) -> list[tuple[int, int]]:
    return [(subgroup, arm) for subgroup in pair.subgroups for arm in (pair.arm, control)]


def _of_scores(levels: np.ndarray, root: np.ndarray, pair: Pair) -> Means:
    return Means(levels.reshape(-1, 2, 1), np.ones(1), (root.T @ root)[None], pair.people)
