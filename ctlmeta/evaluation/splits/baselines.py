"""What an analyst would do anyway: standard models, each tuned on its own training rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn import ensemble, linear_model, neighbors
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from ctlmeta.core.censoring import KaplanMeier
from ctlmeta.core.folds import FOLDS, deal_with
from ctlmeta.evaluation.splits import hazards

Splits = list[tuple[np.ndarray, np.ndarray]]
Predictor = Callable[[np.ndarray], np.ndarray]

LINE = "line"  # the regression without a penalty, by which a score is recalibrated
LEVEL = "level"  # for a time: a baseline hazard under a score whose slope stays at one

_FAINT = 1e-2  # a penalty that only keeps a slope finite
_PENALTIES = np.logspace(-3, 5, 33)
_LEAST_EVENTS = 0.5  # that a rate is taken from, so that none is zero
_FARTHEST = 30.0  # that a new row's log rate may lie above every training row's


def _log_likelihood(model: Any, x: np.ndarray, y: np.ndarray) -> float:
    """As "neg_log_loss", whose checks of its input take as long as the fits."""
    return np.log(model.predict_proba(x)[np.arange(len(y)), np.searchsorted(model.classes_, y)].clip(1e-16)).mean()


def _ridge(classes: bool, splits: Splits, rows: int, seed: int) -> Any:
    if classes:
        return linear_model.LogisticRegressionCV(
            alphas=np.logspace(4, -2, 13), l1_ratios=(0,), cv=splits, scoring=_log_likelihood, max_iter=300
        )
    return linear_model.RidgeCV(_PENALTIES)


def _line(classes: bool, splits: Splits, rows: int, seed: int) -> Any:
    return linear_model.LogisticRegression(alpha=_FAINT, max_iter=300) if classes else linear_model.LinearRegression()


def _searched(models: tuple[Any, Any], grid: Callable[[int], dict[str, list[Any]]], **fixed: Any) -> Callable[..., Any]:
    def build(classes: bool, splits: Splits, rows: int, seed: int) -> Any:
        model = models[classes](**fixed)
        if "random_state" in model.get_params():
            model.set_params(random_state=seed)
        scoring = "neg_brier_score" if classes else "neg_mean_squared_error"
        return GridSearchCV(model, grid(rows), cv=splits[:3], scoring=scoring)

    return build


MODELS: dict[str, Callable[[bool, Splits, int, int], Any]] = {
    "ridge": _ridge,
    LINE: _line,
    "random forest": _searched(
        (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier),
        lambda rows: {"min_samples_leaf": [2, 10], "max_features": [0.33]},
    ),
    "gradient boosting": _searched(
        (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier),
        lambda rows: {"max_depth": [2, 4], "max_iter": [50, 200]},
        learning_rate=0.05,
        min_samples_leaf=10,
        max_bins=63,
    ),
    "AdaBoost": _searched(
        (ensemble.AdaBoostRegressor, ensemble.AdaBoostClassifier), lambda rows: {"learning_rate": [0.1, 1.0]}
    ),
    "k-nearest neighbours": _searched(
        (neighbors.KNeighborsRegressor, neighbors.KNeighborsClassifier),
        lambda rows: {"n_neighbors": sorted({max(1, min(k, rows // 2)) for k in (5, 15, 40)})},
    ),
}
_LINEAR = ("ridge", LINE, LEVEL)
_POISSON_LOSS = {"random forest": "estimator__criterion", "gradient boosting": "estimator__loss"}


def fit_baseline(
    name: str,
    x: np.ndarray,
    y: np.ndarray,
    classes: int = 0,
    subjects: np.ndarray | None = None,
    seed: int = 0,
    weights: np.ndarray | None = None,
) -> Predictor:
    """Fit "mean", "median" or one of `MODELS` to standardised features without gaps.

    `y` holds numbers or, if `classes` is given, codes below it. The returned function gives numbers
    (rows,) or probabilities (rows, classes).
    """
    subjects = np.arange(len(y)) if subjects is None else subjects
    counts = np.bincount(y.astype(int), weights, classes) if classes else np.zeros(0)
    # Tuning needs every class in every fold, so a class of a very few rows keeps its share of them.
    common = np.array([len(np.unique(subjects[y == code])) >= FOLDS for code in range(classes)], bool)
    rows = common[y.astype(int)] if classes else np.ones(len(y), bool)
    if name in ("mean", "median") or not x.shape[1] or len(np.unique(y[rows])) < 2 or len(np.unique(subjects)) < FOLDS:
        return _constant(counts / counts.sum() if classes else np.median(y) if name == "median" else y.mean())
    if name == LINE and classes > 2:
        return _tempered(x, y.astype(int))
    model = MODELS[name](bool(classes), _splits(subjects[rows], y[rows], seed), int(rows.sum()), seed)
    with warnings.catch_warnings():
        # The weakest penalties of a search seldom converge, and are seldom chosen.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(x[rows], y[rows], **{} if weights is None else {"sample_weight": weights[rows]})
    if not classes:
        return model.predict

    def probabilities(new: np.ndarray) -> np.ndarray:
        shares = np.tile(counts / counts.sum(), (len(new), 1))
        shares[:, common] = model.predict_proba(new) * (counts[common].sum() / counts.sum())
        return shares

    return probabilities


def _tempered(x: np.ndarray, codes: np.ndarray) -> Predictor:
    """For scores (rows, classes): one slope on them all, and an intercept for each."""
    marks = np.eye(x.shape[1])[codes]

    def loss(beta: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(beta[0] * x + beta[1:], axis=1)
        pulls = np.exp(logs) - marks
        gradient = np.append((pulls * x).sum(), pulls.sum(axis=0)) + _FAINT * beta
        return _FAINT * beta @ beta / 2 - (marks * logs).sum(), gradient

    beta = minimize(loss, np.zeros(1 + x.shape[1]), jac=True).x
    return lambda new: softmax(beta[0] * new + beta[1:], axis=1)


def fit_rising(
    name: str, x: np.ndarray, marks: np.ndarray, subjects: np.ndarray, seed: int, weights: np.ndarray | None = None
) -> Predictor:
    """A classifier for each column of `marks`, each of whose events includes the last. Sorting keeps that so.

    A column without any weight gets no classifier, and no more probability than the last.
    """
    fits = []
    for number, column in enumerate(marks.T):
        own = None if weights is None else weights[:, number]
        rows = np.ones(len(x), bool) if own is None else own > 0
        if not rows.any():
            break
        fits.append(
            fit_baseline(name, x[rows], column[rows], 2, subjects[rows], seed, own if own is None else own[rows])
        )
    places = np.arange(marks.shape[1]).clip(max=len(fits) - 1)
    return lambda new: np.sort(np.column_stack([fit(new)[:, 1] for fit in fits]), axis=1)[:, places]


def fit_rates(
    name: str, x: np.ndarray, counts: np.ndarray, exposures: np.ndarray, subjects: np.ndarray, seed: int
) -> Predictor:
    """As `fit_baseline`, under a Poisson loss. The function gives counts per unit of exposure."""
    rates = counts / exposures
    if _too_little(name, x, subjects[counts > 0]):
        return _constant(max(counts.sum(), _LEAST_EVENTS) / exposures.sum())
    if name in _LINEAR:
        beta = _slopes(
            name, lambda rows: hazards.Poisson(counts[rows], exposures[rows]), x, _splits(subjects, rates, seed)
        )
        rate, ratios = hazards.Poisson(counts, exposures).rate(x @ beta), _ratios(x, beta)
        return lambda new: rate * ratios(new)
    # Dealt by whether they have any, every training set has some events.
    model = MODELS[name](False, _splits(subjects, 1.0 * (counts > 0), seed), len(x), seed)
    model.set_params(scoring="neg_mean_poisson_deviance", **{_POISSON_LOSS[name]: "poisson"})
    return model.fit(x, rates, sample_weight=exposures / exposures.mean()).predict


def fit_risks(
    name: str,
    x: np.ndarray,
    time: np.ndarray,
    event: np.ndarray,
    horizons: np.ndarray,
    weights: np.ndarray,
    subjects: np.ndarray,
    seed: int,
) -> Predictor:
    """Risks (rows, horizons) by Kaplan–Meier for "mean", Cox if linear, and else by classifiers under `weights`."""
    if _too_little(name, x, subjects[event == 1]) or not (name in _LINEAR or weights.any()):
        return _constant(1 - KaplanMeier.of(time, event).at(horizons))
    if name not in _LINEAR:
        return fit_rising(name, x, event[:, None] * (time[:, None] <= horizons), subjects, seed, weights)
    beta = _slopes(name, lambda rows: hazards.Cox(time[rows], event[rows]), x, _splits(subjects, event, seed))
    hazard, ratios = hazards.Cox(time, event).hazard(x @ beta, horizons), _ratios(x, beta)
    return lambda new: -np.expm1(-hazard * ratios(new)[:, None])


def _slopes(
    name: str, of_rows: Callable[[np.ndarray], hazards.Likelihood], x: np.ndarray, splits: Splits
) -> np.ndarray:
    if name == LEVEL:
        return np.ones(x.shape[1])
    if name == LINE:
        return hazards.solve(of_rows(np.arange(len(x))), x, _FAINT)
    return hazards.tuned(of_rows, x, [train for train, _ in splits])


def _too_little(name: str, x: np.ndarray, cases: np.ndarray) -> bool:
    """Whether everyone gets the same prediction. `cases` are the subjects of the rows with events."""
    return name == "mean" or not x.shape[1] or len(np.unique(cases)) < FOLDS


def _constant(value: Any) -> Predictor:
    return lambda new: np.tile(value, (len(new), 1) if np.ndim(value) else len(new))


def _ratios(x: np.ndarray, beta: np.ndarray) -> Predictor:
    """Of each new row's hazard or rate to the highest in training."""
    highest = (x @ beta).max()
    return lambda new: np.exp((new @ beta - highest).clip(max=_FARTHEST))


def _splits(subjects: np.ndarray, strata: np.ndarray, seed: int) -> Splits:
    fold = deal_with(np.random.default_rng(seed), subjects, strata)
    return [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in range(FOLDS)]
