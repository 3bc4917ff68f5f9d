"""A fitted zero-shot model: the surrogate, the meta-learner, and how they are combined."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, alike, namespace, record, static
from ctlmeta.core.backend import precise
from ctlmeta.core.families import Forecast, Heads
from ctlmeta.core.families.heads import Units, latent
from ctlmeta.core.zeroshot.meta import MetaModel
from ctlmeta.core.zeroshot.post import People, PostModel
from ctlmeta.core.zeroshot.surrogate import Outlook, Surrogate, completed
from ctlmeta.core.zeroshot.tasks import Chosen


class Info(NamedTuple):
    unmeasured: Array  # (outcomes, groups)
    tasks: Chosen | None = None
    blind: Array = None  # (groups,), those that have neither an outcome nor any post measure that it reads


@record
class Model:
    """Its parts work in standard units, and `predict` gives the outcomes' own."""

    heads: Heads = static()
    post: PostModel
    surrogates: tuple[Surrogate, ...]
    meta: MetaModel
    info: Info
    units: Units
    meta_share: float = static()  # of a prediction from pre inputs alone
    own_post: bool = static()  # whether a person's own post measures are used
    vector: bool = static(default=False)  # `y` had one axis, so results have no axis of outputs

    def outlook(self, people: People) -> Outlook:
        return outlook(self.heads, self.surrogates, self.post, people)

    def parts(self, people: People) -> tuple[Outlook, Array]:
        """The surrogate's outlook, and the step from its mean toward the meta-learner's.

        The fewer post measures a person has, the more of the step they take.
        """
        xp = namespace(self, people)
        blank = people._replace(post=xp.full_like(people.post, np.nan))
        own = self.outlook(people if self.own_post else blank)
        lacking = xp.where(xp.isnan(people.post).all(axis=1, keepdims=True) | (not self.own_post), 1.0, own.missing)
        if xp is np and not np.any(lacking * self.meta_share):
            return own, np.zeros_like(own.mean)
        without = self.outlook(blank) if self.own_post else own
        return own, lacking * self.meta_share * (self._valid(self.meta.apply(people.pre, people.group)) - without.mean)

    def forecast(self, people: People) -> Forecast:
        """Intervals are calibrated on the surrogate, so a step away from it adds to the variance."""
        own, step = self.parts(people)
        mean = self._valid(own.mean + step)
        return Forecast(mean, own.variance + self.as_scores(own.mean, mean) ** 2, own.blur, self.drift_inputs(people))

    def drift_inputs(self, people: People) -> Array:
        """The columns whose effect on a hazard may change over time: the pre inputs, then the post measures."""
        people = people if self.own_post else people._replace(post=np.nan * people.post)
        return completed(people, self.post)[:, 1:] if latent(self.heads).any() else None

    def as_scores(self, before: Array, after: Array) -> Array:
        """A step between means, on the scale of the scores."""
        pairs = zip(self.heads, self.surrogates, strict=True)
        steps = [
            head.family.link(each.aux, after[:, head.columns]) - head.family.link(each.aux, before[:, head.columns])
            for head, each in pairs
        ]
        return namespace(steps).hstack(steps)

    def _valid(self, means: Array) -> Array:
        return namespace(means).hstack([head.family.valid(means[:, head.columns]) for head in self.heads])


def outlook(heads: Heads, surrogates: tuple[Surrogate, ...], post: PostModel, people: People) -> Outlook:
    each = [own.outlook(head.family, people, post) for head, own in zip(heads, surrogates, strict=True)]
    return Outlook(*map(namespace(each).hstack, zip(*each, strict=True)))


@precise
def predict(model: Model, pre: Array, post: Array, group: Array) -> Array:
    """Expected values, probabilities or latent scores: (rows,) if `y` was a vector, and otherwise (rows, outputs).

    With `post=None` it predicts what each person would have in `group`, which may be one code for all.
    """
    model, forecast = _forecast(model, pre, post, group)
    found = model.units.center + model.units.scale * forecast.mean
    return found[:, 0] if model.vector else found


@precise
def chances(model: Model, pre: Array, post: Array, group: Array, at: Array = None, outcome: int = 0) -> Array:
    """Of a scale, each label's probability. Of a time, the risk by each of `at`, in periods."""
    (model, forecast), head = _forecast(model, pre, post, group), model.heads[outcome]
    return head.family.chances(model.surrogates[outcome].aux, forecast.of(head.columns), at)


def _forecast(model: Model, pre: Array, post: Array, group: Array) -> tuple[Model, Forecast]:
    post = np.full((len(pre), len(model.post.covariance)), np.nan) if post is None else post
    model, people = alike((model, People(group + np.zeros(len(pre), int), pre, post)))
    return model, model.forecast(people)
