"""A fitted model for the arms of another trial, none of which has the outcome. It is eager."""

from dataclasses import replace

import numpy as np

from ctlmeta.core.arrays import Array, record, stack, take
from ctlmeta.core.zeroshot.level import Evidence, Level, estimate_level
from ctlmeta.core.zeroshot.model import Info, Model
from ctlmeta.core.zeroshot.post import People, PostModel
from ctlmeta.core.zeroshot.surrogate import Outlook, Surrogate


@record
class Transferred(Model):
    """The base learner has no embedding for a new arm, so the surrogate answers alone."""

    def parts(self, people: People) -> tuple[Outlook, Array]:
        own = self.outlook(people)
        return own, 0 * own.mean


def transfer(model: Model, people: People, arms: int) -> Model:
    """The model whose groups are the `arms` of these people."""
    post = with_arms(model.post, people, arms)
    surrogates = tuple(_with_levels(each, model.post, post) for each in model.surrogates)
    info = Info(np.ones((len(surrogates), arms), bool))
    return replace(Transferred(**vars(model)), post=post, surrogates=surrogates, info=info, own_post=True)


def with_arms(post: PostModel, people: People, arms: int) -> PostModel:
    """Each arm's shift is its own mean of what the pre inputs leave of a measure."""
    slopes, member = post.weights[:, : -len(post.counts)], 1.0 * (people.group == np.arange(arms)[:, None])
    left = people.post - slopes[:, 0] - people.pre @ slopes[:, 1:].T
    counts, sums = member @ ~np.isnan(left), member @ np.nan_to_num(left)
    # In a measure that it never took, an arm departs from the trial's usual shift as its other measures suggest.
    earlier = (post.counts * post.shifts).sum(axis=0) / post.counts.sum(axis=0).clip(1e-9)
    usual = np.where(counts.any(axis=0), sums.sum(axis=0) / counts.sum(axis=0).clip(1), earlier)
    of_arms = PostModel(np.column_stack([usual, 0 * usual]), post.covariance, counts[:1])
    means = People(np.zeros(arms, int), np.zeros((arms, 0)), sums / np.where(counts > 0, counts, np.nan))
    shifts = of_arms.complete(means, np.zeros((0, len(usual))))[0]
    return replace(post, weights=np.hstack([slopes, shifts.T]), counts=counts)


def _with_levels(surrogate: Surrogate, old: PostModel, new: PostModel) -> Surrogate:
    arms, levels = slice(len(old.counts), None), []
    for output, loadings in enumerate(surrogate.weights[:, -len(old.covariance) :]):
        level = estimate_level(_extended(take(surrogate.evidence, output), loadings, old, new))
        mean, covariance, covariances = level.mean[arms], level.covariance[arms, arms], level.covariances[:, arms, arms]
        levels.append(Level(mean, covariance, level.chances, covariances))
    return surrogate._replace(level=stack(levels))


def _extended(evidence: Evidence, loadings: np.ndarray, old: PostModel, new: PostModel) -> Evidence:
    """With a row for each new arm, placed by its distance from the first of the old groups."""
    apart, unmeasured = new.shifts - old.shifts[0], np.zeros(len(new.counts))
    added = {
        "shift": evidence.shift[0] + apart @ loadings,
        "blind": (new.counts == 0) @ abs(loadings) / (abs(loadings).sum() + 1e-12),
        "residual": unmeasured,
        "precision": unmeasured,
    }
    return evidence._replace(**{name: np.concatenate([getattr(evidence, name), rows]) for name, rows in added.items()})
