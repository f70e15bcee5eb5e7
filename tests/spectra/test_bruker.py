import json
import re
import shutil
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from builders import counts, write_sample, write_spot
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from maldiscope.errors import InputError
from maldiscope.simulation import Hospital
from maldiscope.spectra import RECIPES, assess, process, read
from maldiscope.spectra.acqu import parse_acqu

CUBIC = "<V3.0CCalibrator V1.0CTOF2CalibrationConstants 10000.5 2 100 1e6 0.5 1e-002 4 2 >"


def only(path):
    (item,) = process(path, lambda spectrum: spectrum)
    return item


def test_quadratic_axis_by_hand(tmp_path):
    # x = 10 flies for 100 + 1000 * 10 + 2 * 100 ns.
    spot = write_spot(tmp_path / "s", values=[1, 2], DELAY=10300, ML1="1e6", ML2=100, ML3=2, ML1_raw=7)
    assert only(spot).mz[0] == pytest.approx(100)


def test_cubic_axis_uses_its_own_constants_and_offset(tmp_path):
    calibration = only(write_spot(tmp_path / "s", values=[1, 2], NTBCal=CUBIC)).calibration
    assert calibration.delay_ns == 10000.5
    assert calibration.mz_at(np.array([100 + 10_000 + 50 + 10])) == pytest.approx(100 - 4)


def test_hpc_subtracts_its_polynomial_between_its_limits_only(tmp_path):
    hpc = {"HPClUse": "yes", "HPClBLo": 3000, "HPClBHi": 4000, "HPClOrd": 1}
    plain = only(write_spot(tmp_path / "a")).mz
    corrected = only(
        write_spot(tmp_path / "b", **hpc, HPCStr="<Order 1 vCoeff V1.0VectorDouble 2 0.1 1e-005 c2 9>")
    ).mz
    assert_allclose(plain - corrected, ((plain >= 3000) & (plain <= 4000)) * (0.1 + 1e-5 * plain), atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [{"BYTORDA": 1}, {"name": "acqus"}, {"ML3": "-0,014"}, {"ML3": "-1.4e-002\x00"}, {"CMT1": "<a=<b>\n>"}],
)
def test_other_spellings_give_the_same_spectrum(tmp_path, options):
    clean, other = only(write_spot(tmp_path / "a")), only(write_spot(tmp_path / "b", **options))
    assert_array_equal(other.mz, clean.mz)
    assert_array_equal(other.intensity, clean.intensity)


def test_a_longer_fid_is_cut_and_negatives_become_zero(tmp_path):
    assert only(write_spot(tmp_path / "s", values=[5, -3, 7, 9], TD=3)).intensity.tolist() == [5, 0, 7]


def test_the_day_is_the_local_one(tmp_path):
    spot = write_spot(tmp_path / "s", AQ_DATE="<2024-01-01T00:30:00.000+11:00>", InstrID="<0269.00070>")
    facts = only(spot).acquisition
    assert (facts.acquired_at, facts.instrument) == (datetime(2024, 1, 1, 0, 30), "0269.00070")


@pytest.mark.parametrize(
    ("folder", "sample", "spot"),
    [
        ("run/000123/0_A7/1/1SLin", "000123", "A7"),
        ("run/a b.1/0_H12/3/1SLin", "a b.1", "H12"),
        ("old/0_L20_1SLin", "old", "L20"),
        ("bare", "bare", ""),
        ("s9/fid/0_A20/1/1SRef", "s9", "A20"),
    ],
)
def test_layouts_name_the_sample(tmp_path, folder, sample, spot):
    write_spot(tmp_path / folder)
    for path in (tmp_path, tmp_path / folder, tmp_path / folder / "fid"):
        assert (only(path).sample, only(path).spot) == (sample, spot)


def test_run_info_comes_before_info_and_both_are_kept(tmp_path):
    write_sample(tmp_path, "uid", 0)
    (tmp_path / "uid" / "info").write_text(json.dumps({"AnalyteId": "289"}))
    assert (only(tmp_path).sample, only(tmp_path).alias) == ("289", None)
    run = {"ProjectName": "r1", "Analytes": [{"AnalyteUid": "uid", "AnalyteId": "KPN289"}]}
    (tmp_path / "runInfo.json").write_text(json.dumps(run), "utf-8-sig")
    assert (only(tmp_path).sample, only(tmp_path).alias, only(tmp_path).run) == ("KPN289", "289", "r1")


def test_each_bad_spot_is_listed_and_the_rest_keep_their_own_values(tmp_path):
    write_sample(tmp_path, "good 1", 1)
    write_sample(tmp_path, "good 1", 2, spot="A2")
    write_sample(tmp_path, "good 10", 0, values=counts() * 0)
    write_sample(tmp_path, "good 10", 3, shot=2)
    write_sample(tmp_path, "BTS", 4)
    write_sample(tmp_path, "lift", 4, SPType=2)
    write_sample(tmp_path, "huge", 4, TD=10**9)
    write_sample(tmp_path, "no ml1", 4, ML1=None)
    (write_sample(tmp_path, "short", 4) / "fid").write_bytes(counts()[:8192].tobytes())
    (write_sample(tmp_path, "no fid", 4) / "fid").unlink()
    (write_sample(tmp_path, "no acqu", 4) / "acqu").unlink()
    (write_sample(tmp_path, "cut", 4) / "acqu").write_text("##$X= 1\n" * 200)
    batch = read(tmp_path)
    assert [(s.sample, s.spot) for s in batch] == [("good 1", "A1"), ("good 1", "A2"), ("good 10", "A1")]
    for number, spectrum in enumerate(batch, 1):
        assert_array_equal(spectrum.intensity, counts(number))
    causes = {"good 10": "empty", "BTS": "calibrant", "lift": "LIFT", "huge": "limit", "no ml1": "no ML1"}
    causes |= {"short": "8,192 of", "no fid": "missing", "no acqu": "no acqu", "cut": "cut short"}
    assert {r.sample: causes[r.sample] in r.reason for r in batch.rejected} == dict.fromkeys(causes, True)


