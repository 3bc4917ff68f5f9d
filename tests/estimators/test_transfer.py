import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy.special import logit
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from ctlmeta import (
    CTLClassifier,
    CTLRegressor,
    DataWarning,
    InputError,
    RiskScore,
    Upstream,
    attach_arrays,
    load,
    validate,
)
from ctlmeta.data.simulation import simulate_cohort
from ctlmeta.estimators.upstream.overlap import Overlap, overlap
from ctlmeta.evaluation import evaluate
from ctlmeta.evaluation.splits import upstreams

SHAPE = {"contexts": 14, "informative": 8}
FAR, NEAR, TEST = (simulate_cohort(rows, draw=draw, **SHAPE) for draw, rows in enumerate((1000, 80, 1000)))
X, C = NEAR.study["predictors"], NEAR.study["context"]["clinical"]
MODEL = CTLRegressor(id="id", predictors=X, context={"clinical": C})


def fit(table=NEAR.table, **upstream):
    return clone(MODEL).set_params(upstream=upstream).fit(table, table["y"])


def error(model, table=TEST.table):
    return np.mean((model.predict(table) - table["y"]) ** 2)


@pytest.fixture(scope="module")
def same():
    return fit(FAR.table)


@pytest.fixture(scope="module")
def local():
    return error(fit())


def test_an_upstream_of_the_same_outcome_is_kept_and_its_slopes_are_reported(same, local):
    model = fit(hospital=same)
    assert error(model) < min(1.1 * error(same), 0.6 * local)
    theta = model.coefficients(TEST.table)
    assert ((theta[X] - TEST.truth[X]) ** 2).mean(axis=None) < 0.25 * TEST.truth[X].var().mean()
    np.testing.assert_allclose(theta["intercept"] + (theta[X] * TEST.table[X]).sum(axis=1), model.predict(TEST.table))


@pytest.mark.slow
def test_another_outcome_lends_its_subtypes_and_a_useless_upstream_gets_little_weight(local):
    other = simulate_cohort(1000, outcome=1, draw=3, **SHAPE).table
    useless = Upstream(lambda c: jnp.sin(50 * c), inputs=C[-2:])
    model = fit(other=clone(MODEL).fit(other, other["y"].rename("other")), useless=useless)
    assert error(model) < 0.75 * local
    assert model.modality_weights_["other"] > 0.7
    assert model.modality_weights_.sum() == pytest.approx(1)


@pytest.mark.parametrize("spoil", [np.random.default_rng(0).permutation, np.negative, lambda y: y + 5])
def test_a_wrong_upstream_does_no_harm(spoil, local):
    assert error(fit(wrong=clone(MODEL).fit(FAR.table, pd.Series(spoil(FAR.table["y"]), name="y")))) < 1.05 * local


def test_columns_are_matched_by_name_and_can_be_mapped(same):
    names = {"c1": "age", "x1": "dose", "y": "score"}
    near, test = NEAR.table.rename(columns=names), TEST.table.rename(columns=names)
    model = CTLRegressor(
        predictors=["dose", *X[1:]], context={"clinical": ["age", *C[1:]]}, upstream={"hospital": same}
    )
    with pytest.raises(InputError, match="upstream 'hospital' needs 'x1', 'c1'"):
        model.fit(near, near["score"])
    model.set_params(upstream={"hospital": Upstream(same, columns=names)}).fit(near, near["score"])
    np.testing.assert_allclose(model.coefficients(test), fit(hospital=same).coefficients(TEST.table), atol=1e-6)


def test_a_file_carries_its_upstream_and_no_row(same, tmp_path):
    model = fit(hospital=same)
    model.save(tmp_path / "model.ctlm")
    loaded = load(tmp_path / "model.ctlm")
    pd.testing.assert_frame_equal(loaded.predict_table(TEST.table), model.predict_table(TEST.table))
    assert error(clone(loaded).fit(NEAR.table, NEAR.table["y"])) == error(model)

    arrays = safetensors.numpy.load_file(tmp_path / "model.ctlm").values()
    assert not any({80, 1000} & set(array.shape) for array in arrays)
    stored = np.concatenate([array.ravel() for array in arrays])
    assert not np.isin(pd.concat([NEAR.table, FAR.table]).drop(columns="id"), stored).any()
    assert b"S0-" not in (tmp_path / "model.ctlm").read_bytes()
    sizes = []
    for rows in (80, 1000):
        clone(MODEL).set_params(n_archetypes=6).fit(FAR.table[:rows], FAR.table["y"][:rows]).save(
            tmp_path / "sized.ctlm"
        )
        sizes.append((tmp_path / "sized.ctlm").stat().st_size)
    assert sizes[1] == pytest.approx(sizes[0], rel=0.02)


