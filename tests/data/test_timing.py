import pytest

from ctlmeta.data.drafting.timing import When, baseline_pairs, time_names

TIMES = """12wk 6m 3mo 1y 2yrs 28d w12 m6 d28 wk12 week_12 month6 day_7 t2 V3 visit4
discharge endline eot fu2 followup final postop 6m_followup 0.5y 6_months
follow_up_2 six_months week_twelve 3mnth pod3 12mfu fu6m post2 last_visit post_baseline 3m_after_randomisation"""
LOOKALIKES = """6mwt t3 t4 free_t4 fT4 cd4 fev1 b12 vitamin_d3 eq5d EQ_5D il_6 phq_9 sf_12 hba1c bmi_kg_m2 TP53 eos
posture drinks_past_12m risk_10y post_bd_fev1 end_stage base_excess icu_admission race___1 V12 T2D"""
FOLLOW_UPS = [
    *(f"grip_{time}" for time in TIMES.split()),
    *("grip 12 weeks", "Grip at 6 months", "gripWeek12", "GRIPWeek12", "grip12wk", "gripwk12", "grippost"),
    *("wk12_grip", "12wk_grip", "6 month grip", "post_grip", "grip.3mo", "grip-12wk", "grip_end_of_treatment"),
]


def when(name, *others, targets=()):
    return time_names([name, *others], targets)[name].when


@pytest.mark.parametrize("name", FOLLOW_UPS)
def test_a_follow_up_is_later_and_is_paired_with_its_baseline(name):
    assert when(name) is When.LATER
    for baseline in ("grip_pre", "Grip at baseline", "BL_grip", "grip_0", "grip_t0", "gripWeek0", "grip"):
        assert baseline_pairs(time_names([name, baseline]), [name], [baseline]) == {name: baseline}


@pytest.mark.parametrize("name", LOOKALIKES.split())
def test_a_name_that_only_looks_like_a_time_has_none(name):
    assert when(name, "grip_0", "grip_1", "grip_4", "grip_6", "grip_12", "grip_t0", "grip_t4") is When.UNDATED


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("walk_6m_pre", "walk_6m_post"),
        ("walk_6m", "walk_6m_12wk"),
        ("walk_pre", "walk_6m"),
        ("6mwt_bl", "6mwt_6m"),
        ("t4_pre", "t4_3mo"),
        ("cd4", "cd4_w48"),
        ("bp_24h_baseline", "bp_24h_week12"),
        ("bp_24h_0", "bp_24h_12"),
        ("baseline_bp_24h", "bp_24h_6m"),
        ("drinks_past_12m_baseline", "drinks_past_12m_1y"),
        ("base_excess_0", "base_excess_6h"),
        ("pre_bd_fev1_baseline", "pre_bd_fev1_6m"),
        ("post_bd_fev1_0", "post_bd_fev1_12"),
        ("weight_baseline", "weight_change_from_baseline"),
        ("hb_admission", "hb_discharge"),
        ("hb_day_-7", "hb_day_1"),
        ("cv_risk_0", "cv_risk_6m"),
        ("bdi0", "bdi1"),
        ("prebdi", "postbdi"),
        ("pain_t1", "pain_t2"),
        ("albumin_0", "albumin_0_5"),
        ("w0", "w12"),
    ],
)
def test_the_time_is_told_from_the_rest_of_the_name(earlier, later):
    timings = time_names([earlier, later])
    assert timings[earlier].when in (When.EARLIER, When.FIRST) and timings[later].when is When.LATER
    if "change" not in later:
        assert baseline_pairs(timings, [later], [earlier]) == {later: earlier}


@pytest.mark.parametrize(
    "names", [["walk_6m"], ["pain_24h"], ["weight_change"], ["mood", "mood_before"], ["a_4", "a_12"]]
)
def test_a_hint_of_follow_up_is_unclear(names):
    assert when(*names) is When.UNCLEAR


def test_bare_numbers_are_visits_only_with_evidence():
    assert when("pain_2", "pain_1", "pain_3") is When.UNDATED
    assert when("pain_2", "pain_1", "pain_3", targets=["pain_3"]) is When.LATER
    assert when("pain_1", "pain_2", "pain_3", targets=["pain_3"]) is When.UNCLEAR
    assert when("pain_6", "mood_0", "mood_6") is When.LATER


@pytest.mark.parametrize("names", [[f"probe_{n}" for n in range(40)], ["x_0", "x_1"], ["d1", "d2", "d3"]])
def test_numbered_things_are_not_visits(names):
    assert {each.when for each in time_names(names).values()} == {When.UNDATED}
