"""Results and fitted models as a notebook shows them: the sentences and tables that the terminal has."""

from collections.abc import Iterator
from typing import Any

from ctlmeta.estimators.base import Estimator
from ctlmeta.evaluation import ArmComparison, Explanation, SiteComparison, Validation
from ctlmeta.report.markup import template
from ctlmeta.report.text import benefits, briefs, effects, facts, sites
from ctlmeta.report.text.cells import Block


def as_html(result: Any) -> str | None:
    """None for a model that is not fitted."""
    blocks = list(_blocks(result))
    return template("notebook.html").render(blocks=blocks) if blocks else None


def _blocks(result: Any) -> Iterator[Block]:
    yield from getattr(result, "cautions", ())
    match result:
        case Estimator() if not result.__sklearn_is_fitted__():
            return
        case Estimator():
            yield from facts.summary_blocks(result.summary())
            yield from benefits.equation_tables(result.equation() if getattr(result, "has_equation_", False) else None)  # type: ignore[attr-defined]
        case ArmComparison():
            yield from effects.effect_blocks(result.effects)
        case SiteComparison():
            yield from sites.site_blocks(result.sites, result.notes)
        case Explanation():
            yield from (each for each in briefs.explanation_blocks(result) if each not in result.cautions)
        case Validation():
            yield from briefs.validation_blocks(result)
        case _:
            yield from briefs.evaluation_blocks(result)
