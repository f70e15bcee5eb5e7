"""Arrays as compact blobs, without loss: differences, bytes sorted by significance, then Zstandard."""

import numpy as np
import zstandard

from maldiscope.compute import kernel

_TYPES: dict[bytes, np.dtype] = {b"i": np.dtype("<i4"), b"f": np.dtype("<f4"), b"d": np.dtype("<f8")}


def pack(values: np.ndarray) -> bytes:
    """A blob of int32, float32 or float64 values. Any other type is widened to float64."""
    code = next((code for code, dtype in _TYPES.items() if values.dtype == dtype), b"d")
    bits = values.astype(_TYPES[code], copy=False).view(f"<i{_TYPES[code].itemsize}")
    return code + zstandard.compress(_to_planes(bits).data, 1)


def unpack(blob: bytes) -> np.ndarray:
    """The inverse of `pack`."""
    dtype = _TYPES[blob[:1]]
    planes = np.frombuffer(zstandard.decompress(blob[1:]), np.uint8).reshape(dtype.itemsize, -1)
    return _from_planes(planes, np.zeros(planes.shape[1], f"<u{dtype.itemsize}")).view(dtype)


@kernel
def _to_planes(bits: np.ndarray) -> np.ndarray:
    """A row for each byte of the steps between values. Small steps of either sign get high bytes of zero."""
    steps, size = bits.copy(), bits.itemsize
    later = steps[1:]
    for i in range(len(later)):
        later[i] -= bits[i]
    for i in range(len(steps)):
        steps[i] = (steps[i] << 1) ^ (steps[i] >> (8 * size - 1))
    planes = np.empty((size, len(steps)), np.uint8)
    for byte in range(size):
        for i in range(len(steps)):
            planes[byte, i] = steps[i] >> (8 * byte)
    return planes


@kernel
def _from_planes(planes: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Fill `bits`, which is unsigned and zero."""
    one, total = np.uint64(1), np.uint64(0)
    for byte in range(len(planes)):
        for i in range(len(bits)):
            bits[i] |= np.uint64(planes[byte, i]) << np.uint64(8 * byte)
    for i in range(len(bits)):
        total += (np.uint64(bits[i]) >> one) ^ (np.uint64(0) - (np.uint64(bits[i]) & one))
        bits[i] = total
    return bits
