"""How results and fitted models appear in a notebook."""

from typing import Any

lazy from ctlmeta.report.notebook import as_html


class Displayed:
    """Jupyter finds these hooks by name. They are the one place from which the lower layers reach the report."""

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """Without this, scikit-learn's diagram of the settings would take the place of the tables."""
        html = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": html} if html else {})
