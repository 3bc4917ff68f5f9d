"""Contextualized transfer learning: the whole fit as `plan`, `fit` and `predict`, and φ for models of your own.

Examples
--------
>>> import jax, numpy as np
>>> from ctlmeta.core import ctl
>>> x, context = np.random.default_rng(0).normal(size=(2, 400, 6))
>>> y = x[:, 0] * np.tanh(context[:, 0])
>>> model = ctl.fit(jax.random.key(0), ctl.plan(x, context, y), x, context, y)
>>> ctl.predict(model, x, context).shape, ctl.coefficients(model, context).shape
((400,), (400, 7))
"""

from ctlmeta.core.ctl.features import Inputs, Sources
from ctlmeta.core.ctl.fitting import fit
from ctlmeta.core.ctl.model import Model, chances, coefficients, predict
from ctlmeta.core.ctl.phi import encode
from ctlmeta.core.ctl.planning import Plan, Settings, plan
from ctlmeta.core.ctl.published import Batch, loss, step, subtypes
lazy from ctlmeta.core.ctl.layers import Encoder, Phi, init

__all__ = ["Batch", "Encoder", "Inputs", "Model", "Phi", "Plan", "Settings", "Sources"]
__all__ += ["chances", "coefficients", "encode", "fit", "init", "loss", "plan", "predict", "step", "subtypes"]
