"""The report of `qc`: each run as a plate, and any of its spectra raw and processed."""

from collections.abc import Mapping
from itertools import islice

import numpy as np
import pandas as pd
from plotly import graph_objects as go

from maldiscope.errors import RecipeError
from maldiscope.reports.figures import COLOURS, MUTED, new_figure
from maldiscope.reports.page import Block, Chart, Heading, Page, Table, Text, Tiles, Viewer
from maldiscope.reports.plate import WELL, plate_figure
from maldiscope.spectra import Spectrum, find_peaks

MOST_PLATES = 24
MOST_ROWS = 1_000
_DRAWN_POINTS = 2_500
_VERDICTS = {
    "pass": COLOURS[2],
    "fail": COLOURS[1],
    "broken": COLOURS[3],
    "empty": MUTED,
    "calibrant": COLOURS[5],
}


def quality_page(table: pd.DataFrame, spectra: Mapping[int, Spectrum]) -> Page:
    """A page from the table of `qc`, and the spectra to draw by row."""
    counts = table["verdict"].value_counts()
    tiles = [
        ("Spots", f"{len(table):,}", f"in {table['run'].nunique():,} runs"),
        ("Pass", f"{counts.get('pass', 0):,}", "can be trained on and called"),
    ]
    tiles += [("Fail", f"{counts.get('fail', 0):,}", "stored, but never trained on or called")]
    tiles += [
        ("No spectrum", f"{(~table['verdict'].isin(['pass', 'fail'])).sum():,}", "empty, broken or calibrant")
    ]
    blocks: list[Block] = [Tiles(tiles)]
    if spectra:
        names = {
            row: " ".join(filter(None, (s.run, s.spot, s.sample, f"({table['verdict'][row]})")))
            for row, s in spectra.items()
        }
        caption = (
            "Choose a spectrum here, or click its well. Above: raw. "
            "Below: smoothed and without its baseline, with its peaks."
        )
        blocks += [
            Heading("Spectra"),
            Viewer({row: (names[row], spectrum_figure(s)) for row, s in spectra.items()}, caption),
        ]
    wells = table[table["spot"].fillna("").str.fullmatch(WELL)]
    plates = [
        Chart(_quality_plate(spots), f"Run {run}", wide=False)
        for run, spots in islice(wells.groupby("run", sort=False), MOST_PLATES)
    ]
    if plates:
        blocks += [
            Heading("Plates"),
            Text("Each well shows its number of peaks. A well that was shot again shows its latest shot."),
            *plates,
        ]
    if (
        len(spectra) < counts.get("pass", 0) + counts.get("fail", 0)
        or wells["run"].nunique() > MOST_PLATES
        or len(table) > MOST_ROWS
    ):
        more = (
            f"This page draws {len(spectra):,} spectra and "
            f"{len(plates)} plates, and lists up to {MOST_ROWS:,} spots."
        )
        blocks.append(Text(f"{more} Narrow the input to see others; -o writes every row.", alert=True))
    columns = {
        "run": "Run",
        "spot": "Spot",
        "sample": "Sample",
        "verdict": "Verdict",
        "reason": "Reason",
        "peaks": "Peaks",
    }
    columns |= {
        "signal_to_noise": "Signal to noise",
        "total_intensity": "Total intensity",
        "mz_from": "From m/z",
        "mz_to": "To m/z",
    }
    columns |= {
        "saturated_points": "Saturated points",
        "calibration_age_days": "Calibration age, days",
        "calibration_ppm": "Calibration, ppm",
    }
    listed = table.sort_values("verdict", key=lambda verdict: verdict == "pass", kind="stable").head(
        MOST_ROWS
    )
    blocks += [
        Heading("Measures"),
        Table(
            listed[list(columns)].astype({"peaks": float, "saturated_points": float}).rename(columns=columns),
            "Problems first.",
            decimals=0,
        ),
    ]
    simulated = ["Simulated spectra."] if table["simulated"].eq(True).any() else []
    return Page(
        "Quality of the spectra",
        "A spectrum fails for too few or too weak peaks, a short mass range, saturation or a bad calibration.",
        blocks,
        simulated,
    )


def _quality_plate(spots: pd.DataFrame) -> go.Figure:
    spots = spots.sort_values("acquired_at", kind="stable", na_position="first").drop_duplicates(
        "spot", keep="last"
    )
    hover = spots["sample"] + ": " + spots["reason"].astype("str").fillna(spots["verdict"])
    wells = {
        "spot": spots["spot"],
        "kind": spots["verdict"],
        "text": spots["peaks"].astype("str").fillna("×"),
    }
    return plate_figure(pd.DataFrame(wells | {"hover": hover, "target": spots.index}), _VERDICTS)


def spectrum_figure(spectrum: Spectrum) -> go.Figure:
    """The spectrum as it was read, above the processed one with its peaks."""
    figure = new_figure(
        "m/z",
        "Processed",
        440,
        yaxis_domain=[0, 0.47],
        yaxis2={"domain": [0.53, 1], "title": "As read"},
        showlegend=False,
        xaxis_tickformat=",d",
    )
    figure.add_scatter(
        **_thinned(spectrum.mz, spectrum.intensity),
        yaxis="y2",
        line={"color": COLOURS[6], "width": 1},
        name="as read",
    )
    try:
        peaks = find_peaks(spectrum)
    except RecipeError:  # features have no curve to find peaks in
        return figure
    figure.add_scatter(
        **_thinned(peaks.mz, peaks.curve), line={"color": COLOURS[0], "width": 1}, name="processed"
    )
    tops = {"x": peaks.mz[peaks.index].astype(np.float32), "y": peaks.curve[peaks.index]}
    return figure.add_scatter(**tops, mode="markers", marker={"color": COLOURS[1], "size": 5}, name="peak")


def _thinned(mz: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    """The highest point of each short stretch, so that no peak is lost."""
    step = len(y) // _DRAWN_POINTS + 1
    starts = np.arange(0, len(y) - step + 1, step)
    kept = starts + y[: len(starts) * step].reshape(-1, step).argmax(axis=1)
    return {"x": mz[kept].astype(np.float32), "y": y[kept].astype(np.float32)}
