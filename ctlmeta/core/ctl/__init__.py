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

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ctlmeta.core.ctl.features import Inputs, Sources
from ctlmeta.core.ctl.fitting import fit
from ctlmeta.core.ctl.model import Model, chances, coefficients, predict
from ctlmeta.core.ctl.phi import encode
from ctlmeta.core.ctl.planning import Plan, Settings, plan
from ctlmeta.core.ctl.published import Batch, loss, step, subtypes

if TYPE_CHECKING:
    from ctlmeta.core.ctl.layers import Encoder, Phi, init

__all__ = ["Batch", "Encoder", "Inputs", "Model", "Phi", "Plan", "Settings", "Sources"]
__all__ += ["chances", "coefficients", "encode", "fit", "init", "loss", "plan", "predict", "step", "subtypes"]


def __getattr__(name: str) -> Any:
    """Flax loads only for the names that need it."""
    if name not in ("Encoder", "Phi", "init"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.layers"), name)
