"""Telling the ticked boxes of a multiple-choice question, such as 1,3, from numbers with a decimal comma."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ctlmeta.data.columns.values import MISSING_WORDS, label_key

_BOXES = re.compile(r"(0|[1-9]\d?)( ?[,;|] ?[1-9]\d?)*")
_PAIR = re.compile(r"\d+,\d+")
_MOST_BOXES = 30
_OTHER_OR_NONE = {77, 88, 96, 97, 98, 99}


def may_be_ticks(cells: Iterable[str]) -> bool:
    """Whether the first rows of a column leave the question open."""
    return all(_boxes(cell) or cell.strip().lower() in MISSING_WORDS for cell in cells)


def are_ticks(cells: Sequence[Any], beyond_doubt: bool = False) -> bool:
    """1,2,4 and 1;3 are no numbers at all. Pairs such as 1,3 count where the column is unlike a measurement."""
    answers: Counter[tuple[int, ...]] = Counter()
    certain = False
    for cell, count in Counter(cells).items():
        text = cell.strip() if isinstance(cell, str) else label_key(cell)
        if boxes := _boxes(text):
            answers[boxes] += count
            certain |= len(boxes) > 1 and not _PAIR.fullmatch(text)
        elif "," in text and not re.search(r"[^\W\d]", text):
            return False
    return certain or (not beyond_doubt and _unlike_measurements(answers))


def _boxes(text: str) -> tuple[int, ...]:
    """Empty unless the text lists small numbers, none of them twice."""
    boxes = tuple(map(int, re.findall(r"\d+", text))) if _BOXES.fullmatch(text.strip()) else ()
    small = len(boxes) != 2 or all(box <= _MOST_BOXES or box in _OTHER_OR_NONE for box in boxes)
    return boxes if small and len(set(boxes)) == len(boxes) else ()


def _unlike_measurements(answers: Counter[tuple[int, ...]]) -> bool:
    pairs = [boxes for boxes in answers if len(boxes) == 2]
    # Doses and scores go in halves and quarters.
    if all(second in (5, 25) for _, second in pairs):
        return False
    alone = {boxes[0] for boxes in answers if len(boxes) == 1}
    # Of measurements to one decimal, a tenth are whole.
    often_alone = len(alone) > 1 and 4 * sum(answers[(box,)] for box in alone) >= answers.total()
    each_alone = alone.issuperset(box for pair in pairs for box in pair)
    if not all(0 < first < second for first, second in pairs):
        return often_alone and each_alone
    return often_alone or each_alone or (answers.total() >= 20 and len({first for first, _ in pairs}) > 1)
