"""A first study file, guessed from a table's columns."""

import json
import os
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ctlmeta.data.columns.missing import by_column
from ctlmeta.data.columns.roles import SHAPING, as_list, find_column, find_columns, is_unnamed, loose, matching
from ctlmeta.data.columns.values import find_labels, label_codes, tidy
from ctlmeta.data.drafting.outcomes import Outcomes
from ctlmeta.data.drafting.screening import Profile, screen
from ctlmeta.data.drafting.time_marks import words
from ctlmeta.data.drafting.timing import Timing, When, baseline_pairs, time_names
from ctlmeta.data.drafting.treatment import likely_arms, settle_treatment
from ctlmeta.data.drafting.visit_timing import time_visits
from ctlmeta.data.files.reading import read_table
from ctlmeta.data.output.writing import PathLike
from ctlmeta.data.study import Study, joined_files, reading_options, toml_line
from ctlmeta.data.study_targets import numeric_columns, worded_scales
from ctlmeta.errors import listing

_GROUP = re.compile(r"(^|[^a-z])(group|grp|arm|treatment|trt|treat|condition|intervention)([^a-z]|$)")
_VISIT = re.compile(r"visit|redcap_event_name|time_?point|wave|occasion")
_TARGET = re.compile(r"y|target|outcome|response|label")
_LIFELONG = re.compile(r"\b(age|sex|gender|(fe)?male|race|ethnic\w*|height|educ\w*|site|cent(re|er))\b")
_MANY = 12  # columns with one prefix are written as a glob from this many
_DESCRIBED = 200
_PRE = (When.EARLIER, When.FIRST, When.UNDATED)

