"""Run every check over a history, each fact only from the day on which it was known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort, period_labels
from maldiscope.drift.monitoring import peaks
from maldiscope.drift.monitoring.alarms import Alarm, Signal, gather
from maldiscope.drift.monitoring.instruments import instrument_signals, yearly
from maldiscope.drift.monitoring.performance import error_spells, result_signals, score_signals
from maldiscope.learning.fingerprints import Fingerprinter
from maldiscope.learning.metrics import Estimate, areas_with_intervals
from maldiscope.resistance.calls import NO_CALL
from maldiscope.resistance.model import Model
from maldiscope.spectra.steps import SumBins

PATIENT_WAIT_DAYS = 7
"""An isolate counts once its result says whose it is, or after this many days without one."""
_SAME_TRAINING_DAYS = 30
_MEASURES = ["total_intensity", "signal_to_noise", "calibration_ppm", "calibration_age_days", "detector_kv"]


@dataclass(frozen=True, eq=False)
class History:
    """One species' dated spectra up to and after `start`, the last day of training.

    Attributes:
        spectra: good spectra. Their facts may have the measures of quality and of the instrument.
        scored: for each model, a row for each spectrum after its own window: its position in `spectra`
            (`row`), `log_odds` (NaN if it is unlike the training spectra), and, if it has a result,
            `resistant` and the day that it `arrived`.
    """

    species: str
    start: date
    spectra: Cohort
    scored: Sequence[tuple[Model, pd.DataFrame]]


@dataclass(frozen=True, eq=False)
class Health:
    """One model by quarter, and why its calls are withheld now, if they are."""

    model: str
    title: str
    auroc: float
    limits: tuple[float, float]
    quarters: pd.DataFrame
    suspended: str | None

    def to_json(self) -> dict[str, object]:
        """The health as commands and the API give it."""
        return vars(self) | {"quarters": self.quarters.to_dict("records")}


@dataclass(frozen=True, eq=False)
class Monitoring:
    """What a replay found up to a day. `weeks` has each instrument's mass shift and intensity."""

    until: date
    alarms: list[Alarm]
    health: list[Health]
    weeks: pd.DataFrame
    simulated: bool
    notes: list[str]


def replay(histories: Sequence[History], until: date, failed: pd.DataFrame | None = None) -> Monitoring:
    """Check the histories up to `until`. `failed` has the `date`, `instrument` and `failure` of bad spots."""
    signals, health, notes, measured = list[Signal](), list[Health](), list[str](), []
    for history in histories:
        facts = _facts(history, until)
        fingerprinter = Fingerprinter.fit(
            history.spectra.X[facts.index[facts["baseline"]]], history.spectra.recipe.grid
        )
        measured.append(_measures(history, facts, fingerprinter))
        # A new instrument has an alarm of its own, and its spectra would differ in every peak.
        familiar = facts[facts["instrument"].isin(facts.loc[facts["baseline"], "instrument"])]
        patients = familiar.sort_values(["counted", "date"], kind="stable").drop_duplicates("group")
        before = patients[patients["baseline"]]
        after = patients[~patients["baseline"] & (patients["counted"] <= pd.Timestamp(until))]
        per_year = yearly(before["date"])
        signals += _peak_signals(history, fingerprinter, before, after, per_year, notes)
        for model, scored in history.scored:
            rows = facts.join(scored.set_index("row"), how="inner")
            rows["call"] = model.thresholds.call(rows["log_odds"].to_numpy())
            signals += score_signals(
                model, rows.loc[after.index.intersection(rows.index, sort=False)], per_year
            )
            trained_on = facts.loc[facts["date"] <= model.training.last_date, "group"]
            tested = rows[(rows["arrived"] <= pd.Timestamp(until)) & ~rows["group"].isin(trained_on)].dropna(
                subset="log_odds"
            )
            tested = tested.sort_values("arrived", kind="stable").drop_duplicates(["group", "resistant"])
            signals += result_signals(model, tested, per_year)
            health.append(_health(model, rows, tested, per_year))
    spots = pd.concat(measured, ignore_index=True)
    if failed is not None and len(failed):
        known = failed[failed["date"].between(spots["date"].min(), pd.Timestamp(until))]
        spots = pd.concat([spots, known[["date", "instrument", "failure"]]], ignore_index=True)
    spots = spots.fillna({"instrument": ""}).sort_values("date", kind="stable")
    # Instruments are compared with the oldest model's training and, if that is long ago, with the newest's too.
    first, last = (pick(history.start for history in histories) for pick in (min, max))
    for start in [last] * ((last - first).days > _SAME_TRAINING_DAYS) + [first]:
        compared = _against_baseline(spots, start)
        for name, own in compared.groupby("instrument"):
            signals += instrument_signals(str(name), own)
    spots = compared
    by_week = spots.groupby(
        ["instrument", spots["date"].dt.to_period("W").dt.start_time.rename("week")], as_index=False
    )
    weeks = by_week.agg(
        shift_ppm=("shift_ppm", "mean"), log_intensity=("log_intensity", "mean"), spots=("date", "size")
    )
    return Monitoring(
        until, gather(signals), health, weeks, any(each.spectra.simulated for each in histories), notes
    )


