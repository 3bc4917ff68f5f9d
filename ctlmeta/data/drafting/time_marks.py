"""The parts of a name that may say when something was measured."""

import math
import re
import unicodedata
from enum import IntEnum
from typing import NamedTuple


class Weight(IntEnum):
    """How surely a mark is a time."""

    LOOKALIKE = 0  # fev1, free_t4, drinks_past_12m
    NUMBER = 1  # pain_2: a visit, or an item
    COUNT = 2  # t1, visit 2: which of them is the first depends on the study
    DOUBTFUL = 3  # bp_24h, walk_6m
    LIKELY = 4  # 12wk, d28, discharge
    LAST_WORD = 5  # walk_6m_pre
    CERTAIN = 6  # baseline, week 12


class Mark(NamedTuple):
    stem: str  # the rest of the name, which an instrument's readings share
    label: str
    time: float  # in days where there is a unit; 0 or less is before treatment
    weight: Weight
    span: tuple[int, int]


def _word(pattern: str) -> str:
    return rf"(?<![a-z])(?:{pattern})(?![a-z\d])"


_N = r"(?P<n>0 2?5|\d+)"  # 0_5 is a half
_LONG = r"weeks?|wks?|months?|mn?ths?|mos?|mon|years?|yrs?|days?"
_SHORT = r"hours?|hrs?|h|minutes?|mins?"
_START = r"base ?line|base|bl|pre|randomi[sz]ation|enrol+ment|screening|entry"
_AFTERWARDS = r"discharge|disch|final|end|end ?point|exit|mid ?point|last visit|re ?test|re screening"
_FOLLOW_UP = r"follow ?up|fup|f ?u"
_OCCASION = r"t|v|tp|time|time ?point|visit|vis|wave|session|cycle|event"
_EVENT = r"(?: ?(?:test|op|operative|surgery|treatment|tx|trt|intervention))?"
_DAYS = {"mi": 1 / 1440, "h": 1 / 24, "d": 1, "w": 7, "m": 30.4, "y": 365}

# Each is a pattern, its weight, and its time unless it holds a number. The first to match some letters keeps them.
_MARKS = [
    (re.compile(pattern), weight, time)
    for pattern, weight, time in [
        (_word(rf"(?:from|since|vs|after|post) ?(?:{_START})|pre (?:to )?post|cfb"), Weight.CERTAIN, math.inf),
        (_word(r"base ?line|bl|bsl"), Weight.CERTAIN, 0),
        (_word(rf"(?:{_FOLLOW_UP})(?: ?\d+)?|end ?line|mid ?line|eot|end of [a-z]+"), Weight.CERTAIN, math.inf),
        (_word(rf"(?:pre|before){_EVENT}$|base$"), Weight.LAST_WORD, 0),
        (_word(rf"(?:post|after){_EVENT}$"), Weight.LAST_WORD, math.inf),
        (_word(rf"(?:post|after){_EVENT}\d*|{_AFTERWARDS}|pod ?\d+"), Weight.LIKELY, math.inf),
        (_word(rf"(?:pre|before){_EVENT}|base|initial|entry|randomi[sz]ation"), Weight.LIKELY, 0),
        (_word(r"screen(?:ing)?|enrol+(?:ment)?|run ?in"), Weight.LIKELY, -1),
        (rf"(?<![a-z\d]){_N} (?P<unit>{_LONG})(?![a-z\d])(?! \d)", Weight.LIKELY, None),
        (rf"(?P<unit>week|wk|month|(?<![a-z])(?:{_LONG})) ?(?P<minus>minus )?{_N}(?![a-z\d])", Weight.CERTAIN, None),
        (rf"{_N} ?(?P<unit>{_LONG})(?![a-z\d])", Weight.LIKELY, None),
        (_word(rf"(?<!\d)(?:{_N} ?(?P<unit>[dwmy]))"), Weight.LIKELY, None),
        (_word(rf"(?<!\d)(?P<unit>[dwmy]){_N}(?<!\d{{4}})"), Weight.LIKELY, None),
        (rf"{_N} ?(?P<unit>{_SHORT}|[dwmy])(?![a-z\d])", Weight.DOUBTFUL, None),
        (_word(rf"(?P<unit>hour|hr(?=\d)|h(?=\d)) ?{_N}"), Weight.DOUBTFUL, None),
        (_word(rf"(?:{_OCCASION}) ?(?P<n>[0-2]?\d)"), Weight.COUNT, None),
        (
            _word(r"change|chg|delta|diff|improvement|during|mid|later|(?<= )(?:eos|last$|outcome$|f\d$)"),
            Weight.DOUBTFUL,
            math.inf,
        ),
        (rf"(?<![a-z\d])(?P<minus>^minus )?{_N}$", Weight.NUMBER, None),
        (rf"\d ?(?:{_LONG})fu$", Weight.LIKELY, math.inf),
        (r"(?<=[a-z\d]{2})post$", Weight.LIKELY, math.inf),
        (r"(?<=[a-z\d]{2})(?:pre|baseline)$", Weight.LIKELY, 0),
        (rf"^pre(?=[a-z])|{_word('admission|intake|start')}", Weight.LOOKALIKE, 0),
        (r"^post(?=[a-z])", Weight.LOOKALIKE, math.inf),
        (r"(?<=[a-z]{2})(?P<n>\d+)$", Weight.LOOKALIKE, None),
    ]
]

