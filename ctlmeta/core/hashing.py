"""Random numbers from a small integer hash, which gives the same on NumPy as under `jit`.

On a CPU every use of JAX's default generator becomes a loop of its own, which in a small model is most
of both the compilation and the run. This one is a few integer operations that fuse with their neighbours.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
lazy import jax
lazy import jax.numpy as jnp
lazy from jax.extend.random import define_prng_impl

from ctlmeta.core.arrays import Array, is_traced, namespace

_GOLDEN = np.uint32(0x9E3779B9)


def _mix(x: Array) -> Array:
    """The finaliser of MurmurHash3: each input bit flips about half of the output bits."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def _hash(key: Array, counts: Array, purpose: int) -> Array:
    return _mix(_mix(counts * _GOLDEN + key[0]) ^ (key[1] + np.uint32(purpose)))


def _counts(shape: tuple[int, ...]) -> Array:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


def _seed(number: Array) -> Array:
    return _mix(jnp.uint32(number) + _GOLDEN * (1 + _counts((2,))))


def _bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    low = _hash(key, _counts(shape), 0).astype(f"uint{width}")
    return low if width <= 32 else low | (_hash(key, _counts(shape), 1).astype(low.dtype) << 32)


@cache
def _generator() -> Any:
    return define_prng_impl(
        key_shape=(2,),
        seed=_seed,
        split=lambda key, shape: _hash(key, _counts((*shape, 2)), 2),
        random_bits=_bits,
        # XLA derives a key anew for every number drawn from it, so the hash is of the data, which is a constant.
        fold_in=lambda key, data: key * _GOLDEN + _seed(data),
        name="ctlmeta_hash",
    )


def quick_key(seed: Array) -> Array:
    return jax.random.key(seed, impl=_generator())


class Draws(NamedTuple):
    """A key whose draws need no compilation. Each method draws afresh only from another `part`."""

    key: Array  # (2,), unsigned

    @classmethod
    def of(cls, key: Array) -> Draws:
        """From a JAX key, or its two words."""
        words = jax.random.key_data(key) if key.dtype != np.uint32 else key
        return cls((words if is_traced(words) else np.asarray(words))[-2:]).part(0)

    def part(self, number: int) -> Draws:
        return Draws(self._bits((2,), 4 + number))

    def seeds(self, count: int) -> Array:
        return (self._bits((count,), 0) >> 1).astype(np.int32)

    def uniform(self, *shape: int) -> Array:
        return ((self._bits(shape, 1) >> 9).astype(np.int32) + 0.5) / 2**23

    def normal(self, *shape: int) -> Array:
        """By the Box–Muller transform."""
        xp, (size, turn) = namespace(self.key), self.uniform(2, *shape)
        return xp.sqrt(-2 * xp.log(size)) * xp.cos(2 * np.pi * turn)

    def permutation(self, count: int) -> Array:
        return namespace(self.key).argsort(self._bits((count,), 2), stable=True)

    def _bits(self, shape: tuple[int, ...], purpose: int) -> Array:
        counts = namespace(self.key).arange(math.prod(shape), dtype=np.uint32)
        # As arrays, the words wrap around without a warning from NumPy.
        return _hash(self.key[:, None], counts, purpose).reshape(shape)


def seed_key(seed: int) -> np.ndarray:
    """The words of `jax.random.key(seed)`, which itself would compile."""
    return np.array([0, seed], np.uint32)
