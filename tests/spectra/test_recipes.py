"""Each compiled step against a plain version of it, and the recipes against MALDIquant."""

import numpy as np
import pandas as pd
import pytest
from builders import good_spectra
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import median_filter
from scipy.signal import savgol_filter
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_score

from maldiscope.errors import RecipeError
from maldiscope.simulation import Hospital
from maldiscope.spectra import RECIPES, Recipe, Spectrum, kernels, read, steps
from maldiscope.spectra.recipes import CORRECTED, run_steps


def plain_snip(y, half_window):
    y = y.copy()
    for w in range(half_window, 0, -1):
        if 2 * w < len(y):
            y[w:-w] = np.minimum(y[w:-w], (y[: -2 * w] + y[2 * w :]) / 2)
    return y


def plain_clipped(spectrum):
    y = np.maximum(savgol_filter(np.sqrt(spectrum.intensity), 21, 3, mode="interp"), 0)
    return y - plain_snip(y, 20)


def plain_corrected(spectrum):
    y = plain_clipped(spectrum)
    y = y - plain_snip(y, 100)
    return y / np.trapezoid(y, spectrum.mz)


def plain_bins(mz, y):
    return np.histogram(mz, np.arange(2000, 20001, 3), weights=y)[0]


def plain_cells(mz, y):
    edges = np.geomspace(2000, 20000, 6001)
    fine = np.union1d(mz, edges)
    return np.diff(np.interp(edges, fine, cumulative_trapezoid(np.interp(fine, mz, y), fine, initial=0)))


def plain_generation(spectrum):
    y = plain_clipped(spectrum)
    bins = plain_bins(spectrum.mz, np.where(y < y.std(), 0, y))
    return bins / bins.max()


PLAIN = {
    "driams": lambda s: plain_bins(s.mz, plain_corrected(s)),
    "area": lambda s: plain_cells(s.mz, plain_corrected(s)),
    "generation": plain_generation,
}


@pytest.mark.parametrize("name", PLAIN)
def test_recipe_equals_its_plain_version(name):
    spectrum = good_spectra()[0]
    expected, found = PLAIN[name](spectrum), RECIPES[name](spectrum)
    assert found.dtype == np.float32
    assert_allclose(found, expected, atol=2e-5 * expected.max())


def test_the_steps_one_by_one_equal_the_joined_kernel():
    spectrum = good_spectra()[0]
    mz, y = spectrum.mz, spectrum.intensity.astype(np.float32)
    for step in RECIPES["driams"].steps:
        mz, y = step(mz, y)
    assert_allclose(RECIPES["driams"](spectrum), y, atol=1e-6 * y.max())


@pytest.mark.parametrize("half_window", [2, 3, 10])
def test_smoothing_equals_scipys(half_window):
    y = np.random.default_rng(0).random(7000, np.float32) + 1
    assert_allclose(steps.Smooth(half_window)(y, y)[1], savgol_filter(y, 2 * half_window + 1, 3), rtol=1e-4)


def test_screening_subtracts_a_rolling_median():
    s = good_spectra()[0]
    baseline = np.pad(median_filter(s.intensity, 201)[100:-100], 100, "edge")
    expected = plain_cells(s.mz, s.intensity - baseline)
    assert_allclose(RECIPES["screening"](s), expected, atol=1e-5 * expected.max())


def test_snip_clips_a_spike_and_keeps_the_slope():
    slope = np.arange(9, dtype=np.float32)
    assert_allclose(kernels.snip_baseline(slope + np.float32(50) * (slope == 4), 1), slope)


@given(st.integers(1, 7000), st.integers(1, 130), st.integers(0, 99))
def test_tiled_snip_equals_whole_passes(length, half_window, seed):
    y = np.random.default_rng(seed).random(length, np.float32)
    assert_array_equal(kernels.snip_baseline(y, half_window), plain_snip(y, half_window))


def test_a_point_on_an_edge_falls_in_the_upper_bin_and_the_last_edge_counts():
    mz = np.arange(1999.0, 20002.0)
    assert_array_equal(steps.SumBins()(mz, np.ones(len(mz), np.float32))[1], [3] * 5999 + [4])


def test_steps_combine_into_a_users_own_recipe_that_survives_json():
    recipe = Recipe("mine", (steps.SquareRoot(), steps.SumBins(0.5, 4.5, 2)))
    assert_array_equal(recipe(Spectrum([1, 2, 3, 4], [1, 4, 9, 16])), [3, 7])
    assert Recipe.from_json(recipe.to_json()) == recipe


def test_preprocessed_spectra_are_continued_and_never_processed_twice():
    raw = good_spectra()[0]
    corrected = Spectrum(*run_steps(raw, CORRECTED), steps=CORRECTED)
    assert_array_equal(RECIPES["area"](corrected), RECIPES["area"](raw))
    with pytest.raises(RecipeError, match="already processed"):
        RECIPES["generation"](corrected)


def test_an_axis_coarser_than_the_bins_leaves_none_empty():
    raw = good_spectra()[0]
    coarse = RECIPES["driams"](Spectrum(raw.mz[::8], raw.intensity[::8]))
    assert (coarse[:3000] == 0).mean() < 0.1
    assert np.corrcoef(coarse, RECIPES["driams"](raw))[0, 1] > 0.9


def test_driams_matches_maldiquant(data):
    expected = pd.read_csv(data / "expected" / "driams-bins.csv")
    for path, column in expected.items():
        assert np.abs(RECIPES["driams"](read(data / path)[0]) - column).max() < 1e-5 * column.max()


@pytest.mark.parametrize(("recipe", "low", "high"), [("area", 0.35, 0.62), ("driams", 0.8, 1)])
def test_only_summed_bins_tell_one_calibration_from_another(recipe, low, high):
    hospital = Hospital(seed=2, months=2, species=("E. coli",), sites=("A",))
    instrument, rows = hospital.instruments["A"], []
    # Two weeks' constants, with the same error of the masses: only the sampling grid differs.
    first, second = (instrument.week(pd.Timestamp(day)) for day in ("2022-01-03", "2022-01-10"))
    second = type(first)(second.calibration, *list(vars(first).values())[1:])
    rng = np.random.default_rng(0)
    for strain in hospital.isolates["strain"]:
        for week in (first, second):
            values = instrument.measure(week, strain.mz, strain.height, rng)
            rows.append(RECIPES[recipe](Spectrum(week.calibration.mz, values)))
    index = np.arange(len(rows))
    forest = RandomForestClassifier(100, random_state=0)
    score = cross_val_score(
        forest, rows, index % 2, groups=index // 2, cv=GroupKFold(4), scoring="roc_auc"
    ).mean()
    assert low < score <= high
