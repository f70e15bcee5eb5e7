"""The state of a lab: the funnel from files to usable isolates, what is unmatched, and what can be trained."""

import sqlite3
from dataclasses import dataclass
from typing import Any

import pandas as pd

from maldiscope.cohort import MIN_PATIENTS, Where, patient_groups, select
from maldiscope.files import plain
from maldiscope.lab.labels import CONTRADICTORY, LEFT_OUT, labels
from maldiscope.lab.matching import Matching, match
from maldiscope.lab.settings import Settings
from maldiscope.results.names import known_drug, known_species

_IMPORTS = """SELECT id AS number, at, kind, source, site, meaning_of_i, numbers, finished,
    ifnull(s.n, 0) AS spectra, ifnull(r.n, 0) AS results FROM imports
    LEFT JOIN (SELECT import_id, count(*) AS n FROM spectra GROUP BY 1) AS s ON s.import_id = id
    LEFT JOIN (SELECT import_id, count(*) AS n FROM results GROUP BY 1) AS r ON r.import_id = id ORDER BY id"""


@dataclass(frozen=True)
class Pair:
    """A species and a drug, counted over the usable isolates that are R or S."""

    species: str
    drug: str
    isolates: int
    resistant: int
    resistant_patients: int
    susceptible_patients: int
    eligible: bool


@dataclass(frozen=True)
class Status:
    """A lab's state. `matched` counts spectra with a result, whatever their quality.

    `totals` has the whole length of each list that a brief status cuts short.
    """

    spectra: int
    matched: int
    isolates: int
    simulated: bool
    funnel: list[dict[str, Any]]
    pairs: list[Pair]
    unmatched_spectra: list[dict[str, Any]]
    unmatched_results: list[str]
    ambiguous: list[dict[str, Any]]
    contradictory: list[dict[str, Any]]
    left_out_results: dict[str, int]
    failed_quality: list[dict[str, Any]]
    rejected: list[dict[str, Any]]
    imports: list[dict[str, Any]]
    notes: list[str]
    totals: dict[str, int]

    def __repr__(self) -> str:
        eligible = "; ".join(f"{pair.species}, {pair.drug}" for pair in self.pairs if pair.eligible)
        return "\n".join([self.matching, f"Can be trained: {eligible or 'nothing yet'}.", *self.notes])

    @property
    def matching(self) -> str:
        """How the matching stands, in words."""
        kinds = {
            "unmatched_spectra": "unmatched spectra",
            "ambiguous": "ambiguous spectra",
            "contradictory": "contradictory results",
        }
        open_ = ", ".join(
            f"{words}: {self.totals[name]:,}" for name, words in kinds.items() if self.totals[name]
        )
        told = f"Of the lab's {self.spectra:,} {'simulated ' * self.simulated}spectra, {self.matched:,} have a result."
        return told + (f" See status for {open_}." if open_ else "")

    def to_json(self) -> dict[str, Any]:
        """The status as `--json` and the API give it."""
        return vars(self) | {"pairs": list(map(vars, self.pairs))}


def find_pairs(db: sqlite3.Connection, where: Where = None) -> list[Pair]:
    """Every species and drug with results among the selected spectra, the largest first."""
    matching = match(db, Settings.load(db))
    return _pairs(matching.spectra[select(matching.spectra, where)], labels(db, matching))


