"""Choose the spectra, labels and recipe of a cohort, and say what was left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from maldiscope.cohort import Where, select
from maldiscope.errors import NotEnoughDataError, RecipeError
from maldiscope.lab.labels import LEFT_OUT, labels
from maldiscope.lab.matching import Matching, match
from maldiscope.lab.results import drugs_tested
from maldiscope.lab.settings import Settings
from maldiscope.lab.spectra import processing_steps
from maldiscope.lab.store import Store
from maldiscope.results.names import fold
from maldiscope.spectra import Recipe, get_recipe
from maldiscope.spectra.recipes import describe, recipe_for
from maldiscope.spectra.steps import Step

Recipes = str | Recipe | Sequence[str | Recipe] | None
"""One recipe that must be used, or several in order of preference, or None for the best that the data allows."""

_INTERNAL = ["match", "candidates", "problem", "state", "failure", "excluded", "processing_id", "alias"]


@dataclass(frozen=True)
class Selection:
    """A cohort before its features are computed. `facts` has each spectrum's id in `spectrum`."""

    facts: pd.DataFrame
    recipe: Recipe
    species: str | None = None
    drug: str | None = None
    meaning_of_i: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reading:
    """A lab's spectra, matched once, to choose any number of cohorts from."""

    store: Store
    matching: Matching
    steps: dict[int, tuple[Step, ...]]

    @classmethod
    def of(cls, store: Store) -> "Reading":
        """The lab as it is now."""
        with store.reading() as db:
            return cls(store, match(db, Settings.load(db)), processing_steps(db))

    def choose(self, species: str | None, drug: str | None, recipe: Recipes, where: Where) -> Selection:
        """The usable spectra of a species that `where` picks and, if a drug is named, that are R or S to it."""
        store, matching, steps, settings = self.store, self.matching, self.steps, self.matching.settings
        with store.reading() as db:
            tested = labels(db, matching, settings.drug(drug)) if drug else None
            if tested is not None and tested.empty:
                known = ", ".join(drugs_tested(db)[:30]) or "none"
                raise NotEnoughDataError(f"There is no result for {drug}. The drugs here are: {known}.")
        spectra = matching.spectra[select(matching.spectra, where)]
        if spectra.empty:
            raise NotEnoughDataError(
                f"{store.folder} has no spectra" + (f" where {where}." if where else ".")
            )
        if species:
            present = spectra["species"].value_counts().index
            named = [name for name in present if fold(name) == fold(settings.species(species))]
            if not named:
                raise NotEnoughDataError(
                    f"No spectrum is of {species}. The species here are: {', '.join(present[:12]) or 'none'}."
                )
            species, spectra = named[0], spectra[spectra["species"].isin(named)]
        states = spectra["state"].value_counts()
        notes = [
            f"{count:,} spectra are left out: {state}."
            for state, count in states.items()
            if state != "usable"
        ]
        undated = matching.spectra["date"].isna() & (matching.spectra["species"].eq(species) | (not species))
        if "date" in str(where) and (count := int(undated.drop(spectra.index, errors="ignore").sum())):
            notes.append(f"{count:,} spectra have no date, and are not among those selected.")
        spectra, meaning = spectra[spectra["state"] == "usable"], None
        if tested is not None:
            if spectra["species"].nunique() > 1:
                raise NotEnoughDataError(
                    f"Resistance to {drug} is studied one species at a time. Name one with --species."
                )
            drug = tested["drug"].iloc[0]
            species = species or next(iter(spectra["species"].dropna()), None)
            spectra, meaning = _labelled(spectra, tested, str(drug), notes)
        if spectra.empty:
            wanted = f" with a result for {drug}" if drug else ""
            raise NotEnoughDataError(
                " ".join([f"There is no usable spectrum{wanted}.", *notes, "See: maldiscope status"])
            )
        chosen = _best_recipe(spectra["processing_id"], steps, recipe)
        fits = spectra["processing_id"].map({number: chosen.accepts(done) for number, done in steps.items()})
        if not fits.all():
            notes.append(
                f"{(~fits).sum():,} spectra are left out: their processing rules out the {chosen.name} recipe."
            )
        facts = spectra[fits].drop(columns=_INTERNAL).reset_index(drop=True)
        return Selection(facts, chosen, species, drug, meaning, tuple(notes))


def _labelled(
    spectra: pd.DataFrame, tested: pd.DataFrame, drug: str, notes: list[str]
) -> tuple[pd.DataFrame, str | None]:
    tested = tested[tested["match"].isin(spectra["match"])].set_index("match")
    notes += [
        f"{count:,} results {LEFT_OUT[label]}."
        for label, count in tested["label"].value_counts().items()
        if label in LEFT_OUT
    ]
    if untested := int((~spectra["match"].isin(tested.index)).sum()):
        notes.append(f"{untested:,} spectra have no result for {drug}.")
    tested = tested[tested["label"].isin(("R", "S"))]
    words = [
        {"R": "resistant", "S": "susceptible"}[each]
        for each in sorted(tested["i_counted_as"].dropna().unique())
    ]
    columns = pd.DataFrame(
        {
            "resistant": tested["label"] == "R",
            "tested_at": pd.to_datetime(tested["tested_at"], format="ISO8601"),
            "imported_at": pd.to_datetime(tested["imported_at"], utc=True).dt.tz_localize(None),
        }
    )
    labelled = spectra.drop(columns=list(columns), errors="ignore").join(columns, on="match", how="inner")
    return labelled.sort_index(), " or ".join(words) + (", by source" if len(words) > 1 else "") or None


def _best_recipe(processing: pd.Series, steps: dict[int, tuple[Step, ...]], wanted: Recipes) -> Recipe:
    """The first of the wanted recipes that nearly all the spectra can give, else the one that most can."""
    counts = processing.value_counts()
    if isinstance(wanted, str | Recipe):
        options = [get_recipe(wanted)]
    else:
        options = [
            *map(get_recipe, wanted or ("area",)),
            *(recipe_for(steps[number]) for number in counts.index),
        ]
    covered = [
        sum(count for number, count in counts.items() if each.accepts(steps[number])) for each in options
    ]
    if not max(covered):
        held = describe(steps[counts.index[0]])
        raise RecipeError(
            f"The {options[0].name} recipe cannot be made from these spectra, which are {held}. Name no recipe."
        )
    return next(each for each, count in zip(options, covered, strict=True) if count >= 0.95 * max(covered))
