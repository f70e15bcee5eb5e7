"""Monitor a lab's active models over all that has come since they were trained."""

from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort
from maldiscope.cohort.selector import period_limits
from maldiscope.compute import Progress, silent
from maldiscope.drift.monitoring.replay import Health, History, Monitoring, replay
from maldiscope.errors import NotEnoughDataError
from maldiscope.files import PathLike
from maldiscope.lab import Lab, alarms, snapshots
from maldiscope.lab.cohorts import Reading, Selection
from maldiscope.resistance.model import Model
from maldiscope.workflows.panel import Panel

ASSUMED_DELAY_DAYS = 3
_LIVE_WITHIN_DAYS = 21
_BASELINE_SPECTRA = 2_000


def monitor(
    lab: Lab | PathLike,
    *,
    until: str | None = None,
    report: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Monitoring:
    """Replay the lab's history after each active model's training window, and raise an alarm for each event.

    The alarms are stored, and a model whose errors are over twice their limit stops making calls. With
    `until`, the replay ends on that day and changes nothing in the lab.
    """
    lab = Lab.open(lab)
    panel, reading = Panel.open(lab), Reading.of(lab.store)
    dated = [model for model in panel.models if model.training.last_date]
    if not dated:
        raise NotEnoughDataError(
            "Monitoring needs dates, and the models' spectra had none. Add a `date` column to the results."
        )
    notes = [
        f"{model.title} is not monitored: its spectra had no dates."
        for model in panel.models
        if model not in dated
    ]
    reading = _with_predicted_species(
        lab, reading, panel, min(str(model.training.last_date) for model in dated), jobs
    )
    histories = []
    for species in sorted({str(model.species) for model in dated}):
        try:
            histories.append(
                _history(lab, reading, [model for model in dated if model.species == species], jobs, progress)
            )
        except NotEnoughDataError as error:
            notes.append(f"{species} is not monitored. {error}")
    if not histories:
        raise NotEnoughDataError("\n".join(notes))
    spots = reading.matching.spectra
    last = (
        (period_limits(until)[1] - pd.Timedelta(days=1)).date()
        if until
        else max(date.today(), spots["date"].max().date())
    )
    found = replay(histories, last, spots[spots["state"] == "failed quality"])
    if not any(len(scored) for history in histories for _, scored in history.scored):
        notes.append(
            "No spectrum is newer than the training. To replay the past, train with --until DATE first."
        )
    found = replace(found, notes=notes + found.notes)
    if not until:
        with lab.store.writing() as db:
            found = replace(found, alarms=alarms.update(db, found.alarms))
            health = [each.to_json() for each in found.health]
            snapshots.keep(
                db,
                "monitoring",
                vars(found) | {"alarms": [], "health": health, "weeks": found.weeks.to_dict("list")},
            )
        for each in found.health:
            lab.registry.suspend(panel.numbers[each.model], each.suspended)
    if report:
        from maldiscope.reports.monitoring import monitoring_page

        monitoring_page(found).write(report)
    return found


def last_monitoring(lab: Lab) -> Monitoring | None:
    """What `monitor` last found, with the alarms as they stand now. It reads no spectra."""
    with lab.store.reading() as db:
        stored, found = snapshots.kept(db, "monitoring"), alarms.stored(db)
    if not stored:
        return None
    health = [Health(**each | {"quarters": pd.DataFrame(each["quarters"])}) for each in stored["health"]]
    weeks = pd.DataFrame(stored["weeks"]).astype(
        {"week": "datetime64[s]", "shift_ppm": float, "log_intensity": float}
    )
    return Monitoring(
        date.fromisoformat(stored["until"]), found, health, weeks, stored["simulated"], stored["notes"]
    )


def acknowledge(lab: Lab | PathLike, number: int) -> None:
    """Mark an alarm as seen."""
    with Lab.open(lab).store.writing() as db:
        alarms.acknowledge(db, number)


def arrival_days(facts: pd.DataFrame) -> pd.Series:
    """The day on which each result came: its test's; else its import's, unless that was a bulk load of the past."""
    imported = facts.reindex(columns=["imported_at"])["imported_at"].astype("datetime64[us]")
    is_live = imported - facts["date"] <= pd.Timedelta(days=_LIVE_WITHIN_DAYS)
    unknown = imported.where(is_live, facts["date"] + pd.Timedelta(days=ASSUMED_DELAY_DAYS))
    arrived = facts["tested_at"].fillna(unknown).dt.normalize()
    return arrived.where(arrived > facts["date"], facts["date"])


def _with_predicted_species(
    lab: Lab, reading: Reading, panel: Panel, start: str, jobs: int | None
) -> Reading:
    """Newer spectra that no table has named yet get their species from the classifier."""
    spectra, classifier = reading.matching.spectra.copy(), panel.classifier
    assert classifier  # a lab's panel always has one
    can_give = spectra["processing_id"].map(
        {number: classifier.recipe.accepts(steps) for number, steps in reading.steps.items()}
    )
    unnamed = spectra[
        spectra["species"].isna() & (spectra["date"] > start) & (spectra["state"] == "usable") & can_give
    ]
    for first in range(0, len(unnamed), 2_000):
        part = unnamed.iloc[first : first + 2_000]
        spectra.loc[part.index, "species"] = classifier.predict(
            lab.cohort_of(Selection(part, classifier.recipe), jobs).X
        )
    return replace(reading, matching=replace(reading.matching, spectra=spectra))


def _history(
    lab: Lab, reading: Reading, models: list[Model], jobs: int | None, progress: Progress
) -> History:
    first = min(models, key=lambda model: str(model.training.last_date))
    start, species = pd.Timestamp(str(first.training.last_date)), str(first.species)
    chosen = reading.choose(
        species, None, None, [*first.training.selection, f"date>={first.training.first_date}"]
    )
    dates = chosen.facts["date"]
    if not (dates <= start).any():
        raise NotEnoughDataError("The spectra that its model was trained on are no longer in the lab.")
    chosen = replace(
        chosen,
        facts=pd.concat([chosen.facts[dates <= start].tail(_BASELINE_SPECTRA), chosen.facts[dates > start]]),
    )
    spectra, scored = lab.cohort_of(chosen, jobs, progress), []
    for model in models:
        later = spectra.take(spectra.facts["date"] > model.training.last_date)
        if model.recipe != spectra.recipe:
            later = lab.cohort_of(Selection(later.facts, model.recipe), jobs, progress)
        results = pd.DataFrame(
            {"resistant": pd.Series(dtype=object), "arrived": pd.Series(dtype="datetime64[us]")}
        )
        with suppress(NotEnoughDataError):
            tested = reading.choose(species, model.drug, spectra.recipe, None).facts.set_index("spectrum")
            results = tested[["resistant"]].assign(arrived=arrival_days(tested))
        scored.append((model, score_later(model, spectra, later, results)))
    return History(species, start.date(), spectra, scored)


def score_later(model: Model, spectra: Cohort, later: Cohort, results: pd.DataFrame) -> pd.DataFrame:
    """A model's scores of the `later` spectra that it would call, with any `results` by spectrum."""
    alike = model.likeness.correlation(later.X) >= model.likeness.limit
    rows = pd.Index(spectra.facts["spectrum"]).get_indexer(later.facts["spectrum"])
    table = pd.DataFrame(
        {
            "spectrum": later.facts["spectrum"],
            "row": rows,
            "log_odds": np.where(alike, model.log_odds(later.X), np.nan),
        }
    )
    return table.join(results, on="spectrum").drop(columns="spectrum")
