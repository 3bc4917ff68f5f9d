"""Every role and setting, declared once.

These classes are the estimators' parameters, the study file's keys and the command line's flags.
They import nothing heavy, so that help and mistakes in flags are answered at once.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from os import PathLike
from typing import Any

from ctlmeta.errors import InputError, listing, suggestion

Column = str | int  # a name, a glob such as "gene_*", or a position
Columns = Sequence[Column] | Column | None
Codes = Sequence[str | float] | str | float
Missing = Mapping[Column, Codes] | Codes | None  # codes for every column, or for each column or glob

RANKINGS = ("pearson", "mutual_information")  # of zero-shot tasks

ROLES = "Columns"
MODEL = "Model"
PREPARATION = "Preparation"
READING = "Reading the file"
LEARNER = "Base learner and Reptile"
PENALTIES = "Encoder and penalties"


def option(default: Any, form: Any, help: str, panel: str = ROLES, **details: Any) -> Any:
    """Declare an option.

    `form` is `int`, `float`, `bool`, `str` (one name), `list` (names), `dict` (NAME=VALUE pairs) or a
    tuple of choices. Details: `low` and `high` bound a number, `words` are accepted in its place, `key`
    is the name in study files and flags, and `metavar` shows the flag's value in help.
    """
    return field(default=default, metadata={"form": form, "help": help, "panel": panel, **details})


def key_of(declared: Field) -> str:
    return declared.metadata.get("key", declared.name)


def check_value(declared: Field, value: Any) -> None:
    """Refuse a value of the wrong form, or out of range."""
    details, name = declared.metadata, declared.name
    form, low, high = details["form"], details.get("low", 0), details.get("high", float("inf"))
    if (value is None and declared.default is None) or (isinstance(value, str) and value in details.get("words", ())):
        return
    if isinstance(form, tuple) and value not in form:
        raise InputError(f"{name} must be one of {listing(form)}, not {value!r}.{suggestion(value, form)}")
    if form in (int, float):
        number = isinstance(value, Integral if form is int else Real) and not isinstance(value, bool)
        if not number or not low <= value <= high:
            kind = "a whole number" if form is int else "a number"
            words = "".join(f" or '{word}'" for word in details.get("words", ()))
            raise InputError(f"{name} must be {kind} from {low:,} to {high:,}{words}, not {value!r}.")
    if form is bool and value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    if form is str and isinstance(value, list | tuple | Mapping):
        raise InputError(f"{name} takes one name, not {value!r}.")
    one = Real if name == "horizon" else Integral
    if form is list and (isinstance(value, Mapping | bool) or not isinstance(value, Iterable | one | PathLike)):
        raise InputError(f"{name} takes a list, not {value!r}.")
    if form is list and "high" in details:
        items = value if isinstance(value, Iterable) else [value]
        if not all(isinstance(item, Integral) and low <= item <= high for item in items):
            raise InputError(f"{name} must be whole numbers from {low:,} to {high:,}, not {value!r}.")


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.9, not {level}.")


@dataclass(kw_only=True)
class ReadingOptions:
    """How a file becomes a table. What is left at None is found from the file."""

    sheet: str | None = option(None, str, "Sheet of a workbook.", READING, metavar="NAME")
    header_row: int | None = option(None, int, "Row that holds the column names.", READING, low=1, high=10_000)
    hidden_rows: str | None = option(None, ("keep", "skip"), "Rows that a sheet hides or filters out.", READING)
    separator: str | None = option(None, str, "Between fields: a character, or tab.", READING, metavar="CHAR")
    decimal: str | None = option(None, (".", ","), "Decimal mark.", READING)
    encoding: str | None = option(None, str, "Of text, such as cp1251.", READING, metavar="NAME")
    codes: Columns = option(None, list, "SPSS, Stata or SAS columns to read as numbers, not labels.", READING)
    visit: str | None = option(None, str, "Long table: the column that names each row's visit.", READING, metavar="COL")
    join: Sequence[Any] | str | None = option(None, list, "Further tables, matched on the id.", READING, metavar="FILE")

    def __post_init__(self) -> None:
        for declared in fields(self):
            check_value(declared, getattr(self, declared.name))


@dataclass(kw_only=True, eq=False, repr=False)
class Options:
    """What every model takes."""

    id: Column | None = option(None, str, "Column that labels rows. Never an input.", metavar="COL")
    subject: Column | None = option(None, str, "Column whose rows stay together in folds.", metavar="COL")
    categorical: Columns = option(None, list, "Columns whose values are categories, as written.", PREPARATION)
    missing: Missing = option(
        None, dict, "Codes that mean missing, such as -99 or age=999.", PREPARATION, metavar="[COL=]CODES"
    )
    real: Missing = option(
        None, dict, "Values that only look like such codes; * for all.", PREPARATION, metavar="[COL=]VALUES"
    )
    same_units: Columns = option(None, list, "Columns that only seem to be in other units.", PREPARATION)
    recipe: str = option("default", ("default", "paper"), "Ours, or the published method.", MODEL)
    random_state: Any = option(0, int, "Seed of every random choice.", MODEL, key="seed", high=2**32 - 1)

    def changed_options(self) -> dict[str, Any]:
        """Those that are not at their defaults."""
        given = ((declared, getattr(self, declared.name)) for declared in fields(self))
        return {declared.name: value for declared, value in given if repr(value) != repr(declared.default)}

    def check_options(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            # A seed may also be None, or one of NumPy's generators.
            if declared.name != "random_state" or not (value is None or hasattr(value, "bytes")):
                check_value(declared, value)
        changed = self.changed_options()
        for name, why in self.idle_options().items():
            if name in changed and getattr(self, name) != self.__dataclass_fields__[name].default:
                raise InputError(f"{name} has no effect {why}. Leave it out.")

    def idle_options(self) -> dict[str, str]:
        """Those that this fit could not honour, each with the reason."""
        return {}


@dataclass(kw_only=True, eq=False, repr=False)
class SupervisedOptions(Options):
    continuous: Columns = option(None, list, "Targets with two values that are still numbers.", PREPARATION)
    count: Columns = option(None, list, "Targets that count events: 0, 1, 2 and so on.", PREPARATION)
    exposure: Mapping[Column, Column] | Column | None = option(
        None, dict, "A count's time at risk.", PREPARATION, metavar="[COUNT=]COL"
    )
    event: Mapping[Column, Column] | None = option(
        None, dict, "A censored time and its event column, or time=status=2.", PREPARATION, metavar="TIME=EVENT"
    )
    horizon: Sequence[float] | float | None = option(
        None, list, "Times at which risks are reported.", PREPARATION, metavar="TIMES"
    )
    ordinal: Mapping[Column, Any] | Columns = option(
        None, dict, "An ordered scale, lowest first. Repeatable.", PREPARATION, metavar="COL[=LABELS]"
    )
    bounds: Mapping[Column, Any] | None = option(
        None, dict, "The least and most that a target can be. Repeatable.", PREPARATION, metavar="COL=LOW,HIGH"
    )


@dataclass(kw_only=True, eq=False, repr=False)
class ZeroShotOptions(SupervisedOptions):
    """A setting left at None takes its value from the recipe."""

    group: Column | None = option(None, str, "Column that names each person's group.", metavar="COL")
    pre: Columns = option(None, list, "Inputs from before or during treatment.")
    post: Columns = option(None, list, "Later measures, taken in every group.")
    baseline: Mapping[Column, Column] | None = option(
        None, dict, "Earlier reading of a measure. Repeatable.", metavar="POST=PRE"
    )
    control: Any = option(None, str, "Compare each group's mean with this group's.", metavar="GROUP")
    tune: int = option(0, int, "Try this many random settings.", MODEL, high=1000)

    tasks: Columns = option("all", list, "all, pearson, mutual_information, or post columns.", PREPARATION)
    task_share: float = option(0.8, float, "Share of tasks that a ranking keeps.", PREPARATION, low=0.01, high=1)
    change_scores: bool = option(True, bool, "Add post minus baseline as tasks.", PREPARATION)
    outcome: str = option(
        "level", ("level", "change", "increased"), "Predict targets, or their change from baseline.", PREPARATION
    )
    residualize: Columns = option(None, list, "Remove differences by these columns, such as sex.", PREPARATION)
    max_missing: float = option(0.9, float, "Drop inputs with more than this share missing.", PREPARATION, high=1)
    scaling: str = option(
        "standardize", ("standardize", "normalize", "none"), "Of the base learner's inputs.", PREPARATION
    )
    reference_group: Any = option(None, str, "Scale targets by this group.", PREPARATION, metavar="GROUP")
    time: Column | None = option(
        None, str, "Day number or date of diary rows; adds the days around each.", PREPARATION, metavar="COL"
    )

    learner: str = option("network", ("network", "ctl"), "ctl gives per-person coefficients.", LEARNER)
    depth: int = option(2, int, "Hidden layers.", LEARNER, high=16)
    width: int | Sequence[int] = option(
        32, list, "Units in a hidden layer, or in each.", LEARNER, metavar="N[,N]", low=1, high=4096
    )
    embedding_size: int = option(8, int, "Of each group's embedding.", LEARNER, low=1, high=1024)
    activation: str = option("tanh", ("relu", "tanh"), "Of hidden layers.", LEARNER)
    optimizer: str = option("sgd", ("adam", "sgd"), "Of the inner steps.", LEARNER)
    learning_rate: float | None = option(None, float, "Of the inner steps.", LEARNER, low=1e-8, high=10)
    dropout: float = option(0.1, float, "Share of hidden units dropped.", LEARNER, high=0.9)
    l1: float = option(0.0, float, "L1 penalty on weights.", LEARNER)
    l2: float = option(0.001, float, "L2 penalty on weights.", LEARNER)
    inner_steps: int = option(5, int, "Updates in each part of an episode.", LEARNER, low=1, high=1000)
    meta_iterations: int = option(100, int, "0 leaves the base learner alone.", LEARNER, high=100_000)
    epsilon: float = option(0.5, float, "First meta step size, annealed to zero.", LEARNER, high=1)
    shots: int = option(10, int, "Rows drawn from each group in an episode.", LEARNER, low=1, high=1000)
    tasks_per_iteration: int = option(1, int, "Tasks in a meta-iteration.", LEARNER, low=1, high=100)
    sequential: bool | None = option(None, bool, "Take those tasks in turn, or average them.", LEARNER)
    final_steps: int | None = option(None, int, "Updates on the target itself.", LEARNER, low=1, high=100_000)
    restarts: int | None = option(None, int, "Learners averaged for each target.", LEARNER, low=1, high=100)

    def task_rule(self) -> str | None:
        """The word in `tasks`, or None if it lists columns."""
        given = self.tasks if isinstance(self.tasks, Iterable) and not isinstance(self.tasks, str) else [self.tasks]
        first = next(iter(given), None)
        return "all" if first is None else str(first) if first in ("all", *RANKINGS) else None

    def idle_options(self) -> dict[str, str]:
        idle = {}
        if self.learner == "ctl":
            layers = "depth", "width", "embedding_size", "activation", "dropout"
            idle = dict.fromkeys(layers, "with learner='ctl', which has no hidden layers")
        if self.outcome != "level":
            idle["count"] = f"with outcome='{self.outcome}', as that is no count"
            idle |= dict.fromkeys(("event", "ordinal"), f"with outcome='{self.outcome}', which subtracts numbers")
        searched = self.tune and self.recipe == "paper" and "tasks" not in self.changed_options()
        if self.task_rule() not in RANKINGS and not searched:
            idle["task_share"] = f"unless tasks is a ranking: {listing(RANKINGS)}"
        if self.sequential and self.tasks_per_iteration == 1 and not self.tune:
            idle["sequential"] = "unless tasks_per_iteration is above 1"
        return idle


@dataclass(kw_only=True, eq=False, repr=False)
class ContextOptions(Options):
    context: Mapping[str, Any] | Columns = option(
        None, dict, "A modality: columns or a .npy file. Repeatable.", metavar="NAME=COLS"
    )
    upstream: Mapping[str, Any] | None = option(
        None, dict, "A frozen upstream model. Repeatable.", metavar="NAME=MODEL"
    )
    n_archetypes: int | str = option("auto", int, "Number of archetypes.", MODEL, low=1, high=64, words=("auto",))
    encoder: str = option("additive", ("additive", "mlp", "linear"), "From context to subtype.", PENALTIES)
    restarts: int = option(1, int, "Starts of each candidate in each fold.", PENALTIES, low=1, high=100)
    matrix_depth: int = option(1, int, "Paper recipe: hidden layers that read a matrix modality.", PENALTIES, high=16)

    def idle_options(self) -> dict[str, str]:
        return {} if self.recipe == "paper" else {"matrix_depth": "outside the paper recipe"}


@dataclass(kw_only=True, eq=False, repr=False)
class CTLOptions(ContextOptions, SupervisedOptions):
    predictors: Columns = option(None, list, "Columns that get a coefficient for each sample.")
    treatment: Column | None = option(None, str, "Column of arms, for effects and who benefits.", metavar="COL")
    control: Any = option(None, str, "The arm that the others are compared with.", metavar="GROUP")
    reference: Mapping[Column, Any] | None = option(
        None, dict, "The label that a column's others are compared with.", PREPARATION, metavar="COL=LABEL"
    )
    components: int | None = option(
        None, int, "Fit on this many principal components of the predictors.", PREPARATION, low=1, high=2000
    )
    alpha: float | None = option(None, float, "Elastic-net penalty on standardised coefficients.", PENALTIES)
    l1_ratio: float = option(1.0, float, "Share of that penalty that is L1.", PENALTIES, high=1)
    distance_matching: float = option(0.0, float, "Pull near contexts toward near models.", PENALTIES)

    def idle_options(self) -> dict[str, str]:
        idle = {"control": "without a treatment"} if self.treatment is None else {"components": "beside a treatment"}
        idle |= super().idle_options()
        if self.recipe == "paper":
            return idle | {"treatment": "in the paper recipe"}
        return idle if self.alpha is not None else idle | {"l1_ratio": "without alpha"}


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkOptions(ContextOptions):
    variables: Columns = option(None, list, "The nodes of the network.")
    kind: str = option(
        "correlation", ("correlation", "markov", "neighborhood", "bayesian"), "What an edge means.", MODEL
    )


METHODS: dict[str, type[Options]] = {"zeroshot": ZeroShotOptions, "ctl": CTLOptions, "network": NetworkOptions}
