"""Text, mzML, mzXML and feature matrices."""

import base64
import gzip
import socket
import zlib

import numpy as np
import pandas as pd
import pytest
from builders import counts, good_spectra, text_lines, write
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from maldiscope.errors import InputError
from maldiscope.simulation import Hospital
from maldiscope.spectra import RECIPES, process, read
from maldiscope.spectra.recipes import CLIPPED, CORRECTED, run_steps
from maldiscope.spectra.text import parse_text


def only(path):
    (item,) = process(path, lambda spectrum: spectrum)
    return item


def commas(lines):
    return [line.replace(".", ",") for line in lines]


TEXTS = {
    "tabs and padding": lambda: ["# m/z \tintensity", *text_lines(0, " {:.4f}  \t{}.000 ")],
    "aligned columns": lambda: text_lines(0, "{:12.4f}{:10}"),
    "csv with header": lambda: ["mz,intensity", *text_lines(0, "{:.4f},{}\r")],
    "csv with spaces": lambda: text_lines(0, "{:.4f}, {}"),
    "decimal commas": lambda: ["Masse;Intensität", *commas(text_lines(0, "{:.4f};{}"))],
    "decimal commas and tabs": lambda: commas(text_lines(0, "{:.4f}\t{}.0")),
    "quoted decimal commas": lambda: [
        line.replace("|", ",") for line in commas(text_lines(0, '"{:.4f}"|"{}"'))
    ],
    "exponents": lambda: text_lines(0, "{:.8e} {:e}"),
    "title, blanks, footer": lambda: [
        "Export of 2024-03-05",
        "",
        *text_lines()[:9],
        "",
        "# gap",
        *text_lines()[9:],
        "End of file",
    ],
    "trailing separators": lambda: text_lines(0, "{:.4f};{};;"),
    "falling masses": lambda: text_lines()[::-1],
    "row numbers": lambda: [
        '"","mass","intensity"',
        *(f'"{i}",{line}' for i, line in enumerate(text_lines(0, "{:.4f},{}"), 1)),
    ],
    "named third column": lambda: ["noise,intensity,m/z", *text_lines(0, "7,{1},{0:.4f}")],
}


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_as_people_save_it(tmp_path, form, encoding):
    spectrum = only(write(tmp_path / "a.b 1.TXT", TEXTS[form](), encoding))
    assert spectrum.sample == "a.b 1"
    assert_allclose(spectrum.mz, good_spectra()[0].mz, rtol=0, atol=1e-4)
    assert_array_equal(spectrum.intensity, counts())


def test_gzip(tmp_path):
    (tmp_path / "s.csv.gz").write_bytes(gzip.compress("\n".join(text_lines()).encode()))
    assert only(tmp_path).sample == "s"
    assert_array_equal(only(tmp_path).intensity, counts())


def peak_list():
    mz = np.sort(np.random.default_rng(0).uniform(2000, 20000, 300))
    return [f"{each:.3f} 500" for each in mz]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (peak_list, "list of peaks"),
        (lambda: text_lines(0, "{:.4f} {} 3"), "3 columns"),
        (lambda: commas(text_lines(0, "{:.4f},{}")), "3 columns"),
        (lambda: text_lines(0, "{:,.3f}\t{}"), "thousands"),
        (lambda: [*text_lines()[:9000], "9000.1"], "line 9,001"),
        (lambda: [*text_lines()[:500], "#N/A 5", "2300.5 x", *text_lines()[500:]], "line 502"),
        (lambda: [*text_lines()[:500], *text_lines()[900:]], "lacks points"),
        (lambda: ["mz intensity", "1959.3 n/a", *text_lines()], "line 2"),
        (lambda: text_lines() * 2, "do not rise"),
        (lambda: text_lines(0, "{:.4f} 0"), "empty spot"),
        (list, "empty file"),
    ],
)
def test_ambiguous_or_broken_text_names_its_cause(tmp_path, lines, cause):
    assert cause in only(write(tmp_path / "s.txt", lines())).reason


def test_dropped_zeros_are_put_back(tmp_path):
    mz, sparse = good_spectra()[0].mz, np.maximum(counts() - 400, 0) // 20
    sparse[[0, -1]] = 1
    spectrum = only(write(tmp_path / "s.txt", [f"{m:.4f} {c}" for m, c in zip(mz, sparse, strict=True) if c]))
    assert abs(len(spectrum.mz) - len(mz)) <= 5
    assert_allclose(spectrum.mz[:8000], mz[:8000], atol=0.01)
    assert_array_equal(spectrum.intensity[:8000], sparse[:8000])