def _facts(history: History, until: date) -> pd.DataFrame:
    """The spectra's facts up to `until`, with the day on which each is `counted` as a patient's."""
    spectra = history.spectra
    facts = spectra.facts.reindex(
        columns=["date", "instrument", "software", "isolate", "sample", *_MEASURES]
    ).assign(group=spectra.groups())
    facts["baseline"] = facts["date"] <= pd.Timestamp(history.start)
    latest = facts["date"] + pd.Timedelta(days=PATIENT_WAIT_DAYS)
    arrivals = (
        pd.concat([scored.set_index("row")["arrived"] for _, scored in history.scored]).groupby(level=0).min()
    )
    arrived = arrivals.reindex(facts.index)
    facts["counted"] = arrived.where(arrived < latest, latest).where(~facts["baseline"], facts["date"])
    return facts[facts["date"] <= pd.Timestamp(until)]


def _measures(history: History, facts: pd.DataFrame, fingerprinter: Fingerprinter) -> pd.DataFrame:
    """Each spectrum's mass shift and signal."""
    aligner, numbers = fingerprinter.aligner, facts[_MEASURES].astype(float)
    return (
        facts[["date", "instrument", "software"]]
        .join(numbers)
        .assign(
            species=history.species,
            shift_ppm=aligner.errors(history.spectra.X)[facts.index, 0] if aligner else np.nan,
            log_intensity=np.log(numbers["total_intensity"]),
            log_signal_to_noise=np.log(numbers["signal_to_noise"]),
            failure=None,
        )
    )


def _against_baseline(spots: pd.DataFrame, start: date) -> pd.DataFrame:
    """The spots with their `baseline` marked, and their levels relative to it by species and instrument."""
    baseline = spots["date"] <= pd.Timestamp(start)
    levels = spots[["shift_ppm", "log_intensity", "log_signal_to_noise"]]
    usual = (
        levels.where(baseline, axis=0).groupby([spots["species"], spots["instrument"]]).transform("median")
    )
    return spots.assign(baseline=baseline, **(levels - usual))


def _peak_signals(
    history: History,
    fingerprinter: Fingerprinter,
    before: pd.DataFrame,
    after: pd.DataFrame,
    per_year: float,
    notes: list[str],
) -> Iterator[Signal]:
    spectra = history.spectra
    if isinstance(spectra.recipe.grid, SumBins | None):
        notes.append(
            f"{history.species}: peaks are not checked, since that needs raw or preprocessed spectra."
        )
    elif len(before) < peaks.FEWEST_IN_BASELINE:
        notes.append(
            f"{history.species}: peaks are not checked, since the "
            f"baseline has under {peaks.FEWEST_IN_BASELINE} patients."
        )
    elif len(after):
        usual, later = (fingerprinter.transform(spectra.X[part.index]) for part in (before, after))
        yield from peaks.peak_signals(
            history.species, fingerprinter.mz(spectra.mz), usual, later, after, per_year
        )


def _health(model: Model, rows: pd.DataFrame, tested: pd.DataFrame, per_year: float) -> Health:
    isolates, tested_in = rows.drop_duplicates("isolate"), period_labels(tested["date"], "quarter")
    quarters = [
        {"quarter": quarter} | _figures(own, tested[tested_in == quarter])
        for quarter, own in isolates.groupby(period_labels(isolates["date"], "quarter"))
    ]
    open_spells = (
        f"since {first:%Y-%m-%d} it {finding}"
        for finding, first, last in error_spells(model, tested, per_year)
        if not last
    )
    limits = model.promise.false_s, model.promise.false_r
    return Health(
        model.name, model.title, model.auroc.value, limits, pd.DataFrame(quarters), next(open_spells, None)
    )


def _figures(isolates: pd.DataFrame, tested: pd.DataFrame) -> dict[str, float]:
    """A quarter's figures, each with the ends of its interval."""
    y = tested["resistant"].to_numpy(bool)
    hits = {
        "called": isolates["call"] != NO_CALL,
        "false_s": tested.loc[y, "call"] == "S",
        "false_r": tested.loc[~y, "call"] == "R",
    }
    estimates = {
        name: Estimate.of_share(int(each.sum()), len(each)) for name, each in hits.items() if len(each)
    }
    if min(y.sum(), (~y).sum()) >= 5:
        estimates["auroc"] = areas_with_intervals(
            y, tested["log_odds"].to_numpy(), tested["group"].to_numpy()
        )[0]
    figures = {"isolates": len(isolates), "results": len(y), "resistant": y.mean() if len(y) else np.nan}
    figures |= {
        "resistant_results": y.sum(),
        "called_s": hits["false_s"].sum(),
        "called_r": hits["false_r"].sum(),
    }
    for name in ("auroc", *hits):
        found = estimates.get(name, Estimate(np.nan, np.nan, np.nan))
        figures |= {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
    return figures
