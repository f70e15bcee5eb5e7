import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from maldiscope.learning.alignment import Aligner
from maldiscope.resistance.calls import CallRecord, ProbabilityScale, Promise, Thresholds
from maldiscope.simulation import CalibrationShift, Hospital


def thresholds(resistant, susceptible, groups=None, **promise):
    scores, y = np.r_[resistant, susceptible], np.arange(len(resistant) + len(susceptible)) < len(resistant)
    return Thresholds.fit(scores, y, np.arange(len(y)) if groups is None else groups, Promise(**promise))


def test_45_patients_bound_an_error_at_their_extreme_and_44_cannot():
    assert thresholds(np.arange(45.0), np.arange(44.0)) == Thresholds(s_below=0, r_above=None)
    assert Promise().patients_needed(0.05) == 45


def test_repeated_isolates_of_a_patient_count_once():
    assert thresholds(np.arange(90.0), np.arange(90.0), np.arange(180) // 3) == Thresholds()


def test_crossed_thresholds_become_one():
    found = thresholds(np.arange(100.0, 145), np.arange(45.0))
    assert found == Thresholds(72, 72)
    assert found.call(np.array([71.0, 73.0])).tolist() == ["S", "R"]


@pytest.mark.parametrize(("limit", "confidence"), [(0.05, 0.9), (0.1, 0.8)])
def test_the_limits_hold_at_the_promised_confidence_and_are_not_wasteful(limit, confidence):
    rng = np.random.default_rng(0)
    promise = {"false_s": limit, "false_r": limit, "confidence": confidence}
    found = [thresholds(rng.normal(1.19, 1, 300), rng.normal(0, 1, 1000), **promise) for _ in range(1500)]
    errors = np.array([(norm.cdf(each.s_below, 1.19), norm.sf(each.r_above)) for each in found])
    broken = (errors > limit).mean(axis=0)
    assert ((1 - confidence) / 2 < broken).all() and (broken < 1.1 * (1 - confidence)).all()


def test_predictive_values_follow_the_prevalence():
    record = CallRecord(resistant=(3000, 500, 6500), susceptible=(500, 3000, 6500), prevalence=0.11)
    assert record.predictive_value("R") == pytest.approx(0.11 * 0.3 / (0.11 * 0.3 + 0.89 * 0.05), abs=1e-3)
    assert record.predictive_value("S") == pytest.approx(0.89 * 0.3 / (0.89 * 0.3 + 0.11 * 0.05), abs=1e-3)
    assert (record.false_s.value, record.called.value, record.wrong_among_calls.value) == (0.05, 0.35, 1 / 7)


def test_calibration_recovers_the_true_odds():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=20_000)
    scale = ProbabilityScale.fit(scores, rng.logistic(size=20_000) < 2 * scores - 1, np.ones(20_000))
    assert_allclose([scale.slope, scale.intercept], [2, -1], atol=0.08)


@pytest.mark.parametrize("recipe", ["area", "driams"])
def test_alignment_measures_a_shift_and_takes_it_out(recipe):
    settings = {"months": 1, "species": ("E. coli",), "sites": ("A",)}
    before, after = (
        Hospital(**settings, events=e).cohort(recipe=recipe) for e in ((), (CalibrationShift("2020"),))
    )
    aligner = Aligner.fit(before.X, before.recipe.grid)
    assert_allclose((aligner.errors(after.X) - aligner.errors(before.X))[:, 0], 900, atol=50)
    apart = np.linalg.norm(aligner.transform(after.X) - aligner.transform(before.X))
    assert apart < 0.5 * np.linalg.norm(after.X - before.X)
