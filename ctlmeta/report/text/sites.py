"""Where sites differ, as text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ctlmeta.estimators.sites.records import ALL, beyond_chance
from ctlmeta.report.text.cells import (
    Block,
    Table,
    as_ratios,
    interval,
    number,
    p_equals,
    p_value,
    percent,
    ratio,
    ratio_span,
    span,
)

if TYPE_CHECKING:
    from ctlmeta.evaluation.explaining.site_effects import SiteFindings

_MOST_ROWS, _MOST_SENTENCES = 12, 4


def site_blocks(sites: SiteFindings, notes: Sequence[str]) -> Iterator[Block]:
    yield from site_sentences(sites)
    yield from notes
    yield from site_effect_tables(sites)


def site_sentences(sites: SiteFindings) -> Iterator[str]:
    """Of a treatment, if there is one."""
    rows = sites.effects[(sites.effects["site"] == ALL) & sites.effects["term"].isin(sites.arms)]
    for row in rows.head(_MOST_SENTENCES).itertuples():
        measure = sites.ratios[row.target]
        size, _, ends = site_estimate(row, measure).partition(" (")
        test = f"; {p_equals(row.p)} for a difference between sites" if row.p == row.p else ""
        yield (
            f"Over {len(sites.rows)} sites and {sum(sites.rows.values()):,} rows, the {measure or 'effect'} of "
            f"{row.term} {'for' if measure else 'on'} {sites.subjects[row.target]} is {size} "
            f"({percent(row.level)} CI {ends.removesuffix(')')}{test})."
        )


def site_estimate(row: Any, measure: str, like: float | None = None) -> str:
    ends = row.estimate, row.lower, row.upper
    return ratio(*as_ratios(*ends)) if measure else interval(*ends, True, like)


def site_effect_tables(sites: SiteFindings | None) -> Iterator[Table]:
    for target, measure in sites.ratios.items() if sites else ():
        assert sites
        common, rows = sites.combined(target), []
        for row in common.head(_MOST_ROWS).itertuples():
            like, own = max(abs(row.estimate), row.upper - row.estimate, row.spread), sites.term(target, row.term)
            ends = np.quantile(own["estimate"][:-1], [0, 1]) if len(own) > 2 else None
            apart = "one site" if ends is None else ratio_span(*ends) if measure else span(ends[0], ends[1], like, True)
            test = p_value(row.p) if row.p == row.p else ""
            rows.append([row.term, site_estimate(row, measure, like), apart, number(row.spread, like), test])
        combined = f"Combined {measure or 'effect'} ({percent(sites.effects['level'].iloc[0])} interval)"
        note = "Effects are for one unit of a term. p tests that all sites have the same, uncorrected."
        note += " The SD is of the ratio's logarithm." * bool(measure)
        note += f" The other {len(common) - _MOST_ROWS:,} terms differ less." * (len(common) > _MOST_ROWS)
        header = ["Term", combined, "At the sites", "SD between", "p"]
        yield Table(f"{target}: how effects differ between sites", header, rows, note)


def size_table(sites: SiteFindings) -> Table:
    rows = [[name, f"{count:,}"] for name, count in sites.rows.items()]
    return Table("Sites", ["Site", "Rows"], rows, "Only each site can describe its own people.")


def disagreement_tables(tests: pd.DataFrame | None, ratios: Mapping[str, str]) -> Iterator[Table]:
    """From a model's `disagreements`. `ratios` names the exponential of each output's effects, if it is anything."""
    if tests is None or tests.empty:
        return
    shown, rows = tests.sort_values("p", kind="stable").head(min(max(len(beyond_chance(tests)), 3), _MOST_ROWS)), []
    for row in shown.itertuples():
        like, measure = max(abs(row.here), abs(row.upstream), row.upper - row.here), ratios.get(row.target)
        ends = row.here, row.lower, row.upper
        theirs = number(as_ratios(row.upstream)[0], 1) if measure else number(row.upstream, like, True)
        here = ratio(*as_ratios(*ends)) if measure else interval(*ends, True, like)
        rows.append([row.target, row.term, measure or "slope", theirs, here, p_value(min(row.p * len(tests), 1))])
    header = ["Outcome", "Term", "Measure", "Upstream", "These rows alone (95% interval)", "Corrected p"]
    yield Table(f"This site against its upstream: the furthest {len(rows)} of {len(tests):,} effects", header, rows)
