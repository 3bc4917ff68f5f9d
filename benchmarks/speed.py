"""Speed with default settings, beside Contextualized-ML and an eager PyTorch loop. Times are medians."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from harness import arguments, run_peer, show

from ctlmeta import CTLRegressor
from ctlmeta.core import episodes, members
from ctlmeta.core.arrays import stack
from ctlmeta.core.learner import BaseLearner
from ctlmeta.data.simulation import simulate_cohort

COMMAND = str(Path(sys.executable).with_name("ctlmeta"))


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def cohorts(rows, size):
    shape = {"predictors": size, "contexts": size}
    return simulate_cohort(rows, **shape).table, simulate_cohort(2000, draw=1, **shape).table


def peer_arrays(train):
    y = train["y"].to_numpy()
    return {"x": train.filter(like="x"), "c": train.filter(like="c"), "y": (y - y.mean()) / y.std()}


def fit_row(rows, size, repeats, peer, batches=(1, 64)):
    (train, test), model = cohorts(rows, size), CTLRegressor(predictors="x*", context={"c": "c*"})
    times = [seconds(model.fit, train, train["y"]) for _ in range(repeats + 1)]
    row = {
        "first, s": times[0],
        "warm, s": np.median(times[1:]),
        "MSE": np.mean((model.predict(test) - test["y"]) ** 2),
    }
    for batch in batches if peer else ():
        name, extra = ("peer", {}) if batch == 1 else (f"peer at {batch}", {"batch": batch})
        held_out = {"test_x": test.filter(like="x"), "test_c": test.filter(like="c")}
        found = run_peer(peer, **peer_arrays(train), **held_out, **extra, repeats=repeats)
        row[f"{name}, s"] = np.median(found["seconds"])
        row[f"{name}, ratio"] = row[f"{name}, s"] / row["warm, s"]
        row[f"{name}, MSE"] = np.mean((train["y"].mean() + train["y"].std() * found["predicted"] - test["y"]) ** 2)
    return row


def fits(options):
    rows = {
        "341 × (50 + 50)": fit_row(341, 50, 5, options.peer),
        "2,000 × (20 + 20)": fit_row(2000, 20, 3, options.peer),
    }
    show(options, "Speed of the CTL fit", pd.DataFrame(rows).T, 2)


def long_fit(options):
    """The peer takes many minutes here."""
    show(
        options,
        "Speed at 100,000 rows",
        pd.DataFrame({"100,000 × (20 + 20)": fit_row(100_000, 20, 1, options.peer)}).T,
        2,
    )


def million(options):
    """Run this part first or alone, as its memory figure is the whole process's."""
    train, model = cohorts(1_000_000, 20)[0], CTLRegressor(predictors="x*", context={"c": "c*"})
    row = {
        "first, s": seconds(model.fit, train, train["y"]),
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }
    show(options, "Speed at a million rows", pd.DataFrame({"1,000,000 × (20 + 20)": row}).T, 1)


def reptile(options):
    """176 rows in four groups, 40 inputs, 30 tasks, 100 meta-iterations, one learner."""
    rng = np.random.default_rng(0)
    x, values, group = rng.normal(size=(176, 40)), rng.normal(size=(30, 176)), np.arange(176) % 4
    tasks = episodes.index_tasks(x, group, values, np.zeros(30, bool), 4)
    member = episodes.Member(
        0, values[0], 1.0 * (group < 3), False, np.arange(4) == 3, np.ones(30), np.ones(30), 0.05, 0.5, 0.0, 0.001
    )
    structure = episodes.Structure(BaseLearner(4, activation="tanh"), "sgd", 5, 100, 10, 1, False, 50)
    times = [seconds(members.run, episodes.fit_member, stack([member]), tasks, structure) for _ in range(10)]
    row = {"first, s": times[0], "warm, s": np.median(times[1:])}
    if options.peer:
        row["PyTorch, s"] = np.median(
            run_peer(options.peer, "torch_reptile.py", x=x, values=values, group=group, repeats=5)["seconds"]
        )
        row["ratio"] = row["PyTorch, s"] / row["warm, s"]
    show(options, "Speed of Reptile", pd.DataFrame({"176 rows": row}).T)


def commands(options):
    train = cohorts(341, 50)[0]
    with tempfile.TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}

        def run(line):
            given = {
                "cwd": folder,
                "env": environment | {"CTLMETA_CACHE": folder},
                "capture_output": True,
                "check": True,
            }
            return seconds(subprocess.run, [COMMAND, *line.split()], **given)

        train.to_csv(Path(folder, "data.csv"), index=False)
        line = "train ctl data.csv --target y --predictors x* --context c=c* -o model.ctlm"
        rows = {"train, first run": run(line), "train, later runs": np.median([run(line) for _ in range(3)])}
        table = pd.Series(rows).to_frame("seconds")
        if options.peer:
            table["peer's script, s"] = np.median(
                [seconds(run_peer, options.peer, **peer_arrays(train)) for _ in range(3)]
            )
            table["ratio"] = table["peer's script, s"] / table["seconds"]
        for line in ("predict model.ctlm data.csv", "--help"):
            table.loc[line.split()[0], "seconds"] = np.median([run(line) for _ in range(3)])
    show(options, "Speed of commands", table, 2)


PARTS = {"million": million, "fits": fits, "reptile": reptile, "commands": commands, "long": long_fit}


def main():
    parser = arguments(__doc__, studies=False)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    options = parser.parse_args()
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores")
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