_SPAN = rf"\d+ ?(?:{_LONG}|{_SHORT}|[dwmy])"
_STATE = r"bd|bronch[a-z]*|meal|prandial|dialysis|dose|menopaus[a-z]*|traumatic|code|eclampsia|diabetes|void"
# Phrases in which a mark describes the measure, and not when it was taken.
_LOOKALIKES = re.compile(
    _word(
        rf"(?:past|last|previous|prev|prior|per) {_SPAN}|(?:aged?|over|under|risk) \d\d ?(?:y|yrs?|years?)"
        rf"|{_SPAN} (?:ago|before|prior|old|history|recall|risk|walk[a-z]*)"
        rf"|(?:pre|post) (?:{_STATE})|base (?:excess|deficit)|screen time"
        r"|end (?:stage|diastolic|systolic|tidal|organ)|(?:vaginal|nasal|nipple|ear|eye|wound) discharge"
        r"|(?:free|total|serum|f|r) t[34]|t[12] ?(?:dm?|diabetes|weighted)|vit(?:amin)? d[23]|oh d[23]"
        r"|(?:kg|g|mg|ml|l|per|bsa|area|bmi|73) m[23]|(?:eq|sf) ?[56] ?d|^[ytvh]\d+$"
        r"|5 ?fu|^m[23]$|pack years \d+"
        r"|(?:il|cd|fev|b|ca|phq|gad|sf|covid|omega|type|stage|grade|arm) \d+$"
    )
)
_DISTANCE = re.compile(r"walk|sprint|gait|\brun|distance|shuttle")
_SPELT = "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_SPELT_TIME = re.compile(rf"\b({_SPELT})(?= (?:{_LONG})\b)|(?:(?<=week )|(?<=month )|(?<=day ))({_SPELT})\b")


def words(name: str) -> str:
    """In lower case with single spaces, whether it was written gripWeek12, grip_week12 or "Grip, week12"."""
    text = re.sub(r"(^|[ _])[-−](?=\d)", " minus ", unicodedata.normalize("NFKC", name))
    text = re.sub(r"(?<=[A-Za-z][a-z])(?=[A-Z])|(?<=[a-z\d])(?=[A-Z][a-z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    text = re.sub(r"(?<=\d[dwmy])(?=fu)|(?<=fu)(?=\d+[dwmy])", " ", " ".join(re.findall(r"[^\W_]+", text.casefold())))
    return _SPELT_TIME.sub(lambda number: str(_SPELT.split("|").index(number[0])), text)


def stem_of(name: str, *without: tuple[int, int]) -> str:
    """The letters and digits of a name, apart from those in the spans of its `words`."""
    text = words(name)
    for start, end in sorted(without, reverse=True):
        text = f"{text[:start]} {text[end:]}"
    return "".join(word for word in text.split() if word != "at")


def find_marks(name: str) -> list[Mark]:
    text, marks = words(name), list[Mark]()
    phrases = [phrase.span() for phrase in _LOOKALIKES.finditer(text)]
    for pattern, weight, time in _MARKS:
        for found in pattern.finditer(text):
            if _overlaps(found.span(), [mark.span for mark in marks]):
                continue
            days = _time(found) if time is None else time
            sure = Weight.LOOKALIKE if _overlaps(found.span(), phrases) else _weight(found, weight, days)
            marks.append(Mark(stem_of(name, found.span()), found[0].replace(" ", ""), days, sure, found.span()))
    return marks


def _overlaps(span: tuple[int, int], others: list[tuple[int, int]]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in others)


def _time(found: re.Match[str]) -> float:
    parts = found.groupdict()
    unit = parts.get("unit") or "d"
    return float(parts["n"].replace(" ", ".")) * _DAYS.get(unit[:2], _DAYS[unit[0]]) * (-1 if parts.get("minus") else 1)


def _weight(found: re.Match[str], usual: Weight, time: float) -> Weight:
    if usual == Weight.COUNT and time == 0:
        return Weight.CERTAIN
    if usual == Weight.CERTAIN and time == 1:  # many protocols call the baseline day 1
        return Weight.LIKELY
    metres = re.fullmatch(r"\d+ ?m", found[0]) and _DISTANCE.search(found.string)
    return Weight.DOUBTFUL if metres or re.fullmatch(r"[dwmy]1", found[0]) else usual
