"""`evaluate`: a model beside its baselines, on rows that none of them learned from."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.columns.roles import find_columns
from ctlmeta.data.targets.target import outcome_columns
from ctlmeta.errors import DataWarning
from ctlmeta.estimators.effects import has_subgroups
from ctlmeta.estimators.threads import one_blas_thread
from ctlmeta.evaluation import model_wording, provenance, wording
from ctlmeta.evaluation.explanation import Explanation, explain
from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.participants import Participants
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores.resampling import Resampling
from ctlmeta.evaluation.scores.scoring import score_rows, subsets, usual_subgroups
from ctlmeta.evaluation.scores.verdicts import Verdict, judge
from ctlmeta.evaluation.splits import upstreams
from ctlmeta.evaluation.splits.contenders import choose_contenders, title_of
from ctlmeta.evaluation.splits.held_out import Predictions, hold_out
from ctlmeta.evaluation.splits.predicting import fit_model
from ctlmeta.evaluation.splits.problem import Problem
from ctlmeta.evaluation.splits.protocols import Protocol, as_scored, choose_protocol
from ctlmeta.options import Columns, check_level


@one_blas_thread
def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    baselines: str | Sequence[str] = "quick",
    folds: int | None = None,
    repeats: int | None = None,
    split: str | float | None = None,
    site: str | None = None,
    test: Any = None,
    never_hold_out: Any = None,
    by: Columns = None,
    level: float = 0.9,
    explained: bool = False,
) -> Evaluation:
    """Score a model and its baselines on held-out rows.

    A zero-shot model has each measured group's targets hidden in turn. Other models are cross-validated,
    unless `split`, `site` or `test` is given. The model's `random_state` seeds everything.

    Parameters
    ----------
    model
        A ctlmeta estimator. Clones of it are fitted; it is left as it is.
    X, y
        As for its `fit`.
    baselines
        "quick", "all", or a list of those and of baselines' names.
    folds, repeats
        By default 5 stratified folds that keep subjects together, dealt twice for up to 1,000 rows.
    split
        A column that says train or test, or the share of subjects to hold out.
    site
        A column whose values are held out one at a time.
    test
        Separate test rows: `(X, y)`, or a table for a network.
    never_hold_out
        Groups or sites that are always trained on.
    by
        Columns whose subgroups are scored too. With `explained`, they also get a treatment's effect, and by
        default those of any sex, age and ethnicity are scored.
    level
        Of the prediction intervals whose coverage is measured.
    explained
        Also fit the model to all rows of `X` and `explain` it, and give every calibration slope, as a full
        report needs.

    Examples
    --------
    >>> from ctlmeta import CTLRegressor
    >>> from ctlmeta.data.simulation import simulate_cohort
    >>> table = simulate_cohort().table
    >>> evaluate(CTLRegressor(predictors=["x*"], context=["c*"]), table, table["y"]).verdict.result
    'better'
    """
    check_level(level)
    with noted_warnings() as noted:
        problem = Problem.of(model, X, y, test)
        rng = np.random.default_rng(problem.model.random_state)
        protocol = choose_protocol(
            problem, rng, folds=folds, repeats=repeats, split=split, site=site, never_hold_out=never_hold_out
        )
        problem = as_scored(problem, protocol)
        contenders, unfit = choose_contenders(problem.model, baselines, problem.outcomes)
        parts = subsets(problem, protocol, by or (usual_subgroups(problem) if explained else None))
        refit = _exposed(problem, protocol)
        predictions, roles, hidden_means, benefit = hold_out(problem, protocol, contenders, refit, level)
        rows = np.ones(len(problem.table), bool) if test is None else protocol.splits[0].train
        explanation = _explained(problem, rows, refit, level, by) if explained else None

    resampling = Resampling.draw(rng, problem.subjects, protocol.units, protocol.inflation)

    def verdict(*outcomes: Outcome) -> Verdict:
        return judge(outcomes, predictions, resampling, protocol.unit, title_of(contenders, outcomes))

    verdicts = {each.name: verdict(each) for each in problem.outcomes}
    scores: list[dict[str, Any]] = []
    for each in problem.outcomes:
        best = verdicts[each.name].baseline
        scores += score_rows(each, predictions[each.name], best, parts, resampling, protocol.column, full=explained)
    return Evaluation(
        method=problem.method,
        verdict=verdict(*problem.outcomes),
        verdicts=verdicts,
        scores=pd.DataFrame(scores),
        contenders=tuple(contenders),
        outcomes=problem.outcomes,
        predictions=predictions,
        hidden_means=hidden_means,
        protocol=protocol,
        level=level,
        counts=row_counts(problem, predictions),
        columns=provenance.missing_values(problem.table, problem.y, roles),
        participants=Participants.of(problem.model, problem.table, problem.outcomes, roles, _parts(problem, protocol)),
        assumptions=wording.assumptions(problem, protocol, contenders, refit, unfit),
        warnings=noted,
        workings=model_wording.workings(problem.model, problem.targets),
        priors=model_wording.priors(problem.model, problem.targets),
        methods=wording.methods(problem, protocol, contenders, resampling.draws, level),
        settings=provenance.settings_of(problem.model),
        versions=provenance.versions(),
        explanation=explanation,
        benefit=benefit,
    )


def _explained(problem: Problem, rows: np.ndarray, refit: upstreams.Refits, level: float, by: Columns) -> Explanation:
    settings = {"horizon": horizon} if (horizon := getattr(problem.model, "horizon", None)) is not None else {}
    fitted = fit_model(problem, rows, refit, **settings)
    targets = outcome_columns(getattr(fitted, "targets_", ()))
    table, later = (
        problem.table[rows],
        [*targets, *([own.column] if (own := getattr(fitted, "treatment_", None)) else [])],
    )
    later += [name for name, role in fitted.roles_.items() if role in ("group", "post")]
    by = [name for name in find_columns(by, table, "by") if name not in later and has_subgroups(table[name])]
    return explain(fitted, table, problem.y[targets][rows] if targets else None, level=level, by=by)


def _parts(problem: Problem, protocol: Protocol) -> pd.Series | None:
    """The sites, or the two sides of a single split."""
    if protocol.column:
        return problem.table[protocol.column]
    if len(protocol.splits) == 1:
        return pd.Series(np.where(protocol.splits[0].test, "held out", "training"), name="part of the split")
    return None


def row_counts(problem: Problem, predictions: Predictions) -> dict[str, int]:
    tested = np.any([next(iter(results.values())).tested for results in predictions.values()], axis=0)
    return {
        "rows": len(problem.table),
        "subjects": int(problem.subjects.max()) + 1,
        "with_target": int(problem.known.any(axis=1).sum()),
        "held_out": int(tested.sum()),
    }


def _exposed(problem: Problem, protocol: Protocol) -> upstreams.Refits:
    if not getattr(problem.model, "upstream", None):
        return {}
    whole = problem.table.assign(**problem.y)
    parts = [] if protocol.name == "folds" else [whole[split.test] for split in protocol.splits]
    trained = whole[~np.any([split.test for split in protocol.splits], axis=0)]
    return upstreams.exposed(problem.model, [whole, *parts], list(problem.y), trained)


@contextmanager
def noted_warnings() -> Iterator[list[str]]:
    """Folds repeat their warnings. Each is passed on once, and those about the data are kept for the report."""
    noted: list[str] = []
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            yield noted
    finally:
        for text, each in {str(each.message): each for each in caught}.items():
            noted += [text] if each.category is DataWarning else []
            warnings.warn(each.message, stacklevel=4)
