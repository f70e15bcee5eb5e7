"""The classes that a generator is conditioned on: species, with a result, a site or any other fact."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.results.names import fold, species_name

MIN_SPECTRA = 6
"""From fewer, a generator could only give them back."""

RESERVED = ("n", "seed", "device", "jobs", "progress", "model", "output", "recipe", "synthetic")
"""Names that facts cannot have, since sampling uses them for its own options and marks."""

_IDENTIFYING = ("sample", "alias", "isolate", "patient", "case", "path", "spectrum")


@dataclass(frozen=True)
class Conditions:
    """The facts in `by`, each class's values for them, and how many spectra each class was learnt from."""

    by: tuple[str, ...]
    classes: tuple[tuple[str, ...], ...]
    counts: tuple[int, ...]

    @classmethod
    def of(cls, cohort: Cohort, by: str | Sequence[str] | None = None) -> tuple["Conditions", list[str]]:
        """The classes with enough spectra, and notes on what that leaves out.

        By default they are the species, and with a drug each species' R and S. A cohort that names no
        species at all is one class.
        """
        if by is None:
            by = ["species"] * bool(cohort.facts["species"].notna().any())
            by += ["result"] * ("resistant" in cohort.facts)
        names = [name.strip().lower() for name in (by.split(",") if isinstance(by, str) else by)]
        by, notes = tuple(dict.fromkeys(names)), []
        keys = _keys(cohort, by)
        if missing := int(keys.isna().sum()):
            notes.append(f"{missing:,} spectra are left out: their {' or '.join(by)} is not known.")
        counts = keys.value_counts().sort_index()
        if len(few := counts[counts < MIN_SPECTRA]):
            listed = "; ".join(f"{', '.join(key) or 'all spectra'} ({count})" for key, count in few.items())
            notes.append(f"Classes with fewer than {MIN_SPECTRA} spectra are left out: {listed}.")
        if (counts := counts[counts >= MIN_SPECTRA]).empty:
            raise NotEnoughDataError(" ".join(["There is nothing to train a generator on.", *notes]))
        return cls(by, tuple(counts.index), tuple(counts.tolist())), notes

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def names(self) -> list[str]:
        """Each class in words."""
        return [", ".join(values) or "all spectra" for values in self.classes]

    def facts(self, label: int) -> dict[str, str]:
        """A class's values by name."""
        return dict(zip(self.by, self.classes[label], strict=True))

    def values(self, name: str) -> list[str]:
        """The values that one fact takes; none if the classes do not depend on it."""
        return sorted({each[self.by.index(name)] for each in self.classes}) if name in self.by else []

    def labels(self, cohort: Cohort) -> np.ndarray:
        """The number of each spectrum's class, or -1 if it is of none."""
        numbers = {key: label for label, key in enumerate(self.classes)}
        return np.array([numbers.get(key, -1) for key in _keys(cohort, self.by)], int)

    def share(self, count: int, wanted: Mapping[str, str | None]) -> dict[int, int]:
        """`count` spectra, shared as in training among the classes that have the `wanted` values."""
        weights = np.array(self.counts, float)
        for name, value in wanted.items():
            if value is not None:
                weights *= self._having(name, str(value))
        if not weights.any():
            asked = " with ".join(str(value) for value in wanted.values() if value is not None)
            raise InputError(f"This generator has not learnt {asked}. It has: {'; '.join(self.names)}.")
        shares = np.diff(np.round(count * weights.cumsum() / weights.sum()), prepend=0)
        return {label: int(share) for label, share in enumerate(shares) if share}

    def _having(self, name: str, value: str) -> np.ndarray:
        if name not in self.by:
            raise InputError(
                f"This generator is conditioned on {' and '.join(self.by) or 'nothing'}, so it cannot be asked "
                f"for a {name}. Leave that out, or train one with --by {','.join((*self.by, name))}."
            )
        held = [each[self.by.index(name)] for each in self.classes]
        spelt = species_name if name == "species" else str
        same = [each == value if value in held else fold(spelt(each)) == fold(spelt(value)) for each in held]
        if not any(same):
            raise InputError(
                f"This generator has not learnt the {name} '{value}'. It has: {', '.join(self.values(name))}."
            )
        return np.array(same)


def _keys(cohort: Cohort, by: tuple[str, ...]) -> pd.Series:
    """Each spectrum's values as a tuple; None where one is missing."""
    facts = cohort.facts
    if "result" in by:
        facts = facts.assign(result=np.where(cohort.y, "R", "S"))
    for name in by:
        if name in _IDENTIFYING:
            raise InputError(f"A generator's file names its classes, so it cannot be conditioned on {name}.")
        if name not in facts or name in RESERVED:
            usable = sorted(set(map(str, facts.columns)) - {*_IDENTIFYING, *RESERVED})
            raise InputError(
                f"There is no column '{name}' to condition on. Choose from: {', '.join(usable)}."
            )
    table = facts[list(by)]
    rows = zip(table.astype("str").to_numpy(), table.notna().all(axis=1), strict=True)
    return pd.Series([tuple(values) if known else None for values, known in rows], dtype=object)
