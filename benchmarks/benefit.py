"""Treatments in CTL: each person's benefit, the average effect, and the checks that `evaluate` makes."""

import numpy as np
import pandas as pd
from harness import Runs, run_peer, show, standardized, studies
from timings import seconds

from ctlmeta import open_study
from ctlmeta.data.simulation import simulate_treatment
from ctlmeta.evaluation import evaluate

PEERS, KINDS, ROWS = ("BCF", "causal forest"), (None, "binary", "count", "ordinal", "time"), 400
TRIALS = {
    "colon_adjuvant": ("survival", "rx", "Obs", "Cox"),
    "actg320": ("survival", "indinavir", None, "Cox"),
    "ist_recovery": ("ordinal", "aspirin", None, "proportional odds"),
}


def peer_arrays(study, table, test):
    x, test_x = standardized(table, study["context"]["baseline"], table["y"], test)
    return {"x": x, "treated": table["treated"].to_numpy(float), "y": table["y"].to_numpy(), "test_x": test_x}


def individual(name, study, model, table, test, peer):
    if name == "default":
        found = model.fit(table, table["y"]).benefit(test).to_numpy()
    else:
        found = run_peer(peer, "causal_peer.py", model=name, **peer_arrays(study, table, test))["found"]
    truth = test["true_benefit"].to_numpy()
    covered = (found[:, 1] <= truth) & (truth <= found[:, 2])
    return {"RMSE": np.sqrt(np.mean((found[:, 0] - truth) ** 2)), "90% coverage": covered.mean()}


def individual_table(options):
    runs, names, found = Runs(options, "benefit"), ["default", *PEERS * bool(options.causal_peer)], []
    for folder, study, model, table, _ in studies(options, "ctl", under="benefit"):
        given = study, model, table, pd.read_csv(folder / "test.csv"), options.causal_peer
        for name in names:
            keys = {"model": name, "set": folder.name.split("_")[0].upper()}
            found.append(keys | runs.get(name, (folder.name,), individual, name, *given))
    means = pd.DataFrame(found).groupby(["model", "set"], sort=False).mean().unstack()
    show(options, "Individual effects", means.set_axis(means.columns.map(", ".join), axis=1))


def race(options):
    """A fit and every test row's interval. Peers time themselves, without their imports."""
    rows = {}
    for folder, study, model, table, y in studies(options, "ctl", under="benefit"):
        if options.only or folder.name in ("acic_1", "acic_2", "ihdp_1"):
            test = pd.read_csv(folder / "test.csv")
            times = [seconds(lambda *given: model.fit(*given).benefit(test), table, y) for _ in range(6)]  # noqa: B023
            rows[folder.name] = row = {"first, s": times[0], "warm, s": np.median(times[1:])}
            for name in PEERS * bool(options.causal_peer):
                arrays = peer_arrays(study, table, test)
                found = run_peer(options.causal_peer, "causal_peer.py", model=name, repeats=3, **arrays)
                row |= {f"{name}, s": (own := np.median(found["seconds"])), f"{name}, ratio": own / row["warm, s"]}
    show(options, "Speed of benefits", pd.DataFrame(rows).T, 2)


def opened(kind, rows=ROWS, **design):
    table, study, truth = simulate_treatment(rows, target_kind=kind, **design)
    return open_study("ctl", table, study | {"real": "*"}), truth.iloc[:, -1].to_numpy()


def one_study(kind, seed, design):
    """A time's benefit is its risk by 730 days. A scale's average effect is on the chance of its top label."""
    study, truth = opened(kind, seed=seed, **design)
    model = study.fit()
    effects, own = model.effects(study.table, study.y), model.benefit(study.table)
    found = effects[effects["measure"] == "difference"].iloc[-1][["estimate", "lower", "upper"]].to_dict()
    ratio = effects.iloc[-1][["estimate", "lower", "upper"]].add_prefix("ratio_").to_dict()
    covered = np.mean((own["lower"] <= truth) & (truth <= own["upper"]))
    return found | ratio | {"people": covered, "varies": float(model.heterogeneous_)}


def true_effect(kind, design):
    """In a population so large that its own error is nothing."""
    table, _, truth = simulate_treatment(2_000_000, seed=10**6, target_kind=kind, **design | {"confounding": 0.0})
    if kind != "ordinal":
        return truth.iloc[:, -1].mean()
    return (table["rating"] == "excellent").groupby(table["arm"]).mean() @ np.array([1, -1])


