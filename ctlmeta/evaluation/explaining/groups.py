"""What a zero-shot model says about its groups."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.linear.components import principal_axes
from ctlmeta.data.columns.roles import select
from ctlmeta.data.trials.measures import compare_levels
from ctlmeta.estimators.zeroshot.collecting import why_unranked
from ctlmeta.evaluation.explaining.effect_checks import any_effects


@dataclass(frozen=True)
class GroupFindings:
    """Of a zero-shot model.

    Attributes
    ----------
    values
        A row for each sample and output: its `group`, its `value`, and whether that was `measured` or predicted.
    anova
        For each output, the p-value of a one-way ANOVA of measured values between groups. A subject with
        several rows in a group counts once there.
    means
        Each group's mean and interval, as from the model's `group_means`.
    effects
        Each arm against the control, as from the model's `effects`; empty where it can give none.
    survival
        For each time, each group's `survival` at each `time`, with such intervals.
    tasks
        The post measures and change scores that were learned from, and their `correlation` with each output.
    collecting
        Error and width as the best post measures are added, as from `worth_collecting`; empty where it gives none.
    embeddings
        The base learner's group embeddings, on their first two principal components.
    checks
        Each post measure's mean in an unmeasured group, beside its prediction while it was hidden.
    """

    values: pd.DataFrame
    anova: pd.Series
    means: pd.DataFrame
    effects: pd.DataFrame
    survival: pd.DataFrame
    tasks: pd.DataFrame
    collecting: pd.DataFrame
    embeddings: pd.DataFrame
    checks: pd.DataFrame

    @classmethod
    def of(
        cls, model: Any, table: pd.DataFrame, y: pd.DataFrame | None, subjects: np.ndarray, level: float, by: Any
    ) -> GroupFindings:
        measures, labels = model.measures_, list(map(str, model.groups_))
        codes = measures.codes(select(table, [measures.group])[measures.group])
        observed, values, anova, survival = None if y is None else model.read_outcomes(table, y), [], {}, []
        for target, predicted in model.predicted(table):
            found, share = target.summands(predicted, observed, codes), bool(target.labels) or target.family.latent
            # As a group of one, a row has its own rate, and not its part in the group's.
            seen = target.summands(predicted, observed, np.arange(len(table))).actual
            for name, own, dot, guess in zip(
                target.event_names, found.actual.T, seen.T, found.predicted.T, strict=True
            ):
                known = ~np.isnan(own)
                rows = {"group": pd.Categorical.from_codes(codes, labels), "value": np.where(known, dot, guess)}
                values.append(pd.DataFrame({"output": name, **rows, "measured": known, "share": share}))
                # Under censoring the known values are no fair sample.
                anova[name] = (
                    np.nan if np.any(found.partial) else _anova(own[known], codes[known], subjects[known], len(labels))
                )
            survival += [] if target.timeline is None else [_survival(model, target, table, y, level)]
        tasks = [(output, *task) for output, chosen in model.tasks_.items() for task in chosen.items()]
        checks = [{"group": str(check.group), **asdict(each)} for check in model.checks_ for each in check.hidden]
        centred = model.embeddings_.to_numpy(float) - model.embeddings_.to_numpy(float).mean(axis=0)
        plane = np.column_stack([centred @ principal_axes(centred, 2)[0].T, np.zeros((len(centred), 2))])[:, :2]
        return cls(
            pd.concat(values, ignore_index=True),
            pd.Series(anova),
            model.group_means(table, y, level),
            any_effects(model, table, y, by or None),
            pd.concat(survival, ignore_index=True) if survival else pd.DataFrame(),
            pd.DataFrame(tasks, columns=["output", "task", "correlation"]),
            pd.DataFrame() if why_unranked(model) else model.worth_collecting(table, level),
            pd.DataFrame(plane, pd.Index(labels, name="group"), ["Component 1", "Component 2"]),
            pd.DataFrame(checks),
        )


def _survival(model: Any, target: Any, table: pd.DataFrame, y: pd.DataFrame | None, level: float) -> pd.DataFrame:
    times = pd.Series(target.timeline, target.at(target.timeline).event_names)
    means = model.group_means(table, y, level, horizon={target.name: times.tolist()})
    means = means[means["target"].isin(times.index)]
    ends = {"survival": 1 - means["mean"], "lower": 1 - means["upper"], "upper": 1 - means["lower"]}
    keys = {"target": target.name, "group": means["group"].astype(str), "time": means["target"].map(times)}
    return pd.DataFrame(keys | ends | {"measured": 2 * means["measured"] > means["rows"]})


def _anova(values: np.ndarray, codes: np.ndarray, subjects: np.ndarray, groups: int) -> float:
    means = pd.Series(values).groupby([codes, subjects]).mean()
    if len(np.unique(codes)) < 2 or means.nunique() < 2 or len(means) <= len(np.unique(codes)):
        return np.nan
    centred = (means - means.mean()).to_numpy()[:, None]
    return float(compare_levels(means.index.get_level_values(0).to_numpy(), groups, centred)[1][0])
