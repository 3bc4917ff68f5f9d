"""The templates. Whatever goes into one is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from ctlmeta.report.text.cells import Bounded


def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("ctlmeta.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.tests["bounded"] = lambda cell: isinstance(cell, Bounded)
    return environment.get_template(name)
