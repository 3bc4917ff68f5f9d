"""What a CTL model can say of other sites."""

from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.targets.given import refuse_other_order
from ctlmeta.errors import InputError, listing
from ctlmeta.estimators.ctl.fitted import CTLState
from ctlmeta.estimators.sites.differences import COLUMNS, disagreements
from ctlmeta.estimators.sites.records import ALL, LEVEL, Member, beyond_chance
from ctlmeta.estimators.supervised import Supervised
from ctlmeta.options import check_level


class Shared(Supervised):
    state_: CTLState

    @property
    def sites_(self) -> tuple[Member, ...]:
        """Those of a combined model, each with its `name` and `rows`."""
        return self.state_.sites

    def site_effects(self, level: float = 0.95) -> pd.DataFrame:
        """How each effect differs between the sites of a combined model.

        A row for each `target`, `term` and `site`, the combined one first: `estimate`, `lower` and `upper` for one
        unit of the term. `spread` is the term's standard deviation between sites, and `p` tests that it is zero.
        """
        check_level(level)
        self._require_fitted()
        if (differences := self.state_.differences) is None:
            raise InputError("The model has no sites. Make one that has with `combine`.")
        return differences.table([name for target in self.targets_ for name in target.output_names], level)

    def disagreements(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Each effect in an `upstream` of the same outcome, beside that `here`, by these rows alone.

        `lower` and `upper` are a 95% interval, and `p` tests the difference. It is empty without such an upstream.
        """
        refuse_other_order(X, y=y)
        if (given := self.outcomes_in(table := self.read(X), y)) is None:
            raise InputError("The table has none of the model's outcomes. Pass them as y.")
        if self.state_.predictor.model.published or not any(map(self.state_.contexts.same_outcome, self.targets_)):
            return pd.DataFrame(columns=COLUMNS)
        outcomes = self.read_outcomes(table, given)
        encoded = np.hstack([target.encode(outcomes, table) for target in self.targets_])
        return disagreements(self.state_, table, encoded, self.persons(table))

    def _site_facts(self) -> dict[str, Any]:
        sites = {"sites": {each.name: each.rows for each in self.sites_}} if self.sites_ else {}
        return sites | ({"for_combining": own.facts()} if (own := self.state_.summary) else {})

    def _site_notes(self) -> list[str]:
        combined = [each.sites for each in self.state_.contexts.modalities if each.sites]
        notes = [f"The upstreams {listing(each)} were combined, as if they had pooled their rows." for each in combined]
        if self.sites_:
            tests = (own := self.site_effects())[(own["site"] == ALL) & (own["term"] != LEVEL)]
            differ = (
                f"differ beyond chance in the effect of {listing(terms)}" if (terms := beyond_chance(tests)) else ""
            )
            notes.insert(0, f"The {len(self.sites_)} sites {differ or 'show no clear difference in any effect'}.")
        return notes
