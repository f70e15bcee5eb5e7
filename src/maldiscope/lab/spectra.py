"""Spectra into and out of the store. A spectrum is known by its content."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np

from maldiscope.compute import batched, ordered_map
from maldiscope.errors import InputError, RecipeError, StoreError
from maldiscope.lab.packing import pack, unpack
from maldiscope.lab.store import IN_LIST, Store, audit, insert, transaction
from maldiscope.spectra import Acquisition, Calibration, Recipe, Spectrum, assess
from maldiscope.spectra.recipes import CORRECTED, steps_from_json, steps_to_json
from maldiscope.spectra.steps import Step

_ACQUISITION = tuple(each.name for each in fields(Acquisition))
_FILLABLE = ("alias", "site", "species", "run", "spot", *_ACQUISITION, "calibration_age_days")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


@dataclass(frozen=True)
class Prepared:
    """A spectrum with all that storing it needs, computed outside any transaction."""

    spectrum: Spectrum
    digest: bytes
    row: dict[str, Any]
    blob: bytes
    axis_digest: bytes


def prepare(spectrum: Spectrum, site: str | None) -> Prepared:
    """Hash, judge and pack a spectrum.

    Its counts alone identify it, so a text export and its Bruker original are one spectrum. Rows of
    features can repeat between isolates, so there the id is part of the content.
    """
    digest = hashlib.sha256(spectrum.intensity.data)
    if spectrum.steps and spectrum.steps != CORRECTED:
        digest.update(f"{spectrum.sample}\0{spectrum.spot}".encode())
    quality = assess(spectrum)
    row: dict[str, Any] = {
        name: getattr(spectrum, name) or None for name in ("alias", "species", "run", "spot")
    }
    row |= {"path": spectrum.path, "sample": spectrum.sample, "site": site, "failure": quality.failure}
    row |= vars(quality) | vars(spectrum.acquisition)
    row |= {name: row[name].isoformat() for name in ("acquired_at", "calibrated_at") if row[name]}
    if not all(map(_is_storable, (spectrum.path, spectrum.sample, spectrum.run))):
        raise InputError("has a name in an encoding that this computer does not use. Rename it.")
    axis = repr(spectrum.calibration).encode() if spectrum.calibration else spectrum.mz.data
    return Prepared(
        spectrum, digest.digest()[:16], row, pack(spectrum.intensity), hashlib.sha256(axis).digest()[:16]
    )


def is_placeholder(spectrum: Spectrum) -> bool:
    """Whether a spot is named by its folder's UUID, because the file with its lab number has not come yet."""
    return bool(spectrum.spot and _UUID.fullmatch(spectrum.sample))


