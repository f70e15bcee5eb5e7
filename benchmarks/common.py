"""What the benchmarks share: a folder for their inputs and finished parts, and Markdown tables."""

import argparse
import json
import os
import tempfile
from functools import wraps
from pathlib import Path

import pandas as pd

from maldiscope.files import plain, write_text

WORK = Path(os.environ.get("MALDISCOPE_BENCHMARKS", Path(tempfile.gettempdir()) / "maldiscope-benchmarks"))
REAL = Path(__file__).resolve().parents[2] / "shared" / "data"
PAIRS = [
    ("Staphylococcus aureus", "oxacillin"),
    ("Escherichia coli", "ciprofloxacin"),
    ("Klebsiella pneumoniae", "ceftriaxone"),
]


def kept(function):
    """Keep each result as JSON, so that a long benchmark resumes. Delete the folder after a change."""

    @wraps(function)
    def run(*arguments):
        path = WORK / "results" / f"{'-'.join(map(str, (function.__name__, *arguments)))}.json"
        if not path.exists():
            write_text(path, json.dumps(plain(function(*arguments))))
        return json.loads(path.read_text())

    return run


def show(title, table, decimals=3):
    """Print a table as Markdown."""
    table = pd.DataFrame(table).round(decimals)
    lines = [list(table.columns), ["---"] * table.shape[1], *table.astype(str).fillna("").to_numpy().tolist()]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n")


def seeds(options, first, count):
    """`count` seeds from `first` on, or as many as --seeds asks for."""
    return range(first, first + (options.seeds or count))


def main(description, *parts):
    """Run the named parts, or all of them. Each gets the parsed options. Returns what they return."""
    parts = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(parts)}")
    parser.add_argument("--seeds", type=int, help="how many seeds, where a part has a choice")
    parser.add_argument("--amrkit", metavar="PYTHON", help="the Python of an environment with MaldiAMRKit")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part '{min(unknown)}'")
    return [parts[name](options) for name in options.parts or parts]
