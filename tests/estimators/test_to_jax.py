"""Each kind of model as a pure function, under the caller's transformations."""

from functools import cache

import jax
import numpy as np
import pytest

from ctlmeta import ContextualNetwork, CTLRegressor, ZeroShotModel
from ctlmeta.data.simulation import simulate_cohort, simulate_network, simulate_trial

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")


@cache
def case(name):
    """A fitted model, its inputs for five rows, what it predicts for them, and the input to differentiate in."""
    if name == "ctl":
        table = simulate_cohort().table
        model = CTLRegressor(predictors="x*", context="c*").fit(table, table["y"])
        return model, model.inputs(table[:5]), model.predict(table[:5])[:, None], "context"
    if name == "network":
        table = simulate_network(variables=8)[0]
        model = ContextualNetwork(kind="markov", variables="v*", context="c*").fit(table)
        return model, model.inputs(table[:5]), model.networks(table[:5]), "context"
    table, study, _ = simulate_trial()
    model = ZeroShotModel(**{key: study[key] for key in ("group", "pre", "post")}).fit(table, table["endurance"])
    rows = table[:5].copy()
    rows.loc[0, study["post"]], rows.loc[1, "grip_post"] = np.nan, np.nan
    return model, model.inputs(rows), model.predict(rows)[:, None], "pre"


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("name", ["ctl", "network", "zeroshot"])
def test_apply_matches_the_estimator_under_jit_vmap_scan_and_grad(name, double):
    model, inputs, expected, field = case(name)
    params, apply = model.to_jax()
    start = getattr(inputs, field)

    def total(values):
        return apply(params, inputs._replace(**{field: values})).sum()

    @jax.jit
    def everything(params, inputs):
        def one(row):
            return apply(params, jax.tree.map(lambda part: part[None], row))[0]

        scanned = jax.lax.scan(lambda _, row: (None, one(row)), None, inputs)[1]
        return jax.vmap(one)(inputs), scanned, jax.grad(lambda given: apply(given, inputs).sum())(params)

    with jax.enable_x64(double):
        mapped, scanned, by_params = everything(params, inputs)
        assert mapped.dtype == (np.float64 if double else np.float32)
        # The zero-shot estimator runs its own networks in float32.
        for found in (mapped, scanned):
            np.testing.assert_allclose(found, expected, atol=1e-9 if double and name != "zeroshot" else 1e-4)
        assert 0 < sum(float(abs(leaf).sum()) for leaf in jax.tree.leaves(by_params)) < np.inf
        if double:
            (value, slope), step = jax.jit(jax.value_and_grad(total))(start), 1e-6
            difference = float(jax.jit(total)(start + step) - value)
            assert float(slope.sum()) == pytest.approx(difference / step, rel=1e-3, abs=1e-4)
