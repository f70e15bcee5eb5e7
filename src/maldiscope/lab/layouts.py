"""The folders of the public data sets DRIAMS and MARISMa, which say more than their files do."""

import re
from dataclasses import dataclass
from pathlib import Path

from maldiscope.results.names import known_species, species_name

_STAGES = ("raw", "preprocessed", "binned_6000")
_MARISMA = re.compile(
    r"(?P<top>[^/]*)/(?:19|20)\d\d/(?P<genus>[^/]+)/(?P<species>[^/]+)/[^/]+/\d+_[A-Z]+\d+/"
)


@dataclass(frozen=True)
class DriamsSite:
    """One site of DRIAMS: the least processed file of each spectrum, and each year's tables, the fuller first."""

    folder: Path
    spectra: list[Path]
    duplicates: int
    tables: list[list[Path]]

    @property
    def name(self) -> str:
        """The site, as its folder is named."""
        return self.folder.resolve().name


def driams_sites(path: Path) -> list[DriamsSite]:
    """The DRIAMS site at `path`, or those that `path` holds, if it holds no other folders."""
    if _is_driams(path):
        return [_driams_site(path)]
    folders = sorted(child for child in path.glob("DRIAMS*") if _is_driams(child)) if path.is_dir() else []
    return [_driams_site(folder) for folder in folders]


def _is_driams(path: Path) -> bool:
    return (path / "id").is_dir() and any((path / "id").glob("*/*.csv"))


def _driams_site(folder: Path) -> DriamsSite:
    chosen: dict[tuple[str, str], Path] = {}
    found = 0
    for stage in _STAGES:
        for file in sorted((folder / stage).glob("*/[!.]*")):
            chosen.setdefault((file.parent.name, file.name.removesuffix(".gz")), file)
            found += 1
    years = sorted(year for year in (folder / "id").iterdir() if year.is_dir())
    tables = [[*year.glob("[!.]*_strat.csv"), *year.glob("[!.]*_clean.csv")] for year in years]
    return DriamsSite(folder, list(chosen.values()), found - len(chosen), tables)


def marisma_species(path: str) -> str | None:
    """The species that MARISMa's `<year>/<genus>/<species>/<sample>/` gives a spot; None in other layouts."""
    found = _MARISMA.search(path.replace("\\", "/"))
    if not found:
        return None
    name = f"{found['genus'].capitalize()} {found['species'].lower().replace('_', ' ')}"
    if "marisma" in found["top"].lower():
        return species_name(name.replace("Eschericia", "Escherichia"))
    return known_species(name)
