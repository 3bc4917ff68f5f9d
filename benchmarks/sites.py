"""Several real sites: borrowing from their files, combining those, and borrowing from models of other outcomes."""

import numpy as np
import pandas as pd
from harness import Runs, show, studies, with_geometric_mean
from kinds import brier_score
from sklearn.base import clone

import ctlmeta

TCGA = "tcga_pancancer_protein"


def error(model, test):
    """Squared error, or for a time the Brier score at the quartiles of the test rows' events."""
    (target,) = model.targets_
    if target.timeline is not None:
        time, event = target.observed(test).T
        times = np.quantile(time[event == 1], [0.25, 0.5, 0.75])
        return float(brier_score(model.predict_survival(test, times), time, event, times))
    predicted = target.expected(model.predicted(model.read(test))[0][1])
    return float(np.mean((predicted - target.observed(test)) ** 2))


def fitted(model, rows, outcome, **settings):
    """Sites' populations differ, and the studies' values are real."""
    return clone(model).set_params(real="*", same_units="*", **settings).fit(rows, rows[outcome])


def site_studies(options):
    for folder, study, model, table, y in studies(options, "ctl", under="sites"):
        yield folder.name, study["site"], model, table, list(y)
    for folder, study, model, table, _ in studies(options, "ctl", under="omics"):
        for target in ("purity", "genome_doubled") if folder.name == TCGA else ():
            yield target, study["site"], model, table, [target]


def dealt(table, column, outcome):
    """Eight sites of 110 rows or more, each with its rows in a random order."""
    rng, table = np.random.default_rng(0), table.dropna(subset=outcome)
    sizes = table.groupby(column).size()
    chosen = rng.permutation(sizes.index[sizes >= 110])[:8]
    return {str(name): (own := table[table[column] == name]).iloc[rng.permutation(len(own))] for name in chosen}


def site_errors(column, model, table, outcome):
    sites, found = dealt(table, column, outcome), []
    files = {name: fitted(model, rows[:150], outcome) for name, rows in sites.items()}
    for name, rows in list(sites.items())[:4]:
        train, test, others = rows[:50], rows[50:650], {other: files[other] for other in sites if other != name}
        pooled = pd.concat(sites[other][:150] for other in others)
        models = {
            "alone": fitted(model, train, outcome),
            "with the others' files": fitted(model, train, outcome, upstream=others),
            "all rows pooled": fitted(model, pd.concat([pooled, train]), outcome),
            "combined": ctlmeta.combine(others, same_units="*"),
            "others' rows pooled": fitted(model, pooled, outcome),
        }
        found.append({label: error(each.set_params(real="*"), test) for label, each in models.items()})
    return pd.DataFrame(found).mean().to_dict()


def site_table(options):
    runs = Runs(options, "sites")
    errors = pd.DataFrame(
        {name: runs.get("default", (name,), site_errors, *rest) for name, *rest in site_studies(options)}
    ).T
    ratios = errors[["with the others' files", "all rows pooled"]].div(errors["alone"], axis=0)
    ratios["`combine` at a new site, over pooled rows"] = errors["combined"] / errors["others' rows pooled"]
    show(options, "Real sites", with_geometric_mean(ratios))


def other_outcomes(model, table, targets):
    table = table.iloc[np.random.default_rng(0).permutation(len(table))]
    far, near = table[: (count := min(int(0.7 * len(table)), 2500))], table[count:]
    files, found = {name: fitted(model, far, [name]) for name in targets}, {}
    for target in targets:
        rows, upstream, errors = (
            near.dropna(subset=target),
            {name: files[name] for name in targets if name != target},
            [],
        )
        for seed in range(8):
            own = rows.iloc[np.random.default_rng(seed).permutation(len(rows))]
            errors.append(
                [
                    error(fitted(model, own[:80], [target], upstream=each, random_state=seed), own[80:580])
                    for each in (None, upstream)
                ]
            )
        found[target] = np.divide(*np.mean(errors, axis=0)[::-1])
    return found


def outcome_table(options):
    runs, ratios = Runs(options, "other-outcomes"), {}
    for folder, study, model, table, _ in studies(options, "ctl", under="omics"):
        targets = [name for name in study["targets"] if name not in study.get("event", {})]
        ratios |= runs.get("default", (folder.name,), other_outcomes, model, table, targets)
    show(options, "Other outcomes", with_geometric_mean(pd.Series(ratios).to_frame("over going alone")))


def drug_study(rows, effect, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 7)), columns=["x1", "x2", "x3", "x4", "x5", "c1", "c2"])
    table["drug"] = rng.integers(2, size=rows)
    signal = table.iloc[:, :6] @ np.array([0.6, -0.5, 0.4, 0.3, 0, 0.4]) + effect * table["drug"]
    return table.assign(y=signal + rng.normal(size=rows))


def opposed(local, fits):
    """The upstream has 2,000 rows and a drug effect of 0.5, in units of the noise."""
    model, found = ctlmeta.CTLRegressor(predictors=["x*", "drug"], context=["c*"]), []
    upstream = [fitted(model, drug_study(2000, 0.5, [1, seed]), ["y"]) for seed in range(5)]
    for seed in range(fits):
        table = drug_study(160, local, [2, seed])
        own = fitted(model, table, ["y"], upstream={"far": upstream[seed % 5]})
        slope, spread = (each(table)["drug"].mean() for each in (own.coefficients, own.coefficient_errors))
        tests = own.disagreements(table)
        flagged = tests["term"][tests["p"] < 0.05 / len(tests)].tolist()
        found.append(
            {
                "estimate": slope,
                "standard error": spread,
                "95% coverage": float(abs(slope - local) <= 1.96 * spread),
                "drug flagged": float("drug" in flagged),
                "another flagged": float(bool(set(flagged) - {"drug"})),
            }
        )
    return pd.DataFrame(found).mean().to_dict()


def opposed_table(options):
    runs = Runs(options, "opposed")
    rows = {
        f"local effect {local:g}": runs.get("default", (local,), opposed, local, options.fits or 100)
        for local in (0.5, 0.0, -0.5, -1.5)
    }
    show(options, "An upstream that disagrees", pd.DataFrame(rows).T)


PARTS = {"sites": site_table, "other-outcomes": outcome_table, "opposed": opposed_table}
