"""Small inputs for tests, made from simulated spectra."""

import time
from functools import cache
from pathlib import Path

import numpy as np

from maldiscope.simulation import Hospital

ACQU = {
    "TD": 0,
    "DELAY": 19400,
    "DW": 2,
    "ML1": 5.4e6,
    "ML2": 420,
    "ML3": -0.014,
    "BYTORDA": 0,
    "NoSHOTS": 240,
}


@cache
def good_spectra():
    return list(Hospital(seed=1, months=1, isolates_per_month=12, bad_spots=0, replicated=0).spectra())


def counts(number=0):
    return good_spectra()[number].intensity


def write_spot(folder, number=0, *, values=None, day="2024-03-05", name="acqu", **parameters):
    """A Bruker spot with the counts of simulated spectrum `number`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    values = counts(number) if values is None else np.asarray(values)
    parameters = ACQU | {"TD": len(values), "AQ_DATE": f"<{day}T10:00:00.000+01:00>"} | parameters
    lines = [f"##${key}= {value} " for key, value in parameters.items() if value is not None]
    (folder / name).write_bytes("\r\n".join(["##TITLE= test", *lines, "##END="]).encode("latin-1"))
    (folder / "fid").write_bytes(values.astype(">i4" if parameters["BYTORDA"] == 1 else "<i4").tobytes())
    return folder


def write_sample(run, sample, number, spot="A1", shot=1, **options):
    return write_spot(Path(run) / sample / f"0_{spot}" / str(shot) / "1SLin", number, **options)


def text_lines(number=0, line="{:.4f} {}"):
    spectrum = good_spectra()[number]
    return [line.format(mz, count) for mz, count in zip(spectrum.mz, spectrum.intensity, strict=True)]


def write(path, text, encoding="utf-8"):
    """A text file; the lines of `text` lose their indentation."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = text if isinstance(text, list) else [line.lstrip(" ") for line in text.strip("\n ").split("\n")]
    path.write_bytes(("\n".join(lines) + "\n").encode(encoding))
    return path


def wait_until(condition, seconds=90):
    """Wait for another process to bring something about."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
