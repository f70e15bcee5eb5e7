"""Write simulated spectra in the folders and files of a Biotyper run."""

import json
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from maldiscope.simulation.instrument import CALIBRANTS_MZ, Week
from maldiscope.spectra import Spectrum
from maldiscope.spectra.acqu import SIMULATED_INSTRUMENT


def write_run(parent: Path, shots: Sequence[tuple[Spectrum, int]], week: Week) -> Path:
    """Write one run from its spectra and the number of each one's shot. Returns the run's folder."""
    name = shots[0][0].run
    folder, analytes, record = parent / name, {}, _calibration_record(week)
    for spectrum, shot in shots:
        uid = _uid(name, spectrum.spot)
        spot = folder / uid / f"0_{spectrum.spot}" / str(shot) / "1SLin"
        spot.mkdir(parents=True, exist_ok=True)
        (spot / "fid").write_bytes(spectrum.intensity.astype("<i4").tobytes())
        parameters = _acqu(spectrum, week, record, _uid(uid, str(shot))).encode("latin-1")
        for copy in ("acqu", "acqus"):
            (spot / copy).write_bytes(parameters)
        analytes[uid] = {"AnalyteUid": uid, "AnalyteId": spectrum.sample, "Spot": f"{spectrum.spot}:0"}
        (folder / uid / "info").write_text(json.dumps({"ProjectName": name, **analytes[uid]}), "utf-8")
    run = {"ProjectUid": _uid(name), "ProjectName": name, "Analytes": list(analytes.values())}
    (folder / "runInfo.json").write_text(json.dumps(run), "utf-8")
    return folder


def _uid(*names: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(names)))


def _calibration_record(week: Week) -> str:
    constants, fitted = week.calibration, CALIBRANTS_MZ * (1 + 1e-6 * week.calibrant_errors_ppm)
    flights = constants.ml2 + np.sqrt(1e12 / constants.ml1 * fitted) + constants.ml3 * fitted
    calibrants = "".join(
        f"<ac><rv>{flight:.6f}</rv><ma>{mass:.6f}</ma><cm>{reference}</cm></ac>"
        for flight, mass, reference in zip(flights, fitted, CALIBRANTS_MZ, strict=True)
    )
    return (
        f'<?xml version="1.0" encoding="ISO-8859-1"?><cs version="1.0"><cm>Quadratic</cm>'
        f"<cd>{week.calibrated_at.isoformat()}.000+00:00</cd><deca>{week.deviation_ppm}</deca>"
        f"<acs>{calibrants}</acs></cs>"
    )


def _acqu(spectrum: Spectrum, week: Week, record: str, uid: str) -> str:
    constants, facts = week.calibration, spectrum.acquisition
    numbers = {
        "ATTEN": facts.laser_attenuation,
        "BYTORDA": 0,
        "DELAY": int(constants.delay_ns),
        "DW": int(constants.dwell_ns),
        **dict.fromkeys(("HPClBHi", "HPClBLo", "HPClOrd"), 0),
        "HPClUse": "no",
        "ML1": constants.ml1,
        "ML2": constants.ml2,
        "ML3": constants.ml3,
        "NoSHOTS": facts.shots,
        "SPType": 0,
        "TD": constants.points,
        "UdetL": facts.detector_kv,
    }
    texts = {
        "AQ_DATE": f"{facts.acquired_at:%Y-%m-%dT%H:%M:%S}.000+01:00",
        "CalStar": record,
        "FCVer": facts.software,
        "ID_raw": uid,
        "INSTRUM": SIMULATED_INSTRUMENT,
        "InstrID": facts.instrument,
        "PATCHNO": spectrum.spot,
        "PATH": f"D:\\simulated\\{spectrum.sample}\\0_{spectrum.spot}\\1\\1SLin",
        "TgIDS": facts.target,
    }
    lines = [
        "##TITLE=  Simulated parameter file",
        "##.SPECTROMETER TYPE=  TOF",
        *(f"##${key}= {value} " for key, value in numbers.items()),
        *(f"##${key}= <{value}> " for key, value in texts.items()),
        "##END=",
    ]
    return "\r\n".join(lines) + "\r\n"
