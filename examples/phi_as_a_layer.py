"""The context encoder φ inside a larger Flax model, trained end to end with a learned feature extractor."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from ctlmeta.core import ctl, training


class Model(nn.Module):
    @nn.compact
    def __call__(self, signal, context):
        features = nn.Dense(3)(signal)
        theta = ctl.Phi(ctl.Encoder(n_archetypes=2), shape=(3,))([context])
        return (theta * features).sum(axis=1)


# The outcome follows the mean of a signal, with a sign that the context sets.
rng = np.random.default_rng(0)
signal, context = rng.normal(size=(1000, 16)), rng.normal(size=(1000, 4))
y = 4 * signal.mean(axis=1) * np.tanh(3 * context[:, 0]) + 0.1 * rng.normal(size=1000)
model = Model()


def loss(params, rows):
    return jnp.mean((model.apply(params, signal[rows], context[rows]) - y[rows]) ** 2)


@jax.jit
def fit(key):
    start = model.init(key, signal[:1], context[:1])
    params = training.train(
        start, jnp.arange(400), lambda params, step: loss(params, slice(800)), optax.adam(0.02)
    ).params
    return loss(params, slice(800, None))


explained = 1 - float(fit(jax.random.key(0))) / y.var()
print(f"Held-out R²: {explained:.2f}")
