"""What an exported curve is: a raw profile, one without its zeros, a peak list, or processed data."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from maldiscope.errors import InputError
from maldiscope.spectra.kernels import trapezoid_area
from maldiscope.spectra.recipes import CORRECTED
from maldiscope.spectra.spectrum import MAX_INTENSITY, MAX_POINTS, Spectrum, Unusable, check_axis
from maldiscope.spectra.steps import Densify, Step

MIN_POINTS = 100
PEAK_LIST = "is a list of peaks, not a profile. Export the whole spectrum, without peak picking."

_EXPORTED_SPOT = re.compile(r"(.+)_\d+_([A-Z]{1,2}\d{1,3})_\d+_1S(?:Lin|Ref)")
_DRIAMS_INSTRUMENT = re.compile(r"(.+)_(MALDI\d)")


def names_from_stem(stem: str) -> tuple[dict[str, Any], str | None]:
    """The fields of a spectrum that its file's name gives, and the instrument if the name has one."""
    if found := _EXPORTED_SPOT.fullmatch(stem):
        return {"sample": found[1], "spot": found[2], "alias": stem}, None
    if found := _DRIAMS_INSTRUMENT.fullmatch(stem):
        return {"sample": stem, "alias": found[1]}, found[2]
    return {"sample": stem}, None


def from_export(mz: ArrayLike, intensity: ArrayLike, **fields: Any) -> Spectrum:
    """A spectrum from the two arrays of an export, as the instrument recorded it where that can be told."""
    mz, y = np.asarray(mz, np.float64), np.asarray(intensity, np.float64)
    if len(mz) != len(y):
        raise InputError(f"has {len(mz):,} m/z values and {len(y):,} intensities. Export it again.")
    if not len(y):
        raise Unusable("is an empty spectrum: it has no points. Measure it again.", "empty")
    if len(mz) < MIN_POINTS:
        raise InputError(f"has only {len(mz)} points: it is cut short, or {PEAK_LIST}")
    if len(mz) > MAX_POINTS:
        raise InputError(f"has {len(mz):,} points; the limit is {MAX_POINTS:,}.")
    if mz[0] > mz[-1]:
        mz, y = mz[::-1].copy(), y[::-1].copy()
    check_axis(mz)
    if mz[0] < 0 or mz[-1] > 1e7 or not np.abs(y).max() < MAX_INTENSITY:
        raise InputError("holds values that are missing, or that no m/z or intensity can have.")
    notes = []
    gaps = np.diff(mz)
    ratios = gaps[1:] / gaps[:-1]
    if ratios.max() > 1.7 or ratios.min() < 1 / 1.7:
        mz, y = _restore_zeros(mz, y)
        notes.append("the export left out its zeros, which were put back")
    if Densify().applies_to(mz):
        notes.append("the m/z axis is coarser than 3 Da, so recipes interpolate it")
    steps: tuple[Step, ...] = ()
    if y.max() < 2**31 and np.array_equal(y, np.rint(y)):
        y = np.maximum(y, 0).astype(np.int32)
    elif steps := _processing(mz, y):
        notes.append("recognised as DRIAMS preprocessed, and not processed again")
    else:
        y = np.maximum(y, 0)
    return Spectrum(mz, y, steps=steps, notes=tuple(notes), **fields)


def _restore_zeros(mz: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill the gaps of an axis that is even in flight time (the root of m/z), or even in m/z."""
    for power in (0.5, 1.0):
        axis = mz**power
        gaps, place = np.diff(axis), (axis[:-1] - axis[0]) / (axis[-1] - axis[0])
        single = gaps < 1.5 * np.quantile(gaps, 0.05)
        if single.mean() < 0.25:
            continue
        # Calibration bends the spacing by a few percent along the axis.
        spacing = np.polynomial.Polynomial.fit(place[single], gaps[single], 1)(place)
        steps = gaps / np.maximum(spacing, gaps[single].mean() / 2)
        if np.mean(np.abs(steps - np.rint(steps))[steps < 6] < 0.25) > 0.97 and steps.sum() < MAX_POINTS:
            break
    else:
        raise InputError(f"has unevenly spaced m/z values, so it seems that it {PEAK_LIST}")
    steps = np.maximum(np.rint(steps), 1).astype(np.int64)
    beside_gaps = np.minimum(y[:-1], y[1:])[steps > 1]
    if len(beside_gaps) and np.median(beside_gaps) > max(10 * y[y > 0].min(initial=np.inf), 0.01 * y.max()):
        raise InputError(
            f"lacks points after m/z {mz[np.argmax(steps > 1)]:,.1f}, amid signal. Export it again."
        )
    index = np.concatenate([[0], np.cumsum(steps)])
    full_mz = np.interp(np.arange(index[-1] + 1), index, axis) ** (1 / power)
    full_y = np.zeros(len(full_mz))
    full_mz[index], full_y[index] = mz, y
    return full_mz, full_y


def _processing(mz: np.ndarray, y: np.ndarray) -> tuple[Step, ...]:
    """The steps behind intensities that are not counts. Raw ones, however scaled, have a noisy baseline."""
    start = y[: len(y) // 3]
    if np.mean(start <= 0) < 0.002:
        return ()
    area = trapezoid_area(mz, y)
    if mz[0] >= 2_000 and mz[-1] <= 20_000 and 0.8 < area < 1.001 and y.min() >= 0 and y.sum() > 1.01:
        return CORRECTED
    smoothed = np.abs(np.diff(start, 2)).mean() < 0.9 * np.abs(np.diff(start)).mean()
    if smoothed or area < 1.001:
        raise InputError(
            "has had its baseline removed by an unknown recipe, and would be processed twice. "
            "Give the raw spectrum, or the features as a matrix with ids."
        )
    return ()
