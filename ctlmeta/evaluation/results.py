"""What `evaluate` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ctlmeta.data.output.plain import plain
from ctlmeta.display import Displayed
from ctlmeta.evaluation.explanation import Explanation
from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.participants import Participants
from ctlmeta.evaluation.scores.benefits import BenefitChecks
from ctlmeta.evaluation.scores.verdicts import Verdict
from ctlmeta.evaluation.splits.contenders import LOCAL, Contender, title_of
from ctlmeta.evaluation.splits.held_out import Predictions
from ctlmeta.evaluation.splits.protocols import Protocol


@dataclass(frozen=True, repr=False)
class Evaluation(Displayed):
    """Held-out scores of a model and its baselines. `ctlmeta.report` makes tables, figures and a page of it.

    Attributes
    ----------
    verdict, verdicts
        Over all targets, and for each.
    scores
        A row for each target, set of rows (`by` and `level`, empty for all rows), model and metric: the
        `estimate`, and its `difference` from the target's best baseline, each with a 95% interval. Where
        either is NaN, `note` says why. A score at a horizon is named like `brier_at_365`.
    predictions
        `predictions[target][model].values` is (repeats, rows, 1 or labels or horizons), NaN where a row was not
        held out.
    hidden_means
        Zero-shot: each hidden group's predicted `mean` and its interval, beside the `actual` one.
    columns
        The role of each column in use, and its number of missing values.
    participants
        People, events and missing values, by group.
    explanation
        Of the model fitted to all rows, if that was asked for.
    benefit
        With a treatment: how the predicted benefits held in held-out rows.
    """

    method: str
    verdict: Verdict
    verdicts: dict[str, Verdict]
    scores: pd.DataFrame
    contenders: tuple[Contender, ...]
    outcomes: tuple[Outcome, ...]
    predictions: Predictions
    hidden_means: pd.DataFrame
    protocol: Protocol
    level: float
    counts: dict[str, int]
    columns: pd.DataFrame
    participants: Participants
    assumptions: list[str]
    warnings: list[str]
    workings: str
    priors: str
    methods: str
    settings: dict[str, Any]
    versions: dict[str, str]
    explanation: Explanation | None = None
    benefit: BenefitChecks | None = None

    def __repr__(self) -> str:
        return f"<Evaluation: {self.verdict.sentences[0]}>"

    @property
    def borrowed(self) -> bool:
        """Whether the model has an upstream, and so was compared with itself going alone."""
        return LOCAL in self.verdict.errors

    def title(self, name: str, *outcomes: Outcome) -> str:
        """A model's name as a reader sees it, such as "population, Cox", for some outcomes or else all."""
        return title_of(self.contenders, outcomes or self.outcomes)(name)

    def table(self, metric: str, by: str = "") -> pd.DataFrame:
        """One metric's estimates, with a column for each model."""
        chosen = self.scores[(self.scores["metric"] == metric) & (self.scores["by"] == by)]
        index = ["target", "level"] if by else ["target"]
        return chosen.pivot_table("estimate", index, "model", sort=False, dropna=False)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, with None for what is undefined, and nothing about any one row."""
        result = {
            "method": self.method,
            "verdict": _verdict(self.verdict),
            "targets": {
                each.name: {"kind": each.kind, "labels": each.labels, "verdict": _verdict(self.verdicts[each.name])}
                | ({"horizons": horizons} if (horizons := each.horizons(each.target)) else {})
                for each in self.outcomes
            },
            "protocol": {"name": self.protocol.name, "description": self.protocol.description},
            "models": [{"name": each.name, "sees": each.sees, "own_post": each.own_post} for each in self.contenders],
            "counts": self.counts,
            "participants": self.participants.table,
        }
        rest = "level scores hidden_means columns assumptions warnings workings priors methods settings versions"
        explained = {"explanation": self.explanation.to_dict()} if self.explanation else {}
        explained |= {"benefit": self.benefit._asdict()} if self.benefit else {}
        return plain(result | {name: getattr(self, name) for name in rest.split()} | explained)


def _verdict(verdict: Verdict) -> dict[str, Any]:
    return {name: value for name, value in vars(verdict).items() if name != "sentences"} | {"text": str(verdict)}
