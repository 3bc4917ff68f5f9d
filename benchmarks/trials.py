"""Zero-shot on many trials: the first target of each, with each group hidden in turn.

Each study is fitted under a prior of the level that was learned from the other studies alone.
"""

from unittest.mock import patch

import level_prior
import numpy as np
import pandas as pd
from harness import Runs, show
from sklearn.base import clone
from zeroshot import baseline

from ctlmeta.core.zeroshot import learned


def scores(study, model, inputs, y, group, prior):
    hidden = (inputs[study["group"]] == group).to_numpy()
    known, actual, others = y.mask(hidden), y[hidden].to_numpy(), y[~hidden].dropna()
    with patch.dict(learned.LEVEL, prior):
        fitted = clone(model).set_params(control=None).fit(inputs, known)
    own, under = (fitted.predict_table(inputs[hidden], under=each) for each in (None, group))
    column, seen = own.columns[-1] if y.nunique() == 2 else f"{y.name}_pred", ~np.isnan(actual)
    index = baseline("surrogate index", study, inputs, known.to_frame(), hidden)[y.name][""]
    errors = {"default": own[column], "pre only": under[column], "index": index}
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
    (names, arrays), runs = level_prior.cases(options), Runs(options, "trials")
    priors = {name: runs.get("prior", (name,), level_prior.learn, names, arrays, name) for name in set(names)}
    rows = pd.DataFrame(
        {"study": name} | runs.get("default", (name, given[-1]), scores, *given, priors[name])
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
