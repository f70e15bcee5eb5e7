"""Spectra to features or to text, with no lab; and a lab's cohort to a file. All three stream."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from maldiscope.compute import Progress, silent
from maldiscope.errors import RecipeError
from maldiscope.files import PathLike, atomic_write
from maldiscope.spectra import Recipe, Rejected, Spectrum, get_recipe, process
from maldiscope.spectra.matrices import Row, write_matrix
from maldiscope.spectra.reading import Paths, nothing_usable, summarise_notes
from maldiscope.spectra.recipes import describe
from maldiscope.spectra.text import format_text

if TYPE_CHECKING:
    from maldiscope.cohort import Where
    from maldiscope.lab import Lab

T = TypeVar("T")


@dataclass
class Written:
    """How many spectra went to `path`, and what did not."""

    path: Path
    spectra: int = 0
    rejected: list[Rejected] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def collect(
        self, items: Iterable[tuple[tuple[str, ...], T] | Rejected], progress: Progress
    ) -> Iterator[T]:
        """Pass on the values that come with a spectrum's notes, and keep the account."""
        notes: Counter[str] = Counter()
        for item in items:
            if isinstance(item, Rejected):
                self.rejected.append(item)
                continue
            notes.update(item[0])
            self.spectra += 1
            if self.spectra % 64 == 0:
                progress("Reading spectra", self.spectra, None)
            yield item[1]
        if not self.spectra:
            raise nothing_usable(self.rejected)
        self.notes += summarise_notes(notes)


def bin_spectra(
    paths: Paths,
    output: PathLike,
    *,
    recipe: str | Recipe = "driams",
    jobs: int | None = None,
    progress: Progress = silent,
) -> Written:
    """Write the features of every spectrum under `paths` as .npz, .csv or .parquet."""
    chosen, written = get_recipe(recipe), Written(Path(output))

    def as_row(spectrum: Spectrum) -> tuple[tuple[str, ...], Row]:
        facts = {"sample": spectrum.sample, "spot": spectrum.spot, "path": spectrum.path}
        return spectrum.notes, (facts | {"simulated": spectrum.acquisition.simulated}, chosen(spectrum))

    write_matrix(output, chosen, written.collect(process(paths, as_row, jobs=jobs, skip=[output]), progress))
    return written


def convert(
    paths: Paths, folder: PathLike, *, jobs: int | None = None, progress: Progress = silent
) -> Written:
    """Write each raw spectrum as two columns of text, named by its sample and spot. No other file is replaced."""
    written = Written(Path(folder))

    def as_text(spectrum: Spectrum) -> tuple[tuple[str, ...], tuple[str, bytes]]:
        if spectrum.steps:
            raise RecipeError(f"is already processed ({describe(spectrum.steps)}), so it has no raw form.")
        name = re.sub(r"[^\w .+-]", "_", "_".join(filter(None, (spectrum.sample, spectrum.spot)))).lstrip(".")
        return spectrum.notes, (name[:100] or "spectrum", format_text(spectrum))

    used: Counter[str] = Counter()
    for name, content in written.collect(process(paths, as_text, jobs=jobs, skip=[folder]), progress):
        while True:
            used[name] += 1
            target = written.path / (f"{name}.txt" if used[name] == 1 else f"{name}_{used[name]}.txt")
            if not target.exists() or target.read_bytes() == content:
                break
        with atomic_write(target) as file:
            file.write(content)
    return written


def export(
    lab: "Lab | PathLike",
    output: PathLike,
    *,
    species: str | None = None,
    drug: str | None = None,
    recipe: str | Recipe | None = None,
    where: "Where" = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Written:
    """Write a cohort's features and facts as .npz, .csv or .parquet. Patients and cases are numbered, not named."""
    from maldiscope.cohort import patient_groups
    from maldiscope.lab import Lab, cohorts, spectra
    from maldiscope.lab.matching import MEASURES

    store = Lab.open(lab).store
    chosen = cohorts.Reading.of(store).choose(species, drug, recipe or ("driams",), where)
    facts = chosen.facts.drop(
        columns=["spectrum", "import", "imported_at", "software", *MEASURES], errors="ignore"
    )
    for name in ("patient", "case"):
        facts[name] = facts[name].where(facts[name].isna(), patient_groups(chosen.facts, name).astype(str))
    if chosen.drug:
        facts = facts.assign(drug=chosen.drug, result=facts["resistant"].map({True: "R", False: "S"}))
    texts = facts.select_dtypes(exclude=bool).columns
    facts[texts] = facts[texts].astype("str").fillna("")
    names = ["sample", *facts.columns.drop("sample")]
    features = spectra.features(store, chosen.facts["spectrum"].tolist(), chosen.recipe, jobs, keep=False)

    def rows() -> Iterator[Row]:
        for done, (row, values) in enumerate(
            zip(facts[names].itertuples(False, None), features, strict=True), 1
        ):
            progress("Writing spectra", done, len(facts))
            yield dict(zip(names, row, strict=True)), values

    notes = [f"The features are those of the {chosen.recipe.name} recipe.", *chosen.notes]
    return Written(Path(output), write_matrix(output, chosen.recipe, rows()), notes=notes)
