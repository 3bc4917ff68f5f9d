"""What an analyst would do anyway: scikit-learn models, each tuned on its own training rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, neighbors
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from ctlmeta.core.folds import FOLDS, deal_with

Splits = list[tuple[np.ndarray, np.ndarray]]

_PENALTIES = np.logspace(-3, 5, 33)


# scikit-learn 1.10 names logistic regression's penalty alpha, and warns of its inverse, C.
_HAS_ALPHA = "alpha" in linear_model.LogisticRegression().get_params()


def _log_likelihood(model: Any, x: np.ndarray, y: np.ndarray) -> float:
    """As "neg_log_loss", whose checks of its input take as long as the fits."""
    return np.log(model.predict_proba(x)[np.arange(len(y)), np.searchsorted(model.classes_, y)].clip(1e-16)).mean()


def _ridge(classes: bool, splits: Splits, rows: int, seed: int) -> Any:
    if classes:
        penalties = np.logspace(4, -2, 13)
        grid = {"alphas": penalties} if _HAS_ALPHA else {"Cs": 1 / penalties, "use_legacy_attributes": False}
        return linear_model.LogisticRegressionCV(
            **grid, l1_ratios=(0,), cv=splits, scoring=_log_likelihood, max_iter=300
        )
    return linear_model.RidgeCV(_PENALTIES)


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


def fit_baseline(
    name: str, x: np.ndarray, y: np.ndarray, classes: int = 0, subjects: np.ndarray | None = None, seed: int = 0
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit "mean", "median" or one of `MODELS` to standardised features without gaps.

    `y` holds numbers or, if `classes` is given, codes below it. The returned function gives numbers
    (rows,) or probabilities (rows, classes).
    """
    subjects = np.arange(len(y)) if subjects is None else subjects
    counts = np.bincount(y.astype(int), minlength=classes) if classes else np.zeros(0)
    # Tuning needs every class in every fold, so a class of a very few rows keeps its share of them.
    common = np.array([len(np.unique(subjects[y == code])) >= FOLDS for code in range(classes)], bool)
    rows = common[y.astype(int)] if classes else np.ones(len(y), bool)
    if name in ("mean", "median") or not x.shape[1] or len(np.unique(y[rows])) < 2 or len(np.unique(subjects)) < FOLDS:
        constant = counts / len(y) if classes else np.median(y) if name == "median" else y.mean()
        return lambda new: np.tile(constant, (len(new), 1) if classes else len(new))
    fold = deal_with(np.random.default_rng(seed), subjects[rows], y[rows])
    splits = [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in range(FOLDS)]
    model = MODELS[name](bool(classes), splits, int(rows.sum()), seed)
    with warnings.catch_warnings():
        # The weakest penalties of a search seldom converge, and are seldom chosen.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(x[rows], y[rows])
    if not classes:
        return model.predict

    def probabilities(new: np.ndarray) -> np.ndarray:
        shares = np.tile(counts / len(y), (len(new), 1))
        shares[:, common] = model.predict_proba(new) * rows.mean()
        return shares

    return probabilities
