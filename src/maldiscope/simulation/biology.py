"""Simulated species, lineages and strains: which peaks each has, and which drugs it resists.

The names are real; the peaks are random, and resemble real ones in number and spread only.
"""

import zlib
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

SPECIES = {
    "Staphylococcus aureus": {"oxacillin": 0.22},
    "Escherichia coli": {"ciprofloxacin": 0.25, "ceftriaxone": 0.17},
    "Klebsiella pneumoniae": {"ceftriaxone": 0.2},
    "Klebsiella variicola": {"ceftriaxone": 0.1},
    "Pseudomonas aeruginosa": {"meropenem": 0.2},
    "Enterococcus faecium": {"vancomycin": 0.25},
    "Staphylococcus saprophyticus": {"oxacillin": 0.15},
}
"""The species that can be simulated, with the share of isolates that resist each drug."""

LOOK_ALIKES = {"Klebsiella variicola": "Klebsiella pneumoniae"}
LINEAGES = 12
_CORE, _ACCESSORY, _OWN, _MARKERS = 85, 50, 2, 3
_MARKER_IF_RESISTANT, _MARKER_IF_SUSCEPTIBLE = (0.32, 0.24, 0.18), 0.04
_LINEAGE_SPREAD = 1.0  # SD of the lineages' log odds of resistance


def stream(seed: int, *names: object) -> np.random.Generator:
    """A random stream of its own for each purpose, so that switching one thing leaves the rest as it was."""
    return np.random.default_rng([seed, *(zlib.crc32(str(name).encode()) for name in names)])


@dataclass(frozen=True)
class Strain:
    """The proteins of one patient's bacteria. The first of them are the species' core, in its order."""

    lineage: str
    resistant: dict[str, bool]
    mz: np.ndarray
    height: np.ndarray


@dataclass(frozen=True)
class Epidemiology:
    """How common each lineage is at a site, how often it resists, and how often each marker goes with that."""

    frequency: np.ndarray
    resistance: dict[str, np.ndarray]
    penetrance: dict[str, np.ndarray]


