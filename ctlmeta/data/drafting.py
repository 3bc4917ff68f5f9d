"""A first study file, guessed from a table's columns."""

import json
import os
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ctlmeta.data.missing import by_column
from ctlmeta.data.reading import read_table
from ctlmeta.data.roles import find_column, find_columns, is_unnamed, loose, matching
from ctlmeta.data.screening import Profile, screen
from ctlmeta.data.study import Study, joined_files, reading_options, toml_line
from ctlmeta.data.values import find_labels, label_codes, tidy
from ctlmeta.data.writing import PathLike

_GROUP = re.compile(r"(^|[^a-z])(group|grp|arm|treatment|trt|treat|condition|intervention)([^a-z]|$)")
_VISIT = re.compile(r"visit|redcap_event_name|time_?point|wave|occasion")
_TARGET = re.compile(r"y|target|outcome|response|label")
_TIME = r"(t|v|wk|week|day|month|mo)[_ ]?"
_EARLIER = re.compile(rf"(?<![a-z])(pre|base|baseline|bl|before|{_TIME}0)(?![a-z\d])")
_LATER = re.compile(rf"(?<![a-z])(post|after|end|final|follow_?up|fu\d*|{_TIME}[1-9]\d*)(?![a-z\d])")
_MANY = 12  # columns with one prefix are written as a glob from this many
_DESCRIBED = 200

_COMMENTS = {
    "id": "Labels rows. Never an input.",
    "subject": "Rows that share it stay together in folds.",
    "targets": "The outcomes. An empty cell means not measured.",
    "group": "Each person's group.",
    "pre": "Inputs from before or during treatment. Move anything that was measured afterwards to post.",
    "post": "Measures from after treatment, taken in every group.",
    "predictors": "Columns that get a coefficient for each sample. Remove any that are known only after the outcome.",
    "categorical": "Columns whose numbers are categories.",
    "missing": "Codes that mean missing. Remove any that are real values.",
    "baseline": 'The earlier reading of each instrument, in lines such as: "weight at week 12" = "weight at baseline"',
    "context": "What may change the coefficients, a line for each modality. Remove any known only after the outcome.",
}


class Draft(NamedTuple):
    method: str
    study: Study
    problems: list[str]
    text: str  # the study as commented TOML


def draft_study(
    data: PathLike | pd.DataFrame, given: Study | None = None, method: str | None = None, folder: PathLike = "."
) -> Draft:
    """Guess the roles of the columns, and list what looks wrong.

    `given` holds keys that are already known. `method` is "zeroshot" or "ctl"; by default it is "zeroshot"
    where there is a group that lacks an outcome or has post measures. `folder` is where the file will be.
    """
    study = {key: value for key, value in (given or {}).items() if key != "files"}
    table = read_table(data, id=study.get("id"), missing=study.get("missing"), **reading_options(study))
    profiles = screen(table)
    problems = _settle_id(study, table, profiles)
    named = [name for key in ("id", "subject") for name in find_columns(study.get(key), table, key)]
    usable = [each for each in profiles if each.kind in ("number", "category") and each.name not in named]
    group = find_column(study.get("group"), table, "group") or _guess_group(usable)
    unmeasured = _unmeasured(table[group], usable) if group else []
    guessed = unmeasured or [each.name for each in usable if _TARGET.fullmatch(loose(each.name))]
    targets = study["targets"] = find_columns(study.get("targets"), table, "targets") or guessed
    inputs = [each for each in usable if each.name not in targets]
    later = any(_is_later(each.name) for each in inputs)
    method = method or ("zeroshot" if "group" in study or (group and (unmeasured or later)) else "ctl")
    if method == "zeroshot":
        names = [each.name for each in inputs if each.name != group and each.name not in unmeasured]
        study |= {"group": group or "", **_zero_shot_roles(names, targets, list(table))}
    else:
        study |= _ctl_roles(inputs, list(table))
    missing = by_column(study.get("missing"))
    missing |= {each.name: missing.get(each.name, []) + each.codes for each in usable if each.codes}
    study |= {"categorical": study.get("categorical", []), "missing": missing}
    if study.get("join"):
        study["join"] = [Path(os.path.relpath(file, folder)).as_posix() for file in joined_files(study)]
    needed = ("targets", "group", "post") if method == "zeroshot" else ("targets", "predictors")
    problems += [f"Nothing stands out as {key}. Fill it in." for key in needed if not study[key]]
    problems += [problem for each in profiles if each.name not in named for problem in each.problems]
    return Draft(method, study, problems, _text(method, study, problems, profiles))


def _settle_id(study: Study, table: pd.DataFrame, profiles: list[Profile]) -> list[str]:
    """Put the likeliest id in the study, and say if it repeats."""
    ids = sorted((each for each in profiles if each.kind == "id"), key=lambda each: is_unnamed(each.name))
    first = table.iloc[:, 0]
    guess = ids[0].name if ids else first.name if first.dtype.kind == "O" and first.is_unique else None
    name = find_column(study.get("id", guess), table, "id")
    if name is None:
        return []
    if table[name].isna().any():
        return [f"'{name}' looks like the id, but is empty in some rows. Are they notes or totals?"]
    study["id"] = name
    if table[name].is_unique or "subject" in study:
        return []
    study["subject"] = name
    visit = next((column for column in table if _VISIT.search(loose(column))), "COLUMN")
    return [f"'{name}' repeats. If the table has a row for each visit, run init with --id {name} --visit {visit}."]


