"""Published equations, and what a function's output is taken for. Nothing here is fitted."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from ctlmeta import DataWarning, InputError, RiskScore, Upstream, open_study
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.targets.classes import Classes
from ctlmeta.data.targets.count import Count
from ctlmeta.data.targets.number import Number
from ctlmeta.data.targets.time import Time
from ctlmeta.estimators.upstream.outcomes import matches
from ctlmeta.estimators.upstream.readings import Local

RNG = np.random.default_rng(0)
AGE, MALE, IL6 = RNG.uniform(30, 90, 200), RNG.random(200) < 0.5, RNG.lognormal(size=200)
TABLE = pd.DataFrame({"age": AGE, "sex": np.where(MALE, "Male", "Female"), "IL-6": IL6, "dose/2": 2 * IL6})
PEOPLE = np.arange(200)


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("AGE", AGE),
        ("sex=male", MALE),
        ("age≥65", AGE >= 65),
        ("age>=50 * age<65", (AGE >= 50) & (AGE < 65)),
        ("log(IL-6)", np.log(IL6)),
        ("((age - 60)/10)^2", ((AGE - 60) / 10) ** 2),
        ("max(age - 70, 0) * sex=female", (AGE - 70).clip(0) * ~MALE),
        ("min(IL-6/0.9, 1)^-0.4", np.minimum(IL6 / 0.9, 1) ** -0.4),
        ("`dose/2`", 2 * IL6),
    ],
)
def test_a_term_is_what_it_says(term, values):
    np.testing.assert_allclose(RiskScore({term: 2}, 1).predict(TABLE), 1 + 2 * values)


def test_each_link_gives_its_own_prediction():
    terms, score = {"age": 0.04, "sex=male": 0.5}, 0.04 * AGE + 0.5 * MALE - 3
    np.testing.assert_allclose(RiskScore(terms, -3, "logit").predict(TABLE), expit(score))
    np.testing.assert_allclose(RiskScore(terms, -3, "log").predict(TABLE), np.exp(score))
    cox = RiskScore(terms, -3, "cox", survival={10: 0.7, 5: 0.9})
    np.testing.assert_allclose(cox.predict_survival(TABLE), np.array([0.9, 0.7]) ** np.exp(score)[:, None])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"link": "probit"}, "link is one of"),
        ({"coefficients": {"age": "high"}}, "coefficient of 'age' must be a number"),
        ({"coefficients": {"50<age<65": 1}}, "a range"),
        ({"coefficients": {"log(age": 1}}, "brackets"),
        ({"coefficients": {"agee": 1}}, "Did you mean 'age'"),
        ({"coefficients": {"sex": 1}}, "holds labels"),
        ({"coefficients": {"sex=m": 1}}, "names 'm' in 'sex', which has"),
        ({"coefficients": {"log(age - 60)": 1}}, "undefined in"),
        ({"survival": {5: 0.9}}, "only with link='cox'"),
        ({"link": "cox", "survival": {5: 0.1, 10: 0.2}}, "fall with time"),
        ({"fill": {"bmi": 25}}, "no term reads"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(InputError, match=message):
        RiskScore(**{"coefficients": {"age": 1}} | given).adapted(TABLE, PEOPLE)


def test_a_gap_takes_the_published_value_or_else_the_local_mean():
    table, score = TABLE.assign(age=TABLE["age"].mask(PEOPLE == 0)), RiskScore({"age": 1})
    assert RiskScore({"age": 1}, fill={"age": 50}).predict(table)[0] == 50
    with pytest.warns(DataWarning, match="lack 'age'"):
        assert np.isnan(score.predict(table)[0])
        assert score.adapted(table, PEOPLE).predict(table)[0] == pytest.approx(AGE[1:].mean())


def test_a_score_keeps_nothing_that_one_person_has():
    table = TABLE.assign(sex=TABLE["sex"].mask(PEOPLE == 0, "unusual"), dose=123.0 * (PEOPLE == 1))
    score = RiskScore({"sex=male": 1, "dose": 1}).adapted(table, PEOPLE)
    assert score.others == {"sex": ["Female"]}
    assert score.usual[1] == 0


def test_a_score_is_matched_to_its_outcome_and_its_event():
    def sign(score, target):
        return None if (found := matches(Upstream(score), target)) is None else found.item()

    assert sign(RiskScore({"age": 1}, 0, "logit", "state"), Classes("state", ("dead", "living"))) == -1
    assert sign(RiskScore({"age": 1}, 0, "logit", "state=2"), Classes("state", (1, 2))) == 1
    assert sign(RiskScore({"age": 1}, 0, "logit", "state"), Classes("other", (0, 1))) is None
    with pytest.raises(InputError, match="which of '1', '2' is the event"):
        sign(RiskScore({"age": 1}, 0, "logit", "state"), Classes("state", (1, 2)))
    days = Time("days", event="died")
    assert [sign(RiskScore({"age": 1}, 0, "cox", "days", event=e), days) for e in ("died", None, "ill")] == [1, 1, None]
    assert sign(RiskScore({"age": 1}, 0, "log", "n", exposure="years"), Count("n", exposure="years")) == 1


def test_a_study_holds_a_score_or_names_its_file(tmp_path):
    text = 'link = "cox"\ntarget = "days"\nsurvival = { "0.5" = 0.9 }\ncoefficients = { "log(age)" = 2 }\n'
    (tmp_path / "score.toml").write_text(text)
    (study := tmp_path / "study.toml").write_text(
        f'targets = ["age"]\n[upstream]\na = "score.toml"\n[upstream.b]\n{text}'
    )
    wanted = RiskScore({"log(age)": 2}, 0, "cox", "days", survival={0.5: 0.9})
    assert [each.model for each in open_study("ctl", TABLE, study).model.upstream.values()] == [wanted] * 2
    study.write_text(study.read_text().replace('"0.5"', "0.5"))
    with pytest.raises(InputError, match=r"upstream 'b'.*needs quotes"):
        open_study("ctl", TABLE, study)


SCORE = (AGE - 60) / 15 + np.log(IL6)
OUTCOMES = {
    "number": (Number("out", center=50.0, scale=20.0), (10 * (SCORE + RNG.normal(size=200))) / 20),
    "event": (Classes("out", (0, 1)), 1.0 * (RNG.random(200) < expit(SCORE))),
    "count": (Count("out"), 1.0 * RNG.poisson(np.exp(SCORE / 2))),
}


@pytest.mark.parametrize(
    ("outcome", "values", "scores", "same"),
    [
        ("number", 50 + 10 * SCORE, 50 + 10 * SCORE, True),
        ("event", expit(SCORE), SCORE, True),
        ("event", SCORE, SCORE, True),
        ("count", np.exp(SCORE / 2), SCORE / 2, True),
        ("event", 20 + 4 * SCORE, 20 + 4 * SCORE, False),
        ("number", np.sin(50 * AGE), None, False),
    ],
)
def test_the_training_rows_show_what_a_function_gives(outcome, values, scores, same):
    target, y = OUTCOMES[outcome]
    local = Local(PEOPLE, [target], y[:, None], lambda: Encoding.fit(TABLE, ["age", "IL-6"]).transform(TABLE)[0])
    upstream = Upstream(lambda _: values, inputs=["age"]).ready("f", TABLE, local)
    found = upstream.signals("f", TABLE).scores
    assert (matches(upstream, target) is not None) == same
    assert found is None if scores is None else np.allclose(found[:, 0], scores)
