import numpy as np
import pytest
from drift.collections_over_time import USUAL_PEAKS, cohort, isolates

from maldiscope import Cohort
from maldiscope.drift.screening.procedure import Settings, screen_logits
from maldiscope.drift.screening.profiles import Profiles
from maldiscope.drift.screening.regions import changed_regions
from maldiscope.drift.screening.timeline import Timeline

PEAK_MZ = list(USUAL_PEAKS)[10]


def without(peaks, mz):
    return {other: height for other, height in peaks.items() if other != mz}


def examined(spectra):
    """A screen by the spectra alone: the scores are noise."""
    timeline = Timeline.of(spectra.facts.assign(**{"class": np.where(spectra.y, "R", "S")}), ("R", "S"))
    profiles, rng = Profiles.of(spectra.X, spectra.recipe), np.random.default_rng(0)
    found = screen_logits("", timeline, rng.normal(size=len(spectra)), Settings(), profiles)
    return found, changed_regions("S", timeline.units("S"), found.mergings["S"], profiles, rng)


def after_2022(change):
    late = lambda row: row["class"] == "S" and row["date"].year == 2023  # noqa: E731
    found, regions = examined(cohort(isolates(), lambda row, peaks: change(peaks) if late(row) else peaks))
    assert found.periods == {"R": [["2021", "2022", "2023"]], "S": [["2021", "2022"], ["2023"]]}
    return found, regions


@pytest.mark.parametrize(
    ("change", "word", "mz"),
    [
        (lambda peaks: peaks | {4_700.0: 1.0}, "appeared", 4_700),
        (lambda peaks: peaks | {4_700.0: 30.0}, "appeared", 4_700),  # and no other peak seems to shrink
        (lambda peaks: without(peaks, PEAK_MZ), "disappeared", PEAK_MZ),
        (lambda peaks: peaks | {PEAK_MZ: 4.0}, "grew", PEAK_MZ),
        (lambda peaks: peaks | {PEAK_MZ: 1.0}, "shrank", PEAK_MZ),
    ],
)
def test_one_changed_peak_gives_one_row_about_a_peak_wide(change, word, mz):
    (region,) = after_2022(change)[1].query("q < 0.01").itertuples()
    assert (region.change, region.since) == (word, "2023")
    assert region.mz == pytest.approx(mz, abs=2.5)
    assert region.mz_from < mz < region.mz_to < region.mz_from + 25


@pytest.mark.parametrize("by_da", [-30, 5, 14, 44])
def test_a_peak_that_moved_is_told_from_one_that_came_or_went(by_da):
    regions = after_2022(lambda peaks: without(peaks, PEAK_MZ) | {PEAK_MZ + by_da: peaks[PEAK_MZ]})[1]
    assert set(regions["change"]) == {"moved"}
    assert np.allclose(regions[["moved_from", "moved_to"]], [PEAK_MZ, PEAK_MZ + by_da], atol=2.5)


def test_a_peak_that_went_and_one_that_came_far_away_are_no_move():
    regions = after_2022(lambda peaks: without(peaks, PEAK_MZ) | {PEAK_MZ + 380: peaks[PEAK_MZ]})[1]
    assert regions["change"].tolist() == ["disappeared", "appeared"]


def test_a_shift_of_all_masses_is_put_down_to_the_calibration():
    found, regions = after_2022(lambda peaks: {mz * 1.0009: height for mz, height in peaks.items()})
    assert found.breaks[0].shift_change_ppm == pytest.approx(900, abs=100)
    assert "check the calibration" in found.summary[1]
    assert regions.empty


def test_an_ordinary_difference_of_calibration_is_no_break():
    def drift(row, peaks):
        return {mz * (1 + 2e-4 * (row["date"].year == 2023)): height for mz, height in peaks.items()}

    found, regions = examined(cohort(isolates(), drift))
    assert not found.breaks and regions.empty


def test_each_column_of_a_peak_table_is_a_region():
    table, rng = isolates(), np.random.default_rng(0)
    X = rng.random((len(table), 30)) < 0.3
    X[:, 4] = (table["class"] == "S") & (table["date"].dt.year == 2023)
    _, regions = examined(Cohort.from_arrays(X, table["class"], date=table["date"]))
    assert regions[["mz_from", "mz_to", "change"]].to_numpy().tolist() == [[4, 4, "appeared"]]
