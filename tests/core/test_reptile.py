import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ctlmeta.core import reptile
from ctlmeta.core.zeroshot import episodes
from ctlmeta.core.zeroshot.architecture import normalized
from ctlmeta.core.zeroshot.learner import BaseLearner, NormalizedDense

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 2, 6, 3)), RNG.normal(size=(2, 2, 6))  # parts, tasks, rows
START = RNG.normal(size=3)


def loss(params, batch, key):
    return jnp.mean((batch[0] @ params["w"] - batch[1]) ** 2)


def by_hand(w, x, y, steps=3, rate=0.1):
    for _ in range(steps):
        w = w - rate * 2 * x.T @ (x @ w - y) / len(y)
    return w


def one_step(tasks, **options):
    state = reptile.init({"w": jnp.asarray(START)})
    return reptile.step(KEY, state, tasks, loss, optax.sgd(0.1), epsilon=0.25, inner_steps=3, **options)


def test_one_step_trains_then_fine_tunes_and_moves_toward_the_mean_result():
    state, info = one_step(reptile.Episode((X[0], Y[0]), (X[1], Y[1])))
    adapted = np.mean([by_hand(by_hand(START, X[0, t], Y[0, t]), X[1, t], Y[1, t]) for t in range(2)], axis=0)
    np.testing.assert_allclose(state.params["w"], START + 0.25 * (adapted - START), rtol=1e-5)
    assert info.loss == pytest.approx(np.mean((X[0] @ START - Y[0]) ** 2), rel=1e-5)


def test_sequential_tasks_each_start_from_the_last():
    state, _ = one_step((X[0], Y[0]), sequential=True)
    adapted = by_hand(by_hand(START, X[0, 0], Y[0, 0]), X[0, 1], Y[0, 1])
    np.testing.assert_allclose(state.params["w"], START + 0.25 * (adapted - START), rtol=1e-5)


def test_the_loop_anneals_epsilon_and_works_under_jit_vmap_and_grad():
    def final(goal):
        def distance(w, task, key):
            return (w - task) ** 2

        # One step at this rate lands on the goal, so each iteration closes a share ε of the gap.
        state, _ = reptile.run(
            KEY, 0.0 * goal, lambda key: goal[None], distance, optax.sgd(0.5), iterations=4, epsilon=0.8
        )
        return state.params

    closed = 1 - np.prod(1 - 0.8 * np.array([1, 0.75, 0.5, 0.25]))
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(final)))(jnp.array([1.0, -2.0]))
    np.testing.assert_allclose(values, closed * np.array([1, -2]), rtol=1e-5)
    np.testing.assert_allclose(slopes, closed, rtol=1e-5)


def test_adapt_takes_any_optimizer():
    moved = reptile.adapt(KEY, {"w": jnp.asarray(START)}, (X[0, 0], Y[0, 0]), loss, optax.adam(0.01))
    gradient = X[0, 0].T @ (X[0, 0] @ START - Y[0, 0])
    np.testing.assert_allclose(moved["w"], START - 0.01 * np.sign(gradient), rtol=1e-4)


def test_a_normalized_layer_ignores_the_length_of_its_directions():
    x, kernel = RNG.normal(size=(4, 3)), RNG.normal(size=(3, 2))
    params = {"params": {"kernel": 7 * kernel, "length": np.array([2.0, 3.0]), "bias": np.ones(2)}}
    expected = x @ (kernel / np.linalg.norm(kernel, axis=0) * [2, 3]) + 1
    layer = NormalizedDense(2).apply(params, 3)
    weights, bias = normalized(layer), layer["bias"]
    np.testing.assert_allclose(x @ weights + bias, expected, rtol=1e-5)


def test_dropout_acts_only_in_training():
    learner, x, group = BaseLearner(2, dropout=0.5), jnp.ones((5, 3)), jnp.zeros(5, int)
    params = jax.jit(learner.init)(KEY, x, group)
    assert np.ptp(jax.jit(learner.apply)(params, x, group)) < 1e-6
    assert np.ptp(jax.jit(lambda: learner.apply(params, x, group, True, rngs={"dropout": KEY}))()) > 0.01


def test_episodes_draw_distinct_present_rows_and_fine_tune_on_the_unmeasured_group():
    group = np.arange(30) % 3
    values = np.stack([np.full(30, -1.0), np.where((group == 1) & (np.arange(30) > 6), np.nan, np.arange(30))])
    tasks = jax.tree.map(jnp.asarray, episodes.index_tasks(np.zeros((30, 1)), group, values, np.zeros(2, bool), 3))
    member = episodes.Member(
        *[None] * 4, jnp.array([False, False, True]), jnp.array([0.0, 1.0]), jnp.ones(2), *[None] * 4
    )
    drawn = jax.jit(jax.vmap(lambda key: episodes.sample_episode(key, tasks, member, 4, 2)))(jax.random.split(KEY, 30))
    for part, counts in ((drawn.train, [4, 2, 0]), (drawn.fine_tune, [0, 0, 4])):
        for rows, weights in zip(np.asarray(part.y, int), np.asarray(part.weights), strict=True):
            assert np.bincount(group[np.unique(rows[weights > 0])], minlength=3).tolist() == counts
    assert set(np.asarray(drawn.fine_tune.y, int)[np.asarray(drawn.fine_tune.weights) > 0]) == set(range(2, 30, 3))
