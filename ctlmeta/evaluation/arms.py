"""`compare_arms`: a model's effects, with all that a paper must say beside them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ctlmeta.display import Displayed
from ctlmeta.errors import InputError, prefixed
from ctlmeta.evaluation import model_wording, provenance
from ctlmeta.evaluation.explaining.effect_checks import checks_behind
from ctlmeta.evaluation.participants import Participants
from ctlmeta.options import Columns


@dataclass(frozen=True, repr=False)
class ArmComparison(Displayed):
    """Each arm against the control. `ctlmeta.report` makes tables, figures and a page of it.

    Attributes
    ----------
    effects
        As from the model's `effects`.
    means
        Zero-shot: as from its `group_means`; otherwise empty.
    checks, cautions
        What the checks of each unmeasured arm found, and those of them that failed.
    """

    effects: pd.DataFrame
    means: pd.DataFrame
    checks: list[str]
    cautions: list[str]
    participants: Participants
    assumptions: list[str]
    workings: str
    priors: str
    methods: str
    settings: dict[str, Any]
    versions: dict[str, str]

    def __repr__(self) -> str:
        return f"<ArmComparison: {self.effects['conclusion'][self.effects['headline']].iloc[0]}>"


def compare_arms(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    level: float = 0.95,
    by: Columns = None,
    new_study: bool = False,
    control: Any = None,
    horizon: Any = None,
) -> ArmComparison:
    """The `effects` of a zero-shot model, or of a CTL model with a treatment, with participants and methods.

    The arguments are those of `effects`. Without `y`, `X` holds the outcomes.
    """
    if not hasattr(model, "effects"):
        raise InputError("compare_arms takes a fitted zero-shot model, or a CTL model with a treatment.")
    table = model.read(X)
    y = y if new_study else model.outcomes_in(table, y)
    effects = model.effects(table, y, level, by, new_study, control, horizon)
    checks, own_arms = checks_behind(model, effects, new_study), model.method == "zeroshot" and not new_study
    with prefixed(None):
        means = model.group_means(table, y, level, horizon=horizon) if own_arms else pd.DataFrame()
    return ArmComparison(
        effects=effects,
        means=means,
        checks=[line for each in checks for line in each.sentences()],
        cautions=[line for each in checks for line in each.doubts()],
        participants=Participants.of_fitted(model, table, y, model.roles_),
        assumptions=model_wording.assumptions(model, model.targets_, y is None),
        workings=model_wording.workings(model, model.targets_),
        priors=model_wording.priors(model, model.targets_),
        methods=model_wording.effect_methods(model, y is None),
        settings=provenance.settings_of(model),
        versions=provenance.versions(),
    )
