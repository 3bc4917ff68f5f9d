"""Reptile on your own Flax model: learn a start from which ten points are enough to fit a new sine wave."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from ctlmeta.core import reptile

model = nn.Sequential([nn.Dense(48), nn.tanh, nn.Dense(48), nn.tanh, nn.Dense(1)])
optimizer = optax.sgd(0.02)


def wave(key, points):
    shape_key, x_key = jax.random.split(key)
    amplitude, phase = jax.random.uniform(shape_key, (2,)) * jnp.array([4.9, 2 * jnp.pi])
    x = jax.random.uniform(x_key, (points, 1), minval=-5, maxval=5)
    return x, (0.1 + amplitude) * jnp.sin(x + phase)


def loss(params, batch, key):
    return jnp.mean((model.apply(params, batch[0]) - batch[1]) ** 2)


def meta_train(inner_steps):
    """With one inner step, Reptile is joint training on all the waves."""
    start = model.init(jax.random.key(0), jnp.zeros((1, 1)))

    def sample(key):
        return jax.vmap(lambda each: wave(each, 20))(jax.random.split(key, 2))

    settings = {"iterations": 8000, "epsilon": 0.5, "inner_steps": inner_steps}
    return reptile.run(jax.random.key(1), start, sample, loss, optimizer, **settings)[0].params


def few_shot_error(params, key):
    x, y = wave(key, 110)
    adapted = reptile.adapt(key, params, (x[:10], y[:10]), loss, optimizer, steps=32)
    return loss(adapted, (x[10:], y[10:]), key)


score = jax.jit(
    lambda params: jax.vmap(few_shot_error, (None, 0))(params, jax.random.split(jax.random.key(2), 200)).mean()
)
errors = {
    name: float(score(jax.jit(meta_train, static_argnums=0)(steps)))
    for name, steps in (("joint training", 1), ("Reptile", 8))
}
print("Squared error on new waves after ten points:", errors)