@dataclass(frozen=True)
class Species:
    """A species' proteins. Arrays with a row a lineage hold what lineages differ in."""

    name: str
    core_mz: np.ndarray
    core_height: np.ndarray
    growth: np.ndarray
    accessory_mz: np.ndarray
    accessory_height: np.ndarray
    carriage: np.ndarray
    own_mz: np.ndarray
    marker_mz: dict[str, np.ndarray]
    expression: dict[str, np.ndarray]

    @classmethod
    def draw(cls, name: str, seed: int) -> "Species":
        """The species as the seed makes it. A look-alike is its twin with two minor peaks moved."""
        rng = stream(seed, "species", name)
        if name in LOOK_ALIKES:
            twin = cls.draw(LOOK_ALIKES[name], seed)
            moved = np.zeros(_CORE)
            moved[np.argsort(twin.core_height)[[_CORE // 2, _CORE // 3]]] = rng.choice([-28, -14, 14, 30], 2)
            return replace(twin, name=name, core_mz=twin.core_mz + moved)
        core = np.tile(_masses(rng, _CORE), (LINEAGES, 1))
        for lineage in core:  # an amino acid is exchanged in one protein
            lineage[rng.integers(_CORE)] += rng.choice([-42, -30, -16, 14, 28, 44])
        # Tall peaks lie between 4 and 10 kDa, as the ribosomal proteins do.
        envelope = 0.25 + np.exp(-0.5 * (np.log(core[0] / 6_300) / 0.4) ** 2)
        return cls(
            name=name,
            core_mz=core,
            core_height=np.minimum(620 * envelope * rng.lognormal(0, 1.15, _CORE), 9_000),
            growth=rng.normal(0, 0.13, (3, _CORE)),
            accessory_mz=_masses(rng, _ACCESSORY),
            accessory_height=260 * rng.lognormal(0, 0.6, _ACCESSORY),
            carriage=expit(rng.normal(-0.8, 1, _ACCESSORY) + rng.normal(0, 1.2, (LINEAGES, _ACCESSORY))),
            own_mz=_masses(rng, LINEAGES * _OWN).reshape(LINEAGES, _OWN),
            marker_mz={drug: _clear_masses(rng, core, _MARKERS) for drug in SPECIES[name]},
            expression={drug: rng.normal(0, 0.022, _CORE) for drug in SPECIES[name]},
        )

    def epidemiology(self, seed: int, site: str | None) -> Epidemiology:
        """The home site's epidemiology, or that of a `site` which shares only part of it."""
        home, local = stream(seed, "epidemiology", self.name), stream(seed, "epidemiology", self.name, site)
        frequency = (local if site else home).dirichlet(np.full(LINEAGES, 3.0))
        resistance, penetrance = {}, {}
        for drug, rate in SPECIES[self.name].items():
            odds = stream(seed, "odds", self.name, drug).permutation(np.linspace(-1.6, 1.6, LINEAGES))
            odds = _LINEAGE_SPREAD * (0.5 * odds + 0.87 * local.permutation(odds) if site else odds)
            offsets = logit(rate) + np.linspace(-2, 2, 401)
            offset = offsets[np.abs(expit(offsets[:, None] + odds) @ frequency - rate).argmin()]
            resistance[drug] = expit(offset + odds)
            penetrance[drug] = np.array(_MARKER_IF_RESISTANT) * ((0.3, 1.0, 1.5) if site else 1)
        return Epidemiology(frequency, resistance, penetrance)

    def strain(self, rng: np.random.Generator, where: Epidemiology) -> Strain:
        """A new patient's strain."""
        lineage = int(rng.choice(LINEAGES, p=where.frequency))
        resistant = {drug: bool(rng.random() < rates[lineage]) for drug, rates in where.resistance.items()}
        markers = [
            masses[
                rng.random(_MARKERS) < (where.penetrance[drug] if resistant[drug] else _MARKER_IF_SUSCEPTIBLE)
            ]
            for drug, masses in self.marker_mz.items()
        ]
        expressed = sum(self.expression[drug] * resists for drug, resists in resistant.items())
        mz, height = self._proteins(rng, lineage, np.concatenate(markers), 520, expressed)
        return Strain(f"L{lineage + 1}", resistant, mz, height)

    def clone(
        self, rng: np.random.Generator, where: Epidemiology, peak_mz: float, resistance: float
    ) -> Strain:
        """A strain of a new clone."""
        lineage = int(np.argmin(sum(where.resistance.values())))
        resistant = {drug: bool(rng.random() < resistance) for drug in where.resistance}
        return Strain("clone", resistant, *self._proteins(rng, lineage, np.array([peak_mz]), 1_100, 0.0))

    def _proteins(
        self,
        rng: np.random.Generator,
        lineage: int,
        extra_mz: np.ndarray,
        extra_height: float,
        expressed: object,
    ) -> tuple[np.ndarray, np.ndarray]:
        carried = rng.random(_ACCESSORY) < self.carriage[lineage]
        own = self.own_mz[lineage][rng.random(_OWN) < 0.85]
        private = _masses(rng, rng.poisson(3))
        mz = np.concatenate([self.core_mz[lineage], self.accessory_mz[carried], own, private, extra_mz])
        height = np.concatenate(
            [
                self.core_height * np.exp(np.asarray(expressed)),
                self.accessory_height[carried],
                np.full(len(own) + len(private), 380.0),
                np.full(len(extra_mz), extra_height),
            ]
        )
        return mz, height * rng.lognormal(0, 0.2, len(mz))

    def grow(self, strain: Strain, rng: np.random.Generator) -> np.ndarray:
        """The heights of a strain's peaks in one culture: age and medium move many of them together."""
        height = strain.height * rng.lognormal(0, 0.2, len(strain.height))
        height[:_CORE] *= np.exp(rng.normal(size=len(self.growth)) @ self.growth)
        return height


def _masses(rng: np.random.Generator, count: int) -> np.ndarray:
    return 2_050 + 14_500 * rng.beta(1.3, 2.9, count)


def _clear_masses(rng: np.random.Generator, taken: np.ndarray, count: int) -> np.ndarray:
    """Masses that no core peak, singly or doubly charged, hides."""
    candidates, taken = rng.uniform(2_300, 9_500, 200), np.concatenate([taken.ravel(), taken.ravel() / 2])
    return candidates[np.abs(np.log(candidates[:, None] / taken)).min(axis=1) > 0.004][:count]
