"""From all the results that have arrived to one label for each isolate and drug."""

import json
import sqlite3
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import pandas as pd

from maldiscope.lab.matching import Matching
from maldiscope.lab.store import IN_LIST
from maldiscope.results.breakpoints import possible_categories
from maldiscope.results.names import fold
from maldiscope.results.values import Measurement, parse_value

CONTRADICTORY = "contradictory"
LEFT_OUT = {
    CONTRADICTORY: "contradict another result, with no order between them; give tested_at, or amend --result",
    "I": 'are "I"; say what that counts as with amend --i-means',
    "number": "are numbers that may be MICs or zones; say which with amend --numbers",
    "no breakpoint": "are MICs or zones without a breakpoint; give a table with amend --breakpoints",
    "censored": "are censored MICs or zones that span a breakpoint",
}
"""The labels other than R and S, and what to tell the user of results that have them."""

_QUERY = f"""SELECT entry_id, drug, value, ifnull(method, numbers), meaning_of_i, entries.species,
        CAST(substr(ifnull(day, tested_at), 1, 4) AS INTEGER), tested_at, results.import_id, day, imports.at
    FROM results JOIN imports ON imports.id = results.import_id JOIN entries ON entries.id = entry_id
    WHERE entry_id {IN_LIST}"""


class _Test(NamedTuple):
    label: str
    value: str
    i_counted_as: str | None
    tested_at: str | None
    import_id: int
    day: str | None
    imported_at: str

    def replaces(self, other: "_Test") -> bool:
        """The later test counts. Without two test times, the later import is a correction."""
        if self.tested_at and other.tested_at and self.tested_at != other.tested_at:
            return self.tested_at > other.tested_at
        if self.import_id != other.import_id:
            return self.import_id > other.import_id
        return bool(self.day and other.day and self.day > other.day and self.tested_at == other.tested_at)


def labels(db: sqlite3.Connection, matching: Matching, drug: str | None = None) -> pd.DataFrame:
    """A row for each isolate (`match`) and `drug`, with its `label`: R, S, or a key of `LEFT_OUT`."""
    settings = matching.settings
    merged = cache(settings.drug)
    is_wanted = cache(lambda name: drug is None or fold(merged(name)) == fold(drug))
    isolate_of = {
        entry: position for position, each in enumerate(matching.isolates) for entry in each.entries
    }

    @cache
    def interpret(
        name: str,
        value: str,
        method: str | None,
        i_means: str | None,
        species: tuple[str | None, ...],
        year: int | None,
    ) -> tuple[str, str | None]:
        found, categories = parse_value(value), {value}
        if isinstance(found, Measurement):
            if method not in ("mic", "disk"):
                return "number", None
            measured = Measurement(found.sign, found.value, "mic" if method == "mic" else "disk")
            # A breakpoint for the name as tested comes before one for the name that it was merged into.
            tried = (
                possible_categories(settings.breakpoints, each, drug_name, year, measured)
                for each in species
                for drug_name in (name, merged(name))
            )
            categories = next(filter(None, tried), set())
        counted = {i_means or "I" if category == "I" else category for category in categories}
        label = counted.pop() if len(counted) == 1 else "censored" if counted else "no breakpoint"
        return label, i_means if "I" in categories and label in ("R", "S") else None

    tests = defaultdict(list)
    cursor = db.cursor()
    cursor.row_factory = None
    for entry, name, value, method, i_means, species, year, *when in cursor.execute(
        _QUERY, (json.dumps(list(isolate_of)),)
    ):
        if not is_wanted(name):
            continue
        position = isolate_of[entry]
        label, used = interpret(
            name, value, method, i_means, (species, matching.isolates[position].species), year
        )
        tests[position, merged(name)].append(_Test(label, value, used, *when))
    rows = [(*key, *_settle(found)) for key, found in tests.items()]
    table = pd.DataFrame(rows, columns=["match", "drug", *_Test._fields])
    return table.drop(columns=["import_id", "day"]).astype({"match": int, "drug": "str", "label": "str"})


def _settle(tests: list[_Test]) -> _Test:
    """The test that counts. Of tests with no order between them, those that give a category must agree."""
    if len(tests) == 1:
        return tests[0]
    latest = [test for test in tests if not any(other.replaces(test) for other in tests)] or tests
    deciding = [test for test in latest if test.label in ("R", "S", "I")] or latest[:1]
    if len({test.label for test in deciding}) > 1:
        return deciding[0]._replace(
            label=CONTRADICTORY, value=" and ".join(sorted({test.value for test in deciding}))
        )
    return deciding[0]
