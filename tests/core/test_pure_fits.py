"""Whole fits as pure functions. All tests of a method share one table, and so its compilations."""

from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
import pytest

from ctlmeta.core import ctl, zeroshot
from ctlmeta.core.families import Clock, Hazard, Ordinal

ROWS = 320
KEYS = jax.random.split(jax.random.key(0), 2)
WEIGHTS = np.random.default_rng(1).choice([0.0, 1.0, 2.0], size=(2, ROWS), p=[0.1, 0.7, 0.2])
ROUNDING = 0.005  # of the outcome's spread: single precision, carried through the steps of training


class Problem(NamedTuple):
    method: ModuleType
    plan: Any
    inputs: tuple
    y: np.ndarray  # (2, rows), two draws about the truth
    truth: np.ndarray

    def fit(self, key, y, weights):
        return self.method.fit(key, self.plan, *self.inputs, y, weights)

    def predict(self, model):
        return self.method.predict(model, *self.inputs)


def planted_slopes(context):
    return np.array([0.0, 2.0, 0.0]) + np.outer(np.tanh(context[:, 0]), [2.0, 0.0, 0.0])


def contextual(recipe):
    rng = np.random.default_rng(0)
    x, context = rng.normal(size=(2, ROWS, 3))
    truth = 3 + (planted_slopes(context) * x).sum(axis=1)
    y = truth + 0.5 * rng.normal(size=(2, ROWS))
    # About one published start in five ends with constant slopes.
    settings = ctl.Settings(recipe, restarts=3 if recipe == "paper" else 1)
    return Problem(ctl, ctl.plan(x, context, y[0], settings=settings), (x, context), y, truth)


def unmeasured():
    rng, group = np.random.default_rng(0), np.arange(ROWS) % 4
    pre, noise = rng.normal(size=(2, ROWS, 3))
    post = (pre + group[:, None] - 1.5 + noise) / 1.8
    truth = 10 + post.sum(axis=1)
    y = np.where(group == 3, np.nan, truth + 0.5 * rng.normal(size=(2, ROWS)))
    post[:12, 0] = np.nan
    return Problem(zeroshot, zeroshot.plan(pre, post, group, y[0]), (pre, post, group), y, truth)


PROBLEMS = {"default": lambda: contextual("default"), "paper": lambda: contextual("paper"), "zero-shot": unmeasured}
each_method = pytest.mark.parametrize("name", PROBLEMS)


@cache
def fitted(name):
    problem = PROBLEMS[name]()
    return problem, problem.fit(KEYS[0], problem.y[0], WEIGHTS[0])


def assert_alike(problem, found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=ROUNDING * problem.truth.std(), equal_nan=False)


@each_method
@pytest.mark.slow
def test_a_fit_under_jit_equals_the_eager_one_and_ignores_rows_without_weight(name):
    problem, model = fitted(name)

    @jax.jit
    def run(key, plan, inputs, y, weights):
        model = problem.method.fit(key, plan, *inputs, y, weights)
        return model, problem.method.predict(model, *inputs)

    compiled, found = run(KEYS[0], problem.plan, problem.inputs, problem.y[0], WEIGHTS[0])
    assert_alike(problem, found, problem.predict(model))
    assert_alike(problem, problem.predict(compiled), found)
    assert jax.tree.structure(compiled) == jax.tree.structure(model)
    for wild in (1e30, np.nan):
        y = np.where(WEIGHTS[0] > 0, problem.y[0], wild)
        np.testing.assert_array_equal(run(KEYS[0], problem.plan, problem.inputs, y, WEIGHTS[0])[1], found)


@pytest.mark.parametrize(
    "name", ["default", *(pytest.param(own, marks=pytest.mark.slow) for own in list(PROBLEMS)[1:])]
)
def test_vmap_over_keys_outcomes_and_weights_equals_a_loop(name):
    problem, _ = fitted(name)

    def run(key, y, weights):
        return problem.predict(problem.fit(key, y, weights))

    expected = np.stack([run(*each) for each in zip(KEYS, problem.y, WEIGHTS, strict=True)])
    assert_alike(problem, jax.jit(jax.vmap(run))(KEYS, problem.y, WEIGHTS), expected)
    assert abs(expected[0] - expected[1]).max() > 5 * ROUNDING * problem.truth.std()