def _guess_group(profiles: list[Profile]) -> str | None:
    return next((each.name for each in profiles if each.distinct <= 20 and _GROUP.search(loose(each.name))), None)


def _unmeasured(groups: pd.Series, profiles: list[Profile]) -> list[str]:
    """The columns that are empty throughout some group, and mostly filled in another."""
    labels = find_labels(groups, blank_only=True)
    codes = label_codes(groups, labels)[0]
    members = [rows for code in range(len(labels)) if (rows := codes == code).sum() >= 5]
    shares = {each.name: [each.known[rows].mean() for rows in members] for each in profiles}
    return [name for name, filled in shares.items() if filled and min(filled) == 0 and max(filled) > 0.5]


def _zero_shot_roles(inputs: list[str], targets: list[str], every: list[str]) -> Study:
    post = [name for name in inputs if _is_later(name)]
    pre = [name for name in inputs if not _is_later(name)]
    earlier = {_stem(name, _EARLIER): name for name in pre if _EARLIER.search(loose(name))}
    baseline = {name: earlier[stem] for name in [*post, *targets] if (stem := _stem(name, _LATER)) in earlier}
    return {"pre": _abridged(pre, every), "post": _abridged(post, every), "baseline": baseline}


def _ctl_roles(inputs: list[Profile], every: list[str]) -> Study:
    context = [each.name for each in inputs if each.kind == "category" or loose(each.name) in ("age", "sex", "gender")]
    predictors = [each.name for each in inputs if each.name not in context]
    return {
        "predictors": _abridged(predictors, every),
        "context": {"clinical": context or _abridged(predictors, every)},
    }


def _is_later(name: str) -> bool:
    return bool(_LATER.search(loose(name))) and not _EARLIER.search(loose(name))


def _stem(name: str, marker: re.Pattern[str]) -> str:
    return re.sub(r"[\W_]+", "", marker.sub("", loose(name)))


def _abridged(names: list[str], every: list[str]) -> list[str]:
    """With a glob for each long run of names, such as gene_1 to gene_900, that matches nothing else."""
    runs: dict[str, list[str]] = {}
    for name in names:
        start = re.match(r"[^\W\d_]+_?(?=.)", name)
        runs.setdefault(f"{start[0]}*" if start else name, []).append(name)
    # Each trial of a glob reads every name, so only the longest runs get one.
    longest = sorted((glob for glob in runs if len(runs[glob]) >= _MANY), key=lambda glob: -len(runs[glob]))[:20]
    globs = {glob for glob in longest if matching(glob, every) == runs[glob]}
    return [item for glob, run in runs.items() for item in ([glob] if glob in globs else run)]


def _text(method: str, study: Study, problems: list[str], profiles: list[Profile]) -> str:
    lines = _comment("A draft, guessed from the columns' names and values. Check every role, then run")
    lines += [f"#   ctlmeta evaluate {method} DATA --study THIS_FILE", ""]
    if problems:
        lines += ["# What looks wrong:", *(line for each in problems for line in _comment(each, "  - ")), ""]
    # TOML wants the tables last.
    order = [*_COMMENTS, *study]
    for key in sorted(study, key=lambda key: (isinstance(study[key], dict), order.index(key))):
        lines += _comment(_COMMENTS.get(key, ""))
        if key == "missing" and not study[key]:
            lines += ["# missing = [-99]", ""]
        elif isinstance(study[key], dict):
            lines += [f"[{key}]", *(_entry(name, value) for name, value in study[key].items()), ""]
        else:
            lines += [_entry(key, study[key]), ""]
    lines += [f"# The {len(profiles):,} columns:", *_described(profiles[:_DESCRIBED])]
    return "\n".join(lines + ["#   ..."] * (len(profiles) > _DESCRIBED)) + "\n"


def _entry(key: str, value: Any) -> str:
    line = toml_line(key, value).rstrip()
    if len(line) <= 100 or not isinstance(value, list):
        return line
    items = "".join(f"    {json.dumps(item, ensure_ascii=False)},\n" for item in value)
    return toml_line(key, []).replace("[]\n", f"[\n{items}]")


def _described(profiles: Iterable[Profile]) -> list[str]:
    lines = []
    for each in profiles:
        gaps = "" if each.known.all() else f"; {(~each.known).sum():,} missing"
        lines += _comment(f"{each.name}: {each.description}{gaps}", "  ")
    return lines


def _comment(text: str, indent: str = "") -> list[str]:
    """TOML allows no control character even in a comment."""
    text = "".join(filter(str.isprintable, tidy(text)))
    return textwrap.wrap(text, 110, initial_indent=f"# {indent}", subsequent_indent="#     ", break_on_hyphens=False)
