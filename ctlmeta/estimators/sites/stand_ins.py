"""Made-up rows like a site's, from its file's means, labels and knots. They show how two models' columns correspond."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.arrays import normal_quantiles
from ctlmeta.core.ctl.features import Features
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.estimators.context.contexts import Contexts

ROWS = 1500
_SURE = 2 * LEAST_PEOPLE  # rows in which each label, and each gap, is sure to be


def named_encodings(predictors: Encoding, contexts: Contexts) -> Iterator[tuple[Encoding, int]]:
    """Those whose features are inputs as they are, each with its first place among the predictors and the context."""
    yield predictors, 0
    start = len(predictors.names)
    for modality in contexts.modalities:
        if modality.encoding and modality.axes is None:
            yield modality.encoding, start
        start += len(modality.names)


def stand_ins(predictors: Encoding, contexts: Contexts, features: Features) -> pd.DataFrame:
    """Columns are independent. Every label is among the first rows, so any `leading_rows` of them will do."""
    rng, columns, width = np.random.default_rng(0), dict[str, pd.Series](), len(predictors.names)
    knots = dict(zip(width + features.curves.columns, features.curves.knots, strict=True))
    knots |= dict(zip(features.bends.columns, features.bends.knots, strict=True)) if features.bends else {}
    gaps = dict(zip(features.flagged, features.flag_rates, strict=True))
    for encoding, start in list(named_encodings(predictors, contexts))[::-1]:
        for name, place in encoding.places.items():
            scaling, lots = encoding.scaling.take(np.arange(place.start, place.stop)), _lots(rng)
            if labels := encoding.labels.get(name):
                values = _labels(labels, scaling.center, lots)
            elif name in columns and start + place.start not in knots:
                values = columns[name].to_numpy()
            else:
                values = _numbers(scaling, knots.get(start + place.start), lots)
            missing = (_lots(rng) < gaps.get(start + place.start, 0)) & (np.arange(ROWS) >= _SURE * len(labels or "01"))
            columns[name] = pd.Series(values).mask(missing)
    return pd.DataFrame(columns)


def leading_rows(encodings: Sequence[Encoding]) -> int:
    return min(_SURE * max([4, *(len(labels) for each in encodings for labels in each.labels.values())]), ROWS)


def _lots(rng: np.random.Generator) -> np.ndarray:
    return (rng.permutation(ROWS) + 0.5) / ROWS


def _labels(labels: Sequence[Any], shares: np.ndarray, lots: np.ndarray) -> np.ndarray:
    shares = np.append(1 - shares, shares) if len(labels) == 2 else shares
    codes, sure = np.searchsorted(np.cumsum(shares)[:-1], lots), min(_SURE * len(labels), ROWS)
    codes[:sure] = np.argsort(lots[:sure]) % len(labels)
    return np.array(labels, object)[codes]


def _numbers(scaling: Scaling, knots: np.ndarray | None, lots: np.ndarray) -> np.ndarray:
    center, scale = scaling.center[0], scaling.scale[0]
    if scaling.two_valued[0]:
        return _labels(np.floor(center) + np.arange(2), scaling.center % 1, lots).astype(float)
    scores = normal_quantiles(lots)
    if knots is not None and len(inner := np.unique(knots[1:-1])) > 1:
        scores = np.interp(lots, np.linspace(0.01, 0.99, len(inner)), inner)
    return (center + scale * scores.clip(scaling.low[0], scaling.high[0])).clip(0 if scaling.positive[0] else None)


def with_moments(encoding: Encoding, sites: Sequence[tuple[int, dict[str, Scaling]]]) -> Encoding:
    """With the moments and limits of each number over all the sites, given as their rows and each column's scaling."""
    fields = {name: values.copy() for name, values in vars(encoding.scaling).items()}
    for name in encoding.numeric[0]:
        rows, each = zip(*((rows, own[name]) for rows, own in sites if name in own), strict=True)
        for key, own in vars(Scaling.pooled(each, rows)).items():
            fields[key][encoding.places[name]] = own
    return replace(encoding, scaling=Scaling(**fields))
