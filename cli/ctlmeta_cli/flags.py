"""Flags made from the library's option declarations, and the study that they add up to."""

import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import Field, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ctlmeta.data.study import as_entries, read_study, study_files
from ctlmeta.errors import InputError
from ctlmeta.options import (
    MODEL,
    PREPARATION,
    READING,
    ROLES,
    Options,
    ReadingOptions,
    check_level,
    check_value,
    key_of,
)

Command = Callable[..., None]

_CODES = ("missing", "real")
_SHORT_FORMS = (*_CODES, "exposure", "ordinal")  # may be given without a table
_ALWAYS = (*_CODES, "same_units")


def checked_level(level: float) -> float:
    try:
        check_level(level)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None
    return level


Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="CSV, Excel, Parquet, SPSS, Stata or SAS; or -.", show_default=False),
]
ModelOutput = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.", show_default=False)
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from `train`.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Report = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Write a page with all tables, figures and methods."),
]
Level = Annotated[float, typer.Option(metavar="X", callback=checked_level, help="Coverage of the intervals.")]
Arrays = Annotated[
    list[str] | None, typer.Option("--array", metavar="NAME=FILE.npy", help="An array modality that the model needs.")
]


def parameter(name: str, kind: Any, default: Any, *names: str, **details: Any) -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(*names, **details)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def with_parameters(
    wrapper: Command, command: Command, added: list[inspect.Parameter], without: Collection[str] = ()
) -> Command:
    """Make `wrapper` show Typer the command's parameters and some more."""
    kept = [each for each in inspect.signature(command).parameters.values() if each.name not in without]
    wrapper = wraps(command)(wrapper)
    wrapper.__signature__ = inspect.Signature([*kept, *added])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in (*kept, *added)}
    return wrapper


def without(*names: str) -> Callable[[Command], Command]:
    """Leave these parameters at their defaults, with no flag."""
    return lambda command: with_parameters(lambda **given: command(**given), command, [], names)


def study_flags(*options: type, only: Collection[str] = (), targets: bool = True) -> Callable[[Command], Command]:
    """Give a command --study and a flag for each option. It receives `study`, in which the flags win.

    The reading options, and those that vouch for values, are always among them. The key "files" lists the
    files that the study reads, which no output may replace.
    """
    order = [ROLES, MODEL, PREPARATION, READING]
    named = {each.name: each for kind in options for each in fields(kind) if not only or each.name in only}
    declared = list(named.values())
    declared += [each for each in fields(Options) if each.name in _ALWAYS and each not in declared]
    declared += fields(ReadingOptions)
    declared.sort(key=lambda each: [*order, each.metadata["panel"]].index(each.metadata["panel"]))
    added = [
        parameter(
            "study_file",
            Path | None,
            None,
            "--study",
            metavar="FILE.toml",
            help="Roles and settings; flags win.",
            rich_help_panel=ROLES,
        )
    ]
    if targets:
        help = "Outcomes, empty if not measured. See also --event."
        added.append(
            parameter("targets", list[str] | None, None, "--target", metavar="COLS", help=help, rich_help_panel=ROLES)
        )

    def decorate(command: Command) -> Command:
        def wrapper(study_file: Path | None, targets: list[str] | None = None, **given: Any) -> None:
            study = read_study(study_file) if study_file else {}
            study |= {"targets": listed(targets)} if targets else {}
            for each in declared:
                if (value := _value(each, given.pop(each.name))) is not None:
                    old = study.get(key_of(each))
                    old = as_entries(each.name, old) if each.name in _SHORT_FORMS else old
                    study[key_of(each)] = old | value if isinstance(old, dict) else value
            command(study=study | {"files": [study_file, *study_files(study)]}, **given)

        return with_parameters(wrapper, command, [*added, *map(_flag, declared)], without=["study"])

    return decorate


