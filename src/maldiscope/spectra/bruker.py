"""Bruker flex spots: their files, and the lab number that the folders around them give."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from maldiscope.errors import InputError
from maldiscope.spectra.acqu import Acqu, parse_acqu
from maldiscope.spectra.spectrum import Spectrum, Unusable
from maldiscope.spectra.trees import Tree

SPOT_FILES = frozenset({"fid", "acqu", "acqus"})
SIDE_FILES = frozenset({"info", "runInfo.json", "statusInfo.json", "sptype"})
SPOT_FOLDER = re.compile(r"\d+_([A-Z]{1,2}\d{1,3})(?:_\w+)?")

_MAX_PARAMETER_BYTES = 16 << 20
_TWO_NUMBERS = "runInfo.json and info give different lab numbers; either can match a result"


@dataclass(frozen=True)
class Label:
    """Which sample a spot holds."""

    sample: str
    spot: str = ""
    run: str = ""
    alias: str | None = None
    notes: tuple[str, ...] = ()


def label_spot(tree: Tree, folder: str) -> Label:
    """Name the spot whose files are in `folder`: by runInfo.json, else by `info`, else by its folders."""
    parts = tree.parts(folder)
    top, spot = len(parts), ""
    for depth in (3, 2, 1):
        if len(parts) > depth and (named := SPOT_FOLDER.fullmatch(parts[-depth])):
            top, spot = len(parts) - depth, named[1]
            break
    if parts[top - 1] == "fid" and top > 1:
        top -= 1
    name, run = _folder_name(parts[top - 1]), _folder_name(parts[top - 2]) if top > 1 else ""
    if not spot:
        return Label(name, run=run)
    project, analytes, notes = _run_info(tree, tree.separator.join(parts[: top - 1]))
    listed = analytes.get(name.lower())
    try:
        info = _read_json(tree, tree.separator.join([*parts[:top], "info"]))
    except InputError:
        if not listed:
            raise
        info = {}
    beside = str(info.get("AnalyteId") or "").strip()
    run = (project if listed else str(info.get("ProjectName") or "")) or run
    if listed and beside and listed != beside:
        return Label(listed, spot, run, beside, (*notes, _TWO_NUMBERS))
    return Label(listed or beside or name, spot, run, notes=notes)


def read_spot(tree: Tree, folder: str, files: list[str], label: Label) -> Spectrum:
    """The spectrum in `folder`, whose listing is `files`."""
    prefix = folder + tree.separator
    acqu = _parameters(tree, [prefix + name for name in ("acqu", "acqus") if name in files])
    if "fid" not in files:
        raise InputError("is missing from its spot's folder. Copy it from the instrument again.")
    content, points = tree.read(prefix + "fid"), acqu.calibration.points
    if len(content) < 4 * points:
        raise InputError(
            f"holds {len(content) // 4:,} of {points:,} points. Copy it from the instrument again."
        )
    counts = np.frombuffer(content, ">i4" if acqu.big_endian else "<i4", points).astype(np.int32, copy=False)
    if counts.min() < 0:
        counts = np.maximum(counts, 0)
    return Spectrum(
        acqu.calibration.mz,
        counts,
        sample=label.sample,
        spot=label.spot or acqu.spot,
        run=label.run,
        path=prefix + "fid",
        alias=label.alias,
        acquisition=acqu.acquisition,
        calibration=acqu.calibration,
        notes=label.notes,
    )


def _parameters(tree: Tree, paths: list[str]) -> Acqu:
    if not paths:
        raise InputError("has no acqu or acqus beside it. Copy the whole spot from the instrument again.")
    try:
        return parse_acqu(tree.read(paths[0], _MAX_PARAMETER_BYTES))
    except InputError as error:
        if isinstance(error, Unusable) or len(paths) == 1:
            raise
        return _parameters(tree, paths[1:])  # acqus is the instrument's own copy of acqu


@lru_cache(maxsize=16)
def _run_info(tree: Tree, folder: str) -> tuple[str, dict[str, str], tuple[str, ...]]:
    """A run's name, its lab numbers by analyte folder, and notes on it."""
    try:
        run = _read_json(tree, f"{folder}{tree.separator}runInfo.json")
        analytes = {
            str(analyte["AnalyteUid"]).lower(): str(analyte["AnalyteId"] or "").strip()
            for analyte in run.get("Analytes") or ()
        }
    except (InputError, KeyError, TypeError):
        return "", {}, ("runInfo.json cannot be read, so lab numbers come from the info files",)
    project = str(run.get("ProjectName") or "")
    absent = len(analytes.keys() - {name.lower() for name in tree.entries(folder)[0]}) if analytes else 0
    note = f"run {project} lists {len(analytes)} samples, of which {absent} are not in its folder"
    return project, analytes, (note,) if absent else ()


def _read_json(tree: Tree, path: str) -> dict[str, Any]:
    try:
        return dict(json.loads(tree.read(path, _MAX_PARAMETER_BYTES)))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return {}
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"has its lab number in {path}, which cannot be read. Copy it again.") from error


def _folder_name(part: str) -> str:
    """A folder's name; the root of a zip is named by the zip."""
    return re.split(r"[/\\]", part)[-1][:-4] if part[-4:].lower() == ".zip" else part
