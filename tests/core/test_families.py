"""A new family is covered by one line in `CASES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from ctlmeta.core import ctl, families, zeroshot
from ctlmeta.core.arrays import namespace
from ctlmeta.core.families import Bernoulli, Categorical, Family, Gaussian, NegativeBinomial

ROWS = 40


@dataclass(frozen=True)
class Weibull(Family):
    """Censored times, which the core has never heard of. `y` is (time, event), and the mean is a relative hazard."""

    name = "time"

    @property
    def columns(self):
        return 2

    def loss(self, aux, scores, y):
        return (self._cumulative(aux, scores, y) - y[:, 1:] * scores)[..., 0]

    def derivatives(self, aux, scores, y):
        return self._cumulative(aux, scores, y) - y[:, 1:], self._cumulative(aux, scores, y)

    def mean(self, aux, scores, variance=0.0):
        return namespace(scores).exp(scores + variance / 2)

    def link(self, aux, mean):
        return namespace(mean).log(mean)

    def slope(self, aux, mean):
        return mean

    def variance(self, aux, mean, doubt):
        return mean**2 * doubt

    def start(self, y, weights):
        return {"shape": namespace(y, weights).ones((), y.dtype)}

    def origin(self, y, weights):
        return namespace(y, weights).log(weights @ y[:, 1:] / (weights @ y[:, :1]))

    def update(self, aux, scores, y, weights, freedom):
        """A Newton step in the shape."""
        logs, cumulative, events = self._log_times(y)[:, 0], self._cumulative(aux, scores, y)[:, 0], y[:, 1]
        rise = weights @ (events / aux["shape"] + (events - cumulative) * logs)
        return {"shape": aux["shape"] + rise / (weights @ (events / aux["shape"] ** 2 + cumulative * logs**2))}

    def response(self, aux, y):
        """One plus the martingale residual."""
        return 1 + y[:, 1:] - self._cumulative(aux, 0.0, y)

    def valid(self, mean):
        return mean.clip(1e-4)

    def strata(self, y):
        return y[:, 1]

    def _log_times(self, y):
        return namespace(y).log(y[:, :1].clip(1e-6))

    def _cumulative(self, aux, scores, y):
        return namespace(aux, scores, y).exp(aux["shape"] * self._log_times(y) + scores)


def censored_times(rng, scores, shape=1.5):
    event, end = (rng.exponential(size=scores.shape) / np.exp(scores)) ** (1 / shape), rng.uniform(0.3, 3, scores.shape)
    return np.hstack([np.minimum(event, end), event < end])


def censored_density(scores, y, shape=1.5):
    times = stats.weibull_min(shape, scale=np.exp(-scores / shape))
    return np.where(y[:, 1:], times.logpdf(y[:, :1]), times.logsf(y[:, :1]))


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
    Case(Weibull(), {"shape": 1.5}, censored_times, censored_density),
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

    def everything(aux, scores, y, weights):
        mean, doubt, kept = family.mean(aux, scores), 0.1 * scores**2, family.calibrate(aux, scores, y, weights)
        return {
            "fitting": (family.loss(aux, scores, y), family.derivatives(aux, scores, y), family.unit(aux)),
            "starting": (family.start(y, weights), family.origin(y, weights), family.response(aux, y)),
            "parameters": (family.update(aux, scores, y, weights, 2.0), kept, family.strata(y)),
            "link": (family.link(aux, mean), family.slope(aux, mean), family.valid(mean)),
            "doubt": (family.mean(aux, scores, doubt), family.variance(kept, mean, doubt)),
            "interval": family.interval(kept, mean, doubt, 0.9),
        }

    arguments = aux, scores, y, 1.0 * (np.arange(ROWS) % 3)
    plain, traced = everything(*arguments), jax.jit(everything)(*arguments)
    assert namespace(plain) is np
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5), plain, traced)


def test_ctl_recovers_planted_log_hazard_ratios_with_a_family_from_outside_the_core():
    rng = np.random.default_rng(0)
    x, context = rng.normal(size=(2000, 3)), rng.normal(size=(2000, 2))
    planted = np.array([0.7, -0.4, 0.0]) + np.outer(np.tanh(context[:, 0]), [0.0, 0.0, 0.6])
    y = censored_times(rng, (planted * x).sum(axis=1, keepdims=True))
    model = ctl.fit(jax.random.key(0), ctl.plan(x, context, y, families=[Weibull()]), x, context, y)
    slopes = ctl.coefficients(model, context)[:, 0, 1:]
    assert 0.2 < 1 - y[:, 1].mean() < 0.4
    np.testing.assert_allclose(slopes.mean(axis=0), planted.mean(axis=0), atol=0.08)
    assert np.sqrt(((slopes - planted) ** 2).mean(axis=0)).max() < 0.12
    assert model.aux[0]["shape"] == pytest.approx(1.5, abs=0.1)
    assert model.info.heterogeneous.all()
    assert model.info.diverged == 0


def test_zero_shot_transfers_hazards_with_a_family_from_outside_the_core():
    rng, group = np.random.default_rng(0), np.arange(800) % 4
    pre, noise = rng.normal(size=(2, 800, 3))
    post = (pre + 0.5 * group[:, None] - 0.75 + noise) / 1.5
    planted = post @ [0.7, -0.4, 0.3]
    y = np.where(group[:, None] == 3, np.nan, censored_times(rng, planted[:, None]))
    model = zeroshot.fit(
        jax.random.key(0), zeroshot.plan(pre, post, group, y, families=[Weibull()]), pre, post, group, y
    )
    errors = np.log(zeroshot.predict(model, pre, post, group)[:, 0]) - planted
    assert np.sqrt((errors[group == 3] ** 2).mean()) < 0.3 * planted.std()
    assert model.surrogates[0].aux["shape"] == pytest.approx(1.5, abs=0.15)
    assert np.isfinite(zeroshot.predict(model, pre, None, 3)).all()
