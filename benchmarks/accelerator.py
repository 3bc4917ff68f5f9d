"""Each fit on an accelerator and on the same machine's CPU: its time, and how far apart the two models are."""

import jax
import numpy as np
import pandas as pd
import workloads
from harness import show
from timings import first_and_later, seconds

from ctlmeta import open_study
from ctlmeta.data.simulation import simulate_cohort, simulate_treatment

FITS = {
    "CTL, 341 × (50 + 50)": ("ctl", lambda: simulate_cohort(341, predictors=50, contexts=50)),
    "CTL, 2,000 × (20 + 20)": ("ctl", lambda: simulate_cohort(2000, predictors=20, contexts=20)),
    "CTL, 20,000 × (20 + 20)": ("ctl", lambda: simulate_cohort(20_000, predictors=20, contexts=20)),
    "CTL, 300,000 × (20 + 20)": ("ctl", lambda: simulate_cohort(300_000, predictors=20, contexts=20)),
    "CTL, 400 × 5,000 predictors": ("ctl", lambda: workloads.cohort(400, 5000)),
    "CTL, a time and a treatment, 600 rows": ("ctl", lambda: simulate_treatment(target_kind="time")),
    "zero-shot, 240 rows": ("zeroshot", lambda: workloads.trial(240)),
    "network, 400 × 100 variables": ("network", lambda: workloads.network(400, 100)),
}


def on_both(compute):
    """`compute` fits, and returns a function that predicts. By default, a small fit runs on NumPy."""
    row, found = {}, []
    for name, device in (("accelerator", jax.devices()[0]), ("CPU", jax.devices("cpu")[0])):
        with jax.default_device(device):
            row[f"{name}, s"] = first_and_later(lambda: seconds(lambda: found.append(compute())))
            found[-2:] = [np.asarray(found[-1]())]
    row["default, s"] = first_and_later(lambda: seconds(compute))
    row["difference, SDs"] = f"{np.sqrt(np.mean((found[0] - found[1]) ** 2)) / found[1].std():.0e}"
    print(row, flush=True)
    return row


def fit_row(method, table, study, *_):
    opened = open_study(method, table, study)

    def compute():
        model = opened.fit()
        return lambda: model.predict_table(table[:2000]).filter(regex="_pred$" if method != "network" else "v")

    return on_both(compute)


def table(options):
    if jax.default_backend() == "cpu":
        return print("The part `accelerator` needs a GPU or TPU.")
    rows = {name: fit_row(method, *simulated()) for name, (method, simulated) in FITS.items()}
    counts = np.random.default_rng(0).multinomial(400, np.full(400, 1 / 400), 200)
    refits = workloads.refits(simulate_cohort().table, counts)
    rows["200 refits of 400 rows under `vmap`"] = on_both(lambda: refits().copy)
    return show(options, "On an accelerator", pd.DataFrame(rows).T)
