"""A new family is covered by one line in `CASES`."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from ctlmeta.core import families
from ctlmeta.core.arrays import namespace
from ctlmeta.core.families import Bernoulli, Categorical, Family, Gaussian, Hazard, NegativeBinomial, Ordinal
from ctlmeta.core.families.family import Forecast
from ctlmeta.core.families.periods import PERIODS

ROWS = 40
HAZARD, CUTS = np.linspace(0.02, 0.1, PERIODS), np.array([-1.0, 0.2, 1.5])
CUMULATIVE = np.append(0, HAZARD.cumsum())


def censored_times(rng, scores):
    event = np.interp(rng.exponential(np.exp(-scores)), CUMULATIVE, np.arange(PERIODS + 1))
    end = rng.uniform(2, PERIODS, scores.shape)
    return np.hstack([np.minimum(event, end), event < end])


def censored_density(scores, y):
    """An event lies somewhere in its period."""

    def survival(time):
        return stats.expon.sf(np.interp(time, np.arange(PERIODS + 1), CUMULATIVE), scale=np.exp(-scores))

    time = y[:, :1]
    return np.log(np.where(y[:, 1:], survival(np.ceil(time) - 1) - survival(np.ceil(time)), survival(time)))


def label_density(scores, y):
    below = stats.logistic.cdf(np.concatenate([[-np.inf], CUTS, [np.inf]]), scores)
    return np.log(np.take_along_axis(np.diff(below), y.astype(int), axis=1))


def exposed_counts(rng, scores):
    exposure = rng.uniform(0.2, 3, scores.shape)
    return np.hstack([rng.negative_binomial(2, 2 / (2 + exposure * np.exp(scores))), exposure])


class Case(NamedTuple):
    family: Family
    aux: dict
    draw: Callable  # outcomes, from a generator and scores
    log_density: Callable  # SciPy's, from scores and outcomes


# fmt: off
CASES = [
    Case(Gaussian(), {"noise": 0.49}, lambda rng, s: rng.normal(s, 0.7), lambda s, y: stats.norm.logpdf(y, s, 0.7)),
    Case(Bernoulli(), {}, lambda rng, s: rng.binomial(1, special.expit(s)),
         lambda s, y: stats.bernoulli.logpmf(y, special.expit(s))),
    Case(Categorical(3), {}, lambda rng, s: rng.multinomial(1, special.softmax(s, axis=1)),
         lambda s, y: stats.multinomial.logpmf(y, 1, special.softmax(s, axis=1))),
    Case(NegativeBinomial(), {"dispersion": 0.5, "noise": 1.5},
         lambda rng, s: rng.negative_binomial(2, 2 / (2 + np.exp(s))),
         lambda s, y: stats.nbinom.logpmf(y, 2, 2 / (2 + np.exp(s)))),
    Case(NegativeBinomial(exposed=True), {"dispersion": 0.5, "noise": 1.5}, exposed_counts,
         lambda s, y: stats.nbinom.logpmf(y[:, :1], 2, 2 / (2 + y[:, 1:] * np.exp(s)))),
    Case(Hazard(), {"hazard": HAZARD}, censored_times, censored_density),
    Case(Ordinal(4), {"cuts": CUTS}, lambda rng, s: np.searchsorted(CUTS, rng.logistic(s)), label_density),
]
# fmt: on


@pytest.fixture(params=CASES, ids=lambda case: type(case.family).__name__)
def case(request):
    return request.param


def sample(case, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(ROWS, case.family.width))
    return case.family, jax.tree.map(np.asarray, case.aux), scores, 1.0 * case.draw(rng, scores)


def own_derivative(function, scores):
    """Of each entry of a function that is shaped like the scores, in its own score."""
    return jnp.einsum("nono->no", jax.jacfwd(function)(scores))


def test_every_family_of_the_core_has_a_case():
    exported = {each for each in vars(families).values() if isinstance(each, type) and issubclass(each, Family)}
    assert exported - {type(case.family) for case in CASES} == {Family}


def test_derivatives_are_those_of_the_loss_and_the_slope_is_that_of_the_mean(case):
    family, aux, scores, y = sample(case)
    gradient, mean = jax.grad(lambda s: family.loss(aux, s, y).sum()), lambda s: family.mean(aux, s)
    expected = jax.jit(lambda s: (gradient(s), own_derivative(gradient, s), own_derivative(mean, s)))(scores)
    found = *family.derivatives(aux, scores, y), family.slope(aux, mean(scores))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_members_each_with_their_own_parameters_get_their_own_derivatives(case):
    family, aux, scores, y = sample(case)
    both = [(aux, scores), (jax.tree.map(lambda leaf: 1.5 * leaf, aux), scores / 2)]
    found = family.derivatives(*jax.tree.map(lambda *leaves: np.stack(leaves), *both), y)
    np.testing.assert_allclose(np.swapaxes(found, 0, 1), [family.derivatives(*each, y) for each in both])


def test_the_loss_differs_from_scipys_log_density_by_terms_without_the_score(case):
    family, aux, scores, y = sample(case)
    both = np.stack([scores, sample(case, seed=1)[2]])
    rest = family.loss(aux, both, y) + [case.log_density(each, y).ravel() for each in both]
    assert rest.shape == (2, ROWS)
    np.testing.assert_allclose(*rest, atol=1e-9)


def test_the_link_inverts_the_mean(case):
    family, aux, scores, _ = sample(case)
    if family.shares and family.width > 1:
        scores -= scores.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(family.link(aux, family.mean(aux, scores)), scores, atol=1e-9)


def test_numpy_and_jax_agree(case):
    family, aux, scores, y = sample(case)

    def everything(aux, scores, y, weights, inputs):
        mean, doubt = family.mean(aux, scores), 0.1 * scores**2
        kept, forecast = family.calibrate(aux, scores, y, weights, inputs), Forecast(mean, doubt, doubt / 2, inputs)
        found = {
            "fitting": (family.loss(aux, scores, y), family.derivatives(aux, scores, y), family.unit(aux)),
            "starting": (family.start(y, weights), family.origin(y, weights), family.response(aux, y, weights)),
            "parameters": (family.update(aux, scores, y, weights, 2.0), kept, family.strata(y)),
            "link": (family.link(aux, mean), family.slope(aux, mean), family.valid(mean)),
            "doubt": (family.mean(aux, scores, doubt), family.interval(kept, mean, doubt, 0.9)),
        }
        if not family.latent:
            return found, family.variance(kept, mean, doubt)
        at = np.array([0.5, 7.0])
        chances = family.chances(kept, forecast, at), family.own_error(kept, forecast, at)
        return found, chances, family.coupling(aux, scores, y, weights)

    arguments = aux, scores, y, 1.0 * (np.arange(ROWS) % 3), np.sin(np.arange(2.0 * ROWS)).reshape(ROWS, 2)
    plain, traced = everything(*arguments), jax.jit(everything)(*arguments)
    assert namespace(plain) is np
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5), plain, traced)


@pytest.mark.parametrize("case", [case for case in CASES if case.family.latent], ids=lambda case: case.family.name)
def test_coupling_gives_the_curvature_of_the_profile_likelihood(case):
    family, aux, scores, y = sample(case)
    # Large weights drown the weak priors on the family's own parameters.
    weights, design = 1e4 * (1 + np.arange(ROWS) % 3), np.random.default_rng(2).normal(1, size=(ROWS, 2))

    def best(scores):
        found = aux
        for _ in range(20):
            found = family.update(found, scores, y, weights, 0.0)
        return found

    def gradient(step):
        moved = scores + design @ step[:, None]
        return design.T @ (weights * family.derivatives(best(moved), moved, y)[0][:, 0])

    expected = np.array([gradient(step) - gradient(-step) for step in 1e-4 * np.eye(2)]) / 2e-4
    fixed = design.T * weights * family.derivatives(best(scores), scores, y)[1][:, 0] @ design
    coupled = design.T @ family.coupling(best(scores), scores, y, weights)
    np.testing.assert_allclose(fixed - coupled @ coupled.T, expected, atol=1e-3 * expected.max())
    assert abs(fixed - expected).max() > 0.5 * expected.max()
