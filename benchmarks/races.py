"""Side by side with Contextualized-ML, scikit-survival and an eager PyTorch loop. Times are medians."""

import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pandas as pd
import workloads
from harness import run_peer, show, split, studies
from kinds import survival_arrays
from timings import COMMAND, command_seconds, seconds, study_folder

from ctlmeta import CTLRegressor, combine, open_study
from ctlmeta.core import members
from ctlmeta.core.arrays import stack
from ctlmeta.core.zeroshot import episodes
from ctlmeta.core.zeroshot.architecture import Architecture
from ctlmeta.data.simulation import simulate_cohort, simulate_treatment, simulate_trial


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
    with jax.default_device(jax.devices()[0]):
        row["all compiled, s"] = np.median([seconds(model.fit, train, train["y"]) for _ in range(repeats + 1)][1:])
    for batch in batches if peer else ():
        name, extra = ("peer", {}) if batch == 1 else (f"peer at {batch}", {"batch": batch})
        held_out = {"test_x": test.filter(like="x"), "test_c": test.filter(like="c")}
        found = run_peer(peer, **peer_arrays(train), **held_out, **extra, repeats=repeats)
        row |= {"peer, first, s": found["seconds"][0]} if batch == 1 else {}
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
    """At its default batch size the peer would take many minutes, so it gets only the faster one."""
    row = fit_row(100_000, 20, 1, options.peer, batches=[64])
    show(options, "Speed at 100,000 rows", pd.DataFrame({"100,000 × (20 + 20)": row}).T, 2)


def reptile(options):
    """176 rows in four groups, 40 inputs, 30 tasks, 100 meta-iterations, one learner."""
    rng = np.random.default_rng(0)
    x, values, group = rng.normal(size=(176, 40)), rng.normal(size=(30, 176)), np.arange(176) % 4
    tasks = episodes.index_tasks(x, group, values, np.zeros(30, bool), 4)
    member = episodes.Member(
        0, values[0], 1.0 * (group < 3), False, np.arange(4) == 3, np.ones(30), np.ones(30), 0.05, 0.5, 0.0, 0.001
    )
    structure = episodes.Structure(Architecture(), "sgd", 5, 100, 10, 1, False, 50, 512, 3)
    times = [seconds(members.run, episodes.fit_members, stack([member]), tasks, structure) for _ in range(100)]
    row = {"first, s": times[0], "warm, s": np.median(times[1:])}
    if options.peer:
        row["PyTorch, s"] = np.median(
            run_peer(options.peer, "torch_reptile.py", x=x, values=values, group=group, repeats=5)["seconds"]
        )
        row["ratio"] = row["PyTorch, s"] / row["warm, s"]
    show(options, "Speed of Reptile", pd.DataFrame({"176 rows": row}).T)


RIDGE = """
import sys
import pandas as pd
from sklearn.linear_model import RidgeCV
table = pd.read_csv("data.csv").dropna(subset=sys.argv[1])
RidgeCV().fit(table.drop(columns=sys.argv[1]).select_dtypes("number").fillna(0), table[sys.argv[1]])
"""


def command_round(method, table, study):
    """From an empty cache, with the ridge script before and after."""
    train, effects = f"train {method} data.csv --study study.toml -o model.ctlm", "effects model.ctlm data.csv"
    lines = {"train, first run": train, "train, later runs": train, "predict": "predict model.ctlm data.csv"}
    lines |= {"inspect": "inspect model.ctlm"} | ({"effects": effects} if {"group", "treatment"} & set(study) else {})
    with study_folder(table, study) as folder:
        script = partial(subprocess.run, [sys.executable, "-c", RIDGE, study["targets"][0]], cwd=folder, check=True)
        before, found = seconds(script), {name: command_seconds(line, folder) for name, line in lines.items()}
        return found | {"ridge script": (before + seconds(script)) / 2}


