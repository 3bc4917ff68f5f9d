"""Which rows train and which are held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.folds import FOLDS, deal_with
from ctlmeta.core.zeroshot.meta import unmeasured_groups
from ctlmeta.data.columns.roles import find_column, loose
from ctlmeta.data.columns.values import Label, find_labels, label_codes
from ctlmeta.errors import InputError, listing, suggestion, warn
from ctlmeta.estimators.base import LEAST_ROWS
from ctlmeta.evaluation.splits.problem import Problem

_REPEATED_UP_TO = 1000  # rows; with more, one deal of the folds is steady enough
_MOST_SITES = 100


class Split(NamedTuple):
    name: str
    train: np.ndarray  # masks over the rows
    test: np.ndarray
    repeat: int = 0


@dataclass(frozen=True)
class Protocol:
    name: str  # groups, sites, folds or split
    description: str
    splits: tuple[Split, ...]
    column: str | None = None  # of the groups or sites that are held out whole
    units: np.ndarray | None = None  # each row's position in `labels`
    labels: tuple[Label, ...] = ()
    inflation: float = 1.0  # of a variance, because training sets overlap

    @property
    def repeats(self) -> int:
        return self.splits[-1].repeat + 1

    @property
    def unit(self) -> str:
        return self.name.removesuffix("s")


def choose_protocol(
    problem: Problem,
    rng: np.random.Generator,
    *,
    folds: int | None,
    repeats: int | None,
    split: str | float | None,
    site: str | None,
    never_hold_out: Any,
) -> Protocol:
    ways = {"folds": repeats if folds is None else folds, "split": split, "site": site, "test": problem.given_test}
    asked = [name for name, value in ways.items() if value is not None]
    kept = [] if never_hold_out is None else np.atleast_1d(np.array(never_hold_out, object)).tolist()
    if problem.method == "zeroshot":
        if asked:
            raise InputError(f"Zero-shot evaluation holds out each measured group, so it takes no {listing(asked)}.")
        return _groups(problem, kept)
    if len(asked) > 1:
        raise InputError(f"{listing(asked)} are different ways to hold rows out. Choose one.")
    if site is not None:
        return _sites(problem, site, kept)
    if kept:
        raise InputError("never_hold_out names groups or sites. Give `site` too, or leave it out.")
    if problem.given_test is not None:
        text = f"The {problem.given_test.sum():,} rows of a separate test table were held out."
        return _fixed(problem, problem.given_test, text)
    if isinstance(split, str):
        return _marked(problem, split)
    if split is not None:
        return _share(problem, rng, split)
    return in_folds(problem, rng, FOLDS if folds is None else folds, repeats)


def as_scored(problem: Problem, protocol: Protocol) -> Problem:
    """Rows that are held out whole may have been followed in their own way. Folds are all alike."""
    if protocol.name == "folds":
        return problem
    cohorts = protocol.splits[0].test.astype(int) if protocol.units is None else protocol.units
    splits = [(split.train, split.test) for split in protocol.splits]
    outcomes = tuple(outcome.apart(cohorts, splits) for outcome in problem.outcomes)
    for each in outcomes:
        if not any(each.learnable(train) and each.scored[test].any() for train, test in splits):
            raise InputError(
                f"No held-out rows were followed to a horizon of '{each.name}' along with the rows that were trained "
                "on. Give an earlier horizon."
            )
    return replace(problem, outcomes=outcomes)


def _groups(problem: Problem, kept: Sequence[Any]) -> Protocol:
    model, known = problem.model, problem.known
    column, labels, units = _units(problem, model.group, "group")
    reference = [] if model.reference_group is None else [model.reference_group]
    always = _codes([*kept, *reference], labels, column)
    measured = ~unmeasured_groups(units, known, len(labels))
    # A target can be tested in a group only while enough of its values stay behind in others.
    behind = known.sum(axis=0)[:, None] - known.T @ np.eye(len(labels))[units]
    testable = measured & (behind >= LEAST_ROWS)
    for outcome, where, possible in zip(problem.outcomes, measured, testable, strict=True):
        if not possible.any():
            raise InputError(
                f"'{outcome.name}' was measured in {listing(labels[code] for code in np.flatnonzero(where))} only, and "
                f"holding a group out must leave {LEAST_ROWS} values to learn from, so it cannot be evaluated. "
                "`ctlmeta train` still fits it, and checks the transfer by hiding post measures."
            )
    codes = [code for code in np.flatnonzero(testable.any(axis=0)) if code not in always]
    splits = tuple(Split(str(labels[code]), units != code, units == code) for code in codes)
    text = f"Each of {len(splits)} measured groups of '{column}' had its targets hidden in turn.{_kept(labels, always)}"
    return _checked(problem, Protocol("groups", text, splits, column, units, labels))


def _sites(problem: Problem, site: str, kept: Sequence[Any]) -> Protocol:
    column, labels, units = _units(problem, site, "site")
    if not 2 <= len(labels) <= _MOST_SITES:
        raise InputError(f"'{column}' has {len(labels):,} sites; holding out each needs from 2 to {_MOST_SITES}.")
    always = _codes(kept, labels, column)
    codes = [code for code in np.unique(units[problem.known.any(axis=1)]) if code not in always]
    splits = tuple(_apart(problem, str(labels[code]), units == code) for code in codes)
    text = f"Each of {len(splits)} sites of '{column}' was held out in turn.{_kept(labels, always)}"
    return _checked(problem, Protocol("sites", text, splits, column, units, labels))


def in_folds(problem: Problem, rng: np.random.Generator, folds: int, repeats: int | None) -> Protocol:
    people = problem.subjects.max() + 1
    if repeats is None:
        repeats = 2 if len(problem.table) <= _REPEATED_UP_TO else 1
    if not 2 <= folds <= people or repeats < 1:
        raise InputError(f"folds must be from 2 to the {people:,} subjects, and repeats 1 or more.")
    splits = []
    for repeat in range(repeats):
        fold = deal_with(rng, problem.subjects, _strata(problem), folds)
        splits += [Split(f"fold {n + 1}", fold != n, fold == n, repeat) for n in range(folds)]
    text = f"Rows were dealt into {folds} stratified folds" + (f", {repeats} times over" if repeats > 1 else "")
    text += ", each subject's rows together." if people < len(problem.table) else "."
    # Nadeau and Bengio's correction, as a multiple of the variance that independent rows would give.
    return _checked(problem, Protocol("folds", text, tuple(splits), inflation=1 / repeats + folds / (folds - 1)))


def _share(problem: Problem, rng: np.random.Generator, share: float) -> Protocol:
    if not 0 < share < 1:
        raise InputError(f"split is a column, or the share of rows to hold out, between 0 and 1; not {share}.")
    people = problem.subjects.max() + 1
    # With a fold for each subject, the deal is a ranking by stratum, from which evenly spaced places are taken.
    rank = deal_with(rng, problem.subjects, _strata(problem), people) + rng.random()
    test = np.floor((rank + 1) * share) > np.floor(rank * share)
    return _fixed(problem, test, f"A stratified random {share:.0%} of subjects was held out.")


def _marked(problem: Problem, split: str) -> Protocol:
    column = find_column(split, problem.table, "split")
    marks = problem.table[column].map(loose)
    if strays := sorted(set(marks) - {"train", "test"}):
        raise InputError(f"'{column}' must say train or test in every row, but it has {listing(strays)}.")
    return _fixed(problem, (marks == "test").to_numpy(), f"The rows marked test in '{column}' were held out.")


def _fixed(problem: Problem, test: np.ndarray, description: str) -> Protocol:
    return _checked(problem, Protocol("split", description, (_apart(problem, "test", test),)))


def _apart(problem: Problem, name: str, test: np.ndarray) -> Split:
    train = ~np.isin(problem.subjects, problem.subjects[test])
    if (~train & ~test).any():
        warn("Some subjects have rows on both sides of a split. Their training rows are left out.")
    return Split(name, train, test)


def _checked(problem: Problem, protocol: Protocol) -> Protocol:
    known = problem.known
    tested = np.zeros(len(problem.outcomes), bool)
    for split in protocol.splits:
        enough = np.array([outcome.learnable(split.train) for outcome in problem.outcomes])
        if not enough.any():
            few = (
                "too few events"
                if known[split.train].sum(axis=0).max() >= LEAST_ROWS
                else f"fewer than {LEAST_ROWS} rows"
            )
            raise InputError(f"Holding out '{split.name}' leaves {few} to learn from.")
        tested |= enough & known[split.test].any(axis=0)
    if not tested.all():
        name = problem.outcomes[tested.argmin()].name
        raise InputError(f"No row with a value of '{name}' can be held out. Check never_hold_out and the split.")
    return protocol


def _strata(problem: Problem) -> np.ndarray:
    """The target with the rarest class, or else the first. Rows without it are a stratum of their own."""
    values = min(problem.outcomes, key=lambda each: each.rarest).strata
    return np.nan_to_num(values, nan=np.nanmin(values) - 1)


def _units(problem: Problem, wanted: Any, role: str) -> tuple[str, tuple[Label, ...], np.ndarray]:
    column = str(find_column(wanted, problem.table, role))
    exact = column in problem.model.categorical_columns(problem.table, list(problem.y))
    labels = find_labels(problem.table[column], exact=exact, blank_only=True)
    units = label_codes(problem.table[column], labels)[0]
    if (units < 0).any():
        raise InputError(f"'{column}' is empty in data row {units.argmin() + 1}. Every row needs a {role}.")
    return column, labels, units


def _codes(names: Sequence[Any], labels: tuple[Label, ...], column: str) -> list[int]:
    codes = label_codes(pd.Series(names, dtype=object), labels)[0]
    if (codes < 0).any():
        name = names[int(codes.argmin())]
        raise InputError(f"'{column}' has no '{name}'; it has {listing(labels)}.{suggestion(name, labels)}")
    return sorted(set(codes.tolist()))


def _kept(labels: tuple[Label, ...], always: list[int]) -> str:
    return f" {listing(labels[code] for code in always)} always stayed in training." if always else ""
