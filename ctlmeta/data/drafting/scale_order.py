"""The order of a scale's labels, where their words tell it."""

import re
from collections.abc import Sequence
from itertools import product

from ctlmeta.data.columns.values import Label
from ctlmeta.data.drafting.time_marks import words

# Each runs from low to high. A bar separates words for one step.
_VOCABULARIES = [
    "very poor|very bad, poor|bad, fair|average|moderate, good, very good, excellent",
    "none|no|absent|normal, minimal|trace, slight, mild, some, moderate, moderately severe, marked, severe, "
    "very severe, extreme|critical|life threatening, fatal|death|dead",
    "none, very low, low, medium|moderate|intermediate|middle|mid|normal|average, high, very high",
    "never, almost never, rarely|seldom, occasionally, sometimes, often|frequently, very often, usually, "
    "almost always, always",
    "never, less than monthly, monthly, weekly, daily",
    "not at all, a little|a little bit|slightly, somewhat, moderately, quite a bit, very|very much|a lot, extremely",
    "none of the time, a little of the time, some of the time, most of the time, all of the time",
    "strongly disagree, disagree, somewhat disagree|slightly disagree, neutral|undecided|neither agree nor disagree, "
    "somewhat agree|slightly agree, agree, strongly agree",
    "very dissatisfied, dissatisfied, somewhat dissatisfied, neutral|neither satisfied nor dissatisfied, "
    "somewhat satisfied, satisfied, very satisfied",
    "very unlikely, unlikely, somewhat unlikely, neutral, somewhat likely, likely, very likely",
    "very much worse, much worse, worse, minimally worse|slightly worse|somewhat worse, "
    "same|about the same|unchanged|no change|stable, minimally improved|slightly better|somewhat better, "
    "better|improved, much better|much improved, very much improved",
    "pd|progressive disease, sd|stable disease, pr|partial response, cr|complete response",
    "dead|death, vegetative|vegetative state, severe disability, moderate disability, good recovery",
    "underweight, normal|normal weight, overweight, obese",
    "small, medium, large",
    "0, i, ia, ib, ic, ii, iia, iib, iic, iii, iiia, iiib, iiic, iv, iva, ivb, v, vi, vii",
]
_STEPS = [
    {word: step for step, same in enumerate(each.split(", ")) for word in same.split("|")} for each in _VOCABULARIES
]
_GRADE = re.compile(r"(?:stage|grade|class|level) ?(\d+)")


def worded_order(labels: Sequence[Label]) -> list[Label]:
    """Lowest first; empty unless every label is a step of one known scale, or a numbered grade."""
    spelt = [words(str(label).casefold()) for label in labels]
    grades = {each: int(found[1]) for each in spelt if (found := _GRADE.fullmatch(each))}
    # "Stage II", "mild pain" and "2 - fair" are steps too.
    shared = set.intersection(*(set(each.split()) for each in spelt))
    short = [" ".join(word for word in each.split() if word not in shared and not word.isdecimal()) for each in spelt]
    for keys, steps in product((spelt, short), (*_STEPS, grades)):
        by_step = {steps[key]: label for key, label in zip(keys, labels, strict=True) if key in steps}
        if len(by_step) == len(labels):
            return [by_step[step] for step in sorted(by_step)]
    return []