def commands(options):
    columns = {}
    for name, (method, simulated) in {
        "CTL": ("ctl", simulate_cohort(341, predictors=50, contexts=50)),
        "a treatment": ("ctl", simulate_treatment()),
        "zero-shot": ("zeroshot", simulate_trial()),
    }.items():
        medians = pd.DataFrame(command_round(method, *simulated[:2]) for _ in range(5)).median()
        columns |= {f"{name}, s": medians, f"{name}, ratio": medians / medians["ridge script"]}
    show(options, "Speed of commands", pd.DataFrame(columns).loc[[*medians.index]], 2)


def evaluations(options):
    """Whole commands from an empty cache, in turn with those of version 0.1.0."""
    rows, programs = {}, {"s": COMMAND} | ({"0.1.0, s": options.release} if options.release else {})
    for method, shape in (("network", "100 variables"), ("ctl", "5,000 predictors")):
        line, given = workloads.command_lines(method, shape)["evaluate --report"], workloads.TABLES[method][shape]()

        def once(program, line=line, given=given):
            with study_folder(*given) as folder:
                return command_seconds(line, folder, program)

        row = pd.DataFrame({name: once(each) for name, each in programs.items()} for _ in range(3)).median()
        rows[method, shape] = {**row} | ({"ratio": row["0.1.0, s"] / row["s"]} if options.release else {})
    show(options, "Speed of evaluate", pd.DataFrame(rows).T, 1)


def refits(options, count=200, rows=400):
    """Bootstrap refits of a default fit: as one program, and by the estimator, after each has compiled."""
    table = simulate_cohort(rows).table
    counts = np.random.default_rng(0).multinomial(rows, np.full(rows, 1 / rows), count)
    model, together = CTLRegressor(predictors="x*", context={"c": "c*"}), workloads.refits(table, counts)
    row = {"`vmap`, first, s": seconds(together), "`vmap`, warm, s": seconds(together)}

    def loop():
        return [model.fit(table, table["y"], each).predict(table) for each in counts]

    model.fit(table, table["y"])
    row["loop, s"] = seconds(loop)
    row["ratio"] = row["loop, s"] / row["`vmap`, warm, s"]
    with jax.default_device(jax.devices()[0]):
        model.fit(table, table["y"])
        row["loop, all compiled, s"] = seconds(loop)
    show(options, "Speed of refits", pd.DataFrame({count: row}).T, 2)


def growth(options):
    """Warm times at ten times the size."""
    rows, sizes = {}, (10_000, 100_000)
    for size in sizes:
        opened = open_study("ctl", *simulate_cohort(size, target_kind="time")[:2])
        rows[f"a censored time, {size:,} rows"] = min(seconds(opened.fit) for _ in range(2))
    sites = [open_study("ctl", *simulate_cohort(200, draw=n, contexts=14)[:2]).fit() for n in range(40)]
    for size in (4, 40):
        rows[f"`combine`, {size} sites"] = min(seconds(combine, sites[:size]) for _ in range(2))
    show(options, "Growth", pd.Series(rows).to_frame("warm, s"), 2)


def survival(options):
    """The peer times its whole search for a penalty, without its imports or the preparation of its arrays."""
    rows = {}
    for folder, study, model, table, y in studies(options, "ctl", under="survival"):
        if not options.only and folder.name not in ("actg320", "colon_adjuvant", "flchain", "gbsg2", "smart_vascular"):
            continue
        train, test = split(table.dropna(subset=list(y)), 0)
        times = [seconds(model.fit, train, train[list(y)]) for _ in range(6)]
        rows[folder.name] = row = {"first, s": times[0], "warm, s": np.median(times[1:])}
        if options.survival_peer:
            arrays = survival_arrays(study, train, test)
            found = run_peer(options.survival_peer, "survival_peer.py", models=["Cox"] * 3, **arrays)
            row["tuned Cox, s"] = np.median(found["seconds"])
            row["ratio"] = row["tuned Cox, s"] / row["warm, s"]
    if rows:
        show(options, "Speed of the survival fit", pd.DataFrame(rows).T)


PARTS = {"fits": fits, "survival": survival, "reptile": reptile, "commands": commands, "long": long_fit}
PARTS |= {"evaluate": evaluations, "refits": refits, "growth": growth}
