"""What all estimators share: checking tables, saving, and describing themselves.

They follow scikit-learn's protocol without importing it, as that takes longer than most fits.
"""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from ctlmeta.data.encoding import Encoding
from ctlmeta.data.missing import blank_codes, by_column, check_missing
from ctlmeta.data.roles import SHAPING, as_table, find_column, find_columns, spelt_in
from ctlmeta.data.writing import PathLike
from ctlmeta.errors import InputError, suggestion
from ctlmeta.estimators import model_file
from ctlmeta.options import Options

if TYPE_CHECKING:
    from sklearn.utils import Tags

LEAST_ROWS = 10


@dataclass(frozen=True)
class Origin:
    """What a model was fitted on, and with what."""

    rows: int
    columns: tuple[str, ...]
    named: bool
    id: str | None
    versions: dict[str, str]
    shaping: dict[str, Any] = field(default_factory=dict)  # what `read_table` made of visits, joins and value labels


class Estimator(Options):
    """Everything that `fit` learns is in `state_`, a tree of records and arrays."""

    method: ClassVar[str]
    state_: Any
    origin_: Origin

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in sorted(each.name for each in fields(self))}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        if unknown := [name for name in params if name not in known]:
            raise InputError(f"Invalid parameter '{unknown[0]}' for {self!r}.{suggestion(unknown[0], known)}")
        vars(self).update(params)
        return self

    def save(self, path: PathLike) -> None:
        """Write a model file. It holds no training row."""
        self._require_fitted()
        model_file.write(path, self)

    def summary(self) -> dict[str, Any]:
        """Plain facts about the fitted model, as `ctlmeta inspect` shows them."""
        self._require_fitted()
        given, changed = self._saved_fields()["parameters"], self.changed_options()
        return {
            "method": self.method,
            "rows": self.origin_.rows,
            **self._facts(),
            "inputs": {name: held for each in self._encodings() for name, held in each.describe().items()},
            "settings": {
                name: list(value) if name == "upstream" else value
                for name, value in given.items()
                if name in changed or name in ("recipe", "random_state")
            },
            "format": model_file.FORMAT,
            "versions": self.origin_.versions,
        }

    @property
    def input_columns_(self) -> list[str]:
        """The columns that prediction reads."""
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        return len(self.origin_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.origin_.named:
            raise AttributeError("The model was fitted on an array, whose columns have no names.")
        return np.array(self.origin_.columns, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "state_")

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(allow_nan=True, string=True))

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in self.changed_options().items())
        return f"{type(self).__name__}({given})"

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _facts(self) -> dict[str, Any]:
        raise NotImplementedError

    def _encodings(self) -> list[Encoding]:
        raise NotImplementedError

    def _start(self, X: Any) -> tuple[pd.DataFrame, np.random.Generator]:
        """Check the options and the training table, and forget any earlier fit."""
        self.check_options()
        if hasattr(self, "state_"):
            del self.state_
        table = as_table(X)
        require_rows(len(table), "in the table")
        named = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)
        row_id = find_column(self.id, table, "id")
        versions, shaping = model_file.library_versions(), table.attrs.get(SHAPING, {})
        self.origin_ = Origin(len(table), tuple(table.columns), named, row_id, versions, shaping)
        return self._blanked(table), np.random.default_rng(self.random_state)

    def _check_missing(self, targets: Sequence[str] = ()) -> None:
        check_missing(self.missing, [*self.origin_.columns, *targets, *self.origin_.shaping.get("spread", ())])

    def _blanked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without the missing codes. Positions count in the training table, whatever this one's order."""
        named = {self._named(columns): codes for columns, codes in by_column(self.missing).items()}
        return blank_codes(table, named, [self.origin_.id, self._named(self.subject)])

    def _named(self, column: Any) -> Any:
        known = isinstance(column, Integral) and -self.n_features_in_ <= int(column) < self.n_features_in_
        return self.origin_.columns[column] if known else column

    def _categorical(self, table: pd.DataFrame, targets: Sequence[str] = ()) -> list[str]:
        return find_columns(self.categorical, [*table.columns, *targets], "categorical") if self.categorical else []

    def _table(self, X: Any) -> pd.DataFrame:
        """Rows to predict for. DataFrames are matched by name, arrays by position."""
        self._require_fitted()
        table = as_table(X)
        if isinstance(X, pd.DataFrame) and (self.origin_.named or not all(isinstance(n, str) for n in X.columns)):
            return self._blanked(table)
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return self._blanked(table.set_axis(list(self.origin_.columns), axis=1))

    def _id_columns(self, table: pd.DataFrame) -> list[str]:
        return spelt_in(table, [self.origin_.id])

    def _saved_fields(self) -> dict[str, Any]:
        return {"parameters": self.get_params(), "origin": self.origin_, "state": self.state_}

    @classmethod
    def _restored(cls, parameters: dict[str, Any], origin: Origin, state: Any) -> Self:
        model = cls(**parameters)
        model.origin_, model.state_ = origin, state
        return model


def require_rows(count: int, what: str) -> None:
    if count < LEAST_ROWS:
        raise InputError(f"There are {count} sample(s) {what}; a fit needs at least {LEAST_ROWS}.")
