"""Testing a model's contexts as modifiers, and saying what was found."""

from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.core.families import Gaussian
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import spelt_in
from ctlmeta.errors import listing
from ctlmeta.estimators.sites.records import beyond_chance
from ctlmeta.evaluation.explaining import modifiers
from ctlmeta.evaluation.explaining.benefits import TreatmentFindings
from ctlmeta.evaluation.explaining.modifiers import Features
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
    first = ~pd.Index(local.names).duplicated()
    names, scale = np.array(local.names, str)[first].tolist(), local.scales[first]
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
    encoded = [target.encode(y, table) for target in model.targets_]
    # The rows that a fit would have used, so that it and these tests find the same.
    used = ~np.isnan(np.hstack(encoded)).all(axis=1)
    used &= model.treatment_.codes(table) >= 0 if model.treatment_ else True
    if not used.any():
        return modifiers.corrected([])
    predictors, curves = _features(model.encoding_, table[used]), model.curve_features(table[used])
    others = contexts._replace(values=contexts.values[used], gaps=contexts.gaps[used]), subjects[used], curves
    for target, values in zip(model.targets_, encoded, strict=True):
        values = values[used] * (target.scale if target.family.scaled else 1)
        for name, column in zip(target.output_names, np.hsplit(values, target.width), strict=True):
            jobs.append(modifiers.score_tests(name, column, target.family.marginal, predictors, *others))
    return modifiers.corrected(jobs)


def findings_of(model: Any, tests: pd.DataFrame | None, treatment: TreatmentFindings | None) -> list[str]:
    """The model's own notes, as `train` gave them, and then what these rows add."""
    notes = model.summary()["notes"]
    if model.method == "zeroshot":
        return notes + ["Every group was measured, so no transfer to an unmeasured one was checked."] * (
            not model.checks_
        )
    return list(dict.fromkeys([*notes, *(treatment.refusals if treatment else ()), _of_modifiers(model, tests)]))


def of_disagreements(tests: pd.DataFrame | None) -> list[str]:
    if tests is None or tests.empty:
        return []
    if terms := beyond_chance(tests):
        return [f"These rows disagree with the upstream on the effect of {listing(terms)}."]
    return [f"These rows do not clearly disagree with the upstream on any of {len(tests):,} effects."]


def _of_modifiers(model: Any, tests: pd.DataFrame | None) -> str:
    if tests is None or tests.empty:
        why = "the table has no outcomes" if tests is None else "that needs a context column and 20 subjects"
        return f"No context was tested as a modifier: {why}."
    found, varying = tests[tests["adjusted_p"] < ALPHA], getattr(model, "heterogeneous_", None)
    scope = (
        f"Of {len(tests):,} pairs of a predictor and a context, corrected for their number at the {ALPHA:.0%} level,"
    )
    if found.empty and varying:
        return f"{scope} no single one accounts for that variation: it may be spread over several, or not steady."
    if found.empty:
        return f"{scope} none shows that the context modifies the effect. A weak modifier could still be missed."
    pairs = [f"that of {each.predictor} on {each.output} by {each.context}" for each in found.itertuples()]
    more = "; and others" if len(pairs) > 4 else ""
    missed = " The model does not follow that: it was fitted to other rows, or with too many pairs to test each."
    return (
        f"{scope} {len(found):,} showed a modified effect: {'; '.join(pairs[:4])}{more}.{missed * (varying is False)}"
    )
