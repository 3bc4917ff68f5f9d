"""Learns the prior of a zero-shot group's level across studies. Run alone, it writes the numbers that ship.

Each group of each study is hidden in turn. The prior is the one under which the hidden groups' real levels are
likeliest, with every study counting alike.
"""

import inspect
from pathlib import Path

import harness
import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize
from sklearn.base import clone

from ctlmeta.core.arrays import pad, stack, take
from ctlmeta.core.zeroshot import learned
from ctlmeta.core.zeroshot.level import Evidence, Prior, estimate_level
from ctlmeta.core.zeroshot.surrogate import completed

START = Prior(direct=0.2, by_explained=0.0, by_repeated=0.0, shift=0.2, profile=0.2, tail=0.7, agreement=0.5)
SIGNED = Prior(*(name.startswith("by_") for name in Prior._fields))  # the others are fitted as logarithms


def hidden_groups(options):
    """Each study's name, keys, unfitted model, inputs, first target, and one group that has that target."""
    for folder, study, model, table, targets in harness.studies(options, "zeroshot", under="trials"):
        y = targets.iloc[:, 0].astype(float)
        y = (y == y.max()).mask(y.isna()).astype(float) if y.nunique() == 2 else y
        model.set_params(continuous=None if y.nunique() == 2 else [y.name])
        for group in sorted(set(table[study["group"]][y.notna()]) - set(study.get("never_hold_out", ()))):
            yield folder.name, study, model, table.drop(columns=list(targets)), y, group


def case(study, model, inputs, y, group):
    """What the fit saw, and the hidden group's level as its real outcomes show it, with the variance of that."""
    hidden = inputs[study["group"]] == group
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


def cases(options):
    """The study of each case, and the cases as arrays. Groups that are added to make them alike have no evidence."""
    runs, each = harness.Runs(options, "level"), list(hidden_groups(options))
    found = [runs.get("case", (name, given[-1]), case, *given) for name, *given in each]
    evidence = [Evidence(*map(np.array, own[0])) for own in found]
    groups, measures = np.max([own.profile.shape for own in evidence], axis=0)
    padded = [Evidence(*(pad(part, *(groups, measures)[: part.ndim]) for part in own)) for own in evidence]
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
    densities = jax.vmap(log_density, in_axes=(None, 0, 0, 0, 0))(as_prior(values), *arrays)
    return 0.5 * ((values - start) ** 2).sum() - weights @ densities


def learn(names, arrays, without=None):
    weights = (names != without) / (names[:, None] == names).sum(axis=1)
    start = np.array([value if signed else np.log(value) for value, signed in zip(START, SIGNED, strict=True)])
    with jax.enable_x64():
        found = minimize(loss, start, (start, arrays, weights), "L-BFGS-B", jac=True, tol=1e-6).x
        return {name: round(float(value), 3) for name, value in as_prior(found)._asdict().items()}


def write(options):
    names, arrays = cases(options)
    lines = "".join(f'    "{name}": {value},\n' for name, value in learn(names, arrays).items())
    about = f"The prior of `level.py`, which `benchmarks/level_prior.py` learned from {len(set(names))} studies."
    Path(inspect.getfile(learned)).write_text(text := f'"""{about}"""\n\nLEVEL = {{\n{lines}}}\n', encoding="utf-8")
    print(text)


if __name__ == "__main__":
    harness.main(__doc__, {"prior": write})
