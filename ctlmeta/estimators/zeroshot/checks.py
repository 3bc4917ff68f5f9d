"""Evidence of whether to believe predictions for an unmeasured group."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import special

from ctlmeta.core.zeroshot.rehearsal import rehearse
from ctlmeta.core.zeroshot.surrogate import Training
from ctlmeta.data.columns.values import Label
from ctlmeta.data.trials.measures import Measures
from ctlmeta.errors import listing

_MOST_HIDDEN = 12
_LEVEL = 0.9
_CAREFUL = "Be careful:"
_UNLIKE = 0.5  # standard deviations between group means, from which an input is named


@dataclass(frozen=True)
class HiddenMeasure:
    """A group's mean of a post measure, in its own units, as predicted while it was hidden."""

    measure: str
    actual: float
    predicted: float
    lower: float
    upper: float
    others: float  # the mean in the other groups
    error: float  # in standard deviations of the measure
    naive_error: float  # of taking the other groups' mean


@dataclass(frozen=True)
class GroupCheck:
    group: Label
    hidden: tuple[HiddenMeasure, ...]
    outside: float  # share of people with pre inputs beyond 95% of the measured groups'
    unlike: tuple[str, ...]  # pre inputs on which the group differs clearly

    @property
    def inside(self) -> int:
        return sum(each.lower <= each.actual <= each.upper for each in self.hidden)

    def doubts(self) -> list[str]:
        """The sentences of the checks that failed."""
        return [line for line in self.sentences() if _CAREFUL in line]

    def sentences(self) -> list[str]:
        name, lines = f"'{self.group}'", []
        if self.hidden:
            error, naive = np.mean([[abs(each.error), abs(each.naive_error)] for each in self.hidden], axis=0)
            passed = self.inside >= 0.75 * len(self.hidden)
            verdict = "Nothing there speaks against" if passed else f"{_CAREFUL} that casts doubt on"
            lines.append(
                f"With each of {len(self.hidden)} post measures hidden in {name}, its group mean was predicted to "
                f"within {error:.2f} SD on average (the other groups' mean: {naive:.2f}), and {self.inside} fell "
                f"inside their {_LEVEL:.0%} intervals. {verdict} the transfer to this group. No check can reveal "
                "an effect on the target that leaves every post measure unmoved."
            )
        beyond = f"{self.outside:.0%} of its people have unusual inputs, against 5% in the measured groups"
        if self.outside <= 0.2 and not self.unlike:
            return [*lines, f"Before treatment {name} resembles the measured groups: {beyond}."]
        differs = f", and it differs in {listing(self.unlike)}" if self.unlike else ""
        return [*lines, f"{_CAREFUL} before treatment {name} is unlike the measured groups: {beyond}{differs}."]


def check_groups(
    training: Training, measures: Measures, unmeasured: np.ndarray, relevance: np.ndarray
) -> tuple[GroupCheck, ...]:
    """`unmeasured` is (targets, groups). The post measures of highest `relevance` are the ones hidden."""
    order = [index for index in np.argsort(-relevance, kind="stable") if relevance[index] > 0][:_MOST_HIDDEN]
    checks = []
    for code in np.flatnonzero(unmeasured.any(axis=0)):
        measured = (~unmeasured[unmeasured[:, code]]).any(axis=0)[training.people.group]
        hidden = _hide_each(training, measures, int(code), order, relevance > 0)
        checks.append(GroupCheck(measures.groups[code], hidden, *_overlap(training, measures, int(code), measured)))
    return tuple(checks)


def _hide_each(
    training: Training, measures: Measures, code: int, order: list[int], in_use: np.ndarray
) -> tuple[HiddenMeasure, ...]:
    post, results = measures.post, []
    readable = in_use & (post.owners != post.owners[order, None])
    baselines = measures.earlier(post.names)
    for index, actual, predicted, error, others in rehearse(training, code, order, readable, baselines):
        reach = special.ndtri((1 + _LEVEL) / 2) * error
        scores = np.array([actual, predicted, predicted - reach, predicted + reach, others])
        own_units = post.scaling.center[index] + post.scaling.scale[index] * scores
        numbers = map(float, [*own_units, predicted - actual, others - actual])
        results.append(HiddenMeasure(post.names[index], *numbers))
    return tuple(results)


def _overlap(training: Training, measures: Measures, code: int, measured: np.ndarray) -> tuple[float, tuple[str, ...]]:
    pre = training.people.pre
    reference, group = pre[measured], pre[training.people.group == code]
    centre, spread = reference.mean(axis=0), reference.std(axis=0).clip(0.3)
    near, far = ((((rows - centre) / spread) ** 2).sum(axis=1) for rows in (reference, group))
    gap = abs(group.mean(axis=0) - centre) / spread
    clear = gap > max(_UNLIKE, 3 * np.sqrt(1 / len(group) + 1 / len(reference)))
    unlike = tuple(measures.pre.names[index] for index in np.argsort(-gap) if clear[index])
    return float(np.mean(far > np.quantile(near, 0.95) + 1e-9)), unlike
