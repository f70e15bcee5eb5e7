"""Start `watch` 50 times while runs arrive, and kill it at random moments. Usage: killing.py LAB RUNS FOLDER

A process that has loaded everything forks each watch, so that the kills land in the work, not in the imports.
"""

import os
import random
import signal
import sys
import time
from pathlib import Path

from builders import wait_until

import maldiscope

lab, source, folder = map(Path, sys.argv[1:])
runs, rng = sorted(source.iterdir()), random.Random(0)
maldiscope.watch(maldiscope.backup(lab, folder.parent / "warm"), runs[0], once=True, settle_s=0, jobs=1)
for kill in range(50):
    for run in runs[kill::50]:
        run.rename(folder / run.name)
    written = len(list(lab.glob("calls/*.csv")))
    if not (child := os.fork()):
        try:
            maldiscope.watch(lab, folder, interval_s=0.001, settle_s=0, jobs=1)
        finally:
            os._exit(1)
    if kill % 5 == 4:  # however slow the machine is, some watches get as far as reporting
        wait_until(lambda: len(list(lab.glob("calls/*.csv"))) > written)  # noqa: B023
    else:
        time.sleep(rng.uniform(0, 0.25))
    os.kill(child, signal.SIGKILL)
    assert os.WIFSIGNALED(os.waitpid(child, 0)[1]), "watch ended by itself"
