"""Which pairs of species and drug an analysis runs on."""

from dataclasses import replace

from maldiscope.cohort import MIN_PATIENTS, Cohort, Where
from maldiscope.errors import InputError, NotEnoughDataError, RecipeError
from maldiscope.lab import Lab
from maldiscope.results.names import drug_name, fold, species_name
from maldiscope.spectra import Recipe, get_recipe


def with_window(where: Where, since: str | None, until: str | None) -> list[str]:
    """The selectors with a first and a last date added."""
    dates = [f"date{sign}{day}" for sign, day in ((">=", since), ("<=", until)) if day]
    return [*([where] if isinstance(where, str) else where or ()), *dates]


def narrowed(
    cohort: Cohort, species: str | None, drug: str | None, where: Where, recipe: str | Recipe | None = None
) -> Cohort:
    """The part of a given cohort that is asked for. Its drug and its recipe were fixed when it was made."""
    if drug and fold(drug_name(drug)) != fold(drug_name(cohort.drug or "")):
        raise InputError(f"This cohort has no results for {drug}. Name the drug when you make the cohort.")
    if recipe and get_recipe(recipe).steps != cohort.recipe.steps:
        raise RecipeError(
            f"This cohort holds {cohort.recipe.name} features. Name the recipe when you make it."
        )
    if species:
        cohort = replace(cohort.where(f"species={species}"), species=species_name(species))
    return cohort.where(where) if where else cohort


def choose_pairs(
    lab: Lab,
    species: str | None,
    drug: str | None,
    where: Where,
    min_resistance: float = 0.0,
    fall_back_to: int | None = None,
) -> list[tuple[str, str]]:
    """The named pair, or every eligible one that fits what is named.

    If none is eligible, `fall_back_to` admits the pairs with that many patients in each class.
    """
    if species and drug:
        return [(species, drug)]
    settings = lab.settings()
    pairs = [
        pair
        for pair in lab.pairs(where)
        if (not species or fold(pair.species) == fold(settings.species(species)))
        and (not drug or fold(pair.drug) == fold(settings.drug(drug)))
    ]
    common = [pair for pair in pairs if pair.resistant >= min_resistance * pair.isolates]
    for fewest in filter(None, (MIN_PATIENTS, fall_back_to)):
        if found := [
            (p.species, p.drug) for p in common if min(p.resistant_patients, p.susceptible_patients) >= fewest
        ]:
            return found
    if not pairs:
        raise NotEnoughDataError(
            f"No spectrum has both a species and an R or S result that fit. See: maldiscope status {lab.folder}"
        )
    best = max(pairs, key=lambda pair: min(pair.resistant_patients, pair.susceptible_patients))
    rule = f" and {min_resistance:.0%} resistance" if min_resistance else ""
    raise NotEnoughDataError(
        f"There are too few isolates: a pair needs {MIN_PATIENTS} "
        f"patients in each class{rule}. The nearest is {best.species}, "
        f"{best.drug}, with {best.resistant_patients:,} resistant and {best.susceptible_patients:,} susceptible."
    )
