"""MaldiAMRKit's default preprocessing and 3 Da bins, on every spectrum under a folder.

Run it with the Python of MaldiAMRKit's own environment. Prints the spectra and the seconds of the work.
"""

import sys
import time
from pathlib import Path

from maldiamrkit import MaldiSpectrum

folder = Path(sys.argv[1])
paths = [fid.parent for fid in folder.rglob("fid")] or list(folder.glob("*.txt"))
MaldiSpectrum(paths[0]).preprocess().bin(3)
started = time.perf_counter()
for path in paths:
    MaldiSpectrum(path).preprocess().bin(3)
print(len(paths), time.perf_counter() - started)
