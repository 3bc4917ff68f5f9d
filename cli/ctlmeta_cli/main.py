"""The `ctlmeta` command."""

import atexit
import gc
from typing import Annotated

import typer

from ctlmeta import __version__
from ctlmeta_cli import archetypes, demo, effects, evaluate, explain, init, models, simulate, sites, train
from ctlmeta_cli.help_pages import ByQuestion

app = typer.Typer(
    cls=ByQuestion,
    help="Treatment effects and predictions for small medical studies.",
    epilog="Example: ctlmeta demo",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ctlmeta {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


app.add_typer(train.app, name="train")
app.add_typer(evaluate.app, name="evaluate")
for module in (demo, init, models, effects, explain, sites, archetypes, simulate):
    app.add_typer(module.app)


def main() -> None:
    # Importing and tracing make millions of lasting objects, and searching them for garbage costs a second.
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)
    # On Windows, Typer would match x* against files, and our globs are for columns.
    app(prog_name="ctlmeta", windows_expand_args=False)
