"""Turn spots into a table of calls. Every spot has a row, and every no-call a reason."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from maldiscope.errors import RecipeError
from maldiscope.learning.species import UNKNOWN, SpeciesClassifier
from maldiscope.resistance.calls import NO_CALL, probability
from maldiscope.spectra import Batch, Recipe, Rejected, Spectrum, assess

if TYPE_CHECKING:
    from maldiscope.resistance.model import Model

COLUMNS = (
    "sample",
    "spot",
    "path",
    "species",
    "drug",
    "probability",
    "call",
    "predictive_value",
    "reason",
    "model",
    "note",
)
COMBINED = "combined"
"""The `spot` of the row that joins a sample's replicates."""
STALE_DAYS = 183
RESEARCH_USE = "Prediction for research use; not a susceptibility test."


@dataclass(frozen=True)
class Spot:
    """One measurement, ready to be called. `problem` says why it cannot be; `species` is set once it is known."""

    sample: str
    spot: str
    run: str
    path: str
    alias: str | None = None
    acquired_at: datetime | None = None
    simulated: bool = False
    species: str | None = None
    problem: str | None = None
    mz_range: tuple[float, float] | None = None
    features: dict[Recipe, np.ndarray | str] = field(default_factory=dict)

    @classmethod
    def of(cls, item: Spectrum | Rejected, recipes: Iterable[Recipe] = ()) -> "Spot":
        """Judge a spectrum, and compute its features in each recipe or say why they cannot be had."""
        names = (item.sample, item.spot, item.run, item.path)
        if isinstance(item, Rejected):
            return cls(*names, problem=f"the file {item.reason}")
        quality, facts = assess(item), item.acquisition
        spot = cls(*names, item.alias, facts.acquired_at, facts.simulated, item.species)
        if quality.failure:
            return replace(spot, problem=f"failed quality: {quality.failure}")
        for recipe in recipes:
            try:
                spot.features[recipe] = recipe(item)
            except RecipeError as error:
                spot.features[recipe] = f"the model needs {recipe.name} features, and the spectrum {error}"
        return replace(
            spot, mz_range=(quality.mz_from, quality.mz_to) if quality.mz_from and quality.mz_to else None
        )

    @classmethod
    def each_of(cls, facts: pd.DataFrame, recipe: Recipe, X: np.ndarray) -> list["Spot"]:
        """The rows of a cohort. Its isolates stand in for runs, so that only true replicates are combined."""
        texts = facts[["sample", "spot", "isolate", "path", "species"]].fillna("")
        return [
            cls(
                own.sample,
                own.spot,
                own.isolate,
                own.path,
                acquired_at=None if pd.isna(day) else day,
                simulated=simulated,
                species=own.species or None,
                features={recipe: row},
            )
            for own, day, simulated, row in zip(
                texts.itertuples(), facts["date"], facts["simulated"], X, strict=True
            )
        ]


@dataclass
class Row:
    """One line of the table, with what combining replicates needs."""

    spot: Spot
    model: "Model | None" = None
    log_odds: float | None = None
    call: str = NO_CALL
    reason: str = ""
    remark: str = ""


def predict_spectra(model: "Model", spectra: Spectrum | Iterable[Spectrum]) -> pd.DataFrame:
    """The table of one model's calls."""
    items: list[Spectrum | Rejected] = (
        [spectra]
        if isinstance(spectra, Spectrum)
        else [*spectra, *(spectra.rejected if isinstance(spectra, Batch) else ())]
    )
    return as_table(call_with(model, [Spot.of(item, [model.recipe]) for item in items if is_spot(item)]))


def is_spot(item: object) -> bool:
    """Whether something that was read gets a row: all but files that were never meant as spectra."""
    return not (isinstance(item, Rejected) and item.kind == "other" and not item.spot)


def name_species(spots: Sequence[Spot], classifier: SpeciesClassifier) -> list[Spot]:
    """Give the classifier's answer to each usable spot that has no species yet."""
    spots, open_ = list(spots), []
    for i, spot in enumerate(spots):
        if not (spot.species or spot.problem):
            if isinstance(features := spot.features[classifier.recipe], str):
                spots[i] = replace(spot, problem=features)
            else:
                open_.append(i)
    for i, name in zip(
        open_, classifier.predict(_stack([spots[i] for i in open_], classifier.recipe)), strict=True
    ):
        unknown = (
            "unknown species: the spectrum is unlike any that the lab has trained on, or fits two of them"
        )
        spots[i] = replace(spots[i], species=name, problem=unknown if name == UNKNOWN else None)
    return spots


def call_by_species(models: Sequence["Model"], spots: Sequence[Spot]) -> list[Row]:
    """A row for each spot and each model of its species; one row for a spot that has no model."""
    rows: dict[int, list[Row]] = defaultdict(list)
    for model in models:
        own = [i for i, spot in enumerate(spots) if spot.species == model.species]
        for i, row in zip(own, call_with(model, [spots[i] for i in own]), strict=True):
            rows[i].append(row)
    return [
        row
        for i, spot in enumerate(spots)
        for row in rows[i]
        or [Row(_bare(spot), reason=spot.problem or f"the lab has no model for {spot.species}")]
    ]


