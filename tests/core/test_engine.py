import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats
from sklearn import metrics

from ctlmeta.core import losses, members, training
from ctlmeta.core.arrays import bucket
from ctlmeta.core.families import Bernoulli, Categorical, Gaussian, heads_of
from ctlmeta.core.families.heads import means, row_losses, start_aux
from ctlmeta.core.hashing import quick_key
from ctlmeta.core.linear import stacking

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_masked_losses_match_scikit_learn(convert):
    heads = heads_of([Gaussian(), Bernoulli(), Categorical(3)])
    scores, classes, weights = RNG.normal(size=(30, 5)), np.arange(30) % 3, RNG.integers(3, size=(30, 3))
    y = np.column_stack([RNG.normal(size=30), np.arange(30) % 2, np.eye(3)[classes]])
    aux = start_aux(heads, y, weights)
    found = losses.masked_mean(row_losses(heads, aux, convert(scores), y), convert(weights), axis=0)
    probabilities = means(heads, aux, scores)[:, 2:]
    expected = [
        metrics.mean_squared_error(y[:, 0], scores[:, 0], sample_weight=weights[:, 0]),
        metrics.log_loss(y[:, 1], 1 / (1 + np.exp(-scores[:, 1])), sample_weight=weights[:, 1]),
        metrics.log_loss(classes, probabilities, sample_weight=weights[:, 2]),
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_early_stopping_keeps_the_best_parameters_before_patience_ran_out():
    def stopped(patience):
        # The parameter climbs by 1 a step. Validation dips at 3, and deeper at 12.
        def validation(w):
            return jnp.minimum(abs(w - 3), abs(w - 12) - 1)

        return training.train(
            jnp.zeros(()), jnp.arange(20), lambda w, _: -w, optax.sgd(1.0), validation, patience
        ).params

    assert (stopped(4), stopped(10)) == (3, 12)


def test_divergence_is_a_status_for_each_member():
    def fit(rate):
        return training.train(jnp.ones(()), jnp.arange(200), lambda w, _: w**2, optax.sgd(rate)).diverged

    assert jax.vmap(fit)(jnp.array([0.1, 50.0])).tolist() == [False, True]


def test_members_give_the_same_in_chunks_and_compile_once():
    traces = []

    def power(member, shared, exponent):
        traces.append(exponent)
        return {"value": (member[:, None] * shared) ** exponent}

    for shared in (np.arange(3.0), np.arange(3.0) + 1):
        found = members.run(power, np.arange(7.0), shared, 2, members.Work(memory=2e8))
        np.testing.assert_allclose(found["value"], np.outer(np.arange(7), shared) ** 2)
    assert traces == [2]


def test_buckets_are_few_and_waste_little():
    sizes = np.arange(64, 5000)
    padded = np.array([bucket(size) for size in sizes])
    assert (padded >= sizes).all()
    assert (padded <= 1.25 * sizes).all()
    assert len(set(padded)) < 30


def test_stacking_finds_planted_weights_and_respects_a_bar():
    scores = RNG.normal(size=(3, 2000, 1))
    y = 0.7 * scores[0] + 0.3 * scores[2] + 0.3 * RNG.normal(size=(2000, 1))
    priors = np.array([[1.0, 1.0, 1.0], [1.0, 1.0, 0.0]])
    held_out = stacking.HeldOut(scores, y, np.ones(2000), Gaussian().start(y, np.ones(2000)))
    found = stacking.fit(priors, held_out, Gaussian())
    np.testing.assert_allclose(found.weights[0], [0.7, 0, 0.3], atol=0.03)
    assert found.weights[1, 2] == 0


def test_the_core_imports_nothing_heavy_and_changes_no_setting():
    code = """
import importlib, pkgutil, sys, jax
before = dict(jax.config.values)
import ctlmeta.core
for module in pkgutil.iter_modules(ctlmeta.core.__path__):
    getattr(ctlmeta.core, module.name)
for module in pkgutil.walk_packages(ctlmeta.core.__path__, "ctlmeta.core."):
    importlib.import_module(module.name)
assert not {"pandas", "sklearn", "typer"} & set(sys.modules)
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_quick_keys_give_uniform_and_independent_streams():
    @jax.jit
    def draws(seed):
        keys = jax.random.split(quick_key(seed), 4)
        return jax.vmap(lambda key: jax.random.uniform(jax.random.fold_in(key, 1), (20_000,)))(keys)

    streams = np.vstack([draws(0), draws(1)])
    assert min(stats.kstest(stream, "uniform").pvalue for stream in streams) > 0.001
    correlations = np.corrcoef(np.vstack([streams[:, 1:], streams[:, :-1]]))
    assert abs(correlations - np.eye(16)).max() < 0.03
