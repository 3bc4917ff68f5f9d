"""The estimators in scikit-learn's own checks and tools.

Most checks bring a table of their own shape, and each shape takes seconds to compile. So a plain run has
the checks that share one shape or fit nothing, and CTLMETA_ALL_CHECKS=1 runs them all.
"""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from ctlmeta import ContextualNetwork, CTLClassifier, CTLRegressor, ZeroShotClassifier, ZeroShotRegressor
from ctlmeta.data.simulation import simulate_trial

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")


class InTwoGroups:
    """The checks' tables have no group column, which a zero-shot model cannot do without."""

    def _start(self, X):
        table = super()._start(X)
        return table.assign(arm=np.resize(["a", "b"], len(table)))

    def read(self, X):
        return super().read(X).assign(arm="a")


class GroupedRegressor(InTwoGroups, ZeroShotRegressor):
    pass


class GroupedClassifier(InTwoGroups, ZeroShotClassifier):
    pass


COPY = "One of the check's inputs is a copy of its target, which is refused as a leak."
FEW = "The check's weights leave fewer than the ten rows that a fit needs."
EXEMPT = {
    "check_regressors_no_decision_function": COPY,
    "check_sample_weight_equivalence_on_dense_data": FEW + " Repeated rows would also land in different folds.",
}
EXEMPT_CLASSIFIER = {
    "check_classifiers_one_label_sample_weights": FEW,
    "check_sample_weights_shape": COPY,
    "check_sample_weights_not_overwritten": COPY,
}
QUICK = """
    check_estimator_cloneable check_estimator_repr check_estimator_tags_renamed check_valid_tag_types
    check_no_attributes_set_in_init check_do_not_raise_errors_in_init_or_set_params check_mixin_order
    check_parameters_default_constructible check_get_params_invariance check_set_params check_estimators_unfitted
    check_complex_data check_estimators_empty_data_messages check_estimator_sparse_tag check_estimator_sparse_array
    check_estimator_sparse_matrix check_fit1d check_fit2d_1sample check_requires_y_none check_supervised_y_no_nan
    check_classifiers_regression_target check_all_zero_sample_weights_error
""".split()  # noqa: SIM905


@parametrize_with_checks(
    [
        *(CTLRegressor(), CTLClassifier(), ContextualNetwork()),
        *(kind(group="arm", post="*") for kind in (GroupedRegressor, GroupedClassifier)),
    ],
    expected_failed_checks=lambda model: EXEMPT | (EXEMPT_CLASSIFIER if isinstance(model, CTLClassifier) else {}),
    xfail_strict=True,
)
def test_scikit_learn_check(estimator, check):
    if check.func.__name__ not in QUICK and not os.environ.get("CTLMETA_ALL_CHECKS"):
        pytest.skip("Set CTLMETA_ALL_CHECKS=1.")
    check(estimator)


TABLE = simulate_trial(60, blank=False).table
X, Y = TABLE.drop(columns=["id", "endurance"]), TABLE["endurance"]
PRE, POST = ["age", "sex", "*_pre"], ["*_post"]
MODELS = {
    "zeroshot": (ZeroShotRegressor(group="arm", pre=PRE, post=POST), X),
    "zeroshot on arrays": (ZeroShotRegressor(group=0, pre=range(1, 7), post=range(7, 11)), X.to_numpy()),
    "ctl": (CTLRegressor(predictors=PRE, context={"later": POST}), X),
    "ctl on arrays": (CTLRegressor(predictors=range(1, 7), context={"later": range(7, 11)}), X.to_numpy()),
}


@pytest.mark.parametrize("name", MODELS)
def test_clone_pickle_and_pipeline(name, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, rows = MODELS[name]
    fitted = clone(model).fit(rows, Y)
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())
    for same in (pickle.loads(pickle.dumps(fitted)), make_pipeline(FunctionTransformer(), clone(fitted)).fit(rows, Y)):
        np.testing.assert_array_equal(same.predict(rows), fitted.predict(rows))


@pytest.mark.parametrize("name", MODELS)
def test_cross_validation_and_search(name):
    model, rows = MODELS[name]
    split = [(np.arange(45), np.arange(45, 60))]
    (score,) = cross_val_score(model, rows, Y, cv=split, error_score="raise")
    assert score > 0.2
    jobs = 2 if os.environ.get("CTLMETA_ALL_CHECKS") else None
    search = GridSearchCV(model, {"random_state": [0, 1]}, cv=split, n_jobs=jobs, refit=False).fit(rows, Y)
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(score, abs=1e-4)


def test_probabilities_line_up_with_the_classes_that_scorers_expect():
    labels = pd.Series(np.where(Y.median() < Y, "fit", "Unfit"))
    assert cross_val_score(CTLClassifier(predictors=PRE, context=POST), X, labels, cv=4, scoring="roc_auc").mean() > 0.7
