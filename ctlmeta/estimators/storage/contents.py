"""All that a model file holds, read from the file itself, for whoever must approve its sending."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ctlmeta.data.output.writing import PathLike
from ctlmeta.estimators.storage import container

_KIND = "record"
_WEIGHTS = "Fitted weights, their errors, and the noise or baseline risk"
# Anything else counts with the record that holds it.
_WORDS = {
    "origin": "The number of rows, the names of all columns, and library versions",
    "encoding": "Each input's labels, or its mean, spread and rounded limits",
    "scaling": "Each input's labels, or its mean, spread and rounded limits",
    "target": "Each outcome's labels, mean, spread, limits and periods of follow-up",
    "features": "The knots of curves, and how often inputs were missing",
    "modality": "Principal axes of wide contexts, and the names of modalities",
    "equation": "The model as an equation",
    "treatment": "The arms, their shares, and a model of who got which",
    "information": "For combining: sums over all rows of products of two columns, rounded to hide any one person",
    "summary": "For combining: the value of each input that nearly everyone shares",
    "site": "The name and number of rows of each site inside",
    "differences": "Each site's own estimates, with their errors",
    "risk score": "A published score, and the means of its terms",
    "state": _WEIGHTS,
    "model": _WEIGHTS,
}


def contents(path: PathLike) -> dict[str, Any]:
    """The whole tree as mappings, lists and arrays. Each record names its kind under "record"."""
    return container.read(path, lambda _: lambda record: {_KIND: record.kind} | record.fields)


def inventory(path: PathLike) -> list[dict[str, Any]]:
    """How many `numbers` and `texts` of each sort the file holds, those of upstream models included."""
    counts = Counter[tuple[str, bool]]()
    for words, value in _values(contents(path), "Settings, as they were typed"):
        counts[words, isinstance(value, str)] += 1 if isinstance(value, str) else int(np.isfinite(value).sum())
    sorts = dict.fromkeys(words for words, _ in counts)
    return [{"holds": words, "numbers": counts[words, False], "texts": counts[words, True]} for words in sorts]


def _values(node: Any, words: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, Mapping):
        kind = str(node.get(_KIND, ""))
        words = _WORDS.get(kind) or _WORDS.get(kind.rpartition(" ")[2], words)
        node = [value for key, value in node.items() if key != _KIND]
    if isinstance(node, list | tuple):
        for each in node:
            yield from _values(each, words)
    elif node is not None:
        yield words, node
