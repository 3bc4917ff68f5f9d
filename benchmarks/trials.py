"""Zero-shot on many trials: the first target of each, with each group hidden in turn.

Each study is fitted under priors that were learned from the other studies alone.
"""

from dataclasses import replace
from unittest.mock import patch

import level_prior
import numpy as np
import pandas as pd
from harness import Runs, show
from sklearn.base import clone
from zeroshot import baseline

from ctlmeta.core import zeroshot
from ctlmeta.core.arrays import take
from ctlmeta.core.zeroshot import learned

USES, SHARES = ("own post too", "pre only"), (0.0, 0.25, 0.5, 1.0)


def reptile_shares(fitted, inputs, hidden):
    """Predictions with each share for the meta-learner, with people's own post measures and without."""
    (group, pre, post), (target,) = take(fitted.inputs(inputs), hidden), fitted.targets_
    return {
        f"{uses}, {share}": target.bounded(
            target.decode(zeroshot.predict(replace(fitted.model_, meta_share=share), pre, own, group)[:, 0])
        )
        for uses, own in zip(USES, (post, None), strict=True)
        for share in SHARES
    }


def scores(study, model, inputs, y, group, regression, level):
    hidden = (inputs[study["group"]] == group).to_numpy()
    known, actual, others = y.mask(hidden), y[hidden].to_numpy(), y[~hidden].dropna()
    with patch.dict(learned.SURROGATE, regression), patch.dict(learned.LEVEL, level):
        fitted = clone(model).set_params(control=None).fit(inputs, known)
    own = fitted.predict_table(inputs[hidden])
    column, seen = own.columns[-1] if y.nunique() == 2 else f"{y.name}_pred", ~np.isnan(actual)
    index = baseline("surrogate index", study, inputs, known.to_frame(), hidden)[y.name][""]
    errors = {"default": own[column], "index": index} | reptile_shares(fitted, inputs, hidden)
    found = {name: np.nanmean((np.asarray(each) - actual) ** 2) / others.var(ddof=0) for name, each in errors.items()}
    if y.nunique() > 2:
        found["people"] = np.mean(((own[f"{y.name}_lower"] <= actual) & (actual <= own[f"{y.name}_upper"]))[seen])

    mean = fitted.group_means(inputs, known).set_index("group").loc[group]
    real = np.sqrt(actual[seen].var(ddof=1) / seen.sum() + others.var() / len(others))
    z, claim = (
        (actual[seen].mean() - others.mean()) / real,
        int(mean.difference_lower > 0) - int(mean.difference_upper < 0),
    )
    return found | {
        "rows": len(y),
        "width": (mean.upper - mean.lower) / others.std(ddof=0),
        "coverage": float(mean.lower <= actual[seen].mean() <= mean.upper),
        "found": float(claim == np.sign(z)) if abs(z) > 1.96 else np.nan,
        "wrong sign": float(claim * z < 0),
    }


def table(options):
    regressions = level_prior.regression_priors(options)
    (names, arrays), runs = level_prior.cases(options, regressions), Runs(options, "trials")
    priors = {name: runs.get("prior", (name,), level_prior.learn, names, arrays, name) for name in set(names)}
    rows = pd.DataFrame(
        {"study": name} | runs.get("default", (name, given[-1]), scores, *given, regressions[name], priors[name])
        for name, *given in level_prior.hidden_groups(options)
    )
    each = rows.groupby("study").mean()
    ratio, thirds = (
        each["default"] / each["index"],
        each.groupby(pd.qcut(each["rows"].rank(method="first"), 3, labels=False)),
    )
    found = {
        "Error over the surrogate index's": np.exp(np.log(ratio).mean()),
        "Studies over 1.10": f"{(ratio > 1.1).sum()} of {len(ratio)}",
        "Width of the 90% interval for a group's mean, in SD": each["width"].mean(),
        "Its coverage": each["coverage"].mean(),
        "In the small, middle and large third of the studies": ", ".join(f"{x:.3f}" for x in thirds["coverage"].mean()),
        "Real effects found": f"{rows['found'].sum():.0f} of {rows['found'].count()}",
        "Wrong sign, of all groups": f"{rows['wrong sign'].sum():.0f} of {len(rows)}",
        "Coverage for people": each["people"].mean(),
    }
    show(options, "Trials", pd.Series(found).to_frame("default"))
    ablation = {
        f"share {share:g}": {
            uses: np.exp(np.log(each[f"{uses}, {share}"] / each[f"{uses}, 0.0"]).mean()) for uses in USES
        }
        for share in SHARES[1:]
    }
    show(options, "Reptile on the trials", pd.DataFrame(ablation))
