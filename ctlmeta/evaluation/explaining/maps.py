"""Per-sample models on a plane, and the contexts that move them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.linear.components import principal_axes
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import select
from ctlmeta.data.columns.values import label_codes, numbers
from ctlmeta.errors import InputError

_FLAT = 1e-8  # of the models' mean square; less variance than this is rounding


@dataclass(frozen=True)
class ModelMap:
    """`points` has a column for each direction in which the models differ: none, one or two."""

    points: pd.DataFrame
    influence: pd.Series  # the share of the models' variance that goes with each context, largest first

    @classmethod
    def of(cls, models: np.ndarray, contexts: pd.DataFrame, embedding: str, seed: int) -> ModelMap:
        """`models` is (rows, coefficients), in comparable units."""
        centred = models - models.mean(axis=0)
        total = centred.var(axis=0).sum()
        if not varies(models):
            return cls(contexts[[]], pd.Series(0.0, contexts.columns))
        axes, variances = principal_axes(centred, 10, 1e-6)
        scores = centred @ axes.T
        names = [f"Component {n} ({share:.0%} of variation)" for n, share in enumerate(variances[:2] / total, 1)]
        points = pd.DataFrame(scores[:, :2], contexts.index, names)
        if embedding == "umap" and len(names) == 2 and len(scores) > 15:
            found = umap_class()(random_state=seed, n_jobs=1).fit_transform(scores)
            points = pd.DataFrame(found, contexts.index, ["UMAP 1", "UMAP 2"])
        influence = pd.Series({name: _explained(scores, contexts[name]) for name in contexts}, dtype=float)
        return cls(points, influence.sort_values(ascending=False, kind="stable"))


def varies(models: np.ndarray) -> bool:
    return bool(models.var(axis=0).sum() > _FLAT * (models**2).mean())


def umap_class() -> Any:
    try:
        from umap import UMAP
    except ImportError:
        raise InputError("UMAP needs another package: pip install umap-learn. Or use the PCA map.") from None
    return UMAP


def context_values(model: Any, table: pd.DataFrame) -> pd.DataFrame:
    """Named contexts in their own units and labels, and the components of the other modalities."""
    if model.method == "zeroshot":
        return _named(model.encoding_, model.measures_.extended(table))
    parts = [
        _named(each.encoding, table)
        if each.encoding and each.axes is None
        else pd.DataFrame(each.transform(table).values, table.index, each.names)
        for each in (modality.reduced() for modality in model.contexts_.modalities)
    ]
    values = pd.concat([table[[]], *parts], axis=1)
    return values.loc[:, ~values.columns.duplicated()]


def _named(encoding: Encoding, table: pd.DataFrame) -> pd.DataFrame:
    columns = {
        name: pd.Categorical.from_codes(label_codes(column, labels)[0], pd.Index(labels, dtype=object))
        if (labels := encoding.labels.get(str(name)))
        else numbers(column)
        for name, column in select(table, encoding.columns).items()
    }
    return pd.DataFrame(columns, table.index)


def _explained(scores: np.ndarray, context: pd.Series) -> float:
    """Between levels or sixths of the context, less what as many arbitrary groups would explain."""
    graded = context.dtype.kind == "f" and context.nunique() > 6
    codes = pd.factorize(pd.qcut(context, 6, duplicates="drop") if graded else context, use_na_sentinel=False)[0]
    member = np.eye(codes.max() + 1)[codes]
    between = ((member.T @ scores) ** 2 / member.sum(axis=0)[:, None]).sum() / (scores**2).sum()
    return max(1 - (1 - between) * (len(codes) - 1) / max(len(codes) - member.shape[1], 1), 0.0)
