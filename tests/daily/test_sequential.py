"""The sequential tests, and how their signals become alarms, on numbers whose answer is known."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from maldiscope.drift.monitoring.alarms import Signal, gather
from maldiscope.drift.monitoring.instruments import instrument_signals
from maldiscope.drift.monitoring.peaks import peak_signals
from maldiscope.drift.monitoring.sequential import WeeklyLevel, likelihood_ratios, spells, threshold

DAYS = pd.Series(pd.bdate_range("2022-01-03", periods=520).repeat(4))
PAST = DAYS < "2023-01-02"


def test_a_spell_starts_at_the_limit_and_ends_at_zero():
    assert list(spells(np.array([-5, 1, 1, 1, -2, -2, 2, 2]), 3)) == [(3, 5), (7, None)]


def test_one_week_cannot_raise_an_alarm_however_odd():
    evidence = np.full(30, 5.0)
    assert list(spells(evidence, 10, np.zeros(30, int))) == []
    assert list(spells(evidence, 10, np.arange(30) // 10)) == [(20, None)]


def test_looking_after_every_result_keeps_the_promised_rate_and_finds_a_change():
    rng, limit = np.random.default_rng(0), threshold(500, 0.05)

    def alarmed(rate):
        years = rng.random((1_000, 500)) < rate
        return np.mean([any(spells(likelihood_ratios(year, 0.1, 0.2), limit)) for year in years])

    assert alarmed(0.1) <= 0.05 and alarmed(0.2) > 0.95


def wobbling(rng):
    return pd.Series(rng.normal(0, 120, 104).repeat(20) + rng.normal(0, 200, len(DAYS)))


def test_a_weekly_wobble_is_no_change_and_a_lasting_shift_is_one():
    rng, false, delays = np.random.default_rng(0), 0, []
    for values in (wobbling(rng) for _ in range(100)):
        level = WeeklyLevel(values[PAST], DAYS[PAST], 60)
        false += any(level.changes(values[~PAST], DAYS[~PAST], 450, 0.002))
        shifted = values + 900 * (DAYS >= "2023-07-03")
        ((day, size),) = level.changes(shifted[~PAST], DAYS[~PAST], 450, 0.002)
        delays.append((day - pd.Timestamp("2023-07-03")).days)
        assert size == pytest.approx(900, abs=550)
    assert false <= 1 and 0 <= min(delays) <= max(delays) <= 21


@pytest.mark.parametrize(
    ("column", "value", "cause", "words"),
    [
        ("software", "2.0", "instrument", "software is now 2.0"),
        ("detector_kv", 2.9, "instrument", "2.90 kV"),
        ("failure", "too few peaks", "instrument", "fail the quality checks"),
        ("log_intensity", -0.9, "instrument", "0.41 times"),
        ("calibration_age_days", 200.0, "calibration", "overdue"),
        ("calibration_ppm", 300.0, "calibration", "deviate 300 ppm"),
    ],
)
def test_each_fact_of_an_instrument_is_watched(column, value, cause, words):
    numbers = ("shift_ppm", "log_intensity", "log_signal_to_noise", "calibration_ppm", "calibration_age_days")
    spots = pd.DataFrame(
        {"date": DAYS, "baseline": PAST, "software": "1.0", "detector_kv": 2.7, "failure": None}
    )
    spots = spots.assign(**dict.fromkeys(numbers, 0.0))
    assert list(instrument_signals("one", spots)) == []
    spots.loc[DAYS >= "2023-07-03", column] = value
    (signal,) = instrument_signals("one", spots)
    assert (signal.cause, words in signal.finding) == (cause, True)
    assert date(2023, 7, 3) <= signal.date <= date(2023, 7, 24)


@pytest.mark.parametrize(
    ("carried", "added", "words", "gradual"),
    [
        (0.25, 30, "appeared", False),
        (0.4, 10, "appeared", False),
        (0.3, -20, "gone", True),
        (1, 6, "appeared", True),
    ],
)
def test_a_peak_that_comes_spreads_or_goes_is_named(carried, added, words, gradual):
    rng, mz = np.random.default_rng(0), np.geomspace(2_000, 20_000, 200)
    before, after = rng.normal(20, 1, (2, 600, 200))
    before[:30, 77] += 15  # a rare lineage has had a peak there all along
    days = pd.DataFrame({"counted": DAYS[:600], "sample": "a lab number"})
    assert list(peak_signals("E. coli", mz, before, after, days, 1_000)) == []
    after[:, 77] += added * (rng.random(600) < carried)
    (signal,) = peak_signals("E. coli", mz, before, after, days, 1_000)
    assert (signal.mz, words in signal.finding, signal.gradual) == ((round(mz[77], 1),), True, gradual)


def on(day, cause, species=None, **more):
    return Signal(date(2024, 1, 1) + timedelta(day), cause, cause, species, **more)


def test_one_event_is_one_alarm_with_the_cause_that_explains_it():
    peak = {"firm": True, "carriers": frozenset(range(9))}
    signals = [
        on(0, "performance", "E. coli"),
        on(3, "performance", "E. coli"),
        on(9, "population", "E. coli", mz=(4730.0,), **peak),
        on(30, "population", "E. coli", mz=(2365.0,), **peak),
        on(200, "prevalence", "E. coli", firm=True),
    ]
    (alarm,) = gather(signals)
    assert (alarm.date, alarm.cause, alarm.mz) == (date(2024, 1, 1), "population", [4730.0, 2365.0])
    others = [
        on(40, "population", "E. coli", mz=(6000.0,), firm=True, carriers=frozenset(range(20, 29))),
        on(5, "calibration", firm=True),
        on(7, "prevalence", "S. aureus", firm=True),
    ]
    assert len(gather(signals + others)) == 4
