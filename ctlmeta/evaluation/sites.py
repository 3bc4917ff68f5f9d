"""`compare_sites`: how the sites of a combined model differ, with all that a paper must say beside that."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ctlmeta.display import Displayed
from ctlmeta.errors import InputError
from ctlmeta.evaluation import model_wording, provenance
from ctlmeta.evaluation.explaining.site_effects import SiteFindings


@dataclass(frozen=True, repr=False)
class SiteComparison(Displayed):
    """`ctlmeta.report` makes tables, figures and a page of it. `equation` is the combined model's."""

    sites: SiteFindings
    notes: list[str]
    equation: pd.DataFrame | None
    assumptions: list[str]
    workings: str
    priors: str
    settings: dict[str, Any]
    versions: dict[str, str]

    @property
    def cautions(self) -> list[str]:
        return self.sites.cautions

    def __repr__(self) -> str:
        return f"<SiteComparison of {len(self.sites.rows)} sites>"


def compare_sites(model: Any, level: float = 0.95) -> SiteComparison:
    """The `site_effects` of a model from `combine`, with its equation and methods."""
    if not hasattr(model, "site_effects"):
        raise InputError("compare_sites takes a model from `combine`.")
    return SiteComparison(
        sites=SiteFindings.of(model, level),
        notes=model.summary()["notes"],
        equation=model.equation(level) if model.has_equation_ else None,
        assumptions=model_wording.assumptions(model, model.targets_),
        workings=model_wording.workings(model, model.targets_),
        priors=model_wording.priors(model, model.targets_),
        settings=provenance.settings_of(model),
        versions=provenance.versions(),
    )