@pytest.mark.slow
def test_foreign_upstreams_help_and_load_says_what_it_needs(local, tmp_path):
    foreign = {"line": LinearRegression().fit(FAR.table[X], FAR.table["y"]), "axes": PCA(2).fit(FAR.table[C])}
    model = fit(**foreign)
    assert error(model) < local
    model.save(tmp_path / "model.ctlm")
    with pytest.raises(InputError, match=r"needs its upstream 'line', a LinearRegression.*upstream="):
        load(tmp_path / "model.ctlm")
    assert error(load(tmp_path / "model.ctlm", upstream=foreign)) == error(model)


def test_a_precomputed_matrix_is_a_modality(local, tmp_path):
    def with_scans(cohort):
        np.save(tmp_path / "scans.npy", np.einsum("ni,j->nij", cohort.truth[X], [1.0, -2.0, 0.5]))
        return attach_arrays(cohort.table, {"scan": tmp_path / "scans.npy"})

    model = CTLRegressor(predictors=X, context={"scan": ["scan"]}).fit(with_scans(NEAR), NEAR.table["y"])
    assert error(model, with_scans(TEST)) < 0.75 * local
    assert model.model_.params["encoder"]["e0"]["readout"].shape[-1] > 0


def test_an_upstream_that_saw_these_outcomes_is_noticed(same):
    assert overlap(Upstream(same), TEST.table) == Overlap.NONE
    assert overlap(Upstream(same), FAR.table[::-1]) == Overlap.WHOLE
    with pytest.warns(DataWarning, match="fitted to these very outcomes"):
        fit(itself=fit())


def test_a_dropped_row_or_a_peer_in_between_does_not_hide_it(same):
    def exposed(upstream):
        return upstreams.exposed(clone(MODEL).set_params(upstream={"peer": upstream}), [NEAR.table], ["y"])

    nearly = fit(NEAR.table[1:])
    peer = fit(TEST.table[:80], ours=nearly)
    for upstream, who in [(nearly, "'peer' seems"), (peer, "'ours', inside 'peer', seems")]:
        with pytest.raises(InputError, match=who):
            exposed(upstream)
        assert exposed(Upstream(upstream, other_people=True)) == {}
    with pytest.raises(InputError, match="'ours', inside 'peer', was fitted to these very"):
        exposed(fit(TEST.table[:80], ours=fit()))
    with pytest.warns(DataWarning, match="'ours', inside 'peer', seems"):
        fit(peer=peer)
    with pytest.warns(DataWarning, match="'ours' seems to have seen"):
        assert validate(peer, NEAR.table).cautions
    with pytest.raises(InputError, match="the table that the model was fitted to"):
        validate(same, FAR.table)
    assert exposed(same) == {}


def test_a_published_score_or_a_function_of_it_is_kept_and_travels_in_the_file(tmp_path):
    slopes = np.linspace(-1, 1, len(X))
    near, test = (each.table.assign(y=each.table[X] @ slopes + 3 + each.table[C[0]]) for each in (NEAR, TEST))
    near["y"] += np.random.default_rng(0).normal(size=80)
    score = RiskScore(dict(zip([*X, C[0]], [*slopes, 1], strict=True)), 3)
    model = fit(near, score=score)
    assert error(model, test) < 0.25 * error(fit(near), test)
    np.testing.assert_allclose(model.coefficients(test)[X].mean(), slopes, rtol=0.2)

    model.save(tmp_path / "model.ctlm")
    loaded = load(tmp_path / "model.ctlm")
    pd.testing.assert_frame_equal(loaded.predict_table(test), model.predict_table(test))
    assert "is a published score and counts as a model of 'y'. The value of 'y' is 3 - 1 × [x1]" in str(
        loaded.summary()
    )

    function = {"score": Upstream(lambda x: x @ [*slopes, 1] + 3, inputs=[*X, C[0]])}
    fit(near, **function).save(tmp_path / "model.ctlm")
    np.testing.assert_allclose(load(tmp_path / "model.ctlm", function).predict(test), model.predict(test), atol=1e-4)


