"""Treatment effects where the post measures carry all of them: bias, coverage, and interactions that are not there.

One table has an outcome of each kind, and the last arm has none of them. Each fit is also applied to a new trial.
"""

import numpy as np
import pandas as pd
from harness import Runs, show
from scipy.special import expit, logit, softmax

from ctlmeta import ZeroShotModel

ROWS, FITS, SHIFTED, LEVEL, POPULATION = 400, 100, 10, 0.9, 400_000
DESIGNS = {"two arms": [0.0, 0.7], "four arms": [0.0, 0.4, -0.3, 0.7]}
NEW_TRIAL, NEW_LEVEL = [0.0, -0.6], 0.4  # its arms' shifts, and one that all of them share
HORIZONS, CUTS, GRADES = np.array([1.0, 2.0]), np.array([-1.5, 0.0, 1.5]), np.array([-1.0, 0.0, 1.0])
TARGETS = ["number", "yes", "grade", "visits", "time", "event", "rating"]
KINDS = {"count": "visits", "exposure": "years", "event": {"time": "event"}, "ordinal": "rating"}
SHOWN = {  # the measures in the table
    ("number", "difference"): "number: difference",
    ("yes=1", "difference"): "yes or no: difference",
    ("yes=1", "risk ratio"): "yes or no: risk ratio",
    ("yes=1", "odds ratio"): "yes or no: odds ratio",
    ("grade=c", "difference"): "three classes: difference",
    ("grade=c", "odds ratio"): "three classes: odds ratio",
    ("visits per unit of years", "difference"): "count: difference",
    ("visits per unit of years", "rate ratio"): "count: rate ratio",
    ("event by time 2", "difference"): "time: difference in risk",
    ("time", "hazard ratio"): "time: hazard ratio",
    ("rating=3", "difference"): "scale: difference in the top share",
    ("rating", "cumulative odds ratio"): "scale: cumulative odds ratio",
}


def people(rng, shift):
    """The inputs, and the score from which every outcome is drawn. Sex has no part in it."""
    pre, shared = rng.normal(size=(len(shift), 3)), rng.normal(size=(len(shift), 1))
    post = 0.5 * pre + shift[:, None] * [1.0, 0.8, 0.3] + 0.5 * shared + 0.7 * rng.normal(size=pre.shape)
    table = pd.DataFrame(np.hstack([pre, post]), columns=["c1", "c2", "c3", "x1", "x2", "x3"])
    return table.assign(sex=rng.integers(2, size=len(shift))), post @ [0.5, 0.3, 0.0] + 0.2 * pre[:, 0] - 0.3


def trial(seed, shifts):
    rng, arm = np.random.default_rng(seed), np.arange(ROWS) % len(shifts)
    table, score = people(rng, np.array(shifts)[arm])
    years, time, end = rng.uniform(0.5, 2, ROWS), rng.exponential(2 / np.exp(score)), rng.uniform(1, 6, ROWS).clip(0, 3)
    return table.assign(
        arm=arm,
        years=years,
        number=score + 0.7 * rng.normal(size=ROWS),
        yes=1.0 * (score + rng.logistic(size=ROWS) > 0),
        grade=np.array(list("abc"), object)[(np.outer(score, GRADES) + rng.gumbel(size=(ROWS, 3))).argmax(axis=1)],
        visits=rng.poisson(years * np.exp(score) * rng.gamma(4, 1 / 4, ROWS)),
        time=np.minimum(time, end),
        event=1.0 * (time <= end),
        rating=CUTS.searchsorted(score + rng.logistic(size=ROWS)),
    )


