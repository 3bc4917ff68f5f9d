"""Fit the model that in.npz names with stochtree, EconML or statsmodels, and write out.npz."""

import time
import warnings

import numpy as np

warnings.simplefilter("ignore")
given = np.load("in.npz")
x, treated, y = given["x"], given["treated"], given["y"]


def bcf():
    from stochtree import BCFModel

    model, test = BCFModel(), given["test_x"]
    start = time.perf_counter()
    settings = {"random_seed": 0}
    model.sample(x, treated, y, X_test=test, Z_test=np.ones(len(test)), general_params=settings)
    draws = model.tau_hat_test.reshape(len(test), -1)
    return np.column_stack([draws.mean(axis=1), *np.quantile(draws, [0.05, 0.95], axis=1)]), start


def causal_forest():
    from econml.dml import CausalForestDML

    start, test = time.perf_counter(), given["test_x"]
    model = CausalForestDML(discrete_treatment=True, random_state=0).fit(y, treated, X=x)
    return np.column_stack([model.effect(test), *model.effect_interval(test, alpha=0.1)]), start


def regression(kind):
    """The ratio of each column of `treated`, adjusted for `x`, with its 95% interval."""
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    start, design = time.perf_counter(), np.hstack([treated, x])
    if kind == "Cox":
        fit = PHReg(y[:, 0], design, y[:, 1], ties="efron").fit()
    else:
        fit = OrderedModel(y[:, 0], design, distr="logit").fit(method="bfgs", maxiter=2000, disp=False)
    return np.exp(fit.params[:, None] + 1.96 * fit.bse[:, None] * [0, -1, 1])[: treated.shape[1]], start


name, seconds = str(given["model"]), []
for _ in range(int(given.get("repeats", 1))):
    found, start = {"BCF": bcf, "causal forest": causal_forest}.get(name, lambda: regression(name))()
    seconds.append(time.perf_counter() - start)
np.savez("out.npz", found=found, seconds=seconds)
