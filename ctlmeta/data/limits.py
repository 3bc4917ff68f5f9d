"""Sizes past which input is refused, before anything large is allocated."""

from ctlmeta.errors import InputError

LIMITS = {
    "bytes in a file": 4_000_000_000,
    "rows": 5_000_000,
    "columns": 100_000,
    "cells": 400_000_000,
    "categories in a column": 200,
    "classes in a target": 50,
    "targets": 100,
    "groups": 100,
    "visits": 200,
    "pre inputs": 2_000,
    "post measures": 300,
    "context features": 2_000,
    "network variables": 200,
}


def check_limit(what: str, count: int, remedy: str = "") -> None:
    if count > LIMITS[what]:
        raise InputError(f"There are {count:,} {what}; the limit is {LIMITS[what]:,}. {remedy}".strip())


def check_size(rows: int, columns: int) -> None:
    for what, count in {"rows": rows, "columns": columns, "cells": rows * columns}.items():
        check_limit(what, count)