@each_method
@pytest.mark.parametrize("wild", [1e30, np.nan])
def test_the_outcome_of_a_row_without_weight_changes_nothing_in_the_model(name, wild):
    problem, model = fitted(name)
    changed = problem.fit(KEYS[0], np.where(WEIGHTS[0] > 0, problem.y[0], wild), WEIGHTS[0])
    jax.tree.map(np.testing.assert_array_equal, changed, model)


@each_method
def test_a_model_is_rebuilt_from_its_leaves(name):
    problem, model = fitted(name)
    leaves, structure = jax.tree.flatten(model)
    copies = [np.array(leaf) for leaf in leaves]
    assert all(copy.dtype.kind in "biuf" for copy in copies)
    rebuilt = jax.tree.unflatten(structure, copies)
    assert hash(structure) == hash(jax.tree.structure(rebuilt))
    np.testing.assert_array_equal(problem.predict(rebuilt), problem.predict(model))


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_ctl_recovers_planted_slopes_in_new_rows(recipe):
    _, model = fitted(recipe)
    x, context = np.random.default_rng(2).normal(size=(2, 500, 3))
    slopes, truth = planted_slopes(context), 3 + (planted_slopes(context) * x).sum(axis=1)
    # A model with constant slopes would miss the first by 1.25.
    assert np.sqrt(((ctl.coefficients(model, context)[:, 1:] - slopes) ** 2).mean(axis=0)).max() < 0.3
    assert ((ctl.predict(model, x, context) - truth) ** 2).mean() < 0.03 * truth.var()


def test_zero_shot_recovers_the_outcomes_of_the_unmeasured_group():
    problem, model = fitted("zero-shot")
    pre, _, group = problem.inputs
    hidden = group == 3
    assert model.info.unmeasured.tolist() == [[False, False, False, True]]
    assert np.sqrt(((problem.predict(model) - problem.truth)[hidden] ** 2).mean()) < 0.4
    expected = 10 + (pre + 1.5).sum(axis=1) / 1.8
    assert np.sqrt(((zeroshot.predict(model, pre, None, 3) - expected) ** 2).mean()) < 0.5


@each_method
def test_a_plan_keeps_nothing_of_the_outcomes_so_they_may_change_their_units(name):
    problem, model = fitted(name)
    other = problem.fit(KEYS[0], 1000 * problem.y[0] - 7, WEIGHTS[0])
    assert_alike(problem, (problem.predict(other) + 7) / 1000, problem.predict(model))


@pytest.mark.slow
def test_wide_predictors_give_the_same_under_jit_where_no_empty_slot_is_skipped():
    rng = np.random.default_rng(3)
    x, context = rng.normal(size=(64, 320)), rng.normal(size=(64, 2))
    y = 3 * x[:, 7] + rng.normal(size=64)
    plan = ctl.plan(x, context, y, settings=ctl.Settings(n_archetypes=1))

    def slopes(key):
        return ctl.coefficients(ctl.fit(key, plan, x, context, y), context)[0, 1:]

    np.testing.assert_allclose(jax.jit(slopes)(KEYS[0]), slopes(KEYS[0]), atol=0.01)
    assert slopes(KEYS[0])[7] == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("name", ["default", "zero-shot"])
@pytest.mark.slow
def test_times_and_scales_give_the_same_chances_under_jit_and_vmap(name):
    method, _, inputs, y, truth = PROBLEMS[name]()
    scores, clock = (y[0] - truth.mean()) / truth.std(), Clock(np.linspace(0.1, 2, 20))
    time = np.random.default_rng(0).exponential(size=ROWS) / np.exp(scores)
    y = np.column_stack([clock.periods(time), time < 2, np.round(scores).clip(-1, 1) + 1])
    plan = method.plan(*inputs, y, families=[Hazard(), Ordinal(3)])

    def run(key, weights):
        model = method.fit(key, plan, *inputs, y, weights)
        return method.chances(model, *inputs, np.array([2.5, 10])), method.chances(model, *inputs, outcome=1)

    assert [each.shape for each in jax.eval_shape(jax.vmap(run), KEYS, WEIGHTS)] == [(2, ROWS, 2), (2, ROWS, 3)]
    expected = np.stack([np.hstack(run(*each)) for each in zip(KEYS, WEIGHTS, strict=True)])
    np.testing.assert_allclose(np.dstack(jax.jit(jax.vmap(run))(KEYS, WEIGHTS)), expected, atol=0.005, equal_nan=False)
    assert np.corrcoef(expected[0, :, 0], truth)[0, 1] > 0.7