def average_row(kind, design, fits):
    found, truth = pd.DataFrame(one_study(kind, seed, design) for seed in range(fits)), true_effect(kind, design)
    spread = found["estimate"].std()
    row = {
        "bias / SE": (found["estimate"].mean() - truth) / spread,
        "95% coverage": ((found["lower"] <= truth) & (truth <= found["upper"])).mean(),
        "stated SE / SE": (found["upper"] - found["lower"]).mean() / 3.92 / spread,
        "people's 90% coverage": found["people"].mean(),
        "variation claimed": found["varies"].mean(),
    }
    if kind in ("time", "ordinal") and not design["modification"]:
        row["ratio's coverage"] = found["ratio_lower"].le(np.exp(-0.5)).mul(found["ratio_upper"] >= np.exp(-0.5)).mean()
    return row


def average_table(options):
    runs, rows = Runs(options, "average-effects"), {}
    designs = {
        "randomised, varying": {"modification": 1.0, "confounding": 0.0},
        "confounded, constant": {"modification": 0.0, "confounding": 1.0},
    }
    for kind in KINDS:
        for label, design in designs.items():
            if not options.only or (kind or "number") in options.only:
                key = kind or "number", label
                rows[key] = runs.get("default", key, average_row, kind, design, options.fits or 400)
    show(options, "Average effects", pd.DataFrame(rows).T)


def checked(kind, modification, seed):
    study, truth = opened(kind, 500, seed=seed, modification=modification, confounding=1.0)
    checks = evaluate(*study, baselines=["mean"], repeats=1).benefit
    everyone = checks.policies.query("aim == 'lower' and policy == 'placebo'").iloc[0]
    return {
        "heterogeneity claimed": float(checks.heterogeneity["p"].iloc[0] < 0.05),
        "gain over placebo": everyone["gain"],
        "over the best rule's": everyone["gain"] / -np.minimum(truth, 0).mean(),
    }


def check_table(options):
    def row(modification):
        return pd.DataFrame(checked(None, modification, seed) for seed in range(options.fits or 100)).mean().to_dict()

    runs = Runs(options, "benefit-checks")
    rows = {label: runs.get("default", (label,), row, size) for label, size in (("constant", 0.0), ("varying", 1.0))}
    show(options, "Held-out checks of benefit", pd.DataFrame(rows).T)


def trial_table(options):
    """Both are adjusted for all of the study's other inputs."""
    rows = {}
    for under in ("survival", "ordinal"):
        for folder, study, model, table, y in studies(options, "ctl", under=under):
            if folder.name in TRIALS:
                rows |= trial_rows(folder.name, study, model, table, list(y), options.causal_peer)
    show(options, "Effects in real trials", pd.DataFrame(rows).T)


def trial_rows(name, study, model, table, outcomes, peer):
    _, treatment, control, kind = TRIALS[name]
    inputs = [each for own in (study["predictors"], *study["context"].values()) for each in own if each != treatment]
    table = table.dropna(subset=[treatment, *outcomes])
    model.set_params(treatment=treatment, control=control, predictors=None, context={"baseline": inputs})
    effects = model.fit(table, table[outcomes]).effects(table).query("headline")
    found = {"ctlmeta": effects[["estimate", "lower", "upper"]].to_numpy()}
    if peer:
        y = model.targets_[0].observed(table[outcomes])
        x = standardized(table, inputs, y[:, 0])[0]
        axes, sizes, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)  # labels' indicators are collinear
        treated = np.column_stack([table[treatment] == arm for arm in effects["group"]]).astype(float)
        x = axes[:, sizes > 1e-6 * sizes[0]] * len(x) ** 0.5
        found["regression"] = run_peer(peer, "causal_peer.py", model=kind, x=x, treated=treated, y=y)["found"]
    return {
        (name, f"{treatment} {row.group}", row.measure): {
            own: "{:.3f} ({:.3f} to {:.3f})".format(*values[n]) for own, values in found.items()
        }
        for n, row in enumerate(effects.itertuples())
    }


PARTS = {
    "benefit": individual_table,
    "average-effects": average_table,
    "benefit-checks": check_table,
    "real-trials": trial_table,
}
