"""Clocks for calls and for whole processes, and simulated folders to time them on."""

import os
import subprocess
import sys
import time

from common import WORK

from maldiscope.simulation import Hospital


def simulated(name, **settings):
    """A simulated hospital's folders, written once."""
    if not (WORK / name / "results.csv").exists():
        Hospital(**settings).write(WORK / name)
    return WORK / name


def timed(work, *arguments, **options):
    """The seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - started, result


def best(work, repeats=3):
    """The shortest of some runs, in seconds."""
    return min(timed(work)[0] for _ in range(repeats))


# A child starts with its parent's peak memory, so a small process stands between it and the benchmark.
_MEASURE = """import os, subprocess, sys, time
started, child = time.perf_counter(), subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024)
sys.exit(bool(status))"""


def command(*arguments):
    """Run the command line in a new process. Returns its seconds and its peak memory in MB."""
    line = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "maldiscope", *map(os.fspath, arguments)]
    ran = subprocess.run(line, capture_output=True, text=True)
    if ran.returncode:
        raise RuntimeError(ran.stderr)
    return tuple(map(float, ran.stdout.split()))
