"""Every sort of result, taken apart in the same way."""

from typing import Any, NamedTuple

import pandas as pd

from ctlmeta.errors import InputError
from ctlmeta.evaluation.arms import ArmComparison
from ctlmeta.evaluation.explaining.site_effects import SiteFindings
from ctlmeta.evaluation.explanation import Explanation
from ctlmeta.evaluation.participants import Participants
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.sites import SiteComparison

type Result = Evaluation | Explanation | ArmComparison | SiteComparison | pd.DataFrame  # the last from `effects`


class Parts(NamedTuple):
    """What a result lacks is None, or an empty table."""

    whole: Any  # None for a bare table of effects
    evaluation: Evaluation | None = None
    explanation: Explanation | None = None
    participants: Participants | None = None
    effects: pd.DataFrame = pd.DataFrame()
    means: pd.DataFrame = pd.DataFrame()
    sites: SiteFindings | None = None
    equation: pd.DataFrame | None = None

    @classmethod
    def of(cls, result: Result) -> Parts:
        match result:
            case Evaluation():
                own = cls.of(result.explanation) if result.explanation else cls(result)
                return own._replace(whole=result, evaluation=result, participants=result.participants)
            case Explanation():
                means = result.groups.means if result.groups else pd.DataFrame()
                return cls(
                    result, None, result, result.participants, result.arm_effects, means, result.sites, result.equation
                )
            case ArmComparison():
                return cls(result, participants=result.participants, effects=result.effects, means=result.means)
            case SiteComparison():
                return cls(result, sites=result.sites, equation=result.equation)
            case pd.DataFrame() if "conclusion" in result:
                return cls(None, effects=result)
        raise InputError(
            "A report takes a result of evaluate, explain, validate, compare_arms, compare_sites or a model's effects, "
            f"not a {type(result).__name__}."
        )
