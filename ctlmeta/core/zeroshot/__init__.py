"""Zero-shot prediction for a group whose outcome was never measured, as `plan`, `fit` and `predict`.

Examples
--------
>>> import jax, numpy as np
>>> from ctlmeta.core import zeroshot
>>> pre, noise = np.random.default_rng(0).normal(size=(2, 240, 4))
>>> group = np.arange(240) % 4
>>> post = (pre + group[:, None] - 1.5 + noise) / 1.8
>>> y = np.where(group == 3, np.nan, post.sum(axis=1))
>>> model = zeroshot.fit(jax.random.key(0), zeroshot.plan(pre, post, group, y), pre, post, group, y)
>>> zeroshot.predict(model, pre, post, group).shape
(240,)
"""

from ctlmeta.core.zeroshot.fitting import fit
from ctlmeta.core.zeroshot.meta import Settings
from ctlmeta.core.zeroshot.model import Model, chances, predict
from ctlmeta.core.zeroshot.planning import Links, Plan, plan
from ctlmeta.core.zeroshot.post import People

__all__ = ["Links", "Model", "People", "Plan", "Settings", "chances", "fit", "plan", "predict"]
