"""Learns the zero-shot priors across studies. Run alone, it writes the numbers that ship.

Each group of each study is hidden in turn, and every study counts alike. The regression's prior comes from the
points of a grid that predict the hidden people best. The level's makes the hidden groups' real levels likeliest.
"""

import inspect
import json
from itertools import product
from pathlib import Path
from unittest.mock import patch

import harness
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.base import clone

from ctlmeta.core.arrays import pad, stack, take
from ctlmeta.core.linear.regressions import fit_columns
from ctlmeta.core.zeroshot import learned
from ctlmeta.core.zeroshot.level import Evidence, Prior, estimate_level
from ctlmeta.core.zeroshot.surrogate import blended, completed, pre_blocks, repeats_of, surrogate_stages

GRID = [
    {"pre": pre, "post": post, "carried": carried}
    for pre, post, carried in product([0.003, 0.01, 0.03, 0.1], [0.05, 0.1, 0.3], [0.0, 0.35, 0.7])
]
START = Prior(direct=0.2, by_repeated=0.0, shift=0.2, tail=0.7, agreement=0.5)
SIGNED = Prior(*(name.startswith("by_") for name in Prior._fields))  # the others are fitted as logarithms


def hidden_groups(options):
    """Each study's name, keys, unfitted model, inputs, first target, and one group that has that target."""
    for folder, study, model, table, targets in harness.studies(options, "zeroshot", under="trials"):
        y = targets.iloc[:, 0].astype(float)
        y = (y == y.max()).mask(y.isna()).astype(float) if y.nunique() == 2 else y
        model.set_params(continuous=None if y.nunique() == 2 else [y.name])
        for group in sorted(set(table[study["group"]][y.notna()]) - set(study.get("never_hold_out", ()))):
            yield folder.name, study, model, table.drop(columns=list(targets)), y, group


def grid_errors(study, model, inputs, y, group):
    """The regression's squared error in the hidden group under each prior, over the variance in the others."""
    hidden = (inputs[study["group"]] == group).to_numpy()
    fitted = clone(model).fit(inputs, y.mask(hidden))
    (target,), measures, stages = fitted.targets_, fitted.measures_, []
    design, known = completed(fitted.inputs(inputs), fitted.model_.post), y.notna().to_numpy()
    baseline, baselines = measures.earlier([y.name])[0], measures.earlier(measures.post.names)
    roles = pre_blocks(len(measures.pre.names), baseline, baselines), baselines > -2, repeats_of(baseline, baselines)
    for numbers in GRID:
        with patch.dict(learned.SURROGATE, numbers):
            stages.append(surrogate_stages(target.family, *roles))
    values, weights = (
        np.tile(each, len(GRID)) for each in (target.encode(y.to_frame(), inputs), 1.0 * (known & ~hidden)[:, None])
    )
    scores = (
        design[hidden & known] @ blended(fit_columns(design, values, weights, target.family, stages)).weights[:, 0].T
    )
    predicted = target.bounded(target.decode(target.family.mean({}, scores[..., None])[..., 0]))
    return (((predicted - y[hidden & known].to_numpy()[:, None]) ** 2).mean(axis=0) / y[~hidden].var(ddof=0)).tolist()


def regression_priors(options):
    """Without each study, and under None with them all. One study can tip the best of a grid, so that is bagged."""
    runs, each = harness.Runs(options, "level"), list(hidden_groups(options))
    errors = pd.DataFrame(runs.get("grid", (name, given[-1]), grid_errors, *given) for name, *given in each)
    logs = np.log(errors.groupby(np.array([name for name, *_ in each])).mean())
    draws, priors = np.random.default_rng(0).exponential(size=(2000, len(logs))), {}
    for name in [*logs.index, None]:
        best = pd.DataFrame(GRID).iloc[(draws * (logs.index != name) @ logs.to_numpy()).argmin(axis=1)]
        variances = np.exp(np.log(best[["pre", "post"]]).mean())
        priors[name] = {
            key: round(float(value), 3)
            for key, value in (dict(variances) | {"carried": best["carried"].mean()}).items()
        }
    return priors