def find_status(db: sqlite3.Connection) -> Status:
    """The state of the lab behind the connection."""
    matching = match(db, Settings.load(db))
    spectra, isolates, tested = matching.spectra, matching.isolates, labels(db, matching)
    rejected = [dict(row) for row in db.execute("SELECT path, sample, spot, kind, reason FROM rejections")]
    has_result = spectra["match"].isin(tested["match"])
    lost = spectra["match"].lt(0) & spectra["problem"].isna()
    unmatched = spectra.loc[lost, ["sample", "spot", "site", "path"]].assign(
        near_miss=pd.Series(matching.near_misses(), dtype="str")
    )
    with_spectra = set(spectra["match"])
    torn = tested[tested["label"] == CONTRADICTORY]
    left_out = {
        label: int(count) for label, count in tested["label"].value_counts().items() if label in LEFT_OUT
    }
    imports = [dict(row) for row in db.execute(_IMPORTS)]
    notes = [f"{count:,} results {LEFT_OUT[label]}." for label, count in left_out.items()]
    notes += [
        f"Import {each['number']} has not finished. Run that ingest again."
        for each in imports
        if not each["finished"]
    ]
    funnel = _funnel(matching, tested, len(rejected))
    lists: dict[str, Any] = {
        "unmatched_spectra": unmatched.sort_values("near_miss", kind="stable").to_dict("records"),
        "unmatched_results": [
            str(each) for position, each in enumerate(isolates) if position not in with_spectra
        ],
        "ambiguous": _listed(spectra, "problem"),
        "contradictory": [
            {"isolate": str(isolates[row.match]), "drug": row.drug, "values": row.value}
            for row in torn.itertuples()
        ],
        "failed_quality": _listed(spectra, "failure"),
        "rejected": rejected,
    }
    return Status(
        spectra=len(spectra),
        matched=int(has_result.sum()),
        isolates=funnel[-1]["count"],
        simulated=bool(spectra["simulated"].any()),
        funnel=funnel,
        pairs=_pairs(spectra, tested),
        left_out_results=left_out,
        imports=imports,
        notes=notes + _unlisted_names(matching, tested),
        totals={name: len(rows) for name, rows in lists.items()},
        **plain(lists),
    )


def _listed(spectra: pd.DataFrame, reason: str) -> list[dict[str, Any]]:
    rows = spectra.loc[spectra[reason].notna(), ["sample", "spot", "path", reason]]
    return rows.rename(columns={reason: "reason"}).to_dict("records")


def _funnel(matching: Matching, tested: pd.DataFrame, rejected: int) -> list[dict[str, Any]]:
    spectra, state = matching.spectra, matching.spectra["state"]
    steps = {
        "not excluded": state != "excluded",
        "good quality": state != "failed quality",
        "matched to one isolate": spectra["match"] >= 0,
        "pure culture of a named species": (state != "mixed culture") & spectra["species"].notna(),
        "latest measurement": state != "measured again",
        "with an R or S result": spectra["match"].isin(tested.loc[tested["label"].isin(("R", "S")), "match"]),
    }
    counts, left = {"files and spots seen": len(spectra) + rejected, "read as spectra": len(spectra)}, True
    for name, passes in steps.items():
        left = passes & left
        counts[name] = int(left.sum())
    counts["usable isolates"] = spectra.loc[left, "match"].nunique()
    return [{"step": name, "count": count} for name, count in counts.items()]


def _pairs(spectra: pd.DataFrame, tested: pd.DataFrame) -> list[Pair]:
    usable = spectra[(spectra["state"] == "usable") & (spectra["match"] >= 0)].drop_duplicates("match")
    usable = usable[["match", "species"]].assign(group=patient_groups(usable))
    found = []
    for (species, drug), rows in usable.merge(tested[tested["label"].isin(("R", "S"))]).groupby(
        ["species", "drug"]
    ):
        resistant = rows["label"] == "R"
        patients = rows.loc[resistant, "group"].nunique(), rows.loc[~resistant, "group"].nunique()
        found.append(
            Pair(species, drug, len(rows), int(resistant.sum()), *patients, min(patients) >= MIN_PATIENTS)
        )
    return sorted(found, key=lambda pair: (not pair.eligible, -pair.isolates))


def _unlisted_names(matching: Matching, tested: pd.DataFrame) -> list[str]:
    """Names that no look-up knows. A misspelt one splits a cohort, and only the user can tell."""
    settings, notes = matching.settings, []
    species = pd.Series([each.species for each in matching.isolates], dtype="str")
    for kind, names, known, merges in (
        ("species", species, known_species, settings.species_merges),
        ("drugs", tested["drug"], known_drug, settings.drug_merges),
    ):
        if unlisted := [
            name for name in names.value_counts().index if not known(name) and name not in merges.values()
        ]:
            shown = ", ".join(unlisted[:8]) + (
                f" and {len(unlisted) - 8:,} more" if len(unlisted) > 8 else ""
            )
            notes.append(f"These {kind} are kept as typed (amend --merge-{kind} joins names): {shown}.")
    return notes
