"""What can be read about one person from a model file."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

from ctlmeta import CTLModel, InputError, ZeroShotModel, attach_arrays, load
from ctlmeta.core.linear import splines
from ctlmeta.core.linear.components import discreet_axes
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.simulation import simulate_trial
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.options import ContextOptions, Options

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")

RNG = np.random.default_rng(0)
TABLE = simulate_trial(60, blank=False).table
Y = TABLE["endurance"]
NAMES = np.array([f"Secret {first}{last}" for first in "ABCDE" for last in "abcdefghijkl"])


def ctl(extra=(), **settings):
    return CTLModel(predictors=["age", "sex", "*_pre", *extra], context=["*_post"], **settings)


def zero_shot(extra=(), **settings):
    return ZeroShotModel(group="arm", pre=["age", "sex", "*_pre", *extra], post=["*_post"], **settings)


@pytest.fixture
def saved(tmp_path):
    def saved(model):
        model.save(tmp_path / "model.ctlm")
        return tmp_path / "model.ctlm"

    return saved


def numbers_in(path):
    found = []
    with safetensors.safe_open(path, "np") as file:
        json.loads(file.metadata()["model"], parse_float=lambda text: found.append(float(text)))
        return np.concatenate([found, *(file.get_tensor(name).ravel() for name in file.keys())])  # noqa: SIM118


@pytest.mark.parametrize("make", [ctl, zero_shot])
@pytest.mark.parametrize(
    ("column", "settings"),
    [("who", {"id": "record"}), ("who", {"subject": "record", "categorical": ["who"]}), ("child_name", {})],
)
def test_names_stay_out(make, column, settings, saved):
    table = TABLE.assign(record=np.arange(60) // 4, **{column: NAMES[np.arange(60) // 4]})
    assert b"Secret" not in saved(make([column], **settings).fit(table, Y)).read_bytes()


@pytest.mark.parametrize(("subject", "people"), [("study_id", 15), ("hospital_no", 15), ("clinic", 60)])
def test_a_subject_is_a_person_unless_it_is_a_place(subject, people):
    found = Persons.of(TABLE.assign(**{subject: np.arange(60) // 4}), Options(subject=subject))
    assert [len(set(codes)) for codes in found] == [15, people]


def test_many_labels_of_a_few_rows_may_be_names_but_sites_are_not():
    table = pd.DataFrame(dict.fromkeys(["who", "site", "gene"], NAMES.repeat(4)))
    assert Encoding.fit(table, list(table), categorical=["gene"]).columns == ("site", "gene")


@pytest.mark.parametrize("make", [ctl, zero_shot])
def test_a_label_of_two_people_goes_unnamed_and_one_of_three_does_not(make, saved):
    table = TABLE.assign(sex=["Secret"] * 2 + ["other"] * 3 + list(TABLE["sex"][5:]))
    model = make(**{"residualize": ["sex"]} if make is zero_shot else {}).fit(table, Y)
    assert b"Secret" not in saved(model).read_bytes()
    assert model.summary()["inputs"]["sex"]["labels"] == ["female", "male", "other"]
    np.testing.assert_array_equal(model.predict(table), model.predict(table.replace("Secret", None)))


def test_a_class_of_two_people_is_neither_named_nor_fitted(saved):
    grade = pd.Series(np.where(Y.median() < Y, "high", "low")).mask(TABLE.index < 2, "Secret")
    model = ctl().fit(TABLE, grade)
    assert b"Secret" not in saved(model).read_bytes()
    np.testing.assert_array_equal(model.predict(TABLE), ctl().fit(TABLE, grade.replace("Secret", None)).predict(TABLE))


@pytest.mark.parametrize(("recipe", "slope"), [("default", 1e-3), ("paper", 0.03)])
def test_two_events_give_a_rate_and_no_portrait(recipe, slope, saved):
    model = load(saved(ctl(recipe=recipe).fit(TABLE, (Y.rank() <= 2).astype(int))))
    np.testing.assert_allclose(model.predict_table(TABLE)["endurance_prob_1"], 2 / 60, rtol=0.05)
    assert abs(model.coefficients(TABLE).drop(columns="intercept")).max(axis=None) < slope


def test_a_model_that_must_name_one_or_two_people_is_not_saved(saved):
    lone = zero_shot().fit(TABLE.assign(arm=TABLE["arm"].mask(TABLE.index < 2, "Secret")), Y)
    rare = ctl().fit(TABLE, pd.Series(np.where(TABLE.index < 2, "Secret", "well"), name="illness"))
    for model, cause in [(lone, "'arm'"), (rare, "'illness'"), (ctl(upstream={"far": lone}).fit(TABLE, Y), "'far'")]:
        with pytest.raises(InputError, match=f"{cause}.* would describe them"):
            saved(model)


def test_a_column_that_singles_someone_out_is_left_out():
    table = pd.DataFrame({"dose": 7.3 * (TABLE.index == 0), "once": Y.where(TABLE.index < 2), "age": TABLE["age"]})
    assert Encoding.fit(table.assign(three=1 * (TABLE.index < 3)), [*table, "three"]).columns == ("age", "three")


def test_one_persons_measure_does_not_become_a_groups():
    lone = TABLE.index[TABLE["arm"] == "diet"][0]
    hidden = TABLE["arm"].eq("diet") & (TABLE.index != lone)
    table = TABLE.assign(grip_post=TABLE["grip_post"].mask(hidden))
    assert zero_shot().fit(table, Y.mask(hidden)).model_.post.counts[2].tolist() == [0, 15, 15, 15]


@pytest.mark.parametrize(
    "model",
    [
        ctl(upstream={"far": LinearRegression().fit(TABLE[["grip_pre"]], RNG.permutation(Y))}),
        zero_shot(scaling="normalize"),
    ],
)
def test_no_number_in_a_file_is_one_persons_value(model, saved):
    """In own units or standard scores, nor by way of a column's range."""
    table = TABLE.assign(**{name: TABLE[name] + RNG.random(60) for name in TABLE.filter(regex="_p")})
    table["grip_pre"] = np.append(RNG.exponential(size=59), 9.137)
    held = numbers_in(saved(model.fit(table, Y + RNG.random(60))))
    for name, facts in model.summary()["inputs"].items():
        if "_p" in name:
            own = table[name].to_numpy()
            scores = (own - facts["mean"]) / facts["sd"]
            telling = np.concatenate([own, scores, [np.ptp(own) / 12, 1 / np.ptp(scores)]])
            assert np.nanmin(abs(held[:, None] / telling - 1)) > 1e-9


