"""What a zero-shot model says about its groups."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.linear.components import principal_axes
from ctlmeta.data.columns.roles import select
from ctlmeta.data.trials.measures import compare_levels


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
    tasks
        The post measures and change scores that were learned from, and their `correlation` with each output.
    embeddings
        The base learner's group embeddings, on their first two principal components.
    checks
        Each post measure's mean in an unmeasured group, beside its prediction while it was hidden.
    """

    values: pd.DataFrame
    anova: pd.Series
    means: pd.DataFrame
    tasks: pd.DataFrame
    embeddings: pd.DataFrame
    checks: pd.DataFrame

    @classmethod
    def of(
        cls, model: Any, table: pd.DataFrame, y: pd.DataFrame | None, subjects: np.ndarray, level: float
    ) -> "GroupFindings":
        measures, labels = model.measures_, list(map(str, model.groups_))
        codes = measures.codes(select(table, [measures.group])[measures.group])
        predicted, observed = model.predict_table(table), None if y is None else model.read_outcomes(table, y)
        values, anova = [], {}
        for target in model.targets_:
            actual = target.observed(
                pd.DataFrame(np.nan, table.index, target.columns) if observed is None else observed
            )
            shown = target.labels[-target.width :]
            names = [(f"{target.name}={label}", f"{target.name}_prob_{label}") for label in shown]
            for (name, key), own in zip(names or [(target.name, f"{target.name}_pred")], actual.T, strict=True):
                known = ~np.isnan(own)
                rows = {
                    "group": pd.Categorical.from_codes(codes, labels),
                    "value": np.where(known, own, predicted[key]),
                }
                values.append(pd.DataFrame({"output": name, **rows, "measured": known, "share": bool(shown)}))
                anova[name] = _anova(own[known], codes[known], subjects[known], len(labels))
        tasks = [(output, *task) for output, chosen in model.tasks_.items() for task in chosen.items()]
        checks = [{"group": str(check.group), **asdict(each)} for check in model.checks_ for each in check.hidden]
        centred = model.embeddings_.to_numpy(float) - model.embeddings_.to_numpy(float).mean(axis=0)
        plane = np.column_stack([centred @ principal_axes(centred, 2)[0].T, np.zeros((len(centred), 2))])[:, :2]
        return cls(
            pd.concat(values, ignore_index=True),
            pd.Series(anova),
            model.group_means(table, y, level),
            pd.DataFrame(tasks, columns=["output", "task", "correlation"]),
            pd.DataFrame(plane, pd.Index(labels, name="group"), ["Component 1", "Component 2"]),
            pd.DataFrame(checks),
        )


def _anova(values: np.ndarray, codes: np.ndarray, subjects: np.ndarray, groups: int) -> float:
    means = pd.Series(values).groupby([codes, subjects]).mean()
    if len(np.unique(codes)) < 2 or means.nunique() < 2 or len(means) <= len(np.unique(codes)):
        return np.nan
    centred = (means - means.mean()).to_numpy()[:, None]
    return float(compare_levels(means.index.get_level_values(0).to_numpy(), groups, centred)[1][0])