def test_processed_text_is_recognised_or_refused(tmp_path):
    raw = good_spectra()[0]
    mz, corrected = run_steps(raw, CORRECTED)
    inside, bins = (mz >= 2000) & (mz <= 20000), RECIPES["driams"](raw)
    np.savetxt(tmp_path / "pre.txt", np.c_[mz, corrected][inside])
    np.savetxt(
        tmp_path / "bins.txt", np.c_[np.arange(6000), bins], header="bin_index binned_intensity", comments=""
    )
    np.savetxt(tmp_path / "other.txt", np.column_stack(run_steps(raw, CLIPPED)))
    np.savetxt(tmp_path / "scaled.txt", np.c_[mz, raw.intensity / 7e4])
    for name in ("pre", "bins", "scaled"):
        assert_allclose(RECIPES["driams"](only(tmp_path / f"{name}.txt")), bins, atol=1e-4 * bins.max())
    assert "processed twice" in only(tmp_path / "other.txt").reason


PIECES = st.sampled_from(
    [
        b" ",
        b",",
        b";",
        b"\t",
        b"\n",
        b"\r",
        b'"',
        b"#",
        b"-",
        b"e",
        b".",
        b"nan",
        b"1e999",
        b"\xff",
        b"\0",
        b"7",
    ]
)


@given(st.lists(st.tuples(st.integers(0, 1500), PIECES), max_size=4), st.integers(0, 1500), st.booleans())
def test_any_text_gives_a_sound_spectrum_or_a_clear_error(insertions, cut, is_cut):
    content = "\n".join(f"{2000 + i / 2} {i % 7}" for i in range(150)).encode()
    for place, piece in insertions:
        content = content[:place] + piece + content[place:]
    try:
        spectrum = parse_text(content[:cut] if is_cut else content, "s", "s.txt", "")
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert (np.diff(spectrum.mz) > 0).all() and np.isfinite(spectrum.intensity).all()


def mzml(*spectra):
    def array(accession, name, values):
        packed = base64.b64encode(zlib.compress(np.asarray(values, "<f8").tobytes())).decode()
        terms = (("1000574", "zlib compression"), ("1000523", "64-bit float"), (accession, name))
        params = "".join(f'<cvParam cvRef="MS" accession="MS:{a}" name="{n}"/>' for a, n in terms)
        return f"<binaryDataArray>{params}<binary>{packed}</binary></binaryDataArray>"

    body = "".join(
        f'<spectrum index="{i}" id="{name}" defaultArrayLength="{len(s.mz)}">{terms}<binaryDataArrayList count="2">'
        f"{array('1000514', 'm/z array', s.mz)}{array('1000515', 'intensity array', s.intensity)}"
        "</binaryDataArrayList></spectrum>"
        for i, (name, s, terms) in enumerate(spectra)
    )
    head = '<mzML xmlns="http://psi.hupo.org/ms/mzml" version="1.1.0"><run id="r" startTimeStamp="2024-03-05T10:00:00">'
    return f"{head}<spectrumList>{body}</spectrumList></run></mzML>"


def test_mzml_with_several_spectra_odd_ids_and_no_network(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: asked.append(address) or [])
    centroid = '<cvParam cvRef="MS" accession="MS:1000127" name="centroid spectrum"/>'
    first, second, third = good_spectra()[:3]
    write(tmp_path / "p.MzMl", mzml(("0_A1 (x)", first, ""), ("b", second, centroid), ("000123", third, "")))
    batch = read(tmp_path)
    assert [(s.sample, s.alias) for s in batch] == [("p#0_A1 (x)", "0_A1 (x)"), ("p#000123", "000123")]
    assert_array_equal(batch[1].intensity, third.intensity)
    assert batch[0].acquisition.acquired_at.day == 5
    assert "list of peaks" in batch.rejected[0].reason
    assert not asked


def test_a_cut_mzml_is_rejected(tmp_path):
    assert "cut short" in only(write(tmp_path / "p.mzML", mzml(("a", good_spectra()[0], ""))[:9000])).reason


