import numpy as np
import pytest

from ctlmeta import CTLRegressor, InputError, ZeroShotRegressor
from ctlmeta.data.simulation import simulate_trial

TABLE = simulate_trial(60).table
ROLES = {
    CTLRegressor: {"predictors": ["*_pre"], "context": ["age"]},
    ZeroShotRegressor: {"group": "arm", "pre": ["*_pre"], "post": ["*_post"]},
}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (CTLRegressor, {"matrix_depth": 2}),
        (CTLRegressor, {"l1_ratio": 0.5}),
        (ZeroShotRegressor, {"task_share": 0.5}),
        (ZeroShotRegressor, {"sequential": True}),
        (ZeroShotRegressor, {"depth": 4, "learner": "ctl"}),
        (ZeroShotRegressor, {"width": [8, 8], "learner": "ctl"}),
    ],
)
def test_an_option_that_the_fit_would_ignore_is_refused(kind, settings):
    with pytest.raises(InputError, match=f"^{next(iter(settings))} has no effect"):
        kind(**ROLES[kind], **settings).fit(TABLE, TABLE["endurance"])


def test_a_default_spelt_another_way_is_not_refused():
    CTLRegressor(matrix_depth=np.int64(1)).check_options()
    CTLRegressor(l1_ratio=1).check_options()


@pytest.mark.slow
def test_tuning_searches_only_what_the_learner_has():
    model = ZeroShotRegressor(**ROLES[ZeroShotRegressor], learner="ctl", tune=1).fit(TABLE, TABLE["endurance"])
    assert "epsilon" in model.tuning_
    assert "depth" not in model.tuning_
