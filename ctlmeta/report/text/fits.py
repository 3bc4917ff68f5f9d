"""What a fit found, at a glance."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ctlmeta.errors import listing
from ctlmeta.report.text.cells import Block
from ctlmeta.report.text.facts import in_words, targets_of
lazy from ctlmeta.report.text.effects import effect_sentences
lazy from ctlmeta.report.text.groups import group_tables


def fit_blocks(summary: Mapping[str, Any], checks: Sequence[Any]) -> Iterator[Block]:
    """`summary` may have `effects` and `group_means`. `checks` are those of a zero-shot model."""
    effects = summary.get("effects", ())
    if len(effects):
        yield from effect_sentences(effects)
    if "group_means" in summary:
        yield from group_tables(summary["group_means"], differences=not len(effects))
    yield from notes_in_brief(summary["notes"], checks)
    if summary.get("tuned"):
        yield f"Tuning chose {in_words(summary['tuned'])}."


def notes_in_brief(notes: Sequence[str], checks: Sequence[Any]) -> Iterator[str]:
    """A check that failed is given in full, and those that passed share a sentence."""
    passed = [check for check in checks if not check.doubts()]
    hidden, said = sum(len(check.hidden) for check in passed), [line for each in passed for line in each.sentences()]
    if passed:
        inside = f"{sum(check.inside for check in passed)} of {hidden} hidden post measures were predicted well, and "
        yield (
            f"The checks of {listing(check.group for check in passed)} raise no doubt: {inside * bool(hidden)}before "
            "treatment its people resemble the others. No check can reveal an effect that no post measure shows."
        )
    yield from (note for note in notes if note not in said)


def saved(summary: Mapping[str, Any]) -> str:
    what = f"of {in_words(targets_of(summary))}" if "targets" in summary else f"of {summary['kind']} networks"
    return f"Saved {summary['model']}: a model {what}, fitted to {summary['rows']:,} rows."
