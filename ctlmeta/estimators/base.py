"""What all estimators share: checking tables, saving, and describing themselves.

They follow scikit-learn's protocol without importing it, as that takes longer than most fits.
"""

import reprlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
lazy from sklearn.exceptions import NotFittedError
lazy from sklearn.utils import InputTags, Tags, TargetTags

from ctlmeta.core.hashing import seed_key
from ctlmeta.data.checks.codes import Suspect, labelled_suspects, new_suspects, refuse_suspects, suspects
from ctlmeta.data.checks.mismatch import refuse_other_units
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.missing import blank_codes, by_column, check_missing
from ctlmeta.data.columns.persons import Persons, find_subject
from ctlmeta.data.columns.roles import (
    SHAPING,
    VALUE_LABELS,
    as_list,
    as_pandas,
    as_table,
    find_column,
    find_columns,
    loose,
    select,
    spelt_in,
)
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import numeric_block
from ctlmeta.data.output.writing import PathLike
from ctlmeta.display import Displayed
from ctlmeta.errors import InputError, suggestion, warn
from ctlmeta.estimators.storage import container
from ctlmeta.options import Missing, Options
lazy from ctlmeta.estimators.storage.schema import describe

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
    seed: int | None = None


class Expectation(NamedTuple):
    """What some columns of numbers were like where a model was fitted."""

    columns: Sequence[str]
    scaling: Scaling
    source: str