_COMMENTS = {
    "id": "Labels rows. Never an input.",
    "subject": "Rows that share it stay together in folds.",
    "targets": "The outcomes. An empty cell means not measured.",
    "count": "Targets that count events.",
    "exposure": "The column of each row's time at risk, for counts.",
    "horizon": "The times at which risks are reported.",
    "event": 'Each censored time, and the column that says whether it ended in the event. "status=2" names the value.',
    "ordinal": "Each ordered scale, with its labels from lowest to highest.",
    "group": "Each person's group.",
    "treatment": "The column of arms, for effects and who benefits. Remove it, and `control`, if there is none.",
    "control": "The arm that the others are compared with.",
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
    table, by_visit = _read(data, study)
    profiles = screen(table)
    problems = _settle_id(study, table, profiles)
    named = [name for key in ("id", "subject") for name in find_columns(study.get(key), table, key)]
    usable = [each for each in profiles if each.kind in ("number", "category") and each.name not in named]
    group = find_column(study.get("group") or study.get("treatment"), table, "group") or _guess_group(table, usable)
    unmeasured = _unmeasured(table[group], usable) if group else []
    guessed = ([] if "treatment" in study else unmeasured) or [
        each.name for each in usable if _TARGET.fullmatch(loose(each.name))
    ]
    outcomes = Outcomes(table, study, [each for each in usable if each.name != group], guessed)
    targets, problems = study["targets"], problems + outcomes.problems
    timings = time_names([name for name in table if name not in by_visit], targets) | by_visit
    inputs = [each for each in usable if each.name not in outcomes.never_inputs]
    later = any(timings[each.name].when is When.LATER for each in inputs)
    lacking = set(unmeasured) & set(targets)
    unfilled = "treatment" not in study and group and (lacking or (later and "event" not in study))
    method = method or ("zeroshot" if "group" in study or unfilled else "ctl")
    if method == "zeroshot":
        inputs = [each for each in inputs if each.name != group and each.name not in unmeasured]
        study |= {"group": group or "", **_zero_shot_roles(inputs, targets, timings, list(table))}
    else:
        earlier = [each for each in inputs if timings[each.name].when in _PRE]
        problems += settle_treatment(study, table, earlier)
        study |= _ctl_roles(earlier, list(table), study.get("treatment"))
    problems += _timing_problems(method, {each.name: timings[each.name].when for each in inputs})
    missing = by_column(study.get("missing"))
    missing |= {each.name: missing.get(each.name, []) + each.codes for each in usable if each.codes}
    study |= {"categorical": study.get("categorical", []), "missing": missing}
    if study.get("join"):
        study["join"] = [_seen_from(folder, file) for file in joined_files(study)]
    needed = ("targets", "group", "post") if method == "zeroshot" else ("targets", "predictors")
    problems += [f"Nothing stands out as {key}. Fill it in." for key in needed if not study[key]]
    problems += [problem for each in profiles if each.name not in named for problem in each.problems]
    return Draft(method, study, problems, _text(method, study, outcomes.offers, problems, profiles))


def _read(data: PathLike | pd.DataFrame, study: Study) -> tuple[pd.DataFrame, dict[str, Timing]]:
    """The table, and what its visits say of its columns, which only the long table can tell."""
    options: dict[str, Any] = reading_options(study) | {"id": study.get("id"), "missing": study.get("missing")}
    options |= {"numeric": numeric_columns(study), "categorical": worded_scales(study)}
    if not study.get("visit"):
        return read_table(data, **options), {}
    long = read_table(data, **{key: value for key, value in options.items() if key not in ("visit", "join")})
    table = read_table(long, **options)
    row_id, visit = (str(find_column(study[key], long, key)) for key in ("id", "visit"))
    return table, time_visits(long, row_id, visit, set(table.attrs[SHAPING]["spread"]))


def _seen_from(folder: PathLike, file: str) -> str:
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # on Windows, no relative path leads to another drive
        return Path(file).absolute().as_posix()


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


def _guess_group(table: pd.DataFrame, profiles: list[Profile]) -> str | None:
    named = [each.name for each in profiles if each.distinct <= 20 and _GROUP.search(words(each.name))]
    return next(iter([*likely_arms(table, profiles), *named]), None)


def _unmeasured(groups: pd.Series, profiles: list[Profile]) -> list[str]:
    """The columns that are empty throughout some group, and mostly filled in another."""
    labels = find_labels(groups, blank_only=True)
    codes = label_codes(groups, labels)[0]
    members = [rows for code in range(len(labels)) if (rows := codes == code).sum() >= 5]
    shares = {each.name: [each.known[rows].mean() for rows in members] for each in profiles}
    return [name for name, filled in shares.items() if filled and min(filled) == 0 and max(filled) > 0.5]


def _zero_shot_roles(inputs: list[Profile], targets: list[str], timings: dict[str, Timing], every: list[str]) -> Study:
    pre = [each.name for each in inputs if timings[each.name].when in _PRE]
    post = [each.name for each in inputs if timings[each.name].when is When.LATER]
    baseline = baseline_pairs(timings, [*post, *targets], pre)
    return {"pre": _abridged(pre, every), "post": _abridged(post, every), "baseline": baseline}


def _ctl_roles(inputs: list[Profile], every: list[str], treatment: str | None) -> Study:
    """A treatment is the only predictor, as the question is then whom it helps."""
    if treatment:
        others = _abridged([each.name for each in inputs if each.name != treatment], every)
        return {"predictors": [treatment]} | ({"context": {"baseline": others}} if others else {})
    context = [each.name for each in inputs if each.kind == "category" or loose(each.name) in ("age", "sex", "gender")]
    predictors = [each.name for each in inputs if each.name not in context]
    return {
        "predictors": _abridged(predictors, every),
        "context": {"clinical": context or _abridged(predictors, every)},
    }


def _timing_problems(method: str, inputs: dict[str, When]) -> list[str]:
    """Every guess that could put a later measure among the earlier ones, and every column left out for its time."""
    named = {when: [name for name in inputs if inputs[name] is when] for when in When}
    named[When.UNDATED] = [name for name in named[When.UNDATED] if not _LIFELONG.search(words(name))]
    messages = {
        When.UNCLEAR: "Left out, as they may have been measured at follow-up: {}. Add each to its role.",
        When.FIRST: "Taken as baseline readings, though nothing calls them so: {}. Are they from before treatment?",
    }
    if method == "zeroshot":
        messages[When.UNDATED] = "Drafted as pre, though nothing says when they were measured: {}. Are any post?"
    else:
        messages[When.LATER] = "Left out, as they look like follow-up: {}. Add any that are known before the outcome."
    return [message.format(listing(named[when], _DESCRIBED)) for when, message in messages.items() if named[when]]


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


def _text(method: str, study: Study, offers: list[Study], problems: list[str], profiles: list[Profile]) -> str:
    lines = _comment("A draft, guessed from the columns' names and values. Check every role, then run")
    lines += [f"#   ctlmeta evaluate {method} DATA --study THIS_FILE", ""]
    if problems:
        lines += ["# What looks wrong:", *(line for each in problems for line in _comment(each, "  - ")), ""]
    every = {key: value for each in [*offers, study] for key, value in each.items()}
    # TOML wants the tables last.
    order = [*_COMMENTS, *every]
    for key in sorted(every, key=lambda key: (isinstance(every[key], dict), order.index(key))):
        lines += _comment(_COMMENTS.get(key, ""))
        if key == "missing" and not study[key]:
            lines += ["# missing = [-99]", ""]
            continue
        if isinstance(every[key], dict):
            lines.append(f"[{key}]" if key in study else f"# [{key}]")
        lines += [_entry(*entry) for entry in _entries(key, study)]
        lines += [*_offered(key, study, offers), ""]
    lines += [f"# The {len(profiles):,} columns:", *_described(profiles[:_DESCRIBED])]
    return "\n".join(lines + ["#   ..."] * (len(profiles) > _DESCRIBED)) + "\n"


def _entries(key: str, study: Study) -> list[tuple[str, Any]]:
    if key not in study:
        return []
    return list(study[key].items()) if isinstance(study[key], dict) else [(key, study[key])]


def _offered(key: str, study: Study, offers: list[Study]) -> list[str]:
    """As comments. TOML takes each name once, so some can only replace a line."""
    offered, active = [entry for each in offers for entry in _entries(key, each)], dict(_entries(key, study))
    if offered and all(name == key and isinstance(value, list) for name, value in offered):
        offered = [(key, [*as_list(study.get(key)), *(item for _, value in offered for item in value)])]
    lines = [f"# {toml_line(*entry).rstrip()}" for entry in offered]
    return ["# To settle it, put one of these in place of the line of that name above:"] * any(
        n in active for n, _ in offered
    ) + lines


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
    return textwrap.wrap(text, 100, initial_indent=f"# {indent}", subsequent_indent="#     ", break_on_hyphens=False)
