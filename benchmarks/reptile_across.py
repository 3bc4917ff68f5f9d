"""Reptile with studies as the tasks: does a network's start, learned on other trials, help in a new one?

Studies have different columns, so the network reads roles. The studies are dealt into folds, and a fold's start and
settings come from the other folds alone.
"""

from itertools import combinations
from unittest.mock import patch

import jax
import jax.numpy as jnp
import level_prior
import numpy as np
import optax
import pandas as pd
from harness import Runs, show
from sklearn.base import clone
from zeroshot import baseline

from ctlmeta.core import reptile
from ctlmeta.core.arrays import pad, stack, take
from ctlmeta.core.zeroshot import learned
from ctlmeta.core.zeroshot.surrogate import completed, repeats_of

FOLDS, BEST, WIDTH, SHARES = 4, 4, 16, (0.25, 0.5)
ITERATIONS, TASKS, SHOTS, INNER_STEPS = 1000, 4, 64, (3, 10, 30)
STEPS = (0, 2, 5, 10, 20, 40, 80, 160, 320)  # of fine-tuning
OPTIMIZER = optax.chain(optax.clip_by_global_norm(0.5), optax.sgd(0.1))  # or one far-off group sets the start
HALF_RATE = 100  # a study with this many measured rows moves at half the rate


def roles(design, y, pre, base, repeats):
    """The baseline, the earlier readings' mean and best, the best other pre and post inputs, and a ridge of all.

    `y` is standardised, and NaN where unmeasured. The others are first freed of what the baseline and that mean say.
    """
    known, none = ~np.isnan(y), np.zeros(len(y))
    x = (design - design[known].mean(axis=0)) / design[known].std(axis=0).clip(0.3)

    def best(columns, count):
        slopes = y[known] @ columns[known] / known.sum()
        order = np.argsort(-abs(slopes))[:count]
        return pad(columns[:, order] * np.sign(slopes[order]), len(y), count)

    earlier = x[:, pre:][:, repeats]
    main = np.column_stack([x[:, base] if base >= 0 else none, earlier.mean(axis=1) if repeats.any() else none])
    rest = x - main @ np.linalg.lstsq(main[known], x[known])[0]
    others = rest[:, :pre][:, np.arange(pre) != base], rest[:, pre:][:, ~repeats]
    ridge = x @ np.linalg.solve(x[known].T @ x[known] + x.shape[1] * np.eye(x.shape[1]), y[known] @ x[known])
    return np.column_stack([main, best(rest[:, pre:][:, repeats], 1), *(best(own, BEST) for own in others), ridge])


def case(study, model, inputs, y, group, regression, level):
    """One hidden group, with outcomes and predictions in standard scores of the measured rows."""
    hidden = (inputs[study["group"]] == group).to_numpy()
    known, seen = y.mask(hidden), y.notna().to_numpy()
    with patch.dict(learned.SURROGATE, regression), patch.dict(learned.LEVEL, level):
        fitted = clone(model).set_params(control=None).fit(inputs, known)
    own, measures = fitted.predict_table(inputs[hidden]), fitted.measures_
    base, design = measures.earlier([y.name])[0], completed(fitted.inputs(inputs), fitted.model_.post)
    repeats = repeats_of(base, measures.earlier(measures.post.names)) > 0

    def standard(values):
        return (np.asarray(values, float) - known.mean()) / known.std(ddof=0)

    x = roles(design[:, 1:], standard(known), len(measures.pre.names), base, repeats)
    index = baseline("surrogate index", study, inputs, known.to_frame(), hidden)[y.name][""]
    found = {
        "x": x[seen & ~hidden],
        "y": standard(y)[seen & ~hidden],
        "hidden x": x[seen & hidden],
        "hidden y": standard(y)[seen & hidden],
        "default": standard(own[own.columns[-1] if y.nunique() == 2 else f"{y.name}_pred"])[seen[hidden]],
        "index": standard(index)[seen[hidden]],
        "bounds": standard(fitted.targets_[0].bounded(np.array([-1e9, 1e9]))),
    }
    return {name: values.tolist() for name, values in found.items()}


def random_start(inputs):
    first, second = np.random.default_rng(0).normal(size=(inputs, WIDTH)), np.random.default_rng(1).normal(size=WIDTH)
    return first / inputs**0.5, np.zeros(WIDTH), 0.1 * second / WIDTH**0.5, np.zeros(inputs), np.zeros(())


def network(params, x):
    """One hidden layer beside a linear path."""
    first, biases, second, linear, bias = params
    return jnp.tanh(x @ first + biases) @ second + x @ linear + bias


def loss(params, batch, _):
    x, y, weights = batch
    return 0.5 * weights @ (network(params, x) - y) ** 2