def call_with(model: "Model", spots: Sequence[Spot]) -> list[Row]:
    """One model's row for each spot."""
    rows = [Row(spot, model, reason=_obstacle(model, spot)) for spot in spots]
    usable = [row for row in rows if not row.reason]
    X = _stack([row.spot for row in usable], model.recipe)
    odds = model.log_odds(X)
    for row, alike, log_odds, call in zip(
        usable, model.likeness.correlation(X), odds, model.thresholds.call(odds), strict=True
    ):
        if alike < model.likeness.limit:
            row.spot = replace(row.spot, species=row.spot.species or UNKNOWN)
            row.reason = (
                f"unlike any {model.species or 'spectrum'} in training (correlation {alike:.2f}, "
                f"limit {model.likeness.limit:.2f}): it may be another species or a mixed culture"
            )
        else:
            row.log_odds, row.call = float(log_odds), str(call)
            row.reason = _why_undecided(model) if call == NO_CALL else ""
    return [replace(row, spot=_bare(row.spot)) for row in rows]


def as_table(rows: Sequence[Row]) -> pd.DataFrame:
    """The rows as a table, each sample's combined row after its last replicate."""
    table = pd.DataFrame(map(cells, with_combined(rows)), columns=COLUMNS)
    return table.astype(dict.fromkeys(("probability", "predictive_value"), float))


def count_calls(table: pd.DataFrame) -> dict[str, int]:
    """How often each call stands in the rows of single spots."""
    calls = table.loc[table["spot"] != COMBINED, "call"]
    return {call: int((calls == call).sum()) for call in ("R", "S", NO_CALL)}


def _bare(spot: Spot) -> Spot:
    return replace(spot, features={})


def _stack(spots: Sequence[Spot], recipe: Recipe) -> np.ndarray:
    return np.array([spot.features[recipe] for spot in spots], np.float32).reshape(len(spots), len(recipe.mz))


def _obstacle(model: "Model", spot: Spot) -> str:
    if spot.problem:
        return spot.problem
    if spot.species and model.species and spot.species != model.species:
        return f"another species: this is {spot.species}, and the model is for {model.species}"
    if isinstance(features := spot.features[model.recipe], str):
        return features
    needed, covered = model.training.mz_range, spot.mz_range
    if needed and covered and (covered[0] > 1.05 * needed[0] or covered[1] < 0.9 * needed[1]):
        return "covers m/z {:,.0f} to {:,.0f}, and the model was trained on {:,.0f} to {:,.0f}".format(
            *covered, *needed
        )
    return ""


def _why_undecided(model: "Model") -> str:
    if model.withheld:
        return model.withheld
    if model.thresholds.s_below is None:
        return "not clearly resistant, and training had too few resistant patients to allow S calls"
    if model.thresholds.r_above is None:
        return "not clearly susceptible, and training had too few susceptible patients to allow R calls"
    low, high = probability(np.array([model.thresholds.s_below, model.thresholds.r_above]))
    return f"uncertain: S needs a probability under {low:.1%}, and R one over {high:.1%}"


def with_combined(rows: Sequence[Row]) -> Iterator[Row]:
    """The rows, with each sample's combined row after its last replicate."""

    def sample_of(row: Row) -> tuple[object, ...]:
        return (
            row.spot.run,
            row.spot.sample,
            row.spot.acquired_at and row.spot.acquired_at.date(),
            row.model and row.model.name,
        )

    replicates = defaultdict(list)
    for row in rows:
        if row.log_odds is not None and row.spot.sample:
            replicates[sample_of(row)].append(row)
    for row in rows:
        together = replicates[sample_of(row)] if row.log_odds is not None else []
        yield (
            replace(row, remark="One of several spots: see the sample's combined row.")
            if together[1:]
            else row
        )
        if together[1:] and row is together[-1] and row.model:
            yield _combine(row.model, together)


def _combine(model: "Model", rows: list[Row]) -> Row:
    """The latest spot's call, if the mean agrees and no spot says the opposite.

    A combined call is wrong only where that one spot is wrong too, so the promise for single spots holds.
    """
    latest = max(rows, key=lambda row: (row.spot.acquired_at or datetime.min, row.spot.path))
    mean = float(np.array([row.log_odds for row in rows], float).mean())
    call, reason = str(model.thresholds.call(np.array([mean]))[0]), ""
    if {"R", "S"} <= {row.call for row in rows}:
        call, reason = NO_CALL, "replicates contradict each other: one is called R and another S"
    elif call == NO_CALL:
        reason = _why_undecided(model)
    elif call != latest.call:
        call, reason = NO_CALL, "uncertain: the latest replicate does not confirm the mean of them all"
    spots = ", ".join(dict.fromkeys(row.spot.spot for row in rows if row.spot.spot))
    remark = f"Combines {len(rows)} replicates" + (f" ({spots})." if spots else ".")
    return Row(replace(latest.spot, spot=COMBINED, path=""), model, mean, call, reason, remark)


def cells(row: Row) -> tuple[object, ...]:
    """A row's value for each of `COLUMNS`."""
    spot, model = row.spot, row.model
    notes = [RESEARCH_USE, row.remark]
    if spot.simulated or (model and model.training.simulated):
        notes.append(
            "Simulated spectrum." if spot.simulated else "The model was trained on simulated spectra."
        )
    if model:
        day = spot.acquired_at.date() if spot.acquired_at else date.today()
        age = (day - date.fromisoformat(model.training.last_date or model.training.trained_on)).days
        if age > STALE_DAYS:
            notes.append(
                f"The model is older than six months ({age / 30.44:.0f} months past its training data): retrain it."
            )
    return (
        spot.sample,
        spot.spot,
        spot.path,
        spot.species or (model and model.species) or UNKNOWN,
        (model and model.drug) or "",
        None if row.log_odds is None else round(float(probability(np.array(row.log_odds))), 4),
        row.call,
        round(model.record.predictive_value(row.call), 3) if model and row.call != NO_CALL else None,
        row.reason,
        model.name if model else "",
        " ".join(filter(None, notes)),
    )
