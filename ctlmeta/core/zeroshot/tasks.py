"""The post measures and their change scores, as tasks to learn from."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, namespace, record, static
from ctlmeta.core.zeroshot.post import People


class Chosen(NamedTuple):
    """Each is (outputs, tasks)."""

    used: Array
    correlation: Array  # with the target, where it is known


@record
class Tasks:
    """Post measures, then change scores."""

    paired: Array  # (changes,), the post measure of each
    earlier: Array  # (changes,), and its baseline among the pre inputs
    ratio: Array  # (changes,), the baseline's unit in the measure's
    center: Array
    spread: Array
    middle: Array  # (tasks,), between the two values of a yes-or-no task, and NaN for any other
    allowed: Array  # (outputs, tasks)
    ranked: int | None = static(default=None)  # how many of the most correlated to keep

    @classmethod
    def place(cls, people: People, earlier: np.ndarray, ratio: np.ndarray, usable: np.ndarray, outputs: int) -> Tasks:
        paired = np.flatnonzero(earlier >= 0)
        allowed = np.tile(np.append(usable, usable[paired]), (outputs, 1))
        raw = cls(paired, earlier[paired], ratio[paired], 0.0, 1.0, None, allowed)
        change = raw.values(people)[:, len(earlier) :]
        tasks = replace(raw, center=np.nanmean(change, axis=0), spread=np.nanstd(change, axis=0).clip(1e-6))
        values = tasks.values(people)
        low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
        two = ~((values > low) & (values < high)).any(axis=0) & (low < high)
        return replace(tasks, middle=np.where(two, (low + high) / 2, np.nan))

    def values(self, people: People) -> Array:
        """(rows, tasks), standard scores with NaN."""
        change = people.post[:, self.paired] - people.pre[:, self.earlier] * self.ratio
        return namespace(self, people).concatenate([people.post, (change - self.center) / self.spread], axis=1)

    def best(self, merit: Array, count: int) -> Array:
        """For each output, the allowed tasks of highest merit."""
        xp = namespace(self, merit)
        return xp.argsort(xp.argsort(xp.where(self.allowed, -merit, np.inf), axis=1, stable=True), axis=1) < count

    def choose(self, values: Array, y: Array, weights: Array) -> Chosen:
        correlation = correlations(y, weights, values)
        return Chosen(self.allowed if self.ranked is None else self.best(abs(correlation), self.ranked), correlation)

    def post_in_use(self, used: Array) -> Array:
        """From tasks (..., tasks) to the post measures behind them, (..., post)."""
        count = used.shape[-1] - len(self.paired)
        changes = 1.0 * used[..., count:] @ (1.0 * (self.paired[:, None] == np.arange(count)))
        return used[..., :count] | (changes > 0)


def correlations(first: Array, weights: Array, second: Array) -> Array:
    """Pearson's r of each pair of columns; zero where it is undefined. `weights` are like `first`; `second` has NaN."""
    xp = namespace(first, weights, second)
    a, b, has_a, has_b = xp.where(weights > 0, first, 0.0).T, xp.nan_to_num(second), weights.T, 1.0 * ~xp.isnan(second)
    count, sum_a, sum_b = (has_a @ has_b).clip(1e-9), has_a * a @ has_b, has_a @ b
    spread = (has_a * a**2 @ has_b - sum_a**2 / count) * (has_a @ b**2 - sum_b**2 / count)
    return (has_a * a @ b - sum_a * sum_b / count) / xp.sqrt(xp.where(spread > 1e-9, spread, np.inf))