def test_mzxml_is_big_endian(tmp_path):
    s = good_spectra()[0]
    peaks = base64.b64encode(np.c_[s.mz, s.intensity].astype(">f8").tobytes()).decode()
    peaks = f'<peaks precision="64" byteOrder="network">{peaks}</peaks>'
    scan = f'<scan num="1" msLevel="1" peaksCount="{len(s.mz)}">{peaks}</scan>'
    spectrum = only(write(tmp_path / "s.mzxml", f"<mzXML><msRun>{scan}</msRun></mzXML>"))
    assert_array_equal(spectrum.mz, s.mz)
    assert_array_equal(spectrum.intensity, s.intensity)


@pytest.mark.parametrize(
    ("export", "original"), [("A1-0_A1", "autoflex/0_A1"), ("A1-0_A2", "autoflex/0_A2"), ("hpc", "hpc/fid")]
)
def test_real_mzxml_agrees_with_its_bruker_original(data, export, original):
    exported, bruker = read(data / "mzml" / f"{export}.mzXML")[0], read(data / "bruker-variety" / original)[0]
    held, counted = exported.intensity > 0, bruker.intensity > 0
    assert_array_equal(exported.intensity[held], bruker.intensity[counted])
    # Just outside the limits of an HPC, the exporter fades the correction out: 17 points, by 0.03 Da at most.
    assert_allclose(exported.mz[held], bruker.mz[counted], rtol=0, atol=0.03)
    assert np.isclose(exported.mz[held], bruker.mz[counted], rtol=1e-6).mean() > 0.999
    assert np.abs(np.diff(np.flatnonzero(held)) - np.diff(np.flatnonzero(counted))).sum() <= 1


def test_every_real_file_is_read_or_rejected_for_a_true_reason(data):
    batch = read(data)
    assert len(batch) == 154
    spectra = {r.sample: r.kind for r in batch.rejected if not r.path.endswith((".csv", ".md", ".npz"))}
    assert spectra == {"KPN329": "empty", "BTS": "calibrant"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return (
        Hospital(months=1, isolates_per_month=2, bad_spots=0).write(tmp_path_factory.mktemp("runs"))
        / "spectra"
    )


@pytest.mark.parametrize("suffix", ["npz", "csv", "parquet"])
def test_bin_writes_a_matrix_that_is_read_back_unprocessed(cli, runs, tmp_path, suffix):
    raw = read(runs)
    assert cli("bin", runs, "-o", tmp_path / f"x.{suffix}", "--recipe", "area", "--json").json[
        "spectra"
    ] == len(raw)
    back = read(tmp_path / f"x.{suffix}")
    assert [s.sample for s in back] == [s.sample for s in raw]
    assert back[0].acquisition.simulated
    assert_array_equal([RECIPES["area"](s) for s in back], [RECIPES["area"](s) for s in raw])
    assert "already processed" in cli("bin", tmp_path / f"x.{suffix}", "-o", tmp_path / "y.npz", status=2).err
    assert not (tmp_path / "y.npz").exists()


def test_bin_has_the_documented_arrays(cli, runs, tmp_path):
    cli("bin", runs, "-o", tmp_path / "x.npz")
    arrays = np.load(tmp_path / "x.npz")
    assert (arrays["X"].dtype, arrays["X"].shape[1], arrays["mz"][0]) == (np.float32, 6000, 2001.5)
    assert arrays["path"][0].endswith("fid") and arrays["sample"][0].startswith("SIM-A-")


def test_another_programs_matrix_keeps_its_ids_and_columns(tmp_path):
    frame = pd.DataFrame(np.eye(3, 10) / 2, columns=[f"P{2000 + 10 * i}" for i in range(10)])
    frame.assign(ID=["007", "NA", "x"]).to_csv(tmp_path / "m.csv", index=False, sep=";", decimal=",")
    batch = read(tmp_path / "m.csv")
    assert [s.sample for s in batch] == ["007", "NA", "x"]
    assert (batch[1].mz[1], batch[1].intensity[1]) == (2010, 0.5)


def test_convert_keeps_every_spectrum_and_its_facts(cli, runs, tmp_path):
    cli("convert", runs, runs, "-o", tmp_path)
    by_name = {(s.sample, s.spot): s for s in read(tmp_path)}
    for original in read(runs):
        back = by_name[original.sample, original.spot]
        assert back.acquisition == original.acquisition
        assert_array_equal(back.mz, original.mz)
        assert_array_equal(np.loadtxt(back.path)[:, 1], original.intensity)
