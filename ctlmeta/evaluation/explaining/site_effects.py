"""What a combined model says of its sites."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ctlmeta.errors import listing
from ctlmeta.estimators.sites.records import ALL, LEVEL


@dataclass(frozen=True)
class SiteFindings:
    effects: pd.DataFrame  # as from the model's `site_effects`
    rows: dict[str, int]  # of each site
    ratios: dict[str, str]  # for each output, what the exponential of an effect is, if anything
    subjects: dict[str, str]  # for each output, what that is a ratio of
    arms: list[str]  # the terms of the treatment

    @classmethod
    def of(cls, model: Any, level: float = 0.95) -> SiteFindings:
        effects, own = model.site_effects(level), model.treatment_
        ratios = {name: target.family.ratio_name for target in model.targets_ for name in target.output_names}
        subjects = {
            name: of for each in model.targets_ for name, of in zip(each.output_names, each.score_names, strict=True)
        }
        terms = [own.column, *(f"{own.column}={label}" for label in own.labels[1:])] if own else []
        arms = [term for term in terms if term in set(effects["term"])]
        return cls(effects, {each.name: each.rows for each in model.sites_}, ratios, subjects, arms)

    @property
    def cautions(self) -> list[str]:
        """One column under two names would be combined as two, without a sign."""
        own = self.effects[self.effects["site"] != ALL].groupby("term", sort=False)["site"].agg(frozenset)
        kinds = set(own)
        if not (apart := [term for term, sites in own.items() if any(map(sites.isdisjoint, kinds))]):
            return []
        return [
            f"Different sites have {listing(apart)}. If any of those are one thing under two names, map them in a "
            "study file's [upstream], and combine again."
        ]

    def combined(self, target: str) -> pd.DataFrame:
        """The treatment's terms, then the others from those on which the sites differ most. Reference labels go."""
        own = self.effects[(self.effects["target"] == target) & (self.effects["site"] == ALL)]
        own = own[(own["term"] != LEVEL) & (own["lower"] < own["upper"])].sort_values("p", kind="stable")
        return own.sort_values("term", key=lambda terms: ~terms.isin(self.arms), kind="stable")

    def term(self, target: str, term: str) -> pd.DataFrame:
        """A row for each site that has it, then the combined one."""
        own = self.effects[(self.effects["target"] == target) & (self.effects["term"] == term)]
        return own.sort_values("site", key=lambda sites: sites == ALL, kind="stable")
