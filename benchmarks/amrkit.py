"""MaldiAMRKit's default preprocessing and 3 Da bins, on every spectrum under a folder.

Run it with the Python of MaldiAMRKit's own environment. Prints the spectra and the seconds of the work.
"""

import sys
import time
from pathlib import Path

from maldiamrkit import MaldiSpectrum
from maldiamrkit.io import read_spectrum


def to_bins(path):
    return MaldiSpectrum(read_spectrum(path, bruker_source="fid")).preprocess().bin(3)


folder = Path(sys.argv[1])
paths = [fid.parent for fid in folder.rglob("fid")] or list(folder.glob("*.txt"))
to_bins(paths[0])
started = time.perf_counter()
for path in paths:
    to_bins(path)
print(len(paths), time.perf_counter() - started)
