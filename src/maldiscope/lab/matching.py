"""Join spectra to isolates. The join is derived from what is stored, so the order of arrival never matters."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from typing import Any

import pandas as pd

from maldiscope.lab.settings import Settings
from maldiscope.lab.store import IN_LIST
from maldiscope.results.names import MIXED_PREFIX, fold

MEASURES = (
    "mz_from",
    "mz_to",
    "total_intensity",
    "signal_to_noise",
    "calibration_ppm",
    "calibration_age_days",
    "detector_kv",
)
_SPECTRUM_COLUMNS = f"""id AS spectrum, hex(digest) AS digest, import_id AS import, processing_id, path, sample, alias,
    site, species, run, spot, acquired_at, instrument, software, simulated, failure, excluded, {", ".join(MEASURES)}"""


@dataclass(slots=True)
class Isolate:
    """One organism from one specimen: site, sample, species and isolate number, within the window of days."""

    site: str | None
    sample: str
    species: str | None
    number: str
    day: int | None
    patient: str | None
    case: str | None
    kept: dict[str, str]
    entries: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        number = f"isolate {self.number}" if self.number != "1" else None
        details = (
            self.species,
            number,
            self.day and date.fromordinal(self.day),
            self.site and f"site {self.site}",
        )
        return f"{self.sample} ({', '.join(map(str, filter(None, details))) or 'no species'})"


@dataclass(frozen=True)
class Matching:
    """A lab's isolates, and its spectra with what became of each.

    In `spectra`, `match` is the position of the isolate, or -1; `candidates` are all that fit;
    `problem` says why an ambiguous spectrum has none; and `state` is the first that holds of: excluded,
    failed quality, mixed culture, ambiguous, measured again, usable.
    """

    isolates: list[Isolate]
    spectra: pd.DataFrame
    settings: Settings

    def near_misses(self) -> dict[int, str]:
        """For unmatched spectra, by position: an isolate without spectra that nearly fits, and what differs."""
        matched, loose = set(self.spectra["match"]), defaultdict(list)
        for position, isolate in enumerate(self.isolates):
            for key in _loose_keys(isolate.sample) if position not in matched else ():
                loose[key].append(isolate)
        hints = {}
        for row in self.spectra[self.spectra["match"].lt(0) & self.spectra["problem"].isna()].itertuples():
            sample = self.settings.lab_number(row.sample)[0]
            near = next((loose[key] for key in _loose_keys(sample) if key in loose), None)
            if near:
                day = row.date.toordinal() if pd.notna(row.date) else 0
                isolate = min(near, key=lambda each: (each.sample != sample, abs((each.day or day) - day)))
                hints[row.Index] = f"{isolate}: {_difference(isolate, sample, row, day, self.settings)}"
        return hints


def match(db: sqlite3.Connection, settings: Settings, samples: Iterable[str] | None = None) -> Matching:
    """Match every spectrum, or those of some samples, by lab number, site, date and species.

    Where two isolates fit, neither is chosen.
    """
    species_of = cache(lambda name: name and settings.species(name))

    def of_samples(query: str, names: Iterable[str]) -> sqlite3.Cursor:
        if samples is None:
            return db.execute(f"{query} ORDER BY id")
        return db.execute(f"{query} WHERE sample {IN_LIST} ORDER BY id", (json.dumps(list(names)),))

    cursor = of_samples(f"SELECT {_SPECTRUM_COLUMNS} FROM spectra", samples or ())
    rows = cursor.fetchall()
    lab_numbers = (
        settings.lab_number(name)[0] for row in rows for name in (row["sample"], row["alias"]) if name
    )
    isolates = _isolates(of_samples("SELECT * FROM entries", lab_numbers), settings, species_of)
    by_sample = defaultdict(list)
    for position, isolate in enumerate(isolates):
        by_sample[isolate.sample].append(position)
    # If only the spectra or only the results name sites, there is nothing to compare.
    compare_sites = all(
        db.execute(f"SELECT 1 FROM {table} WHERE site IS NOT NULL LIMIT 1").fetchone()
        for table in ("spectra", "entries")
    )

    def candidates(row: sqlite3.Row) -> list[int]:
        day, species = _ordinal(row["acquired_at"]), species_of(row["species"])
        numbers = {settings.lab_number(name) for name in (row["sample"], row["alias"]) if name}
        fitting = {
            position
            for sample, number in numbers
            for position in by_sample.get(sample, ())
            if (not compare_sites or isolates[position].site == row["site"])
            and number in (None, isolates[position].number)
            and _agree(species, isolates[position].species)
            and _within(day, isolates[position].day, settings.window_days)
        }
        return sorted(fitting)

    found = [candidates(row) for row in rows]
    problems = [
        f"fits {' and '.join(str(isolates[i]) for i in each[:3])}" if len(each) > 1 else None
        for each in found
    ]
    for position, claims in _claims(found).items():
        if len(claims) > 1 and (why := _contested([rows[i] for i in claims], settings, species_of)):
            for i in claims:
                problems[i] = f"{isolates[position]} fits spectra {why}"
    spectra = pd.DataFrame(map(tuple, rows), columns=[column[0] for column in cursor.description])
    spectra["match"] = pd.array(
        [each[0] if each and not why else -1 for each, why in zip(found, problems, strict=True)], "int64"
    )
    spectra["problem"] = pd.array(problems, "str")
    spectra["candidates"] = pd.Series(found, dtype=object)
    spectra["species"] = [species_of(row["species"]) for row in rows]
    steps = dict(db.execute("SELECT id, json_array_length(steps) FROM processing").fetchall())
    return Matching(isolates, _with_states(_with_isolate_facts(spectra, isolates), steps), settings)


def _isolates(entries: Iterable[sqlite3.Row], settings: Settings, species_of: Any) -> list[Isolate]:
    """Gather entries into isolates. One that lacks a fact joins the only isolate that it can belong to."""
    specimens = defaultdict(list)
    for entry in entries:
        specimens[entry["site"], entry["sample"], entry["number"]].append(entry)
    isolates: list[Isolate] = []
    for (site, sample, number), rows in specimens.items():
        here: list[Isolate] = []
        for entry in sorted(
            rows, key=lambda e: ([e["species"], e["day"], e["patient"]].count(None), e["day"] or "")
        ):
            species, day, patient = species_of(entry["species"]), _ordinal(entry["day"]), entry["patient"]
            fitting = [
                each
                for each in here
                if _agree(species, each.species)
                and _agree(patient, each.patient)
                and _within(day, each.day, settings.window_days)
            ]
            if len(fitting) != 1:
                fitting = [Isolate(site, sample, species, number, day, patient, None, {})]
                here += fitting
            isolate = fitting[0]
            isolate.species, isolate.day = isolate.species or species, isolate.day or day
            isolate.patient, isolate.case = isolate.patient or patient, isolate.case or entry["case_id"]
            isolate.kept |= json.loads(entry["kept"])
            isolate.entries.append(entry["id"])
        isolates += here
    return isolates


def _claims(found: list[list[int]]) -> dict[int, list[int]]:
    claims = defaultdict(list)
    for i, each in enumerate(found):
        if len(each) == 1:
            claims[each[0]].append(i)
    return claims


def _contested(rows: list[sqlite3.Row], settings: Settings, species_of: Any) -> str | None:
    """Why spectra that each fit only one isolate cannot all be of it: its row lacks what tells them apart."""
    days = [day for row in rows if (day := _ordinal(row["acquired_at"]))]
    if len({row["site"] for row in rows} - {None}) > 1:
        return "from several sites, and its table names no site"
    if len({species_of(row["species"]) for row in rows} - {None}) > 1:
        return "of several species, and its table names none"
    if days and max(days) - min(days) > 2 * settings.window_days:
        return f"{max(days) - min(days):,} days apart, and its table has no date"
    return None


def _with_isolate_facts(spectra: pd.DataFrame, isolates: list[Isolate]) -> pd.DataFrame:
    texts = [
        name
        for name in spectra
        if name not in ("spectrum", "import", "processing_id", "simulated", "match", "candidates", *MEASURES)
    ]
    spectra = spectra.astype(
        dict.fromkeys(texts, "str") | dict.fromkeys(MEASURES, float) | {"simulated": bool}
    )
    names = ("site", "sample", "species", "number", "patient", "case")
    table = pd.DataFrame(
        [[getattr(each, name) for name in names] for each in isolates], columns=names, dtype="str"
    )
    table["day"] = pd.array([each.day and str(date.fromordinal(each.day)) for each in isolates], "str")
    kept = pd.DataFrame([each.kept for each in isolates], dtype="str")
    of_isolate = table.reindex(spectra["match"]).set_axis(spectra.index)
    spectra["acquired_at"] = pd.to_datetime(spectra["acquired_at"], format="ISO8601")
    spectra["date"] = spectra["acquired_at"].dt.normalize().fillna(pd.to_datetime(of_isolate["day"]))
    spectra["sample"] = of_isolate["sample"].fillna(spectra["sample"])
    for name in ("site", "species"):
        spectra[name] = spectra[name].fillna(of_isolate[name])
    spectra[["patient", "case"]] = of_isolate[["patient", "case"]]
    day = of_isolate["day"].where(spectra["match"] >= 0, spectra["date"].dt.strftime("%Y-%m-%d"))
    parts = (spectra["site"], spectra["sample"], spectra["species"], of_isolate["number"], day)
    isolate = parts[0].str.cat(list(parts[1:]), "/", na_rep="")
    # Two patients' isolates can share all of that, so the later ones are numbered.
    repeat = spectra["match"].groupby(isolate).rank(method="dense").fillna(1).astype(int)
    spectra["isolate"] = isolate.where(repeat == 1, isolate + "/" + repeat.astype("str"))
    kept = kept.reindex(spectra["match"]).set_axis(spectra.index)
    return spectra.join(
        kept.rename(columns=lambda name: f"{name}_kept" if name in (*spectra, "state") else name)
    )


def _with_states(spectra: pd.DataFrame, steps: dict[int, int]) -> pd.DataFrame:
    """An isolate's latest good measurement counts, with all its replicates: the spots of that run and day."""
    state = pd.Series("usable", spectra.index)
    for name, holds in (
        ("ambiguous", spectra["problem"].notna()),
        ("mixed culture", spectra["species"].str.startswith(MIXED_PREFIX)),
        ("failed quality", spectra["failure"].notna()),
        ("excluded", spectra["excluded"].notna()),
    ):
        state[holds] = name
    good = spectra[(state == "usable") & (spectra["match"] >= 0)]
    rawness = -good["processing_id"].map(steps)  # of the same spectrum raw and binned, the raw one counts
    when = (
        good["acquired_at"].dt.strftime("%Y-%m-%d").astype("str").str.cat(good["run"].fillna("")).fillna("")
    )
    measurement = when + "/" + rawness.astype("str")
    order = (
        good.assign(rawness=rawness)
        .sort_values(["rawness", "acquired_at", "digest"], na_position="first")
        .index
    )
    latest = measurement[order].groupby(good["match"][order]).transform("last")
    state[latest.index[latest != measurement[order]]] = "measured again"
    ordered = spectra.assign(state=state).sort_values(
        ["date", "site", "sample", "acquired_at", "spot", "digest"]
    )
    return ordered.drop(columns="digest").reset_index(drop=True)