def _is_storable(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def add(db: sqlite3.Connection, item: Prepared, import_id: int) -> tuple[int, bool, list[str]]:
    """Store a spectrum, or fill in what a known one lacked. Returns its id, whether it is new, and conflicts."""
    db.execute("DELETE FROM rejections WHERE path = ?", (item.spectrum.path,))
    known = db.execute("SELECT * FROM spectra WHERE digest = ?", (item.digest,)).fetchone()
    if known:
        return known["id"], False, _reconcile(db, known, item)
    calibration = item.spectrum.calibration
    axis = db.execute("SELECT id FROM axes WHERE digest = ?", (item.axis_digest,)).fetchone()
    if not axis:
        held: dict[str, Any] = (
            {"calibration": json.dumps(asdict(calibration))}
            if calibration
            else {"mz": pack(item.spectrum.mz)}
        )
        axis = [insert(db, "axes", digest=item.axis_digest, **held)]
    steps = _steps_text(item.spectrum.steps)
    processing = db.execute("SELECT id FROM processing WHERE steps = ?", (steps,)).fetchone()
    processing_id = processing[0] if processing else insert(db, "processing", steps=steps)
    links = {"import_id": import_id, "axis_id": axis[0], "processing_id": processing_id}
    spectrum_id = insert(db, "spectra", digest=item.digest, **links, **item.row)
    insert(db, "intensities", spectrum_id=spectrum_id, data=item.blob)
    return spectrum_id, True, []


@lru_cache(maxsize=8)
def _steps_text(steps: tuple[Step, ...]) -> str:
    return json.dumps(steps_to_json(steps))


def _reconcile(db: sqlite3.Connection, known: sqlite3.Row, item: Prepared) -> list[str]:
    new, conflicts = item.row, []
    fill = {name: new[name] for name in _FILLABLE if known[name] is None and new[name] is not None}
    # A run that was half copied gives a folder's UUID or the name in `info` first, and the lab number later.
    was_placeholder = _UUID.fullmatch(known["sample"]) and known["sample"] in re.split(r"[/\\]", new["path"])
    if known["sample"] != new["sample"] and (known["sample"] == new["alias"] or was_placeholder):
        fill["sample"] = new["sample"]
    elif new["sample"] not in (known["sample"], known["alias"]):
        fill.pop("alias", None)
        conflicts.append(f"lab number '{known['sample']}', not '{new['sample']}'")
    for name in ("site", "species", "acquired_at"):
        if None not in (known[name], new[name]) and known[name] != new[name]:
            conflicts.append(f"{name} '{known[name]}', not '{new[name]}'")
    if any(abs((known[name] or 0) - (new[name] or 0)) > 0.06 for name in ("mz_from", "mz_to")):
        conflicts.append("another mass axis")
    if fill and not conflicts:
        db.execute(
            f"UPDATE spectra SET {' = ?, '.join(fill)} = ? WHERE id = ?", (*fill.values(), known["id"])
        )
        audit(
            db,
            "fill in",
            fill.get("sample", known["sample"]),
            spectrum=known["id"],
            **{f"new_{k}": v for k, v in fill.items()},
        )
    return (
        [f"is already stored from {known['path']}, with {' and '.join(conflicts)}; that stays."]
        if conflicts
        else []
    )


def processing_steps(db: sqlite3.Connection) -> dict[int, tuple[Step, ...]]:
    """The steps behind each `processing_id`."""
    return {
        number: steps_from_json(json.loads(text))
        for number, text in db.execute("SELECT id, steps FROM processing")
    }


def stored_rows(db: sqlite3.Connection, ids: Sequence[int]) -> list[sqlite3.Row]:
    """The spectra's rows with their blobs, in the order of `ids`."""
    query = """SELECT spectra.*, data, calibration, mz FROM json_each(?) AS wanted
        JOIN spectra ON spectra.id = wanted.value JOIN intensities ON spectrum_id = spectra.id
        JOIN axes ON axes.id = axis_id ORDER BY wanted.key"""
    rows = db.execute(query, (json.dumps(ids),)).fetchall()
    if len(rows) != len(ids):
        raise StoreError("Some spectra were erased while they were being read. Run the command again.")
    return rows


def restore(row: sqlite3.Row, steps: dict[int, tuple[Step, ...]]) -> Spectrum:
    """The spectrum as it came in."""
    calibration = None
    if row["calibration"]:
        constants = json.loads(row["calibration"])
        calibration = Calibration(
            **constants | {name: tuple(constants[name]) for name in ("hpc", "hpc_range")}
        )
    names: dict[str, Any] = {name: row[name] or "" for name in ("sample", "spot", "run", "path")}
    facts: dict[str, Any] = {name: row[name] for name in _ACQUISITION} | {"simulated": bool(row["simulated"])}
    facts |= {
        name: datetime.fromisoformat(row[name]) for name in ("acquired_at", "calibrated_at") if row[name]
    }
    return Spectrum(
        calibration.mz if calibration else unpack(row["mz"]),
        unpack(row["data"]),
        **names,
        alias=row["alias"],
        species=row["species"],
        acquisition=Acquisition(**facts),
        calibration=calibration,
        steps=steps[row["processing_id"]],
    )


def features(
    store: Store, ids: Sequence[int], recipe: Recipe, jobs: int | None, keep: bool
) -> Iterator[np.ndarray]:
    """Each spectrum's features in turn: from the cache, else computed on threads and, with `keep`, cached."""
    try:
        key = recipe.key
    except RecipeError:  # a user's own step has no stable name to cache under
        key, keep = "", False
    cached = f"SELECT spectrum_id, data FROM features WHERE recipe = ? AND spectrum_id {IN_LIST}"
    with store.connect() as db:
        steps = processing_steps(db)

        def fetch(batch: list[int]) -> tuple[list[int], dict[int, bytes], list[sqlite3.Row]]:
            found = dict(db.execute(cached, (key, json.dumps(batch))).fetchall())
            return batch, found, stored_rows(db, [i for i in batch if i not in found])

        def compute(
            job: tuple[list[int], dict[int, bytes], list[sqlite3.Row]],
        ) -> tuple[list[bytes], list[Any]]:
            batch, found, rows = job
            new = [(row, recipe(restore(row, steps)).tobytes()) for row in rows]
            found |= {row["id"]: data for row, data in new}
            worth_keeping = [
                (key, data, row["id"]) for row, data in new if steps[row["processing_id"]] != recipe.steps
            ]
            return [found[i] for i in batch], worth_keeping

        for blobs, new in ordered_map(compute, map(fetch, batched(ids, 128)), jobs):
            if keep and new:
                # A lab that is read-only or full still gives its features.
                with suppress(sqlite3.OperationalError), transaction(db):
                    db.executemany(
                        "INSERT OR IGNORE INTO features SELECT id, ?, ? FROM spectra WHERE id = ?", new
                    )
            yield from (np.frombuffer(blob, np.float32) for blob in blobs)
