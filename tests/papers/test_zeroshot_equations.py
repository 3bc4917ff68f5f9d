"""The zero-shot paper's learner, algorithm and search, written out in NumPy, beside the paper recipe."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

from ctlmeta.core import zeroshot
from ctlmeta.core.arrays import in_double, take
from ctlmeta.core.hashing import Draws, seed_key
from ctlmeta.core.zeroshot import fitting, meta
from ctlmeta.data.trials.tasks import ranked_tasks
from ctlmeta.estimators.zeroshot import tuning
from ctlmeta.options import ZeroShotOptions

RNG, DRAWS = np.random.default_rng(0), Draws.of(seed_key(0))
GROUP, PRE, POST = np.arange(12) % 3, RNG.normal(size=(12, 2)), RNG.normal(size=(12, 1))
HELD_OUT = GROUP == 2
Y = np.where(HELD_OUT, np.nan, POST[:, 0] > 0)
# With one task, no dropout and as many shots as a group has rows, an episode leaves nothing to chance.
SETTINGS = zeroshot.Settings(
    "paper",
    meta.Architecture(widths=(3,), embedding_size=2, dropout=0.0),
    learning_rate=0.1,
    l1=0.01,
    l2=0.02,
    inner_steps=2,
    meta_iterations=3,
    epsilon=0.75,
    shots=4,
)


def taught(post=POST, y=Y):
    plan = zeroshot.plan(PRE, post, GROUP, y, settings=SETTINGS)
    return plan, fitting.lessons(plan, fitting.shuffled(DRAWS, plan, zeroshot.People(GROUP, PRE, post), y))


def base_learner(theta, rows):
    """Weight-normalised layers on the features, joined to the group's embedding, then one output layer."""

    def layer(own, values):
        return values @ (own["length"] * own["kernel"] / np.linalg.norm(own["kernel"], axis=0)) + own["bias"]

    features = np.tanh(layer(theta["NormalizedDense_0"], PRE[rows]))
    return layer(theta["NormalizedDense_1"], np.hstack([features, theta["embedding"][GROUP[rows]]]))[:, 0]


def operator(theta, rows, misfit):
    """U: gradient descent on these rows, with gradients by finite differences."""

    def loss():
        weights = [own[key] for name, own in theta.items() if name != "embedding" for key in ("kernel", "length")]
        penalty = sum(SETTINGS.l1 * abs(each).sum() + SETTINGS.l2 * (each**2).sum() for each in weights)
        return misfit(base_learner(theta, rows), rows).mean() + penalty

    def gradient(leaf):
        found, before = np.zeros_like(leaf), loss()
        for index in np.ndindex(leaf.shape):
            leaf[index] += 1e-7
            found[index] = (loss() - before) / 1e-7
            leaf[index] -= 1e-7
        return found

    for _ in range(SETTINGS.inner_steps):
        theta = jax.tree.map(lambda leaf: leaf - SETTINGS.learning_rate * gradient(leaf), theta)
    return theta


def test_algorithm_1_and_meta_testing():
    def squared(predicted, rows):
        return (predicted - POST[rows, 0]) ** 2

    plan, lessons = taught()
    still, fitted = (
        meta.fit_meta(DRAWS, each, lessons, plan.learner_units)
        for each in (replace(SETTINGS, learning_rate=1e-30), SETTINGS)
    )
    theta = in_double(take(still.params["params"], (0, 0)))
    assert (abs(theta["embedding"]) > 1e-6).all()
    for iteration in range(SETTINGS.meta_iterations):
        adapted = operator(operator(theta, ~HELD_OUT, squared), HELD_OUT, squared)
        epsilon = SETTINGS.epsilon * (1 - iteration / SETTINGS.meta_iterations)
        # Equation 1, with its sign corrected.
        theta = jax.tree.map(lambda old, new, step=epsilon: old + step * (new - old), theta, adapted)
    theta = operator(theta, ~HELD_OUT, lambda logit, rows: np.log1p(np.exp(logit)) - Y[rows] * logit)

    for found, expected in zip(*map(jax.tree.leaves, (take(fitted.params, (0, 0)), theta)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    expected = 1 / (1 + np.exp(-base_learner(theta, HELD_OUT)))
    np.testing.assert_allclose(fitted.apply(PRE, GROUP)[HELD_OUT, 0], expected, atol=1e-4)


def strongest(post, y, rows, count):
    return set(np.argsort([-abs(stats.pearsonr(each[rows], y[rows]).statistic) for each in post.T])[:count])


def test_tasks_are_ranked_by_pearsons_r_on_the_training_groups_alone():
    post, y = RNG.normal(size=(12, 10)), np.where(HELD_OUT, np.nan, RNG.normal(size=12))
    (plan, lessons), options = taught(post, y), ZeroShotOptions(tasks="pearson", task_share=0.7)
    used = ranked_tasks(options, plan.tasks, None, None).choose(lessons.values, lessons.y, lessons.weights).used
    assert set(np.flatnonzero(used)) == strongest(post, y, ~HELD_OUT, 7)

    splits = tuning._Splits(np.zeros(2, int), lessons.people.group[:, None] == [0, 1])
    for other, used in zip((1, 0), tuning._without_hidden(options, plan, lessons, splits).chosen.used, strict=True):
        assert set(np.flatnonzero(used)) == strongest(post, y, other == GROUP, 7)


def test_the_search_covers_the_tasks_their_share_and_the_missingness_threshold():
    def drawn(**settings):
        options = ZeroShotOptions(tune=300, **settings)
        options.check_options()
        trials = tuning.draw_trials(np.random.default_rng(0), options)
        return {name: {trial[name] for trial in trials} for name in trials[0]}

    found = drawn(recipe="paper")
    assert found["tasks"] == {"all", "pearson", "mutual_information"}
    assert (min(found["task_share"]), max(found["task_share"] - {1.0})) == (0.7, 0.99)
    assert len(found["max_missing"]) > 3
    assert set(found) - set(drawn()) == {"tasks", "task_share", "max_missing"}
    assert set(found) - set(drawn(recipe="paper", task_share=0.5)) == {"task_share"}
    assert set(found) - set(drawn(recipe="paper", tasks=["grip"])) == {"tasks", "task_share"}


def test_the_search_scores_a_category_by_auc_where_the_hidden_rows_have_both_labels():
    y, predicted, hidden = 1.0 * (np.arange(12) % 2), RNG.random(12), 1.0 * (np.arange(12) < 7)
    area = np.mean([case > other for case in predicted[1:7:2] for other in predicted[:7:2]])
    assert tuning.split_error(predicted, y, 1 - hidden, hidden, True) == pytest.approx(2 * (1 - area))
    assert tuning.split_error(predicted, y, 1 - hidden, hidden * y, True) == pytest.approx(
        np.mean((1 - predicted[1:7:2]) ** 2) / y[7:].var()
    )
