"""A feature matrix with its recipe and one row of facts per spectrum."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from maldiscope.cohort.selector import Where, days_behind, select
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.spectra import Recipe, get_recipe
from maldiscope.spectra.steps import Given

MIN_PATIENTS = 45
"""Patients that each class needs before a pair is eligible: the fewest that can bound an error at 5%."""

SIMULATED = "Simulated data: this shows that the method works, not clinical accuracy."

_SLIPS = {
    "y": "the labels as `resistant`",
    "groups": "them as `patient`",
    "mz": "X as a DataFrame whose columns are the masses",
}
_TEXT_FACTS = ("sample", "isolate", "patient", "case", "site", "species", "instrument", "run", "spot", "path")


@dataclass(frozen=True, eq=False)
class Cohort:
    """Spectra as rows of features, ready for an analysis.

    Attributes:
        X: float32 features, a row a spectrum.
        facts: a row a spectrum. It always has `sample`, `isolate`, `patient`, `case`, `site`, `species`,
            `instrument`, `run`, `spot`, `path`, `date` and `simulated`, missing where unknown. Replicates
            share `isolate`. With a drug it has `resistant`. Any kept column of the results is here too.
        meaning_of_i: what "I" counted as in the results, if any was used.
        notes: what was left out in making the cohort, and why.
    """

    X: np.ndarray
    facts: pd.DataFrame
    recipe: Recipe
    species: str | None = None
    drug: str | None = None
    meaning_of_i: str | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        X, facts = np.asarray(self.X, np.float32), self.facts.reset_index(drop=True)
        recipe = get_recipe(self.recipe)
        if X.shape != (len(facts), len(recipe.mz)):
            raise InputError(
                f"X has the shape {X.shape}, but there are {len(facts):,} rows of facts "
                f"and the {recipe.name} recipe has {len(recipe.mz):,} features."
            )
        if not np.isfinite(X.sum(axis=1)).all():
            raise InputError("X holds missing or infinite values.")
        for name in _TEXT_FACTS:
            facts[name] = (
                (facts[name] if name in facts else pd.Series(index=facts.index))
                .astype("str")
                .replace("", None)
            )
        facts["isolate"] = facts["isolate"].fillna("row " + facts.index.to_series().astype("str"))
        facts["date"] = _as_dates(facts.get("date", pd.Series(pd.NaT, facts.index)))
        facts["simulated"] = facts.get("simulated", False)
        for name, value in (("X", X), ("facts", facts), ("recipe", recipe)):
            object.__setattr__(self, name, value)

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        resistant: Any = None,
        *,
        recipe: str | Recipe | None = None,
        species: str | None = None,
        drug: str | None = None,
        **facts: Any,
    ) -> "Cohort":
        """A cohort from your own matrix. Give facts by name: `patient=...`, `date=...`, `site=...`."""
        names, X = getattr(X, "columns", None), as_matrix(X)
        table = pd.DataFrame({"species": species}, index=range(len(X)))
        for name, values in facts.items():
            if name in _SLIPS:
                raise InputError(f"from_arrays does not take `{name}`. Give {_SLIPS[name]}.")
            if np.ndim(values) and len(values) != len(X):
                raise InputError(f"`{name}` has {len(values):,} values, and X has {len(X):,} rows.")
            table[name] = values if np.ndim(values) == 0 else np.asarray(values)
        if resistant is not None:
            labels = pd.Series(np.asarray(resistant)).map({"R": True, "S": False, 1: True, 0: False}.get)
            if labels.isna().any() or len(labels) != len(X):
                raise InputError("`resistant` needs True or False, 1 or 0, or 'R' or 'S' for each row of X.")
            table["resistant"] = labels.astype(bool)
        given = recipe or Recipe(
            "given", (Given(tuple(map(str, range(X.shape[1]) if names is None else names))),)
        )
        return cls(X, table, get_recipe(given), species, drug)

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        isolates = self.facts["isolate"].nunique()
        return f"Cohort({self.title}: {len(self):,} spectra of {isolates:,} isolates, {self.recipe.name} features)"

    @property
    def title(self) -> str:
        """The species and the drug, for headings."""
        name = ", ".join(filter(None, (self.species, self.drug))) or "The cohort"
        return f"{name} (simulated)" if self.simulated else name

    @property
    def mz(self) -> np.ndarray:
        """The m/z of each column of `X`."""
        return self.recipe.mz

    @property
    def y(self) -> np.ndarray:
        """Whether each spectrum's isolate is resistant."""
        if "resistant" not in self.facts:
            raise NotEnoughDataError("This cohort has no results. Name a drug when you make it.")
        return self.facts["resistant"].to_numpy(bool)

    @property
    def simulated(self) -> bool:
        """Whether any spectrum is simulated, so that every figure from the cohort must say so."""
        return bool(self.facts["simulated"].any())

    @property
    def caveats(self) -> tuple[str, ...]:
        """What must be said beside any figure from this cohort."""
        caveats = []
        if self.simulated:
            caveats.append(SIMULATED)
        if unknown := int(self.facts["patient"].isna().sum()):
            caveats.append(
                f"{unknown:,} of {len(self):,} spectra have no patient id, so one patient's strain can be "
                "on both sides of a split and every figure is possibly inflated."
            )
        return tuple(caveats)

    def groups(self, by: str = "patient") -> np.ndarray:
        """A number for each row, shared by the rows that must stay on one side of any split."""
        return patient_groups(self.facts, by)

    def weights(self) -> np.ndarray:
        """Weights under which each isolate counts once, however many replicates it has."""
        return 1 / self.facts.groupby("isolate")["isolate"].transform("size").to_numpy(float)

    def take(self, rows: Any) -> "Cohort":
        """The cohort of these rows, given as a mask, a slice or positions."""
        rows = np.arange(len(self))[rows] if isinstance(rows, slice) else np.asarray(rows)
        return replace(self, X=self.X[rows], facts=self.facts.iloc[rows])

    def where(self, selector: Where) -> "Cohort":
        """The rows that a selector such as `site=A and date>=2023` picks."""
        return self.take(select(self.facts, selector))


