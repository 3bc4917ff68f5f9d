import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ctlmeta.data.targets.kinds import nameless
from ctlmeta.evaluation.kinds.categories import TwoClasses
from ctlmeta.evaluation.scores.resampling import Resampling
from ctlmeta.evaluation.scores.scoring import Subset, score_rows
from ctlmeta.evaluation.splits.held_out import HeldOut
from ctlmeta.evaluation.splits.predicting import Predicted
from ctlmeta.evaluation.splits.protocols import Split


@pytest.mark.parametrize("count", [1, 3])
def test_the_auc_gap_is_held_out_less_training_auc_and_scores_no_ensemble(count):
    rng, fold = np.random.default_rng(0), np.arange(3000) % 3
    outcome = TwoClasses("y", "binary", 1.0 * (rng.random(3000) < 0.4), nameless((0, 1)))
    result, pairs = HeldOut.empty(outcome, 1), []
    for number in range(count):
        train, test = fold != number, fold == number
        chance = 1 / (1 + np.exp(-outcome.values * np.where(train, 1.0, 0.3) + rng.normal(size=3000)))
        result.add(Split("part", train, test), Predicted("model", outcome, np.column_stack([1 - chance, chance])))
        pairs.append([roc_auc_score(outcome.values[rows], chance[rows]) for rows in (train, test)])
    np.testing.assert_allclose([each[1:] for each in result.aucs], pairs)

    resampling = Resampling(np.vstack([np.ones(3000), rng.exponential(size=(20, 3000))]), 20, np.arange(3000), None, 1)
    rows = score_rows(outcome, {"model": result}, "model", [Subset("", "", fold >= 0)], resampling, None)
    (gap,) = (row for row in rows if row["metric"] == "auc_gap")
    assert gap["estimate"] == pytest.approx(np.diff(pairs).mean(), abs=1e-9 if count == 1 else 0.02)
    assert gap["lower"] < gap["estimate"] < gap["upper"] < 0