def listed(values: list[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def pairs(values: list[str] | None, flag: str, form: str) -> dict[str, str]:
    for value in values or []:
        if not all(value.partition("=")):
            raise InputError(f"{flag} takes {form}, not '{value}'.")
    return {name.strip(): rest.strip() for name, _, rest in (value.partition("=") for value in values or [])}


def _name(declared: Field) -> str:
    return "--" + key_of(declared).replace("_", "-")


def _flag(declared: Field) -> inspect.Parameter:
    details, name = declared.metadata, _name(declared)
    form, metavar = details["form"], details.get("metavar")
    kind: Any = form
    if isinstance(form, tuple):
        kind = Literal[form]
        metavar = "|".join(form)
    elif form in (list, dict):
        kind, metavar = list[str], metavar or "COLS"
    elif form is bool:
        name += f"/--no-{name[2:]}"
    elif "words" in details:
        kind, metavar = str, "|".join(["N", *details["words"]])
    elif form is not str:
        metavar = "N" if form is int else "X"
    shown = False if declared.default is None else str(declared.default).lower()
    return parameter(
        declared.name,
        kind | None,
        None,
        name,
        help=details["help"],
        metavar=metavar,
        show_default=shown,
        rich_help_panel=details["panel"],
    )


def _value(declared: Field, given: Any) -> Any:
    form = declared.metadata["form"]
    if given is None or given == []:
        return None
    if declared.name in _READERS:
        return _READERS[declared.name](given)
    if declared.name == "join":
        return [file for value in given for file in ([value] if Path(value).exists() else listed([value]))]
    if form is dict and declared.name == "baseline":
        given = listed(given)
    if form is dict:
        entries = pairs(given, _name(declared), declared.metadata["metavar"])
        return {name: listed([value]) for name, value in entries.items()} if declared.name == "context" else entries
    if form is list:
        given = [int(part) if declared.name == "width" and part.isdecimal() else part for part in listed(given)]
    value = int(given) if form is int and str(given).isdecimal() else given
    check_value(declared, value)
    return value


def _codes(values: list[str]) -> dict[str, list[str]]:
    """From "-99,-98" and "age=999,bmi=0". The sign in a code such as ">=5" names no column."""
    codes: dict[str, list[str]] = {}
    for value in values:
        column = "*"
        for part in listed([value]):
            if named := re.fullmatch(r"(.*?[^<>\s])\s*=\s*(.+)", part):
                column, part = named.groups()
            codes.setdefault(column, []).append(part)
    return codes


def horizons(values: list[str]) -> list[float]:
    try:
        return [int(part) if part.isdecimal() else float(part) for part in listed(values)]
    except ValueError:
        typed = ",".join(values)
        raise InputError(f"--horizon takes numbers in the time's own units, such as 365,730; not '{typed}'.") from None


def _events(values: list[str]) -> dict[str, str]:
    """From "time=died", "time=status=1,2" and "os_days=os,pfs_days=pfs"."""
    parts = [part for value in values for part in _split(value)]
    return pairs(parts, "--event", "TIME=EVENT")


def _scales(values: list[str]) -> dict[str, list[str]]:
    """From "rating=poor,fair,good", and "stage,grade" for those that have their own order."""
    bare = as_entries("ordinal", listed([value for value in values if "=" not in value]))
    labelled = pairs([value for value in values if "=" in value], "--ordinal", "COL=LABELS")
    return bare | {name: listed([labels]) for name, labels in labelled.items()}


def _exposures(values: list[str]) -> dict[str, str]:
    """From "years" and "falls=days". The one for every count comes first, as the last to name a count is its own."""
    parts = sorted((part for value in values for part in _split(value)), key=lambda part: "=" in part)
    return pairs([part if "=" in part else f"*={part}" for part in parts], "--exposure", "COL or COUNT=COL")


def _split(value: str) -> list[str]:
    """At each comma that starts another NAME=VALUE."""
    return re.split(r",(?=[^,=]+=)", value)


_READERS: dict[str, Callable[[list[str]], Any]] = dict.fromkeys(_CODES, _codes)
_READERS |= {"horizon": horizons, "event": _events, "ordinal": _scales, "exposure": _exposures}

# For a command that reads rows for a fitted model: pass its `study` on to `table_for`.
reading_flags = study_flags(targets=False)
