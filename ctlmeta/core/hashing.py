"""Random keys from a small integer hash, for dropout and sampling inside compiled loops.

On a CPU every use of JAX's default generator becomes a loop of its own, which in a small model is most
of both the compilation and the run. This one is a few integer operations that fuse with their neighbours.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl

from ctlmeta.core.arrays import Array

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


_GENERATOR = define_prng_impl(
    key_shape=(2,),
    seed=_seed,
    split=lambda key, shape: _hash(key, _counts((*shape, 2)), 2),
    random_bits=_bits,
    # XLA derives a key anew for every number drawn from it, so the hash is of the data, which is a constant.
    fold_in=lambda key, data: key * _GOLDEN + _seed(data),
    name="ctlmeta_hash",
)


def quick_key(seed: Array) -> Array:
    return jax.random.key(seed, impl=_GENERATOR)
