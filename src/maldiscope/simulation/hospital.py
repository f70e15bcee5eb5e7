"""Who is sampled when, what is measured, and what the susceptibility tests say."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort, Where, select
from maldiscope.compute import Progress, batched, ordered_map, silent
from maldiscope.errors import InputError
from maldiscope.files import PathLike, write_csv
from maldiscope.results.names import drug_name, species_name
from maldiscope.simulation.biology import SPECIES, Species, Strain, stream
from maldiscope.simulation.events import CalibrationShift, Event, FadingDetector, NewClone
from maldiscope.simulation.folders import write_run
from maldiscope.simulation.instrument import Instrument
from maldiscope.spectra import Acquisition, Recipe, Spectrum, get_recipe

_WELLS = [f"{row}{column}" for row in "ABCDEFGH" for column in range(1, 13)]
_SPECIMENS = ("urine", "blood", "wound", "respiratory", "screening")
_FAULTS = ("empty", "weak", "saturated")


@dataclass(frozen=True)
class Hospital:
    """A simulated hospital. The same settings give the same spectra; another seed gives other bacteria too.

    Attributes:
        isolates_per_month: of each species at each site.
        returning: the share of isolates that come from an earlier patient, with the same strain.
        replicated: the share of isolates that get `replicates` spots instead of one.
        bad_spots: the share of spots that are empty, weak or saturated. Most are shot again.
        instruments_differ: whether sites after the first have an instrument with a character of its own.
        populations_differ: whether they have their own lineage frequencies and resistance rates.
        unrelated_results: draw each patient's results by chance alone, so that nothing can be learnt.
    """

    seed: int = 0
    start: str = "2022-01-01"
    months: int = 24
    isolates_per_month: float = 40
    species: tuple[str, ...] = ("Staphylococcus aureus", "Escherichia coli", "Klebsiella pneumoniae")
    sites: tuple[str, ...] = ("A", "B")
    events: tuple[Event, ...] = ()
    returning: float = 0.25
    replicated: float = 0.15
    replicates: int = 2
    bad_spots: float = 0.02
    instruments_differ: bool = True
    populations_differ: bool = True
    unrelated_results: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "species", tuple(map(species_name, self.species)))
        if unknown := set(self.species) - set(SPECIES):
            raise InputError(f"Cannot simulate {min(unknown)}. Choose from: {', '.join(SPECIES)}.")

    @cached_property
    def biology(self) -> dict[str, Species]:
        """The truth of each species, such as `marker_mz[drug]` and the lineages' `own_mz`."""
        return {name: Species.draw(name, self.seed) for name in self.species}

    @cached_property
    def instruments(self) -> dict[str, Instrument]:
        """Each site's instrument."""
        other = {"offset_ppm": -600.0, "resolution": 520.0, "tilt": -0.45, "background": 1.7}
        return {
            site: Instrument(
                f"SIMULATED-{site}", self.seed, **(other if i and self.instruments_differ else {})
            )
            for i, site in enumerate(self.sites)
        }

    @cached_property
    def isolates(self) -> pd.DataFrame:
        """The truth of each isolate, in order of date. Lab numbers start again each year."""
        rows = [row for site in self.sites for name in self.species for row in self._admit(site, name)]
        table = (
            pd.DataFrame(rows).sort_values(["date", "site", "order"], ignore_index=True).drop(columns="order")
        )
        number = table.groupby(["site", table["date"].dt.year]).cumcount() + 1
        table["sample"] = "SIM-" + table["site"] + "-" + number.astype("str").str.zfill(6)
        table["lineage"] = [strain.lineage for strain in table["strain"]]
        return table

    @cached_property
    def spots(self) -> pd.DataFrame:
        """The truth of each acquisition, with its isolate's. `fault` is empty for a good one."""
        rows, filled = [], dict[tuple[str, pd.Timestamp], int]()
        for index, (isolate, site, day) in enumerate(self.isolates[["isolate", "site", "date"]].to_numpy()):
            rng = stream(self.seed, "spots", isolate)
            for replicate in range(self.replicates if rng.random() < self.replicated else 1):
                place = filled[site, day] = filled.get((site, day), -1) + 1
                run, well = f"{day:%y%m%d}-simulated-{site}{place // 96 + 1}", _WELLS[place % 96]
                faults = [_FAULTS[rng.integers(3)]] if rng.random() < self.bad_spots else []
                faults += [""] if not faults or rng.random() < 0.7 else []
                for shot, fault in enumerate(faults, 1):
                    at = day + pd.Timedelta(seconds=9 * 3_600 + 20 * place + 7 * shot)
                    rows.append((index, run, well, replicate, shot, fault, at))
        columns = ["index", "run", "spot", "replicate", "shot", "fault", "acquired_at"]
        return pd.DataFrame(rows, columns=columns).join(self.isolates, on="index").drop(columns="index")

    def results(self, where: Where = None) -> pd.DataFrame:
        """The results table: a row for each drug and each isolate of the selected spots."""
        picked = self.spots.loc[select(self.spots, where), "isolate"]
        isolates = self.isolates[self.isolates["isolate"].isin(picked)]
        drugs = pd.Series(
            [list(results.items()) for results in isolates["results"]], isolates.index
        ).explode()
        table = isolates.loc[
            drugs.index, ["sample", "patient", "case", "date", "species", "site", "specimen"]
        ]
        return table.assign(
            drug=[drug for drug, _ in drugs],
            result=["R" if resistant else "S" for _, resistant in drugs],
            tested_at=isolates["tested_at"],
            data="simulated",
        ).reset_index(drop=True)

    def spectra(self, where: Where = None) -> Iterator[Spectrum]:
        """The spectrum of each selected spot, bad ones included."""
        return map(self._measure, self.spots[select(self.spots, where)].itertuples())

    def cohort(
        self,
        species: str | None = None,
        drug: str | None = None,
        *,
        recipe: str | Recipe = "area",
        where: Where = None,
        jobs: int | None = None,
    ) -> Cohort:
        """The good spots as a cohort, without going through files. `lineage` is among its facts."""
        recipe, species, drug = (
            get_recipe(recipe),
            species and species_name(species),
            drug and drug_name(drug),
        )
        spots = self.spots[select(self.spots, where) & (self.spots["fault"] == "")]
        spots = spots[spots["species"] == species] if species else spots
        if drug:
            spots = spots.assign(resistant=[results.get(drug) for results in spots["results"]])
            spots = spots.dropna(subset="resistant").astype({"resistant": bool})
        X = np.empty((len(spots), len(recipe.mz)), np.float32)

        def fill(batch: list[tuple[int, Any]]) -> None:
            for row, spot in batch:
                X[row] = recipe(self._measure(spot))

        list(ordered_map(fill, batched(enumerate(spots.itertuples()), 64), jobs))
        facts = spots.drop(columns=["strain", "results", "fault", "shot", "replicate"])
        return Cohort(
            X, facts.assign(instrument="SIMULATED-" + facts["site"], simulated=True), recipe, species, drug
        )

    def write(self, folder: PathLike, where: Where = None, progress: Progress = silent) -> Path:
        """Write `spectra/<site>/<run>/...` as a Biotyper does, and `results.csv`. Returns the folder."""
        root, spots = Path(folder), self.spots[select(self.spots, where)]

        def write_one(run: pd.DataFrame) -> int:
            site, day = run["site"].iloc[0], run["date"].iloc[0]
            shots = [(self._measure(spot), spot.shot) for spot in run.itertuples()]
            write_run(root / "spectra" / site, shots, self.instruments[site].week(day))
            return len(run)

        done = 0
        for count in ordered_map(write_one, (run for _, run in spots.groupby("run"))):
            done += count
            progress("Simulating spectra", done, len(spots))
        results = self.results(where)
        results = results.assign(date=results["date"].dt.date, tested_at=results["tested_at"].astype("str"))
        write_csv(root / "results.csv", list(results.columns), results.itertuples(index=False))
        return root

    def _admit(self, site: str, name: str) -> Iterator[dict[str, Any]]:
        """One species' isolates at one site."""
        start, species = pd.Timestamp(self.start), self.biology[name]
        days = pd.bdate_range(start, start + pd.DateOffset(months=self.months), inclusive="left")
        where = species.epidemiology(
            self.seed, site if self.populations_differ and site != self.sites[0] else None
        )
        clones = [e for e in self.events if isinstance(e, NewClone) and species_name(e.species) == name]
        picked = stream(self.seed, "days", site, name).integers(
            len(days), size=round(self.isolates_per_month * self.months)
        )
        patients: list[tuple[str, Strain, dict[str, bool]]] = []
        for number, day in enumerate(days[np.sort(picked)]):
            isolate = f"{site}-{list(SPECIES).index(name)}-{number}"
            rng, chance = stream(self.seed, "isolate", isolate), stream(self.seed, "chance", isolate)
            if rng.random() < self.returning and patients:
                patient, strain, results = patients[-min(int(rng.geometric(0.02)), len(patients))]
            else:
                clone = next(
                    (e for e in clones if e.days_running(day, site) and chance.random() < e.share), None
                )
                strain = (
                    species.clone(rng, where, clone.peak_mz, clone.resistance)
                    if clone
                    else species.strain(rng, where)
                )
                patient, results = f"simulated-{isolate}", strain.resistant
                if self.unrelated_results:
                    results = {drug: bool(chance.random() < 0.4) for drug in results}
                patients.append((patient, strain, results))
            yield {
                "isolate": isolate,
                "site": site,
                "date": day,
                "species": name,
                "patient": patient,
                "case": f"{patient}-{day.year}-{day.quarter}",
                "specimen": _SPECIMENS[chance.integers(len(_SPECIMENS))],
                "tested_at": day + pd.Timedelta(days=int(chance.integers(1, 5)), hours=14),
                "order": chance.random(),
                "strain": strain,
                "results": results,
            }

    def _measure(self, spot: Any) -> Spectrum:
        instrument, strain = self.instruments[spot.site], spot.strain
        week = instrument.week(spot.date)
        height = self.biology[spot.species].grow(strain, stream(self.seed, "culture", spot.isolate))
        running = [(event, event.days_running(spot.date, spot.site)) for event in self.events]
        shift_ppm = sum(e.shift_ppm for e, days in running if days and isinstance(e, CalibrationShift))
        gain = np.prod(
            [(1 - e.loss_per_month) ** (d / 30) for e, d in running if isinstance(e, FadingDetector)]
        )
        rng = stream(self.seed, "shot", spot.isolate, spot.replicate, spot.shot)
        height = height * {"weak": 0.004, "saturated": 40.0}.get(spot.fault, 1.0)
        counts = instrument.measure(week, strain.mz, height, rng, shift_ppm, float(gain))
        shots = 0 if spot.fault == "empty" else 240
        acquisition = Acquisition(
            acquired_at=spot.acquired_at.to_pydatetime(),
            instrument=instrument.serial,
            target=spot.run,
            software="simulated 1.0",
            shots=shots,
            laser_attenuation=70.0,
            detector_kv=2.72,
            calibrated_at=week.calibrated_at.to_pydatetime(),
            calibration_ppm=week.deviation_ppm,
            simulated=True,
        )
        counts = np.minimum(counts, 255 * shots)  # the digitiser has 8 bits a shot
        names = {"sample": spot.sample, "spot": spot.spot, "run": spot.run}
        return Spectrum(
            week.calibration.mz, counts, acquisition=acquisition, calibration=week.calibration, **names
        )
