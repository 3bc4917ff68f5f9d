"""Testing a model's contexts as modifiers, and saying what was found."""

from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.families import Gaussian
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import spelt_in
from ctlmeta.evaluation.explaining import modifiers
from ctlmeta.evaluation.explaining.modifiers import ALPHA, Features
from ctlmeta.evaluation.splits.problem import NETWORK
from ctlmeta.progress import track


def _features(encoding: Encoding, table: pd.DataFrame) -> Features:
    return Features(*encoding.transform(table), encoding.names, encoding.scaling.scale)


def modifier_tests(
    model: Any, table: pd.DataFrame, y: pd.DataFrame | None, subjects: np.ndarray
) -> pd.DataFrame | None:
    """Upstream outputs are not tested as contexts: they may have been fitted to these outcomes."""
    local = model.contexts_.local()
    values, gaps, _ = local.transform(table)
    scales = [
        each.encoding.scaling.scale if each.encoding and each.axes is None else np.ones(len(each.names))
        for each in local.modalities
    ]
    first = ~pd.Index(local.names).duplicated()
    names, scale = np.array(local.names, str)[first].tolist(), np.concatenate([[], *scales])[first]
    contexts, jobs = Features(values[:, first], gaps[:, first], names, scale), []
    if model.method == NETWORK:
        encoding = model.encoding_
        if len(spelt_in(table, encoding.columns)) < len(encoding.columns):
            return None
        nodes, own = _features(encoding, table), encoding.values(table)
        return modifiers.corrected(
            [
                modifiers.score_tests(name, own[:, n], Gaussian(), nodes.without(n), contexts, subjects)
                for n, name in track(list(enumerate(nodes.names)), "Testing modifiers")
            ]
        )
    if y is None:
        return None
    predictors = _features(model.encoding_, table)
    for target in model.targets_:
        values = target.observed(y) if target.family.scaled else target.encode(y, table)
        for name, column in zip(target.output_names, np.hsplit(values, target.width), strict=True):
            jobs.append(modifiers.score_tests(name, column, target.family.marginal, predictors, contexts, subjects))
    return modifiers.corrected(jobs)


def findings_of(model: Any, tests: pd.DataFrame | None) -> list[str]:
    if model.method == "zeroshot":
        return [] if model.checks_ else ["Every group was measured, so no transfer to an unmeasured one was checked."]
    if tests is None or tests.empty:
        why = "the table has no outcomes" if tests is None else "that needs a context column and 20 subjects"
        return [f"No context was tested as a modifier: {why}."]
    found = tests[tests["adjusted_p"] < ALPHA]
    scope = (
        f"Of {len(tests):,} pairs of a predictor and a context, corrected for their number at the {ALPHA:.0%} level,"
    )
    if found.empty:
        return [f"{scope} none shows that the context modifies the effect. A weak modifier could still be missed."]
    pairs = [f"that of {each.predictor} on {each.output} by {each.context}" for each in found.itertuples()]
    more = "; and others" if len(pairs) > 4 else ""
    return [f"{scope} {len(found):,} showed a modified effect: {'; '.join(pairs[:4])}{more}."]