def case(study, model, inputs, y, group, regression):
    """What the fit saw, and the hidden group's level as its real outcomes show it, with the variance of that."""
    hidden = inputs[study["group"]] == group
    with patch.dict(learned.SURROGATE, regression):
        fitted, seen = clone(model).fit(inputs, y.mask(hidden)), (hidden & y.notna()).to_numpy()
    (target,), (surrogate,), people = fitted.targets_, fitted.model_.surrogates, take(fitted.inputs(inputs), seen)
    evidence, design = take(surrogate.evidence, 0), completed(people, fitted.model_.post)
    actual, level = target.encode(y[seen].to_frame(), inputs[seen]), 0.0
    for _ in range(10):
        scores = design @ surrogate.weights.T + level
        gradient, bend = (each.sum() for each in target.family.derivatives({"noise": evidence.unit**2}, scores, actual))
        # The weak prior keeps the level of a group without events finite.
        level -= np.clip((gradient + level / 25) / (bend + 1 / 25), -2, 2)
    lacking = fitted.model_.outlook(people).blur.mean() / seen.sum()
    variance = 1 / (bend + 1 / 25) + lacking + ((surrogate.posterior[0] @ design.mean(axis=0)) ** 2).sum()
    return [[np.asarray(part).tolist() for part in evidence], int(people.group[0]), level, variance]


def cases(options, regressions):
    """The study of each case, and the cases as arrays. Groups that are added to make them alike have no evidence."""
    runs, each = harness.Runs(options, "level"), list(hidden_groups(options))
    found = [runs.get("case", (name, given[-1]), case, *given, regressions[name]) for name, *given in each]
    evidence = [Evidence(*map(np.array, own[0])) for own in found]
    groups = max(len(own.shift) for own in evidence)
    padded = [Evidence(*(pad(part, *[groups] * part.ndim) for part in own)) for own in evidence]
    return np.array([name for name, *_ in each]), stack(
        [(own, *rest) for own, (_, *rest) in zip(padded, found, strict=True)]
    )


def as_prior(values):
    return Prior(*(value if signed else jnp.exp(value) for value, signed in zip(values, SIGNED, strict=True)))


def log_density(prior, evidence, group, actual, variance):
    level = estimate_level(evidence, prior)
    spreads = (level.covariances[1:, group, group] + variance) ** 0.5
    densities = jax.scipy.stats.norm.logpdf(actual, level.mean[group], spreads)
    return jax.nn.logsumexp(densities, b=level.chances[1:]) + jnp.log(evidence.unit)


@jax.jit
@jax.value_and_grad
def loss(values, start, arrays, weights):
    """A standard normal prior about the start keeps what the studies cannot tell apart from drifting."""
    # One at a time, as large batches of inverses can deadlock on a CPU.
    densities = jax.lax.map(lambda own: log_density(as_prior(values), *own), arrays)
    return 0.5 * ((values - start) ** 2).sum() - weights @ densities


def learn(names, arrays, without=None):
    weights = (names != without) / (names[:, None] == names).sum(axis=1)
    start = np.array([value if signed else np.log(value) for value, signed in zip(START, SIGNED, strict=True)])
    with jax.enable_x64():
        found = minimize(loss, start, (start, arrays, weights), "L-BFGS-B", jac=True, tol=1e-6).x
        return {name: round(float(value), 3) for name, value in as_prior(found)._asdict().items()}


def write(options):
    regressions = regression_priors(options)
    names, arrays = cases(options, regressions)
    text = f'"""Priors that `benchmarks/level_prior.py` learned from {len(set(names))} studies."""\n\n'
    text += f"SURROGATE = {json.dumps(regressions[None])}\nLEVEL = {json.dumps(learn(names, arrays))}\n"
    Path(inspect.getfile(learned)).write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    harness.main(__doc__, {"prior": write})