def test_knots_are_shared_values_or_no_ones():
    values = np.column_stack([RNG.normal(size=50).round(2), RNG.poisson(2, 50)])
    knots = splines.place(values.repeat(4, axis=0), np.ones(2, bool), 150, np.arange(200) // 4).knots
    for column, own in zip(values.T, knots, strict=True):
        assert not {(column == knot).sum() for knot in own} & {1, 2}
    assert {0, 1, 2, 3} <= set(knots[1])


def membership(lengths):
    return roc_auc_score(np.arange(len(lengths)) < len(lengths) / 2, lengths)


@pytest.mark.parametrize("factors", [0, 3])
def test_axes_keep_the_common_factors_and_do_not_show_their_members(factors):
    hidden = RNG.normal(size=(400, factors))
    rows = hidden @ RNG.normal(size=(factors, 1500)) * 0.4 + RNG.normal(size=(400, 1500))
    scores = (rows - rows[:200].mean(axis=0)) @ discreet_axes(rows[:200] - rows[:200].mean(axis=0), 50, 200, 1e-3).T
    assert abs(membership(np.linalg.norm(scores / scores[200:].std(axis=0), axis=1)) - 0.5) < 0.1
    if factors:
        assert LinearRegression().fit(scores[:200, :3], hidden[:200]).score(scores[200:, :3], hidden[200:]) > 0.95


def test_a_wide_array_does_not_show_who_was_in_it():
    table = attach_arrays(pd.concat([TABLE] * 2, ignore_index=True), {"scan": RNG.normal(size=(120, 600))})
    model = CTLModel(predictors=["age", "sex", "*_pre"], context={"scan": ["scan"]}).fit(table[:60], Y)
    assert abs(membership(np.linalg.norm(model.inputs(table).context, axis=1)) - 0.5) < 0.15


def test_the_paper_recipes_archetypes_of_wide_predictors_do_not_show_who_was_in_it():
    table = pd.DataFrame(RNG.normal(size=(120, 1000))).add_prefix("x").assign(c=RNG.normal(size=120))
    model = CTLModel(predictors="x*", context=["c"], recipe="paper", n_archetypes=8).fit(table[:60], Y)
    scores = model.inputs(table).x @ model.model_.params["archetypes"][:, 0, 1:].T
    assert abs(membership(np.linalg.norm(scores, axis=1)) - 0.5) < 0.15


@pytest.mark.parametrize(("side", "rank", "whole"), [(10, 100, True), (30, 4, True), (30, 900, False)])
def test_the_paper_recipe_reads_a_matrix_whole_unless_its_weights_would_show_who_was_in_it(side, rank, whole):
    scans = (RNG.normal(size=(60, rank)) @ RNG.normal(size=(rank, side**2))).reshape(60, side, side)
    table = attach_arrays(TABLE, {"scan": scans})
    contexts = Contexts.fit(table, {"scan": ["scan"]}, ContextOptions(recipe="paper"), (), np.arange(60))
    assert (len(contexts.names) == side**2) == whole