@jax.jit(static_argnames="inner_steps")
def learn(start, parts, chances, inner_steps):
    """An episode adapts to a study's measured rows, and from there to its hidden group."""

    def episode(key):
        keys = jax.random.split(key, 3)
        chosen = jax.random.choice(keys[0], len(chances), p=chances)

        def draw(key, part):
            x, y, weights = part
            rows = jax.random.randint(key, (SHOTS,), 0, (weights[chosen] > 0).sum())
            return x[chosen, rows], y[chosen, rows], jnp.full(SHOTS, weights[chosen].sum() / SHOTS)

        return reptile.Episode(*map(draw, keys[1:], parts, strict=False))

    def sample(key):
        return jax.vmap(episode)(jax.random.split(key, TASKS))

    settings = {"iterations": ITERATIONS, "epsilon": 0.5, "inner_steps": inner_steps}
    return reptile.run(jax.random.key(0), start, sample, loss, OPTIMIZER, **settings)[0].params


@jax.jit
def fine_tuned(params, measured, x):
    """Predictions after each number of steps."""

    def advance(params, steps):
        def one(_, own):
            return reptile.adapt(jax.random.key(0), own, measured, loss, OPTIMIZER)

        params = jax.lax.fori_loop(0, steps, one, params)
        return params, network(params, x)

    return jax.lax.scan(advance, params, np.diff(STEPS, prepend=0))[1]


def part_of(cases, prefix, rows):
    def padded(x, y):
        return pad(x, rows), pad(y, rows), pad(np.full(len(y), 1 / (len(y) + HALF_RATE)), rows)

    return stack([padded(own[f"{prefix}x"], own[f"{prefix}y"]) for own in cases])


def compare(names, cases):
    """Each study's errors over the index's, and each fold's settings."""
    fold, rows = pd.factorize(names)[0] % FOLDS, max(len(own[key]) for own in cases for key in ("y", "hidden y"))
    parts, random = [part_of(cases, prefix, rows) for prefix in ("", "hidden ")], random_start(cases[0]["x"].shape[1])

    def predictions(start, folds):
        found = {}
        for n in np.flatnonzero(np.isin(fold, folds)):
            each = np.asarray(fine_tuned(start, take(parts[0], n), parts[1][0][n]))
            found[n] = each[:, : len(cases[n]["hidden y"])].clip(*cases[n]["bounds"])
        return found

    def without(folds, inner_steps):
        chances = ~np.isin(fold, folds) / (names[:, None] == names).sum(axis=1)
        return predictions(learn(random, parts, chances / chances.sum(), inner_steps), folds)

    def errors(predicted):
        each = [((own - cases[n]["hidden y"]) ** 2).mean(axis=-1) for n, own in predicted.items()]
        assert np.isfinite(each).all(), "training diverged"
        return pd.DataFrame(each).groupby(names[list(predicted)]).mean()

    def criterion(predicted, test):
        return np.log(errors({n: own for each in predicted for n, own in each.items() if fold[n] != test})).mean()

    # Settings are chosen on the other folds, each from a start that saw neither it nor the fold under test.
    inner = {(k, pair): without(pair, k) for k in INNER_STEPS for pair in combinations(range(FOLDS), 2)}
    unlearned, plain, meta, settings = predictions(random, range(FOLDS)), {}, {}, {}
    for test in range(FOLDS):
        each = {k: [own for key, own in inner.items() if key[0] == k and test in key[1]] for k in INNER_STEPS}
        k, step = pd.concat({k: criterion(own, test) for k, own in each.items()}).idxmin()
        plain_step = criterion([unlearned], test).idxmin()
        meta |= {n: own[step] for n, own in without([test], int(k)).items()}
        plain |= {n: unlearned[n][plain_step] for n in np.flatnonzero(fold == test)}
        settings[f"fold {test + 1}"] = {
            "inner steps": k,
            "steps from the learned start": STEPS[step],
            "steps from a random start": STEPS[plain_step],
        }
    default, index = ({n: own[key] for n, own in enumerate(cases)} for key in ("default", "index"))
    models = {"Network from a random start": plain, "Network from the learned start": meta, "Default": default}
    for share in SHARES:
        mixed = {n: (1 - share) * default[n] + share * own for n, own in meta.items()}
        models[f"Default, with a share of {share:g} for the learned start"] = mixed
    return pd.DataFrame({name: errors(own)[0] / errors(index)[0] for name, own in models.items()}), settings


def table(options):
    regressions = level_prior.regression_priors(options)
    (names, arrays), runs, cases = level_prior.cases(options, regressions), Runs(options, "trials"), []
    priors = {name: runs.get("prior", (name,), level_prior.learn, names, arrays, name) for name in set(names)}
    for name, *given in level_prior.hidden_groups(options):
        found = runs.get("roles", (name, given[-1]), case, *given, regressions[name], priors[name])
        cases.append({key: np.array(values) for key, values in found.items()})
    ratios, settings = compare(names, cases)
    logs = np.log(ratios.div(ratios["Default"], axis=0))
    found = {
        "Error over the surrogate index's": np.exp(np.log(ratios).mean()),
        "Studies over 1.10": (ratios > 1.1).sum(),
        "Over the default's": np.exp(logs.mean()),
        "Standard error of that": np.exp(logs.mean()) * logs.sem(),
    }
    show(options, "Reptile across studies", pd.DataFrame(found))
    show(options, "Settings of Reptile across studies", pd.DataFrame(settings))