def as_matrix(X: Any) -> np.ndarray:
    """Rows of features as float32."""
    try:
        matrix = np.asarray(X, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold numbers only ({error}).") from None
    if matrix.ndim != 2:
        raise InputError(f"X needs a row for each spectrum, and has the shape {matrix.shape}.")
    return matrix


def _as_dates(values: pd.Series) -> pd.Series:
    """Dates as a results table's are read. A bare year, half, quarter or month stands for its first day."""
    if pd.api.types.is_datetime64_any_dtype(values):
        return values.dt.tz_localize(None)
    texts = values.astype("str").str.removesuffix(".0").replace({"": None, "NaT": None})
    days = days_behind(texts.dropna())
    if wrong := next((text for text, day in days.items() if day is None), None):
        raise InputError(f"'{wrong}' is no date. Write it like 2024-05-17.")
    return pd.to_datetime(texts.map(days))


def patient_groups(facts: pd.DataFrame, by: str = "patient") -> np.ndarray:
    """Number the patients (or cases, or isolates) by first appearance, whatever their ids hash to.

    Where the id is missing, the next narrower one stands in: case, then specimen, then isolate.
    """
    order = ("patient", "case", "isolate")
    if by not in order:
        raise InputError(f"Cannot group by '{by}'. Choose from: {', '.join(order)}.")
    key = pd.Series(index=facts.index, dtype="str")
    if by == "case":  # an isolate without a case stays with its patient
        key = "case " + facts["case"]
    if by != "isolate":
        key = key.fillna("patient " + facts["patient"]).fillna("case " + facts["case"])
        key = key.fillna("sample " + facts["site"].fillna("") + "/" + facts["sample"])
    key = key.fillna("isolate " + facts["isolate"])
    return pd.factorize(key.groupby(facts["isolate"].to_numpy()).transform("first"))[0]
