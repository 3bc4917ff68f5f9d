"""The zero-shot paper's experiments, through `evaluate`, on the targets that have a baseline.

As in the paper, a trial's target is whether it increased, and a diary's is its change.
"""

import numpy as np
import pandas as pd
from harness import Runs, show, studies
from paper_claims import judged, mean_of, raised, written
from scipy import stats
from sklearn.base import clone

from ctlmeta.core.zeroshot.meta import FINAL_STEPS
from ctlmeta.evaluation import evaluate
from ctlmeta.evaluation.scores.metrics import mean
from ctlmeta.evaluation.scores.resampling import CONFIDENCE, Estimate, Resampling

LEARNED = ("ridge", "random forest", "AdaBoost", "gradient boosting", "k-nearest neighbours")
SETTINGS = {
    "baselines": {"recipe": "paper", "meta_iterations": 0},
    "paper": {"recipe": "paper"},
    "paper, trained longer": {"recipe": "paper", "final_steps": FINAL_STEPS},
    "paper, tuned": {"recipe": "paper", "tune": 6},
    "default": {},
}
RECIPES = tuple(SETTINGS)[1:]
LONGER = "base learner, trained longer"
ORDER = ["mean", "median", *LEARNED, "base learner", LONGER, *RECIPES[:-1], "surrogate index", "default"]


def evaluated(name, study, model, table, outcome):
    """A record for each contender, target and hidden group. The baselines come with the base learner."""
    targets = [each for each in study["targets"] if each in study["baseline"]]
    result = evaluate(
        clone(model).set_params(outcome=outcome, **SETTINGS[name]),
        table.drop(columns=study["targets"]),
        table[targets],
        baselines="all" if name == "baselines" else "mean",
        never_hold_out=study.get("never_hold_out"),
    )
    names = {"zero-shot": name} if name in RECIPES else {"zero-shot": "base learner", "base learner alone": LONGER}
    return [
        {"model": names.get(contender, contender)} | record
        for own in result.outcomes
        for contender, held_out in result.predictions[own.name].items()
        if contender in names or name == "baselines"
        for record in by_group(own, held_out, result.protocol.splits)
    ]


def by_group(outcome, held_out, splits):
    """`shift` is how far the hidden group's mean lies from the others', in their standard deviations."""
    aucs, losses = {group: pair for group, *pair in held_out.aucs}, outcome.losses(held_out.values[0])
    for split in splits:
        if len(rows := np.flatnonzero(split.test & outcome.known)):
            trained = outcome.values[split.train & outcome.known]
            yield {
                "target": outcome.name,
                "group": split.name,
                **dict(zip(("training AUC", "AUC"), aucs.get(split.name, [np.nan] * 2), strict=True)),
                "shift": abs(outcome.values[rows].mean() - trained.mean()) / trained.std(),
                "variance": np.nanvar(outcome.values),
                "rows": rows.tolist(),
                "losses": losses[rows].tolist(),
            }


def results(options, diaries):
    """Each study's name, subjects and records. A diary is a study with a `subject`."""
    runs, outcome = Runs(options, "papers"), "change" if diaries else "increased"
    for folder, study, model, table, _ in studies(options, "zeroshot"):
        if ("subject" in study) == diaries and set(study["targets"]) & set(study.get("baseline", ())):
            records = [
                record
                for name in SETTINGS
                for record in runs.get(name, (folder.name, outcome), evaluated, name, study, model, table, outcome)
            ]
            yield folder.name, pd.factorize(table[study["subject"]])[0] if diaries else None, pd.DataFrame(records)


def correlation(first, second):
    known = first.notna() & second.notna()
    if known.sum() < 4:
        return Estimate(np.nan, np.nan, np.nan)
    found = stats.pearsonr(first[known], second[known])
    return Estimate(found.statistic, *found.confidence_interval(CONFIDENCE))


