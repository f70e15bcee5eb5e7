"""The numerical steps of the recipes, compiled. Intensities are float32 and masses float64.

Inner loops index plain slices from zero, or with unsigned integers: otherwise numba must allow for a
negative index, and the loop no longer vectorises.
"""

import numpy as np

from maldiscope.compute import kernel

_TILE = 3072  # points; two buffers of this size and their margins stay in the first-level cache
_LINE = 16  # points in a cache line


@kernel
def square_root(y: np.ndarray) -> np.ndarray:
    """Square roots as float32. Negatives become 0."""
    out = np.empty(len(y), np.float32)
    for i in range(len(y)):
        out[i] = np.sqrt(max(np.float32(y[i]), np.float32(0)))
    return out


@kernel
def savitzky_golay(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Smooth with a square matrix whose row r gives the fitted value at point r of a window.

    The middle row serves the interior and the others the two ends. Negatives become 0.
    """
    n, width = len(y), len(weights)
    half = width // 2
    out = np.zeros(n, np.float32)
    for start in range(half, n - half, _TILE):
        tile = out[start : min(start + _TILE, n - half)]
        for k in range(0, half, 2):  # two pairs of points at a time; an odd last pair has no partner
            far_left, far_right, far = y[start - half + k :], y[start + half - k :], weights[half, k]
            left, right, near = far_left[1:], y[start + half - k - 1 :], weights[half, k + 1] * (k + 1 < half)
            for i in range(len(tile)):
                tile[i] += far * (far_left[i] + far_right[i]) + np.float32(near) * (left[i] + right[i])
        middle, weight = y[start:], weights[half, half]
        for i in range(len(tile)):
            tile[i] = max(tile[i] + weight * middle[i], np.float32(0))
    for r in range(half):
        first = last = 0.0
        for k in range(width):
            first += weights[r, k] * y[k]
            last += weights[r, k] * y[n - 1 - k]
        out[r], out[n - 1 - r] = max(first, 0.0), max(last, 0.0)
    return out


@kernel
def snip_baseline(y: np.ndarray, half_window: int) -> np.ndarray:
    """The SNIP baseline with windows from `half_window` down to 1.

    A pass replaces each point by the smaller of itself and the mean of the points one window to either
    side. Every pass runs on one tile before the next tile starts. Each trails the pass before it by more
    than its window, so it reads finished points only and overwrites none that are still needed.
    """
    n = len(y)
    # Both buffers start on a cache line, half a page apart: loads then never wait on unrelated stores.
    stride = (n + 1023) // 1024 * 1024 + 512
    memory = np.empty(2 * stride + _LINE, np.float32)
    first = _LINE - np.int64(memory.ctypes.data // 4 % _LINE)
    for i in range(n):
        memory[np.uint64(first + i)] = y[i]
    for front in range(0, n + half_window * (half_window + _LINE), _TILE):
        start = front
        for window in range(half_window, 0, -1):
            start -= (window // _LINE + 1) * _LINE
            begin, end = max(start, 0), min(start + _TILE, n)
            if begin >= end:
                continue
            turn = (half_window - window) % 2
            source, target = memory[first + turn * stride :], memory[first + (1 - turn) * stride :]
            low = min(max(begin, window), end)
            high = max(min(end, n - window), low)
            for i in range(begin, low):
                target[i] = source[i]
            for i in range(high, end):
                target[i] = source[i]
            reach = np.uint64(window)
            for j in range(np.uint64(low), np.uint64(high)):
                target[j] = min(source[j], np.float32(0.5) * (source[j - reach] + source[j + reach]))
    first += half_window % 2 * stride
    return memory[first : first + n]


@kernel
def subtract_snip(y: np.ndarray, half_window: int) -> np.ndarray:
    """The curve less its SNIP baseline."""
    rest = snip_baseline(y, half_window)
    for i in range(len(y)):
        rest[i] = y[i] - rest[i]
    return rest


@kernel
def rolling_median(y: np.ndarray, half_window: int) -> np.ndarray:
    """The median of the 2 * half_window + 1 points around each point; the ends keep the nearest one."""
    n, width = len(y), 2 * half_window + 1
    window = np.sort(y[:width])
    out = np.empty_like(y)
    out[: half_window + 1] = window[half_window]
    for i in range(width, n):
        new, place = y[i], np.searchsorted(window, y[i - width])
        while place > 0 and window[place - 1] > new:
            window[place] = window[place - 1]
            place -= 1
        while place < width - 1 and window[place + 1] < new:
            window[place] = window[place + 1]
            place += 1
        window[place] = new
        out[i - half_window] = window[half_window]
    out[n - half_window :] = window[half_window]
    return out


@kernel
def trapezoid_area(mz: np.ndarray, y: np.ndarray) -> float:
    """The area under the curve through the points."""
    next_mz, next_y, total = mz[1:], y[1:], 0.0
    for i in range(len(next_y)):
        total += (next_mz[i] - mz[i]) * (next_y[i] + y[i])
    return total / 2


@kernel
def normalise_area(mz: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The curve with an area of 1; empty if it has no area."""
    area = trapezoid_area(mz, y)
    return y * np.float32(1 / area) if area > 0 else y[:0]


@kernel
def correct(
    mz: np.ndarray, y: np.ndarray, weights: np.ndarray, half_windows: np.ndarray, normalise: bool
) -> np.ndarray:
    """The steps that most recipes begin with, in one call: threads then seldom wait for the GIL."""
    curve = savitzky_golay(square_root(y), weights)
    for half_window in half_windows:
        curve = subtract_snip(curve, half_window)
    return normalise_area(mz, curve) if normalise else curve


@kernel
def sum_bins(mz: np.ndarray, y: np.ndarray, start: float, width: float, count: int) -> np.ndarray:
    """Sum the points into bins of equal width. Bins include their lower edge, and the last its upper."""
    out = np.zeros(count, np.float32)
    low, high = np.searchsorted(mz, start), np.searchsorted(mz, start + width * count, side="right")
    inside, values = mz[low:high], y[low:high]
    bins = np.empty(len(inside), np.uint32)
    for i in range(len(inside)):
        # The nudge keeps a point that is exactly on an edge in the upper bin, however the division rounds.
        bins[i] = np.int32(min((inside[i] - start) / width + 1e-10, count - 1.0))
    for i in range(len(inside)):
        out[bins[i]] += values[i]
    return out


@kernel
def integrate_cells(mz: np.ndarray, y: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The area under the straight lines through the points, between each pair of neighbouring edges."""
    out = np.empty(len(edges) - 1, np.float32)
    i, whole, before = 0, 0.0, 0.0
    for e in range(len(edges)):
        edge = min(max(edges[e], mz[0]), mz[-1])
        while mz[i + 1] < edge:
            whole += (mz[i + 1] - mz[i]) * (np.float64(y[i]) + y[i + 1]) / 2
            i += 1
        into = edge - mz[i]
        part = into * (y[i] + (np.float64(y[i + 1]) - y[i]) * into / (mz[i + 1] - mz[i]) / 2)
        if e:
            out[e - 1] = whole + (part - before)
        whole, before = 0.0, part
    return out


@kernel
def find_peaks(y: np.ndarray, half_window: int, min_ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """The points of a baseline-free curve that top their window and stand out of the noise, and by how much.

    The noise is the median of each block of 1,024 points. Where the counts die out that median is 0,
    so it is held above a third of the median in the low masses.
    """
    size = 1024
    noise = np.array([np.median(y[start : start + size : 16]) for start in range(0, len(y), size)])
    noise = np.maximum(noise, max(np.median(noise[: len(noise) // 3 + 1]) / 3, 1e-4 * y.max(), 1e-30))
    places, ratios, count = np.empty(len(y), np.int64), np.empty(len(y), np.float32), 0
    for block in range(len(noise)):
        least = min_ratio * noise[block]
        for i in range(max(block * size, 1), min((block + 1) * size, len(y) - 1)):
            rises = y[i] > least and y[i] > y[i - 1] and y[i] >= y[i + 1]
            if rises and y[i] >= y[max(i - half_window, 0) : i + half_window + 1].max():
                places[count], ratios[count] = i, y[i] / noise[block]
                count += 1
    return places[:count].copy(), ratios[:count].copy()


@kernel
def sum_and_ties(y: np.ndarray) -> tuple[float, int]:
    """The sum of the values, and how many of them equal the largest."""
    top, total, ties = y[0], 0.0, 0
    for i in range(len(y)):
        top, total = max(top, y[i]), total + y[i]
    for i in range(len(y)):
        ties += y[i] == top
    return total, ties
