"""Each result at a glance, for the terminal and the notebook: the answer, and the tables behind it."""

from collections.abc import Collection, Iterator

from ctlmeta.evaluation.explanation import Explanation
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.validation import Validation
from ctlmeta.report.text import benefits, coefficients, effects, groups, scores, sites, validation
from ctlmeta.report.text.cells import Block


def evaluation_blocks(result: Evaluation, by: Collection[str] = ()) -> Iterator[Block]:
    """With the subgroups of the columns `by`, and any sites."""
    first, gain, figures = scores.verdict_parts(result)
    yield from filter(None, (f"Verdict: {first}", gain))
    yield from result.benefit.notes if result.benefit else ()
    yield from scores.glance_tables(result)
    yield f"{figures} {result.protocol.description}"
    yield from scores.hidden_mean_tables(result)
    yield from benefits.calibration_tables(result.benefit)
    places = [result.protocol.column] * (result.method != "zeroshot")
    yield from (each._replace(note="") for each in scores.subgroup_tables(result, [*by, *filter(None, places)]))


def validation_blocks(result: Validation, by: Collection[str] = ()) -> Iterator[Block]:
    yield f"Verdict: {result.verdict.sentences[0]}"
    yield from validation.misses(result)
    yield from (each._replace(note="") for each in validation.overall_tables(result))
    yield " ".join(result.verdict.sentences[1:])
    yield from scores.subgroup_tables(result, by)


def explanation_blocks(result: Explanation) -> Iterator[Block]:
    yield from explanation_sentences(result)
    yield from effects.effect_tables(result.arm_effects)
    if result.groups:
        yield from groups.group_tables(result.groups.means, differences=result.arm_effects.empty)
        yield from groups.collecting_tables(result.groups.collecting)
    yield from benefits.benefit_tables(result.treatment if result.varies else None)
    yield from coefficients.coefficient_tables(result)
    yield from coefficients.modifier_tables(result)
    yield from sites.site_effect_tables(result.sites)
    yield from sites.disagreement_tables(result.disagreements, result.ratios)


def explanation_sentences(result: Explanation) -> Iterator[str]:
    yield from effects.effect_sentences(result.arm_effects)
    yield from benefits.benefit_sentences(result.treatment if result.varies else None)
    yield from result.findings
