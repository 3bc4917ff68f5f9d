"""The rules of docs/architecture.md that a program can check."""

import ast
import doctest
import re
import tomllib
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

from ctlmeta.core.families import FAMILIES
from ctlmeta.data.targets.kinds import KINDS
from ctlmeta.evaluation.kinds import BY_KIND
from ctlmeta.options import SupervisedOptions

ROOT = Path(__file__).parents[1]
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for folder in ("ctlmeta", "cli/ctlmeta_cli")
    for path in sorted((ROOT / folder).rglob("*.py"))
}


def test_no_function_needs_scrolling():
    long = [
        f"{name}: {node.name}"
        for name, text in SOURCES.items()
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef)
        and node.end_lineno - node.body[bool(ast.get_docstring(node)) and len(node.body) > 1].lineno >= 50
    ]
    assert not long


def test_no_folder_has_twenty_files():
    counts = Counter(Path(name).parent for name in SOURCES if not name.endswith("__init__.py"))
    assert max(counts.values()) < 20


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(Path(name.removeprefix("cli/")).parent.parts) for name in SOURCES}


def test_only_estimators_touch_a_models_state():
    users = [name for name, text in SOURCES.items() if re.search(r"\bstate_\b", text)]
    assert users
    assert all(name.startswith("ctlmeta/estimators/") for name in users)


def test_no_code_asks_which_kind_an_outcome_is():
    names = "|".join(family.name for family in FAMILIES)
    asking = rf"""[=!]= "({names})"|\bin \("({names})"|isinstance\([^)]*({"|".join(f.__name__ for f in FAMILIES)})\b"""
    assert not [name for name, text in SOURCES.items() if re.search(asking, text)]


def test_every_kind_has_its_option_and_its_metrics():
    assert {kind.option for kind in KINDS} <= set(SupervisedOptions.__dataclass_fields__)
    assert {family.name for family in FAMILIES} <= set(BY_KIND)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, text in SOURCES.items() if ">>> " in text])
def test_the_examples_in_docstrings_run(name):
    failed, tried = doctest.testmod(import_module(name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")))
    assert tried
    assert not failed
