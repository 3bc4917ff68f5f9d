"""Estimates with 95% intervals, and what they say of a claim."""

import numpy as np
from scipy import stats

from ctlmeta.evaluation.scores.resampling import CONFIDENCE, Estimate


def mean_of(values, inflation=1.0):
    """Student's interval. `inflation` multiplies the variance, where the values are not independent."""
    values = np.asarray(values, float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(values.mean() if len(values) else np.nan, np.nan, np.nan)
    reach = stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * stats.sem(values) * np.sqrt(inflation)
    return Estimate(values.mean(), values.mean() - reach, values.mean() + reach)


def raised(logarithm):
    return Estimate(*np.exp(logarithm))


def ratio_of(top, bottom, inflation=1.0):
    """The geometric mean of paired ratios."""
    return raised(mean_of(np.log(np.asarray(top) / np.asarray(bottom)), inflation))


def written(estimate, digits=2):
    value, lower, upper = (f"{round(each, digits) + 0:.{digits}f}".replace("-", "−") for each in estimate)
    return value if np.isnan(estimate.lower) else f"{value} ({lower}, {upper})"


def judged(estimate, below=None, above=None, digits=2):
    """A claim that a figure is `below` or `above` some value holds if its whole interval is."""
    # A tie must not be decided by rounding.
    line, tie = above if below is None else below, 1e-6
    under, over = estimate.upper < line - tie, estimate.lower > line + tie
    holds, opposite = (over, under) if below is None else (under, over)
    verdict = "**holds**" if holds else "**reversed**" if opposite else "not shown"
    return f"{written(estimate, digits)} {verdict}"
