"""What follows an answer: the files that were written, and what to do next."""

import re
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from ctlmeta.data.output.writing import is_stream
from ctlmeta.data.study import Study, read_study
from ctlmeta.options import ReadingOptions
from ctlmeta.report.text.layout import wrapped
from ctlmeta_cli.printing import laid_out, screen_width

Step = tuple[str, list[object]]  # its purpose, and the words of its command, if it is one


def print_next(*steps: Step) -> None:
    for place, (purpose, words) in enumerate(steps):
        print("\n" * (not place) + laid_out(f"{'Then' if place else 'Next'}: {purpose}"))
        if words:
            print("\n".join(wrapped(" ".join(["ctlmeta", *map(_quoted, words)]), screen_width(), "  ", "    ")))


def print_written(paths: Iterable[Path | None], first: bool = False) -> None:
    """Nothing is added to a result that goes down a pipe."""
    if written := [str(path) for path in paths if path and not is_stream(path)]:
        print(
            "\n" * (not first)
            + laid_out(f"Wrote {' and '.join(filter(None, [', '.join(written[:-1]), written[-1]]))}.")
        )


def reading_again(study: Study) -> list[object]:
    """The flags with which another command reads the table in the same way. A model remembers visits and codes."""
    file = study["files"][0]
    kept, words = read_study(file) if file else {}, list[object]()
    names = [each.name for each in fields(ReadingOptions) if each.name not in ("visit", "codes") and each.name in study]
    for name in (name for name in names if study[name] != kept.get(name)):
        for value in study[name] if isinstance(study[name], list) else [study[name]]:
            words += ["--" + name.replace("_", "-"), value]
    return ["--study", file, *words] if any(name in kept for name in names) else words


def _quoted(word: object) -> str:
    return str(word) if re.fullmatch(r"[\w./\\:=,-]+", str(word)) else f'"{word}"'
