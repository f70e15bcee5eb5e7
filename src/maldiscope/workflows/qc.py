"""Judge the quality of spectra, from files or from a lab."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import pandas as pd

from maldiscope.cohort import Where
from maldiscope.compute import Progress, ordered_map, silent
from maldiscope.errors import InputError
from maldiscope.files import PathLike, write_csv
from maldiscope.lab import Lab
from maldiscope.spectra import Quality, Rejected, Spectrum, assess, process
from maldiscope.spectra.reading import Paths, as_paths, nothing_usable

MOST_DRAWN = 200
_COLUMNS = [
    "run",
    "spot",
    "sample",
    "verdict",
    "reason",
    *vars(Quality()),
    "acquired_at",
    "simulated",
    "path",
]


def qc(
    source: Lab | Paths,
    *,
    where: Where = None,
    output: PathLike | None = None,
    report: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """A row for each spot with its measures and its `verdict`: pass, fail, or why it gave no spectrum.

    The report draws the first 200 spectra and up to 200 more that fail; `where` picks others in a lab.
    """
    paths: list[Any] = [source] if isinstance(source, Lab) else as_paths(source)
    lab = Lab.open(paths[0]) if len(paths) == 1 and Lab.exists(paths[0]) else None
    if where and not lab:
        raise InputError("--where selects among a lab's spectra. For files, name the folder that you want.")

    def judge(spectrum: Spectrum) -> tuple[Spectrum, Quality]:
        return spectrum, assess(spectrum)

    items: Iterable[tuple[Spectrum, Quality] | Rejected]
    items = (
        chain(ordered_map(judge, lab.spectra(where), jobs), lab.rejected(where))
        if lab
        else process(paths, judge, jobs=jobs, skip=filter(None, [output, report]))
    )
    rows, drawn = list[dict[str, object]](), dict[int, Spectrum]()
    for item in items:
        if isinstance(item, Rejected):
            rows.append(vars(item) | {"verdict": "not a spectrum" if item.kind == "other" else item.kind})
            continue
        spectrum, quality = item
        if report and len(drawn) < MOST_DRAWN * (2 if quality.failure else 1):
            drawn[len(rows)] = spectrum
        verdict = {
            "verdict": "fail" if quality.failure else "pass",
            "reason": quality.failure or quality.caution,
        }
        rows.append(
            {name: getattr(spectrum, name) for name in ("run", "spot", "sample", "path")}
            | vars(spectrum.acquisition)
            | vars(quality)
            | verdict
        )
        progress("Checking spectra", len(rows), None)
    if not rows:
        raise nothing_usable([])
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"peaks": "Int64", "saturated_points": "Int64"})
    if output:
        write_csv(output, _COLUMNS, table.astype(object).where(table.notna(), None).itertuples(index=False))
    if report:
        from maldiscope.reports.quality import quality_page

        quality_page(table, drawn).write(report)
    return table
