"""Help that fits a screen: commands by question, everyday options in full, and the others by name."""

import textwrap
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from ctlmeta.options import LEARNER, PENALTIES, PREPARATION, READING, ROLES

MACHINES, SPLITS = "Devices and several machines", "Further on the splits"
_OCCASIONAL = (SPLITS, PREPARATION, READING, LEARNER, PENALTIES, MACHINES)
_ALL = "ctlmeta.help_all"
_QUESTIONS = {
    "Where do I start?": ("demo", "init", "simulate", "train"),
    "What did the treatment do, also in an arm or a trial without the outcome?": ("effects", "impute"),
    "What will happen to each patient, and who benefits?": ("predict", "explain", "equation", "archetypes"),
    "How good is the model?": ("evaluate", "validate"),
    "How do I work with other sites?": ("combine", "inspect"),
}


class ByQuestion(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for question, names in _QUESTIONS.items():
            formatter.write(f"\n{question}\n")
            with formatter.indentation():
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(100)) for name in names])
        with formatter.section("Options"):
            formatter.write_dl([record for each in self.get_params(ctx) if (record := each.get_help_record(ctx))])


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[Any]] = {"Options": [], ROLES: []}
        for each in self.get_params(ctx):
            panels.setdefault(getattr(each, "rich_help_panel", None) or "Options", []).append(each)
        later = [name for name in _OCCASIONAL if name in panels]
        for name in [*(name for name in panels if name not in later), *(later if ctx.meta.get(_ALL) else ())]:
            if panels[name]:
                with formatter.section(name):
                    formatter.write_dl(list(map(_record, panels[name])), col_max=25)
        if later and not ctx.meta.get(_ALL):
            names = " ".join(each.opts[0] for name in later for each in panels[name])
            formatter.write(_wrapped(f"Described by --help-all: {names}", formatter.width))

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """On one line, so that it can be copied."""
        formatter.write(f"\nExample: {self.epilog}\n")


def show_all(ctx: typer.Context, asked: bool) -> None:
    if asked:
        ctx.meta[_ALL] = True
        print(ctx.get_help())
        raise typer.Exit


def _record(parameter: Any) -> tuple[str, str]:
    """Every argument and every option with a value has a metavar."""
    flags = [flag for flag in [*sorted(parameter.opts, key=len), *parameter.secondary_opts] if flag.startswith("-")]
    default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    shown = "" if default is None or default is False or parameter.required else f" [{default}]"
    return f"{', '.join(flags)} {parameter.metavar or ''}".strip(), parameter.help + shown


def _wrapped(text: str, width: int) -> str:
    return "\n" + textwrap.fill(text, width, subsequent_indent="  ", break_on_hyphens=False) + "\n"