@pytest.mark.parametrize("far", [RiskScore({"x1": 0.5}), LinearRegression().fit(FAR.table[X], FAR.table["y"])])
def test_a_score_or_a_scikit_learn_model_is_a_baseline_as_it_is_and_recalibrated(far):
    model, test = clone(MODEL).set_params(upstream={"far": far}), TEST.table[:50]
    names = ["far, unchanged", "far, recalibrated"]
    found = evaluate(model, NEAR.table, NEAR.table["y"], test=(test, test["y"]), baselines=names).predictions["y"]
    own, line = far.predict(test[X]), np.polyfit(far.predict(NEAR.table[X]), NEAR.table["y"], 1)
    np.testing.assert_allclose([found[name].values[0, 80:, 0] for name in names], [own, np.polyval(line, own)])


def clinical(cohort, no, yes, grades):
    """Two predictors and the outcome as labels."""
    table = cohort.table
    drug, grade = table["x1"] > 0, np.digitize(table["x2"], [-0.5, 0.5])
    event = 2 * drug + grade + table["x3"] + table["y"] > 2
    return table.assign(x1=np.where(drug, yes, no), x2=np.array(grades)[grade], y=np.where(event, yes, no))


@pytest.fixture(scope="module")
def labelled():
    far = clinical(FAR, "No", "Yes", ["G1", "G2", "G3"])
    return CTLClassifier(predictors=X, context=C).fit(far, far["y"])


@pytest.mark.parametrize(
    ("spelling", "labels"),
    [
        (("no", "YES", ["g1", "g2", "g3"]), None),
        (
            ("without", "with", ["low", "mid", "high"]),
            {"x1": {"No": "without", "Yes": "with"}, "y": {"No": "without", "Yes": "with"}}
            | {"x2": {"G1": "low", "G2": ["mid", "medium"], "G3": "high"}},
        ),
    ],
)
@pytest.mark.slow
def test_labels_spelt_otherwise_give_the_same_outcome_and_whole_coefficients(labelled, spelling, labels):
    def fitted(spelling, labels=None):
        near = clinical(NEAR, *spelling)
        upstream = {"far": Upstream(labelled, labels=labels)}
        return CTLClassifier(predictors=X, context=C, upstream=upstream).fit(near, near["y"]), near

    (model, near), (alike, same) = fitted(spelling, labels), fitted(("No", "Yes", ["G1", "G2", "G3"]))
    assert "counts as a model of" in model.summary()["notes"][-1]
    event = list(model.classes_).index(spelling[1])
    np.testing.assert_allclose(model.predict_proba(near)[:, event], alike.predict_proba(same)[:, 1], atol=0.1)
    # The coefficient of an indicator is what switching the label does to the logit.
    first, second = (logit(model.predict_proba(near.assign(x1=label))[:, 1]) for label in sorted(spelling[:2]))
    np.testing.assert_allclose(model.coefficients(near).filter(like="x1=").iloc[:, 0], second - first, atol=1e-6)


def test_an_outcome_or_column_that_is_left_unmapped_is_named(labelled):
    near = clinical(NEAR, "0", "1", ["G1", "G2", "G3"]).assign(y=lambda table: table["y"].map({"0": "-ve", "1": "+ve"}))
    model = CTLClassifier(predictors=X[1:], context=C, upstream={"far": labelled})
    with pytest.warns(DataWarning) as caught:
        model.fit(near, near["y"])
    said = " ".join(str(each.message) for each in caught)
    assert "counts as another outcome" in said
    assert "In the upstream 'far': 'x1' has" in said and "knows 'No', 'Yes'" in said
    with pytest.raises(InputError, match="has no 'x11' to map"):
        model.set_params(upstream={"far": Upstream(labelled, columns={"x11": "x1"})}).fit(near, near["y"])


def test_coefficients_include_what_passes_through_a_scikit_learn_upstream():
    model = fit(far=LinearRegression().fit(FAR.table[X], FAR.table["y"] + 3 * FAR.table["x1"]))
    rows = NEAR.table[:10]
    moved = model.predict(rows.assign(x1=rows["x1"] + 0.01)) - model.predict(rows)
    np.testing.assert_allclose(model.coefficients(rows)["x1"], moved / 0.01, atol=1e-6)


def test_an_upstream_is_probed_only_at_values_that_occur():
    near = NEAR.table.assign(x1=np.exp(2 * NEAR.table["x1"]))
    near.loc[0, "x2"] = np.nan
    logged = Upstream(lambda x: np.log(x[:, 0]) + x[:, 1], "predictions", inputs=["x1", "x2"])
    model = fit(near, logged=logged, axes=PCA(1).fit(FAR.table[C]))
    theta = model.coefficients(near)
    np.testing.assert_allclose(theta["intercept"] + (theta[X] * model.design(near)).sum(axis=1), model.predict(near))
    assert "'axes' is no model of these outcomes" in model.summary()["notes"][-1]