def trials(options):
    """A hidden group's targets are averaged, and the groups are the sample."""
    if not (found := [records.assign(study=name) for name, _, records in results(options, diaries=False)]):
        return
    records = pd.concat(found).set_index(["study", "group", "target", "model"])
    records = records.assign(Brier=records["losses"].map(np.mean), gap=records["AUC"] - records["training AUC"])
    by_target = records[["AUC", "Brier", "gap", "shift"]].astype(float).unstack("model")
    groups = by_target.groupby(["study", "group"]).mean()
    auc, brier, gap = (groups[key][[name for name in ORDER if name != "median"]] for key in ("AUC", "Brier", "gap"))
    columns = {"AUC": auc, "Brier": brier, "held-out less training AUC": gap}
    table = {title: {name: written(mean_of(own[name]), 3) for name in own} for title, own in columns.items()}
    show(options, "Zero-shot trials", pd.DataFrame(table))

    best, steadiest = (own[list(LEARNED)].mean().idxmax() for own in (auc, gap))
    surest = brier[list(LEARNED)].mean().idxmin()

    def claims(name):
        def over(rival):
            return judged(mean_of(auc[name] - auc[rival]), above=0, digits=3)

        gains = by_target["AUC", name] - by_target["AUC", best]
        leads = auc[name] > auc[list(LEARNED)].max(axis=1)
        return {
            "AUC is above chance (% over 0.5; reported about 20)": judged(
                mean_of(200 * auc[name] - 100), above=0, digits=0
            ),
            f"It is above the best baseline's, {best} (difference)": over(best),
            "It is above every baseline's in each group": f"{leads.sum()} of {len(leads)}",
            "It is above the base learner's (difference)": over("base learner"),
            "The same, with the base learner trained longer": over(LONGER),
            "The gain is larger where a group differs (correlation)": judged(
                correlation(by_target["shift", name], gains), above=0
            ),
            f"It overfits less than any baseline (gap less that of {steadiest})": judged(
                mean_of(gap[name] - gap[steadiest]), above=0, digits=3
            ),
            f"Not claimed: its Brier score is below the best baseline's, {surest}": judged(
                mean_of(brier[name] - brier[surest]), below=0, digits=3
            ),
        }

    show(options, "Claims on trials", pd.DataFrame({name: claims(name) for name in RECIPES}))


def drawn_errors(records, weights):
    """For each group and model, the mean standardised error under each weighting."""
    errors = {}
    for key, own in records.groupby(["group", "model"]):
        each = [mean(weights[:, row.rows], np.array(row.losses)) / row.variance for row in own.itertuples()]
        errors[key] = np.mean(each, axis=0)
    return pd.DataFrame(errors)


def diaries(options):
    """Intervals reweight subjects, so they are for these very groups."""
    tables, claims = {}, {}
    for study, subjects, records in results(options, diaries=True):
        resampling = Resampling.draw(np.random.default_rng(0), subjects)
        logs, margin = np.log(drawn_errors(records, resampling.weights)), resampling.margin(subjects >= 0)
        shifts = records.groupby("group")["shift"].mean().sort_values()
        for group, shift in shifts.items():
            ratios = {name: (logs[group, name] - logs[group, "mean"]).to_numpy() for name in ORDER[1:]}
            title = f"{study}: {group}, {shift:.1f} SD from the rest"
            tables[title] = {name: written(raised(margin.interval(own))) for name, own in ratios.items()}
        farthest = logs[shifts.index[-1]]
        best = farthest[list(LEARNED)].iloc[0].idxmin()
        rivals = {"the mean (ratio; reported under 0.4)": "mean", f"the best baseline, {best} (ratio)": best}
        for words, rival in (rivals | {"the base learner, trained longer (ratio)": LONGER}).items():
            claims[f"In the most distinct group of {study} it has less error than {words}"] = {
                name: judged(raised(margin.interval((farthest[name] - farthest[rival]).to_numpy())), below=1)
                for name in RECIPES
            }
    if tables:
        show(options, "Zero-shot diary", pd.DataFrame(tables))
        show(options, "Claims on the diary", pd.DataFrame(claims).T)


PARTS = {"trials": trials, "diary": diaries}
