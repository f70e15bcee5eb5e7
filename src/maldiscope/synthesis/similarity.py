"""The peak information kernel, PIKE, as Eq. 10 of the generation paper has it.

    PIKE(a, b) = sum over i and j of a_i b_j exp(-(p_i - p_j)^2 / 8t) / (2 sqrt(2 pi t))

The paper's released code has 4t in the exponent: `t=4` gives its normalised values.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft

from maldiscope.compute import kernel, worker_count
from maldiscope.errors import InputError

_ROWS_AT_ONCE = 256
_MAX_T = 1e8


def pike(a: Any, b: Any = None, t: float = 8.0, *, normalise: bool = True) -> Any:
    """PIKE between binned spectra, with distances in bins. scikit-learn takes it as a kernel.

    Two spectra give a number, and two matrices a value for each pair of rows. `b` is `a` if left out.
    With `normalise`, a spectrum's similarity to itself is 1.
    """
    a, b = np.asarray(a), None if b is None else np.asarray(b)
    if b is not None and a.shape[-1:] != b.shape[-1:]:
        raise InputError(f"PIKE needs spectra on the same bins, and got the shapes {a.shape} and {b.shape}.")
    if b is not None and a.dtype != b.dtype:
        a, b = (each.astype(np.result_type(each, float)) for each in (a, b))
    first = embed(a, t, normalise=normalise)
    return first @ (first if b is None else embed(b, t, normalise=normalise)).T


def embed(X: np.ndarray, t: float = 8.0, *, normalise: bool = True, jobs: int | None = 1) -> np.ndarray:
    """Vectors whose dot product is PIKE, in float32 for float32 spectra and float64 otherwise.

    On even bins the double sum is a convolution, and so a weighted dot product of Fourier coefficients.
    Those whose weight is under the rounding error are dropped: two thirds of them at t = 8.
    """
    if X.ndim not in (1, 2) or not X.shape[-1] or X.dtype.kind not in "biuf":
        raise InputError("PIKE needs a spectrum, or a matrix with a row each. For peak lists use pike_peaks.")
    rows, dtype = np.atleast_2d(X), np.float32 if X.dtype == np.float32 else np.float64
    length = fft.next_fast_len(
        rows.shape[1] + 2 * math.ceil(_reach(t)), real=True
    )  # so that nothing wraps round
    distance = np.minimum(np.arange(length), length - np.arange(length))
    weights = fft.rfft(np.exp(-(distance**2) / (8 * t)) * _factor(t)).real / length
    weights = weights[: np.flatnonzero(weights > 4 * np.finfo(dtype).eps * weights[0])[-1] + 1].clip(0)
    weights[1 : (length + 1) // 2] *= 2  # each stands for its mirror image too
    roots = np.sqrt(weights).repeat(2).astype(dtype)
    out = np.empty((len(rows), len(roots)), dtype)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE].astype(dtype, copy=False)
        _require_finite(block)
        block = fft.rfft(block, length, workers=worker_count(jobs)).view(dtype)[:, : len(roots)] * roots
        if normalise:
            block /= _norms(np.einsum("ij,ij->i", block, block), start)[:, None]
        out[start : start + len(block)] = block
    return out if X.ndim == 2 else out[0]


def pike_peaks(
    a: Sequence[Any], b: Sequence[Any] | None = None, t: float = 8.0, *, normalise: bool = True
) -> Any:
    """PIKE between each peak list in `a` and each in `b`. A peak list has a row (position, height) a peak.

    `t` is in the positions' unit, squared: for m/z, 72 equals 8 on bins of 3 Da.
    """
    first = _flattened(a)
    second = first if b is None else _flattened(b)
    sums = _sums(*first, *second, float(t), _reach(t), False)
    if not normalise:
        return sums * _factor(t)
    left, right = (
        _norms(_sums(*each, *each, float(t), _reach(t), True)[:, 0], 0) for each in (first, second)
    )
    return sums / np.outer(left, right)


def _factor(t: float) -> float:
    return 1 / (2 * math.sqrt(2 * math.pi * t))


def _reach(t: float) -> float:
    """The distance beyond which the kernel is under 1e-16."""
    if not 0 < t <= _MAX_T:
        raise InputError(f"PIKE's bandwidth t is {t}. Give a value above 0 and up to 1e8; the paper's is 8.")
    return math.sqrt(8 * t * 37)


def _require_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError("PIKE was given missing or infinite values. Leave those spectra out.")


def _norms(squares: np.ndarray, first_row: int) -> np.ndarray:
    if not squares.all():
        row = first_row + int(np.argmin(squares)) + 1
        raise InputError(f"Spectrum {row:,} is empty, so it is similar to nothing. Leave it out.")
    return np.sqrt(squares)


def _flattened(lists: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """All peaks in one array, each list in order of position, and where each list starts."""
    arrays = [np.asarray(peaks, float) if len(peaks) else np.empty((0, 2)) for peaks in lists]
    if not arrays or any(peaks.shape[1:] != (2,) for peaks in arrays):
        raise InputError(
            "pike_peaks needs a sequence of peak lists, each with a row (position, height) a peak."
        )
    peaks = np.concatenate([each[np.argsort(each[:, 0])] for each in arrays])
    _require_finite(peaks)
    return peaks, np.cumsum([0, *map(len, arrays)])


@kernel
def _sums(
    a: np.ndarray,
    a_starts: np.ndarray,
    b: np.ndarray,
    b_starts: np.ndarray,
    t: float,
    reach: float,
    paired: bool,
) -> np.ndarray:
    """The double sum for every pair of lists; with `paired`, only for lists of the same number."""
    out = np.zeros((len(a_starts) - 1, 1 if paired else len(b_starts) - 1))
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            other = row if paired else column
            low, end = b_starts[other], b_starts[other + 1]
            for i in range(a_starts[row], a_starts[row + 1]):
                while low < end and b[low, 0] < a[i, 0] - reach:
                    low += 1
                j = low
                while j < end and b[j, 0] <= a[i, 0] + reach:
                    out[row, column] += a[i, 1] * b[j, 1] * math.exp(-((a[i, 0] - b[j, 0]) ** 2) / (8 * t))
                    j += 1
    return out
