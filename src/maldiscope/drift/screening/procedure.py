"""A whole screen: of a table of scores, or of spectra through the networks that score them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd

from maldiscope.compute import Progress, silent
from maldiscope.drift.screening.comparisons import compare_periods
from maldiscope.drift.screening.merging import (
    MASS,
    MASS_TOLERANCE_PPM,
    PEAK,
    SCORE,
    Merging,
    Rule,
    merge_as_paper,
    merge_controlled,
)
from maldiscope.drift.screening.permutation import Evidence
from maldiscope.drift.screening.precision import Performance, standardise
from maldiscope.drift.screening.profiles import Profiles
from maldiscope.drift.screening.regions import anova_by_period, changed_attention, changed_regions
from maldiscope.drift.screening.result import Break, Era, Maps, Screening, TrainingWindow
from maldiscope.drift.screening.timeline import MIN_CLASS_PATIENTS, Timeline, Units, span_name
from maldiscope.errors import InputError, NotEnoughDataError

if TYPE_CHECKING:
    from maldiscope.drift.screening.network import Trainer

ALPHA = 0.02


@dataclass(frozen=True)
class Settings:
    """How breaks are decided. `alpha` is the chance of any false break in a whole screen of both classes."""

    rule: Rule = "controlled"
    alpha: float = ALPHA
    seed: int = 0

    def __post_init__(self) -> None:
        if self.rule not in get_args(Rule):
            raise InputError(f"There is no rule '{self.rule}'. Choose from: {', '.join(get_args(Rule))}.")
        if not 0.001 <= self.alpha <= 0.5:
            raise InputError(f"--alpha is {self.alpha}. Give a chance from 0.001 to 0.5, such as {ALPHA}.")
        if self.seed < 0:
            raise InputError(f"--seed is {self.seed}. Give 0 or more.")


def find_breaks(
    timeline: Timeline, scores: np.ndarray, profiles: Profiles | None, settings: Settings
) -> dict[str, Merging]:
    """Merge each class's periods by their scores and, unless by the paper's rule, by their spectra too.

    A network that tells R from S has no reason to notice a peak that does not help it to.
    """
    evidence = [Evidence(SCORE, scores[:, None])]
    if profiles is not None:
        evidence.append(Evidence(PEAK, profiles.intensities))
        if profiles.shift_ppm is not None:
            evidence.append(Evidence(MASS, profiles.shift_ppm[:, None], MASS_TOLERANCE_PPM))
    mergings, rng = {}, np.random.default_rng(settings.seed)
    for name in timeline.classes:
        units = _units(timeline, name, settings)
        if settings.rule == "paper":
            mergings[name] = merge_as_paper(units, units.means(scores))
        else:
            of_isolates = [replace(each, values=units.means(each.values)) for each in evidence]
            mergings[name] = merge_controlled(units, of_isolates, settings.alpha, rng)
    return mergings


def screen_logits(
    title: str, timeline: Timeline, logits: np.ndarray, settings: Settings, profiles: Profiles | None = None
) -> Screening:
    """All that needs no network: performance, breaks and the training window, from a logit for each row."""
    rows, scores = timeline.rows, standardise(logits, timeline.positive)
    mergings = find_breaks(timeline, scores, profiles, settings)
    shifts = None if profiles is None else profiles.shift_ppm
    breaks = []
    for name, merging in mergings.items():
        units = _units(timeline, name, settings)
        for step in merging.breaks:
            shift = None if shifts is None else _rise(units, shifts, step.earlier, step.later)
            breaks.append(Break(name, step, _rise(units, scores, step.earlier, step.later), shift))
    periods, whole = timeline.periods, Performance.of(rows, scores, timeline.classes, settings.seed)
    cuts = sorted({0, len(periods), *(periods.index(each.step.later[0]) for each in breaks)})
    eras = []
    for start, stop in pairwise(cuts):
        inside = rows[rows["period"].isin(periods[start:stop])]
        patients = inside.groupby("class")["group"].nunique().reindex(timeline.classes, fill_value=0)
        enough = patients.min() >= MIN_CLASS_PATIENTS
        pooled = (
            Performance.of(inside, scores[inside.index], timeline.classes, settings.seed) if enough else None
        )
        eras.append(Era(periods[start:stop], pooled))
    return Screening(
        title,
        timeline,
        settings.rule,
        settings.alpha,
        settings.seed,
        whole,
        mergings,
        tuple(sorted(breaks, key=lambda each: each.date)),
        tuple(eras),
        TrainingWindow.after(eras[-1].periods, timeline),
        profiles=profiles,
        caveats=tuple(_caveats(timeline, whole, settings)),
        notes=tuple(_notes(timeline, whole, eras, settings)),
    )


def screen_profiles(
    title: str,
    timeline: Timeline,
    profiles: Profiles,
    trainer: "Trainer",
    settings: Settings,
    progress: Progress = silent,
) -> Screening:
    """The whole screen of spectra."""
    rng = np.random.default_rng(settings.seed)
    scored = trainer.out_of_fold(timeline.rows, timeline.positive, progress, "Scoring spectra")
    found = screen_logits(title, timeline, scored.logits, settings, profiles)
    comparisons, skipped = compare_periods(timeline, found.mergings, trainer, settings.rule, rng, progress)
    notes = [f"Too few isolates for a network to compare: {'; '.join(skipped)}."] if skipped else []

    own_class = np.maximum(np.where(timeline.positive[:, None], scored.maps, -scored.maps), 0)
    map_mz, map_f, regions, cam_regions = profiles.mz_between(trainer.map_limits), {}, [], []
    for name, merging in found.mergings.items():
        units = timeline.units(name)
        map_f[name], map_q = anova_by_period(units, own_class, rng)
        cam_regions.append(changed_attention(name, map_f[name], map_q, map_mz))
        changed = changed_regions(name, units, merging, profiles, rng)
        place = np.searchsorted(map_mz[0], changed["mz"].to_numpy(float), side="right") - 1
        regions.append(changed.assign(cam_f=map_f[name][place], cam_q=map_q[place]))

    eras = list(found.eras)
    for number, era in enumerate(eras):
        if era.pooled and len(eras) > 1:
            try:
                eras[number] = replace(era, retrained=_retrained(era, timeline, trainer, settings, progress))
            except NotEnoughDataError as error:
                notes.append(f"No network was trained on {span_name(era.periods)} alone. {error}")
    return replace(
        found,
        eras=tuple(eras),
        regions=_ranked(regions),
        cam_regions=_ranked(cam_regions),
        comparisons=tuple(comparisons),
        maps=Maps(own_class, *map_mz, map_f),
        notes=(*found.notes, *notes),
    )


def _units(timeline: Timeline, name: str, settings: Settings) -> Units:
    return timeline.units(name, repeats=settings.rule == "paper")


def _rise(units: Units, values: np.ndarray, earlier: Sequence[str], later: Sequence[str]) -> float:
    means = units.means(values)
    return float(means[units.within(later)].mean() - means[units.within(earlier)].mean())


def _retrained(
    era: Era, timeline: Timeline, trainer: "Trainer", settings: Settings, progress: Progress
) -> Performance:
    inside = timeline.rows["period"].isin(era.periods).to_numpy()
    rows, positive = timeline.rows[inside], timeline.positive[inside]
    logits = trainer.out_of_fold(rows, positive, progress, f"Scoring {span_name(era.periods)} alone").logits
    return Performance.of(rows, standardise(logits, positive), timeline.classes, settings.seed)


def _ranked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat([each for each in tables if len(each)] or tables[:1])
    return table.sort_values("f", ascending=False, kind="stable", ignore_index=True)


def _caveats(timeline: Timeline, whole: Performance, settings: Settings) -> list[str]:
    caveats = []
    if settings.rule == "paper":
        caveats.append(
            "Breaks follow the paper's rule, |t| > 2, which often finds some where nothing changed."
        )
    elif timeline.blocks == "isolate":
        caveats.append(
            "Isolates were taken as independent, not by week or plate. If those of one period were measured "
            "together, a break may show no more than that."
        )
    if whole.auroc.high < 0.5:
        caveats.append(
            f"The scores are lower for {timeline.classes[0]} than for {timeline.classes[1]} (AUROC {whole.auroc}): "
            "they have learnt nothing, or are meant the other way round."
        )
    elif whole.auroc.low <= 0.5:
        caveats.append(
            f"The scores tell {timeline.classes[0]} from {timeline.classes[1]} not clearly better than "
            f"chance, at an AUROC of {whole.auroc}, so their scale means little."
        )
    return caveats


def _notes(timeline: Timeline, whole: Performance, eras: list[Era], settings: Settings) -> list[str]:
    notes = [
        f"No {name} isolate has replicates, so its repeatability SD, its SD between isolates and its points in "
        "the Youden plot cannot be computed. Its classification SD is the SD of its scores."
        for name, spread in whole.spreads.items()
        if spread.repeatability_sd is None
    ]
    repeats = timeline.rows.loc[~timeline.rows["first"], "isolate"].nunique()
    if repeats and settings.rule != "paper":
        notes.append(
            f"{repeats:,} later isolates of the same patients count in the performance figures, but not in the "
            "tests for change, where one patient's strain would pass for a trend."
        )
    notes += [
        f"{span_name(era.periods)} has fewer than {MIN_CLASS_PATIENTS} patients in a class, too few for "
        "performance figures of its own."
        for era in eras
        if era.pooled is None
    ]
    return notes