def test_a_zip_reads_as_its_folder_and_features_do_not_depend_on_the_batch(tmp_path):
    run = Hospital(months=1, isolates_per_month=3, bad_spots=0).write(tmp_path / "h") / "spectra"
    archive = shutil.make_archive(tmp_path / "runs", "zip", run)
    rows = [
        list(process(p, lambda s: (s.sample, s.spot, s.run, RECIPES["driams"](s).tobytes()), jobs=j))
        for p, j in ((run, 1), (archive, 2))
    ]
    assert rows[0] == rows[1]
    assert RECIPES["driams"](read(read(run)[5].path)[0]).tobytes() == rows[0][5][3]


def test_a_zip_bomb_is_refused_unopened(tmp_path):
    with zipfile.ZipFile(tmp_path / "b.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("s.txt", bytes(1000))
        archive.infolist()[0].file_size = 1 << 31
    assert "past the limit" in only(tmp_path / "b.zip").reason


KEYS = [
    "TD",
    "DELAY",
    "DW",
    "ML1",
    "ML2",
    "ML3",
    "NTBCal",
    "HPClUse",
    "HPClBLo",
    "HPClOrd",
    "HPCStr",
    "AQ_DATE",
    "NoSHOTS",
]
VALUES = (
    st.text(st.characters(max_codepoint=255), max_size=12)
    | st.floats().map(str)
    | st.sampled_from(["yes", "0", "-1", CUBIC])
)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=4), st.binary(max_size=20))
def test_any_parameter_file_gives_a_rising_axis_or_a_clear_error(changes, noise):
    parameters = {
        "TD": 50,
        "DELAY": 19400,
        "DW": 2,
        "ML1": 5.4e6,
        "ML2": 420,
        "ML3": 0,
        "HPClBHi": 9e3,
    } | changes
    content = "".join(f"##${key}= {value}\n" for key, value in parameters.items()).encode("latin-1") + noise
    try:
        mz = parse_acqu(content).calibration.mz
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert np.isfinite(mz).all() and (np.diff(mz) > 0).all()


def test_real_axes_reproduce_the_calibrants_that_bruker_fitted(data):
    checked = set()
    for path in [*data.rglob("acqu"), *data.rglob("acqus")]:
        record = re.findall(rb"<rv>(.*?)</rv>.*?<ma>(.*?)</ma>", path.read_bytes())
        if record and b"NoSHOTS= 0 " not in path.read_bytes():
            flights, masses = np.array(record, float).T
            assert_allclose(
                parse_acqu(path.read_bytes()).calibration.mz_at(flights), masses, rtol=0, atol=0.01
            )
            checked |= set(path.parts)
    assert {"ctof2", "marisma", "four-species", "biotyper-run"} <= checked


def test_real_axes_match_readbrukerflexdata(data):
    for path, rows in pd.read_csv(data / "expected" / "mass-axes.csv").groupby("path"):
        spectrum = read(data / path)[0]
        assert_allclose(spectrum.mz[rows["index"]], rows["mz"], rtol=0, atol=0.3 if "ctof2" in path else 1e-6)
        assert_array_equal(spectrum.intensity[rows["index"]], rows["intensity"])


def test_real_biotyper_spectra_pass_quality_and_other_instruments_do_not(data):
    folders = ["four-species", "biotyper-run", "marisma", "driams/raw", "driams/preprocessed", "text-exports"]
    good = read(*(data / name for name in folders), data / "bruker-variety" / "renamed-export")
    assert [assess(s).failure for s in good] == [None] * 143
    assert "covers m/z 1,000 to 10,002" in assess(read(data / "bruker-variety" / "autoflex")[0]).failure


def test_quality_finds_each_simulated_fault_and_nothing_else():
    hospital = Hospital(months=1, isolates_per_month=15, bad_spots=0.3)
    failures = pd.Series([assess(s).failure or "" for s in hospital.spectra()])
    for fault, word in {"weak": "peaks", "empty": "too few peaks", "saturated": "saturated"}.items():
        assert failures[hospital.spots["fault"] == fault].str.contains(word).mean() == 1
    assert set(failures[hospital.spots["fault"] == ""]) == {""}


def test_quality_reads_the_calibration_record(tmp_path):
    record = "<<cs><cd>2023-11-26T10:00:00.000+00:00</cd><deca>812.5</deca></cs>>"
    quality = assess(only(write_spot(tmp_path / "s", CalStar=record)))
    assert (quality.caution, quality.failure) == (
        "calibration is 100 days old",
        "calibration off by 812 ppm, over 500",
    )
