"""Which real spectra may judge a generator: those of patients whom it has never seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort, Where, select
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.synthesis.generator import Generator

VALIDATION_SHARE, _TEST_SHARE = 0.1, 0.25

Generators = Generator | Sequence[Generator] | Mapping[str, Generator]
"""One generator, several, or several by name."""


def named(generators: Generators) -> dict[str, Generator]:
    """The generators by name; without names of their own, by their kind."""
    if isinstance(generators, Mapping):
        found = dict(generators)
    else:
        listed = [generators] if isinstance(generators, Generator) else list(generators)
        found = dict(zip(distinct([str(each.settings) for each in listed]), listed, strict=True))
    if not found:
        raise InputError("Name at least one generator. Make one with: maldiscope synth train")
    # A file may be called anything, but the rows of real spectra must keep their names.
    return {
        f"{name} (generator)" if name.split(",")[0] == "real" else name: each for name, each in found.items()
    }


def distinct(names: Sequence[str]) -> list[str]:
    """The names, numbered where they repeat."""
    return [
        f"{name} {names[: i + 1].count(name)}" if names.count(name) > 1 else name
        for i, name in enumerate(names)
    ]


def set_aside(
    labels: np.ndarray, groups: np.ndarray, share: float, seed: int, fewest_patients: int = 3
) -> np.ndarray:
    """A mask of about `share` of each class's patients: at least one, and none from a class with few.

    A patient with several classes counts towards the rarest, so that no class loses all of its own.
    """
    rng, aside, placed = np.random.default_rng(seed), np.zeros(len(groups), bool), np.zeros(len(groups), bool)
    labels = pd.factorize(np.asarray(labels), use_na_sentinel=False)[0]
    for label in np.argsort(np.bincount(labels), kind="stable"):
        patients = np.unique(groups[(labels == label) & ~placed])
        if share and len(patients) >= fewest_patients:
            count = np.clip(round(share * len(patients)), 1, len(patients) - 1)
            aside |= np.isin(groups, rng.choice(patients, count, replace=False))
        placed |= np.isin(groups, patients)
    return aside


def selected(cohort: Cohort, where: Where, option: str) -> np.ndarray:
    """A mask of the rows that a selector picks, of which there must be some."""
    rows = select(cohort.facts, where)
    if not rows.any():
        raise NotEnoughDataError(f"{option} '{_words(where)}' selects no spectrum. See: maldiscope status")
    return rows


def _words(where: Where) -> str:
    return where if isinstance(where, str) else "; ".join(where or ())


def apart(rows: np.ndarray, used: np.ndarray, groups: np.ndarray, what: str, notes: list[str]) -> np.ndarray:
    """`rows` without the patients of the rows already `used`. Adds to `notes`."""
    kept = rows & ~np.isin(groups, groups[used])
    if not kept.any():
        raise NotEnoughDataError(f"Every spectrum of {what} is of a patient seen in training. Select others.")
    if lost := int(rows.sum() - kept.sum()):
        notes.append(f"{lost:,} spectra of {what} are left out: their patients were seen in training.")
    return kept


@dataclass(frozen=True, eq=False)
class Partition:
    """Masks over a cohort. No patient of a test is in `train` or `validation`, or known to a generator."""

    train: np.ndarray
    validation: np.ndarray | None
    tests: dict[str, np.ndarray]
    trained: dict[str, np.ndarray]
    """The rows that each generator was trained on."""
    notes: list[str]

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        generators: Mapping[str, Generator],
        train: Where = None,
        tests: Sequence[Where] = (),
        validate: Where = None,
        seed: int = 0,
    ) -> "Partition":
        """By default the generators' own training spectra, and all other patients as the test.

        If they were trained elsewhere, a quarter of the cohort's patients are the test.
        """
        groups, notes, trained, seen = cohort.groups(), [], {}, np.zeros(len(cohort), bool)
        for name, generator in generators.items():
            trained[name], validated = generator.has_seen(cohort)
            seen |= trained[name] | validated
            if (found := int(trained[name].sum())) < (total := len(generator.hashes["trained"])):
                notes.append(
                    f"{found:,} of the {total:,} spectra that {name} was trained on are among those selected. "
                    "The patients of the others are not known, so they cannot be kept out of a test."
                )
            if generator.training.simulated and not cohort.simulated:
                notes.append(f"{name} was trained on simulated spectra.")
        chosen = {_words(where): selected(cohort, where, "--test") for where in tests}
        checks = selected(cohort, validate, "--validate") if validate else np.zeros(len(cohort), bool)
        if train:
            rows = selected(cohort, train, "--train")
        elif (rows := np.any(list(trained.values()), axis=0) & ~checks).sum() == 0:
            aside = list(chosen.values()) or [set_aside(cohort.facts["species"], groups, _TEST_SHARE, seed)]
            rows = ~np.isin(groups, groups[np.any([checks, *aside], axis=0)])
            if not rows.any():
                raise NotEnoughDataError("--test leaves no real spectra to train on. Select fewer.")
        if validate:
            checks = apart(checks, rows, groups, "--validate", notes)
        used = rows | checks | seen
        chosen = {text: apart(test, used, groups, f"'{text}'", notes) for text, test in chosen.items()}
        if not chosen and (free := ~np.isin(groups, groups[used])).any():
            chosen = {"held out": free}
        return cls(rows, checks if validate else None, chosen, trained, notes)
