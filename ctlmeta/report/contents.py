"""What a report says, and in which order: the finding and one figure, then what a referee asks for."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.evaluation.validation import Validation
from ctlmeta.report import (
    benefit_figures,
    calibration_figures,
    effect_figures,
    group_figures,
    model_figures,
    score_figures,
    style,
    survival_figures,
)
from ctlmeta.report.parts import Parts, Result
from ctlmeta.report.style import Plot
from ctlmeta.report.text import benefits, coefficients, effects, groups, participants, scores, sites, validation
from ctlmeta.report.text.cells import Table
from ctlmeta.report.text.facts import in_words
from ctlmeta.report.text.gathering import gathered

type Item = str | list[str] | Table | Plot  # a list is bullets

# The first of these that a report has goes to its top.
_LEADING = (
    "effects",
    "benefit:",
    "sites",
    "networks",
    "coefficients",
    "shapes",
    "models",
    "risk groups",
    "calibration",
)


class Contents(NamedTuple):
    subject: str
    finding: list[str]
    cautions: list[str]
    lead: Plot | None
    sections: dict[str, list[Item]]

    @classmethod
    @style.styled()
    def of(cls, result: Result) -> Contents:
        parts = Parts.of(result)
        found = {title: [item for item in make(parts) if item] for title, make in _SECTIONS.items()}
        lead = _lead(parts, [item for items in found.values() for item in items if isinstance(item, Plot)])
        finding = list(dict.fromkeys(_finding(parts)))
        cautions = [*getattr(parts.whole, "cautions", ()), *(parts.explanation.cautions if parts.explanation else ())]
        said = [*finding, *cautions]
        rest = {
            title: [item for item in items if item is not lead and not (isinstance(item, str) and item in said)]
            for title, items in found.items()
        }
        finding = [line for line in finding if line not in cautions]
        return cls(_subject(parts), finding, cautions, lead, {title: items for title, items in rest.items() if items})

    @property
    def items(self) -> list[Item]:
        return [*filter(None, [self.lead]), *(item for items in self.sections.values() for item in items)]


def _subject(parts: Parts) -> str:
    if isinstance(parts.whole, Validation):
        return "Validation"
    if parts.evaluation or parts.explanation:
        return "Evaluation" if parts.evaluation else "Explanation"
    return "Sites combined" if parts.sites else "Treatment effects"


def _lead(parts: Parts, plots: list[Plot]) -> Plot | None:
    """Who benefits says more than a forest plot of one row. A verdict on an upstream is about the scores."""
    order = list(_LEADING)
    if len(parts.effects) and parts.effects["headline"].sum() == 1 and _benefit_varies(parts):
        order.insert(0, "benefit:")
    elif not len(parts.effects) and parts.evaluation and parts.evaluation.borrowed:
        order.insert(0, "models")
    return next((plot for name in (*order, "") for plot in plots if plot.name.startswith(name)), None)


def _benefit_varies(parts: Parts) -> bool:
    """By the model, and by the held-out rows if there are any."""
    checks = parts.evaluation.benefit if parts.evaluation else None
    held = checks is None or (len(checks.heterogeneity) and (checks.heterogeneity["p"] < ALPHA).any())
    return bool(parts.explanation and parts.explanation.varies and held)


def _finding(parts: Parts) -> Iterator[str]:
    evaluation, explanation = parts.evaluation, parts.explanation
    yield from effects.effect_sentences(parts.effects)
    if parts.sites and not len(parts.effects):
        yield from sites.site_sentences(parts.sites)
    if explanation and explanation.varies:
        yield from benefits.benefit_sentences(explanation.treatment)
    if evaluation:
        yield from evaluation.benefit.notes if evaluation.benefit else ()
        # Beside an effect, how well people's outcomes are predicted is not the question.
        if not len(parts.effects):
            first, gain, figures = scores.verdict_parts(evaluation)
            yield from filter(None, (gain, first, figures))
        yield from validation.misses(evaluation) if isinstance(evaluation, Validation) else ()
    if not len(parts.effects):
        notes = explanation.findings if explanation else getattr(parts.whole, "notes", ())
        yield from notes[:1] if evaluation else notes


def _participants(parts: Parts) -> Iterator[Item]:
    if parts.participants:
        yield participants.participant_table(parts.participants)
    elif parts.sites:
        yield sites.size_table(parts.sites)
    if warnings := gathered(getattr(parts.whole, "warnings", ())):
        yield from ("In preparing the data:", warnings)


def _effects(parts: Parts) -> Iterator[Item]:
    yield from effects.effect_tables(parts.effects)
    if len(parts.effects):
        yield effect_figures.forest(parts.effects)
    yield from groups.group_tables(parts.means, differences=parts.effects.empty)
    if parts.explanation and parts.explanation.groups:
        yield from group_figures.outcome_plots(parts.explanation.groups)
    elif parts.participants and len(parts.effects):
        yield from survival_figures.arm_plots(parts.participants)


def _transfer(parts: Parts) -> Iterator[Item]:
    yield from getattr(parts.whole, "checks", ())
    if own := parts.explanation and parts.explanation.groups:
        yield from parts.explanation.findings
        yield from group_figures.hidden_measure_plots(own)
    yield from scores.hidden_mean_tables(parts.evaluation) if parts.evaluation else ()
    yield from groups.collecting_tables(own.collecting) if own else ()


def _benefits(parts: Parts) -> Iterator[Item]:
    checks, own = parts.evaluation.benefit if parts.evaluation else None, parts.explanation
    if own and own.treatment and own.varies:
        yield from benefits.benefit_tables(own.treatment)
        yield from benefit_figures.benefit_plots(own.treatment, own.contexts)
    elif own and own.treatment and own.treatment.benefits:
        risks = " A difference in risk then varies only with each person's own risk." * any(own.ratios.values())
        yield f"The model finds nobody for whom the treatment works better or worse than for others.{risks}"
    yield from benefits.calibration_tables(checks)
    yield from benefit_figures.check_plots(checks)
    yield from benefits.policy_tables(checks)


def _performance(parts: Parts) -> Iterator[Item]:
    if isinstance(own := parts.evaluation, Validation):
        yield from validation.overall_tables(own)
    elif own:
        yield from (*scores.verdict_parts(own), own.protocol.description)
        yield from scores.main_tables(own)
        yield from score_figures.score_plots(own)


def _calibration(parts: Parts) -> Iterator[Item]:
    if own := parts.evaluation:
        yield from () if isinstance(own, Validation) else scores.calibration_tables(own)
        yield from calibration_figures.calibration_plots(own)


def _subgroups(parts: Parts) -> Iterator[Item]:
    if own := parts.evaluation:
        tables = list(scores.subgroup_tables(own))
        yield from tables
        yield "" if tables else "No column is named like sex, age or ethnicity. Name others with --by."


def _model(parts: Parts) -> Iterator[Item]:
    if own := parts.explanation:
        if parts.evaluation and own.effects:
            yield f"This describes one model fitted to {own.counts['fitted_to']:,} rows, on those same rows."
        yield from () if own.groups else own.findings
        yield from coefficients.coefficient_tables(own)
        yield from coefficients.modifier_tables(own)
        yield from model_figures.model_plots(own)
    yield from benefits.equation_tables(parts.equation)


def _sites(parts: Parts) -> Iterator[Item]:
    if parts.sites:
        yield from sites.site_effect_tables(parts.sites)
        yield from effect_figures.site_plots(parts.sites)
    if parts.explanation:
        yield from sites.disagreement_tables(parts.explanation.disagreements, parts.explanation.ratios)


def _methods(parts: Parts) -> Iterator[Item]:
    if (whole := parts.whole) is None:
        return
    yield from (whole.workings, whole.priors)
    yield from dict.fromkeys(getattr(each, "methods", "") for each in (whole, parts.explanation))
    yield from ("The estimates and intervals assume the following.", whole.assumptions)
    settings = f"Settings: {_pairs(whole.settings.items(), ' = ')}; all others at their defaults. " * bool(
        whole.settings
    )
    yield f"{settings}Software: {_pairs(whole.versions.items(), ' ')}."


def _pairs(pairs: Iterable[tuple[str, Any]], sign: str) -> str:
    named = (
        (name, list(value) if name == "upstream" and isinstance(value, Mapping) else value) for name, value in pairs
    )
    return "; ".join(f"{name}{sign}{in_words(value)}" for name, value in named if value != [])


def _appendix(parts: Parts) -> Iterator[Item]:
    if own := parts.evaluation or parts.explanation:
        yield participants.column_table(own.columns, own.counts["rows"])
    if parts.evaluation and not isinstance(parts.evaluation, Validation):
        yield from score_figures.gap_plots(parts.evaluation)
    if parts.explanation and parts.explanation.groups:
        yield from group_figures.task_plots(parts.explanation.groups)


def idle_plots(parts: Parts) -> Iterator[Plot]:
    """Those that a page leaves out, as they are flat or repeat a table."""
    if parts.evaluation:
        yield from score_figures.subgroup_plots(parts.evaluation)
    if own := parts.explanation:
        yield from model_figures.model_plots(own, idle=True)
        yield from (
            benefit_figures.benefit_plots(own.treatment, own.contexts) if own.treatment and not own.varies else ()
        )
        yield from [group_figures.embeddings(own.groups.embeddings)] if own.groups else ()


_SECTIONS = {
    "Participants": _participants,
    "Effects": _effects,
    "Checks of the prediction": _transfer,
    "Who benefits": _benefits,
    "Sites": _sites,
    "Performance": _performance,
    "Calibration": _calibration,
    "Performance by subgroup": _subgroups,
    "The model": _model,
    "Methods": _methods,
    "Appendix": _appendix,
}