def _difference(isolate: Isolate, sample: str, row: Any, day: int, settings: Settings) -> str:
    if isolate.sample != sample:
        if isolate.sample.lstrip("0") == sample.lstrip("0"):
            return "leading zeros differ; export the column as text, or give --id-pattern or --id-map"
        return "the lab numbers are alike; give --id-pattern or --id-map"
    if not _within(day or None, isolate.day, settings.window_days):
        return f"{abs(day - (isolate.day or 0)):,} days apart, and --window is {settings.window_days}"
    if pd.notna(row.species) and not _agree(row.species, isolate.species):
        return f"the spectrum was identified as {row.species}"
    return "the site or the isolate number differs"


def _loose_keys(sample: str) -> list[str]:
    """A lab number without what exports change in it, and then its longest number alone."""
    is_random = re.fullmatch(r"[0-9a-f]{8}-.*|(?=.*[a-f])[0-9a-f]{8,}", sample)  # any hash holds some number
    digits = "" if is_random else max(re.findall(r"\d{3,}", sample), key=len, default="")
    return [fold(sample.removesuffix(".0")).lstrip("0"), *filter(None, [digits.lstrip("0")])]


def _ordinal(text: str | None) -> int | None:
    return date.fromisoformat(text[:10]).toordinal() if text else None


def _agree(a: str | None, b: str | None) -> bool:
    return a is None or b is None or a == b


def _within(a: int | None, b: int | None, days: int) -> bool:
    return a is None or b is None or abs(a - b) <= days
