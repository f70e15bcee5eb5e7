"""Arrays as compact blobs, without loss: differences, bytes sorted by significance, then Zstandard."""

import numpy as np
import zstandard

_TYPES: dict[bytes, np.dtype] = {b"i": np.dtype("<i4"), b"f": np.dtype("<f4"), b"d": np.dtype("<f8")}


def pack(values: np.ndarray) -> bytes:
    """A blob of int32, float32 or float64 values. Any other type is widened to float64."""
    code = next((code for code, dtype in _TYPES.items() if values.dtype == dtype), b"d")
    size = _TYPES[code].itemsize
    bits = values.astype(_TYPES[code], copy=False).view(f"<i{size}")
    steps = bits.copy()
    steps[1:] -= bits[:-1]
    folded = (steps << 1) ^ (steps >> (8 * size - 1))  # small steps of either sign get high bytes of zero
    return code + zstandard.compress(folded.view(np.uint8).reshape(-1, size).T.tobytes(), 1)


def unpack(blob: bytes) -> np.ndarray:
    """The inverse of `pack`."""
    dtype = _TYPES[blob[:1]]
    size = dtype.itemsize
    planes = np.frombuffer(zstandard.decompress(blob[1:]), np.uint8).reshape(size, -1)
    folded = np.stack(list(planes), axis=1).view(f"<u{size}").ravel()
    return np.cumsum((folded >> 1) ^ -(folded & 1), dtype=folded.dtype).view(dtype)