class Estimator(Options, Displayed):
    """Everything that `fit` learns is in `state_`, a tree of records and arrays."""

    method: ClassVar[str]
    state_: Any
    origin_: Origin
    _disclosures: tuple[str, ...] = ()  # why a file of this fit would describe a person

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in sorted(each.name for each in fields(self))}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        if unknown := [name for name in params if name not in known]:
            raise InputError(f"Invalid parameter '{unknown[0]}' for {self!r}.{suggestion(unknown[0], known)}")
        vars(self).update(params)
        return self

    def save(self, path: PathLike) -> None:
        """Write a model file. It holds no training row, and is refused where it would describe one or two people."""
        self._require_fitted()
        if reason := next(self.disclosures(), None):
            raise InputError(f"{reason}, and a model file would describe them. Merge or remove those rows.")
        container.write(path, self, describe)

    def summary(self) -> dict[str, Any]:
        """Plain facts about the fitted model, as `ctlmeta inspect` shows them."""
        self._require_fitted()
        given, changed = self.saved_fields()["parameters"], self.changed_options()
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
            "format": container.FORMAT,
            "versions": self.origin_.versions,
        }

    @property
    def input_columns_(self) -> list[str]:
        """The columns that prediction reads."""
        raise NotImplementedError

    @property
    def roles_(self) -> dict[str, str]:
        """The role of each column that the model was fitted to, in words."""
        raise NotImplementedError

    @property
    def seed_(self) -> int | None:
        return self.origin_.seed if hasattr(self.random_state, "bytes") else self.random_state

    def features(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        """Rows from `read` as the fit prepared them, for rivals: "local", "all" and "context", where it has them."""
        raise NotImplementedError

    def read_training(self, X: Any, y: Any = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The table and outcomes as `fit` reads them, with its checks. Any earlier fit is forgotten."""
        table = self._start(X)
        outcomes = self._outcomes(table, y)
        self._screen(table, outcomes)
        return table, outcomes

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

    def __sklearn_tags__(self) -> Tags:
        return Tags(None, TargetTags(required=False), input_tags=InputTags(allow_nan=True, string=True))

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in self.changed_options().items())
        return f"{type(self).__name__}({given})"

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _facts(self) -> dict[str, Any]:
        raise NotImplementedError

    def _encodings(self) -> list[Encoding]:
        raise NotImplementedError

    def disclosures(self) -> Iterator[str]:
        return iter(self._disclosures)

    def draw_seed(self) -> int | None:
        """A generator gives up one number, which a model file can hold."""
        given = self.random_state
        return int.from_bytes(given.bytes(4), "little") if hasattr(given, "bytes") else given

    def _start(self, X: Any) -> pd.DataFrame:
        """Check the options and the training table, and forget any earlier fit."""
        self.check_options()
        if hasattr(self, "state_"):
            del self.state_
        table = as_table(X := as_pandas(X))
        require_rows(len(table), "in the table")
        named = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)
        row_id = find_column(self.id, table, "id")
        versions, shaping = container.library_versions(), table.attrs.get(SHAPING, {})
        self.origin_ = Origin(len(table), tuple(table.columns), named, row_id, versions, shaping, self.draw_seed())
        if self.subject is None and (subject := find_subject(table, self)):
            warn(f"'{subject}' repeats, so rows that share it stay together in folds. For one row each, give --visit.")
        return self.without_codes(table)

    def _key(self) -> np.ndarray:
        """Of the fit. Without a seed, each is another."""
        seed = self.origin_.seed
        return seed_key(int(np.random.default_rng().integers(2**32)) if seed is None else seed)

    def _outcomes(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        self._check_missing()
        return table[[]]

    def _read_columns(self, table: pd.DataFrame, targets: list[str]) -> list[str]:
        """The columns that a fit to this table would read."""
        raise NotImplementedError

    def _screen(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> None:
        """Refuse a training table in which a code for "missing" would be fitted as a value."""
        if self.real != "*":
            self._refuse_suspects(self._suspects(table, outcomes))

    def _suspects(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> Iterator[Suspect]:
        columns, declared = (
            self._read_columns(table, list(outcomes)),
            set(self.categorical_columns(table, list(outcomes))),
        )
        numeric = [name for name in columns if name not in declared]
        # The outcomes join in, as one column's values are judged with the help of the others.
        both = pd.concat([table[numeric], outcomes], axis=1)
        yield from suspects(*numeric_block(both, list(both)), Persons.of(table, self).people)
        yield from labelled_suspects(table, columns)

    def _refuse_suspects(self, found: Iterable[Suspect]) -> None:
        refuse_suspects(list(found), self.codes_by_name(self.real), self.codes_by_name(self.missing))

    def _check_rows(self, table: pd.DataFrame) -> None:
        """Refuse rows whose numbers cannot mean what the training rows' did."""
        if (self.real == "*" and as_list(self.same_units) == ["*"]) or not (expected := list(self.expectations())):
            return
        people = self.persons(table).people
        for columns, trained, source in expected:
            if present := _present(table, columns):
                names, values = numeric_block(select(table, present), list(present))
                own = trained.take(np.array([present[name] for name in names], int))
                if self.real != "*":
                    self._refuse_suspects(new_suspects(names, values, own, people))
                refuse_other_units(names, values, own, list(map(self.column_name, as_list(self.same_units))), source)

    def persons(self, table: pd.DataFrame) -> Persons:
        """New rows may lack the id and the subject."""
        subject, row_id = (
            next(iter(spelt_in(table, [self.column_name(each)])), None) for each in (self.subject, self.id)
        )
        return Persons.of(table, Options(subject=subject, id=row_id))

    def expectations(self) -> Iterator[Expectation]:
        for encoding in self._encodings():
            yield Expectation(*encoding.numeric, "the training rows")

    def _check_missing(self, targets: Sequence[str] = ()) -> None:
        check_missing(self.missing, [*self.origin_.columns, *targets, *self.origin_.shaping.get("spread", ())])

    def without_codes(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without the missing codes. Positions count in the training table, whatever this one's order."""
        return blank_codes(table, self.codes_by_name(self.missing), [self.origin_.id, self.column_name(self.subject)])

    def codes_by_name(self, codes: Missing) -> dict[Any, list]:
        return {self.column_name(columns): each for columns, each in by_column(codes).items()}

    def column_name(self, column: Any) -> Any:
        known = isinstance(column, Integral) and -self.n_features_in_ <= int(column) < self.n_features_in_
        return self.origin_.columns[column] if known else column

    def categorical_columns(self, table: pd.DataFrame, targets: Sequence[str] = ()) -> list[str]:
        return find_columns(self.categorical, [*table.columns, *targets], "categorical") if self.categorical else []

    def read(self, X: Any) -> pd.DataFrame:
        """Rows to predict for, checked against the training rows."""
        self._require_fitted()
        table = self._matched(as_pandas(X))
        if table.attrs.get(VALUE_LABELS):
            self._refuse_suspects(labelled_suspects(table, spelt_in(table, self.input_columns_)))
        self._check_rows(table)
        return table

    def _matched(self, X: Any) -> pd.DataFrame:
        """DataFrames are matched by name, arrays by position."""
        table = as_table(X)
        if isinstance(X, pd.DataFrame) and (self.origin_.named or not all(isinstance(n, str) for n in X.columns)):
            return self.without_codes(table)
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return self.without_codes(table.set_axis(list(self.origin_.columns), axis=1))

    def id_columns(self, table: pd.DataFrame) -> list[str]:
        return spelt_in(table, [self.origin_.id])

    def saved_fields(self) -> dict[str, Any]:
        return {
            "parameters": self.get_params() | {"random_state": self.seed_},
            "origin": self.origin_,
            "state": self.state_,
        }

    @classmethod
    def restored(cls, parameters: dict[str, Any], origin: Origin, state: Any) -> Self:
        model = cls(**parameters)
        model.origin_, model.state_ = origin, state
        return model


def _present(table: pd.DataFrame, columns: Sequence[str]) -> dict[str, int]:
    """The place among `columns` of each that the table has, however it spells it."""
    exact = set(table.columns)
    spelt = set() if exact.issuperset(columns) else set(map(loose, exact))
    return {name: place for place, name in enumerate(columns) if name in exact or loose(name) in spelt}


def require_rows(count: int, what: str) -> None:
    if count < LEAST_ROWS:
        raise InputError(f"There are {count} sample(s) {what}; a fit needs at least {LEAST_ROWS}.")