def truth(arm, control):
    """The population's effects in the order of SHOWN, with ratios as logarithms."""

    def scales(shift):
        score = people(np.random.default_rng(0), np.full(POPULATION, shift))[1][:, None]
        yes, grade, rate = expit(score).mean(), softmax(score * GRADES, axis=1)[:, 2].mean(), np.exp(score).mean()
        risks, above = -np.expm1(-np.exp(score) * HORIZONS / 2).mean(axis=0), expit(score - CUTS).mean(axis=0)
        shares = [yes, np.log(yes), logit(yes), grade, logit(grade)]
        latent = [risks[1], np.log(-np.log1p(-risks)).mean(), above[2], logit(above).mean()]
        return np.array([score.mean(), *shares, rate, np.log(rate), *latent])

    return scales(arm) - scales(control)


def shown(found):
    """The rows of SHOWN, with ratios as logarithms, and the interaction's p-value."""
    overall = found[found["subgroup"].isna()].set_index(["target", "measure"]).loc[list(SHOWN)]
    ends = overall[["estimate", "lower", "upper", "lower_if_valid", "upper_if_valid"]].to_numpy(copy=True)
    ratios = np.array([measure != "difference" for _, measure in SHOWN])
    ends[ratios] = np.log(ends[ratios])
    return np.column_stack([ends, found.groupby(["target", "measure"])["interaction_p"].max()[list(SHOWN)]]).tolist()


def run(seed, shifts):
    table, last = trial([seed, 0], shifts), len(shifts) - 1
    y = table[TARGETS].mask(table["arm"] == last)
    # With every post measure at hand the base learner has no part in an effect, so it is hardly trained.
    brief = {"meta_iterations": 1, "final_steps": 1, "restarts": 1, "random_state": seed}
    roles = {"group": "arm", "pre": ["c*", "sex"], "post": "x*", "horizon": HORIZONS.tolist(), "real": "*"}
    model = ZeroShotModel(**roles, **KINDS, **brief).fit(table, y)
    found = {"own": shown(model.effects(table, y, LEVEL, "sex").query(f"group == {last}"))}
    other = trial([seed, 1], np.add(NEW_TRIAL, NEW_LEVEL))
    found["new"] = shown(model.effects(other, None, LEVEL, "sex", new_study=True))
    found["prognostic"] = shown(model.effects(table, y, LEVEL, "c1").query(f"group == {last}"))[0][-1]
    if seed < SHIFTED:
        unmoved = model.effects(trial([seed, 1], NEW_TRIAL), new_study=True)["estimate"][0]
        found["moved"] = abs(found["new"][0][0] / unmoved - 1)
    return found


def summary(found, true):
    estimate, lower, upper, least, most, p = np.moveaxis(np.array(found), 2, 0)
    columns = {
        "bias / true": estimate.mean(axis=0) / true - 1,
        "plain 90% covers": ((least <= true) & (true <= most)).mean(axis=0),
        "plain standard error / real": (most - least).mean(axis=0) / (2 * 1.65 * estimate.std(axis=0)),
        "wide 90% covers": ((lower <= true) & (true <= upper)).mean(axis=0),
        "false interaction at 5%": (p < 0.05).mean(axis=0),
    }
    table = pd.DataFrame(columns, list(SHOWN.values()))
    return pd.concat([table, table.mean().to_frame("**mean**").T])


def tables(options):
    runs, checks = Runs(options, "effects"), {}
    for design, shifts in DESIGNS.items():
        if options.only and design not in options.only:
            continue
        found = pd.DataFrame(runs.get("default", (design, seed), run, seed, shifts) for seed in range(FITS))
        show(options, f"Effects with {design}", summary(found["own"].tolist(), truth(shifts[-1], shifts[0])), 2)
        true = truth(*np.add(NEW_TRIAL, NEW_LEVEL)[::-1])
        show(options, f"Effects in a new trial, from {design}", summary(found["new"].tolist(), true), 2)
        checks[design] = {
            "largest relative change when a whole trial is shifted": found["moved"].max(),
            "false interaction with a prognostic input at 5%": (found["prognostic"] < 0.05).mean(),
        }
    show(options, "Further checks of a number's effect", pd.DataFrame(checks).T)
